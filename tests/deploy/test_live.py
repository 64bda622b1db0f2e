"""Real processes on loopback. Four sites stay up, and each test brings its own fifth."""

import json
import shutil
import ssl

import httpx
import numpy as np
import pytest
from deploy.rehearsal import EXACT, MARKER, Rehearsal, adult_tables, distance, wait_until
from msgspec.structs import replace

from fairhold.auditing.local import audit
from fairhold.deploy import credentials
from fairhold.deploy.coordinator.consortium import Consortium
from fairhold.deploy.protocol import Heading, Instruction, Reply, Terms, seal, unseal
from fairhold.deploy.site.answering import Site
from fairhold.deploy.site.table import Table
from fairhold.deploy.transport.grid import open_grid
from fairhold.deploy.transport.parcels import wrap
from fairhold.deploy.transport.proxy import find_nginx
from fairhold.deploy.transport.supernode import fleet_client, session
from fairhold.errors import InputError
from fairhold.outputs import RUN_FILES
from fairhold.settings import Settings
from fairhold.simulation import draw_attackers

pytestmark = pytest.mark.xdist_group("deployment")

ATTACKER = "abcde"[draw_attackers(Settings(attack="sign-flip"), 5).argmax()]
HONEST = [name for name in "abcde" if name != ATTACKER]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    try:
        find_nginx()
    except InputError:
        pytest.skip("nginx is not installed")
    folder = tmp_path_factory.mktemp("live")
    with Rehearsal(folder, adult_tables(folder / "tables", every=4), EXACT) as rehearsal:
        rehearsal.serve("--max-reply=1")
        rehearsal.join(*HONEST)
        yield rehearsal


def record_of(result, name):
    return next(client for client in result.clients if client.name == name)


class Rogue(Site):
    """The fifth site, which passes each reply through `tamper` before it signs."""

    def __init__(self, live, tamper):
        bundle = live.bundle(ATTACKER)
        super().__init__(bundle, Table(live.tables[ATTACKER], ATTACKER, bundle.policy), print)
        self.tamper = tamper

    def answer(self, sealed):
        reply = unseal(super().answer(sealed), Reply, self.bundle.key.public_key())
        forged = self.tamper(reply)
        return seal(forged, self.bundle.key) if isinstance(forged, Reply) else forged


def test_five_sites_give_the_simulations_model_and_leak_no_marker(live):
    live.join(ATTACKER, attack="sign-flip")
    result, parameters = live.train("attacked")
    assert live.sites[ATTACKER].stop() == 0

    simulated = live.simulate(attack="sign-flip", attackers=1)
    assert distance(parameters, simulated) < 1e-5
    assert [client.name for client in result.clients if client.excluded] == [ATTACKER]
    assert (result.rounds, result.bound) == (simulated.result.rounds, simulated.result.bound)
    assert result.accuracy == simulated.result.accuracy
    assert sorted(path.name for path in (live.root / "attacked").iterdir()) == sorted(RUN_FILES)
    assert live.files_with("Prof-specialty")  # so the search does see into messages
    assert not live.files_with(MARKER)


def test_an_audit_at_the_sites_is_that_of_their_files(live):
    live.join(ATTACKER)
    live.train("audited", rounds=3, protect=True)
    arguments = live.folder, live.root / "audited", "--out", live.root / "audit.json"
    auditing = live.start("audit", *arguments)
    assert auditing.finish() == 0, auditing.output
    live.sites[ATTACKER].wait_for("a report on this site's held-out rows").stop()
    found = json.loads((live.root / "audit.json").read_text())
    expected = audit(live.root / "audited", live.tables)
    assert (found["gaps"], found["bound"]) == (expected.gaps, expected.bound)


def test_a_run_survives_killing_a_site_and_then_the_coordinator(live):
    # With momentum, a site that forgot a round or did one twice would change the model.
    settings = {"method": "fairfed", "momentum": 0.5, "rounds": 14}
    stops, reached = [3, 8], set()

    def hold(reply):  # so that the run cannot outpace a test that is slow to kill
        reached.add(reply.heading.round)
        wait_until(lambda: reply.heading.round not in stops)
        return reply

    with live.stand_in(ATTACKER, Rogue(live, hold)):
        training = live.start_training("killed", **settings)
        wait_until(lambda: 3 in reached)
        live.sites[HONEST[0]].kill()
        live.join(HONEST[0])
        stops.remove(3)
        wait_until(lambda: 8 in reached)
        training.kill()
        stops.remove(8)
    live.coordinator.kill()
    assert not (live.root / "killed" / "result.json").exists()

    live.serve("--max-reply=1")
    live.join(ATTACKER)
    result, parameters = live.train("killed", **settings)
    live.sites[ATTACKER].stop()
    assert "Resuming" in live.processes[-1].output
    unbroken = live.simulate(**settings)
    assert distance(parameters, unbroken) < 1e-5
    assert [each.reason for each in result.clients] == [e.reason for e in unbroken.result.clients]


