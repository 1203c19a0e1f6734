"""Operators from plugins behave as built-in ones do, and bad plugins change nothing."""

import ctypes
import json
import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
import scripts
from mx._abi import lib, result_of
from mx.cli import main

PLUGINS = Path(__file__).parent / "plugins"
EXAMPLES = Path(__file__).parents[3] / "examples" / "custom_operators"
CASES = runpy.run_path(str(EXAMPLES / "check_examples.py"))["CASES"]


def build(output, *sources, flags=()):
    assert main(["build-op", *map(str, sources), "-o", str(output), "--", "-O0", "-Werror", *flags]) == 0
    return output


@pytest.fixture(scope="module", autouse=True)
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True).replace("-I", "-isystem")
    path = build(folder / "all.so", *EXAMPLES.glob("*.cc"), PLUGINS / "features.cc", flags=eigen.split())
    mx.library.load(path, verbose=False)
    mx.library.load(build(folder / "plain.so", EXAMPLES / "plain_sqrt.c"), verbose=False)
    return path


def variable(values):
    array = mx.nd.array(values)
    array.attach_grad()
    return array


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_example(case):
    mx.test_utils.check_operator(*case)


def test_large_arrays_are_shared_among_threads():
    x = np.random.default_rng(0).uniform(1, 2, (1100, 1001)).astype("f")
    array = mx.nd.array(x)
    assert_array_equal(mx.nd.CustomSqrt(array), np.sqrt(x))
    assert_array_equal(mx.nd.CustomAggregation(array, reduction_type="max"), x.max(0, keepdims=True))
    assert_allclose(mx.nd.NumPyLikeMatMul(array, array.T[:, :3]), x @ x.T[:, :3], rtol=1e-4)


SOFTPLUS_OF_MANY = """
from ctypes import c_char_p
from mx._abi import lib, result_of

mx.library.load("fast.so", verbose=False)
x = np.concatenate([np.linspace(-80, 100, 100_003), [-np.inf, np.inf, 3e38, np.nan]]).astype("f")
with np.errstate(invalid="ignore"):
    np.testing.assert_allclose(mx.nd.Softplus(mx.nd.array(x)), np.logaddexp(x.astype("d"), 0), rtol=1e-6)
print(mx.nd.ChosenSet().item(), result_of(c_char_p, lib.MXGetInstructionSet).decode())
"""


def test_loops_use_the_maths_and_the_instruction_set_of_the_library(tmp_path):
    build(tmp_path / "fast.so", EXAMPLES / "softplus.cc", PLUGINS / "features.cc", flags=["-O3"])
    sets = ["baseline", "avx2", "avx512"]
    for cap in sets:
        of_plugin, of_library = scripts.run(SOFTPLUS_OF_MANY, tmp_path, MX_MAX_ISA=cap).split()
        assert sets[int(of_plugin)] == of_library


def test_bindings_see_docs_and_arguments():
    doc = mx.nd.CustomAggregation.__doc__
    assert "reduction_type : {'max', 'mean', 'sum'},optional, default='mean'" in doc
    assert "How to combine the entries." in doc
    assert "ProductSum" in dir(mx.sym)
    assert mx.operator.get_operator_arguments("NumPyLikeAdd").names == ["lhs", "rhs"]
    graph = mx.sym.ProductSum(name="p")
    assert (graph.list_arguments(), graph.list_outputs()) == (["p_lhs", "p_rhs"], ["p_product", "p_sum"])
    assert graph.infer_shape(p_rhs=(2, 3)) == ([(2, 3)] * 2, [(2, 3)] * 2, [])


