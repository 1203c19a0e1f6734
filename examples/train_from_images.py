"""Pack a folder of images into RecordIO, and train a classifier from the packed files.

The folder has a subfolder for each class. Without one, some Fashion-MNIST images are saved as such a folder.
The packed files and the checkpoints go into the current folder.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import mx
from mx.demo import SAMPLE, read_examples

SIDE = 28
CROP = 26


def save_sample(folder: Path) -> Path:
    images, labels = read_examples(SAMPLE, "t10k")
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        record = mx.recordio.pack_img((0, 0, 0, 0), image[0], img_fmt=".png", quality=1)
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        (folder / f"class{label}" / f"{number}.png").write_bytes(mx.recordio.unpack(record)[1])
    return folder


def batches(part: str, **augmentation: bool) -> mx.io.DataIter:
    return mx.io.ImageRecordIter(
        path_imgrec=f"packed_{part}.rec",
        path_imgidx=f"packed_{part}.idx",
        data_shape=(3, CROP, CROP),
        batch_size=25,
        scale=1 / 255,
        **augmentation,
    )


def build_network(classes: int) -> mx.sym.Symbol:
    net = mx.sym.var("data")
    for filters in (16, 32):
        net = mx.sym.Convolution(net, kernel=(3, 3), num_filter=filters, no_bias=True)
        net = mx.sym.relu(mx.sym.BatchNorm(net, fix_gamma=False))
        net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="max")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=classes), name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    folder = options.folder or save_sample(Path("images"))

    packing = ["im2rec", "packed", folder, f"--resize={SIDE}", "--train-ratio=0.8"]
    subprocess.run([sys.executable, "-m", "mx", *packing], check=True)
    rows = [row for part in ("train", "val") for row in Path(f"packed_{part}.lst").read_text().splitlines()]
    classes = 1 + max(int(float(row.split("\t")[1])) for row in rows)

    mx.random.seed(0)
    module = mx.mod.Module(build_network(classes))
    module.fit(
        batches("train", shuffle=True, rand_crop=True, rand_mirror=True),
        num_epoch=options.epochs,
        initializer=mx.init.Xavier(),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.003},
        checkpoint="classifier",
        progress=True,
    )
    for name, value in module.score(batches("val"), "accuracy"):
        print(f"Test {name} {value:.3f}")


if __name__ == "__main__":
    main()
