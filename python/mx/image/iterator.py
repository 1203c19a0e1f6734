"""Batches of images, with augmenters written in Python."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import recordio
from .._abi import FilePath, local_path
from .._choices import checked_choice
from .._image_files import exact_labels, read_image_list
from ..base import ArgumentError, MXNetError
from ..io import DataBatch, DataDesc, DataIter
from ..ndarray import NDArray, array, op
from .augmenters import CreateAugmenter
from .functions import imdecode

Example = tuple[NDArray, Any]


class ImageIter(DataIter):
    """Images from a `.rec` file, or from files under `path_root`. Slower than `mx.io.ImageRecordIter`.

    A `.lst` file (`path_imglist`) or a list of `[label, ..., path]` (`imglist`) names the files, or gives
    other labels to the records. Shuffling or sharing records needs `path_imgidx`. Without `aug_list`,
    further keywords go to `CreateAugmenter`. `dtype` is that of the labels, and `last_batch_handle` is as
    for `mx.io.NDArrayIter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: FilePath | None = None,
        path_imglist: FilePath | None = None,
        path_root: FilePath | None = None,
        path_imgidx: FilePath | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[[NDArray], NDArray]] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        if batch_size < 1 or not 0 <= part_index < num_parts:
            raise ArgumentError("batch_size must be at least 1, and part_index from 0 to num_parts - 1")
        checked_choice("last_batch_handle", last_batch_handle, "pad", "discard", "roll_over")
        if aug_list is not None and kwargs:
            raise ArgumentError(f"with aug_list, these would have no effect: {', '.join(kwargs)}")
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self.dtype = tuple(data_shape), label_width, dtype
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]

        self.imgrec: Any = None
        if path_imgrec and path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
        elif path_imgrec:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
        self.imglist = _listed_images(path_imglist, imglist)
        self.seq = self._share_of_keys(part_index, num_parts)
        self.hard_reset()

    def _share_of_keys(self, part_index: int, num_parts: int) -> list[Any] | None:
        """None for records that can only be read in order."""
        if self.imgrec is None:
            if self.imglist is None:
                raise ArgumentError("one of path_imgrec, path_imglist and imglist is required")
            keys = list(self.imglist)
        elif isinstance(self.imgrec, recordio.MXIndexedRecordIO):
            if len(self.imgrec.idx) < len(self.imgrec.keys):
                key, _ = Counter(self.imgrec.keys).most_common(1)[0]
                raise ArgumentError(
                    f"{self.imgrec.idx_path} has the key {key} twice, so a record would be left out"
                )
            keys = list(self.imgrec.keys if self.imglist is None else self.imglist)
        elif self.shuffle or num_parts > 1:
            raise ArgumentError("shuffle and num_parts need path_imgidx")
        else:
            return None
        return keys[len(keys) * part_index // num_parts : len(keys) * (part_index + 1) // num_parts]

    def hard_reset(self) -> None:
        """Start an epoch, and forget what was to be rolled over."""
        self._left_over: list[Example] = []
        self.reset()

    def reset(self) -> None:
        if self.shuffle and self.seq is not None:
            random.shuffle(self.seq)
        self._samples = self._read_samples()
        self._gathered, self._left_over = self._left_over, []
        # As in MXNet, the batch after a roll-over counts the examples that complete it as its padding.
        self._next_pad = -len(self._gathered) % self.batch_size

    def _read_samples(self) -> Iterator[tuple[Any, bytes]]:
        """No generator, since an error on one image would end that, and the epoch with it."""
        return itertools.starmap(self._sample, self._places())

    def _places(self) -> Iterator[tuple[Any, bytes | None]]:
        """Keys; or without an index numbers and records, which end at any damage to the file."""
        if self.seq is None:
            self.imgrec.reset()
            yield from enumerate(iter(self.imgrec.read, None))
        else:
            yield from ((key, None) for key in self.seq)

    def _sample(self, key: Any, record: bytes | None) -> tuple[Any, bytes]:
        if self.imgrec is not None:
            return self._unpacked(key, self.imgrec.read_idx(key) if record is None else record)
        assert self.imglist is not None
        label, self._place = self.imglist[key]
        return label, self.read_image(self._place)

    def _unpacked(self, place: Any, record: bytes) -> tuple[Any, bytes]:
        """`place` is the record's key, or without an index its number."""
        header, encoded = recordio.unpack(record)
        self._place = f"{self.imgrec.uri}, record {place}"
        key = header.id if self.seq is None else place
        return header.label if self.imglist is None else self.imglist[key][0], encoded

    def next_sample(self) -> tuple[Any, bytes]:
        """The label and the bytes of the next image. Raises StopIteration at the end of the epoch."""
        return next(self._samples)

    def _fill(self, examples: list[Example]) -> None:
        while len(examples) < self.batch_size:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                return
            try:
                image = self.imdecode(encoded)
                image.wait_to_read()
            except MXNetError as error:
                raise MXNetError(f"{self._place}: {error}") from None
            if np.size(label) != self.label_width:
                raise ArgumentError(
                    f"{self._place} has {np.size(label)} labels, but label_width is {self.label_width}"
                )
            labels = exact_labels(label, self.dtype).ravel()
            examples.append((self.postprocess_data(self.augmentation_transform(image)), labels))

    def _pad(self, examples: list[Example]) -> None:
        """Fills up from the start of the data, and ends the epoch."""
        try:
            for _ in range(self.batch_size - len(examples)):  # each pass adds at least one
                self._samples = self._read_samples()
                self._fill(examples)
        except (OSError, MXNetError):  # raised already, when the epoch came to that image
            examples += examples[-1:] * (self.batch_size - len(examples))
        finally:
            self._samples = iter(())

    def next(self) -> DataBatch:
        self._fill(self._gathered)  # after an error on one image, the others wait there for the next call
        examples, pad = self._gathered, self._next_pad
        self._gathered, self._next_pad = [], 0
        if len(examples) < self.batch_size:
            if examples and self.last_batch_handle == "roll_over":
                self._left_over = examples
            if not examples or self.last_batch_handle != "pad":
                raise StopIteration
            pad = self.batch_size - len(examples)
            self._pad(examples)
        data = op.stack(*(image.astype(np.float32, copy=False) for image, _ in examples))
        if data.shape[1:] != self.data_shape:
            raise ArgumentError(
                f"the augmenters give images of shape {data.shape[1:]}, not {self.data_shape}"
            )
        labels = np.reshape([label for _, label in examples], self.provide_label[0].shape)
        return DataBatch([data], [array(labels, dtype=self.dtype)], pad)

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raise unless the shape is (1 or 3, height, width)."""
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise ArgumentError(f"data_shape must be (1 or 3, height, width), not {data_shape}")

    def imdecode(self, s: bytes) -> NDArray:
        """Decode an image, in colour or grey as `data_shape` asks."""
        return imdecode(s, flag=int(self.data_shape[0] == 3))

    def read_image(self, fname: FilePath) -> bytes:
        """The bytes of a file under `path_root`."""
        return Path(local_path(self.path_root or ""), fname).read_bytes()

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """Apply each augmenter in turn."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> Any:
        """The last step before an image joins its batch."""
        return op.transpose(datum, axes=(2, 0, 1))


def _listed_images(
    path: FilePath | None, rows: Sequence[Sequence[Any]] | None
) -> dict[int, tuple[Any, Any]] | None:
    """The labels and the path, by id."""
    if not path:
        return None if rows is None else {key: (np.ravel(row[:-1]), row[-1]) for key, row in enumerate(rows)}
    images: dict[int, tuple[Any, Any]] = {}
    for image in read_image_list(path):
        if image.id in images:
            raise ArgumentError(f"{path} has the id {image.id} twice")
        images[image.id] = (image.labels, image.path)
    return images
