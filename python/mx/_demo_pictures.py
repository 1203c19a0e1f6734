"""The pictures of `mx demo --plot`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from ._extras import plotting_module
from .io import NDArrayIter
from .model import BatchEndParam

CLASS_NAMES = "T-shirt,trousers,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot".split(",")  # noqa: SIM905
_BLUE, _ORANGE, _RED = "#2a6fb0", "#d9791c", "#c62828"


class DemoPictures:
    """Watches the training, and draws it."""

    def __init__(self) -> None:
        # A bare Figure needs no display, and leaves pyplot's state alone.
        self._new_figure = plotting_module("matplotlib.figure").Figure
        self._losses: list[float] = []
        self._training_accuracy: dict[int, float] = {}
        self._test_accuracy: dict[int, float] = {}

    def watchers(self, test_batches: NDArrayIter) -> dict[str, Any]:
        """Arguments for `Module.fit`."""
        return {
            "eval_data": test_batches,
            "eval_metric": ["accuracy", "ce"],
            "validation_metric": "accuracy",
            "batch_end_callback": self._after_batch,
            "eval_end_callback": self._after_test,
        }

    def _after_batch(self, state: BatchEndParam) -> None:
        self._losses.append(dict(state.eval_metric.get_name_value())["cross-entropy"])
        self._training_accuracy[state.epoch + 1] = dict(state.eval_metric.get_global_name_value())["accuracy"]
        state.eval_metric.reset_local()

    def _after_test(self, state: BatchEndParam) -> None:
        self._test_accuracy[state.epoch + 1] = dict(state.eval_metric.get_name_value())["accuracy"]

    def save_curves(self, path: str) -> None:
        figure = self._new_figure(figsize=(10, 3.8), layout="constrained")
        loss, accuracy = figure.subplots(1, 2)
        count = len(self._losses)
        epochs = np.arange(1, count + 1) * len(self._test_accuracy) / count
        window = np.ones(max(1, count // 40))
        loss.plot(epochs, self._losses, color=_BLUE, alpha=0.25, linewidth=0.8, label="each batch")
        smoothed = (np.convolve(values, window / window.size, "valid") for values in (epochs, self._losses))
        loss.plot(*smoothed, color=_BLUE, label=f"mean of {window.size}")
        loss.set(title="Training loss", ylabel="Cross-entropy", ylim=(0, None))
        for name, by_epoch, colour in (
            ("training, during the epoch", self._training_accuracy, _BLUE),
            ("test, after the epoch", self._test_accuracy, _ORANGE),
        ):
            accuracy.plot(
                list(by_epoch), 100 * np.array([*by_epoch.values()]), "o-", color=colour, label=name
            )
        accuracy.set(title="Accuracy", ylabel="Correct (%)")
        for axes in (loss, accuracy):
            axes.set_xlabel("Epoch")
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
            axes.legend(frameon=False)
        figure.savefig(path, dpi=120)

    def save_predictions(
        self, path: str, images: NumpyArray[Any], labels: NumpyArray[Any], probabilities: NumpyArray[Any]
    ) -> None:
        figure = self._new_figure(figsize=(10, 6.6), layout="constrained")
        figure.suptitle("Predictions for the first test images, with mistakes in red")
        grid = figure.subplots(4, 8).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, image, label, row in zip(grid, images, labels, probabilities, strict=False):
            guess = int(row.argmax())
            truth = "" if guess == label else f"\nis: {CLASS_NAMES[label]}"
            axes.imshow(image[0], cmap="gray_r", vmin=0, vmax=255)
            title = f"{CLASS_NAMES[guess]} {row[guess]:.0%}{truth}"
            axes.set_title(title, fontsize=9, color=_RED if truth else "black")
        figure.savefig(path, dpi=120)
