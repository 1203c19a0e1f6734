"""The written pages, whose links are made for a git host."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
README = ROOT / "README.md"

_CODE_OR_LINK = re.compile(r"```.*?```|\]\((?!https?:)(?P<path>[^)#\s]+)(?P<anchor>#[^)]*)?\)", re.DOTALL)


def source_page_name(path: Path) -> str:
    """Where the manual shows a file or a folder of the repository."""
    return f"source/{path.relative_to(ROOT)}.html"


def _with_manual_links(page: Path, linked: set[Path]) -> str:
    """Adds the files outside the manual to `linked`. A broken link is left for Sphinx to report."""

    def rewrite(match: re.Match[str]) -> str:
        if match["path"] is None or not (target := (page.parent / match["path"]).resolve()).exists():
            return match[0]
        if target == README or (target.parent == DOCS and target.is_file()):
            return f"]({'index.md' if target == README else target.name}{match['anchor'] or ''})"
        linked.add(target)
        return f"]({source_page_name(target)}){{.external}}"

    return _CODE_OR_LINK.sub(rewrite, page.read_text(encoding="utf-8"))


def pages() -> tuple[dict[str, str], set[Path]]:
    """The text of each by its name in the manual, and the other files and folders that they link to."""
    linked: set[Path] = set()
    texts = {page.name: _with_manual_links(page, linked) for page in DOCS.glob("*.md")}
    texts["index.md"] = f"{_with_manual_links(README, linked)}\n{texts['index.md']}"
    return texts, linked
