"""Quantises a network in each way that `mxnet.contrib.quantization` has, or runs the files that it saved.

    python quantize.py make|load

Prints each way's error against float32, and the operators of its graph.
"""

import json
import sys
import warnings

import mxnet as mx
import numpy as np
from mxnet.contrib import quantization
from mxnet.gluon import nn


class Network(nn.HybridBlock):
    def __init__(self):
        super().__init__(prefix="")
        self.stem, self.body, self.head = (nn.HybridSequential() for _ in range(3))
        self.stem.add(nn.Conv2D(8, 3, prefix="first_"), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
        self.body.add(nn.Conv2D(8, 3, padding=1, use_bias=False), nn.BatchNorm())
        self.head.add(nn.GlobalAvgPool2D(), nn.Dense(32, activation="relu"), nn.Dense(4))

    def hybrid_forward(self, F, x):
        x = self.stem(x)
        return self.head(F.concat(x, F.relu(x + self.body(x))))


def drawn_network():
    net = Network()
    net.initialize()
    net.hybridize()
    net(DATA)
    for parameter in net.collect_params(".*(weight|bias|beta)").values():
        terms = np.prod(parameter.shape[1:]) if len(parameter.shape) > 1 else 25
        parameter.set_data(np.random.randn(*parameter.shape) / np.sqrt(terms))
    return net


def batches():
    return mx.io.NDArrayIter(DATA, batch_size=16)


def of_block(function, **options):
    block = function(NET, calib_data=batches(), **options)
    block.hybridize()
    block(DATA)
    block.export("block")
    return mx.model.load_checkpoint("block", 0)


def of_model(function, **options):
    return function(*FLOATS, calib_data=batches(), label_names=None, **options)


def step_by_step():
    graph, args, states = FLOATS
    quantized, _, _, collector = quantization.quantize_graph(graph, args, states, calib_mode="naive")
    executor = graph.bind(mx.cpu(), {**args, "data": DATA}, aux_states=states)
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()[0].wait_to_read()
    return quantization.calib_graph(quantized, args, states, collector, calib_mode="naive", logger=None)


WAYS = {
    "net": lambda: of_block(quantization.quantize_net, calib_mode="naive"),
    "net_measured": lambda: of_block(quantization.quantize_net, calib_mode="none"),
    "net_by_channel": lambda: of_block(
        quantization.quantize_net_v2, calib_mode="naive", quantize_granularity="channel-wise"
    ),
    "net_excluding": lambda: of_block(
        quantization.quantize_net,
        calib_mode="naive",
        exclude_layers_match=["first_"],
        exclude_operators=["FullyConnected"],
    ),
    "fused_entropy": lambda: of_model(
        quantization.quantize_model_mkldnn, quantized_dtype="auto", excluded_op_names=["FullyConnected"]
    ),
    "unfused": lambda: of_model(quantization.quantize_model, calib_mode="naive", quantized_dtype="uint8"),
    "unfused_step_by_step": step_by_step,
}


def run(graph, args, states):
    return graph.bind(mx.cpu(), {**args, "data": DATA}, aux_states=states).forward()[0].asnumpy()


def describe(graph, args, states):
    output, exact = run(graph, args, states), run(*mx.model.load_checkpoint("floats", 0))
    nodes = [node for node in json.loads(graph.tojson())["nodes"] if node["op"] != "null"]
    return {
        "error": float(np.linalg.norm(output - exact) / np.linalg.norm(exact)),
        "quantized": [node["op"] for node in nodes if node["name"].startswith("quantized_")],
        "measured": sum(
            node["op"].endswith(("quantize_v2", "requantize")) and "min_calib_range" not in node["attrs"]
            for node in nodes
        ),
    }


warnings.simplefilter("ignore")
np.random.seed(0)
DATA = mx.nd.array(np.random.uniform(-1, 1, (32, 3, 12, 12)))
if sys.argv[1] == "make":
    NET = drawn_network()
    NET.export("floats")
    FLOATS = mx.model.load_checkpoint("floats", 0)
    for way, make in WAYS.items():
        mx.model.save_checkpoint(way, 0, *make())
# MXNet's own unfused convolution refuses int8 data.
ways = [way for way in WAYS if sys.argv[1] == "make" or not way.startswith("unfused")]
print(json.dumps({way: describe(*mx.model.load_checkpoint(way, 0)) for way in ways}))
