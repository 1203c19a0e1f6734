import pickle

import numpy as np
import pytest

import mx


def epochs(mx, examples, batch_size, last_batch_handle):
    values = np.arange(examples)
    batches = mx.io.NDArrayIter(
        {"z": values, "a": -values}, [values, 2 * values], batch_size, last_batch_handle=last_batch_handle
    )
    seen = [repr(batches.provide_data), repr(batches.provide_label)]
    for _ in range(4):
        seen.append([([x.asnumpy().tolist() for x in b.data + b.label], b.pad) for b in batches])
        batches.reset()
    return seen


@pytest.mark.parametrize("last_batch_handle", ["pad", "discard", "roll_over"])
@pytest.mark.parametrize(("examples", "batch_size"), [(7, 3), (6, 3), (5, 4)])
def test_batches_are_mxnets(mxnet, examples, batch_size, last_batch_handle):
    arguments = (examples, batch_size, last_batch_handle)
    assert epochs(mx, *arguments) == mxnet(epochs, *arguments)


def test_a_batch_larger_than_the_data_is_padded():
    (batch,) = mx.io.NDArrayIter(np.arange(2), batch_size=5)
    assert (batch.data[0].tolist(), batch.pad, batch.label) == ([0, 1, 0, 1, 0], 3, [])


def test_shuffling_keeps_pairs_together_and_loses_nothing():
    np.random.seed(0)
    batches = mx.io.NDArrayIter(np.arange(20), -np.arange(20), 7, True, "roll_over")
    seen = []
    for _ in range(7):
        for batch in batches:
            assert batch.data[0].tolist() == (-batch.label[0]).tolist()
            seen += batch.data[0].tolist()
        batches.reset()
    assert sorted(seen) == sorted(list(range(20)) * 7)
    assert seen[:20] != seen[20:40]


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="softmax_label has 3 examples, but data has 4"):
        mx.io.NDArrayIter(np.zeros(4), np.zeros(3))


def test_a_description_is_a_pair_that_keeps_its_dtype():
    description = pickle.loads(pickle.dumps(mx.io.DataDesc("x", (2, 3), np.int32, "TN")))
    assert dict([description]) == {"x": (2, 3)}
    assert (description.dtype, description.get_batch_axis(description.layout)) == (np.int32, 1)


def test_resized_epochs_restart_the_inner_iterator():
    batches = mx.io.ResizeIter(mx.io.NDArrayIter(np.arange(3)), 4, reset_internal=False)
    assert [batch.data[0].item() for batch in batches] == [0, 1, 2, 0]
    batches.reset()
    assert [batch.data[0].item() for batch in batches] == [1, 2, 0, 1]


def test_prefetching_joins_and_renames():
    sources = [mx.io.NDArrayIter(sign * np.arange(5), np.zeros(5), 2) for sign in (1, -1)]
    batches = mx.io.PrefetchingIter(sources, [{"data": "left"}, {"data": "right"}])
    assert dict(batches.provide_data) == {"left": (2,), "right": (2,)}
    for _ in range(2):
        seen = [([array[0].item() for array in batch.data], batch.pad) for batch in batches]
        assert seen == [([0, 0], 0), ([2, -2], 0), ([4, -4], 1)]
        batches.reset()


def test_prefetching_passes_failures_on():
    class Failing(mx.io.NDArrayIter):
        def next(self):
            raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        next(mx.io.PrefetchingIter(Failing(np.arange(5))))


def test_prefetching_goes_on_after_an_error():
    class Failing(mx.io.NDArrayIter):
        def next(self):
            batch = super().next()
            if batch.data[0].item() == 1:
                raise OSError("a bad example")
            return batch

    batches = mx.io.PrefetchingIter(Failing(np.arange(3.0)))
    batches.next()
    with pytest.raises(OSError, match="a bad example"):
        batches.next()
    assert [batch.data[0].item() for batch in batches] == [2]
