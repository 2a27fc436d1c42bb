"""Ops that read an element, compute a new one and write that, all in one step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyir_opt.dialects.atomics import ATOMIC_KIND, combining_op
from pyir_opt.dialects.memref.base import MEMREF, RESULT, dialect
from pyir_opt.dialects.numeric import Array, Runner
from pyir_opt.dialects.regions import terminator_of
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import (
    NO_EFFECT,
    Constraint,
    ElementOf,
    FloatType,
    Key,
    Operand,
    Operation,
    effect_of,
    require,
)
from pyir_opt.ir.constraints import A_FLOAT, A_MEMREF, AN_INTEGER
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.flow import Edge
from pyir_opt.ir.traits import SINGLE_BLOCK, TERMINATOR

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

KIND = Key("kind", ATOMIC_KIND)

_A_NUMBER = Constraint(
    "signless integer or floating-point",
    lambda type: AN_INTEGER.accepts(type) or A_FLOAT.accepts(type),
)
_NUMBERS = MEMREF.typed(
    Constraint(
        f"memref of {_A_NUMBER.description} values",
        lambda type: A_MEMREF.accepts(type) and _A_NUMBER.accepts(type.element),
    )
)
_OPERAND = Operand("value", _A_NUMBER)
_EFFECTS = [Reads(MEMREF), Writes(MEMREF), MayBeUndefined()]


def _check_subscripts(op: Operation) -> None:
    one_each = len(op[INDICES]) == op[MEMREF].type.rank
    require(one_each, "expects the number of subscripts to be equal to memref rank")


@dialect.op(
    "atomic_rmw",
    operands=[_OPERAND, _NUMBERS, INDICES],
    results=[RESULT.typed(_A_NUMBER)],
    attrs=[KIND],
    effects=_EFFECTS,
    infer=lambda op: [op[_OPERAND].type],
    format=(
        "$kind $value `,` $memref `[` $indices `]` attr-dict "
        "`:` `(` type($value) `,` type($memref) `)` `->` type($result)"
    ),
    check_types=[_check_subscripts],
)
def atomic_rmw(op: Operation, value: Array, memref: MemRef, *indices: Array) -> Array:
    """Combines an element with a value, and gives the element as it was before."""
    if op[KIND] != "assign":
        return memref.update(indices, value, combining_op(op[KIND], op.result.type))
    old: Array = memref.load(indices)
    memref.store(indices, value)
    return old


@atomic_rmw.checks_types
def _check_atomic(op: Operation) -> None:
    kind, type = op[KIND], op[_OPERAND].type
    require(type is op.result.type, "failed to verify that all of {value, result} have same type")
    mismatch = "failed to verify that value type matches element type of memref"
    require(type is op[MEMREF].type.element, mismatch)
    wanted = "a floating-point" if kind.endswith("f") else "an integer"
    fits = kind == "assign" or kind.endswith("f") == isinstance(type, FloatType)
    require(fits, f"with kind '{kind}' expects {wanted} type")


@dialect.op(
    "generic_atomic_rmw",
    SINGLE_BLOCK,
    operands=[_NUMBERS, INDICES],
    results=[RESULT.typed(ElementOf(MEMREF))],
    regions=["body"],
    effects=_EFFECTS,
    flow=lambda op: [Edge(op, op.body), Edge(op.body.terminator, op)],
    format="$memref `[` $indices `]` `:` type($memref) $body attr-dict",
    check_types=[_check_subscripts],
)
def generic_atomic_rmw(op: Operation, run: Runner, memref: MemRef, *indices: Array) -> Array:
    """Replaces an element by what its region makes of it, and gives the element as it was."""
    old: Array = memref.load(indices)
    memref.store(indices, *run.region(op.regions[0], [old]))
    return old


atomic_yield = dialect.declare(
    "atomic_yield",
    "Gives the new element of a `generic_atomic_rmw`.",
    TERMINATOR,
    operands=[Operand("value")],
    parents=[generic_atomic_rmw.name],
    format="$value attr-dict `:` type($value)",
)


@generic_atomic_rmw.checks_structure
def _check_body(op: Operation) -> None:
    region, type = op.regions[0], op.result.type
    has_one = region.blocks and len(op.body.args) == 1
    require(has_one, "expected single number of entry block arguments")
    require(op.body.args[0].type is type, "expected block argument of the same type result type")
    (given,) = terminator_of(region, atomic_yield).operand_types or [None]
    require(given is type, f"types mismatch between yield op: '{given}' and its parent: '{type}'")
    require(
        all(effect_of(inner) == NO_EFFECT for inner in op.children),
        "body of 'memref.generic_atomic_rmw' should contain only operations with no side effects",
    )
