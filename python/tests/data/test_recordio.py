import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mx
from mx.recordio import MXIndexedRecordIO, MXRecordIO
from pictures import assert_as_in_mxnet, examples_of, picture, write_records
from scripts import piped

FIXTURES = Path(__file__).parents[1] / "fixtures"
MAGIC = bytes.fromhex("0a23d7ce")
RECORDS = [b"", b"a", MAGIC, MAGIC * 3, b"x" + MAGIC, b"abcd" + MAGIC + b"efg", b"x" + MAGIC + b"xyz" + MAGIC]


def write_all(mx, prefix, records):
    writer = mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "w")
    for key, record in enumerate(records):
        writer.write_idx(key, record)
    writer.write_idx(70, mx.recordio.pack(mx.recordio.IRHeader(0, 2.5, 2**40, 3), b"one"))
    writer.write_idx(71, mx.recordio.pack(mx.recordio.IRHeader(0, [1, 2], 4, 0), b"two"))
    writer.close()


def read_all(mx, prefix):
    reader = mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r")
    # MXNet cannot seek once it has met the end of the file.
    by_key = {key: reader.read_idx(key) for key in reversed(reader.keys)}
    reader.reset()
    return list(iter(reader.read, None)), by_key


@pytest.fixture
def numbered(tmp_path):
    with MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w") as writer:
        for key in range(200):
            writer.write_idx(key, record_of(key))
    return MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r")


def record_of(key):
    return bytes([key]) * (key + 1)


def test_files_are_mxnets_byte_for_byte(mxnet, tmp_path):
    write_all(mx, tmp_path / "ours", RECORDS)
    mxnet(write_all, str(tmp_path / "theirs"), RECORDS)
    for suffix in ("rec", "idx"):
        assert (tmp_path / f"ours.{suffix}").read_bytes() == (tmp_path / f"theirs.{suffix}").read_bytes()
    assert read_all(mx, tmp_path / "theirs")[0][: len(RECORDS)] == RECORDS


def test_the_fixtures_still_open():
    in_order, by_key = read_all(mx, FIXTURES / "0.1-records")
    assert in_order[:-2] == [by_key[key] for key in range(len(RECORDS))] == RECORDS
    assert mx.recordio.unpack(by_key[70]) == ((0, 2.5, 2**40, 3), b"one")
    assert mx.recordio.unpack(by_key[71])[0].label.tolist() == [1, 2]
    images, labels = examples_of(
        mx.io.ImageRecordIter(
            path_imgrec=FIXTURES / "0.1-images.rec",
            path_imgidx=FIXTURES / "0.1-images.idx",
            data_shape=(3, 8, 12),
            batch_size=2,
        )
    )
    assert labels.tolist() == [0, 1]
    expected = picture(8, 12).transpose(2, 0, 1)
    np.testing.assert_array_equal(images[0], expected)
    assert 0 < np.abs(images[1] - expected).mean() < 20  # a JPEG


@pytest.mark.parametrize("split", ["train", "test"])
def test_published_records_read_as_in_mxnet(mxnet, models, split):
    prefix = str(models / "rec-cnocr" / f"sample-data_{split}")
    assert read_all(mx, prefix) == mxnet(read_all, prefix)
    settings = {"path_imgrec": f"{prefix}.rec", "label_width": 20, "batch_size": 2, "preprocess_threads": 1}
    for channels in (1, 3):
        assert_as_in_mxnet(mxnet, "ImageRecordIter", {**settings, "data_shape": (channels, 32, 280)}, 2)
    listed = {**settings, "data_shape": (1, 32, 280), "path_imglist": f"{prefix}.lst"}
    assert_as_in_mxnet(mxnet, "ImageRecordIter_v1", listed)


def test_published_lists_and_arrays_read_as_in_mxnet(mxnet, models):
    def read(mx, path, *array_files):
        listed = mx.image.ImageIter(1, (3, 8, 8), path_imglist=path, path_root="").imglist
        arrays = [mx.nd.load(file) for file in array_files]
        arrays = [list(each.values()) if isinstance(each, dict) else each for each in arrays]
        return (
            [(key, mx.nd.array(label).asnumpy().tolist(), name) for key, (label, name) in listed.items()],
            [[(x.shape, x.asnumpy().tobytes()) for x in each] for each in arrays],
        )

    names = (
        "lst-gluoncv-detection/pikachu.lst",
        "imagenet-mean-nd/mean_224.nd",
        "ndarray-legacy-v0/legacy_ndarray.v0",
    )
    paths = [str(models / name) for name in names]
    assert read(mx, *paths) == mxnet(read, *paths)


