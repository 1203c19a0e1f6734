"""Gradients of eager code.

>>> x.attach_grad()
>>> with mx.autograd.record():
...     y = (x * x).sum()
>>> y.backward()
>>> x.grad
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from ctypes import POINTER, byref, c_bool, c_int, c_uint32, c_void_p
from typing import Any

from ._abi import as_list, c_array, handles, lib, new_handle, result_of
from ._callbacks import callback_list, delete, method
from ._requests import GradReq, GradReqLike
from .base import ArgumentError
from .ndarray.ndarray import NDArray, checked_arrays, wrap_all
from .symbol import Symbol

Arrays = NDArray | Sequence[NDArray]
HeadGradients = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    """Whether this thread's operators go on the tape."""
    return bool(result_of(c_bool, lib.MXAutogradIsRecording))


def is_training() -> bool:
    """Whether this thread's operators, such as Dropout, act as in training."""
    return bool(result_of(c_bool, lib.MXAutogradIsTraining))


def set_recording(is_recording: bool) -> bool:
    """Set this thread's flag, and return what it was."""
    return bool(result_of(c_int, lib.MXAutogradSetIsRecording, bool(is_recording)))


def set_training(train_mode: bool) -> bool:
    """Set this thread's flag, and return what it was."""
    return bool(result_of(c_int, lib.MXAutogradSetIsTraining, bool(train_mode)))


@contextmanager
def _mode(recording: bool | None, training: bool) -> Iterator[None]:
    # Ctrl-C may land at any call, so only the C functions come between a change and its undoing.
    was_recording, was_training, ignored = c_int(-1), c_int(-1), byref(c_int())
    change_recording, change_training = lib.MXAutogradSetIsRecording, lib.MXAutogradSetIsTraining
    try:
        if recording is not None:
            change_recording(bool(recording), byref(was_recording))
        change_training(bool(training), byref(was_training))
        yield
    finally:
        try:
            if was_training.value >= 0:
                change_training(was_training, ignored)
        finally:
            if was_recording.value >= 0:
                change_recording(was_recording, ignored)


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """Record the operators in a `with` block, so that their results can be differentiated."""
    return _mode(True, train_mode)


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """Leave the operators in a `with` block out of the recording."""
    return _mode(False, train_mode)


def train_mode() -> AbstractContextManager[None]:
    """Run Dropout, BatchNorm and the like as in training."""
    return _mode(None, True)


def predict_mode() -> AbstractContextManager[None]:
    """Run Dropout, BatchNorm and the like as in inference."""
    return _mode(None, False)


def mark_variables(
    variables: Arrays, gradients: Arrays, grad_reqs: GradReqLike | Sequence[GradReqLike] = "write"
) -> None:
    """Make `backward` store the gradient of each variable in its array of `gradients`."""
    arrays = checked_arrays(as_list(variables), "variables")
    stores = checked_arrays(as_list(gradients), "gradients")
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, (str, GradReq)) else list(grad_reqs)
    if not len(arrays) == len(stores) == len(requests):
        raise ArgumentError(
            f"got {len(arrays)} variables, {len(stores)} gradients and {len(requests)} requests"
        )
    codes = c_array(c_uint32, map(GradReq.of, requests))
    lib.MXAutogradMarkVariables(len(arrays), handles(arrays), codes, handles(stores))


def backward(
    heads: Arrays, head_grads: HeadGradients = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Store the gradients of `heads`, weighted by `head_grads` or by ones, in the variables.

    Each operator is differentiated in the mode that it ran in, whatever `train_mode` says.
    """
    _differentiate(heads, head_grads, [], retain_graph, False, train_mode)


def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """Return the gradients of `heads` for `variables`, without storing them.

    With `create_graph` they are recorded, and can be differentiated again.
    """
    wanted = checked_arrays(as_list(variables), "variables")
    if not wanted:
        raise ArgumentError("grad needs at least one variable")
    gradients = _differentiate(heads, head_grads, wanted, bool(retain_graph), create_graph, train_mode)
    return gradients[0] if isinstance(variables, NDArray) else gradients


def get_symbol(x: NDArray) -> Symbol:
    """The recorded computation of `x`, in the operators that were called.

    Its variables are named var0, var1 and so on.
    """
    return Symbol(new_handle(lib.MXAutogradGetSymbol, x.handle))


def _differentiate(
    heads: Arrays,
    head_grads: HeadGradients,
    variables: list[NDArray],
    retains: bool,
    creates: bool,
    trains: bool,
) -> list[NDArray]:
    outputs = checked_arrays(as_list(heads), "heads")
    weights = (
        [None] * len(outputs) if head_grads is None else checked_arrays(as_list(head_grads), "head_grads")
    )
    if len(weights) != len(outputs):
        raise ArgumentError(f"got {len(outputs)} heads, but {len(weights)} head gradients")
    results = POINTER(c_void_p)()
    targets = (len(variables), handles(variables))
    lib.MXAutogradBackwardEx(
        len(outputs),
        handles(outputs),
        handles(weights),
        *targets,
        retains,
        creates,
        trains,
        byref(results),
        None,
    )
    return wrap_all(results[: len(variables)])


class Function:
    """Eager code with a gradient of its own. Define `forward` and `backward`, and call an instance once."""

    saved_tensors: tuple[Any, ...] = ()
    _used = False

    def save_for_backward(self, *args: Any) -> None:
        """Keep `args` as `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: NDArray) -> Any:
        """Return an array or several. Nothing is recorded in here."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: NDArray) -> Any:
        """Return the gradient of each input, or None for zeros, from that of each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    def __call__(self, *inputs: NDArray) -> Any:
        if self._used:
            raise ArgumentError(f"this {type(self).__name__} has been called before; make one for each call")
        self._used = True
        if not is_recording():
            return self.forward(*inputs)
        _check_arrays(inputs, "the inputs of a Function")
        with pause(is_training()):
            results = self.forward(*inputs)
        _check_arrays(as_list(results), "the results of forward")
        # Views go on the tape, which keeps this object: it may have saved the results, or they may be inputs.
        outputs = [result.detach() for result in as_list(results)]
        callbacks = callback_list(self, (_backward, delete))
        lib.MXCustomFunctionRecord(
            len(inputs), handles(inputs), len(outputs), handles(outputs), byref(callbacks)
        )
        if isinstance(results, NDArray):
            return outputs[0]
        return outputs if isinstance(results, list) else tuple(outputs)


def _check_arrays(values: Any, what: str) -> None:
    for value in values:
        if not isinstance(value, NDArray):
            raise TypeError(f"{what} must be NDArrays, not {type(value).__name__}")


@method(c_int, c_int, POINTER(c_void_p), c_void_p, c_int)
def _backward(function: Function, outputs: int, inputs: int, addresses: Any, *_: object) -> None:
    arrays = wrap_all(addresses[: outputs + inputs])
    results = function.backward(*arrays[:outputs])
    gradients = list(results) if isinstance(results, (list, tuple)) else [results]
    name = f"{type(function).__name__}.backward"
    if len(gradients) != inputs:
        raise ArgumentError(f"{name} returned {len(gradients)} gradients for {inputs} inputs")
    for target, gradient in zip(arrays[outputs:], gradients, strict=True):
        if gradient is not None:
            _check_arrays([gradient], f"the results of {name}")
            target[:] = gradient
