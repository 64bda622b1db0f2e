"""A site's half of an audit: from its rows to sums by stratum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fairhold.arrays import Array, Bools, Floats, Ints, sigmoid
from fairhold.auditing.question import Answer, Question, Scorer
from fairhold.data.cohort import Cohort
from fairhold.data.source import read_weights
from fairhold.errors import InputError
from fairhold.federation.messages import Clients, Fields, Request, Responder, Setup, Task, respond
from fairhold.federation.release import GRID, Release
from fairhold.metrics.disclosure import few
from fairhold.models import build_model
from fairhold.objectives.base import objective_of
from fairhold.schema.comparison import compare_features, compare_groups, undeclared_codes
from fairhold.schema.definition import Schema
from fairhold.schema.encoding import (
    checked_features,
    checked_labels,
    covering,
    encode_features,
    strata_of,
)
from fairhold.schema.features import Features
from fairhold.schema.groups import read_membership
from fairhold.schema.labels import merged_negatives, read_labels
from fairhold.settings import MIN_ROWS, Settings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.selection import NO, YES
from fairhold.tables.spelling import counted
from fairhold.trained import TrainedModel

_MIDDLES = np.array([GRID[0] - 1, *(GRID[:-1] + GRID[1:]) / 2, GRID[-1] + 1])


@dataclass(frozen=True)
class Decided:
    """One model's answer and score for each row."""

    yes: Bools
    """One for each row, or of more than two classes, classes × rows."""
    scores: Floats

    def take(self, rows: Ints) -> "Decided":
        """The same of the given rows."""
        return Decided(self.yes[..., rows], self.scores[rows])


