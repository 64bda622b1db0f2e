"""`fairhold predict`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fairhold.cli.saved import given_table, out_file, protect_inputs, saved_model
from fairhold.cli.terminal import say

if TYPE_CHECKING:
    import polars as pl

    from fairhold.trained import TrainedModel


@click.command()
@saved_model
@given_table
@out_file
@click.option(
    "--reasons",
    type=click.IntRange(1, 100),
    metavar="K",
    help="Add the K columns that count most against each row.",
)
@click.option(
    "--favourable",
    metavar="VALUE",
    help="The answer that reasons count against. By default the one from training.",
)
def command(
    model: TrainedModel, frame: pl.DataFrame, out: Path, reasons: int | None, favourable: str | None
) -> None:
    """Predict each row of TABLE with the model in DIR.

    The CSV file has one row for each of TABLE's, in order: the prediction, as one of the label's
    own values; a score, which means the positive value from 0.5 up; and a calibrated probability.
    """
    import polars as pl

    from fairhold.arrays import sigmoid
    from fairhold.objectives.binary import decide
    from fairhold.outputs import write_table
    from fairhold.report.wording import counted
    from fairhold.schema.comparison import compare
    from fairhold.schema.labels import class_index

    protect_inputs(out)
    if favourable is not None and not reasons:
        raise click.UsageError("--favourable is for --reasons.")
    logits, classes = model.logits(frame), model.schema.classes
    positive = decide(logits)
    predictions = pl.Series(classes).gather(positive.astype("uint32"))
    answers = pl.DataFrame(
        {
            "prediction": predictions,
            "score": sigmoid(logits),
            "probability": model.calibrate(logits),
        }
    )
    if reasons:
        wanted = model.favourable if favourable is None else class_index(favourable, classes)
        answers = answers.hstack(model.explanation.reasons(frame, reasons, wanted))
        say(
            f"Reasons are what counts against {classes[wanted]!r}. If people want "
            f"{classes[1 - wanted]!r}, name it with --favourable.",
            stderr=True,
        )
    write_table(answers, out)
    say(f"Wrote {counted(len(frame), 'prediction')} to {out}", stderr=True)
    say(f"{classes[1]!r} was predicted for {counted(int(positive.sum()), 'row')}.", stderr=True)
    for note in compare(frame, model.schema):
        say(note, stderr=True)
