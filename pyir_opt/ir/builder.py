"""Makes operations one after another at an insertion point."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Self

from pyir_opt.ir.attributes import DictAttr, NamedAttr
from pyir_opt.ir.keys import SEGMENTS
from pyir_opt.ir.opdef import OpDef
from pyir_opt.ir.operation import Block, Operation, Region, Value
from pyir_opt.ir.source import NOWHERE, Origin
from pyir_opt.ir.traits import FIXED_BODY
from pyir_opt.ir.types import Type


class Builder:
    """Builds in blocks that are not yet part of a module. Inside a module, use the `Rewriter`."""

    def __init__(self, block: Block | None = None, origin: Origin = NOWHERE) -> None:
        self.block = block
        self.following: Operation | None = None
        """New ops go before this one; None is the end of the block."""
        self.origin = origin
        """Each op that is built gets this origin."""

    def before(self, op: Operation) -> Self:
        op = _outside_fixed_body(op)
        self.block, self.following, self.origin = op.block, op, op.origin
        return self

    def after(self, op: Operation) -> Self:
        op = _outside_fixed_body(op)
        self.block, self.following, self.origin = op.block, op.next, op.origin
        return self

    def at_start(self, block: Block) -> Self:
        self.block, self.following = block, block.first
        return self

    def at_end(self, block: Block) -> Self:
        self.block, self.following = block, None
        return self

    def insert(self, op: Operation) -> Operation:
        """Put a detached op at the insertion point."""
        assert self.block, "no insertion point has been set"
        return self.block.insert(op, self.following)

    def build(
        self,
        defn: OpDef,
        *operands: Value | Sequence[Value],
        types: Sequence[Type] | None = None,
        attrs: DictAttr | Iterable[NamedAttr] = (),
        regions: Sequence[Region] | None = None,
        successors: Sequence[Block] = (),
    ) -> Operation:
        """Make an op and insert it. A group of operands that varies in length is one sequence.

        The result types are inferred if they are left out, and implied regions are filled in.
        """
        groups = [[group] if isinstance(group, Value) else group for group in operands]
        if not isinstance(attrs, DictAttr):
            attrs = DictAttr.of(attrs)
        if defn.segmented:
            absent = [0] * (len(defn.operands) - len(groups))
            attrs = attrs.updated(SEGMENTS((*map(len, groups), *absent)))
        if regions is None:
            regions = [Region() for _ in defn.regions or ()]
        values = [value for group in groups for value in group]
        op = Operation(defn, values, types or (), attrs, regions, successors, self.origin)
        if types is None and defn.infer:
            op.results = tuple([Value(type, op, i) for i, type in enumerate(defn.infer(op))])
        if defn.imply:
            defn.imply(op)
        return self.insert(op)


def _outside_fixed_body(op: Operation) -> Operation:
    """A `vector.mask` holds only one op, so what that op needs is built next to the mask."""
    parent = op.parent
    return parent if parent and parent.defn.traits & FIXED_BODY else op
