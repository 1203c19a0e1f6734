"""The library loads into hosts that bring their own C++ runtime, and one that cannot load says why."""

import os
import re
import shutil
import sys

import pytest

from mx._abi import LIBRARY_PATH
from scripts import output_of

ALIAS = LIBRARY_PATH.with_name("libmxnet.so")


@pytest.fixture(scope="module")
def dynamic_sections():
    return output_of("readelf", "--dynamic", *LIBRARY_PATH.parent.glob("*.so*"))


def test_no_library_needs_libstdcxx(dynamic_sections):
    assert "[libc.so.6]" in dynamic_sections
    assert "libstdc++" not in dynamic_sections


def test_no_library_searches_a_folder_of_the_machine_that_built_it(dynamic_sections):
    search_paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", dynamic_sections)
    assert {path.rstrip("/.") for path in search_paths} == {"$ORIGIN"}


def test_the_cxx_runtime_is_private():
    symbols = output_of("readelf", "--dyn-syms", "--wide", LIBRARY_PATH).splitlines()
    assert [line for line in symbols if " MXGetVersion" in line]
    assert [line for line in symbols if " _Z" in line and " _ZGTt" not in line] == []


IN_JULIA = """
using Libdl
library = dlopen(ARGS[1])
array = Ref{Ptr{Cvoid}}()
create = dlsym(library, :MXNDArrayCreate)
println(ccall(create, Cint, (Ptr{UInt32}, UInt32, Cint, Cint, Cint, Ptr{Ptr{Cvoid}}),
              UInt32[2], 1, 1, 0, 0, array))
wait_for = dlsym(library, :MXNDArrayWaitToRead)
println(ccall(wait_for, Cint, (Ptr{Cvoid},), array[]))
println(ccall(wait_for, Cint, (Ptr{Cvoid},), C_NULL))
println(unsafe_string(ccall(dlsym(library, :MXGetLastError), Cstring, ())))
println(VERSION)
"""


def test_julia_1_6_loads_it_beside_an_old_libstdcxx():
    julia = os.environ.get("MX_TEST_OLD_JULIA")
    if not julia:
        pytest.skip("MX_TEST_OLD_JULIA does not name Julia 1.6")
    *statuses, message, version = output_of(
        julia, "--startup-file=no", "--eval", IN_JULIA, ALIAS
    ).splitlines()
    assert version.startswith("1.6.")
    assert statuses == ["0", "0", "-1"]
    assert "must be an NDArray" in message


def leave_out(_folder):
    pass


def write_text(folder):
    (folder / "libmx.so").write_text("a pointer to a file that was never downloaded\n" * 4)


def copy_without_dependencies(folder):
    shutil.copy(LIBRARY_PATH, folder)


def copy_another_library(folder):
    shutil.copy(LIBRARY_PATH.with_name("libmx_jpeg.so"), folder / "libmx.so")


IN_PYTHON = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.MXGetLastError.restype = library.NNGetLastError.restype = ctypes.c_char_p
library.MXPreparedOpResult.restype = ctypes.c_void_p
print(library.MXGetVersion(ctypes.byref(ctypes.c_int())), library.MXNotifyShutdown(), end=" ")
print(library.MXPreparedOpResult(None, None, None))
print(library.MXGetLastError().decode())
print(library.NNGetLastError().decode())
"""


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (leave_out, "No such file"),
        (write_text, "invalid ELF header"),
        (copy_without_dependencies, "libmx_jpeg.so"),
        (copy_another_library, "undefined symbol: MX"),
    ],
)
def test_every_call_fails_with_the_cause_if_libmx_cannot_load(spoil, cause, tmp_path):
    alias = shutil.copy(ALIAS, tmp_path)
    spoil(tmp_path)
    statuses, message, same_message = output_of(sys.executable, "-c", IN_PYTHON, alias).splitlines()
    assert statuses == "-1 -1 None"
    assert message.startswith("MXNetError: libmxnet.so cannot use the libmx.so beside it: ")
    assert cause in message
    assert same_message == message
