"""FCFL, fair and consistent federated learning (Cui, Pan, Liang, Zhang and Wang 2021)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.messages import Field, Fields, Role, Setup
from fairhold.federation.method import Findings
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import Form, Local, Positive, Round, Share, Stage, by_client
from fairhold.methods.pipeline.updates import Updates, normalised

WEIGHT_DECAY = 1e-4
FIRST_TEMPERATURE = 0.5
COOLING = 0.01
UNCONSTRAINED = 0.2
"""The share of the rounds that measure each client's own gap, if budgets are relative to it."""


@dataclass(frozen=True)
class FCFL(Stage):
    """Lower the worst client's loss while every client's own gap is within the target.

    A round is one step on full gradients. The last `pareto` share of the rounds is stage 2, which
    lowers the mean loss without raising any. A robust stage in front sees the loss gradients
    alone. With `unclipped`, what it makes of them sets the mix, and the step mixes the originals.

    With `relative`, a client's budget is that share of its unconstrained gap, if this is more.
    The maxima are smoothed at temperatures that cool to the two given. The authors take both to
    5e-5, but clients with very unlike labels then drive every score to one half.
    """

    pareto: Share = 0.1
    sharpness: Positive = 10.0
    relative: Share = 0.0
    loss_temperature: Positive = 0.5
    gap_temperature: Positive = 5e-5
    unclipped: bool = False

    leaves = Form.ONE
    sends_gradients = True
    takes_gradients = True
    leaves_out = False
    default_rounds = 400
    default_learning_rate = 0.3

    @property
    def _coldest(self) -> tuple[float, float]:
        return self.loss_temperature, self.gap_temperature

    def form(self, setup: Setup) -> dict[str, Field]:
        return {
            "loss": Field((), Role.LOSS, low=0),
            "gradient": Field((setup.model.size,), Role.GRADIENT),
            "bias": Field((), Role.BIAS, 0, 1),
            "bias_gradient": Field((setup.model.size,), Role.BIAS_GRADIENT),
        }

    def report(self, local: Local) -> Fields:
        cohort, logits = local.clients.cohort, local.logits.astype(np.float32)
        strata, objective = local.clients.setup.strata, local.clients.setup.objective
        smoothed, slopes = objective.smooth_decision(logits, 1 / self.sharpness)
        bias, contrast = _widest_contrast(local, cohort.cell_sums(smoothed))
        by_answer = np.moveaxis(strata.by_answer(contrast), -1, 0)
        slopes = slopes.reshape(len(by_answer), *logits.shape)
        pulls = [slope * cohort.per_row(own) for slope, own in zip(slopes, by_answer, strict=True)]
        gradients = local.gradients(
            objective.residuals(logits, cohort.labels), sum(pulls[1:], pulls[0])
        )
        return {
            "loss": np.maximum(0, local.means(local.losses)),
            "gradient": gradients[:, 0] / np.maximum(local.rows, 1)[:, None],
            "bias": bias,
            "bias_gradient": gradients[:, 1],
        }

    def start(self, server: Server, census: Census) -> Fields:
        unknown = np.full((2, len(server.names)), np.nan)
        return {
            "temperatures": np.maximum(FIRST_TEMPERATURE, self._coldest),
            "last": unknown,
            "budgets": np.full(len(server.names), server.setup.settings.max_gap),
        }

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        losses, biases = now.reported("loss", updates), now.reported("bias", updates)
        gradients, bias_gradients = -updates.vectors, now.reported("bias_gradient", updates)
        temperatures, trust = memory["temperatures"], now.trust(updates)
        measured = bias_gradients.any(axis=1) | (biases > 0)  # the rest lack a group
        memory["last"][:, updates.senders] = losses, np.where(measured, biases, np.nan)

        trial = round(UNCONSTRAINED * now.steps) if self.relative else 0
        if now.step < trial:
            origin = memory.setdefault("origin", now.parameters)
            budgets = np.maximum(now.setup.settings.max_gap, self.relative * biases)
            memory["budgets"][updates.senders], measured = budgets, np.zeros_like(measured)
            if now.step == trial - 1:  # from the optimum, no gap can fall without raising the loss
                return updates.merge(origin - now.parameters, trust)
        excess = biases - memory["budgets"][updates.senders]

        on_bias = softmax(excess, temperatures[1], trust * measured)
        b, over = on_bias @ bias_gradients, bool((excess[measured] > 0).any())
        if now.step < (1 - self.pareto) * now.steps:
            on_loss = softmax(losses, temperatures[0], trust)
            a = on_loss @ gradients
            t = loss_share(a, b, over)
            on_loss, on_b = t * on_loss, 1 - t
            settled = 0.1 * np.linalg.norm([a, b], axis=1) <= temperatures
            temperatures[settled] = np.maximum(COOLING * temperatures, self._coldest)[settled]
        else:
            mix = pareto_mix(np.vstack([gradients, b * over]), gradients.mean(axis=0))
            on_loss, on_b = mix[:-1], mix[-1]
        stepped = now.reported("gradient", updates) if self.unclipped else gradients
        direction = on_loss @ stepped + on_b * b + WEIGHT_DECAY * now.parameters
        return updates.merge(-now.descent.learning_rate * direction, on_loss + on_b * on_bias)

    def finish(self, server: Server, parameters: Floats, memory: Fields) -> Findings:
        losses, biases = memory["last"]
        return Findings(details={"clients": by_client(server, loss=losses, smoothed_gap=biases)})


