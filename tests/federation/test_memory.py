import pytest

from fairhold.errors import InputError
from fairhold.federation import memory
from fairhold.federation.local import LocalRuntime
from fairhold.settings import Settings
from fairhold.simulation import simulate


@pytest.mark.parametrize(
    ("method", "megabytes", "answered"), [("stratified", 4, {"census"}), ("median", 0.2, set())]
)
def test_a_run_that_cannot_fit_is_refused_before_it_trains(
    monkeypatch, method, megabytes, answered
):
    asked, exchange = set(), LocalRuntime.exchange

    def watched(runtime, task, *arguments):
        asked.add(task.name)
        return exchange(runtime, task, *arguments)

    monkeypatch.setattr(LocalRuntime, "exchange", watched)
    monkeypatch.setattr(memory, "installed", lambda: megabytes * 1e6)
    with pytest.raises(InputError, match=r"50 clients, 4 strata and .* parameters need"):
        simulate(Settings(data=("adult",), method=method, clients=50))
    assert asked == answered
