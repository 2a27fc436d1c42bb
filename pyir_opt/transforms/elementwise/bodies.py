"""What fusion needs to know about a body."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import NO_EFFECT, Block, effect_of, traits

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
            if op.regions or not op.defn.effects.pure:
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
