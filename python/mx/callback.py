"""Functions for `Module.fit` to call after each batch or epoch. They report through `logging`, at INFO."""

import logging
import time
from collections.abc import Callable
from typing import Any

from ._abi import FilePath
from .model import BatchEndParam, Params, save_checkpoint
from .symbol import Symbol

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def do_checkpoint(prefix: FilePath, period: int = 1) -> Callable[[int, Symbol, Params, Params], None]:
    """An `epoch_end_callback` that saves the symbol and the parameters every `period` epochs."""

    def save(epoch: int, symbol: Symbol, arg_params: Params, aux_params: Params) -> None:
        if (epoch + 1) % max(1, period) == 0:
            save_checkpoint(prefix, epoch + 1, symbol, arg_params, aux_params)

    return save


def module_checkpoint(
    mod: Any, prefix: FilePath, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `mod.save_checkpoint` every `period` epochs."""

    def save(epoch: int, *_: object) -> None:
        if (epoch + 1) % max(1, period) == 0:
            mod.save_checkpoint(prefix, epoch + 1, save_optimizer_states)

    return save


def _scores(param: BatchEndParam) -> list[tuple[str, float]]:
    return [] if param.eval_metric is None else list(param.eval_metric.get_name_value())


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A `batch_end_callback` that logs the metric every `period` batches."""

    def log(param: BatchEndParam) -> None:
        if param.nbatch % period or param.eval_metric is None:
            return
        for name, value in _scores(param):
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
        if auto_reset:
            param.eval_metric.reset_local()

    return log


class Speedometer:
    """Logs the speed and the metric every `frequent` batches; with `auto_reset`, of those batches alone."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._epoch, self._batch, self._time = -1, 0, 0.0

    def __call__(self, param: BatchEndParam) -> None:
        if param.epoch == self._epoch and param.nbatch > self._batch:
            if param.nbatch % self.frequent:
                return
            self._report(param)
        self._epoch, self._batch, self._time = param.epoch, param.nbatch, time.perf_counter()

    def _report(self, param: BatchEndParam) -> None:
        speed = (param.nbatch - self._batch) * self.batch_size / (time.perf_counter() - self._time)
        scores = "".join(f"\t{name}={value:f}" for name, value in _scores(param))
        batches = f"{self._batch if self.auto_reset else 0}-{param.nbatch}"
        logging.info("Epoch[%d] Batch [%s]\tSpeed: %.2f samples/sec%s", param.epoch, batches, speed, scores)
        if self.auto_reset and param.eval_metric is not None:
            param.eval_metric.reset_local()


class ProgressBar:
    """Logs a bar of `length` characters for an epoch of `total` batches. `fit` has a live one of its own."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        done = min(1, (param.nbatch + 1) / self.total)
        logging.info("[%s] %d%%", ("=" * round(done * self.bar_len)).ljust(self.bar_len, "-"), 100 * done)


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in _scores(param):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
