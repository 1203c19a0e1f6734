"""For tests of the `mx` command, which run it in this process."""

import json
import shlex

import numpy as np

import mx
from mx.cli import main


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def call(self, line):
        """The status, stdout and stderr."""
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *self.capsys.readouterr()

    def text(self, line):
        status, out, err = self.call(line)
        assert (status, err) == (0, "")
        return out

    def json(self, line):
        return json.loads(self.text(f"{line} --json"))

    def error(self, line):
        status, _, err = self.call(line)
        assert status != 0
        assert err.startswith("mx: ")
        assert err.count("\n") == 1
        return err


def classifier():
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    net = mx.sym.BatchNorm(net, name="norm")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=3, name="dense"), name="softmax")


def save_model(prefix, symbol=None, epoch=0, type_dict=None, **shapes):
    """With random parameters. Returns an executor that holds them."""
    symbol, shapes = classifier() if symbol is None else symbol, shapes or {"data": (1, 3, 6, 8)}
    executor, random = symbol.simple_bind(type_dict=type_dict, **shapes), np.random.default_rng(epoch)
    arguments = {
        name: array for name, array in executor.arg_dict.items() if name not in shapes and "label" not in name
    }
    for array in arguments.values():
        array[:] = random.normal(0, 0.1, array.shape)
    for array in executor.aux_arrays:
        array[:] = random.uniform(1, 2, array.shape)
    mx.model.save_checkpoint(prefix, epoch, symbol, arguments, executor.aux_dict)
    return executor
