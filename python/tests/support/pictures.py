"""Images and record files for tests."""

import numpy as np

import mx


def picture(height, width, seed=0):
    """RGB with smooth slopes, a sharp edge and some noise, so that a shift or a swap of channels shows."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / 5 + seed), np.cos(y / 4 + 2 * seed), np.sin((x + y) / 7) * np.sign(x - width / 3)]
    noise = np.random.default_rng(seed).integers(-8, 9, (height, width, 3))
    return (128 + 100 * np.dstack(waves) + noise).astype(np.uint8)


def encoded(pixels, extension=".png"):
    in_opencv_order = pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), in_opencv_order, img_fmt=extension))[1]


def with_orientation(jpeg, orientation, at=2):
    """The segment comes first, or with `at=20` after the JFIF segment."""
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0" + bytes([orientation]) + bytes(6)
    return jpeg[:at] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2, "big") + exif + jpeg[at:]


def write_records(path, files, labels=None):
    """Record i has the id 100 + i and, by default, the label i. An index is written beside it."""
    with mx.recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "w") as writer:
        for number, content in enumerate(files):
            label = number if labels is None else labels[number]
            writer.write_idx(100 + number, mx.recordio.pack((0, label, 100 + number, 0), content))
    return str(path)


def epochs_of(mx, kind, settings, count=1):
    """For each epoch the data, labels, padding and ids of each batch, on either library."""
    batches, epochs = getattr(mx.io, kind)(**settings), []
    for epoch in range(count):
        if epoch > 0:  # MXNet may crash if an iterator is freed right after this
            batches.reset()
        epochs.append([(b.data[0].asnumpy(), b.label[0].asnumpy(), b.pad, b.index.tolist()) for b in batches])
    return epochs


def assert_as_in_mxnet(mxnet, kind, settings, count=1, tolerance=0):
    """Each epoch is like MXNet's first. Its later ones lack the examples that have filled up a last batch."""
    ours, theirs = epochs_of(mx, kind, settings, count), mxnet(epochs_of, kind, settings) * count
    assert list(map(len, ours)) == list(map(len, theirs))
    for our_epoch, their_epoch in zip(ours, theirs, strict=True):
        for (data, label, pad, ids), expected in zip(our_epoch, their_epoch, strict=True):
            # Without round_batch, MXNet pads with whatever was there.
            valid = len(data) - (0 if settings.get("round_batch", True) else pad)
            assert (data.dtype, label.dtype) == (expected[0].dtype, expected[1].dtype)
            assert pad == expected[2]
            np.testing.assert_allclose(data[:valid] * 1.0, expected[0][:valid], rtol=0, atol=tolerance)
            np.testing.assert_allclose(label[:valid], expected[1][:valid], rtol=1e-6)
            assert label.shape == expected[1].shape
            # MXNet's others leave the ids unset.
            if kind.endswith(("CSVIter", "LibSVMIter", "DetRecordIter", "_v1")):
                assert ids[:valid] == expected[3][:valid]


def examples_of(batches):
    """The data and the labels of one epoch, without padding."""
    parts = [[array.asnumpy()[: len(array) - b.pad] for array in b.data + b.label] for b in batches]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
