"""docs/settings.md has every environment variable that the library, the C layer or the package names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
USES_ENVIRONMENT = re.compile(r"getenv\b|\benvironb?\b|\benvironment_(text|integer)\(")
# These only pass on the name that their caller gives.
WITHOUT_NAMES = {"c_api/runtime.cc", "libmx/include/mx/common/environment.h"}
NOT_VARIABLES = {"ARMV8", "CPU", "FILE", "JSON"}


def sources():
    for folder, suffixes in (("libmx", ".cc .h"), ("c_api", ".c .cc .h"), ("python/mx", ".py")):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in suffixes.split() and not path.is_relative_to(ROOT / "libmx" / "tests"):
                yield str(path.relative_to(ROOT)), path.read_text()


def variables_in(path, source):
    in_calls = re.findall(r'(?:getenv|environ|environ\.\w+|environment_\w+)[(\[]\s*"(\w+)"', source)
    # A name may reach the call through a list or a table, so every string in capitals counts too.
    in_capitals = [] if path in WITHOUT_NAMES else re.findall(r'"([A-Z][A-Z0-9_]+)"', source)
    return set(in_calls) | (set(in_capitals) - NOT_VARIABLES)


@pytest.fixture(scope="module")
def variables_by_file():
    return {path: variables_in(path, source) for path, source in sources() if USES_ENVIRONMENT.search(source)}


def test_every_variable_is_documented(variables_by_file):
    # A prefix is written `NAME_` or `NAME_*`.
    documented = set(re.findall(r"`(\w+)[*=`]", (ROOT / "docs" / "settings.md").read_text()))
    missing = {path: names - documented for path, names in variables_by_file.items()}
    assert {path: names for path, names in missing.items() if names} == {}


def test_variables_are_named_in_the_file_that_reads_them(variables_by_file):
    assert {path for path, names in variables_by_file.items() if not names} == WITHOUT_NAMES


def test_names_are_found_however_they_are_read(variables_by_file):
    found = set().union(*variables_by_file.values())
    assert {"TMPDIR", "MX_MAX_ISA", "WORLD_SIZE", "CXX", "PYTHONPATH"} <= found
    assert variables_in("new.cc", 'std::getenv("http_proxy")') == {"http_proxy"}
