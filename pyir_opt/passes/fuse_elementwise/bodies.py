"""What fusion needs to know about a body, and how its `linalg.index` ops follow new loops."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.dialects import affine, linalg, tensor
from pyir_opt.dialects.builders import (
    build_index,
)
from pyir_opt.ir import (
    INDEX,
    NO_EFFECT,
    AffineExpr,
    AffineMap,
    Block,
    Value,
    effect_of,
    traits,
)
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Rewriter

_FREE = traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR
_COSTLY = traits.COSTLY | traits.REPEATS


class Body(NamedTuple):
    work: int
    """How many ops compute something."""
    costly: str
    """The name of an op that must not run more often, if there is one."""
    effect: int
    has_indices: bool
    gathers: bool
    """Whether it loads from tensors that are not operands."""

    @staticmethod
    def of(block: Block) -> Body:
        work, costly, effect, has_indices, gathers = 0, "", NO_EFFECT, False, False
        for op in block.ops:
            if op.regions or not op.defn.traits & (traits.PURE | traits.TERMINATOR):
                effect = max(effect, effect_of(op))
            has_indices |= op.defn is linalg.index
            gathers |= op.defn is tensor.extract
            for inner in op.walk() if op.regions else (op,):
                work += not inner.defn.traits & _FREE
                if not costly and inner.defn.traits & _COSTLY:
                    costly = inner.name
        return Body(work, costly, effect, has_indices, gathers)

    def joined(self, other: Body) -> Body:
        return Body(
            self.work + other.work,
            self.costly or other.costly,
            max(self.effect, other.effect),
            self.has_indices or other.has_indices,
            self.gathers or other.gathers,
        )


def remap_indices(rw: Rewriter, block: Block, old_loops: AffineMap) -> None:
    """Put each `linalg.index` in terms of new loops, from which the map gives the old."""
    for op in block.ops:
        if op.defn is linalg.index:
            position = old_loops.results[op[linalg.DIM]]
            if position is not Dim(op[linalg.DIM]):
                rw.replace(op, [_build_position(rw.before(op), position, old_loops.dims)])


def _build_position(rw: Rewriter, position: AffineExpr, loops: int) -> Value:
    if isinstance(position, Constant):
        return build_index(rw, position.value)
    used = position.dims
    indices = [rw.build(linalg.index, attrs=[linalg.DIM(loop)]).result for loop in used]
    if isinstance(position, Dim):
        return indices[0]
    packed = [Dim(used.index(loop) if loop in used else 0) for loop in range(loops)]
    map = AffineMap(len(used), (position.substitute(packed),))
    return rw.build(affine.apply, indices, types=[INDEX], attrs=[affine.MAP(map)]).result