def test_attributes_are_typed():
    assert_allclose(mx.nd.Echo(sizes=(7,)), [3, 0.1, 0, 2, 7], rtol=1e-7)
    assert mx.nd.Echo(-1, 2.5, True, "xyz", [5, 6]).tolist() == [-1, 2.5, 1, 3, 5, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mx.nd.Echo(), "Echo: attribute sizes is required"),
        (lambda x: mx.nd.Echo(sizes=1, count="many"), "attribute count: expected an integer"),
        (lambda x: mx.nd.Echo(sizes=1, count=11), "attribute count: it must be at most 10, not 11"),
        (lambda x: mx.nd.Echo(sizes=1, count=-(2**40)), "attribute count: .* out of range"),
        (lambda x: mx.nd.Echo(sizes=(1, 0)), "attribute sizes: it must be at least 1"),
        (lambda x: mx.nd.Echo(sizes=1, word=""), "word must not be empty"),
        (lambda x: mx.nd.Echo(sizes=1, colour=1), "no attribute 'colour'"),
        (
            lambda x: mx.nd.CustomAggregation(x, reduction_type="min"),
            "one of {'max', 'mean', 'sum'}, not 'min'",
        ),
        (lambda x: mx.nd.CustomAggregation(x, axis=2), "nothing lies along axis 2"),
        (
            lambda x: mx.nd.NumPyLikeAdd(x, x[0]),
            r"NumPyLikeAdd: lhs has shape \(2, 3\) and rhs has shape \(3,\)",
        ),
        (lambda x: mx.nd.NumPyLikeAdd(x, x.astype("float64")), "rhs has dtype float64"),
        (lambda x: mx.nd.NumPyLikeMatMul(x, x), r"cannot multiply \(2, 3\) by \(2, 3\)"),
        (lambda x: mx.nd.ProductSum(x), r"2 inputs \(lhs, rhs\), but got 1"),
        (lambda x: mx.nd.PlainSqrt(x.astype("int32")), "no kernel for int32, only for float32, float64"),
        (lambda x: mx.nd.CustomSqrt(x.astype("int32")), "CustomSqrt: it takes float32 or float64, not int32"),
        (lambda x: mx.nd.FaultyKernel(x, fault="message"), "FaultyKernel: the cause"),
        (lambda x: mx.nd.FaultyKernel(x, fault="number"), "exception of an unknown type"),
        (lambda x: mx.nd.FaultyKernel(mx.nd.ones(1 << 21), fault="thread"), "FaultyKernel: the cause"),
        (lambda x: mx.nd.FaultyKernel(x, fault="dtype"), "reads an array of float32 as float64"),
        (lambda x: mx.nd.FaultyKernel(x, fault="random"), "declared random"),
        (lambda x: mx.nd.FaultyKernel(x, fault="scratch"), "scratch space"),
        (lambda x: mx.nd.FaultyCall(x, callee="absent"), "FaultyCall: there is no operator 'absent'"),
        (
            lambda x: mx.nd.FaultyCall(x, callee="sum"),
            r"result of shape \(1,\), where inference gives \(2, 3\)",
        ),
        (
            lambda x: mx.nd.Count(x.astype("float64"), mx.nd.zeros(1, dtype="int64")),
            "Count: .*float64 as float32",
        ),
    ],
)
def test_a_bad_call_is_an_error_and_nothing_more(call, message):
    x = mx.nd.ones((2, 3))
    with pytest.raises(mx.MXNetError, match=message):
        call(x).wait_to_read()
    mx.nd.waitall()
    assert mx.nd.FaultyKernel(x).sum().item() == 6


def test_a_failure_in_an_executor_names_the_layer():
    executor = mx.sym.FaultyKernel(mx.sym.var("x"), fault="message", name="layer").simple_bind(
        x=(1,), grad_req="null"
    )
    with pytest.raises(mx.MXNetError, match=r"layer \(FaultyKernel\): the cause"):
        executor.forward()[0].wait_to_read()


def test_gradients_that_cannot_be_had_are_errors():
    x = variable([1])
    for function, message in (
        (mx.nd.FaultyKernel, "FaultyKernel has no gradient"),
        (lambda x: mx.nd.FaultyCall(x, callee="sin"), "only an operator that takes arrays may wait"),
        (
            lambda x: mx.autograd.grad(mx.nd.PlainSqrt(x), x, create_graph=True),
            "_backward_PlainSqrt has no gradient",
        ),
    ):
        with mx.autograd.record():
            y = function(x)
        with pytest.raises(mx.MXNetError, match=message):
            y.backward()


def test_a_gradient_rule_gives_every_order():
    x = variable([4])
    with mx.autograd.record():
        slope = mx.autograd.grad(mx.nd.CustomSqrt(x), x, create_graph=True)
    slope.backward()
    assert (slope.item(), x.grad.item()) == (1 / 4, -1 / 32)


