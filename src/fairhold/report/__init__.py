"""A run's or an audit's result in words and pictures, for people who are not statisticians."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairhold.report import charts, figures, wording
from fairhold.report.cautions import cautions
from fairhold.report.inputs import inputs, unused
from fairhold.report.page import render
from fairhold.report.repeat import command_line, settings_table
from fairhold.result import AUDIT_SETTINGS, Assessment, Audit

if TYPE_CHECKING:
    from fairhold.trained import TrainedModel


def render_report(result: Assessment, model: TrainedModel | None = None, preface: str = "") -> str:
    """The report: one page that needs no network and runs no script."""
    template = "audit.html" if isinstance(result, Audit) else "run.html"
    return render(template, preface=preface, **_context(result, model))


def render_card(result: Assessment, model: TrainedModel | None = None) -> str:
    """A model card in Markdown, with the report's words and figures."""
    return render("card.md", **_context(result, model))


def _context(result: Assessment, model: TrainedModel | None) -> dict[str, object]:
    settings, audited = result.settings, isinstance(result, Audit)
    if isinstance(result, Audit):
        subject, classes = result.subject, result.classes
    else:
        assert model is not None
        subject, classes = model.schema.label, model.schema.classes
    used = inputs(model) if model else []
    title = (
        f"A model that predicts {subject}" if model else f"The model behind the column “{subject}”"
    )
    return {
        "result": result,
        "settings": settings,
        "audited": audited,
        "grouped": wording.has_groups(result),
        "title": title,
        "yes": classes[1],
        "favourable": settings.favourable or classes[1],
        "model": model,
        "inputs": used,
        "unused": unused(model, None if audited else settings) if model else {},
        "cautions": cautions(result, model.schema.columns if model else ()),
        # A result with a date has had its counts protected, or was asked for exact.
        "counts": result.date is not None or not figures.holds_small_counts(result),
        "words": wording,
        "charts": charts,
        "figures": figures,
        "command": None if audited else command_line(settings),
        "settings_table": settings_table(settings, AUDIT_SETTINGS if audited else None),
    }
