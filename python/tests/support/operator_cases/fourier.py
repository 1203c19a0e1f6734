import numpy as np

from . import Bad, Case, Input, given


def fft(x):
    spectrum = np.fft.fft(x.astype("float64"))
    return np.stack([spectrum.real, spectrum.imag], -1).reshape(*x.shape[:-1], -1)


def ifft(x):
    pairs = x.astype("float64")
    return np.fft.ifft(pairs[..., ::2] + 1j * pairs[..., 1::2], norm="forward").real


def count_sketch(x, places, signs):
    return (x * signs[0]) @ (places[0][:, None] == np.arange(4))


SIGNS = Input(lambda random: random.choice([-1, 1], (1, 5)), varies=False)
SKETCH = {"out_dim": 4}

CASES = [
    Case("_contrib_fft", [(2, 8)], {"compute_size": 1}, fft),
    Case("_contrib_fft", [(2, 1, 2, 7)], {}, fft),
    Case("_contrib_fft", [(1,)], {}, fft),
    Case("_contrib_ifft", [(2, 8)], {}, ifft),
    Case("_contrib_ifft", [(2, 1, 2, 12)], {}, ifft),
    Case("_contrib_count_sketch", [(3, 5), given([[3, 0, 3, 1, 0]]), SIGNS], SKETCH, count_sketch),
    Case("_contrib_count_sketch", [(2, 1, 2, 5), given([[2, 2, 2, 1, 0]]), SIGNS], SKETCH, count_sketch),
]

BAD = [
    Bad("_contrib_ifft", [(2, 5)], {}, "must hold pairs"),
    Bad(
        "_contrib_count_sketch", [(3, 5), given([[3, 0, 4, 1, 0]]), SIGNS], SKETCH, "index 4 is out of range"
    ),
    Bad("_contrib_count_sketch", [(3, 5), (1, 4), SIGNS], SKETCH, r"h has shape \(1, 4\)"),
]
