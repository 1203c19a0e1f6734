"""The checkpoints that `fit` writes after each epoch, and resumes from."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import ndarray as nd
from .. import random
from .._abi import FilePath
from .._replacing import replacing, set_aside
from ..base import ArgumentError
from ..kvstore import KVStore, create
from ..model import _params_path, _states_path

if TYPE_CHECKING:
    from .module import Module


class Checkpoints:
    def __init__(self, prefix: FilePath, store: KVStore | None) -> None:
        self._prefix, self._store = os.fspath(prefix), store
        self._is_first_rank = store is None or store.rank == 0
        self._folder = Path(os.path.dirname(self._prefix))
        #: Names this run's last epoch, for as long as an earlier run has left later ones.
        self._bookmark = Path(f"{self._prefix}.last")
        # Checked now, so that it costs no training time.
        if self._is_first_rank and not (self._folder.is_dir() and os.access(self._folder, os.W_OK)):
            raise ArgumentError(
                f"cannot write checkpoints: {self._folder} is not a folder that can be written"
            )
        self._seed = int(nd.random.randint(0, 2**30))

    def last_epoch(self) -> int:
        """That of the newest checkpoint, or 0. All ranks get the answer of the first."""
        epoch = nd.array([self._marked_epoch() or self.last_epoch_here()], dtype=np.int64)
        if self._store and self._store.num_workers > 1:
            create("dist_sync").broadcast("the last epoch", epoch, out=epoch)
        return int(epoch)

    def last_epoch_here(self) -> int:
        pattern = re.compile(re.escape(os.path.basename(self._prefix)) + r"-(\d{4,})\.params")
        matches = map(pattern.fullmatch, os.listdir(self._folder) if self._is_first_rank else ())
        return max((int(match[1]) for match in matches if match), default=0)

    def _marked_epoch(self) -> int:
        return int(self._bookmark.read_text()) if self._is_first_rank and self._bookmark.exists() else 0

    def _mark(self, epoch: int) -> None:
        if self.last_epoch_here() > epoch:
            with replacing(self._bookmark) as (staged,):
                staged.write_text(f"{epoch}\n")
        else:
            self._bookmark.unlink(missing_ok=True)

    def seed(self, stage: int) -> None:
        """Makes the random numbers that follow independent of whether earlier stages ran in this process."""
        random.seed(self._seed + stage)

    def save(self, module: Module, epoch: int) -> None:
        trainer = module._require_trainer()
        trainer.settle()
        if trainer.has_own_states:
            # The ranks cannot replace their files in one step, so old parameters must not vouch for them.
            if self._is_first_rank:
                set_aside(_params_path(self._prefix, epoch))
            self._wait_for_all()
            trainer.save_states(_states_path(self._prefix, epoch))
            self._wait_for_all()
        if self._is_first_rank:
            module.save_checkpoint(self._prefix, epoch, not trainer.has_own_states)
            self._mark(epoch)
        self._wait_for_all()

    def _wait_for_all(self) -> None:
        if self._store:
            self._store.barrier()

    def load_params(self, module: Module, epoch: int) -> None:
        module.load_params(_params_path(self._prefix, epoch))

    def load_states(self, module: Module, epoch: int) -> None:
        module.load_optimizer_states(_states_path(self._prefix, epoch))
