"""The stores of one process."""

import ctypes
from ctypes import byref, c_int, c_void_p

import numpy as np
import pytest

import mx
from mx._abi import c_array, handles, lib, texts


def exercise(mx, kind, keys):
    """What a store gives back along a series of calls."""
    rng = np.random.RandomState(0)
    seen = []

    def fresh(count=None):
        return mx.nd.array(rng.randn(3, 2)) if count is None else [fresh() for _ in range(count)]

    def look(arrays):
        seen.extend(array.asnumpy() for array in arrays)

    store, out = mx.kv.create(kind), fresh(3)
    store.init(keys[:2], fresh(2))
    store.broadcast(keys[2], fresh(), out=out)
    look(out)
    store.push(keys[0], fresh(2), priority=-1)
    store.push(keys[1:], [fresh(2), fresh(2)])
    store.pull(keys, out=out)
    look(out)
    store.pushpull(keys[1], out[:2], out=out)
    look(out)
    # After a push without an updater, MXNet's stored array is the one in which it sums.
    store = mx.kv.create(kind)
    store.init(keys, out)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.9))
    for _ in range(3):
        store.pushpull(keys, [fresh(2), fresh(2), fresh(2)], out=out)
        look(out)
    return store.type, store.rank, store.num_workers, np.array(seen)


@pytest.mark.parametrize(("kind", "keys"), [("local", [7, 3, 100]), ("device", ["b", "a", "c_weight"])])
def test_a_store_behaves_as_mxnets(kind, keys, mxnet):
    *facts, values = exercise(mx, kind, keys)
    *expected_facts, expected = mxnet(exercise, kind, keys)
    assert facts == expected_facts
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-6)


def pulled(store, key, shape):
    out = mx.nd.zeros(shape)
    store.pull(key, out)
    return out.tolist()


def test_the_store_keeps_copies():
    store, value = mx.kv.create(), mx.nd.ones(2)
    store.init("w", value)
    value += 1
    assert pulled(store, "w", 2) == [1, 1]
    store.push("w", value)
    value += 1
    assert pulled(store, "w", 2) == [2, 2]
    store.push("w", [value] * 2)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    store.push("w", [value] * 3)
    assert pulled(store, "w", 2) == [6 - 9, 6 - 9]


def test_row_sparse_pull_gives_the_listed_rows():
    store = mx.kv.create()
    store.init(0, mx.nd.arange(1, 9).reshape(4, 2))
    out = [mx.nd.ones((4, 2)), mx.nd.ones((4, 2), dtype="float16")]
    store.row_sparse_pull(0, out, row_ids=[mx.nd.array([3, 0, 3]), mx.nd.array([[1]], dtype="int64")])
    assert out[0].tolist() == [[1, 2], [0, 0], [0, 0], [7, 8]]
    assert out[1].tolist() == [[0, 0], [3, 4], [0, 0], [0, 0]]
    with pytest.raises(mx.MXNetError, match="row 4 is out of range for key 0"):
        store.row_sparse_pull(0, out[0], row_ids=mx.nd.array([4]))
    assert out[0].tolist() == [[1, 2], [0, 0], [0, 0], [7, 8]]


