import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx
from argument_types import meaning
from pictures import (
    assert_as_in_mxnet,
    encoded,
    epochs_of,
    examples_of,
    picture,
    with_orientation,
    write_records,
)
from scripts import piped

SIZES = [(40, 52), (61, 37), (33, 33), (48, 70), (36, 45), (50, 41), (32, 32)]
MEANS = {"mean_r": 120, "mean_g": 110.4, "mean_b": 100}
DEVIATIONS = {"std_r": 50, "std_g": 60, "std_b": 70}


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    files = [encoded(picture(*size, seed), (".jpg", ".png")[seed % 2]) for seed, size in enumerate(SIZES)]
    files[4] = with_orientation(files[4], 8)
    path = write_records(tmp_path_factory.mktemp("images") / "a.rec", files)
    return {"path_imgrec": path, "data_shape": (3, 24, 30), "batch_size": 3, "verbose": False}


def images_of(settings, **changes):
    return examples_of(mx.io.ImageRecordIter(**settings | changes))[0]


def describe_iterators(mx):
    import ctypes

    library = ctypes.CDLL(
        mx.libinfo.find_lib_path()[0] if hasattr(mx, "libinfo") else str(mx._abi.LIBRARY_PATH)
    )
    count, creators = ctypes.c_uint32(), ctypes.POINTER(ctypes.c_void_p)()
    library.MXListDataIters(ctypes.byref(count), ctypes.byref(creators))
    result = {}
    for creator in creators[: count.value]:
        name, doc = ctypes.c_char_p(), ctypes.c_char_p()
        columns = [ctypes.POINTER(ctypes.c_char_p)() for _ in range(3)]
        library.MXDataIterGetIterInfo(
            ctypes.c_void_p(creator), *map(ctypes.byref, (name, doc, count, *columns))
        )
        result[name.value.decode()] = {
            columns[0][i].decode(): columns[1][i].decode() for i in range(count.value)
        }
    return result


def test_the_iterators_have_mxnets_arguments(mxnet):
    ours, theirs = describe_iterators(mx), mxnet(describe_iterators)
    assert {kind: set(arguments) for kind, arguments in ours.items()} == {
        kind: set(arguments) for kind, arguments in theirs.items()
    }
    for kind, arguments in theirs.items():
        for name, type_info in arguments.items():
            (our_type, our_words, our_default), (their_type, words, default) = map(
                meaning, (ours[kind][name], type_info)
            )
            assert (kind, name, our_type, our_default) == (kind, name, their_type, default)
            assert our_words >= words


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({}, 0),
        ({"data_shape": (1, 24, 30)}, 0),
        ({"mirror": True, **MEANS, **DEVIATIONS, "scale": 2}, 1e-5),
        ({"pad": 5, "fill_value": 9, "data_shape": (3, 42, 42)}, 0),
        ({"data_shape": (3, 64, 48)}, 2),
        ({"min_crop_size": 20, "max_crop_size": 20}, 1),
        *(({"resize": 31, "inter_method": method}, 1) for method in (0, 1, 2, 3, 4, 9)),
        # OpenCV rounds positions twice, so a few fall on the neighbouring 32nd of a pixel.
        *(({"rotate": 25, "inter_method": method}, 10) for method in (1, 2, 4)),
        ({"min_random_scale": 1.5, "max_random_scale": 1.5, "max_img_size": 60}, 10),
        ({"min_aspect_ratio": 0.7, "max_aspect_ratio": 0.7}, 10),
    ],
    ids=str,
)
def test_images_are_mxnets(mxnet, common, settings, tolerance):
    assert_as_in_mxnet(
        mxnet, "ImageRecordIter", {**common, "preprocess_threads": 1, **settings}, 3, tolerance
    )


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ImageRecordIter_v1", {"round_batch": False}),
        ("ImageRecordUInt8Iter_v1", {}),
        ("ImageRecordUInt8Iter", {"mirror": True}),
        ("ImageRecordInt8Iter", MEANS),
        ("ImageRecordIter", {"dtype": "uint8"}),
    ],
)
def test_other_forms_are_mxnets(mxnet, common, kind, settings):
    assert_as_in_mxnet(mxnet, kind, {**common, "preprocess_threads": 1, **settings})


