"""Classifiers with flat parameters, computed for many clients at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fairhold.errors import InputError
from fairhold.models.additive import Additive
from fairhold.models.base import Model
from fairhold.models.linear import LinearModel, category_slots
from fairhold.models.logistic import Logistic
from fairhold.models.mlp import MLP
from fairhold.models.multinomial import Multinomial
from fairhold.plugins import find
from fairhold.schema.definition import Schema

if TYPE_CHECKING:
    from fairhold.models.torch_source import ModuleSource


def _for_classes(single: LinearModel, schema: Schema) -> LinearModel:
    outputs = len(schema.strata.answers)
    return single if outputs == 1 else Multinomial(single, outputs)


def _logistic(schema: Schema) -> LinearModel:
    quantities = schema.width if schema.image else len(schema.quantities)
    return _for_classes(Logistic(schema.width, quantities, category_slots(schema)), schema)


def _additive(schema: Schema) -> LinearModel:
    """Pixels are not binned."""
    return _logistic(schema) if schema.image else _for_classes(Additive(schema), schema)


MODELS: dict[str, Callable[[Schema], Model]] = {
    "additive": _additive,
    "logistic": _logistic,
    "mlp": lambda schema: MLP(schema.width, len(schema.strata.answers)),
}


def build_model(
    name: str, schema: Schema, *, device: str = "cpu", module: "ModuleSource | None" = None
) -> Model:
    """The model for the schema's features: `module` if one is given, or else the one that is named.

    A name with a colon runs the user's code, so it must never come from a saved file.
    """
    if module is None and name in MODELS:
        if device != "cpu":
            raise InputError(f"The model {name!r} runs on the CPU. A device is for torch modules.")
        return MODELS[name](schema)
    source = find("model", name, MODELS) if module is None else module
    try:
        from fairhold.models.torch_module import TorchModel
    except ModuleNotFoundError as error:
        raise InputError("A torch module needs PyTorch: pip install 'fairhold[torch]'") from error
    image = schema.image.shape if schema.image else ()
    return TorchModel(source, schema.width, device, len(schema.strata.answers), image)
