"""Print the functions that the headers declare, one signature a line: the content of exports.txt."""

import re
from pathlib import Path


def declared_signatures(include: Path) -> list[str]:
    signatures = []
    for header in include.rglob("*.h"):
        code = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
        for head, parameters in re.findall(r"^MX_API ([^(]+)\(([^)]*)\);", code, flags=re.MULTILINE):
            types = [re.sub(r" \w+$", "", " ".join(part.split())) for part in parameters.split(",")]
            signatures.append(f"{' '.join(head.split())}({', '.join(types)})")
    return sorted(signatures, key=lambda signature: signature.partition("(")[0].split()[-1])


if __name__ == "__main__":
    print("\n".join(declared_signatures(Path(__file__).parent / "include")))
