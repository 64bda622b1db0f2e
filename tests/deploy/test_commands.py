"""The commands that need no connection."""

import json
import stat

import pytest
from click.testing import CliRunner
from deploy.rehearsal import ADULT, MARKER, flags

from fairhold.cli import main
from fairhold.deploy import credentials
from fairhold.deploy.coordinator.consortium import Consortium, split_address
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.transport import proxy
from fairhold.errors import InputError


def deploy(*arguments, status=0):
    outcome = CliRunner().invoke(main, ["deploy", *map(str, arguments)], catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def init(folder, *arguments, status=0):
    return deploy("init", folder, "--address=localhost", *flags(ADULT), *arguments, status=status)


def test_a_site_may_bring_its_own_key_and_secrets_are_private(tmp_path):
    key = credentials.new_key().public_key()
    (tmp_path / "own.pub").write_bytes(credentials.public_bytes(key))
    init(tmp_path / "fed", "--site=a", f"--site=b={tmp_path / 'own.pub'}")
    consortium = Consortium(tmp_path / "fed")
    assert consortium.roster() == {
        "a": Bundle(consortium.bundle_of("a")).key.public_key(),
        "b": key,
    }
    assert not (consortium.bundle_of("b") / "site.key").exists()
    secrets = [consortium.folder, consortium.link_secret, *consortium.folder.rglob("*.key")]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in secrets)
    again = deploy("enrol", consortium.folder, "c", "--public-key", tmp_path / "own.pub", status=2)
    assert "same key as 'b'" in again


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--site=../a"], "cannot name a site"),
        (["--site=a", "--site=A"], "already a site"),
        (["--site=a", "--site=a"], "named twice"),
        (["--site=a=missing.pub"], "missing.pub"),
        ([f"--site=a={__file__}"], "not an ECDSA public key"),
        (["--address=https://example.org"], "HOST:PORT"),
        (["--address=example.org:99999"], "HOST:PORT"),
        (["--address=a;b"], "HOST:PORT"),
    ],
)
def test_bad_input_makes_nothing(tmp_path, arguments, cause):
    assert cause in init(tmp_path / "fed", *arguments, status=2)
    assert not (tmp_path / "fed").exists()


def test_keys_are_never_replaced(bench):
    assert "never replaced" in init(bench.consortium.folder, status=2)


def test_a_site_may_be_removed_while_the_roster_is_read(bench, monkeypatch):
    read, last = credentials.read_public_key, bench.consortium.folder / "sites" / "e.pub"

    def remove_and_read(path):
        last.unlink(missing_ok=True)
        return read(path)

    with monkeypatch.context() as patch:
        patch.setattr(credentials, "read_public_key", remove_and_read)
        assert list(bench.consortium.roster()) == list("abcd")
    last.write_text("damaged")
    with pytest.raises(InputError, match="not an ECDSA public key"):
        bench.consortium.roster()


def test_addresses():
    assert split_address("FL.example.org") == ("fl.example.org", 8443)
    assert split_address("[::1]:443") == ("::1", 443)


def test_a_missing_proxy_says_how_to_install_it(bench, monkeypatch):
    monkeypatch.setattr(proxy.shutil, "which", lambda name, path: None)
    assert "apt install nginx" in deploy("serve", bench.consortium.folder, status=2)


def test_training_fails_with_no_coordinator(tmp_path):
    init(tmp_path / "fed", "--site=a")
    output = deploy("train", tmp_path / "fed", "--out", tmp_path / "run", status=1)
    assert "fairhold deploy serve" in output


@pytest.mark.parametrize("line", ["min_rows = 4", "min_row = 10"])
def test_a_policy_below_the_floor_or_misspelt_is_refused(bench, line):
    policy = bench.consortium.bundle_of("a") / "policy.toml"
    policy.write_text(policy.read_text().replace("min_rows = 5", line))
    assert "min_row" in deploy("join", policy.parent, bench.tables["a"], status=2)


def test_the_preview_shows_what_the_log_then_holds(bench):
    bundle = bench.consortium.bundle_of("a")
    preview = deploy("preview", bundle, bench.tables["a"])
    assert "Never named or used: fnlwgt, split, patient." in preview
    assert "has sent nothing" in deploy("log", bundle)

    result = bench.train(rounds=2).result
    log = deploy("log", bundle, "--json")
    lines = [json.loads(line) for line in log.splitlines()]
    assert (
        len(lines)
        == result.rounds
        == deploy("log", bundle).count(lines[0]["sent"]["heading"]["run"][:8])
    )
    for line in lines[1:]:
        assert all(name in preview for name in [line["task"], *line["sent"]["fields"]])
    assert f"mean {lines[0]['sent']['summary']['columns'][0]['mean']}" in preview
    assert MARKER not in preview + log
