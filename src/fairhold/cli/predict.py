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
def command(model: TrainedModel, frame: pl.DataFrame, out: Path) -> None:
    """Predict each row of TABLE with the model in DIR.

    The CSV file has one row for each of TABLE's, in order: the prediction, as one of the label's
    own values, and a score between 0 and 1.
    """
    import polars as pl

    from fairhold.arrays import sigmoid
    from fairhold.objectives.binary import decide
    from fairhold.outputs import write_table
    from fairhold.report.wording import counted
    from fairhold.schema.comparison import compare

    protect_inputs(out)
    logits, classes = model.logits(frame), model.schema.classes
    positive = decide(logits)
    predictions = pl.Series(classes).gather(positive.astype("uint32"))
    write_table(pl.DataFrame({"prediction": predictions, "score": sigmoid(logits)}), out)
    say(f"Wrote {counted(len(frame), 'prediction')} to {out}", stderr=True)
    say(f"{classes[1]!r} was predicted for {counted(int(positive.sum()), 'row')}.", stderr=True)
    for note in compare(frame, model.schema):
        say(note, stderr=True)
