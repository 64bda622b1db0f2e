"""A model that can predict from a raw table, and its file."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, cast

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from fairhold.arrays import Array, Floats, Ints, sigmoid
from fairhold.errors import InputError
from fairhold.metrics.calibration import UNCHANGED, Calibration, calibrated
from fairhold.models import MODELS, build_model
from fairhold.models.base import Model
from fairhold.models.compiled import CompiledModel
from fairhold.models.explanation import Explanation, explain_classes, reasons
from fairhold.models.linear import LinearModel
from fairhold.objectives.base import objective_of
from fairhold.objectives.softmax import probabilities
from fairhold.schema.definition import Schema
from fairhold.schema.encoding import encode_features
from fairhold.schema.labels import class_index
from fairhold.storage import write_atomically

if TYPE_CHECKING:
    import polars as pl
    from torch import nn

    from fairhold.models.torch_module import TorchModel

MODEL_FILE = "model.safetensors"
MODEL_VERSION = 2
"""Version 2 adds the additive model, K classes, the calibration, the favourable class and
schema 2."""
TORCH = "torch"
"""The name under which any torch module is saved."""


class _Versioned(msgspec.Struct, frozen=True):
    """The part of the header that every version shares."""

    version: Annotated[int, msgspec.Meta(ge=1)]


class _Header(_Versioned, frozen=True):
    """What a model file says beside its arrays. The schema is read once the rest is checked."""

    model: str
    schema: msgspec.Raw
    checksum: str


@dataclass(frozen=True)
class TrainedModel:
    """Parameters, with the schema that turns a table's rows into their features.

    Of two classes, a row has one logit, score and probability: the positive class's. Of K > 2 they
    are rows × K, in the order of `schema.classes`, and the highest gives the prediction.
    A model that was trained on images takes an array of N × H × W [× C] in place of a table.
    """

    schema: Schema
    model_name: str
    model: Model
    parameters: Floats
    calibration: Calibration = UNCHANGED
    favourable: int | None = None
    """The index in `schema.classes` of the answer that people want. If none is named, that is the
    positive one of two classes, and none of more."""
    _file: bytes | None = field(default=None, init=False, repr=False, compare=False)
    """What it was loaded from, so that a file of an earlier format keeps its hash."""

    def logits(self, frame: pl.DataFrame | Array) -> Floats:
        """Each row's logit. Of two classes, the prediction is positive from 0 up."""
        features = encode_features(frame, self.schema)
        return self.model.logits(self.parameters, features).astype(np.float64).T

    def scores(self, frame: pl.DataFrame | Array) -> Floats:
        """Each row's sigmoid, or of K classes its softmax."""
        logits = self.logits(frame)
        return self.calibrate(logits) if self.multiclass else sigmoid(logits)

    def predict(self, frame: pl.DataFrame | Array) -> Array:
        """Each row's prediction, as one of the label's own values."""
        return np.array(self.schema.classes)[self.decide(self.logits(frame))]

    def probability(self, frame: pl.DataFrame | Array) -> Floats:
        """Each row's probability. Only `stratified` calibrates it, and only for two classes."""
        return self.calibrate(self.logits(frame))

    def decide(self, logits: Floats) -> Ints:
        """The predictions that go with these logits, as indexes in `schema.classes`."""
        return objective_of(len(self.schema.classes)).predict(logits.T)

    def calibrate(self, logits: Floats) -> Floats:
        """The probabilities that go with these logits."""
        if self.multiclass:
            return probabilities(logits.T).T
        return calibrated(logits, self.calibration)

    @property
    def multiclass(self) -> bool:
        """Whether there are more than two classes."""
        return self.model.outputs > 1

    @property
    def explanations(self) -> dict[str, Explanation]:
        """Each class's baseline, contributions, shapes and coefficients, in a linear model."""
        if self.schema.image:
            raise InputError("Reasons and shapes are for a table's columns, not for images.")
        if not isinstance(self.model, LinearModel):
            raise InputError(
                "Only the additive and logistic models are a sum over columns, which reasons and "
                f"shapes need. This model is {self.model_name}."
            )
        found = explain_classes(self.schema, self.model, self.parameters)
        return dict(zip(self.schema.classes, found, strict=True))

    @property
    def explanation(self) -> Explanation:
        """The explanation of the positive one of two classes."""
        if self.multiclass:
            raise InputError("This model has no positive class. Pick a class from `explanations`.")
        return self.explanations[self.schema.classes[1]]

    def wanted(self, favourable: str | None = None) -> int | None:
        """The index of the class that reasons count against: this one, or that of training."""
        if favourable is not None:
            return class_index(favourable, self.schema.classes)
        return 1 if self.favourable is None and not self.multiclass else self.favourable

    def reasons(
        self, frame: pl.DataFrame, count: int = 3, favourable: str | None = None
    ) -> pl.DataFrame:
        """The columns that count most against each row's getting the favourable class.

        Of K classes with none favourable, those that count most for the prediction over the
        runner-up.
        """
        return reasons([*self.explanations.values()], frame, count, self.wanted(favourable))

    def torch_module(self) -> nn.Module:
        """A copy of the trained module, on the CPU and in eval mode. It takes encoded rows,
        or N × C × H × W images over `schema.image.divisor`."""
        if self._built_in:
            raise InputError(f"The model is {self.model_name}, not a torch module.")
        return cast("TorchModel", self.model).module(self.parameters)

    @property
    def _built_in(self) -> bool:
        return isinstance(self.model, CompiledModel)

    def to_bytes(self) -> bytes:
        """The contents of a model file: safetensors, with the schema in its metadata."""
        if self._file:
            return self._file
        name = self.model_name if self._built_in else TORCH
        arrays: dict[str, Array] = {
            "parameters": np.ascontiguousarray(self.parameters, np.float64),
            "buffers": np.ascontiguousarray(self.model.buffers, np.float64),
            "calibration": np.array(self.calibration, np.float64),
        }
        if self.favourable is not None:
            arrays["favourable"] = np.array([self.favourable], np.int64)
        if not self._built_in:
            arrays["constants"] = cast("TorchModel", self.model).constants()
        schema = msgspec.Raw(msgspec.json.encode(self.schema))
        checksum = _checksum(name, schema, arrays)
        header = msgspec.json.encode(_Header(MODEL_VERSION, name, schema, checksum))
        return safetensors.numpy.save(arrays, metadata={"fairhold": header.decode()})

    @property
    def sha256(self) -> str:
        """The hash of the model file, by which its result and its report name it."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def save(self, path: str | Path) -> None:
        """Write the model file."""
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | Path, *, module: Any = None, device: str = "cpu") -> Self:
        """Read a model file, or the one in a run's folder.

        No code that the file names is run: to load a torch model, pass its `module`.
        """
        file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
        name, schema, arrays = _read(file)
        if module is not None and name in MODELS:
            raise InputError(f"{file} holds a {name} model, so it takes no torch module.")
        if module is None and name not in MODELS:
            raise InputError(
                f"{file} holds the weights of a torch module, not its code. Supply the module: "
                "--model package:function on the command line, or module= in Python."
            )
        model = build_model(name, schema, device=device, module=module)
        if module is not None:
            model = cast("TorchModel", model).with_constants(arrays["constants"])
        parameters, buffers = arrays["parameters"], arrays["buffers"]
        if (model.size, len(model.buffers)) != (len(parameters), len(buffers)):
            raise InputError(
                f"{file} holds {len(parameters):,} parameters and {len(buffers):,} buffers, "
                f"but the model has {model.size:,} and {len(model.buffers):,}."
            )
        below, above, intercept = map(float, arrays.get("calibration", UNCHANGED))
        favourable = int(arrays["favourable"][0]) if "favourable" in arrays else None
        model = model.with_buffers(buffers)
        loaded = cls(schema, name, model, parameters, (below, above, intercept), favourable)
        object.__setattr__(loaded, "_file", file.read_bytes())
        return loaded


load = TrainedModel.load


def _read(file: Path) -> tuple[str, Schema, dict[str, Array]]:
    if not file.is_file():
        raise InputError(f"There is no model at {file}.")
    try:
        with safetensors.safe_open(file, framework="numpy") as stored:
            text = (stored.metadata() or {})["fairhold"]
            if msgspec.json.decode(text, type=_Versioned).version > MODEL_VERSION:
                raise InputError(f"{file} was written by a later fairhold. Upgrade to read it.")
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        header = msgspec.json.decode(text, type=_Header)
        if header.checksum != _checksum(header.model, header.schema, arrays):
            raise InputError(f"{file} was changed or damaged after it was saved.")
        return header.model, msgspec.json.decode(header.schema, type=Schema), arrays
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged, or is not a fairhold model: {error}") from None


def _checksum(name: str, schema: msgspec.Raw, arrays: dict[str, Array]) -> str:
    layout = {key: (array.dtype.str, array.shape) for key, array in arrays.items()}
    digest = hashlib.sha256(msgspec.json.encode([name, schema, layout], order="sorted"))
    for key in sorted(arrays):
        digest.update(arrays[key].tobytes())
    return digest.hexdigest()
