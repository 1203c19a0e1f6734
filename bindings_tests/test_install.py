"""Every way to install libmx gives a library that programs can use from any folder."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mx

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "c"


def run(*command, folder, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.strip()


def assert_example_learns(program, folder):
    correct, total = map(int, re.match(r"(\d+) of (\d+)", run(program, folder=folder)).groups())
    assert correct >= 0.9 * total


def assert_example_builds_with(flags, folder):
    run(
        "cc", "-std=c99", EXAMPLE / "train_and_predict.c", *shlex.split(flags), "-o", "example", folder=folder
    )
    assert_example_learns(folder / "example", folder)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """A tree from `cmake --install`, moved afterwards."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", ROOT / "build", "--prefix", "first", folder=folder)
    return Path(shutil.move(folder / "first", folder / "moved"))


def test_cmake_finds_the_installed_package(prefix, tmp_path):
    run("cmake", "-S", EXAMPLE, "-B", ".", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", folder=tmp_path)
    run("cmake", "--build", ".", folder=tmp_path)
    assert_example_learns(tmp_path / "train_and_predict", tmp_path)


def test_pkg_config_finds_it(prefix, tmp_path):
    flags = run(
        "pkg-config",
        "--cflags",
        "--libs",
        "mx",
        folder=tmp_path,
        PKG_CONFIG_PATH=str(prefix / "lib" / "pkgconfig"),
    )
    assert_example_builds_with(flags, tmp_path)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The programs of a new environment, in which a wheel is installed. The wheel lies beside it."""
    tmp_path = tmp_path_factory.mktemp("wheel")
    # A build folder beside build/, and the same compiler name, let ccache supply most of the files.
    build_folder = ROOT / "build-wheel"
    shutil.rmtree(build_folder, ignore_errors=True)
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        f"--config-settings=build-dir={build_folder}",
        ROOT,
        folder=tmp_path,
        CXX="c++",
    )
    shutil.rmtree(build_folder)
    run(sys.executable, "-m", "venv", "environment", folder=tmp_path)
    programs = tmp_path / "environment" / "bin"
    run(programs / "pip", "install", *tmp_path.glob("libmx-*.whl"), folder=tmp_path)
    return programs


def test_a_wheel_works_in_an_environment_of_its_own(programs, tmp_path):
    library = Path(run(programs / "mx", "config", "--library", folder=tmp_path))
    assert library.is_relative_to(programs.parent.resolve())
    assert_example_builds_with(
        run(programs / "mx", "config", "--cflags", "--libs", folder=tmp_path), tmp_path
    )
    # float64 products need the bundled OpenBLAS.
    script = """if True:
        import mx
        ones = mx.nd.ones((2, 2), dtype="float64")
        print(mx.__version__, int(mx.nd.dot(ones, ones).sum()))
    """
    assert run(programs / "python", "-c", script, folder=tmp_path) == f"{mx.__version__} 8"
    assert next(programs.parents[1].glob("libmx-*.whl")).name.startswith(f"libmx-{mx.__version__}-")
    assert "Test accuracy" in run(programs / "mx", "demo", "--epochs=1", folder=tmp_path)


def test_plugins_build_against_a_wheel_outside_the_checkout(programs, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "custom_operators", tmp_path / "with, odd name")
    eigen = shlex.split(run("pkg-config", "--cflags", "eigen3", folder=folder))
    sources = [path.name for path in folder.glob("*.cc")] + ["plain_sqrt.c"]
    for source in sources:
        run(programs / "mx", "build-op", source, "--", *eigen, folder=folder)
    plugins = [Path(source).with_suffix(".so") for source in sources]
    assert run(programs / "python", "check_examples.py", *plugins, folder=folder) == "12 cases pass"

    flags = shlex.split(run(programs / "mx", "config", "--cflags", "--libs", folder=folder))
    run("cc", "-std=c99", "call_from_c.c", *flags, "-o", "call_from_c", folder=folder)
    printed = run(folder / "call_from_c", "plain_sqrt.so", folder=folder)
    assert printed == "roots: 1 2 4\ngradients: 0.5 0.25 0.125"


def test_a_wheel_holds_the_stubs(programs, tmp_path):
    package = Path(run(programs / "mx", "config", "--mxnet-home", folder=tmp_path)).parent
    assert (package / "py.typed").exists()
    for stub in ("ndarray.pyi", "methods.pyi"):
        assert (package / "_stubs" / stub).read_text() == (ROOT / "python/mx/_stubs" / stub).read_text()
