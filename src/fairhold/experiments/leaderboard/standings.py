"""The leaderboard's tables. A worst case counts only once it has been run on every seed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairhold.experiments import markdown
from fairhold.experiments.grid import NO_ATTACK
from fairhold.experiments.leaderboard import field
from fairhold.experiments.leaderboard.contest import Contest
from fairhold.experiments.leaderboard.field import CONSTANT, OURS, VARIANTS, Federation
from fairhold.experiments.leaderboard.scores import Scores, needs_server_data

Table = tuple[list[str], list[list[str]]]
Mean = dict[str, Any]

SLACK = 0.01
_ABSENT = "–"
_OVER = ["Under attack", "Among certified", "Certified", "Honest excluded"]
_CERTIFIED = pl.col("verdict") == "certified"


@dataclass(frozen=True)
class Standings:
    """The tables of a finished contest."""

    plan: Contest
    scores: Scores

    def page(self) -> str:
        """All of them, as Markdown."""
        seeds, runs = self.plan.seeds, self.scores.runs
        parts = [
            "# Leaderboard",
            f"{runs.height:,} runs. Means over seeds {seeds[0]} to {seeds[-1]}, each with its 95th "
            f"percentile in brackets. Attacks were screened on the first {len(self.plan.screening)}"
            ". A run's regret is the accuracy lost against the oracle plus the gap in excess of "
            "the oracle's, each floored at 0.",
            f"The reference is {field.REFERENCE_ROWS:,} unlabelled rows of the honest clients, on "
            "which no client trains or is scored. The known shares are the honest clients'.",
            self.soundness(),
            *self.plan.notes,
        ]
        over = f"Runs more than {SLACK} over the target on the honest training rows"
        tables = {
            "With no attack": self._clean(),
            "Regret under each method's own worst attack": self.headline(),
            "The same with an anchor, or with no guarantee": self._variants(),
            over: self._over_target(),
            f"The same for {OURS}, by federation": self._over_target_by_federation(),
            f"Certified runs over the target on fresh rows, on {field.FRESH.name}": self._fresh(),
            f"Regret of {OURS} by attack, on all screening runs": self._attacks(),
            "Each method's worst regret under the common attacks, on the screening seeds": (
                self._rivals()
            ),
            "Runs that failed, and are in no mean": self._failures(),
        }
        for title, (headings, rows) in tables.items():
            parts += [f"## {title}", markdown.table(headings, rows)] if rows else []
        return "\n\n".join(parts) + "\n"

    def violations(self) -> pl.DataFrame:
        """The runs whose bound is below the true gap on the honest clients' training rows."""
        return self._runs().filter(pl.col("bound") < pl.col("training_gap") - 1e-9)

    def soundness(self) -> str:
        """That check, in a sentence."""
        return (
            "The bound was below the true gap on the honest training rows in "
            f"{self.violations().height:,} of {self._runs().height:,} runs."
        )

    def headline(self) -> Table:
        """Ours, the constant model and the best rivals, each under its own worst attack."""
        rows = []
        for federation in self.plan.federations:
            rivals = [name for name in federation.methods if name not in VARIANTS]
            helped = list(filter(needs_server_data, rivals))
            rows.append(
                [
                    federation.name,
                    _under(self._worst(federation, OURS)),
                    _figure(self._worst(federation, CONSTANT), "regret"),
                    self._best(federation, (name for name in rivals if name not in helped)),
                    self._best(federation, helped),
                ]
            )
        return ["Federation", OURS, CONSTANT, "Best rival", "Best with labelled server rows"], rows

    def _clean(self) -> Table:
        rows, clean = [], {"attack": NO_ATTACK, "method": OURS}
        for federation in self.plan.federations:
            runs = self._runs(federation=federation.name, **clean)
            for mean in self.scores.means.filter(federation=federation.name, **clean).to_dicts():
                rows.append(
                    [
                        *(federation.name, federation.split, str(federation.attackers)),
                        *(_figure(mean, name) for name in ("accuracy", "accuracy_lost", "gap")),
                        _share(runs, _CERTIFIED),
                        _share(runs, pl.col("honest_excluded") > 0),
                        str(runs["rounds_taken"].max()),
                    ]
                )
        figures = ["Accuracy", "Lost against the oracle", "Gap", "Certified"]
        return ["Federation", "Split", "f", *figures, "Honest excluded", "Most rounds"], rows

    def _variants(self) -> Table:
        others = [name for name in VARIANTS if name != OURS]
        rows = [
            [each.name, each.split, *(_under(self._worst(each, name)) for name in others)]
            for each in self.plan.federations
            if set(others) & set(each.methods)
        ]
        return ["Federation", "Split", *others], rows

    def _over_target(self) -> Table:
        each = ((name, self._attacked(method=name)) for name in VARIANTS)
        return ["Method", *_OVER], [[name, *_over(runs)] for name, runs in each if runs.height]

    def _over_target_by_federation(self) -> Table:
        rows = []
        for federation in self.plan.federations:
            if mean := self._worst(federation, OURS, "overshoot"):
                runs = self._attacked(federation=federation.name, method=OURS)
                worst = f"{_figure(mean, 'overshoot')} {mean['attack']}"
                rows.append([federation.name, *_over(runs), worst])
        return ["Federation", *_OVER, "Most past the target"], rows

    def _fresh(self) -> Table:
        rows, over = [], pl.col("gap") > field.TARGET
        for name in VARIANTS:
            runs = self._runs(federation=field.FRESH.name, method=name).filter(_CERTIFIED)
            if runs.height:
                clean, widest = runs.filter(attack=NO_ATTACK), runs["gap"].max()
                rows.append([name, _share(runs, over), _share(clean, over), format(widest, ".3f")])
        return ["Method", "All runs", "With no attack", "Widest gap"], rows

    def _attacks(self) -> Table:
        runs = self._runs(method=OURS).filter(pl.col("seed").is_in(self.plan.screening))
        attacks = runs.drop_nulls("regret").sort("regret", descending=True).partition_by("attack")
        rows = [
            [
                each["attack"][0],
                _spread(each["regret"]),
                f"{each['regret'][0]:.3f} {each['federation'][0]}",
                _share(each, _CERTIFIED),
            ]
            for each in attacks
        ]
        return ["Attack", "Regret", "Most", "Certified"], rows

    def _rivals(self) -> Table:
        runs = self._runs().filter(
            ~pl.col("method").is_in([field.ORACLE, CONSTANT]),
            pl.col("attack").is_in(field.COMMON_ATTACKS),
            pl.col("seed").is_in(self.plan.screening),
        )
        means = runs.group_by("federation", "method", "attack").agg(pl.col("regret").mean())
        worst = {
            key: format(each["regret"].max(), ".3f")
            for key, each in means.drop_nulls().group_by("federation", "method")
        }
        # Those that the most methods meet on.
        most = max(len(each.methods) for each in self.plan.federations)
        places = [each for each in self.plan.federations if len(each.methods) == most]
        rows = [
            [method, *(worst.get((each.name, method), _ABSENT) for each in places)]
            for method in places[0].methods
        ]
        return ["Method", *(each.name for each in places)], rows

    def _failures(self) -> Table:
        failed = self.scores.runs.drop_nulls("error")
        rows = [
            [
                *map(str, key),
                ", ".join(runs["attack"].unique(maintain_order=True)),
                str(runs.height),
                runs["error"][0],
            ]
            for key, runs in failed.group_by("federation", "method", maintain_order=True)
        ]
        return ["Federation", "Method", "Attacks", "Runs", "First error"], rows

    def _runs(self, **where: str) -> pl.DataFrame:
        return self.scores.runs.filter(pl.col("error").is_null(), **where)

    def _attacked(self, **where: str) -> pl.DataFrame:
        return self._runs(**where).filter(pl.col("attack") != NO_ATTACK)

    def _worst(self, federation: Federation, method: str, figure: str = "regret") -> Mean | None:
        confirmed = self.scores.worst(federation, method, figure, len(self.plan.seeds))
        return confirmed[0] if confirmed else None

    def _best(self, federation: Federation, rivals: Iterable[str]) -> str:
        means = [mean for name in rivals if (mean := self._worst(federation, name))]
        best = min(means, key=lambda mean: mean["regret"], default=None)
        return f"{best['method']}: {_under(best)}" if best else _ABSENT


def _over(runs: pl.DataFrame) -> list[str]:
    over = pl.col("overshoot") > SLACK
    return [
        _share(runs, over),
        _share(runs.filter(_CERTIFIED), over),
        _share(runs, _CERTIFIED),
        _share(runs, pl.col("honest_excluded") > 0),
    ]


def _share(runs: pl.DataFrame, condition: pl.Expr) -> str:
    count = runs.filter(condition).height
    return f"{count:,} of {runs.height:,} ({count / runs.height:.1%})" if runs.height else _ABSENT


def _spread(values: pl.Series) -> str:
    return _figure({"x": values.mean(), "x_95": values.quantile(0.95, "linear")}, "x")


def _figure(mean: Mean | None, figure: str) -> str:
    if mean is None or mean[figure] is None:
        return _ABSENT
    return f"{mean[figure]:z.3f} ({mean[f'{figure}_95']:z.3f})"


def _under(mean: Mean | None) -> str:
    if mean is None:
        return _ABSENT
    failed = f", {mean['failed']} failed" if mean["failed"] else ""
    return f"{_figure(mean, 'regret')} {mean['attack']}{failed}"
