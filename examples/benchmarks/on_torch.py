"""The jobs on PyTorch."""

import os

import numpy as np
import torch
from case import ADDS_PER_RUN, SGD, Case, Work
from to_torch import Converter


def prepared(case: Case, variant: str):
    """The module, and a function that makes its inputs from NumPy's arrays."""
    torch.set_num_threads(case.threads)
    layout = torch.channels_last if variant == "channels-last" else torch.contiguous_format
    arrays = case.inputs(np.int64).values()

    def inputs():
        tensors = map(torch.from_numpy, arrays)
        return [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in tensors]

    module = Converter(case).module().to(memory_format=layout).train(case.work != "inference")
    if os.environ["BENCHMARK_CONTENDER"] == "pytorch-compiled":
        # Freezing folds and packs the weights. A pool of compiling processes would run outside our turn.
        from torch._inductor import config

        config.freezing, config.compile_threads = case.work == "inference", 1
        module = torch.compile(module, dynamic=False)
    return module, inputs


def inference(case: Case, variant: str) -> Work:
    module, inputs = prepared(case, variant)

    def run():
        with torch.inference_mode():
            return [output.numpy() for output in module(*inputs())]

    return Work(run)


def training(case: Case, variant: str) -> Work:
    module, inputs = prepared(case, variant)
    settings = {"lr": SGD["lr"], "momentum": SGD["momentum"], "weight_decay": SGD["wd"]}
    optimizer = torch.optim.SGD(module.parameters(), fused=True, **settings)

    def step():
        data, label = inputs()
        optimizer.zero_grad()
        (log_probabilities,) = module(data, label)
        torch.nn.functional.nll_loss(log_probabilities, label).backward()
        optimizer.step()
        return [log_probabilities.detach().exp().numpy()]

    return Work(step)


def gradients(case: Case, variant: str) -> Work:
    module, inputs = prepared(case, variant)

    def run():
        tensors = [tensor.requires_grad_() for tensor in inputs()]
        (output,) = module(*tensors)
        output.backward(tensors[0].detach())
        return [output.detach().numpy(), *(tensor.grad.numpy() for tensor in tensors)]

    return Work(run)


def add(case: Case, _variant: str) -> Work:
    lhs, rhs = map(torch.from_numpy, case.inputs().values())

    def run():
        for _ in range(ADDS_PER_RUN):
            total = lhs + rhs
        return [total.numpy()]

    return Work(run, ADDS_PER_RUN)


#: PyTorch's add from Python is the mark for libmx's from C too.
add_from_c = add
