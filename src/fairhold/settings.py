"""Every setting of a run. The command line, TOML files and the estimator all fill this in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

import msgspec
from msgspec import Meta

from fairhold.errors import InputError, unknown

Metric = Literal["spd", "equal-opportunity", "equalized-odds"]
Option = bool | int | float | str

MIN_ROWS = 5
"""A client sends no vector, and names no category, that rests on fewer of its rows."""
MAX_CLIENTS = 5_000
_MOST = 10**9


def _help(text: str) -> Meta:
    return Meta(description=text)


class DataSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The part of `Settings` that says which rows each client holds, and how to read them."""

    data: Annotated[tuple[str, ...], _help("A built-in name, a table, or one per client.")] = ()
    label: Annotated[str | None, _help("The column to predict.")] = None
    positive: Annotated[
        str | None, _help("The label's positive value, or a range such as 1..4.")
    ] = None
    sensitive: Annotated[
        tuple[str, ...], _help("Groups to be fair between: sex, race=White or age=30..60.")
    ] = ()
    intersections: Annotated[bool, _help("Also be fair between the groups' combinations.")] = False
    drop: Annotated[tuple[str, ...], _help("A column that is not a feature.")] = ()
    categorical: Annotated[tuple[str, ...], _help("A column of codes, not quantities.")] = ()
    schema: Annotated[str | None, _help("A declared schema, in place of an agreed one.")] = None
    encoding: Annotated[str, _help("The tables' text encoding, such as cp1252.")] = "utf-8"
    client_column: Annotated[str | None, _help("The column that names each row's client.")] = None
    clients: Annotated[
        int, Meta(ge=1, le=MAX_CLIENTS), _help("Clients in a Dirichlet split of one table.")
    ] = 10
    alpha: Annotated[
        float, Meta(gt=0, le=1e9), _help("The split's concentration: lower is more uneven.")
    ] = 0.5
    holdout: Annotated[
        float, Meta(ge=0, lt=1), _help("The share of each client's rows kept for evaluation.")
    ] = 0.25


class Settings(DataSettings, frozen=True, kw_only=True):
    """What to train, on which data, and against whom. `None` leaves the choice to fairhold."""

    method: Annotated[str, _help("A method, or stages joined by +.")] = "stratified"
    metric: Annotated[Metric, _help("The rates to keep close.")] = "spd"
    max_gap: Annotated[
        float, Meta(ge=0, le=1), _help("The target for the highest group's rate less the lowest's.")
    ] = 0.05
    tolerate: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        _help("How many clients may be Byzantine. By default a fifth, and 1 from 3 clients up."),
    ] = None
    population: Annotated[
        str | None, _help("A table of known shares: the sensitive columns, the label and share.")
    ] = None
    certify: Annotated[bool, _help("Train until the worst-case bound meets the target.")] = False
    weighting: Annotated[Literal["rows", "clients"], _help("What counts equally in the loss.")] = (
        "rows"
    )

    model: Annotated[str, _help("logistic, mlp, or a torch module as package:function.")] = (
        "logistic"
    )
    device: Annotated[str, _help("Where a torch module runs.")] = "cpu"
    rounds: Annotated[
        Annotated[int, Meta(ge=1, le=_MOST)] | None,
        _help("Training rounds. By default the method's own."),
    ] = None
    learning_rate: Annotated[
        Annotated[float, Meta(gt=0, le=1e300)] | None, _help("By default the method's own.")
    ] = None
    local_epochs: Annotated[
        int, Meta(ge=1, le=_MOST), _help("A client's passes over its rows.")
    ] = 1
    batch_size: Annotated[int, Meta(ge=1, le=_MOST), _help("Rows in a local step.")] = 64
    momentum: Annotated[float, Meta(ge=0, lt=1), _help("Momentum of each client's update.")] = 0.0
    participation: Annotated[
        float, Meta(gt=0, le=1), _help("The share of clients sampled each round.")
    ] = 1.0
    options: Annotated[
        dict[str, Option], _help("A method's or an attack's parameter, such as ndc.threshold=2.")
    ] = {}

    attack: Annotated[str | None, _help("An attack to simulate, or several joined by +.")] = None
    attackers: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        _help("How many clients attack. By default as many as are tolerated."),
    ] = None
    privacy_epsilon: Annotated[
        Annotated[float, Meta(gt=0, le=1e3)] | None,
        _help("Train with differential privacy, at this budget for each client."),
    ] = None
    privacy_delta: Annotated[float, Meta(gt=0, lt=1), _help("The budget's δ.")] = 1e-5
    seed: Annotated[int, Meta(ge=0, le=2**62), _help("Fixes the split and the training.")] = 0

    def tolerated(self, clients: int) -> int:
        """The number f of Byzantine clients that a federation of this size must withstand."""
        attackers = self.attackers or 0
        f = self.tolerate
        if f is None:
            f = max(clients // 5, int(clients >= 3), attackers)
        if f < attackers:
            raise InputError(f"{attackers} attackers are more than the {f} tolerated.")
        if 2 * f >= clients:
            raise InputError(
                f"Tolerating {f} Byzantine clients takes at least {2 * f + 1} clients, "
                f"and there are {clients}."
            )
        return f

    def options_for(self, name: str) -> dict[str, Option]:
        """The options written as `name.parameter`, by parameter."""
        return {
            key.removeprefix(f"{name}.").replace("-", "_"): value
            for key, value in self.options.items()
            if key.startswith(f"{name}.")
        }


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Protocol):
    """The part of `Settings` that methods and attacks see."""

    method: str
    metric: Metric
    max_gap: float
    population: str | None
    certify: bool
    weighting: Literal["rows", "clients"]
    rounds: int | None
    learning_rate: float | None
    local_epochs: int
    batch_size: int
    momentum: float
    participation: float
    attack: str | None
    holdout: float
    privacy_epsilon: float | None
    seed: int

    def options_for(self, name: str) -> dict[str, Option]: ...


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """Check values from a user. Keys may be spelt as flags are, and one value may fill a list."""
    defaults = msgspec.structs.asdict(Settings())
    kinds = {field.name: field.type for field in msgspec.structs.fields(Settings)}
    fields = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in defaults:
            raise unknown("setting", key, defaults)
        single = isinstance(defaults[name], tuple) and isinstance(value, str)
        try:
            fields[name] = msgspec.convert((value,) if single else value, kinds[name], strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The setting {name!r} is not valid. {error}.") from None
    settings = Settings(**fields)
    if settings.attackers and not settings.attack:
        raise InputError("Attackers need an attack: name one with --attack.")
    return settings
