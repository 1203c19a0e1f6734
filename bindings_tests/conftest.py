import os

import pytest

from peer import Peer


@pytest.fixture(scope="session")
def reference_python():
    python = os.environ.get("MX_REFERENCE_PYTHON")
    if not python:
        pytest.skip("MX_REFERENCE_PYTHON does not name a Python with MXNet 1.9.1")
    return python


@pytest.fixture(scope="session")
def mxnet(reference_python):
    """Calls `function(mxnet, *arguments)` on MXNet 1.9.1."""
    peer = Peer(reference_python)
    yield peer
    peer.close()
