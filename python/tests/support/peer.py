"""Runs a function on MXNet 1.9.1, which lives in a Python environment of its own.

The function takes the package as its first argument, so the same one can run on `mx`. It is sent as
source text: it may use `np`, and nothing else from its module.
"""

import inspect
import io
import os
import pickle
import subprocess
import sys
import textwrap
import traceback

import numpy as np


class PeerError(Exception):
    """The function raised on MXNet, or MXNet crashed."""


# NumPy 1 cannot read the pickles of NumPy 2.
class _Pickler(pickle.Pickler):
    def persistent_id(self, value):
        if isinstance(value, (np.ndarray, np.generic)):
            return value.dtype.str, value.shape, value.tobytes(), isinstance(value, np.generic)
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, saved):
        dtype, shape, data, is_scalar = saved
        array = np.frombuffer(data, dtype).reshape(shape).copy()
        return array[()] if is_scalar else array


def _send(value, stream):
    message = io.BytesIO()
    _Pickler(message, protocol=4).dump(value)
    stream.write(message.getvalue())
    stream.flush()


class Peer:
    def __init__(self, python):
        self._python = python
        self._process = None

    def __call__(self, function, *arguments):
        if self._process is None:
            # MXNet's fusion changes results.
            environment = {**os.environ, "MXNET_SUBGRAPH_BACKEND": "NONE", "OMP_NUM_THREADS": "1"}
            command = [self._python, __file__]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
        source = textwrap.dedent(inspect.getsource(function))
        _send((source, function.__name__, arguments), self._process.stdin)
        try:
            succeeded, result = _Unpickler(self._process.stdout).load()
        except EOFError:
            self.close()
            raise PeerError("MXNet crashed") from None
        if not succeeded:
            raise PeerError(result)
        return result

    def close(self):
        if self._process is not None:
            self._process.communicate()
            self._process = None


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever MXNet prints must not mix with the replies
    import mxnet

    while sys.stdin.buffer.peek(1):
        source, name, arguments = _Unpickler(sys.stdin.buffer).load()
        try:
            scope = {"np": np}
            exec(source, scope)
            _send((True, scope[name](mxnet, *arguments)), replies)
        except Exception:
            _send((False, traceback.format_exc()), replies)


if __name__ == "__main__":
    _serve()
