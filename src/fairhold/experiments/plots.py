"""Heat maps, bars and accuracy against gap, from the means of `measures.over_seeds`."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#1f5fa8", "#e08a14", "#2f9c7c", "#b8609c", "#c8401e", "#49505c", "#6cb4e4", "#a3a83c")
_MARKERS = "osD^vP*X<>"
_STYLE: dict[Any, object] = {
    "text.parse_math": False,  # A name with two dollar signs is not a formula.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e7ec",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def styled() -> Iterator[None]:
    """The one look of all plots. Draw and encode within it."""
    with mpl.rc_context(_STYLE):
        yield


def encode(figure: Figure, kind: str = "png") -> bytes:
    """The picture as PNG or PDF, the same bytes each time."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=130, metadata={"CreationDate": None})
    return file.getvalue()


def heat_maps(means: pl.DataFrame, title: str) -> Figure:
    """Accuracy and gap, for each `row` and `column` of the means. Darker is worse."""
    rows, columns = _distinct(means, "row"), _distinct(means, "column")
    width, height = 0.62 * len(columns) + _inches(rows) + 0.5, 0.3 * len(rows) + 0.45
    maps = {"accuracy": "Blues_r"} | ({"gap": "Oranges"} if means["gap"].count() else {})
    stacked, count = width > 5.5, len(maps)
    labels = 0.5 * _inches(columns) + 0.2
    down, across = (count, 1) if stacked else (1, count)
    figure = Figure((max(across * width, 5), down * (height + labels) + 0.3))
    figure.suptitle(wrap(title, 80), fontweight="bold")
    grid = figure.subplots(down, across, squeeze=False)
    for axes, (name, colours) in zip(grid.flat, maps.items(), strict=True):
        values = np.full((len(rows), len(columns)), np.nan)
        cells = [
            (rows.index(each["row"]), columns.index(each["column"]), each)
            for each in means.iter_rows(named=True)
        ]
        for y, x, each in cells:
            values[y, x] = np.nan if each[name] is None else each[name]
        known = values[np.isfinite(values)]
        low, high = (known.min(), known.max()) if known.size else (0.0, 1.0)
        # A least range keeps differences within the noise from looking dramatic.
        limits = (min(low, high - 0.05), high) if name == "accuracy" else (0, max(high, 0.1))
        image = axes.imshow(values, colours, vmin=limits[0], vmax=limits[1], aspect="auto")
        for y, x, each in cells:
            text, ink = "–" if each["runs"] else "failed", "black"
            if each[name] is not None:
                text = f"{each[name]:.3f}" + "*" * bool(each["failed"])
                ink = "white" if np.mean(image.to_rgba(each[name])[:3]) < 0.5 else "black"
            axes.text(x, y, text, color=ink, ha="center", va="center", fontsize=8)
        axes.set_xticks(range(len(columns)), map(short, columns), rotation=30, ha="right")
        axes.set_yticks(range(len(rows)), map(short, rows))
        axes.set_title(name.capitalize())
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


def accuracy_against_gap(means: pl.DataFrame, title: str, target: float | None) -> Figure:
    """A chart for each `column`, with a point and its 95% intervals for each `row`."""
    rows, columns = _distinct(means, "row"), _distinct(means, "column")
    across = min(len(columns), 3)
    down, keys = (
        ceil(len(columns) / across),
        max(1, int(max(3.2 * across, 6) / (_inches(rows) + 1))),
    )
    figure = Figure((max(3.2 * across, 6), 2.7 * down + 0.6 + 0.2 * ceil(len(rows) / keys)))
    figure.suptitle(wrap(title, 80), fontweight="bold")
    handles = {}
    for place, column in enumerate(columns):
        # Charts share no axis: one attack that wrecks a method would flatten all the others.
        axes = figure.add_subplot(down, across, place + 1)
        axes.set(title=short(column), xlabel="Gap", ylabel="Accuracy")
        axes.grid()
        if target is not None:
            axes.axvline(target, color="grey", linestyle="--", linewidth=1)
        points = means.filter(pl.col("column") == column).drop_nulls(["gap", "accuracy"])
        for each in points.iter_rows(named=True):
            index = rows.index(each["row"])
            handles[index] = axes.errorbar(
                *(each["gap"], each["accuracy"], each["accuracy_margin"], each["gap_margin"]),
                color=COLOURS[index % len(COLOURS)],
                marker=_MARKERS[index % len(_MARKERS)],
                linestyle="none",
                elinewidth=1,
                markersize=5,
            ).lines[0]
        # With few seeds an interval can reach past what is possible.
        axes.set(xlim=(0, min(axes.get_xlim()[1], 1)), ylim=np.clip(axes.get_ylim(), 0, 1))
    if order := sorted(handles):
        names = [short(rows[index]) for index in order]
        figure.legend([handles[i] for i in order], names, loc="outside lower center", ncols=keys)
    return figure


def bars(axes: Axes, means: pl.DataFrame, figure: str, marked: Sequence[bool]) -> None:
    """A bar for each `row` of the means, with its interval, its value and its accuracy."""
    values, margins = (means[name].fill_null(0) for name in (figure, f"{figure}_margin"))
    colours = [COLOURS[0] if each else "#aab3c0" for each in marked]
    drawn = axes.barh(
        range(means.height), values, 0.7, xerr=margins, color=colours, error_kw={"elinewidth": 1}
    )
    texts = [
        "failed" if value is None else f"{value:.3f} ({accuracy:.3f})"
        for value, accuracy in zip(means[figure], means["accuracy"], strict=True)
    ]
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    axes.bar_label(drawn, texts, padding=3, fontsize=8, bbox=backing)
    axes.set_yticks(range(means.height), means["row"])
    axes.yaxis.set_inverted(True)
    axes.tick_params(axis="y", length=0)
    # Panels may share this axis, and each needs room for its labels.
    reach = 1.55 * float(np.max((values + margins).to_numpy(), initial=1e-3))
    axes.set_xlim(0, reach if axes.get_autoscalex_on() else max(reach, axes.get_xlim()[1]))


def short(name: str) -> str:
    """A name cut to what an axis can hold. Its end says most where it is a path."""
    return name if len(name) <= 56 else f"{name[:20]}…{name[-35:]}"


def wrap(text: str, width: int) -> str:
    """A title on at most three lines."""
    return textwrap.fill(text, width, max_lines=3, placeholder=" …")


def _distinct(means: pl.DataFrame, column: str) -> list[str]:
    return means[column].unique(maintain_order=True).to_list()


def _inches(names: Sequence[str]) -> float:
    return 0.072 * max(len(short(name)) for name in names)