def test_threads_get_the_records_that_they_ask_for(numbered):
    keys = np.random.default_rng(0).integers(0, 200, (4, 3000)).tolist()
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda own: list(map(numbered.read_idx, own)), keys))
    assert results == [list(map(record_of, own)) for own in keys]


def test_a_seek_holds_whatever_another_thread_reads(numbered):
    numbered.seek(5)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(numbered.read_idx, 9).result() == record_of(9)
    assert [numbered.read(), numbered.read()] == [record_of(5), record_of(6)]


def test_keys_can_be_read_after_the_end_of_the_file(numbered):
    assert len(list(iter(numbered.read, None))) == 200
    assert numbered.read_idx(3) == record_of(3)


def test_threads_that_read_in_order_get_each_record_once(numbered):
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(lambda _: list(iter(numbered.read, None)), range(4)))
    assert sorted(record for part in parts for record in part) == list(map(record_of, range(200)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_on_its_own_and_cannot_write(numbered, tmp_path):
    writer = MXRecordIO(tmp_path / "b.rec", "w")
    writer.write(b"parent")

    def in_child():
        assert list(iter(numbered.read, None)) == list(map(record_of, range(1, 200)))
        assert numbered.read_idx(77) == record_of(77)
        with pytest.raises(mx.MXNetError, match="another process"):
            writer.write(b"child")

    numbered.read()
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert (child.exitcode, numbered.read()) == (0, record_of(1))
    assert list(iter(MXRecordIO(tmp_path / "b.rec", "r").read, None)) == [b"parent"]


def test_readers_can_be_pickled_and_writers_not(numbered, tmp_path):
    assert pickle.loads(pickle.dumps(numbered)).read_idx(7) == record_of(7)
    with pytest.raises(TypeError, match="would empty it"):
        pickle.dumps(MXRecordIO(tmp_path / "b.rec", "w"))


def test_keys_may_be_text_and_an_index_may_come_from_windows(tmp_path):
    index, records = tmp_path / "a.idx", tmp_path / "a.rec"
    with MXIndexedRecordIO(index, records, "w", str) as writer:
        writer.write_idx("größe 1", b"1")
        writer.write_idx("b", b"2")
    index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b"\r\n\r\n"))
    reader = MXIndexedRecordIO(index, records, "r", str)
    assert [(key, reader.read_idx(key)) for key in reader.keys] == [("größe 1", b"1"), ("b", b"2")]
    index.write_text(index.read_text("utf-8-sig"), "utf-16")
    assert MXIndexedRecordIO(index, records, "r", str).idx == reader.idx
    with pytest.raises(mx.MXNetError, match=r"a\.idx: a key does not suit key_type.*größe"):
        MXIndexedRecordIO(index, records, "r")
    index.write_text("0\t0\n1\tx\n")
    with pytest.raises(mx.MXNetError, match=r"a\.idx, line 2"):
        MXIndexedRecordIO(index, records, "r")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-6], "byte 16: the record is cut short"),
        (lambda data: data[:19], "byte 16: the record is cut short"),
        (lambda data: data[:16] + b"oops" + data[20:], "byte 16: no record starts here"),
        (lambda data: data[:20] + b"\xff\xff\xff\x1f" + data[24:], "byte 16: the record is cut short"),
        (lambda data: data[:23] + b"\x60" + data[24:], "byte 16: .* out of order"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "byte 0: .* Git LFS pointer"),
    ],
)
def test_damage_is_reported_with_file_and_position(tmp_path, spoil, message):
    path = tmp_path / "a.rec"
    with MXRecordIO(path, "w") as writer:
        writer.write(b"12345678")
        writer.write(b"abcdefgh")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(mx.MXNetError, match=rf"a\.rec, {message}"):
        list(iter(MXRecordIO(path, "r").read, None))


def test_a_record_that_does_not_fit_the_disk_is_taken_back(tmp_path):
    script = """if True:
        import resource, mx
        writer = mx.recordio.MXRecordIO("a.rec", "w")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        writer.write(b"first")
        try:
            writer.write(bytes(200))
        except mx.MXNetError as error:
            print(error)
        writer.write(b"last")
    """
    assert "cannot write a.rec" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    )
    assert list(iter(MXRecordIO(tmp_path / "a.rec", "r").read, None)) == [b"first", b"last"]


