"""A sweep's means, laid out as a panel for each federation, with its plots and its page."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from msgspec.structs import asdict

from fairhold.experiments.job import Job, Record
from fairhold.experiments.measures import headline, with_margin
from fairhold.settings import Settings
from fairhold.simulation import data_settings

PLOTS = "plots"
MOST_PANELS, MOST_LINES = 40, 60
"""Past these a plot cannot be read, and the tables serve better."""


@dataclass(frozen=True)
class Panel:
    """Methods (`row`) by attacks (`column`) on one federation."""

    title: str
    means: pl.DataFrame
    plots: list[tuple[str, bytes]]
    """PNG files, each with its name."""

    @property
    def has_gaps(self) -> bool:
        """Whether any run compared groups."""
        return bool(self.means["bound"].count())


def arrange(summary: pl.DataFrame, axes: Sequence[str]) -> list[tuple[str, pl.DataFrame]]:
    """An axis of the data makes panels, one of the attack columns, and any other rows."""
    attacks = {stage for attack in summary["attack"] for stage in attack.split("+")}
    of_data = (data_settings(Settings()).keys() - {"model"}) | {"metric"}
    places: dict[str, list[str]] = {"panel": [], "column": [], "row": []}
    for name in axes:
        of_attack = name in ("attack", "attackers") or name.rpartition(".")[0] in attacks
        places["panel" if name in of_data else "column" if of_attack else "row"].append(name)
    named = summary.with_columns(
        pl.Series(place, [describe(row, names) for row in summary.iter_rows(named=True)])
        for place, names in places.items()
    )
    return [(title, means) for (title,), means in named.group_by("panel", maintain_order=True)]


def panels(summary: pl.DataFrame, axes: Sequence[str], jobs: Sequence[Job]) -> list[Panel]:
    """The panels, with their plots."""
    from fairhold.experiments import plots

    target, *others = {job.settings.max_gap for job in jobs}
    drawn = []
    for number, (title, means) in enumerate(arrange(summary, axes), 1):
        pictures = {}
        lines = max(means["row"].n_unique(), means["column"].n_unique())
        if number <= MOST_PANELS and lines <= MOST_LINES:
            with plots.styled():
                figures = {"heat-map": plots.heat_maps(means, title)}
                if means["gap"].count():
                    figures["accuracy-against-gap"] = plots.accuracy_against_gap(
                        means, title, None if others else target
                    )
                pictures = {f"{k}-{number}.png": plots.encode(v) for k, v in figures.items()}
        drawn.append(Panel(title, means, list(pictures.items())))
    return drawn


def describe(row: Mapping[str, Any], names: Sequence[str]) -> str:
    """A place on some axes in words, such as "ndc, ndc.radius=2"."""
    return ", ".join(
        str(row[name]) if name in ("data", "method", "attack") else f"{name}={row[name]}"
        for name in names
        if row[name] is not None
    )


def failures(table: pl.DataFrame, axes: Sequence[str]) -> list[tuple[str, int, str]]:
    """Each distinct error, with how many runs met it and the first of them."""
    groups = table.drop_nulls("error").group_by("error", maintain_order=True)
    return [
        (error, runs.height, describe(runs.row(0, named=True), [*axes, "seed"]))
        for (error,), runs in groups
    ]


def render_sweep(
    drawn: Sequence[Panel], table: pl.DataFrame, axes: Sequence[str], records: Sequence[Record]
) -> str:
    """`report.html`: one page that needs no network and runs no script."""
    from fairhold.report.page import render

    results = [record.result for record in records if record.result]
    settings = [asdict(record.job.settings) for record in records]
    shown = headline(records)
    return render(
        "sweep.html",
        panels=drawn,
        runs=table.height,
        seeds=table["seed"].n_unique(),
        failures=failures(table, axes),
        shared={
            name: value
            for name, value in settings[0].items()
            if value not in (None, (), {}) and all(each[name] == value for each in settings)
        },
        evaluated_on=sorted({result.evaluated_on for result in results}),
        versions=results[0].versions if results else {},
        hashes=sorted({pair for result in results for pair in result.data_hashes.items()}),
        figures=shown | {"bound": "Bound"},
        without_gaps={name: heading for name, heading in shown.items() if name != "gap"},
        with_margin=with_margin,
        inline=lambda png: "data:image/png;base64," + base64.b64encode(png).decode(),
    )
