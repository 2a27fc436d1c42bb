"""Shape rules are written once, over an abstract kind of extent.

The verifier runs them on types, the interpreter on arrays, the shape analysis on symbols, and
`lower` on `index` values. Each of those is a subclass of `Extents`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyir_opt.dialects.nn.operands import INPUT, SIZE_OPERANDS
from pyir_opt.dialects.nn.settings import DYNAMIC, SIZES, Integers, Setting
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Interface, Invalid, Operation, Shape, Value, require

Size = Any
"""An `int`, or whatever stands for an unknown one and has `+`, `-`, `*` and `//` with `int`s."""
Sizes = Sequence[Size]


class Extents:
    """What a shape rule may ask and state. The hooks are called only if a size is not an `int`."""

    def shape(self, value: Value) -> Sizes:
        raise NotImplementedError

    def number(self, value: Value) -> Size:
        """The integer in a size operand, which is a `tensor<i64>`."""
        raise NotImplementedError

    def equal(self, a: Size, b: Size) -> Size:
        """States that the two are equal, and gives the better known."""
        if not _known(a, b):
            return self.unify(a, b)
        if a != b:
            raise Invalid(f"needs two extents to be equal, but they are {a} and {b}")
        return a

    def at_least(self, a: Size, b: Size, what: str) -> None:
        """States that `a >= b`. `what` names `a`."""
        if not _known(a, b):
            self.bound(a, b, what)
        elif a < b:
            raise Invalid(f"needs {what} to be at least {b}, but it is {a}")

    def if_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        if not _known(a, b):
            return self.choose(a, b, then, otherwise)
        return then if a < b else otherwise

    def total(self, sizes: Iterable[Size]) -> Size:
        return sum(sizes)

    def minimum(self, a: Size, b: Size) -> Size:
        return self.if_less(a, b, a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return self.if_less(a, b, b, a)

    def stretched(self, extent: Size, size: Size) -> Size:
        """`size` if the extent is 1, and otherwise the extent."""
        return self.if_less(extent, 2, extent * size, extent)

    def unify(self, a: Size, b: Size) -> Size:
        """The hook of `equal`."""
        return b if isinstance(b, int) else a

    def bound(self, a: Size, b: Size, what: str) -> None:
        """The hook of `at_least`."""

    def choose(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        """The hook of `if_less`."""
        raise NotImplementedError


def _known(a: Size, b: Size) -> bool:
    return isinstance(a, int) and isinstance(b, int)


ShapeRule = Callable[[Operation, Extents], Sequence[Sizes]]
SHAPE_RULE: Interface[ShapeRule] = Interface()
"""The shape of each result. Raises `Invalid` where known extents do not fit."""


def result_shapes(op: Operation, e: Extents) -> list[Sizes]:
    """Runs the op's rule. An extent in a result's type is one more equality."""
    rule = SHAPE_RULE.of(op)
    assert rule
    shapes = rule(op, e)
    require(len(shapes) == len(op.results), f"must have {len(shapes)} results")
    return [_meet(shape, result, e) for shape, result in zip(shapes, op.results, strict=True)]


def _meet(shape: Sizes, result: Value, e: Extents) -> Sizes:
    pairs = list(zip(shape, result.type.shape, strict=False))
    if len(shape) != result.type.rank or any(_known(a, b) and a != b for a, b in pairs):
        spelt = ", ".join(str(size) if isinstance(size, int) else "?" for size in shape)
        raise Invalid(f"gives the shape [{spelt}], but its result is '{result.type}'")
    return [size if stated is None else e.equal(size, stated) for size, stated in pairs]


def static_shape(shape: Sizes) -> Shape:
    return tuple(size if isinstance(size, int) else None for size in shape)


class _Unknown:
    """`?`, which all arithmetic gives back."""

    def _absorb(self, other: Size) -> _Unknown:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = _absorb
    __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = _absorb


class StaticExtents(Extents):
    """What the types say."""

    def shape(self, value: Value) -> Sizes:
        return [_Unknown() if extent is None else extent for extent in value.type.shape]

    def number(self, value: Value) -> Size:
        return _Unknown()

    def choose(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        return _Unknown()


class _CheckFinder(StaticExtents):
    found = False

    def unify(self, a: Size, b: Size) -> Size:
        self.found = True
        return super().unify(a, b)

    def bound(self, a: Size, b: Size, what: str) -> None:
        self.found = True


def has_run_time_check(op: Operation) -> bool:
    """Whether the op's shape rule states anything that the types do not settle."""
    if all(value.type.static and value.type.rank for value in op.operands):
        return False  # no extent is dynamic, and no operand is a size
    finder = _CheckFinder()
    result_shapes(op, finder)
    return finder.found


class ActualExtents(Extents):
    """Those of the arrays on which one op is running."""

    def __init__(self, op: Operation, arrays: Sequence[Array]) -> None:
        self.arrays = dict(zip(op.operands, arrays, strict=True))
        self.results = result_shapes(op, self)

    def shape(self, value: Value) -> Sizes:
        return list(self.arrays[value].shape)

    def number(self, value: Value) -> Size:
        return int(self.arrays[value])


# ---- Pieces that many rules share


def axis_of(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    if not -rank <= axis < rank:
        raise Invalid(f"has axis {axis}, which is out of range for rank {rank}")
    return axis % rank


def axes_of(axes: Integers, rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), "names an axis twice")
    return found


def sizes_of(op: Operation, setting: Setting[Integers], e: Extents) -> list[Size]:
    """A list of sizes, with the values of its operands in their places."""
    operands = iter(op[SIZE_OPERANDS])
    found = {
        key: [e.number(next(operands)) if size == DYNAMIC else size for size in op[key]]
        for key in op.defn.keys.values()
        if isinstance(key, Setting) and key.notation is SIZES
    }
    return found[setting]


def equal_shapes(a: Sizes, b: Sizes, e: Extents) -> list[Size]:
    require(len(a) == len(b), f"needs two ranks to be equal, but they are {len(a)} and {len(b)}")
    return [e.equal(m, n) for m, n in zip(a, b, strict=True)]


def broadcast(values: Sequence[Value], e: Extents, skip: int = 0) -> list[Size]:
    """Aligned from the right, less the last `skip` axes. Only a 1 in a type stretches."""
    shape: list[Size] = [None] * max(value.type.rank for value in values)
    for value in values:
        sizes, rank = e.shape(value), value.type.rank
        for axis in range(-rank, -skip):
            if value.type.shape[axis] != 1:
                shape[axis] = (
                    sizes[axis] if shape[axis] is None else e.equal(shape[axis], sizes[axis])
                )
    return [1 if size is None else size for size in shape[: len(shape) - skip]]


def like_input(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [e.shape(op[INPUT])]
