"""One set of parameters for a family of graphs."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._abi import FilePath
from ..base import ArgumentError
from ..context import Context
from ..name import NameManager
from ..symbol import Symbol
from ._network import Shapes, describe
from .module import Module

SymbolMaker = Callable[[Any], tuple[Symbol, Sequence[str], Sequence[str] | None]]


class BucketingModule(Module):
    """Runs each batch on the graph for its `bucket_key`, such as the length of its sequences.

    `sym_gen(key)` returns a symbol, its data names and its label names. The graph of `default_bucket_key`
    must have all parameters, and is the one that checkpoints hold. Like a `Module`, it serves one thread
    at a time.
    """

    def __init__(
        self,
        sym_gen: SymbolMaker,
        default_bucket_key: Any = None,
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Mapping[str, Any] | None = None,
    ) -> None:
        if default_bucket_key is None:
            raise ArgumentError("BucketingModule needs a default_bucket_key")
        self._sym_gen, self._default_key = sym_gen, default_bucket_key
        symbol, data_names, label_names = self._generate(default_bucket_key)
        settings = (
            logger,
            context,
            work_load_list,
            fixed_param_names,
            state_names,
            group2ctxs,
            compression_params,
        )
        super().__init__(symbol, data_names, label_names, *settings)
        self._symbols = {default_bucket_key: symbol}

    @staticmethod
    def load(
        prefix: FilePath,
        epoch: int,
        load_optimizer_states: bool = False,
        sym_gen: SymbolMaker | None = None,
        default_bucket_key: Any = None,
        **kwargs: Any,
    ) -> "BucketingModule":
        """A module with the parameters of a checkpoint, and the graphs of `sym_gen`."""
        if sym_gen is None:
            raise ArgumentError("BucketingModule.load needs sym_gen")
        module = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        module._start_from(prefix, epoch, load_optimizer_states)
        return module

    def switch_bucket(self, bucket_key: Any, data_shapes: Shapes, label_shapes: Shapes | None = None) -> None:
        """Go on with another graph. `forward` does so by itself."""
        self._require_bound()
        self._switch(bucket_key, describe(data_shapes), describe(label_shapes))

    def _generate(self, key: Any) -> tuple[Symbol, Sequence[str], Sequence[str] | None]:
        # Layers without a name must get the same one in every graph.
        with NameManager():
            return self._sym_gen(key)

    def _symbol_for(self, bucket_key: Any) -> tuple[Any, Symbol]:
        key = self._default_key if bucket_key is None else bucket_key
        if key not in self._symbols:
            symbol, data_names, label_names = self._generate(key)
            known = {*self._symbol.list_inputs(), *data_names, *(label_names or ())}
            if unknown := [name for name in symbol.list_inputs() if name not in known]:
                raise ArgumentError(
                    f"bucket {key!r} has {', '.join(unknown)}, which the default bucket lacks"
                )
            self._symbols[key] = symbol
        return key, self._symbols[key]
