"""Loops and branches equal the unrolled program: in an executor, in a CachedOp, eagerly, and in MXNet."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from mx import autograd, nd, sym

# A program takes `mx.sym` or `mx.nd`, something with foreach, while_loop and cond, and three inputs.


def recurrence(F, flow, x, h, w):
    def body(row, state):
        state = F.tanh(F.dot(state, w) + row)
        return state * 2, state

    return list(flow.foreach(body, x, h))


def several_arrays_and_states(F, flow, x, h, w):
    def body(rows, states):
        return [rows[0] * states[1], rows[1] + F.dot(states[0], w)], [states[1] + rows[0], F.sin(states[0])]

    outputs, states = flow.foreach(body, [x, F.cos(x)], [h, h * 2])
    return [*outputs, *states]


def unused_and_passed_on(F, flow, x, h, w):
    outputs, states = flow.foreach(lambda rows, states: (rows[1], [states[0], F.dot(h, w)]), [x, x], [h, h])
    return [outputs, *states]


def rows_of_a_vector(F, flow, x, h, w):
    scale = F.sum(w) + F.sum(h)
    return [flow.foreach(lambda row, _: (row * scale, []), F.sum(x, axis=(1, 2)), [])[0]]


def counted_loop(F, flow, x, h, w):
    captured = F.tanh(F.sum(x, axis=0))

    def step(count, state):
        return state * state, [count + 1, F.tanh(F.dot(state, w)) + captured]

    outputs, states = flow.while_loop(lambda count, _: count < 3, step, [F.zeros((1,)), h], max_iterations=5)
    return [outputs, *states]


def loop_that_is_cut_short(F, flow, x, h, w):
    limit = F.sum(x * x) + 1000
    _, states = flow.while_loop(
        lambda a, _: F.sum(a) < limit, lambda a, b: ([], [F.dot(b, w) * h, a + b]), [h, h], max_iterations=3
    )
    return states


def states_that_take_turns(F, flow, x, h, w):
    def step(count, a, b, c):
        return b, [count + 1, F.tanh(F.dot(c, w) + F.sum(x, axis=0)), a, b]

    outputs, states = flow.while_loop(
        lambda count, *_: count < 5, step, [F.zeros((1,)), h, h * 2, h * 3], max_iterations=6
    )
    return [outputs, *states]


def both_branches(F, flow, x, h, w):
    captured, total = F.dot(h, w), F.sum(x * x)
    return [
        *flow.cond(total > 0, lambda: [captured * captured, h], lambda: [-captured, captured]),
        flow.cond(total < 0, lambda: F.sqrt(-h * h), lambda: F.broadcast_mul(captured, total)) + captured,
    ]


def nested_loops(F, flow, x, h, w):
    captured = F.sum(w, axis=0)

    def outer(matrix, state):
        scale = F.sum(state, axis=0)
        rows, last = flow.foreach(
            lambda row, total: (row * total, F.sin(total + scale * captured)), matrix, scale
        )
        return last, F.tanh(rows)

    return list(flow.foreach(outer, x, h))


def branch_in_a_loop_in_a_loop(F, flow, x, h, w):
    def outer(matrix, state):
        def step(count, value):
            value = flow.cond(count == 1, lambda: F.dot(value, w), lambda: F.tanh(value + matrix))
            return [], [count + 1, value]

        _, states = flow.while_loop(
            lambda count, _: count < 3, step, [F.zeros((1,)), state], max_iterations=9
        )
        return states[1], states[1] * 0.5

    return list(flow.foreach(outer, x, h))


def loop_in_a_branch(F, flow, x, h, w):
    return flow.cond(F.sum(w * w) > 0, lambda: recurrence(F, flow, x, h, w), lambda: [x, h])


PROGRAMS = [
    recurrence,
    several_arrays_and_states,
    unused_and_passed_on,
    rows_of_a_vector,
    counted_loop,
    loop_that_is_cut_short,
    states_that_take_turns,
    both_branches,
    nested_loops,
    branch_in_a_loop_in_a_loop,
    loop_in_a_branch,
]
each_program = pytest.mark.parametrize("program", PROGRAMS)
SHAPES = {"x": (4, 2, 3), "h": (2, 3), "w": (3, 3)}
VALUES = {name: np.random.default_rng(0).uniform(-1, 1, shape) for name, shape in SHAPES.items()}


def stacked(steps, length):
    if isinstance(steps[0], list):
        return [stacked(column, length) for column in zip(*steps, strict=True)]
    return nd.stack(*steps, *[steps[0] * 0] * (length - len(steps)))


def unrolled_foreach(body, data, states):
    steps = []
    for rows in zip(*data, strict=True) if isinstance(data, list) else data:
        outputs, states = body(rows, states)
        steps.append(outputs)
    return stacked(steps, len(steps)), states


def unrolled_while_loop(holds, step, states, max_iterations):
    steps = []
    while len(steps) < max_iterations and holds(*states):
        outputs, states = step(*states)
        steps.append(outputs)
    return stacked(steps, max_iterations), states


UNROLLED = SimpleNamespace(
    foreach=unrolled_foreach, while_loop=unrolled_while_loop, cond=lambda test, a, b: a() if test else b()
)


def symbol_of(program):
    return sym.Group(program(sym, sym.contrib, *map(sym.var, SHAPES)))


def head_gradients(outputs):
    return [
        nd.cos(nd.arange(output.size) + index).reshape(output.shape) for index, output in enumerate(outputs)
    ]


def differentiated(function, order=1):
    """The outputs of `function` of the inputs by name, and then their gradients."""
    inputs = {name: nd.array(values) for name, values in VALUES.items()}
    for array in inputs.values():
        array.attach_grad()
    with autograd.record():
        outputs = function(inputs)
        if order == 2:
            outputs = autograd.grad(
                outputs, [inputs["h"], inputs["w"]], head_gradients(outputs), create_graph=True
            )
    autograd.backward(outputs, head_gradients(outputs))
    return [*outputs, *(array.grad for array in inputs.values())]


def unrolled(program, order=1):
    return differentiated(lambda inputs: program(nd, UNROLLED, **inputs), order)


def executed(symbol, grad_req="write", passes=1):
    executor = mx.simple_bind(symbol, grad_req=dict.fromkeys(SHAPES, grad_req), **SHAPES)
    executor.forward(**{name: -values for name, values in VALUES.items()})
    outputs = executor.forward(is_train=True, **VALUES)
    for _ in range(passes):
        executor.backward(head_gradients(outputs))
    return [*outputs, *(executor.grad_dict[name] / passes for name in SHAPES)]


def assert_all_close(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        assert got.shape == want.shape
        assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@each_program
@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_in_an_executor(program, grad_req):
    assert_all_close(executed(symbol_of(program), grad_req, 2 if grad_req == "add" else 1), unrolled(program))


@each_program
@pytest.mark.parametrize("order", [1, 2])
def test_in_a_cached_op(program, order):
    symbol = symbol_of(program)

    def call(inputs):
        outputs = nd.CachedOp(symbol)(*(inputs[name] for name in symbol.list_inputs()))
        return outputs if len(symbol) > 1 else [outputs]

    assert_all_close(differentiated(call, order), unrolled(program, order))


@each_program
def test_without_gradients(program):
    symbol, inputs = symbol_of(program), {name: nd.array(values) for name, values in VALUES.items()}
    expected = program(nd, UNROLLED, **inputs)
    assert_all_close(symbol.eval(**inputs), expected)
    outputs = nd.CachedOp(symbol)(*(inputs[name] for name in symbol.list_inputs()))
    assert_all_close(outputs if len(symbol) > 1 else [outputs], expected)


@each_program
def test_eager_twins(program):
    assert_all_close(differentiated(lambda inputs: program(nd, nd.contrib, **inputs)), unrolled(program))


@each_program
def test_json_round_trip(program):
    text = symbol_of(program).tojson()
    assert sym.load_json(text).tojson() == text
    assert_all_close(executed(sym.load_json(text)), unrolled(program))


def each_program_but(*left_out):
    return pytest.mark.parametrize("program", [program for program in PROGRAMS if program not in left_out])


def run_saved(mx, text, values):
    symbol = mx.sym.load_json(text)
    executor = symbol.bind(mx.cpu(), {name: mx.nd.array(array) for name, array in values.items()})
    return [output.asnumpy() for output in executor.forward()]


# MXNet cannot build or run these from its own Python package either.
@each_program_but(both_branches, branch_in_a_loop_in_a_loop)
def test_our_graphs_run_in_mxnet(program, mxnet):
    outputs = mxnet(run_saved, symbol_of(program).tojson(), VALUES)
    if steps := {counted_loop: 3, states_that_take_turns: 5}.get(program):
        outputs[0][steps:] = 0  # MXNet leaves the rows after the last step uninitialised
    assert_all_close(outputs, unrolled(program)[:-3])


def save(mx, source, name):
    scope = {}
    exec(source, scope)
    return mx.sym.Group(scope[name](mx.sym, mx.sym.contrib, *map(mx.sym.var, "xhw"))).tojson()


# MXNet refuses to build a loop that leaves an array or a state unused, or starts two states from one symbol.
@each_program_but(unused_and_passed_on, loop_that_is_cut_short)
def test_graphs_saved_by_mxnet_run_here(program, mxnet):
    text = mxnet(save, "\n".join(map(inspect.getsource, PROGRAMS)), program.__name__)
    assert_all_close(executed(sym.load_json(text)), unrolled(program))


def in_foreach(layer, x):
    return sym.contrib.foreach(lambda row, _: (layer(row), []), x, [])[0]


def in_while_loop(layer, x):
    def step(count):
        return layer(sym.take(x, count).reshape((-3, 0))), [count + 1]

    return sym.contrib.while_loop(lambda count: count < 4, step, [sym.zeros((1,))], max_iterations=4)[0]


def in_cond(layer, x):
    return sym.contrib.cond(sym.ones((1,)), lambda: in_foreach(layer, x), lambda: sym.zeros((4, 2, 5)))


@pytest.mark.parametrize("wrap", [in_foreach, in_while_loop, in_cond])
def test_layers_inside_get_their_weights_and_update_their_statistics(wrap):
    def layer(row):
        return sym.BatchNorm(
            sym.FullyConnected(row, num_hidden=5, name="dense"), name="norm", fix_gamma=False
        )

    symbol = wrap(layer, sym.var("x"))
    assert symbol.list_auxiliary_states() == ["norm_moving_mean", "norm_moving_var"]
    executor = mx.simple_bind(symbol, x=SHAPES["x"])
    assert executor.arg_dict["dense_weight"].shape == (5, 3)
    bound = executor.arg_dict | executor.aux_dict
    for index, array in enumerate(bound.values()):
        array[:] = np.random.default_rng(index).uniform(0.5, 1.5, array.shape)
    copies = {name: array.copy() for name, array in bound.items()}
    copies["dense_weight"].attach_grad()
    dense = [copies[f"dense_{name}"] for name in ("weight", "bias")]
    norm = [copies[f"norm_{name}"] for name in ("gamma", "beta", "moving_mean", "moving_var")]
    for is_training in (True, False):
        with autograd.record(is_training):
            rows = [nd.FullyConnected(row, *dense, num_hidden=5) for row in copies["x"]]
            expected = nd.stack(*(nd.BatchNorm(row, *norm, fix_gamma=False) for row in rows))
        expected.backward(*head_gradients([expected]))
        executor.backward(head_gradients(executor.forward(is_training)))
        assert_all_close([*executor.outputs, *executor.aux_arrays], [expected, *norm[2:]])
        assert_allclose(executor.grad_dict["dense_weight"], dense[0].grad, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("wrap", [in_foreach, in_while_loop])
def test_each_step_draws_its_own_dropout_mask(wrap):
    executor = mx.simple_bind(wrap(sym.Dropout, sym.var("x")), grad_req={"x": "write"}, x=(4, 2, 50))
    [y] = executor.forward(is_train=True, x=np.ones((4, 2, 50)))
    executor.backward(nd.ones(y.shape))
    assert len({row.tobytes() for row in y.asnumpy()}) == 4
    assert_array_equal(executor.grad_dict["x"], y)


def test_the_number_of_steps_follows_the_data_and_may_be_zero():
    outputs, [last] = sym.contrib.while_loop(lambda a: a < 10, lambda a: (a, [a * 2]), [sym.var("a")], 3)
    executor = mx.simple_bind(sym.Group([outputs, last]), grad_req={"a": "write"}, a=(1,))
    for start, rows, end, gradient in [(3, [3, 6, 0], 12, 7), (10, [0, 0, 0], 10, 1), (1, [1, 2, 4], 8, 15)]:
        executor.backward([nd.ones(output.shape) for output in executor.forward(True, a=[start])])
        results = [*executor.outputs, *executor.grad_arrays]
        assert [array.asnumpy().ravel().tolist() for array in results] == [rows, [end], [gradient]]
    outputs, [last] = nd.contrib.while_loop(lambda a: a < 0, lambda a: (a, [a * 2]), [nd.ones(1)], 3)
    assert (outputs, float(last)) == ([], 1)


def test_foreach_over_no_rows():
    with mx.np_shape():
        symbol = symbol_of(recurrence)
        inputs = {"x": nd.zeros((0, 2, 3)), "h": nd.array(VALUES["h"]), "w": nd.ones((3, 3))}
        inputs["h"].attach_grad()
        with autograd.record():
            outputs, state = nd.CachedOp(symbol)(*(inputs[name] for name in symbol.list_inputs()))
        assert outputs.shape == (0, 2, 3)
        assert_all_close([state, autograd.grad(state, inputs["h"])], [inputs["h"], nd.ones((2, 3))])


def test_a_loop_may_write_its_states_over_their_starts():
    _, states = sym.contrib.while_loop(
        lambda a, b: a < b, lambda a, b: ([], [b, a]), [*map(sym.var, "ab")], 1
    )
    arrays = [nd.array([1]), nd.array([2])]
    nd.CachedOp(sym.Group(states))(*arrays, out=arrays)
    assert list(map(float, arrays)) == [2, 1]


def test_rows_of_a_vector_are_scalars_in_numpy_shape_mode():
    def running_sums(F, values, start):
        return F.contrib.foreach(lambda value, total: (total + value, total + value), values, start)[0]

    with mx.np_shape():
        inputs = nd.array([1, 2, 3]), nd.zeros(())
        for sums in running_sums(nd, *inputs), nd.CachedOp(running_sums(sym, *map(sym.var, "ab")))(*inputs):
            assert sums.asnumpy().tolist() == [1, 3, 6]


def test_branches_may_differ_in_shape():
    x = sym.var("x")
    function = nd.CachedOp(sym.contrib.cond(sym.sum(x) > 0, lambda: x, lambda: sym.tile(x, reps=2)) + 1)
    assert [function(nd.array([value])).asnumpy().tolist() for value in (1, -3)] == [[2], [-2, -2]]


def test_boolean_mask_gives_another_shape_in_each_run():
    chosen = sym.contrib.boolean_mask(sym.var("x"), sym.var("flags"))
    symbol = sym.Group([chosen * chosen, sym.sum(chosen)])
    executor = mx.simple_bind(symbol, grad_req={"x": "write"}, x=(3, 2), flags=(3,))
    x = np.arange(6).reshape(3, 2)
    for flags in np.array([[1, 0, 1], [0, 0, 0], [1, 1, 1], [0, 1, 0]], bool):
        for squares, total in (
            executor.forward(True, x=x, flags=flags),
            nd.CachedOp(symbol)(*executor.arg_arrays),
        ):
            assert_array_equal(squares, x[flags] ** 2)
            assert float(total) == x[flags].sum()
        executor.backward([nd.ones_like(output) for output in executor.outputs])
        assert_array_equal(executor.grad_dict["x"], (2 * x + 1) * flags[:, None])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, h: sym.contrib.foreach(lambda row, s: (row, [s, s]), x, h)[0], "expected 1 states"),
        (lambda x, h: sym.contrib.foreach(lambda row, s: (row, s.transpose()), x, h)[0], "_foreach"),
        (lambda x, h: sym.contrib.foreach(lambda rows, _: (rows[0], []), [x, h], [])[0], "_foreach"),
        (lambda x, h: sym.contrib.cond(h, lambda: x, lambda: x), "must have one element"),
        (lambda x, h: sym.contrib.cond(h, lambda: x, lambda: [x, x]), "expected 1 outputs"),
        (lambda x, h: sym.contrib.cond(h.sum(), lambda: x, lambda: x.astype("int32")), "int32"),
        (lambda x, h: sym.contrib.while_loop(lambda s: x, lambda s: (s, [s]), [h], 2)[0], "one element"),
        (lambda x, h: sym.contrib.while_loop(sym.sum, lambda s: (x, [s]), [h], -1)[0], "max_iterations"),
    ],
)
def test_bad_loops_and_branches_are_refused(build, message):
    arrays = {name: nd.array(values) for name, values in VALUES.items()}
    with pytest.raises(mx.MXNetError, match=message):
        mx.bind(build(sym.var("x"), sym.var("h")), args=arrays).forward()


def test_a_symbol_from_outside_can_be_composed_in_a_body():
    cell = sym.var("u") * 10 + sym.var("h")
    rows, _ = sym.contrib.foreach(lambda x, s: (cell(u=x, h=s), s + x), sym.var("data"), sym.var("start"))
    assert rows.list_arguments() == ["data", "start"]
    assert rows.eval(data=nd.array([[1], [2]]), start=nd.array([3]))[0].tolist() == [[13], [24]]


def test_a_loaded_loop_stays_outside_one_with_the_same_tag():
    def encode(x, total):
        return [], total + sym.FullyConnected(x, num_hidden=2, name="encoder")

    def decode(x, state):
        # As if another process had numbered its first loop as this one.
        saved = encoder.tojson().replace(old_tag, x.attr("__subgraph_name__"))
        with mx.AttrScope(__subgraph_name__="outside"):
            context = sym.Dropout(sym.load_json(saved), name="drop")
        return x + context, state

    encoder = sym.contrib.foreach(encode, sym.var("source"), sym.var("start"))[1]
    old_tag = encoder.attr_dict()["encoder_weight"]["__subgraph_name__"]
    rows, _ = sym.contrib.foreach(decode, sym.var("target"), sym.var("state"))
    assert "drop_output" in rows.get_internals().list_outputs()


def test_branches_share_the_weights_of_one_name():
    def layer(scale):
        return lambda: sym.FullyConnected(sym.var("x") * scale, num_hidden=1, name="dense")

    branch = sym.contrib.cond(sym.var("flag"), layer(1), layer(2))
    assert branch.list_arguments() == ["flag", "x", "dense_weight", "dense_bias"]
