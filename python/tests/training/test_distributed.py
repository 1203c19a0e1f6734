"""Stores and modules on several MPI ranks. The assertions inside the jobs run on every rank."""

import os
import subprocess
import sys

import numpy as np
import pytest

import mx
from ranks import check, needs_mpi, run, script_for

pytestmark = needs_mpi
both_types = pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])


def sums():
    store = mx.kv.create("dist_sync")
    rank, size = store.rank, store.num_workers
    assert (rank, size) == (int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"]))

    def values(rank, key, turn):
        dtype, length = types[key]
        return (20 * np.random.default_rng([rank, key, turn]).normal(size=length)).astype(dtype)

    # Many small keys, other dtypes, and one that is larger than a batch.
    types = [("f4", length) for length in range(1, 30)] + [("f8", 7), ("f2", 9), ("i4", 5), ("f4", 1_200_001)]
    keys = list(range(len(types)))
    arrays = [mx.nd.array(values(rank, key, 0), dtype=types[key][0]) for key in keys]
    store.broadcast(keys, arrays, out=arrays)
    for key in keys:
        np.testing.assert_array_equal(arrays[key].asnumpy(), values(0, key, 0))
    results = {}
    for turn in (1, 2):
        for key in np.random.default_rng([rank, turn]).permutation(keys).tolist():
            results[key, turn] = mx.nd.array(values(rank, key, turn), dtype=types[key][0])
            store.pushpull(key, results[key, turn], priority=-key)
    for (key, turn), result in results.items():
        # To the last bit, since the order of the sum is that of the ranks.
        total = sum(
            values(each, key, turn).astype(np.result_type(types[key][0], "f4")) for each in range(size)
        )
        np.testing.assert_array_equal(result.asnumpy(), total.astype(types[key][0]))

    store.set_gradient_compression({"type": "2bit", "threshold": 10})
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    store.init(99, mx.nd.zeros(3))
    weight = mx.nd.zeros(3)
    for expected in ([0, 10, -10], [-10 * size, 20, -20]):
        store.pushpull(99, mx.nd.array([6, -12 * (rank == 0), 30 * (rank == 1)]), out=weight)
        assert weight.tolist() == expected


@pytest.mark.parametrize("ranks", [2, 3])
def test_sums_are_exact_whatever_the_order_of_the_pushes(ranks):
    check(sums, ranks=ranks)


@pytest.fixture
def pipe(tmp_path):
    """Orders two ranks without MPI: opening one end waits until the other is opened."""
    os.mkfifo(tmp_path / "pipe")
    return str(tmp_path / "pipe")


def waiting_for_a_peer(pipe):
    store = mx.kv.create("dist_sync")
    keys, arrays = list(range(20)), [mx.nd.ones(100_000) for _ in range(20)]
    store.init(keys, arrays)
    if store.rank == 1:
        open(pipe).close()
    store.pushpull(keys, arrays)
    square = mx.nd.ones((300, 300))
    assert mx.nd.dot(square, square)[0, 0].item() == 300
    if store.rank == 0:
        open(pipe, "w").close()
    assert [array[-1].item() for array in arrays] == [2] * 20


def test_a_rank_computes_while_its_pushes_wait_for_another(pipe):
    check(waiting_for_a_peer, pipe)


def parameter_server(pipe):
    import atexit

    store = mx.kv.create("dist_async")
    keys, updated = ["a", "b", "c", "d"], []
    store.init(keys, [mx.nd.full(50_000, 10 + store.rank)] * 4)

    def add(key, received, stored):
        updated.append(key)
        stored += received

    store._set_updater(add)
    out = [mx.nd.zeros(50_000) for _ in keys]
    if store.rank == 0:
        # The other rank makes no call meanwhile.
        for step in range(1, 4):
            store.pushpull(keys, [mx.nd.ones(50_000)] * 4, out=out)
            assert [array[-1].item() for array in out] == [10 + step] * 4
    open(pipe, "w" if store.rank == 0 else "r").close()
    store.set_gradient_compression({"type": "2bit", "threshold": 2})
    for _ in range(20):
        store.push(keys, [mx.nd.ones(50_000)] * 4)
    store.barrier()
    store.pull(keys, out)
    assert [array.min().item() for array in out] == [53] * 4
    assert set(updated) == ({"a", "c"}, {"b", "d"})[store.rank]
    store.barrier()
    if store.rank == 0:
        # It ends here, and must go on serving. The next exit handler is the one that closes the store.
        atexit.register(lambda: open(pipe, "w").close())
        return
    open(pipe).close()
    for step in range(1, 101):
        store.pushpull("a", mx.nd.full(50_000, 2), out=out[0])
        assert out[0][0].item() == 53 + 2 * step


def test_the_parameter_server_spreads_its_keys_and_waits_for_nobody(pipe):
    check(parameter_server, pipe)


def train(kind, prefix, examples=64, dropout=0, killed_in_epoch=None):
    store = mx.kv.create(kind)
    rank, size = store.rank, store.num_workers
    rng = np.random.default_rng(0)
    x = rng.normal(size=(examples, 600))
    y = (x[:, :3] @ rng.normal(size=(3, 3))).argmax(axis=1)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=500, name="hidden")
    net = mx.sym.FullyConnected(mx.sym.Dropout(mx.sym.tanh(net), p=dropout), num_hidden=3, name="scores")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))

    def kill(param):
        if (rank, param.epoch, param.nbatch) == (1, killed_in_epoch, 1):
            os.kill(os.getpid(), 9)

    class Share(list):
        """This rank's part of each batch of 16. It has none of a last batch of one example."""

        provide_data, provide_label = (("data", (16 // size, 600)),), (("softmax_label", (16 // size,)),)

        def reset(self):
            pass

    parts = [np.arange(start, min(start + 16, examples))[rank::size] for start in range(0, examples, 16)]
    batches = Share(
        mx.io.DataBatch([mx.nd.array(x[rows])], [mx.nd.array(y[rows])]) for rows in parts if len(rows)
    )
    mx.random.seed(rank)
    settings = {"optimizer_params": {"learning_rate": 0.05, "momentum": 0.9}, "batch_end_callback": kill}
    module.fit(batches, kvstore=store, num_epoch=4, checkpoint=prefix, resume=True, **settings)
    module.save_params(f"{prefix}-rank{rank}")
    assert module.score(batches, "acc")[0][1] > 0.9


def assert_same_weights(path, other, **tolerance):
    first, second = mx.nd.load(path), mx.nd.load(other)
    assert len(first) == len(second) == 4
    for name, array in first.items():
        np.testing.assert_allclose(array.asnumpy(), second[name].asnumpy(), **({"rtol": 0} | tolerance))


@pytest.mark.parametrize("examples", [64, 65], ids=["equal shares", "one rank runs out"])
def test_two_ranks_give_the_weights_of_one_process_on_the_joined_batch(examples, tmp_path):
    check(train, "dist_sync", f"{tmp_path}/two", examples)
    train("local", f"{tmp_path}/one", examples)
    assert_same_weights(tmp_path / "two-rank0", tmp_path / "two-rank1")
    assert_same_weights(tmp_path / "two-rank0", tmp_path / "one-rank0", atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "over_tcp"), [("dist_sync", False), ("dist_async", False), ("dist_sync", True)]
)
def test_a_killed_rank_ends_the_job_which_then_resumes(kind, over_tcp, tmp_path):
    killed = run(train, kind, f"{tmp_path}/net", 64, 0.2, 2, over_tcp=over_tcp)
    assert killed.returncode != 0
    assert "timed out" not in killed.stdout + killed.stderr
    assert [path.name for path in sorted(tmp_path.glob("*.params"))] == ["net-0001.params", "net-0002.params"]
    # It would be killed again if it ran the first epoch.
    check(train, kind, f"{tmp_path}/net", 64, 0.2, 0, over_tcp=over_tcp)
    assert_same_weights(tmp_path / "net-rank0", tmp_path / "net-rank1")
    if kind == "dist_sync":
        check(train, kind, f"{tmp_path}/unbroken", 64, 0.2)
        assert_same_weights(tmp_path / "net-rank0", tmp_path / "unbroken-rank0")


def compressed_fit():
    store = mx.kv.create("dist_sync")
    line = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="line")
    net = mx.sym.LinearRegressionOutput(line, name="softmax")
    module = mx.mod.Module(net, compression_params={"type": "2bit", "threshold": 0.25})
    batches = mx.io.NDArrayIter(np.ones((3, 1)), np.full(3, 100))
    optimizer = mx.optimizer.SGD(learning_rate=1)
    module.fit(
        batches, eval_metric="mse", kvstore=store, optimizer=optimizer, initializer="zero", num_epoch=2
    )
    # Six steps, in which each of two ranks sends one threshold.
    assert (optimizer.num_update, module.get_params()[0]["line_weight"].item()) == (6, 3)


def test_a_module_compresses_its_gradients_and_nothing_else():
    check(compressed_fit)


def exits_at_once(kind):
    """As a C program may: it neither waits for its pushes nor frees its store."""
    from mx._abi import lib, new_handle

    store = mx.kv.KVStore(new_handle(lib.MXKVStoreCreate, kind.encode()))
    store.init([0, 1], [mx.nd.ones(1_000_000)] * 2)
    store.push([0, 1], [mx.nd.ones(1_000_000)] * 2)
    store.handle = None


@both_types
def test_a_program_may_end_with_pushes_on_their_way(kind):
    check(exits_at_once, kind)


def crosses_the_network(kind):
    def bytes_sent():
        with open("/proc/self/net/dev") as table:
            return next(int(line.split()[1]) for line in table if line.split()[0] == "lo:")

    store, values = mx.kv.create(kind), mx.nd.ones(1_000_000)
    store.init(0, values)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    before = bytes_sent()
    store.barrier()
    store.push(0, values * (store.rank + 1))
    store.barrier()
    store.pull(0, values)
    assert values.min().item() == values.max().item() == -2
    assert bytes_sent() - before > 4_000_000


@both_types
def test_over_tcp(kind):
    check(crosses_the_network, kind, over_tcp=True)


def disagreements():
    import pytest

    store, x = mx.kv.create("dist_sync"), mx.nd.ones(2)
    with pytest.raises(mx.MXNetError, match=r"key 'v'.*rank 0 has float32.*2.*rank 1 has float32.*3"):
        store.init("v", mx.nd.ones(2 + store.rank))
    with pytest.raises(mx.MXNetError, match="all ranks must make the same calls"):
        store.init(f"own{store.rank}", x)
    store.init("w", x)
    with pytest.raises(mx.MXNetError, match=r"is at a (barrier|push).*is at a (barrier|push)"):
        store.barrier() if store.rank else store.pushpull("w", x) or x.wait_to_read()

    broken = mx.nd.take(x, mx.nd.array([0, 5 * store.rank]), mode="raise")
    store.pushpull("w", broken, out=x)
    with pytest.raises(mx.MXNetError, match="take" if store.rank else "rank 1 failed to compute"):
        x.wait_to_read()

    child = os.fork()
    if child == 0:
        with pytest.raises(mx.MXNetError, match="forked child"):
            store.barrier()
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

    store.pushpull("w", mx.nd.ones(2), out=x)
    assert x.tolist() == [2, 2]


def test_ranks_that_disagree_get_errors_and_can_go_on():
    check(disagreements)


def rows_in_a_child():
    import pytest

    store, rows = mx.kv.create("dist_async"), mx.nd.ones((4, 2)).tostype("row_sparse")
    store.init("w", rows)
    store.set_optimizer(mx.optimizer.SGD())
    store.push("w", rows)
    child = os.fork()
    if child == 0:
        with pytest.raises(mx.MXNetError, match="forked child"):
            store.row_sparse_pull("w", out=rows, row_ids=mx.nd.array([1]))
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_forked_child_does_not_wait_for_its_parents_push():
    check(rows_in_a_child)


def one_rank_raises(kind):
    store, x = mx.kv.create(kind), mx.nd.ones(2)
    store.init([0, 1], [x, x])
    if store.rank == 1:
        raise KeyError("a mistake of the user's")
    while True:
        store.pushpull(1, x)
        x.wait_to_read()


@pytest.mark.parametrize(
    ("kind", "message"),
    [("dist_sync", "rank 1 is at the end of its program"), ("dist_async", "rank 1: it has closed its store")],
)
def test_an_exception_on_one_rank_ends_the_job(kind, message):
    result = run(one_rank_raises, kind)
    assert result.returncode != 0
    assert "a mistake of the user's" in result.stderr
    assert message in result.stderr


def one_rank_hangs():
    import threading

    from mx._abi import lib

    store = mx.kv.create("dist_sync")
    if store.rank == 1:
        threading.Event().wait()
    lib.MXKVStoreBarrier(store.handle)


def test_a_silent_rank_ends_the_job_after_the_timeout():
    result = run(one_rank_hangs, MX_KVSTORE_TIMEOUT="2")
    assert result.returncode != 0
    assert "after 2 seconds (MX_KVSTORE_TIMEOUT)" in result.stderr


def alone(kind):
    store, x = mx.kv.create(kind), mx.nd.ones(2)
    store.init(0, x)
    store.pushpull(0, [x, x])
    print(store.rank, store.num_workers, x.tolist())


def without_launcher(kind, **settings):
    command = [sys.executable, *script_for(alone, kind)]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=240)


