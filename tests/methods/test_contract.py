"""What every method promises, whatever its stages."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from methods.toy import PIPELINES, biased_rows, setup_of, train

from fairhold.aggregators import RULES
from fairhold.federation.checkpoint import Checkpoint
from fairhold.federation.messages import Clients, Role
from fairhold.methods import METHODS, build_method

COMPOSED = [
    "multi-krum+fcfl",
    "ndc+fcfl",
    "rfa+fcfl",
    "multi-krum+fairfed",
    "fairfed+multi-krum",
    "global-reweighing+fairfed",
    "fedfb+nnm+median",
    "bucketing+rfa",
    "local-reweighing+median",
    "arc+nnm+trimmed-mean",
    "multi-krum+ditto",
]
EVERY = pytest.mark.parametrize("method", PIPELINES + COMPOSED)
WITH_REPORTS = ["fairfed", "fcfl", "agnosticfair", "fairfl", "fedfb", "q-ffl", "ditto", "guardfed"]


def test_every_rule_is_a_method():
    assert RULES.keys() <= METHODS.keys()


@EVERY
def test_it_learns_and_says_whose_updates_counted(method):
    run = train(method, rounds=60 if "fcfl" in method else 12, max_gap=0.3)
    assert run.accuracy > 0.72  # the majority class has 0.56
    assert (run.influence >= 0).all()
    assert run.influence.sum() == pytest.approx(1)
    assert msgspec.json.decode(msgspec.json.encode(run.findings.details)) == run.findings.details


@EVERY
def test_a_resumed_run_equals_an_unbroken_one(method, tmp_path):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    values = {"rounds": 4} if "fcfl" in method else {"rounds": 4, "momentum": 0.5}
    checkpoint = Checkpoint(tmp_path / "checkpoint", "run", 0)
    with pytest.raises(KeyboardInterrupt):
        train(method, checkpoint=checkpoint, progress=stop, **values)
    resumed, whole = train(method, checkpoint=checkpoint, **values), train(method, **values)
    np.testing.assert_array_equal(resumed.state.parameters, whole.state.parameters)
    np.testing.assert_array_equal(resumed.influence, whole.influence)
    assert resumed.findings.details == whole.findings.details


@EVERY
def test_it_copes_with_missing_replies_and_odd_clients(method):
    """One client is empty, one is tiny, one has a single stratum, and one is silent at times."""
    cohort = biased_rows([0, 3, *[60] * 7])
    cohort.counts[2] = [60, 0, 0, 0]

    def silence(task, request, fields):
        if task != "census" and request.round % 2:
            next(iter(fields.values()))[5] = np.nan

    run = train(method, cohort, alter=silence, rounds=4)
    assert run.state.step == 4
    assert not run.influence[:2].any()
    assert 5 in run.server.roll.refusals


@pytest.mark.parametrize("value", [0.0, 1e17])
@EVERY
def test_identical_or_huge_vectors_never_crash_it(method, value):
    def alter(task, request, fields):
        for name in fields.keys() & {"update", "gradient"}:
            fields[name][: 1 if value else None] = value

    assert np.isfinite(train(method, alter=alter, rounds=2).state.parameters).all()


def requests_of(method, cohort, **values):
    seen = []
    train(method, cohort, alter=lambda task, request, fields: seen.append(request), **values)
    return [request for request in seen if request.task != "census"]


@pytest.mark.parametrize("method", [*WITH_REPORTS, "local-reweighing", "global-reweighing"])
def test_a_site_alone_answers_as_it_does_among_all(method):
    values = {"rounds": 3} if method == "fcfl" else {"rounds": 3, "momentum": 0.5}
    cohort, setup = biased_rows([90, 70, 200]), setup_of(method, **values)
    tasks = {task.name: task for task in build_method(setup.settings).tasks}
    together, alone = (Clients(setup, c, c) for c in (cohort, cohort.select(np.array([1]))))
    for request in requests_of(method, cohort, **values):
        expected = tasks[request.task].answer(together, request)
        for name, value in tasks[request.task].answer(alone, request).items():
            np.testing.assert_allclose(value[0], expected[name][1], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("method", ["fedavg", *WITH_REPORTS])
def test_a_client_under_its_minimum_sends_only_counts(method):
    cohort, setup = biased_rows([90, 11, 200]), setup_of(method)
    task, request = build_method(setup.settings).tasks[0], requests_of(method, cohort, rounds=2)[-1]
    request = replace(request, task="train", values=requests_of(method, cohort, rounds=1)[0].values)
    fields = task.answer(Clients(setup, cohort, cohort, min_rows=12), request)
    for name, field in task.form(setup, request).items():
        assert field.is_count or (fields[name][0].any() and not fields[name][1].any())


@pytest.mark.parametrize("method", ["fcfl", "agnosticfair"])
def test_no_gradient_of_a_gap_rests_on_a_small_group(method):
    cohort, setup = biased_rows([60, 60, 60]), setup_of(method)
    cohort.counts[0] = [30, 27, 2, 1]
    task, request = build_method(setup.settings).tasks[0], requests_of(method, cohort, rounds=2)[-1]
    form = task.form(setup, request)
    (name,) = (name for name, field in form.items() if field.role is Role.BIAS_GRADIENT)
    before = task.answer(Clients(setup, cohort, cohort), request)[name]
    cohort.features.dense[57:60] += 1
    after = task.answer(Clients(setup, cohort, cohort), request)[name]
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize("method", ["multi-krum", "fltrust", "astral", *WITH_REPORTS])
def test_it_trains_an_mlp(method):
    values = {"rounds": 80} if method == "fcfl" else {"rounds": 3 if method == "astral" else 10}
    assert train(method, model="mlp", max_gap=0.5, **values).accuracy > 0.65
