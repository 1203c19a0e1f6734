"""RecordIO files: sequences of byte strings, and the header that image records start with."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p, string_at
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from numpy.typing import NDArray as NumpyArray

from ._abi import FilePath, Owner, decode, encode, encode_path, lib, local_path, new_handle, result_of
from ._choices import checked_choice
from ._image_files import encode_image, exact_labels
from .base import ArgumentError, MXNetError
from .compat._startup._mx_compat.records import end_with_worker, finalizer, is_failure
from .ndarray import array
from .ndarray.ndarray import op

Bytes = bytes | bytearray | memoryview
_File = TypeVar("_File", bound="MXRecordIO")


class _Reader(Owner):
    _free = lib.MXRecordIOReaderFree

    def __init__(self, path: FilePath) -> None:
        self.handle = new_handle(lib.MXRecordIOReaderCreate, encode_path(path))


class _Writer(Owner):
    _free_handle = staticmethod(lib.MXRecordIOWriterFree)  # the module's names may be gone at the end
    __del__ = finalizer(lib, lambda self: self._free_handle(self.handle))

    def __init__(self, path: FilePath, index_path: FilePath | None = None) -> None:
        if index_path is None:
            self.handle = new_handle(lib.MXRecordIOWriterCreate, encode_path(path))
        else:
            self.handle = new_handle(lib.MXRecordIOWriterCreateIndexed, *map(encode_path, (path, index_path)))
        end_with_worker(lib, self, os.fsencode(local_path(path)))

    @property
    def _open_writer(self) -> c_void_p:
        return self.handle


def _check_writable(path: FilePath) -> None:
    is_new = not os.path.lexists(path)
    open(path, "ab").close()
    if is_new:
        os.unlink(path)


class MXRecordIO:
    """A file of records, opened for reading ("r") or writing ("w").

    Threads and forked processes may share a reader. A pickled one starts again at the first record.
    A writer keeps an old file until it is closed, and for good if an exception cuts its work short.
    """

    def __init__(self, uri: FilePath, flag: str) -> None:
        checked_choice("flag", flag, "r", "w")
        self.uri, self.flag, self.writable = uri, flag, flag == "w"
        # Each call holds on to this, so closing on another thread cannot free it meanwhile.
        self._file: _Reader | _Writer | None = None
        self.open()

    @property
    def is_open(self) -> bool:
        """Whether it can be read or written."""
        return self._file is not None

    def open(self) -> None:
        """Open the file at its start; the constructor has done so."""
        self._file = (_Writer if self.writable else _Reader)(self.uri)

    def close(self) -> None:
        """A writer's file becomes durable, and takes the place of the old one."""
        self._close(is_complete=True)

    def _close(self, is_complete: bool) -> None:
        file, self._file = self._file, None
        if isinstance(file, _Writer):
            lib.MXRecordIOWriterClose(file.handle, is_complete)

    def reset(self) -> None:
        """Go back to the first record. For a writer, this empties the file."""
        if isinstance(self._file, _Reader) and not os.path.isfile(local_path(self.uri)):
            lib.MXRecordIOReaderSeek(self._file.handle, 0)  # a pipe that is opened again would go on
            return
        self.close()
        self.open()

    def _opened(self, for_writing: bool) -> Owner:
        file = self._file
        if file is None or for_writing != self.writable:
            raise ArgumentError(f"{self.uri} is not open for {'writing' if for_writing else 'reading'}")
        return file

    def write(self, buf: Bytes) -> None:
        """Append one record."""
        self._append(self._opened(for_writing=True), bytes(memoryview(buf)))

    def _append(self, file: Owner, record: bytes) -> None:
        lib.MXRecordIOWriterWriteRecord(file.handle, record, len(record))

    def read(self) -> bytes | None:
        """The next record, or None at the end of the file."""
        file, address, size = self._opened(for_writing=False), c_void_p(), c_size_t()
        lib.MXRecordIOReaderReadRecord(file.handle, byref(address), byref(size))
        return string_at(address, size.value) if address else None

    def __enter__(self: _File) -> _File:
        return self

    def __exit__(self, _type: object = None, error: BaseException | None = None, *_: object) -> None:
        if is_failure(error):
            self._close(is_complete=False)
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise TypeError(f"the writer of {self.uri} cannot be copied, as opening it again would empty it")
        return {**self.__dict__, "_file": self.is_open}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _file=_Reader(state["uri"]) if state["_file"] else None)


