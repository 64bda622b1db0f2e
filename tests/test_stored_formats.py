"""Files that an earlier release wrote still open, and damaged ones are refused.

The model, the result and the schema are opened beside their own tests.
"""

from pathlib import Path

import pytest

from fairhold import InputError
from fairhold.deploy.coordinator import run as coordinator
from fairhold.deploy.site.bundle import Bundle
from fairhold.experiments import runner
from fairhold.experiments.job import Record
from fairhold.federation import checkpoint
from fairhold.methods.stratified import Stratified
from fairhold.privacy.ledger import LEDGER_FILE, Ledger
from fairhold.storage import load_record, unpack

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
