"""The predict API, called as a C program calls it, against the Executor."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_uint32, c_void_p

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from mx._abi import LIBRARY_PATH, Owner, c_array, lib, new_handle, packed_shapes, result_of, texts

IMAGES = np.random.default_rng(0).random((6, 3, 5, 5), np.float32)


def network():
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    net = mx.sym.relu(mx.sym.BatchNorm(net, name="bn"), name="act")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=3, name="fc"), name="softmax")


def file_of(arrays, folder):
    mx.nd.save(folder / "arrays", arrays)
    return (folder / "arrays").read_bytes()


def shape_arguments(shapes):
    return len(shapes), texts(shapes), *packed_shapes(shapes.values(), c_uint32)


class Model:
    def __init__(self, folder):
        self.json = network().tojson().encode()
        self.executor = mx.simple_bind(network().get_internals(), grad_req="null", data=IMAGES.shape)
        random, self.arrays = np.random.default_rng(1), {}
        for kind, group in (("arg", self.executor.arg_dict), ("aux", self.executor.aux_dict)):
            for name in sorted(group.keys() - {"data"}):
                group[name][:] = random.random(group[name].shape) / 4
                self.arrays[f"{kind}:{name}"] = group[name]
        self.params = file_of(self.arrays | {"other": mx.nd.ones(1), "arg:unused": mx.nd.ones(1)}, folder)
        self.executor.forward(data=IMAGES)

    def expected(self, layer="softmax"):
        return self.executor.output_dict[f"{layer}_output"].asnumpy()

    def arguments(self, **shapes):
        shapes = shapes or {"data": IMAGES.shape}
        return self.json, self.params, len(self.params), 1, 0, *shape_arguments(shapes)

    def predictor(self, **shapes):
        return Predictor(new_handle(lib.MXPredCreate, *self.arguments(**shapes)))


class Predictor(Owner):
    _free = lib.MXPredFree

    def __init__(self, handle):
        self.handle = handle

    def set(self, values, name=b"data"):
        lib.MXPredSetInput(self.handle, name, values.ctypes.data, values.size)

    def sizes(self, index=0):
        """A view of the library's memory."""
        sizes, rank = POINTER(c_uint32)(), c_uint32()
        lib.MXPredGetOutputShape(self.handle, index, byref(sizes), byref(rank))
        return np.ctypeslib.as_array(sizes, (rank.value,))

    def output(self, index=0):
        values = np.empty(self.sizes(index), np.float32)
        lib.MXPredGetOutput(self.handle, index, values.ctypes.data, values.size)
        return values

    def run(self, values):
        self.set(values)
        lib.MXPredForward(self.handle)
        return self.output()

    def reshaped(self, **shapes):
        return Predictor(new_handle(lib.MXPredReshape, *shape_arguments(shapes), self.handle))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model(tmp_path_factory.mktemp("model"))


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


def test_outputs_equal_the_executors(model):
    predictor = model.predictor()
    assert_close(predictor.run(IMAGES), model.expected())
    assert_close(predictor.run(IMAGES[::-1].copy()), model.expected()[::-1])
    assert result_of(c_int, lib.MXPredGetOutputType, predictor.handle, 0) == 0


def test_names_in_the_file_need_no_prefixes(model, tmp_path):
    params = file_of({name[4:]: array for name, array in model.arrays.items()}, tmp_path)
    handle = new_handle(lib.MXPredCreate, model.json, params, len(params), *model.arguments()[3:])
    assert_close(Predictor(handle).run(IMAGES), model.expected())


@pytest.mark.parametrize("label", [{}, {"softmax_label": (2,)}])
def test_reshape_changes_the_batch_of_a_graph_with_a_label(model, label):
    small = model.predictor(data=IMAGES[:2].shape, **label)
    large = small.reshaped(data=IMAGES.shape)
    sizes = [small.sizes(), large.sizes()]
    assert_array_equal(sizes, [[2, 3], [6, 3]])
    assert_close(small.run(IMAGES[:2]), model.expected()[:2])
    del small
    large.set(np.zeros(6, np.float32), b"softmax_label")
    assert_close(large.run(IMAGES), model.expected())


