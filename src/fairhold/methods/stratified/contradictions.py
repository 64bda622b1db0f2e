"""Facts that hold for any rows whatever, so that a report which breaks one is false."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import hypot

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.messages import Replies
from fairhold.federation.server import Server
from fairhold.methods.stratified.private import Noise
from fairhold.methods.stratified.tasks import ENROL, STEEPEST

ROUNDING = 1e-4
DEVIATIONS = 6.5
"""Of privacy's noise, which passes this once in 2·10¹⁰ tries: a breach excludes at once."""

Breach = tuple[Bools, str]
"""The cells that break a fact, and how."""


def impossible_counts(positives: Floats, server: Server) -> dict[int, str]:
    """The clients that count more predicted positives than they enrolled rows."""
    too_many = positives > server.roll.rows
    return _reasons([(too_many, "it counted more predicted positives than it has rows")], server)


@dataclass
class Commitments:
    """What each client has said of its rows to a linear model. NaN is what it has not said.

    The loss gradient on a row x with label y is (σ(w·x) - y)·x, which ties a cell's gradient to
    its mean, to its positive rate, and to its gradient at other parameters. Under privacy each
    row has a fixed weight of at most 1, and the intercept's mean is the mean weight.
    """

    means: Floats
    last_parameters: Floats | None = None
    last_gradients: Floats | None = None

    @property
    def enrolled(self) -> Bools:
        """The clients that have given their means."""
        return np.asarray(~np.isnan(self.means[:, 0, 0]))

    def enrol_latecomers(self, replies: Replies, parameters: Floats, server: Server) -> None:
        """Ask again for the means of those who missed enrolment, so that it gains them nothing."""
        if len(late := replies.senders[~self.enrolled[replies.senders]]):
            enrolments = server.ask(ENROL, parameters, to=late)
            self.means[enrolments.senders] = enrolments["means"]

    def check(self, replies: Replies, parameters: Floats, server: Server) -> dict[int, str]:
        """The clients whose report cannot be true, each with the reason."""
        gradients = replies.spread("gradients", len(self.means), np.nan)
        found = _reasons(self._breaches(gradients, replies, parameters, server), server)
        self.last_parameters, self.last_gradients = parameters, gradients
        return found

    def _breaches(
        self, gradients: Floats, replies: Replies, weights: Floats, server: Server
    ) -> Iterator[Breach]:
        means, setup, rows = self.means, server.setup, server.roll.rows
        slack = ROUNDING * (1 + np.abs(weights).sum())
        noise = Noise.of(setup)

        def doubt(*deviations: float) -> Floats:
            """How far a sum of these noises can move a cell's mean, in the noise's units."""
            return ratio(DEVIATIONS * hypot(*deviations), rows)

        scored = gradients + setup.strata.labels[:, None] * means  # the mean of σ(z)·x
        score, weight = scored[..., -1], means[..., -1]
        rate = ratio(replies.spread("positives", len(means)), rows)
        leeway = ROUNDING + doubt(
            *noise.units[-1] * np.array([noise.gradients, 1.5 * noise.means]),
            noise.positives,
            noise.rows,
        )
        apart = (score < (rate + weight - 1) / 2 - leeway) | (score > (weight + rate) / 2 + leeway)
        yield (weight > 0) & apart, "its gradient and its positive rate disagree"

        one_hot = np.s_[..., setup.dense_width :]
        rate_gradients = replies.spread("rate_gradients", len(means), np.nan)
        leeway = np.multiply.outer(doubt(noise.gradients, noise.means), noise.units[one_hot])
        outside = _outside(scored[one_hot], means[one_hot], leeway)
        leeway = np.multiply.outer(
            doubt(noise.rate_gradients, STEEPEST * noise.means), noise.units[one_hot]
        )
        outside |= _outside(rate_gradients[one_hot], STEEPEST * means[one_hot], leeway)
        yield outside, "its gradient is more than its enrolled share of some category can give"

        if not noise.gradients:  # a product of noisy figures has no simple limit
            residual = gradients - gradients[..., -1:] * means
            falling = residual @ weights < -slack  # the covariance of z with σ(z)
            if not weights.any():
                falling = np.abs(residual).max(axis=2) > ROUNDING * (1 + np.abs(means).max(axis=2))
            yield falling, "its gradient cannot come from rows with the mean that it enrolled"

        if self.last_gradients is not None and self.last_parameters is not None:
            change = weights - self.last_parameters
            leeway = slack + doubt(noise.gradients, noise.gradients) * np.linalg.norm(
                change * noise.units
            )
            moved = (gradients - self.last_gradients) @ change
            yield moved < -leeway, "its gradient and its last one cannot come from the same rows"


def _outside(values: Floats, most: Floats, doubt: Floats) -> Bools:
    leeway = ROUNDING + doubt
    return np.asarray(((values < -leeway) | (values > most + leeway)).any(axis=2))


def _reasons(breaches: Iterable[Breach], server: Server) -> dict[int, str]:
    found: dict[int, str] = {}
    for cells, fault in breaches:
        for client in np.flatnonzero(cells.any(axis=1)).tolist():
            if client not in found:
                stratum = server.setup.strata.describe(int(cells[client].argmax()))
                found[client] = f"In round {server.roll.exchanges} ({stratum}), {fault}."
    return found
