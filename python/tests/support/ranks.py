"""Runs a function on each rank of an MPI job on this machine.

The function is sent as source text: it may use `mx`, `np` and `os`, and nothing else from its module.
"""

import inspect
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from allowed_skips import NO_NAMESPACES

MPIEXEC = Path(sys.prefix, "bin", "mpiexec")
needs_mpi = pytest.mark.skipif(not MPIEXEC.exists(), reason="MPI is missing: pip install mpich")

# On one machine MPICH uses shared memory. These make it treat each rank as a machine, and use TCP.
_TCP_SETTINGS = {
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "MPIR_CVAR_NOLOCAL": "1",
}
_IN_OWN_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def launch(arguments, ranks=2, over_tcp=False, folder=None, **settings):
    """Runs Python with `arguments` on each rank. TCP stays inside a network namespace that has only `lo`."""
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *arguments]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "MX_KVSTORE_TIMEOUT": "60", **settings}
    environment["PATH"] = f"{MPIEXEC.parent}:{os.environ['PATH']}"
    if over_tcp:
        environment["PATH"] += ":/usr/sbin:/sbin"
        if not all(shutil.which(program, path=environment["PATH"]) for program in ("unshare", "ip")):
            pytest.skip("a network namespace needs the programs unshare and ip")
        if subprocess.run([*_IN_OWN_NETWORK, "true"], env=environment, capture_output=True).returncode:
            pytest.skip(NO_NAMESPACES)
        command[1:1] = ["-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-launcher", "fork"]
        command = [*_IN_OWN_NETWORK, *command]
        environment |= _TCP_SETTINGS
    # MPIEXEC_TIMEOUT ends the ranks too, which a timeout of Python's would leave running.
    environment["MPIEXEC_TIMEOUT"] = "240"
    return subprocess.run(
        command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def script_for(function, *arguments):
    source = textwrap.dedent(inspect.getsource(function))
    return ["-c", f"import os, numpy as np, mx\n{source}\n{function.__name__}(*{arguments!r})"]


def run(function, *arguments, **options):
    return launch(script_for(function, *arguments), **options)


def check(function, *arguments, **options):
    """Fails unless the function returns on all ranks."""
    result = run(function, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
