"""`fairhold predict`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fairhold.cli.saved import given_table, out_file, protect_inputs, saved_model
from fairhold.cli.terminal import say

if TYPE_CHECKING:
    import polars as pl

    from fairhold.arrays import Array
    from fairhold.trained import TrainedModel


@click.command()
@saved_model
@given_table
@out_file
@click.option(
    "--reasons",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Add the N columns that count most against each row.",
)
@click.option(
    "--favourable",
    metavar="VALUE",
    help="The answer that reasons count against. By default the one from training.",
)
def command(
    model: TrainedModel,
    frame: pl.DataFrame | Array,
    out: Path,
    reasons: int | None,
    favourable: str | None,
) -> None:
    """Predict each row of TABLE with the model in DIR.

    The CSV file has one row for each of TABLE's, in order: the prediction, as one of the label's
    own values; a score, which means the positive value from 0.5 up; and a calibrated probability.
    With more than two classes, the prediction is followed by each class's probability.
    For a model of images, TABLE is an .npz file with an array `images`.
    """
    import numpy as np
    import polars as pl

    from fairhold.arrays import sigmoid
    from fairhold.outputs import write_table
    from fairhold.report.wording import counted
    from fairhold.schema.comparison import compare

    protect_inputs(out)
    if favourable is not None and not reasons:
        raise click.UsageError("--favourable is for --reasons.")
    logits, classes = model.logits(frame), model.schema.classes
    predicted, chances = model.decide(logits), model.calibrate(logits)
    if model.multiclass:
        columns = {f"probability_{name}": chances[:, k] for k, name in enumerate(classes)}
    else:
        columns = {"score": sigmoid(logits), "probability": chances}
    answers = pl.DataFrame({"prediction": pl.Series(classes).gather(predicted), **columns})
    if reasons:
        if not isinstance(frame, pl.DataFrame):
            raise click.UsageError("--reasons is for tables, not images.")
        answers = answers.hstack(model.reasons(frame, reasons, favourable))
        say(_meaning_of_reasons(model, model.wanted(favourable)), stderr=True)
    write_table(answers, out)
    say(f"Wrote {counted(len(frame), 'prediction')} to {out}", stderr=True)
    counts = np.bincount(predicted, minlength=len(classes))
    for k in model.schema.strata.answers:
        say(f"{classes[k]!r} was predicted for {counted(int(counts[k]), 'row')}.", stderr=True)
    for note in compare(frame, model.schema) if isinstance(frame, pl.DataFrame) else ():
        say(note, stderr=True)


def _meaning_of_reasons(model: TrainedModel, wanted: int | None) -> str:
    if wanted is None:
        return (
            "Reasons are what counts for the prediction over the runner-up. For what counts "
            "against one class, name it with --favourable."
        )
    classes = model.schema.classes
    other = "another class" if model.multiclass else repr(classes[1 - wanted])
    return (
        f"Reasons are what counts against {classes[wanted]!r}. If people want {other}, name it "
        "with --favourable."
    )
