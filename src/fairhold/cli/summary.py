"""The closing summary of a run, and the figures of an audit."""

from collections.abc import Iterable
from pathlib import Path

from fairhold.cli.terminal import say, show_table
from fairhold.coordinator.training import Run
from fairhold.outputs import REPORT_FILE
from fairhold.report import classes, figures, groups, wording
from fairhold.report.cautions import cautions
from fairhold.report.table import Table
from fairhold.report.wording import counted
from fairhold.result import Assessment, Audit, Result

_COLOURS = {"certified": "green", "missed": "red"}
_MOST_CLIENTS_LISTED = _MOST_NOTES_LISTED = _MOST_CLASSES_LISTED = 20
_MOST_SITES_LISTED = _MOST_THRESHOLDS_LISTED = 8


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
    _show_figures(result)
    _show_verdict(result, run.model.schema.columns)
    say()
    _show_clients(result)
    show_notes(result.notes)
    say()
    say(f"The model is in {directory}, and its report is {directory / REPORT_FILE}")


def show_audit(audit: Audit, inputs: Iterable[str]) -> None:
    """Tell a person how a model with these inputs treats each group, and the verdict."""
    _show_figures(audit)
    for name in audit.evaluation.attributes:
        for table in groups.rates(audit, name):
            _show(table)
        say()
        for title, *values in groups.gaps(audit, name).rows:
            say(
                f"  {title} {values[-1]}"
                + f"; without small groups {values[0]}" * (len(values) > 1)
            )
    say()
    impact = " An impact ratio compares rates of the favourable answer."
    say("In brackets are 95% intervals." + impact * wording.has_favourable(audit))
    if (sites := len(audit.clients)) > 1:
        title = (
            "Each site" if sites <= _MOST_SITES_LISTED else f"The widest gaps of {sites:,} sites"
        )
        _show(figures.clients(audit, _MOST_SITES_LISTED), title)
    if audit.thresholds:
        _show(figures.thresholds(audit, _MOST_THRESHOLDS_LISTED), "Other thresholds")
        if wording.has_target(audit):
            say(wording.certified_thresholds(audit))
    if audit.comparison:
        _show(figures.comparison(audit, audit.comparison), "Beside another model")
        say(figures.difference(audit.comparison))
    if shifted := [each for each in audit.drift if each.notable]:
        _show(figures.drift(shifted), "Since training")
    elif audit.drift:
        say()
        say("No rate, gap or feature has shifted since training.")
    _show_verdict(audit, inputs)
    notes = [f"{name} is in no figure: {why}." for name, why in audit.absent.items()] + audit.notes
    show_notes(notes[:_MOST_NOTES_LISTED])
    if rest := notes[_MOST_NOTES_LISTED:]:
        say(f"  --json has {counted(len(rest), 'more note')}.")


def _show(table: Table, title: str = "") -> None:
    say()
    if title:
        say(title, style="bold")
    show_table(table.headings, table.rows)


def _show_figures(result: Assessment) -> None:
    say(f"On {wording.evaluated_rows(result)}", style="bold")
    performance = figures.performance(result.evaluation)
    for each in performance[:1]:
        say(f"  {each.name} {each.value} ({each.aside})")
    if others := performance[1:]:
        say("  " + ", ".join(f"{each.name} {each.value}" for each in others))
    for each in figures.target_gaps(result):
        say(f"  {each.name} {each.value} ({each.aside})")
    say(f"  {wording.operating_point(result)}")
    if 0 < len(result.evaluation.by_class) <= _MOST_CLASSES_LISTED:
        _show(classes.performance(result.evaluation))


def _show_verdict(result: Assessment, inputs: Iterable[str]) -> None:
    grade = wording.grade(result)
    say()
    style = f"bold {_COLOURS.get(grade, 'yellow')}"
    say(f"{grade.capitalize()}. {wording.headline(result)}.", style=style)
    say(f"  {wording.verdict(result)}")
    for heading, sentences in cautions(result, inputs).items():
        for paragraph in sentences if heading == "Take care" else [" ".join(sentences)]:
            say(f"  {heading}: {paragraph}")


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
