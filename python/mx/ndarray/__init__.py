"""Arrays, and every operator as a function on them: `mx.nd.relu(x)`."""

import importlib
from typing import TYPE_CHECKING, Any

from .._operand import BINARY
from . import _sparse_arrays, contrib, random  # noqa: F401
from .cached_op import CachedOp
from .conveniences import concatenate, histogram, moveaxis, split_v2
from .creation import arange, array, empty, eye, full, linspace, ones, zeros
from .dlpack import from_dlpack, from_numpy, to_dlpack_for_read, to_dlpack_for_write
from .files import load, load_frombuffer, save
from .ndarray import NDArray, waitall
from .ndarray import op as _internal

if TYPE_CHECKING:
    from .._stubs import ndarray_image as image
    from .._stubs import ndarray_linalg as linalg
    from .._stubs import ndarray_op as op
    from .._stubs.ndarray import *  # noqa: F403
    from . import sparse as sparse
else:
    op = _internal
    image = op.within("_image_")
    linalg = op.within("_linalg_")

__all__ = [
    "CachedOp",
    "NDArray",
    "arange",
    "array",
    "concatenate",
    "contrib",
    "empty",
    "eye",
    "from_dlpack",
    "from_numpy",
    "full",
    "histogram",
    "image",
    "linalg",
    "linspace",
    "load",
    "load_frombuffer",
    "moveaxis",
    "ones",
    "op",
    "random",
    "save",
    "split_v2",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "waitall",
    "zeros",
]


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        if name == "sparse":
            return importlib.import_module(".sparse", __name__)
        globals()[name] = NDArray._binary_function(name) if name in BINARY else getattr(op, name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "sparse", *BINARY, *(name for name in dir(op) if not name.startswith("_"))]
