"""A finished model's figures on the clients' rows, in the form in which they are published."""

from dataclasses import dataclass, replace

import numpy as np

from fairhold.arrays import Bools, Floats, ratio, sigmoid
from fairhold.federation.messages import Replies
from fairhold.federation.release import DECISION, GRID
from fairhold.federation.server import Server
from fairhold.metrics.calibration import Calibration, calibrated
from fairhold.metrics.clients import client_records
from fairhold.metrics.counts import Counts
from fairhold.metrics.disclosure import MERGED, publishable
from fairhold.metrics.evaluation import Reading, at_thresholds, evaluate
from fairhold.metrics.scores import Thresholds
from fairhold.result import ClientRecord, Evaluation, Threshold

ALTERNATIVES = 20
"""About how many other thresholds a result gives, spaced evenly in the share that gets a yes."""
NOISE_REACH = 4
"""The deviations that a sum of noise is taken never to pass."""


@dataclass(frozen=True)
class Measurement:
    """The figures on the training rows, and on the held-out rows if there are any."""

    training: Evaluation
    held_out: Evaluation | None
    thresholds: list[Threshold]
    clients: list[ClientRecord]
    notes: list[str]


def logit_grid(calibration: Calibration) -> Thresholds:
    """The histogram's bins as scores, with the chances that a model's calibration gives them."""
    middles = np.convolve([GRID[0], *GRID, GRID[-1]], [0.5, 0.5], "valid")
    return Thresholds(sigmoid(GRID), calibrated(middles, calibration))


def measure(
    server: Server,
    replies: Replies,
    scored: Bools,
    influence: Floats,
    reading: Reading,
    *,
    noise: float,
    exact: bool,
) -> Measurement:
    """From the last exchange's replies, on the rows of the `scored` clients."""
    training, held_out = _counts(server, replies)
    if noise:
        real = ~_only_noise(training.rows[scored], noise, reading)
        training, held_out = (each.map(lambda sums: sums * real) for each in (training, held_out))
    holdout, notes = server.setup.settings.holdout, []
    # Nobody may outweigh the rest in the figures with more held-out rows than its enrolment gives.
    expected = training.weight.sum(axis=1) * holdout / (1 - holdout)
    heaviest = ratio(training.squares.sum(axis=1), training.weight.sum(axis=1), 1)
    slack = (20 + 6 * noise * len(reading.strata)) * heaviest
    if (swollen := scored & (held_out.weight.sum(axis=1) > 2 * expected + slack)).any():
        notes.append(
            "Left out of accuracy and gaps, for claiming over twice the held-out rows that their "
            f"enrolment gives: {', '.join(np.array(server.names)[swollen])}."
        )
    whole = [training.pooled(scored), held_out.pooled(scored & ~swollen)]
    shown = whole if exact else [publishable(each, reading.strata) for each in whole]
    if any((one.rows != other.rows).any() for one, other in zip(whole, shown, strict=True)):
        notes.append(MERGED)
    fitted, fresh = shown
    tested = fresh if fresh.weight.any() else fitted
    own = training.decisions() + held_out.decisions()
    own = own.map(lambda sums: sums * (np.isin(np.arange(len(scored)), replies.senders))[:, None])
    return Measurement(
        evaluate(fitted, reading),
        evaluate(fresh, reading) if fresh.weight.any() else None,
        _alternatives(tested, reading) if len(tested.above) else [],
        client_records(server.names, training.rows, own, scored, influence, reading, exact=exact),
        notes,
    )


def _counts(server: Server, replies: Replies) -> tuple[Counts, Counts]:
    """Each client's counts of its training rows and of its held-out rows."""
    roll, clients = server.roll, len(server.names)

    def field(name: str, otherwise: str = "") -> Floats:
        return replies.spread(name if name in replies.fields else otherwise, clients)

    squares, weight = roll.totals.get("squares", roll.rows), field("held_out_rows")
    training = Counts.of(roll.rows, field("positives"), roll.mass, squares)
    people, squares = (field(f"held_out_{each}", "held_out_rows") for each in ("people", "squares"))
    held_out = Counts.of(people, field("held_out_positives"), weight, squares)
    if "scores" not in replies.fields or not (scores := field("scores")).any():
        return training, held_out
    if server.setup.settings.holdout:
        return training, held_out.with_histogram(scores, DECISION)
    return training.with_histogram(scores, DECISION), held_out


def _only_noise(rows: Floats, noise: float, reading: Reading) -> Bools:
    """The strata of rows in no group, where noise alone could have given their count.

    A count is clamped at 0, which lifts the mean of pure noise by at most σ/√π.
    """
    ungrouped = np.any([each.group_of_stratum < 0 for each in reading.strata.attributes], axis=0)
    cells = len(rows) * ungrouped.sum()
    reach = noise * (cells / np.sqrt(np.pi) + NOISE_REACH * np.sqrt(cells)) + cells / 2
    return np.asarray(ungrouped & (rows[:, ungrouped].sum() <= reach))


def _alternatives(counts: Counts, reading: Reading) -> list[Threshold]:
    shares = ratio(counts.above.sum(axis=1), counts.weight.sum())
    wanted = np.arange(1, ALTERNATIVES) / ALTERNATIVES
    chosen = np.union1d(np.abs(np.subtract.outer(wanted, shares)).argmin(axis=1), [DECISION])
    grid = Thresholds(reading.grid.thresholds[chosen])
    return at_thresholds(replace(counts, above=counts.above[chosen]), replace(reading, grid=grid))
