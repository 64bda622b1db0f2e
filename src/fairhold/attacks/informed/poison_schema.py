"""Lies in the summaries from which the schema is agreed."""

from dataclasses import dataclass

from msgspec.structs import replace

from fairhold.arrays import Ints
from fairhold.attacks.base import Attack
from fairhold.schema.summary import ColumnSummary, Summary


@dataclass(frozen=True)
class PoisonSchema(Attack):
    """Claim absurd centres and scales, and flood every column with made-up common categories."""

    def misdescribe(self, summaries: list[Summary], attackers: Ints) -> list[Summary]:
        for client in attackers:
            rows = 1000 * summaries[client].rows
            columns = [_absurd(column, rows) for column in summaries[client].columns]
            summaries[client] = replace(summaries[client], rows=rows, columns=columns)
        return summaries


def _absurd(column: ColumnSummary, rows: int) -> ColumnSummary:
    if column.kind == "category":
        return replace(column, categories={f"made up {i}": rows // 20 for i in range(20)})
    return replace(column, present=rows, mean=1e9, deviation=1e9)
