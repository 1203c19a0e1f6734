"""What changes in `mxnet.np`, where its Python code gives other results than NumPy."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def _pass_integers_exactly(module: Any) -> None:
    """Arithmetic and `where` make a float of each number, so symbols also forget that it was an integer."""
    apply, where = module._ufunc_helper, module.where

    def apply_exactly(
        lhs: Any, rhs: Any, on_arrays: Any, on_numbers: Any, second: Any, first: Any = None, out: Any = None
    ) -> Any:
        if type(rhs) is int and hasattr(lhs, "handle"):
            return second(lhs, rhs, out=out)
        if type(lhs) is int and hasattr(rhs, "handle"):
            return (first or second)(rhs, lhs, out=out)
        return apply(lhs, rhs, on_arrays, on_numbers, second, first, out)

    @wraps(where)
    def choose_exactly(condition: Any, x: Any = None, y: Any = None) -> Any:
        if hasattr(condition, "handle") and type(x) is int and hasattr(y, "handle"):
            return module._npi.where_lscalar(condition, y, x)
        if hasattr(condition, "handle") and type(y) is int and hasattr(x, "handle"):
            return module._npi.where_rscalar(condition, x, y)
        return where(condition, x, y)

    module._ufunc_helper, module.where = apply_exactly, choose_exactly


def _correct_functions(module: Any) -> None:
    """For arrays and for symbols."""
    pad, linspace = module.pad, module.linspace

    @wraps(pad)
    def pad_with_constant(x: Any, pad_width: Any, mode: Any = "constant", **keywords: Any) -> Any:
        value = keywords.get("constant_values")
        if mode == "constant" and len(keywords) == 1 and isinstance(value, module.numeric_types):
            return module._npi.pad(x, pad_width, mode, value + 0)  # which makes a number of True
        return pad(x, pad_width, mode, **keywords)

    @wraps(linspace)
    def linspace_with_step(
        start: Any,
        stop: Any,
        num: Any = 50,
        endpoint: Any = True,
        retstep: Any = False,
        *more: Any,
        **keywords: Any,
    ) -> Any:
        values = linspace(start, stop, num, endpoint, False, *more, **keywords)
        intervals = num - 1 if endpoint else num
        return (values, (stop - start) / intervals if intervals > 0 else float("nan")) if retstep else values

    module.pad, module.linspace = pad_with_constant, linspace_with_step
    module.deg2rad, module.rad2deg = module.radians, module.degrees  # they call operators that do not exist
    _pass_integers_exactly(module)


def _correct_symbols(module: Any) -> None:
    _correct_functions(module)
    index = module._Symbol.__getitem__

    @wraps(index)
    def index_from_either_end(self: Any, key: Any) -> Any:
        is_last = isinstance(key, module.integer_types) and key == -1 and self.num_outputs == 1
        return index(self, (key,) if is_last else key)

    module._Symbol.__getitem__ = index_from_either_end


def _correct_arrays(multiarray: Any) -> None:
    convert = multiarray._as_mx_np_array

    def convert_as_plain_tuple(object: Any, ctx: Any = None) -> Any:
        """Functions such as `qr` fall back on NumPy, whose results have become named tuples."""
        return convert(tuple(object) if isinstance(object, tuple) else object, ctx)

    def sort(self: Any, axis: Any = -1, kind: Any = None, order: Any = None) -> None:
        """Sort the array in place."""
        multiarray.sort(self, axis, kind, order).copyto(self)

    multiarray._as_mx_np_array = convert_as_plain_tuple
    multiarray.ndarray.sort = sort


def _correct_linalg(linalg: Any) -> None:
    norm = linalg.norm

    @wraps(norm)
    def norm_by_operator(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
        # It would spell these out, and mistake the axes of a matrix.
        if ord in (1, -1, "inf", "-inf"):
            return linalg._npi.norm(x, ord=float(ord), axis=axis, keepdims=keepdims, flag=-1)
        return norm(x, ord, axis, keepdims)

    linalg.norm = norm_by_operator


def _correct_random(random: Any) -> None:
    """`chisquare` draws with a scale of 1/2, and in symbols the scale of `rayleigh` is 0 by default."""
    random.rayleigh.__defaults__ = (1.0, *random.rayleigh.__defaults__[1:])

    @wraps(random.chisquare)
    def chisquare(df: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
        return random.gamma(df / 2, 2, size=size, dtype=dtype, ctx=ctx)

    random.chisquare = chisquare


def _correct_multivariate_normal(fallback: Any) -> None:
    """It multiplies by the transpose of the covariance's factor, which gives another covariance."""
    np = fallback._mx_np

    def forward(self: Any, is_train: Any, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        mean, covariance = in_data
        factor = np.linalg.cholesky(covariance.astype("float64"))
        noise = np.random.normal(size=out_data[0].shape, dtype="float64", ctx=mean.ctx)
        self.assign(out_data[0], req[0], mean + np.einsum("...ij,...j->...i", factor, noise))

    fallback.MultivariateNormal.forward = fallback.use_np(forward)


def _dispatch_division(protocol: Any) -> None:
    """NumPy's `true_divide` now calls itself `divide`. Under an unknown name, it would have no gradient."""
    functions = protocol._NUMPY_ARRAY_UFUNC_DICT
    functions["divide"] = functions["true_divide"]


AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "mxnet.ndarray.numpy._op": _correct_functions,
    "mxnet.ndarray.numpy.linalg": _correct_linalg,
    "mxnet.ndarray.numpy.random": _correct_random,
    "mxnet.numpy.multiarray": _correct_arrays,
    "mxnet.numpy_dispatch_protocol": _dispatch_division,
    "mxnet.numpy_op_fallback": _correct_multivariate_normal,
    "mxnet.symbol.numpy._symbol": _correct_symbols,
    "mxnet.symbol.numpy.linalg": _correct_linalg,
    "mxnet.symbol.numpy.random": _correct_random,
}
