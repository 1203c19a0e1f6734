"""A conversion that nobody asked for leaves integers as they are, or fails."""

import numpy as np
import pytest

import mx

ID = 2**24 + 1
IDS = np.array([ID, 3])


def copier(dtype="float32"):
    module = mx.mod.Module(mx.sym.identity(mx.sym.var("data", dtype=dtype)), label_names=None)
    module.bind([("data", (2,))], for_training=False)
    module.init_params()
    return module


def assign(key, value):
    mx.nd.zeros(2)[key] = value


@pytest.mark.parametrize(
    "convert",
    [
        lambda: mx.nd.array([ID]),
        lambda: mx.nd.array(IDS.astype("uint32")),
        lambda: mx.nd.full(2, ID),
        lambda: mx.nd.zeros(2) == IDS,
        lambda: mx.nd.sparse.csr_matrix([[ID]]),
        lambda: mx.io.NDArrayIter(IDS),
        lambda: mx.io.NDArrayIter(np.zeros(2), IDS),
        lambda: assign(..., IDS),
        lambda: assign(0, ID),
        lambda: assign([0, 1], mx.nd.array(IDS, dtype="int64")),
        lambda: copier().predict(IDS),
        lambda: copier().predict(mx.io.NDArrayIter(mx.nd.array(IDS, dtype="int32"), batch_size=2)),
        lambda: mx.simple_bind(mx.sym.var("x") * 1, x=(2,)).forward(x=IDS),
    ],
)
def test_float32_does_not_round_an_integer(convert):
    with pytest.raises(ValueError, match=f"holds {ID}, which float32 cannot hold"):
        convert()


@pytest.mark.parametrize(
    ("dtype", "value"), [("float16", 2049), ("bfloat16", 257), ("uint8", -1), ("int8", 128)]
)
def test_nor_does_a_narrower_input(dtype, value):
    with pytest.raises(ValueError, match=f"which {dtype} cannot hold"):
        copier(dtype).predict(mx.io.NDArrayIter(np.array([value, 0]), batch_size=2))


def test_a_float16_network_does_not_round_a_class():
    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.var("data", dtype="float16"), name="softmax"))
    module.bind([("data", (1, 3000))], [("softmax_label", (1,))])
    module.init_params()
    with pytest.raises(ValueError, match=r"softmax_label holds 2049\.0, which float16"):
        module.forward(mx.io.DataBatch([mx.nd.ones((1, 3000))], [mx.nd.array([2049.0])]))


def test_what_fits_or_was_asked_for_passes():
    assert mx.nd.array([2**24, -(2**40)]).tolist() == [2**24, -(2**40)]
    assert mx.nd.array([ID], dtype="float32").tolist() == mx.nd.array([float(ID)]).tolist() == [2**24]
    assert copier("int64").predict(IDS).tolist() == [ID, 3]
    batches = mx.io.NDArrayIter(mx.nd.array(IDS, dtype="int64"), batch_size=2)
    assert copier("int64").predict(batches).tolist() == [ID, 3]


def test_accuracy_tells_large_classes_apart():
    metric = mx.metric.Accuracy()
    metric.update([mx.nd.array([ID, ID], dtype="int64")], [mx.nd.array([ID, ID - 1], dtype="int64")])
    assert metric.get()[1] == 0.5
