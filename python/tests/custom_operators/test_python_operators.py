"""Operators and gradients that are written in Python."""

import gc
import json
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx


def register(name, forward, backward=None, need_top_grad=True, **rules):
    """`forward` and `backward` become methods of the operator, and `rules` those of its description."""
    op = type(
        "Op", (mx.operator.CustomOp,), {"forward": forward} | ({"backward": backward} if backward else {})
    )
    rules.setdefault("create_operator", lambda self, *_: op())
    rules.setdefault("__init__", lambda self: mx.operator.CustomOpProp.__init__(self, need_top_grad))
    mx.operator.register(name)(type("Prop", (mx.operator.CustomOpProp,), rules))


def square_forward(self, is_train, req, in_data, out_data, aux):
    self.values = in_data[0].asnumpy()
    self.assign(out_data[0], req[0], self.values**2)


def square_backward(self, req, out_grad, in_data, out_data, in_grad, aux):
    self.assign(in_grad[0], req[0], 2 * self.values * out_grad[0].asnumpy())


register("square", square_forward, square_backward)


def variable(values, dtype="float32"):
    array = mx.nd.array(values, dtype=dtype)
    array.attach_grad()
    return array


def everything_that_callbacks_see(mx):
    """A loss with a label, an auxiliary state and an attribute, in an executor and eagerly."""
    seen = []

    class Scaled(mx.operator.CustomOp):
        def __init__(self, scale):
            self.scale, self.passes = scale, 0

        def forward(self, is_train, req, in_data, out_data, aux):
            self.passes += 1
            seen.append(("forward", self.passes, bool(is_train), req, mx.autograd.is_recording()))
            self.assign(out_data[0], req[0], in_data[0] * self.scale)
            self.assign(out_data[1], req[1], in_data[1] + self.passes)
            aux[0][:] = aux[0] + 1

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            seen.append(("backward", self.passes, len(out_grad), aux[0].asnumpy().tolist()))
            self.assign(in_grad[0], req[0], out_data[0] - in_data[1].reshape((-1, 1)))
            self.assign(in_grad[1], req[1], 0)

    @mx.operator.register("scaled")
    class ScaledProp(mx.operator.CustomOpProp):
        def __init__(self, scale):
            super().__init__(need_top_grad=False)
            self.scale = scale

        def list_arguments(self):
            return ["data", "label"]

        def list_outputs(self):
            return ["scores", "shifted"]

        def list_auxiliary_states(self):
            return ["count"]

        def infer_shape(self, in_shape):
            return [in_shape[0], in_shape[0][:1]], [in_shape[0], in_shape[0][:1]], [(1,)]

        def infer_type(self, in_type):
            return in_type[:1] * 2, in_type[:1] * 2, in_type[:1]

        def create_operator(self, ctx, in_shapes, in_dtypes):
            seen.append(("create", self.scale, str(ctx), in_shapes, in_dtypes))
            return Scaled(float(self.scale))

    graph = mx.sym.Custom(data=mx.sym.var("x") + 1, op_type="scaled", scale=1.5, name="top")
    graph = mx.sym.load_json(graph.tojson())
    seen.append((graph.list_arguments(), graph.list_outputs(), graph.list_auxiliary_states()))
    seen.append([[tuple(shape) for shape in group] for group in graph.infer_shape(x=(2, 3))])
    executor = graph.simple_bind(mx.cpu(), x=(2, 3), type_dict={"x": "float64"}, grad_req="add")
    for _ in range(2):
        outputs = executor.forward(is_train=True, x=mx.nd.ones((2, 3), dtype="float64"))
        executor.backward()
        mx.nd.waitall()
        seen.append([array.asnumpy().tolist() for array in (*outputs, executor.grad_dict["x"])])
    count = mx.nd.zeros(1)
    for _ in range(2):
        mx.nd.Custom(mx.nd.ones((1, 2)), mx.nd.ones(1), count, op_type="scaled", scale=2)
        mx.nd.waitall()
    return seen, count.asnumpy().tolist()


def test_callbacks_see_what_they_see_in_mxnet(mxnet):
    assert everything_that_callbacks_see(mx) == mxnet(everything_that_callbacks_see)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_backward_pass_gets_the_state_of_its_own_forward_pass(dtype):
    x = variable([1, 2, 3], dtype)
    with mx.autograd.record():
        y = mx.nd.Custom(mx.nd.Custom(x, op_type="square"), op_type="square")
    y.backward()
    assert y.dtype == x.grad.dtype == np.dtype(dtype)
    assert (y.tolist(), x.grad.tolist()) == ([1, 16, 81], [4, 32, 108])


