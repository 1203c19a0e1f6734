"""Keeps a RecordIO writer that has not finished from replacing an old file, in `mx` and in MXNet's package.

`library` is either package's handle of libmx. An owner's `_open_writer` is its writer's handle, or false.
"""

from __future__ import annotations

import contextlib
import ctypes
import dis
import os
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any


def is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return error is not None and not isinstance(error, GeneratorExit)


def _is_leaving_handler(frame: FrameType) -> bool:
    """What is freed then was kept by a traceback, in a function that the exception has cut short.

    Python has forgotten the exception by that time, so only the running instruction shows it.
    """
    instructions = [each for each in dis.get_instructions(frame.f_code) if each.opname != "EXTENDED_ARG"]
    running = sum(each.offset <= frame.f_lasti for each in instructions) - 1
    if instructions[running].opname == "POP_EXCEPT":
        return True
    # After that instruction, `except ... as error` has `error = None; del error`.
    around = [each.opname.partition("_")[0] for each in instructions[running - 2 : running + 2]]
    return around == ["POP", "LOAD", "STORE", "DELETE"] and instructions[running - 2].opname == "POP_EXCEPT"


def finalizer(library: Any, free: Callable[[Any], object]) -> Callable[[Any], None]:
    """A `__del__` that calls `free`, once the library knows of a failure."""
    # The module's names may be gone when the program ends.
    frame_at, thread_id, process_id = sys._getframe, threading.get_native_id, os.getpid

    def finalize(owner: Any) -> None:
        if getattr(owner, "_open_writer", None):
            caller = frame_at().f_back
            if caller is None and thread_id() == process_id():
                return  # no code of the program is left, and the library goes by the exit status
            if caller is not None and _is_leaving_handler(caller):
                library.MXRecordIOWriterClose(owner._open_writer, False)
        free(owner)

    return finalize


def end_with_worker(library: Any, owner: Any, path: bytes) -> None:
    """The workers of `multiprocessing` end without freeing their objects or running exit handlers."""
    processes = sys.modules.get("multiprocessing.util")
    if processes and sys.modules["multiprocessing"].parent_process():
        arguments = (library, weakref.ref(owner), os.path.abspath(path))
        processes.Finalize(owner, _end, arguments, exitpriority=0)


def _end(library: Any, reference: weakref.ref[Any], path: bytes) -> None:
    owner, reader = reference(), ctypes.c_void_p()
    if owner is None or not owner._open_writer:
        return
    if is_failure(sys.exc_info()[1]):
        library.MXRecordIOWriterClose(owner._open_writer, False)
    elif os.path.isfile(path):
        with contextlib.suppress(RuntimeError):
            library.MXRecordIOReaderCreate(path, ctypes.byref(reader))  # which makes the writer publish it
            library.MXRecordIOReaderFree(reader)


def adjust_mxnet(recordio: Any) -> None:
    _end_writers_as_mx_does(recordio)
    _write_indexes_in_the_library(recordio)
    _check_indexes_in_the_library(recordio)


def _end_writers_as_mx_does(recordio: Any) -> None:
    records = recordio.MXRecordIO
    initialise = records.__init__

    def initialise_and_watch(self: Any, uri: Any, flag: str) -> None:
        initialise(self, uri, flag)
        if self.writable:
            end_with_worker(recordio._LIB, self, self.uri.value)

    records.__init__ = initialise_and_watch
    records._open_writer = property(lambda self: self.is_open and self.writable and self.handle)
    records.__del__ = finalizer(recordio._LIB, records.__del__)


def _write_indexes_in_the_library(recordio: Any) -> None:
    """MXNet's package would empty the old index before the first record."""
    indexed, library = recordio.MXIndexedRecordIO, recordio._LIB
    open_to_read = indexed.open

    def open_pair(self: Any) -> None:
        if self.flag != "w":
            open_to_read(self)
            return
        paths = self.uri, os.fsencode(self.idx_path)
        recordio.check_call(library.MXRecordIOWriterCreateIndexed(*paths, ctypes.byref(self.handle)))
        self.writable, self.is_open, self.pid = True, True, os.getpid()
        self.idx, self.keys, self._next_key = {}, [], None
        self.fidx = open(os.devnull)  # noqa: SIM115 (to be flushed and closed, but not written)

    def write_idx(self: Any, idx: Any, buf: bytes) -> None:
        key, position = self.key_type(idx), self.tell()
        try:
            self._next_key = str(key).encode()
            self.write(buf)  # which a subclass may override
        finally:
            self._next_key = None
        self.idx[key] = position
        self.keys.append(key)

    def write(self: Any, buf: bytes) -> None:
        key, self._next_key = getattr(self, "_next_key", None), None
        if key is None:
            super(indexed, self).write(buf)
            return
        record = ctypes.c_char_p(buf), ctypes.c_size_t(len(buf))
        position = ctypes.byref(ctypes.c_size_t())
        recordio.check_call(library.MXRecordIOWriterWriteIndexed(self.handle, key, *record, position))

    write_idx.__doc__ = indexed.write_idx.__doc__
    indexed.open, indexed.write_idx, indexed.write = open_pair, write_idx, write


def _ends_in_line_break(path: Any) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
    return True  # it is empty


def _check_indexes_in_the_library(recordio: Any) -> None:
    """MXNet's package would take an offset that is cut short for that of another record."""
    indexed = recordio.MXIndexedRecordIO
    initialise = indexed.__init__

    def initialise_and_check(self: Any, *arguments: Any, **keywords: Any) -> None:
        initialise(self, *arguments, **keywords)
        if not self.writable and not _ends_in_line_break(self.idx_path):
            unused = map(ctypes.byref, (ctypes.c_uint32(), ctypes.c_void_p(), ctypes.c_void_p()))
            path = os.fsencode(self.idx_path)
            recordio.check_call(recordio._LIB.MXRecordIOReaderLoadIndex(self.handle, path, *unused))

    indexed.__init__ = initialise_and_check
