"""Metrics of real values. A batch counts by its size, so a short one is not overrated."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._choices import checked_choice
from ..ndarray import NDArray, op
from .base import Names, SummedMetric, alias, register


class _OfValues(SummedMetric):
    def _values(self, label: NDArray, pred: NDArray) -> tuple[NDArray, NDArray]:
        # Axes may have been merged, but as many axes of other sizes mean another order of the values.
        labelled, predicted = ([size for size in each.shape if size != 1] for each in (label, pred))
        is_reordered = len(labelled) == len(predicted) and labelled != predicted
        self._check_fit(label, pred, None if is_reordered else pred.size)
        return label.astype(np.float64).reshape(-1), pred.astype(np.float64).reshape(-1)


@register
class MAE(_OfValues):
    """The mean absolute error."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        label, pred = self._values(label, pred)
        return op.abs(label - pred).sum().item(), label.size


@register
class MSE(_OfValues):
    """The mean squared error."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        label, pred = self._values(label, pred)
        return op.square(label - pred).sum().item(), label.size


@register
class RMSE(MSE):
    """The root of the mean squared error of all examples."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, total: Any, count: int) -> Any:
        return math.sqrt(total / count)


@register
@alias("pearsonr")
class PearsonCorrelation(_OfValues):
    """The correlation of labels and predictions: averaged over batches ("macro") or pooled ("micro")."""

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        checked_choice("average", average, "macro", "micro")
        super().__init__(name, output_names, label_names, average=average)
        self.average = average

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        columns = op.stack(*self._values(label, pred), axis=1)
        means = columns.mean(axis=0)
        centred = columns - means
        moments = (label.size, means.asnumpy(), op.dot(centred, centred, transpose_a=True).asnumpy())
        return (_correlation(moments), 1) if self.average == "macro" else (moments, label.size)

    def _added(self, total: Any, more: Any) -> Any:
        if not isinstance(total, tuple):
            return total + more if self.average == "macro" else more
        # Centred sums, since those of plain squares lose the spread of values far from zero.
        count, shift = total[0] + more[0], more[1] - total[1]
        scatter = total[2] + more[2] + np.outer(shift, shift) * (total[0] * more[0] / count)
        return count, total[1] + shift * (more[0] / count), scatter

    def _score(self, total: Any, count: int) -> Any:
        return total / count if self.average == "macro" else _correlation(total)


def _correlation(moments: Any) -> float:
    (of_labels, joint), (_, of_predictions) = moments[2].tolist()
    return float(joint / math.sqrt(of_labels * of_predictions)) if of_labels and of_predictions else math.nan


@register
class Loss(SummedMetric):
    """The mean of the outputs, for networks that put out their loss. It needs no labels."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _pairs(self, labels: list[NDArray], preds: list[NDArray]) -> Iterator[tuple[NDArray, NDArray]]:
        return zip(preds, preds, strict=True)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        return pred.astype(np.float64).sum().item(), pred.size
