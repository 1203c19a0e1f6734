"""Locks that a forked child does not find held by a thread that it lacks."""

import os
import threading
from contextlib import AbstractContextManager


class ProcessLock:
    """A reentrant lock for each process; use it as `with lock.here():`."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def here(self) -> AbstractContextManager[bool]:
        return self._locks.setdefault(os.getpid(), threading.RLock())
