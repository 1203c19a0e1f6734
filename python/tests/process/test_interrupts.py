"""Ctrl-C raises KeyboardInterrupt wherever it lands, and the library is usable afterwards."""

import pytest

from pictures import encoded, picture, write_records
from scripts import run

# A signal from a timer or a process arrives at any instruction; a thread would need the interpreter's lock.
CTRL_C = """
from blocking import alarm_once_asleep

has_fired = False

def fire(*_):
    global has_fired
    has_fired = True
    raise KeyboardInterrupt

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, fire)

def after(seconds):
    return lambda: signal.setitimer(signal.ITIMER_REAL, seconds)

def interrupt(job, arrange_signal=alarm_once_asleep):
    global has_fired
    has_fired = False
    try:
        arrange_signal()
        job()
    except KeyboardInterrupt:
        return
    raise AssertionError("the interrupt was lost")
"""

LOOPS = """
# The timer cannot be asked: it reads zero for a while before its signal arrives.
def repeat(step):
    while not has_fired:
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
monitored = mx.sym.relu(data).simple_bind(mx.cpu(), data=(2,))
monitored.set_monitor_callback(lambda name, value: value.asnumpy())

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
    "monitor": monitored.forward,
    "dlpack": lambda: np.from_dlpack(mx.nd.from_numpy(np.ones(4))),
}
"""

# A signal seldom hits a given line, so a tracer stands in for it.
EVERY_LINE = """
def place_of(frame):
    return (frame.f_code, frame.f_lineno, *place_of(frame.f_back)) if frame.f_code.co_name != "traced" else ()

def traced(step, on_line):
    def trace(frame, event, _):
        if event == "line":
            on_line(place_of(frame))
        return trace

    sys.settrace(trace)
    try:
        step()
    finally:
        sys.settrace(None)

def interrupt_at(step, target):
    global has_fired
    has_fired = False
    try:
        traced(step, lambda place: place == target and fire())
        step()
    except KeyboardInterrupt:
        return True
    assert not has_fired, f"the interrupt was lost at {target}"
    return False
"""

BLOCKED_ARRAY = """
from blocking import block

x = mx.nd.zeros(2)
may_end = block(x)
x += 1
"""


each_loop = pytest.mark.parametrize(
    "loop", ["fit", "eager", "autograd", "cached_op", "custom", "updater", "monitor", "dlpack"]
)


@each_loop
def test_no_interrupt_of_a_loop_is_lost(loop):
    script = f"""
import logging
logging.disable()
step = steps[{loop!r}]
step()
for attempt in range(200):
    interrupt(lambda: repeat(step), after(0.0005 + attempt * 0.00001))
    assert not mx.autograd.is_recording()
    step()
"""
    run(CTRL_C + LOOPS + script)


@each_loop
def test_no_line_of_a_loop_loses_an_interrupt(loop):
    script = f"""
import logging
logging.disable()
step, places = steps[{loop!r}], []
step()
traced(step, places.append)
print(sum(interrupt_at(step, place) for place in dict.fromkeys(places)))
"""
    assert int(run(CTRL_C + LOOPS + EVERY_LINE + script)) > 20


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
interrupt(fill_queue)
may_end.set()
print(x.asnumpy(), os.listdir())
"""
    assert run(CTRL_C + BLOCKED_ARRAY + script, tmp_path) == "[1. 1.] []\n"


def test_the_compilation_of_a_large_graph_ends():
    script = """
chain = mx.sym.var("x")
for _ in range(100_000):
    chain = mx.sym.negative(chain)
function, x, y = mx.nd.CachedOp(chain), mx.nd.ones(1), mx.nd.zeros(1)
interrupt(lambda: function(x, out=y), after(0.01))
print(y.asnumpy(), function(x).asnumpy())
"""
    assert run(CTRL_C + script) == "[0.] [1.]\n"


def test_a_handler_may_use_the_awaited_array_and_its_exception_comes_through():
    script = """
def handle(*_):
    may_end.set()
    raise TimeoutError(x.asnumpy())

signal.signal(signal.SIGALRM, handle)
try:
    alarm_once_asleep()
    x.wait_to_read()
except TimeoutError as error:
    print(error)
"""
    assert run(CTRL_C + BLOCKED_ARRAY + script) == "[1. 1.]\n"


def test_a_wait_for_a_batch_ends(tmp_path):
    write_records(tmp_path / "a.rec", [encoded(picture(8, 8))] * 100)
    script = """
def read(**settings):
    shared = {"path_imgrec": "a.rec", "data_shape": (3, 1, 1), "preprocess_threads": 1, "prefetch_buffer": 1}
    return mx.io.ImageRecordIter(**shared, **settings).next()

# Scaling all these images would outlast the test.
interrupt(lambda: read(batch_size=200_000, resize=1000, max_rotate_angle=10))
print(read(batch_size=2).data[0].shape)
"""
    assert run(CTRL_C + script, tmp_path) == "(2, 3, 1, 1)\n"
