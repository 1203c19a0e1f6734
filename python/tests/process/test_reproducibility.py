"""A seed gives the same bits in every run on one machine."""

import pytest

from pictures import encoded, picture, write_records
from scripts import finish, start

SCRIPT = """
import logging, seeded_training
logging.disable()
for name, digest in seeded_training.digests():
    print(name, digest)
"""

# The runs compete for the cores, and differ in their addresses, their hashes and their order of tasks.
RUNS = [
    {"PYTHONHASHSEED": "1"},
    {"PYTHONHASHSEED": "2", "MALLOC_PERTURB_": "85", "MX_MEMORY_CACHE_MB": "0"},
    {"PYTHONHASHSEED": "3", "MXNET_ENGINE_TYPE": "NaiveEngine"},
]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_trainings_repeat_bit_for_bit(tmp_path, threads):
    images = [encoded(picture(48, 48, seed), ".jpg") for seed in range(32)]
    write_records(tmp_path / "images.rec", images, [number % 8 for number in range(32)])
    runs = [start(SCRIPT, tmp_path, OMP_NUM_THREADS=threads, **variables) for variables in RUNS]
    first, *others = [finish(run).splitlines() for run in runs]
    print(*first, sep="\n")
    assert len(first) == 5
    assert others == [first] * len(others)


BESIDE_A_LARGE_TASK = """
import threading, mx, networks

def make_pass(symbol, shape):
    executor = symbol.simple_bind(data=shape)
    for array in executor.arg_arrays:
        mx.nd.random.normal(0, 0.1, out=array)

    def run():
        (scores,) = executor.forward(is_train=True)
        executor.backward(scores.copy())
        return [array.asnumpy().tobytes() for array in (scores, *executor.grad_arrays)]

    return run

def keep_team_busy():
    while not is_done.is_set():
        mx.nd.add_n(*[vector] * 200).wait_to_read()

small = make_pass(networks.lenet(mx), (4, 1, 28, 28))
alone, vector, is_done = small(), mx.nd.ones(2**21), threading.Event()
other = threading.Thread(target=keep_team_busy)
other.start()
print(all([small() == alone for _ in range(20)]))
is_done.set()
other.join()
"""


def test_a_small_model_gives_the_same_bits_beside_a_large_task(tmp_path):
    assert finish(start(BESIDE_A_LARGE_TASK, tmp_path, OMP_NUM_THREADS="3")).split() == ["True"]
