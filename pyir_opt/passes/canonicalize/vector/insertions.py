"""An insert goes if it changes nothing, or if a later one overwrites all that it wrote.

A `transfer_write` to a tensor is an insert too.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import vector
from pyir_opt.dialects.vector import DEST, OWN_MASK, VALUE
from pyir_opt.ir import OpDef, Operation, Value
from pyir_opt.passes.canonicalize.vector.windows import place_of, trace, within
from pyir_opt.rewrite import Outcome, Rewriter, rule

_INSERTS = (vector.insert, vector.insert_strided_slice)

_NEARBY = 16
"""How far back these rules look. They run on each op of a chain, and chains are long."""


def earlier_inserts(op: Operation, *kinds: OpDef) -> Iterator[Operation]:
    """The chain that makes the op's destination, latest first, as far as nothing else reads it."""
    while (earlier := _destination(op).made_by(*kinds)) and earlier.block is op.block:
        if len(earlier.result.users) > 1 or op[VALUE] is earlier.result:
            return
        yield earlier
        op = earlier


def _destination(op: Operation) -> Value:
    return op[vector.BASE] if op.defn is vector.transfer_write else op[DEST]


@rule(*_INSERTS)
def insert_what_is_there(op: Operation, rw: Rewriter) -> Outcome:
    """insert(d[p], d, p) -> d, and insert(s, broadcast(s), p) -> broadcast(s)"""
    scalar = vector.repeated_scalar(op[DEST])
    if scalar and scalar is vector.repeated_scalar(op[VALUE]):
        return op[DEST]
    place = place_of(op)
    return op[DEST] if place and place in islice(trace(op[VALUE]), _NEARBY) else None


@rule(*_INSERTS, vector.transfer_write)
def drop_overwritten(op: Operation, rw: Rewriter) -> Outcome:
    """insert(b, insert(a, d, p), p) -> insert(b, d, p), also with other inserts between them"""
    if not (op.results and (place := place_of(op))):
        return None
    mask = op[OWN_MASK] if op.defn is vector.transfer_write else None
    for earlier in islice(earlier_inserts(op, *_INSERTS, vector.transfer_write), _NEARBY):
        if not (old := place_of(earlier)):
            continue
        if mask:
            is_covered = earlier[OWN_MASK] is mask and old._replace(source=place.source) == place
        else:
            is_covered = bool(within(old, place, op[VALUE]))
        if is_covered and _may_skip(earlier, rw):
            rw.replace(earlier, [old.source])
            return op
    return None


def _may_skip(insert: Operation, rw: Rewriter) -> bool:
    """The next op of the chain takes over the destination, which only a pinned buffer can mind."""
    dest = _destination(insert)
    return not rw.aliases.is_pinned(dest) or bool(can_replace(rw.aliases, insert.result, dest))


RULES = [insert_what_is_there, drop_overwritten]