def test_a_label_that_is_flattened_follows_a_new_batch_size():
    label = mx.sym.var("label").reshape(-1)
    graph = mx.sym.SoftmaxOutput(mx.sym.var("data").reshape((-1, 4)), label).tojson().encode()
    shapes = shape_arguments({"data": (2, 3, 4), "label": (2, 3)})
    small = Predictor(new_handle(lib.MXPredCreate, graph, None, 0, 1, 0, *shapes))
    large = small.reshaped(data=(5, 3, 4))
    large.set(np.zeros(15, np.float32), b"label")
    assert_close(large.run(np.ones(60, np.float32)), np.full((15, 4), 0.25, np.float32))


def test_inner_layers_can_be_the_outputs(model):
    layers = ["act", "conv", "fc"]
    predictor = Predictor(new_handle(lib.MXPredCreatePartialOut, *model.arguments(), 3, texts(layers)))
    predictor.run(IMAGES)
    for index, layer in enumerate(layers):
        assert_close(predictor.output(index), model.expected(layer))
    dtypes = c_array(c_int, [-1] * 3)
    lib.MXPredGetOutputType(predictor.handle, 1, dtypes)
    assert list(dtypes) == [-1, 0, -1]


def test_a_pass_can_run_step_by_step(model):
    predictor = model.predictor()
    for order in (slice(None), slice(None, None, -1)):
        predictor.set(IMAGES[order].copy())
        left = [result_of(c_int, lib.MXPredPartialForward, predictor.handle, 0)]
        while left[-1]:
            left.append(result_of(c_int, lib.MXPredPartialForward, predictor.handle, len(left)))
        assert len(left) > 1
        assert left == list(reversed(range(len(left))))
        assert_close(predictor.output(), model.expected()[order])


@pytest.mark.parametrize("monitor_all", [False, True])
def test_a_monitor_sees_each_layer(model, monitor_all):
    predictor, seen = model.predictor(), {}

    @ctypes.CFUNCTYPE(None, c_char_p, c_void_p, c_void_p)
    def monitor(name, handle, user):
        seen[name.decode(), user] = mx.nd.NDArray(c_void_p(handle))

    lib.MXPredSetMonitorCallback(predictor.handle, monitor, 7, monitor_all)
    assert_close(predictor.run(IMAGES), model.expected())
    for layer in ("conv", "bn", "act", "fc", "softmax"):
        assert_close(seen[f"{layer}_output", 7].asnumpy(), model.expected(layer))
    assert (("conv_data", 7) in seen) == monitor_all


def test_threads_predict_side_by_side(model):
    handles = (c_void_p * len(IMAGES))()
    lib.MXPredCreateMultiThread(*model.arguments(data=IMAGES[:1].shape), len(IMAGES), handles)

    def predict(index):
        predictor = Predictor(c_void_p(handles[index]))
        return [predictor.run(IMAGES[(index + step) % len(IMAGES)])[0] for step in range(4 * len(IMAGES))]

    with ThreadPoolExecutor(len(IMAGES)) as threads:
        for index, outputs in enumerate(threads.map(predict, range(len(IMAGES)))):
            assert_close(np.array(outputs), np.tile(np.roll(model.expected(), -index, 0), (4, 1)))


