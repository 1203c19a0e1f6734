"""What all of the `mx` commands share, and `mx bench` and `mx demo --plot`."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx
from commands import save_model
from mx import demo
from mx.cli import _COMMANDS


@pytest.mark.parametrize("name", ["", *_COMMANDS])
def test_help_has_examples(command, name):
    assert f"mx {name}" in command.text(f"{name} --help").partition("\nexamples:\n")[2]


def test_version(command):
    assert command.text("--version") == f"libmx {mx.__version__}\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("frob", "invalid choice"),
        ("exec", "needs a script"),
        ("info net --shape data=1,-3", "expected sizes"),
        ("info net --shape image=1,3", "no input 'image'; its inputs are data"),
        ("info net --shape 1,3,6,8 --shape data=1,3,6,8", "twice"),
        ("info net --shape 1,3,9,9", "dense_weight was saved with shape (3, 96)"),
        ("info net --epoch 4", "no epoch 4; it has net-0000.params"),
        ("info nett", "did you mean net?"),
        ("bench net", "give --shape data=SIZES"),
        ("run net --input missing.npy", "missing.npy: No such file"),
        ("run net --input data=~nobody_here/x.npy", "No such file"),
        ("plot net -o net.txt", "must end in one of .svg"),
    ],
)
def test_errors_take_one_line(command, line, cause):
    save_model("net")
    assert cause in command.error(line)


@pytest.mark.parametrize("target", ["pipe", "/dev/full"])
def test_output_that_cannot_be_written_gives_no_traceback(target):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        stdout = pipe if target == "pipe" else full
        done = subprocess.run([sys.executable, "-m", "mx", "config"], stdout=stdout, stderr=subprocess.PIPE)
    expected = (141, b"") if target == "pipe" else (1, b"mx: [Errno 28] No space left on device\n")
    assert (done.returncode, done.stderr) == expected


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("a/net-50", "net-50-10000.params"),
        ("a/net-50 --epoch 2", "net-50-0002.params"),
        ("a", "net-50-10000.params"),
        ("a --epoch 9999", "net-50-9999.params"),
        ("a/net-50-symbol.json", "net-50-10000.params"),
        ("a/net-50-0002.params", "net-50-0002.params"),
        ("a/net-50-0002", "net-50-0002.params"),
        ("a --params a/net-50-9999.params", "net-50-9999.params"),
    ],
)
def test_ways_to_name_a_model(command, model, params):
    Path("a").mkdir()
    Path("a/signature.json").write_text('{"inputs": []}')
    Path("a/._net-50-symbol.json").write_bytes(b"\0")
    for epoch in (2, 9999, 10000):
        save_model("a/net-50", epoch=epoch)
    found = command.json(f"info {model}")
    assert (found["symbol"], found["params"]) == ("a/net-50-symbol.json", f"a/{params}")


def test_files_of_unrelated_names_are_paired_only_if_they_fit(command):
    save_model("net")
    Path("net-symbol.json").rename("deploy.json")
    Path("net-0000.params").rename("iter_500.params")
    for model in (".", "deploy.json", "iter_500.params"):
        found = command.json(f"info {model}")
        assert (found["symbol"], found["params"]) == ("deploy.json", "iter_500.params")
    mx.nd.save("outputs.safetensors", {"softmax_output": mx.nd.ones(2)})
    assert command.json("info .")["params"] == "iter_500.params"
    np.save("x.npy", np.ones(2))
    assert command.json("info x.npy")["kind"] == "arrays"
    mx.nd.save("iter_500.params", {"other": mx.nd.ones(2)})
    assert command.json("info .")["params"] is None
    assert command.json("info iter_500.params")["kind"] == "arrays"
    assert "deploy.json has none of its arrays' names" in command.error("bench iter_500.params")
    assert "typo.params" in command.error("plot . --params typo.params -o net.dot")


def test_a_name_that_is_a_prefix_and_a_folder_is_not_guessed(command):
    Path("net").mkdir()
    save_model("net")
    assert command.json("info net")["symbol"] == "net-symbol.json"
    save_model("net/other")
    assert "both a prefix and a model's folder" in command.error("info net/")


def test_a_folder_of_several_models_must_be_narrowed_down(command):
    save_model("det")
    save_model("det-2")
    assert "det-2-symbol.json, det-symbol.json" in command.error("info .")
    assert command.json("info det")["params"] == "det-0000.params"


def test_half_a_model_is_described_but_not_run(command):
    save_model("net")
    np.save("x.npy", np.zeros((1, 3, 6, 8)))
    Path("net-0000.params").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    status, out, err = command.call("info net")
    assert (status, "Convolution" in out, "LFS" in err) == (1, True, True)
    assert "LFS" in command.error("run net -i x.npy")
    Path("net-0000.params").unlink()
    assert "found no parameters" in command.error("run net -i x.npy")
    save_model("net")
    Path("net-symbol.json").unlink()
    assert "found no symbol for net-0000.params" in command.error("run net -i x.npy")


def test_names_cannot_drive_the_terminal(command):
    name = "a\x1b[2J\n\x9b\u202eb"
    save_model(
        "net", mx.sym.FullyConnected(mx.sym.var(f"x{name}"), num_hidden=2, name=name), **{f"x{name}": (1, 2)}
    )
    np.save(f"{name}.npy", np.zeros((1, 2)))
    Path("labels").write_text("\x1b[0m\n\x07")
    for line in (
        "info net-0000.params",
        "run net",
        "run net -i . --labels labels",
        "bench net --shape 1,2 --runs 1",
    ):
        _, out, err = command.call(line)
        assert "\\x1b[2J\\n\\x9b\\u202eb" in out + err
        assert (out + err).replace("\n", "").isprintable()


def test_bench(command):
    save_model("net")
    result = command.json("bench net --shape 5,3,6,8 --runs 3")
    latency = result["latency_ms"]
    assert (result["runs"], result["batch_size"], result["random_parameters"]) == (3, 5, 0)
    assert list(latency.values()) == sorted(latency.values())
    assert result["samples_per_second"] == pytest.approx(5000 / latency["median"])
    assert result["memory_bytes"]["arrays"] >= 4 * 5 * 3 * 6 * 8
    shares = [layer["share"] for layer in result["slowest_layers"]]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1)
    assert "dense (FullyConnected)" in [layer["name"] for layer in result["slowest_layers"]]
    Path("net-0000.params").unlink()
    assert "8 arrays of random values" in command.text("bench net --shape 1,3,6,8 --runs 1")
    assert os.listdir() == ["net-symbol.json"]


def test_bench_does_not_count_the_memory_of_its_caller(tmp_path):
    save_model(tmp_path / "net")
    held = np.ones(500 << 20, "uint8")
    line = [sys.executable, "-m", "mx", "bench", "net", "--shape", "1,3,6,8", "--runs", "1", "--json"]
    memory = json.loads(subprocess.check_output(line, cwd=tmp_path))["memory_bytes"]
    assert memory["arrays_peak"] < memory["process_peak"] < held.nbytes


def test_the_demo_draws_pictures(command, monkeypatch):
    for path in demo.SAMPLE.glob("*.gz"):
        content = gzip.decompress(path.read_bytes())
        end = 16 + 100 * 784 if "images" in path.name else 8 + 100
        Path(path.stem).write_bytes(content[:4] + (100).to_bytes(4, "big") + content[8:end])
    assert command.call("demo --data . --epochs 2 --prefix small --plot")[0] == 0
    for name in ("curves", "predictions"):
        assert mx.image.imread(f"small-{name}.png").asnumpy().std() > 10
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install matplotlib" in command.error("demo --plot")
