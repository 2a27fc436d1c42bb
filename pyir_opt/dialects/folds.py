"""Folds: the algebra by which an op gives a value that exists already, or a constant.

A fold is a function `fold(op, known, *operands)`, declared with `@folds` beside its op. Remarks and
statistics show its name and its docstring, which is one line of algebra.

It edits nothing and builds nothing. It learns which operands are constants only from `known`,
since its caller may merely assume them. The caller also drops an answer of the wrong type, and
takes care of buffers and of the op's run-time checks. No fold needs to compute on constants:
`fold_constants` does that for every op that has a meaning.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyir_opt.dialects import is_loaded
from pyir_opt.dialects.numeric import (
    GIVES_POISON,
    LEAVES_UNSET,
    WORK,
    Undefined,
    Unsupported,
    np,
    to_array,
    to_attr,
)
from pyir_opt.ir import (
    INDEX,
    AnyMemRefType,
    Attribute,
    DenseAttr,
    FloatAttr,
    FloatType,
    IntAttr,
    Interface,
    OpDef,
    Operation,
    TensorType,
    Type,
    Value,
    VectorType,
    constant_of,
    number_attr,
    traits,
)
from pyir_opt.ir.constraints import is_signless
from pyir_opt.ir.types import is_scalable

Number = IntAttr | FloatAttr

Folded = Value | Attribute | float | Sequence[Value | Attribute | float] | None
"""What stands for the result, or for each of several, or None if the algebra does not apply.

A number, or the attribute of one, stands for the constant that has it in every element.
"""
Fold = Callable[..., Folded]

FILLED_WITH: Interface[Callable[[Operation], Number]] = Interface()
"""For an op that is no constant, but whose attributes give the one number in all its result."""


class NotFolded(Exception):
    """The op matches the pattern that a fold looks for, but the fold declines. This says why."""


def poison() -> Attribute:
    """The constant that a fold gives for a result that is poison, whatever its type."""
    from pyir_opt.dialects.ub import POISON  # Few programs need this dialect.

    return POISON()


def is_poison(attr: Attribute | None) -> bool:
    return attr is not None and is_loaded("ub") and attr is poison()


class Known:
    """The constants that a fold may take its operands for. By default, those that they are."""

    def __init__(self, constant: Callable[[Value], Attribute | None] = constant_of) -> None:
        self.constant = constant

    def splat(self, value: Value) -> Number | None:
        """The number that a scalar is, or that a tensor or vector has in every element."""
        attr, op = self.constant(value), value.op
        if attr is None:
            return number(op) if op and (number := FILLED_WITH.by_definition[op.defn]) else None
        if isinstance(attr, DenseAttr):
            return attr.splat
        return attr if isinstance(attr, Number) else None

    def integer(self, value: Value) -> int | None:
        attr = self.constant(value)
        return attr.value if isinstance(attr, IntAttr) else None

    def is_poison(self, value: Value) -> bool:
        return is_poison(self.constant(value))

    def equals(self, value: Value, number: float) -> bool:
        """Whether every element is exactly this number. Integers wrap, and -0.0 is not 0.0."""
        attr = self.splat(value)
        if isinstance(attr, FloatAttr) and (found := attr.value) != number:
            return math.isnan(number) and math.isnan(found)
        return attr is not None and attr is number_attr(number, attr.type)


ACTUAL = Known()
"""The constants that values really are, with nothing assumed."""


def folds(*defns: OpDef) -> Callable[[Fold], Fold]:
    """Returns a decorator that gives these ops a fold. An op tries its folds in this order."""

    def declare(fold: Fold) -> Fold:
        for defn in defns:
            defn.folds.append(fold)
        return fold

    return declare


# The algebra that several dialects share.


def has_neutral(number: float, *defns: OpDef) -> None:
    """Declares the second operand with which these ops give their first."""

    @folds(*defns)
    def drop_neutral(op: Operation, known: Known, x: Value, y: Value) -> Folded:
        """x * 1 -> x, and likewise for each op's neutral element"""
        if known.equals(y, number):
            return x
        return y if op.defn.plain.traits & traits.COMMUTATIVE and known.equals(x, number) else None


def has_absorbing(number: int, *defns: OpDef) -> None:
    """Declares the operand that these commutative ops give, whatever the other one is."""

    @folds(*defns)
    def keep_absorbing(op: Operation, known: Known, x: Value, y: Value) -> Folded:
        """x * 0 -> 0, and likewise for each integer op's absorbing element"""
        return y if known.equals(y, number) else x if known.equals(x, number) else None


