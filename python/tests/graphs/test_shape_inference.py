"""Operators that move data infer shapes in both directions, and name their ports as MXNet does."""

import itertools

import numpy as np
import pytest

import mx
from operator_cases import index, init, order, shape


def begin_states(mx):
    """Zeros of an unknown batch size, which only later operators can tell."""
    sym = mx.sym
    data = sym.var("data")
    graphs = [
        data + sym.split(sym.zeros((0, 6)), 2)[0],
        data + sym.split(sym.zeros((2, 0, 3)), 2, axis=0, squeeze_axis=True)[1],
        sym.expand_dims(data, 1) + sym.expand_dims(sym.zeros((0, 3)), 1),
        data + sym.reverse(sym.zeros((0, 3)), 0),
        sym.where(data, data, sym.zeros((0, 3))),
        sym.Embedding(data, input_dim=7, output_dim=2),
        sym.pick(data),
        sym.SequenceMask(data, use_sequence_length=True),
    ]
    return [graph.infer_shape(data=(4, 3))[:2] for graph in graphs]


def test_unknown_sizes_are_found_as_in_mxnet(mxnet):
    assert begin_states(mx) == mxnet(begin_states)


def data_behind_convolution(mx, data, output, window):
    layer = mx.sym.Convolution(mx.sym.var("data", shape=data), num_filter=output[1], **window)
    return (layer + mx.sym.var("output", shape=output)).infer_shape_partial()[0][0]


@pytest.mark.parametrize(
    ("data", "output", "window"),
    [
        ((0, 3, 0, 0), (2, 5, 8, 6), {"kernel": (3, 3)}),
        ((0, 3, 0, 0), (2, 5, 8, 6), {"kernel": (3, 2), "pad": (1, 0), "dilate": (2, 1)}),
        ((2, 3, 0), (2, 5, 8), {"kernel": (4,)}),
        ((2, 3, 0, 9, 0), (2, 5, 4, 8, 6), {"kernel": (1, 2, 3)}),
    ],
    ids=str,
)
def test_a_convolution_tells_its_data_from_its_output_as_in_mxnet(data, output, window, mxnet):
    found = data_behind_convolution(mx, data, output, window)
    assert found == mxnet(data_behind_convolution, data, output, window)
    assert found[-1] > 0


def test_a_stride_leaves_the_size_of_the_data_open():
    window = {"kernel": (3, 3), "stride": (2, 1)}
    assert data_behind_convolution(mx, (0, 3, 0, 0), (2, 5, 8, 6), window) == (2, 3, 0, 8)


def partial_product(mx, op, lhs, rhs, result=None, **attributes):
    product = getattr(mx.sym, op)(mx.sym.var("lhs", shape=lhs), mx.sym.var("rhs", shape=rhs), **attributes)
    if result:
        product = product + mx.sym.var("result", shape=result)
    inputs, outputs, _ = product.infer_shape_partial()
    return [*inputs[:2], *outputs]


@pytest.mark.parametrize(
    "call",
    [
        ("dot", (0, 3), (3, 4)),
        ("dot", (2, 3), (3, 0)),
        ("dot", (0, 5, 3), (3, 0, 2)),
        ("dot", (0, 3), (3,)),
        ("dot", (0,), (0,)),
        ("batch_dot", (5, 0, 3), (5, 3, 4)),
        ("batch_dot", (0, 2, 3), (0, 3, 4)),
    ],
    ids=str,
)
def test_a_partly_known_product_is_as_in_mxnet(call, mxnet):
    assert partial_product(mx, *call) == mxnet(partial_product, *call)


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize(("op", "batch"), [("dot", ()), ("batch_dot", (5,))])
def test_any_one_mention_of_a_size_completes_a_product(op, batch, transpose_a, transpose_b):
    lhs, rhs = (3, 2) if transpose_a else (2, 3), (4, 3) if transpose_b else (3, 4)
    shapes = [batch + shape for shape in (lhs, rhs, (2, 4))]
    sizes = sorted(set(sum(shapes, ())))
    holders = [[shape for shape in shapes if size in shape] for size in sizes]
    for chosen in itertools.product(*holders):
        partial = [tuple(size * (chosen[sizes.index(size)] is shape) for size in shape) for shape in shapes]
        assert partial_product(mx, op, *partial, transpose_a=transpose_a, transpose_b=transpose_b) == shapes


def test_sizes_pass_through_stacking_and_swapping():
    stacked = mx.sym.stack(mx.sym.var("data"), mx.sym.zeros((3, 0)).swapaxes(0, 1))
    assert stacked.infer_shape(data=(4, 0))[:2] == ([(4, 3)], [(2, 4, 3)])


def test_rnn_parameters_share_what_is_left():
    parts = [mx.sym.var(name).reshape((-1,)) for name in "abc"]
    total = mx.sym.op._rnn_param_concat(*parts, dim=0) + mx.sym.var("all")
    assert total.infer_shape(a=(2, 0), b=(3, 2), c=(2, 0), all=(22,))[0][:3] == [(2, 4), (3, 2), (2, 4)]


def test_a_range_takes_its_length_and_zeros_their_dtype_from_their_use():
    total = mx.sym.var("x") + mx.sym.arange(2, infer_range=True) + mx.sym.op._zeros_without_dtype()
    assert mx.bind(total, args={"x": mx.nd.ones(3)}).forward()[0].asnumpy().tolist() == [3, 4, 5]


def test_indices_do_not_take_the_narrow_dtype_of_a_table():
    lookup = mx.sym.Embedding(mx.sym.var("data"), input_dim=5000, output_dim=2, dtype="float16")
    assert [array.dtype for array in lookup.simple_bind(mx.cpu(), data=(3,)).arg_arrays] == [
        np.float32,
        np.float16,
    ]


def port_names(mx, op, count, attributes):
    function = getattr(mx.sym._internal if op.startswith("_") else mx.sym.op, op, None)
    function = function or getattr(mx.sym.contrib, op.removeprefix("_contrib_"))
    counted = op in ("Concat", "Crop", "stack", "_rnn_param_concat")
    symbol = function(*[mx.sym.var(f"x{i}") for i in range(count * counted)], name="n", **attributes)
    return symbol.list_inputs(), symbol.list_outputs()


# MXNet makes no symbols of these, or gives their inputs no names.
UNNAMED = ("_onehot_encode", "fill_element_0index", "_zeros_without_dtype")
CASES = {
    f"{case.op}{case.attributes.get('ret_typ', '')}": case
    for family in (shape, index, init, order)
    for case in reversed(family.CASES)
    if case.op not in UNNAMED
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_ports_are_named_as_in_mxnet(case, mxnet):
    arguments = case.op, len(case.inputs), case.attributes
    assert port_names(mx, *arguments) == mxnet(port_names, *arguments)
