"""A trained model as an ONNX graph that reads a table's raw columns."""

import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl

from fairhold.arrays import Array, Floats
from fairhold.errors import InputError
from fairhold.models.additive import Additive
from fairhold.models.linear import LinearModel
from fairhold.models.mlp import MLP
from fairhold.models.multinomial import Multinomial
from fairhold.models.onnx_bins import bin_terms
from fairhold.schema.definition import Category, Quantity, Schema
from fairhold.tables.codes import unpadded
from fairhold.tables.missing import declared_for, number_ranges
from fairhold.tables.spelling import fold, shortest, tidy
from fairhold.trained import TrainedModel

try:
    from onnx import ModelProto, TensorProto, helper, numpy_helper
except ModuleNotFoundError as error:
    raise InputError("Exporting needs ONNX: pip install 'fairhold[onnx]'") from error

OPSET = 20
"""The first with regular expressions."""

_OUTPUTS = {
    "prediction": TensorProto.STRING,
    "score": TensorProto.DOUBLE,
    "probability": TensorProto.DOUBLE,
}
_SPACE = r"[\s\v\x85\pZ]"
_CHOICES = 128
"""Values in one pattern. RE2 slows down on larger ones, and then refuses them."""
_ML = "ai.onnx.ml"
_DECIMAL = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)


def to_onnx(trained: TrainedModel) -> ModelProto:
    """The graph of a built-in model, with the encoding of its columns.

    Each column is an input of its own name, with one value a row: a double for a quantity (NaN
    where it is missing, and days since 1970 for a date), and a string for a category.
    """
    schema, model, parameters = trained.schema, trained.model, trained.parameters
    if schema.image:
        raise InputError(
            "Only a model of a table exports to ONNX. "
            "For a torch module, pass the model's torch_module() to torch.onnx.export."
        )
    if isinstance(model, Multinomial):
        parameters, model = model.by_class(parameters).T, model.single
    if isinstance(model, MLP):
        weights, bias, output, intercept = model.layers(parameters)
        output = output.T if trained.multiclass else output[0]
    elif isinstance(model, LinearModel):
        weights, bias = parameters[:-1], parameters[-1:]
    else:
        raise InputError(
            "Only the additive model, the logistic model and the MLP export to ONNX. "
            "For a torch module, pass the model's torch_module() to torch.onnx.export."
        )

    graph = _Graph([q.name for q in schema.quantities] + [c.name for c in schema.categories])
    terms, offset = [], schema.dense_width
    if schema.quantities:
        dense = _dense(graph, schema)
        terms.append(graph.add("MatMul", dense, weights[:offset]))
        if isinstance(model, Additive):
            terms.append(bin_terms(graph.add, model, parameters, dense))
    for category in schema.categories:
        stop = offset + len(category.values) + 1
        terms.append(graph.add("Gather", weights[offset:stop], _slot(graph, category, schema)))
        offset = stop
    logit = graph.add("Add", graph.add("Sum", *terms), bias)
    if isinstance(model, MLP):
        logit = graph.add("Add", graph.add("MatMul", graph.add("Relu", logit), output), intercept)

    index = _softmax(graph, logit) if trained.multiclass else _sigmoid(graph, logit, trained)
    graph.add("Gather", np.array(schema.classes, object), index, output="prediction")
    return graph.finish([len(schema.classes)] if trained.multiclass else [])


def _softmax(graph: "_Graph", logits: str) -> str:
    """Add the scores and probabilities of K classes, and give each row's class."""
    graph.add("Identity", graph.add("Softmax", logits, output="score"), output="probability")
    return graph.add("ArgMax", logits, axis=1, keepdims=0)


def _sigmoid(graph: "_Graph", logit: str, trained: TrainedModel) -> str:
    """Add the score and probability of the positive class, and give each row's class."""
    positive = graph.add("GreaterOrEqual", logit, np.array(0.0))
    graph.add("Sigmoid", logit, output="score")
    below, above, shift = (np.array(each, float) for each in trained.calibration)
    slope = graph.add("Where", positive, above, below)
    calibrated = graph.add("Add", graph.add("Mul", logit, slope), shift)
    graph.add("Sigmoid", calibrated, output="probability")
    return graph.add("Cast", positive, to=TensorProto.INT64)


