"""In-place variants: `nn.relu_` is `nn.relu`, but writes its result over an operand."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.buffers.ownership import check_ownership
from pyir_opt.dialects.nn.settings import INTO
from pyir_opt.ir import Dialect, DictAttr, OpDef, Operation, compatible_shapes, require
from pyir_opt.ir.effects import Writes
from pyir_opt.ir.interfaces import ELEMENTWISE_ACCESS, VARIANTS, Variant
from pyir_opt.ir.traits import COMMUTATIVE, ELEMENTWISE, IN_PLACE


def declare_in_place_variant(dialect: Dialect, plain: OpDef) -> None:
    assert plain.format
    variant = dialect.declare(
        f"{plain.name.partition('.')[2]}_",
        f"`{plain.name}`, written over an operand.",
        plain.traits & ~COMMUTATIVE | IN_PLACE,  # a swap would change the destination
        operands=plain.operands,
        results=plain.results,
        attrs=[*plain.keys.values(), INTO],
        effects=[*plain.effects.declared, Writes(_destination)],
        format=plain.format,
        check_types=[_check_variant],
    )
    variant.plain, variant.meaning, variant.infer = plain, plain.meaning, plain.infer
    variant.module_check = check_ownership
    ELEMENTWISE_ACCESS.on(plain)(_fitting)

    @VARIANTS.on(plain)
    def choose(op: Operation, destination: int | None) -> Variant | None:
        attrs: DictAttr = op.attrs.without(INTO.name)
        if destination is None:
            return plain, attrs
        return (variant, attrs.updated(INTO(destination))) if _fits(op, destination) else None


def _destination(op: Operation) -> Sequence[int]:
    return [op[INTO]]


def _fitting(op: Operation, result: int) -> Sequence[int]:
    return [position for position in range(len(op.operands)) if _fits(op, position)]


def _fits(op: Operation, position: int) -> bool:
    """Extents that meet are equal, so an operand that is not stretched has the result's size."""
    candidates = op.operand_types if op.defn.traits & ELEMENTWISE else op.operand_types[:1]
    if not 0 <= position < len(candidates):
        return False
    type, result = candidates[position], op.result.type
    stretched = any(m == 1 and n != 1 for m, n in zip(type.shape, result.shape, strict=False))
    return type.element is result.element and compatible_shapes(type, result) and not stretched


def _check_variant(op: Operation) -> None:
    for check in op.defn.plain.type_checks:
        check(op)
    require(_fits(op, op[INTO]), f"cannot write its result into operand #{op[INTO]}")
