"""A product on NumPy, which leaves it to its BLAS."""

import numpy as np
from case import Case, Work


def product(case: Case, _variant: str) -> Work:
    lhs, rhs = case.inputs().values()
    result = lhs @ rhs
    return Work(lambda: [np.matmul(lhs, rhs, out=result)])
