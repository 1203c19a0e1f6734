"""The ABI only grows: the library, the headers and the committed list of exports agree."""

import sys
from pathlib import Path

import pytest

from mx._abi import LIBRARY_PATH, PREFIX
from scripts import output_of

C_API = Path(__file__).parents[1] / "c_api"
LISTED = (C_API / "exports.txt").read_text().splitlines()


def test_the_headers_declare_the_listed_signatures():
    """If this fails for a new function, run `python c_api/list_exports.py > c_api/exports.txt`."""
    assert output_of(sys.executable, C_API / "list_exports.py").splitlines() == LISTED


def test_the_library_exports_the_listed_functions_and_nothing_else():
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY_PATH).split()
    assert sorted(symbols) == [line.partition("(")[0].split()[-1] for line in LISTED]
    assert all(symbol.startswith(("MX", "NN")) for symbol in symbols)


def compile_alone(compiler, header):
    flags = ("-pedantic", "-Wall", "-Werror", "-fsyntax-only", f"-I{PREFIX / 'include'}")
    output_of(*compiler, *flags, "-include", header, "/dev/null")


@pytest.mark.parametrize(
    "compiler", [("cc", "-std=c99", "-xc"), ("c++", "-std=c++11", "-xc++")], ids=["C99", "C++"]
)
def test_each_header_compiles_alone(compiler):
    # Those in kernels/ are C++20, for plugin.hpp.
    headers = sorted(path for path in (PREFIX / "include").rglob("*.h") if path.parent.name != "kernels")
    assert PREFIX / "include" / "mx" / "c_api.h" in headers
    for header in headers:
        compile_alone(compiler, header)


def test_each_header_of_the_kernels_compiles_alone():
    headers = sorted((PREFIX / "include" / "mx" / "kernels").glob("*.h"))
    assert headers
    for header in headers:
        compile_alone(("c++", "-std=c++20", "-xc++"), header)
