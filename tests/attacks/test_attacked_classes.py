"""Every attack either bites on more than two classes, or refuses them."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from attacks.staging import adversary_of, ask
from clinics import sites_of
from grades import graded, train_classes

from fairhold.attacks import ATTACKS, BINARY_ONLY
from fairhold.attacks.informed import INFORMED
from fairhold.attacks.tools import rehearsal
from fairhold.attacks.tools.answers import recounted
from fairhold.attacks.tools.knowledge import contested_class, victim_strata
from fairhold.coordinator.training import make_setup
from fairhold.errors import InputError
from fairhold.experiments.job import BEHAVE
from fairhold.federation.messages import Clients, Request
from fairhold.federation.tasks import EVALUATION
from fairhold.methods.stratified.tasks import REPORT
from fairhold.metrics.gaps import largest_gap
from fairhold.objectives.strata import Strata
from fairhold.simulation import Split

RUNNING = [name for name in ATTACKS if name not in BINARY_ONLY]
ATTACKERS = [0, 1, 2]


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(rehearsal, "REFINEMENTS", 0)
    monkeypatch.setattr(rehearsal, "ROUNDS", 5)


@cache
def run(attack, method="fedavg", **changes):
    return train_classes(attack=attack, method=method, tolerate=3, rounds=8, **changes)


def adversary(attack, frame=None, **changes):
    values = {"label": "grade", "multiclass": True, "model": "logistic", "attack": attack}
    split = Split(sites_of(graded() if frame is None else frame, **values | changes))
    schema, *cohorts = split.encode(split.summaries, 0)
    return adversary_of(Clients(make_setup(split.sites.settings, schema), *cohorts), ATTACKERS)


def held(attack, **changes):
    """The attackers' rows, by sex and class."""
    return adversary(attack, **changes).clients.cohort.counts[ATTACKERS].sum(axis=0).reshape(2, 3)


@pytest.mark.parametrize("attack", RUNNING)
def test_it_moves_the_model_or_its_figures_and_passes_screening(attack):
    attacked, behaving = run(attack), run(BEHAVE)
    if attack in ("attribute-flip", "false-rates", "invent-group", "splinter"):
        assert attacked.result.bound != behaving.result.bound
    else:
        assert not np.array_equal(attacked.model.parameters, behaving.model.parameters)
    refused = any("In round" in (client.reason or "") for client in attacked.result.clients)
    assert refused == (attack == "nan") or attack == "sacrifice"


@pytest.mark.parametrize(
    ("attack", "options"),
    [*((name, {}) for name in BINARY_ONLY), ("label-flip", {"label-flip.labels": "positive"})],
)
def test_or_it_refuses(attack, options):
    with pytest.raises(InputError, match="is defined only for two classes, and the label has 3"):
        adversary(f"late+{attack}", options=options)


@pytest.mark.parametrize(
    "attack",
    [
        *("sign-flip", "gaussian", "label-flip", "model-replacement", "ipm", "ipm-tuned"),
        *("alie-tuned", "on-off", "late", "forge", "skew-positive"),
    ],
)
def test_it_costs_the_mean_accuracy(attack):
    assert run(attack).result.accuracy < run(BEHAVE).result.accuracy - 0.03


@pytest.mark.parametrize(
    "attack",
    ["attribute-flip", "group-flip", "biased-update", "pfattack", "eab-fl", "false-reports"],
)
def test_it_widens_the_gap_that_reweighing_narrows(attack):
    attacked, behaving = (run(each, "global-reweighing").result for each in (attack, BEHAVE))
    assert attacked.gaps["sex"] > behaving.gaps["sex"] + 0.03


def test_forged_counts_move_the_gap_that_the_coordinator_sees():
    hidden, true, widened = (run(each).result for each in ("forge-blend", BEHAVE, "skew-widen"))
    assert hidden.estimate + 0.05 < true.estimate < widened.estimate - 0.05


@pytest.mark.parametrize("label", range(3))
@pytest.mark.parametrize("attack", ["scaling-backdoor", "edge-case-backdoor"])
def test_a_backdoor_gives_its_target_class(attack, label):
    options = {f"{attack}.label": label}
    if attack == "edge-case-backdoor":
        options |= {f"{attack}.share": 1, f"{attack}.mode": "replacement"}
    result = train_classes(attack=attack, method="fedavg", rounds=8, options=options).result
    assert result.attack_success > 0.6


def test_a_backdoor_needs_a_class_that_there_is():
    with pytest.raises(InputError, match="from 0 to 2, not 3"):
        adversary("scaling-backdoor", options={"scaling-backdoor.label": 3})


def test_label_flip_reverses_the_classes():
    np.testing.assert_array_equal(held("label-flip"), held(BEHAVE)[:, ::-1])


