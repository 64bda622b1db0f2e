"""An attempt to rebuild a small cell's rows from the reports that its site sent.

A report is Σ c(θ·φ)·φ over the cell, for a known coefficient c. So the rows lie in the span of the
reports, and least squares can look there for the rows that explain them all.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from msgspec.structs import replace as change
from scipy.linalg import orth
from scipy.optimize import least_squares, linear_sum_assignment
from scipy.special import expit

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
    cohort, model, shares = clients.cohort, clients.setup.model, ([], [])
    everyone = np.full((1, len(cohort.features)), 1 / len(cohort.features))
    usual = model.gradients(np.zeros(model.size), cohort.features, everyone, [0, everyone.size])[0]
    for cell in np.flatnonzero((cohort.counts >= clients.min_rows) & (cohort.counts <= largest)):
        own = np.arange(*cohort.cell_offsets[cell : cell + 2])
        others = random.permutation(np.setdiff1d(np.arange(len(cohort.features)), own))
        unlike = 2 * (cohort.client != cohort.client[own[0]]) + (cohort.labels != cell % 2)
        others = others[unlike[others].argsort(kind="stable")]
        for found, rows in zip(shares, (own, others[: len(own)]), strict=True):
            claims = _rebuild(tap, _alone(clients, cell, rows), cell % 2, usual, random, tries)
            found += _agreement(claims, cohort.features.take(own)).tolist()
    return np.array(shares)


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
    sums = rows * np.array([each[name][0, counts.argmax()] for name in names for each in replies])
    protected = isinstance(tap.guard, Protector)
    clip = Clip.ball(model)
    longest = clip.axes[0] if protected else np.inf
    _, strengths, directions = np.linalg.svd(sums, full_matrices=False)
    # Noise alone reaches σ(√rows + √columns), and fitting it would only make the claims worse.
    clear = strengths > (clip.protection * np.sqrt(sums.shape).sum() if protected else 0)
    span = orth(np.vstack([directions[clear][:rows], usual]).T).T
    prior = np.tile(usual @ span.T, rows).ravel()
    thetas = np.array([each.parameters for each in requests]) @ span.T
    shifts = np.array([[each.values["threshold"]] for each in requests])
    seen, intercept = sums @ span.T, span[:, -1]

    def terms(flat):
        x = flat.reshape(rows, -1)
        weight = np.minimum(longest / np.linalg.norm(x, axis=1), 1)
        p, s = expit(thetas @ x.T), expit((thetas @ x.T - shifts) / TEMPERATURE)
        values = np.vstack([p - label, 4 * s * (1 - s)])
        slopes = np.vstack([p * (1 - p), 4 * s * (1 - s) * (1 - 2 * s) / TEMPERATURE])
        return x, values * weight, slopes * weight

    def misfit(flat, noise):
        x, values, _ = terms(flat)
        fit = (values @ x - seen).ravel() / noise
        return np.concatenate([fit, 10 * (x @ intercept - 1), (flat - prior) / SPREAD])

    def jacobian(flat, noise):
        x, values, slopes = terms(flat)
        unit = np.eye(len(span))
        direct = np.einsum("ti,ab->taib", values, unit)
        through = np.einsum("ti,ia,tb->taib", slopes, x, np.vstack([thetas, thetas]))
        fit = (direct + through).reshape(-1, flat.size) / noise
        return np.vstack([fit, 10 * np.kron(np.eye(rows), intercept), np.eye(flat.size) / SPREAD])

    # The noise that is assumed falls by steps to the true one, which gets past most local minima.
    noises = [clip.protection] if protected else np.geomspace(0.1, 1e-5, 5)
    fits = []
    for _ in range(tries):
        flat = random.normal(prior, SPREAD)
        for noise in noises:
            fit = least_squares(misfit, flat, jacobian, method="lm", args=(noise,), max_nfev=60)
            flat = fit.x
        fits.append(fit)
    return min(fits, key=lambda fit: fit.cost).x.reshape(rows, -1) @ span


def _agreement(claims, truth):
    """Each true row's share of columns that are right, with claims paired off at their best."""
    dense = truth.dense.shape[1]
    numbers = np.abs(claims[:, None, :dense] - truth.dense) < NEAR
    categories = claims[:, truth.codes] > 0.5
    shares = np.concatenate([numbers, categories], axis=2).mean(axis=2)
    return shares[linear_sum_assignment(shares, maximize=True)]
