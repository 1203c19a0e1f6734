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