class MXIndexedRecordIO(MXRecordIO):
    """Records with keys, which the text file `idx_path` maps to their positions. `keys` lists them."""

    def __init__(
        self, idx_path: FilePath, uri: FilePath, flag: str, key_type: Callable[[Any], Any] = int
    ) -> None:
        self.idx_path, self.key_type = idx_path, key_type
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        super().__init__(uri, flag)

    def open(self) -> None:
        self.idx, self.keys = {}, []
        if self.writable:
            #: By thread, the key on its way through `write`, which subclasses may override.
            self._next_keys: dict[int, Any] = {}
            try:
                self._file = _Writer(self.uri, self.idx_path)
            except MXNetError:
                _check_writable(local_path(self.idx_path))  # for the index, callers expect an OSError
                raise
            return
        try:
            super().open()  # first, as it brings the new files of an open writer into place
        finally:
            os.stat(local_path(self.idx_path))  # a FileNotFoundError, even if the records are missing too
        self._read_index()

    def _read_index(self) -> None:
        file = self._opened(for_writing=False)
        count, names, positions = c_uint32(), POINTER(c_char_p)(), POINTER(c_uint64)()
        lib.MXRecordIOReaderLoadIndex(
            file.handle, encode_path(self.idx_path), *map(byref, (count, names, positions))
        )
        entries = list(zip(names[: count.value], positions[: count.value], strict=True))
        try:
            self.keys = [self.key_type(decode(name)) for name, _ in entries]
        except ValueError as error:
            raise MXNetError(f"{self.idx_path}: a key does not suit key_type: {error}") from error
        self.idx = {key: position for key, (_, position) in zip(self.keys, entries, strict=True)}

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next one that this thread reads."""
        file = self._opened(for_writing=False)
        lib.MXRecordIOReaderSeek(file.handle, self.idx[idx])

    def tell(self) -> int:
        """The position of the next record."""
        file = self._opened(self.writable)
        function = lib.MXRecordIOWriterTell if self.writable else lib.MXRecordIOReaderTell
        return int(result_of(c_size_t, function, file.handle))

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key."""
        self.seek(idx)
        record = self.read()
        if record is None:
            raise MXNetError(f"{self.uri}, byte {self.idx[idx]}: the file ends before the record {idx!r}")
        return record

    def write_idx(self, idx: Any, buf: Bytes) -> None:
        """Append one record under this key."""
        self._opened(for_writing=True)
        key = self.key_type(idx)
        if set(str(key)) & set("\t\r\n"):
            raise ArgumentError(f"a key cannot hold a tab or a line break, as {key!r} does")
        try:
            self._next_keys[threading.get_ident()] = key
            self.write(buf)
        finally:
            self._next_keys.pop(threading.get_ident(), None)

    def _append(self, file: Owner, record: bytes) -> None:
        if threading.get_ident() not in self._next_keys:
            super()._append(file, record)
            return
        key = self._next_keys.pop(threading.get_ident())
        arguments = (file.handle, encode(f"{key}"), record, len(record))
        self.idx[key] = result_of(c_size_t, lib.MXRecordIOWriterWriteIndexed, *arguments)
        self.keys.append(key)


class IRHeader(NamedTuple):
    """The header of an image record. `label` is a number or several, and `pack` sets `flag` to suit."""

    flag: int
    label: Any
    id: int
    id2: int


_HEADER = struct.Struct("<IfQQ")


def pack(header: IRHeader | tuple[Any, ...], s: Bytes) -> bytes:
    """A record of a header and any bytes. Labels become float32, which must hold whole ones exactly."""
    header = IRHeader(*header)
    labels = exact_labels(header.label, "<f4")
    if labels.ndim == 0:
        return _HEADER.pack(0, float(labels), header.id, header.id2) + s
    return _HEADER.pack(labels.size, 0, header.id, header.id2) + labels.tobytes() + s


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header of a record, and the bytes after it."""
    count = int.from_bytes(s[:4], "little")
    end = _HEADER.size + 4 * count
    if len(s) < end:
        raise ArgumentError(f"the record has {len(s)} bytes, but its header and labels need {end}")
    header = IRHeader(*_HEADER.unpack_from(s))
    if count:
        header = header._replace(label=np.frombuffer(s, "<f4", count, _HEADER.size).copy())
    return header, s[end:]


def pack_img(
    header: IRHeader | tuple[Any, ...], img: ArrayLike, quality: int = 95, img_fmt: str = ".jpg"
) -> bytes:
    """A record of a header and an image, which is grey, or BGR or BGRA as OpenCV has it.

    `img_fmt` is ".jpg", with a quality up to 100, or ".png", where `quality` is a compression up to 9.
    """
    pixels = np.asarray(img)
    if pixels.ndim == 3 and pixels.shape[2] in (3, 4):
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return pack(header, encode_image(pixels, img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, NumpyArray[np.uint8]]:
    """The header and the image of a record: BGR for `iscolor` 1, grey for 0, and as stored for -1.

    As in OpenCV, a JPEG is turned as its EXIF data says, unless `iscolor` is -1.
    """
    header, encoded = unpack(s)
    buffer = array(np.frombuffer(encoded, np.uint8), dtype=np.uint8)
    pixels = op._cvimdecode(buffer, iscolor, to_rgb=False, upright=iscolor >= 0).asnumpy()
    return header, pixels[..., 0] if pixels.shape[2] == 1 else pixels
