"""Runs the calls of numpy_calls.py through MXNet's package, on seeded arrays, and compares them with NumPy.

python numpy_properties.py values [DRAWS [PATTERN]]   lists what differs
python numpy_properties.py dtypes                     tells the dtypes of the results that are right
"""

import json
import re
import sys
import warnings
import zlib
from types import FunctionType

import mxnet
import numpy
from numpy_calls import CALLS, EAGER_CALLS, RANDOM_CALLS

DTYPES = ("float32", "float32", "float64", "float16", "int32", "int64", "int8", "uint8", "bool")
TOLERANCES = {"float16": 1e-2, "float32": 1e-4}


def assigned(array, key, value):
    array[key] = value
    return array


def sorted_in_place(array, axis):
    array.sort(axis)
    return array


def shuffled(shuffle, array):
    shuffle(array)
    return array


class Draw:
    """The values of the names in a call. With a dtype, all arrays have it, and none is empty or odd."""

    def __init__(self, call, number, dtype=None):
        self.random = numpy.random.default_rng([zlib.crc32(call.encode()), number])
        self.dtype = dtype
        self.sizes = (2, 3) if dtype else (0, 1, 2, 2, 3, 3)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def shape(self, rank):
        return tuple(self.pick(self.sizes) for _ in range(rank))

    def array(self, shape):
        dtype = numpy.dtype(self.dtype or self.pick(DTYPES))
        values = self.random.integers(-16 if dtype.kind in "if" else 0, 17, shape) / 4
        if dtype.kind == "f" and not self.dtype and self.pick((True, False, False, False)):
            odd = self.random.choice([numpy.nan, numpy.inf, -numpy.inf], shape)
            values = numpy.where(self.random.random(shape) < 0.2, odd, values)
        return numpy.array(values > 2 if dtype.kind == "b" else values).astype(dtype)

    def matrices(self):
        rows, depth, columns = self.shape(3)
        stack = self.shape(self.pick((0, 0, 1)))
        s = self.random.uniform(-1, 1, (*stack, depth, depth)) + 4 * numpy.eye(depth)
        floats = {"s": s, "spd": s @ s.swapaxes(-1, -2), "r": self.random.random((*stack, depth, columns))}
        dtype = self.pick(("float32", "float64"))
        arrays = {"m": (rows, depth), "w": (depth, columns), "v": (depth,)}
        return {name: self.array(shape) for name, shape in arrays.items()} | {
            name: values.astype(dtype) for name, values in floats.items()
        }

    def names(self):
        shape = self.shape(self.pick((2, 3) if self.dtype else (0, 1, 1, 2, 2, 3, 3)))
        rank = len(shape)
        order = tuple(int(axis) for axis in self.random.permutation(rank))
        axis = int(self.random.integers(-rank, max(rank, 1)))
        size = shape[axis] if rank else 1
        ix = self.random.integers(-size, max(size, 1), self.shape(self.pick((0, 1, 1, 2))) if size else 0)
        return self.matrices() | {
            "a": self.array(shape),
            "b": self.array(tuple(self.pick((1, size, size)) for size in shape[self.pick((0, 0, 1, 3)) :])),
            "c": self.array(shape),
            "mask": numpy.array(self.random.random(shape) < 0.5),
            "ix": numpy.array(ix, self.pick(("int32", "int64"))),
            "axis": axis,
            "axes": self.pick((None, axis, order[: self.pick((0, 1, 2))])),
            "order": order,
            "keep": self.pick((True, False)),
            "n": self.pick((0, 1, 2, 3)),
            "k": self.pick((-3, -2, -1, 0, 1, 2, 3)),
            "x": self.pick((0, 1, 2, 3, -2, 0.5, -1.25)),
            "dtype": self.pick(DTYPES),
            "shape": self.pick((shape, self.shape(self.pick((0, 1, 2))))),
        }


def evaluate(call, np, names):
    helpers = {helper.__name__: helper for helper in (assigned, sorted_in_place, shuffled)}
    return eval(call, {"np": np, **helpers, **names})


def arrays_of(call, names):
    used = set(re.findall(r"\w+", call))
    return {name: value for name, value in names.items() if name in used and isinstance(value, numpy.ndarray)}


def converted(call, names):
    return {name: mxnet.np.array(value, value.dtype) for name, value in arrays_of(call, names).items()}


def eagerly(call, names):
    return evaluate(call, mxnet.np, names | converted(call, names))


def hybridized(call, names):
    arrays = converted(call, names) or {"unused": mxnet.np.ones(1)}

    class Block(mxnet.gluon.HybridBlock):
        def hybrid_forward(self, F, *inputs):
            # Gluon wants each input used.
            return evaluate(call, F.np, names | dict(zip(arrays, inputs, strict=True))), list(inputs)

    block = Block()
    block.hybridize()
    return block(*arrays.values())[0]


