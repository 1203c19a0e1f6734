"""MXNet's own Python package runs on libmx, and gives what it gives on MXNet's library."""

import json
import os
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest
from frontend_results import differences

import ranks
from mx._abi import LIBRARY_PATH
from mx.recordio import MXIndexedRecordIO
from scripts import output_of

HARNESS = Path(__file__).parent / "frontend" / "harness.py"
PROPERTIES = HARNESS.with_name("numpy_properties.py")
QUANTIZE = HARNESS.with_name("quantize.py")
MX = (sys.executable, "-m", "mx")
EXEC = (*MX, "exec")


@pytest.fixture(scope="module")
def original():
    """A folder with the package as MXNet ships it."""
    folder = os.environ.get("MX_TEST_FRONTEND")
    if not folder:
        pytest.skip("MX_TEST_FRONTEND does not name a folder with MXNet's Python package")
    assert not list(Path(folder).rglob("libmxnet.so"))
    return folder


@pytest.fixture(scope="module")
def converted(original, tmp_path_factory):
    """A folder with the package as `mx frontend` makes it."""
    folder = tmp_path_factory.mktemp("converted")
    with zipfile.ZipFile(output_of(*MX, "frontend", "wheel", folder, "--from", original)) as wheel:
        wheel.extractall(folder)
    # As pip does. Under PYTHONDONTWRITEBYTECODE, every process would spend seconds on it.
    output_of(sys.executable, "-m", "compileall", "-q", folder)
    return str(folder)


@pytest.fixture
def frontend(original, monkeypatch, tmp_path):
    """Lets the processes that a test starts import the original package."""
    monkeypatch.setenv("PYTHONPATH", original, prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def installed(converted, monkeypatch, tmp_path):
    """Lets them import the converted package."""
    monkeypatch.setenv("PYTHONPATH", converted, prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def run(*command, **settings):
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **settings}, timeout=900
    )


def results_of(module, *python, **settings):
    output_of(*python, HARNESS, "results.json", module, OMP_NUM_THREADS="1", **settings)
    results = json.loads(Path("results.json").read_text())
    failures = [f"{name}: {result['error']}" for name, result in results.items() if "error" in result]
    assert results
    assert not failures, "\n".join(failures)
    return results


@pytest.mark.parametrize("module", [path.stem for path in sorted(HARNESS.parent.glob("*_scenarios.py"))])
def test_scenarios(installed, module, request):
    ours = results_of(module, sys.executable)
    python = request.getfixturevalue("reference_python")  # without it, the rest is skipped
    theirs = results_of(module, python, PYTHONPATH="", MXNET_SUBGRAPH_BACKEND="NONE")
    assert list(differences(ours, theirs, module)) == []


def test_the_numpy_interface_gives_numpys_values(installed):
    assert json.loads(output_of(sys.executable, PROPERTIES, "values")) == []


def test_the_numpy_interface_gives_mxnets_dtypes(installed, reference_python):
    ours = json.loads(output_of(sys.executable, PROPERTIES, "dtypes"))
    theirs = json.loads(output_of(reference_python, PROPERTIES, "dtypes", PYTHONPATH=""))
    assert len(theirs) > 1000
    assert {call: ours.get(call) for call in theirs} == theirs


def test_quantization_gives_accurate_graphs_that_mxnet_runs_too(frontend, request):
    ours = json.loads(output_of(*EXEC, QUANTIZE, "make", OMP_NUM_THREADS="1"))
    assert {way: result["error"] for way, result in ours.items() if not 0 < result["error"] < 0.05} == {}
    assert [way for way, result in ours.items() if result["measured"]] == ["net_measured"]
    convolution, dense = "_sg_mkldnn_conv", "_sg_mkldnn_fully_connected"
    pooling, concat = "_contrib_quantized_pooling", "_contrib_quantized_concat"
    assert ours["net"]["quantized"] == [convolution, pooling, convolution, concat, dense, dense]
    assert ours["net_excluding"]["quantized"] == [convolution]
    assert ours["unfused"]["quantized"].count("_contrib_quantized_conv") == 2

    python = request.getfixturevalue("reference_python")  # without it, the rest is skipped
    theirs = json.loads(output_of(python, QUANTIZE, "load", PYTHONPATH="", OMP_NUM_THREADS="1"))
    # Its sums saturate on some CPUs.
    assert max(result["error"] for result in theirs.values()) < 0.2


def test_exec_is_python_with_its_arguments_and_status(frontend):
    Path("job.py").write_text("import sys\nprint(__name__, sys.argv[1:])\nsys.exit(3)")
    for start in (["job.py"], ["-m", "job"]):
        done = run(*EXEC, *start, "--help", "--", "a b")
        assert (done.returncode, done.stdout) == (3, "__main__ ['--help', '--', 'a b']\n")
    assert "needs a script" in run(*EXEC).stderr