@pytest.mark.parametrize("shuffle", [False, True])
def test_every_epoch_is_whole(common, shuffle):
    for epoch in epochs_of(mx, "ImageRecordIter", {**common, "shuffle": shuffle}, 4):
        ids = [each for batch in epoch for each in batch[3]]
        assert ([batch[2] for batch in epoch], sorted(ids[:7]), ids[7:]) == (
            [0, 0, 2],
            [*range(100, 107)],
            ids[:2],
        )


def test_records_may_come_from_a_pattern_a_uri_or_a_pipe(common):
    path = common["path_imgrec"]
    for source in (path.replace("a.rec", "a.*"), f"file://{path}"):
        np.testing.assert_array_equal(images_of(common, path_imgrec=source), images_of(common))
    with piped(Path(path).read_bytes()) as pipe:
        np.testing.assert_array_equal(images_of(common, path_imgrec=pipe), images_of(common))


def test_every_jpeg_of_a_record_is_turned_as_in_mxnet(mxnet, tmp_path):
    jpeg = encoded(picture(8, 8), ".jpg")
    path = write_records(tmp_path / "a.rec", [with_orientation(jpeg, 6, at) for at in (2, 20)])
    settings = {"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 2, "verbose": False}
    assert_as_in_mxnet(mxnet, "ImageRecordIter", settings)


def test_a_last_batch_that_does_not_wrap_is_padded_with_zeros(common):
    *_, last = mx.io.ImageRecordIter(**common, round_batch=False)
    assert (last.pad, last.label[0].tolist(), last.data[0][1:].asnumpy().any()) == (2, [6, 0, 0], False)


def test_a_mean_image_is_made_once_and_mxnet_reads_it(mxnet, common, tmp_path):
    settings = {**common, "mean_img": str(tmp_path / "mean.bin"), "preprocess_threads": 1}
    plain = images_of(common)
    np.testing.assert_allclose(images_of(settings), plain - plain.mean(0), atol=1e-4)
    assert_as_in_mxnet(mxnet, "ImageRecordIter", {**settings, "mirror": True}, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(3, 17, 19), (3, 1, 1), (1, 40, 9)])
