"""Scalar replacement: keeps in values what a program passes through memory.

It works on the plain loads and stores of any dialect, in three steps:

1. A load gives the value that was last stored at its address, or last loaded from there, if that
   access dominates it and nothing between them may write there. A store of that same value goes.
2. A write goes if nothing can read it: a later store overwrites it first, or it is to a buffer of
   the function's own that is not read again.
3. A buffer goes if it is only freed.

Affine ops stay valid. A load is a symbol only at the top level of its function, and so then is any
value that dominates it.
"""

from __future__ import annotations

from collections import defaultdict

from pyir_opt.analysis.addresses import Address, address_of, moved_value
from pyir_opt.analysis.timeline import Timeline
from pyir_opt.buffers.accesses import has_buffer, is_memref
from pyir_opt.buffers.legality import places_read, places_written
from pyir_opt.buffers.places import ANYWHERE, Place
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.purity import accesses_pointer, checks_extents, may_be_dropped
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def affine_scalrep(root: Operation, rw: Rewriter) -> None:
    """Forward stores to loads, and erase the stores and buffers that nothing reads."""
    for function in root.walk():
        own = function.defn.traits
        if own & traits.ISOLATED and not own & traits.GRAPH and function.block:
            timeline = Timeline(rw.aliases, function)
            _forward_values(timeline, rw)
            _erase_dead_writes(timeline, rw)
            _erase_dead_buffers(timeline, rw)


def _forward_values(timeline: Timeline, rw: Rewriter) -> None:
    accesses: dict[Address, list[Operation]] = defaultdict(list)
    repeated: list[Operation] = []
    for op in timeline.times:
        # A memref that came out of memory could be anywhere, and the timeline counts on that.
        if not (op.block and (address := address_of(op))) or has_buffer(value := moved_value(op)):
            continue
        earlier = accesses[address]
        while earlier and not timeline.dominates(earlier[-1], op):
            earlier.pop()
        known = moved_value(earlier[-1]) if earlier else None
        places = rw.aliases.places.of(address.memref)
        if not known or not (op.results or value is known):
            earlier.append(op)
        elif timeline.is_written_between(earlier[-1], op, places):
            rw.remark(op, f"kept: {address.memref!r} may have been written since it held {known!r}")
            earlier.append(op)
        elif op.results:
            rw.replace(op, [known])
            rw.commit("forward-to-load", op, f"{address.memref!r} still holds {known!r} there")
        else:
            earlier.append(op)
            repeated.append(op)
    # These go last, since the timeline still has them, and later loads may forward from them.
    for op in repeated:
        rw.erase(op)
        rw.commit("erase-repeated-store", op, "the memory already holds that value")


def _erase_dead_writes(timeline: Timeline, rw: Rewriter) -> None:
    """Goes backwards, so that a load which only fed a dead store keeps no earlier write alive."""
    ops = [op for op in timeline.times if op.block]
    readers: dict[Place, list[Operation]] = defaultdict(list)
    for op in ops:
        for place in places_read(rw.aliases, op):
            readers[place].append(op)
    for same_place in readers.values():
        same_place.sort(key=timeline.last_chance)
    stores: dict[Address, list[Operation]] = defaultdict(list)

    def is_read_later(place: Place, op: Operation) -> bool:
        if not isinstance(place, Value) or rw.aliases.places.escapes(place):
            return True
        for later in (readers[place], readers[ANYWHERE]):
            while later and not later[-1].block:
                later.pop()
            if later and timeline.may_run_after(later[-1], op):
                return True
        return False

    for op in reversed(ops):
        if not (op.block and _only_writes(op)) or timeline.may_run_late(op):
            continue
        written, address = places_written(rw.aliases, op), address_of(op)
        if not any(is_read_later(place, op) for place in written):
            rw.erase(op)
            rw.commit("erase-unread-write", op, "nothing reads what it writes")
        elif address and _is_overwritten(op, written, stores[address], timeline):
            rw.erase(op)
            rw.commit("erase-overwritten-store", op, "it is overwritten before anything reads it")
        elif address:
            stores[address].append(op)


def _only_writes(op: Operation) -> bool:
    """Whether the op has no use but to write the memrefs that it names."""
    effects = op.defn.effects
    if not effects.written or effects.on_any_memory or op.is_used or accesses_pointer(op):
        return False
    if op.parent and op.parent.defn.traits & traits.FIXED_BODY:
        return False
    return (
        all(type(effect) in (Reads, Writes, MayBeUndefined) for effect in effects.declared)
        and all(is_memref(op.operands[position]) for position in effects.written(op))
        and not (op.defn.traits & (traits.TERMINATOR | traits.YIELDS) or checks_extents(op))
        and all(map(may_be_dropped, op.children))
    )


def _is_overwritten(
    store: Operation, written: frozenset[Place], later: list[Operation], timeline: Timeline
) -> bool:
    """`later` has the stores to the same address. One in a block around this one is sure to run."""
    while later:
        if (block := later[-1].block) and (ancestor := store.ancestor_in(block)):
            return not timeline.is_read_between(ancestor, later[-1], written)
        later.pop()
    return False


def _erase_dead_buffers(timeline: Timeline, rw: Rewriter) -> None:
    for op in reversed(timeline.times):
        if not (op.block and op.defn.effects.allocated and may_be_dropped(op)):
            continue
        users = [user for result in op.results for user in result.users]
        if all(x.defn.effects.freed and len(x.operands) == 1 and not x.results for x in users):
            for dead in (*users, op):
                rw.erase(dead)
            rw.commit("erase-dead-buffer", op, "nothing reads or writes it")
