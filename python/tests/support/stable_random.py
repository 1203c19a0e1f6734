"""Random numbers that stay the same, so that results for them can be stored."""

import zlib

import numpy as np


class StableRandom(np.random.RandomState):
    """The same draws for the same name, which NumPy promises of RandomState but not of Generator."""

    def __init__(self, name):
        super().__init__(np.random.PCG64(zlib.crc32(name.encode())))

    def uniform(self, low, high, size=None):
        # NumPy's own is one fused multiply-add on some CPUs, which rounds differently.
        return low + (high - low) * self.random(size)

    def integers(self, low, high=None, size=None):
        """As Generator's, for ranges far below 2**32."""
        low, high = (0, low) if high is None else (low, high)
        span = np.asarray(high, "int64") - low
        spans = span if size is None else np.broadcast_to(span, size)
        has_choice = spans > 1
        bits = np.zeros(spans.shape, "int64")
        bits[has_choice] = self.randint(2**32, size=np.count_nonzero(has_choice), dtype="uint32")
        return low + (bits * spans >> 32)

    def choice(self, values, size=None, p=None):
        if p is not None:
            return super().choice(values, size, p=p)
        return np.asarray(values)[self.integers(len(values), size=size)]
