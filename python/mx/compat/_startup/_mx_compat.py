"""Adjusts NumPy, the standard library and MXNet's package as each is imported.

Any Python that a program starts loads this, so it imports nothing from `mx`, and little else.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

#: Names that NumPy has removed, and those that mean the same.
_RENAMED_IN_NUMPY = {
    "NaN": "nan", "NAN": "nan", "Inf": "inf", "Infinity": "inf", "infty": "inf", "PINF": "inf",
    "alltrue": "all", "sometrue": "any", "product": "prod", "cumproduct": "cumprod", "round_": "round",
    "trapz": "trapezoid", "row_stack": "vstack", "mat": "asmatrix",
    "float_": "float64", "complex_": "complex128", "string_": "bytes_", "unicode_": "str_", "bool8": "bool_",
    "int0": "intp", "uint0": "uintp", "longfloat": "longdouble",
}  # fmt: skip


def _add_missing(target: Any, names: dict[str, object]) -> None:
    for name, value in names.items():
        if name not in vars(target):  # hasattr would make NumPy warn
            setattr(target, name, value)


def _financial_function(name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return getattr(__import__("numpy_financial"), name)(*arguments, **keywords)

    call.__name__, call.__doc__ = name, "NumPy has moved this to the package numpy-financial."
    return call


def _restore_tostring(array_type: type) -> None:
    """mx.recordio calls it. A type written in C has no other way to get a method."""
    import ctypes
    import gc

    members = gc.get_referents(vars(array_type))[0]
    members["tostring"] = members["tobytes"]
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(array_type))


def _restore_binary_fromstring(np: Any) -> None:
    parse_text = np.fromstring

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "", **keywords: Any) -> Any:
        if sep:
            return parse_text(string, dtype, count, sep=sep, **keywords)
        return np.frombuffer(string, dtype, count, **keywords).copy()

    fromstring.__doc__ = parse_text.__doc__
    np.fromstring = fromstring


def _restore_numpy(np: Any) -> None:
    present = vars(np)
    _add_missing(np, {old: present[new] for old, new in _RENAMED_IN_NUMPY.items() if new in present})
    _add_missing(np, {kind.__name__: kind for kind in (bool, int, float, complex, object, str)})
    _add_missing(np, {"long": int, "unicode": str, "NINF": -np.inf, "PZERO": 0.0, "NZERO": -0.0})
    _add_missing(
        np, {name: _financial_function(name) for name in ("mirr", "npv", "pmt", "ppmt", "pv", "rate")}
    )

    def asscalar(a: Any) -> Any:
        """The one element of an array."""
        return a.item()

    def asfarray(a: Any, dtype: Any = float) -> Any:
        """An array of a floating-point type."""
        return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)

    def msort(a: Any) -> Any:
        """A copy, sorted along the first axis."""
        return np.sort(a, axis=0)

    def in1d(ar1: Any, ar2: Any, *arguments: Any, **keywords: Any) -> Any:
        """Like isin, flattened."""
        return np.isin(ar1, ar2, *arguments, **keywords).ravel()

    _add_missing(np, {function.__name__: function for function in (asscalar, asfarray, msort, in1d)})
    if not hasattr(np.ndarray, "tostring"):
        _restore_tostring(np.ndarray)
        _restore_binary_fromstring(np)  # it went in the same release
    if int(np.__version__.partition(".")[0]) >= 2:
        # Tuples are saved in symbols as they print, and MXNet cannot read "(np.int64(3),)".
        np.set_printoptions(legacy="1.25")


class _Version:
    """Compares by the numbers in its text, which is all that the users of distutils.version here need."""

    def __init__(self, text: object) -> None:
        self.vstring = str(text)
        self.version = [int(number) for number in re.findall(r"\d+", self.vstring)]

    def __str__(self) -> str:
        return self.vstring

    def __eq__(self, other: object) -> bool:
        return self.version == _Version(other).version

    def __lt__(self, other: object) -> bool:
        return self.version < _Version(other).version

    def __le__(self, other: object) -> bool:
        return self.version <= _Version(other).version

    def __gt__(self, other: object) -> bool:
        return not self <= other

    def __ge__(self, other: object) -> bool:
        return not self < other


def _read_truth(word: str) -> int:
    for value, words in enumerate(("n no f false off 0", "y yes t true on 1")):
        if word.lower() in words.split():
            return value
    raise ValueError(f"{word!r} is neither true nor false")


def _restore_distutils() -> None:
    if "distutils" in sys.modules or find_spec("distutils") is not None:
        return
    package, version, util = (ModuleType(f"distutils{part}") for part in ("", ".version", ".util"))
    _add_missing(version, {"LooseVersion": _Version, "StrictVersion": _Version})
    _add_missing(util, {"strtobool": _read_truth})
    _add_missing(package, {"version": version, "util": util, "__path__": []})
    sys.modules.update({module.__name__: module for module in (package, version, util)})


def _restore_standard_library() -> None:
    import collections.abc

    kinds = ("Callable", "Hashable", "Iterable", "Iterator", "Mapping", "MutableMapping", "Sequence", "Sized")
    _add_missing(collections, {name: getattr(collections.abc, name) for name in kinds})
    _add_missing(time, {"clock": time.perf_counter})
    _restore_distutils()


def _check_library(base: Any) -> None:
    if not hasattr(base._LIB, "MXListImplementedOpNames"):
        raise ImportError(
            f"mxnet has loaded {base._LIB._name}, which is not libmx. Call mx.compat.enable() before "
            "importing mxnet, and leave MXNET_LIBRARY_PATH as it sets it."
        )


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


def _adjust_stores(kvstore: Any) -> None:
    initialise = kvstore.KVStore.__init__

    def initialise_and_guard(self: Any, handle: Any) -> None:
        initialise(self, handle)
        guard_mpi(self.type)

    kvstore.KVStore.__init__ = initialise_and_guard
    _update_on_workers(kvstore)


def _update_on_workers(kvstore: Any) -> None:
    """A distributed store would send its optimizer to server processes. In libmx, the workers run it."""

    import atexit

    serving = []

    def set_optimizer(self: Any, optimizer: Any) -> None:
        self._set_updater(kvstore.opt.get_updater(optimizer))
        if "async" in self.type:
            serving.append(self)

    @atexit.register
    def serve_until_all_have_ended() -> None:
        """Other ranks push to this one's keys, and a Python that is shutting down can run no optimizer."""
        for store in serving:
            if store.handle:
                # After an uncaught exception, the others are to fail too, not to train on.
                kvstore._LIB.MXKVStoreSetBarrierBeforeExit(store.handle, not hasattr(sys, "last_value"))
                handle, store.handle = store.handle, type(store.handle)()
                kvstore._LIB.MXKVStoreFree(handle)

    set_optimizer.__doc__ = kvstore.KVStore.set_optimizer.__doc__
    kvstore.KVStore.set_optimizer = set_optimizer


