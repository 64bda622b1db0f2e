"""What `stratified` promises, on Adult.

The target must hold without any f clients, and that has a price. So the limits are those of a
guarantee: 0.01 of regret with no attack, half of the constant model's under one, and 40 rounds.
"""

from functools import cache

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, demographic_parity_ratio
from msgspec.structs import replace

from fairhold.errors import InputError
from fairhold.experiments.setups import load_setup
from fairhold.simulation import Split, draw_attackers, simulate


@cache
def split(name="adult", **settings):
    return Split(load_setup(name, **{"model": "logistic", "seed": 100} | settings))


def train(on=None, **changes):
    on = on or split()
    return simulate(replace(on.sites.settings, **changes), sites=on)


def run(on=None, **changes):
    return train(on, **changes).result


def honest_gap(result):
    return max(result.training.gaps(result.settings.metrics).values())


def regret(result, on=None):
    settings = result.settings
    oracle = run(on, method="oracle", attack=settings.attack, tolerate=settings.tolerate)
    excess = max(result.gaps.values()) - max(oracle.gaps.values())
    return max(oracle.accuracy - result.accuracy, 0) + max(excess, 0)


@pytest.mark.parametrize("seed", range(100, 104))
def test_with_no_attack_it_is_accurate_certified_and_quick(seed):
    result = run(on := split(seed=seed))
    assert regret(result, on) <= 0.01
    assert result.verdict == "certified"
    assert result.estimate == honest_gap(result) <= result.bound < result.new_bound <= 0.05
    assert result.rounds <= 40
    assert not any(client.excluded for client in result.clients)


def test_the_gap_that_is_certified_is_fairlearns():
    done, sites = train(), split().sites
    rows = sites.table.filter(~sites.held_out)
    yes = done.model.logits(rows) >= 0
    measured = demographic_parity_difference(yes, yes, sensitive_features=rows["sex"].to_numpy())
    assert done.result.estimate == pytest.approx(measured)
    assert run(max_gap=1).gaps["sex"] > 0.15


@pytest.mark.parametrize("attack", ["sign-flip", "ipm", "alie", "late", "on-off"])
def test_disproved_attackers_leave_the_oracles_model_and_its_certificate(attack):
    result = run(on := split(alpha=0.5), attack=attack, tolerate=3)
    assert regret(result, on) <= 0.007
    assert all(client.excluded == client.attacker for client in result.clients)
    assert all(c.reason and not c.influence for c in result.clients if c.excluded)
    assert result.verdict == "certified"


@pytest.mark.parametrize(
    "attack",
    ["label-flip", "inflate", "forge", "skew-hide", "skew-widen", "false-rates", "invent-group"],
)
def test_the_target_holds_under_attack_at_under_half_the_constant_models_regret(attack):
    result = run(attack=attack)
    own = [group.positive_rate.value for group in result.training.attributes["sex"].groups]
    assert np.ptp([rate for rate in own if rate is not None]) <= 0.05
    assert regret(result) <= 0.04
    assert not any(client.excluded and not client.attacker for client in result.clients)


def test_getting_itself_excluded_does_not_let_a_client_switch_the_guarantee_off():
    result = run(attack="sacrifice")
    assert honest_gap(result) <= 0.05


def test_invented_groups_do_not_crowd_out_the_real_ones():
    result = run(attack="splinter", min_group=5)
    women, men = (
        group.positive_rate.value
        for group in result.training.attributes["sex"].groups
        if group.group in ("Female", "Male")
    )
    assert abs(women - men) <= 0.05


def test_believing_the_counts_is_what_lets_a_forger_hide_the_gap():
    assert honest_gap(run(attack="forge-blend", certify=False)) > 0.1
    assert honest_gap(run(attack="forge-blend")) <= 0.05


def test_reports_too_extreme_to_cover_are_named_and_never_certified():
    result = run(attack="forge+inflate", attackers=1, options={"inflate.factor": 10**8})
    assert result.verdict == "unverified"
    assert result.rests_on[0] in [client.name for client in result.clients if client.attacker]
    assert max(client.influence for client in result.clients if client.attacker) < 0.1
    assert honest_gap(result) <= 0.05