def predict_in_float16(mx, library, folder):
    """The buffers hold float16, though the prototypes say float."""
    from ctypes import CDLL, byref, c_char_p, c_int, c_uint32, c_void_p
    from pathlib import Path

    library = CDLL(library) if library else mx.base._LIB
    json = (mx.sym.var("x") * mx.sym.var("w")).tojson().encode()
    mx.nd.save(f"{folder}/half", {"arg:w": mx.nd.array([2, 3], dtype="float16")})
    params, keys, handle, dtype = Path(folder, "half").read_bytes(), (c_char_p * 1)(b"x"), c_void_p(), c_int()
    inputs = (1, keys, (c_uint32 * 2)(0, 1), (c_uint32 * 1)(2), 1, keys, (c_int * 1)(2))
    values, result = np.float16([0.5, 4]), np.zeros(4, np.float16)
    statuses = [
        library.MXPredCreateEx(json, params, len(params), 1, 0, *inputs, byref(handle)),
        library.MXPredSetInput(handle, b"x", c_void_p(values.ctypes.data), 2),
        library.MXPredForward(handle),
        library.MXPredGetOutputType(handle, 0, byref(dtype)),
        library.MXPredGetOutput(handle, 0, c_void_p(result.ctypes.data), 2),
        library.MXPredFree(handle),
    ]
    return statuses, dtype.value, result.tolist()


def test_float16_inputs_and_outputs_keep_their_dtype(tmp_path):
    assert predict_in_float16(mx, str(LIBRARY_PATH), tmp_path) == ([0] * 6, 2, [1, 12, 0, 0])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model: model.predictor(image=IMAGES.shape), "image.*data"),
        (lambda model: model.predictor(data=(1, 2, 5, 5)), r"conv_weight.*\(4, 3, 3, 3\).*\(4, 2, 3, 3\)"),
        (lambda model: model.predictor().reshaped(data=(1, 3, 6, 6)), r"fc_weight.*\(3, 36\).*\(3, 64\)"),
        (lambda model: model.predictor().set(IMAGES, b"image"), "image.*data"),
        (lambda model: model.predictor().set(IMAGES[0]), "data.*450.*75"),
        (lambda model: model.predictor().output(1), "output 1 is out of range"),
        (lambda model: new_handle(lib.MXPredCreatePartialOut, *model.arguments(), 1, texts(["fc2"])), "fc2"),
        (
            lambda model: new_handle(lib.MXPredCreate, model.json, model.params, 99, *model.arguments()[3:]),
            "cut off",
        ),
    ],
)
def test_misuse_is_explained(model, misuse, message):
    with pytest.raises(mx.MXNetError, match=message):
        misuse(model)


def test_a_weight_of_the_same_size_but_another_shape_is_refused(model, tmp_path):
    params = file_of(model.arrays | {"arg:fc_weight": model.arrays["arg:fc_weight"].T}, tmp_path)
    with pytest.raises(mx.MXNetError, match=r"fc_weight.*\(36, 3\).*\(3, 36\)"):
        new_handle(lib.MXPredCreate, model.json, params, len(params), *model.arguments()[3:])


@pytest.mark.parametrize("names", [["mean", "counts"], None])
def test_array_lists_are_read_as_float32(names, tmp_path):
    arrays = [mx.nd.array(IMAGES[0]), mx.nd.array([1, 2], dtype="int64")]
    content, handle = (
        file_of(dict(zip(names, arrays, strict=True)) if names else arrays, tmp_path),
        c_void_p(),
    )
    assert result_of(c_uint32, lib.MXNDListCreate, content, len(content), byref(handle)) == 2
    items = [(c_char_p(), POINTER(c_float)(), POINTER(c_uint32)(), c_uint32()) for _ in arrays]
    for index, item in enumerate(items):
        lib.MXNDListGet(handle, index, *map(byref, item))
    assert [item[0].value.decode() for item in items] == (names or ["", ""])
    for (_, values, sizes, rank), array in zip(items, arrays, strict=True):
        assert_array_equal(np.ctypeslib.as_array(values, tuple(sizes[: rank.value])), array.asnumpy())
    with pytest.raises(mx.MXNetError, match="index 2 is out of range"):
        lib.MXNDListGet(handle, 2, *map(byref, items[0]))
    lib.MXNDListFree(handle)


def predictor_of(symbol, arrays, folder, **shapes):
    params = file_of(arrays, folder) if arrays else None
    arguments = (symbol.tojson().encode(), params, len(params or ""), 1, 0, *shape_arguments(shapes))
    return Predictor(new_handle(lib.MXPredCreate, *arguments))


