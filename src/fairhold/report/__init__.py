"""A run's or an audit's result in words and pictures, for people who are not statisticians."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairhold.report import charts, classes, figures, groups, wording
from fairhold.report.cautions import cautions
from fairhold.report.inputs import inputs, unused
from fairhold.report.page import render
from fairhold.report.repeat import command_line, settings_table
from fairhold.report.table import Table
from fairhold.result import AUDIT_SETTINGS, Assessment, Audit

if TYPE_CHECKING:
    from collections.abc import Iterator

    from fairhold.trained import TrainedModel


def render_report(result: Assessment, model: TrainedModel | None = None, preface: str = "") -> str:
    """The report: one page that needs no network and runs no script."""
    template = "audit.html" if isinstance(result, Audit) else "run.html"
    return render(template, preface=preface, **_context(result, model))


def render_card(result: Assessment, model: TrainedModel | None = None) -> str:
    """A model card in Markdown, with the report's words and figures."""
    return render("card.md", tables=list(_card_tables(result)), **_context(result, model))


def _card_tables(result: Assessment) -> Iterator[Table]:
    evaluation, counts = result.evaluation, figures.may_show_counts(result)
    main = figures.performance(evaluation) + figures.target_gaps(result)
    yield Table(["Figure", "Value", ""], main)
    if evaluation.by_class:
        yield classes.performance(evaluation)
    if evaluation.confusion:
        yield classes.confusion(evaluation)
    for name in evaluation.attributes:
        yield from groups.rates(result, name, counts=counts)
        yield groups.gaps(result, name)
    if len(result.clients) > 1 and counts:
        yield figures.clients(result)
    if isinstance(result, Audit) and result.comparison:
        yield figures.comparison(result, result.comparison)
    if isinstance(result, Audit) and result.drift:
        yield figures.drift(result.drift)


def _context(result: Assessment, model: TrainedModel | None) -> dict[str, object]:
    settings, audited = result.settings, isinstance(result, Audit)
    if isinstance(result, Audit):
        subject, names = result.subject, result.classes
    else:
        assert model is not None
        subject, names = model.schema.label, model.schema.classes
    grouped = wording.has_groups(result)
    yes = None if result.evaluation.by_class else names[1]
    title = (
        f"A model that predicts {subject}" if model else f"The model behind the column “{subject}”"
    )
    return {
        "result": result,
        "settings": settings,
        "audited": audited,
        "grouped": grouped,
        "kind": "Fairness audit" if audited else f"{'Fairness' if grouped else 'Training'} report",
        "title": title,
        "many": bool(result.evaluation.by_class),
        "yes": yes,
        "favourable": settings.favourable or yes,
        "model": model,
        "inputs": inputs(model) if model else [],
        "unused": unused(model, None if audited else settings) if model else {},
        "cautions": cautions(result, model.schema.columns if model else ()),
        "counts": figures.may_show_counts(result),
        "words": wording,
        "charts": charts,
        "figures": figures,
        "classes": classes,
        "groups": groups,
        "command": None if audited else command_line(settings),
        "settings_table": settings_table(settings, AUDIT_SETTINGS if audited else None),
    }
