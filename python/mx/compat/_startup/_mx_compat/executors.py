"""Module reshapes its executors for each new shape. MXNet's Python for that takes half as long as a small
network's pass: it wraps every weight again, and copies the symbol.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from itertools import accumulate, chain, compress
from operator import ne
from typing import Any


class _Held:
    """Arrays whose handles the library may replace."""

    def __init__(self, arrays: list[Any]) -> None:
        self._arrays, self.slots = arrays, (ctypes.c_void_p * len(arrays))()
        self.slots[:] = [None if array is None else array.handle for array in arrays]
        self._before = self.slots[:]

    def now(self, wrap: Callable[[ctypes.c_void_p], Any]) -> list[Any]:
        arrays, addresses = list(self._arrays), self.slots[:]
        for index in compress(range(len(arrays)), map(ne, addresses, self._before)):
            arrays[index] = addresses[index] and wrap(ctypes.c_void_p(addresses[index]))
        return arrays


def keep_arrays_on_reshape(executor: Any) -> None:
    def reshape(
        self: Any, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any
    ) -> Any:
        shapes = {name: shape for name, shape in kwargs.items() if isinstance(shape, tuple)}
        starts = list(accumulate(map(len, shapes.values()), initial=0))
        # Without gradients, `bind` leaves None in the place of their list.
        has_list = self.grad_arrays is not None and len(self.grad_arrays) == len(self.arg_arrays)
        gradients = _Held(self.grad_arrays if has_list else [None] * len(self.arg_arrays))
        arguments, states = _Held(self.arg_arrays), _Held(self.aux_arrays)
        handle = ctypes.c_void_p()
        status = executor._LIB.MXExecutorReshapeKeeping(
            self.handle,
            ctypes.c_bool(partial_shaping),
            ctypes.c_bool(allow_up_sizing),
            len(shapes),
            executor.c_str_array(list(shapes)),
            (ctypes.c_uint32 * len(starts))(*starts),
            (ctypes.c_int64 * starts[-1])(*chain(*shapes.values())),
            *(len(arguments.slots), arguments.slots, gradients.slots, len(states.slots), states.slots),
            ctypes.byref(handle),
        )
        executor.check_call(status)
        if not hasattr(self, "_argument_names"):
            self._argument_names = self._symbol.list_arguments()
        # The symbol and the settings are private copies that never change, so the two can share them.
        twin = executor.Executor(handle, None, None, None, None)
        for name in ("_symbol", "_argument_names", "_ctx", "_grad_req", "_group2ctx"):
            setattr(twin, name, getattr(self, name))
        twin.arg_arrays, twin.grad_arrays, twin.aux_arrays = (
            group.now(executor._ndarray_cls) for group in (arguments, gradients, states)
        )
        if self._arg_dict is not None:  # so the names are unique
            twin._arg_dict = dict(zip(self._argument_names, twin.arg_arrays, strict=True))
        if self._monitor_callback is not None:
            twin._monitor_callback, twin._monitor_all = self._monitor_callback, self._monitor_all
            set_monitor = executor._LIB.MXExecutorSetMonitorCallbackEX
            executor.check_call(set_monitor(handle, twin._monitor_callback, None, int(twin._monitor_all)))
        return twin

    reshape.__doc__ = executor.Executor.reshape.__doc__
    executor.Executor.reshape = reshape


def look_parameters_up_in_a_set(executor_group: Any) -> None:
    """It searches their list once for each argument."""
    group = executor_group.DataParallelExecutorGroup
    collect_arrays = group._collect_arrays

    def collect_with_a_set(self: Any) -> None:
        names, self.param_names = self.param_names, set(self.param_names)
        try:
            collect_arrays(self)
        finally:
            self.param_names = names

    group._collect_arrays = collect_with_a_set