def test_in_a_cached_op_and_a_loop():
    step = lambda row, states: (mx.sym.Custom(row, op_type="square"), states)  # noqa: E731
    cached = mx.nd.CachedOp(mx.sym.contrib.foreach(step, mx.sym.var("x"), [])[0] * 2)
    x = variable([[1, 2], [3, 4]])
    with mx.autograd.record():
        y = cached(x) + cached(x + 1)
    y.backward()
    assert_array_equal(x.grad.asnumpy(), 8 * x.asnumpy() + 4)


def test_a_module_trains_with_a_loss_in_python():
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0].softmax())

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_data[0] - in_data[1].one_hot(2))

    register(
        "softmax",
        forward,
        backward,
        need_top_grad=False,
        list_arguments=lambda self: ["data", "label"],
        infer_shape=lambda self, shapes: ([shapes[0], shapes[0][:1]], [shapes[0]]),
    )
    points = np.random.default_rng(0).normal(size=(200, 2)).astype("f")
    batches = mx.io.NDArrayIter(points, (points.sum(1) > 0).astype("f"), batch_size=20)
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
    module = mx.mod.Module(mx.sym.Custom(scores, op_type="softmax", name="softmax"))
    module.fit(batches, num_epoch=5, optimizer_params={"learning_rate": 0.5})
    assert dict(module.score(batches, "acc"))["accuracy"] > 0.95


def test_auxiliary_states_change_while_recording():
    def forward(self, is_train, req, in_data, out_data, aux):
        aux[0][:] += 1

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        in_grad[0][:] = aux[0]

    register(
        "counting",
        forward,
        backward,
        list_auxiliary_states=lambda self: ["count"],
        infer_shape=lambda self, shapes: (shapes, shapes, shapes),
    )
    cached = mx.nd.CachedOp(mx.sym.Custom(mx.sym.var("x"), op_type="counting"))
    x, count = variable([0]), mx.nd.zeros(1)
    with mx.autograd.record():
        y = cached(x, count) + mx.nd.Custom(x, count, op_type="counting")
    y.backward()
    assert (count.item(), x.grad.item()) == (2, 4)


def test_the_result_may_overwrite_the_input():
    def reverse(self, is_train, req, in_data, out_data, aux):
        out_data[0][0], out_data[0][1] = in_data[0][1], in_data[0][0]

    register("reverse", reverse)
    x = mx.nd.array([1, 2])
    assert mx.nd.Custom(x, op_type="reverse", out=x).tolist() == [2, 1]


def test_operators_nest_and_wait_on_many_threads():
    def nested(self, is_train, req, in_data, out_data, aux):
        mx.nd.dot(mx.nd.ones((128, 128)), mx.nd.ones((128, 128)))
        mx.nd.waitall()
        x = in_data[0]
        self.assign(
            out_data[0], req[0], x if x.asscalar() == 0 else mx.nd.Custom(x - 1, op_type="nested") + 2
        )

    register("nested", nested)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda depth: mx.nd.Custom(mx.nd.array([depth]), op_type="nested").item(), range(20)
        )
        assert list(results) == list(range(0, 40, 2))


def test_registering_again_replaces_the_operator_and_its_gradient():
    def constant(self, req, out_grad, in_data, out_data, in_grad, aux):
        in_grad[0][:] = 7

    x = variable([3])
    for backward, need_top_grad, expected in ((constant, False, 7), (square_backward, True, 6)):
        register("changing", square_forward, backward, need_top_grad)
        with mx.autograd.record():
            y = mx.nd.Custom(x, op_type="changing")
        y.backward()
        assert x.grad.item() == expected


def test_only_declared_arrays_are_kept_for_backward():
    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        assert in_data[0].shape == out_data[0].shape == ()
        square_backward(self, req, out_grad, in_data, out_data, in_grad, aux)

    register("lean", square_forward, backward, declare_backward_dependency=lambda self, grads, *_: grads)
    x = variable([3])
    with mx.autograd.record():
        y = mx.nd.Custom(x, op_type="lean")
    x[:] = 0
    y.backward()
    assert x.grad.item() == 6


