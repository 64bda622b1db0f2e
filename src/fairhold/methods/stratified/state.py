"""What the server half remembers, whichever solver it uses."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Bools, Floats
from fairhold.federation.method import State
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.pool import Pool
from fairhold.methods.stratified.selection import Selection
from fairhold.methods.stratified.solver import Solver
from fairhold.metrics.bound import Claims
from fairhold.metrics.calibration import UNCHANGED, Calibration
from fairhold.objectives.strata import BINARY

REVERSED = (
    "The model that fits the other clients gives its negative rows clearly higher scores than its "
    "positive rows. Its label is probably reversed: check how its table codes it."
)
MISCODED = (
    "The model that fits the other clients gives its rows' own classes clearly lower scores than "
    "the other classes. Check how its table codes the label."
)
LIMITED = (
    "Its reports are far from the others', so they count for {:.0%}. If it is honest, --trust it."
)


class Candidate(NamedTuple):
    """A model, with the clients' counts of its yeses and the reference's."""

    parameters: Floats
    positives: Floats
    reference_yeses: Floats


@dataclass(kw_only=True)
class StratifiedState(State):
    """What the clients have committed to, and where the solver has got to."""

    threshold: float = 0.0
    selection: Selection = field(default_factory=Selection)
    descent: Solver = field(default_factory=Solver)
    last: Report | None = None
    slopes: Floats | None = None
    """A running mean of the cells' slopes, where they are noisy."""
    column: Floats | None = None
    """The column of the loss's Hessian for each logit's intercept."""
    start: Floats | None = None
    """A network's first parameters, which its prior is centred on."""
    multipliers: dict[int, float] = field(default_factory=dict)
    """With sketches: each pair's Lagrange multiplier, by its key."""
    pushes: Floats | None = None
    """With sketches: the weight of each entry's rate in a row's objective."""
    feasible: Candidate | None = None
    """The latest model that met every constraint."""
    covered: Floats | None = None
    """The share of each client's pull on the gaps that the constraints cover."""
    reversed: list[int] = field(default_factory=list)
    optimism: Floats | None = None
    calibration: Calibration = UNCHANGED

    def usable(self, claims: Claims) -> Bools:
        """The clients whose reports may be pooled."""
        usable = np.asarray((claims.fewest == claims.most).all(axis=1) & claims.rows.any(axis=1))
        usable[[client for client in self.excluded if client not in self.reversed]] = False
        return usable

    def record(self, pooled: Pool, classes: int) -> None:
        """Only proof excludes for good. A reversed label is judged afresh in each round."""
        for client in set(self.reversed) - set(self.disproved):
            del self.excluded[client]
        self.reversed = np.flatnonzero(pooled.reversed).tolist()
        self.excluded |= dict.fromkeys(self.reversed, REVERSED if classes == BINARY else MISCODED)
        self.influence = pooled.within @ pooled.mix
        self.evidence = {
            client: LIMITED.format(weight)
            for client, weight in enumerate(pooled.weights.tolist())
            if 0 < weight < 1 / 2 and client not in self.excluded
        }
