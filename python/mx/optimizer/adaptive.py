"""Optimizers that give each element a rate of its own. Further arguments are those of `Optimizer`."""

import math
from typing import Any

from ..base import ArgumentError
from ..lr_scheduler import DefaultRate
from ..ndarray import NDArray, full, zeros
from ..ndarray.ndarray import op
from .base import Index, Optimizer, as_lists, register, zero_states


def _blend(average: NDArray, value: NDArray, kept: float) -> None:
    """Move a running average towards `value`."""
    op.elemwise_add(average * kept, value * (1 - kept), out=average)


class _WithMoments(Optimizer):
    """Keeps two running averages, which forget at the rates `beta1` and `beta2`."""

    def __init__(self, beta1: float, beta2: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
            raise ArgumentError(f"beta1 and beta2 must be from 0 to below 1, not {beta1} and {beta2}")
        self.beta1, self.beta2 = beta1, beta2

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 2)

    def _betas(self) -> dict[str, float]:
        return {"beta1": self.beta1, "beta2": self.beta2}


@register
class Adam(_WithMoments):
    """Steps by the gradient's running mean over the root of its running square."""

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.lazy_update = epsilon, lazy_update

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 2, weight.stype if self.lazy_update else "default")

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, count = self._begin(index)
        unbiased = lr * math.sqrt(1 - self.beta2**count) / (1 - self.beta1**count)
        settings = {
            "epsilon": self.epsilon,
            "lazy_update": self.lazy_update,
            **self._betas(),
            **self._scaling(),
        }
        op.adam_update(weight, grad, *state, lr=unbiased, wd=wd, **settings, out=weight)


@register
class AdamW(_WithMoments):
    """Adam whose decay bypasses the running averages: each step also takes `lr * wd * weight` off."""

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, count = self._begin(index)
        root = math.sqrt(1 - self.beta2**count)
        # The operator's `eta` scales the whole step, which leaves its `lr` to correct the averages' bias.
        settings = {"eta": lr, "lr": root / (1 - self.beta1**count), "epsilon": self.epsilon * root, "wd": wd}
        settings |= self._betas() | self._scaling()
        scale = full(1, settings.pop("rescale_grad"), ctx=weight.context)
        op._adamw_update(weight, grad, *state, scale, **settings, out=weight)


@register
class Adamax(_WithMoments):
    """Adam with the gradient's fading maximum in place of the root of its square."""

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.002),
        beta1: float = 0.9,
        beta2: float = 0.999,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, count = self._begin(index)
        mean, peak = state
        grad = self._clipped(grad * self.rescale_grad + weight * wd)
        _blend(mean, grad, self.beta1)
        op._maximum(peak * self.beta2, op.abs(grad), out=peak)
        # An element that has never had a gradient stays, where 0 / 0 would make it NaN.
        weight -= mean / (peak + (peak == 0)) * (lr / (1 - self.beta1**count))


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum, which `schedule_decay` raises over time."""

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.schedule_decay = epsilon, schedule_decay

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, count = self._begin(index)
        mean, square = state
        grad = self._clipped(grad * self.rescale_grad + weight * wd)
        _blend(mean, grad, self.beta1)
        _blend(square, op.square(grad), self.beta2)
        now, ahead = (
            self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (count, count + 1)
        )
        product = self._carried[index] = self._carried.get(index, 1) * now
        direction = grad * ((1 - now) / (1 - product)) + mean * (ahead / (1 - product * ahead))
        weight -= direction * lr / (op.sqrt(square / (1 - self.beta2**count)) + self.epsilon)


@register
class FTML(_WithMoments):
    """Follow the Moving Leader."""

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 3)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, count = self._begin(index)
        settings = {"epsilon": self.epsilon, **self._betas(), **self._scaling()}
        settings["clip_grad"] = settings.pop("clip_gradient")
        op.ftml_update(weight, grad, *state, lr=lr, wd=wd, t=count, **settings, out=weight)


@register
class LAMB(_WithMoments):
    """Adam whose step for a layer is scaled to the weight's norm, which the two bounds limit."""

    aggregate_num = 1024

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.bias_correction = epsilon, bias_correction
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        indices, weights, grads, states = as_lists(index, weight, grad, state)
        rates, decays = self._begin_all(indices)
        op._multi_lamb_update(
            *(
                array
                for w, g, moments in zip(weights, grads, states, strict=True)
                for array in (w, g, *moments)
            ),
            learning_rates=rates,
            wds=decays,
            step_count=[self._index_update_count[each] for each in indices],
            num_tensors=len(weights),
            epsilon=self.epsilon,
            bias_correction=self.bias_correction,
            lower_bound=self.lower_bound or -1,
            upper_bound=self.upper_bound or -1,
            **self._betas(),
            **self._scaling(),
            out=weights,
        )


@register
class AdaGrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 1, weight.stype)[0]

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        lr, wd, _ = self._begin(index)
        settings = {"epsilon": self.float_stable_eps, **self._scaling()}
        op._sparse_adagrad_update(weight, grad, state, lr=lr, wd=wd, **settings, out=weight)


@register
class GroupAdaGrad(Optimizer):
    """AdaGrad with one sum for each row of a matrix. It has no weight decay."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.wd:
            raise ArgumentError(f"GroupAdaGrad has no weight decay, but wd is {self.wd}")
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros((len(weight), 1), weight.context, weight.dtype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        lr, _, _ = self._begin(index)
        settings = {"epsilon": self.float_stable_eps, **self._scaling()}
        op._contrib_group_adagrad_update(weight, grad, state, lr=lr, **settings, out=weight)


@register
class AdaDelta(Optimizer):
    """Scales the gradient by the running size of earlier steps over its own. It has no learning rate."""

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 2)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        _, wd, _ = self._begin(index)
        grad_square, step_square = state
        grad = self._clipped(grad * self.rescale_grad)
        _blend(grad_square, op.square(grad), self.rho)
        step = grad * op.sqrt((step_square + self.epsilon) / (grad_square + self.epsilon))
        _blend(step_square, op.square(step), self.rho)
        op.sgd_update(weight, step, lr=1, wd=wd, out=weight)


@register
class RMSProp(Optimizer):
    """Divides the gradient by the root of its running square, which forgets at the rate `gamma1`.

    If `centered`, it divides by the standard deviation instead, and has the momentum `gamma2`.
    """

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 3 if self.centered else 1)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, _ = self._begin(index)
        settings = {"lr": lr, "wd": wd, "gamma1": self.gamma1, "epsilon": self.epsilon, **self._scaling()}
        settings["clip_weights"] = self.clip_weights or -1
        if self.centered:
            op.rmspropalex_update(weight, grad, *state, gamma2=self.gamma2, **settings, out=weight)
        else:
            op.rmsprop_update(weight, grad, *state, **settings, out=weight)


@register
class Ftrl(Optimizer):
    """Follow the Regularised Leader, whose L1 penalty `lamda1` makes weights sparse."""

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = DefaultRate(0.1), beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.lamda1, self.beta = lamda1, beta

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zero_states(weight, 2, weight.stype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, _ = self._begin(index)
        settings = {"lamda1": self.lamda1, "beta": self.beta, **self._scaling()}
        op.ftrl_update(weight, grad, *state, lr=lr, wd=wd, **settings, out=weight)
