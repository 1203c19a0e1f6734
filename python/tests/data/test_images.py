"""Decoding, mx.image and `mx im2rec`."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import mx
from mx.cli import main
from pictures import encoded, examples_of, picture, with_orientation, write_records


def png(width, depth, color_type, rows, **chunks):
    header = struct.pack(">IIBBBBB", width, len(rows), depth, color_type, 0, 0, 0)
    parts = {
        "IHDR": header,
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        "IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body))
        + name.encode()
        + body
        + struct.pack(">I", zlib.crc32(name.encode() + body))
        for name, body in parts.items()
    )


PIXELS = picture(21, 34)
ROWS = [bytes(range(start, start + 240, 10)) for start in range(3)]
FILES = {
    "jpeg": encoded(PIXELS, ".jpg"),
    "grey jpeg": encoded(PIXELS[..., 0], ".jpg"),
    "turned jpeg": with_orientation(encoded(PIXELS, ".jpg"), 3),
    "sideways jpeg": with_orientation(encoded(PIXELS, ".jpg"), 6),
    "sideways jfif": with_orientation(encoded(PIXELS, ".jpg"), 6, at=20),
    "sideways after xmp": with_orientation(
        b"\xff\xd8\xff\xe1\0\x06http" + encoded(PIXELS, ".jpg")[2:], 6, at=10
    ),
    "png": encoded(PIXELS),
    "rgba png": png(6, 8, 6, ROWS),
    "grey and alpha png": png(12, 8, 4, ROWS),
    "16-bit png": png(4, 16, 2, ROWS),
    "1-bit png": png(192, 1, 0, ROWS),
    "palette png": png(48, 4, 3, ROWS, PLTE=bytes(range(0, 240, 5)), tRNS=b"\x00\x80"),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("settings", [{}, {"flag": 0}, {"to_rgb": False}], ids=str)
def test_decoding_is_mxnets(mxnet, tmp_path, name, settings):
    def decode(mx, content, path, settings):
        return [mx.image.imdecode(content, **settings).asnumpy(), mx.image.imread(path, **settings).asnumpy()]

    (tmp_path / "image").write_bytes(FILES[name])
    arguments = (FILES[name], str(tmp_path / "image"), settings)
    np.testing.assert_array_equal(decode(mx, *arguments), mxnet(decode, *arguments), strict=True)


def test_a_cmyk_jpeg_gets_its_colours():
    inks = np.dstack([PIXELS, PIXELS[::-1, :, 0] // 2])
    file = io.BytesIO()
    Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).save(file, "JPEG")
    expected = np.asarray(Image.open(file).convert("RGB"), int)
    assert np.abs(mx.image.imdecode(file.getvalue()).asnumpy() - expected).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations_are_followed(orientation):
    plain = mx.image.imdecode(FILES["jpeg"]).asnumpy()
    turns = [0, 0, 2, 2, 3, 3, 1, 1][orientation - 1]
    expected = np.rot90(plain, turns)[:, :: -1 if orientation in (2, 4, 5, 7) else 1]
    turned = with_orientation(FILES["jpeg"], orientation)
    np.testing.assert_array_equal(mx.image.imdecode(turned), expected)
    np.testing.assert_array_equal(mx.image.imdecode(turned, upright=False), plain)
    jfif = with_orientation(FILES["jpeg"], orientation, at=20)
    np.testing.assert_array_equal(mx.image.imdecode(jfif), plain)
    np.testing.assert_array_equal(mx.image.imdecode(jfif, upright=True), expected)
    _, unpacked = mx.recordio.unpack_img(mx.recordio.pack((0, 0, 0, 0), jfif), 1)
    np.testing.assert_array_equal(unpacked[..., ::-1], expected)


def test_16_bits_are_not_cut_to_8_unasked(tmp_path):
    with pytest.raises(mx.MXNetError, match="16 bits a channel"):
        mx.image.imdecode(FILES["16-bit png"], flag=-1)
    with pytest.raises(ValueError, match="8 bits a channel, but this one reaches 256"):
        mx.recordio.pack_img((0, 0, 0, 0), np.full((2, 2), 256, np.uint16), img_fmt=".png")
    (tmp_path / "depth.png").write_bytes(FILES["16-bit png"])
    assert main(["im2rec", str(tmp_path / "a"), str(tmp_path)]) == 0
    assert packed(tmp_path / "a")[0][1] == FILES["16-bit png"]


@pytest.mark.parametrize("name", ["turned jpeg", "palette png"])
def test_spoilt_files_give_an_image_or_an_error(name):
    content, random = FILES[name], np.random.default_rng(0)
    for length in range(0, len(content) - 2, 7):
        with pytest.raises(mx.MXNetError, match=r"damaged|neither JPEG nor PNG"):
            mx.image.imdecode(content[:length]).asnumpy()
    refused = 0
    for _ in range(300):
        spoilt = bytearray(content)
        spoilt[random.integers(len(content))] ^= 1 << random.integers(8)
        try:
            assert mx.image.imdecode(spoilt).asnumpy().shape[2] == 3
        except mx.MXNetError:
            refused += 1
    assert refused > 10


def test_a_huge_size_in_a_header_is_refused():
    with pytest.raises(mx.MXNetError, match=r"2\^28 pixels, not 900000 x 400"):
        mx.image.imdecode(png(900000, 8, 2, [b""] * 400))


def test_a_file_may_go_once_imread_returns(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(picture(300, 300)))
    image = mx.image.imread(tmp_path / "a.png")
    (tmp_path / "a.png").unlink()
    np.testing.assert_array_equal(image, picture(300, 300))


def test_imread_sees_a_file_as_it_is_now(tmp_path):
    for seed, size in enumerate([(4, 4), (4, 4), (5, 6)]):
        (tmp_path / "a.png").write_bytes(encoded(picture(*size, seed)))
        np.testing.assert_array_equal(mx.image.imread(tmp_path / "a.png"), picture(*size, seed))


def test_random_flips_flip_half_of_the_time():
    mx.random.seed(0)
    image = mx.nd.array([[[0], [1]], [[2], [3]]])
    for flip in (mx.nd.image.random_flip_left_right, mx.nd.image.random_flip_top_bottom):
        assert 70 < sum(flip(image)[0, 0].item() == 0 for _ in range(200)) < 130


@pytest.mark.parametrize(
    "expression",
    [
        "resize_short(x, 12)",
        "resize_short(x, 40, 9)",
        "fixed_crop(x, 3, 2, 10, 8)",
        "center_crop(x, (12, 9))[0]",
        "center_crop(x, (50, 40))[0]",
        "random_crop(x, (12, 9))[0]",
        "random_size_crop(x, (12, 9), 0.2, (0.7, 1.4))[0]",
        "copyMakeBorder(x, 1, 2, 3, 4, type=1)",
        "ForceResizeAug((9, 30), 3)(x)",
        "BrightnessJitterAug(0.5)(x)",
        "ContrastJitterAug(0.5)(x)",
        "SaturationJitterAug(0.5)(x)",
        "HueJitterAug(0.5)(x)",
        "RandomGrayAug(1)(x)",
        "SequentialAug(CreateAugmenter((3, 9, 9), 14, 1, 0, 1, True, True, 0.3, 0.3, 0.3, 0, 0.1))(x)",
    ],
)
def test_functions_and_augmenters_are_mxnets(mxnet, expression):
    def evaluate(mx, expression, pixels):
        import random

        random.seed(3)
        np.random.seed(3)
        return eval(expression, {**vars(mx.image), "x": mx.nd.array(pixels)}).asnumpy()

    np.testing.assert_allclose(
        evaluate(mx, expression, PIXELS), mxnet(evaluate, expression, PIXELS), atol=2e-3
    )


@pytest.fixture
def photos(tmp_path):
    for number in range(7):
        path = tmp_path / "photos" / ("dog", "cät")[number % 2] / f"my {number}.PNG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(picture(20, 30, number)))
    (tmp_path / "photos" / "dog" / "._my 0.PNG").write_bytes(b"what macOS leaves")
    (tmp_path / "photos" / "notes.txt").write_text("no image")
    return tmp_path / "photos"


@pytest.mark.parametrize("last_batch_handle", ["pad", "discard", "roll_over"])
@pytest.mark.parametrize("source", ["records", "index", "list"])
def test_image_iter_is_mxnets(mxnet, photos, tmp_path, source, last_batch_handle):
    def epochs(mx, settings):
        batches, seen = mx.image.ImageIter(3, (3, 12, 16), **settings), []
        for _ in range(2 if settings["last_batch_handle"] == "roll_over" else 1):
            seen += [(b.data[0].asnumpy().tolist(), b.label[0].asnumpy().tolist(), b.pad) for b in batches]
            batches.reset()
        return seen

    assert main(["im2rec", str(tmp_path / "a"), str(photos)]) == 0
    settings = {
        "records": {"path_imgrec": f"{tmp_path}/a.rec"},
        "index": {"path_imgrec": f"{tmp_path}/a.rec", "path_imgidx": f"{tmp_path}/a.idx"},
        "list": {"path_imglist": f"{tmp_path}/a.lst", "path_root": str(photos)},
    }[source] | {"last_batch_handle": last_batch_handle}
    assert epochs(mx, settings) == mxnet(epochs, settings)


def test_image_iter_shares_everything_and_names_a_damaged_image(tmp_path):
    path = write_records(tmp_path / "a.rec", [FILES["png"]] * 5 + [FILES["png"][:99]])
    settings = {"path_imgrec": path, "path_imgidx": tmp_path / "a.idx", "shuffle": True, "num_parts": 4}
    shares = [mx.image.ImageIter(2, (3, 8, 8), **settings, part_index=part) for part in range(4)]
    assert [sorted(examples_of(share)[1]) for share in shares[:3]] == [[0], [1, 2], [3]]
    with pytest.raises(mx.MXNetError, match=r"a\.rec, record 105: .*damaged"):
        list(shares[3])


def test_image_iter_goes_on_after_a_missing_file(tmp_path):
    (tmp_path / "a.png").write_bytes(FILES["png"])
    listed = [[0, "missing.png"], [1, "a.png"]]
    batches = mx.image.ImageIter(1, (3, 8, 8), imglist=listed, path_root=tmp_path)
    with pytest.raises(OSError, match=r"missing\.png"):
        batches.next()
    assert [batch.label[0].item() for batch in batches] == [1]


def outcomes_of_an_epoch(batches):
    outcomes = []
    while len(outcomes) < 10:
        try:
            batch = batches.next()
            outcomes.append(batch.label[0].tolist()[: batches.batch_size - batch.pad])
        except StopIteration:
            break
        except (OSError, mx.MXNetError):
            outcomes.append("error")
    return outcomes


def test_image_iter_ends_its_epoch_despite_errors(tmp_path):
    (tmp_path / "a.png").write_bytes(FILES["png"])
    listed = [[0, "missing.png"], [1, "a.png"], [2, "a.png"], [3, "a.png"]]
    padded = mx.image.ImageIter(2, (3, 8, 8), imglist=listed, path_root=tmp_path)
    assert outcomes_of_an_epoch(padded) == ["error", [1, 2], [3]]

    records = tmp_path / "a.rec"
    with mx.recordio.MXRecordIO(records, "w") as writer:
        for label in range(3):
            writer.write(mx.recordio.pack((0, label, 0, 0), FILES["png"]))
    records.write_bytes(records.read_bytes()[:-10])
    assert outcomes_of_an_epoch(mx.image.ImageIter(1, (3, 8, 8), path_imgrec=records)) == [[0], [1], "error"]


def test_image_iter_loses_no_good_image_or_label(tmp_path):
    (tmp_path / "a.png").write_bytes(FILES["png"])
    listed = [[2**24 + 1, "a.png"], [1, "missing.png"], [2, "a.png"]]
    settings = {"data_shape": (3, 8, 8), "imglist": listed, "path_root": tmp_path}
    assert outcomes_of_an_epoch(mx.image.ImageIter(2, **settings, dtype="int64")) == ["error", [2**24 + 1, 2]]
    with pytest.raises(ValueError, match="the label 16777217 would become"):
        mx.image.ImageIter(2, **settings).next()
    records = write_records(tmp_path / "a.rec", [FILES["png"]] * 2)
    index = tmp_path / "a.idx"
    index.write_text(index.read_text().replace("101\t", "100\t"))
    with pytest.raises(ValueError, match="the key 100 twice"):
        mx.image.ImageIter(1, (3, 8, 8), path_imgrec=records, path_imgidx=index)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0\t16777217.000000\ta.png", "column 2: .* cannot be held exactly in float32"),
        ("first\tcat\ta.png", "column 1: 'first' is not a number"),
        ("first 0 a.png", "column 1: 'first' is not a number"),
    ],
)
def test_no_row_of_a_list_is_dropped_or_changed(tmp_path, row, message):
    (tmp_path / "a.lst").write_text(f"{row}\n1\t1\tb.png\n")
    with pytest.raises(mx.MXNetError, match=f"line 1, {message}"):
        mx.image.ImageIter(1, (3, 8, 8), path_imglist=tmp_path / "a.lst")


def test_image_iter_follows_a_new_list_of_keys(tmp_path):
    (tmp_path / "a.png").write_bytes(FILES["png"])
    batches = mx.image.ImageIter(1, (3, 8, 8), imglist=[[0, "a.png"], [1, "a.png"]], path_root=tmp_path)
    batches.seq = batches.seq[1:]
    assert outcomes_of_an_epoch(batches) == [[1]]


def packed(prefix):
    reader = mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r")
    return [mx.recordio.unpack(reader.read_idx(key)) for key in sorted(reader.keys)]


def test_im2rec_packs_a_folder_without_loss(photos, tmp_path, capsys):
    assert main(["im2rec", str(tmp_path / "a"), str(photos), "--num-thread", "3"]) == 0
    assert "label 0: cät (3 images)\nlabel 1: dog (4 images)" in capsys.readouterr().out
    expected = [(1 - number % 2, encoded(picture(20, 30, number))) for number in (1, 3, 5, 0, 2, 4, 6)]
    assert [(header.label, content) for header, content in packed(tmp_path / "a")] == expected


def test_im2rec_tells_which_files_it_leaves_out(tmp_path, capsys):
    for name in ("a.png", "b.webp"):
        (tmp_path / name).write_bytes(FILES["png"])
    assert main(["im2rec", str(tmp_path / "a"), str(tmp_path), "--list"]) == 0
    assert f"Left out 1 file with other endings than --exts: {tmp_path}/b.webp" in capsys.readouterr().out


def test_im2rec_splits_and_changes_images(photos, tmp_path):
    prefix = str(tmp_path / "a")
    assert main(["im2rec", prefix, str(photos), "--list", "--recursive", "--train-ratio", "0.7"]) == 0
    assert not list(tmp_path.glob("*.rec"))
    assert main(["im2rec", prefix, str(photos), "--resize", "10", "--center-crop", "--color", "0"]) == 0
    train, validation = packed(f"{prefix}_train"), packed(f"{prefix}_val")
    assert (len(train), sorted(header.id for header, _ in train + validation)) == (5, list(range(7)))
    assert {mx.image.imdecode(content, -1).shape for _, content in train} == {(10, 10, 1)}


def test_im2rec_packs_a_list_and_turns_photos_upright(tmp_path):
    (tmp_path / "a b.jpg").write_bytes(FILES["sideways jfif"])
    (tmp_path / "a.lst").write_text("7 1.5 2 a b.jpg\n")
    assert main(["im2rec", str(tmp_path / "a.lst"), str(tmp_path)]) == 0
    ((header, content),) = packed(tmp_path / "a")
    assert (header.id, header.label.tolist(), mx.image.imdecode(content, -1).shape) == (
        7,
        [1.5, 2],
        (34, 21, 3),
    )


def test_im2rec_starts_afresh_once_a_damaged_image_is_removed(photos, tmp_path):
    command = ["im2rec", str(tmp_path / "a"), str(photos)]
    damaged = photos / "dog" / "failed.jpg"
    damaged.write_text("<html>")
    assert main(command) == 1
    damaged.unlink()
    assert main(command) == 0
    assert len(packed(tmp_path / "a")) == 7


def test_im2rec_names_a_damaged_image_and_keeps_the_old_files(photos, tmp_path, capsys):
    command = ["im2rec", str(tmp_path / "a"), str(photos)]
    assert main(command) == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    (photos / "dog" / "my 4.PNG").write_bytes(FILES["png"][:200])
    assert main(command) == 1
    assert "my 4.PNG: " in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_false_switches_a_part_of_the_normalization_off():
    image = mx.nd.full((4, 4, 3), 200, dtype="uint8")
    for step in mx.image.CreateAugmenter((3, 4, 4), mean=True, std=False):
        image = step(image)
    np.testing.assert_allclose(image[0, 0].asnumpy(), [76.32, 83.72, 96.47], rtol=1e-5)
