"""Metrics whose labels are the numbers of classes."""

import math
from typing import Any

import numpy as np

from .._choices import checked_choice
from ..base import ArgumentError
from ..ndarray import NDArray
from ..ndarray.ndarray import op
from .base import Names, SummedMetric, alias, register


def _flat(array: NDArray, dtype: Any = np.int64) -> NDArray:
    return array.astype(dtype, copy=False).reshape(-1)


def _best_classes(scores: NDArray, axis: int) -> NDArray:
    """The positions come in the dtype of the scores, so a narrow one is widened."""
    is_narrow = np.dtype(scores.dtype).itemsize < 4
    best: NDArray = op.argmax(scores.astype(np.float32) if is_narrow else scores, axis=axis)
    return best


def _check_classes(metric: str, label: NDArray, classes: int) -> None:
    for extreme in (label.min().item(), label.max().item()):
        if not 0 <= extreme < classes:
            raise ArgumentError(
                f"{metric}: there is a label {extreme:g}, but the classes are 0 to {classes - 1}"
            )


@register
@alias("acc")
class Accuracy(SummedMetric):
    """The share of right predictions: the largest scores along `axis`, or classes in the labels' shape."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        chosen = pred if pred.shape == label.shape else _best_classes(pred, self.axis)
        self._check_fit(label, pred, chosen.size)
        return (_flat(chosen) == _flat(label)).sum().item(), label.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(SummedMetric):
    """The share of examples whose class is among the `top_k` largest scores."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ArgumentError(f"top_k must be at least 1, not {top_k}")
        super().__init__(f"{name.removesuffix(f'_{top_k}')}_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        classes = pred.shape[-1]
        self._check_fit(label, pred, pred.size // classes)
        best = op.topk(pred.reshape(-1, classes), k=min(self.top_k, classes), dtype=np.int64)
        return (best == _flat(label).reshape(-1, 1)).sum().item(), label.size


@register
@alias("ce")
class CrossEntropy(SummedMetric):
    """The mean of `-log(p + eps)`, where p is the probability that the last axis gives the right class."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        classes = pred.shape[-1]
        self._check_fit(label, pred, pred.size // classes)
        _check_classes(self.name, label, classes)
        right = _flat(op.pick(pred.reshape(-1, classes), _flat(label)), np.float64)
        return -op.log(right + self.eps).sum().item(), label.size


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(SummedMetric):
    """The exponential of the cross-entropy, over the labels other than `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)
        self.ignore_label, self.axis = ignore_label, axis

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        classes = pred.shape[self.axis]
        self._check_fit(label, pred, pred.size // classes)
        label = _flat(label, np.float64)
        counts = op.ones_like(label) if self.ignore_label is None else label != self.ignore_label
        _check_classes(self.name, label * counts, classes)
        others = [size for axis, size in enumerate(pred.shape) if axis != self.axis % pred.ndim]
        right = _flat(op.pick(pred, label.reshape(others or 1), axis=self.axis), np.float64)
        return -(op.log(op._maximum_scalar(right, scalar=1e-10)) * counts).sum().item(), int(counts.sum())

    def _score(self, total: Any, count: int) -> Any:
        return math.exp(total / count)


class _FromConfusion(SummedMetric):
    """A function of the matrix that counts each true class (row) with each predicted one (column).

    "micro" pools the matrices of all batches, and "macro" averages their scores.
    """

    _is_binary = True

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        checked_choice("average", average, "macro", "micro")
        super().__init__(name, output_names, label_names, **({"average": average} if self._is_binary else {}))
        self.average = average

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        has_scores = pred.shape != label.shape
        chosen = _best_classes(pred, 1) if has_scores else pred
        self._check_fit(label, pred, chosen.size)
        classes = 2 if self._is_binary else 1 + int(max(label.max().item(), chosen.max().item()))
        _check_classes(self.name, label, classes)
        _check_classes(self.name, chosen, classes)
        true, predicted = (op.one_hot(_flat(each), classes, dtype=np.float64) for each in (label, chosen))
        confusion = op.dot(true, predicted, transpose_a=True).asnumpy()
        return (self._of_confusion(confusion), 1) if self.average == "macro" else (confusion, label.size)

    def _added(self, total: Any, more: Any) -> Any:
        if np.ndim(total) == 0:
            return total + more
        classes = max(len(total), len(more))
        return np.pad(total, (0, classes - len(total))) + np.pad(more, (0, classes - len(more)))

    def _score(self, total: Any, count: int) -> Any:
        return total / count if self.average == "macro" else self._of_confusion(total)

    def _of_confusion(self, confusion: Any) -> float:
        raise NotImplementedError


def _correlation(confusion: Any, if_undefined: float) -> float:
    true, predicted, count = confusion.sum(axis=1), confusion.sum(axis=0), confusion.sum()
    spread = (count**2 - true @ true) * (count**2 - predicted @ predicted)
    return (
        float((count * confusion.trace() - true @ predicted) / math.sqrt(spread)) if spread else if_undefined
    )


@register
class F1(_FromConfusion):
    """The harmonic mean of precision and recall of class 1: by batch ("macro") or pooled ("micro")."""

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _of_confusion(self, confusion: Any) -> float:
        (_, false_alarms), (misses, hits) = confusion
        return float(2 * hits / (2 * hits + false_alarms + misses)) if hits else 0.0


@register
class MCC(_FromConfusion):
    """Matthews' correlation coefficient for two classes: by batch ("macro") or pooled ("micro")."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _of_confusion(self, confusion: Any) -> float:
        return _correlation(confusion, if_undefined=0.0)


@register
class PCC(_FromConfusion):
    """Matthews' correlation coefficient for any number of classes, pooled over the batches."""

    _is_binary = False

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._has_global_stats = has_global_stats

    def _of_confusion(self, confusion: Any) -> float:
        return _correlation(confusion, if_undefined=math.nan)
