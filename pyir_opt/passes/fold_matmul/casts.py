"""Takes a cast that keeps every value into the body of a linalg product.

A named product converts each input to the type of its sums, so it can read the narrow tensor:

    %wide = arith.extf %w : tensor<4x4xf16> to tensor<4x4xf32>
    linalg.matmul ins(%x, %wide)   ->   linalg.matmul ins(%x, %w)

The body has at most one cast for each input. Two extensions of one kind are the same as one, and
a named op extends both inputs with the same signedness.
"""

from __future__ import annotations

from pyir_opt.dialects import arith, linalg
from pyir_opt.dialects.linalg.bodies import CAST
from pyir_opt.ir import Block, DictAttr, OpDef, Operation, Region, Type
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.fold_matmul import scales
from pyir_opt.transforms.members import Member

_SIGNEDNESS: dict[OpDef | None, str] = {
    **dict.fromkeys((arith.extsi, arith.sitofp, arith.fptosi), "cast_signed"),
    **dict.fromkeys((arith.extui, arith.uitofp, arith.fptoui), "cast_unsigned"),
}


def extension_of(member: Member) -> OpDef | None:
    """The kind of extension that the member applies, if it does nothing else to an element."""
    ops = [step.op for step in member.steps]
    is_one_kind = all(_keeps_values(op) and op.defn is ops[0].defn for op in ops)
    return ops[0].defn if ops and is_one_kind else None


def _keeps_values(cast: Operation) -> bool:
    if cast.defn is arith.extf:
        return scales.widens(cast[arith.OPERAND].type.element, cast.result.type.element)
    return cast.defn in (arith.extsi, arith.extui)


class BodyCasts:
    """The casts that a product's body is to apply to its two inputs."""

    def __init__(self, view: linalg.Structured) -> None:
        self.view, self.factors = view, view.factors
        self.old = [factor.op for factor in self.factors or ()]
        self.kinds = [cast.defn if cast else None for cast in self.old]
        self.narrowed: dict[int, Type] = {}
        """The new element type of each input whose extension has been taken in."""

    def take(self, side: int, member: Member) -> bool:
        """Takes in the member's extension, if the body can. No other step may lie between them."""
        kind = extension_of(member)
        if not (kind and self.factors and self.kinds[side] in (None, kind)):
            return False
        if (old := self.old[side]) and not _keeps_values(old):
            return False
        op, sign = self.view.op, _SIGNEDNESS.get(kind)
        if sign and op.defn is not linalg.generic:
            can_be_unsigned = CAST.name in op.defn.keys
            agrees = _SIGNEDNESS.get(self.kinds[1 - side], sign) == sign
            if not agrees or (kind is arith.extui and not can_be_unsigned):
                return False
        self.kinds[side], self.narrowed[side] = kind, member.source.type.element
        return True

    def with_signedness(self, attrs: DictAttr) -> DictAttr:
        """The attributes of the new product, whose `cast` must agree with its body."""
        signs = [_SIGNEDNESS[kind] for kind in self.kinds if kind in _SIGNEDNESS]
        op = self.view.op
        is_stale = signs and CAST.name in op.defn.keys and op[CAST] != signs[0]
        return attrs.updated(CAST(signs[0])) if is_stale else attrs

    def build_body(self) -> Region:
        old = self.view.body
        if not (self.narrowed and self.factors):
            return self.view.op.regions[0].clone({})
        block = Block([self.narrowed.get(arg.index, arg.type) for arg in old.args])
        builder = Builder(block, self.view.op.origin)
        mapping = dict(zip(old.args, block.args, strict=True))
        for before, after in mapping.items():
            after.name = before.name
        for side, factor in enumerate(self.factors):
            if side in self.narrowed and (kind := self.kinds[side]):
                mapping[factor] = builder.build(kind, block.args[side], types=[factor.type]).result
            elif factor.op:
                builder.insert(factor.op.clone(mapping))
        for op in old.ops[-3:]:  # The multiplication, the addition and the yield.
            builder.insert(op.clone(mapping))
        return Region(block)