@pytest.mark.parametrize("name", ["arg:fc_bias", "arg:conv_weight", "aux:bn_moving_var"])
def test_a_missing_weight_is_named(model, name, tmp_path):
    arrays = {key: array for key, array in model.arrays.items() if key != name}
    with pytest.raises(mx.MXNetError, match=f"the parameters lack {name[4:]};"):
        predictor_of(network(), arrays, tmp_path, data=IMAGES.shape)


def test_a_variable_that_is_neither_saved_nor_named_must_be_set(tmp_path):
    predictor = predictor_of(mx.sym.var("data") * mx.sym.var("scale"), {}, tmp_path, data=(2,))
    with pytest.raises(mx.MXNetError, match="scale is not among the parameters"):
        predictor.run(np.float32([1, 2]))
    predictor.set(np.float32([3, 3]), b"scale")
    assert predictor.run(np.float32([1, 2])).tolist() == [3, 6]


def test_an_input_sets_every_variable_of_its_name(tmp_path):
    predictor = predictor_of(mx.sym.var("data") + 2 * mx.sym.var("data"), {}, tmp_path, data=(2,))
    assert predictor.run(np.float32([1, 2])).tolist() == [3, 6]


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "int64"])
def test_buffers_hold_float32_whatever_the_weights_do(dtype, tmp_path):
    weights = {"arg:w": mx.nd.array([2, 3], dtype=dtype)}
    predictor = predictor_of(mx.sym.var("data") * mx.sym.var("w"), weights, tmp_path, data=(2,))
    assert predictor.run(np.float32([1, 4])).tolist() == [2, 12]
    assert result_of(c_int, lib.MXPredGetOutputType, predictor.handle, 0) == 0


@pytest.mark.parametrize(
    ("value", "message"), [(0.5, r"int64 cannot hold 0\.5"), (2**24, "float32 cannot hold")]
)
def test_float32_buffers_change_no_integer(value, message, tmp_path):
    predictor = predictor_of(mx.sym.var("data", dtype="int64") + 1, {}, tmp_path, data=(1,))
    with pytest.raises(mx.MXNetError, match=message):
        predictor.run(np.float32([value]))


def test_reshape_does_not_convert_the_weights_again(tmp_path):
    data = mx.sym.var("data", dtype="float32")
    net = mx.sym.FullyConnected(data, num_hidden=512, no_bias=True, name="fc")
    first = predictor_of(net, {"fc_weight": mx.nd.ones((512, 512), dtype="float16")}, tmp_path, data=(1, 512))
    assert (first.run(np.ones((1, 512), np.float32)) == 512).all()
    before = mx.runtime.memory_statistics().used_bytes
    others = {rows: first.reshaped(data=(rows, 512)) for rows in (1, 2, 3)}
    mx.nd.waitall()
    assert mx.runtime.memory_statistics().used_bytes - before < 512 * 512
    for rows, other in others.items():
        assert_array_equal(other.run(np.ones((rows, 512), np.float32)), np.full((rows, 512), 512))


@pytest.mark.parametrize("is_flattened", [False, True])
def test_an_input_that_reshape_leaves_out_follows_the_others(is_flattened, tmp_path):
    data, offset = mx.sym.var("data"), mx.sym.var("offset")
    net = data.reshape(-1) + offset.reshape(-1) if is_flattened else data + offset
    net = mx.sym.broadcast_mul(net.reshape((-1, 2)), mx.sym.var("scale"))
    larger = predictor_of(net, {}, tmp_path, data=(3, 2), offset=(3, 2), scale=(1, 2)).reshaped(data=(4, 2))
    larger.set(np.arange(8, dtype=np.float32), b"offset")
    larger.set(np.float32([1, 10]), b"scale")
    assert larger.run(np.ones(8, np.float32)).tolist() == [[1, 20], [3, 40], [5, 60], [7, 80]]
