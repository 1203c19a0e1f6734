"""Memory is flat, however long a program runs. `pytest -s` prints the growth."""

import pytest

from scripts import run

# Python's small objects are put on the C heap, where they are counted. Free blocks in a thread's cache of
# malloc would count as used.
EXACT_HEAP = {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}

# The warm-up fills the caches, and the engine's queue where the caller runs ahead of it.
# Where what those hold swings by tens of kB, more steps keep it from hiding a leak.
LOOPS = [
    ("module_steps", 100, 100_000),
    ("autograd_steps", 100, 100_000),
    ("cached_op_steps", 100, 100_000),
    ("changing_scalars", 4_200, 4_000),
    ("eager_shapes", 4_000, 4_000),
    ("cached_op_shapes", 4_000, 8_000),
    ("executor_shapes", 4_000, 4_000),
    ("predictor_shapes", 4_000, 4_000),
    ("switching_buckets", 100, 4_000),
    ("symbols_and_executors", 100, 4_000),
    ("iterators", 100, 4_000),
    ("threads", 100, 4_000),
    ("custom_operators", 4_000, 8_000),
]


@pytest.mark.parametrize(("loop", "warm_up", "count"), LOOPS)
def test_memory_is_flat(tmp_path, loop, warm_up, count):
    script = f"import long_runs; print(*long_runs.growth(long_runs.{loop}, {warm_up}, {count}))"
    heap, mappings = map(int, run(script, tmp_path, **EXACT_HEAP).split())
    print(f"{loop}: the heap grew by {heap} bytes, and the mappings by {mappings}")
    # One mapping lost in each step, or one block of at least 32 bytes, would exceed these.
    assert heap < 100_000
    assert mappings < 100


@pytest.mark.parametrize(
    "step",
    [
        "x = mx.nd.tanh(x + 1)",
        "total += (mx.nd.array(values) + total).sum()",
        "total = summed(mx.nd.array(values), total)",
    ],
)
def test_a_caller_that_never_reads_is_held_back(step):
    script = f"""
from blocking import alarm_once_asleep, block
from long_runs import heap_bytes

values = np.zeros(450_000, "float32")  # the heap counts a huge page twice, for its alignment
x, total = mx.nd.array(values), mx.nd.zeros(1)
summed = mx.nd.CachedOp(mx.sym.broadcast_add(mx.sym.var("x"), mx.sym.var("total")).sum())
{step}  # compiles, and starts the threads
mx.nd.waitall()
before = peak = heap_bytes()
# Everything queues up behind this, until the caller has to wait.
may_end = block(total)
signal.signal(signal.SIGALRM, lambda *_: may_end.set())
alarm_once_asleep()
x = x + total
for _ in range(500):
    {step}
    peak = max(peak, heap_bytes())
mx.nd.waitall()
print(max(peak - before, mx.runtime.memory_statistics().peak_bytes) >> 20)
"""
    megabytes = int(run(script, OMP_NUM_THREADS="1"))  # a caller would also sleep for its team
    print(f"{step}: the peak grew by {megabytes} MiB")
    assert megabytes < 300  # all steps together hold 900


@pytest.mark.parametrize("call", ["last.eval(x=x)[0]", "mx.nd.CachedOp(last)(x)"])
def test_a_loop_without_gradients_frees_its_earlier_steps(call):
    script = f"""
_, [last] = mx.sym.contrib.while_loop(lambda x: x.min() >= 0, lambda x: ([], [x + 1]), [mx.sym.var("x")], 500)
x = mx.nd.zeros(500_000)
print(int({call}.max().item()), mx.runtime.memory_statistics().peak_bytes >> 20)
"""
    steps, megabytes = map(int, run(script).split())
    assert steps == 500
    assert megabytes < 100  # all steps together hold 1,000