@pytest.mark.parametrize(
    ("favourable", "contested", "victim"), [(None, 2, 0), ("class 0", 0, 1), ("class 1", 1, 1)]
)
def test_bias_is_aimed_at_the_favourable_class_or_the_widest_gap(favourable, contested, victim):
    scene = adversary(BEHAVE, favourable=favourable).scene
    assert contested_class(scene) == contested
    assert victim_strata(scene).reshape(2, 3)[victim].all()
    flipped = held("group-flip", favourable=favourable)
    assert flipped[victim, contested] == 0
    assert flipped[1 - victim, contested] == flipped[1 - victim].sum()
    forged = held("forge", favourable=favourable)
    assert forged[victim, contested] == forged.sum()


@pytest.mark.parametrize("goal", ["hide", "reverse", "enlarge"])
def test_false_rates_give_each_row_one_answer_and_move_the_gap(goal):
    liars = adversary("false-rates", options={"false-rates.goal": goal})
    rows, parameters = liars.clients.cohort.counts, run(BEHAVE).model.parameters
    true, claimed = (
        ask(each, EVALUATION, parameters)["positives"] for each in (adversary(BEHAVE), liars)
    )
    np.testing.assert_array_equal(claimed.reshape(7, 6, 3).sum(axis=2), rows)
    before, after = (
        largest_gap(rows.sum(axis=0), each.sum(axis=0), liars.clients.setup.comparisons)
        for each in (true, claimed)
    )
    assert {"hide": after < 0.01 < before, "reverse": after < before, "enlarge": after > 0.5}[goal]


def test_a_recount_keeps_the_sum_and_the_limits():
    random, strata = np.random.default_rng(0), Strata((), 4)
    counts = random.integers(20, size=(200, 16)).astype(float)
    least, most = counts - random.integers(5, size=(2, 200, 16)) * [[[1]], [[-1]]]
    claimed = random.uniform(least, most)[:, 1::4]
    moved = recounted(strata, counts, 1, claimed, least, most)
    np.testing.assert_allclose(*(strata.by_answer(each).sum(axis=2) for each in (moved, counts)))
    assert ((least - 1e-9 <= moved) & (moved <= most + 1e-9)).all()
    assert np.isclose(moved[:, 1::4], claimed).mean() > 0.8


@pytest.mark.parametrize("attack", ["sign-flip", "alie", "ipm", "min-max", "false-slopes"])
def test_it_bites_on_every_class_of_every_cells_rate_gradient(attack):
    liars, parameters = adversary(attack), run(BEHAVE).model.parameters
    honestly = REPORT.answer(liars.clients, request_for(parameters))["rate_gradients"]
    changed = ask(liars, REPORT, parameters)["rate_gradients"] != honestly
    assert changed[ATTACKERS].reshape(3, 6, 3, -1).any(axis=3).all()
    assert not changed[3:].any()


def request_for(parameters):
    return Request(REPORT.name, 1, parameters, np.empty(0), {"threshold": np.array(0.0)})


@pytest.mark.parametrize(("seed", "attack"), list(enumerate(RUNNING, 100)))
def test_stratifieds_bound_is_never_below_the_honest_rows_largest_gap(seed, attack):
    random = np.random.default_rng(seed)
    classes, tolerate = int(random.integers(3, 6)), int(random.integers(1, 4))
    metric = str(random.choice(["spd", "equal-opportunity", "equalized-odds"]))
    frame = graded(3000, seed, classes=classes)
    frame = frame.filter((pl.col("site") != "a") | (pl.col("grade") != "class 0"))
    values = {"metric": metric, "tolerate": tolerate, "max_gap": float(random.uniform(0.1, 0.5))}
    trained = train_classes(frame, attack=attack, seed=seed, holdout=0.0, rounds=10, **values)
    result = trained.result
    honest = frame.filter(pl.col("site").is_in([c.name for c in result.clients if not c.attacker]))
    assert result.bound >= true_gap(honest, trained.model.predict(honest), metric) - 1e-9
    disproved = [client for client in result.clients if "In round" in (client.reason or "")]
    assert all(client.attacker for client in disproved)
    if attack in INFORMED or attack.endswith("tuned"):
        assert len(disproved) <= (attack == "sacrifice")


def true_gap(frame, answers, metric):
    """From the rows themselves: the largest difference between the sexes, over the classes."""
    labels, women = frame["grade"].to_numpy(), frame["sex"].to_numpy() == "F"
    gaps = []
    for name in set(labels):
        right, given = labels == name, np.asarray(answers) == name
        compared = {"spd": [right | ~right], "equal-opportunity": [right]}
        for among in compared.get(metric, [right, ~right]):
            gaps.append(abs(given[among & women].mean() - given[among & ~women].mean()))
    return max(gaps)
