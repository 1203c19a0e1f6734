"""Random inputs that a model takes."""

import numpy as np

from .._model import Model
from .._summary import Node
from ..base import MXNetError
from ._inputs import Values

#: Sizes to try for the first axis and for the others, where they are dynamic.
_TRIAL_SIZES = ((2, 64), (2, 224), (1, 32), (1, 512), (1, 1))


def _random_input(node: Node, first: int, other: int) -> Values:
    """Floats below 1 and integers of 1 are valid as ids, masks and lengths too."""
    shape = [size or (other if axis else first) for axis, size in enumerate(node["shape"] or ())]
    is_float = "float" in node["dtype"]
    return np.random.default_rng(0).random(shape, np.float32) if is_float else np.ones(shape, node["dtype"])


def random_trial(model: Model, inputs: list[Node]) -> tuple[dict[str, Values], list[Values]]:
    """The inputs, and the outputs for them. If no sizes fit, it fails as the first did."""
    errors = []
    for sizes in _TRIAL_SIZES:
        values = {node["name"]: _random_input(node, *sizes) for node in inputs}
        try:
            return values, model(**values)
        except MXNetError as error:
            errors.append(error)
    raise errors[0]
