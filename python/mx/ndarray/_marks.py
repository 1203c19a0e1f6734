"""What an array means as an index. Its dtype cannot tell: comparisons and argmax both give floats.

So an array carries a mark of where its values came from, which operators pass on. Without one, the library
refuses an index that could be read in both ways.
"""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._dtypes import dtype_name


class Mark(enum.Enum):
    MASK = enum.auto()
    INTEGERS = enum.auto()


Marks = Sequence[Mark | None]
Rule = Callable[[Marks, Mapping[str, Any]], Mark | None]


def mark_of_copy(source: np.dtype[Any], target: Any) -> Mark | None:
    """That of NumPy's values of one dtype, in an array of another."""
    if source.kind in "iu" or target in (np.int32, np.int64):
        return Mark.INTEGERS
    return Mark.MASK if source.kind == "b" else None


def mark_of_list(values: np.ndarray[Any, Any]) -> Mark | None:
    """A list such as `[1.0, 0.0]` holds positions, as `[1, 0]` does."""
    return Mark.INTEGERS if ((values == 0) | (values == 1)).all() else None


def _common(marks: Marks, _attributes: Mapping[str, Any]) -> Mark | None:
    return marks[0] if marks.count(marks[0]) == len(marks) else None


def _of_integers(marks: Marks, _attributes: Mapping[str, Any]) -> Mark | None:
    return Mark.INTEGERS if marks.count(Mark.INTEGERS) == len(marks) else None


def _of_difference(marks: Marks, attributes: Mapping[str, Any]) -> Mark | None:
    return marks[0] if attributes.get("scalar") == 1 else _of_integers(marks, attributes)


def _of_cast(marks: Marks, attributes: Mapping[str, Any]) -> Mark | None:
    dtype = attributes.get("dtype")
    return Mark.INTEGERS if dtype is not None and dtype_name(dtype) in ("int32", "int64") else marks[0]


def _of_top_k(_marks: Marks, attributes: Mapping[str, Any]) -> Mark | None:
    return {"indices": Mark.INTEGERS, "both": Mark.INTEGERS, "mask": Mark.MASK}.get(
        attributes.get("ret_typ", "indices")
    )


#: By patterns for operators' names, in lower case and without underscores.
_RULES: dict[str, Rule] = {
    "(not|greater|lesser)?equal(scalar)?|(greater|lesser|logical(and|or|xor|not))(scalar)?": lambda *_: (
        Mark.MASK
    ),
    "arg(max|min|sort)|argmaxchannel|arange(like)?|randint|multinomial|(un)?ravel(multi)?index": lambda *_: (
        Mark.INTEGERS
    ),
    "copy(to)?|identity|blockgrad|stopgradient|caststorage|reshape(like)?|flatten|squeeze|expanddims|transpose|"
    "swapax[ei]s|flip|reverse|slice(axis|like|channel)?|split(v2)?|take|pick|gathernd|booleanmask|tile|repeat|"
    "broadcast(to|like|ax[ei]s)|diag|shuffle|sort|max|min|prod|abs|clip": lambda marks, _: marks[0],
    "concat|stack|add|plus|sub|minus|mul|maximum|minimum": _common,
    "(plus|minus|mul|div|mod|maximum|minimum)scalar|div|mod|floor": _of_integers,
    "where": lambda marks, attributes: _common(marks[1:] or [None], attributes),
    "rminusscalar": _of_difference,
    "cast": _of_cast,
    "topk": _of_top_k,
}


@functools.cache
def _rule_for(operator: str) -> Rule | None:
    word = operator.lower().replace("_", "")
    family = "(sparse|contrib|random|sample)?(broadcast|elemwise)?"
    return next((rule for names, rule in _RULES.items() if re.fullmatch(f"{family}({names})", word)), None)


def marks_kept_by(operator: str) -> tuple[Mark | None, ...]:
    """Those that the result has if all inputs have them, whatever the attributes."""
    rule = _rule_for(operator)
    return (None, *(mark for mark in Mark if rule is not None and rule([mark], {}) is mark))


def mark_of_result(operator: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Mark | None:
    rule = _rule_for(operator)
    return None if rule is None else rule([array._mark for array in inputs] or [None], attributes)
