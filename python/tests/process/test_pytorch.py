"""libmx and PyTorch in one process, each with threads of its own."""

import importlib.util

import pytest

from scripts import PRELUDE, run

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="PyTorch is not installed")

SCRIPT = """
import torch
from concurrent.futures import ThreadPoolExecutor

images, weight = torch.randn(4, 16, 32, 32), torch.randn(16, 16, 3, 3)
matrix = torch.randn(100, 100, dtype=torch.float64)

def in_torch(_=None):
    return torch.nn.functional.conv2d(images, weight), matrix @ matrix

def in_mx(_=None):
    x, w, m = map(mx.nd.from_dlpack, (images, weight, matrix))
    results = mx.nd.Convolution(x, w, kernel=(3, 3), num_filter=16, no_bias=True), mx.nd.dot(m, m)
    return tuple(map(torch.from_dlpack, results))

expected = in_torch()

def check(compute):
    torch.testing.assert_close(tuple(compute()), expected, rtol=1e-3, atol=1e-3)

for compute in [in_mx, in_torch] * 3:
    check(compute)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(check, [in_mx, in_torch] * 20))

# Each side sees the other's writes, and may outlive it.
ours = mx.nd.zeros(3)
theirs = torch.from_dlpack(ours)
theirs += 1
ours *= 2
ours.wait_to_read()
del ours
assert theirs.tolist() == [2, 2, 2]
assert (mx.nd.from_dlpack(torch.ones(2_000_000)) + 1).min().asscalar() == 2

class Results(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        differentiate()
        return [result.clone() for result in in_mx()]

convolve(64)  # still queued when the workers are forked
loader = torch.utils.data.DataLoader(Results(), None, num_workers=2, multiprocessing_context="fork")
for results in loader:
    check(lambda: results)
    check(in_mx)
convolve(64)
print("done")
"""


@pytest.mark.parametrize("first", ["mx", "torch"])
def test_computing_in_turns_at_once_and_in_forked_workers(first):
    prelude = (
        f"import warnings, {first}\nwarnings.filterwarnings('ignore', 'This DataLoader will')\n{PRELUDE}"
    )
    assert run(SCRIPT, prelude=prelude, OMP_NUM_THREADS="2") == "done\n"
