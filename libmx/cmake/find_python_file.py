"""Print the file of an installed distribution whose path has a given ending, if there is one.

Usage: find_python_file.py DISTRIBUTION ENDING
"""

import sys
from importlib import metadata
from pathlib import Path

distribution, ending = sys.argv[1:]
try:
    files = metadata.files(distribution) or []
except metadata.PackageNotFoundError:
    files = []
for file in files:
    if str(file).endswith(ending):
        print(Path(str(file.locate())).resolve())
        break
