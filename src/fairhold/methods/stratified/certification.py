"""Training against the worst set of n - f clients, so that the bound itself meets the target."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified.constraints import MOST, MULTIPLIER_CAP, Constraints
from fairhold.methods.stratified.examination import Standing
from fairhold.methods.stratified.reports import Reports
from fairhold.metrics.bound import Case, Claims, worst_cases
from fairhold.metrics.gaps import accuracy, majority_accuracy


@dataclass
class Certification:
    """The cases that have been the worst, kept so that a step does not trade one for another."""

    cases: Floats
    """Cases × clients × strata: weights on the cells' rates that give a gap."""

    def constraints(
        self, reports: Reports, positives: Floats, weights: Floats, server: Server
    ) -> Constraints | None:
        """Add this round's worst cases, and constrain them all; `None` if a rate is undefined."""
        rows = server.roll.rows
        # A client that missed this round, or a cell that sends no vector, is taken as typical.
        typical = rows * reports.rates.pool(weights[:, None])[:, 0]
        positives = np.where(positives <= rows, positives, typical)
        own = (weights[:, None] * (reports.rate_gradients.rows > 0))[..., None]
        gradients = own * reports.rate_gradients.values
        gradients += (1 - own) * reports.rate_gradients.pool(weights[:, None])

        claims = Claims(rows, positives, positives)
        worst = worst_cases(claims, server.setup.comparisons, server.tolerate)
        if worst is None:
            return None
        cases = np.unique([*self.cases, *(_cell_weights(case, rows) for case in worst)], axis=0)
        gaps = np.tensordot(cases, ratio(positives, rows), 2)
        widest = np.argsort(-gaps, kind="stable")[:MOST]
        self.cases = cases[widest]
        caps = np.full(len(widest), MULTIPLIER_CAP)
        return Constraints(gaps[widest], np.tensordot(self.cases, gradients, 2), caps)


def beats_majority(positives: Floats, standing: Standing, server: Server) -> bool:
    """Whether the model is worth certifying: a constant one meets any bound."""
    counted = (standing.counts > 0.5) & ~np.isnan(positives).any(axis=1)
    rows, hits = (
        each[counted].sum(axis=0) * standing.mix for each in (server.roll.rows, positives)
    )
    return accuracy(rows, hits) > majority_accuracy(rows) + 0.005


def _cell_weights(case: Case, rows: Floats) -> Floats:
    higher, lower = case.higher * rows, case.lower * rows
    return ratio(higher, higher.sum()) - ratio(lower, lower.sum())
