"""The benchmark's harness: what it runs, checks and works out. No time is held to a limit."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from contest import HERE, Entry, distance
from jobs import all_jobs
from report import describe, summarize

JOBS = {job.name: job for job in all_jobs()}


def bench(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "MX_PEERS_PYTHON"}
    command = [sys.executable, HERE / "bench.py", "--turns=2", "--seconds=0", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_libmx_runs_each_kind_of_work_alone(tmp_path):
    names = ["squeezenet", "train-mlp", "add", "record", "add-from-c", "import", "plugin-add", "eager-1x1"]
    done = bench(*names, "--json", tmp_path / "results.json", "--peers")
    assert done.returncode == 0, done.stdout + done.stderr
    records = json.loads((tmp_path / "results.json").read_text())["jobs"]
    assert [record["job"] for record in records] == names
    for record in records:
        assert len(record["contenders"]["libmx"]["seconds"]) == 2
        assert record["contenders"]["libmx"]["peak_bytes"] > 2**20


@pytest.mark.usefixtures("mxnet")
def test_a_training_step_is_checked_against_mxnet(tmp_path):
    done = bench("train-mlp", "--json", tmp_path / "results.json")
    assert done.returncode == 0, done.stdout + done.stderr
    (record,) = json.loads((tmp_path / "results.json").read_text())["jobs"]
    assert record["fastest_peer"] == "mxnet"
    assert record["contenders"]["libmx"]["error"] < 1e-2


def test_each_kind_of_row_about_serving_runs_alone(tmp_path):
    names = [
        "new-shape-squeezenet",
        "predictor-squeezenet",
        "custom-inference",
        "long-loop",
        "beside-resnet50",
        "after-export",
    ]
    done = bench(*names, "--turns=1", "--json", tmp_path / "results.json")
    assert done.returncode == 0, done.stdout + done.stderr
    records = {
        record["job"]: record for record in json.loads((tmp_path / "results.json").read_text())["jobs"]
    }
    assert list(records) == names
    assert len(records["predictor-squeezenet"]["pairs"]) == 8
    ((long, short),) = records["long-loop"]["pairs"]
    assert records["long-loop"]["median"] == long / short


def test_unknown_jobs_and_absent_peers_are_named():
    assert "no job or group 'resnet19'" in bench("resnet19").stderr
    assert "MX_PEERS_PYTHON" in bench("add", "--peers", "pytorch").stderr


def test_the_ratio_is_the_median_over_turns_against_the_fastest_peer():
    entries = {
        "libmx": Entry(seconds=[1, 2, 10], peak_bytes=80, error=0),
        "mxnet": Entry(seconds=[9, 9, 9], peak_bytes=100, error=0),
        "pytorch": Entry(seconds=[3, 4, 5], peak_bytes=400, error=0),
    }
    record = summarize(JOBS["train-mlp"], entries)
    assert (record["fastest_peer"], record["ratio"], record["memory_ratio"]) == ("pytorch", 2, 0.8)
    assert "(target 1: met); memory 0.80 (target 0.75: MISSED)" in describe(record)
    assert record["faults"] == []


@pytest.mark.parametrize("results", [[1, 2.001], [1, np.nan], [1, 2, 3]])
def test_wrong_results_are_faults(results):
    error = distance([np.array(results)], [np.array([1, 2.0])])
    entries = {"libmx": Entry(seconds=[1], error=error), "mxnet": Entry(seconds=[1], error=0)}
    (fault,) = summarize(JOBS["add"], entries)["faults"]
    assert fault.startswith("libmx is off by")