@pytest.mark.parametrize("size", [1, 2, 5, 8, 100_003])
def test_compression_sends_three_levels_and_keeps_the_rest_for_later(size):
    store, out = mx.kv.create("device"), mx.nd.zeros(size)
    store.set_gradient_compression({"type": "2bit", "threshold": 0.75})
    store.init(0, out)
    remainders = np.zeros((2, size), "f")
    for gradients in np.random.default_rng(size).normal(size=(4, 2, size)).astype("f"):
        remainders += gradients
        sent = 0.75 * np.sign(remainders) * (abs(remainders) >= 0.75)
        remainders -= sent
        store.pushpull(0, [mx.nd.array(each) for each in gradients], out=out)
        np.testing.assert_array_equal(out.asnumpy(), sent.sum(axis=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store, x: mx.kv.create("nccl"), "no KVStore of type 'nccl'"),
        (lambda store, x: store.init("w", x), "key 'w' is initialised twice"),
        (lambda store, x: store.init("new", [x, x]), "key 'new' is initialised twice"),
        (lambda store, x: store.init(3, x), "integer keys or string keys"),
        (lambda store, x: store.push(["w", 3], [x, x]), "integer keys or string keys"),
        (lambda store, x: store.push(2**32, x), "must fit 32 bits"),
        (lambda store, x: store.push(["w", "v"], [x, x]), "key 'v' has not been initialised"),
        (lambda store, x: store.push(["w"], [x, x]), "1 keys, but value has 2"),
        (lambda store, x: store.push("w", x[:1]), r"shape \(2,\), but the pushed array has shape \(1,\)"),
        (lambda store, x: store.push("w", x.astype("int32")), "is float32, but the pushed array is int32"),
        (lambda store, x: store.pushpull("w", x, out=x[:1]), "the array to pull into has shape"),
        (lambda store, x: store.row_sparse_pull("w", [x, x], row_ids=[x]), "2 arrays, but row_ids has 1"),
        (lambda store, x: store.set_gradient_compression({"type": "1bit"}), "2bit or none"),
        (lambda store, x: store.set_gradient_compression({"type": "2bit", "threshold": 0}), "above 0"),
        (lambda store, x: store.set_gradient_compression({"type": "2bit", "bits": 2}), "no setting 'bits'"),
        (lambda store, x: store.save_optimizer_states("unwritten"), "has no optimizer"),
        (lambda store, x: store.row_sparse_pull("w", x, row_ids=mx.nd.array([0.5])), "names no row"),
        (lambda store, x: lib.MXInitPSEnv(1, texts(["DMLC_ROLE"]), texts(["server"])), "only workers"),
        (lambda store, x: lib.MXKVStoreBarrier(x.handle), "must be a KVStore, but is an NDArray"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    store = mx.kv.create()
    store.init("w", mx.nd.ones(2))
    with pytest.raises(mx.MXNetError, match=message):
        call(store, mx.nd.zeros(2))
    assert pulled(store, "w", 2) == [1, 1]


def test_an_updaters_exception_reaches_the_caller():
    store = mx.kv.create()
    store.init(0, mx.nd.ones(2))
    store._set_updater(lambda key, received, stored: 1 / key)
    with pytest.raises(ZeroDivisionError):
        store.push(0, mx.nd.zeros(2))
    store._set_updater(None)
    store.push(0, mx.nd.zeros(2))
    assert pulled(store, 0, 2) == [0, 0]


def test_an_updater_for_integers_gets_string_keys_by_their_order():
    store, seen = mx.kv.create(), []
    store.init(["z", "a"], [mx.nd.ones(1), mx.nd.ones(1)])

    @ctypes.CFUNCTYPE(None, c_int, c_void_p, c_void_p, c_void_p)
    def updater(key, received, stored, user):
        seen.append((key, *(mx.nd.NDArray(c_void_p(handle)).item() for handle in (received, stored)), user))

    lib.MXKVStoreSetUpdater(store.handle, updater, 42)
    store.push("a", mx.nd.array([5]))
    assert seen == [(1, 5, 1, 42)]


def test_the_plain_forms_that_other_bindings_call():
    store, out, answer = mx.kv.create("LOCAL"), mx.nd.zeros(1), c_int(-1)
    store.init(4, mx.nd.ones(1))
    lib.MXKVStorePull(store.handle, 1, c_array(c_int, [4]), handles([out]), 0)
    assert (store.type, out.item()) == ("local", 1)
    for role, expected in (("Worker", 1), ("Server", 0), ("Scheduler", 0)):
        getattr(lib, f"MXKVStoreIs{role}Node")(byref(answer))
        assert answer.value == expected


def test_optimizer_states_go_through_a_file(tmp_path):
    first, second = mx.kv.create(), mx.kv.create()
    first.set_optimizer(mx.optimizer.Adam())
    second.set_optimizer(mx.optimizer.Adam())
    weight = mx.nd.ones(2)
    first.init(0, weight)
    first.pushpull(0, mx.nd.array([1, -2]), out=weight)
    first.save_optimizer_states(tmp_path / "states")
    second.init(0, weight)
    second.load_optimizer_states(tmp_path / "states")
    for store in (first, second):
        store.push(0, mx.nd.array([-3, 1]))
    assert pulled(first, 0, 2) == pulled(second, 0, 2) != weight.tolist()


def test_large_gradients_are_handed_over_before_the_backward_pass_ends():
    def backward_tasks(width):
        net = mx.sym.var("data")
        for _ in range(4):
            net = mx.sym.FullyConnected(net, num_hidden=width, no_bias=True)
        plan = mx.simple_bind(net, data=(2, width)).debug_str()
        return int(plan.partition(" forward, ")[2].split()[0])

    assert (backward_tasks(8), backward_tasks(512)) == (1, 4)


def test_a_local_store_ignores_what_is_meant_for_servers():
    store = mx.kv.create()
    assert lib.MXKVStoreSendCommmandToServers(store.handle, 0, b"x") == 0
    assert lib.MXKVStoreRunServer(store.handle, None, None) == 0
