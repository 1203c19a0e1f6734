"""Arrays, iterators, RecordIO, images and Gluon's DataLoader."""

import pickle
import struct
import zlib

import mxnet as mx
import numpy as np
from harness import for_each, noise, scenario, whole_numbers
from mxnet import gluon, nd
from mxnet.gluon.data.vision import transforms


def picture(height=8, width=10):
    return np.random.randint(0, 256, (height, width, 3)).astype("uint8")


def png(pixels):
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    chunks = [b"IHDR" + header, b"IDAT" + rows, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def write_records(label=lambda index: index):
    writer = mx.recordio.MXIndexedRecordIO("images.idx", "images.rec", "w")
    for index in range(5):
        header = mx.recordio.IRHeader(0, label(index), index, 0)
        writer.write_idx(index, mx.recordio.pack(header, png(picture())))
    writer.close()


KEYS = {
    "row": -1,
    "steps": np.s_[::-1, 1:, ::2],
    "new axes": np.s_[None, ..., 1, None],
    "lists": np.s_[[2, 0], :, [1, 3]],
    "array": np.array([[0, 1], [2, 1]]),
    "element": (1, 2, 3),
}


@for_each(KEYS)
def indexing(key):
    array = noise(3, 4, 5)
    part = array[key].copy()
    array[key] = 2
    yield part, array.copy()
    array[key] = part.asnumpy() * 3
    yield array


@for_each(["float16", "float64", "uint8", "int8", "int32", "int64"])
def arithmetic(dtype):
    a, b = whole_numbers(5, 2, 3).astype(dtype), (whole_numbers(3, 1, 3) + 1).astype(dtype)
    yield a + b, a * 2, 9 - a, a % b, a >= b, a.T, a.sum(axis=0), a.max(), nd.maximum(a, 2)
    yield pickle.loads(pickle.dumps(a)), nd.full((2,), 3, dtype=dtype), nd.arange(3, dtype=dtype), repr(a)


@scenario
def running_sums():
    x = noise(2, 3)
    x.attach_grad()
    with mx.autograd.record():
        sums = nd.cumsum(x, axis=1)
    sums.backward()
    return sums, x.grad, nd.cumsum(x), nd.cumsum(x * 4, axis=0, dtype="float64")


@scenario
def shared_memory():
    original = noise(2, 3).as_in_context(mx.Context("cpu_shared", 0))
    return original, original.context, (original + 1).context, original[1].context


def epoch(iterator):
    return [([each.copy() for each in batch.data + batch.label], batch.pad) for batch in iterator]


@for_each(["pad", "discard", "roll_over"])
def array_iterator(ending):
    arrays = mx.io.NDArrayIter({"a": noise(5, 2), "b": noise(5)}, noise(5), 2, True, ending)
    yield epoch(arrays)
    arrays.reset()
    yield epoch(mx.io.PrefetchingIter(mx.io.ResizeIter(arrays, 4)))


@scenario
def csv_iterator():
    np.savetxt("table", np.random.randn(5, 4), delimiter=",")
    rows = mx.io.CSVIter(data_csv="table", data_shape=(2, 2), batch_size=2)
    return [each.shape for each in rows.provide_data + rows.provide_label], epoch(rows)


@for_each(["ImageRecordIter", "ImageRecordUInt8Iter", "ImageRecordIter_v1"])
def record_iterator(name):
    write_records(lambda index: [index, 2.5])
    make = getattr(mx.io, name)
    return epoch(make(path_imgrec="images.rec", data_shape=(3, 6, 6), batch_size=2, label_width=2, verbose=0))


@scenario
def image_iterators_in_python():
    files = {"path_imgrec": "images.rec", "path_imgidx": "images.idx"}
    write_records()
    yield epoch(mx.image.ImageIter(5, (3, 8, 8), rand_mirror=True, mean=True, std=True, hue=0.2, **files))
    write_records(lambda index: [2, 5, index, 0.1, 0.2, 0.6, 0.9])
    yield epoch(mx.image.ImageDetIter(5, (3, 8, 10), rand_mirror=True, **files))


@scenario
def image_functions():
    encoded = png(picture())
    image = mx.image.imdecode(encoded)
    yield image, mx.image.imdecode(encoded, to_rgb=False), mx.image.random_crop(image, (4, 3))
    yield mx.image.copyMakeBorder(image, 1, 2, 0, 1), mx.image.imresize(image.astype("float32"), 5, 6)
    yield mx.image.imrotate(noise(3, 6, 6), 30)


@for_each(
    {
        "tensor": lambda: transforms.Compose(
            [transforms.ToTensor(), transforms.Normalize((0.1, 0.2, 0.3), 2)]
        ),
        "crop": lambda: transforms.Compose([transforms.CenterCrop(6), transforms.CropResize(1, 1, 4, 3)]),
        "resize": lambda: transforms.Compose([transforms.Cast(), transforms.Resize(4, keep_ratio=True)]),
    }
)
def transform(make):
    return make()(nd.array(picture(), dtype="uint8"))


@scenario
def random_transforms():
    steps = [
        transforms.RandomResizedCrop(6),
        transforms.RandomFlipTopBottom(),
        transforms.RandomColorJitter(0.1, 0.1, 0.1, 0.1),
        transforms.RandomLighting(0.1),
    ]
    image = transforms.Compose(steps)(nd.array(picture(), dtype="uint8"))
    return image.shape, image.dtype


@for_each(
    {
        "no workers": {},
        "processes": {"num_workers": 2},
        "threads": {"num_workers": 2, "thread_pool": True},
        "pinned": {"num_workers": 1, "pin_memory": True},
    }
)
def data_loader(options):
    write_records()
    images = gluon.data.vision.ImageRecordDataset("images.rec").transform_first(transforms.ToTensor())
    if options.get("thread_pool"):  # MXNet's threads would get each other's records
        images = gluon.data.SimpleDataset([images[index] for index in range(5)])
    loader = gluon.data.DataLoader(images, 2, last_batch="rollover", **options)
    return [(x, y, x.context) for _ in range(2) for x, y in loader]
