"""What the table of cases cannot say about optimizers: their effects in place."""

import numpy as np
import pytest

import mx
from operator_cases.optimizer import CASES

UPDATES = {case.op: case for case in CASES if "update" in case.op and not case.op.endswith("phase1")}


@pytest.mark.parametrize("case", UPDATES.values(), ids=UPDATES)
def test_updating_in_place_gives_the_same(case):
    function = getattr(mx.nd.op, case.op)
    apart, in_place = ([mx.nd.array(value, dtype=value.dtype) for value in case.draw()] for _ in range(2))
    results = function(*apart, **case.attributes)
    results = results if isinstance(results, list) else [results]
    # The second weight is the first array of another shape.
    places = [[array.shape for array in apart].index(result.shape) for result in results]
    function(*in_place, out=[in_place[place] for place in places], **case.attributes)
    for place, result in zip(places, results, strict=True):
        apart[place] = result
    for got, want in zip(in_place, apart, strict=True):
        np.testing.assert_array_equal(got.asnumpy(), want.asnumpy())


def update_two_weights(mx, op, values, attributes):
    arrays = [mx.nd.array(value, dtype=value.dtype) for value in values]
    second = next(array for array in arrays if array.shape != arrays[0].shape)
    getattr(mx.nd._internal if op.startswith("_") else mx.nd.op, op)(
        *arrays, out=[arrays[0], second], **attributes
    )
    return [array.asnumpy() for array in arrays]


# MXNet can run these in place alone.
@pytest.mark.parametrize(
    "case", [case for case in CASES if "multi_" in case.op and "update" in case.op], ids=lambda case: case.op
)
def test_many_weights_and_their_states_match_mxnet(case, mxnet):
    values = case.draw()
    tolerance = 1e-5
    if "_mp_lamb" in case.op:
        # MXNet takes the norm of the float16 weight, less exactly than libmx takes that of its master.
        tolerance = 1e-4
        values[4], values[9] = values[0].astype("float32"), values[5].astype("float32")
    arguments = case.op, values, case.attributes
    for got, want in zip(
        update_two_weights(mx, *arguments), mxnet(update_two_weights, *arguments), strict=True
    ):
        np.testing.assert_allclose(got, want, atol=1e-3 if got.dtype == np.float16 else tolerance)


def test_a_master_weight_does_not_change_nesterov_momentum():
    plain, mixed = ([mx.nd.array([value]) for value in (2, 3, 5, 2)] for _ in range(2))
    settings = {"lr": 0.5, "momentum": 0.75, "wd": 0.25}
    mx.nd.nag_mom_update(*plain[:3], **settings)
    mx.nd.mp_nag_mom_update(*mixed, **settings)
    assert plain[2].asscalar() == mixed[2].asscalar() == 2


def test_the_second_phase_of_lamb_moves_the_master_weight():
    weight, master, one = mx.nd.ones(1, dtype="float16"), mx.nd.ones(1), mx.nd.ones(1)
    for _ in range(2):
        mx.nd.mp_lamb_update_phase2(weight, one, one, one, master, lr=0.25, out=weight)
    assert weight.asscalar() == master.asscalar() == 0.5


@pytest.mark.parametrize("scale", [0, np.inf, np.nan])
def test_adamw_skips_a_step_with_an_unusable_scale(scale):
    arrays = [mx.nd.ones(2) for _ in range(4)]
    mx.nd.op._adamw_update(*arrays, mx.nd.array([scale]), lr=1, eta=1, wd=1, out=arrays[0])
    np.testing.assert_array_equal(arrays, np.ones((4, 2)))


@pytest.mark.parametrize(
    ("function", "shape"), [("_sparse_adagrad_update", (2, 3)), ("_contrib_group_adagrad_update", (2,))]
)
def test_adagrad_adds_to_its_history(function, shape):
    history = mx.nd.ones(shape)
    getattr(mx.nd.op, function)(mx.nd.ones((2, 3)), mx.nd.full((2, 3), 2), history, lr=1)
    np.testing.assert_array_equal(history, np.full(shape, 5))


def test_all_finite_can_accumulate():
    verdict = mx.nd.ones(1)
    verdicts = [
        mx.nd.all_finite(mx.nd.array([value]), init_output=False, out=verdict).asscalar()
        for value in (1, np.inf, 1)
    ]
    assert verdicts == [1, 0, 0]
    with pytest.raises(mx.MXNetError, match="the output must be given"):
        mx.nd.all_finite(verdict, init_output=False)


def test_reset_arrays():
    arrays = [mx.nd.full(3, np.nan), mx.nd.ones((2, 2), dtype="int32")]
    assert mx.nd.reset_arrays(*arrays, num_arrays=2) == []
    assert not any(array.asnumpy().any() for array in arrays)
