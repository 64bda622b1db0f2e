"""A trained model as an ONNX graph that reads a table's raw columns."""

import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np

from fairhold.arrays import Array, Floats
from fairhold.errors import InputError
from fairhold.models.logistic import Logistic
from fairhold.models.mlp import MLP
from fairhold.schema.definition import Category, Quantity
from fairhold.tables.spelling import MISSING, fold, tidy
from fairhold.trained import TrainedModel

try:
    from onnx import ModelProto, TensorProto, helper, numpy_helper
except ModuleNotFoundError as error:
    raise InputError("Exporting needs ONNX: pip install 'fairhold[onnx]'") from error

OPSET = 20
"""The first with regular expressions."""

_OUTPUTS = {"prediction": TensorProto.STRING, "score": TensorProto.DOUBLE}
_SPACE = r"[\s\v\x85\pZ]"
_CHOICES = 128
"""Values in one pattern. RE2 slows down on larger ones, and then refuses them."""
_ML = "ai.onnx.ml"
_DECIMAL = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)


def to_onnx(trained: TrainedModel) -> ModelProto:
    """The graph of a logistic model or an MLP, with the encoding of its columns.

    Each column is an input of its own name, with one value a row: a double for a quantity (NaN
    where it is missing, and days since 1970 for a date), and a string for a category.
    """
    schema, model, parameters = trained.schema, trained.model, trained.parameters
    if isinstance(model, MLP):
        weights, bias, output, intercept = model.layers(parameters)
    elif isinstance(model, Logistic):
        weights, bias = parameters[:-1], parameters[-1:]
    else:
        raise InputError(
            "Only the logistic model and the MLP export to ONNX. "
            "For a torch module, pass the model's torch_module() to torch.onnx.export."
        )

    graph = _Graph([q.name for q in schema.quantities] + [c.name for c in schema.categories])
    terms, offset = [], schema.dense_width
    if schema.quantities:
        terms.append(graph.add("MatMul", _dense(graph, schema.quantities), weights[:offset]))
    for category in schema.categories:
        stop = offset + len(category.values) + 1
        terms.append(graph.add("Gather", weights[offset:stop], _slot(graph, category)))
        offset = stop
    logit = graph.add("Add", graph.add("Sum", *terms), bias)
    if isinstance(model, MLP):
        logit = graph.add("Add", graph.add("MatMul", graph.add("Relu", logit), output), intercept)

    positive = graph.add("GreaterOrEqual", logit, np.array(0.0))
    index = graph.add("Cast", positive, to=TensorProto.INT64)
    graph.add("Gather", np.array(schema.classes, object), index, output="prediction")
    graph.add("Sigmoid", logit, output="score")
    return graph.finish()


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

    def finish(self) -> ModelProto:
        """The model."""
        outputs = [helper.make_tensor_value_info(*each, ["rows"]) for each in _OUTPUTS.items()]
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


def _dense(graph: _Graph, quantities: tuple[Quantity, ...]) -> str:
    """The features that are not one-hot, rounded to single precision as they were in training."""

    def each(field: str) -> Floats:
        return np.array([getattr(quantity, field) for quantity in quantities], float)

    columns = [graph.column(quantity.name, TensorProto.DOUBLE) for quantity in quantities]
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


def _slot(graph: _Graph, category: Category) -> str:
    """Each row's place among the category's values, or -1, the spare slot, for any other text."""
    column = graph.column(category.name, TensorProto.STRING)
    known = {
        slot: category.values[slot] for key, slot in category.slots.items() if key not in MISSING
    }
    texts, slots = ["", *known.values()], [-1, *known]
    exact = graph.add("LabelEncoder", column, domain=_ML, keys_strings=texts, values_int64s=slots)
    found = graph.add("GreaterOrEqual", exact, np.array(0))
    others = graph.add("Where", found, np.array("", object), column)
    return graph.add("Max", exact, _respelt_slot(graph, others, known))


def _respelt_slot(graph: _Graph, texts: str, known: dict[int, str]) -> str:
    """The same for text that is spelt otherwise than in training.

    ONNX cannot tidy text, but it can match it. Each pattern decides one bit of the place.
    """
    spellings = {slot + 1: _spellings(value) for slot, value in known.items()}
    place = graph.add("Identity", np.array(-1))
    for bit in range(max(spellings, default=0).bit_length()):
        choices = [each for number, each in spellings.items() if number >> bit & 1]
        for first in range(0, len(choices), _CHOICES):
            pattern = f"(?i){_SPACE}*(?:{'|'.join(choices[first : first + _CHOICES])}){_SPACE}*"
            matched = graph.add("RegexFullMatch", texts, pattern=pattern)
            worth = graph.add("Where", matched, np.array(2**bit), np.array(0))
            place = graph.add("Add", place, worth)
    return place


def _spellings(value: str) -> str:
    """A pattern for the ways to write a value that `fold` takes for the same."""
    key = fold(value)
    if number := _DECIMAL.fullmatch(key):
        minus, whole, fraction = number.groups()
        sign = "[-+]?" if key == "0" else minus or r"\+?"
        if fraction:
            return rf"{sign}0*{whole.lstrip('0')}\.{fraction}0*"
        return rf"{sign}0*{whole}(?:\.0*)?"
    stop = key[-1:].isalpha()
    # RE2's own folding of case stops short of ß and of ligatures.
    texts = [key] if value.isascii() else [key, tidy(value).removesuffix("." * stop)]
    words = (f"{_SPACE}+".join(map(re.escape, text.split(" "))) for text in texts)
    return f"(?:{'|'.join(words)})" + r"\.?" * stop