def test_kernels_work_on_the_arrays_own_memory_and_in_place():
    x, y = mx.nd.zeros(2, dtype="int64"), mx.nd.zeros(2, dtype="int64")
    source, target = (result_of(ctypes.c_void_p, lib.MXNDArrayGetData, array.handle) for array in (x, y))
    assert mx.nd.Addresses(x, out=y).tolist() == [source, target]
    assert mx.nd.Addresses(x, out=x).tolist() == [source, source]
    assert mx.nd.Addresses(mx.nd.zeros(2, dtype="float16")).dtype == np.int64
    # Without the promise, the second output would be computed from the first.
    a, b = mx.nd.array([2]), mx.nd.array([5])
    assert [array.item() for array in mx.nd.ProductSum(a, b, out=[a, b])] == [10, 7]


def test_random_numbers_follow_the_seed():
    x = variable(np.ones(100_000))
    mx.random.seed(1)
    with mx.autograd.record():
        normal = mx.nd.Jitter(x)
    normal.backward()
    uniform = mx.nd.Jitter(x).asnumpy()
    assert_array_equal(x.grad, normal)
    assert_allclose([normal.asnumpy().mean(), normal.asnumpy().std()], [0, 1], atol=0.02)
    assert_allclose([uniform.min(), uniform.mean(), uniform.max()], [0, 0.5, 1], atol=0.01)
    mx.random.seed(1)
    with mx.autograd.train_mode():
        assert_array_equal(mx.nd.Jitter(x[:10]), normal[:10])
        assert not np.array_equal(mx.nd.Jitter(x[:10]), normal[:10])
    data = mx.sym.var("x")
    assert (mx.sym.Jitter(data) - mx.sym.Jitter(data)).eval(x=x)[0].abs().sum().item() > 0


def test_state_lasts_for_a_call_or_an_executor():
    graph = mx.sym.Count(mx.sym.var("x"), name="c")
    assert (graph.list_outputs(), graph.list_auxiliary_states()) == (["c_output"], ["c_total"])
    executors = [graph.simple_bind(x=(1 << 21,)) for _ in range(2)]
    counts = [executors[index].forward(is_train=True)[0].tolist() for index in (0, 0, 1, 0)]
    assert counts == [[1, 1], [2, 1], [1, 2], [3, 2]]
    executors[0].backward(mx.nd.ones(2))
    assert executors[0].grad_dict["x"][-1].item() == 3
    total = executors[0].aux_dict["c_total"]
    del executors
    assert [mx.nd.Count(mx.nd.ones(1), total).tolist() for _ in range(2)] == [[1, 1]] * 2
    assert total.item() == 5


def test_handles_work_with_the_c_abi():
    mx.test_utils.check_operator("AddRank", [np.ones((2, 1, 2))], lambda x: x + 3)


def test_sparse_inputs_are_made_dense(monkeypatch):
    monkeypatch.setenv("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", "0")
    x = mx.nd.array([[0, 4]]).tostype("csr")
    assert (mx.nd.CustomSqrt(x).tolist(), mx.nd.ConditionalOp(x).tolist()) == ([[0, 2]], [[0, 16]])


