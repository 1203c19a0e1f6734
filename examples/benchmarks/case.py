"""A job as a worker sees it: the graph, and values that are the same in every process."""

import json
import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

SGD = {"lr": 0.001, "momentum": 0.9, "wd": 1e-4}
#: Adds are too quick to time one by one.
ADDS_PER_RUN = 200
RECORDED_OPERATORS = 30


@dataclass
class Case:
    folder: Path
    work: str
    threads: int
    precision: str
    #: The symbol's JSON, if the job has one.
    graph: str | None
    input_names: list[str]
    #: Of inputs, weights and auxiliary states.
    shapes: dict[str, list[int]]
    index_limits: dict[str, int]
    #: Of each operator's first output, by the operator's name.
    output_shapes: dict[str, list[int]] = field(default_factory=dict)
    #: Scales the weights of convolutions and dense layers.
    gain: float = 1

    @classmethod
    def load(cls, folder: str) -> "Case":
        return cls(Path(folder), **json.loads(Path(folder, "case.json").read_text()))

    def save(self) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "folder"}
        (self.folder / "case.json").write_text(json.dumps(fields))

    def values(self, name: str) -> np.ndarray:
        """Drawn in place, so that they add nothing to the peak of memory."""
        random, shape = np.random.default_rng(zlib.crc32(name.encode())), self.shapes[name]
        if name in self.index_limits:
            return random.integers(self.index_limits[name], size=shape).astype("f")
        middle, reach = 0, 0.05
        if name in self.input_names:
            reach = 1
        elif name.endswith(("gamma", "_var")):
            middle, reach = 1, 0.2
        elif len(shape) > 1:
            reach = self.gain * math.sqrt(4 / math.prod(shape[1:]))
        values = random.random(shape, np.float32)
        values *= 2 * reach
        values += middle - reach
        return values

    def inputs(self, index_dtype: type = np.float32) -> dict[str, np.ndarray]:
        return {
            name: self.values(name).astype(index_dtype if name in self.index_limits else "f", copy=False)
            for name in self.input_names
        }


@dataclass
class Work:
    #: Does the work, and returns its results as NumPy arrays.
    run: Callable[[], list[np.ndarray]]
    #: How many times one run does what is to be timed.
    repeats: int = 1
    #: The part of `run` that is timed, if fetching the results is not to count.
    timed: Callable[[], object] | None = None

    def seconds(self) -> float:
        start = time.perf_counter()
        (self.timed or self.run)()
        return (time.perf_counter() - start) / self.repeats
