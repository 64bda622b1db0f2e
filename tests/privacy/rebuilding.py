"""An attempt to rebuild a small cell's rows from the reports that its site sent.

A report is Σ c(θ·φ)·φ over the cell, for a known coefficient c. So the rows lie in the span of the
reports, and least squares can look there for the rows that explain them all.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from msgspec.structs import replace as change
from scipy.linalg import orth
from scipy.optimize import least_squares, linear_sum_assignment
from scipy.special import softmax

from fairhold.methods.stratified.tasks import TEMPERATURE
from fairhold.privacy.clipping import Clip
from fairhold.privacy.guard import Guard, Protector
from fairhold.simulation import simulate

NEAR = 0.25
"""Two numbers are near if they differ by less than this many of their column's deviations."""
SPREAD = 0.6


@dataclass(frozen=True, kw_only=True)
class Tapped(Guard):
    """Another guard, with each report that it was asked for."""

    guard: Guard
    heard: list = field(default_factory=list)

    def summarise(self, sites):
        return self.guard.summarise(sites)

    def encode(self, sites, schema):
        return self.guard.encode(sites, schema)

    def respond(self, task, clients, request):
        if task.name == "report":
            self.heard.append((task, clients, request))
        return self.guard.respond(task, clients, request)


def listen(sites, *, protect, runs=1):
    """The questions of so many runs, each with another target."""
    tap = Tapped(guard=Protector(secret=bytes(32)) if protect else Guard())
    for run in range(runs):
        settings = change(sites.settings, protect=protect, max_gap=0.2 + run / 100)
        simulate(settings, sites=sites, guard=tap)
    return tap


def attack(tap, largest, tries=3):
    """For each row of a cell of at most `largest`, the share of its columns that a claim gets near:
    from its own site's reports, and from those of a look-alike cell, with other rows of that site
    and label."""
    clients, random = tap.heard[0][1], np.random.default_rng(0)
    cohort, model, shares = clients.cohort, _of_one_logit(clients.setup.model), ([], [])
    everyone = np.full((1, len(cohort.features)), 1 / len(cohort.features))
    usual = model.gradients(np.zeros(model.size), cohort.features, everyone, [0, everyone.size])[0]
    for cell in np.flatnonzero((cohort.counts >= clients.min_rows) & (cohort.counts <= largest)):
        own = np.arange(*cohort.cell_offsets[cell : cell + 2])
        others = random.permutation(np.setdiff1d(np.arange(len(cohort.features)), own))
        label = cell % cohort.classes
        unlike = 2 * (cohort.client != cohort.client[own[0]]) + (cohort.labels != label)
        others = others[unlike[others].argsort(kind="stable")]
        for found, rows in zip(shares, (own, others[: len(own)]), strict=True):
            claims = _rebuild(tap, _alone(clients, cell, rows), label, usual, random, tries)
            found += _agreement(claims, cohort.features.take(own)).tolist()
    return np.array(shares)


def _of_one_logit(model):
    return model.single if model.outputs > 1 else model


def _alone(clients, cell, rows):
    cohort = clients.cohort
    counts = np.zeros((1, cohort.counts.shape[1]), int)
    counts.flat[cell % counts.size] = len(rows)
    lone = replace(cohort, features=cohort.features.take(rows), counts=counts, names=(str(cell),))
    return replace(clients, cohort=lone)