def combine_with_itself(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """max(x, x) -> x, and likewise for each idempotent op"""
    return x if x is y else None


def merge_casts(op: Operation, known: Known, x: Value) -> Folded:
    """A cast to the same type -> x"""
    return x  # The caller drops it if the types differ.


def cancel_negation(op: Operation, known: Known, x: Value) -> Folded:
    """-(-x) -> x"""
    inner = x.made_by(op.defn.plain)
    return inner.operands[0] if inner else None


# The fold of last resort computes an op of constants by the meaning that the interpreter runs.
# It declines where that would take much time or memory, or where the result is undefined.

_MOST_ELEMENTS = 1024
"""A larger constant would cost more to store and print than to compute."""
_MOST_AXES = 32
"""Some of NumPy's functions take no more."""
_MOST_STEPS = 1024
"""How often a meaning may go round its loop, such as the one over a window's elements."""

_NOT_COMPUTED = traits.CONSTANT | traits.UNSET | traits.TERMINATOR | traits.YIELDS

FOLD_OF_CONSTANTS: Interface[Fold] = Interface()
"""For an op that chooses for itself when to call `compute`, in place of `fold_constants`."""

_computed: dict[tuple[object, ...], list[Attribute]] = {}
"""The results so far, since each layer of a model repeats those of the one before."""


def is_computable(defn: OpDef) -> bool:
    """Whether the op's results follow from its operands alone."""
    is_function = defn.effects.pure_on_tensors and not defn.traits & _NOT_COMPUTED
    return bool(defn.meaning) and is_function and defn.regions == ()


def can_be_constant(type: Type) -> bool:
    if isinstance(type, TensorType):
        return type.static and type.encoding is None and type.element.bitwidth is not None
    return isinstance(type, VectorType | FloatType) or type is INDEX or is_signless(type)


def fold_constants(op: Operation, known: Known, *operands: Value) -> Folded:
    """f(constants) -> constant"""
    constants = []
    for value in operands:
        if not ((attr := known.constant(value)) and isinstance(attr, Number | DenseAttr)):
            return None
        if isinstance(value.type, AnyMemRefType):
            return None  # A meaning takes memory for such an operand, and not an array.
        constants.append(attr)
    splats = list(map(known.splat, operands))
    if op.defn.traits & traits.ELEMENTWISE and None not in splats:
        return compute(op, [splat for splat in splats if splat])
    if any(map(is_scalable, op.operand_types + op.result_types)):
        raise NotFolded("the length of a scalable vector is not known")
    # A constant that is written out in full may have any size, since its text has paid for it.
    pairs = zip(op.operand_types, splats, strict=True)
    check_sizes([type for type, splat in pairs if splat or type.count == 0])
    check_sizes(op.result_types)
    return compute(op, constants)


def check_sizes(types: Sequence[Type]) -> None:
    """Declines a large type. An extent of 0 counts as 1: an op may still loop along the others."""
    for type in types:
        if math.prod(extent or 1 for extent in type.shape) > _MOST_ELEMENTS:
            what = "elements" if type.count else "positions along its other axes"
            raise NotFolded(f"it has more than {_MOST_ELEMENTS} {what}")


def compute(op: Operation, operands: Sequence[Number | DenseAttr]) -> list[Attribute] | None:
    """The constants that the op gives on these operands, if its result types can have any."""
    if not all(map(can_be_constant, op.result_types)):
        return None
    key = (op.defn, op.attrs, *operands, *op.result_types)
    if key not in _computed:
        try:
            _computed[key] = _run_meaning(op, operands)
        except Undefined as cause:
            raise NotFolded(cause) from None
        except Unsupported as cause:
            raise NotFolded(f"cannot compute {cause}") from None
    return _computed[key]


def _run_meaning(op: Operation, operands: Sequence[Number | DenseAttr]) -> list[Attribute]:
    assert op.defn.meaning
    if any(type.rank > _MOST_AXES for type in (*(x.type for x in operands), *op.result_types)):
        raise NotFolded(f"it has more than {_MOST_AXES} axes")
    arrays = list(map(to_array, operands))
    if (work := WORK.of(op)) and work(op, arrays)[0] > _MOST_STEPS:
        raise NotFolded(f"it would take more than {_MOST_STEPS} steps")
    results = op.defn.meaning(op, *arrays)
    if (is_unset := GIVES_POISON.of(op) or LEAVES_UNSET.of(op)) and np.any(is_unset(op, *arrays)):
        raise NotFolded("the result is poison")
    return list(map(to_attr, [results] if op.defn.has_one_result else results, op.result_types))
