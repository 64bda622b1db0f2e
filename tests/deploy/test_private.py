"""Differential privacy at deployed sites, under a policy with a budget."""

import msgspec
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from deploy.rehearsal import ADULT, MARKER, adult_tables
from msgspec.structs import replace

from fairhold.cli import deploy_site
from fairhold.deploy.documents import write_document
from fairhold.deploy.site.drill import Drill
from fairhold.errors import InputError, RunError
from fairhold.privacy.accounting import budget
from fairhold.schema.definition import Category, Quantity, Schema
from fairhold.storage import pack

pytest.importorskip("dp_accounting")


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return adult_tables(tmp_path_factory.mktemp("tables"), every=2)


@pytest.fixture
def bench(bench):
    policy = replace(bench.consortium.policy, privacy_epsilon=3.0)
    for name in bench.tables:
        write_document(bench.consortium.bundle_of(name) / "policy.toml", policy)
        bench.restart(name)
    return bench


def spent(bench, name="a"):
    return bench.sites[name][0].bundle.ledger.spent().epsilon(1e-5)


def sent(bench, name="a"):
    return list(bench.sites[name][0].bundle.journal.entries())


def test_a_run_spends_the_budget_and_the_next_is_refused(bench):
    attacker = max(bench.tables, key=lambda name: bench.tables[name].stat().st_size)
    bench.sites[attacker][0].drill = Drill("sign-flip")
    result = bench.train(privacy_epsilon=3).result
    assert [client.name for client in result.clients if client.excluded] == [attacker]
    assert result.accuracy > result.evaluation.majority_accuracy
    assert spent(bench) == pytest.approx(3)
    assert all(MARKER.encode() not in pack(entry.reply) for entry in sent(bench))

    for name in bench.tables:
        bench.restart(name)
    for file in (bench.consortium.folder / "run").iterdir():
        file.unlink()
    with pytest.raises(RunError, match="its privacy budget does not allow the run"):
        bench.train(privacy_epsilon=0.5)
    log = CliRunner().invoke(deploy_site.log, [str(bench.consortium.bundle_of("a"))])
    assert "spent ε = 3.00" in log.output


@pytest.mark.parametrize("agreed", [ADULT | {"privacy_epsilon": 3}])
def test_a_run_that_names_no_epsilon_leaves_room_for_three_more(bench):
    epsilon = bench.train(rounds=2).result.settings.privacy_epsilon
    assert f"This run spends ε = {epsilon} of" in bench.events[0]
    cost = bench.sites["a"][0].bundle.ledger.spent().cost
    assert cost == pytest.approx(budget(3, 1e-5).cost / 4, rel=0.02)


@pytest.mark.parametrize("replies", [8, 43])
def test_a_broken_run_resumes_within_its_budget(bench, replies):
    left = iter(range(replies))

    def stop(name, instruction, reply):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return reply

    bench.intercept = stop
    with pytest.raises(KeyboardInterrupt):
        bench.train(privacy_epsilon=3, rounds=8)
    bench.intercept = None
    for name in bench.tables:
        bench.restart(name)
    result = bench.train(privacy_epsilon=3, rounds=8).result
    assert not any(client.reason and "budget" in client.reason for client in result.clients)
    assert [entry.task for entry in sent(bench)].count("report") == 8
    assert spent(bench) == pytest.approx(3)


def test_a_declared_schema_needs_no_summary_and_cannot_probe_for_a_group(bench, tmp_path):
    schema = Schema(
        label="income",
        positive=">50K",
        sensitive=("sex",),
        combinations=(("Male",), ("Other",)),
        quantities=(Quantity("age", 40, 10), Quantity("race", date=True)),
        categories=(Category("patient", (f"{MARKER}-1",)),),
    )
    (tmp_path / "schema.json").write_bytes(msgspec.json.encode(schema))
    run = bench.train(privacy_epsilon=3, schema=str(tmp_path / "schema.json"), rounds=2)
    result, constant = run.result, not run.model.parameters[:-1].any()
    assert [entry.task for entry in sent(bench)] == [
        *("census", "report", "report", "histogram", "evaluation")
    ]
    assert not any(entry.reply.refusal for entry in sent(bench))
    men = sum((pl.read_csv(path)["sex"] == "Male").sum() for path in bench.tables.values())
    assert np.isclose(sum(client.rows for client in result.clients), 0.75 * men, rtol=0.05)
    assert result.bound == (0 if constant else 1)


@pytest.mark.parametrize(
    "slip",
    [{"momentum": 0.5}, {"options": {"typo.x": 1}}, {"population": "absent.csv"}, {"trust": "z"}],
    ids=str,
)
def test_a_slip_in_the_settings_spends_nothing(bench, slip):
    with pytest.raises(InputError):
        bench.train(privacy_epsilon=3, **slip)
    assert not sent(bench)


def test_a_preview_is_noisy_and_free(bench):
    arguments = [str(bench.consortium.bundle_of("a")), str(bench.tables["a"])]
    first, second = (CliRunner().invoke(deploy_site.preview, arguments) for _ in range(2))
    assert first.exit_code == 0 and first.output != second.output
    assert spent(bench) == 0
