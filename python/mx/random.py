"""Seeding. The distributions of `mx.nd.random` can be reached from here too."""

import operator
from typing import Any

from . import ndarray
from ._abi import lib
from .context import Context, device_codes


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Seed all random operators. The values that follow do not depend on the number of threads."""
    if isinstance(ctx, str):
        lib.MXRandomSeed(operator.index(seed_state))
    else:
        lib.MXRandomSeedContext(operator.index(seed_state), *device_codes(ctx))


def __getattr__(name: str) -> Any:
    return getattr(ndarray.random, name)
