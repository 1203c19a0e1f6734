"""A full disk or a kill in mid-write leaves the old files whole, and nothing in a file is executed."""

import contextlib
import ctypes
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading

import numpy as np
import pytest

import mx
import saves
from mx._abi import lib, new_handle, result_of
from mx._replacing import replacing
from mx.recordio import MXIndexedRecordIO, MXRecordIO


def save_all(folder, fate, *kinds, **variables):
    command = [sys.executable, "-B", saves.__file__, fate, *kinds]
    result = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    return dict(zip(kinds or saves.SAVES, map(int, result.stdout.split()), strict=True)), result.stderr


def contents(folder, pattern="*"):
    files = (path for kind in saves.SAVES for path in (folder / kind).glob(pattern))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def records_in(path):
    return list(iter(MXRecordIO(path, "r").read, None))


def run(source, folder, **variables):
    command = [sys.executable, "-c", f"import mx, os\n{source}"]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True)


def preloading(source, folder):
    """The environment in which the C functions of `source` take the place of the system's."""
    (folder / "shim.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "shim.c", "-o", "shim.so"], cwd=folder, check=True)
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {folder / 'shim.so'}"}


def test_every_save_leaves_the_old_files_whole_if_the_disk_is_full_or_the_process_is_killed(tmp_path):
    statuses, errors = save_all(tmp_path, "done")
    assert statuses == dict.fromkeys(saves.SAVES, 0), errors
    old = contents(tmp_path)

    statuses, errors = save_all(tmp_path, "full")
    assert statuses == dict.fromkeys(saves.SAVES, 1), errors
    assert errors.count("File too large") >= len(saves.SAVES)
    assert contents(tmp_path) == old

    assert save_all(tmp_path, "killed")[0] == dict.fromkeys(saves.SAVES, -signal.SIGXFSZ)
    assert contents(tmp_path, "[!.]*") == old

    save_all(tmp_path, "done")
    assert [name for name in contents(tmp_path) if name not in old and "/.mx-" not in name] == []


WITHOUT_NAMELESS_FILES = """
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
int access(const char* path, int mode) {
  if (strncmp(path, "/proc/", 6) != 0) return faccessat(AT_FDCWD, path, mode, 0);
  errno = ENOENT;
  return -1;
}
"""


def test_temporary_files_do_not_pile_up(tmp_path):
    def temporaries():
        return list((tmp_path / "params").glob(".*"))

    os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))  # the test needs a file system that can
    save_all(tmp_path, "killed", "params")
    assert temporaries() == []

    # Where a file needs a name, as on NFS, the next save removes it once it is an hour old.
    preload = preloading(WITHOUT_NAMELESS_FILES, tmp_path)
    save_all(tmp_path, "killed", "params", "params", **preload)
    stale, fresh = temporaries()
    os.utime(stale, (0, 0))
    save_all(tmp_path, "done", "params", **preload)
    assert temporaries() == [fresh]
    assert mx.nd.load(tmp_path / "params" / "a.params")[0].tolist() == [1] * 10


def test_sets_of_files_are_safe_where_files_need_names(tmp_path):
    preload, kinds = preloading(WITHOUT_NAMELESS_FILES, tmp_path), ("module", "list", "im2rec")
    assert save_all(tmp_path, "done", *kinds, **preload)[0] == dict.fromkeys(kinds, 0)
    old = contents(tmp_path)
    assert save_all(tmp_path, "full", *kinds, **preload)[0] == dict.fromkeys(kinds, 1)
    assert contents(tmp_path) == old == contents(tmp_path, "[!.]*")
    assert list(mx.model.load_params(tmp_path / "module" / "a", 1)[0])


def test_a_failed_save_of_a_set_names_the_file(tmp_path):
    errors = save_all(tmp_path, "full", "checkpoint", "im2rec")[1]
    assert "cannot write a-0001.params: File too large\n" in errors
    assert "cannot write a.rec: File too large\n" in errors


SIGNAL_AFTER_RENAMES = """
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
int rename(const char* from, const char* to) {
  static int count = 0;
  const int result = renameat(AT_FDCWD, from, AT_FDCWD, to);
  if (getenv("RENAMES") && ++count == atoi(getenv("RENAMES"))) raise(atoi(getenv("SIGNAL")));
  return result;
}
"""
SAVE = "mx.model.save_checkpoint('a', 1, mx.sym.var({0!r}), dict({1}=mx.nd.ones(1)), dict())"


