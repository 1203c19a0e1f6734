"""The jobs on libmx and on MXNet, which run the same code. BENCHMARK_PACKAGE says which."""

import ctypes
import importlib
import os

import numpy as np
from case import ADDS_PER_RUN, RECORDED_OPERATORS, SGD, Case, Work

mx = importlib.import_module(os.environ["BENCHMARK_PACKAGE"])


def bind(case: Case, trains: bool):
    symbol = mx.sym.load_json(case.graph)
    arguments, states = (
        {name: mx.nd.array(case.values(name)) for name in names}
        for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    learned = [name for name in arguments if trains and name not in case.input_names]
    gradients = {name: mx.nd.zeros(case.shapes[name]) for name in learned}
    requests = dict.fromkeys(learned, "write") or "null"
    return symbol.bind(mx.cpu(), arguments, gradients or None, requests, states), learned


def inference(case: Case, _variant: str) -> Work:
    if case.graph is None or case.precision == "int8":
        model, inputs = mx.Model(case.folder / "standard.onnx"), case.inputs(np.int64)
        return Work(lambda: model(**inputs))
    (executor, _), inputs = bind(case, trains=False), case.inputs()
    return Work(lambda: [output.asnumpy() for output in executor.forward(is_train=False, **inputs)])


def sgd_update(triples: list, at_once: bool):
    """A function that updates each (weight, gradient, momentum), in a call each or all in one."""
    arrays, weights = [array for triple in triples for array in triple], [triple[0] for triple in triples]
    count = len(weights)
    settings = {"lrs": (SGD["lr"],) * count, "wds": (SGD["wd"],) * count, "momentum": SGD["momentum"]}

    def update_all():
        mx.nd.multi_sgd_mom_update(*arrays, out=weights, num_weights=count, **settings)

    def update_each():
        for triple in triples:
            mx.nd.sgd_mom_update(*triple, out=triple[0], **SGD)

    return update_all if at_once else update_each


def training(case: Case, variant: str) -> Work:
    (executor, learned), inputs = bind(case, trains=True), case.inputs()
    triples = [
        (executor.arg_dict[name], executor.grad_dict[name], mx.nd.zeros(case.shapes[name]))
        for name in learned
    ]
    update = sgd_update(triples, at_once=variant == "one-update")

    def step():
        outputs = executor.forward(is_train=True, **inputs)
        executor.backward()
        update()
        mx.nd.waitall()
        return [outputs[0].asnumpy()]

    return Work(step)


def gradients(case: Case, _variant: str) -> Work:
    """The output, and the gradient of each input. The first input serves as the output's gradient."""
    inputs = case.inputs()
    arguments, results = ({name: mx.nd.zeros(case.shapes[name]) for name in inputs} for _ in range(2))
    executor = mx.sym.load_json(case.graph).bind(mx.cpu(), arguments, results)

    def run():
        (output,) = executor.forward(is_train=True, **inputs)
        executor.backward(arguments[case.input_names[0]])
        return [array.asnumpy() for array in (output, *results.values())]

    return Work(run)


def input_arrays(case: Case) -> list:
    return [mx.nd.array(values) for values in case.inputs().values()]


def product(case: Case, _variant: str) -> Work:
    lhs, rhs = input_arrays(case)
    result = mx.nd.dot(lhs, rhs)

    def multiply():
        mx.nd.dot(lhs, rhs, out=result).wait_to_read()

    def run():
        multiply()
        return [result.asnumpy()]

    return Work(run, timed=multiply)


def add(case: Case, _variant: str) -> Work:
    lhs, rhs = input_arrays(case)

    def run():
        for _ in range(ADDS_PER_RUN):
            total = lhs + rhs
        return [total.asnumpy()]

    return Work(run, ADDS_PER_RUN)


def record(case: Case, _variant: str) -> Work:
    lhs, rhs = input_arrays(case)
    lhs.attach_grad()

    def run():
        with mx.autograd.record():
            total = rhs
            for _ in range(RECORDED_OPERATORS):
                total = total + lhs
        total.backward()
        return [lhs.grad.asnumpy()]

    return Work(run)


def add_from_c(case: Case, _variant: str) -> Work:
    add_repeatedly = ctypes.CDLL(str(case.folder / "add.so")).add_repeatedly
    lhs, rhs = input_arrays(case)
    total = np.empty(lhs.shape, "f")
    address = ctypes.c_void_p(total.ctypes.data)

    def run():
        if add_repeatedly(lhs.handle, rhs.handle, ADDS_PER_RUN, address, total.size) != 0:
            raise RuntimeError("a call of the C ABI failed")
        return [total]

    return Work(run, ADDS_PER_RUN)


def plugin_or_builtin(case: Case, plugin_name: str, builtin_name: str):
    mx.library.load(case.folder / "plugin.so")
    return getattr(
        mx.nd, builtin_name if os.environ["BENCHMARK_CONTENDER"] == "libmx-builtin" else plugin_name
    )


def plugin_add(case: Case, _variant: str) -> Work:
    function, (lhs, rhs) = plugin_or_builtin(case, "NumPyLikeAdd", "elemwise_add"), input_arrays(case)

    def run():
        for _ in range(ADDS_PER_RUN):
            total = function(lhs, rhs)
        return [total.asnumpy()]

    return Work(run, ADDS_PER_RUN)


def plugin_sqrt_gradient(case: Case, _variant: str) -> Work:
    function, data = plugin_or_builtin(case, "CustomSqrt", "sqrt"), input_arrays(case)[0] + 2
    data.attach_grad()

    def run():
        with mx.autograd.record():
            root = data
            for _ in range(RECORDED_OPERATORS):
                root = function(root)
        root.backward()
        return [data.grad.asnumpy()]

    return Work(run, RECORDED_OPERATORS)


def convolution(case: Case, _variant: str) -> Work:
    arrays, (filters, _, size, _) = input_arrays(case), case.shapes["weight"]
    settings = {"num_filter": filters, "kernel": (size, size), "pad": (size // 2, size // 2)}
    return Work(lambda: [mx.nd.Convolution(*arrays, **settings).asnumpy()])
