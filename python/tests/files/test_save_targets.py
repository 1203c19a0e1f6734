"""Saving over files that cannot simply be replaced: other people's, mounted ones, and standard output."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import mx
from allowed_skips import NO_NAMESPACES
from mx.recordio import MXIndexedRecordIO

NAMES = ["a.params", "a-0001.params", "a-symbol.json", "a.idx", "a.rec"]
NOBODY = 65534
SAVE = """
mx.nd.save("a.params", mx.nd.ones(2))
mx.model.save_checkpoint("a", 1, mx.sym.var("x"), {"w": mx.nd.ones(2)}, {})
with mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
    for key in range(2):
        writer.write_idx(key, b"new")
        assert mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "r").read_idx(key) == b"new"
"""
FAIL = """
with contextlib.suppress(mx.MXNetError):
    mx.nd.save("a.params", mx.nd.take(mx.nd.ones(2), mx.nd.array([9]), mode="raise"))
with contextlib.suppress(KeyError), mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
    writer.write_idx(0, b"lost")
    raise KeyError
assert {open(name).read() for name in ("a.params", "a.idx", "a.rec")} == {"old" * 999}
"""
IMPORTS = "import contextlib, os, mx, mx.model, mx.recordio; mx.sym.var('x'); mx.nd.take, mx.nd.array([1])\n"


@pytest.fixture
def folder():
    """With old files. Unlike pytest's own, it is open to every user."""
    with tempfile.TemporaryDirectory() as name:
        for file in NAMES:
            Path(name, file).write_text("old" * 999)
            Path(name, file).chmod(0o666)
        yield Path(name)


def assert_saved(folder):
    symbol, arguments, _ = mx.model.load_checkpoint(folder / "a", 1)
    assert (symbol.name, arguments["w"].tolist()) == ("x", [1, 1])
    assert (folder / "a.params").read_bytes()[-16:] == mx.nd.ones(2).asnumpy().tobytes() + bytes(8)
    reader = MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "r")
    assert (reader.keys, list(iter(reader.read, None))) == ([0, 1], [b"new"] * 2)
    assert sorted(os.listdir(folder)) == sorted(NAMES)


def owners(folder):
    return {(path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) for path in folder.iterdir()}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_keeps_the_owner(folder):
    for name in NAMES:
        os.chown(folder / name, NOBODY, NOBODY)
    before = owners(folder)
    subprocess.run([sys.executable, "-c", IMPORTS + SAVE], cwd=folder, check=True)
    assert_saved(folder)
    assert owners(folder) == before


@pytest.mark.parametrize("mode", [0o555, 0o777, 0o1777], ids=["closed", "open", "sticky"])
def test_a_user_saves_over_any_writable_file(folder, mode):
    before = owners(folder)
    folder.chmod(mode)
    as_user = f"if os.geteuid() == 0: os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})"
    subprocess.run([sys.executable, "-c", IMPORTS + as_user + FAIL + SAVE], cwd=folder, check=True)
    assert_saved(folder)
    assert owners(folder) == before


def test_mounted_files_are_saved_over(folder, tmp_path):
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-ec"]
    mounts = "".join(f"touch {name}; mount --bind {folder}/{name} {name}; " for name in NAMES)
    if subprocess.run([*unshare, mounts], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip(NO_NAMESPACES)
    script = f'{mounts} exec "$0" -c "$1"'
    subprocess.run([*unshare, script, sys.executable, IMPORTS + FAIL + SAVE], cwd=tmp_path, check=True)
    assert_saved(folder)
    assert sorted(os.listdir(tmp_path)) == sorted(NAMES)


@pytest.mark.parametrize("mode", ["wb", "ab", "w+b"])
def test_a_save_to_redirected_output_keeps_what_comes_before_and_after(tmp_path, mode):
    source = """if True:
        import mx
        print("before", flush=True)
        mx.sym.var("x").save("/dev/stdout")
        with mx.recordio.MXRecordIO("/dev/fd/1", "w") as writer:
            writer.write(b"record")
        print("after")
    """
    with (tmp_path / "log").open(mode) as log:
        subprocess.run([sys.executable, "-c", source], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == subprocess.check_output([sys.executable, "-c", source])
