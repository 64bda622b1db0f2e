"""What a site allows, whatever the coordinator asks.

Counts of rows are exact in all but the smallest strata, so a coordinator that could choose the
label, the groups or the split freely could ask about one person, with two runs that differ in one
row. The policy fixes all three.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from fairhold.auditing.question import Question
from fairhold.coordinator.training import check_settings
from fairhold.deploy.protocol import Refusal, Refused
from fairhold.errors import InputError
from fairhold.privacy.accounting import Spending, budget
from fairhold.privacy.settings import PrivacySettings
from fairhold.settings import MIN_ROWS, Settings
from fairhold.tables.spelling import column_key, fold

PROPOSED = (
    *("label", "positive", "multiclass", "sensitive", "drop", "categorical", "holdout", "seed"),
    *("missing", "person", "weight", "protect", "privacy_epsilon", "privacy_delta"),
)


RUNS = 4
"""A run that does not say what it spends gets this part of the budget."""


def _help(text: str, example: object = None) -> Meta:
    return Meta(description=text, examples=[example])


class Policy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The contents of `policy.toml`. The operator proposes it, and the site has the last word."""

    label: Annotated[str, _help("The only column that a run may predict.")]
    positive: Annotated[
        str | None, _help("Its positive value or range. Without one: 1, true or yes.", "1..4")
    ] = None
    multiclass: Annotated[
        bool, _help("Whether each of its values is a class. One with min_rows rows is named.")
    ] = False
    sensitive: Annotated[
        tuple[str, ...],
        _help(
            "The groups that a run may be fair between. The coordinator learns each group's name\n"
            "and its count of each label, where that is at least min_rows."
        ),
    ]
    drop: Annotated[tuple[str, ...], _help("Columns that are never used or named.")] = ()
    columns: Annotated[
        tuple[str, ...] | None,
        _help(
            "If set, the only columns that may be features. Columns that look like identifiers or\n"
            "free text are never features.",
            ["age"],
        ),
    ] = None
    categorical: Annotated[
        tuple[str, ...], _help("Columns of codes, which are read as categories.")
    ] = ()
    missing: Annotated[
        tuple[str, ...], _help("Codes for a missing value, each as VALUE or COL=VALUE.")
    ] = ()
    person: Annotated[
        str | None, _help("The column that names each row's person, who is counted once.", "id")
    ] = None
    weight: Annotated[
        str | None,
        _help("The only column that a run may weigh rows by. It needs protect = false.", "weight"),
    ] = None
    protect: Annotated[
        bool,
        _help(
            "Clip rows, add noise to vectors, and hide small strata. With false, a run may ask\n"
            "for exact statistics, from which rows can be rebuilt. Most methods need that."
        ),
    ] = True
    min_rows: Annotated[
        int,
        Meta(ge=MIN_ROWS),
        _help("A stratum with fewer rows is sent as empty, and a rarer category is not named."),
    ] = MIN_ROWS
    holdout: Annotated[
        float, Meta(ge=0, lt=1), _help("The share of rows that every run keeps for evaluation.")
    ] = 0.25
    seed: Annotated[
        int,
        Meta(ge=0),
        _help("Every run's seed. Two runs on different splits could single out a row."),
    ] = 0
    privacy_epsilon: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        _help("If set, runs must be differentially private, and share this one budget.", 3.0),
    ] = None
    privacy_delta: Annotated[float, Meta(gt=0, lt=1), _help("The budget's δ.")] = 1e-5
    scores: Annotated[
        tuple[str, ...],
        _help("Columns of a model's scores or decisions: an audit may read them, and no run will."),
    ] = ()
    code: Annotated[
        tuple[str, ...],
        _help("Models and methods installed here, as package:name, that a run may use."),
    ] = ()

    @classmethod
    def proposing(cls, settings: Settings, scores: tuple[str, ...] = ()) -> "Policy":
        """The policy that allows these settings, and as little else as it can."""
        if not settings.label or not settings.sensitive:
            raise InputError("Say what the sites agree to, with --label and --sensitive.")
        settings.check_label()
        values = {name: getattr(settings, name) for name in PROPOSED}
        values["protect"] = settings.protect is not False
        policy = cls(**values, scores=scores)
        check_settings(policy.fill(Settings()))
        return policy

    def fill(self, settings: Settings) -> Settings:
        """The settings, with this policy's values for those that were left at their defaults."""
        defaults = Settings()
        values = {
            name: getattr(self, name)
            for name in PROPOSED
            if getattr(settings, name) == getattr(defaults, name)
        }
        if values.get("privacy_epsilon"):
            whole = budget(self.privacy_epsilon, self.privacy_delta)
            values["privacy_epsilon"] = Spending(whole.cost / RUNS).affords(self.privacy_delta)
        for name in ("drop", "categorical", "missing"):
            values[name] = tuple(dict.fromkeys([*getattr(self, name), *getattr(settings, name)]))
        return msgspec.structs.replace(settings, **values)

    def check(self, settings: Settings) -> None:
        """Refuse a run that asks for more than this allows."""
        if settings != for_sites(settings):
            raise Refused(Refusal.CODE, "The run names an attack, a file or a device.")
        if code := [name for name in _code_named(settings) if name not in self.code]:
            raise Refused(Refusal.CODE, f"The run names the code {code[0]!r}.")
        if _outcome(settings) != _outcome(self):
            how = "each value a class" if settings.multiclass else f"positive {settings.positive!r}"
            raise Refused(Refusal.LABEL, f"The run predicts {settings.label!r}, with {how}.")
        # Exact, since spellings that name one column may select different values of it.
        if not set(map(fold, settings.sensitive)) <= set(map(fold, self.sensitive)):
            raise Refused(Refusal.SENSITIVE, f"The run's groups are {settings.sensitive}.")
        if (settings.holdout, settings.seed) != (self.holdout, self.seed):
            message = f"The run holds out {settings.holdout}, with the seed {settings.seed}."
            raise Refused(Refusal.SPLIT, message)
        if not set(settings.missing) <= set(self.missing):
            raise Refused(Refusal.MISSING, f"The run reads {settings.missing} as missing.")
        if settings.person and column_key(settings.person) != column_key(self.person or ""):
            raise Refused(Refusal.PERSON, f"The run ties rows together by {settings.person!r}.")
        if settings.weight and column_key(settings.weight) != column_key(self.weight or ""):
            raise Refused(Refusal.WEIGHT, f"The run weighs rows by {settings.weight!r}.")
        if self.protect and PrivacySettings.of(settings).exact:
            raise Refused(Refusal.EXACT, "To allow them, set protect = false in the policy.")
        if self.privacy_epsilon and (
            (settings.privacy_epsilon or float("inf")) > self.privacy_epsilon
            or settings.privacy_delta > self.privacy_delta
        ):
            message = f"The run has ε = {settings.privacy_epsilon}, δ = {settings.privacy_delta}."
            raise Refused(Refusal.PRIVACY, message)

    def check_audit(self, question: Question) -> None:
        """Refuse an audit that asks for more than this allows. It may go without the label."""
        settings = question.settings
        if self.privacy_epsilon or settings.privacy_epsilon:
            raise Refused(Refusal.PRIVACY, "An audit's counts are exact, so no budget covers them.")
        unused = (
            "holdout",
            "seed",
            *(() if settings.label else ("label", "positive", "multiclass")),
        )
        self.check(msgspec.structs.replace(settings, **{key: getattr(self, key) for key in unused}))
        for scorer in question.scorers:
            if not scorer.saved and column_key(scorer.name) not in map(column_key, self.scores):
                raise Refused(Refusal.SCORES, f"To allow it, add {scorer.name!r} to scores.")


def for_sites(settings: Settings) -> Settings:
    """The settings without what means something only on the coordinator's own machine."""
    local = (
        "data",
        "schema",
        "classes",
        "population",
        "reference",
        "trust",
        "client_column",
        "encoding",
        "device",
    )
    defaults = {name: getattr(Settings(), name) for name in (*local, "attack", "attackers")}
    return msgspec.structs.replace(settings, **defaults)


def _outcome(of: Settings | Policy) -> tuple[str, str | None, bool]:
    positive = None if of.positive is None else fold(of.positive)
    return column_key(of.label or ""), positive, of.multiclass


def _code_named(settings: Settings) -> tuple[str, ...]:
    """Whatever `plugins.find` would import or execute."""
    names = [settings.model, *settings.method.split("+"), *map(str, settings.options.values())]
    return tuple(name for name in names if ":" in name)
