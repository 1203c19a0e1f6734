"""Converts a case's symbol for ncnn as its users do, through PyTorch and pnnx: to_ncnn.py FOLDER."""

import subprocess
import sys

import numpy as np
import pnnx
import torch
from case import Case
from layers import SelfAttention
from on_ncnn import batch_first
from to_torch import Converter, holding
from torch import nn


class WholeSelfAttention(nn.Module):
    """The form that becomes ncnn's own layer. Its input always has the batch first."""

    def __init__(self, layer: SelfAttention) -> None:
        super().__init__()
        attention = nn.MultiheadAttention(len(layer.mix[0]), layer.heads, batch_first=True)
        self.attention = holding(attention, [*layer.projection, *layer.mix])

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


def main(folder: str) -> None:
    case = Case.load(folder)
    torch.set_num_threads(case.threads)
    torch.backends.mha.set_fastpath_enabled(False)  # pnnx does not know that path's operator
    module = Converter(case, WholeSelfAttention).module().eval()
    inputs = tuple(torch.from_numpy(batch_first(values)) for values in case.inputs(np.int64).values())
    with torch.no_grad():
        torch.jit.trace(module, inputs, check_trace=False).save(case.folder / "network.pt")
    described = ",".join(f"{list(x.shape)}{'f32' if x.is_floating_point() else 'i64'}" for x in inputs)
    # Left alone, pnnx rounds the weights to float16.
    command = [pnnx.EXEC_PATH, "network.pt", f"inputshape={described.replace(' ', '')}", "fp16=0"]
    subprocess.run(command, cwd=case.folder, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
