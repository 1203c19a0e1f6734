"""The descriptions of arguments, as libmx and MXNet spell them."""

import re

import pytest


def meaning(type_info):
    """The kind of an argument, the words that it accepts, and its default, in one spelling."""
    kind, _, default = type_info.partition("default=")
    words = set(re.findall(r"\w+", kind.partition("}")[0])) if kind.startswith("{") else set()
    kind = "choice" if words else re.sub(r"-or-Symbol|Symbol or |,.*| \(non-negative\)", "", kind)
    kind = {"Symbol": "NDArray", "Symbol[]": "NDArray[]", "double": "float", "real_t": "float"}.get(
        kind, kind
    )
    items = re.findall(r"[^\s'\[\](),]+", default)
    values = [pytest.approx(float(item), rel=1e-6) if re.match(r"-?\d", item) else item for item in items]
    return kind, words, values or ["None"]
