"""The buffers of one block that have died, for results that would otherwise need new ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import islice

from pyir_opt.analysis.buffers import Buffer, Owner
from pyir_opt.analysis.destinations import writer_of
from pyir_opt.analysis.liveness import Liveness
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.ir import Operation, TensorType, Type, Value
from pyir_opt.passes.inplace.joins import meets_another
from pyir_opt.passes.inplace.operands import ask_shapes_first
from pyir_opt.passes.inplace.views import view_as
from pyir_opt.rewrite import Rewriter

_CANDIDATES = 8
"""Looking at no more of the newest keeps the time linear."""


@cache
def _kind(type: Type) -> Hashable:
    """The same for types whose tensors may be of one size."""
    plain = isinstance(type, TensorType) and type.encoding is None and type.static
    return (type.element, type.count) if plain else type


class Spares:
    def __init__(self, rw: Rewriter, live: Liveness, shapes: Shapes) -> None:
        self.rw = rw
        self.live = live
        self.shapes = shapes
        self._by_kind: dict[Hashable, dict[Buffer, None]] = defaultdict(dict)

    def give_to(self, result: Value) -> bool:
        """Make a spare buffer the result's destination. Returns whether there was one."""
        op, position = writer_of(result)
        old = op.operands[position]
        if self._is_spare(self.live.buffer_of(old)) and self.live.fills_buffer(old):
            self.live.overwrite(old, result)
            return True
        if not (spare := self.find(old, op)) or meets_another(self.live, result):
            return False
        self.rw.set_operand(op, position, self.take(spare, op, result))
        self.rw.commit("recycle-buffer", op, f"writes {result!r} into the dead buffer of {spare!r}")
        return True

    def find(self, like: Value, op: Operation) -> Value | None:
        """A dead value of the same size. The newest is likeliest to be in a cache."""
        if 0 in like.type.shape:
            return None
        for buffer in self.live.freed:
            self._by_kind[_kind(buffer.values[0].type)][buffer] = None
        self.live.freed.clear()
        pool = self._by_kind[_kind(like.type)]
        while pool and not self._is_spare(next(reversed(pool))):
            pool.popitem()
        spares = [
            one.values[0] for one in islice(reversed(pool), _CANDIDATES) if self._is_spare(one)
        ]
        if not like.type.static:
            return next((one for one in spares if self.shapes.same_extents(one, like, op)), None)
        return min(spares, key=lambda spare: spare.type is not like.type, default=None)

    def take(self, spare: Value, op: Operation, result: Value) -> Value:
        """The spare under the result's type, for the op to write."""
        buffer = self.live.buffer_of(spare)
        del self._by_kind[_kind(spare.type)][buffer]
        ask_shapes_first(self.rw, self.live, buffer, op)
        self.live.overwrite(spare, result)
        return view_as(self.rw.before(op), spare, result.type)

    def _is_spare(self, buffer: Buffer) -> bool:
        dead = buffer.spare and 0 <= buffer.last_read < self.live.now
        return dead and buffer.owner is Owner.US and buffer.values[0].block is not None
