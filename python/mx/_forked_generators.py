"""Importing this gives each forked child numbers of its own from Python's and NumPy's global generators.

NumPy's would repeat the parent's in every child, and Python's would ignore the parent's seed.
"""

import os
import pickle
import random as python_random
from typing import Any

import numpy as np

from . import random

#: For the next child: a seed for each generator, made of that one's state and the number of the fork.
_python_seed = _numpy_seed = b""


def _choose_seeds() -> None:
    global _python_seed, _numpy_seed
    random._forks_since_seeding += 1
    fork = (random._last_seed, random._forks_since_seeding)
    _python_seed = pickle.dumps((fork, python_random.getstate()))
    _numpy_seed = pickle.dumps((fork, np.random.get_state(legacy=False)))


def _seed_child() -> None:
    python_random.seed(_python_seed)
    # A new one, since a thread that the child lacks may hold the lock of the old.
    numpy_random: Any = np.random  # its stubs lack these two
    kind = type(numpy_random.get_bit_generator())
    numpy_random.set_bit_generator(kind(python_random.Random(_numpy_seed).getrandbits(128)))


os.register_at_fork(before=_choose_seeds, after_in_child=_seed_child)
