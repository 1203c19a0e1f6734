import os
from pathlib import Path

import pytest
from hypothesis import settings

from commands import Command
from peer import Peer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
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
        pytest.skip("MX_TEST_MODELS does not name a folder of models")
    return Path(folder)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """The `mx` command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
