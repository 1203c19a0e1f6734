"""What a type checker sees of the operators."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mx

PACKAGE = Path(mx.__file__).parent

PROGRAM = """
from typing_extensions import assert_type
import numpy as np
import mx
from mx.ndarray import NDArray
from mx.symbol import Symbol

x, data = mx.nd.ones((2, 2)), mx.sym.var("data")
assert_type(mx.nd.clip(x, 0, 1).sum(axis=(0, 1), keepdims=True), NDArray)
assert_type(mx.nd.concat(x, x, dim=0), NDArray)
assert_type(mx.nd.cast(x, dtype=np.int32), NDArray)
assert_type(mx.nd.maximum(x, 0), NDArray)
assert_type(mx.nd.op.relu(x, out=x), NDArray)
assert_type(mx.nd.linalg.gemm2(x, x), NDArray)
assert_type(mx.nd.contrib.quadratic(x, a=1), NDArray)
assert_type(mx.nd.random.uniform_like(x), NDArray)
assert_type(mx.nd.random.uniform(0, 1), NDArray)
assert_type(mx.nd.sparse.dot(x, x), NDArray)
assert_type(mx.nd.image.to_tensor(x.expand_dims(2)), NDArray)
assert_type(mx.sym.Convolution(data, kernel=(3, 3), num_filter=8, name="conv").relu(), Symbol)
assert_type(mx.sym.Activation(data, "relu"), Symbol)
assert_type(mx.sym.sparse.dot(data, data), Symbol)
assert_type(mx.mod.Module(data, label_names=None), mx.module.Module)
first, second = mx.nd.split(x, num_outputs=2)

mx.nd.rellu(x)  # wrong
mx.nd.contrib.nothing(x)  # wrong
mx.nd.relu(data)  # wrong
mx.nd.relu()  # wrong
mx.nd.ones("2")  # wrong
mx.sym.linalg.gemm2(x, x)  # wrong
mx.sym.FullyConnected(data)  # wrong
mx.sym.FullyConnected(data, num_hiden=3)  # wrong
mx.sym.Activation(data, act_type="rellu")  # wrong
x.sum(axis="rows")  # wrong
x.summ()  # wrong
"""


def test_mypy_accepts_right_calls_and_refuses_wrong_ones(tmp_path):
    exec(re.sub(r".*# wrong", "", PROGRAM), {})
    (tmp_path / "program.py").write_text(PROGRAM)
    # On the PYTHONPATH, the package counts as installed, and must be marked as typed.
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    refused = {int(number) for number in re.findall(r"program.py:(\d+): error", done.stdout)}
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert refused == wrong, done.stdout + done.stderr


@pytest.mark.parametrize("package", ["ndarray", "symbol"])
@pytest.mark.parametrize("namespace", ["", "op", "contrib", "image", "linalg", "random", "sparse"])
def test_every_stub_is_a_documented_function(package, namespace):
    real = getattr(getattr(mx, package), namespace) if namespace else getattr(mx, package)
    stub = ast.parse(
        (PACKAGE / "_stubs" / f"{package}_{namespace}".rstrip("_")).with_suffix(".pyi").read_text()
    )
    functions = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
    assert functions
    for function in functions:
        assert ast.get_docstring(function)
        # Not a hand-written one, whose own annotations must stay in sight.
        assert getattr(real, function.name).__module__ in ("mx._registry", "mx._operand")
