"""Bad arguments never crash an entry point.

Each exported function gets one valid call, made up from the types and names of its parameters, and then
the same call with one argument spoilt at a time. The calls run in a child process: this file as a script.
"""

import ctypes
import os
import re
import subprocess
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

import mx
from mx._abi import LIBRARY_PATH, PREFIX, lib, new_handle
from mx._abi import list_of as list_from
from mx._callbacks import callback_list
from mx._registry import PreparedOperator
from mx.cli.build_op import build

INTEGERS = {"bool": ctypes.c_bool, "int": c_int, "int64_t": c_int64, "dim_t": c_int64, "size_t": c_size_t}
INTEGERS |= {"unsigned": c_uint32, "uint32_t": c_uint32, "nn_uint": c_uint32, "uint64_t": ctypes.c_uint64}

# These are patterns for "FUNCTION PARAMETER".
ZERO = r"""\ (dev_id|dtype|idx|index|out_index|slice_begin|step|option|aux_states_len|is_np_shape|is_recording
    |epoch|profile_process|provided_arg_dtypes|provided_arg_stypes|arg_type_data|type_codes|i|num_\w+_vars)$"""
OFFSETS = r"\ (\w+_indptr|(arg_)?ind_ptr|provided_arg_shape_idx|shape_starts)$"
IGNORED = r"\ (map_\w+|g2c_\w+)$ | BindEX\ shared_exec | ExecutorBind\w*\ aux_states$ | Profile\w*\ kvstore"
IGNORED += r"| \ (controller\w*|cmd_body|aux_ndims|aux_shape)$"
IGNORED += r"| \ (func_param|deleter|prop_handle|opr_name|\w+_vars_handle)$ | FuncInvokeEx\ param_keys"
IGNORED += r"| FuncInvoke\w*\ (use_vars|param_vals) | ForBackend\ (?!sym_handle|backend|ret_sym|\w+_cnt)"
IGNORED += r"| \ conditional_param_vals | QuantizeSymbol\ dev_type | ReshapeKeeping\ aux_states$"
UNSUPPORTED = re.findall(r"MX_API int (\w+)", (PREFIX / "include/mx/c_api/unsupported.h").read_text())
REFUSED = "|".join(f"^{function}$" for function in UNSUPPORTED)
RESULT = r"""\ (out|out_handle|op_out|ret_sym_handle|out_dlpack)$"""
MAY_BE_NULL = r"""Free | DLPackDeleter | \ (return_type|callback|callback_handle|ograd_handles|arg_grad_store
    |provided_grad_req_names|shared_buffer_len|grad_stypes|shared_exec_handle)$
    | (Compose|Save\w*|Infer\w+)\ keys | Compose\ name | DestroyHandle | Apply\ second
    | ModelQuantize\ (input_names|progress|user)
    | Run\ input_names | \ params_file | SetEnv\ value | InterruptCheck | SetUpdater\w*\ \w*updater"""


def matches(pattern, place):
    return re.search(pattern, place, re.VERBOSE) is not None


def declarations():
    """The (type, name) of each parameter, by function."""
    headers = "".join(header.read_text() for header in (PREFIX / "include").rglob("*.h"))
    return {
        function: re.findall(r"\s*([^,]+?)\s+(\w+)\s*(?:,|$)", parameters)
        for function, parameters in re.findall(r"MX_API int (\w+)\(([^)]*)\);", headers)
    }


def list_of(kind, *items):
    return (kind * len(items))(*items)


@ctypes.CFUNCTYPE(None, c_void_p, POINTER(c_void_p), c_void_p)
def complete_at_once(_context, completion, _parameter):
    ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)(completion[0])(completion[1], completion[2], None)


