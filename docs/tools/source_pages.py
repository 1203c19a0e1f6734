"""HTML for the source files that the manual links to. Through Sphinx, these would double the build's time."""

import html
from pathlib import Path

from pages import ROOT, source_page_name
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

_FORMATTER = HtmlFormatter(style="friendly", nobackground=True)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>
body {{ font-family: sans-serif; line-height: 1.5; max-width: 62em; margin: 2em auto; padding: 0 1em; }}
pre {{ background: #f8f9fb; padding: 1em; overflow-x: auto; }}
{colours}
</style>
<a href="{top}index.html">The libmx manual</a>
<h1>{title}</h1>
{body}
"""
_LANGUAGES = {".c": "c", ".cc": "cpp", ".h": "cpp", ".hpp": "cpp", ".jl": "julia", ".py": "py", ".rs": "rust"}
_LEFT_BY_BUILDS = {"__pycache__", "target"}


def _page(path: Path, body: str) -> dict[str, str]:
    name = source_page_name(path)
    title, colours = html.escape(str(path.relative_to(ROOT))), _FORMATTER.get_style_defs()
    return {name: _PAGE.format(title=title, colours=colours, top="../" * name.count("/"), body=body)}


def _listing(file: Path) -> str:
    text = file.read_text(encoding="utf-8", errors="replace")
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        return f"<p>A binary file of {file.stat().st_size:,} bytes.</p>"
    return highlight(text, get_lexer_by_name(_LANGUAGES.get(file.suffix, "text")), _FORMATTER)


def _files_under(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in files if _LEFT_BY_BUILDS.isdisjoint(path.relative_to(folder).parts))


def pages(linked: set[Path]) -> dict[str, str]:
    """The text of each, by its name in the manual. A folder's page lists all files under it."""
    texts, files = {}, {path for path in linked if path.is_file()}
    for folder in linked - files:
        contents = _files_under(folder)
        names = (html.escape(str(file.relative_to(folder))) for file in contents)
        items = "".join(f'<li><a href="{folder.name}/{name}.html">{name}</a></li>\n' for name in names)
        texts |= _page(folder, f"<ul>\n{items}</ul>")
        files.update(contents)
    for file in files:
        texts |= _page(file, _listing(file))
    return texts
