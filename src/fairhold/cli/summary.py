"""The closing summary of a run, and the figures of an audit."""

from collections.abc import Iterable
from pathlib import Path

from fairhold.cli.terminal import say, show_table
from fairhold.coordinator.training import Run
from fairhold.outputs import REPORT_FILE
from fairhold.report import wording
from fairhold.report.cautions import cautions
from fairhold.report.wording import counted, figure, percent, span
from fairhold.result import Evaluation, Rate, Result
from fairhold.settings import Metric

_COLOURS = {"certified": "green", "unverified": "yellow", "missed": "red", "no target": "yellow"}
_MOST_CLIENTS_LISTED = 20


def show_run(run: Run, directory: Path) -> None:
    """Tell a person what was trained, how far it can be trusted, and where it is."""
    result, settings = run.result, run.result.settings
    say(
        f"Trained {settings.method} on {counted(len(result.clients), 'client')} in "
        f"{counted(result.rounds, 'round')}, to predict {run.model.schema.label}."
    )
    if attack := wording.simulated_attack(result):
        say(attack)
    say()
    say(f"On {wording.evaluated_rows(result)}", style="bold")
    show_accuracy(result.evaluation)
    for name in result.gaps:
        for metric in settings.metrics:
            say(f"  Gap by {name} {_gap(result.evaluation, name, metric, settings.max_gap)}")
    if cost := wording.cost(result):
        say(f"  {cost}")
    say()
    grade = wording.grade(result)
    say(f"{grade.capitalize()}. {wording.headline(result)}.", style=f"bold {_COLOURS[grade]}")
    for sentence in (wording.verdict(result), *cautions(result)):
        say(f"  {sentence}")
    say()
    _show_clients(result)
    show_notes(result.notes)
    say()
    say(f"The model is in {directory}, and its report is {directory / REPORT_FILE}")


def show_accuracy(evaluation: Evaluation) -> None:
    """Accuracy, beside what it takes no model to reach."""
    say(
        f"  Accuracy {percent(evaluation.accuracy.value)} "
        f"(always giving the commoner answer: {percent(evaluation.majority_accuracy)})"
    )


def show_groups(evaluation: Evaluation) -> None:
    """Each group's rates, and every gap between them."""
    for name, attribute in evaluation.attributes.items():
        say()
        headings = [name, "Rows", "Predicted positive", "True positive", "False positive"]
        rows = [
            [
                group.group,
                f"{group.positive_rate.rows:,}",
                *map(
                    _rate,
                    (group.positive_rate, group.true_positive_rate, group.false_positive_rate),
                ),
            ]
            for group in attribute.groups
        ]
        show_table(headings, rows)
        for metric, title in wording.METRIC_NAMES.items():
            say(f"  Gap in {title} {_gap(evaluation, name, metric)}")
        say(f"  Disparate impact {figure(attribute.disparate_impact)}")
    say()
    say("In brackets after each rate is its 95% interval.")


def show_notes(notes: Iterable[str]) -> None:
    """What was done to the data on the way."""
    for index, note in enumerate(notes):
        if not index:
            say()
            say("Notes", style="bold")
        say(f"  {note}")


def _show_clients(result: Result) -> None:
    say(wording.exclusions(result), style="bold")
    marked = [client for client in result.clients if client.excluded or client.reason]
    marked.sort(key=lambda client: not client.excluded)
    for client in marked[:_MOST_CLIENTS_LISTED]:
        say(f"  {client.name} ({wording.standing(client)}): {client.reason or 'no weight'}")
    if rest := marked[_MOST_CLIENTS_LISTED:]:
        say(f"  The report has the evidence on {len(rest):,} more.")


def _gap(evaluation: Evaluation, name: str, metric: Metric, target: float | None = None) -> str:
    attribute = evaluation.attributes[name]
    interval = attribute.intervals[metric]
    gap = figure(attribute.gaps[metric], target)
    return f"{gap} (95% interval {span(interval)})" if interval else gap


def _rate(rate: Rate) -> str:
    if rate.interval is None:
        return "undefined"
    low, high = (f"{100 * end:.0f}" for end in rate.interval)
    return f"{percent(rate.value)} ({low} to {high})"
