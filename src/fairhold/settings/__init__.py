"""Every setting of a run. The command line, TOML files and the estimator all fill this in."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from fairhold.errors import InputError, unknown
from fairhold.settings.data import MAX_CLIENTS as MAX_CLIENTS
from fairhold.settings.data import DataSettings as DataSettings
from fairhold.settings.data import described

Metric = Literal["spd", "equal-opportunity", "equalized-odds"]
Option = bool | int | float | str

MIN_ROWS = 5
"""A client sends no vector, and names no category, that rests on fewer of its rows."""
_MOST = 10**9


class TrainingSettings:
    """The part of `Settings` that methods and attacks see."""

    __slots__ = ()

    method: str
    model: str
    metric: Metric | tuple[Metric, ...]
    min_group: int
    select: float | None
    cost: float
    min_ratio: float | None
    reference: str | None
    trust: tuple[str, ...]
    max_gap: float
    population: str | None
    certify: bool
    weighting: Literal["rows", "clients"]
    rounds: int | None
    learning_rate: float | None
    constant_rate: bool
    weight_decay: float
    local_epochs: int
    local_steps: int | None
    batch_size: int
    momentum: float
    participation: float
    attack: str | None
    holdout: float
    weight: str | None
    seed: int
    options: dict[str, Option]

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """Each metric that has the target."""
        return (self.metric,) if isinstance(self.metric, str) else tuple(dict.fromkeys(self.metric))

    def options_for(self, name: str) -> dict[str, Option]:
        """The options written as `name.parameter`, by parameter."""
        return {
            key.removeprefix(f"{name}.").replace("-", "_"): value
            for key, value in self.options.items()
            if key.startswith(f"{name}.")
        }


class Settings(DataSettings, TrainingSettings, frozen=True, kw_only=True):
    """What to train, on which data, and against whom. `None` leaves the choice to fairhold."""

    method: Annotated[str, described("A method, or stages joined by +.")] = "stratified"
    metric: Annotated[
        Metric | Annotated[tuple[Metric, ...], Meta(min_length=1)],
        described("The rates to keep close."),
    ] = "spd"
    max_gap: Annotated[
        float,
        Meta(ge=0, le=1),
        described("The target for the highest group's rate less the lowest's."),
    ] = 0.05
    min_ratio: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        described(
            "Also a floor on the lowest group's rate of the favourable answer over the highest's."
        ),
    ] = None
    favourable: Annotated[
        str | None, described("The answer that people want. By default the positive value.")
    ] = None
    min_group: Annotated[
        int,
        Meta(ge=1),
        described("A group with fewer rows is reported, but is outside the verdict."),
    ] = 50
    select: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None, described("Say yes to this share of people.")
    ] = None
    cost: Annotated[
        float, Meta(ge=1e-3, le=1e3), described("How many false alarms a missed positive costs.")
    ] = 1.0
    tolerate: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        described(
            "How many clients may be Byzantine. By default a fifth, and 1 from 3 clients up."
        ),
    ] = None
    population: Annotated[
        str | None,
        described("A table of known shares: the sensitive columns, the label and share."),
    ] = None
    reference: Annotated[
        str | None, described("Rows that the coordinator trusts: features, groups, any labels.")
    ] = None
    trust: Annotated[tuple[str, ...], described("A client that is known to be honest.")] = ()
    certify: Annotated[
        bool, described("Train for the worst set of clients, or believe their counts.")
    ] = True
    weighting: Annotated[
        Literal["rows", "clients"], described("What counts equally in the loss.")
    ] = "rows"

    device: Annotated[str, described("Where a torch module runs.")] = "cpu"
    rounds: Annotated[
        Annotated[int, Meta(ge=1, le=_MOST)] | None,
        described("Training rounds. By default the method's own."),
    ] = None
    learning_rate: Annotated[
        Annotated[float, Meta(gt=0, le=1e300)] | None, described("By default the method's own.")
    ] = None
    constant_rate: Annotated[bool, described("Keep the learning rate, or let it fall to 0.")] = (
        False
    )
    weight_decay: Annotated[
        float, Meta(ge=0, le=1), described("Each round shrinks the model by the rate times this.")
    ] = 0.0
    local_epochs: Annotated[
        int, Meta(ge=1, le=_MOST), described("A client's passes over its rows.")
    ] = 1
    local_steps: Annotated[
        Annotated[int, Meta(ge=1, le=_MOST)] | None,
        described("A client's mini-batches in a round, in place of whole passes."),
    ] = None
    batch_size: Annotated[int, Meta(ge=1, le=_MOST), described("Rows in a local step.")] = 64
    momentum: Annotated[float, Meta(ge=0, lt=1), described("Momentum of each client's update.")] = (
        0.0
    )
    participation: Annotated[
        float, Meta(gt=0, le=1), described("The share of clients sampled each round.")
    ] = 1.0
    options: Annotated[
        dict[str, Option],
        described("A method's or an attack's parameter, such as ndc.threshold=2."),
    ] = msgspec.field(default_factory=dict)

    attack: Annotated[str | None, described("An attack to simulate, or several joined by +.")] = (
        None
    )
    attackers: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        described("How many clients attack. By default as many as are tolerated."),
    ] = None
    protect: Annotated[
        bool | None,
        described(
            "Clip and noise what clients send. By default real sites do, and simulated ones don't."
        ),
    ] = None
    privacy_epsilon: Annotated[
        Annotated[float, Meta(gt=0, le=1e3)] | None,
        described("Train with differential privacy, at this budget for each client."),
    ] = None
    privacy_delta: Annotated[float, Meta(gt=0, lt=1), described("The budget's δ.")] = 1e-5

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
    if len(metrics := fields.get("metric", ())) == 1:
        (fields["metric"],) = metrics
    settings = Settings(**fields)
    if settings.attackers and not settings.attack:
        raise InputError("Attackers need an attack: name one with --attack.")
    return settings
