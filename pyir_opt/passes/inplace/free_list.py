"""The buffers of one block that have died, for results that would otherwise need new ones.

They are kept by element type and size, so that a search looks only at those that may fit. A buffer
of another static shape is handed out through reshapes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import islice

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.liveness import Buffer, Liveness, Owner
from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_reshape
from pyir_opt.ir import Operation, TensorType, Type, Value, defined_before
from pyir_opt.rewrite import Rewriter

_CANDIDATES = 8
"""A search looks at only this many of the newest buffers, which keeps the time linear."""


@cache
def _size_class(type: Type) -> Hashable:
    """The same for types whose tensors may be of one size."""
    plain = isinstance(type, TensorType) and type.encoding is None and type.static
    return (type.element, type.count) if plain else type


class FreeList:
    def __init__(self, rw: Rewriter, live: Liveness, shapes: Shapes) -> None:
        self.rw = rw
        self.live = live
        self.shapes = shapes
        self._by_size: dict[Hashable, dict[Buffer, None]] = defaultdict(dict)

    def is_free(self, buffer: Buffer) -> bool:
        dead = buffer.reusable and 0 <= buffer.last_read < self.live.now
        return dead and buffer.owner is Owner.FUNCTION and buffer.values[0].block is not None

    def find(self, like: Value, op: Operation) -> Value | None:
        """A dead value of the same size. The newest is the likeliest to be in a cache."""
        if 0 in like.type.shape:
            return None
        for buffer in self.live.freed:
            self._by_size[_size_class(buffer.values[0].type)][buffer] = None
        self.live.freed.clear()
        pool = self._by_size[_size_class(like.type)]
        while pool and not self.is_free(next(reversed(pool))):
            pool.popitem()
        free = [one.values[0] for one in islice(reversed(pool), _CANDIDATES) if self.is_free(one)]
        if not like.type.static:
            return next((one for one in free if self.shapes.same_extents(one, like, op)), None)
        return min(free, key=lambda one: one.type is not like.type, default=None)

    def take(self, dead: Value, op: Operation, result: Value) -> Value:
        """Returns the dead value under the result's type, for the op to write into."""
        buffer = self.live.buffer_of(dead)
        del self._by_size[_size_class(dead.type)][buffer]
        hoist_shape_queries(self.rw, self.live, buffer, op)
        self.live.overwrite(dead, result)
        return _view_as(self.rw.before(op), dead, result.type)


def hoist_shape_queries(rw: Rewriter, live: Liveness, buffer: Buffer, op: Operation) -> bool:
    """Move the later queries of the buffer's shape before the op. Returns whether any moved."""
    queries = [one for one in live.later_queries(buffer) if not _has_run(one, op)]
    for query in queries:
        rw.before(op)
        for position, axis in enumerate(query.operands[1:], 1):
            assert axis.op
            if not defined_before(axis, op):
                rw.set_operand(query, position, rw.insert(axis.op.clone()).result)
        rw.move(query)
    return bool(queries)


def _has_run(query: Operation, op: Operation) -> bool:
    holder = query.ancestor_in(op.block) if op.block else None
    return holder is not None and holder.order < op.order


def _view_as(rw: Rewriter, value: Value, type: Type) -> Value:
    """The value under another static shape, in the form that `canonicalize` and `cse` leave."""
    if value.type is type:
        return value
    groups = tensor.groups_between(value.type.shape, type.shape)
    if groups is None:
        flat = TensorType((type.count,), type.element)
        return _view_as(rw, _view_as(rw, value, flat), type)
    expands = type.rank > value.type.rank
    defn = tensor.expand_shape if expands else tensor.collapse_shape
    for user in value.users:
        if user.defn is defn and user.result.type is type and user.block is rw.block:
            assert rw.following
            if user.order < rw.following.order:
                return user.result
    return build_reshape(rw, value, type.shape, groups)
