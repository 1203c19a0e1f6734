"""examples/pretrained_resnet.py, beside the same network in PyTorch."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import mx
from mx._image_files import encode_image
from mx.cli import main

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "pretrained_resnet.py"))


@pytest.fixture(scope="module")
def weights_file():
    try:
        return hf_hub_download(EXAMPLE["REPOSITORY"], "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")


@pytest.fixture
def picture(tmp_path):
    rows, columns = np.mgrid[:260, :340]
    waves = [np.sin(rows / 9) * np.cos(columns / 23), np.cos(np.hypot(rows - 99, columns) / 7), rows / 260]
    path = tmp_path / "waves.png"
    path.write_bytes(encode_image((127 + 127 * np.stack(waves, -1)).astype(np.uint8), ".png", 1))
    return path


def logits_of_pytorch(weights_file, pixels):
    torch = pytest.importorskip("torch")
    from safetensors.numpy import load_file

    functional = torch.nn.functional
    weights = {name: torch.tensor(array) for name, array in load_file(weights_file).items()}

    def layer(x, convolution, norm, stride=1):
        weight = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    config = json.loads(Path(hf_hub_download(EXAMPLE["REPOSITORY"], "config.json")).read_text())
    mean, deviation = (torch.tensor(config["pretrained_cfg"][key]).view(3, 1, 1) for key in ("mean", "std"))
    x = layer((torch.tensor(pixels) / 255 - mean) / deviation, "conv1", "bn1", 2)
    x = functional.max_pool2d(x.relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (layer(y, f"{block}.conv2", f"{block}.bn2") + shortcut).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).numpy()


def test_the_logits_are_pytorchs(weights_file, picture):
    pixels, network = EXAMPLE["read_picture"](picture), EXAMPLE["resnet18"]()
    expected = logits_of_pytorch(weights_file, pixels.asnumpy())
    arguments, states = EXAMPLE["load_parameters"](network)
    (logits,) = mx.bind(network, args={"data": pixels, **arguments}, aux_states=states).forward()
    assert np.ptp(expected) > 5
    np.testing.assert_allclose(logits.asnumpy(), expected, atol=1e-3)


def test_mx_run_agrees_on_the_saved_checkpoint(weights_file, picture, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    EXAMPLE["main"]([str(picture), "--save", "resnet18"])
    printed = capsys.readouterr().out.splitlines()
    command = f"run resnet18 -i {picture.name} --resize 235 --crop 224 --labels resnet18-labels.txt --json"
    assert main(command.split()) == 0
    (best,) = json.loads(capsys.readouterr().out)["results"][0]["outputs"][0]["top"]
    assert [f"{each['score']:6.1%}  {each['label']}" for each in best] == printed


def test_resnet18_has_its_published_size(tmp_path, capsys):
    EXAMPLE["resnet18"]().save(tmp_path / "resnet.json")
    assert main(["info", str(tmp_path), "--shape", "1,3,224,224", "--json"]) == 0
    model = json.loads(capsys.readouterr().out)
    assert (model["parameters"], model["multiply_adds"]) == (11_689_512, 1_814_073_344)
