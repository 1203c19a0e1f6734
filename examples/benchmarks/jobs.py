"""What is timed, against whom, and what libmx aims for.

To study one job's network, with this folder on PYTHONPATH:

    symbol, values = jobs.symbol_and_values("mobilenetv3")  # NumPy arrays by name: inputs, weights and states
    executor = jobs.bound("mobilenetv3")  # or bound to them for inference
    executor.forward()[0].wait_to_read()
    print(executor)
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import attention_networks
import mobile_networks
import networks
import numpy as np
from case import Case

import mx

ALL_PEERS = ("mxnet", "pytorch", "onnxruntime", "openvino")
TRAINERS = ("mxnet", "pytorch")


@dataclass(frozen=True)
class Job:
    name: str
    group: str
    #: The function of each library's module that sets the work up.
    work: str
    peers: tuple[str, ...]
    #: The least speed that libmx aims for, relative to the fastest peer's.
    target: float | None
    #: Makes the symbol, given the package.
    network: Callable | None = None
    inputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    #: The inputs that hold whole numbers, with the number that they stay below.
    index_limits: dict[str, int] = field(default_factory=dict)
    #: How far results may be from those of `reference`, as a share of their largest value.
    tolerance: float = 1e-4
    #: Runs too, to give the right results, but is no peer. Without one, the first peer gives them.
    reference: str | None = None
    #: Peers whose wrong results are shown, but do not fail the benchmark.
    excused: tuple[str, ...] = ()
    #: The most memory that libmx aims for, as a share of the leanest of these peers'.
    memory_target: tuple[float, tuple[str, ...]] | None = None
    precision: str = "float32"
    #: Results of which only the shape is checked, such as detections, whose order rounding decides.
    unstable_results: tuple[int, ...] = ()

    def case(self, folder: Path, threads: int) -> Case:
        graph, shapes = None, self.inputs
        if self.network:
            symbol = self.network(mx)
            arguments, _, states = symbol.infer_shape(**self.inputs)
            names = symbol.list_arguments() + symbol.list_auxiliary_states()
            graph, shapes = symbol.tojson(), dict(zip(names, arguments + states, strict=True))
        arrays = (list(self.inputs), shapes, self.index_limits)
        return Case(folder, self.work, threads, self.precision, graph, *arrays)


#: The geometric mean of its ratios that a group aims for.
GROUP_TARGETS = {"inference": 1.35, "architectures": 1.25, "bert": 1.15, "training": 2.4}
#: These run only when they are asked for.
EXTRA_GROUPS = ("published", "bfloat16")

_IMAGE_NETWORKS = {
    "resnet18": (partial(networks.resnet, depth=18), 1),
    "resnet50": (partial(networks.resnet, depth=50), 1),
    "mobilenetv2": (networks.mobilenet_v2, 1),
    "squeezenet": (networks.squeezenet, 1),
    "densenet121": (networks.densenet, 1),
    "resnet50-batch16": (partial(networks.resnet, depth=50), 16),
}
_IMAGE_MODELS = {
    name: {"network": network, "inputs": {"data": (batch, 3, 224, 224)}}
    for name, (network, batch) in _IMAGE_NETWORKS.items()
}
#: Networks unlike those above, each with the side of its image.
_ARCHITECTURES = {
    "mobilenetv1": (mobile_networks.mobilenet_v1, 224),
    "mobilenetv3": (mobile_networks.mobilenet_v3, 224),
    "resnext50": (partial(networks.resnet, depth=50, groups=32), 224),
    "efficientnet-b0": (mobile_networks.efficientnet, 224),
    "shufflenetv2": (mobile_networks.shufflenet_v2, 224),
    "convnext-t": (networks.convnext, 224),
    "unet": (networks.unet, 256),
    "vit-s": (attention_networks.vit, 224),
}


def _bert(steps):
    limits = {"words": 30522, "segments": 2, "positions": 512}
    inputs = dict.fromkeys(limits, (steps, 1))
    return {"network": attention_networks.bert, "inputs": inputs, "index_limits": limits}


def _inference(name, group, target, model):
    peers = ("mxnet",) if group == "architectures" else ALL_PEERS  # the converters lack their layers
    return Job(name, group, "inference", peers, target, memory_target=(1, ("mxnet",)), **model)


def resnet_job(depth: int, batch: int) -> Job:
    model = {"network": partial(networks.resnet, depth=depth), "inputs": {"data": (batch, 3, 224, 224)}}
    return _inference(f"resnet{depth}-batch{batch}", "chosen", None, model)


def _training(name, group, network, shape, labels, classes):
    def with_loss(mx):
        return mx.sym.SoftmaxOutput(network(mx), mx.sym.var("label"), normalization="batch")

    model = (with_loss, {"data": shape, "label": (labels,)}, {"label": classes})
    # What is compared is how the outputs move, and rounding flips some ReLUs in a deep network.
    return Job(name, group, "training", TRAINERS, 1, *model, tolerance=0.05, memory_target=(0.75, TRAINERS))


def _eager_convolution(name, batch, channels, side, filters, size):
    shapes = {"data": (batch, channels, side, side), "weight": (filters, channels, size, size)}
    return Job(f"eager-{name}", "eager", "convolution", ("mxnet",), 1, inputs=shapes | {"bias": (filters,)})


def _plugin(name, work, size):
    # A plugin's call may cost 1.2 times that of the built-in operator.
    inputs = {"lhs": (size,), "rhs": (size,)}
    return Job(f"plugin-{name}", "plugin", work, ("libmx-builtin",), 0.834, inputs=inputs)


def _bfloat16(name, model):
    settings = {"tolerance": 0.1, "reference": "libmx-float32", "precision": "bfloat16"}
    return Job(f"{name}-bfloat16", "bfloat16", "inference", ("openvino",), None, **model, **settings)


def _published(folder, model):
    with np.load(folder / model["name"] / "expected.npz") as expected:
        outputs = range(sum(key.startswith("shape") for key in expected))
        unstable = tuple(index for index in outputs if f"sample{index}" not in expected)
    inputs = {name: tuple(shape) for name, shape in model["inputs"].items()}
    return Job(
        f"published-{model['name']}",
        "published",
        "inference",
        ("mxnet",),
        None,
        lambda mx: mx.sym.load(folder / model["name"] / model["symbol"]),
        inputs,
        dict.fromkeys(inputs, 2) if "Embedding" in model["operators"] else {},
        tolerance=1e-3,
        unstable_results=unstable,
        reference="mxnet-unfused",
        excused=("mxnet",),  # its fusion gets many of these graphs wrong
    )


def all_jobs() -> list[Job]:
    images, vectors = (16, 3, 224, 224), {"lhs": (16,), "rhs": (16,)}
    jobs = [
        *(_inference(name, "inference", 1, model) for name, model in _IMAGE_MODELS.items()),
        *(
            _inference(name, "architectures", 1, {"network": network, "inputs": {"data": (1, 3, side, side)}})
            for name, (network, side) in _ARCHITECTURES.items()
        ),
        *(_inference(f"bert-{steps}", "bert", 1, _bert(steps)) for steps in (16, 128, 512)),
        _training("train-resnet18", "training", partial(networks.resnet, depth=18), images, 16, 1000),
        _training("train-mobilenetv2", "training", networks.mobilenet_v2, images, 16, 1000),
        _training("train-lenet", "training", networks.lenet, (64, 1, 28, 28), 64, 10),
        _training("train-mlp", "training", networks.mlp, (64, 784), 64, 10),
        _training("train-lstm", "sequences", partial(networks.lstm, batch=32), (35, 32, 512), 35 * 32, 10),
        Job("add", "overhead", "add", ("mxnet",), 4, inputs=vectors),
        Job("record", "overhead", "record", ("mxnet",), 4, inputs=vectors),
        Job("add-from-c", "overhead", "add_from_c", ("pytorch",), 1, inputs=vectors),
        Job("import", "overhead", "import", ("numpy",), 0.5),
        _plugin("add", "plugin_add", 16),
        _plugin("add-large", "plugin_add", 1 << 18),
        _plugin("sqrt-gradient", "plugin_sqrt_gradient", 16),
        _plugin("sqrt-gradient-large", "plugin_sqrt_gradient", 1 << 18),
        _eager_convolution("3x3", 1, 64, 56, 64, 3),
        _eager_convolution("1x1", 1, 256, 56, 64, 1),
        _eager_convolution("3x3-deep", 1, 512, 7, 512, 3),
        _eager_convolution("3x3-batch16", 16, 128, 28, 128, 3),
        *(_bfloat16(name, model) for name, model in (_IMAGE_MODELS | {"bert": _bert(128)}).items()),
    ]
    if folder := os.environ.get("MX_TEST_MODELS"):
        manifest = json.loads(Path(folder, "manifest.json").read_text())
        jobs += [_published(Path(folder), model) for model in manifest if "symbol" in model]
    return jobs


def symbol_and_values(name: str) -> tuple[mx.sym.Symbol, dict[str, np.ndarray]]:
    """A job's network, and the values that every library gets for its inputs, weights and states."""
    case = {job.name: job for job in all_jobs() if job.network}[name].case(Path(), threads=1)
    return mx.sym.load_json(case.graph), {array: case.values(array) for array in case.shapes}


def bound(name: str):
    symbol, values = symbol_and_values(name)
    arguments, states = (
        {array: mx.nd.array(values[array]) for array in names}
        for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    return symbol.bind(mx.cpu(), arguments, None, "null", states)
