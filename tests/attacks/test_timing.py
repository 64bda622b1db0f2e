"""On-off and late attacks."""

import numpy as np
import pytest
from attacks.staging import adversary_of, ask, clients_of, echo

from fairhold.federation.tasks import CENSUS, EVALUATION
from fairhold.methods.stratified.tasks import REPORT


def attacked_rounds(attack, count, **changes):
    adversary = adversary_of(clients_of(4, attack=attack, **changes), [0])
    parameters, attacked = np.zeros(adversary.clients.setup.model.size), []
    for number in range(1, count + 1):
        if ask(adversary, echo(np.ones((4, 2))), parameters)["vectors"][0, 0] < 0:
            attacked.append(number)
        ask(adversary, EVALUATION, parameters)  # exchanges with no vectors are not rounds
    return attacked


def test_on_off_starts_by_behaving():
    options = {"on-off.off": 2, "on-off.on": 1}
    assert attacked_rounds("on-off+sign-flip", 9, options=options) == [3, 6, 9]


def test_timings_gate_wherever_they_are_written_and_must_agree():
    options = {"late.after": 4, "on-off.off": 1, "on-off.on": 1}
    assert attacked_rounds("late+sign-flip+on-off", 9, options=options) == [6, 8]


@pytest.mark.parametrize(
    ("method", "rounds", "first"), [("fedavg", 10, 4), ("fcfl", 100, 31), ("stratified", 99, 9)]
)
def test_late_follows_the_length_of_the_run(method, rounds, first):
    attacked = attacked_rounds("late+sign-flip", rounds, method=method, rounds=rounds)
    assert attacked == list(range(first, rounds + 1))


def test_poisoned_rows_are_used_only_once_the_attack_starts():
    clients = clients_of(4, attack="late+label-flip", options={"late.after": 1})
    adversary, parameters = adversary_of(clients, [0]), np.zeros(clients.setup.model.size)
    assert np.array_equal(ask(adversary, CENSUS, parameters)["rows"], clients.cohort.counts)
    before, after = (ask(adversary, REPORT, parameters) for _ in range(2))
    # At zero, a row's gradient is ±x/2, so flipping its label moves it and turns it round.
    assert np.allclose(after["gradients"][0], -before["gradients"][0, [1, 0, 3, 2]])
    assert np.array_equal(after["gradients"][1:], before["gradients"][1:])
    assert np.array_equal(after["positives"], before["positives"])
