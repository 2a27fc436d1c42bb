"""Which part of an axis one tile touches, given the expression `e` that indexes the axis.

A tile starts at the point `o` of the loops, and has the sizes `s`. The op on its slices keeps its
maps, so it reads at `e(d)` of a slice what the whole op read at `e(o + d)`. That is right if

    e(o + d) = offset + e(d)    for every point d of the tile,

and putting in d = 0 gives the offset `e(o) - e(0)`. A sum of multiples always passes this test, and
a division does if the tile is a whole number of its periods. If `e` also never falls, and does not
start below 0, then the slice ends at `e(s - 1)`.

For a window with the stride 2 and the dilation 3, `e` is `2 * i + 3 * k`. With `k` left whole, the
slice starts at `2 * o` and has `2 * (s - 1) + 3 * (K - 1) + 1` elements, its halo included.
"""

from __future__ import annotations

from pyir_opt.ir import AffineExpr, AffineMap
from pyir_opt.ir.affine import Binary, Constant, Dim


def can_slice(map: AffineMap, loop: int, size: int) -> bool:
    """Whether an operand with this map has a slice for each tile of the loop."""
    for expr in map.results:
        step = advance(expr, loop, size)
        if step is None or (step and not (_never_falls(expr) and at_origin(expr, map.dims) >= 0)):
            return False
    return True


def advance(expr: AffineExpr, loop: int, size: int) -> int | None:
    """How much the expression grows when the loop goes on by `size`, if that is the same always."""
    if loop not in expr.dims:
        return 0
    if not isinstance(expr, Binary):
        return size
    step = advance(expr.lhs, loop, size)
    if step is None:
        return None
    if expr.kind == "+":
        other = advance(expr.rhs, loop, size)
        return None if other is None else step + other
    if not isinstance(expr.rhs, Constant):
        return None
    if expr.kind == "*":
        return step * expr.rhs.value
    if expr.rhs.value <= 0 or step % expr.rhs.value:
        return None
    return 0 if expr.kind == "mod" else step // expr.rhs.value


def at_origin(expr: AffineExpr, loops: int) -> int:
    origin: int = expr.evaluate([0] * loops)
    return origin


def last_index(expr: AffineExpr, loops: int) -> AffineExpr:
    """`e(s - 1)`, where the dimensions now stand for the tile's sizes."""
    return expr.substitute([Dim(loop) - 1 for loop in range(loops)])


def _never_falls(expr: AffineExpr) -> bool:
    if not isinstance(expr, Binary):
        return True
    if expr.kind == "+":
        return _never_falls(expr.lhs) and _never_falls(expr.rhs)
    is_positive = isinstance(expr.rhs, Constant) and expr.rhs.value > 0
    return expr.kind != "mod" and is_positive and _never_falls(expr.lhs)
