"""`fairhold audit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click
import msgspec

from fairhold.cli.saved import given_table, saved_model, surprises
from fairhold.cli.terminal import say
from fairhold.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from fairhold.trained import TrainedModel


@click.command()
@saved_model
@given_table
@click.option(
    "--sensitive",
    multiple=True,
    metavar="SPEC",
    help="Groups to compare, in place of those the model was trained for. Repeatable.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(
    model: TrainedModel, frame: pl.DataFrame, sensitive: tuple[str, ...], as_json: bool
) -> None:
    """Measure the accuracy and the gaps of the model in DIR on the labelled rows of TABLE."""
    from fairhold.cli.summary import show_accuracy, show_groups, show_notes
    from fairhold.metrics.evaluation import count, evaluate
    from fairhold.objectives.binary import decide
    from fairhold.report.cautions import groups_left_out
    from fairhold.report.wording import counted
    from fairhold.schema.encoding import covering, encode_strata
    from fairhold.schema.labels import merged_negatives
    from fairhold.tables.cells import Columns

    schema = model.schema
    if sensitive:
        schema = msgspec.structs.replace(schema, sensitive=sensitive, combinations=())
    schema = covering(frame, schema)
    stratum = encode_strata(frame, schema)
    labelled = stratum >= 0
    if not labelled.any():
        raise InputError(
            f"The column {schema.label!r} has no values, so there is nothing to audit."
        )
    predicted = decide(model.logits(frame)).astype(int)
    rows, positives = count(stratum[labelled], predicted[labelled], schema.strata)
    evaluation = evaluate(rows, positives, schema.strata)

    notes = [*surprises(frame, schema), *groups_left_out(evaluation, "labelled rows")]
    notes += merged_negatives(Columns(frame)[schema.label], schema.positive)
    if unlabelled := int((~labelled).sum()):
        notes.append(f"Left out {counted(unlabelled, 'row')} with no {schema.label!r}.")
    for attribute in schema.strata.attributes:
        if missing := int(rows[attribute.group_of_stratum < 0].sum()):
            notes.append(f"In no group by {attribute.name!r}: {counted(missing, 'row')}.")
    if as_json:
        figures = msgspec.to_builtins(evaluation) | {"notes": notes}
        click.echo(msgspec.json.format(msgspec.json.encode(figures)))
        return
    say(f"On {counted(evaluation.accuracy.rows, 'labelled row')}", style="bold")
    show_accuracy(evaluation)
    show_groups(evaluation)
    show_notes(notes)
