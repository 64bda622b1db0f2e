"""The solver against SciPy, on problems that are small enough to state in full."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from fairhold.methods.stratified.solver import Problem, Solver
from fairhold.models.linear import Curvature


def solved(hessian, centre, slopes, limits, price):
    solver, here, before = Solver(), np.zeros(len(centre)), np.zeros(len(centre))
    for _ in range(60):
        problem = Problem(
            gradient=hessian @ (here - centre),
            rows=1.0,
            curvature=Curvature(lambda vectors: vectors / np.diag(hessian), 1.0),
            slopes=slopes[:, None],
            cells=np.eye(len(slopes))[..., None],
            excess=slopes @ here - limits,
            prices=np.full(len(slopes), price),
            changes=(hessian @ (here - before), np.zeros_like(slopes[:, None])),
        )
        here, before = here + solver.step(here, problem)[0], here
    return here


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_constrained_minimum(seed):
    random = np.random.default_rng(seed)
    root, centre = random.normal(size=(12, 8)), random.normal(size=8)
    hessian, slopes, limits = root.T @ root / 12, random.normal(size=(3, 8)), np.full(3, -0.1)
    expected = minimize(
        lambda x: (x - centre) @ hessian @ (x - centre) / 2,
        np.zeros(8),
        constraints=LinearConstraint(slopes, ub=limits),
        tol=1e-14,
    )
    np.testing.assert_allclose(solved(hessian, centre, slopes, limits, 1e3), expected.x, atol=1e-4)


def test_a_constraint_is_closed_only_as_far_as_its_price_is_worth():
    # Minimise (x - 1)² / 2 + 0.3 · max(x, 0).
    here = solved(np.eye(1), np.ones(1), np.ones((1, 1)), np.zeros(1), 0.3)
    assert here[0] == pytest.approx(0.7)
