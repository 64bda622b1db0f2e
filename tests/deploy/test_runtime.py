"""The coordinator against faulty sites, with no network and no real clock."""

import numpy as np
import pytest
from deploy.rehearsal import EXACT, distance
from msgspec.structs import replace

from fairhold.deploy.protocol import Reply, seal, unseal
from fairhold.errors import InputError, RunError
from fairhold.settings import parse_settings
from fairhold.simulation import simulate


@pytest.fixture
def agreed():
    return EXACT


class Killed(BaseException):
    pass


def simulated(bench, **settings):
    data = [str(path) for path in bench.tables.values()]
    return simulate(parse_settings(EXACT | settings | {"data": data}))


def tamper_with(bench, liar, change):
    """Pass one site's replies through `change`, and sign what it returns with that site's key."""

    def intercept(name, instruction, sealed):
        if name != liar:
            return sealed
        key = bench.sites[name][0].bundle.key
        changed = change(unseal(sealed, Reply, key.public_key()))
        return seal(changed, key) if isinstance(changed, Reply) else changed

    bench.intercept = intercept


def in_round(number, change):
    return lambda reply: change(reply) if reply.heading.round == number else reply


def with_fields(**fields):
    return lambda reply: replace(reply, fields=reply.fields | fields)


def with_heading(**fields):
    return lambda reply: replace(reply, heading=replace(reply.heading, **fields))


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "fcfl", "rounds": 4},
        {"method": "multi-krum", "rounds": 3, "model": "mlp"},
        {"method": "fedavg", "rounds": 4, "participation": 0.6, "momentum": 0.5},
    ],
    ids=lambda settings: settings["method"],
)
def test_a_deployed_method_gives_the_simulations_model(bench, settings):
    run, expected = bench.train(**settings), simulated(bench, **settings)
    assert distance(run.model.parameters, expected) < 1e-5
    assert run.result.rounds == expected.result.rounds
    assert run.model.schema == expected.model.schema


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (with_fields(update=np.zeros(3)), "had the shape (3,)"),
        (with_fields(update="text"), "was malformed"),
        (with_fields(extra=np.zeros(1)), "was not asked for"),
        (lambda reply: replace(reply, fields=None), "lacked"),
        (lambda reply: b"\x91" * 100_000, "was malformed"),
        (with_heading(site="a"), "signed for another"),
        (with_heading(round=2), "signed for another"),
        (with_heading(run="0" * 32), "signed for another"),
    ],
)
def test_a_bad_reply_is_left_out_with_its_reason(bench, change, reason):
    tamper_with(bench, "e", in_round(3, change))
    clients = bench.train(method="fedavg", rounds=2).result.clients
    assert [reason in (client.reason or "") for client in clients] == [False] * 4 + [True]


def test_a_reply_under_another_sites_name_is_not_believed(bench):
    def forge(reply):
        return seal(reply, bench.sites["e"][0].bundle.key)

    tamper_with(bench, "a", in_round(3, forge))
    result = bench.train(method="fedavg", rounds=2).result
    assert "did not bear its sender's signature" in result.clients[0].reason


@pytest.mark.parametrize(("count", "refused"), [(1e12, False), (-900, True), (np.nan, True)])
def test_a_false_count_gives_no_hold_on_a_robust_method(bench, count, refused):
    def lie(reply):
        fields = reply.fields or {}
        false = {"rows": count, "update": 1e3}
        lies = {name: np.full_like(fields[name], false[name]) for name in false.keys() & fields}
        return with_fields(**lies)(reply) if lies else reply

    tamper_with(bench, "e", lie)
    run = bench.train(method="rfa", rounds=3)
    assert np.abs(run.model.parameters).max() < 10
    assert ("its 'rows' was" in (run.result.clients[-1].reason or "")) == refused


def test_a_silent_site_costs_one_deadline_and_cannot_make_the_bound_untrue(bench):
    tamper_with(bench, "e", lambda reply: reply if reply.heading.round < 3 else None)
    run = bench.train(method="fedavg", rounds=5)
    assert 60 < bench.now < 120
    assert "did not answer within 60 s" in run.result.clients[-1].reason

    rows = np.zeros((2, 2))  # by sex: all rows, and those predicted positive
    for site, _ in bench.sites.values():
        cohort = site._work.clients.cohort
        positive = run.model.model.logits(run.model.parameters, cohort.features) >= 0
        rows += [np.bincount(cohort.stratum // 2, each, 2) for each in (None, positive)]
    assert np.ptp(rows[1] / rows[0]) <= run.result.bound


def test_too_few_sites_end_the_run(bench):
    for name in "cde":
        del bench.sites[name]
    with pytest.raises(RunError, match="Only 2 of 5 sites can take part, and tolerating 1 takes 3"):
        bench.train()


def test_a_site_that_returns_after_its_deadline_takes_part_again(bench):
    def intercept(name, instruction, sealed):
        if name == "a" and bench.now > 60 and not any("returned" in e for e in bench.events):
            bench.restart("e")
            bench.now += 1
        return None if name == "e" and 0.05 < bench.now < 60 else sealed

    bench.intercept = intercept
    result = bench.train(method="fedavg", rounds=6).result
    assert "e has returned." in bench.events
    assert result.clients[-1].influence > 0
    assert not any("No usable last counts" in note for note in result.notes)


@pytest.mark.parametrize("method", ["stratified", "fedavg"])
def test_a_killed_coordinator_and_restarted_sites_give_the_unbroken_model(bench, method):
    def kill(reply):
        raise Killed

    settings = {"method": method, "rounds": 6} | ({"momentum": 0.5} if method == "fedavg" else {})
    tamper_with(bench, "c", in_round(5, kill))  # three sites have answered this round already
    with pytest.raises(Killed):
        bench.train(**settings)
    bench.intercept = None
    journal = bench.restart("a").bundle.journal
    with pytest.raises(InputError, match="unfinished run with other settings"):
        bench.train(**settings | {"rounds": 7})

    run = bench.train(**settings)
    assert distance(run.model.parameters, simulated(bench, **settings)) < 1e-5
    assert [entry.reply.heading.round for entry in journal.entries()] == [*range(run.result.rounds)]


@pytest.mark.parametrize("method", ["oracle", "fltrust"])
def test_a_method_that_only_a_simulation_can_run_is_refused(bench, method):
    with pytest.raises(InputError, match=method):
        bench.train(method=method)
