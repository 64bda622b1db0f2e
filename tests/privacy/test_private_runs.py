"""Whole private runs, and the bound that they report."""

import dataclasses

import numpy as np
import pytest
from clinics import patients, plain_schema, sites_of, train_on
from msgspec.structs import replace
from privacy.lone_site import curator_of, seeded

from fairhold.coordinator.training import make_setup
from fairhold.data.sites import load_sites
from fairhold.errors import InputError
from fairhold.metrics import gaps
from fairhold.metrics.bound import Claims
from fairhold.metrics.guarantee import establish
from fairhold.report.wording import verdict
from fairhold.settings import Settings
from fairhold.simulation import simulate


def adult(seed, **changes):
    """A result, with the exact accuracy and gap on the honest clients' training rows."""
    sites = load_sites(Settings(data=("adult",), seed=seed, model="logistic"))
    # Believing the counts leaves the price of distrust out, so the limits are on privacy's alone.
    settings = replace(sites.settings, privacy_epsilon=3.0, certify=False, **changes)
    curator = curator_of(settings, seeded(seed))
    run = simulate(settings, sites=sites, guard=curator)
    model, honest = run.model, [not client.attacker for client in run.result.clients]
    cohort, _ = curator.encode(sites, model.schema)
    positives = cohort.cell_sums(model.model.logits(model.parameters, cohort.features) >= 0)
    counts = cohort.counts[honest].sum(axis=0), positives[honest].sum(axis=0)
    gap = gaps.largest_gap(*counts, model.schema.strata.comparisons("spd"))
    return run.result, gaps.accuracy(*counts), gap


def test_adult_is_accurate_and_fair_and_keeps_every_honest_site():
    results, accuracies, exact = zip(*map(adult, range(100, 108)), strict=True)
    assert np.mean(accuracies) >= 0.83 and np.mean(exact) <= 0.06
    for result, gap in zip(results, exact, strict=True):
        assert gap <= result.bound and result.estimate == pytest.approx(gap, abs=0.02)
        assert not any(client.excluded for client in result.clients)


NOISY = pytest.mark.xfail(reason="the smallest of the three is limited, and not excluded")


@pytest.mark.parametrize("attack", ["sign-flip", pytest.param("label-flip", marks=NOISY)])
def test_flippers_are_caught_through_the_noise(attack):
    result, accuracy, gap = adult(101, attack=attack, tolerate=3)
    exact = simulate(replace(result.settings, privacy_epsilon=None)).result
    assert [c.excluded for c in result.clients] == [c.attacker for c in result.clients]
    assert accuracy >= exact.training.accuracy.value - 0.02 and gap <= min(0.06, result.bound)


def test_many_small_sites_are_not_excluded_for_their_noise():
    sites = load_sites(Settings(data=("adult",), clients=100, alpha=0.1, seed=100))
    settings = replace(sites.settings, privacy_epsilon=1.0)
    run = simulate(settings, sites=sites, guard=curator_of(settings, seeded()))
    assert not any(client.excluded for client in run.result.clients)


def test_the_seed_does_not_fix_the_noise_and_the_result_speaks_of_it():
    first, second = (train_on(patients(8000), privacy_epsilon=3.0, rounds=4) for _ in range(2))
    assert not np.array_equal(first.model.parameters, second.model.parameters)
    assert len(first.result.history) == 4
    assert "ε = 3, δ = 1e-05" in " ".join(first.result.notes)
    assert "probability 99.9%" in verdict(first.result)


@pytest.mark.parametrize(
    "changes", [{"method": "fedavg"}, {"model": "mlp"}, {"weight": "height"}], ids=str
)
def test_what_cannot_be_private_is_refused(changes):
    with pytest.raises(InputError, match=r"privacy|private"):
        train_on(patients(100), privacy_epsilon=3.0, **changes)


@pytest.mark.parametrize(("epsilon", "too_small"), [(1.0, True), (200.0, False)])
def test_a_budget_too_small_for_the_clients_is_told_before_the_first_round(epsilon, too_small):
    sites, told = sites_of(patients(8000), privacy_epsilon=epsilon, rounds=2), []
    run = simulate(
        sites.settings, sites=sites, warn=told.append, progress=lambda *_: told.append("")
    )
    assert ("budget is too small" in told[0]) == too_small
    assert any("budget is too small" in note for note in run.result.notes) == too_small


@pytest.mark.parametrize(("clients", "tolerate"), [(1, 0), (7, 2), (60, 12)])
def test_the_bound_holds_through_noise_and_clamping(clients, tolerate):
    random, noise, deviation = np.random.default_rng(0), seeded(), 8.0
    setup = make_setup(Settings(), plain_schema(1))

    def bound(rows, positives, tolerate, noise):
        claims = dataclasses.replace(Claims.of(rows, positives, tolerate), noise=noise)
        return establish(setup.constraints, claims).gap

    naive, bounds = [], []
    for _ in range(100):
        # Cells that are empty, full or without a positive are where clamping biases a count.
        rows = random.choice([0, 3, 1500], (clients, 4), p=[0.3, 0.2, 0.5]) + np.array([0, 300] * 2)
        positives = random.binomial(rows, [1, 0.6, 0, 0.3])
        noisy = noise.count(rows, deviation)
        counted = np.minimum(noise.count(positives, deviation), noisy)
        truth = gaps.largest_gap(rows.sum(axis=0), positives.sum(axis=0), setup.comparisons)
        bounds.append(bound(noisy, counted, tolerate, deviation))
        assert truth <= bound(noisy, counted, 0, deviation) <= bounds[-1]
        naive.append(truth <= bound(noisy, counted, 0, 0))
    assert not all(naive) and np.median(bounds) < 1
