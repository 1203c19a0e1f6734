"""Classifies a picture with a ResNet-18 that was trained in PyTorch, from its safetensors file.

    pip install huggingface_hub
    python pretrained_resnet.py cat.jpg --save resnet18
    mx run resnet18 --input cat.jpg --resize 235 --crop 224 --labels resnet18-labels.txt

The weights are timm/resnet18.a1_in1k. The class names are those of microsoft/resnet-50, unless --labels
names a file of them.
"""

import argparse
import json
from pathlib import Path

from huggingface_hub import hf_hub_download

import mx

REPOSITORY = "timm/resnet18.a1_in1k"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The model was evaluated on the central 95% of each picture.
SHORTER_SIDE, SIDE = 235, 224


def normalized_convolution(x, filters, kernel, stride, convolution, norm):
    """The variables have PyTorch's names, so the file's arrays need no renaming."""
    x = mx.sym.Convolution(
        x,
        mx.sym.var(f"{convolution}.weight"),
        kernel=(kernel, kernel),
        stride=(stride, stride),
        pad=(kernel // 2, kernel // 2),
        num_filter=filters,
        no_bias=True,
        name=convolution,
    )
    arrays = [mx.sym.var(f"{norm}.{part}") for part in ("weight", "bias", "running_mean", "running_var")]
    return mx.sym.BatchNorm(x, *arrays, eps=1e-5, fix_gamma=False, name=norm)


def residual_block(x, filters, stride, name):
    y = mx.sym.relu(normalized_convolution(x, filters, 3, stride, f"{name}.conv1", f"{name}.bn1"))
    y = normalized_convolution(y, filters, 3, 1, f"{name}.conv2", f"{name}.bn2")
    if stride != 1:
        x = normalized_convolution(x, filters, 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
    return mx.sym.relu(x + y)


def resnet18():
    """From RGB pixels between 0 and 255 to logits."""
    x = mx.sym.image.normalize(mx.sym.var("data") / 255, mean=MEAN, std=DEVIATION)
    x = mx.sym.relu(normalized_convolution(x, 64, 7, 2, "conv1", "bn1"))
    x = mx.sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        x = residual_block(x, filters, 1 if stage == 1 else 2, f"layer{stage}.0")
        x = residual_block(x, filters, 1, f"layer{stage}.1")
    x = mx.sym.Pooling(x, global_pool=True, pool_type="avg")
    return mx.sym.FullyConnected(
        x, mx.sym.var("fc.weight"), mx.sym.var("fc.bias"), num_hidden=1000, name="fc"
    )


def load_parameters(network):
    """The arguments and the auxiliary states."""
    saved = mx.nd.load(hf_hub_download(REPOSITORY, "model.safetensors"))
    arguments = {name: saved[name] for name in network.list_arguments() if name != "data"}
    return arguments, {name: saved[name] for name in network.list_auxiliary_states()}


def class_names():
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    return [names[str(index)] for index in range(len(names))]


def read_picture(path):
    picture = mx.image.resize_short(mx.image.imread(path, upright=True), SHORTER_SIDE, interp=9)
    picture, _ = mx.image.center_crop(picture, (SIDE, SIDE))
    return picture.transpose((2, 0, 1)).expand_dims(0).astype("float32")


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("picture", type=Path, help="a JPEG or PNG file")
    parser.add_argument("--labels", type=Path, help="the 1,000 class names, one to a line")
    parser.add_argument("--save", metavar="PREFIX", help="also save a checkpoint and the class names")
    options = parser.parse_args(words)

    picture = read_picture(options.picture)
    names = options.labels.read_text("utf-8-sig").splitlines() if options.labels else class_names()
    network = mx.sym.softmax(resnet18(), name="probabilities")
    arguments, states = load_parameters(network)
    executor = mx.bind(network, args={"data": picture, **arguments}, aux_states=states)
    probabilities = executor.forward()[0].asnumpy()[0]
    for index in probabilities.argsort()[::-1][:5]:
        print(f"{probabilities[index]:6.1%}  {names[index]}")

    if options.save:
        mx.model.save_checkpoint(options.save, 0, network, arguments, states)
        Path(f"{options.save}-labels.txt").write_text("\n".join(names) + "\n", "utf-8")


if __name__ == "__main__":
    main()
