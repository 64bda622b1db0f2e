"""A pytest plugin that makes each test draw the same numbers in every run, in any order.

Sites take their secrets and noise from the operating system, and fairhold has no way to seed them.
So this replaces that source, in the tests' process alone, and starts it afresh for each fixture and
each test. `--entropy N` gives other draws. Subprocesses keep the real source, so a test of one may
assert only what holds for every draw.
"""

import os
import random
import secrets
import sys
import zlib
from datetime import UTC, datetime
from types import SimpleNamespace

import hypothesis
import numpy as np
import pytest
from hypothesis.internal.conjecture import providers

from fairhold import provenance
from fairhold.privacy.gaussian import Gaussian

_entropy = random.Random()


def pytest_addoption(parser):
    parser.addoption("--entropy", type=int, default=0, help="Seed the sites' secrets and noise.")


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    assert Gaussian().entropy is os.urandom
    patch.setattr(Gaussian.__init__, "__defaults__", (_entropy.randbytes,))
    patch.setattr(secrets, "token_bytes", lambda size=None: _entropy.randbytes(size or 32))
    patch.setattr(secrets, "randbits", _entropy.getrandbits)

    began = datetime.now(UTC)  # results bear their date, and a run may pass midnight
    patch.setattr(provenance, "datetime", SimpleNamespace(now=lambda zone: began))

    hypothesis.settings.register_profile(
        "repeatable",
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
    )
    hypothesis.settings.load_profile("repeatable")
    # Even so, it would try the constants of whichever modules earlier tests happened to import.
    none = providers.Constants()
    patch.setattr(providers, "_get_local_constants", lambda: none)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    owner = request.node.name if request.scope == "function" else ""
    start_afresh(request.config, f"{fixturedef.argname} {owner}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    start_afresh(item.config, item.name)


def start_afresh(config, name):
    seed = zlib.crc32(f"{config.getoption('entropy')} {name}".encode())
    _entropy.seed(f"entropy {seed}")
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