@both_types
@pytest.mark.parametrize("engine", ["ThreadedEngine", "NaiveEngine"])
def test_without_mpiexec_a_process_is_a_job_of_one(kind, engine):
    result = without_launcher(kind, MXNET_ENGINE_TYPE=engine)
    assert (result.returncode, result.stdout) == (0, "0 1 [2.0, 2.0]\n"), result.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"MX_MPI_LIBRARY": "/nowhere/libmpi_abi.so.1"}, "needs MPI: run 'pip install mpich'"),
        ({"MX_MPI_LIBRARY": "libm.so.6"}, "is not an MPI library"),
        ({"DMLC_ROLE": "server"}, "libmx has only workers"),
        ({"DMLC_NUM_WORKER": "4"}, "DMLC_NUM_WORKER is 4, but MPI joins 1"),
        ({"SLURM_STEP_NUM_TASKS": "4", "MX_MPI_LIBRARY": "unused"}, "SLURM_STEP_NUM_TASKS is 4, but"),
        ({"WORLD_SIZE": "4", "MX_MPI_LIBRARY": "unused"}, "WORLD_SIZE is 4, but"),
    ],
)
def test_a_wrong_set_up_is_explained(settings, message):
    assert message in without_launcher("dist_sync", **settings).stderr


def refuse_what_needs_more():
    import pytest

    from mx._abi import lib

    store = mx.kv.create("dist_sync")
    assert store.num_workers == 2
    with pytest.raises(mx.MXNetError, match="pickled optimizer"):
        lib.MXKVStoreSendCommmandToServers(store.handle, 0, b"x")
    with pytest.raises(mx.MXNetError, match="no server processes"):
        lib.MXKVStoreRunServer(store.handle, None, None)
    with pytest.raises(ImportError, match="join a job only once"):
        __import__("mpi4py.MPI")


def test_a_job_has_no_servers_and_no_second_mpi(tmp_path):
    (tmp_path / "mpi4py").mkdir()
    (tmp_path / "mpi4py" / "__init__.py").touch()
    # As where Slurm starts one proxy of mpiexec on each machine.
    check(refuse_what_needs_more, folder=tmp_path, SLURM_STEP_NUM_TASKS="1")


def start_another_mpi_first():
    import ctypes
    import sys

    import pytest

    other = ctypes.CDLL(f"{sys.prefix}/lib/libmpi.so.12")  # as mpi4py does
    other.MPI_Init(None, None)
    with pytest.raises(mx.MXNetError, match=r"libmpi\.so.* has started another MPI library"):
        mx.kv.create("dist_sync")
    other.MPI_Finalize()


def test_a_store_is_refused_once_another_mpi_runs():
    check(start_another_mpi_first)