class Samples:
    """Valid arguments around the graph relu(x), in which every list and every array has one element."""

    def __init__(self):
        self.kept = []  # a call may free them, so Python must not
        self.json = self.symbol().tojson().encode()
        mx.nd.save("arrays", {"arg:w": mx.nd.ones(1)})
        self.params = Path("arrays").read_bytes()
        self.record = mx.nd.ones(1).__reduce__()[1][0]
        Path("graph").write_bytes(self.json)
        self.model().save("net")
        self.model().save("graph.onnx", {"x": (1,)})
        Path("table").write_text("1\n")
        Path("index").write_text("0\t0\n")
        Path("list").write_text("0\t1\ta.png\n")
        self.plugin = build([Path(__file__).parents[1] / "examples" / "custom_operators" / "plain_sqrt.c"])
        mx.recordio.MXRecordIO("records", "w").write(b"x")

    def keep(self, owner):
        self.kept.append(owner)
        return owner.handle

    def symbol(self):
        return mx.sym.relu(mx.sym.var("x"), name="x")

    def model(self):
        return mx.Model.from_symbol(self.symbol())

    def executor(self):
        executor = self.symbol().simple_bind(x=(1,))
        executor.forward(is_train=True)
        return self.keep(executor)

    def new_variable(self):
        self.variable = mx.nd.ones(1)
        self.variable.attach_grad()
        return self.keep(self.variable)

    def recorded(self):
        self.new_variable()
        with mx.autograd.record():
            return self.keep(self.variable * 2)

    def started_event(self):
        event = mx.profiler.Event("event")
        event.start()
        return self.keep(event)

    def callback_list(self):
        harmless = ctypes.cast(ctypes.CDLL(None).getpid, c_void_p)
        return ctypes.pointer(callback_list(None, (harmless, harmless)))

    def store(self, *keys):
        store = mx.kv.create()
        store.init(keys, [mx.nd.ones(1) for _ in keys])
        return self.keep(store)

    def makers(self):
        shapes = (1, list_of(c_char_p, b"x"), list_of(c_uint32, 0, 1), list_of(c_uint32, 1))
        return {
            "NDArrayHandle": lambda: self.keep(mx.nd.ones(1)),
            "SymbolHandle": lambda: self.keep(self.symbol()),
            "ExecutorHandle": self.executor,
            "CachedOpHandle": lambda: new_handle(lib.MXCreateCachedOp, self.keep(self.symbol())),
            "PredictorHandle": lambda: new_handle(lib.MXPredCreate, self.json, None, 0, 1, 0, *shapes),
            "ModelHandle": lambda: self.keep(self.model()),
            "NDListHandle": self.array_list,
            "DataIterCreator": lambda: c_void_p(list_from(c_void_p, lib.MXListDataIters)[0]),
            "DataIterHandle": lambda: self.keep(mx.io.CSVIter(data_csv="table", data_shape=1, batch_size=1)),
            "RecordIOHandle": lambda: new_handle(lib.MXRecordIOReaderCreate, b"records"),
            "StagedFileHandle": lambda: new_handle(lib.MXStagedFileCreate, b"x", list_of(c_char_p, None)),
            "PreparedOpHandle": lambda: self.keep(PreparedOperator("add_n", 1)),
            "KVStoreHandle": self.store,
            "ProfileHandle": lambda: self.keep(mx.profiler.Domain("domain")),
            "FunctionHandle": lambda: new_handle(lib.MXGetFunction, b"_set_value"),
            "OpHandle": lambda: new_handle(lib.NNGetOpHandle, b"relu"),
            "MXNetFunctionHandle": lambda: new_handle(lib.MXNetFuncGetGlobal, b"_Integer"),
            "MXNetObjectHandle": self.packed_integer,
        }

    def two_dense_layers(self):
        net, settings = mx.sym.var("x"), {"weight": mx.sym.var("w"), "num_hidden": 1, "no_bias": True}
        for name in ("first", "second"):
            net = mx.sym.FullyConnected(net, name=name, **settings)
        return self.keep(mx.Model.from_symbol(net, {"w": [[2]]}))

    def packed_integer(self):
        function, result = self.makers()["MXNetFunctionHandle"](), c_void_p()
        arguments = (list_of(c_int64, 1), list_of(c_int, 0), 1)
        lib.MXNetFuncCall(function, *arguments, ctypes.byref(result), list_of(c_int, 0))
        return result

    def shared_memory(self):
        descriptor = os.memfd_create("array")
        os.ftruncate(descriptor, 8)
        return c_int(descriptor)

    def array_list(self):
        handle = c_void_p()
        lib.MXNDListCreate(self.params, len(self.params), ctypes.byref(handle), list_of(c_uint32, 0))
        return handle

    def odd_handles(self, kind):
        """Of the right kind, but with nothing in them."""
        if kind == "NDArrayHandle":
            return [new_handle(lib.MXNDArrayCreateNone)]
        if kind == "SymbolHandle":
            uncomposed = new_handle(
                lib.MXSymbolCreateAtomicSymbol, self.makers()["OpHandle"](), 0, None, None
            )
            return [uncomposed, new_handle(lib.MXSymbolCreateGroup, 0, None)]
        return []

    def special(self, place):
        """The argument for a parameter whose type does not say enough, or None."""
        values = {
            r"KVStoreCreate\ type": lambda: b"local",
            r"KVStore(Push|Pull)\w*Ex\ handle": lambda: self.store("x"),
            r"KVStore(Push|Pull)\w*\ handle": lambda: self.store(1),
            r"KVStore(Init|Push|Pull|Broadcast)\w*\ vals": lambda: list_of(
                c_void_p, self.keep(mx.nd.ones(1))
            ),
            r"\ row_ids": lambda: list_of(c_void_p, self.keep(mx.nd.zeros(1))),
            r"\ aux_type$": lambda: list_of(c_int, 6),
            r"GetAux\w+\ handle | \ handle_dst": lambda: self.keep(mx.nd.ones(1).tostype("row_sparse")),
            r"Compression\ keys": lambda: list_of(c_char_p, b"type"),
            r"Compression\ vals": lambda: list_of(c_char_p, b"2bit"),
            r"CreateIter\ num_param": lambda: c_uint32(3),
            r"CreateIter\ keys": lambda: list_of(c_char_p, b"data_csv", b"data_shape", b"batch_size"),
            r"CreateIter\ vals": lambda: list_of(c_char_p, b"table", b"1", b"1"),
            r"ReaderCreate\ uri": lambda: b"records",
            r"RecordIOWriter\w+\ handle": lambda: new_handle(lib.MXRecordIOWriterCreateIndexed, b"x", b"y"),
            r"LoadIndex\ index_uri": lambda: b"index",
            r"\ index_uri": lambda: b"y",
            r"ImageEncode\ image": lambda: self.keep(mx.nd.ones((1, 1), dtype="uint8")),
            r"ImageEncode\ format": lambda: b"png",
            r"ImageListLoad\ fname": lambda: b"list",
            r"\ (json|symbol_json_str)": lambda: self.json,
            r"\ (param_bytes|nd_file_bytes|ndarray_buffer)": lambda: self.params,
            r"\ (param_size|nd_file_size) | FromBuffer\ size": lambda: c_size_t(len(self.params)),
            r"FromRawBytes\ buf": lambda: self.record,
            r"FromRawBytes\ size": lambda: c_size_t(len(self.record)),
            r"ModelQuantize\ handle": self.two_dense_layers,
            r"ModelQuantize\ inputs": lambda: list_of(c_void_p, self.keep(mx.nd.ones((2, 1)))),
            r"ModelQuantize\ excluded": lambda: list_of(c_char_p, b"first"),
            r"ModelQuantize\ keys": lambda: list_of(c_char_p, b"max_error"),
            r"ModelQuantize\ values": lambda: list_of(c_char_p, b"1"),
            r"ModelSaveEx\ path | ReadONNX\ fname": lambda: b"graph.onnx",
            r"Model\w+\ path": lambda: b"net",
            r"\ params_file": lambda: b"",
            r"Load(Params)?\ fname": lambda: b"arrays",
            r"FromFile\ fname": lambda: b"graph",
            r"\ op_name": lambda: b"relu",
            r"\ provided_grad_req_types": lambda: list_of(c_char_p, b"write"),
            r"CachedOp\w+\ keys": lambda: list_of(c_char_p, b"static_alloc"),
            r"\ (vals|param_vals)": lambda: list_of(c_char_p, b"1"),
            r"Apply\ handle": lambda: self.keep(PreparedOperator("elemwise_add", 2)),
            r"ProfilerConfig\ keys": lambda: list_of(c_char_p, b"profile_all"),
            r"\ duration_handle": self.started_event,
            r"\ counter_handle": lambda: self.keep(mx.profiler.Domain("domain").new_counter("counter")),
            r"Marker\ scope": lambda: b"thread",
            r"\ items": lambda: (c_int64 * 5)(),
            r"Versioned\ dlpack": lambda: new_handle(
                lib.MXNDArrayToDLPackVersioned, self.keep(mx.nd.ones(1))
            ),
            r"\ dlpack": lambda: new_handle(lib.MXNDArrayToDLPack, self.keep(mx.nd.ones(1))),
            r"\ backend(_name)?$": lambda: b"MKLDNN",
            r"\ quantized_dtype": lambda: b"auto",
            r"\ quantize_mode": lambda: b"full",
            r"\ quantize_granularity": lambda: b"tensor-wise",
            r"\ num_ind_ptr": lambda: c_uint32(2),
            r"\ ctx_handle": lambda: list_of(c_int, 1, 0),
            r"\ shared_id$(?<!Handle\ shared_id)": self.shared_memory,
            r"\ async_func": lambda: complete_at_once,
            r"\ deleter | \ (callback|sync_func|check|progress)$": lambda: ctypes.cast(
                ctypes.CDLL(None).getpid, c_void_p
            ),
            r"LoadLib\ path": lambda: bytes(self.plugin),
            r"CustomOpRegister\ creator": lambda: ctypes.cast(ctypes.CDLL(None).getpid, c_void_p),
            r"FunctionRecord\ callbacks": self.callback_list,
            r"AutogradGetSymbol\ handle": self.recorded,
            r"SetGradState\ handle": self.new_variable,
            r"\ output_handles": lambda: list_of(c_void_p, self.recorded()),
            r"BackwardEx\ var_handles": lambda: list_of(c_void_p, self.variable.handle),
        }
        return next((make() for pattern, make in values.items() if matches(pattern, place)), None)

    def valid(self, kind, place):
        special, base, number = self.special(place), base_of(kind), int(not matches(ZERO, place))
        if special is not None:
            return special
        if kind in INTEGERS:
            return INTEGERS[kind](number)
        if kind.count("*") == 1 and base in INTEGERS:
            return list_of(INTEGERS[base], *((0, 1) if matches(OFFSETS, place) else (number,)))
        if base in self.makers() and "**" not in kind:
            handle = self.makers()[base]()
            return list_of(c_void_p, handle) if "*" in kind else handle
        return {"const char*": b"x", "const char**": list_of(c_char_p, b"x")}.get(
            kind, list_of(c_void_p, None)
        )

    def spoilt(self, kind, place):
        """Yields what is wrong, the argument, and whether the call must fail."""
        base, is_used = base_of(kind), not matches(IGNORED, place)
        if kind in INTEGERS:
            # An unsigned -1 would promise more memory than a list has.
            for value in (0, -1) if kind in ("int", "int64_t") else (0,):
                yield value, INTEGERS[kind](value), False
            return
        yield "NULL", None, is_used and not matches(MAY_BE_NULL, place)
        if kind == "const char**":
            yield "[NULL]", list_of(c_char_p, None), False
        if base not in self.makers() or "**" in kind or matches(RESULT, place):
            return
        handles = [(other, make(), is_used) for other, make in self.makers().items() if other != base]
        handles += [(f"odd {index}", handle, False) for index, handle in enumerate(self.odd_handles(base))]
        for what, handle, must_fail in [*handles, ("no handle", None, False)]:
            yield what, list_of(c_void_p, handle) if "*" in kind else handle, must_fail


