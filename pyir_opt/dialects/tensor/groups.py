"""Which axes a collapse joins, or an expansion makes of one."""

from __future__ import annotations

import math
from functools import cache

from pyir_opt.ir import Shape

Groups = tuple[tuple[int, ...], ...]
"""For each axis of the collapsed tensor, the axes of the expanded one that it is made of."""


def collapsed_shape(shape: Shape, groups: Groups) -> Shape:
    parts = ([shape[axis] for axis in group] for group in groups)
    return tuple(None if None in part else math.prod(n or 0 for n in part) for part in parts)


def is_ambiguous(fine: Shape, groups: Groups) -> bool:
    """Whether a group has two unknown extents, which their product does not give back."""
    return any([fine[axis] for axis in group].count(None) > 1 for group in groups)


@cache
def groups_between(one: Shape, other: Shape) -> Groups | None:
    """How a single collapse or expansion takes one static shape to the other, if one can."""
    coarse, fine = sorted((one, other), key=len)
    if len(coarse) == len(fine) or None in coarse + fine:
        return None
    groups: list[list[int]] = []
    axes = iter(range(len(fine)))
    for extent in coarse:
        groups.append([])
        product = 1
        while not groups[-1] or product != extent:
            if (axis := next(axes, None)) is None:
                return None
            groups[-1].append(axis)
            product *= fine[axis] or 0
    rest = list(axes)
    if any(fine[axis] != 1 for axis in rest):
        return None
    if groups:
        groups[-1] += rest
    return tuple(map(tuple, groups))
