"""Runs commands, and Python programs in processes of their own, for what a process can do only once."""

import contextlib
import os
import subprocess
import sys
import threading

PRELUDE = """
import os, signal, sys, threading
import numpy as np
import mx

def convolve(filters):
    weight = mx.nd.ones((filters, 32, 3, 3))
    images = mx.nd.ones((4, 32, 40, 40))
    return mx.nd.Convolution(images, weight, kernel=(3, 3), num_filter=filters, no_bias=True)

class Double(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0].asnumpy() * 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * 2)

@mx.operator.register("double")
class DoubleProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Double()

def differentiate(function=lambda x: mx.nd.Custom(x, op_type="double")):
    x = mx.nd.ones(3)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward()
    assert x.grad.asnumpy().tolist() == [2, 2, 2]
"""


def environment_with(**variables):
    """For a child that can import what this process can."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables


def output_of(*command, folder=None, pass_fds=(), **variables):
    """What a command that must succeed prints. `variables` are added to its environment."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        pass_fds=pass_fds,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout.strip()


def start(script, folder=None, prelude=PRELUDE, **variables):
    return subprocess.Popen(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", prelude + script],
        cwd=folder,
        env=environment_with(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """What it has printed. If it is to succeed, it must not complain either."""
    with process:
        try:
            output, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == status, errors
    assert status != 0 or not errors, errors
    return output


def run(script, folder=None, status=0, **settings):
    return finish(start(script, folder, **settings), status)


@contextlib.contextmanager
def piped(content):
    """The path of a pipe that gives `content`."""

    def write():
        with contextlib.suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(content)

    reading, writing = os.pipe()
    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
        writer.join()
