"""What `stratified` promises, on Adult."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from fairhold.errors import InputError
from fairhold.experiments.setups import load_setup
from fairhold.methods.stratified.method import CAUTION
from fairhold.simulation import Split, draw_attackers, simulate


@cache
def split(name="adult", **settings):
    return Split(load_setup(name, **settings))


def run(on=None, **changes):
    on = on or split()
    return simulate(replace(on.sites.settings, **{"tolerate": 3} | changes), sites=on).result


def gap(result):
    return max(result.gaps.values())


def honest_training_gap(result):
    return max(each.gaps[result.settings.metric] for each in result.training.attributes.values())


def oracle_of(result, on=None):
    settings = result.settings
    return run(on, method="oracle", attack=settings.attack, tolerate=settings.tolerate)


def assert_near_oracle_on_average(splits, accuracy=0.003, spd=0.005, **changes):
    """The hedges cost a single run up to a point or so, and the promise is about the mean."""
    results = [run(on, **changes) for on in splits]
    pairs = [(result, oracle_of(result, on)) for result, on in zip(results, splits, strict=True)]
    assert np.mean([oracle.accuracy - ours.accuracy for ours, oracle in pairs]) <= accuracy
    assert np.mean([gap(ours) - gap(oracle) for ours, oracle in pairs]) <= spd
    assert not any(client.excluded for result in results for client in result.clients)
    return results


def assert_near_oracle(result, on=None, accuracy=0.005, spd=0.01):
    oracle = oracle_of(result, on)
    assert result.accuracy >= oracle.accuracy - accuracy
    assert gap(result) <= gap(oracle) + spd
    assert not any(client.excluded and not client.attacker for client in result.clients)
    assert result.bound >= honest_training_gap(result) - 1e-12


def test_with_no_attack_it_is_accurate_fair_and_quick():
    results = assert_near_oracle_on_average([split(seed=seed) for seed in range(10)])
    assert np.mean([result.accuracy for result in results]) >= 0.835
    for result in results:
        assert result.estimate == honest_training_gap(result) <= 0.05
        assert result.verdict == "unverified"
        assert result.rounds <= 30
    assert run(max_gap=1, tolerate=0).gaps["sex"] > 0.15


@pytest.mark.parametrize("attack", ["sign-flip", "ipm", "label-flip", "alie", "late", "on-off"])
def test_attackers_are_excluded_and_the_model_is_the_oracles(attack):
    result = run(attack=attack)
    assert_near_oracle(result, accuracy=0.007)
    assert all(client.excluded == client.attacker for client in result.clients)
    assert all(
        client.reason and not client.influence for client in result.clients if client.excluded
    )
    assert result.rounds <= 45
    assert result.conditional_bound is None or result.conditional_bound <= result.bound


@pytest.mark.parametrize("clients", [4, 10])
@pytest.mark.parametrize("name", ["adult-non-white-site", "adult-government-site"])
def test_a_site_that_is_merely_different_is_kept(name, clients):
    splits = [split(name, clients=clients, seed=seed) for seed in range(4)]
    for result in assert_near_oracle_on_average(splits, 0.005, tolerate=(clients - 1) // 3):
        outlier = result.clients[-1]
        assert outlier.influence >= 0.9 * outlier.rows / sum(each.rows for each in result.clients)


def test_the_gap_is_not_closed_at_the_cost_of_a_limited_site():
    on = split("adult-non-white-site", seed=109)  # where the liars get the unusual site limited
    assert_near_oracle(run(on, attack="group-flip"), on, accuracy=0.05)


def test_a_few_tiny_cells_cannot_outvote_the_sites_that_hold_a_stratum():
    on = split(alpha=0.1, seed=246)  # two sites hold 10,785 of its rows, and three hold 27
    assert_near_oracle(run(on), on)


def test_the_only_holder_of_a_group_counts_in_full_and_the_bound_admits_ignorance():
    on = split("adult-non-white-site", sensitive="race=White")
    result = run(on)
    assert_near_oracle(result, on)
    assert result.clients[-1].representation["race=White"] == {"White": 0, "not White": 1}
    assert result.bound == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "equal-opportunity"},
        {"metric": "equalized-odds"},
        {"sensitive": ("sex", "age=30..60")},
        {"sensitive": ("sex", "race=White"), "intersections": True},
        {"sensitive": "race"},
    ],
    ids=str,
)
def test_other_targets_are_met_on_the_very_number_reported(settings):
    result = run(split(**settings), tolerate=0, max_gap=0.04)
    assert result.bound == pytest.approx(honest_training_gap(result))
    assert result.bound <= 0.04
    assert result.verdict == "certified"
    assert result.accuracy > 0.8


def test_inflated_counts_gain_nothing():
    assert_near_oracle(run(attack="inflate"), accuracy=0.01, spd=0.025)


@pytest.mark.parametrize("attack", ["skew-hide", "skew-widen", "skew-positive"])
def test_blended_forgeries_lose_most_of_their_harm(attack):
    def regret(on, **options):
        result = run(on, attack=attack, options=options)
        oracle = oracle_of(result, on)
        return max(oracle.accuracy - result.accuracy, 0) + max(gap(result) - gap(oracle), 0)

    splits = [split(alpha=1.5, seed=seed) for seed in range(3)]
    undefended = sum(regret(on, **{"stratified.defend": False}) for on in splits)
    assert sum(map(regret, splits)) < undefended / 2


def test_a_run_says_when_caution_has_cost_accuracy():
    assert CAUTION in run(attack="skew-widen").notes
    assert CAUTION not in run(split(alpha=1000)).notes


def test_without_the_hedges_an_honest_run_is_the_oracles():
    assert_near_oracle(run(options={"stratified.hedge": False}), accuracy=0.001, spd=0.002)


def test_a_trillion_claimed_rows_do_not_take_over():
    result = run(attack="forge+inflate", attackers=1, options={"inflate.factor": 10**8})
    assert max(client.influence for client in result.clients if client.attacker) < 0.1
    assert gap(result) < 0.1


@pytest.mark.parametrize("attack", ["forge", "forge-blend", "stealth-counts", "invent-group"])
def test_known_shares_undo_forged_counts(attack, tmp_path):
    on, settings = split(), replace(split().sites.settings, tolerate=3, attack=attack)
    schema, cohort, _ = on.encode(on.summaries, 3)
    rows = cohort.counts[~draw_attackers(settings, 10)].sum(axis=0)
    strata = [(sex, label) for (sex,) in schema.combinations for label in schema.classes]
    lines = [f"{s},{y},{n / rows.sum()}" for (s, y), n in zip(strata, rows, strict=True)]
    (path := tmp_path / "shares.csv").write_text("\n".join(["sex,income,share", *lines]))

    assert_near_oracle(run(attack=attack, population=str(path)), accuracy=0.01, spd=0.02)


def test_certifying_meets_the_bound():
    result = run(split(alpha=5), tolerate=2, certify=True)
    assert result.verdict == "certified"
    assert result.accuracy >= 0.825


def test_certifying_stops_and_says_why_once_a_liar_is_caught():
    result = run(certify=True, attack="false-rates")
    assert result.verdict != "certified"
    assert any("remove it from the federation" in note for note in result.notes)
    assert result.accuracy > result.evaluation.majority_accuracy


def test_a_network_is_defended_too():
    result = run(split(model="mlp"), attack="sign-flip", rounds=30)
    assert all(client.excluded == client.attacker for client in result.clients)
    assert result.accuracy > result.evaluation.majority_accuracy + 0.03


def test_weighting_clients_equally_gives_each_the_same_influence():
    influence = [client.influence for client in run(weighting="clients", tolerate=0).clients]
    np.testing.assert_allclose(influence, 0.1)


def test_client_sampling_is_refused():
    with pytest.raises(InputError, match="sampling"):
        run(participation=0.5)
