"""Merged bodies often simplify: one's constant meets another's product, an index meets a test."""

from __future__ import annotations

from functools import cached_property

from pyir_opt.ir import Block
from pyir_opt.passes.canonicalize import rules_of
from pyir_opt.rewrite import Rewriter
from pyir_opt.rewrite.worklist import Worklist


class _AllBut:
    def __init__(self, block: Block) -> None:
        self.block = block

    def __contains__(self, block: object) -> bool:
        return block is not self.block


class BodyFolder:
    """Applies the rules of `canonicalize` to one body at a time, and to nothing around it."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw

    @cached_property
    def _worklist(self) -> Worklist:
        return Worklist(rules_of("arith", "math", "affine", "tensor", "linalg"), self.rw)

    def fold(self, body: Block) -> bool:
        """Returns whether any op came or went."""
        worklist, ops = self._worklist, body.ops
        worklist.spared = _AllBut(body)
        worklist.misses.clear()
        worklist.run(ops)
        return body.ops != ops
