import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import mx
from allowed_skips import NO_MODELS
from commands import Command
from peer import Peer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mxnet():
    """Calls `function(mxnet, *arguments)` on MXNet 1.9.1."""
    python = os.environ.get("MX_REFERENCE_PYTHON")
    if not python:
        pytest.skip("MX_REFERENCE_PYTHON does not name a Python with MXNet 1.9.1")
    peer = Peer(python)
    yield peer
    peer.close()


@pytest.fixture(scope="session")
def models():
    """A folder of published models with a manifest.json."""
    folder = os.environ.get("MX_TEST_MODELS")
    if not folder:
        pytest.skip(NO_MODELS)
    return Path(folder)


@pytest.fixture
def set_threads():
    """Sets the size of the team, which decides how kernels cut their work and whether bands are formed."""

    def set_size(size):
        mx.nd.waitall()
        mx._abi.lib.MXSetNumOMPThreads(size)

    yield set_size
    set_size(int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0)))))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """The `mx` command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
