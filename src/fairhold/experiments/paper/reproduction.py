"""Run the paper's experiments, and write their pictures and the table of claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure
from msgspec.structs import replace

from fairhold.data.datasets import DATASETS
from fairhold.experiments import markdown, plots
from fairhold.experiments.grid import expand
from fairhold.experiments.job import Job, Record
from fairhold.experiments.measures import over_seeds, tabulate
from fairhold.experiments.paper import claims
from fairhold.experiments.paper.exhibits import COMMON, EXHIBITS, OURS, Exhibit
from fairhold.experiments.runner import RESULTS_FILE, Runner
from fairhold.experiments.setups import why_missing
from fairhold.outputs import encode_table, write_files
from fairhold.result import ClientRecord

CLAIMS_FILE = "claims.md"
SEEDS_FOR_INTERVALS = 5
"""With fewer, the intervals are so wide that they would flatten the bars."""
_NOT_IN_A_GRID = ("outlier_attacks", "lab_split", "own_scales")


@dataclass(frozen=True)
class Reproduction:
    """What was found."""

    claims: dict[str, list[list[str]]]
    """By exhibit's title, a line of `claims.HEADINGS` for each claim."""
    notes: list[str]


def reproduce(runner: Runner, seeds: range, exhibits: Sequence[Exhibit] = EXHIBITS) -> Reproduction:
    """Run every exhibit whose data are to hand, on these seeds."""
    pictures = [f"{exhibit.name}.{kind}" for exhibit in exhibits for kind in ("png", "pdf")]
    runner.prepare([CLAIMS_FILE, RESULTS_FILE, *pictures])
    missing = {name: why for name in DATASETS if (why := why_missing(name))}
    planned = [each for exhibit in exhibits for each in _plan(exhibit, seeds)]
    lacking = {data for _, job in planned for data in job.settings.data if data in missing}
    planned = [(label, job) for label, job in planned if not lacking & set(job.settings.data)]
    records = runner.run([job for _, job in planned])
    labels = (label | _weights(record) for (label, _), record in zip(planned, records, strict=True))
    table = tabulate(labels, records)

    notes = [f"The panels of {name} are left out. {missing[name]}" for name in sorted(lacking)]
    notes += [f"Some runs failed: {error}" for error in table["error"].drop_nulls().unique().sort()]
    files, judged, sections = {RESULTS_FILE: encode_table(table)}, {}, []
    for exhibit in exhibits:
        runs = table.filter(exhibit=exhibit.name)
        means = over_seeds(runs, ["panel", "row"], [exhibit.figure, "accuracy"])
        with plots.styled():
            picture = _draw(exhibit, means, len(seeds))
            files |= {f"{exhibit.name}.{k}": plots.encode(picture, k) for k in ("png", "pdf")}
        judged[exhibit.title] = claims.judge_all(exhibit, runs)
        sections += [
            f"## {exhibit.title}",
            markdown.table(claims.HEADINGS, judged[exhibit.title]),
            claims.means_table(exhibit, means),
        ]
    opening = f"Seeds {seeds[0]} to {seeds[-1]}. Each ± is half of a 95% interval."
    page = "\n\n".join(["# The paper, claim by claim", opening, *notes, *sections])
    write_files(runner.out, files | {CLAIMS_FILE: f"{page}\n".encode()})
    return Reproduction(judged, notes)


def _plan(exhibit: Exhibit, seeds: range) -> Iterator[tuple[dict[str, object], Job]]:
    for (panel, of_panel), (bar, of_bar) in product(exhibit.panels.items(), exhibit.bars.items()):
        values = COMMON | of_panel | of_bar | exhibit.exceptions.get((panel, bar), {})
        of_job = {name: values.pop(name, False) for name in _NOT_IN_A_GRID}
        for cell in expand(values | {"seeds": seeds}, Path()):
            label = {"exhibit": exhibit.name, "panel": panel, "row": bar}
            yield label | {"seed": cell.labels["seed"]}, replace(cell.job, **of_job)


def _weights(record: Record) -> dict[str, object]:
    """The attackers' weight, and that of the client whose mix is richest in the smaller group."""
    if record.result is None:
        return {"attackers_weight": None, "minority_weight": None}
    clients, attribute = record.result.clients, record.result.settings.sensitive[0]

    def rows(client: ClientRecord, group: str) -> int:
        return client.groups[attribute][group]

    group = min(clients[0].groups[attribute], key=lambda g: sum(rows(c, g) for c in clients))
    holder = max(clients, key=lambda client: rows(client, group) / client.rows)
    return {
        "attackers_weight": float(sum(client.influence for client in clients if client.attacker)),
        "minority_weight": holder.influence * len(clients),
    }


def _draw(exhibit: Exhibit, means: pl.DataFrame, seeds: int) -> Figure:
    panels = means.partition_by("panel", maintain_order=True)
    down = exhibit.lines
    across = ceil(len(panels) / down)
    height = 0.7 + down * (0.7 + 0.3 * len(exhibit.bars))
    figure = Figure((1.5 + 2.7 * across + 1.2 * (across < 3), height))
    figure.suptitle(exhibit.title, fontweight="bold")
    caption = f"Means over {seeds} seeds, with 95% intervals and, in brackets, accuracy."
    if seeds < SEEDS_FOR_INTERVALS:
        caption = f"Means over {seeds} seeds, too few for intervals. In brackets, accuracy."
        panels = [panel.with_columns(pl.col("^.*_margin$") * 0) for panel in panels]
    every = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for spare in every[len(panels) :]:
        spare.remove()
    for axes, panel in zip(every, panels, strict=False):
        title = panel["panel"][0]
        ours = [title == OURS or bar.startswith(OURS) for bar in panel["row"]]
        plots.bars(axes, panel, exhibit.figure, ours)
        axes.set(title=title, xlabel=exhibit.axis)
        axes.tick_params(labelbottom=True)
        if exhibit.figure == "gap":
            axes.axvline(COMMON["max_gap"], color="grey", linestyle="--", linewidth=1, zorder=0)
    caption += " The dashed line is the target." * (exhibit.figure == "gap")
    figure.supxlabel(caption, fontsize=8, color="grey")
    return figure
