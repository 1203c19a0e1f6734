"""libmx: a deep-learning runtime that is binary compatible with MXNet 1.9.1, and spelled like it."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import (
    _frontend_only,
    _interrupts,
    autograd,
    engine,
    model,
    name,
    ndarray,
    random,
    runtime,
    symbol,
    util,
)
from ._model import Model
from .attribute import AttrScope
from .base import MXNetError
from .context import Context, cpu, cpu_pinned, current_context, gpu
from .executor import Executor, GradReq, bind, simple_bind
from .util import is_np_shape, np_shape, set_np_shape

__version__ = "0.1.0"

nd = sys.modules[f"{__name__}.nd"] = ndarray
sym = sys.modules[f"{__name__}.sym"] = symbol

_interrupts.install()
_frontend_only.install()

__all__ = [
    "AttrScope",
    "Context",
    "Executor",
    "GradReq",
    "MXNetError",
    "Model",
    "autograd",
    "bind",
    "cpu",
    "cpu_pinned",
    "current_context",
    "engine",
    "gpu",
    "is_np_shape",
    "model",
    "name",
    "nd",
    "ndarray",
    "np_shape",
    "random",
    "runtime",
    "set_np_shape",
    "simple_bind",
    "sym",
    "symbol",
    "util",
]

#: Submodules that are loaded on first use, which keeps `import mx` quick.
_LAZY_MODULES = {
    "callback": "callback",
    "compat": "compat",
    "image": "image",
    "img": "image",
    "init": "initializer",
    "initializer": "initializer",
    "io": "io",
    "kv": "kvstore",
    "kvstore": "kvstore",
    "library": "library",
    "lr_scheduler": "lr_scheduler",
    "metric": "metric",
    "mod": "module",
    "module": "module",
    "operator": "operator",
    "optimizer": "optimizer",
    "profiler": "profiler",
    "recordio": "recordio",
    "test_utils": "test_utils",
    "visualization": "visualization",
    "viz": "visualization",
}

if TYPE_CHECKING:  # editors cannot follow __getattr__
    from . import callback as callback
    from . import compat as compat
    from . import image as image
    from . import initializer as initializer
    from . import io as io
    from . import kvstore as kvstore
    from . import library as library
    from . import lr_scheduler as lr_scheduler
    from . import metric as metric
    from . import module as module
    from . import operator as operator
    from . import optimizer as optimizer
    from . import profiler as profiler
    from . import recordio as recordio
    from . import test_utils as test_utils
    from . import visualization as visualization

    img, init, kv, mod, viz = image, initializer, kvstore, module, visualization


def __getattr__(name: str) -> Any:
    if name in _frontend_only.NAMES:
        raise AttributeError(_frontend_only.advice(name))
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = importlib.import_module(f".{_LAZY_MODULES[name]}", __name__)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES})