class _Graph:
    """Collects nodes, under names that no column has."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.taken = {"", *_OUTPUTS, *columns}

    def column(self, name: str, kind: int) -> str:
        """Add an input for a column."""
        spelt = self._fresh(name) if name in ("", *_OUTPUTS) else name
        self.inputs.append(helper.make_tensor_value_info(spelt, kind, ["rows"], doc_string=name))
        return spelt

    def add(self, operator: str, *operands: str | Array, output: str = "", **options: Any) -> str:
        """Add a node whose operands are earlier results or arrays, and name its result."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        output = output or self._fresh(f"{operator}{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [output], **options))
        return output

    def finish(self, classes: list[int]) -> ModelProto:
        """The model, whose numeric outputs have this shape for each row."""
        outputs = [
            helper.make_tensor_value_info(name, kind, ["rows", *classes * (name != "prediction")])
            for name, kind in _OUTPUTS.items()
        ]
        return helper.make_model_gen_version(
            helper.make_graph(self.nodes, "fairhold", self.inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(_ML, 2)],
            producer_name="fairhold",
            producer_version=version("fairhold"),
        )

    def _constant(self, values: Array) -> str:
        name = self._fresh(f"constant{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name


def _dense(graph: _Graph, schema: Schema) -> str:
    """The features that are not one-hot, rounded to single precision as they were in training."""
    quantities = schema.quantities

    def each(field: str) -> Floats:
        return np.array([getattr(quantity, field) for quantity in quantities], float)

    columns = [_number(graph, quantity, schema) for quantity in quantities]
    raw = graph.add("Concat", *(graph.add("Unsqueeze", c, np.array([1])) for c in columns), axis=1)
    present = graph.add("Less", graph.add("Abs", raw), np.array(1e100))
    scaled = graph.add("Div", graph.add("Sub", raw, each("centre")), each("scale"))
    filled = graph.add("Where", present, scaled, np.array(0.0))
    clipped = graph.add("Max", graph.add("Min", filled, each("clip")), -each("clip"))
    dense = graph.add("Cast", clipped, to=TensorProto.FLOAT)
    if (flagged := np.flatnonzero(each("indicator"))).size:
        missing = graph.add("Cast", graph.add("Not", present), to=TensorProto.FLOAT)
        dense = graph.add("Concat", dense, graph.add("Gather", missing, flagged, axis=1), axis=1)
    return graph.add("Cast", dense, to=TensorProto.DOUBLE)


def _number(graph: _Graph, quantity: Quantity, schema: Schema) -> str:
    """A quantity's input, with NaN in place of its codes for a missing value."""
    column = graph.column(quantity.name, TensorProto.DOUBLE)
    declared = declared_for(quantity.name, schema.missing)
    if quantity.date:
        days = pl.Series(declared, dtype=pl.String).str.to_date("%Y-%m-%d", strict=False)
        declared = list(map(str, days.drop_nulls().to_physical()))
    for low, high in number_ranges(declared):
        above = graph.add("GreaterOrEqual", column, np.array(low))
        inside = graph.add("And", above, graph.add("LessOrEqual", column, np.array(high)))
        column = graph.add("Where", inside, np.array(np.nan), column)
    return column


def _slot(graph: _Graph, category: Category, schema: Schema) -> str:
    """Each row's place among the category's values, or -1, the spare slot, for any other text."""
    column = graph.column(category.name, TensorProto.STRING)
    values = pl.Series(category.name, category.values, pl.String).to_frame()
    distinct = schema.read(values)[category.name].distinct
    known = {
        slot: category.values[slot]
        for key, slot in category.slots.items()
        if distinct.keys[distinct.codes[slot]]
    }
    texts, slots = ["", *known.values()], [-1, *known]
    place = graph.add("LabelEncoder", column, domain=_ML, keys_strings=texts, values_int64s=slots)
    # The order is that of `Codes.find`: 042 is itself before it is a spelling of 42.
    padded = {slot: key for slot, value in known.items() if unpadded(key := fold(value)) != key}
    stripped = {key: bare for bare, key in category.codes.stripped.items()}
    others = {slot: _spellings(known[slot], schema.by_value) for slot in known.keys() - padded}
    others |= {slot: _as_written(stripped[key]) for slot, key in padded.items() if key in stripped}
    for patterns in filter(None, [{s: _as_written(key) for s, key in padded.items()}, others]):
        found = graph.add("GreaterOrEqual", place, np.array(0))
        left = graph.add("Where", found, np.array("", object), column)
        place = graph.add("Max", place, _matching_slot(graph, left, patterns))
    return place


def _matching_slot(graph: _Graph, texts: str, patterns: dict[int, str]) -> str:
    """The slot whose pattern each text matches, or -1.

    ONNX cannot tidy text, but it can match it. Each expression decides one bit of the place.
    """
    place = graph.add("Identity", np.array(-1))
    for bit in range((max(patterns) + 1).bit_length()):
        choices = [each for slot, each in sorted(patterns.items()) if slot + 1 >> bit & 1]
        for first in range(0, len(choices), _CHOICES):
            pattern = f"(?i){_SPACE}*(?:{'|'.join(choices[first : first + _CHOICES])}){_SPACE}*"
            matched = graph.add("RegexFullMatch", texts, pattern=pattern)
            worth = graph.add("Where", matched, np.array(2**bit), np.array(0))
            place = graph.add("Add", place, worth)
    return place


def _as_written(code: str) -> str:
    """A pattern for a code of digits, with its padding as it is."""
    return re.escape(code) + r"(?:\.0)?" * code.removeprefix("-").isdigit()


def _spellings(value: str, by_value: bool) -> str:
    """A pattern for the ways to write a value that the schema takes for the same."""
    key = fold(value)
    if _DECIMAL.fullmatch(key):
        if not by_value:
            return _padded(key)
        percent = shortest(round(100 * float(key), 10))
        money = f"[$€£¥₹]?{_SPACE}?{_padded(key, ',?')}{_SPACE}?[$€£¥₹]?"
        return f"{money}|{_padded(percent)} ?%" if _DECIMAL.fullmatch(percent) else money
    stop = key[-1:].isalpha()
    # RE2's own folding of case stops short of ß and of ligatures.
    texts = [key] if value.isascii() else [key, tidy(value).removesuffix("." * stop)]
    words = (f"{_SPACE}+".join(map(re.escape, text.split(" "))) for text in texts)
    return f"(?:{'|'.join(words)})" + r"\.?" * stop


def _padded(number: str, between_thousands: str = "") -> str:
    """A pattern for a bare number with any zeros and sign that leave it the same."""
    whole, _, fraction = number.removeprefix("-").partition(".")
    if number == "0":
        return r"[-+]?(?:0+\.?0*|\.0+)"
    digits = re.sub(r"\B(?=(\d{3})+$)", between_thousands, whole.lstrip("0"))
    sign = "-" if number.startswith("-") else r"\+?"
    return f"{sign}0*{digits}" + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?")
