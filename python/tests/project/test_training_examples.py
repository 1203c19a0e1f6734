"""The examples of Module run as a user runs them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx
from ranks import launch, needs_mpi

EXAMPLES = Path(__file__).parents[3] / "examples"


def output_of(folder, *arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True, timeout=300)


def accuracy_in(output):
    return float(output.partition("Test accuracy ")[2].split()[0])


def test_fine_tuning_learns_a_new_layer_and_keeps_the_others(tmp_path):
    output_of(tmp_path, "-m", "mx", "demo", "--epochs=1")
    assert accuracy_in(output_of(tmp_path, EXAMPLES / "fine_tune.py", "fashion-mnist", "1")) > 0.9
    before, _ = mx.model.load_params(tmp_path / "fashion-mnist", 1)
    after, _ = mx.model.load_params(tmp_path / "fine-tuned", 5)
    assert after.keys() ^ before.keys() == {"scores_weight", "scores_bias", "groups_weight", "groups_bias"}
    for name in after.keys() & before.keys():
        np.testing.assert_array_equal(after[name].asnumpy(), before[name].asnumpy())


def test_packing_images_and_training_from_them(tmp_path):
    assert accuracy_in(output_of(tmp_path, EXAMPLES / "train_from_images.py")) > 0.65
    assert (tmp_path / "packed_train.rec").exists()
    assert mx.model.load_checkpoint(tmp_path / "classifier", 5)[0].list_outputs() == ["softmax_output"]


@needs_mpi
@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_two_ranks_train(kind, tmp_path):
    script = [EXAMPLES / "distributed_training.py", "--epochs=2"]
    result = launch([*script, f"--kvstore={kind}"], folder=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "on 2 rank(s)" in result.stdout
    assert accuracy_in(result.stdout) > 0.7
    if kind == "dist_sync":
        output_of(tmp_path, *script, "--kvstore=local", "--prefix=alone")
        alone, together = (mx.model.load_params(tmp_path / name, 2)[0] for name in ("alone", "distributed"))
        for name, array in alone.items():
            np.testing.assert_allclose(together[name].asnumpy(), array.asnumpy(), atol=1e-5)
