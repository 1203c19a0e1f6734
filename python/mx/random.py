"""Seeding. The distributions of `mx.nd.random` can be reached from here too."""

import operator
from typing import Any

from . import ndarray
from ._abi import lib
from .context import Context, device_codes

#: What tells a forked child from its siblings, for the generators in Python.
_last_seed = _forks_since_seeding = 0


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Seed all random operators. The values that follow do not depend on the number of threads.

    Each child that is forked from here on draws other values, which this seed fixes too.
    """
    global _last_seed, _forks_since_seeding
    _last_seed, _forks_since_seeding = operator.index(seed_state), 0
    if isinstance(ctx, str):
        lib.MXRandomSeed(operator.index(seed_state))
    else:
        lib.MXRandomSeedContext(operator.index(seed_state), *device_codes(ctx))


def __getattr__(name: str) -> Any:
    return getattr(ndarray.random, name)