def test_random_crops_of_a_jpeg_are_parts_of_the_whole(tmp_path, shape):
    jpeg = encoded(picture(67, 83), ".jpg")
    whole = mx.image.imdecode(jpeg, flag=shape[0] // 3).asnumpy().transpose(2, 0, 1)
    parts = np.lib.stride_tricks.sliding_window_view(whole, shape)[0]
    places = {part.tobytes(): place for place in np.ndindex(parts.shape[:2]) for part in [parts[place]]}
    settings = {"path_imgrec": write_records(tmp_path / "a.rec", [jpeg] * 400), "data_shape": shape}
    crops = images_of(settings, batch_size=100, rand_crop=True, dtype="uint8")
    found = np.array([places[crop.tobytes()] for crop in crops])
    assert np.all(np.ptp(found, axis=0) > 0.9 * (np.array(parts.shape[:2]) - 1))


def test_half_of_the_images_are_mirrored(tmp_path):
    settings = {"path_imgrec": write_records(tmp_path / "a.rec", [encoded(picture(4, 6))] * 200)}
    images = images_of(settings, data_shape=(3, 4, 6), batch_size=50, rand_mirror=True)
    plain = picture(4, 6).transpose(2, 0, 1)
    is_mirrored = (images == plain[..., ::-1]).all((1, 2, 3))
    assert 70 < is_mirrored.sum() < 130
    assert (images[~is_mirrored] == plain).all()


@pytest.mark.parametrize("angles", ["90,180", (90, 180)], ids=str)
def test_each_image_is_rotated_by_one_of_the_listed_angles(tmp_path, angles):
    path = write_records(tmp_path / "a.rec", [encoded(picture(6, 6))] * 30)
    settings = {"path_imgrec": path, "data_shape": (3, 6, 6), "batch_size": 30}
    expected = {images_of(settings, rotate=angle)[0].tobytes() for angle in (90, 180)}
    assert {image.tobytes() for image in images_of(settings, rotate_list=angles)} == expected


RANDOM = [
    {"random_resized_crop": True, "min_random_area": 0.2, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.33},
    {"max_rotate_angle": 20},
    {"max_shear_ratio": 0.3},
    {"max_aspect_ratio": 0.3},
    {"min_random_scale": 0.8, "max_random_scale": 1.4},
    {"min_crop_size": 12, "max_crop_size": 30, "rand_crop": True},
    {"resize": 30, "inter_method": 10},
    {"brightness": 0.4},
    {"contrast": 0.4},
    {"saturation": 0.4},
    {"pca_noise": 0.2},
    {"random_h": 30},
    {"random_s": 60},
    {"random_l": 60},
    {"max_random_contrast": 0.3},
    {"max_random_illumination": 20},
]


@pytest.mark.parametrize("change", RANDOM, ids=lambda change: next(iter(change)))
def test_random_changes_are_as_strong_as_mxnets(mxnet, tmp_path, change):
    path = write_records(tmp_path / "a.rec", [encoded(picture(36, 40))] * 600)
    settings = {"path_imgrec": path, "data_shape": (3, 24, 24), "batch_size": 600, "verbose": False, **change}
    ours = epochs_of(mx, "ImageRecordIter", settings)[0][0][0]
    theirs = mxnet(epochs_of, "ImageRecordIter", {**settings, "preprocess_threads": 1})[0][0][0]
    spread = theirs.std(0).mean()
    assert ours.std(0).mean() == pytest.approx(spread, rel=0.15)
    assert np.abs(ours.mean(0) - theirs.mean(0)).mean() < 0.6 + 0.15 * spread


def test_batches_follow_the_seed_whatever_the_threads(common):
    def run(**changes):
        settings = {**common, "shuffle": True, "rand_crop": True, "brightness": 0.3, **changes}
        return [
            [(data.tobytes(), ids) for data, _, _, ids in epoch]
            for epoch in epochs_of(mx, "ImageRecordIter", settings, 3)
        ]

    first = run(preprocess_threads=1, prefetch_buffer=1)
    assert first == run(preprocess_threads=5, prefetch_buffer=9)
    assert first[0] != first[1]
    assert first != run(seed=1)
    other = run(seed_aug=1)
    assert other != first
    assert [ids for _, ids in other[0]] == [ids for _, ids in first[0]]


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_shares_lose_and_repeat_nothing(common, has_index, shuffle):
    index = {"path_imgidx": common["path_imgrec"].replace(".rec", ".idx")} if has_index else {}
    shares = [
        examples_of(mx.io.ImageRecordIter(**common, **index, shuffle=shuffle, num_parts=3, part_index=part))[
            1
        ]
        for part in range(3)
    ]
    assert [sorted(share) for share in shares] == [[0, 1], [2, 3], [4, 5, 6]]


def test_several_files_and_labels_from_a_list(common, tmp_path):
    rows = "".join(f'{100 + row};{row},5;{-row};"a; b.png"\r\n' for row in range(7))
    (tmp_path / "a.lst").write_text("\ufeffid;x;y;path\r\n" + rows, "utf-8")
    paths = {"path_imgrec": ";".join([common["path_imgrec"]] * 2), "path_imglist": tmp_path / "a.lst"}
    _, labels = examples_of(mx.io.ImageRecordIter(**common | paths, label_width=2))
    assert labels.tolist() == [[row + 0.5, -row] for row in range(7)] * 2


@pytest.mark.parametrize("extension", [".jpg", ".png"])
def test_a_damaged_image_is_named_and_the_batches_after_it_still_come(tmp_path, extension):
    good = encoded(picture(60, 60), extension)
    path = write_records(tmp_path / "a.rec", [good, good[:-40], good])
    position = mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", path, "r").idx[101]
    batches = mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 8, 8), batch_size=1)
    batches.next()
    with pytest.raises(mx.MXNetError, match=rf"a\.rec, byte {position}, id 101: the \w+ image is damaged"):
        batches.next()
    assert [batch.index.tolist() for batch in batches] == [[102]]


