"""Graphs that `autograd.get_symbol` of libmx 0.1 wrote, which name private operators, and their results.

They are forward passes and recorded first and second derivatives. The file is never regenerated.
"""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mx

FIXTURE = Path(__file__).parents[1] / "fixtures" / "0.1-recorded.json.gz"


@dataclass
class RecordedGraph:
    name: str
    symbol: dict
    is_training: bool
    #: The shape, dtype and values of each variable.
    inputs: dict
    shape: list
    dtype: str
    #: Evenly spaced elements of the result, from the first to the last. None if it is random.
    sample: list | None

    def load(self):
        return mx.sym.load_json(json.dumps(self.symbol))

    def values(self):
        return {
            name: np.array(stored["values"], stored["dtype"]).reshape(stored["shape"])
            for name, stored in self.inputs.items()
        }


def recorded_graphs():
    return [RecordedGraph(**stored) for stored in json.loads(gzip.decompress(FIXTURE.read_bytes()))]
