"""Accuracy against gap, over runs that differ only in their target."""

from collections.abc import Sequence

import polars as pl

from fairhold.report import charts, wording
from fairhold.report.figures import performance
from fairhold.report.page import render
from fairhold.report.wording import at_most, figure
from fairhold.result import Result


def figures(results: Sequence[Result]) -> pl.DataFrame:
    """A row of exact figures for each target."""
    return pl.DataFrame(
        {
            "max_gap": result.settings.max_gap,
            "accuracy": result.accuracy,
            **{f"gap:{name}": gap for name, gap in result.gaps.items()},
            "evaluated_on": result.evaluated_on,
            "estimate": result.estimate,
            "bound": result.bound,
            "verdict": result.verdict,
            "new_bound": result.new_bound,
            "recall": result.recall,
            "precision": result.precision,
            "auc": result.auc,
            "positive_rate": result.positive_rate,
        }
        for result in results
    )


def readable(results: Sequence[Result]) -> tuple[list[str], list[list[str]]]:
    """The same table in words: its headings and its rows."""
    gaps = [f"Gap by {name}" for name in results[0].gaps]
    shown = [{name: value for name, value, _ in performance(each.evaluation)} for each in results]
    names = list(dict.fromkeys(name for each in shown for name in each))
    rows = [
        [
            f"{result.settings.max_gap:g}",
            *(known.get(name, figure(None)) for name in names),
            *(figure(gap, result.settings.max_gap) for gap in result.gaps.values()),
            f"{figure(result.estimate, result.settings.max_gap)}, "
            f"up to {at_most(wording.worst_case(result))}",
            wording.grade(result),
        ]
        for result, known in zip(results, shown, strict=True)
    ]
    return ["Target", *names, *gaps, "Training gap", "Verdict"], rows


def footnote(results: Sequence[Result]) -> str:
    """Which rows are behind each column."""
    first = results[0]
    shares = " at the population shares" if first.settings.population else ""
    return (
        f"Accuracy and gaps are on {first.evaluated_on} rows. "
        f"{'Each gap is the largest over the classes. ' * bool(first.evaluation.by_class)}"
        f"The training gap is as reported{shares}, "
        f"then the most it could be if {first.tolerate} of the {len(first.clients)} clients lied."
    )


def render_curve(results: Sequence[Result], label: str) -> str:
    """A page with the plot and the table."""
    headings, rows = readable(results)
    return render(
        "curve.html",
        results=results,
        label=label,
        chart=charts.tradeoff(results),
        headings=headings,
        rows=rows,
        footnote=footnote(results),
        words=wording,
    )