@pytest.mark.parametrize("round_batch", [True, False])
@pytest.mark.parametrize("damaged", [{0}, {1, 2}, {4}, {5, 7}, {4, 5, 6, 7}, {9}, {8, 9}])
def test_the_good_images_of_a_batch_with_damaged_ones_still_come(tmp_path, damaged, round_batch):
    images = [encoded(np.full((8, 8, 3), number + 1, np.uint8), ".png") for number in range(10)]
    path = write_records(tmp_path / "a.rec", [b"?" if n in damaged else images[n] for n in range(10)])
    batches = mx.io.ImageRecordIter(
        path_imgrec=path, data_shape=(3, 8, 8), batch_size=4, round_batch=round_batch
    )
    seen, errors = [], []
    while True:
        try:
            batch = batches.next()
        except StopIteration:
            break
        except mx.MXNetError as error:
            errors += [number for number in range(10) if f"id {100 + number}:" in str(error)]
            continue
        pixels, count = batch.data[0].asnumpy()[:, 0, 0, 0], 4 - batch.pad
        assert (pixels[count:] > 0).tolist() == [round_batch] * batch.pad
        seen += zip(batch.index[:count] - 100, pixels[:count] - 1, strict=True)
    assert (errors, seen) == (sorted(damaged), [(n, n) for n in range(10) if n not in damaged])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rand_miror": True}, "no attribute 'rand_miror'"),
        ({"path_imgrec": "absent.rec"}, "cannot read absent.rec"),
        ({"data_shape": (24, 24, 3)}, "1, 3 or 4 channels"),
        ({"label_width": 2}, "byte 0, id 100: it has 1 labels, but label_width is 2"),
        ({"part_index": 1}, "less than num_parts"),
        ({"num_parts": 9}, "fewer than num_parts"),
        ({"dtype": "uint8", "mean_r": 1}, "cannot be subtracted in uint8"),
        ({"dtype": "int8", "scale": 2}, "need a floating dtype"),
        ({"std_g": 0}, "must be positive"),
        ({"aug_seq": "other"}, "aug_seq"),
        ({"inter_method": 7}, "inter_method"),
        ({"min_crop_size": 50, "max_crop_size": 50}, "but max_crop_size is 50"),
        ({"resize": 2**30}, r"2\^28 pixels"),
    ],
)
def test_bad_settings_are_refused(common, change, message):
    with pytest.raises(mx.MXNetError, match=f"ImageRecordIter: .*{message}"):
        images_of(common, **change)


def test_other_bindings_are_warned_of_unknown_attributes(common, capfd):
    lib, texts = mx._abi.lib, mx._abi.texts
    creators = dict(
        zip(describe_iterators(mx), mx._abi.list_of(ctypes.c_void_p, lib.MXListDataIters), strict=True)
    )
    settings = {**common, "data_name": "x", "and_mirror": 0}
    arguments = (len(settings), texts(settings), texts(map(str, settings.values())))
    batches = mx.io.MXDataIter(
        mx._abi.new_handle(lib.MXDataIterCreateIter, creators["ImageRecordIter"], *arguments)
    )
    assert len(list(batches)) == 3
    assert capfd.readouterr().err == "libmx: ImageRecordIter has no attribute 'and_mirror'\n"


