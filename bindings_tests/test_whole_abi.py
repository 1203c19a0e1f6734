"""All of MXNet's ABI is there, under MXNet's file name too, and what is not implemented says so."""

import ctypes
import json
import os
import queue
import re
import runpy
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_uint32, c_void_p
from pathlib import Path

import numpy as np
import pytest

import mx
from mx._abi import c_array, handles, lib, names_from, new_handle, texts
from mx._registry import find_operator, operator_names
from scripts import output_of

ROOT = Path(__file__).parents[1]
COVERAGE = runpy.run_path(str(ROOT / "c_api" / "list_coverage.py"))
# Listed now, before other tests load plugins.
LISTED = names_from(lib.MXListAllOpNames)
ABSENT = sorted(set(LISTED) - operator_names())


def functions_of(library):
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    return {symbol for symbol in symbols if re.fullmatch(r"(MX|NN)[A-Z]\w+", symbol)}


@pytest.fixture(scope="module")
def home():
    return Path(output_of(sys.executable, "-m", "mx", "config", "--mxnet-home"))


@pytest.fixture(scope="module")
def their_library(mxnet):
    def find(mx):
        return mx.libinfo.find_lib_path()[0]

    return Path(mxnet(find))


def test_the_page_of_what_is_implemented_is_up_to_date():
    """If not, run `python c_api/list_coverage.py > docs/coverage.md`."""
    page = output_of(sys.executable, ROOT / "c_api" / "list_coverage.py")
    assert (ROOT / "docs" / "coverage.md").read_text() == page + "\n"


def test_the_functions_are_mxnets_and_additions_are_marked(home, their_library):
    declared = COVERAGE["functions"]()
    assert functions_of(home / "libmxnet.so") == set(declared)
    unmarked = {name for name, (_, comment) in declared.items() if not COVERAGE["is_addition"](comment)}
    assert unmarked == functions_of(their_library)


def test_every_operator_of_mxnet_is_listed(mxnet):
    def list_names(mx):
        return mx.operator.get_all_registered_operators()

    assert set(LISTED) == {name for name in mxnet(list_names) if not name.startswith("_backward_")}


def test_no_operator_has_two_arguments_of_one_name():
    for name in names_from(lib.MXListAllOpNames):
        arguments = [argument[0] for argument in find_operator(name).arguments]
        assert len(set(arguments)) == len(arguments), name


def test_absent_operators_fail_with_their_reason():
    assert "_CrossDeviceCopy" in ABSENT
    for name in ABSENT:
        handle = find_operator(name).handle
        with pytest.raises(mx.MXNetError, match=r"Not implemented in libmx: \w+"):
            lib.MXImperativeInvoke(handle, 0, None, byref(c_int()), byref(c_void_p()), 0, None, None)
        with pytest.raises(mx.MXNetError, match="Not implemented in libmx"):
            new_handle(lib.MXSymbolCreateAtomicSymbol, handle, 0, None, None)
        assert name not in dir(mx.nd)
    node = {"op": "_CrossDeviceCopy", "name": "q", "inputs": []}
    with pytest.raises(mx.MXNetError, match=r"q: _CrossDeviceCopy: .* MXNet's own machinery"):
        mx.sym.load_json(json.dumps({"nodes": [node], "heads": [[0, 0]]}))


def test_unsupported_functions_fail_with_the_reason_in_their_header():
    library = ctypes.CDLL(str(mx._abi.LIBRARY_PATH))
    for name, (header, comment) in COVERAGE["functions"]().items():
        if header == "unsupported.h":
            assert library[name](b"not NULL") == -1
            reason = comment.partition("Not implemented: ")[2]
            assert lib.MXGetLastError().decode() == f"MXNetError: {name}: Not implemented in libmx: {reason}"


PROGRAM = r"""
#include <stdio.h>
#include <mxnet/c_api.h>

static void add_one(void* context, void* array) {
  float* values;
  MXNDArrayGetData(array, (void**)&values);
  values[1] += 1;
}

int main(void) {
  const uint32_t shape[] = {2};
  const int cpu[] = {1, 0};
  float values[] = {3, 4};
  NDArrayHandle array;
  const struct LibFeature* features;
  size_t count;
  MXNDArrayCreate(shape, 1, 1, 0, 0, &array);
  MXNDArraySyncCopyFromCPU(array, values, 2);
  MXEnginePushSyncND(add_one, array, NULL, cpu, NULL, 0, &array, 1, NULL, 0, NULL);
  MXNDArraySyncCopyToCPU(array, values, 2);
  MXLibInfoFeatures(&features, &count);
  printf("%g %g %s=%d", values[0], values[1], features[22].name, features[22].enabled);
  return MXNotifyShutdown();
}
"""


def test_a_program_linked_to_mxnet_runs_without_relinking(home, their_library, tmp_path):
    (tmp_path / "program.cc").write_text(PROGRAM)
    folder = their_library.parent
    linking = [f"-L{folder}", f"-Wl,-rpath-link,{folder}", "-lmxnet"]
    output_of("c++", f"-I{folder / 'include'}", "program.cc", *linking, folder=tmp_path)
    for library_path, has_mkldnn in ((folder, 1), (home, 0)):
        printed = output_of(tmp_path / "a.out", LD_LIBRARY_PATH=str(library_path))
        assert printed == f"3 5 MKLDNN={has_mkldnn}"


