"""libmx lives inside other people's processes, which exit and fork when they like."""

import json

import pytest

import mx
from mx._abi import LIBRARY_PATH
from scripts import run

QUEUE_WORK = """
def queue_work():
    convolve(1).wait_to_read()
    for filters in range(2, 30):
        convolve(filters)
"""

JOBS = """
np.savetxt("rows.csv", np.ones((64, 2)), delimiter=",")

def new_iterator():
    return mx.io.CSVIter(data_csv="rows.csv", data_shape=(2,), batch_size=2)

def new_store():
    store = mx.kv.create()
    store.init(0, mx.nd.zeros(2))
    store.set_optimizer(mx.optimizer.SGD())
    return store

store = new_store()

def update():
    store.push(0, mx.nd.ones(2))

def monitor():
    executor = mx.sym.relu(mx.sym.var("x")).simple_bind(mx.cpu(), x=(2,))
    executor.set_monitor_callback(lambda name, value: value.asnumpy())
    executor.forward()

def prefetch():
    assert next(mx.io.PrefetchingIter(new_iterator())).data[0].shape == (2, 2)

def invert():
    assert mx.nd.linalg.inverse(mx.nd.array(2 * np.eye(100), dtype="float64")).max().asscalar() == 0.5

def borrow():
    (mx.nd.from_numpy(np.ones(4)) + 1).asnumpy()
    mx.nd.waitall()

JOBS = [differentiate, update, monitor, prefetch, invert, borrow, lambda: convolve(2).wait_to_read()]

def keep_working(jobs):
    def repeat(job, has_started):
        while True:
            has_started.set()
            job()

    for job in jobs:
        has_started = threading.Event()
        threading.Thread(target=repeat, args=(job, has_started), daemon=True).start()
        has_started.wait()
"""


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("queue_work()", 0),
        ("threading.Thread(target=queue_work).start()", 0),
        ("queue_work(); sys.exit(3)", 3),
        ("queue_work(); raise ValueError", 1),
        ("import atexit; atexit.register(queue_work)", 0),
    ],
)
def test_exiting_with_work_queued(script, status):
    assert run(QUEUE_WORK + script, status=status) == ""


def test_exiting_with_live_objects_and_a_running_profiler(tmp_path):
    script = """
mx.profiler.set_state("run")
batches = new_iterator()
next(batches)
x = mx.nd.ones(3)
x.attach_grad()
with mx.autograd.record():
    awaits_backward = mx.nd.Custom(x, op_type="double")
convolve(8)
"""
    run(JOBS + script, tmp_path)
    assert "Convolution" in str(json.loads((tmp_path / "profile.json").read_text()))


@pytest.mark.parametrize("jobs", ["[differentiate]", "[update]", "[monitor]", "[invert]", "JOBS"])
def test_exiting_while_daemon_threads_compute(tmp_path, jobs):
    run(JOBS + f"keep_working({jobs} * 3)", tmp_path)


def test_a_forked_child_computes():
    script = """
queue_work()
if os.fork() == 0:
    print(convolve(4).max().asscalar(), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
print(convolve(4).min().asscalar())
"""
    assert run(QUEUE_WORK + script).split() == ["288.0", "288.0"]


def test_forking_while_other_threads_are_in_callbacks(tmp_path):
    script = """
def fork_often():
    for _ in range(8):
        if (child := os.fork()) == 0:
            signal.alarm(120)
            for job in JOBS:
                job()
            os.write(1, b".")
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

for job in JOBS:  # Python's own import locks do not survive a fork
    job()
keep_working(JOBS)
other = threading.Thread(target=fork_often)
other.start()
fork_often()
other.join()
"""
    assert run(JOBS + script, tmp_path) == "." * 16


def test_the_library_s_threads_leave_signals_to_the_program(tmp_path):
    script = """
before = set(os.listdir("/proc/self/task"))
batches = new_iterator()
next(batches), invert(), convolve(64).wait_to_read(), (mx.nd.ones(2_000_000) + 1).wait_to_read()
for thread in set(os.listdir("/proc/self/task")) - before:
    status = dict(line.split(":", 1) for line in open(f"/proc/self/task/{thread}/status"))
    print(int(status["SigBlk"], 16) >> (signal.SIGINT - 1) & 1)
"""
    blocks = run(JOBS + script, tmp_path, OMP_NUM_THREADS="2").split()
    assert len(blocks) >= 3
    assert set(blocks) == {"1"}


def test_a_thread_that_cannot_start_is_an_error(tmp_path):
    script = """
import ctypes
libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)

def set_stack_size(size):
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(size))
    assert libc.pthread_setattr_default_np(attributes) == 0

needs_threads = [
    lambda: mx.nd.ones(4_000_000).wait_to_read(),  # the engine's
    lambda: mx.nd.ones(200_000).wait_to_read(),  # the team's
    lambda: next(new_iterator()),
]
set_stack_size(1 << 60)
for job in needs_threads:
    try:
        job()
    except mx.MXNetError as error:
        print("cannot start a thread" in str(error))
set_stack_size(8 << 20)
for job in needs_threads:
    job()
"""
    assert run(JOBS + script, tmp_path, OMP_NUM_THREADS="2").split() == ["True"] * 3


def test_closing_the_library_with_work_queued_and_opening_it_again():
    script = f"""
import _ctypes, ctypes
from ctypes import byref, c_char_p, c_int, c_void_p

for _ in range(3):
    library = ctypes.CDLL({str(LIBRARY_PATH)!r})
    op, outputs = c_void_p(), ctypes.POINTER(c_void_p)()
    settings = 1, byref(c_char_p(b"shape")), byref(c_char_p(b"(4000000,)"))
    assert library.NNGetOpHandle(b"_random_normal", byref(op)) == 0
    assert library.MXImperativeInvoke(op, 0, None, byref(c_int()), byref(outputs), *settings) == 0
    assert library.MXNDArrayFree(c_void_p(outputs[0])) == 0
    _ctypes.dlclose(library._handle)
"""
    run(script, prelude="")


def test_a_late_failure_names_the_operator_that_was_called():
    with pytest.raises(mx.MXNetError, match=r"^gather_nd: .*out of range"):
        mx.nd.gather_nd(mx.nd.ones((2, 2)), mx.nd.array([[5], [0]])).wait_to_read()


def test_openblas_starts_no_threads():
    """A child that is forked while it loads would wait for them at exit."""
    script = """
matrix = mx.nd.array([[4]])
threads, cores = os.listdir("/proc/self/task"), os.sched_getaffinity(0)
assert "libmx_openblas" not in open("/proc/self/maps").read()
assert mx.nd.linalg.potrf(matrix).item() == 2
assert os.listdir("/proc/self/task") == threads
assert os.sched_getaffinity(0) == cores
"""
    run(script, MXNET_ENGINE_TYPE="NaiveEngine", OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
