"""Files that belong together, replaced together."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ._abi import FilePath


def _hidden(path: FilePath, ending: str) -> Path:
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.{ending}")


def _staged(path: Path) -> Path:
    """Where the new content of `path` waits. The name is fixed, so a run clears up after a killed one."""
    return _hidden(path, "new")


def _can_be_replaced(path: Path) -> bool:
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        return False
    return os.access(path.parent, os.W_OK)


def set_aside(path: FilePath) -> None:
    """Call the file `.NAME.old` until it is next replaced."""
    with contextlib.suppress(FileNotFoundError):
        os.replace(os.path.realpath(path), _hidden(path, "old"))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _changes(path: Path) -> bool:
    try:
        return not filecmp.cmp(path, _staged(path), shallow=False)
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def replacing(*paths: FilePath) -> Iterator[list[Path]]:
    """Names to write to, which become `paths` only if all goes well.

    The last path vouches for the others. While they change it is missing, and its old content is `.NAME.old`.
    """
    resolved = [Path(os.path.realpath(path)) for path in paths]
    targets = list(filter(_can_be_replaced, resolved))
    try:
        # The others are written directly, which works or fails as it would alone.
        yield [
            _staged(real) if real in targets else Path(path)
            for path, real in zip(paths, resolved, strict=True)
        ]
        _make_durable(targets)
    except BaseException:
        for target in targets:
            with contextlib.suppress(OSError):
                _staged(target).unlink()
        raise
    try:
        _move_into_place(targets)
    except BaseException:
        _move_into_place(targets)  # after the first rename, only the new set can still be whole
        raise


# Processes that save the same files at once share the names, so another may have done any of these steps.
def _make_durable(targets: list[Path]) -> None:
    for target in targets:
        with contextlib.suppress(FileNotFoundError):
            _sync(_staged(target))
        with contextlib.suppress(OSError):
            shutil.copymode(target, _staged(target))


def _move_into_place(targets: list[Path]) -> None:
    if any(map(_changes, targets[:-1])) and _staged(targets[-1]).exists():
        set_aside(targets[-1])
    for target in targets:
        with contextlib.suppress(FileNotFoundError):
            _staged(target).replace(target)
        with contextlib.suppress(OSError):  # some file systems refuse this
            _sync(target.parent)
        _hidden(target, "old").unlink(missing_ok=True)