def test_sparse_arrays_pass_in_and_out():
    def forward(self, is_train, req, in_data, out_data, aux):
        assert out_data[0].stype == "csr"
        assert isinstance(in_data[0], mx.nd.sparse.CSRNDArray) == (in_data[0].stype == "csr")
        self.assign(out_data[0], req[0], in_data[0] * 2)

    register("to_csr", forward, infer_storage_type=lambda self, stypes: (stypes, ["csr"], []))
    dense = mx.nd.array([[0, 1], [2, 0]])
    for data in (dense, dense.tostype("csr")):
        assert mx.nd.Custom(data, op_type="to_csr").data.tolist() == [2, 4]


def test_an_operator_lives_as_long_as_its_tape():
    made = []

    def forward(self, is_train, req, in_data, out_data, aux):
        self.kept = in_data, out_data
        made.append(weakref.ref(self))

    register("kept", forward)
    with mx.autograd.record():
        y = mx.nd.Custom(variable([1]), op_type="kept")
    mx.nd.waitall()
    assert made[0]() is not None
    del y
    assert made[0]() is None


def fail(*_, **__):
    raise ZeroDivisionError("the cause")


@pytest.mark.parametrize(
    "method",
    [
        *("__init__", "list_arguments", "list_outputs", "infer_shape", "infer_type", "infer_storage_type"),
        *("declare_backward_dependency", "create_operator", "forward", "backward"),
    ],
)
def test_an_exception_reaches_the_caller(method):
    register("failing", **{"forward": square_forward, "backward": square_backward, method: fail})

    def differentiate():
        with mx.autograd.record():
            y = mx.nd.Custom(variable([1]), op_type="failing")
        y.backward()

    with pytest.raises(mx.MXNetError, match=r"failing.* failed: ZeroDivisionError: the cause") as raised:
        differentiate()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert not mx.autograd.is_recording()
    mx.nd.waitall()


def test_an_interrupt_stays_an_interrupt():
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    register("interrupted", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mx.nd.Custom(mx.nd.ones(1), op_type="interrupted")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"infer_shape": lambda self, shapes: (shapes, [], [])}, "0 entries for 1 outputs"),
        ({"infer_shape": lambda self, shapes: None}, "must return a list for each"),
        ({"infer_shape": lambda self, shapes: ([(5,)], shapes)}, r"data has shape \(2,\)"),
        ({"infer_shape": lambda self, shapes: (shapes, [(-1,)])}, "cannot infer output"),
        ({"infer_shape": lambda self, shapes: (shapes, [(2**32,)])}, "32-bit"),
        ({"list_outputs": lambda self: []}, "at least one output"),
        ({"list_arguments": lambda self: ["a", "b"]}, r"2 inputs \(a, b\), but got 1"),
        ({"create_operator": lambda self, *_: None}, "must return a CustomOp"),
    ],
)
def test_a_wrong_description_is_an_error(rules, message):
    register("wrong", square_forward, **rules)
    with pytest.raises(mx.MXNetError, match=message):
        mx.nd.Custom(mx.nd.ones(2), op_type="wrong")


def test_an_unregistered_type_is_an_error():
    saved = mx.sym.Custom(mx.sym.var("x"), op_type="square").tojson()
    with pytest.raises(mx.MXNetError, match="op_type 'absent' is not registered"):
        mx.sym.load_json(saved.replace("square", "absent"))
    with pytest.raises(mx.MXNetError, match="op_type is required"):
        mx.nd.Custom(mx.nd.ones(1))


class Sigmoid(mx.autograd.Function):
    def forward(self, x):
        y = 1 / (1 + mx.nd.exp(-x))
        self.save_for_backward(y)
        return y

    def backward(self, dy):
        (y,) = self.saved_tensors
        return dy * y * (1 - y)


class Swap(mx.autograd.Function):
    def forward(self, a, b):
        return b, a

    def backward(self, first, second):
        return second * 10, first * 10


def test_a_function_gives_its_own_gradient():
    x = variable([-1, 0, 2], "float64")
    with mx.autograd.record():
        y = Sigmoid()(2 * x).sum()
    y.backward()
    expected = 1 / (1 + np.exp(-2 * x.asnumpy()))
    assert_allclose(x.grad.asnumpy(), 2 * expected * (1 - expected))
    assert Sigmoid()(mx.nd.zeros(1)).item() == 0.5


