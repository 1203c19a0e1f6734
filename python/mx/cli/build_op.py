"""`mx build-op`: compiles a plugin against this package's headers."""

import argparse
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._abi import LIBRARY_PATH, PREFIX
from ..base import ArgumentError, MXNetError

EXAMPLES = """
mx build-op my_operators.cc -o my_operators.so -- -O3
"""

#: For each suffix: the variable that names the compiler, its default, and the standard.
_LANGUAGES = {
    ".c": ("CC", "cc", "-std=gnu11"),
    **dict.fromkeys((".cc", ".cpp", ".cxx"), ("CXX", "c++", "-std=c++20")),
}
# Loops vectorise only without errno and traps. As in the library, integers wrap.
_FLAGS = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-fwrapv", "-Wall", "-fPIC", "-fvisibility=hidden")


def _gcc_flags(compiler: list[str]) -> list[str]:
    """GCC's partial redundancy elimination puts branches into nested `mx::math` calls, which stay scalar."""
    flag = "-fno-tree-pre"
    trial = subprocess.run([*compiler, flag, "-Werror", "-E", "-xc", os.devnull], capture_output=True)
    return [flag] if trial.returncode == 0 else []


def _source_arguments(source: Path, folder: str) -> list[str | Path]:
    """Names `source` to a compiler, which takes "-name" for an option and "@name" for a file of options."""
    source = source.absolute()
    if not source.name.startswith("@"):
        return [source]
    # Even from a full path, GCC hands the bare name on to its own passes.
    link = Path(tempfile.mkdtemp(dir=folder), f"_{source.name}")
    link.symlink_to(source)
    return ["-iquote", source.parent, link]


def build(sources: Sequence[Path], output: Path | None = None, flags: Sequence[str] = ()) -> Path:
    for source in sources:
        if source.suffix not in _LANGUAGES:
            raise ArgumentError(f"{source} is no C or C++ source; it must end in {', '.join(_LANGUAGES)}")
        if not source.is_file():
            raise ArgumentError(f"there is no file {source}")
    languages = {_LANGUAGES[source.suffix] for source in sources}
    if len(languages) > 1:
        raise ArgumentError("the sources of one plugin must be all C or all C++")
    ((variable, default, standard),) = languages
    output = output or Path(sources[0].with_suffix(".so").name)
    if output.suffix in _LANGUAGES or not output.parent.is_dir():
        raise ArgumentError(f"cannot write {output}: it must be in an existing folder, and not be a source")

    compiler = shlex.split(os.environ.get(variable) or default)
    # A process that has loaded the old file would crash if that were overwritten in place.
    with tempfile.TemporaryDirectory(dir=output.parent.absolute()) as folder:
        built, exports = Path(folder, "plugin.so"), Path(folder, "exports.map")
        exports.write_text("{ global: mx_plugin; local: *; };\n")
        named = (word for source in sources for word in _source_arguments(source, folder))
        compiling = [standard, *_FLAGS, f"-I{PREFIX / 'include'}", *named]
        linking = ["-shared", "-Xlinker", f"--version-script={exports}", "-Wl,--no-undefined", "-o", built]
        # Only a plugin that calls the C ABI depends on libmx, and then on the one that has loaded it.
        libraries = ["-Wl,--as-needed", f"-L{LIBRARY_PATH.parent}", "-lmx", "-lm"]
        try:
            command = [*compiler, *_gcc_flags(compiler)]
            status = subprocess.call([*command, *map(str, [*compiling, *linking]), *flags, *libraries])
        except FileNotFoundError as error:
            raise MXNetError(f"there is no compiler {compiler[0]}; install one, or set {variable}") from error
        if status != 0 or not built.exists():
            raise MXNetError(f"{compiler[0]} could not build {output}")
        built.replace(output)
    return output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description} Arguments after -- go to the compiler, which is $CXX or $CC."
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, help="default: the first source's name, ending in .so")


def run(options: argparse.Namespace) -> None:
    build(options.sources, options.output, options.foreign)
