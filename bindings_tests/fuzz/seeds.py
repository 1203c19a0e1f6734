"""Valid inputs for each fuzz target, in the forms that targets.h describes, and words to mix into them."""

import gzip
import io
import json
import re
import struct
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import mx
from internal_cases import function_of, internal_cases
from onnx_files import onnx_model
from operator_cases import collect
from pictures import encoded, picture, with_orientation, write_records
from random_graphs import random_graph

DTYPES = ("float32", "float64", "float16", "bfloat16", "int32", "int64", "int8", "uint8", "bool")
SPARSE = np.array([[0, 1, 2], [0, 0, 0], [3, 0, 4]], "float32")


def saved(arrays, ending):
    with tempfile.NamedTemporaryFile(suffix=ending) as file:
        mx.nd.save(file.name, arrays)
        return Path(file.name).read_bytes()


def dense_arrays():
    arrays = {f"arg:{dtype}": mx.nd.array(SPARSE[:2], dtype=dtype) for dtype in DTYPES}
    return arrays | {"scalar": mx.nd.ones(1).sum().reshape(()), "empty": mx.nd.array(np.zeros((2, 0)))}


def sparse_arrays():
    return {storage: mx.nd.array(SPARSE).tostype(storage) for storage in ("csr", "row_sparse")}


def params():
    for name, array in (dense_arrays() | sparse_arrays()).items():
        yield saved({name: array}, ".params")
        yield saved([array], ".params")[24:-8]
    values = struct.pack("<iii2f", 1, 0, 0, 1, 2)
    yield struct.pack("<II", 1, 2) + values
    yield struct.pack("<Iiq", 0xF993FAC8, 1, 2) + values


def numpy():
    def written(write, *arguments, **named):
        write(file := io.BytesIO(), *arguments, **named)
        return file.getvalue()

    for dtype in set(DTYPES) - {"bfloat16"}:
        yield written(np.save, SPARSE.astype(dtype))
    yield written(np.save, np.asfortranarray(SPARSE[:2]))
    yield written(np.savez, SPARSE, np.float32(3))
    yield written(np.savez_compressed, weight=SPARSE)
    yield written(scipy.sparse.save_npz, scipy.sparse.csr_matrix(SPARSE), compressed=False)
    for name, array in (dense_arrays() | sparse_arrays()).items():
        yield saved({name: array}, ".npz")


def safetensors():
    yield saved(dense_arrays(), ".safetensors")
    for name, array in dense_arrays().items():
        yield saved({name: array, "other": array}, ".safetensors")


def small_cases(*more):
    for case in [*collect("CASES"), *more]:
        values = case.draw()
        if all(value.size <= 4096 for value in values):
            yield case, values


def control_flow():
    data, state = mx.sym.var("data", shape=(3, 2)), mx.sym.var("state", shape=(2,))
    outputs, _ = mx.sym.contrib.foreach(lambda row, total: (row * total, row + total), data, state)
    yield outputs
    yield mx.sym.contrib.cond(state.sum() > 1, lambda: data * 2, lambda: data + 1)
    outputs, _ = mx.sym.contrib.while_loop(
        lambda total: total.sum() < 5, lambda total: ([total], [total + 1]), [state], max_iterations=4
    )
    yield outputs[0]


def symbol():
    symbols = list(control_flow())
    for case, values in small_cases(*internal_cases()):
        inputs = [
            mx.sym.var(f"x{index}", shape=value.shape, dtype=value.dtype)
            for index, value in enumerate(values)
        ]
        symbols.append(function_of(mx.sym, case.op)(*inputs, **case.attributes, name="y"))
    for seed in range(40):
        shape = (1, 4, 6, 5)
        symbols.append(random_graph(shape, seed, depth=4)(data=mx.sym.var("data", shape=shape)))
    for one in symbols:
        graph = json.loads(one.tojson())
        del graph["node_row_ptr"], graph["arg_nodes"]
        yield json.dumps(graph, separators=(",", ":")).encode()
    del graph["attrs"]  # the oldest files have no version
    yield json.dumps(graph).replace('"attrs"', '"param"').encode()


def operator():
    def array(value, spec, storage):
        numbers = [f"{number:.2g}" for number in value.ravel()[:12].astype(float)] or ["0"]
        words = ["array", str(value.dtype), storage, *map(str, value.shape), ":", *numbers]
        return " ".join(words) + ("" if spec.varies else " ")

    for case, values in small_cases():
        settings = [f"{key}={value}" for key, value in case.attributes.items()]
        for storage in ("default", "csr", "row_sparse") if values and values[0].ndim == 2 else ("default",):
            storages = [storage] + ["default"] * len(values)
            arrays = map(array, values, case.inputs, storages)
            yield "\n".join([case.op, *settings, *arrays, *["training"] * case.is_training]).encode()


def with_files(iterator, settings, *files):
    lines = [iterator, *(f"{key}={value}" for key, value in settings.items())]
    return b"\n#file\n".join(["\n".join(lines).encode(), *files])