def _rebuild(tap, clients, label, usual, random, tries):
    """The likeliest rows, under a Gaussian prior about the `usual` row of all sites."""
    model, counts = clients.setup.model, clients.cohort.counts[0]
    rows, requests = counts.sum(), [request for _, _, request in tap.heard]
    replies = [tap.guard.respond(task, clients, request) for task, _, request in tap.heard]
    names = ("gradients", "rate_gradients")
    sent = np.concatenate([each[name][0, counts.argmax()] for name in names for each in replies])
    by_logit = (-1, usual.size, model.outputs)
    sums = rows * sent.reshape(by_logit).swapaxes(1, 2).reshape(-1, by_logit[1])
    protected = isinstance(tap.guard, Protector)
    clip = Clip.ball(model)
    longest, deviation = clip.axes[0] if protected else np.inf, clip.protection * clip.reach
    _, strengths, directions = np.linalg.svd(sums, full_matrices=False)
    # Noise alone reaches σ(√rows + √columns), and fitting it would only make the claims worse.
    clear = strengths > (deviation * np.sqrt(sums.shape).sum() if protected else 0)
    span = orth(np.vstack([directions[clear][:rows], usual]).T).T
    prior = np.tile(usual @ span.T, rows).ravel()
    thetas = np.reshape([each.parameters for each in requests], by_logit).swapaxes(1, 2) @ span.T
    shifts = np.array([[[each.values["threshold"]]] for each in requests])
    seen, intercept = sums @ span.T, span[:, -1]

    def terms(flat):
        """The rows, their coefficients in each sum, and each coefficient's gradient in its row."""
        x = flat.reshape(rows, -1)
        weight = np.minimum(longest / np.linalg.norm(x, axis=1), 1)
        p, s = _chances(thetas @ x.T), _chances((thetas @ x.T - shifts) / TEMPERATURE)
        same, unit = np.eye(model.outputs)[..., None], 4 / clip.reach
        right = np.equal(clients.setup.strata.answers, label)[:, None]
        apart = same - s[:, None]
        rates = s[:, :, None] * apart
        bends = (
            rates[:, :, None] * apart[:, :, :, None] - s[:, :, None, None] * rates[:, None]
        ) / TEMPERATURE
        values = [p - right, unit * rates]
        slopes = [
            np.einsum("tkmi,tmb->tkib", p[:, :, None] * (same - p[:, None]), thetas),
            np.einsum("takmi,tmb->takib", unit * bends, thetas),
        ]
        values = np.vstack([each.reshape(-1, rows) for each in values])
        slopes = np.vstack([each.reshape(-1, *x.shape) for each in slopes])
        return x, values * weight, slopes * weight[:, None]

    def misfit(flat, noise):
        x, values, _ = terms(flat)
        fit = (values @ x - seen).ravel() / noise
        return np.concatenate([fit, 10 * (x @ intercept - 1), (flat - prior) / SPREAD])

    def jacobian(flat, noise):
        x, values, slopes = terms(flat)
        unit = np.eye(len(span))
        direct = np.einsum("ti,ab->taib", values, unit)
        through = np.einsum("tib,ia->taib", slopes, x)
        fit = (direct + through).reshape(-1, flat.size) / noise
        return np.vstack([fit, 10 * np.kron(np.eye(rows), intercept), np.eye(flat.size) / SPREAD])

    # The noise that is assumed falls by steps to the true one, which gets past most local minima.
    noises = [deviation] if protected else np.geomspace(0.1, 1e-5, 5)
    fits = []
    for _ in range(tries):
        flat = random.normal(prior, SPREAD)
        for noise in noises:
            fit = least_squares(misfit, flat, jacobian, method="lm", args=(noise,), max_nfev=60)
            flat = fit.x
        fits.append(fit)
    return min(fits, key=lambda fit: fit.cost).x.reshape(rows, -1) @ span


def _chances(logits):
    """The softmax of reports × logits × rows. A lone logit stands against 0."""
    lone = logits.shape[1] == 1
    return softmax(np.pad(logits, ((0, 0), (0, int(lone)), (0, 0))), axis=1)[:, : logits.shape[1]]


def _agreement(claims, truth):
    """Each true row's share of columns that are right, with claims paired off at their best."""
    dense = truth.dense.shape[1]
    numbers = np.abs(claims[:, None, :dense] - truth.dense) < NEAR
    categories = claims[:, truth.codes] > 0.5
    shares = np.concatenate([numbers, categories], axis=2).mean(axis=2)
    return shares[linear_sum_assignment(shares, maximize=True)]
