"""Where time and memory go: a table for each operator and layer, and a trace that Perfetto opens.

>>> mx.profiler.set_config(filename="profile.json")
>>> mx.profiler.set_state("run")
>>> train()
>>> mx.profiler.set_state("stop")
>>> print(mx.profiler.dumps())
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p
from typing import Any

from ._abi import FilePath, Owner, decode, encode, lib, new_handle, texts
from ._choices import checked_choice
from .base import ArgumentError

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Task",
    "dump",
    "dump_profile",
    "dumps",
    "pause",
    "profiler_set_config",
    "profiler_set_state",
    "resume",
    "set_config",
    "set_state",
]


def _code(what: str, value: str, choices: Sequence[str]) -> int:
    return choices.index(checked_choice(what, value, *choices))


def _process(profile_process: str) -> tuple[int, None]:
    return _code("profile_process", profile_process, ("worker", "server")), None


def set_config(**kwargs: Any) -> None:
    """Replace the configuration. Settings that are left out get their defaults.

    Parameters
    ----------
    filename : str, default "profile.json"
        Where the trace goes.
    profile_imperative, profile_symbolic, profile_memory, profile_api : bool, default True
        Whether to record eager calls, compiled programs, the memory in use, and calls of the C ABI.
    profile_all : bool, default False
        Record all four, whatever they say.
    continuous_dump : bool, default True
        Write the trace every `dump_period` seconds (default 1), and when the profiler stops.
    aggregate_stats : bool
        Has no effect: `dumps` always has its statistics.
    """
    values = [
        os.fsdecode(value) if isinstance(value, os.PathLike) else str(value) for value in kwargs.values()
    ]
    lib.MXSetProfilerConfig(len(kwargs), texts(kwargs), texts(values))


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """With "run", record what is queued from now on. "stop" ends that, and waits for the work."""
    lib.MXSetProcessProfilerState(_code("state", state, ("stop", "run")), *_process(profile_process))


def pause(profile_process: str = "worker") -> None:
    """Leave out what is queued until `resume`."""
    lib.MXProcessProfilePause(True, *_process(profile_process))


def resume(profile_process: str = "worker") -> None:
    """Record again after `pause`."""
    lib.MXProcessProfilePause(False, *_process(profile_process))


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the trace. If it is `finished`, the profiler stops, and its next run starts a new one."""
    lib.MXDumpProcessProfile(bool(finished), *_process(profile_process))


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """The statistics, as a "table" or as "json", by "total", "avg", "min", "max" or "count".

    `reset` then forgets them.
    """
    style = _code("format", format, ("table", "json"))
    key = _code("sort_by", sort_by, ("total", "avg", "min", "max", "count"))
    report = c_char_p()
    lib.MXAggregateProfileStatsPrintEx(byref(report), bool(reset), style, key, bool(ascending))
    return decode(report.value or b"")


def profiler_set_config(mode: str = "symbolic", filename: FilePath = "profile.json") -> None:
    """The old form of `set_config`. `mode` is "symbolic", for compiled programs alone, or "all"."""
    rest = bool(_code("mode", mode, ("symbolic", "all")))
    set_config(filename=filename, profile_imperative=rest, profile_memory=rest, profile_api=rest)


def profiler_set_state(state: str = "stop") -> None:
    """The old name of `set_state`."""
    set_state(state)


def dump_profile() -> None:
    """The old name of `dump`."""
    dump()


def _int64(value: int) -> int:
    if not -(2**63) <= operator.index(value) < 2**63:
        raise ArgumentError(f"a counter holds 64 bits, so {value} does not fit")
    return int(value)


class _Probe(Owner):
    _free = lib.MXProfileDestroyHandle

    def __init__(self, name: str, create: Callable[..., Any], *domain: Domain) -> None:
        self.name = name
        self.handle = new_handle(create, *(owner.handle for owner in domain), encode(name))

    def __str__(self) -> str:
        return self.name


class Domain(_Probe):
    """A heading for tasks, frames, counters and markers."""

    def __init__(self, name: str) -> None:
        super().__init__(name, lib.MXProfileCreateDomain)

    def new_task(self, name: str) -> Task:
        """A `Task` in this domain."""
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """A `Frame` in this domain."""
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        """A `Counter` in this domain."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A `Marker` in this domain."""
        return Marker(self, name)


class _Span(_Probe):
    def start(self) -> None:
        lib.MXProfileDurationStart(self.handle)

    def stop(self) -> None:
        """Record the time since `start`. It does not wait for operators that are still queued."""
        lib.MXProfileDurationStop(self.handle)


class Task(_Span):
    """A piece of work to time. It may overlap others, and stop on another thread."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name, lib.MXProfileCreateTask, domain)


class Frame(_Span):
    """A period that recurs, such as one batch."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name, lib.MXProfileCreateFrame, domain)


class Event(_Span):
    """A task that belongs to no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(name, lib.MXProfileCreateEvent)


class Counter(_Probe):
    """A whole number whose changes are recorded."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(name, lib.MXProfileCreateCounter, domain)
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Replace the value."""
        lib.MXProfileSetCounter(self.handle, _int64(value))

    def increment(self, delta: int = 1) -> None:
        """Add to the value."""
        lib.MXProfileAdjustCounter(self.handle, _int64(delta))

    def decrement(self, delta: int = 1) -> None:
        """Subtract from the value."""
        self.increment(-delta)

    def __iadd__(self, delta: int) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Counter:
        self.decrement(delta)
        return self


class Marker:
    """A name for moments."""

    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, name

    def mark(self, scope: str = "process") -> None:
        """Mark this moment, for the scope "global", "process", "thread", "task" or "marker"."""
        lib.MXProfileSetMarker(self.domain.handle, encode(self.name), encode(scope))