def text_forms(text):
    yield from (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"))
    yield gzip.compress(text.encode(), mtime=0)


def csv():
    settings = {"data_csv": "a", "data_shape": (2,), "batch_size": 2}
    more = {
        "label_csv": "b",
        "dtype": "int32",
        "shuffle": 1,
        "round_batch": 0,
        "num_parts": 2,
        "part_index": 1,
    }
    for text in ("1,2\n3,4\n5,-6e1\n", 'Title\nx;y\n"1,5";2\n\n# note\n3;nan\n', "1\t2\n3 \t 4\n"):
        for form in text_forms(text):
            yield with_files("CSVIter", settings, form)
            yield with_files("CSVIter", settings | more, form, b"0\n1\n2\n")


def libsvm():
    settings = {"data_libsvm": "a", "data_shape": (5,), "batch_size": 2}
    more = {"label_libsvm": "b", "label_shape": (3,), "dtype": "float64", "shuffle": 1, "num_parts": 2}
    for text in ("1 0:1.5 4:2\n-1\n0 qid:3 3:1 1:2 # note\n", "Title\n1;0:1,5;2:3\n0;1:1\n1;2:2\n"):
        for form in text_forms(text):
            yield with_files("LibSVMIter", settings, form)
            yield with_files("LibSVMIter", settings | more, form, b"0 1:1\n0 0:1 2:1\n0\n")


def mnist():
    images, labels = struct.pack(">4I", 0x803, 4, 2, 3) + bytes(24), struct.pack(">2I", 0x801, 4) + bytes(4)
    settings = {"image": "a", "label": "b", "batch_size": 2, "flat": 0, "shuffle": 1, "num_parts": 1}
    yield with_files("MNISTIter", settings, images, labels)
    yield with_files("MNISTIter", settings, gzip.compress(images, mtime=0), labels)


def recordio():
    pixels = picture(9, 12)
    images = [encoded(pixels), encoded(pixels[..., 0]), with_orientation(encoded(pixels, ".jpg"), 6)]
    settings = {"path_imgrec": "a", "data_shape": (3, 4, 5), "batch_size": 1, "preprocess_threads": 1}
    plain = [
        {"resize": 6, "inter_method": 10, "rand_crop": 1, "pad": 1, "path_imgidx": "b", "shuffle": 1},
        {"max_rotate_angle": 10, "max_shear_ratio": 0.1, "min_random_scale": 0.9, "max_img_size": 20},
        {
            "random_resized_crop": 1,
            "min_random_area": 0.5,
            "brightness": 0.1,
            "random_h": 9,
            "pca_noise": 0.1,
        },
        {"min_crop_size": 4, "max_crop_size": 6, "mean_r": 9, "std_g": 2, "dtype": "float16"},
    ]
    boxes = {"label_width": -1, "rand_crop_prob": 1, "min_crop_scales": (0.5,), "rand_pad_prob": 1}
    boxes |= {"max_pad_scale": 2, "rand_mirror_prob": 0.5, "label_pad_width": 12, "resize_mode": "fit"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.rec"
        for image in [*images, b"four\x0a\x23\xd7\xce is a marker"]:
            write_records(path, [image])
            files = path.read_bytes(), path.with_suffix(".idx").read_bytes()
            for more in plain:
                yield with_files("ImageRecordIter", settings | more, *files)
            yield with_files(
                "ImageRecordIter", settings | {"path_imglist": "b"}, files[0], b"100\t1\tx.png\n"
            )
            write_records(path, [image], [[2, 5, 0, 0.1, 0.2, 0.8, 0.9]])
            yield with_files("ImageDetRecordIter", settings | boxes, path.read_bytes())


def onnx():
    """The standard's cases, also with their small inputs as initializers, where sizes are read from those."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases[::4]:
        model, (inputs, _) = case.model, case.data_sets[0]
        for info, value in zip(model.graph.input[1:], inputs[1:], strict=False):
            if getattr(value, "size", 99) <= 8:
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
        if model.ByteSize() < 6000:
            yield model.SerializeToString()
    text = """g (float[2, 3] x) => (float[2, 3] y) <float[3] w = {1, 2, 3}> { y = local.f<alpha = 0.5>(x, w) }
        <domain: "local", opset_import: ["": 18]>
        f <alpha> (a, b) => (d) { c = Add(a, b) d = Elu<alpha: float = @alpha>(c) }"""
    yield onnx_model(text).SerializeToString()


TARGETS = (params, numpy, safetensors, symbol, onnx, operator, csv, libsvm, mnist, recordio)


def words_for(target):
    """Whole settings, since a fuzzer would take long to spell one."""
    settings = set()
    if target in (symbol, operator):
        for name in {case.op for case in collect("CASES")}:
            for key, kind, _ in mx._registry.find_operator(name).arguments:
                choices = re.findall(r"'(\w+)'", kind.partition("}")[0]) if kind.startswith("{") else []
                default = "(1, 2)" if kind.startswith(("Shape", "tuple")) else "1"
                settings |= {(key, value) for value in choices or [default] if "NDArray" not in kind}
    if target is symbol:
        keys = ("__shape__", "__dtype__", "__storage_type__", "__layout__")
        words = [f'"{key}":"{value}",' for key, value in settings | {(key, "1") for key in keys}]
        return sorted([*words, '"control_deps":[0],', '"is_np_shape":["int",1],', ",[0,0,0]", ",[1,1,0]"])
    words = [f"\n{key}={value}\n" for key, value in settings]
    return sorted(
        [*words, *DTYPES, "csr", "row_sparse", "None", " 0", " 1", "\nnumpy_shape\n", "\ntraining\n"]
    )
