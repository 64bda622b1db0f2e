"""Files that an earlier release wrote still open, and damaged ones are refused.

The model, the result and the schema are opened beside their own tests.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clinics import patients, sites_of

from fairhold import InputError
from fairhold.deploy.coordinator import run as coordinator
from fairhold.deploy.site.bundle import Bundle
from fairhold.experiments import runner
from fairhold.experiments.job import Record
from fairhold.federation import checkpoint
from fairhold.methods.stratified import Stratified
from fairhold.privacy.ledger import LEDGER_FILE, Ledger
from fairhold.simulation import simulate
from fairhold.storage import load_record, pack, save_record, unpack

SAVED = Path(__file__).with_name("fixtures") / "version-1"
TOKEN = "0" * 32
RECORDS = {
    "checkpoint": ("checkpoint", checkpoint.VERSION, checkpoint.Snapshot),
    "sweep.record": (runner.FORMAT, runner.VERSION, Record),
    "checkpoint.plan": ("plan", coordinator.VERSION, coordinator.Outset),
}


def saved(name):
    return load_record(SAVED / name, *RECORDS[name])


def test_a_checkpoint():
    snapshot = saved("checkpoint")
    assert unpack(snapshot.state, Stratified.state_type).step == 3
    assert snapshot.ledger.rows.shape == (4, 4)


def resume(tmp_path, rows=400, excluded=None, **changes):
    """Carry on from the first release's checkpoint, with the rows that it was training on."""
    snapshot = saved("checkpoint")
    state = unpack(snapshot.state, dict) | {"excluded": excluded or {}}
    save_record(tmp_path / "checkpoint", "checkpoint", 1, replace(snapshot, state=pack(state)))
    sites = sites_of(patients(rows), **{"model": "logistic"} | changes)
    return simulate(sites.settings, sites=sites, checkpoint=tmp_path / "checkpoint")


def test_a_checkpoint_resumes_from_its_parameters_and_exclusions(tmp_path):
    began = unpack(saved("checkpoint").state, Stratified.state_type).parameters
    stopped = resume(tmp_path, rounds=4, max_gap=1).model.parameters
    np.testing.assert_allclose(stopped[:-1], began[:-1])

    result = resume(tmp_path, excluded={2: "It contradicted itself."}).result
    assert [client.excluded for client in result.clients] == [False, False, True, False]
    assert result.accuracy > result.evaluation.majority_accuracy


@pytest.mark.parametrize("other", [{"rows": 500}, {"model": "additive"}])
def test_a_checkpoint_of_another_run_is_refused_with_the_old_defaults(other, tmp_path):
    with pytest.raises(InputError, match="--model logistic"):
        resume(tmp_path, **other)


def test_a_sweep_record():
    record = saved("sweep.record")
    assert (record.job.settings.method, len(record.result.clients)) == ("fedavg", 3)


def test_a_coordinators_plan():
    plan = saved("checkpoint.plan")
    assert (plan.run, plan.names[0], plan.schema.label) == (TOKEN, "east", "ill")


def test_a_sites_documents_log_and_ledger():
    site = Bundle(SAVED / "site")
    assert (site.membership.name, site.policy.label) == ("east", "ill")
    assert site.journal.undertaking(TOKEN).terms.tolerate == 1
    (entry,) = site.journal.entries()
    assert entry.reply.fields["rows"].tolist() == [[1, 2, 3, 4]]
    account = Ledger(site.folder / LEDGER_FILE).accounts()[TOKEN]
    assert account.plan.whole.epsilon(1e-5) == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_that_is_cut_or_changed_anywhere_is_refused(name, tmp_path):
    whole = (SAVED / name).read_bytes()
    for place in [*range(120), *range(120, len(whole), 97)]:
        changed = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], changed):
            (tmp_path / name).write_bytes(damaged)
            with pytest.raises(InputError):
                load_record(tmp_path / name, *RECORDS[name])
