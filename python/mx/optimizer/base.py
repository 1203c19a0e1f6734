"""What all optimizers share: rates, decay, counts of updates and float32 copies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from .._abi import as_list
from .._catalog import Catalog
from .._dtypes import dtype_name
from ..base import ArgumentError
from ..lr_scheduler import DefaultRate
from ..ndarray import NDArray, op, zeros
from ..symbol import Symbol

#: What tells one weight from another.
Index = int | str

_catalog: Catalog[Optimizer] = Catalog("optimizer")
register = _catalog.register
create = _catalog.create

_USUAL_RATE = 0.01


def zero_states(weight: NDArray, count: int, stype: str = "default") -> tuple[NDArray, ...]:
    return tuple(zeros(weight.shape, weight.context, weight.dtype, stype=stype) for _ in range(count))


class Optimizer:
    """The base of optimizers. A subclass defines `update`, and `create_state` if it keeps any.

    Gradients are multiplied by `rescale_grad`, then limited to `clip_gradient`. `lr_scheduler` maps the
    number of updates to the rate; a `learning_rate` that you give replaces its `base_lr`. With
    `multi_precision`, 16-bit weights are updated through float32 copies.

    The rate and the weight decay `wd` have a multiplier for each weight, from `set_lr_mult`, `set_wd_mult`
    or the variables of `sym`. Of the weights in `param_idx2name`, only `*_weight` and `*_gamma` decay.
    """

    opt_registry: ClassVar[dict[str, type[Optimizer]]] = _catalog.classes
    register = staticmethod(register)
    create_optimizer = staticmethod(create)

    #: Above zero if `update` also takes lists, of at most so many weights of one dtype. A subclass with an
    #: `update` of its own does not inherit this, and so gets single arrays unless it sets it too.
    aggregate_num = 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        deciding = {"aggregate_num", "update", "update_multi_precision"}
        nearest = next(vars(each) for each in cls.__mro__ if deciding & vars(each).keys())
        if "aggregate_num" not in nearest:
            cls.aggregate_num = 0

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        sym: Symbol | None = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr = _USUAL_RATE if learning_rate is None else learning_rate
        self.lr_scheduler = lr_scheduler
        if lr_scheduler is not None and learning_rate is not None:
            _replace_base_rate(lr_scheduler, learning_rate)
        self.begin_num_update = self.num_update = begin_num_update
        self.multi_precision = multi_precision
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self._tags = {} if sym is None else sym.attr_dict()
        self._index_update_count: dict[Index, int] = {}
        #: One number that a rule carries from an update of a weight to the next. It is saved with the states.
        self._carried: dict[Index, float] = {}
        self.set_lr_mult({})
        self.set_wd_mult({})

    @property
    def learning_rate(self) -> float:
        """The current rate, from the schedule if there is one."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. With a schedule, this is an error."""
        if self.lr_scheduler is not None:
            raise ArgumentError("the rate of this optimizer comes from its lr_scheduler, and cannot be set")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Set multipliers of the rate, by index or name, in place of those of earlier calls."""
        self.lr_mult = {**self._tagged("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Set multipliers of the weight decay, by index or name, in place of those of earlier calls."""
        exempt = {name: 0.0 for name in self.idx2name.values() if not name.endswith(("_weight", "_gamma"))}
        self.wd_mult = {**exempt, **self._tagged("__wd_mult__"), **args_wd_mult}

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """What the rule keeps for a weight: None, an array, or a tuple of such."""

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """Like `create_state`; for a weight that needs a float32 copy, a pair of that and its state."""
        if not self._needs_copy(weight):
            return self.create_state(index, weight)
        precise = weight.astype(np.float32)
        return precise, self.create_state(index, precise)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Like `update`, with a state from `create_state_multi_precision`."""
        if not self._needs_copy(as_list(weight)[0]):
            self.update(index, weight, grad, state)
            return
        for one_index, one_weight, one_grad, (precise, rest) in zip(
            *as_lists(index, weight, grad, state), strict=True
        ):
            self.update(one_index, precise, one_grad.astype(np.float32), rest)
            precise.copyto(one_weight)

    # Subclasses that were written for MXNet call the next three.

    def _update_count(self, index: Index | list[Index]) -> None:
        for each in as_lists(index)[0]:
            count = self._index_update_count.get(each, self.begin_num_update) + 1
            self._index_update_count[each] = count
            self.num_update = max(self.num_update, count)

    def _get_lr(self, index: Index) -> float:
        return self.learning_rate * self._multiplier(index, "lr_mult")

    def _get_wd(self, index: Index) -> float:
        return self.wd * self._multiplier(index, "wd_mult")

    def _multiplier(self, index: Index, kind: str) -> float:
        if index in self.param_dict:
            return float(getattr(self.param_dict[index], kind))
        table = getattr(self, kind)
        return float(table[index] if index in table else table.get(self.idx2name.get(index), 1))

    def _tagged(self, tag: str) -> dict[Any, float]:
        return {name: float(tags[tag]) for name, tags in self._tags.items() if tag in tags}

    def _needs_copy(self, weight: NDArray) -> bool:
        return self.multi_precision and dtype_name(weight.dtype) in ("float16", "bfloat16")

    def _begin(self, index: Index) -> tuple[float, float, int]:
        """Count an update, and return its rate, its weight decay and its number."""
        self._update_count(index)
        return self._get_lr(index), self._get_wd(index), self._index_update_count[index]

    def _begin_all(self, indices: list[Index]) -> tuple[list[float], list[float]]:
        """Count an update of each weight, and return their rates and weight decays."""
        self._update_count(indices)
        return list(map(self._get_lr, indices)), list(map(self._get_wd, indices))

    def _scaling(self) -> dict[str, float]:
        """The settings with which an update operator prepares a gradient."""
        return {"rescale_grad": self.rescale_grad, "clip_gradient": self.clip_gradient or -1}

    def _clipped(self, grad: NDArray) -> Any:
        limit = self._scaling()["clip_gradient"]
        return op.clip(grad, -limit, limit) if limit > 0 else grad


def as_lists(index: Any, *others: Any) -> tuple[list[Any], ...]:
    """The arguments of `update`, for one weight or several, as lists."""
    if isinstance(index, (list, tuple)):
        return list(index), *map(list, others)
    return [index], *([other] for other in others)


def _replace_base_rate(scheduler: Any, rate: float) -> None:
    own = getattr(scheduler, "base_lr", DefaultRate())
    if isinstance(rate, DefaultRate) and not isinstance(own, DefaultRate):
        return
    scheduler.base_lr = rate
    if getattr(scheduler, "warmup_final_lr", None) == own:
        scheduler.warmup_final_lr = rate
