"""Tests of an installed portable wheel. `./dev test-wheel` runs them in a Python of the wheel's machine."""

import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from test_languages import C_GROUPS, C_TESTS, ROOT

import mx
import stored_int8
from mx._abi import LIBRARY_PATH, PREFIX


def test_it_runs_outside_the_checkout_on_the_oldest_glibc():
    assert not PREFIX.is_relative_to(ROOT)
    assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
    tags = metadata.distribution("libmx").read_text("WHEEL")
    assert f"Tag: py3-none-manylinux_2_28_{platform.machine()}" in tags


def test_it_holds_the_licence_of_all_that_it_bundles():
    licences = {Path(file).stem: file for file in metadata.files("libmx") if "licenses/bundled/" in str(file)}
    assert set(licences) == {"libjpeg", "libpng", "nlohmann-json", "protozero", "scipy-openblas32"}
    assert all("copyright" in file.read_text().lower() for file in licences.values())


@pytest.mark.parametrize("group", C_GROUPS)
def test_c_functions_work(group, tmp_path):
    compiler = [os.environ["MX_TEST_CC"], "-std=c99", "-pthread", f"-I{PREFIX / 'include'}"]
    linking = [
        f"-L{LIBRARY_PATH.parent}",
        f"-Wl,-rpath,{LIBRARY_PATH.parent},--allow-shlib-undefined",
        "-lmx",
        "-lm",
    ]
    sources = [C_TESTS / f"{group}.c", C_TESTS / "check.c"]
    subprocess.run([*compiler, *sources, *linking], cwd=tmp_path, check=True)
    subprocess.run([os.environ["MX_TEST_LAUNCHER"], "./a.out"], cwd=tmp_path, check=True, timeout=600)


# QEMU's CPU has vector lengths for which OpenBLAS's own choice of kernels gets these two wrong.
def test_the_bundled_openblas_multiplies():
    matrix = np.arange(12).reshape(3, 4)
    array = mx.nd.array(matrix, dtype="float64")
    np.testing.assert_array_equal(mx.nd.dot(array, array.T).asnumpy(), matrix @ matrix.T)


def test_the_bundled_openblas_finds_eigenvectors():
    root = np.random.default_rng(0).normal(size=(90, 90))
    matrix = root + root.T
    vectors, values = (part.asnumpy() for part in mx.nd.linalg.syevd(mx.nd.array(matrix, dtype="float32")))
    np.testing.assert_allclose(np.einsum("ki,k,kj->ij", vectors, values, vectors), matrix, atol=1e-3)


@pytest.mark.parametrize(("ending", "quality", "tolerance"), [(".png", 3, 0), (".jpg", 95, 2)])
def test_the_bundled_codecs_keep_an_image(ending, quality, tolerance):
    image = np.full((16, 24, 3), (200, 100, 50), np.uint8)
    record = mx.recordio.pack_img(mx.recordio.IRHeader(0, 1, 0, 0), image, quality, ending)
    _header, decoded = mx.recordio.unpack_img(record)
    np.testing.assert_allclose(decoded.astype(int), image, atol=tolerance)


@pytest.mark.parametrize("name", stored_int8.NAMES)
def test_the_integer_kernels_give_the_stored_results(name):
    stored_int8.assert_same_results(name)
