"""Folds: the algebra by which an op gives a value that exists already, or a constant.

A fold is a function `fold(op, known, *operands)`, declared with `@folds` beside its op. Remarks and
statistics show its name and its docstring, which is one line of algebra.

It edits nothing and builds nothing. It learns which operands are constants only from `known`,
since its caller may merely assume them. The caller also drops an answer of the wrong type, and
takes care of buffers and of the op's run-time checks. No fold needs to compute on constants:
`computing` does that for every op that has a meaning.

The algebra that several dialects share is at the end of this file.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isnan

from pyir_opt.ir import (
    Attribute,
    DenseAttr,
    FloatAttr,
    IntAttr,
    Interface,
    OpDef,
    Operation,
    Value,
    constant_of,
    number_attr,
)
from pyir_opt.ir.traits import COMMUTATIVE

Number = IntAttr | FloatAttr

Folded = Value | Attribute | float | Sequence[Value | Attribute | float] | None
"""What stands for the result, or for each of several, or None if the algebra does not apply.

A number, or the attribute of one, stands for the constant that has it in every element.
"""
Fold = Callable[..., Folded]

FILLED_WITH: Interface[Callable[[Operation], Number]] = Interface()
"""For an op that is no constant, but whose attributes give the one number in all its result."""


class NotFolded(Exception):
    """The op has the shape that a fold looks for, but the fold declines. This says why."""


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

    def equals(self, value: Value, number: float) -> bool:
        """Whether every element is exactly this number. Integers wrap, and -0.0 is not 0.0."""
        attr = self.splat(value)
        if isinstance(attr, FloatAttr) and (found := attr.value) != number:
            return isnan(number) and isnan(found)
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


def has_neutral(number: float, *defns: OpDef) -> None:
    """Declares the second operand with which these ops give their first."""

    @folds(*defns)
    def drop_neutral(op: Operation, known: Known, x: Value, y: Value) -> Folded:
        """x * 1 -> x, and likewise for each op's neutral element"""
        if known.equals(y, number):
            return x
        return y if op.defn.plain.traits & COMMUTATIVE and known.equals(x, number) else None


def has_absorbing(number: int, *defns: OpDef) -> None:
    """Declares the operand that these commutative ops give, whatever the other one is."""

    @folds(*defns)
    def keep_absorbing(op: Operation, known: Known, x: Value, y: Value) -> Folded:
        """x * 0 -> 0, and likewise for each integer op's absorbing element"""
        return y if known.equals(y, number) else x if known.equals(x, number) else None


def combine_with_itself(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """max(x, x) -> x, and likewise for each idempotent op"""
    return x if x is y else None


def cancel_negation(op: Operation, known: Known, x: Value) -> Folded:
    """-(-x) -> x"""
    inner = x.made_by(op.defn.plain)
    return inner.operands[0] if inner else None