def softmax(values: Floats, temperature: float, prior: Floats) -> Floats:
    """The gradient of the smoothed maximum, among the values that have prior weight."""
    top = values.max(where=prior > 0, initial=values.min())
    return normalised(prior * np.exp(np.minimum(values - top, 0) / temperature))


def loss_share(a: Floats, b: Floats, over: bool) -> float:
    """Stage 1: the t of u = t·a + (1 − t)·b, from the gradients of the worst loss and gap."""
    product = float(a @ b)
    if not over:
        return float(product <= a @ a)
    if product >= 0:
        return float(product > b @ b or not b.any())
    return product / (product - float(a @ a))


def pareto_mix(gradients: Floats, goal: Floats) -> Floats:
    """Stage 2: the convex mix u of the gradients with the most u·goal, opposing none of them."""
    from scipy.optimize import LinearConstraint, milp

    gram, gains, count = gradients @ gradients.T, gradients @ goal, len(gradients)
    rows = np.vstack([ratio(gram, np.abs(gram).max(axis=1, keepdims=True)), np.ones(count)])
    limits = LinearConstraint(rows, np.r_[np.zeros(count), 1], np.r_[np.full(count, np.inf), 1])
    solution = milp(-ratio(gains, np.abs(gains).max()), constraints=limits)
    # At a Pareto-stationary point the program may pick the inactive, zero constraint gradient.
    stationary = not solution.success or solution.fun > -1e-9
    return np.zeros(count) if stationary else np.maximum(solution.x, 0)


def _widest_contrast(local: Local, smoothed: Floats) -> tuple[Floats, Floats]:
    """Each client's largest smoothed gap, and the weight that it puts on a row of each entry.

    A group is left out where it has too few rows for a gradient to rest on.
    """
    counts = local.clients.setup.strata.per_entry(local.clients.cohort.counts)
    clients = np.arange(len(counts))
    bias, contrast = np.zeros(len(counts)), np.zeros(counts.shape, np.float32)
    for members in local.clients.setup.comparisons:
        rows = counts @ members.T
        held, means = rows >= local.clients.min_rows, ratio(smoothed @ members.T, rows)
        high = np.where(held, means, -np.inf).argmax(axis=1)
        low = np.where(held, means, np.inf).argmin(axis=1)
        gap = means[clients, high] - means[clients, low]
        wider = gap > bias
        bias[wider] = gap[wider]
        contrast[wider] = (
            ratio(members[high], rows[clients, high, None])
            - ratio(members[low], rows[clients, low, None])
        )[wider]
    return np.minimum(bias, 1), contrast