def flat(result):
    if isinstance(result, (list, tuple)):
        return [array for part in result for array in flat(part)]
    return [result.asnumpy() if isinstance(result, mxnet.np.ndarray) else numpy.asarray(result)]


def by_numpy(call, names):
    """None if NumPy refuses it."""
    copies = {name: array.copy() for name, array in arrays_of(call, names).items()}
    try:
        return flat(evaluate(call.replace("interpolation=", "method="), numpy, names | copies))
    except (TypeError, ValueError, IndexError, ArithmeticError, RuntimeWarning, numpy.linalg.LinAlgError):
        return None


def assert_same(results, expected, inputs):
    assert [array.shape for array in results] == [array.shape for array in expected], "shapes"
    for got, want in zip(results, expected, strict=True):
        if all(array.dtype != bool for array in inputs):
            assert (got.dtype == bool) == (want.dtype == bool), f"dtype {got.dtype}"
        tolerance = max(TOLERANCES.get(array.dtype.name, 1e-9) for array in (got, want, *inputs))
        if got.dtype.kind == "f":
            want = want.astype(got.dtype)  # which may be too narrow to be finite
        numpy.testing.assert_allclose(got.astype(float), want.astype(float), tolerance, tolerance)


def results_of(way, call, names, expected):
    results = flat(way(call, names))
    if expected is not None:
        assert_same(results, expected, arrays_of(call, names).values())
    return results


def describe(call, names):
    used = set(re.findall(r"\w+", call))
    return " ".join(f"{name}={value!r}" for name, value in names.items() if name in used)


def differences(call, draws):
    """Each call is made until NumPy has taken `draws` of them. What it refuses must still not crash."""
    compared = 0
    for number in range(100 * draws):
        names = Draw(call, number).names()
        expected = by_numpy(call, names)
        for way in (eagerly, hybridized) if call in CALLS and number % 3 == 0 else (eagerly,):
            try:
                results_of(way, call, names, expected)
            except Exception as error:
                if expected is not None:
                    yield " ".join(f"{call} {way.__name__} with {describe(call, names)}: {error!r}".split())
                    return
        compared += expected is not None
        if compared == draws:
            return
    yield f"{call}: NumPy took only {compared} draws"


def differences_in_distribution(call):
    names = {"p": numpy.array([0.75, 2.25], "float32"), "size": (4000, 2)}
    mxnet.npx.random.seed(0)
    numpy.random.seed(0)
    ours, theirs = (flat(draws)[0] for draws in (eagerly(call, names), evaluate(call, numpy, names)))
    for measure in (numpy.mean, numpy.std):
        gaps = abs(measure(ours, 0) - measure(theirs, 0)) / theirs.std(0)
        if ours.shape != theirs.shape or not gaps.max() < 0.15:
            yield f"{call} has shape {ours.shape}, and its {measure.__name__} is off by {gaps} deviations"


def functions_without_a_call():
    called = set(re.findall(r"np\.[\w.]+", " ".join([*CALLS, *EAGER_CALLS, *RANDOM_CALLS])))
    for prefix in ("np", "np.linalg", "np.random"):
        for name, member in vars(evaluate(prefix, mxnet.np, {})).items():
            is_own = isinstance(member, FunctionType) and member.__module__.startswith("mxnet")
            if is_own and name[0] != "_" and f"{prefix}.{name}" not in called | {"np.set_printoptions"}:
                yield f"no call has {prefix}.{name}"


def dtypes_of_right_results():
    found = {}
    for call in CALLS:
        for dtype in ("float16", "float32", "float64", "int32", "int64"):
            names = Draw(call, 0, dtype).names()
            if (expected := by_numpy(call, names)) is None:
                continue
            try:
                results = results_of(eagerly, call, names, expected)
            except Exception:
                continue
            # An integer in the place of NumPy's float is right only by luck.
            if not any(
                got.dtype.kind + want.dtype.kind == "if" for got, want in zip(results, expected, strict=True)
            ):
                found[f"{call} in {dtype}"] = [array.dtype.name for array in results]
    return found


def main(task, draws="12", pattern=""):
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "invalid value encountered in cast")  # NumPy defines no integer for NaN
    mxnet.npx.set_np()
    if task == "dtypes":
        return dtypes_of_right_results()
    calls = [call for call in (*CALLS, *EAGER_CALLS) if re.search(pattern, call)]
    random_calls = [call for call in RANDOM_CALLS if re.search(pattern, call)]
    return [
        *(found for call in calls for found in differences(call, int(draws))),
        *(found for call in random_calls for found in differences_in_distribution(call)),
        *functions_without_a_call(),
    ]


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:]), indent=0))
