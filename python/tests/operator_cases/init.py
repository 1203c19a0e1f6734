import numpy as np

from . import ALL_DTYPES, Bad, Case

CASES = [
    Case("_zeros", [], {"shape": (2, 3)}),
    Case("_ones", [], {"shape": 4, "dtype": "int32"}),
    Case("_full", [], {"shape": (2, 3), "value": 2.5, "dtype": "float16"}),
    Case("zeros_like", [(2, 3)], {}, np.zeros_like, dtypes=ALL_DTYPES),
    Case("ones_like", [(2, 3)], {}, np.ones_like, dtypes=ALL_DTYPES),
]

BAD = [
    Bad("_zeros", [], {"shape": (2, 0)}, "cannot infer output"),
    Bad("_zeros", [], {"shape": 2, "ctx": "gpu(0)"}, "runs on the CPU only"),
]
