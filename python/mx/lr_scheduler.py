"""Learning rates as functions of the number of updates. They keep no state, so a resumed run needs none."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from ._choices import checked_choice
from .base import ArgumentError

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


class DefaultRate(float):
    """A rate that the user has not chosen. Between an optimizer and its schedule, a chosen one counts."""


_USUAL_RATE = DefaultRate(0.01)


class LRScheduler:
    """The base of schedules; a subclass defines `__call__(num_update)`.

    In the first `warmup_steps` updates the rate climbs from `warmup_begin_lr` to `base_lr`, or with
    `warmup_mode="constant"` stays at the former.
    """

    def __init__(
        self,
        base_lr: float = _USUAL_RATE,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0:
            raise ArgumentError(f"warmup_steps must not be negative, but is {warmup_steps}")
        if warmup_begin_lr > base_lr:
            raise ArgumentError(f"warmup_begin_lr is {warmup_begin_lr}, which is above base_lr, {base_lr}")
        checked_choice("warmup_mode", warmup_mode, "linear", "constant")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_begin_lr, self.warmup_mode = warmup_steps, warmup_begin_lr, warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate for an update within the warm-up."""
        climbed = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + climbed * (self.warmup_final_lr - self.warmup_begin_lr)

    def __call__(self, num_update: int) -> float:
        return self.get_warmup_lr(num_update) if num_update < self.warmup_steps else self._rate(num_update)

    def _rate(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


def _checked_factor(factor: float) -> float:
    if factor > 1:
        raise ArgumentError(f"factor must be at most 1, not {factor}")
    return factor


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = _USUAL_RATE,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise ArgumentError(f"step must be at least 1, not {step}")
        self.step, self.factor, self.stop_factor_lr = step, _checked_factor(factor), stop_factor_lr

    def _rate(self, num_update: int) -> float:
        drops = (num_update - 1) // self.step
        return max(self.base_lr * self.factor**drops, self.stop_factor_lr) if drops > 0 else self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after each of the updates that `step` lists."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = _USUAL_RATE,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if len(step) == 0 or any(before >= after for before, after in pairwise([0, *step])):
            raise ArgumentError(f"step must list rising numbers of updates from 1 up, not {step}")
        self.step, self.factor = list(step), _checked_factor(factor)

    def _rate(self, num_update: int) -> float:
        return self.base_lr * self.factor ** bisect_left(self.step, num_update)


class _Decay(LRScheduler):
    """From `base_lr` at the end of the warm-up to `final_lr` at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = _USUAL_RATE,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update <= warmup_steps:
            raise ArgumentError(f"max_update must be above warmup_steps, {warmup_steps}, not {max_update}")
        self.max_update, self.final_lr = max_update, final_lr

    def _rate(self, num_update: int) -> float:
        done = min(1, (num_update - self.warmup_steps) / (self.max_update - self.warmup_steps))
        return self.final_lr + self._share_left(done) * (self.base_lr - self.final_lr)

    def _share_left(self, done: float) -> float:
        raise NotImplementedError


class PolyScheduler(_Decay):
    """Falls from `base_lr` to `final_lr` at `max_update`, as the share of updates left to the power `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = _USUAL_RATE,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _share_left(self, done: float) -> float:
        return math.pow(1 - done, self.power)


class CosineScheduler(_Decay):
    """Falls from `base_lr` to `final_lr` at `max_update`, along half a wave of the cosine."""

    def _share_left(self, done: float) -> float:
        return (1 + math.cos(math.pi * done)) / 2
