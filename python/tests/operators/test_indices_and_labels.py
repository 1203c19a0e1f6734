"""An index or a label that names nothing is an error, except where MXNet clips it."""

import numpy as np
import pytest

import mx

nd = mx.nd

READERS = {
    "take": lambda x, i: nd.take(x, i),
    "take, raise": lambda x, i: nd.take(x, i, mode="raise"),
    "take, wrap": lambda x, i: nd.take(x, i, mode="wrap"),
    "take of csr": lambda x, i: nd.take(x.tostype("csr"), i),
    "pick": nd.pick,
    "batch_take": nd.batch_take,
    "Embedding": lambda x, i: nd.Embedding(i, x, 2, 2),
    "sparse Embedding": lambda x, i: nd.Embedding(i, x.tostype("row_sparse"), 2, 2),
    "retain": lambda x, i: nd.sparse.retain(x.tostype("row_sparse"), i),
    "one_hot": lambda _, i: nd.one_hot(i, 2),
    "gather_nd": nd.gather_nd,
    "scatter_nd": lambda x, i: nd.scatter_nd(x, i.reshape(1, 2), (2, 2)),
    "index_copy": lambda x, i: nd.contrib.index_copy(x, i, x),
    "ravel": lambda _, i: nd.ravel_multi_index(i, shape=(2, 2)),
    "unravel": lambda _, i: nd.unravel_index(i, shape=(2, 2)),
    "edge_id": lambda x, i: nd.contrib.edge_id(x, i, i),
    "SequenceMask": lambda x, i: nd.SequenceMask(x, i, True),
    "SequenceReverse": lambda x, i: nd.SequenceReverse(x, i, True),
    "softmax": lambda x, i: nd.softmax(x, i, use_length=True),
}


@pytest.mark.parametrize("name", READERS)
def test_nan_is_no_index(name):
    with pytest.raises(mx.MXNetError, match=r"is NaN \(element 1\)"):
        READERS[name](nd.ones((2, 2)), nd.array([1, np.nan])).wait_to_read()


def test_take_pick_and_embedding_clip():
    x, far = nd.array([[1, 2], [3, 4]]), nd.array([np.inf, -7])
    assert nd.take(x, far).tolist() == nd.Embedding(far, x, 2, 2).tolist() == [[3, 4], [1, 2]]
    assert nd.pick(x, far).tolist() == [2, 3]


def gradient_of(loss, labels, **attributes):
    x = nd.zeros((2, 2))
    x.attach_grad()
    with mx.autograd.record():
        y = getattr(nd, loss)(x, nd.array(labels), **attributes)
    y.wait_to_read()
    y.backward()
    return x.grad.tolist()


@pytest.mark.parametrize("loss", ["SoftmaxOutput", "SVMOutput", "softmax_cross_entropy"])
@pytest.mark.parametrize("label", [2, -1, np.nan])
def test_a_label_must_name_a_class(loss, label):
    with pytest.raises(mx.MXNetError, match=f"label holds {label}"):
        gradient_of(loss, [0, label])


def test_only_the_ignored_label_is_ignored():
    assert gradient_of("SoftmaxOutput", [0, 2], use_ignore=True, ignore_label=2) == [[-0.5, 0.5], [0, 0]]
    with pytest.raises(mx.MXNetError, match="label holds nan"):
        gradient_of("SoftmaxOutput", [0, np.nan], use_ignore=True, ignore_label=0)
    with pytest.raises(mx.MXNetError, match="label holds nan"):
        gradient_of("SoftmaxOutput", [[0, 1], [np.nan, 0]])


@pytest.mark.parametrize(("loss", "output"), [("SoftmaxOutput", 0.5), ("SVMOutput", 0)])
def test_inference_does_not_read_labels(loss, output):
    executor = mx.simple_bind(getattr(mx.sym, loss)(mx.sym.var("x"), mx.sym.var("y")), x=(1, 2))
    assert executor.forward(x=nd.zeros((1, 2)), y=nd.array([np.nan]))[0].tolist() == [[output] * 2]


@pytest.mark.parametrize("mark", [2, -1, np.nan])
def test_the_mark_of_an_event_must_name_a_process(mark):
    def likelihood(length):
        rates = [nd.ones((1, 2)), nd.full(2, 0.5), nd.ones(2), nd.zeros((1, 2))]
        events = [nd.ones((1, 2)), nd.array([[1, mark]]), nd.array([length]), nd.array([5])]
        return nd.contrib.hawkesll(*rates, *events)[0].item()

    assert np.isfinite(likelihood(1)), "padding is not read"
    with pytest.raises(mx.MXNetError, match=f"label holds {mark}"):
        likelihood(2)


def test_the_image_of_a_deformable_region_must_be_in_the_batch():
    def pooled(image):
        return nd.contrib.DeformablePSROIPooling(
            nd.ones((2, 1, 4, 4)),
            nd.array([[image, 0, 0, 2, 2]]),
            spatial_scale=1,
            output_dim=1,
            group_size=1,
            pooled_size=1,
            no_trans=True,
        ).item()

    assert [pooled(1), pooled(-1)] == [1, 0]
    for image, cause in ((2, "index 2 is out of range"), (np.nan, "is NaN")):
        with pytest.raises(mx.MXNetError, match=cause):
            pooled(image)


def test_the_class_of_an_error_survives_its_place_and_the_engine():
    points = mx.sym.gather_nd(mx.sym.var("data"), mx.sym.var("indices"), name="points")
    executor = (points + 1).bind(mx.cpu(), {"data": nd.ones((2, 3)), "indices": nd.array([[0], [3]])})
    with pytest.raises(IndexError, match=r"^points \(gather_nd\): index 3 is out of range") as caught:
        (executor.forward()[0] * 2).asnumpy()
    assert isinstance(caught.value, mx.MXNetError)


def test_a_name_does_not_choose_the_class_of_an_error():
    with pytest.raises(mx.MXNetError, match="IndexError: ") as caught:
        mx.sym.dot(mx.sym.var("a"), mx.sym.var("b"), name="IndexError: ").infer_shape(a=(2, 3), b=(4, 5))
    assert not isinstance(caught.value, IndexError)
