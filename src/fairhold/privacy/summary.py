"""A summary under differential privacy. Only the columns' names are taken as known.

Each row casts one vote in each column: for its text, for the order of magnitude of its number or
date, or for "missing". A vote is named only if its noisy count passes a threshold, so a column's
kind and range come from what many rows share. Clipped sums then give a centre and a scale.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from fairhold.arrays import Floats, Ints
from fairhold.data.sites import Sites
from fairhold.data.source import Source
from fairhold.privacy.accounting import Spending
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.rows import iso_days
from fairhold.schema.groups import Combination, parse_spec
from fairhold.schema.labels import rest
from fairhold.schema.summary import ColumnSummary, Summary
from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells
from fairhold.tables.kinds import Kind
from fairhold.tables.limits import MAX_NAME
from fairhold.tables.selection import as_range

VOTES_SHARE = 0.7
MAGNITUDES = 166
"""Powers of 4 on each side of 1, which reach 1e100."""

Choice = TypeVar("Choice")
Vote = tuple[Kind | None, str | int]
"""A kind, with a category's name or a signed order of magnitude. No kind is a missing value."""


@dataclass(frozen=True)
class Poll:
    """Noisy counts over some clients' rows, in which a rare choice is not even named."""

    client: Ints
    noise: Gaussian
    deviation: float
    threshold: float

    def rows(self) -> list[int]:
        """Each client's rows."""
        return list(map(int, self.noise.count(np.bincount(self.client), self.deviation)))

    def tally(self, choices: Sequence[Choice], chosen: Ints) -> list[dict[Choice, int]]:
        """Each client's common choices, the commonest first. `chosen` has an index for each row."""
        cell = self.client.astype(np.int64) * len(choices) + chosen
        cells, counts = np.unique(cell, return_counts=True)
        noisy = self.noise.count(counts, self.deviation)
        passed = noisy > self.threshold
        named = zip(cells[passed].tolist(), noisy[passed].tolist(), strict=True)
        tallies: list[dict[Choice, int]] = [{} for _ in range(int(self.client.max()) + 1)]
        # Ties go by the choice itself, as its index may tell where its first row is.
        for each, count in sorted(named, key=lambda n: (-n[1], repr(choices[n[0] % len(choices)]))):
            tallies[each // len(choices)][choices[each % len(choices)]] = int(count)
        return tallies


def summarise_privately(
    sites: Sites, price: Spending, noise: Gaussian, min_rows: int
) -> list[Summary]:
    """Each client's summary of all its rows, held out or not, at this price for each."""
    summaries: list[Summary] = []
    for source, rows in sites.parts():
        votes = len(source.features) + 3  # and the groups, the label and the count of rows
        deviation = (votes / (VOTES_SHARE * price.cost)) ** 0.5
        # A lone row counts 1, and rounding can add a half.
        threshold = max(1.5 - deviation * NormalDist().inv_cdf(price.slip / votes), min_rows)
        poll = Poll(sites.client[rows] - len(summaries), noise, deviation, threshold)
        summaries += _summarise(source, sites.settings, poll, (1 - VOTES_SHARE) * price.cost)
    return summaries


def _summarise(
    source: Source, settings: DataSettings, poll: Poll, sums_cost: float
) -> list[Summary]:
    label = source.columns[settings.label or ""]
    coded = {source.columns.get(name) for name in settings.categorical}
    sizes = poll.rows()
    groups = poll.tally(*_group_votes(source, settings))
    classes = (
        _common_classes(label, poll)
        if settings.multiclass
        else _classes(label, source.labels, settings.positive, poll)
    )
    columns = [_Column.polled(cells, cells in coded, poll) for cells, _ in source.features]
    summaries = []
    for client, rows in enumerate(sizes):
        own = np.flatnonzero(poll.client == client)
        kinds = [column.kind(client) for column in columns]
        sums = 3 * sum(kind in ("number", "date") for kind in kinds)
        deviation = (sums / sums_cost) ** 0.5
        described = [
            column.categories(client, rows)
            if kind == "category"
            else column.quantity(client, rows, kind, own, poll.noise, deviation)
            for column, kind in zip(columns, kinds, strict=True)
            if kind
        ]
        combinations = list(groups[client])
        if rows - sum(groups[client].values()) > poll.threshold:
            combinations.append((None,) * len(settings.sensitive))
        summaries.append(Summary(rows, described, combinations, label.name, classes[client]))
    return summaries


@dataclass(frozen=True)
class _Column:
    name: str
    values: dict[Kind, Floats]
    tallies: list[dict[Vote, int]]

    @classmethod
    def polled(cls, cells: Cells, coded: bool, poll: Poll) -> "_Column":
        votes: dict[Vote, int] = {(None, ""): 0}
        chosen = np.zeros(len(poll.client), np.int64)
        if coded or not cells.numeric:
            distinct = cells.distinct
            indices = [
                votes.setdefault(("category", text), len(votes))
                if key and len(text) <= MAX_NAME
                else 0
                for key, text in zip(distinct.keys, distinct.texts, strict=True)
            ]
            chosen = distinct.per_row(np.array(indices))
        values: dict[Kind, Floats] = {}
        if not coded:
            values["number"] = cells.numbers()
            if not cells.numeric:
                values["date"] = iso_days(cells)
        choices = list(votes)
        for kind, numbers in values.items():
            known = np.isfinite(numbers)
            magnitudes, index = np.unique(_magnitude(numbers[known]), return_inverse=True)
            chosen[known] = len(choices) + index
            choices += [(kind, each) for each in magnitudes.tolist()]
        return cls(cells.name, values, poll.tally(choices, chosen))

    def kind(self, client: int) -> Kind | None:
        totals: Counter[Kind] = Counter()
        for (kind, _), count in self.tallies[client].items():
            if kind:
                totals[kind] += count
        return max(totals, key=totals.__getitem__, default=None)

    def categories(self, client: int, rows: int) -> ColumnSummary:
        counts = self._named(client, "category")
        total = max(sum(counts.values()), rows)
        fitted = {str(name): count * rows // total for name, count in counts.items()}
        return ColumnSummary(self.name, "category", categories=fitted)

    def quantity(
        self, client: int, rows: int, kind: Kind, own: Ints, noise: Gaussian, deviation: float
    ) -> ColumnSummary:
        present = max(rows - self.tallies[client].get((None, ""), 0), 0)
        ends = [end for each in self._named(client, kind) for end in _ends(int(each))]
        middle, reach = (max(ends) + min(ends)) / 2, (max(ends) - min(ends)) / 2
        if not reach:  # only zeros are common
            return ColumnSummary(self.name, kind, present)
        values = self.values[kind][own]
        scaled = (values[np.isfinite(values)] - middle).clip(-reach, reach) / reach
        count, total = noise.add(np.array([len(scaled), scaled.sum()]), deviation)
        count = max(count, 1)
        centre = np.clip(total / count, -1, 1)
        # The mean distance, since a mean square is lost in noise when the range is wide.
        distance = noise.add(np.array([np.abs(scaled - centre).clip(max=1).sum()]), deviation)[0]
        spread = (np.pi / 2) ** 0.5 * min(max(distance, deviation) / count, 1)
        moments = float(middle + reach * centre), float(reach * spread)
        return ColumnSummary(self.name, kind, present, *moments)

    def _named(self, client: int, kind: Kind) -> dict[str | int, int]:
        return {name: n for (each, name), n in self.tallies[client].items() if each == kind}


def _magnitude(numbers: Floats) -> Ints:
    """A signed index of the power of 4 that each number is under. Zero has its own."""
    power = (np.frexp(numbers)[1] + 1) // 2
    return np.asarray(np.sign(numbers) * np.maximum(power + MAGNITUDES, 1), np.int64)


def _ends(magnitude: int) -> tuple[float, float]:
    outer = float(np.sign(magnitude)) * 4.0 ** (abs(magnitude) - MAGNITUDES)
    return outer / 4, outer


def _group_votes(source: Source, settings: DataSettings) -> tuple[list[Combination], Ints]:
    """Each row's groups as that row spells them: the commonest spelling depends on the others."""
    membership, names, codes = source.membership, [], []
    if not settings.sensitive:
        return membership.combinations, membership.of_row
    for index, (column, selection) in enumerate(map(parse_spec, settings.sensitive)):
        if selection is None:
            distinct = source.columns[column].distinct
            spelt = [
                t if key else None for key, t in zip(distinct.keys, distinct.texts, strict=True)
            ]
            of_row = distinct.codes
        else:
            spelt, of_row = [each[index] for each in membership.combinations], membership.of_row
        names.append(list(dict.fromkeys(spelt)))
        codes.append(np.array([names[-1].index(each) for each in spelt])[of_row])
    held, chosen = np.unique(np.stack(codes, axis=1), axis=0, return_inverse=True)
    return [tuple(n[i] for n, i in zip(names, each, strict=True)) for each in held], chosen.ravel()


def _common_classes(label: Cells, poll: Poll) -> list[tuple[str | None, ...]]:
    """Each row votes for its class as that row spells it. The noise may always hide one."""
    texts, spelling = np.unique(np.array(label.distinct.texts, object), return_inverse=True)
    tallies = poll.tally(texts.tolist(), label.distinct.per_row(spelling))
    return [(*tally, None) for tally in tallies]


def _classes(
    label: Cells, labels: Ints, positive: str | None, poll: Poll
) -> list[tuple[str | None, ...]]:
    if positive is not None and as_range(positive):
        return [(rest(positive), positive)] * (int(poll.client.max()) + 1)
    texts, spelling = np.unique(np.array(label.distinct.texts, object), return_inverse=True)
    choices = [(text, side) for text in texts for side in (0, 1)]
    classes: list[tuple[str | None, ...]] = []
    for tally in poll.tally(choices, 2 * label.distinct.per_row(spelling) + labels):
        no, yes = ([text for text, side in tally if side == y] for y in (0, 1))
        if positive is not None and len(no) > 1:
            no = [rest(yes[0] if yes else positive)]
        classes.append((next(iter(no), None), next(iter(yes), None)))
    return classes
