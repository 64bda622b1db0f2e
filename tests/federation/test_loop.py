import gc
import os
import signal
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from clinics import numbered, patients, sites_of
from msgspec.structs import replace

from fairhold.coordinator.training import coordinate, make_setup
from fairhold.data.encoding import encode_sites
from fairhold.data.summaries import summarise
from fairhold.errors import InputError, RunError
from fairhold.federation.messages import Clients
from fairhold.methods.stratified import method as stratified
from fairhold.schema.agreement import agree
from fairhold.simulation import simulate

FIVE_SITES = patients(sites=numbered(5))


@dataclass
class OneByOne:
    """Each client answers as a cohort of one, last first, unless it is silent."""

    sites: list
    silent: object

    def exchange(self, task, request, clients):
        replies = {}
        for client in clients[::-1].tolist():
            if self.silent(client, request):
                replies[client] = "it missed the deadline"
            else:
                answer = task.answer(self.sites[client], request)
                replies[client] = {name: np.asarray(value[0]) for name, value in answer.items()}
        return replies

    def memory(self):
        return {}


def one_by_one(sites, silent=lambda client, request: False):
    schema = agree(summarise(sites), sites.settings, 1)
    setup, cohorts = make_setup(sites.settings, schema), encode_sites(sites, schema)
    each = [
        Clients(setup, *(cohort.select(np.array([client])) for cohort in cohorts))
        for client in range(len(sites.names))
    ]
    return coordinate(setup.settings, setup, schema, OneByOne(each, silent), sites.names)


def interrupt_at(step):
    def progress(done, total):
        if done == step:
            os.kill(os.getpid(), signal.SIGINT)

    return progress


@pytest.mark.parametrize("method", ["stratified", "multi-krum", "fairfed"])
def test_cohorts_of_one_in_reverse_order_give_the_batched_model(method):
    sites = sites_of(FIVE_SITES, method=method)
    batched = simulate(sites.settings, sites=sites)
    np.testing.assert_allclose(
        one_by_one(sites).model.parameters, batched.model.parameters, atol=1e-9
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"attack": "label-flip"},
        {"certify": True},
        {"model": "mlp", "attack": "on-off"},
        {"method": "rffl", "attack": "gaussian"},
        {"method": "bucketing+rfa", "momentum": 0.5, "participation": 0.8, "attack": "mimic"},
    ],
    ids=str,
)
def test_ctrl_c_at_round_three_of_six_resumes_to_an_unbroken_run(settings, tmp_path):
    sites = sites_of(patients(sites=numbered(8)), rounds=6, **settings)
    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        simulate(sites.settings, sites=sites, checkpoint=checkpoint, progress=interrupt_at(3))

    steps = []
    resumed = simulate(
        sites.settings,
        sites=sites,
        checkpoint=checkpoint,
        progress=lambda done, _: steps.append(done),
    )
    unbroken = simulate(sites.settings, sites=sites)
    assert steps[0] == 4
    np.testing.assert_array_equal(resumed.model.parameters, unbroken.model.parameters)
    assert resumed.result == unbroken.result

    with pytest.raises(InputError, match="other settings or data"):
        simulate(replace(sites.settings, max_gap=0.2), sites=sites, checkpoint=checkpoint)


@pytest.mark.parametrize("rate", [1e14, 1e30])
def test_divergence_stops_says_why_and_keeps_a_finite_model(rate):
    sites = sites_of(FIVE_SITES, method="fedavg", learning_rate=rate)
    run = simulate(sites.settings, sites=sites)
    assert any("diverged at step 1" in note for note in run.result.notes)
    assert np.isfinite(run.model.parameters).all()


def test_a_client_that_falls_silent_takes_its_worst_predictions_in_the_bound():
    sites = sites_of(FIVE_SITES)
    result = one_by_one(sites, lambda client, request: client == 2 and request.round > 6).result
    assert "missed the deadline" in result.clients[2].reason
    assert any("worst predictions" in note for note in result.notes)
    assert result.bound > one_by_one(sites).result.bound + 0.15


def test_a_client_that_never_answers_is_named_and_left_out():
    result = one_by_one(sites_of(FIVE_SITES), lambda client, request: client == 2).result
    assert result.clients[2].excluded
    assert any("Never enrolled" in note and "site 002" in note for note in result.notes)


def test_a_client_that_misses_enrolment_enrols_late():
    def silent(client, request):
        return client == 2 and request.task == "enrol" and request.round < 3

    assert one_by_one(sites_of(FIVE_SITES), silent).result.clients[2].influence > 0.1


def test_too_many_silent_clients_stop_the_run():
    with pytest.raises(RunError, match="Only 2 of 5 clients"):
        one_by_one(sites_of(FIVE_SITES), lambda client, request: client > 1 and request.round > 4)


def test_memory_is_flat_over_200_rounds_of_100_clients(monkeypatch):
    monkeypatch.setattr(stratified, "_converged", lambda *_: False)
    sites = sites_of(patients(4000, sites=numbered(100)), rounds=200, model="logistic")
    held = {}

    def progress(done, total):
        if done == 150:
            tracemalloc.start()
        if done in (155, 199):
            gc.collect()  # when it would run by itself depends on earlier tests
        held[done] = tracemalloc.get_traced_memory()[0]

    try:
        simulate(sites.settings, sites=sites, progress=progress)
    finally:
        tracemalloc.stop()
    assert held[199] - held[155] < 44 * 2_000  # a line of history each round; a report is 60 kB


def test_a_client_cannot_outweigh_the_figures_with_made_up_held_out_rows(monkeypatch):
    exchange = OneByOne.exchange

    def inflating(runtime, task, request, clients):
        replies = exchange(runtime, task, request, clients)
        if task.name == "evaluation":
            replies[0]["held_out_rows"] *= 10**6
        return replies

    monkeypatch.setattr(OneByOne, "exchange", inflating)
    result = one_by_one(sites_of(FIVE_SITES)).result
    assert result.evaluation.accuracy.rows < len(FIVE_SITES)
    assert any(note.endswith(f"gives: {result.clients[0].name}.") for note in result.notes)
