"""Files that belong together, replaced together."""

import contextlib
import errno
import fcntl
import filecmp
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from ._abi import FilePath, local_path

_ACCESS_LIST = "system.posix_acl_access"


def _real(path: FilePath) -> Path:
    return Path(os.path.realpath(local_path(path)))


def _hidden(path: FilePath, ending: str) -> Path:
    target = _real(path)
    return target.with_name(f".{target.name}.{ending}")


def _staged(path: Path) -> Path:
    """Where the new content of `path` waits. The name is fixed, so a run clears up after a killed one."""
    return _hidden(path, "new")


def _can_be_replaced(path: Path) -> bool:
    """By a file with the same owner."""
    with contextlib.suppress(OSError):
        old = path.stat()
        is_ours = old.st_uid == os.geteuid() and old.st_gid in (os.getegid(), *os.getgroups())
        if not (stat.S_ISREG(old.st_mode) and os.access(path, os.W_OK) and (is_ours or os.geteuid() == 0)):
            return False
    return os.access(path.parent, os.W_OK)


def _rename(source: Path, target: Path) -> bool:
    """False if one of them is a mount point, as a single file that is given to a container is."""
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True


def set_aside(path: FilePath) -> None:
    """Call the file `.NAME.old` until it is next replaced."""
    with contextlib.suppress(FileNotFoundError):
        _rename(_real(path), _hidden(path, "old"))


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


#: Pairs of thread and lock file. A signal's handler that saves must not wait for its own thread.
_claimed: set[tuple[int, Path]] = set()


def _still_names(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    while True:
        with path.open("ab") as file:
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                if _still_names(path, file.fileno()):  # its former holder removes it
                    yield
                    return
            finally:
                with contextlib.suppress(OSError):
                    if _still_names(path, file.fileno()):
                        path.unlink()
                    fcntl.flock(file, fcntl.LOCK_UN)  # a fork would keep it otherwise


@contextlib.contextmanager
def _taking_turns(targets: list[Path]) -> Iterator[None]:
    """Savers of one file share its hidden names. Where the file system has no locks, they go on without."""
    with contextlib.ExitStack() as releases:
        for path in sorted(_hidden(target, "lock") for target in targets):
            claim = threading.get_ident(), path
            if claim not in _claimed:
                releases.callback(_claimed.discard, claim)
                _claimed.add(claim)
                with contextlib.suppress(OSError):
                    releases.enter_context(_locked(path))
        yield


@contextlib.contextmanager
def replacing(*paths: FilePath) -> Iterator[list[Path]]:
    """Names to write to, which become `paths` only if all goes well.

    The last path vouches for the others. While they change it is missing, and its old content is `.NAME.old`.
    """
    resolved = [_real(path) for path in paths]
    targets = list(filter(_can_be_replaced, resolved))
    with _taking_turns(targets):
        try:
            # The others are written directly, which works or fails as it would alone.
            yield [
                _staged(real) if real in targets else Path(local_path(path))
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


# Without locks, another saver may have done any of these steps.
def _make_durable(targets: list[Path]) -> None:
    for target in targets:
        with contextlib.suppress(FileNotFoundError):
            _sync(_staged(target))
        with contextlib.suppress(OSError):
            old = target.stat()
            os.chown(_staged(target), old.st_uid, old.st_gid)
        with contextlib.suppress(OSError):
            shutil.copymode(target, _staged(target))
            os.setxattr(_staged(target), _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))


def _copy_over(source: Path, target: Path) -> None:
    with source.open("rb") as new, target.open("r+b") as old:
        if size := source.stat().st_size:
            # A full disk fails here, before the old content is touched.
            os.posix_fallocate(old.fileno(), 0, size)
        shutil.copyfileobj(new, old)
        old.truncate()
    _sync(target)
    source.unlink()


def _move_into_place(targets: list[Path]) -> None:
    if any(map(_changes, targets[:-1])) and _staged(targets[-1]).exists():
        set_aside(targets[-1])
    for target in targets:
        with contextlib.suppress(FileNotFoundError):
            if not _rename(_staged(target), target):
                _copy_over(_staged(target), target)
        with contextlib.suppress(OSError):  # some file systems refuse this
            _sync(target.parent)
        _hidden(target, "old").unlink(missing_ok=True)