def test_a_function_may_return_its_inputs_and_have_unused_outputs():
    x = variable([1])
    with mx.autograd.record():
        first, _ = Swap()(mx.nd.ones(1), x)
    first.backward()
    assert x.grad.item() == 10


@pytest.mark.parametrize("kind", ["Function", "Custom"])
def test_backward_may_overwrite_the_gradient_that_it_gets(kind):
    class Triple(mx.autograd.Function):
        def forward(self, x):
            return x * 3

        def backward(self, dy):
            dy *= 3
            return dy

    def forward(self, is_train, req, in_data, out_data, aux):
        out_data[0][:] = Triple().forward(in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        in_grad[0][:] = Triple().backward(out_grad[0])

    register("triple", forward, backward)
    x, y, head = variable([1, 2]), variable([3, 4]), mx.nd.ones(2)
    with mx.autograd.record():
        total = (Triple()(x) if kind == "Function" else mx.nd.Custom(x, op_type="triple")) + y
    total.backward(head)
    assert_array_equal([x.grad.asnumpy(), y.grad.asnumpy(), head.asnumpy()], [[3, 3], [1, 1], [1, 1]])


def test_a_function_is_freed_with_its_tape():
    function = Sigmoid()
    alive = weakref.ref(function)
    with mx.autograd.record():
        y = function(variable([1]))
    del function
    gc.collect()
    assert alive() is not None
    del y
    assert alive() is None


def test_misused_functions_are_errors():
    x = variable([1])

    def differentiate(function):
        with mx.autograd.record():
            y = function(x)
            slope = mx.autograd.grad(y, x, create_graph=True) * x
        slope.backward()

    used = Sigmoid()
    used(x)
    for function, message in (
        (used, "has been called before"),
        (Sigmoid(), "no second derivative"),
        (type("F", (Sigmoid,), {"backward": fail})(), "ZeroDivisionError: the cause"),
        (type("F", (Sigmoid,), {"backward": lambda self, dy: (dy, dy)})(), "2 gradients for 1 inputs"),
    ):
        with pytest.raises(mx.MXNetError, match=message):
            differentiate(function)


def test_the_process_forks_and_exits_with_live_operators():
    script = """if True:
        import os, mx
        mx.operator.register("nothing")(type("Prop", (mx.operator.CustomOpProp,), {}))
        x = mx.nd.ones((1500, 1500))
        x.attach_grad()
        with mx.autograd.record():
            kept = mx.nd.Custom(x, op_type="nothing")
            mx.nd.exp(mx.nd.Custom(x, op_type="nothing")).sum()  # a task is the last owner of this tape
        if os.fork():
            os.wait()
        print(mx.nd.Custom(x, op_type="nothing").sum().item())
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "0.0\n0.0\n", "")


def test_each_eager_call_has_a_description_of_its_own():
    class Square(mx.operator.CustomOp):
        forward, backward = square_forward, square_backward

    @mx.operator.register("square_made_early")
    class Description(mx.operator.CustomOpProp):
        def __init__(self):
            super().__init__()
            self.operator = Square()

        def create_operator(self, *_):
            return self.operator

    a, b = variable([1]), variable([5])
    with mx.autograd.record():
        total = mx.nd.Custom(a, op_type="square_made_early") + mx.nd.Custom(b, op_type="square_made_early")
    total.backward()
    assert (a.grad.item(), b.grad.item()) == (2, 10)


@pytest.mark.parametrize("name", ["_Native", "_NDArray"])
def test_no_file_or_eager_call_can_give_the_address_of_callbacks(name):
    nodes = [{"op": name, "name": "step", "attrs": {"info": "7f0000001000"}, "inputs": []}]
    with pytest.raises(mx.MXNetError, match="an address that no symbol of this process was made with"):
        mx.sym.load_json(json.dumps({"nodes": nodes, "arg_nodes": [], "heads": [[0, 0, 0]]}))
    with pytest.raises(mx.MXNetError, match="an address that no symbol of this process was made with"):
        getattr(mx.nd._internal, name)(mx.nd.ones(1), info="7f0000001000")
    with pytest.raises(mx.MXNetError, match="in hexadecimal, not 'table'"):
        getattr(mx.sym._internal, name)(info="table")
