"""Ctrl-C and other signals, while the main thread is inside the library.

Python runs a signal's handler at the next bytecode, which may be the very first of a callback, where no
`try` covers it.
"""

import _thread
import atexit
import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from types import MethodType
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


_check = ctypes.CFUNCTYPE(ctypes.c_int)(itertools.chain(_verdicts(), itertools.repeat(True)).__next__)


def _watch_this_thread() -> None:
    lib.MXSetInterruptCheck(_check)


class _Redelivery:
    """Interrupts the main thread when it is freed, without running bytecode that would take the interrupt."""

    __del__ = staticmethod(_thread.interrupt_main)


def _redeliver_interrupts(lost: Any, former_hook: Any = sys.unraisablehook) -> Any:
    """Python drops what a callback or a finalizer raises. A Ctrl-C that lands in ours is sent again."""
    if lost.exc_type is KeyboardInterrupt and lost.exc_traceback is not None:
        module = lost.exc_traceback.tb_frame.f_globals.get("__name__", "")
        if module.startswith(f"{__package__}."):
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
