"""From a user's options to the question that an audit asks."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from fairhold.auditing.question import Question, Scorer
from fairhold.errors import InputError, unknown
from fairhold.objectives.strata import BINARY
from fairhold.result import AUDIT_SETTINGS, TARGET_SETTINGS, Result
from fairhold.schema.labels import class_index, rest
from fairhold.settings import Settings, parse_settings
from fairhold.tables.selection import NO, YES, spellings
from fairhold.tables.spelling import column_key, fold
from fairhold.trained import TrainedModel


def of_models(
    options: Mapping[str, Any], models: Mapping[str, TrainedModel], trained: Result | None = None
) -> Question:
    """The audit of a saved model, and perhaps of a second beside it, by their names.

    What the options leave open is as the first was trained. `label=None` reads no label.
    """
    first = next(iter(models.values()))
    schema, *others = (model.schema for model in models.values())
    for other in others:
        if (column_key(other.label), *map(fold, other.classes)) != (
            column_key(schema.label),
            *map(fold, schema.classes),
        ):
            raise InputError("The two models predict different outcomes, so cannot be compared.")
    usual = {name: getattr(trained.settings, name) for name in TARGET_SETTINGS} if trained else {}
    usual |= {"label": schema.label, "positive": schema.positive, "sensitive": schema.sensitive}
    usual |= {"intersections": schema.intersections}
    binary = len(schema.classes) == BINARY
    if first.favourable is not None and not (binary and first.favourable):
        usual["favourable"] = schema.classes[first.favourable]
    else:
        usual["favourable"] = None
    settings = _settings(usual | dict(options))
    if settings.positive is not None:
        schema.strata.require_binary("--positive")
    settings = replace(settings, multiclass=schema.multiclass and settings.positive is None)
    scorers = tuple(Scorer(name, True, 0.5 if binary else None) for name in models)
    return Question(settings, scorers, schema.classes, _favourable(settings, schema.classes))


def of_columns(
    options: Mapping[str, Any],
    score: str,
    compare: str | None = None,
    threshold: float | None = 0.5,
    span: tuple[float, float] = (0.0, 1.0),
) -> Question:
    """The audit of a column of scores, or with no `threshold` of decisions."""
    names = [score, *filter(None, [compare])]
    return of_scorers(options, *(Scorer(name, False, threshold, span) for name in names))


def of_scorers(
    options: Mapping[str, Any], *scorers: Scorer, classes: tuple[str, ...] | None = None
) -> Question:
    """The same, where each column has its own scale. `classes` name a no and a yes."""
    settings = _settings(options)
    for each in scorers:
        ends = (*each.span, each.threshold or 0.0)
        if not all(abs(end) <= 1e100 for end in ends) or each.span[0] >= each.span[1]:
            raise InputError("A threshold must be a finite number, and a range must run upwards.")
    if classes is None:
        classes = (rest(settings.positive), settings.positive) if settings.positive else ("0", "1")
    return Question(settings, scorers, classes, _favourable(settings, classes))


def _settings(options: Mapping[str, Any]) -> Settings:
    for name in options:
        if name not in AUDIT_SETTINGS:
            raise unknown("option of an audit", name, AUDIT_SETTINGS)
    settings = parse_settings(options)
    if not settings.sensitive:
        raise InputError("Name the groups to compare with --sensitive.")
    if len(set(map(column_key, settings.sensitive))) < len(settings.sensitive):
        raise InputError("A sensitive attribute is named twice.")
    if settings.label is None and (wanting := [m for m in settings.metrics if m != "spd"]):
        raise InputError(f"{wanting[0]} needs labels. Without them, audit with --metric spd.")
    return settings


def _favourable(settings: Settings, classes: tuple[str, ...]) -> int | None:
    if len(classes) > BINARY:
        if settings.min_ratio and settings.favourable is None:
            raise InputError("--min-ratio needs --favourable, to name the class that people want.")
        return None if settings.favourable is None else class_index(settings.favourable, classes)
    if settings.favourable is None or fold(settings.favourable) in spellings(classes[1]):
        return 1
    plain = fold(classes[1]) in YES and fold(settings.favourable) in NO
    if plain or fold(settings.favourable) in spellings(classes[0]):
        return 0
    raise unknown("answer", settings.favourable, classes)
