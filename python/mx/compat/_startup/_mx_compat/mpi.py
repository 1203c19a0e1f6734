"""Keeps a second MPI library out of a process whose store has joined a job."""

import os
import sys
from typing import Any


class _SecondMpiGuard:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name == "mpi4py.MPI":
            raise ImportError(
                "a distributed KVStore has started MPI, and a process can join a job only once. Build mpi4py "
                "against libmpi_abi.so.1, and import mpi4py.MPI before creating the store"
            )


def guard_mpi(store_type: str) -> None:
    """After a distributed store has joined a job, mpi4py would start another MPI library in it, and hang."""
    is_launched = any(name.startswith(("PMI_", "PMIX_")) for name in os.environ)
    if store_type.startswith("dist") and is_launched and _SecondMpiGuard not in sys.meta_path:
        sys.meta_path.insert(0, _SecondMpiGuard)
