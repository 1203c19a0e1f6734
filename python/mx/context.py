"""Devices."""

from __future__ import annotations

from ctypes import c_int
from typing import ClassVar

from ._abi import lib, result_of
from ._scope import Scoped
from .base import ArgumentError


class Context(Scoped):
    """Where arrays live. In a `with` block it is the default for new arrays."""

    devtype2str: ClassVar[dict[int, str]] = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar[dict[str, int]] = {name: code for code, name in devtype2str.items()}

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        name = device_type if isinstance(device_type, str) else device_type.device_type
        if name not in self.devstr2type:
            raise ArgumentError(f"device type {name!r} is not one of {', '.join(self.devstr2type)}")
        self.device_typeid: int = self.devstr2type[name]
        self.device_id: int = device_id if isinstance(device_type, str) else device_type.device_id

    @property
    def device_type(self) -> str:
        """The kind of device as a word, such as "cpu"."""
        return self.devtype2str[self.device_typeid]

    def empty_cache(self) -> None:
        """Return the memory that is kept for reuse to the system."""
        lib.MXStorageEmptyCache(self.device_typeid, self.device_id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"


def cpu(device_id: int = 0) -> Context:
    """The CPU. Every `device_id` computes on the same cores."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Ordinary CPU memory, under MXNet's name for memory that a GPU copies from."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """Names a GPU. libmx has none, so making an array there is an error."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    return int(result_of(c_int, lib.MXGetGPUCount))


def current_context() -> Context:
    """The context of the innermost `with` block, or the CPU."""
    entered: list[Context] = Context._stack.entries
    return entered[-1] if entered else cpu()


def device_codes(ctx: Context | None) -> tuple[int, int]:
    """The two integers that stand for a context in the C ABI."""
    ctx = current_context() if ctx is None else ctx
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be a Context such as mx.cpu(), not {type(ctx).__name__}")
    return ctx.device_typeid, ctx.device_id
