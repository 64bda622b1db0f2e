"""`fairhold deploy audit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairhold.cli.auditing import audit_options, show
from fairhold.cli.deploy_coordinator import deadline_option, federation
from fairhold.cli.deploy_service import report
from fairhold.errors import InputError

if TYPE_CHECKING:
    from fairhold.auditing.question import Question


@click.command()
@federation
@click.argument("saved", metavar="[RUN]", required=False, type=click.Path(path_type=Path))
@click.option("--model", metavar="PACKAGE:FUNCTION", help="The torch module of RUN, if it has one.")
@click.option("--score", metavar="COL", help="In place of RUN: a column of any model's scores.")
@click.option("--decisions", is_flag=True, help="The column holds answers, and not scores.")
@click.option("--threshold", type=float, metavar="T", help="The least score that gets a yes.")
@click.option(
    "--range",
    "span",
    type=(float, float),
    metavar="LOW HIGH",
    help="Where the scores lie, if not from 0 to 1. It needs --threshold.",
)
@click.option("--compare", metavar="RUN|COL", help="A second model, of the same kind.")
@click.option("--protect/--no-protect", default=None, help="By default as the policy has it.")
@deadline_option
@audit_options
def audit(
    folder: Path,
    saved: Path | None,
    model: str | None,
    compare: str | None,
    protect: bool | None,
    deadline: float,
    options: dict[str, Any],
    out: tuple[Path, ...],
    about: Path | None,
    as_json: bool,
    **column: Any,
) -> None:
    """Audit the model in RUN, or a column of scores, on every site's rows, in one exchange.

    The groups and the label are the policy's, unless flags give others that it allows.
    """
    from msgspec.structs import replace

    from fairhold.auditing import posing
    from fairhold.auditing.local import result_beside, run_files
    from fairhold.deploy.coordinator import audit as coordinator
    from fairhold.deploy.coordinator.consortium import Consortium
    from fairhold.report.files import check_outputs, read_about, write_documents
    from fairhold.trained import TrainedModel

    consortium, text = Consortium(folder), read_about(about)
    agreed = coordinator.agreed_options(consortium.policy)
    models, trained = {}, None
    if saved:
        if any(value not in (None, False) for value in column.values()):
            raise InputError("Give either RUN, or --score with its flags.")
        folders = {"the model": saved} | ({compare: Path(compare)} if compare else {})
        check_outputs(out, [file for each in folders.values() for file in run_files(each)])
        models = {name: TrainedModel.load(each, module=model) for name, each in folders.items()}
        trained = result_beside(saved)
        question = posing.of_models(agreed | options, models, trained)
    else:
        check_outputs(out, [])
        question = _of_column(agreed | options, compare, **column)
    settings = replace(question.settings, protect=protect, model=model or question.settings.model)
    audited = list(models.values())
    found = coordinator.audit(
        consortium,
        replace(question, settings=settings),
        audited,
        trained=trained,
        deadline=deadline,
        report=report,
    )
    found = replace(found, about=text or (trained.about if trained else None))
    write_documents(found, next(iter(audited), None), out)
    show(found, audited, out, as_json)


def _of_column(
    options: dict[str, Any],
    compare: str | None,
    score: str | None,
    decisions: bool,
    threshold: float | None,
    span: tuple[float, float] | None,
) -> Question:
    from fairhold.auditing import posing

    if score is None:
        raise InputError("Name the folder of a model to audit, or a column with --score.")
    if decisions and (span or threshold is not None):
        raise InputError("A column of --decisions has no --threshold or --range.")
    if span and threshold is None:
        raise InputError("Give the least score that gets a yes with --threshold.")
    cut = None if decisions else 0.5 if threshold is None else threshold
    return posing.of_columns(options, score, compare, cut, span or (0.0, 1.0))