def test_the_profiler_sees_them(tmp_path):
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"), profile_imperative=True)
    x = variable([1])
    mx.profiler.set_state("run")
    with mx.autograd.record():
        y = mx.nd.ConditionalOp(mx.nd.PlainSqrt(x))
    y.backward()
    mx.nd.waitall()
    mx.profiler.set_state("stop")
    mx.profiler.dump()
    names = {event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert {"PlainSqrt", "_backward_PlainSqrt", "ConditionalOp", "_backward_ConditionalOp", "square"} <= names


def assert_refused(path, message):
    before = mx.operator.get_all_registered_operators()
    with pytest.raises(mx.MXNetError, match=f"cannot load .*{message}"):
        mx.library.load(path)
    assert mx.operator.get_all_registered_operators() == before


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("plugin.version = 3", "version 3 of the plugin interface, but this libmx has versions 1 to 2"),
        ("plugin.size = 8", "size as 8"),
        ("plugin.num_operators = 0", "no operators"),
        ("return NULL", "mx_plugin failed"),
        ("second.size = 0", "size as 0"),
        ('second.name = "relu"', "'relu' is already taken"),
        ('second.name = "CustomSqrt"', "'CustomSqrt' is already taken"),
        ('second.name = "First"', "'First' is already taken"),
        ('second.name = "a b"', "'a b' cannot name an operator"),
        ("second.inputs = NULL", "Second: argument inputs is NULL"),
        ("second.num_outputs = 0", "at least one visible output"),
        ("second.flags = 64", "unknown flags"),
        ("input.flags = MX_PLUGIN_HIDDEN", "data has a flag"),
        ('output.dtype = "complex"', "unknown dtype 'complex'"),
        ('attribute.name = "data"', "'data' is used twice"),
        ('attribute.default_value = "c"', "one of {'a', 'b'}, not 'c'"),
        ("attribute.type = MX_PLUGIN_REAL", "attribute mode: expected a number"),
        ("kernel.device = MX_GPU", "no kernel for the CPU"),
        ("kernel.forward = NULL", "no forward function"),
    ],
)
def test_a_broken_plugin_adds_nothing(statement, message, tmp_path):
    assert_refused(
        build(tmp_path / "broken.so", PLUGINS / "broken.c", flags=[f"-DSPOIL={statement}"]), message
    )


def test_other_files_add_nothing(plugin, tmp_path):
    assert_refused(tmp_path / "absent.so", "No such file")
    assert_refused(tmp_path, "not a file")
    assert_refused(PLUGINS / "broken.c", "not a shared library")
    (tmp_path / "cut.so").write_bytes(plugin.read_bytes()[:10_000])
    assert_refused(tmp_path / "cut.so", "cut short")
    for function, message in (("other", "not a plugin of libmx"), ("_opVersion", "MXNet's own format")):
        (tmp_path / "f.c").write_text(f"int {function}(void) {{ return 11; }}")
        subprocess.run(["cc", "-shared", "-fPIC", "f.c", "-o", "f.so"], cwd=tmp_path, check=True)
        assert_refused(tmp_path / "f.so", message)


def test_a_mended_plugin_loads_once_while_other_threads_work(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    saved = mx.sym.relu(mx.sym.var("x"), name="layer").tojson().replace("relu", "Second")
    with pytest.raises(
        mx.MXNetError, match="layer: there is no operator 'Second'; if it comes from a plugin"
    ):
        mx.sym.load_json(saved)
    assert not hasattr(mx.nd, "Second")
    assert_refused(build("p.so", PLUGINS / "broken.c", flags=["-DSPOIL=plugin.version = 0"]), "version 0")

    def work(turn):
        if turn % 10 == 5:
            mx.library.load("p.so", verbose=turn == 5)
        return "relu" in dir(mx.nd) and mx.sym.relu(mx.sym.var("x")).eval(x=mx.nd.ones(1))[0].item()

    build("p.so", PLUGINS / "broken.c", flags=["-DSPOIL=plugin.version = 1"])  # the oldest that must load
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [1] * 40
    assert capfd.readouterr().err == "Loaded First, Second from p.so\n"
    assert mx.sym.load_json(saved).eval(x=mx.nd.Second(mx.nd.array([-1])))[0].item() == -1
    assert_refused(build("p.so", PLUGINS / "broken.c"), "has changed since it was loaded")


def test_a_failed_build_says_why_and_keeps_the_old_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("op.so").write_text("old")
    Path("op.c").write_text("not C")
    for arguments, message in (
        (["op.c"], "could not build op.so"),
        (["absent.cc"], "there is no file absent.cc"),
        (["op.so"], "no C or C++ source"),
        (["op.c", "-o", "op.c"], "not be a source"),
        (["op.c", str(PLUGINS / "features.cc")], "all C or all C++"),
    ):
        assert main(["build-op", *arguments]) == 1
        assert message in capfd.readouterr().err
    monkeypatch.setenv("CC", "absent-compiler")
    assert main(["build-op", "op.c"]) == 1
    assert "there is no compiler absent-compiler" in capfd.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"op.so": "old", "op.c": "not C"}
