"""What a report says of each client's own rows."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.metrics import gaps
from fairhold.metrics.counts import Counts
from fairhold.metrics.disclosure import withheld_clients
from fairhold.metrics.evaluation import Reading
from fairhold.metrics.intervals import effective_rows, gap_interval
from fairhold.metrics.scores import LEAST_TO_SHOW
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import BINARY, Attribute
from fairhold.result import ClientRecord, Interval


def client_records(
    names: Sequence[str],
    rows: Floats,
    counts: Counts,
    pooled: Bools,
    influence: Floats,
    reading: Reading,
    *,
    exact: bool = False,
) -> list[ClientRecord]:
    """A record of each client's `rows` by stratum, with its accuracy and gap on its `counts`.

    Unless `exact`, they are safe to publish beside the sums over the `pooled` clients.
    """
    # Of more than two classes, a record gives no count by label.
    binary = reading.strata.classes == BINARY
    cells = rows if binary else reading.strata.by_label(rows).sum(axis=-1)
    withheld = np.zeros(len(names), bool) if exact else withheld_clients(cells, pooled)
    totals, attributes = rows.sum(axis=1), reading.strata.attributes
    unnumbered = np.zeros_like(withheld) if exact else withheld_clients(totals[:, None], pooled)
    held = [rows @ attribute.members.T for attribute in attributes]
    shares = [ratio(each, each[pooled | ~withheld].sum(axis=0)) for each in held]
    if not exact:  # An exact share would give away the total, which may hold a small stratum.
        shares = [each.round(2) for each in shares] if withheld.any() else shares
    enough = (counts.rows.sum(axis=1) >= LEAST_TO_SHOW) & reading.labelled
    accuracies = np.where(enough, gaps.accuracies(counts.weight, counts.positives), np.nan)
    own_gaps = _own_gaps(counts, reading)
    influence = ratio(influence * ~unnumbered, influence.sum())
    influence = influence.round(2) if unnumbered.any() else influence

    def by_group(tables: Sequence[Floats], client: int, kind: type) -> dict[str, dict[str, Any]]:
        return {
            attribute.name: dict(zip(attribute.groups, map(kind, table[client]), strict=True))
            for attribute, table in zip(attributes, tables, strict=True)
            if not withheld[client]
        }

    return [
        ClientRecord(
            name=name,
            rows=0 if unnumbered[client] else int(totals[client]),
            attacker=False,
            excluded=False,
            reason=None,
            influence=float(influence[client]),
            positive_labels=(
                int(rows[client] @ reading.strata.labels)
                if binary and reading.labelled and not withheld[client]
                else None
            ),
            groups=by_group(held, client, int),
            representation=by_group(shares, client, float),
            accuracy=gaps.defined(accuracies[client].round(3)),
            gap=own_gaps[client][0],
            gap_interval=own_gaps[client][1],
        )
        for client, name in enumerate(names)
    ]


def scarce_groups(rows: Floats, sets: Sets, reading: Reading) -> dict[str, list[str]]:
    """The groups in the verdict that so few clients hold that all of those may be lying."""

    def scarce(attribute: Attribute) -> list[str]:
        held = (rows @ attribute.members.T > 0) * reading.covered(attribute)[:, 0]
        return list(compress(attribute.groups, held.any(axis=0) & (sets.least(held) == 0)))

    return {each.name: groups for each in reading.strata.attributes if (groups := scarce(each))}


def _own_gaps(counts: Counts, reading: Reading) -> list[tuple[float | None, Interval | None]]:
    """Each client's largest gap, among the groups of which it has enough rows."""
    tables = [
        (
            gaps.rates(each.weight, each.positives, members),
            effective_rows(each.weight @ members.T, each.squares @ members.T),
        )
        for attribute in reading.against_rest.strata.attributes
        for each in counts.against_rest(reading.strata)
        for members in attribute.comparisons(*reading.metrics)
    ]
    found: list[tuple[float | None, Interval | None]] = []
    for client in range(len(counts.rows)):
        compared = [
            (rates[client, enough], rows[client, enough])
            for rates, rows in tables
            if (enough := rows[client] >= LEAST_TO_SHOW).sum() > 1
        ]
        if not compared:
            found.append((None, None))
            continue
        gap, (low, high) = (
            max(float(np.ptp(rates)) for rates, _ in compared),
            gap_interval(compared, len(counts.rows)),
        )
        found.append((round(gap, 3), (round(low, 3), round(high, 3))))
    return found
