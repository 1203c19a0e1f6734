"""What the normalisations keep and report of a batch."""

import numpy as np
import pytest

import mx

LAYERS = {
    "BatchNorm": mx.sym.BatchNorm,
    "BatchNorm_v1": mx.sym.BatchNorm_v1,
    "BatchNormWithReLU": mx.sym.contrib.BatchNormWithReLU,
    "SyncBatchNorm": lambda x, **attributes: mx.sym.contrib.SyncBatchNorm(x, key="a", **attributes),
    "fused": lambda x: mx.sym.relu(mx.sym.BatchNorm(x) + x),
    "IdentityAttachKLSparseReg": mx.sym.IdentityAttachKLSparseReg,
}


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", LAYERS)
def test_a_bad_batch_leaves_the_moving_statistics(name, bad):
    executor = mx.simple_bind(LAYERS[name](mx.sym.var("x")), x=(2, 2, 1, 1))

    def statistics_after(values):
        executor.forward(is_train=True, x=mx.nd.array(values).reshape(2, 2, 1, 1))
        return [array.tolist() for array in executor.aux_arrays]

    before = statistics_after([1, 2, 3, 4])
    assert statistics_after([1, 2, bad, 4]) == before
    assert statistics_after([1, 2, 3, 4]) != before


@pytest.mark.parametrize(("dtype", "size"), [("float16", 1e4), ("float32", 1e30)])
def test_statistics_that_their_dtype_cannot_hold_stay(dtype, size):
    gamma, beta, mean, variance = mx.nd.ones((4, 1), dtype=dtype)
    with mx.autograd.train_mode():
        y = mx.nd.BatchNorm(mx.nd.array([[size], [-size]], dtype=dtype), gamma, beta, mean, variance)
    np.testing.assert_allclose(y.asnumpy(), [[2], [0]], atol=1e-6)
    assert mean.item() == variance.item() == 1


@pytest.mark.parametrize("name", ["BatchNorm", "BatchNormWithReLU", "BatchNorm_v1", "SyncBatchNorm"])
def test_the_third_output_is_mxnets(name):
    executor = mx.simple_bind(LAYERS[name](mx.sym.var("x"), eps=0, output_mean_var=True), x=(2, 1))
    for is_train, mean, variance in ((False, 2, 25), (True, 4, 9)):
        executor.aux_arrays[0][:], executor.aux_arrays[1][:] = 2, 25
        outputs = executor.forward(is_train, x=mx.nd.array([[1], [7]]))
        third = variance if name in ("BatchNorm_v1", "SyncBatchNorm") else variance**-0.5
        assert [output.item() for output in outputs[1:]] == pytest.approx([mean, third])


def test_statistics_are_not_shared_between_devices():
    executor = mx.simple_bind(LAYERS["SyncBatchNorm"](mx.sym.var("x"), ndev=2), x=(2, 1))
    assert executor.forward()[0].tolist() == [[0], [0]]
    with pytest.raises(mx.MXNetError, match="ndev is 2"):
        executor.forward(is_train=True)[0].wait_to_read()
