"""The benchmark's harness: what it runs, checks and works out. No time is held to a limit."""

import json
import math
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from contest import HERE, Entry, Rules, distance, run_job
from jobs import all_jobs
from layers import Network
from report import describe, describe_groups, summarize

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


def test_a_product_is_checked_against_numpy_and_timed_against_the_peak():
    job = replace(JOBS["product-1024"], inputs=dict.fromkeys(("lhs", "rhs"), (64, 64)))
    record = summarize(job, run_job(job, Rules((), 2, 1, 0, None)))
    assert (record["fastest_peer"], record["faults"]) == ("peak", [])
    assert record["contenders"]["libmx"]["error"] < 1e-5


@pytest.mark.usefixtures("mxnet")
def test_the_gradients_of_attention_are_checked():
    job = JOBS["train-attention-4096"]
    job = replace(job, inputs=dict.fromkeys(job.inputs, (2, 16, 8)), peers=("mxnet",))
    assert run_job(job, Rules(("mxnet",), 1, 1, 0, None))["libmx"].error < 1e-5


@pytest.mark.parametrize(
    ("name", "parameters", "layers"),
    [
        ("mobilenetv1", 4_231_976, {"Convolution": 27}),
        ("mobilenetv3", 5_483_032, {"hard_swish": 21, "hard_sigmoid": 8, "clip": 0}),
        ("resnext50", 25_028_904, {"Convolution": 53}),
        ("efficientnet-b0", 5_288_548, {"swish": 49, "sigmoid": 16}),
        ("shufflenetv2", 2_278_604, {"ChannelShuffle": 16, "Reshape": 0}),
        ("convnext-t", 28_589_128, {"gelu": 18, "LayerNorm": 23}),
        ("vit-s", 22_050_664, {"SelfAttention": 12, "gelu": 12, "batch_dot": 0}),
        ("bert-16", 108_891_648, {"SelfAttention": 12, "FullyConnected": 24, "Dropout": 0}),
    ],
)
def test_a_network_has_its_usual_size_and_reaches_the_peers_as_whole_layers(
    name, parameters, layers, tmp_path
):
    case = JOBS[name].case(tmp_path, threads=1)
    learned = [array for array in case.shapes if array not in case.input_names and "_moving_" not in array]
    assert sum(math.prod(case.shapes[array]) for array in learned) == parameters
    counts = Counter(layer.kind for layer in Network(case).layers)
    assert {kind: counts[kind] for kind in layers} == layers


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


def test_a_peer_that_cannot_do_a_job_is_named():
    record = summarize(JOBS["train-mlp"], {"libmx": Entry(seconds=[1])}, ("ncnn", "pytorch"))
    assert describe(record).endswith("left out, as they do not train: ncnn")


def test_a_group_has_its_geometric_mean_and_its_lowest_job():
    records = [
        summarize(JOBS[name], {"libmx": Entry(seconds=[1]), "ncnn": Entry(seconds=[seconds])})
        for name, seconds in (("unet", 8), ("vit-s", 0.5))
    ]
    assert describe_groups(records) == (
        "architectures: geometric mean 2.00 over 2 (target 1.25: met), "
        "lowest 0.50 in vit-s (target 1: MISSED)"
    )


@pytest.mark.parametrize("results", [[1, 2.001], [1, np.nan], [1, 2, 3]])
def test_wrong_results_are_faults(results):
    error = distance([np.array(results)], [np.array([1, 2.0])])
    entries = {"libmx": Entry(seconds=[1], error=error), "mxnet": Entry(seconds=[1], error=0)}
    (fault,) = summarize(JOBS["add"], entries)["faults"]
    assert fault.startswith("libmx is off by")
