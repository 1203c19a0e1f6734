"""A product's multiply-adds at the core's peak, without its loads and stores."""

import ctypes

from case import Case, Work


def product(case: Case, _variant: str) -> Work:
    multiply_add = ctypes.CDLL(str(case.folder / "peak.so")).multiply_add
    multiply_add.argtypes = [ctypes.c_long, ctypes.c_float, ctypes.c_float]
    (rows, depth), (_, columns) = case.shapes["lhs"], case.shapes["rhs"]
    return Work(list, timed=lambda: multiply_add(rows * depth * columns, 0.5, 1))
