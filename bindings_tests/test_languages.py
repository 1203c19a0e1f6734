"""Programs in C, Julia and Rust use the library, and agree with Python about a checkpoint."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mx
from mx._abi import LIBRARY_PATH, PREFIX
from scripts import output_of

ROOT = Path(__file__).parents[1]
C_TESTS = ROOT / "bindings_tests" / "c"
C_GROUPS = sorted({path.stem for path in C_TESTS.glob("*.c")} - {"check", "checkpoint", "leak"})
JULIA_PACKAGE = ROOT / "examples" / "julia"
RUST_PACKAGE = ROOT / "examples" / "rust"
MXNET_HOME = str(LIBRARY_PATH.parent)
IMAGES_SHAPE = (6, 2, 5, 7)  # all sizes differ, so that no mix-up of axes goes unseen


def toolchain(name, language):
    program = shutil.which(name)
    if program is None:
        pytest.skip(f"{language} is not tested, since {name} is not on the PATH")
    return program


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    """Builds one of the C tests with AddressSanitizer, whose malloc the library then uses too."""
    folder = tmp_path_factory.mktemp("c")
    compiler = [toolchain("cc", "C"), "-std=c99", "-g", "-Wall", "-Werror", "-pthread", "-fsanitize=address"]
    compiler.append(f"-I{PREFIX / 'include'}")
    linking = [f"-L{LIBRARY_PATH.parent}", f"-Wl,-rpath,{LIBRARY_PATH.parent}", "-lmx", "-lm"]
    output_of(*compiler, "-c", C_TESTS / "check.c", folder=folder)

    def build(name):
        output_of(*compiler, C_TESTS / f"{name}.c", "check.o", *linking, "-o", name, folder=folder)
        return folder / name

    return build


@pytest.fixture(scope="module")
def julia(tmp_path_factory):
    """Runs a script that can load only the example package and the standard library."""
    program = toolchain("julia", "Julia")
    variables = {
        "MXNET_HOME": MXNET_HOME,
        "JULIA_LOAD_PATH": f"{JULIA_PACKAGE}:@stdlib",
        "JULIA_DEPOT_PATH": f"{tmp_path_factory.mktemp('julia')}:",
    }

    def run(*arguments, folder):
        return output_of(program, "--startup-file=no", "-O0", *arguments, folder=folder, **variables)

    return run


@pytest.fixture(scope="module")
def cargo(tmp_path_factory):
    program, target = toolchain("cargo", "Rust"), tmp_path_factory.mktemp("rust")
    options = [
        "--offline",
        "--locked",
        f"--manifest-path={RUST_PACKAGE}/Cargo.toml",
        f"--target-dir={target}",
    ]

    def run(task, *arguments, folder):
        return output_of(
            program, task, *options, *arguments, folder=folder, MXNET_HOME=MXNET_HOME, RUSTFLAGS="-Dwarnings"
        )

    return run


@pytest.mark.parametrize("group", C_GROUPS)
def test_c_functions_work_and_leak_nothing(c_program, group, tmp_path):
    output_of(c_program(group), folder=tmp_path)


def test_c_programs_fail_if_they_forget_a_handle(c_program, tmp_path):
    done = subprocess.run(c_program("leak"), cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode != 0
    assert "LeakSanitizer: detected memory leaks" in done.stderr
    assert "libmx.so" in done.stderr


def test_julia_package(julia, tmp_path):
    assert "Pass" in julia(JULIA_PACKAGE / "test" / "runtests.jl", folder=tmp_path)


def test_julia_example_learns(julia, tmp_path):
    assert float(julia(JULIA_PACKAGE / "train.jl", folder=tmp_path).split()[-1]) > 0.9


def test_julia_example_in_the_guide_runs(julia, tmp_path):
    [example] = re.findall(
        r"```julia\n(.*?)```", (ROOT / "docs" / "bindings.md").read_text(), flags=re.DOTALL
    )
    assert "Op:FullyConnected" in julia("--eval", example, folder=tmp_path)


def test_rust_package(cargo, tmp_path):
    assert "gives_each_output ... ok" in cargo("test", folder=tmp_path)


class Checkpoint:
    """A small convolutional network, trained to find the brightest of three rows."""

    def __init__(self, folder):
        self.folder = folder
        random = np.random.default_rng(0)
        images = random.normal(size=(240, *IMAGES_SHAPE[1:])).astype(np.float32)
        labels = np.arange(len(images)) % 3
        images[np.arange(len(images)), :, labels] += 1.5

        net = mx.sym.Convolution(mx.sym.var("data"), kernel=(2, 3), num_filter=4, name="conv")
        net = mx.sym.relu(mx.sym.BatchNorm(net, name="bn"))
        net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=3, name="fc"), name="softmax")
        mx.random.seed(0)
        module = mx.mod.Module(net)
        module.fit(
            mx.io.NDArrayIter(images, labels, batch_size=24),
            num_epoch=5,
            initializer=mx.init.Xavier(),
            optimizer_params={"learning_rate": 0.1},
            checkpoint=str(folder / "net"),
        )
        images[:6].tofile(folder / "images.f32")
        self.scores = module.predict(images[:6]).asnumpy()
        assert self.scores.argmax(axis=1).tolist() == labels[:6].tolist()

    def assert_same_scores(self, printed):
        assert_allclose(np.array(printed.split(), np.float32), self.scores.ravel(), rtol=1e-5)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return Checkpoint(tmp_path_factory.mktemp("checkpoint"))


PREDICT_ARGUMENTS = ("net", "images.f32", *map(str, IMAGES_SHAPE))


def test_c_agrees_with_python(c_program, checkpoint):
    checkpoint.assert_same_scores(output_of(c_program("checkpoint"), folder=checkpoint.folder))


def test_julia_agrees_with_python(julia, checkpoint):
    printed = julia(JULIA_PACKAGE / "predict.jl", *PREDICT_ARGUMENTS, folder=checkpoint.folder)
    checkpoint.assert_same_scores(printed)


def test_rust_agrees_with_python(cargo, checkpoint):
    printed = cargo("run", "--example=predict", *PREDICT_ARGUMENTS, folder=checkpoint.folder)
    checkpoint.assert_same_scores(printed)
