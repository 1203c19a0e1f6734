"""`mx.autograd.Function`."""

from ctypes import POINTER, byref, c_int, c_void_p
from typing import Any

from . import autograd
from ._abi import as_list, handles, lib
from ._callbacks import callback_list, delete, method
from .base import ArgumentError
from .ndarray.ndarray import NDArray, wrap_all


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
        if not autograd.is_recording():
            return self.forward(*inputs)
        _check_arrays(inputs, "the inputs of a Function")
        with autograd.pause(autograd.is_training()):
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
