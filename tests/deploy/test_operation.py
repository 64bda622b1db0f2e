"""What the operator and the sites are told, and what a site is left with."""

import json
import socket
import ssl
import threading

import numpy as np
import polars as pl
import pytest
from flwr.proto.control_pb2 import ListRunsRequest
from flwr.supercore.control import ControlHttpClient

from fairhold.deploy import protocol
from fairhold.deploy.transport import proxy
from fairhold.deploy.transport.connection import connect
from fairhold.errors import InputError, RunError
from fairhold.settings import MIN_ROWS
from fairhold.trained import TrainedModel


def test_each_site_is_left_with_the_model_and_its_own_figures(bench):
    run = bench.train(rounds=3)
    for site, _ in bench.sites.values():
        (folder,) = (site.bundle.folder / "runs").iterdir()
        assert TrainedModel.load(folder).sha256 == run.model.sha256
        rows = site._disclosure.guard.split(site._disclosure.sites)
        own = rows.table.filter(rows.held_out)
        # The secret split can leave a few women with a high income, who are published as low.
        few = own.select(pl.len().over("sex", "income") < MIN_ROWS).to_series().to_numpy()
        right = (run.model.predict(own) == own["income"].to_numpy()) != few
        report = json.loads((folder / "report.json").read_text())
        others = [f'"{name}"' for name in bench.sites if name != site.table.site]
        top = (folder / "report.html").read_text().partition('<section class="verdict')[0]
        assert f"rows together, is {run.result.verdict}" in top
        assert f"held-out rows of {site.table.site} alone" in top
        assert not any(name in (folder / "report.json").read_text() for name in others)
        assert (report["accuracy"]["count"], report["accuracy"]["rows"]) == (right.sum(), len(own))
        assert any("can be off by those few" in note for note in report["notes"]) == few.any()


def test_the_log_keeps_each_question(bench):
    run = bench.train(rounds=3)
    *_, last = bench.sites["a"][0].bundle.journal.entries()
    assert last.request.task == "evaluation"
    assert np.array_equal(last.request.parameters, run.model.parameters)


def test_a_late_site_is_named_and_then_told_why_it_is_out(bench):
    del bench.sites["e"]

    def arrive(name, instruction, reply):
        if "e" not in bench.sites and any("sent report" in each for each in bench.events):
            bench.restart("e")
            bench.now += 1
        return reply

    bench.intercept = arrive
    bench.train(rounds=4)
    assert sum("more for e (not connected)." in each for each in bench.events) == 1
    told = [each for each in bench.events if "goes on without this site" in each]
    assert len(told) == 1 and "did not answer within 60 s" in told[0]
    assert any("this site was left out of the model" in each for each in bench.events)


def test_both_ends_are_told_of_another_version(bench, monkeypatch):
    def older(answer):
        def answer_as_older(sealed):
            with monkeypatch.context() as patch:
                patch.setattr(protocol, "FAIRHOLD", "0.0.9")
                return answer(sealed)

        return answer_as_older

    for site, _ in bench.sites.values():
        site.answer = older(site.answer)
    with pytest.raises(RunError, match=r"its reply came from fairhold 0\.0\.9, not"):
        bench.train()
    assert bench.now < 1
    assert bench.events[0].endswith(f"came from fairhold {protocol.FAIRHOLD}, not 0.0.9.")


def test_an_old_nginx_is_refused(tmp_path, monkeypatch):
    program = tmp_path / "nginx"
    program.write_text("#!/bin/sh\necho 'nginx version: nginx/1.18.0 (Ubuntu)' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"nginx 1\.18\.0, and the coordinator needs 1\.19\.5"):
        proxy.find_nginx()


def test_a_call_survives_dropped_connections(bench):
    folder, tls = bench.consortium.folder, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")
    responses = [b"", b"", b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"]

    def serve(listener):
        while responses:
            with tls.wrap_socket(listener.accept()[0], server_side=True) as line:
                line.recv(65536)
                line.sendall(responses.pop(0))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with connect(ControlHttpClient, address, bench.consortium.authority) as client:
            assert not client.ListRuns(ListRunsRequest()).run_dict
    assert not responses
