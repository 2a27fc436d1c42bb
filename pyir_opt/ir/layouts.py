"""Where a memref's elements lie: element `[i, j]` is at `offset + i * strides[0] + j * strides[1]`.

A type gives its layout as `strided<...>`, as an affine map, or not at all, which means row-major.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from pyir_opt.ir.affine import AffineExpr, AffineMap, Binary
from pyir_opt.ir.extents import Size, Sizes, Unknown, as_sizes, static_shape
from pyir_opt.ir.spelling import Attribute
from pyir_opt.ir.types import AnyMemRefType, MemRefType, StridedLayout, Type


def memory_space(type: Type) -> Attribute | None:
    assert isinstance(type, AnyMemRefType)
    space: Attribute | None = vars(type)["space"]
    return space


def has_identity_layout(type: Type) -> bool:
    """Whether the type has no layout, or one that is the identity map, as `strided<[1]>` is."""
    layout = type.layout if isinstance(type, MemRefType) else None
    if isinstance(layout, AffineMap):
        return layout.is_identity
    return layout is None or layout is StridedLayout((1,))


def count_symbols(type: Type) -> int:
    """How many numbers of the layout are given only when a memref is allocated."""
    layout = type.layout if isinstance(type, MemRefType) else None
    if isinstance(layout, StridedLayout):
        return (layout.offset, *layout.strides).count(None)
    return layout.symbols if isinstance(layout, AffineMap) and not layout.is_identity else 0


def times(a: Size, b: Size) -> Size:
    """Multiplies two sizes. As in MLIR's types, 0 times an unknown size is known to be 0."""
    return 0 if a == 0 or b == 0 else a * b


def row_major_strides(shape: Sizes, innermost: Size = 1) -> list[Size]:
    strides, stride = [], innermost
    for extent in reversed(shape):
        strides.append(stride)
        stride = times(stride, extent)
    return strides[::-1]


@cache
def strided_layout(type: Type) -> StridedLayout | None:
    """The strides and the offset as far as the type tells, or None if its layout has none."""
    if not isinstance(type, MemRefType):
        return None
    symbols = [Unknown() for _ in range(count_symbols(type))]
    found = strides_and_offset(type, as_sizes(type.shape), symbols)
    return as_layout(*found) if found else None


def as_layout(strides: Sizes, offset: Size) -> StridedLayout:
    return StridedLayout(static_shape(strides), *static_shape([offset]))


def strides_and_offset(type: MemRefType, shape: Sizes, symbols: Sizes) -> tuple[Sizes, Size] | None:
    """The same for a memref of this shape, whose layout's symbols have these values."""
    layout = type.layout
    if has_identity_layout(type):
        return row_major_strides(shape), 0
    if isinstance(layout, StridedLayout):
        given = iter(symbols)
        offset, *strides = (
            next(given) if n is None else n for n in (layout.offset, *layout.strides)
        )
        return strides, offset
    if not (isinstance(layout, AffineMap) and len(layout.results) == 1):
        return None
    factors: dict[int | None, Size] = {}
    if not _add_terms(layout.results[0], 1, symbols, factors):
        return None
    return [factors.get(axis, 0) for axis in range(type.rank)], factors.get(None, 0)


def _add_terms(
    expr: AffineExpr, scale: Size, symbols: Sequence[Size], factors: dict[int | None, Size]
) -> bool:
    """Adds `scale * expr` to each dimension's factor, and to the constant term under None.

    Returns whether the expression is linear.
    """
    if not isinstance(expr, Binary):
        key, term = (
            (expr.dims[0], scale) if expr.dims else (None, scale * expr.evaluate((), symbols))
        )
        factors[key] = factors.get(key, 0) + term
        return True
    if expr.kind == "+":
        return all(_add_terms(side, scale, symbols, factors) for side in (expr.lhs, expr.rhs))
    term, factor = (expr.rhs, expr.lhs) if expr.rhs.dims else (expr.lhs, expr.rhs)
    constant: dict[int | None, Size] = {}
    if expr.kind != "*" or factor.dims or not _add_terms(factor, scale, symbols, constant):
        return False
    return _add_terms(term, constant[None], symbols, factors)
