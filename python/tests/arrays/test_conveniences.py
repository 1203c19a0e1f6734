"""The functions with NumPy's signatures give what MXNet's do."""

import numpy as np
import pytest

import mx


def on_arrays(mx):
    nd = mx.nd
    x = nd.arange(24).reshape((2, 3, 4))
    results = [
        nd.concatenate([x, x + 1], axis=1),
        nd.moveaxis(x, 0, -1),
        nd.moveaxis(x, (0, 1), (2, 0)),
        nd.eye(3, 4, 1, dtype="int32"),
        nd.linspace(0, 1, 5),
        nd.linspace(0, 1, 4, endpoint=False),
        *nd.split_v2(x, 2, squeeze_axis=True),
        *nd.split_v2(x, (1, 3), axis=2),
        *nd.histogram(x, 4, (0, 16)),
        *nd.histogram(x, nd.array([0, 1, 10])),
    ]
    return [result.asnumpy() for result in results]


def on_symbols(mx):
    sym = mx.sym
    x = sym.var("x")
    group = sym.Group(
        [
            sym.eye(2),
            sym.linspace(0, 1, 3),
            sym.split_v2(x, 3),
            sym.split_v2(x, (1,)),
            sym.histogram(x, 2, (0, 4)),
            sym.histogram(x, x),
        ]
    )
    return [result.asnumpy() for result in group.bind(mx.cpu(), {"x": mx.nd.arange(6)}).forward()]


def test_results_match_mxnet(mxnet):
    for function in (on_arrays, on_symbols):
        for got, want in zip(function(mx), mxnet(function), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_a_histogram_covers_all_values_by_default():
    values = np.array([3, -1, 0.5, 2, 3], "float32")
    for got, want in zip(mx.nd.histogram(mx.nd.array(values), 4), np.histogram(values, 4), strict=True):
        np.testing.assert_array_equal(got.asnumpy(), want, strict=True)


def test_one_element_formats_as_its_number():
    loss, count, row = mx.nd.array([[0.125]]), mx.nd.array([2**40 + 1], dtype="int64"), mx.nd.ones(2)
    assert f"{loss:.2e} {count:,d}" == "1.25e-01 1,099,511,627,777"
    assert f"{loss}{row}" == str(loss) + str(row)
    with pytest.raises(TypeError, match=r"needs one element, not the shape \(2,\)"):
        format(row, ".2f")
