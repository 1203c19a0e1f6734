"""Progress bars for a long call into the library."""

import contextlib
from collections.abc import Iterator
from ctypes import c_char_p, c_int64, c_void_p
from typing import Any

from ._callbacks import callback

#: For each call that is under way: whether its bar is hidden, and the bar of its present stage.
_calls: dict[int, dict[str, Any]] = {}


@callback(c_char_p, c_int64, c_int64, c_void_p)
def _show(stage: bytes, done: int, total: int, key: int) -> None:
    from tqdm import tqdm  # slow to import

    call = _calls[key]
    if done == 0:
        call["bar"] = tqdm(total=total, desc=stage.decode(), disable=call["is_hidden"], leave=False)
    call["bar"].update(1 if done else 0)
    if done == total:
        call["bar"].close()


@contextlib.contextmanager
def progress_bars(is_shown: bool | None) -> Iterator[tuple[c_void_p, int]]:
    """An MXProgressCallback and its argument. With None, the bars are shown only on a terminal."""
    call: dict[str, Any] = {"is_hidden": None if is_shown is None else not is_shown}
    _calls[id(call)] = call
    try:
        yield _show, id(call)
    finally:
        if bar := _calls.pop(id(call)).get("bar"):
            bar.close()