def test_misuse_is_refused(numbered, tmp_path):
    with pytest.raises(ValueError, match="not open for writing"):
        numbered.write(b"")
    with pytest.raises(KeyError):
        numbered.read_idx(200)
    numbered.close()
    with pytest.raises(ValueError, match="not open for reading"):
        numbered.read()
    with pytest.raises(mx.MXNetError, match="not a regular file"):
        MXRecordIO(tmp_path, "r")
    with pytest.raises(ValueError, match="header and labels need 1044"):
        mx.recordio.unpack(b"\xff" + bytes(40))


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 4)])
def test_packed_images_come_back(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    header, result = mx.recordio.unpack_img(mx.recordio.pack_img((0, 3, 4, 0), pixels, img_fmt=".png"))
    assert header == (0, 3, 4, 0)
    np.testing.assert_array_equal(result, pixels, strict=True)


def test_packed_images_are_bgr_as_with_opencv():
    record = mx.recordio.pack_img((0, 0, 0, 0), np.full((8, 8, 3), [200, 0, 0]))
    np.testing.assert_allclose(mx.image.imdecode(mx.recordio.unpack(record)[1])[0, 0], [0, 0, 200], atol=2)


def test_keyed_records_go_through_a_subclass(tmp_path):
    class Reversed(mx.recordio.MXIndexedRecordIO):
        def write(self, buf):
            super().write(buf[::-1])

        def read(self):
            return super().read()[::-1]

    with Reversed(tmp_path / "a.idx", tmp_path / "a.rec", "w") as writer:
        writer.write(b"no key")
        writer.write_idx(3, b"abc")
    reader = Reversed(tmp_path / "a.idx", tmp_path / "a.rec", "r")
    assert (reader.keys, reader.read_idx(3)) == ([3], b"abc")


def test_an_index_that_cannot_be_written_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.idx"):
        mx.recordio.MXIndexedRecordIO(tmp_path / "typo" / "a.idx", tmp_path / "typo" / "a.rec", "w")


def test_an_index_that_is_cut_in_its_last_offset_is_an_error_for_every_reader(tmp_path):
    index, records = tmp_path / "a.idx", write_records(tmp_path / "a.rec", [bytes(8)] * 11)
    whole = index.read_text()
    assert whole.endswith("110\t400\n")
    index.write_text(whole[:-1])
    assert MXIndexedRecordIO(index, records, "r").idx[110] == 400
    for cut in range(2, 7):
        index.write_text(whole[:-cut])
        with pytest.raises(mx.MXNetError, match=r"a\.idx, line 11: "):
            MXIndexedRecordIO(index, records, "r")
        with pytest.raises(mx.MXNetError, match=r"a\.idx, line 11: "):
            mx.io.ImageRecordIter(path_imgrec=records, path_imgidx=index, data_shape=(1, 1, 1), batch_size=1)


@pytest.mark.parametrize(
    "label", [16777217, np.int64(2**53 + 1), 16777217.0, [0.5, -16777217], 1e39, 2**70 + 1], ids=str
)
def test_a_label_that_float32_would_change_is_refused(label):
    with pytest.raises(ValueError, match=r"would become .* in float32"):
        mx.recordio.pack((0, label, 0, 0), b"")


def test_other_labels_and_ids_are_kept():
    labels = [16777216, 2**40, 0.1, 1e30, np.nan, -np.inf]
    header, _ = mx.recordio.unpack(mx.recordio.pack((0, labels, 2**64 - 1, 0), b""))
    np.testing.assert_array_equal(header.label, np.float32(labels))
    assert header.id == 2**64 - 1
    assert mx.recordio.unpack(mx.recordio.pack((0, mx.nd.array([1, 2]), 0, 0), b""))[0].label.tolist() == [
        1,
        2,
    ]


def test_records_stream_from_a_pipe_once(tmp_path):
    records = [*RECORDS, bytes(200_001), b"last"]
    with MXRecordIO(f"file://{tmp_path}/a.rec", "w") as writer:
        for record in records:
            writer.write(record)
    content = (tmp_path / "a.rec").read_bytes()
    with piped(content) as pipe, MXRecordIO(pipe, "r") as reader:
        reader.reset()
        assert list(iter(reader.read, None)) == records
        with pytest.raises(mx.MXNetError, match="a pipe can be read only once"):
            reader.reset()
    for cut in (2, 6):
        with (
            piped(content[:-cut]) as pipe,
            MXRecordIO(pipe, "r") as reader,
            pytest.raises(mx.MXNetError, match="cut short"),
        ):
            list(iter(reader.read, None))
