"""One step of optimization, alone or with other ranks."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from .. import kvstore as kv
from .. import ndarray as nd
from .._abi import FilePath
from ..base import ArgumentError
from ..executor import Executor
from ..ndarray import NDArray
from ..optimizer import Optimizer, Updater

_RANKS_WITH_DATA = "the count of ranks with data"
#: The settings of an optimizer that its states do not depend on, and their attributes.
_RATES = {"learning_rate": "lr", "lr_scheduler": "lr_scheduler", "wd": "wd", "clip_gradient": "clip_gradient"}


class OptimizerRequest(NamedTuple):
    optimizer: Optimizer | str
    settings: dict[str, Any]

    def without_rates(self) -> tuple[Optimizer | str, dict[str, Any]]:
        return self.optimizer, {key: value for key, value in self.settings.items() if key not in _RATES}


def open_store(kvstore: kv.KVStore | str | None, compression: Mapping[str, Any] | None) -> kv.KVStore | None:
    """None where a store would only copy the gradients of one process."""
    store = kv.create(kvstore) if isinstance(kvstore, str) else kvstore
    if store is not None and not isinstance(store, kv.KVStore):
        raise TypeError(f"kvstore must be a KVStore, the name of a type or None, not {type(store).__name__}")
    if store is not None and compression:
        store.set_gradient_compression(compression)
    elif isinstance(kvstore, str) and not kvstore.lower().startswith("dist"):
        return None
    return store


def ranks_per_step(store: kv.KVStore | None) -> int:
    """How many ranks' gradients one update sums."""
    return 1 if store is None or store._is_asynchronous else store.num_workers


class Trainer:
    """In dist_async the store updates the weights. Any other only sums the gradients."""

    def __init__(
        self,
        optimizer: Optimizer,
        store: kv.KVStore | None,
        executor: Executor,
        parameters: Mapping[str, NDArray],
        gradients: Mapping[str, NDArray],
    ) -> None:
        self.optimizer, self.store = optimizer, store
        #: What the optimizer was made from.
        self.request = OptimizerRequest(optimizer, {})
        self.attach(executor, parameters, gradients)
        self._server = store if store is not None and store._is_asynchronous else None
        # A store of its own for that count, since the other may compress.
        self._team = kv.create("dist_sync") if ranks_per_step(store) > 1 else None
        self._updater = Updater(optimizer)
        #: The weights of which this rank has pulled only some rows.
        self._partial: set[str] = set()
        if store is None:
            return
        store.broadcast(list(parameters), list(parameters.values()), out=list(parameters.values()))
        store._set_updater(self._updater if self._server else None)
        if self._team:
            self._team.init(_RANKS_WITH_DATA, nd.zeros(1))

    def store_for(self, asked: kv.KVStore | str | None) -> kv.KVStore | None:
        """The store in use. Fails if a distributed one is asked for instead: this rank would train alone."""
        kind = (asked.type if isinstance(asked, kv.KVStore) else asked or "").lower()
        if kind.startswith("dist") and (self.store is None or self.store.type != kind):
            raise ArgumentError(
                f"the module's optimizer was set up without a {kind} store; give that to init_optimizer, "
                "with force_init=True"
            )
        return self.store

    def take_rates_of(self, other: Optimizer) -> None:
        for name in _RATES.values():
            setattr(self.optimizer, name, getattr(other, name))

    def replace_optimizer(self, optimizer: Optimizer) -> None:
        self.optimizer, self._updater = optimizer, Updater(optimizer)
        if self._server:
            self._server._set_updater(self._updater)

    def attach(
        self, executor: Executor, parameters: Mapping[str, NDArray], gradients: Mapping[str, NDArray]
    ) -> None:
        """Modules that share a trainer take turns, each with the arrays of its `executor`."""
        self.executor = executor
        # In the order in which the backward pass finishes them.
        self._gradients = dict(reversed(list(gradients.items())))
        self._weights = {name: parameters[name] for name in self._gradients}

    def take_note_of(self, weights: Mapping[str, NDArray]) -> None:
        """Follows a write to them that did not come from here."""
        for name, weight in weights.items():
            self._updater._renew_copy(name, weight)

    def step(self, used: Collection[str]) -> None:
        """Apply the gradients of the last backward pass, which has written those in `used`."""
        names = [name for name in self._gradients if self._team or name in used]
        for name in names:
            if name not in used:
                self._gradients[name][...] = 0
        gradients, weights = (
            [self._gradients[name] for name in names],
            [self._weights[name] for name in names],
        )
        if self._server:
            self._server.push(names, gradients)
            self._pull([name for name in names if name not in self._partial])
            return
        if self.store:
            self.store.pushpull(names, gradients)
        self._updater(names, gradients, weights)

    def pull_rows(self, row_ids: Mapping[str, NDArray]) -> None:
        """In dist_async, get just these rows of these weights, and all of the others."""
        if not self._server:
            return
        wanted = {name: rows for name, rows in row_ids.items() if name in self._weights}
        self._pull(sorted(self._partial - wanted.keys()))
        for name, rows in wanted.items():
            self._server.row_sparse_pull(name, self._weights[name], row_ids=rows)
        self._partial = set(wanted)

    def _pull(self, names: list[str]) -> None:
        if self._server and names:
            self._server.pull(names, [self._weights[name] for name in names])

    def announce_batch(self) -> None:
        """Precedes each step of an epoch that `finish_epoch` will end."""
        if self._team:
            self._team.push(_RANKS_WITH_DATA, nd.ones(1))

    def finish_epoch(self) -> None:
        """A rank that has run out of batches before the others joins their steps with zeros."""
        while self._team:
            count = nd.zeros(1)
            self._team.pushpull(_RANKS_WITH_DATA, count)
            if not count.item():
                return
            self.step(used=())

    def settle(self) -> None:
        """Wait for all ranks, and have the same weights as they do."""
        if self.store:
            self.store.barrier()
        if self._server:
            self._pull(list(self._weights))
            self._partial.clear()
            self._server.barrier()

    @property
    def has_own_states(self) -> bool:
        """Whether this rank's optimizer states differ from those of other ranks."""
        return self._server is not None

    def save_states(self, path: FilePath) -> None:
        (self._server.save_optimizer_states if self._server else self._updater._save)(path)

    def load_states(self, path: FilePath) -> None:
        (self._server.load_optimizer_states if self._server else self._updater._load)(path)
