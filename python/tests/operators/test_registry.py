"""The registry says what MXNet's does, and every operator in it is tested."""

import inspect
import json

import pytest

import mx
from argument_types import meaning
from mx._abi import lib, names_from, new_handle
from operator_cases import collect

#: Operators that a row of the table cannot describe, and the file that tests each.
TESTED_ELSEWHERE = {
    "Custom": "test_python_operators.py",
    "_CustomFunction": "test_python_operators.py",
    "_NDArray": "custom_scenarios.py",
    "_Native": "custom_scenarios.py",
    "_contrib_dgl_adjacency": "test_dgl_graphs.py",
    "_contrib_dgl_csr_neighbor_non_uniform_sample": "test_dgl_graphs.py",
    "_contrib_dgl_csr_neighbor_uniform_sample": "test_dgl_graphs.py",
    "_contrib_dgl_graph_compact": "test_dgl_graphs.py",
    "_contrib_dgl_subgraph": "test_dgl_graphs.py",
    "_cond": "test_control_flow.py",
    "_cvimdecode": "test_images.py",
    "_cvimread": "test_images.py",
    "_foreach": "test_control_flow.py",
    "_while_loop": "test_control_flow.py",
    "_sg_mkldnn_conv": "test_quantized_models.py",
    "_sg_mkldnn_fully_connected": "test_quantized_models.py",
    "_set_value": "test_ndarray.py",
    "reset_arrays": "test_optimizers.py",
}

#: In MXNet these are names of classic operators, which do not give NumPy's values.
NO_LONGER_ALIASES = {
    "_npi_clip": "clip",
    "_npi_det": "_linalg_det",
    "_npi_hypot_scalar": "_hypot_scalar",
    "_npi_inv": "_linalg_inverse",
    "_npi_linspace": "_linspace",
    "_npi_maximum": "broadcast_maximum",
    "_npi_maximum_scalar": "_maximum_scalar",
    "_npi_minimum": "broadcast_minimum",
    "_npi_minimum_scalar": "_minimum_scalar",
    "_npi_slogdet": "_linalg_slogdet",
    "_npi_split": "_split_v2",
    "_npi_take": "take",
}


def list_registry(mx):
    """For each operator, its aliases, its counting attribute, and the names and types of its arguments."""
    import ctypes

    library = ctypes.CDLL(
        mx.libinfo.find_lib_path()[0] if hasattr(mx, "libinfo") else str(mx._abi.LIBRARY_PATH)
    )
    count, names = ctypes.c_uint32(), ctypes.POINTER(ctypes.c_char_p)()
    getattr(library, "MXListImplementedOpNames", library.MXListAllOpNames)(
        ctypes.byref(count), ctypes.byref(names)
    )
    operators = {}
    for alias in names[: count.value]:
        handle, name, doc, counter = (
            ctypes.c_void_p(),
            ctypes.c_char_p(),
            ctypes.c_char_p(),
            ctypes.c_char_p(),
        )
        columns = [ctypes.POINTER(ctypes.c_char_p)() for _ in range(3)]
        library.NNGetOpHandle(alias, ctypes.byref(handle))
        library.MXSymbolGetAtomicSymbolInfo(
            handle, *map(ctypes.byref, (name, doc, count, *columns, counter)), None
        )
        arguments = {columns[0][index].decode(): columns[1][index].decode() for index in range(count.value)}
        entry = {
            "aliases": set(),
            "counter": counter.value,
            "arguments": arguments,
            "doc": doc.value.decode(),
        }
        operators.setdefault(name.value.decode(), entry)["aliases"].add(alias.decode())
    return operators


OURS = list_registry(mx)
PUBLIC = sorted(OURS)


@pytest.fixture(scope="module")
def theirs(mxnet):
    operators = mxnet(list_registry)
    for alias, classic in NO_LONGER_ALIASES.items():
        operators[classic]["aliases"].remove(alias)
        operators[alias] = operators[classic] | {"aliases": {alias}}
    return operators


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_matches_mxnet(name, theirs):
    ours, reference = OURS[name], theirs[name]
    assert ours["aliases"] == reference["aliases"]
    assert ours["counter"] == reference["counter"]
    assert list(ours["arguments"]) == list(reference["arguments"])
    for argument, type_info in reference["arguments"].items():
        our_kind, our_words, our_default = meaning(ours["arguments"][argument])
        kind, words, default = meaning(type_info)
        assert (argument, our_kind, our_default) == (argument, kind, default)
        assert our_words >= words, argument
        assert ours["arguments"][argument].endswith("required") <= (", optional" not in type_info), argument


def attributes_read_by(mx, names):
    """Those that each operator's parser knows, which it lists on meeting another. Signatures lack some."""
    import ctypes
    import re

    library, found = mx.base._LIB, {}
    for name in names:
        handle, symbol, stray = ctypes.c_void_p(), ctypes.c_void_p(), (ctypes.c_char_p * 1)(b"stray")
        library.NNGetOpHandle(name.encode(), ctypes.byref(handle))
        if library.MXSymbolCreateAtomicSymbol(handle, 1, stray, stray, ctypes.byref(symbol)):
            found[name] = re.findall(r"^(\w+) : ", library.MXGetLastError().decode(), re.MULTILINE)
    return found


def test_no_attribute_that_mxnet_reads_is_swallowed_or_refused(mxnet):
    known = mxnet(attributes_read_by, [name for name in PUBLIC if "Custom" not in name])
    assert "lower" in known["_linalg_potrf"]
    for name, attributes in known.items():
        for attribute in set(attributes) - set(OURS[name]["arguments"]):
            with pytest.raises(mx.MXNetError, match="there is no attribute 'stray'"):
                mx._registry.PreparedOperator(name, 1, (attribute, "1"), ("stray", "1"))


def test_every_operator_has_a_case():
    assert set(PUBLIC) - {case.op for case in collect("CASES")} == set(TESTED_ELSEWHERE)


def test_docs_are_safe_to_paste_into_generated_code():
    for name, operator in OURS.items():
        assert operator["doc"].endswith((".", "`")), name
        assert '"""' not in operator["doc"], name


def test_functions_carry_their_docs_and_signature():
    assert "keepdims : boolean, optional, default=0" in mx.nd.sum.__doc__
    assert list(inspect.signature(mx.nd.sum).parameters) == [
        "data",
        "axis",
        "keepdims",
        "exclude",
        "out",
        "name",
    ]
    assert "Concat" in dir(mx.sym)


def test_an_unknown_operator_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no operator 'Convolushun'"):
        mx.nd.Convolushun  # noqa: B018


@pytest.mark.parametrize("name", ["_internal_reshape", "_backward_relu"])
def test_private_operators_are_neither_listed_nor_found(name):
    assert name not in names_from(lib.MXListAllOpNames)
    with pytest.raises(mx.MXNetError, match=f"no operator '{name}'"):
        new_handle(lib.NNGetOpHandle, name.encode())


@pytest.mark.parametrize("name", ["_internal_room", "_internal_packed_convolve"])
def test_no_file_can_name_what_only_the_compiler_uses(name):
    nodes = [{"op": name, "name": "step", "attrs": {"shape": "(4,)"}, "inputs": []}]
    with pytest.raises(mx.MXNetError, match=f"no operator '{name}'"):
        mx.sym.load_json(json.dumps({"nodes": nodes, "arg_nodes": [], "heads": [[0, 0, 0]]}))
