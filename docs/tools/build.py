"""Build the manual into build/docs. It needs the built library, Sphinx and Doxygen."""

import shutil
import subprocess
import sys
from pathlib import Path

import operator_reference
import pages
import python_reference
import source_pages

import mx

TOOLS = Path(__file__).resolve().parent
#: All that Sphinx reads, so that nothing is generated in docs/.
STAGE = pages.ROOT / "build" / "docs-source"
OUTPUT = pages.ROOT / "build" / "docs"

HEADERS_PAGE = """# C API and headers

Doxygen makes these pages from the comments in the headers.

- <a href="../headers/c__api_8h.html">The C API</a>; [Embedding in C](../c.md) is its guide.
- <a href="../headers/plugin_8hpp.html">Plugins in C++</a> and <a href="../headers/plugin_8h.html">in C</a>;
  see [Custom operators](../custom_operators.md).
- <a href="../headers/files.html">All headers</a>, with the interface of each module of the
  [architecture](../architecture.md).
"""


def write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def write_pages() -> None:
    written, linked = pages.pages()
    write(STAGE, written | operator_reference.pages() | python_reference.pages())
    write(STAGE, {"reference/headers.md": HEADERS_PAGE})
    for picture in pages.DOCS.glob("*.svg"):
        shutil.copy(picture, STAGE)
    write(OUTPUT, source_pages.pages(linked))


def run_doxygen() -> int:
    settings = (TOOLS / "Doxyfile").read_text()
    settings += f'PROJECT_NUMBER = {mx.__version__}\nHTML_OUTPUT = "{OUTPUT / "headers"}"\n'
    return subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=pages.ROOT).returncode


def run_sphinx() -> int:
    options = ["--quiet", "--fail-on-warning", "--jobs=auto"]
    options += [f"--conf-dir={TOOLS}", f"--doctree-dir={STAGE / '.doctrees'}"]
    return subprocess.run([sys.executable, "-m", "sphinx", *options, STAGE, OUTPUT]).returncode


def main() -> None:
    for folder in (STAGE, OUTPUT):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    write_pages()
    if run_doxygen() or run_sphinx():
        sys.exit("The manual has faults; see above.")
    print(f"The manual starts at {OUTPUT / 'index.html'}")


if __name__ == "__main__":
    main()
