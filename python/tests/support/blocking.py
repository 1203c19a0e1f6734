"""For scripts that make the main thread wait for the engine, and act once it does."""

import ctypes
import os
import threading

from mx._abi import c_array, handles, lib

_callbacks = []  # they must outlive their tasks


def block(array):
    """Starts a task that holds the array, and returns the event that lets it end."""
    has_started, may_end = threading.Event(), threading.Event()
    _callbacks.append(ctypes.CFUNCTYPE(None)(lambda: has_started.set() or may_end.wait()))
    cpu = c_array(ctypes.c_int, [1, 0])
    lib.MXEnginePushSyncND(_callbacks[-1], None, None, cpu, None, 0, handles([array]), 1, None, 0, None)
    has_started.wait()
    return may_end


def alarm_once_asleep():
    """Has SIGALRM sent when the main thread next waits. A watching thread would make it wait for the GIL."""
    watch = "while grep -q '^State:.[RD]' /proc/$PPID/status; do :; done; kill -ALRM $PPID"
    os.posix_spawnp("sh", ["sh", "-c", watch], os.environ)
