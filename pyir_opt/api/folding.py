"""The folds of ops, for a plugin that propagates constants. They load only when it asks."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.api.building import find_op
from pyir_opt.api.rewriter import expect
from pyir_opt.dialects.folds import Known
from pyir_opt.ir import Attribute, OpDef, Operation, Type, Value, constant_of
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.folding import materialize, try_folds

__all__ = ["build_constant", "constant_of", "run_folds"]


def run_folds(
    op: Operation, constant: Callable[[Value], Attribute | None] = constant_of
) -> list[Value | Attribute] | None:
    """Returns an existing value or a constant for each result, or None. It edits nothing.

    `constant` says which constant each value is to be taken for.
    """
    expect(Operation, op, "`run_folds`")
    return next(try_folds(op, Known(constant)), None)


def build_constant(
    rw: Rewriter, attribute: Attribute, type: Type, folded: OpDef | None = None
) -> Value:
    """Builds a constant that `run_folds` or `constant_of` gave for a value of this type.

    `folded` is the kind of op that gave it, which matters if its dialect has its own constant op.
    """
    expect(Attribute, attribute, "`build_constant`")
    expect(Type, type, "`build_constant`")
    value = materialize(rw, folded or find_op("arith.constant"), attribute, type)
    if value.type is not type:
        raise ValueError(f"{attribute} is no constant of type '{type}'")
    return value
