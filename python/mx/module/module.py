"""A network with its parameters and its optimizer."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from .. import metric, model
from .. import ndarray as nd
from .. import optimizer as optimizers
from .._abi import FilePath
from .._model import read_params
from .._text import name_list
from ..base import ArgumentError
from ..context import Context
from ..initializer import InitDesc, InitFunction, Uniform, create
from ..io import DataBatch
from ..kvstore import KVStore
from ..model import Params
from ..ndarray import NDArray
from ..symbol import Symbol
from ..symbol import load as load_symbol
from ._checkpoints import Checkpoints
from ._fitting import Epochs
from ._network import Network, Shapes, batch_size_of, describe
from ._trainer import OptimizerRequest, Trainer, open_store, ranks_per_step
from .base import call_all

_USUAL_INITIALIZER = Uniform(0.01)
_USUAL_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


def _are_equal(array: NDArray, value: Any) -> bool:
    return np.array_equal(array, nd.array(value, dtype=array.dtype), equal_nan=True)


def _read_params_for(symbol: Symbol, path: FilePath) -> tuple[Params, Params]:
    unmarked, arguments, states = read_params(path)
    states |= {name: unmarked.pop(name) for name in symbol.list_auxiliary_states() if name in unmarked}
    return arguments | unmarked, states


class Module(Network):
    """Trains and runs a symbol. Call `fit`; or `bind`, `init_params` and `init_optimizer`, then the steps.

    The arguments that are neither data, labels nor states are its parameters, of which those in
    `fixed_param_names` are frozen. A batch may have any shape that the symbol allows. Since one CPU context
    uses all cores, a list of them counts as its first. `compression_params` goes to the KVStore.

    Every call uses the same arrays, without a lock, so a module serves one thread at a time, even in
    `predict`. For inference from several threads, use `mx.Model.from_symbol(symbol, *module.get_params())`.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(symbol, data_names, label_names, logger, context, fixed_param_names, state_names)
        self._compression = compression_params
        self.params_initialized = False
        self._trainer: Trainer | None = None
        #: What `load` has read, until there are arrays and an optimizer to take it.
        self._loaded_params: tuple[Params, Params] | None = None
        self._states_to_load: str | None = None
        #: The parameters that have their values from another module.
        self._shared_names: set[str] = set()
        #: The modules that have parameters in common with this one, itself included. They all hold this set.
        self._sharers: WeakSet[Module] = WeakSet()

    @staticmethod
    def load(prefix: FilePath, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Module:
        """A module from a checkpoint. `kwargs` go to the constructor."""
        module = Module(load_symbol(f"{os.fspath(prefix)}-symbol.json"), **kwargs)
        module._start_from(prefix, epoch, load_optimizer_states)
        return module

    @property
    def optimizer_initialized(self) -> bool:
        """Whether `init_optimizer` has been called."""
        return self._trainer is not None

    def bind(
        self,
        data_shapes: Shapes,
        label_shapes: Shapes | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: Any = "write",
    ) -> None:
        """Allocate arrays for inputs of these names and shapes. The parameters can be `shared_module`'s."""
        if isinstance(grad_req, (list, tuple)):
            grad_req = dict(zip(self._symbol.list_arguments(), grad_req, strict=True))
        if self.binded and not force_rebind and self._loaded_params is None:
            if shared_module is not None or grad_req != self._grad_req:
                raise ArgumentError("the module is bound already; to change how, pass force_rebind=True")
            self.logger.warning("The module is bound already; pass force_rebind=True to bind it again")
            return
        if inputs_need_grad and not for_training:
            raise ArgumentError("inputs_need_grad needs for_training=True")
        if shared_module is not None:
            shared_module._require_ready()
        values = self.get_params() if self.params_initialized or self._loaded_params else None
        self.for_training, self.inputs_need_grad, self._grad_req = for_training, inputs_need_grad, grad_req
        self._loaded_params, self.binded = values, False  # so that a failure loses nothing
        shared = None if shared_module is None else shared_module._first
        self._bind(describe(data_shapes), describe(label_shapes), shared)
        self._shared_names = set() if shared_module is None else set(shared_module._all_parameters())
        self._sharers.discard(self)
        self._sharers = WeakSet() if shared_module is None else shared_module._sharers
        self._sharers.add(self)
        if shared_module is not None:
            self._loaded_params, self._trainer = None, shared_module._trainer
            # Any that the other module lacks are left to init_params.
            self.params_initialized = self._shared_names.issuperset(self._all_parameters())
        elif values is not None:
            self.params_initialized = False  # if they do not fit, init_params or another bind may follow
            self.set_params(*values)

    def init_params(
        self,
        initializer: InitFunction | str | None = _USUAL_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy values from the dicts. `initializer` fills the rest, given no dict or `allow_missing`.

        Parameters that are set already stay, unless `force_init` is given.
        """
        self._require_bound()
        # Files that other programs wrote do not always tell the two kinds apart.
        values = {**(aux_params or {}), **(arg_params or {})}
        arrays = self._all_parameters()
        given = {name: value for name, value in values.items() if name in arrays}
        if (names := list(arg_params or values)) and arrays and given.keys().isdisjoint(names):
            raise ArgumentError(
                f"none of the given values is for this network: they are named {name_list(names)}, "
                f"but its parameters {name_list(list(arrays))}"
            )
        if self.params_initialized and not force_init:
            if other := [name for name, value in given.items() if not _are_equal(arrays[name], value)]:
                raise ArgumentError(
                    f"the module has other values for {name_list(other)}; to replace them, see force_init"
                )
            if not given:
                warnings.warn(
                    "the parameters are set already; pass force_init=True to set them again", stacklevel=2
                )
            return
        kept = given.keys() | (set() if force_init else self._shared_names)
        missing = {name: array for name, array in arrays.items() if name not in kept}
        for offered, group in ((arg_params, self._arguments()), (aux_params, self._first.aux_dict)):
            absent = [name for name in group if name in missing]
            if absent and offered is not None and not allow_missing:
                raise ArgumentError(f"there are no values for {', '.join(absent)}; see allow_missing")
        states = {name: given.pop(name) for name in self._first.aux_dict if name in given}
        self._first.copy_params_from(given, states)
        if initializer is not None:
            fill = create(initializer) if isinstance(initializer, str) else initializer
            attributes = self._symbol.attr_dict()
            for name in sorted(missing):
                fill(InitDesc(name, attributes.get(name)), missing[name])
        self.params_initialized, self._loaded_params = True, None
        self._announce_write()

    def set_params(
        self,
        arg_params: Mapping[str, Any] | None,
        aux_params: Mapping[str, Any] | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values from the dicts. With `allow_missing`, an unknown name needs `allow_extra` too."""
        known = set(self._symbol.list_inputs())
        extra = [name for name in {**(arg_params or {}), **(aux_params or {})} if name not in known]
        if extra and allow_missing and not allow_extra:
            raise ArgumentError(f"the symbol has no {', '.join(extra)}; see allow_extra")
        self.init_params(None, arg_params or {}, aux_params or {}, allow_missing, force_init)

    def get_params(self) -> tuple[Params, Params]:
        """Copies of the arguments that are parameters, and of the auxiliary states."""
        if self._loaded_params is None:
            self._require_ready()
        if self._trainer is not None:
            self._require_trainer().pull_rows({})
        groups = self._loaded_params or (self._arguments(), self._first.aux_dict)
        arguments, states = ({name: array.copy() for name, array in group.items()} for group in groups)
        return arguments, states

    def save_params(self, fname: FilePath) -> None:
        """Write the parameters and auxiliary states, as in a checkpoint."""
        model._write_params(fname, *self.get_params())

    def load_params(self, fname: FilePath) -> None:
        """Read what `save_params` has written. The names may lack `arg:` and `aux:`."""
        self.set_params(*_read_params_for(self.symbol, fname))

    def init_optimizer(
        self,
        kvstore: KVStore | str | None = "local",
        optimizer: optimizers.Optimizer | str = "sgd",
        optimizer_params: Any = _USUAL_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Choose the optimizer and the store. All ranks then have the parameters of the first.

        An optimizer given by name gets `optimizer_params`, and averages the gradient over the joined batch.
        Without `force_init`, one that is set already stays if nothing else is asked for, and keeps its states
        if only its rate, schedule, decay or clipping changes.
        """
        self._require_ready()
        request = OptimizerRequest(optimizer, dict(optimizer_params))
        present = None if force_init else self._trainer
        if present is None:
            store = open_store(kvstore, self._compression)
        else:
            store = present.store_for(kvstore)
            has_settings = optimizer_params is not _USUAL_OPTIMIZER_PARAMS
            is_unspecific = not has_settings and optimizer in ("sgd", present.request.optimizer)
            if is_unspecific or optimizer is present.optimizer or request == present.request:
                return
        made = self._make_optimizer(optimizer, request.settings, store)
        if present is None:
            present = Trainer(made, store, self._first, self._all_parameters(), self._gradients())
            if self._states_to_load is not None:
                present.load_states(self._states_to_load)
            self._trainer, self._states_to_load = present, None
        elif request.without_rates() == present.request.without_rates():
            present.take_rates_of(made)
        else:
            self.logger.warning("An optimizer is set already; the new one replaces it, without its states")
            present.replace_optimizer(made)
        present.request = request

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use the optimizer of the module whose parameters this one shares."""
        self._trainer = shared_module._require_trainer()

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: Any = None) -> None:
        """In dist_async, pull the rows that a batch needs: `sparse_row_id_fn(batch)` has them by parameter.

        With any other store, each rank has all rows anyway.
        """
        if self._trainer is not None:
            self._require_trainer().pull_rows(sparse_row_id_fn(data_batch) if sparse_row_id_fn else {})

    def update(self) -> None:
        """Apply the gradients of the last backward pass."""
        self._require_trainer().step(used=self._differentiated)
        self._announce_write(writer=self._trainer)

    def save_optimizer_states(self, fname: FilePath) -> None:
        """Write what the optimizer needs in order to go on, such as momenta."""
        self._require_trainer().save_states(fname)

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Read what `save_optimizer_states` has written. Call `init_optimizer` first."""
        self._require_trainer().load_states(fname)

    def save_checkpoint(
        self, prefix: FilePath, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write PREFIX-symbol.json and PREFIX-EPOCH.params, and on request PREFIX-EPOCH.states."""
        write_states = self.save_optimizer_states if save_optimizer_states else None
        is_overridden = getattr(write_states, "__func__", None) is not Module.save_optimizer_states
        # These need the final name, since they may derive others from it.
        if write_states and (is_overridden or self._require_trainer().has_own_states):
            write_states(model._states_path(prefix, epoch))
            write_states = None
        model._write_checkpoint(
            prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast, write_states
        )

    def install_monitor(self, mon: Any) -> None:
        """Let a Monitor see the outputs of each layer."""
        self._require_bound()
        if mon not in self._monitors:
            self._monitors.append(mon)
        for recent in self._recent.values():
            for executor in recent.values():
                mon.install(executor)

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: KVStore | str | None = "local",
        optimizer: optimizers.Optimizer | str = "sgd",
        optimizer_params: Any = _USUAL_OPTIMIZER_PARAMS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: InitFunction | str | None = _USUAL_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
        *,
        checkpoint: FilePath | None = None,
        resume: bool = False,
        progress: bool | None = None,
    ) -> None:
        """Train from epoch `begin_epoch` up to `num_epoch`, first doing whatever set-up the module lacks.

        With the prefix `checkpoint`, each epoch's parameters and optimizer states are saved, and `resume`
        goes on from the last of those if there is one. `progress` shows a bar, by default on a terminal or
        in a notebook.
        """
        if num_epoch is None:
            raise ArgumentError("fit needs num_epoch")
        if resume and checkpoint is None:
            raise ArgumentError("resume needs the prefix of the files in checkpoint")
        scorer = metric.create(eval_metric)
        store = self._trainer.store_for(kvstore) if self._trainer else open_store(kvstore, self._compression)
        checkpoints = None if checkpoint is None else Checkpoints(checkpoint, store)
        resumed = checkpoints.last_epoch() if checkpoints and resume else 0
        if checkpoints and not resume and (last := checkpoints.last_epoch_here()) > begin_epoch + 1:
            self.logger.warning(
                "%s has epoch %d of an earlier run, which this one supersedes", checkpoint, last
            )

        if force_rebind or not (self.binded and self.for_training):
            self.bind(train_data.provide_data, train_data.provide_label, force_rebind=True)
        if monitor is not None:
            self.install_monitor(monitor)
        if checkpoints and resumed:
            checkpoints.load_params(self, resumed)
        elif force_init or arg_params or aux_params or not self.params_initialized:
            self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        if self._reshaped_size and (inputs := getattr(train_data, "provide_data", None)):
            self._reshaped_size = batch_size_of(describe(inputs))
        self.init_optimizer(store, optimizer, optimizer_params)
        if checkpoints and resumed:
            checkpoints.load_states(self, resumed)
            self.logger.info("Resuming after epoch %d", resumed)

        progress = progress if store is None or store.rank == 0 else False
        epochs = Epochs(
            self, train_data, scorer, batch_end_callback, monitor, sparse_row_id_fn, num_epoch, progress
        )
        for epoch in range(begin_epoch, num_epoch):
            if epoch >= resumed:
                if checkpoints:
                    checkpoints.seed(2 * epoch)
                epochs.run(epoch)
                if checkpoints:
                    checkpoints.save(self, epoch + 1)
                if epoch_end_callback is not None:
                    call_all(epoch_end_callback, epoch, self._symbol, *self.get_params())
                if eval_data is not None:
                    callbacks = (eval_batch_end_callback, eval_end_callback)
                    scores = self.score(eval_data, validation_metric or scorer, None, *callbacks, epoch=epoch)
                    for name, value in scores:
                        self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            elif hasattr(eval_data, "reset"):
                eval_data.reset()
            # Also for the epochs that are skipped, so that the data is shuffled as in an unbroken run.
            if checkpoints:
                checkpoints.seed(2 * epoch + 1)
            train_data.reset()
        self._require_trainer().settle()

    def _make_optimizer(
        self, optimizer: Any, settings: dict[str, Any], store: KVStore | None
    ) -> optimizers.Optimizer:
        if isinstance(optimizer, optimizers.Optimizer):
            return optimizer
        if not isinstance(optimizer, str):
            raise TypeError(f"optimizer must be an Optimizer or a name, not {type(optimizer).__name__}")
        batch_size = (self._reshaped_size or batch_size_of(self._bound_data)) * ranks_per_step(store)
        names = {name: name for name in self._param_names}
        usual = {"rescale_grad": 1 / batch_size, "sym": self._symbol, "param_idx2name": names}
        return optimizers.create(optimizer, **(usual | settings))

    def _start_from(self, prefix: FilePath, epoch: int, has_states: bool) -> None:
        self._loaded_params = _read_params_for(self.symbol, model._params_path(prefix, epoch))
        self.params_initialized = True
        self._states_to_load = model._states_path(prefix, epoch) if has_states else None

    def _announce_write(self, writer: Trainer | None = None) -> None:
        """Tell every other trainer of these parameters that they have changed."""
        for module in self._sharers:
            if module._trainer is not None and module._trainer is not writer:
                module._trainer.take_note_of(module._arguments())

    def _arguments(self) -> Params:
        return {name: self._first.arg_dict[name] for name in self._param_names}

    def _all_parameters(self) -> Params:
        return self._arguments() | self._first.aux_dict

    def _gradients(self) -> Params:
        gradients = {name: self._first.grad_dict[name] for name in self._param_names}
        return {name: gradient for name, gradient in gradients.items() if gradient is not None}

    def _require_ready(self) -> None:
        self._require_bound()
        if not self.params_initialized:
            which = "parameters of its own" if self._shared_names else "parameters"
            raise ArgumentError(f"the module has no {which} yet; call init_params, set_params or fit first")

    def _require_trainer(self) -> Trainer:
        if self._trainer is None:
            raise ArgumentError("the module has no optimizer yet; call init_optimizer or fit first")
        if self.binded and self.for_training and self._trainer.executor is not self._first:
            self._trainer.attach(self._first, self._all_parameters(), self._gradients())
        return self._trainer