def base_of(kind):
    return kind.removeprefix("const ").rstrip("*").replace("AtomicSymbolCreator", "OpHandle")


def call_everything():
    library, samples = ctypes.CDLL(str(LIBRARY_PATH)), Samples()
    for function, parameters in declarations().items():
        places = [(kind, f"{function} {name}") for kind, name in parameters]

        def call(label, changes, function=function, places=places):
            print("calling", label, flush=True)
            arguments = [changes.get(index, samples.valid(*place)) for index, place in enumerate(places)]
            library.NNAPISetLastError(b"")
            status, message = library[function](*arguments), lib.MXGetLastError().decode()
            if status != 0 and (status != -1 or not message):
                print("WRONG:", label, "returned", status, repr(message))
            return status, message

        if (result := call(function, {}))[0] != (-1 if matches(REFUSED, function) else 0):
            print("WRONG:", function, "answered valid arguments with", result)
        for index, (kind, place) in enumerate(places):
            for what, argument, must_fail in samples.spoilt(kind, place):
                if call(f"{place}={what}", {index: argument})[0] == 0 and must_fail:
                    print("WRONG:", place, "accepted", what)
    lib.MXNDArrayWaitAll()
    print("finished", flush=True)
    os._exit(0)


def test_every_function_that_can_fail_is_covered():
    listed = (Path(__file__).parents[1] / "c_api" / "exports.txt").read_text()
    assert sorted(declarations()) == re.findall(r"^int (\w+)", listed, re.MULTILINE)


def test_spoilt_arguments_give_errors_and_never_crash(tmp_path):
    child = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True)
    lines = child.stdout.splitlines()
    assert lines[-1:] == ["finished"], f"{lines[-1:]} ended with status {child.returncode}: {child.stderr}"
    assert [line for line in lines if line.startswith("WRONG")] == []


def test_messages_name_the_argument_and_outlive_later_calls():
    library, symbol = ctypes.CDLL(str(LIBRARY_PATH)), mx.sym.var("x")
    assert library.MXNDArrayWaitToRead(symbol.handle) == -1
    assert library.MXNDArrayWaitAll() == 0
    assert lib.MXGetLastError() == b"MXNetError: argument handle must be an NDArray, but is a Symbol"
    assert library.MXSymbolCreateFromFile(b"no \xff file", POINTER(c_void_p)(c_void_p())) == -1
    assert "file" in lib.NNGetLastError().decode()


if __name__ == "__main__":
    call_everything()
