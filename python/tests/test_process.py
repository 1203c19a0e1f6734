"""libmx lives inside other people's processes, which exit and fork when they like."""

import subprocess
import sys

import pytest

import mx

CONVOLVE = """
import os, threading, mx

def convolve(filters):
    weight = mx.nd.ones((filters, 32, 3, 3))
    images = mx.nd.ones((4, 32, 40, 40))
    return mx.nd.Convolution(images, weight, kernel=(3, 3), num_filter=filters, no_bias=True)

def queue_work():
    convolve(1).wait_to_read()
    for filters in range(2, 30):
        convolve(filters)
"""


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", CONVOLVE + script], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("script", ["queue_work()", "threading.Thread(target=queue_work).start()"])
def test_exiting_with_work_queued(script):
    assert run(script) == ""


def test_a_forked_child_computes():
    script = """
queue_work()
if os.fork() == 0:
    print(convolve(4).max().asscalar(), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
print(convolve(4).min().asscalar())
"""
    assert run(script).split() == ["288.0", "288.0"]


def test_a_late_failure_names_the_operator_that_was_called():
    with pytest.raises(mx.MXNetError, match=r"^gather_nd: .*out of range"):
        mx.nd.gather_nd(mx.nd.ones((2, 2)), mx.nd.array([[5], [0]])).wait_to_read()
