"""The site keeps to the schedule and to its budget, whatever it is asked."""

from dataclasses import replace

import numpy as np
import pytest
from clinics import patients
from privacy.lone_site import ask, clients_of, curator_for, exact_schema, sites_of

from fairhold.errors import InputError
from fairhold.federation.messages import Request, Task
from fairhold.privacy.accounting import budget
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.ledger import Ledger, OverBudget
from fairhold.storage import pack

TABLE = patients(400)


@pytest.fixture(scope="module")
def clients():
    return clients_of(sites_of(TABLE), exact_schema(TABLE))


@pytest.fixture
def start(tmp_path):
    """A curator in a new process, at a site whose policy allows ε = 3 in all."""

    def start(run="a", **changes):
        ledger = Ledger(tmp_path / "ledger", 3, 1e-5)
        return replace(curator_for(Gaussian(), **changes), ledger=ledger, run=run)

    return start


def test_rounds_are_counted_across_restarts(start, clients):
    ask(start(rounds=3), clients, "census")
    for value in range(3):
        ask(start(rounds=3), clients, "report", value)
    with pytest.raises(OverBudget, match="no further report"):
        ask(start(rounds=3), clients, "report", 3)
    with pytest.raises(OverBudget, match="differ from those that it began with"):
        ask(start(rounds=4), clients, "report", 3)


def test_a_repeated_question_gets_the_same_answer_for_nothing(start, clients):
    for task, again in (("census", 2), ("histogram", 1), ("report", 1), ("evaluation", 1)):
        first, spent = ask(start(), clients, task, 1), start().ledger.spent()
        assert pack(ask(start(), clients, task, again)) == pack(first)
        assert start().ledger.spent() == spent
    with pytest.raises(OverBudget, match="no further evaluation"):
        ask(start(), clients, "evaluation", 2)


def test_another_threshold_is_another_question(start, clients):
    ask(start(rounds=1), clients, "census")
    ask(start(rounds=1), clients, "report")
    with pytest.raises(OverBudget, match="no further report"):
        ask(start(rounds=1), clients, "report", threshold=1.0)


def test_a_task_cannot_send_a_field_twice_or_one_that_it_has_no_share_for(clients):
    for names in (["a", "a"], ["b"]):

        def answer(clients, request, names=names):
            count, everyone = clients.release.count, np.ones(len(clients.cohort.features))
            return {name: count(clients, clients.cohort, request, name, everyone) for name in names}

        task = Task("own", None, answer, {"a": 1.0})
        request = Request("own", 0, np.zeros(1), np.empty(0), {})
        with pytest.raises(OverBudget, match="no further"):
            replace(curator_for(), tasks=(task,)).respond(task, clients, request)


def test_the_order_of_the_schedule_holds(start, clients):
    with pytest.raises(OverBudget, match="census before"):
        ask(start(), clients, "report")
    with pytest.raises(OverBudget, match="has begun"):
        start().summarise(sites_of(TABLE))


def test_runs_share_one_budget(start, clients):
    for run in "ab":  # costs add, so two runs at ε = 2 come to less than 3
        ask(start(run, privacy_epsilon=2.0), clients, "census")
        ask(start(run, privacy_epsilon=2.0), clients, "evaluation")
    assert 2.9 < start().ledger.spent().epsilon(1e-5) < 3
    with pytest.raises(OverBudget, match="than is left"):
        ask(start("c", privacy_epsilon=1.0), clients, "census")


def test_runs_that_take_turns_cannot_both_count_on_what_is_left(start, clients):
    curators = [start(run, privacy_epsilon=2.8) for run in "ab"]
    for curator in curators:
        ask(curator, clients, "census")
    with pytest.raises(OverBudget):
        for value in range(20):
            for curator in curators:
                ask(curator, clients, "report", value)
    assert budget(3, 1e-5).covers(start().ledger.spent())


def test_an_abandoned_run_costs_only_what_it_released(start, clients):
    start("a").summarise(sites_of(TABLE))
    with pytest.raises(OverBudget, match=r"room for a run at ε = 2\.7"):
        ask(start("b"), clients, "census")
    assert ask(start("c", privacy_epsilon=2.7), clients, "census")["rows"].shape == (1, 4)


def test_a_damaged_ledger_is_not_taken_for_an_empty_one(start, clients, tmp_path):
    ask(start(), clients, "census")
    (tmp_path / "ledger").write_bytes((tmp_path / "ledger").read_bytes()[:-3])
    with pytest.raises(InputError, match="cut short or edited"):
        ask(start("b"), clients, "census")


def test_the_held_out_rows_are_a_secret_of_each_run(start):
    sites = sites_of(TABLE)
    first, restarted, other = (start(run).split(sites).held_out for run in "aab")
    longer = start("a").split(sites_of(patients(401))).held_out
    assert np.array_equal(first, restarted) and np.array_equal(first, longer[:-1])
    assert not np.array_equal(first, other)
    assert first.mean() == pytest.approx(0.25, abs=0.12)


def test_a_site_with_no_usable_row_answers_like_any_other():
    schema = exact_schema(patients(400, groups=("A", "B")))
    clients, curator = clients_of(sites_of(TABLE), schema), curator_for()
    assert not clients.cohort.counts.any()
    for task in ("census", "report", "histogram", "evaluation"):
        assert all(np.isfinite(each).all() for each in ask(curator, clients, task).values())
