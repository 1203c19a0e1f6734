"""The training examples run as a user runs them, and learn."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
language_models = pytest.mark.parametrize("script", ["lstm_language_model.py", "transformer.py"])


def output_of(script, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / script, *arguments], text=True, timeout=300)


def figures(name, output):
    return [float(figure) for figure in re.findall(rf"{name} ([\d.]+)", output)]


@language_models
def test_language_models_learn_the_made_up_sentences(script):
    first, *_, last = figures("perplexity", output_of(script))
    assert first > 10
    # 320 equally likely sentences of 26 bytes allow about 1.25; less means that the model sees ahead.
    assert 1.2 < last < 1.6


@language_models
def test_language_models_learn_a_file(script, tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("Grüße, und noch einmal von vorn. " * 30, encoding="utf-8")
    first, last = figures("perplexity", output_of(script, path, "--steps", "30"))
    assert last < first / 5


def test_wgan_learns_the_curve_while_the_penalty_holds_the_slope():
    output = output_of("wgan_gp.py")
    first, *_, last = figures("distance", output)
    assert last < first / 4
    assert 0.7 < figures("slope", output)[-1] < 1.5
