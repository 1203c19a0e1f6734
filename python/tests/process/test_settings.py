"""The environment variables of docs/settings.md."""

import pytest

import mx
from scripts import run

FIRST_ERROR = """
try:
    mx.nd.ones(1)
except mx.MXNetError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("MX_DISABLE", "fusion, winogard", "MX_DISABLE has 'winogard'; it must be winograd or"),
        ("MX_MAX_ISA", "avx", "MX_MAX_ISA has 'avx'"),
        ("MX_INFERENCE_PRECISION", "half", "MX_INFERENCE_PRECISION has 'half'"),
        ("MX_MEMORY_CACHE_MB", "1G", "MX_MEMORY_CACHE_MB: expected an integer"),
    ],
)
def test_a_misspelt_value_fails_the_first_array(name, value, message):
    assert message in run(FIRST_ERROR, prelude="import mx", **{name: value})


def test_only_the_compiler_reads_settings_again(monkeypatch):
    images, weight = mx.nd.ones((1, 16, 12, 12)), mx.nd.ones((16, 16, 3, 3))
    monkeypatch.setenv("MX_DISABLE", "fusoin")
    assert mx.nd.Convolution(images, weight, kernel=(3, 3), num_filter=16, no_bias=True).min().item() > 143
    with pytest.raises(mx.MXNetError, match="MX_DISABLE has 'fusoin'"):
        mx.sym.var("x").relu().eval(x=images)
