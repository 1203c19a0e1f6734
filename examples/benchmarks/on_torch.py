"""The jobs on PyTorch."""

import numpy as np
import torch
from case import ADDS_PER_RUN, SGD, Case, Work
from to_torch import convert


def prepared(case: Case, variant: str):
    """The module, and a function that makes its inputs from NumPy's arrays."""
    torch.set_num_threads(case.threads)
    layout = torch.channels_last if variant == "channels-last" else torch.contiguous_format
    arrays = case.inputs(np.int64).values()

    def inputs():
        tensors = map(torch.from_numpy, arrays)
        return [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in tensors]

    return convert(case).to(memory_format=layout), inputs


def inference(case: Case, variant: str) -> Work:
    module, inputs = prepared(case, variant)
    module.eval()

    def run():
        with torch.inference_mode():
            return [module(*inputs()).numpy()]

    return Work(run)


def training(case: Case, variant: str) -> Work:
    module, inputs = prepared(case, variant)
    settings = {"lr": SGD["lr"], "momentum": SGD["momentum"], "weight_decay": SGD["wd"]}
    optimizer = torch.optim.SGD(module.parameters(), fused=True, **settings)

    def step():
        data, label = inputs()
        optimizer.zero_grad()
        log_probabilities = module(data, label)
        torch.nn.functional.nll_loss(log_probabilities, label).backward()
        optimizer.step()
        return [log_probabilities.detach().exp().numpy()]

    return Work(step)


def add_from_c(case: Case, _variant: str) -> Work:
    """PyTorch's add from Python is the mark for libmx's from C."""
    lhs, rhs = map(torch.from_numpy, case.inputs().values())

    def run():
        for _ in range(ADDS_PER_RUN):
            total = lhs + rhs
        return [total.numpy()]

    return Work(run, ADDS_PER_RUN)