@pytest.fixture
def save_with_signal(tmp_path_factory, tmp_path):
    """Saves over an old checkpoint in a process that gets a signal, and tells which names can be loaded."""
    preload = preloading(SIGNAL_AFTER_RENAMES, tmp_path_factory.mktemp("shim"))
    mx.model.save_checkpoint(tmp_path / "a", 1, mx.sym.var("old"), {"old": mx.nd.ones(1)}, {})

    def save(number, renames, symbol="new"):
        # A process that a shell starts in the background inherits an ignored SIGINT.
        arm = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        arm += f"os.environ.update(SIGNAL='{number:d}', RENAMES='{renames}')\n"
        assert run(arm + SAVE.format(symbol, "new"), tmp_path, **preload).returncode == -number
        try:
            loaded, arguments, _ = mx.model.load_checkpoint(tmp_path / "a", 1)
        except mx.MXNetError:
            return "missing", *mx.nd.load(tmp_path / ".a-0001.params.old")
        return loaded.name, *arguments

    return save


@pytest.mark.parametrize(
    ("renames", "expected"), [(1, ("missing", "arg:old")), (2, ("missing", "arg:old")), (3, ("new", "new"))]
)
def test_a_checkpoint_is_never_half_old_and_half_new(tmp_path, save_with_signal, renames, expected):
    (tmp_path / "a-0001.params").chmod(0o600)
    assert save_with_signal(signal.SIGKILL, renames) == expected
    mx.model.save_checkpoint(tmp_path / "a", 1, mx.sym.var("next"), {}, {})
    assert sorted(os.listdir(tmp_path)) == ["a-0001.params", "a-symbol.json"]
    assert (tmp_path / "a-0001.params").stat().st_mode & 0o777 == 0o600


def test_parameters_are_never_missing_while_the_symbol_stays_the_same(save_with_signal):
    assert save_with_signal(signal.SIGKILL, 1, symbol="old") == ("old", "old")


@pytest.mark.parametrize("renames", [1, 2, 3])
def test_ctrl_c_among_the_renames_leaves_a_whole_checkpoint(tmp_path, save_with_signal, renames):
    assert save_with_signal(signal.SIGINT, renames) == ("new", "new")
    assert sorted(os.listdir(tmp_path)) == ["a-0001.params", "a-symbol.json"]


SAVERS = """
import multiprocessing
def save(rank):
    for turn in range(40):
        name = f"v{rank}_{turn}"
        mx.model.save_checkpoint("a", 1, mx.sym.var(name), {name: mx.nd.ones(1)}, {})
with multiprocessing.get_context("fork").Pool(4) as pool:
    pool.map(save, range(4))
"""


def test_savers_of_one_checkpoint_take_turns(tmp_path):
    result = run(SAVERS, tmp_path)
    assert result.returncode == 0, result.stderr
    symbol, arguments, _ = mx.model.load_checkpoint(tmp_path / "a", 1)
    assert [symbol.name] == list(arguments)
    assert sorted(os.listdir(tmp_path)) == ["a-0001.params", "a-symbol.json"]


def test_a_saver_that_fails_leaves_the_files_of_another(tmp_path):
    def fail():
        with contextlib.suppress(KeyboardInterrupt), replacing(tmp_path / "a"):
            raise KeyboardInterrupt

    other = threading.Thread(target=fail)
    with replacing(tmp_path / "a") as (staged,):
        staged.write_text("new")
        other.start()
        other.join(timeout=60)
        assert not other.is_alive()
    assert files_in(tmp_path) == {"a": b"new"}


def test_a_save_within_a_save_does_not_wait_for_itself(tmp_path):
    """As when a signal's handler saves."""
    with replacing(tmp_path / "a") as (outer,):
        outer.write_text("outer")
        with replacing(tmp_path / "a") as (inner,):
            inner.write_text("inner")
        assert files_in(tmp_path) == {"a": b"inner"}
    assert files_in(tmp_path) == {"a": b"outer"}


def test_an_overridden_save_of_states_gets_the_final_name(tmp_path):
    module, names = saves.trained(1), []
    module.save_optimizer_states = names.append
    module.save_checkpoint(tmp_path / "a", 1, save_optimizer_states=True)
    assert names == [f"{tmp_path}/a-0001.states"]


def test_a_save_through_a_link_makes_its_target(tmp_path):
    (tmp_path / "latest").symlink_to("previous")
    (tmp_path / "previous").symlink_to(tmp_path / "a.params")
    mx.nd.save(tmp_path / "latest", [mx.nd.ones(1)])
    assert (tmp_path / "latest").is_symlink()
    assert mx.nd.load(tmp_path / "a.params")[0].tolist() == [1]


