"""What all metrics share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._abi import as_list
from .._catalog import Catalog
from ..base import ArgumentError
from ..ndarray import NDArray

Arrays = NDArray | Sequence[NDArray]
Names = Sequence[str] | None

_catalog: Catalog[EvalMetric] = Catalog("evaluation metric")
register = _catalog.register
alias = _catalog.alias


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """A metric from a name and arguments, a function of NumPy labels and predictions, or a list of such."""
    if isinstance(metric, EvalMetric):
        return metric
    if isinstance(metric, (list, tuple)):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if isinstance(metric, Mapping):
        return create(**metric)
    return (
        CustomMetric(metric, *args, **kwargs)
        if callable(metric)
        else _catalog.create(metric, *args, **kwargs)
    )


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Fail unless the lengths agree, or with `shape` the shapes. `wrap` puts a lone array into a list."""
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise ArgumentError(f"the labels have size {sizes[0]}, but the predictions have size {sizes[1]}")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def _chosen(arrays: Mapping[str, NDArray], names: Names) -> list[NDArray]:
    for name in names or ():
        if name not in arrays:
            raise ArgumentError(f"the metric asks for {name!r}, but there are only {', '.join(arrays)}")
    return [arrays[name] for name in (arrays if names is None else names)]


class EvalMetric:
    """The base of metrics. A subclass's `update` adds to `sum_metric` and `num_inst`, its denominator.

    `output_names` and `label_names` choose among a module's arrays. The "global" score goes on through
    `reset_local`, with which callbacks report on recent batches.
    """

    def __init__(
        self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name, self.output_names, self.label_names = str(name), output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Add a batch: a list of label arrays, and a list of as many outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        """Like `update`, on the arrays that `label_names` and `output_names` choose."""
        self.update(_chosen(label, self.label_names), _chosen(pred, self.output_names))

    def reset(self) -> None:
        """Forget all examples."""
        self.sum_metric: Any = 0.0
        self.global_sum_metric: Any = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        """Forget the examples behind `get`, and keep those behind `get_global`."""
        self.sum_metric, self.num_inst = 0.0, 0

    def get(self) -> tuple[Any, Any]:
        """The name and the score, which is NaN before the first batch."""
        return self.name, self._score(self.sum_metric, self.num_inst) if self.num_inst else math.nan

    def get_global(self) -> tuple[Any, Any]:
        """Like `get`, over all examples since `reset`."""
        # A subclass of a built-in metric may keep no global sums, or have a `get` of its own.
        count = getattr(self, "global_num_inst", 0) if self._has_global_stats else 0
        if not count or count == self.num_inst:
            return self.get()
        return self.name, self._score(self.global_sum_metric, count)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """The result of `get` as pairs of name and score."""
        return list(zip(*map(as_list, self.get()), strict=True))

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """The result of `get_global` as pairs of name and score."""
        return list(zip(*map(as_list, self.get_global()), strict=True))

    def get_config(self) -> dict[str, Any]:
        """What `create` needs to make the same metric."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {"metric": type(self).__name__, **names, **self._kwargs}

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def _score(self, total: Any, count: int) -> Any:
        return total / count


class SummedMetric(EvalMetric):
    """A metric that adds up what `_measure` says of each pair of label and output."""

    def __init__(self, name: str, output_names: Names, label_names: Names, **settings: Any) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, **settings)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in self._pairs(as_list(labels), as_list(preds)):
            total, count = self._measure(label, pred)
            self.sum_metric = self._added(self.sum_metric, total)
            self.global_sum_metric = self._added(self.global_sum_metric, total)
            self.num_inst += count
            self.global_num_inst += count

    def _pairs(self, labels: list[NDArray], preds: list[NDArray]) -> Iterator[tuple[NDArray, NDArray]]:
        if len(labels) != len(preds):
            raise ArgumentError(
                f"{self.name} needs a label for each output, but got {len(labels)} for {len(preds)}; "
                "choose among them with output_names and label_names"
            )
        return zip(labels, preds, strict=True)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        raise NotImplementedError

    def _added(self, total: Any, more: Any) -> Any:
        return total + more

    def _check_fit(self, label: NDArray, pred: NDArray, needed_labels: int | None) -> None:
        if label.size != needed_labels:
            raise ArgumentError(
                f"{self.name}: labels of shape {label.shape} do not fit predictions of shape {pred.shape}"
            )


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics as one."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names)
        self.metrics += map(create, metrics or ())

    def add(self, metric: Any) -> None:
        """Append a metric, given as anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The metric at this place."""
        return self.metrics[index]

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        chosen = [
            dict(zip(arrays if names is None else names, _chosen(arrays, names), strict=True))
            for arrays, names in ((label, self.label_names), (pred, self.output_names))
        ]
        for metric in self.metrics:
            metric.update_dict(*chosen)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _columns([pair for metric in self.metrics for pair in metric.get_name_value()])

    def get_global(self) -> tuple[Any, Any]:
        return _columns([pair for metric in self.metrics for pair in metric.get_global_name_value()])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [metric.get_config() for metric in self.metrics]}


def _columns(pairs: list[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    return [name for name, _ in pairs], [value for _, value in pairs]


@register
class CustomMetric(SummedMetric):
    """`feval(label, pred)` gets NumPy arrays, and returns a score or a pair of a sum and a count."""

    def __init__(
        self,
        feval: Callable[[Any, Any], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({name})" if "<" in name else name
        super().__init__(
            name, output_names, label_names, feval=feval, allow_extra_outputs=allow_extra_outputs
        )
        self._feval, self._allows_extra_outputs = feval, allow_extra_outputs

    def _pairs(self, labels: list[NDArray], preds: list[NDArray]) -> Iterator[tuple[NDArray, NDArray]]:
        return super()._pairs(labels, preds[: len(labels)] if self._allows_extra_outputs else preds)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[Any, int]:
        result = self._feval(label.asnumpy(), pred.asnumpy())
        return (result[0], result[1]) if isinstance(result, tuple) else (result, 1)


def from_numpy(
    numpy_feval: Callable[[Any, Any], Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """A metric from a function of NumPy labels and predictions."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
