"""Chooses token ids for a model that looks up rows in a table.

Seeded integers are small, so that they are in bounds, and they read only a table's first rows. So
some ids are spread over the whole table. Even then most rows are never read, so if a pass changes
the table, one more run reads the rows that have changed most.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported, to_array
from pyir_opt.ir import DenseAttr, FloatType, Operation, ResourceAttr

Weight = DenseAttr | ResourceAttr

_LEAST_ROWS = 16
"""Seeded integers reach most rows of a shorter table."""


def weights_in(module: Operation) -> list[Weight]:
    """Returns the module's distinct constants, splats aside."""
    attrs = dict.fromkeys(attr for op in module.walk() for attr in op.attrs.by_name.values())
    return [
        attr
        for attr in attrs
        if isinstance(attr, ResourceAttr) or (isinstance(attr, DenseAttr) and not attr.is_splat)
    ]


def tallest_table(module: Operation) -> Weight | None:
    """Returns the matrix of floats that has the most rows. In a language model, those are words."""
    tables = [
        weight
        for weight in weights_in(module)
        if len(weight.type.shape) == 2
        and isinstance(weight.type.element, FloatType)
        and height(weight) >= _LEAST_ROWS
    ]
    return max(tables, key=height, default=None)


def height(table: Weight) -> int:
    return table.type.shape[0] or 0


def changed_rows(old: Weight | None, new: Weight | None) -> Array:
    """Returns the rows in which two versions of a table differ, the largest change first."""
    if not (old and new) or old is new or old.type.shape != new.type.shape:
        return np.arange(0)
    try:
        before, after = to_array(old), to_array(new)
    except Unsupported:
        return np.arange(0)
    rows = np.flatnonzero((before != after).any(axis=1))
    with np.errstate(all="ignore"):
        change = np.abs(after[rows].astype(float) - before[rows].astype(float)).max(1, initial=0)
    return rows[np.argsort(change, kind="stable")[::-1]]


def with_ids(args: Sequence[Array], position: int, ids: Array) -> list[Array]:
    """Puts the ids in every other element of one argument. The rest stay small, like padding."""
    changed = np.array(args[position])
    changed.flat[::2] = np.resize(ids, (changed.size + 1) // 2)
    return [*args[:position], changed, *args[position + 1 :]]
