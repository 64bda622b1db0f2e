"""The leaderboard's tables. A worst case counts only once it has been run on every seed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairhold.experiments import markdown
from fairhold.experiments.grid import NO_ATTACK
from fairhold.experiments.job import BEHAVE
from fairhold.experiments.leaderboard import field
from fairhold.experiments.leaderboard.contest import Contest
from fairhold.experiments.leaderboard.field import OURS, Federation
from fairhold.experiments.leaderboard.scores import Scores, is_rival, needs_server_data
from fairhold.experiments.measures import with_margin

Table = tuple[list[str], list[list[str]]]
Mean = dict[str, Any]

_ABSENT = "–"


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
            f"{runs.height:,} runs. Means over seeds {seeds[0]} to {seeds[-1]}, with half of their "
            f"95% intervals; attacks were screened on the first {len(self.plan.screening)}. "
            "A run's regret is the accuracy lost against the oracle plus the gap in excess of the "
            "oracle's, each floored at 0. Gaps are on held-out rows, but heart's on training rows.",
            self.soundness(),
            *self.plan.notes,
        ]
        for title, (headings, rows) in self._tables():
            parts += [f"## {title}", markdown.table(headings, rows)] if rows else []
        return "\n\n".join(parts) + "\n"

    def violations(self) -> pl.DataFrame:
        """The runs whose bound is below the true gap on the honest clients' training rows."""
        return self.scores.runs.filter(pl.col("bound") < pl.col("training_gap") - 1e-9)

    def soundness(self) -> str:
        """That check, in a sentence."""
        return (
            "The bound was below the true gap on the honest training rows in "
            f"{self.violations().height:,} of {self.scores.runs['bound'].count():,} runs."
        )

    def headline(self) -> Table:
        """Each side under its own worst attack."""
        rows = []
        for federation in self.plan.federations:
            ours = self._worst(federation, OURS)
            rivals = [mean for name in self.plan.rivals if (mean := self._worst(federation, name))]
            rivals.sort(key=lambda mean: mean["regret"])
            best = next((m for m in rivals if not needs_server_data(m["method"])), None)
            helped = next((m for m in rivals if needs_server_data(m["method"])), None)
            met = _ABSENT
            if ours and (best or ours["regret"] < 0.02):
                half = best["regret"] / 2 if best else 0
                met = "yes" if ours["regret"] <= half or ours["regret"] < 0.02 else "no"
            shares = _under(self._worst(federation, field.HONEST_SHARES))
            rows.append([federation.name, _under(ours), _named(best), met, shares, _named(helped)])
        helps = [f"{OURS} with known shares", "Best with server data"]
        return ["Federation", OURS, "Best rival", "Half, or under 0.02", *helps], rows

    def _tables(self) -> Iterator[tuple[str, Table]]:
        yield "Regret under each method's own worst attack", self.headline()
        if OURS in self.plan.methods:
            yield f"{OURS} with no attack", self._clean()
            yield (
                f"{OURS} under attacks that leave counts true and are not aimed at it",
                self._plain(),
            )
            yield f"{OURS} with known shares, under its worst attacks", self._with_shares()
            yield f"Runs in which {OURS} excluded an honest client", self._wronged()
            yield f"{OURS} by attack, on {field.REFERENCE.name}", self._by_attack()
            yield field.CERTIFY, self._certified()
        for federation in self.plan.federations:
            title = f"Every method on {federation.name}, with {federation.attackers} attacking"
            yield title, self._ranking(federation)
        yield "Runs that failed, and are in no mean", self._failures()

    def _clean(self) -> Table:
        figures = ("accuracy", "gap", "accuracy_lost", "gap_excess")
        rows = [
            [federation.name, *(with_margin(mean, figure) for figure in figures)]
            for federation in self.plan.federations
            if (mean := self._worst(federation, OURS, among=[NO_ATTACK]))
        ]
        return ["Federation", "Accuracy", "Gap", "Accuracy lost", "Gap in excess"], rows

    def _plain(self) -> Table:
        rows = [
            [
                federation.name,
                *self._extremes(federation, OURS, field.PLAIN_ATTACKS),
                with_margin(mean, "gap_excess"),
            ]
            for federation in self.plan.federations
            if (mean := self._worst(federation, OURS, among=[BEHAVE]))
        ]
        last = "Gap in excess if the attackers behave"
        return ["Federation", "Most accuracy lost", "Most gap in excess", last], rows

    def _with_shares(self) -> Table:
        rows = [
            [
                federation.name,
                "Dirichlet" if federation.dirichlet else "natural",
                *self._extremes(federation, field.HONEST_SHARES),
                *self._extremes(federation, field.TABLE_SHARES),
            ]
            for federation in self.plan.federations
        ]
        honest = ["Honest clients' shares: accuracy lost", "Gap in excess"]
        whole = ["Whole table's, same attacks: accuracy lost", "Gap in excess"]
        return ["Federation", "Split", *honest, *whole], rows

    def _wronged(self) -> Table:
        """Each attack counts equally, however many seeds it was run on."""
        attack, ours = pl.col("attack"), self.scores.means.filter(method=OURS)
        kinds = (attack == NO_ATTACK, ~attack.is_in([NO_ATTACK, BEHAVE]), attack == "frame")
        parts = {each.name: ours.filter(federation=each.name) for each in self.plan.federations}
        rows = [
            [name, *(_mean(means.filter(kind)["wronged"], ".1%") for kind in kinds)]
            for name, means in (parts | {"all": ours}).items()
        ]
        return ["Federation", "No attack", "Mean over attacks", "Under frame"], rows

    def _by_attack(self) -> Table:
        rows = [
            [
                "the attackers behave" if mean["attack"] == BEHAVE else mean["attack"],
                *(with_margin(mean, figure) for figure in ("accuracy", "gap", "regret")),
                f"{mean['wronged']:.0%}",
            ]
            for mean in self.scores.worst(field.REFERENCE, OURS, among=[*self.plan.attacks, BEHAVE])
        ]
        return ["Attack", "Accuracy", "Gap", "Regret", "Runs that exclude an honest client"], rows

    def _certified(self) -> Table:
        runs = self.scores.runs.filter(pl.col("error").is_null(), method=field.CERTIFY)
        rows = [
            [
                str(federation),
                str(attack),
                f"{(each['verdict'] == 'certified').sum()} of {each.height}",
                _mean(each["accuracy"]),
                _mean(each["bound"]),
                str((each["accuracy"] < each["majority_accuracy"]).sum()),
            ]
            for (federation, attack), each in runs.group_by(
                "federation", "attack", maintain_order=True
            )
        ]
        return ["Federation", "Attack", "Certified", "Accuracy", "Bound", "Below majority"], rows

    def _ranking(self, federation: Federation) -> Table:
        screened = self.scores.runs.filter(
            pl.col("attack").is_in(field.COMMON_ATTACKS),
            pl.col("seed").is_in(self.plan.screening_on(federation)),
            federation=federation.name,
        )
        methods = [*self.plan.methods, field.HONEST_SHARES]
        means = [mean for method in methods if (mean := self._worst(federation, method))]
        means.sort(key=lambda mean: (_helped(mean["method"]), mean["regret"]))
        if oracle := self._worst(federation, field.ORACLE, among=[BEHAVE]):
            means.insert(0, oracle | {"attack": _ABSENT})
        rows = [
            [
                mean["method"] + " (server data)" * _helped(mean["method"]),
                _mean(screened.filter(method=mean["method"])["regret"]),
                mean["attack"],
                *(with_margin(mean, figure) for figure in ("regret", "accuracy", "gap")),
            ]
            for mean in means
        ]
        mean_regret = "Mean regret (common attacks, screening seeds)"
        return ["Method", mean_regret, "Worst attack", "Regret", "Accuracy", "Gap"], rows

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

    def _extremes(
        self, federation: Federation, method: str, among: Iterable[str] | None = None
    ) -> list[str]:
        figures = ("accuracy_lost", "gap_excess")
        return [_under(self._worst(federation, method, name, among), name) for name in figures]

    def _worst(
        self,
        federation: Federation,
        method: str,
        figure: str = "regret",
        among: Iterable[str] | None = None,
    ) -> Mean | None:
        confirmed = self.scores.worst(federation, method, figure, among, len(self.plan.seeds))
        return confirmed[0] if confirmed else None


def _under(mean: Mean | None, figure: str = "regret") -> str:
    if mean is None:
        return _ABSENT
    failed = f", {mean['failed']} failed" if mean["failed"] else ""
    return f"{with_margin(mean, figure)} ({mean['attack']}{failed})"


def _named(mean: Mean | None) -> str:
    return f"{mean['method']}: {_under(mean)}" if mean else _ABSENT


def _mean(values: pl.Series, form: str = ".3f") -> str:
    return format(values.mean(), form) if values.count() else _ABSENT


def _helped(method: str) -> bool:
    return is_rival(method) and needs_server_data(method)
