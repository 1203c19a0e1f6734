"""The `_contrib_` operators, and loops and branches inside a graph."""

import itertools
from collections.abc import Callable, Iterable
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

from .._abi import lib, list_of
from .._nesting import check_same_count, flatten, regroup
from ..attribute import AttrScope
from ..base import ArgumentError
from .creation import Group, var
from .symbol import Symbol, op

if TYPE_CHECKING:
    from .._stubs.symbol_contrib import *  # noqa: F403

_operators = op.within("_contrib_")
_serial_numbers = itertools.count()


class _Body(AttrScope):
    """A subgraph. The nodes made in its `with` block belong to it; what else it uses becomes an input."""

    def __init__(self, name: str, variables: dict[str, Symbol]) -> None:
        """The bodies of one operator share the `variables` that they make, by name."""
        self._variables = variables
        self._tag = f"{name}{next(_serial_numbers)}"
        super().__init__(__subgraph_name__=self._tag)
        #: For each placeholder's name, the symbol outside that it stands for.
        self._outside: dict[str, Symbol] = {}

    def placeholders(self, values: Any) -> Any:
        made = []
        for value in flatten(values):
            name = f"{self._tag}_input{len(self._outside)}"
            self._outside[name] = value
            made.append(var(name))
        return regroup(made, values)

    def finish(self, results: Any, keeps_unused: bool = False) -> None:
        """Set `symbol`, and `inputs`, which has the symbol outside for each of its variables, by name."""
        with self:
            outputs = [op.identity(result) for result in flatten(results)]
            # A loop finds its data and states among the body's variables, so even unused ones must be there.
            used = set(Group(outputs).list_inputs())
            for name in [name for name in self._outside if keeps_unused and name not in used]:
                outputs[0] = _also_naming(outputs[0], var(name))
        self.symbol = Group(outputs)
        cut = _symbols_from(lib.MXSymbolCutSubgraph, self.symbol)
        outside = {value.list_outputs()[0]: value for value in cut} | self._outside
        variables = _symbols_from(lib.MXSymbolGetInputSymbols, self.symbol)
        self.inputs = {
            name: outside[name] if name in outside else self._variables.setdefault(name, variable)
            for name, variable in zip(self.symbol.list_inputs(), variables, strict=True)
        }
        if len(self.inputs) != len(variables):
            raise ArgumentError("two of the symbols that a loop or branch uses have the same name")

    def placeholder_locations(self) -> list[int]:
        return [list(self.inputs).index(name) for name in self._outside]


def _also_naming(value: Symbol, unused: Symbol) -> Symbol:
    """`value`, in a graph that has `unused` too: a new axis of size one takes the size of another such."""
    padded, other = op.expand_dims(value, axis=0), op.expand_dims(unused, axis=0)
    result: Symbol = op.squeeze(op.reshape_like(padded, other, lhs_end=1, rhs_end=1), axis=0)
    return result


def _symbols_from(function: Callable[..., Any], symbol: Symbol) -> list[Symbol]:
    addresses = list_of(c_void_p, lambda count, items: function(symbol.handle, items, count))
    return [Symbol(c_void_p(address)) for address in addresses]


def _locations(values: Iterable[Symbol], inputs: list[Symbol]) -> list[int]:
    """Where each of `values` is in `inputs`, to which it is added unless that very object is there."""
    found = []
    for value in values:
        found.append(next((index for index, known in enumerate(inputs) if known is value), len(inputs)))
        if found[-1] == len(inputs):
            inputs.append(value)
    return found


def _loop_results(loop: Symbol, outputs: Any, states: Any) -> tuple[Any, Any]:
    count = len(flatten(outputs))
    return regroup(list(loop)[:count], outputs), regroup(list(loop)[count:], states)


def foreach(
    body: Callable[[Any, Any], tuple[Any, Any]], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Apply `body(rows, states)`, which returns outputs and new states, to each row of `data`.

    Returns the outputs, stacked over the steps, and the last states.
    """
    with _Body(name, {}) as fn:
        outputs, states = body(fn.placeholders(data), fn.placeholders(init_states))
    check_same_count(init_states, states, "states")
    fn.finish([outputs, states], keeps_unused=True)
    own = fn.placeholder_locations()
    others = [location for location in range(len(fn.inputs)) if location not in own]
    inputs = list(fn.inputs.values())
    loop = op._foreach(
        fn.symbol,
        *(inputs[location] for location in own + others),
        num_outputs=len(fn.symbol),
        num_out_data=len(flatten(outputs)),
        in_data_locs=own[: len(flatten(data))],
        in_state_locs=own[len(flatten(data)) :],
        remain_locs=others,
    )
    return _loop_results(loop, outputs, states)


def while_loop(
    cond: Callable[..., Symbol],
    func: Callable[..., tuple[Any, Any]],
    loop_vars: Any,
    max_iterations: int,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Apply `func(*states)`, which returns outputs and new states, for as long as `cond(*states)` holds.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last states.
    """
    # New objects, so that a symbol that starts two states, or is also used as it is, gets separate inputs.
    inputs = [state[0] for state in flatten(loop_vars)]
    variables: dict[str, Symbol] = {}
    with _Body(f"{name}_cond", variables) as test:
        holds = cond(*test.placeholders(inputs))
    test.finish(holds)
    with _Body(f"{name}_func", variables) as step:
        outputs, states = func(*step.placeholders(inputs))
    check_same_count(loop_vars, states, "states")
    step.finish([outputs, states], keeps_unused=True)
    cond_locations, func_locations = (_locations(body.inputs.values(), inputs) for body in (test, step))
    loop = op._while_loop(
        test.symbol,
        step.symbol,
        *inputs,
        num_outputs=len(step.symbol),
        num_out_data=len(flatten(outputs)),
        max_iterations=max_iterations,
        cond_input_locs=cond_locations,
        func_input_locs=func_locations,
        func_var_locs=step.placeholder_locations(),
    )
    return _loop_results(loop, outputs, loop_vars)


def cond(pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """The result of `then_func` if the one element of `pred` is not zero, and otherwise of `else_func`."""
    bodies, results = [], []
    variables: dict[str, Symbol] = {}
    for part, function in (("pred", lambda: pred), ("then", then_func), ("else", else_func)):
        with _Body(f"{name}_{part}", variables) as body:
            results.append(function())
        body.finish(results[-1])
        bodies.append(body)
    check_same_count(results[1], results[2], "outputs from else_func")
    inputs: list[Symbol] = []
    locations = [_locations(body.inputs.values(), inputs) for body in bodies]
    branch = op._cond(
        *(body.symbol for body in bodies),
        *inputs,
        num_outputs=len(bodies[1].symbol),
        cond_input_locs=locations[0],
        then_input_locs=locations[1],
        else_input_locs=locations[2],
    )
    return regroup(branch, results[1])


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        return getattr(_operators, name)


def __dir__() -> list[str]:
    return ["cond", "foreach", "while_loop", *dir(_operators)]
