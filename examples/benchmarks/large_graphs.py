"""CPU seconds of each stage on graphs of two sizes. With linear cost, their ratio is that of the sizes.

Each graph is measured in a process of its own, on a thread with a stack of 256 KiB.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import mx

#: Takes mx.sym or mx.nd, the input, a function that gives a new variable, and the number of nodes.
Builder = Callable[[Any, Any, Callable[[], Any], int], Any]

SHAPE = (1, 2)


def chain(ops: Any, x: Any, _variable: Callable[[], Any], nodes: int) -> Any:
    for _ in range(nodes):
        x = x + 1
    return x


def fan(ops: Any, x: Any, _variable: Callable[[], Any], nodes: int) -> Any:
    """One value with many readers, and one operator with many inputs."""
    return ops.add_n(*(x + index for index in range(nodes)))


def variables(ops: Any, x: Any, variable: Callable[[], Any], nodes: int) -> Any:
    """The variables are joined before the chain that tells their shapes."""
    weights = [variable() for _ in range(nodes // 2)]
    joined = ops.sum(ops.concat(*weights, dim=0), axis=0, keepdims=True)
    for weight in weights:
        x = ops.elemwise_add(x, weight)
    return joined + x


def diamonds(ops: Any, x: Any, _variable: Callable[[], Any], nodes: int) -> Any:
    for _ in range(nodes // 3):
        x = x + ops.relu(-x)
    return x


def outputs(ops: Any, x: Any, _variable: Callable[[], Any], nodes: int) -> Any:
    """One operator with many outputs."""
    parts = ops.split(ops.tile(x, reps=(nodes, 1)), num_outputs=nodes, axis=0)
    return ops.add_n(*(-parts[index] for index in range(nodes)))


GRAPHS: dict[str, Builder] = {each.__name__: each for each in (chain, fan, variables, diamonds, outputs)}


def symbolic_stages(build: Builder, nodes: int, results: dict[str, Any]) -> Iterator[str]:
    """Yields the name of each stage when it is done. `results` gets the output and the input's gradient."""
    names = (f"w{index}" for index in range(nodes))
    symbol = build(mx.sym, mx.sym.var("x"), lambda: mx.sym.var(next(names)), nodes)
    yield "build"
    with tempfile.TemporaryDirectory() as folder:
        symbol.save(Path(folder, "symbol.json"))
        yield "save"
        symbol = mx.sym.load(Path(folder, "symbol.json"))
    yield "load"
    symbol.infer_shape(x=SHAPE)
    yield "infer"
    executor = mx.simple_bind(symbol, grad_req=dict.fromkeys(symbol.list_arguments(), "write"), x=SHAPE)
    yield "bind, with gradients"
    executor.forward(is_train=True, x=mx.nd.ones(SHAPE))
    executor.backward(mx.nd.ones(SHAPE))
    results["executor"] = executor.outputs[0].tolist(), executor.grad_dict["x"].tolist()
    yield "run"
    inputs = executor.arg_dict
    inputs["x"].attach_grad()
    with mx.autograd.record():
        output = mx.nd.CachedOp(symbol)(*inputs.values())
    output.backward()
    results["CachedOp"] = output.tolist(), inputs["x"].grad.tolist()
    yield "CachedOp"
    del symbol, executor, inputs, output
    mx.nd.waitall()
    yield "free"


def tape_stages(build: Builder, nodes: int, results: dict[str, Any]) -> Iterator[str]:
    x = mx.nd.ones(SHAPE)
    x.attach_grad()
    with mx.autograd.record():
        output = build(mx.nd, x, lambda: mx.nd.zeros(SHAPE), nodes)
    yield "record a tape"
    output.backward(retain_graph=True)
    results["tape"] = output.tolist(), x.grad.tolist()
    yield "differentiate it"
    del output
    yield "free it"


def on_small_stack(work: Callable[[], Any]) -> Any:
    before = threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    finally:
        threading.stack_size(before)


def measure(graph: str, nodes: int) -> dict[str, float]:
    def work() -> dict[str, float]:
        seconds, start = {}, time.process_time()
        for stages in (symbolic_stages, tape_stages):
            for stage in stages(GRAPHS[graph], nodes, {}):
                seconds[stage] = time.process_time() - start
                start += seconds[stage]
        return seconds

    return dict(on_small_stack(work))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--nodes", nargs=2, type=int, default=[10_000, 100_000])
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        table = {
            graph: [pool.apply(measure, (graph, nodes)) for nodes in options.nodes]
            for graph in options.graphs
        }
    print("CPU seconds for {:,} and {:,} nodes, and their ratio\n".format(*options.nodes))
    print("| Stage |", " | ".join(table), "|\n|---|" + "---|" * len(table))
    for stage in table[options.graphs[0]][0]:
        pairs = ((small[stage], large[stage]) for small, large in table.values())
        cells = (f"{small:.3f}, {large:.2f} ({large / max(small, 1e-6):.0f}x)" for small, large in pairs)
        print(f"| {stage} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
