"""Building and inspecting graphs."""

import copy
import pickle

import numpy as np
import pytest

import mx


def report(mx, source, shapes):
    """All that can be asked of the graph that `source` builds."""
    scope = {"mx": mx, "sym": mx.sym, "np": np, "x": mx.sym.var("x"), "y": mx.sym.var("y")}
    with mx.name.NameManager():
        exec(source, scope)
    net = scope["net"]
    children = net.get_children()
    return {
        "names": (net.name, repr(net), net.list_outputs(), net.get_internals().list_outputs()),
        "inputs": (net.list_arguments(), net.list_auxiliary_states(), net.list_inputs()),
        "children": None if children is None else children.list_outputs(),
        "attributes": (net.attr_dict(), net.list_attr(), net.attr("lr_mult"), net.attr("__lr_mult__")),
        "json": net.tojson(),
        "text": net.debug_str().split("Attrs:")[0],
        "lines": sorted(net.debug_str().splitlines()),  # MXNet prints attributes in no fixed order
        "shapes": net.infer_shape(**shapes),
        "partial shapes": net.infer_shape_partial(**shapes),
        "dtypes": str(net.infer_type(**dict.fromkeys(shapes, "float64"))),
        "partial dtypes": str(net.infer_type_partial()),
    }


X, XY = {"x": (2, 4)}, {"x": (2, 4), "y": (2, 4)}
GRAPHS = {
    "variable": ("net = x", X),
    "tags": ("net = sym.var('v', shape=(2, 3), dtype='int32', lr_mult=2, attr={'a': 'b'}, __c__='d')", {}),
    "arithmetic": ("net = abs(-(1.0 - x) * y / 2.0 + x**2.0) % 3.0 > y", X),
    "layers": (
        "net = sym.SoftmaxOutput(sym.FullyConnected(sym.FullyConnected(x, num_hidden=3), num_hidden=2))",
        X,
    ),
    "inputs by name": (
        "net = sym.FullyConnected(weight=y, data=x, num_hidden=3, no_bias=True, name='fc')",
        X,
    ),
    "states": ("net = sym.relu(sym.BatchNorm(x, name='bn'))", X),
    "statistics": ("net = sym.BatchNorm(x, output_mean_var=True)", X),
    "prelu": ("net = sym.LeakyReLU(x, act_type='prelu')", X),
    "variadic": ("net = sym.concat(x, y, sym.add_n(x, y), dim=0)", XY),
    "long lists": (
        "net = sym.split(sym.concat(*[sym.var(f'v{i}') for i in range(10)], x), num_outputs=11)",
        {},
    ),
    "several outputs": ("net = sym.split(x, num_outputs=2)", X),
    "picked outputs": ("parts = sym.split(x, num_outputs=4); net = sym.Group([parts[3], parts[0:2], x])", X),
    "internal": ("net = sym.exp(sym.relu(x, name='r')).get_internals()['r_output']", X),
    "composed": ("net = sym.FullyConnected(y, num_hidden=3)(y=sym.relu(x), name='whole')", X),
    "prefix": ("with mx.name.Prefix('p_'): net = sym.relu(sym.exp(x, name='e'))", X),
    "scopes": (
        "with mx.AttrScope(ctx_group='a', __b__='1'), mx.AttrScope(__b__='2'):\n"
        "  net = sym.FullyConnected(x + sym.var('v'), num_hidden=3, lr_mult=2, attr={'__c__': '3'})",
        X,
    ),
    "unicode": ("net = sym.relu(x, name='é\"\\\\\\n')", X),
    "constants": ("net = sym.zeros((0, 4), 'float64') + x + sym.ones((2, 4), 'float64')", X),
    "partly known": ("net = sym.FullyConnected(sym.var('v', shape=(0, 5)), num_hidden=3)", {}),
    "backwards": ("net = sym.relu(x) + sym.var('v', shape=(2, 4), dtype='float16')", {}),
    "too little known": ("net = sym.broadcast_add(x, y)", X),
    "cast": ("net = sym.amp_cast(x, dtype='float16').astype('int32').reshape((-1,))", X),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_are_mxnets(mxnet, name):
    ours, theirs = report(mx, *GRAPHS[name]), mxnet(report, *GRAPHS[name])
    for key in theirs:
        assert ours[key] == theirs[key], key


x, y = mx.sym.var("x"), mx.sym.var("y")
dense = mx.sym.FullyConnected(x, num_hidden=3, name="fc")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: mx.sym.FullyConnected(x, name="fc"), "num_hidden"),
        (lambda: mx.sym.FullyConnected(x, num_hidden="three"), "num_hidden.*three"),
        (lambda: mx.sym.FullyConnected(x, wieght=y, num_hidden=3, name="fc"), "fc.*wieght.*weight"),
        (lambda: mx.sym.relu(x, y, name="r"), "r.*takes 1 inputs"),
        (lambda: mx.sym.relu(mx.sym.Group([x, y])), "2 outputs"),
        (lambda: dense(z=y), "no input 'z'"),
        (lambda: x(y), "a variable has no inputs"),
        (lambda: dense["fc"], "fc_output"),
        (lambda: dense.infer_shape(z=(1,)), "z.*fc_weight"),
        (lambda: dense.infer_shape(x=(2, 4), fc_weight=(3, 5)), r"fc.*\(3, 5\).*\(3, 4\)"),
        (lambda: dense.infer_type(x="float32", fc_bias="float64"), "fc.*float64"),
        (lambda: dense.infer_shape(*[(1,)] * 4), "3 arguments, but got 4"),
        (lambda: mx.sym.var("v", weight=1), "__weight__"),
        (lambda: mx.sym.var("v", attr={"a": 1}), "must be a string"),
        (lambda: mx.sym.relu(x, attr={"__a__": 1}), "must be a string"),
        (lambda: mx.AttrScope(a=1), "must be a string"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(mx.MXNetError, match=message):
        misuse()


@pytest.mark.parametrize(
    "misuse",
    [lambda: mx.sym.relu(mx.nd.ones(1)), lambda: x + np.ones(2), lambda: bool(x), lambda: mx.sym.Group([1])],
)
def test_values_are_not_symbols(misuse):
    with pytest.raises(TypeError):
        misuse()


def test_shapes_and_dtypes_may_be_given_in_order():
    assert dense.infer_shape((2, 4)) == ([(2, 4), (3, 4), (3,)], [(2, 3)], [])
    assert dense.infer_shape_partial(None, (3, 4))[0][1:] == [(3, 4), (3,)]
    assert dense.infer_type(None, np.float16) == ([np.float16] * 3, [np.float16], [])


def test_numpy_shape_mode_tells_scalars_and_empty_axes_from_unknowns():
    with mx.np_shape():
        assert (x + y).infer_shape(x=()) == ([(), ()], [()], [])
        assert (x + y).infer_shape(x=(0, -1), y=(-1, 3))[1] == [(0, 3)]
        assert (x + y).infer_shape_partial() == ([None, None], [None], [])


def test_composing_and_copying_leave_the_original_alone():
    text = dense.tojson()
    assert dense(x=mx.sym.relu(y), name="other").list_arguments() == ["y", "fc_weight", "fc_bias"]
    assert (x - y)(mx.sym.var("a"), x).list_arguments() == ["a", "x"]
    assert mx.sym.Group([x, y])(x=dense, y=dense, name="other").list_outputs() == ["fc_output"] * 2
    for duplicate in (copy.copy(dense), copy.deepcopy(dense), pickle.loads(pickle.dumps(dense))):
        assert duplicate.tojson() == text
        duplicate.get_children()[0]._set_attr(lr_mult="2")
    assert dense.tojson() == text


def test_outputs_are_a_sequence():
    group = mx.sym.Group([x, dense, y])
    assert [output.name for output in group] == ["x", "fc", "y"]
    assert (group[-1].name, group[np.int64(1)].name, group[::-2].list_outputs()) == ("y", "fc", ["y", "x"])
    with pytest.raises(IndexError):
        group[3]


def test_scopes_end_with_their_block_even_after_an_error():
    with pytest.raises(KeyError), mx.AttrScope(lr_mult="2"), mx.name.Prefix("p_"):
        raise KeyError
    after = mx.sym.relu(x)
    assert (after.list_attr(), after.name[:4]) == ({}, "relu")


def test_a_chain_of_100_000_nodes_is_saved_loaded_run_and_freed():
    chain = x
    for _ in range(100_000):
        chain = chain + 1
    chain = mx.sym.load_json(chain.tojson())
    executor = chain.simple_bind(x=(2,))
    assert executor.forward(is_train=True)[0].asnumpy().tolist() == [100_000] * 2
    executor.backward(mx.nd.ones(2))
    assert executor.grad_dict["x"].asnumpy().tolist() == [1, 1]
    del chain, executor
    mx.nd.waitall()
