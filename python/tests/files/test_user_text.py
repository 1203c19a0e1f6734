"""Names that users choose stay text in everything that libmx writes."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import mx
import mx.cli
from mx.recordio import MXIndexedRecordIO

NAMES = [
    'a", "op": "b',
    "back\\slash\\",
    "line\nbreak\r\ttab",
    "\x01\x1b[2J\x7f",
    "]}[{" * 200,
    "%s %n {0} $(x) `x` 'x'",
    "größe \u2028 \U0001f600",
]
NOT_UTF8 = "caf\udce9"


def test_symbol_json(tmp_path):
    for name, stored in [*zip(NAMES, NAMES, strict=True), (NOT_UTF8, "caf?")]:
        mx.sym.relu(mx.sym.var(name, attr={f"__{name}__": name}), name=name).save(tmp_path / "a")
        variable, head = json.loads((tmp_path / "a").read_bytes())["nodes"]
        assert variable == {"op": "null", "name": stored, "attrs": {f"__{stored}__": stored}, "inputs": []}
        assert (head["op"], head["name"]) == ("relu", stored)
        assert mx.sym.load(tmp_path / "a").get_children().attr(f"__{stored}__") == stored


@pytest.mark.parametrize("ending", [".params", ".safetensors", ".npz"])
def test_array_files(ending, tmp_path):
    path = tmp_path / f"{NAMES[2]}{NOT_UTF8}{ending}"
    mx.nd.save(path, dict.fromkeys(NAMES, mx.nd.ones(1)))
    assert list(mx.nd.load(path)) == NAMES
    if ending == ".safetensors":
        assert safetensors.numpy.load(path.read_bytes()) == dict.fromkeys(NAMES, 1)
    if ending == ".npz":
        with np.load(path) as archive:
            assert dict(archive) == dict.fromkeys(NAMES, 1)
    if ending == ".safetensors":
        with pytest.raises(mx.MXNetError, match="which is not UTF-8"):
            mx.nd.save(path, {NOT_UTF8: mx.nd.ones(1)})
        return
    mx.nd.save(path, {NOT_UTF8: mx.nd.ones(1)})
    assert list(mx.nd.load(path)) == [NOT_UTF8]
    if ending == ".npz":
        with zipfile.ZipFile(path) as archive:
            assert archive.testzip() is None


PROFILED = """
import json, sys, mx
mx.profiler.set_config(filename="trace.json", profile_all=True, aggregate_stats=True)
mx.profiler.set_state("run")
for name in json.load(sys.stdin):
    mx.sym.tanh(mx.sym.var("x"), name=name).eval(x=mx.nd.ones(1))[0].wait_to_read()
    domain = mx.profiler.Domain(name)
    task = mx.profiler.Task(domain, name)
    task.start()
    mx.profiler.Counter(domain, name, 1)
    task.stop()
mx.profiler.set_state("stop")
print(json.dumps([mx.profiler.dumps(format=format) for format in ("table", "json")]))
mx.profiler.dump()
"""


def test_profiles(tmp_path):
    given = json.dumps([*NAMES, NOT_UTF8])
    printed = subprocess.check_output([sys.executable, "-c", PROFILED], input=given, cwd=tmp_path, text=True)
    table, statistics = json.loads(printed)
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    for name in [*NAMES, "caf?"]:
        assert {event["ph"] for event in events if (event.get("cat"), event["name"]) == (name, name)} == set(
            "beC"
        )
        assert any(event.get("args", {}).get("layer") == f"{name} (tanh)" for event in events)
        assert json.loads(statistics)["Time"][name][name]["Count"] == 1
        assert f"{name} (tanh)" in json.loads(statistics)["Time"]["layer"]
    assert [letter for letter in table if letter != "\n" and (letter < " " or letter == "\x7f")] == []
    assert "\nbreak" not in table


def test_keys_of_records(tmp_path):
    keys = [*(name for name in NAMES if "\n" not in name), NOT_UTF8, " padded ", ""]
    for first in keys:
        with MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w", str) as writer:
            for key in (first, "last"):
                writer.write_idx(key, ascii(key).encode())
            for key in ("a\t0\nb", "a\rb"):
                with pytest.raises(ValueError, match="tab or a line break"):
                    writer.write_idx(key, b"")
        reader = MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r", str)
        assert reader.keys == [first, "last"]
        assert reader.read_idx(first) == ascii(first).encode()


def test_lists_of_images(tmp_path, capsys):
    images = tmp_path / "images"
    images.mkdir()
    names = [
        *(name[:200] for name in NAMES if "\n" not in name),
        NOT_UTF8,
        " a",
        '"a',
        "'a'",
        "1 2",
        "#a",
        "a,b",
    ]
    for name in names:
        (images / f"{name}.jpg").write_bytes(ascii(name).encode())
    command = ["im2rec", str(tmp_path / "a"), str(images), "--pass-through"]
    assert not mx.cli.main(command)
    reader = MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r")
    packed = {mx.recordio.unpack(record)[1] for record in iter(reader.read, None)}
    assert packed == {ascii(name).encode() for name in names}

    (images / "a\n7\t0\tb.jpg").touch()
    assert mx.cli.main([*command, "--list"])
    assert "rename that file" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["-o.c", "@options.c", "a b\n'\"$(touch x);\\.c"])
def test_a_compilers_command_line(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "@out, -x"
    folder.mkdir()
    (tmp_path / "options.c").write_text("--no-such-option another")
    (tmp_path / "beside.h").write_text("int mx_plugin;")
    (tmp_path / name).write_text('#include "beside.h"')
    assert not mx.cli.main(["build-op", f"--output={folder.name}/-a.so", f"./{name}"])
    assert (folder / "-a.so").read_bytes().startswith(b"\x7fELF")
    assert len(list(tmp_path.iterdir())) == 4
