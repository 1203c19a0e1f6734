"""What changes in MXNet's package, module by module."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from . import executors
from .mpi import guard_mpi

VERSION = "1.9.1"

_LIBRARY = os.path.normpath(os.path.join(os.path.realpath(__file__), "../../../../lib/libmx.so"))


def _choose_libmx(libinfo: Any) -> None:
    if libinfo.__version__ != VERSION:
        raise ImportError(
            f"{os.path.dirname(libinfo.__file__)} is MXNet {libinfo.__version__}, but libmx runs only "
            f"version {VERSION} of that package. To replace it, run: mx frontend install"
        )
    named = os.environ.get("MXNET_LIBRARY_PATH")
    if named and not os.path.isfile(named):
        raise ImportError(f"MXNET_LIBRARY_PATH is {named}, which is no file. Unset it to use {_LIBRARY}")
    library, find_others = os.path.abspath(named or _LIBRARY), libinfo.find_lib_path

    def find_lib_path(prefix: str = "libmxnet") -> Any:
        """The path of libmx, in a list."""
        return [library] if prefix == "libmxnet" else find_others(prefix)

    libinfo.find_lib_path = find_lib_path


def _check_library(base: Any) -> None:
    if not hasattr(base._LIB, "MXListImplementedOpNames"):
        raise ImportError(
            f"mxnet has loaded {base._LIB._name}, which is not libmx. Unset MXNET_LIBRARY_PATH, and either "
            "run 'mx frontend install' or call mx.compat.enable() before importing mxnet."
        )


def _adjust_stores(kvstore: Any) -> None:
    initialise = kvstore.KVStore.__init__

    def initialise_and_guard(self: Any, handle: Any) -> None:
        initialise(self, handle)
        guard_mpi(self.type)

    kvstore.KVStore.__init__ = initialise_and_guard
    _update_on_workers(kvstore)


def _update_on_workers(kvstore: Any) -> None:
    """A distributed store would send its optimizer to server processes. In libmx, the workers run it."""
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
    from . import records  # slow to import

    records.adjust_mxnet(recordio)


AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "mxnet.libinfo": _choose_libmx,
    "mxnet.base": _check_library,
    "mxnet.executor": executors.keep_arrays_on_reshape,
    "mxnet.module.executor_group": executors.look_parameters_up_in_a_set,
    "mxnet.gluon.data.dataloader": _seed_each_batch,
    "mxnet.kvstore.kvstore": _adjust_stores,
    "mxnet.metric": _sum_metrics_in_float64,
    "mxnet.recordio": _adjust_records,
}
