"""Feed PyTorch from RecordIO files, without MXNet: python pytorch_dataloader.py train.rec

The index, train.idx, must lie beside the records. `mx im2rec` makes both from a folder of images.
"""

import argparse
from collections import Counter
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

import mx


class ImageRecords(Dataset):
    """Pairs of an image and a class. The workers share the reader, whether they are forked or spawned."""

    def __init__(self, path: Path, side: int) -> None:
        self.records = mx.recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "r")
        self.side = side

    def __len__(self) -> int:
        return len(self.records.keys)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        header, encoded = mx.recordio.unpack(self.records.read_idx(self.records.keys[index]))
        image = mx.image.resize_short(mx.image.imdecode(encoded), self.side)
        image, _ = mx.image.center_crop(image, (self.side, self.side))
        # Sets of faces keep several labels in a record, of which the first is the class.
        label = header.label[0] if header.flag else header.label
        return torch.from_numpy(mx.nd.image.to_tensor(image).asnumpy()), int(label)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("--side", type=int, default=112, help="of the square images")
    parser.add_argument("--start", choices=("fork", "spawn"), help="how the workers are started")
    options = parser.parse_args()

    dataset = ImageRecords(options.records, options.side)
    loader = DataLoader(dataset, 32, shuffle=True, num_workers=2, multiprocessing_context=options.start)
    counts, brightness = Counter(), Counter()
    for images, labels in loader:
        for label, mean in zip(labels.tolist(), images.mean((1, 2, 3)).tolist(), strict=True):
            counts[label] += 1
            brightness[label] += mean
    for label, count in sorted(counts.items()):
        print(f"class {label}: {count} images, brightness {brightness[label] / count:.2f}")


if __name__ == "__main__":
    main()
