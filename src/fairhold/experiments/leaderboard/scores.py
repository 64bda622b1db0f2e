"""The runs so far, each measured against the oracle on its own split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from fairhold.experiments.grid import NO_ATTACK, expand
from fairhold.experiments.job import BEHAVE
from fairhold.experiments.leaderboard.field import ORACLE, TARGET, VARIANTS, Federation
from fairhold.experiments.measures import tabulate
from fairhold.experiments.runner import Runner
from fairhold.methods import build_method
from fairhold.settings import Settings

MATCH = ("federation", "method", "attack")
_FIGURES = ("regret", "accuracy", "gap", "accuracy_lost", "overshoot")


class Match(NamedTuple):
    """One method against one attack on one federation, over some seeds."""

    federation: Federation
    method: str
    attack: str
    seeds: Sequence[int]


@dataclass
class Scores:
    """Plays matches, and keeps a row for each run."""

    runner: Runner
    runs: pl.DataFrame = field(default_factory=pl.DataFrame)
    means: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A row for each match: each figure's mean over its seeds, and `<figure>_95`."""
    _played: list[pl.DataFrame] = field(default_factory=list)
    _seen: set[tuple[str, str, str, int]] = field(default_factory=set)

    def play(self, matches: Iterable[Match]) -> None:
        """Run what is new in these matches, and the oracle beside each."""
        labels, jobs = [], []
        for federation, method, attack, seeds in _with_oracle(matches):
            key = federation.name, method, attack
            if new := [seed for seed in seeds if (*key, seed) not in self._seen]:
                self._seen.update((*key, seed) for seed in new)
                grid = federation.grid | VARIANTS.get(method, {"method": method})
                cells = expand(grid | {"attack": attack, "seeds": new}, Path.cwd())
                label = dict(zip(MATCH, key, strict=True)) | {"gap_from": federation.gap}
                label |= {"min_ratio": grid.get("min_ratio", 0.0)}
                labels += [label | {"seed": seed} for seed in new]
                jobs += [cell.job for cell in cells]
        if jobs:
            self._played.append(tabulate(labels, self.runner.run(jobs)))
            self.runs = against_oracle(pl.concat(self._played))
            self.means = self.runs.group_by(MATCH, maintain_order=True).agg(
                pl.len().alias("seeds"),
                pl.col("error").count().alias("failed"),
                pl.col(_FIGURES).mean(),
                pl.col(_FIGURES).quantile(0.95, "linear").name.suffix("_95"),
            )

    def worst(
        self, federation: Federation, method: str, figure: str = "regret", least_seeds: int = 1
    ) -> list[dict[str, Any]]:
        """The method's matches there, from the highest mean of `figure` down."""
        if self.means.is_empty():
            return []
        chosen = self.means.filter(
            pl.col("seeds") >= least_seeds, federation=federation.name, method=method
        )
        return chosen.drop_nulls(figure).sort(figure, "attack", descending=True).to_dicts()


def against_oracle(runs: pl.DataFrame) -> pl.DataFrame:
    """Add each run's `regret` and `overshoot`.

    Regret is the accuracy lost plus the gap in excess of the oracle's, each floored at 0. Overshoot
    is how far the honest training rows are past the target, or below a floor on the ratio.
    """
    on_training = pl.col("gap_from") == "training_gap"
    runs = runs.with_columns(
        gap=pl.when(on_training).then("training_gap").otherwise("gap"),
        attacked=pl.col("attack") != NO_ATTACK,
    )
    split = ["federation", "attacked", "seed"]
    oracle = runs.filter(method=ORACLE).select(*split, oracle_accuracy="accuracy", oracle_gap="gap")
    lost = pl.col("oracle_accuracy") - pl.col("accuracy")
    excess = pl.col("gap") - pl.col("oracle_gap")
    shortfall = pl.when(pl.col("min_ratio") > 0).then(
        pl.col("min_ratio") - pl.col("training_ratio")
    )
    return (
        runs.join(oracle, on=split, how="left", maintain_order="left")
        .with_columns(
            accuracy_lost=lost,
            gap_excess=excess,
            regret=lost.clip(0) + excess.clip(0),
            overshoot=pl.max_horizontal(pl.col("training_gap") - TARGET, shortfall),
        )
        .drop("gap_from", "attacked", "min_ratio")
    )


@cache
def needs_server_data(rival: str) -> bool:
    """Whether the rival is given labelled rows that the others do without."""
    return rival not in VARIANTS and build_method(Settings(method=rival)).server_rows > 0


def _with_oracle(matches: Iterable[Match]) -> Iterable[Match]:
    """The oracle never meets the attackers, so one run of it serves every attack."""
    for match in matches:
        attack = NO_ATTACK if match.attack == NO_ATTACK else BEHAVE
        yield match._replace(method=ORACLE, attack=attack)
        yield match
