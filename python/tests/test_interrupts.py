"""Ctrl-C raises KeyboardInterrupt wherever it lands, and the library is usable afterwards."""

import pytest

from pictures import encoded, picture, write_records
from scripts import run

# A timer's signal arrives at any instruction; one from a thread would wait for the interpreter's lock.
CTRL_C = """
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, signal.default_int_handler)

def interrupt(job, seconds=0.01):
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        job()
    except KeyboardInterrupt:
        return
    raise AssertionError("the interrupt was lost")
"""

LOOPS = """
def is_pending():
    return signal.getitimer(signal.ITIMER_REAL)[0] > 0

def repeat(step):
    while is_pending():
        step()
    step()

data = mx.sym.var("data")
net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(data, num_hidden=2), name="softmax")
module = mx.mod.Module(net)
batches = mx.io.NDArrayIter(np.eye(2)[[0, 1] * 8], np.array([0, 1] * 8), batch_size=4)
cached_op = mx.nd.CachedOp(data * 2)
store = mx.kv.create()
store.init(0, mx.nd.zeros(2))
store.set_optimizer(mx.optimizer.SGD())

def fit():
    batches.reset()
    module.fit(batches, num_epoch=1, optimizer_params={"learning_rate": 0.5})

steps = {
    "fit": fit,
    "eager": lambda: [mx.nd.ones(2) for _ in range(10)],
    "autograd": lambda: differentiate(lambda x: x + x),
    "cached_op": lambda: differentiate(cached_op),
    "custom": differentiate,
    "updater": lambda: store.push(0, mx.nd.ones(2)),
}
"""

BLOCKED_ARRAY = """
import ctypes
from mx._abi import c_array, handles, lib

has_started, may_end = threading.Event(), threading.Event()
block = ctypes.CFUNCTYPE(None)(lambda: has_started.set() or may_end.wait())
x, cpu = mx.nd.zeros(2), c_array(ctypes.c_int, [1, 0])
lib.MXEnginePushSyncND(block, None, None, cpu, None, 0, handles([x]), 1, None, 0, None)
has_started.wait()
x += 1
"""


@pytest.mark.parametrize("loop", ["fit", "eager", "autograd", "cached_op", "custom", "updater"])
def test_no_interrupt_of_a_loop_is_lost(loop):
    script = f"""
import logging
logging.disable()
step = steps[{loop!r}]
step()
for attempt in range(200):
    interrupt(lambda: repeat(step), 0.0005 + attempt * 0.00001)
    assert not mx.autograd.is_recording()
    step()
"""
    run(CTRL_C + LOOPS + script)


def test_waits_for_queued_work_end_and_the_work_goes_on(tmp_path):
    script = """
def fill_queue():
    while True:
        x + 1

interrupt(x.wait_to_read)
interrupt(x.asnumpy)
interrupt(mx.nd.waitall)
interrupt(lambda: mx.nd.save("x.params", [x]))
interrupt(lambda: mx.nd.Custom(x, op_type="double"))
interrupt(fill_queue, 0.5)
may_end.set()
print(x.asnumpy(), os.listdir())
"""
    assert run(CTRL_C + BLOCKED_ARRAY + script, tmp_path) == "[1. 1.] []\n"


def test_a_handler_may_use_the_awaited_array_and_its_exception_comes_through():
    script = """
def handle(*_):
    may_end.set()
    raise TimeoutError(x.asnumpy())

signal.signal(signal.SIGALRM, handle)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    x.wait_to_read()
except TimeoutError as error:
    print(error)
"""
    assert run(BLOCKED_ARRAY + script) == "[1. 1.]\n"


def test_a_wait_for_a_batch_ends(tmp_path):
    write_records(tmp_path / "a.rec", [encoded(picture(8, 8))] * 100)
    script = """
def read(**settings):
    shared = {"path_imgrec": "a.rec", "data_shape": (3, 1, 1), "preprocess_threads": 1, "prefetch_buffer": 1}
    return mx.io.ImageRecordIter(**shared, **settings).next()

# Scaling all these images would outlast the test.
interrupt(lambda: read(batch_size=200_000, resize=1000, max_rotate_angle=10), 0.3)
print(read(batch_size=2).data[0].shape)
"""
    assert run(CTRL_C + script, tmp_path) == "(2, 3, 1, 1)\n"
