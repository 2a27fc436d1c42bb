"""Simplifies the body of one op. Fusion needs that: a constant from one body may meet a product
from another, or both may compute the same value.
"""

from __future__ import annotations

from functools import cached_property

from pyir_opt.ir import Block, Operation
from pyir_opt.rewrite import Rewriter
from pyir_opt.rewrite.worklist import Worklist
from pyir_opt.transforms.merging import Merger


class _AllBut:
    """Holds every block but one."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def __contains__(self, block: object) -> bool:
        return block is not self.block


class BodyFolder:
    """Does the work of `canonicalize` and `cse` on one body at a time, and on nothing around it."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw

    @cached_property
    def _worklist(self) -> Worklist:
        # These are imported late, since a pass that makes no body needs none of them.
        from pyir_opt.transforms import folding, scalar_rules

        folds = folding.fold_rules("arith", "math", "affine", "cf", "tensor", "linalg")
        return Worklist([*folds, *scalar_rules.RULES], self.rw)

    def fold(self, body: Block) -> None:
        worklist = self._worklist
        worklist.spared = _AllBut(body)
        worklist.misses.clear()
        worklist.run(body.ops)
        while touched := self._merge_equal_ops(body):
            worklist.revisit(touched)

    def _merge_equal_ops(self, body: Block) -> list[Operation]:
        """Gives the ops on which a rule may now fire."""
        assert body.parent
        self.rw.take_touched()
        Merger(self.rw).merge_inside(body.parent, {})
        return self.rw.take_touched()
