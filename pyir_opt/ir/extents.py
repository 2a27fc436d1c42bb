"""Shape rules: what an op's declaration says about the extents of its operands and results.

A rule is written once, over an abstract kind of size. It reads the operands' shapes from an
`Extents`, states what must hold of them, and returns the shape of each result:

    def _matrix_product(op: Operation, e: Extents) -> Sequence[Sizes]:
        (m, k), (same_k, n) = e.shape(op[LHS]), e.shape(op[RHS])
        e.equal(k, same_k)
        return [[m, n]]

Each client runs it with its own subclass of `Extents`: the verifier and type inference on types,
the interpreter on arrays, the shape analysis on symbols, and `lower` on `index` values.

What a rule states holds once the op has run, and not before. An op with `CHECKS_EXTENTS` stops the
program where it does not hold. Any other op is undefined there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyir_opt.ir.errors import Invalid, require
from pyir_opt.ir.interfaces import written_operands
from pyir_opt.ir.operation import Operation, Value
from pyir_opt.ir.types import Shape, TensorType, Type

Size = Any
"""An `int`, or whatever stands for an unknown one and has `+`, `-`, `*` and `//` with `int`s."""
Sizes = Sequence[Size]


class Unknown:
    """A `?` in a type. Arithmetic on it gives another, which is not equal to it."""

    def _combine(self, other: Size) -> Size:
        return Unknown()

    __add__ = __radd__ = __sub__ = __rsub__ = _combine
    __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = _combine


def as_sizes(shape: Shape) -> Sizes:
    return [Unknown() if extent is None else extent for extent in shape]


def static_shape(sizes: Iterable[Size]) -> Shape:
    return tuple([size if isinstance(size, int) else None for size in sizes])


class Extents:
    """What a shape rule may ask and state. This base class knows only what the types say."""

    def shape(self, value: Value) -> Sizes:
        """The value's extents. Unless `knows_rank` holds, the list is empty."""
        return as_sizes(value.type.shape)

    def knows_rank(self, value: Value) -> bool:
        return value.type.ranked

    def number(self, value: Value) -> Size:
        """The integer in an `index`, an `i64`, an `i1` or a `tensor<i64>`."""
        return Unknown()

    def numbers(self, value: Value) -> Sizes | None:
        """The integers in a tensor, in row-major order, or None if they are not tracked."""
        return None

    def sizes(self, mixed: Iterable[int | Value]) -> list[Size]:
        """The integers in a list such as `[0, %i, 4]`."""
        return [item if isinstance(item, int) else self.number(item) for item in mixed]

    def equal(self, a: Size, b: Size, what: str = "two extents") -> Size:
        """States that the two are equal, and returns the one that is better known."""
        if a is b:
            return a
        if not _known(a, b):
            self.on_equal(a, b)
        elif a != b:
            raise Invalid(f"needs {what} to be equal, but they are {a} and {b}")
        return b if isinstance(b, int) else a

    def at_least(self, a: Size, b: Size, what: str) -> None:
        """States that `a >= b`. `what` names `a` in messages."""
        if not _known(a, b):
            self.on_at_least(a, b, what)
        elif a < b:
            raise Invalid(f"needs {what} to be at least {b}, but it is {a}")

    def if_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        if not _known(a, b):
            return self.on_if_less(a, b, then, otherwise)
        return then if a < b else otherwise

    def total(self, sizes: Iterable[Size]) -> Size:
        return sum(sizes)

    def minimum(self, a: Size, b: Size) -> Size:
        return self.if_less(a, b, a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return self.if_less(a, b, b, a)

    def stretched(self, extent: Size, size: Size) -> Size:
        """Returns `size` if the extent is 1, and otherwise the extent."""
        return self.if_less(extent, 2, extent * size, extent)  # An extent of 0 stays 0.

    # For subclasses: these are called where `a` or `b` is not an `int`.

    def on_equal(self, a: Size, b: Size) -> None:
        """May learn the equality, try to prove it, or build a check of it."""

    def on_at_least(self, a: Size, b: Size, what: str) -> None:
        """May do the same with the inequality."""

    def on_if_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        return Unknown()


def _known(a: Size, b: Size) -> bool:
    return isinstance(a, int) and isinstance(b, int)


class Symbols(Extents):
    """The sizes of the shape analysis, which are `==` if they are provably equal."""

    is_less: Callable[[Size, Size], bool | None]
    """Whether `a < b`, or None if that depends on the unknowns."""
    floor_div: Callable[[Size, Size], Size]
    """Unlike `//`, it takes a divisor of 0."""
    exact_div: Callable[[Size, Size], Size | None]
    """The quotient, if there is provably no remainder."""
    is_small: Callable[[Size], bool]
    """Whether an expression is short enough to compute with further."""

    def new_extent(self) -> Size:
        """Makes an unknown that is not negative."""
        raise NotImplementedError

    def assume(self, condition: Value) -> None:
        """States that an `i1` is true."""
        raise NotImplementedError


ShapeRule = Callable[[Operation, Extents], Sequence[Sizes]]
"""Returns the shape of each result. Raises `Invalid` where known extents do not fit."""
NumberRule = Callable[[Operation, Symbols], Sizes | None]
"""For an op that programs compute sizes with: returns the integers in its result.

None, for one of them or for all, says that nothing is known.
"""


def shape_rule(op: Operation) -> ShapeRule | None:
    """The rule that the op declares. An op with destinations need not declare one."""
    return op.defn.plain.shapes or (like_destinations if written_operands(op) else None)


def like_destinations(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [e.shape(op.operands[position]) for position in written_operands(op)]


def result_shapes(op: Operation, e: Extents) -> list[Sizes]:
    """Runs the op's rule, and states that each shape fits the type of its result."""
    rule = shape_rule(op)
    assert rule
    shapes = rule(op, e)
    require(len(shapes) == len(op.results), f"must have {len(shapes)} results")
    return [fit(shape, result.type, e) for shape, result in zip(shapes, op.results, strict=True)]


def fit(shape: Sizes, type: Type, e: Extents) -> Sizes:
    """States that a result of this type has this shape, and returns what is known from both."""
    if not type.ranked:
        return shape
    pairs = list(zip(shape, type.shape, strict=False))
    if len(shape) != type.rank or any(_known(a, b) and a != b for a, b in pairs):
        spelt = ", ".join(str(size) if isinstance(size, int) else "?" for size in shape)
        raise Invalid(f"gives the shape [{spelt}], but its result is '{type}'")
    return [size if stated is None else e.equal(size, stated) for size, stated in pairs]


def inferred_types(op: Operation, element: Type) -> list[Type]:
    """The tensor types that the op's rule gives its results."""
    rule = op.defn.plain.shapes
    assert rule
    return [TensorType(static_shape(shape), element) for shape in rule(op, Extents())]


def equal_shapes(a: Sizes, b: Sizes, e: Extents) -> list[Size]:
    require(len(a) == len(b), f"needs two ranks to be equal, but they are {len(a)} and {len(b)}")
    return list(map(e.equal, a, b))


def common_shape(shapes: Sequence[Sizes], e: Extents) -> Sizes:
    """States that all the shapes are equal, and returns that shape."""
    common = shapes[0]
    for shape in shapes[1:]:
        common = equal_shapes(common, shape, e)
    return common


def concatenated(shapes: Sequence[Sizes], axis: int, e: Extents) -> Sizes:
    """The shapes add up along the axis, and are equal along the others."""
    rest = common_shape([[0 if i == axis else n for i, n in enumerate(one)] for one in shapes], e)
    return [*rest[:axis], e.total(shape[axis] for shape in shapes), *rest[axis + 1 :]]
