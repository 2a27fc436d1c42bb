"""Answers a `dim` from where an extent was first given, so that it keeps no buffer alive.

The shape rule of the op that made the tensor says where the extent came from. If that is an axis
of an operand, the search goes on from there. It stops at an extent that takes arithmetic.
"""

from __future__ import annotations

from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_dim, build_index
from pyir_opt.dialects.dims import Axis, source_of_extent
from pyir_opt.ir import Operation, Value, integer_of
from pyir_opt.rewrite import Outcome, Rewriter, named, rule


class _Shortcuts(dict[Axis, Axis]):
    """Where earlier searches ended, so that a chain of ops is walked only once."""


def _first_axis(at: Axis, shortcuts: _Shortcuts) -> Axis:
    path: dict[Axis, None] = {}  # A graph region may hold a cycle.
    while at not in path:
        known = shortcuts.get(at)
        # A value that a rewrite has since replaced has no users.
        earlier = known if known and known[0].users else source_of_extent(*at)
        if not isinstance(earlier, tuple):
            break
        path[at], at = None, earlier
    shortcuts.update(dict.fromkeys(path, at))
    return at


@rule(named("tensor.dim", "memref.dim"))
def resolve_dim(op: Operation, rw: Rewriter) -> Outcome:
    """dim(f(x), i) -> a number, the size that f was given, or dim(x, j)"""
    source, asked = op[tensor.SOURCE], integer_of(op[tensor.AXIS])
    if asked is None or not 0 <= asked < source.type.rank:
        return None
    first, axis = _first_axis((source, asked), rw.shared(_Shortcuts))
    if isinstance(extent := source_of_extent(first, axis), int | Value):
        return build_index(rw, extent) if isinstance(extent, int) else extent
    return None if first is source else build_dim(rw, first, axis)