def _sum_metrics_in_float64(metric: Any) -> None:
    """In NumPy 2, 0.0 plus a float32 is a float32, which stops growing in a long epoch and is no JSON."""

    def widening(reset: Callable[[Any], None]) -> Callable[[Any], None]:
        def reset_and_widen(self: Any) -> None:
            reset(self)
            for total in ("sum_metric", "global_sum_metric"):
                if type(getattr(self, total, None)) is float:  # a subclass may keep lists, or nothing
                    setattr(self, total, metric.numpy.float64(getattr(self, total)))

        reset_and_widen.__doc__ = reset.__doc__
        return reset_and_widen

    for name in ("reset", "reset_local"):
        setattr(metric.EvalMetric, name, widening(getattr(metric.EvalMetric, name)))


def _load_seeded(seed: int, load: Callable[..., Any], *arguments: Any) -> Any:
    for generator in ("random", "numpy.random", "mxnet.random"):
        import_module(generator).seed(seed)
    return load(*arguments)


def _seed_each_batch(dataloader: Any) -> None:
    """Forked workers inherit one state of NumPy's generator, and timing decides who gets a batch."""
    batches = dataloader._MultiWorkerIter
    push_next = batches._push_next

    def push_seeded(self: Any) -> None:
        if not isinstance(self._worker_pool, dataloader.ThreadPool):
            if not hasattr(self, "_first_seed"):
                self._first_seed = int(
                    dataloader.nd.random.randint(0, 2**30, ctx=dataloader.context.cpu()).asscalar()
                )
                self._unseeded_fn = self._worker_fn
            self._worker_fn = partial(_load_seeded, self._first_seed + self._sent_idx, self._unseeded_fn)
        push_next(self)

    batches._push_next = push_seeded


def _adjust_records(recordio: Any) -> None:
    import_module(__name__.replace("_mx_compat", "_mx_records")).adjust_mxnet(recordio)


_AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "mxnet.base": _check_library,
    "numpy": _restore_numpy,
    "mxnet.gluon.data.dataloader": _seed_each_batch,
    "mxnet.metric": _sum_metrics_in_float64,
    "mxnet.recordio": _adjust_records,
    "mxnet.kvstore.kvstore": _adjust_stores,
}


class _AdjustingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _AFTER_IMPORT[module.__name__](module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in _AFTER_IMPORT:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _AdjustingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    # This file may be loaded twice, under two names.
    if any(type(finder).__module__.endswith("_mx_compat") for finder in sys.meta_path):
        return
    for name, adjust in _AFTER_IMPORT.items():
        if name in sys.modules:
            adjust(sys.modules[name])
    _restore_standard_library()
    sys.meta_path.insert(0, _Finder())
