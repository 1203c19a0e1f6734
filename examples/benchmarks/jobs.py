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
import onnx_models
from case import Case

import mx

#: PyTorch with torch.compile, which is a peer of its own so that the compiler's memory is not PyTorch's.
COMPILED = "pytorch-compiled"
TRAINERS = ("mxnet", "pytorch", COMPILED)
ALL_PEERS = (*TRAINERS, "onnxruntime", "openvino", "ncnn")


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
    #: Scales the weights of a network in which the input would otherwise fade, and leave nothing to check.
    gain: float = 1
    #: Takes the place of the number of threads that was asked for.
    threads: int | None = None
    #: Gives the path of an ONNX file, which all run in the place of `network`.
    onnx_file: Callable[[], Path] | None = None
    #: Why the peers that are not among `peers` are left out.
    why_no_others: str = "its target does not concern them"

    def case(self, folder: Path, threads: int) -> Case:
        arrays = (list(self.inputs), self.inputs, self.index_limits)
        case = Case(folder, self.work, threads, self.precision, None, *arrays, gain=self.gain)
        if self.onnx_file:
            (folder / "standard.onnx").symlink_to(self.onnx_file())
        if self.network:
            symbol = self.network(mx)
            internals = symbol.get_internals()
            arguments, outputs, states = internals.infer_shape(**self.inputs)
            names = internals.list_arguments() + internals.list_auxiliary_states()
            case.graph, case.shapes = symbol.tojson(), dict(zip(names, arguments + states, strict=True))
            for index, shape in enumerate(outputs):
                case.output_shapes.setdefault(internals[index].name, shape)
        return case


#: The geometric mean of its ratios that a group aims for.
GROUP_TARGETS = {
    "inference": 1.35,
    "architectures": 1.25,
    "bert": 1.15,
    "training": 2.4,
    "sequences": 1.5,
    "onnx": 1.15,
    "int8": 1.1,
}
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
_IMAGE = {"inputs": {"data": (1, 3, 224, 224)}}
#: Networks unlike those above.
_ARCHITECTURES = {
    "mobilenetv1": _IMAGE | {"network": mobile_networks.mobilenet_v1},
    "mobilenetv3": _IMAGE | {"network": mobile_networks.mobilenet_v3},
    "resnext50": _IMAGE | {"network": partial(networks.resnet, depth=50, groups=32)},
    "efficientnet-b0": _IMAGE | {"network": mobile_networks.efficientnet, "gain": 1.3},
    "shufflenetv2": _IMAGE | {"network": mobile_networks.shufflenet_v2},
    "convnext-t": _IMAGE | {"network": networks.convnext},
    "unet": {"network": networks.unet, "inputs": {"data": (1, 3, 256, 256)}},
    "vit-s": _IMAGE | {"network": attention_networks.vit},
}
#: Published networks that join them, for faces and number plates. Each names the outputs to stop at, if any:
#: the peers have no counterpart of MXNet's operators that decode and suppress boxes.
PUBLISHED_ARCHITECTURES = {
    "mtcnn-det1": (),
    "mtcnn-det2": (),
    "lffd-face-v1": (),
    "lffd-plate-small": (),
    "mobileface-id-v3": (),
    "mobilefacedet": [f"yolov30_yolooutputv3{scale}_conv0_fwd_output" for scale in range(3)],
}


def _bert(steps):
    limits = {"words": 30522, "segments": 2, "positions": 512}
    inputs = dict.fromkeys(limits, (steps, 1))
    return {"network": attention_networks.bert, "inputs": inputs, "index_limits": limits}


def _inference(name, group, target, model):
    return Job(name, group, "inference", ALL_PEERS, target, memory_target=(1, ("mxnet",)), **model)


def resnet_job(depth: int, batch: int) -> Job:
    model = {"network": partial(networks.resnet, depth=depth), "inputs": {"data": (batch, 3, 224, 224)}}
    return _inference(f"resnet{depth}-batch{batch}", "chosen", None, model)


def _training(name, group, network, shape, labels, classes, reads_indices=False):
    def with_loss(mx):
        return mx.sym.SoftmaxOutput(network(mx), mx.sym.var("label"), normalization="batch")

    limits = dict.fromkeys(["label", "data"] if reads_indices else ["label"], classes)
    model = (with_loss, {"data": shape, "label": (labels,)}, limits)
    # What is compared is how the outputs move, and rounding flips some ReLUs in a deep network.
    settings = {"tolerance": 0.05, "memory_target": (0.75, TRAINERS), "why_no_others": "they do not train"}
    return Job(name, group, "training", TRAINERS, 1, *model, **settings)


def _attention(name, work):
    model = (attention_networks.attention, dict.fromkeys(("query", "key", "value"), (12, 4096, 64)))
    return Job(name, "attention", work, ("pytorch",), 1, *model, memory_target=(1, ("pytorch",)))


