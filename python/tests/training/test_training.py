"""Whole networks train as they do on MXNet."""

import gzip
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from networks import resnet

import mx
from mx.cli import main
from mx.demo import SAMPLE


def training_step(mx, json, dtype):
    import zlib

    executor = mx.sym.load_json(json).simple_bind(mx.cpu(), type_dict={"data": dtype}, data=(4, 3, 64, 64))
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        random = np.random.RandomState(zlib.crc32(name.encode()))
        if name.endswith("label"):
            values = random.randint(10, size=array.shape)
        elif name.endswith("weight"):
            values = random.standard_normal(array.shape) * np.prod(array.shape[1:]) ** -0.5
        else:
            values = random.uniform(0.5, 1.5, array.shape) - name.endswith(("beta", "data"))
        array[:] = values.astype("float32").astype(dtype)
    executor.forward(is_train=True)
    executor.backward()
    arrays = {"output": executor.outputs[0], **executor.grad_dict, **executor.aux_dict}
    return {name: array.asnumpy() for name, array in arrays.items()}


def assert_step_matches(mxnet, json, dtype, tolerance):
    ours, theirs = training_step(mx, json, dtype), mxnet(training_step, json, "float64")
    assert ours.keys() == theirs.keys()
    assert sum(name.endswith("moving_var") for name in ours) == 20
    for name, want in theirs.items():
        np.testing.assert_allclose(
            ours[name], want, rtol=0, atol=tolerance * np.abs(want).max(), err_msg=name
        )


RESNET18 = mx.sym.SoftmaxOutput(resnet(mx, 18, classes=10), name="softmax").tojson()


def test_a_step_of_resnet18_gives_the_gradients_and_statistics_of_mxnet(mxnet):
    assert_step_matches(mxnet, RESNET18, "float64", 1e-6)


def test_so_do_the_float32_kernels(mxnet):
    # Among a million values, float32 rounding puts one on the other side of a kink about every other
    # run, in MXNet too, and that moves gradients by percents. So this network has no kinks.
    smooth = RESNET18.replace('"relu"', '"softrelu"').replace('"max"', '"avg"')
    assert_step_matches(mxnet, smooth, "float32", 1e-4)


def predict_from_checkpoint(mx, prefix, epoch, images):
    symbol, arguments, states = mx.model.load_checkpoint(prefix, epoch)
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", data=images.shape)
    executor.copy_params_from(arguments, states)
    return executor.forward(data=images)[0].asnumpy()


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = subprocess.run(
        [sys.executable, "-m", "mx", "demo"], cwd=folder, capture_output=True, text=True, check=True
    )
    return folder, done.stdout


def test_the_demo_learns(demo_run):
    assert float(re.search(r"on 1,000 images: ([\d.]+)%", demo_run[1])[1]) >= 80


def test_its_checkpoint_runs_on_mxnet(demo_run, mxnet):
    arguments = (
        str(demo_run[0] / "fashion-mnist"),
        5,
        mx.demo.read_examples(SAMPLE, "t10k").images[:8].astype("f"),
    )
    np.testing.assert_allclose(
        predict_from_checkpoint(mx, *arguments), mxnet(predict_from_checkpoint, *arguments), atol=1e-5
    )


def test_the_demo_reads_unpacked_files_and_names_a_damaged_one(tmp_path, capsys):
    folder = tmp_path / "data"
    shutil.copytree(SAMPLE, folder)
    packed = folder / "train-images-idx3-ubyte.gz"
    content = gzip.decompress(packed.read_bytes())
    packed.unlink()
    command = ["demo", f"--data={folder}", "--epochs=1", f"--prefix={tmp_path / 'net'}"]

    assert main(command) == 1
    assert "has neither train-images-idx3-ubyte nor" in capsys.readouterr().err
    packed.with_suffix("").write_bytes(content[:-5])
    assert main(command) == 1
    assert "train-images-idx3-ubyte is damaged" in capsys.readouterr().err
    packed.with_suffix("").write_bytes(content)
    assert main(command) == 0
    assert (tmp_path / "net-0001.params").exists()
