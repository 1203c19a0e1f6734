"""Gradient descent and its close relatives. Further arguments of each are those of `Optimizer`."""

import math
from typing import Any

from .._choices import checked_choice
from ..lr_scheduler import DefaultRate
from ..ndarray import NDArray, array
from ..ndarray.ndarray import op
from ..ndarray.sparse import BaseSparseNDArray
from .base import Index, Optimizer, as_lists, register, zero_states


class _WithMomentum(Optimizer):
    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 1)[0] if self.momentum else None


def _interleaved(*columns: list[Any]) -> list[NDArray]:
    return [value for row in zip(*columns, strict=True) for value in row if value is not None]


@register
class SGD(_WithMomentum):
    """`state = momentum * state - lr * (grad + wd * weight)`, then `weight += state`.

    With `lazy_update`, a row_sparse gradient changes only its own rows.
    """

    aggregate_num = 1024

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update

    def create_state(self, index: Index, weight: NDArray) -> Any:
        stype = weight.stype if self.lazy_update else "default"
        return zero_states(weight, 1, stype)[0] if self.momentum else None

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        indices, *arrays = as_lists(index, weight, grad, state)
        dense = []
        for row in zip(*arrays, *self._begin_all(indices), strict=True):
            if any(isinstance(each, BaseSparseNDArray) for each in row[:2]):
                self._update_sparse(*row)
            else:
                dense.append(row)
        if dense:
            self._update_dense(*map(list, zip(*dense, strict=True)))

    def _update_sparse(self, weight: NDArray, grad: NDArray, state: Any, lr: float, wd: float) -> None:
        settings = {"lr": lr, "wd": wd, "lazy_update": self.lazy_update, **self._scaling(), "out": weight}
        if state is None:
            op.sgd_update(weight, grad, **settings)
        else:
            op.sgd_mom_update(weight, grad, state, momentum=self.momentum, **settings)

    def _update_dense(self, *columns: list[Any]) -> None:
        weights, grads, states, rates, decays = columns
        settings = {"lrs": rates, "wds": decays, "num_weights": len(weights), **self._scaling()}
        if states[0] is None:
            op.multi_sgd_update(*_interleaved(weights, grads), **settings, out=weights)
        else:
            inputs = _interleaved(weights, grads, states)
            op.multi_sgd_mom_update(*inputs, momentum=self.momentum, **settings, out=weights)


register(SGD, "ccsgd")


@register
class NAG(_WithMomentum):
    """SGD with Nesterov's momentum."""

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, _ = self._begin(index)
        settings = {"lr": lr, "wd": wd, **self._scaling(), "out": weight}
        if state is None:
            op.sgd_update(weight, grad, lazy_update=False, **settings)
        else:
            op.nag_mom_update(weight, grad, state, momentum=self.momentum, **settings)


@register
class Signum(_WithMomentum):
    """Steps by the sign of the gradient's moving average. `wd_lh` is decay that bypasses the average."""

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.01),
        momentum: float = 0.9,
        wd_lh: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, _ = self._begin(index)
        settings = {"lr": lr, **self._scaling(), "out": weight}
        if state is None:
            op.signsgd_update(weight, grad, wd=wd + self.wd_lh, **settings)
        else:
            op.signum_update(weight, grad, state, momentum=self.momentum, wd=wd, wd_lh=self.wd_lh, **settings)


@register
class SGLD(Optimizer):
    """Stochastic gradient Langevin dynamics: half a step of SGD, and normal noise of variance `lr`."""

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: None) -> None:
        lr, wd, _ = self._begin(index)
        op.sgd_update(weight, grad, lr=lr / 2, wd=wd, lazy_update=False, **self._scaling(), out=weight)
        weight += op._random_normal_like(weight, scale=math.sqrt(lr))


@register
class DCASGD(_WithMomentum):
    """SGD that corrects a stale gradient for the weight's last move, with the strength `lamda`."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lamda = lamda

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.copy()

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, _ = self._begin(index)
        velocity, previous = state
        stale = self._clipped(grad * self.rescale_grad)
        corrected = stale + op.square(stale) * (weight - previous) * self.lamda
        weight.copyto(previous)
        if velocity is None:
            op.sgd_update(weight, corrected, lr=lr, wd=wd, out=weight)
        else:
            op.sgd_mom_update(weight, corrected, velocity, lr=lr, wd=wd, momentum=self.momentum, out=weight)


@register
class LARS(_WithMomentum):
    """SGD whose rate for a layer is scaled by `eta * |weight| / (|grad| + wd * |weight| + eps)`.

    Weights named `*bias`, `*beta` or `*gamma` keep the plain rate. `momentum_correction` rescales the
    momentum when the rate changes.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.eta, self.eps = lazy_update, eta, eps
        self.momentum_correction = momentum_correction

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, _ = self._begin(index)
        rate, decay = array([lr]), array([wd])
        if not self.idx2name.get(index, str(index)).endswith(("bias", "beta", "gamma")):
            squares = op.multi_sum_sq(weight, grad, num_arrays=2)
            trust = {"eta": self.eta, "eps": self.eps, "rescale_grad": self.rescale_grad}
            rate = op.multi_lars(rate, squares[:1], squares[1:], decay, **trust)
        settings = {**self._scaling(), "out": weight}
        if state is None:
            op.preloaded_multi_sgd_update(weight, grad, rate, decay, **settings)
            return
        last_rate, self._carried[index] = self._carried.get(index), self.learning_rate
        change = self.learning_rate / last_rate if self.momentum_correction and last_rate else 1
        momentum = self.momentum * change
        op.preloaded_multi_sgd_mom_update(weight, grad, state, rate, decay, momentum=momentum, **settings)


@register
class LBSGD(_WithMomentum):
    """SGD on the mean of every `batch_scale` gradients, with a rate that is scaled up by as much.

    The scale is reached over `warmup_epochs`, along a "linear", "power2" or "sqrt" curve. With the strategy
    "lars" it is instead the ratio of the norms of weight and gradient, within 0.01 and 100.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        checked_choice("warmup_strategy", warmup_strategy, "linear", "power2", "sqrt", "lars")
        self.warmup_strategy, self.batch_scale = warmup_strategy, batch_scale
        self._warmup_updates = warmup_epochs * updates_per_epoch
        self._earlier_updates = begin_epoch * updates_per_epoch

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return super().create_state(index, weight), *zero_states(weight, 1)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, count = self._begin(index)
        count += self._earlier_updates - self.begin_num_update
        velocity, total = state
        total += grad
        if count % self.batch_scale:
            return
        mean = total / self.batch_scale
        total[:] = 0
        settings = {
            "lr": lr * self._scale(count, weight, mean, wd),
            "wd": wd,
            **self._scaling(),
            "out": weight,
        }
        if velocity is None:
            op.sgd_update(weight, mean, **settings)
        else:
            op.sgd_mom_update(weight, mean, velocity, momentum=self.momentum, **settings)

    def _scale(self, count: int, weight: NDArray, grad: NDArray, wd: float) -> float:
        if self.warmup_strategy == "lars":
            of_weight, of_grad = op.multi_sum_sq(weight, grad, num_arrays=2).tolist()
            return min(max(math.sqrt(of_weight / (of_grad + wd * of_weight + 1e-18)), 0.01), 100)
        done = min(1, count / max(self._warmup_updates, 1))
        power = {"linear": 1, "power2": 2, "sqrt": 0.5}[self.warmup_strategy]
        return 1 + (self.batch_scale - 1) * math.pow(done, power)
