"""Ctrl-C and other signals, while the main thread is inside the library.

Python runs a signal's handler at the next bytecode, which may be the very first of a callback, where no
`try` covers it.
"""

import _thread
import atexit
import contextlib
import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType, MethodType, TracebackType
from typing import Any

from ._abi import SIGNAL_FAILURE, Owner, lib, raise_overlooked_interrupt, report_callback_failure


def _verdicts() -> Iterator[bool]:
    """Whether a wait may go on. Unlike a function, a generator is entered inside its `try`."""
    failure = None
    while True:
        try:
            if failure is not None:
                report_callback_failure(SIGNAL_FAILURE, failure)
                failure = None
                yield False
            while True:
                raise_overlooked_interrupt()
                yield True
        except GeneratorExit:
            return
        except BaseException as error:
            failure = error


_started_verdicts = _verdicts()
next(_started_verdicts)  # its first entry is outside the `try`, and a signal there would end it for good
_check = ctypes.CFUNCTYPE(ctypes.c_int)(itertools.chain(_started_verdicts, itertools.repeat(True)).__next__)


def _watch_this_thread() -> None:
    lib.MXSetInterruptCheck(_check)


class _Redelivery:
    """Interrupts the main thread when it is freed, without running bytecode that would take the interrupt."""

    __del__ = staticmethod(_thread.interrupt_main)


def _runs_for_us(frame: FrameType | None) -> bool:
    """Whether `frame` or one of its callers belongs to this package."""
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
    return frame is not None


def _free_local_variables(traceback: TracebackType | None) -> None:
    while traceback is not None:
        with contextlib.suppress(RuntimeError):  # the frame still runs
            traceback.tb_frame.clear()
        traceback = traceback.tb_next


def _redeliver_interrupts(lost: Any, former_hook: Any = sys.unraisablehook) -> Any:
    """Python drops what a callback or a finalizer raises. A Ctrl-C that lands in our work is sent again."""
    traceback = lost.exc_traceback
    if lost.exc_type is KeyboardInterrupt and traceback is not None and _runs_for_us(traceback.tb_frame):
        # Afterwards, their finalizers would take the interrupt and drop it again.
        _free_local_variables(traceback)
        return _Redelivery()
    # An interrupt came before an object had its handle.
    owner = lost.object.__self__ if isinstance(lost.object, MethodType) else None
    if isinstance(owner, Owner) and not hasattr(owner, "handle"):
        return None
    return former_hook(lost)


def install() -> None:
    if threading.current_thread() is threading.main_thread():
        _watch_this_thread()
    os.register_at_fork(after_in_child=_watch_this_thread)
    atexit.register(lib.MXSetInterruptCheck, None)
    sys.unraisablehook = _redeliver_interrupts
