"""The example and the benchmark of data loading run as a user runs them."""

import importlib.util
import re

import numpy as np
import pytest

from pictures import encoded, write_records
from test_examples import output_of


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="PyTorch is not installed")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_pytorch_reads_records_in_workers(tmp_path, start):
    labels = [number % 3 for number in range(100)]
    files = [encoded(np.full((20, 30, 3), 51 * label, np.uint8)) for label in labels]
    output = output_of(
        "pytorch_dataloader.py", write_records(tmp_path / "a.rec", files, labels), "--start", start
    )
    assert output.splitlines() == [
        "class 0: 34 images, brightness 0.00",
        "class 1: 33 images, brightness 0.20",
        "class 2: 33 images, brightness 0.40",
    ]


def test_the_benchmark_reports_speed_and_memory():
    output = output_of("benchmarks/data_loading.py", "--images", "8", "--batch", "4", "--turns", "1")
    assert re.search(r"libmx +\d+ images/s", output)
    assert len(re.findall(r"\d+ MiB, then \d+ MiB", output)) == 3