def test_iterators_survive_fork_and_exit(common):
    script = f"""if True:
        import ctypes, os, sys, mx
        def make():
            settings = {common | {"batch_size": 1}}
            return mx.io.ImageRecordIter(**settings, shuffle=True, rand_crop=True, resize=300)
        def rest(batches):
            return [batch.data[0].asnumpy().tobytes() for batch in batches]
        plain, wrapped, twin = make(), mx.io.PrefetchingIter(make()), make()
        for _ in range(8):
            for batches in (plain, wrapped, twin):
                batches.reset()
            child = os.fork()
            if not rest(plain) == rest(wrapped) == rest(twin):
                sys.exit("the batches differ")
            plain.reset(), wrapped.reset(), twin.reset()
            if child == 0:
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(plain))  # never freed, so its threads see the exit
        plain.reset(), wrapped.reset()
        print("done")
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=200) == "done\n"


BOXES = [
    [2, 5, 1, 0.1, 0.2, 0.5, 0.6],
    [3, 6, 9, 0, 0.5, 0.5, 0.9, 0.8, 1, 2, 0, 0, 0.3, 0.4, 0],
    [2, 5, 0, 0, 0, 1, 1],
]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"resize_mode": "fit", "label_pad_width": 20, "label_pad_value": -2},
        {"resize_mode": "shrink", "data_shape": (3, 48, 48)},
        {"rand_mirror_prob": 1, **MEANS, **DEVIATIONS, "scale": 40},
    ],
    ids=str,
)
def test_detection_batches_are_mxnets(mxnet, tmp_path, settings):
    files = [
        encoded(picture(40, 52)),
        with_orientation(encoded(picture(30, 20), ".jpg"), 6),
        encoded(picture(64, 32)),
    ]
    common = {
        "path_imgrec": write_records(tmp_path / "a.rec", files, BOXES),
        "batch_size": 2,
        "verbose": False,
    }
    settings = {**common, "data_shape": (3, 26, 26), "preprocess_threads": 1, **settings}
    assert_as_in_mxnet(mxnet, "ImageDetRecordIter", settings, 2, tolerance=1)


def test_boxes_follow_their_objects_through_crops_padding_and_mirroring(tmp_path):
    pixels = np.zeros((80, 100, 3), np.uint8)
    pixels[16:48, 10:40, 0] = pixels[40:72, 60:90, 1] = 255
    labels = [2, 5, 0, 0.1, 0.2, 0.4, 0.6, 1, 0.6, 0.5, 0.9, 0.9]
    batches = mx.io.ImageDetRecordIter(
        path_imgrec=write_records(tmp_path / "a.rec", [encoded(pixels)] * 100, [labels] * 100),
        data_shape=(3, 64, 64),
        batch_size=50,
        fill_value=0,
        rand_mirror_prob=0.5,
        rand_pad_prob=0.5,
        max_pad_scale=2,
        rand_crop_prob=0.8,
        num_crop_sampler=2,
        min_crop_scales=0.4,
        min_crop_aspect_ratios=0.5,
        max_crop_aspect_ratios=2,
        min_crop_object_coverages=(0.7, 0.9),
    )
    images, rows = examples_of(batches)
    assert set(rows[:, 3]) == {7, 12}
    assert len(np.unique(rows[:, 7])) > 50
    for image, row in zip(images, rows, strict=True):
        for kind, *box in row[6 : 4 + int(row[3])].reshape(-1, 5):
            y, x = np.nonzero(image[int(kind)] > 127)
            np.testing.assert_allclose(
                64 * np.array(box), [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1
            )


@pytest.mark.parametrize(
    ("name", "limit"), [("hue", 40), ("saturation", 80), ("illumination", 50), ("contrast", 0.5)]
)
def test_colours_for_detection_vary_as_in_mxnet(mxnet, tmp_path, name, limit):
    greenish = picture(16, 16) // np.uint8([3, 2, 3]) + np.uint8([20, 100, 20])  # MXNet's hue stops at red
    path = write_records(tmp_path / "a.rec", [encoded(greenish)] * 900, [BOXES[0]] * 900)
    settings = {"path_imgrec": path, "data_shape": (3, 16, 16), "batch_size": 900, "preprocess_threads": 1}
    settings |= {f"max_random_{name}": limit, f"random_{name}_prob": 0.6, "verbose": False}
    ours, theirs = (
        epochs_of(mx, "ImageDetRecordIter", settings),
        mxnet(epochs_of, "ImageDetRecordIter", settings),
    )
    assert ours[0][0][0].std(0).mean() == pytest.approx(theirs[0][0][0].std(0).mean(), rel=0.15)


def test_labels_that_are_not_boxes_are_refused(common):
    with pytest.raises(mx.MXNetError, match="id 100: labels for detection must start with"):
        mx.io.ImageDetRecordIter(**common)
