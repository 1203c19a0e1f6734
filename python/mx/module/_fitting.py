"""The loop over epochs and batches."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..base import ArgumentError
from ..metric import EvalMetric
from ..model import BatchEndParam
from .base import call_all

if TYPE_CHECKING:
    from .module import Module


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@dataclass
class Epochs:
    """Trains a module that is ready, one epoch a call."""

    module: Module
    data: Any
    metric: EvalMetric
    batch_end_callback: Any
    monitor: Any
    sparse_row_id_fn: Any
    count: int
    #: None for a bar only on a terminal or in a notebook.
    shows_progress: bool | None
    _batches_last_time: int | None = None

    def run(self, epoch: int) -> None:
        began = time.perf_counter()
        trainer = self.module._require_trainer()
        self.metric.reset()
        batches = 0
        with self._progress_bar(epoch) as bar:
            for data_batch in self._batches():
                trainer.announce_batch()
                self._train_on(data_batch)
                call_all(self.batch_end_callback, BatchEndParam(epoch, batches, self.metric, locals()))
                batches += 1
                if not bar.disable:
                    scores = self.metric.get_global_name_value()
                    bar.set_postfix_str(
                        ", ".join(f"{name} {value:.4g}" for name, value in scores), refresh=False
                    )
                    bar.update()
        trainer.finish_epoch()
        if batches == 0 and (trainer.store is None or trainer.store.num_workers == 1):
            raise ArgumentError("train_data gave no batches")
        self._batches_last_time = batches
        for name, value in self.metric.get_global_name_value():
            self.module.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
        self.module.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - began)

    def _batches(self) -> Iterator[Any]:
        is_used_up = True
        for batch in self.data:
            is_used_up = False
            yield batch
        if is_used_up:  # as it is after `score`
            self.data.reset()
            yield from self.data

    def _train_on(self, given: Any) -> None:
        batch = self.module._with_names(given, self.data)
        labels = batch.label
        if getattr(batch, "pad", None):
            batch, labels = self.module._examples_of(batch, self.data).for_training()
        if self.monitor is not None:
            self.monitor.tic()
        self.module.prepare(batch, self.sparse_row_id_fn)
        self.module.forward_backward(batch)
        self.module.update()
        self.module.update_metric(self.metric, labels)
        if self.monitor is not None:
            self.monitor.toc_print()

    def _progress_bar(self, epoch: int) -> Any:
        from tqdm import tqdm  # slow to import

        total = self._batches_last_time
        if total is None and hasattr(self.data, "num_data"):
            rounded = math.ceil if getattr(self.data, "last_batch_handle", "pad") == "pad" else math.floor
            total = rounded(self.data.num_data / self.data.batch_size)
        is_hidden = None if self.shows_progress is None else not self.shows_progress
        stream = sys.stderr
        if _is_in_notebook():  # its streams are no terminals, and it marks stderr as a warning
            is_hidden, stream = bool(is_hidden), sys.stdout
        title = f"Epoch {epoch + 1}/{self.count}"
        return tqdm(total=total, desc=title, unit=" batches", disable=is_hidden, file=stream)