def test_a_save_to_a_file_without_a_name_writes_it(tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        path = f"/dev/fd/{file.fileno()}"
        mx.nd.save(path, [mx.nd.ones(1)])
        assert mx.nd.load(path)[0].tolist() == [1]
        with mx.recordio.MXRecordIO(path, "w") as writer:
            writer.write(b"new")
        assert mx.recordio.MXRecordIO(path, "r").read() == b"new"
    assert not list(tmp_path.iterdir())


def test_a_writer_that_cannot_be_opened_leaves_the_index(tmp_path):
    (tmp_path / "a.idx").write_text("0\t0\n")
    with pytest.raises(mx.MXNetError, match="typo"):
        mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "typo" / "a.rec", "w")
    assert (tmp_path / "a.idx").read_text() == "0\t0\n"


def test_a_checkpoint_keeps_links_and_permissions(tmp_path):
    real = tmp_path / "elsewhere"
    real.touch(0o600)
    (tmp_path / "a-0001.params").symlink_to(real)
    mx.model.save_checkpoint(tmp_path / "a", 1, mx.sym.var("x"), {"w": mx.nd.ones(1)}, {})
    assert (list(mx.nd.load(real)), real.stat().st_mode & 0o777) == (["arg:w"], 0o600)


@pytest.fixture
def old_pair(tmp_path):
    with MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w") as writer:
        writer.write_idx(1, b"old")
    return {name: (tmp_path / name).read_bytes() for name in ("a.idx", "a.rec")}


OPEN = "writer = mx.recordio.MXIndexedRecordIO('a.idx', 'a.rec', 'w'); writer.write_idx(2, b'new')\n"
READ = "assert mx.recordio.MXIndexedRecordIO('a.idx', 'a.rec', 'r').read_idx(2) == b'new'\n"
KILL = "os.kill(os.getpid(), 9)"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("ending", [KILL, "with writer: raise KeyboardInterrupt"])
def test_records_that_are_not_finished_leave_the_old_pair(old_pair, tmp_path, ending):
    result = run(OPEN + ending, tmp_path)
    assert result.returncode < 0
    assert ending == KILL or b"a.rec was not finished, so the old file is kept" in result.stderr
    assert files_in(tmp_path) == old_pair


@pytest.mark.parametrize(
    "ending",
    [
        "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(writer))",
        f"if not os.fork():\n  {READ}  raise SystemExit\nassert os.wait()[1] == 0",
        "",
        "del writer; assert open('a.idx').read() == '2\\t0\\n'",
        "with writer: raise SystemExit(0)",
        "try: 1 / 0\nexcept Exception as error: pass\nwriter = None; del writer",
        "def sink():\n  with writer: yield\nsinking = sink(); next(sinking); sinking.close()",
    ],
    ids=["never freed", "read in a fork", "end", "freed", "exit", "after an error", "closed generator"],
)
def test_a_writer_that_is_never_closed_replaces_the_old_pair(old_pair, tmp_path, ending):
    result = run(OPEN + ending, tmp_path)
    assert (result.returncode, result.stderr) == (0, b"")
    assert files_in(tmp_path).keys() == old_pair.keys()
    assert MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r").read_idx(2) == b"new"


@pytest.mark.parametrize(
    "source",
    [
        OPEN + "1 / 0",
        OPEN + "raise KeyboardInterrupt",
        OPEN + "raise SystemExit(2)",
        f"def main():\n  {OPEN}  1 / 0\nmain()",
        f"def main():\n  {OPEN}  raise SystemExit('bad input')\nmain()",
        f"def main():\n  {OPEN}  1 / 0\nimport multiprocessing\n"
        "multiprocessing.get_context('fork').Process(target=main).start()",
        f"def main():\n  {OPEN}  1 / 0\ntry: main()\nexcept ZeroDivisionError: pass",
        f"def main():\n  {OPEN}  1 / 0\ntry: main()\nexcept Exception as error: print(error)",
        f"def main():\n  {OPEN}  1 / 0\nimport contextlib\nwith contextlib.suppress(Exception): main()",
        f"def main():\n  {OPEN}  1 / 0\nimport threading\nthreading.Thread(target=main).start()",
        f"def pack():\n  {OPEN}  1 / 0\ndef main():\n  try: pack()\n  except Exception as error: return 1\n"
        "raise SystemExit(main())",
        "from mx._abi import lib, new_handle\nwriter = new_handle(lib.MXRecordIOWriterCreate, b'a.rec')\n"
        "lib.MXNotifyShutdown(); lib.MXRecordIOWriterFree(writer); 1 / 0",
    ],
    ids=[
        "error",
        "Ctrl-C",
        "exit",
        "error in a function",
        "exit in a function",
        "worker",
        "caught",
        "caught by name",
        "suppressed",
        "thread",
        "status",
        "another binding",
    ],
)
def test_a_program_that_fails_with_an_open_writer_leaves_the_old_pair(old_pair, tmp_path, source):
    run(source, tmp_path)
    assert files_in(tmp_path) == old_pair