@pytest.mark.parametrize(
    ("name", "sensitive"),
    [
        ("adult-non-white-site", "sex"),
        ("adult-government-site", "sex"),
        ("adult-non-white-site", "race=White"),
    ],
)
def test_a_site_that_is_merely_different_is_kept(name, sensitive):
    result = run(on := split(name, sensitive=sensitive))
    outlier = result.clients[-1]
    assert not outlier.excluded
    # It cannot be told from a liar, so its size and its pull are limited like any other.
    assert outlier.influence >= 0.4 * outlier.rows / sum(each.rows for each in result.clients)
    assert regret(result, on) <= 0.01
    assert honest_gap(result) <= 0.05


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "equal-opportunity"},
        {"metric": "equalized-odds"},
        {"metric": ("spd", "equal-opportunity")},
        {"sensitive": ("sex", "age=30..60")},
        {"sensitive": ("sex", "race=White"), "intersections": True},
        {"sensitive": "race"},
    ],
    ids=str,
)
def test_other_targets_are_met_on_the_very_number_reported(settings):
    result = run(split(**settings), tolerate=0, max_gap=0.04)
    assert result.bound == pytest.approx(honest_gap(result))
    assert result.bound <= 0.04
    assert result.accuracy > 0.8


@pytest.mark.parametrize("attack", [None, "skew-hide"])
def test_a_floor_on_the_ratio_holds_on_held_out_rows(attack):
    done, sites = train(min_ratio=0.8, attack=attack), split().sites
    honest = ~draw_attackers(done.result.settings, 10)[sites.client]
    rows = sites.table.filter(sites.held_out & honest)
    yes = done.model.logits(rows) >= 0
    assert demographic_parity_ratio(yes, yes, sensitive_features=rows["sex"].to_numpy()) >= 0.8
    assert done.result.accuracy > done.result.evaluation.majority_accuracy
    assert attack or done.result.new_ratio_bound >= 0.8


def test_the_ratio_is_of_the_favourable_answer():
    result = run(min_ratio=0.9, favourable="<=50K", max_gap=1, tolerate=0)
    women, men = (1 - each.positive_rate.value for each in result.training.attributes["sex"].groups)
    assert result.ratio_bound == pytest.approx(men / women, abs=2e-4)
    assert 0.9 <= result.ratio_bound < 0.92


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_a_selected_share_is_met_with_the_target(share):
    result = run(select=share)
    assert result.positive_rate == pytest.approx(share, abs=0.01)
    assert result.bound <= 0.05


def test_a_dearer_miss_buys_recall_and_lowers_the_cost():
    def cost(result):
        missed = (1 - result.recall) * (1 - result.evaluation.majority_accuracy)
        return 4 * missed + (1 - result.accuracy - missed)

    plain, dear = run(), run(cost=4)
    assert dear.recall > plain.recall + 0.2
    assert cost(dear) < cost(plain)
    assert dear.bound <= 0.05


@pytest.mark.parametrize("attack", ["forge", "forge-blend", "skew-widen"])
def test_known_shares_undo_forged_counts_and_certify(attack, tmp_path):
    on = split(alpha=0.5)
    settings = replace(on.sites.settings, tolerate=3, attack=attack)
    schema, cohort, _ = on.encode(on.summaries, 3)
    rows = cohort.counts[~draw_attackers(settings, 10)].sum(axis=0)
    strata = [(sex, label) for (sex,) in schema.combinations for label in schema.classes]
    lines = [f"{s},{y},{n / rows.sum()}" for (s, y), n in zip(strata, rows, strict=True)]
    (path := tmp_path / "shares.csv").write_text("\n".join(["sex,income,share", *lines]))

    result = run(on, attack=attack, tolerate=3, population=str(path))
    assert regret(result, on) <= 0.02
    assert result.verdict == "certified"


@pytest.mark.parametrize("labelled", [False, True])
def test_reference_rows_certify_where_the_counts_cannot(labelled, tmp_path):
    sites = split().sites
    rows = sites.table.filter(sites.held_out).head(4000)
    (rows if labelled else rows.drop("income")).write_csv(path := tmp_path / "reference.csv")
    result = run(attack="skew-widen", reference=str(path))
    assert result.verdict == "certified" != run(attack="skew-widen").verdict
    assert honest_gap(result) <= 0.05
    assert regret(result) <= 0.015


def test_trusting_every_client_is_tolerating_none():
    trusting = run(trust=split().sites.names)
    assert trusting.bound == pytest.approx(honest_gap(trusting))
    assert trusting.accuracy == pytest.approx(run(tolerate=0).accuracy, abs=0.002)
    with pytest.raises(InputError, match="no client 'nobody'"):
        run(trust=("nobody",))


def test_a_network_is_held_to_the_target_too():
    result = run(split(model="mlp"), attack="sign-flip", rounds=30)
    assert result.accuracy > result.evaluation.majority_accuracy + 0.03
    assert honest_gap(result) <= 0.05


def test_weighting_clients_equally_gives_each_the_same_influence():
    influence = [client.influence for client in run(weighting="clients", tolerate=0).clients]
    np.testing.assert_allclose(influence, 0.1)


def test_client_sampling_is_refused():
    with pytest.raises(InputError, match="sampling"):
        run(participation=0.5)