def test_a_reply_that_is_malformed_huge_or_under_another_name_is_refused(live):
    def with_update(reply, update):
        return replace(reply, fields=reply.fields | {"update": update})

    def as_another(reply):
        poisoned = with_update(reply, reply.fields["update"] + 1e6)
        return replace(poisoned, heading=replace(reply.heading, site=HONEST[0]))

    faults = {
        3: lambda reply: with_update(reply, np.full(3, 1e6)),
        4: lambda reply: b"\xc1 no message at all",
        5: as_another,
        6: lambda reply: with_update(reply, np.zeros(200_000)),
    }

    def tamper(reply):
        return faults.get(reply.heading.round, lambda reply: reply)(reply)

    with live.stand_in(ATTACKER, Rogue(live, tamper)):
        result, parameters = live.train("malformed", method="fedavg", rounds=5)
    assert np.abs(parameters).max() < 10  # fedavg has no defence against what gets through
    assert "larger than the coordinator accepts" in record_of(result, ATTACKER).reason
    assert not any(record_of(result, name).reason for name in HONEST)


def test_a_site_that_never_connects_is_left_out_after_the_deadline(live):
    for name in HONEST:  # so that none spends the short deadline on reconnecting or compiling
        wait_until(lambda name=name: f"{name} is connected" in live.coordinator.output)
    live.simulate(method="fedavg", rounds=1)
    training = live.start_training("silent", method="fedavg", rounds=2, deadline=20)
    assert training.finish() == 0, training.output
    assert training.output.count("Going on without") == 1
    assert f"Never enrolled, so in neither the model nor the bound: {ATTACKER}" in training.output


def test_a_run_that_the_sites_refuse_fails(live):
    with live.stand_in(ATTACKER, Rogue(live, lambda reply: reply)):
        training = live.start_training("refused", sensitive="patient")
        assert training.finish() == 1
    assert training.output.count("its policy does not allow those sensitive attributes") == 5
    assert not (live.root / "refused" / "result.json").exists()


def test_a_stranger_and_a_site_with_the_wrong_authority_are_refused(live, tmp_path):
    stranger, misled = (
        shutil.copytree(live.bundle(ATTACKER).folder, tmp_path / name) for name in "xy"
    )
    (stranger / "site.key").write_bytes(credentials.private_bytes(credentials.new_key()))
    (misled / "ca.pem").write_bytes(credentials.issue_certificates("127.0.0.1").authority)
    joins = [live.start("join", each, live.tables[ATTACKER]) for each in (stranger, misled)]
    assert [join.finish() for join in joins] == [1, 1]
    assert "its key is not enrolled" in joins[0].output
    assert "certificate does not match" in joins[1].output


@pytest.mark.parametrize(
    "path",
    [
        "/v1/control/register-node",
        "/v1/control/start-run",
        "/v1/runtime/acquire-task",
        "/v1/fleet/register-node",
        "/v1/fleet/get-fab",
        "/v1/fleet/%2e%2e/control/start-run",
        "/v1/fleet/pull-messages/..%2f..%2fcontrol/register-node",
    ],
)
def test_a_site_cannot_enrol_another_or_submit_a_run(live, path):
    trust = ssl.create_default_context(cafile=live.bundle(ATTACKER).authority)
    response = httpx.post(f"https://{live.address}{path}", verify=trust, trust_env=False)
    assert (response.status_code, "nginx" in response.text) == (403, True)


def test_a_site_cannot_instruct_another(live):
    from flwr.common.constant import SUPERLINK_NODE_ID
    from flwr.proto.fleet_pb2 import PushMessagesRequest

    victim, rogue = HONEST[0], live.bundle(ATTACKER)
    heading = Heading("f" * 32, 0, victim, "f" * 32)
    forged = seal(Instruction(heading, Terms(rogue.policy.fill(Settings()), 1), None), rogue.key)
    with (
        open_grid(Consortium(live.folder)) as grid,
        fleet_client(rogue) as client,
        session(rogue, client) as node,
    ):
        wait_until(lambda: victim in grid.online())
        # The SuperLink takes this for the coordinator's own instruction, and delivers it.
        message, tree = wrap(forged, grid.run_id, SUPERLINK_NODE_ID, grid.online()[victim].node_id)
        client.PushMessages(
            PushMessagesRequest(node=node, messages_list=[message], message_object_trees=[tree])
        )
        live.sites[victim].wait_for("Ignored an instruction that did not bear")
    assert not (live.bundle(victim).journal.folder / heading.run).exists()


def test_the_roster_can_change_while_the_coordinator_runs(live):
    consortium = Consortium(live.folder)
    latecomer = live.start("join", consortium.enrol("late"), live.tables[ATTACKER])
    latecomer.wait_for("Connected")
    consortium.remove("late")
    assert latecomer.finish() == 1
    assert "its key is not enrolled" in latecomer.output