@pytest.mark.usefixtures("old_pair")
def test_a_worker_that_ends_with_an_open_writer_keeps_its_records(tmp_path):
    source = f"def work():\n  global writer; {OPEN}import multiprocessing\n"
    source += "multiprocessing.get_context('fork').Process(target=work).start()"
    assert run(source, tmp_path).stderr == b""
    assert MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r").read_idx(2) == b"new"


def test_reading_before_the_writer_is_closed_sets_the_old_pair_aside(old_pair, tmp_path):
    for _ in range(2):
        assert run(OPEN + READ + KILL, tmp_path).returncode == -signal.SIGKILL
        assert {name: (tmp_path / f".{name}.old").read_bytes() for name in old_pair} == old_pair
    run(OPEN, tmp_path)
    assert files_in(tmp_path).keys() == old_pair.keys()


def test_a_caller_with_an_index_of_their_own_never_has_it_beside_the_old_records(old_pair, tmp_path):
    """As MXNet's Python package does."""
    writer = new_handle(lib.MXRecordIOWriterCreate, bytes(tmp_path / "a.rec"))
    assert (tmp_path / "a.rec").read_bytes() == old_pair["a.rec"]
    assert result_of(ctypes.c_size_t, lib.MXRecordIOWriterTell, writer) == 0
    assert files_in(tmp_path) == old_pair | {"a.rec": b"", ".a.rec.old": old_pair["a.rec"]}
    lib.MXRecordIOWriterFree(writer)
    assert files_in(tmp_path).keys() == old_pair.keys()


@pytest.mark.usefixtures("old_pair")
def test_of_two_writers_the_later_wins(tmp_path):
    first, second = (MXRecordIO(tmp_path / "a.rec", "w") for _ in range(2))
    second.write(b"second")
    second.close()
    first.close()
    assert records_in(tmp_path / "a.rec") == [b"second"]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_in_a_file_is_executed(tmp_path):
    mark, path = tmp_path / "mark", tmp_path / "file"
    trap, code = Trap(mark), f"__import__('os').mkdir({str(mark)!r})"
    np.save(tmp_path / "a.npy", np.array([trap]))
    np.savez(tmp_path / "a.npz", w=np.array([trap]))
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({code},)}}".encode()
    files = [pickle.dumps(trap, protocol) for protocol in (0, 2, 5)]
    files += [(tmp_path / name).read_bytes() for name in ("a.npy", "a.npz")]
    files += [b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header, code.encode()]
    module = saves.trained(1)
    for content in files:
        path.write_bytes(content)
        for load in (mx.nd.load, mx.sym.load, module.load_params, module.load_optimizer_states):
            with pytest.raises(mx.MXNetError):
                load(path)

    def graph(op, attributes, tags):
        variable = {"op": "null", "name": "weight", "inputs": [], "attrs": tags}
        head = {"op": op, "name": "n", "inputs": [[0, 0]], "attrs": attributes}
        return json.dumps({"nodes": [variable, head], "heads": [[1, 0]]})

    def initialize(text):
        loaded = mx.mod.Module(mx.sym.load_json(text) + mx.sym.var("data"), label_names=None)
        loaded.bind([("data", (1,))])
        loaded.init_params(mx.init.One())

    initialize(graph("relu", {}, {"__shape__": "(1,)"}))
    for op, attributes, tags in [
        ("Custom", {"op_type": code}, {}),
        ("Custom", {"op_type": "os.mkdir", "path": str(mark)}, {}),
        (code, {}, {}),
        ("relu", {}, {"__shape__": code}),
        ("relu", {}, {"__init__": code}),
        ("relu", {}, {"__init__": json.dumps(["os.mkdir", {"path": str(mark)}])}),
    ]:
        with pytest.raises((mx.MXNetError, ValueError)):
            initialize(graph(op, attributes, {"__shape__": "(1,)"} | tags))
    assert not mark.exists()