def test_both_names_give_one_library(home, tmp_path):
    assert ctypes.CDLL(str(home / "libmxnet.so")).MXNDArrayWaitToRead(None) == -1
    assert b"must be an NDArray" in lib.MXGetLastError()
    # Loaded alone, it must also get through the exception behind an error.
    alone = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).MXNDArrayWaitToRead(None))"
    assert output_of(sys.executable, "-c", alone, home / "libmxnet.so") == "-1"
    (tmp_path / "libmxnet.so").symlink_to(home / "libmxnet.so")
    assert output_of(sys.executable, "-c", alone, tmp_path / "libmxnet.so") == "-1"


def call_function(name, arrays, scalars, target, *parameters):
    function = new_handle(lib.MXGetFunction, name)
    values = c_array(c_char_p, parameters)
    arguments = (handles(arrays), c_array(c_float, scalars), handles([target]))
    lib.MXFuncInvokeEx(function, *arguments, len(values), texts(["str_img"]), values)
    return target.asnumpy().tolist()


def none_array():
    return mx.nd.NDArray(new_handle(lib.MXNDArrayCreateNone))


def test_the_old_functions():
    matrix, places = mx.nd.zeros((2, 2)), mx.nd.array([1, 0])
    assert call_function(b"_set_value", [], [0.5], matrix) == [[0.5, 0.5], [0.5, 0.5]]
    assert call_function(b"_onehot_encode", [places, matrix], [], matrix) == [[0, 1], [1, 0]]
    assert call_function(b"fill_element_0index", [matrix, places + 7, places], [], none_array()) == [
        [0, 8],
        [7, 0],
    ]
    assert new_handle(lib.MXGetFunction, b"relu").value is None
    counts = [c_uint32() for _ in range(4)]
    lib.MXFuncDescribe(new_handle(lib.MXGetFunction, b"_imdecode"), *map(byref, counts))
    assert [count.value for count in counts] == [1, 7, 1, 5]


def test_the_old_function_that_decodes_images():
    pixels = np.arange(60, dtype="uint8").reshape(4, 5, 3)
    encoded = mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), pixels, 1, ".png"))[1]
    planes = mx.image.imdecode(encoded, to_rgb=False).asnumpy().transpose(2, 0, 1).astype(float)

    def decode(mean, index, corners, target):
        return call_function(b"_imdecode", [mean], [index, *corners, 3, len(encoded)], target, encoded)

    assert decode(none_array(), 0, (0, 0, 0, 0), none_array()) == planes.tolist()
    batch = decode(mx.nd.ones((3, 1, 2)), 1, (1, 2, 3, 3), mx.nd.zeros((2, 3, 1, 2)))
    assert batch == [np.zeros((3, 1, 2)).tolist(), (planes[:, 2:3, 1:3] - 1).tolist()]
    with pytest.raises(mx.MXNetError, match="does not lie in an image"):
        decode(none_array(), 0, (0, 0, 6, 1), none_array())


def share(array):
    process, descriptor = c_int(), c_int()
    lib.MXNDArrayGetSharedMemHandle(array.handle, byref(process), byref(descriptor))
    assert process.value == os.getpid()
    return descriptor.value


def attach(descriptor, size):
    return mx.nd.NDArray(
        new_handle(lib.MXNDArrayCreateFromSharedMemEx, 0, descriptor, c_array(c_int, [size]), 1, 0)
    )


def test_another_process_writes_to_a_shared_array():
    array = mx.nd.array([1, 2, 3], mx.Context("cpu_shared"))
    script = f"""if True:
        from ctypes import c_int
        import mx
        from mx._abi import lib, new_handle
        handle = new_handle(lib.MXNDArrayCreateFromSharedMemEx, 0, {share(array)}, (c_int * 1)(3), 1, 0)
        array = mx.nd.NDArray(handle)
        array *= 2
        array.wait_to_read()
    """
    output_of(sys.executable, "-c", script, pass_fds=[share(array)])
    assert array.asnumpy().tolist() == [2, 4, 6]


def test_descriptors_are_closed_once_and_results_hold_none():
    def open_files():
        mx.nd.waitall()
        return len(os.listdir("/proc/self/fd"))

    before = open_files()
    array = mx.nd.array([1, 2, 3], mx.Context("cpu_shared"))
    again, result = attach(share(array), 3), array + 1
    assert (again.context, result.context, open_files()) == (array.context, mx.cpu(), before + 2)
    del array
    assert attach(share(again), 2).asnumpy().tolist() == [1, 2]
    with pytest.raises(mx.MXNetError, match="has 12 bytes, but the array needs 16"):
        attach(share(again), 4)
    del again
    assert open_files() == before


def test_other_arrays_and_views_are_shared_as_copies():
    for context in (mx.cpu(), mx.Context("cpu_shared")):
        assert attach(share(mx.nd.array([1, 2, 3], context)[1:]), 2).asnumpy().tolist() == [2, 3]


def test_asynchronous_work_holds_its_arrays_until_it_completes():
    array, completions, deleted = mx.nd.ones(1), queue.Queue(), []
    start = ctypes.CFUNCTYPE(None, c_void_p, POINTER(c_void_p), c_void_p)(
        lambda _, end, __: completions.put(end[:3])
    )
    deleter = ctypes.CFUNCTYPE(None, c_void_p)(deleted.append)
    cpu = c_array(c_int, [1, 0])
    lib.MXEnginePushAsyncND(start, 7, deleter, cpu, None, 0, handles([array]), 1, None, 0, None, False)
    doubled = array * 2
    done, engine, task = completions.get(timeout=60)
    assert deleted == []
    c_float.from_address(new_handle(lib.MXNDArrayGetData, array.handle).value).value = 21
    ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)(done)(engine, task, None)
    assert doubled.asscalar() == 42
    mx.nd.waitall()
    assert deleted == [7]