def test_exec_runs_commands_and_other_programs(frontend):
    Path("pytest").mkdir()
    Path("job.sh").write_text('#!/bin/sh\necho "$1" "$MXNET_LIBRARY_PATH"')
    Path("job.sh").chmod(0o755)
    assert output_of(*EXEC, "pytest", "--version", PATH="/missing") == f"pytest {pytest.__version__}"
    assert output_of(*EXEC, "job.sh", "a b") == f"a b {LIBRARY_PATH}"
    assert run(*EXEC, "no-such-command").stderr == "mx: there is no script or command no-such-command\n"


def test_children_run_on_libmx_too_and_keep_their_sitecustomize(frontend, monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text("print('customized')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    child = "import mxnet, numpy; print(mxnet.base._LIB._name, numpy.float, numpy.ones(1, 'u1').tostring())"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    lines = output_of(*EXEC, "-c", parent, PYTHONUNBUFFERED="1", MXNET_LIBRARY_PATH="missing.so").splitlines()
    assert lines == ["customized"] * 3 + [rf"{LIBRARY_PATH} <class 'float'> b'\x01'"]


def test_enable_serves_a_running_python(frontend):
    script = """if True:
        import threading
        import numpy as np, mx, pytest
        mx.compat.enable()
        mx.compat.enable()
        import mxnet

        # Another thread prints NumPy's scalars in the new way.
        thread = threading.Thread(target=lambda: print(mxnet.nd.ones((np.int64(2),)).asnumpy()))
        thread.start()
        thread.join()
        with pytest.raises(mxnet.MXNetError, match="Not implemented in libmx"):
            mxnet.nd._internal._NoGradient()
        assert mxnet.runtime.Features().is_enabled("OPENCV")
    """
    assert output_of(sys.executable, "-c", script) == "[1. 1.]"


def test_removed_names_work_even_without_distutils(frontend):
    script = """if True:
        import sys
        from mx.compat import _mx_compat, enable
        _mx_compat.old_python.find_spec = lambda name: None  # as from Python 3.12 on
        enable()
        import numpy as np
        from distutils.util import strtobool
        from distutils.version import LooseVersion

        assert LooseVersion.__module__ == _mx_compat.old_python.__name__
        assert LooseVersion("1.9.1") < LooseVersion("1.17") <= "1.17.0"
        assert [strtobool("Yes"), strtobool("off")] == [1, 0]
        assert np.fromstring(b"ab", np.uint8).tolist() == np.fromstring("97 98", int, sep=" ").tolist()
        assert (np.product([2, 3]), np.asscalar(np.ones(1)), np.msort([2, 1])[0]) == (6, 1, 1)
        import mxnet
    """
    output_of(sys.executable, "-c", script)


PLAIN_PYTHON = """
import concurrent.futures, multiprocessing, os, sys
import numpy as np

def total(count):
    import mxnet
    return mxnet.nd.ones(count).sum().asscalar()

if __name__ == "__main__":
    assert not hasattr(np, "NINF") and "_mx_compat" not in sys.modules
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(total, 3).result() == 3

    environment = dict(os.environ)
    import mxnet as mx
    assert os.environ == environment and "mx" not in sys.modules
    print(*mx.libinfo.find_lib_path())

    loss = mx.nd.array([2.5]).asnumpy()
    assert "%.1f %d" % (loss, loss) == "2.5 2" and complex(loss.reshape(1, 1)) == 2.5
    losses = np.zeros((2, 2))
    losses[0, 0] = loss
    losses.itemset(3, -1)
    losses.itemset((0, 1), 1)
    assert losses.tolist() == [[2.5, 1], [0, -1]] and losses.ptp() == 3.5
    assert np.array([1], "<u2").newbyteorder()[0] == 256 and np.math.factorial(3) == 6
    assert isinstance("edge", np.compat.basestring) and issubclass(np.AxisError, IndexError)
    for refused in (lambda: float(losses), lambda: int(losses[:0]), lambda: setattr(np.ndarray, "a", 1)):
        np.testing.assert_raises(TypeError, refused)

    x = mx.np.array([[1, 2], [4, 8]])
    q, r = (factor.asnumpy() for factor in mx.np.linalg.qr(x))
    assert np.allclose(q @ r, x.asnumpy()) and mx.np.pad(x, ((0, 0), (1, 0)), "edge").shape == (2, 3)
    x.attach_grad()
    with mx.autograd.record():
        halves = np.divide(x, 2)
    halves.backward()
    assert x.grad.asnumpy().tolist() == [[0.5, 0.5]] * 2
"""


def test_the_converted_package_needs_no_wrapper_and_takes_old_uses_of_numpy(installed):
    Path("mx.py").write_text(PLAIN_PYTHON)  # a name that hides libmx's package
    assert output_of(sys.executable, "mx.py") == str(LIBRARY_PATH)


def test_a_missing_package_gives_the_command_that_installs_it():
    for command in ((*EXEC, "job.py"), (sys.executable, "-c", "import mx; mx.compat.enable()")):
        done = run(*command)
        assert done.returncode == 1
        assert "Run: mx frontend install" in done.stderr


def test_mxnets_own_library_is_noticed(reference_python):
    script = "import mxnet, mx; mx.compat.enable()"
    done = run(reference_python, "-c", script, PYTHONPATH=str(LIBRARY_PATH.parents[2]))
    assert "libmxnet.so, which is not libmx" in done.stderr


TRAINING = """
    import mxnet as mx, numpy as np

    random = np.random.RandomState(0)
    x = random.randn(32, 3).astype("float32")
    y = x @ np.array([[1], [2], [3]], "float32")
    options = {"learning_rate": 0.05, "momentum": 0.5}

    def with_module(store, share, epochs=3):
        line = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="line")
        module = mx.mod.Module(mx.sym.LinearRegressionOutput(line, name="softmax"))
        data = mx.io.NDArrayIter(x[share], y[share], len(x[share]))
        settings = {"initializer": mx.init.Zero(), "optimizer_params": options, "num_epoch": epochs}
        module.fit(data, eval_metric="mse", kvstore=store, **settings)
        return module.get_params()[0]["line_weight"].asnumpy()

    def with_gluon(store, share):
        net = mx.gluon.nn.Dense(1, use_bias=False, in_units=3)
        net.initialize(mx.init.Zero())
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd", dict(options), kvstore=store)
        for _ in range(3):
            with mx.autograd.record():
                error = mx.gluon.loss.L2Loss()(net(mx.nd.array(x[share])), mx.nd.array(y[share]))
            error.backward()
            trainer.step(len(x))
        return net.weight.data().asnumpy()

    for train in (with_module, with_gluon):
        store = mx.kv.create("dist_sync")
        assert store.num_workers == 2
        together = train(store, slice(store.rank, None, 2))
        np.testing.assert_allclose(together, train(None, slice(None)), rtol=1e-4)

    store = mx.kv.create("dist_async")
    # Rank 0 holds the key, and ends long before rank 1.
    weight = with_module(store, slice(store.rank, None, 2), epochs=1 + 200 * store.rank)
    assert store.rank == 0 or np.allclose(weight, [[1, 2, 3]], atol=0.1), weight
"""


@ranks.needs_mpi
def test_distributed_stores_train_under_exec(frontend):
    done = ranks.launch([*EXEC[1:], "-c", textwrap.dedent(TRAINING)])
    assert done.returncode == 0, done.stderr[-3000:]


@ranks.needs_mpi
def test_elsewhere_they_refuse_an_optimizer(frontend):
    script = """if True:
        import mx.compat
        del mx.compat._mx_compat._AFTER_IMPORT["mxnet.kvstore.kvstore"]
        mx.compat.enable()
        import mxnet
        mxnet.kv.create("dist_sync").set_optimizer(mxnet.optimizer.SGD())
    """
    done = ranks.launch(["-c", script], ranks=1)
    assert done.returncode != 0
    assert "mx exec" in done.stderr


AUGMENTING_WORKERS = """
import random, mxnet as mx, numpy as np

def augment(_):
    return np.array([mx.nd.random.uniform().asscalar(), np.random.rand(), random.random()])

def two_epochs():
    mx.random.seed(1)
    data = mx.gluon.data.SimpleDataset(range(6)).transform(augment)
    loader = mx.gluon.data.DataLoader(data, 1, num_workers=3)
    return [value for _ in range(2) for batch in loader for value in batch.asnumpy().ravel()]

values = two_epochs()
print(len(set(values)), values == two_epochs())
"""


def test_a_data_loaders_workers_draw_different_numbers_which_a_seed_fixes(installed):
    assert output_of(sys.executable, "-c", AUGMENTING_WORKERS) == "36 True"


RECORD_WRITERS = """
import multiprocessing, pathlib, sys
import mxnet as mx

def pack(name, record, fails=False):
    writer = mx.recordio.MXIndexedRecordIO(f"{name}.idx", f"{name}.rec", "w")
    for key in range(len(record)):
        writer.write_idx(key, record)
    assert not fails
    return writer

def keep_open():
    global kept
    kept = pack("worker", b"new")

for name in ("caught", "exit", "freed", "worker"):
    pack(name, b"older").close()
try:
    pack("caught", b"new", fails=True)
except AssertionError:
    pass
pack("freed", b"new")
worker = multiprocessing.get_context("fork").Process(target=keep_open)
worker.start()
worker.join()

pack("cut", bytes(24)).close()
pathlib.Path("cut.idx").write_text("0\\t0\\n10\\t32")
try:
    mx.recordio.MXIndexedRecordIO("cut.idx", "cut.rec", "r")
except mx.MXNetError as error:
    print(error)

try:
    pack("exit", b"new", fails=True)
except AssertionError:
    sys.exit("failed")
"""


def test_only_a_record_writer_that_has_finished_replaces_the_old_pair(frontend):
    assert "offset 32 may be cut short" in run(*EXEC, "-c", RECORD_WRITERS).stdout
    for name, record in {"caught": b"older", "exit": b"older", "freed": b"new", "worker": b"new"}.items():
        with MXIndexedRecordIO(f"{name}.idx", f"{name}.rec", "r") as reader:
            assert list(map(reader.read_idx, reader.keys)) == [record] * len(record)
