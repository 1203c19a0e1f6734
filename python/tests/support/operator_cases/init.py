import numpy as np

from . import ALL_DTYPES, Bad, Case

CASES = [
    Case("_zeros", [], {"shape": (2, 3)}),
    Case("_ones", [], {"shape": 4, "dtype": "int32"}),
    Case("_full", [], {"shape": (2, 3), "value": 2.5, "dtype": "float16"}),
    Case("zeros_like", [(2, 3)], {}, np.zeros_like, dtypes=ALL_DTYPES),
    Case("ones_like", [(2, 3)], {}, np.ones_like, dtypes=ALL_DTYPES),
    Case("_zeros_without_dtype", [], {"shape": (2, 3), "dtype": 4}, lambda: np.zeros((2, 3))),
    Case("_arange", [], {"start": 5}),
    Case("_arange", [], {"start": 2, "stop": -1.2, "step": -0.5, "repeat": 2}),
    Case("_arange", [], {"start": 1, "stop": 9, "step": 3, "dtype": "int32"}),
    Case("_arange", [], {"start": 0, "stop": 1000, "dtype": "float64"}, lambda: np.arange(1000)),
    Case("_arange", [], {"start": 3, "stop": 0}, lambda: np.arange(3, 0)),
    Case("_contrib_arange_like", [(2, 3)], {"start": 1, "step": 0.5, "repeat": 2}),
    Case("_contrib_arange_like", [(2, 3)], {"axis": -1}),
    Case("_linspace", [], {"start": 1, "stop": -2, "num": 7}),
    Case("_linspace", [], {"start": 1, "stop": 2, "num": 4, "endpoint": False}),
    Case("_linspace", [], {"start": 0, "stop": 10, "num": 4, "dtype": "int32"}),
    Case("_linspace", [], {"start": 1, "stop": 2, "num": 1}, lambda: np.linspace(1, 2, 1)),
    Case("_eye", [], {"N": 3}),
    Case("_eye", [], {"N": 3, "M": 5, "k": 3, "dtype": "int8"}),
    Case("_eye", [], {"N": 4, "M": 2, "k": -1}),
]

BAD = [
    Bad("_zeros_without_dtype", [], {"shape": 2}, "cannot infer output"),
    Bad("_arange", [], {"start": 0, "stop": 1, "step": 0}, "step cannot be zero"),
    Bad("_arange", [], {"start": 0, "stop": float("inf")}, "cannot count from"),
    Bad("_arange", [], {"start": float("nan")}, "cannot count from"),
    Bad("_arange", [], {"start": 1, "stop": 9, "step": 2.5, "dtype": "int32"}, "must be whole numbers"),
    Bad("_contrib_arange_like", [(2,)], {"repeat": 0}, "at least 1"),
    Bad("_linspace", [], {"start": 0, "num": 2}, "stop is required"),
    Bad("_eye", [], {"N": -1}, "at least 0"),
    Bad("_zeros", [], {"shape": (2, 0)}, "cannot infer output"),
    Bad("_zeros", [], {"shape": 2, "ctx": "gpu(0)"}, "runs on the CPU only"),
]
