"""The budget, against formulas that the code does not use."""

import numpy as np
import pytest
from privacy.lone_site import plan_for, seeded
from scipy import stats
from scipy.integrate import quad

from fairhold.privacy.accounting import Spending, budget
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.ledger import Account, Ledger
from fairhold.privacy.plan import HELD_OUT_SHARES
from fairhold.storage import save_record


def hockey_stick(cost, epsilon):
    """δ by its definition: the mass by which one Gaussian exceeds e^ε times its neighbour."""
    shift = np.sqrt(cost)
    start = epsilon / shift + shift / 2

    def excess(x):
        return stats.norm.pdf(x - shift) - np.exp(epsilon) * stats.norm.pdf(x)

    return quad(excess, start, start + 20, epsabs=0)[0]


@pytest.mark.parametrize(("epsilon", "delta"), [(3, 1e-5), (0.1, 1e-9), (1, 0.01), (20, 1e-6)])
def test_a_budget_is_exactly_the_epsilon_and_delta_asked_for(epsilon, delta):
    allowed = budget(epsilon, delta)
    assert hockey_stick(allowed.cost, epsilon) + allowed.slip == pytest.approx(delta, rel=1e-6)
    assert allowed.epsilon(delta) == pytest.approx(epsilon)


@pytest.mark.parametrize("schema", [None, "declared.toml"])
@pytest.mark.parametrize("rounds", [None, 1, 77])
@pytest.mark.parametrize("holdout", [0, 0.25])
def test_a_plans_noise_adds_up_to_its_budget(schema, rounds, holdout):
    plan = plan_for(schema=schema, rounds=rounds, holdout=holdout)
    training = sum(
        plan.times(task) / plan.deviation(task, name) ** 2
        for task, fields in plan.shares.items()
        for name in fields
    )
    held_out = sum(plan.deviation("evaluation", name) ** -2 for name in HELD_OUT_SHARES)
    whole = budget(3, 1e-5).cost
    assert plan.summary.cost + training == pytest.approx(whole)
    assert not holdout or plan.summary.cost + held_out == pytest.approx(whole)
    assert (plan.summary == Spending()) == bool(schema)


def test_a_ledger_of_format_1_keeps_what_it_spent(tmp_path):
    whole = Spending(budget(3, 1e-5).cost, 1e-7)
    answered = {"census": 1, "enrol": 1, "report": 5}
    account = {"plan": {"whole": whole, "rounds": 20}, "secret": b"", "answered": answered}
    save_record(tmp_path / "ledger", "privacy ledger", 1, {"old": account})
    ledger, share = Ledger(tmp_path / "ledger", 3), 0.15 + 0.85 * (0.05 + 0.08 + 0.82 / 4)
    assert ledger.spent().cost == pytest.approx(share * whole.cost)
    ledger.record("new", Account(plan_for(privacy_epsilon=1.0), b""))
    assert ledger.spent(but="new").cost == pytest.approx(share * whole.cost)


def test_the_noise_is_gaussian_and_hides_a_floats_last_bits():
    noisy = seeded().add(np.full(20_000, np.pi), 4.0)
    assert stats.kstest(noisy, stats.norm(np.pi, 4).cdf).pvalue > 0.01
    assert (noisy * 64 == np.rint(noisy * 64)).all()


def test_the_noise_differs_from_one_time_to_the_next():
    assert (Gaussian().add(np.zeros(50), 1.0) != Gaussian().add(np.zeros(50), 1.0)).any()
