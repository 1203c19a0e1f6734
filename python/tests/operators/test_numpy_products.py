"""NumPy's products over random shapes and dtypes, and the steps that they take."""

import re

import numpy as np
import pytest

import mx
from operator_cases import seeded

DTYPES = ("float32", "float64", "int64", "int32", "int8", "uint8", "bool")


@pytest.fixture(autouse=True)
def numpy_shapes():
    with mx.np_shape():
        yield


def assert_agrees(op, reference, random, shapes, **attributes):
    dtype = random.choice(DTYPES)
    # Products of the largest integers wrap around, and those of floats are exact.
    high = {"bool": 2, "float32": 4, "float64": 4}.get(dtype) or np.iinfo(dtype).max
    values = [random.integers(0, high, shape).astype(dtype) for shape in shapes]
    result = getattr(mx.nd.op, op)(*(mx.nd.array(value, dtype=dtype) for value in values), **attributes)
    with np.errstate(over="ignore"):
        expected = np.asarray(reference(*values))
    np.testing.assert_array_equal(result.asnumpy(), expected, f"{shapes} {attributes}", strict=True)


def sizes(random, count):
    return random.choice(5, count, p=[0.04, 0.16, 0.3, 0.3, 0.2]).tolist()


def some_of_size_one(random, shape):
    return [1 if random.random() < 0.2 else size for size in shape]


def test_einsum_matches_numpy():
    random = seeded("einsum")
    for _ in range(400):
        size_of = dict(zip("abcDE", sizes(random, 5), strict=True))
        unnamed = sizes(random, random.integers(3))
        terms, shapes = [], []
        for _ in range(random.integers(1, 5)):
            letters = random.choice(list(size_of), random.integers(4)).tolist()
            own = dict(zip(size_of, some_of_size_one(random, size_of.values()), strict=True))
            shape = [own[letter] for letter in letters]
            if random.random() < 0.3:
                place = random.integers(len(letters) + 1)
                letters.insert(place, "...")
                shape[place:place] = some_of_size_one(random, unnamed[random.integers(3) :])
            terms.append("".join(letters))
            shapes.append(shape)
        subscripts = ",".join(terms)
        if random.random() < 0.7:
            kept = [letter for letter in size_of if letter in subscripts and random.random() < 0.6]
            subscripts += "->" + "".join(random.permutation([*kept, "..."]))
        reference = lambda *arrays: np.einsum(subscripts, *arrays)  # noqa: B023, E731
        assert_agrees("_npi_einsum", reference, random, shapes, subscripts=subscripts)


def test_dot_and_matmul_match_numpy():
    random = seeded("matmul")
    for _ in range(200):
        *batch, rows, depth, columns = sizes(random, 5)
        a = [*some_of_size_one(random, batch), rows, depth][random.integers(4) :]
        b = [*some_of_size_one(random, batch), depth, columns][random.integers(3) :]
        b = [depth] if random.random() < 0.2 else b
        assert_agrees("_npi_matmul", np.matmul, random, [a, b])
        assert_agrees("_np_dot", np.dot, random, [a if random.random() < 0.9 else [], b])


def test_mixed_dtypes_promote():
    product = mx.nd.op._np_dot(mx.nd.array([[1, 2]], dtype="int32"), mx.nd.array([[0.5], [2]]))
    np.testing.assert_array_equal(product.asnumpy(), np.array([[4.5]], "float32"), strict=True)


def test_a_weight_gets_its_rows_from_the_data():
    product = mx.sym.op._np_dot(mx.sym.var("data"), mx.sym.var("weight", shape=(-1, 5)))
    assert product.infer_shape(data=(2, 3))[:2] == ([(2, 3), (3, 5)], [(2, 5)])


def steps_of(symbol, a, b):
    plan = symbol.simple_bind(grad_req="null", a=a, b=b).debug_str()
    return re.findall(r"batch_dot|transpose(?!_)|_internal_broadcast", plan.partition("Forward plan:")[2])


@pytest.mark.parametrize(
    ("subscripts", "shapes", "steps"),
    [
        ("bij,jk->bik", [(5, 2, 3), (3, 4)], ["batch_dot"]),
        ("bhqd,bhkd->bhqk", [(5, 2, 3, 4), (5, 2, 6, 4)], ["batch_dot"]),
        ("ji,kj->ki", [(3, 2), (4, 3)], ["batch_dot"]),
        ("ij,bjk->bik", [(2, 3), (5, 3, 40)], ["_internal_broadcast", "batch_dot"]),
    ],
)
def test_large_operands_are_not_copied(subscripts, shapes, steps):
    symbol = mx.sym.op._npi_einsum(mx.sym.var("a"), mx.sym.var("b"), subscripts=subscripts)
    assert steps_of(symbol, *shapes) == steps


def test_einsum_avoids_a_large_intermediate():
    ones = mx.nd.ones((1 << 20,))
    # From the left, the first product would take 4 TB.
    total = mx.nd.op._npi_einsum(ones, ones, ones, ones, subscripts="i,j,i,j")
    assert total.asnumpy() == 2.0**40
