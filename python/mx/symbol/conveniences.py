"""Operators under the names and signatures that NumPy gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .symbol import Symbol, op


def split_v2(
    ary: Symbol, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
) -> Symbol:
    """Cut an axis into a number of parts that are as equal as can be, or before each of some indices."""
    if isinstance(indices_or_sections, (int, np.integer)):
        indices, sections = [], indices_or_sections
    else:
        indices, sections = [0, *indices_or_sections], 0
    result: Symbol = op._split_v2(
        ary, indices=indices, axis=axis, squeeze_axis=squeeze_axis, sections=sections
    )
    return result


def histogram(
    a: Symbol, bins: int | Symbol = 10, range: tuple[float, float] | None = None, **keywords: Any
) -> Symbol:
    """The counts and the edges. `bins` is the edges, or a number of bins over `range`."""
    settings = {"bins": bins} if isinstance(bins, Symbol) else {"bin_cnt": bins, "range": range}
    result: Symbol = op._histogram(a, **settings, **keywords)
    return result
