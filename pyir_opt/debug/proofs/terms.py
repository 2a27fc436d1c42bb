"""Symbolic values. Each scalar is a bit-vector, together with the condition that it is poison."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import z3

from pyir_opt.ir import INDEX, FloatType, Operation, TensorType, Type, VectorType
from pyir_opt.ir.constraints import is_signless
from pyir_opt.runtime.outcome import with_line

TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)

_MOST_BITS = 128
"""The circuit of a product grows with the square of its width."""


class NotModelled(Exception):
    """Nothing can be proved of the function. The message says why."""


def describe(op: Operation) -> str:
    return with_line(f"'{op.name}'", op.origin)


def check_attributes(op: Operation, understood: Container[str]) -> None:
    """An attribute that the encoding does not read might change what the op means."""
    for name in op.attrs.by_name:
        if name not in understood or name not in op.defn.keys:
            raise NotModelled(f"the attribute '{name}' of {describe(op)} is not modelled")


class Scalar(NamedTuple):
    bits: z3.BitVecRef
    poison: z3.BoolRef = FALSE
    number: z3.FPRef | None = None
    """A float's value. The solver's floats have only one NaN, so its bits are kept as well."""


Index = Sequence[z3.BitVecRef]


class Tensor:
    """A tensor or a vector: its extents, and a function that gives the element at any index."""

    def __init__(self, shape: Index, element: Callable[[Index], Scalar]) -> None:
        self.shape = shape
        self._element = element
        self.reads: dict[tuple[int, ...], tuple[Index, Scalar]] = {}
        """The indices that have been asked for, each with its element."""

    def at(self, index: Index) -> Scalar:
        key = tuple(position.get_id() for position in index)
        if key not in self.reads:
            self.reads[key] = index, self._element(index)
        return self.reads[key][1]


Term = Scalar | Tensor


# ---- Conditions. These leave out constants, so that the formula of simple code stays small.


def any_of(conditions: Iterable[z3.BoolRef]) -> z3.BoolRef:
    open_ = [one for one in conditions if one is not FALSE]
    return z3.Or(open_) if len(open_) > 1 else open_[0] if open_ else FALSE


def all_of(conditions: Iterable[z3.BoolRef]) -> z3.BoolRef:
    open_ = [one for one in conditions if one is not TRUE]
    if any(one is FALSE for one in open_):
        return FALSE
    return z3.And(open_) if len(open_) > 1 else open_[0] if open_ else TRUE


def decided(condition: z3.BoolRef) -> z3.BoolRef:
    """Returns `TRUE` or `FALSE` if constants settle the condition, and otherwise the condition."""
    simple = z3.simplify(condition)
    return TRUE if z3.is_true(simple) else FALSE if z3.is_false(simple) else condition


def known_integer(bits: z3.BitVecRef) -> int | None:
    """The unsigned value of the bits, if constants settle it."""
    simple = z3.simplify(bits)
    return simple.as_long() if z3.is_bv_value(simple) else None


# ---- Types


def width(type: Type) -> int:
    """The bits of a scalar type. An index has 64, as in the interpreter."""
    is_number = type is INDEX or is_signless(type) or isinstance(type, FloatType)
    if not (is_number and type.bitwidth and type.bitwidth <= _MOST_BITS):
        raise NotModelled(f"the type '{type}' is not modelled")
    return type.bitwidth


@cache
def float_sort(type: Type) -> z3.FPSortRef | None:
    """The solver's sort for the type, if it is a float that follows IEEE 754."""
    if not isinstance(type, FloatType) or type.format.specials != "ieee":
        return None
    format = type.format
    return (
        None if format.explicit_one else z3.FPSort(format.exponent_bits, format.fraction_bits + 1)
    )


def is_shaped(type: Type) -> bool:
    """Whether its values are `Tensor`s. Raises `NotModelled` if they are no `Scalar`s either."""
    is_dense = isinstance(type, TensorType) and type.encoding is None
    shaped = is_dense or (isinstance(type, VectorType) and not type.scalable)
    width(type.element if shaped else type)
    return shaped


# ---- Making terms


def from_bits(bits: z3.BitVecRef, type: Type, poison: z3.BoolRef = FALSE) -> Scalar:
    sort = float_sort(type)
    if sort is None:
        return Scalar(bits, poison)
    number = z3.fpBVToFP(bits, sort)
    return Scalar(bits, poison, z3.simplify(number) if z3.is_bv_value(bits) else number)


def extent(size: int) -> z3.BitVecRef:
    return z3.BitVecVal(size, width(INDEX))


def uninterpreted(name: str, args: Sequence[z3.ExprRef], sort: z3.SortRef) -> z3.ExprRef:
    """Applies the function of this name, of which the solver knows only that it is a function."""
    return z3.Function(name, *(arg.sort() for arg in args), sort)(*args)


def symbol(name: str, type: Type) -> Term:
    """Any value of the type, poison included. The same name gives the same value."""

    def element(index: Index) -> Scalar:
        bits = uninterpreted(name, index, z3.BitVecSort(width(type.element)))
        return from_bits(bits, type.element, uninterpreted(f"{name} poison", index, z3.BoolSort()))

    def unknown_extent(axis: int) -> z3.BitVecRef:
        return z3.ZeroExt(1, z3.BitVec(f"{name} extent {axis}", width(INDEX) - 1))

    if not is_shaped(type):
        return element(())
    sizes = enumerate(type.shape)
    return Tensor([unknown_extent(axis) if n is None else extent(n) for axis, n in sizes], element)


def any_index(rank: int) -> Index:
    """An index that the solver chooses, so that what is proved there holds at every index."""
    return [z3.BitVec(f"index {axis}", width(INDEX)) for axis in range(rank)]


def is_within(index: Index, shape: Index) -> z3.BoolRef:
    return all_of(z3.ULT(position, size) for position, size in zip(index, shape, strict=True))


def differ(a: Index, b: Index) -> z3.BoolRef:
    """The condition that two shapes are not equal."""
    return any_of(x != y for x, y in zip(a, b, strict=True) if not x.eq(y))


def either(condition: z3.BoolRef, a: z3.ExprRef | None, b: z3.ExprRef | None) -> z3.ExprRef | None:
    return a if a is b else z3.If(condition, a, b)


def choose_scalar(condition: z3.BoolRef, a: Scalar, b: Scalar) -> Scalar:
    return Scalar(*(either(condition, x, y) for x, y in zip(a, b, strict=True)))


def choose(condition: z3.BoolRef, a: Term, b: Term) -> Term:
    """The term that is `a` if the condition holds, and otherwise `b`."""
    if a is b:
        return a
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return choose_scalar(condition, a, b)
    assert isinstance(a, Tensor) and isinstance(b, Tensor)
    shape = [either(condition, x, y) for x, y in zip(a.shape, b.shape, strict=True)]
    return Tensor(shape, lambda index: choose_scalar(condition, a.at(index), b.at(index)))


def scalar(term: Term) -> Scalar:
    assert isinstance(term, Scalar)
    return term


def tensor(term: Term) -> Tensor:
    assert isinstance(term, Tensor)
    return term