@dataclass(frozen=True)
class Scored:
    """A table's rows, scored and sorted. It is one site's, or several's by a client column.

    `clients.held_out` has the rows that lack a label in a labelled audit.
    """

    question: Question
    schema: Schema
    """The table's own groups, and a saved model's features."""
    clients: Clients
    decided: list[Decided]
    unlabelled: list[Decided]
    notes: list[str]
    """What looks wrong with the table. These may quote it, so a deployed site keeps them."""
    feature_notes: list[str]
    """Those of them that may quote one person's value."""

    def answers(
        self,
        release: Release | None = None,
        *,
        min_rows: int = MIN_ROWS,
        responder: Responder = respond,
    ) -> dict[str, Answer]:
        """Each client's answer. Every figure in it leaves through the `release`."""
        clients = replace(self.clients, release=release or Release(), min_rows=min_rows)
        size = clients.setup.model.size
        form = self.question.form(len(self.schema.combinations), size if self._monitors else 0)
        task = Task("audit", lambda *_: form, self._sums, dict.fromkeys(form, 1 / len(form)))
        fields = responder(task, clients, Request(task.name, 0, np.zeros(size), np.empty(0), {}))
        rows = fields["rows"] + fields["unlabelled_rows"]
        held = self.schema.strata.by_label(rows).sum(axis=-1) > 0

        def of_held(sums: Floats, combinations: Bools) -> Floats:
            return sums[combinations.repeat(len(sums) // len(combinations))]

        return {
            name: Answer(
                [self.schema.combinations[each] for each in np.flatnonzero(held[client])],
                {key: of_held(sums[client], held[client]) for key, sums in fields.items()},
                clients.release.hidden(clients),
            )
            for client, name in enumerate(clients.cohort.names)
        }

    @property
    def _monitors(self) -> bool:
        return self.question.scorers[0].saved

    def _sums(self, clients: Clients, request: Request) -> Fields:
        release, cohort, fields = clients.release, clients.cohort, Fields()

        def count(rows: Cohort, field: str, chosen: Array) -> None:
            fields[field] = release.count(clients, rows, request, field, chosen)

        parts = ("", cohort, self.decided), ("unlabelled_", clients.held_out, self.unlabelled)
        for part, rows, decided in parts:
            fields[f"{part}rows"] = release.people(clients, rows)
            if rows.weights is not None:
                count(rows, f"{part}weight", np.ones(len(rows.weights)))
                count(rows, f"{part}squares", rows.weights)
            for which, each in zip(("", "second_"), decided, strict=False):
                count(rows, f"{part}{which}positives", each.yes)
        if len(self.decided) > 1:
            count(cohort, "both_positives", self.decided[0].yes & self.decided[1].yes)
        first, *second = self.question.scorers
        histograms = [
            ("above", cohort, first, self.decided[0]),
            ("unlabelled_above", clients.held_out, first, self.unlabelled[0]),
            *(("second_above", cohort, each, self.decided[1]) for each in second),
        ]
        for field, rows, scorer, each in histograms:
            # A histogram leaves on the grid of logits, so the k-th bin of scores goes to its k-th.
            edges = scorer.thresholds
            logits = _MIDDLES[edges.searchsorted(each.scores, side="right")]
            fields[field] = release.survival(clients, rows, request, field, logits)[
                ..., : len(edges)
            ]
        if self._monitors:
            fields |= release.means(
                clients, request, ("features",), np.ones((1, len(cohort.features)))
            )
        return fields


def score(
    question: Question,
    columns: Columns,
    models: Sequence[TrainedModel] = (),
    *,
    names: tuple[str, ...],
    client: Ints | None = None,
) -> Scored:
    """Read a table for an audit. `models` are the saved scorers, in order.

    `client` is each row's index in `names`, if there are several.
    """
    settings, rows = question.settings, columns.frame.height
    schema = _schema(settings, models)
    classes = len(schema.classes)
    if {len(question.classes), *(len(each.schema.classes) for each in models)} != {classes}:
        raise InputError("The audit's classes are not those of its models.")
    if models:
        columns = schema.read(columns.frame, columns.origin)
        encoded = [checked_features(columns, schema)]
        encoded += [encode_features(columns.frame, each.schema) for each in models[1:]]
        decided = list(map(_predict, models, encoded))
        features = encoded[0]
    else:
        decided = [_read(columns[each.name], each, settings.positive) for each in question.scorers]
        features = Features(np.empty((rows, 0), np.float32), np.empty((rows, 0), np.int32), 0)
    feature_notes = compare_features(columns, schema)
    notes = feature_notes + compare_groups(columns, schema)
    notes += undeclared_codes(
        columns,
        settings.label or "",
        settings.positive,
        settings.sensitive,
        multiclass=schema.multiclass,
    )
    labels: Ints = np.zeros(rows, np.int8)
    if settings.label:
        labels = checked_labels(columns[settings.label], schema)
        notes += merged_negatives(columns[settings.label], settings.positive)
    membership = read_membership(columns, settings.sensitive)
    schema = (
        covering(columns.frame, schema)
        if schema.combinations
        else msgspec.structs.replace(schema, combinations=tuple(membership.combinations))
    )
    scored = ~np.any([np.isnan(each.scores) for each in decided], axis=0)
    if not scored.any():
        raise InputError(f"No row of {columns.origin} has a score, so there is nothing to audit.")
    if not scored.all():
        left = int((~scored).sum())
        notes.append(f"Left out {'a few rows' if few(left) else counted(left)} with no score.")
    weights = read_weights(columns[settings.weight]) if settings.weight else None
    strata = len(schema.strata)
    cell = strata_of(membership, np.maximum(labels, 0), schema, columns.origin)
    cell = cell if client is None else cell + strata * client.astype(np.int64)

    def gather(chosen: Bools) -> tuple[Cohort, list[Decided]]:
        order = np.flatnonzero(chosen)
        cells = cell[order].astype(np.min_scalar_type(len(names) * strata))
        counts = np.bincount(cells, minlength=len(names) * strata).reshape(len(names), strata)
        order = order[cells.argsort(kind="stable")]
        own = None if weights is None else weights[order]
        cohort = Cohort(features.take(order), counts, names, own, classes)
        return cohort, [each.take(order) for each in decided]

    (known, of_known), (unknown, of_unknown) = (
        gather(scored & (labels >= 0)),
        gather(scored & (labels < 0)),
    )
    # A linear model's gradient is a row's features, whose means show how the rows have drifted.
    linear = build_model("logistic", msgspec.structs.replace(schema, classes=("0", "1")))
    setup = Setup(
        settings, schema.strata, linear, schema.width, schema.dense_width, schema.frequencies
    )
    return Scored(
        question, schema, Clients(setup, known, unknown), of_known, of_unknown, notes, feature_notes
    )


def _schema(settings: Settings, models: Sequence[TrainedModel]) -> Schema:
    """The first model's schema, or one with no features, with the audit's label and groups."""
    label, positive, sensitive = settings.label or "", settings.positive, settings.sensitive
    if not models:
        return Schema(label=label, positive=positive, sensitive=sensitive, combinations=())
    schema = models[0].schema
    if label and schema.multiclass and positive is None:
        schema = msgspec.structs.replace(schema, label=label)
    elif label and (label, positive) != (schema.label, schema.positive):
        # Another column, or other codes, need not be spelt as the model's classes are.
        schema = msgspec.structs.replace(
            schema, label=label, positive=positive, multiclass=False, classes=("0", "1")
        )
    known = schema.combinations if sensitive == schema.sensitive else ()
    return msgspec.structs.replace(schema, sensitive=sensitive, combinations=known)


def _predict(trained: TrainedModel, features: Features) -> Decided:
    logits = trained.model.logits(trained.parameters, features).astype(float)
    answers = objective_of(len(trained.schema.classes)).decide(logits)
    return Decided(answers, sigmoid(np.atleast_2d(logits).max(axis=0)))


def _read(cells: Cells, scorer: Scorer, positive: str | None) -> Decided:
    if scorer.threshold is not None:
        cells.refuse_strays()
        scores = cells.numbers()
        return Decided(scores >= scorer.threshold, scores)
    plain = cells.distinct.values.keys() <= YES | NO and positive not in NO
    answers = read_labels(cells, None if plain else positive)
    return Decided(answers > 0, np.where(answers < 0, np.nan, answers))