def _minilm(tokens):
    limits = {"input_ids": 30522, "attention_mask": 2, "token_type_ids": 2}
    return {
        "onnx_file": onnx_models.minilm,
        "inputs": dict.fromkeys(limits, (1, tokens)),
        "index_limits": limits,
    }


_ONNX_MODELS = {f"minilm-{tokens}": _minilm(tokens) for tokens in (16, 128, 512)} | {
    # On noise, it finds no text, and its probabilities are the far tail of a sigmoid.
    "ocr-detect": {
        "onnx_file": partial(onnx_models.paddle_ocr, "det"),
        "inputs": {"x": (1, 3, 640, 640)},
        "tolerance": 0.01,
    },
    "ocr-read": {"onnx_file": partial(onnx_models.paddle_ocr, "rec"), "inputs": {"x": (1, 3, 48, 320)}},
}


def _onnx_jobs():
    for name, model in _ONNX_MODELS.items():
        yield Job(
            name,
            "onnx",
            "inference",
            ("onnxruntime", "openvino"),
            0.95,
            why_no_others="they read no ONNX",
            **model,
        )
    for name, model in _ONNX_MODELS.items():
        yield Job(f"first-{name}", "first-call", "first_call", ("onnxruntime",), 1, **model)


def _int8_jobs():
    models = {
        name: {"network": _IMAGE_NETWORKS[name][0], "inputs": {"data": (1, 3, 224, 224)}}
        for name in ("resnet50", "mobilenetv2", "squeezenet")
    }
    models["minilm-128"] = _minilm(128) | {"onnx_file": partial(onnx_models.minilm, "model_quantized")}
    peers = ("onnxruntime", "openvino")
    # The peers' sums saturate on AVX2. Unfused, they are made in float32, and only roundings fall otherwise.
    checks = {"reference": "onnxruntime-unfused", "excused": peers, "tolerance": 0.05}
    for name, model in models.items():
        settings = {"precision": "int8", "why_no_others": "they read no ONNX", **checks, **model}
        yield Job(f"int8-{name}", "int8", "inference", peers, 0.9, **settings)


def _product(side):
    # Its peer does as many multiply-adds on registers alone, so the ratio is the share of the core's peak.
    settings = {"inputs": dict.fromkeys(("lhs", "rhs"), (side, side)), "reference": "numpy", "threads": 1}
    return Job(f"product-{side}", "product", "product", ("peak",), 0.93, **settings)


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
        why_no_others="the converters lack some operators of these models",
    )


def _published_architecture(folder, model):
    def network(mx):
        symbol = mx.sym.load(folder / model["name"] / model["symbol"])
        ends = [symbol.get_internals()[name] for name in PUBLISHED_ARCHITECTURES[model["name"]]]
        return mx.sym.Group(ends) if ends else symbol

    inputs = {name: tuple(shape) for name, shape in model["inputs"].items()}
    checks = {"reference": "mxnet-unfused", "excused": ("mxnet",)}
    return _inference(model["name"], "architectures", 1, {"network": network, "inputs": inputs} | checks)


def all_jobs() -> list[Job]:
    images, vectors = (16, 3, 224, 224), {"lhs": (16,), "rhs": (16,)}
    transformer = partial(attention_networks.small_transformer, steps=128, words=1000)
    folder, models = os.environ.get("MX_TEST_MODELS"), []
    if folder:
        folder, models = Path(folder), json.loads(Path(folder, "manifest.json").read_text())
    return [
        *(_inference(name, "inference", 1, model) for name, model in _IMAGE_MODELS.items()),
        *(_inference(name, "architectures", 1, model) for name, model in _ARCHITECTURES.items()),
        *(
            _published_architecture(folder, model)
            for model in models
            if model["name"] in PUBLISHED_ARCHITECTURES
        ),
        _product(1024),
        *(_inference(f"bert-{steps}", "bert", 1, _bert(steps)) for steps in (16, 128, 512)),
        *_onnx_jobs(),
        *_int8_jobs(),
        _attention("attention-4096", "inference"),
        _attention("train-attention-4096", "gradients"),
        _training("train-resnet18", "training", partial(networks.resnet, depth=18), images, 16, 1000),
        _training("train-mobilenetv2", "training", networks.mobilenet_v2, images, 16, 1000),
        _training("train-lenet", "training", networks.lenet, (64, 1, 28, 28), 64, 10),
        _training("train-mlp", "training", networks.mlp, (64, 784), 64, 10),
        _training(
            "train-transformer", "sequences", transformer, (16, 128), 16 * 128, 1000, reads_indices=True
        ),
        _training("train-lstm", "sequences", partial(networks.lstm, batch=32), (35, 32, 512), 35 * 32, 10),
        Job("add-beside-pytorch", "small-add", "add", ("pytorch",), 0.8, inputs=vectors),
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
        *(_published(folder, model) for model in models if "symbol" in model),
    ]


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
