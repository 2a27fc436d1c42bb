"""Splitting a buffer where an op overwrites all of it.

`inplace` and bufferizers recycle buffers, so one allocation may hold many values in turn, with long
pauses between them. Each turn gets an allocation of its own, which leaves the pauses to others:

    %a = memref.alloc()                      %a = memref.alloc()
    linalg.exp ins(%x) outs(%a)              linalg.exp ins(%x) outs(%a)
    memref.copy %a, %y                ->     memref.copy %a, %y
                                             %b = memref.alloc()
    linalg.fill ins(%zero) outs(%a)          linalg.fill ins(%zero) outs(%b)

The op must be in the block of the allocation. Then it runs before every later use, and no path
leads from it to an earlier use without a new allocation. Views that are used on both sides are made
again. A select or a loop's argument cannot be, so a buffer is not split while one holds it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from pyir_opt.buffers.lifetimes import Lifetimes
from pyir_opt.dialects import linalg, memref
from pyir_opt.dialects.slices import SLICE_KEYS
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.intervals import Intervals
from pyir_opt.ir.layouts import has_identity_layout, memory_space
from pyir_opt.passes.plan_memory.arenas import build_reinterpretation, is_movable
from pyir_opt.passes.plan_memory.fates import Fates
from pyir_opt.rewrite import Rewriter

Use = tuple[Operation, Value]


def split_buffers(rw: Rewriter, fates: Fates) -> bool:
    """Returns whether any buffer was split."""
    lifetimes = fates.lifetimes
    movable = (root for root in fates.allocations if is_movable(root, fates))
    turns = {root: _later_turns(root, lifetimes) for root in movable}
    for root, later in turns.items():
        # The last turn goes first, so that the program is right after each rewrite.
        frees: list[Use] = []
        for overwrite, uses in reversed(later):
            frees = _split(rw, root, overwrite, uses + frees, lifetimes)
    return any(turns.values())


def _later_turns(root: Value, lifetimes: Lifetimes) -> list[tuple[Use, list[Use]]]:
    """For each turn but the first: what `_overwrites` gives for it, and all uses in the turn."""
    uses, span = list(lifetimes.uses(root)), lifetimes.span
    touches = [use for use in uses if lifetimes.is_touch(*use)]
    touches.sort(key=lambda use: span[use[0]].start)
    later = [use for use in _overwrites(root, touches, lifetimes) if use[0] is not touches[0][0]]
    if not later:
        return []
    held = _times_held(root, lifetimes)
    turns: list[tuple[Use, list[Use]]] = [(x, []) for x in later if span[x[0]].start not in held]
    starts = [span[op].start for (op, _), _ in turns]
    for user, name in uses:
        if passed := bisect_right(starts, span[user].start):
            turns[passed - 1][1].append((user, name))
    return turns


def _overwrites(root: Value, touches: list[Use], lifetimes: Lifetimes) -> Iterator[Use]:
    """The ops from which on the buffer's old elements are not needed, each with a whole name of it.

    Such an op writes all of the buffer, or the first of the slabs that do so together, as the
    copies of a concatenation do.
    """
    span, assembly = lifetimes.span, None
    starts = [span[op].start for op, _ in touches]
    for op, name in touches:
        if assembly and name in assembly.names:
            continue  # It touches only what has been written anew.
        # The op could also read the buffer under another name, or in its body.
        is_alone = bisect_left(starts, span[op].stop) - bisect_left(starts, span[op].start) == 1
        writes = is_alone and op.block is root.block and _only_writes(op, name)
        if writes and _is_whole(name, root):
            assembly = None
            yield op, name
        elif writes and (slab := _slab_of(name)) and _is_whole(slab.source, root):
            if not (assembly and assembly.whole is slab.source and assembly.axis == slab.axis):
                assembly = _Assembly(op, slab.source, slab.axis, Intervals(), set())
            assembly.covered.add(slab.start, slab.stop)
            assembly.names.add(name)
            if assembly.covered.bounds == [0, slab.source.type.shape[slab.axis]]:
                yield assembly.first, assembly.whole
                assembly = None
        else:
            assembly = None


class _Slab(NamedTuple):
    """A part of a memref that is cut along one axis alone."""

    source: Value
    axis: int
    start: int
    stop: int


class _Assembly(NamedTuple):
    """The slabs that have been written so far, with no other touch in between."""

    first: Operation
    whole: Value
    axis: int
    covered: Intervals
    names: set[Value]


def _slab_of(name: Value) -> _Slab | None:
    view = name.made_by(memref.subview)
    if not view or len(view.operands) > 1:
        return None
    (source,), (offsets, sizes, strides) = view.operands, (view[key] for key in SLICE_KEYS)
    cut = [axis for axis, extent in enumerate(source.type.shape) if sizes[axis] != extent]
    if len(cut) != 1 or set(strides) != {1}:
        return None
    start, size = offsets[cut[0]] or 0, sizes[cut[0]] or 0
    return _Slab(source, cut[0], start, start + size)


def _only_writes(op: Operation, name: Value) -> bool:
    """Whether the op writes all the elements of the memref, and reads none."""
    position, *others = op.positions_of(name)
    if others:
        return False
    if op.defn is memref.copy:
        return name is op[memref.TARGET]
    if not (view := linalg.structured(op)) or position < len(view.inputs):
        return False
    is_read = bool(view.body.args[position].users)
    return not is_read and view.loops.visits_all(view.maps[position], name.type.shape)


def _is_whole(name: Value, root: Value) -> bool:
    """Whether this name of the root has all of its elements, in the same order and memory space."""
    mine, its = name.type, root.type
    same_size = mine.element is its.element and mine.count == its.count
    same_order = has_identity_layout(mine) and has_identity_layout(its)
    return same_size and same_order and memory_space(mine) is memory_space(its)


def _times_held(root: Value, lifetimes: Lifetimes) -> Intervals:
    """The times at which a value that cannot be made again holds the buffer."""
    held, repeatable = Intervals(), {root}
    for name in lifetimes.names[root][1:]:
        op = name.op
        assert op
        is_view = op.defn.traits & traits.VIEW and len(op.results) == 1
        if _is_whole(name, root) or (is_view and _only_buffer(op) in repeatable):
            repeatable.add(name)
        else:
            users = (lifetimes.span[user] for user in name.users if user in lifetimes.span)
            held.add(lifetimes.birth[name], max((span.stop for span in users), default=0))
    for merge in lifetimes.takers[root]:
        held.add(lifetimes.birth[merge], lifetimes.last_use(merge) + 1)
    return held


def _only_buffer(view: Operation) -> Value | None:
    """The source of a view, unless the view also reads memory, which may have changed since."""
    return None if view.defn is memref.reshape else view.operands[0]


def _split(
    rw: Rewriter, root: Value, overwrite: Use, uses: list[Use], lifetimes: Lifetimes
) -> list[Use]:
    """If the new buffer takes over a free, the old one gets another, which is returned."""
    (op, written), alloc = overwrite, root.op
    assert alloc
    if not op.block:
        return []
    is_freed = any(user.defn is memref.dealloc for user, _ in uses)
    frees = [(rw.before(op).build(memref.dealloc, root), root)] if is_freed else []
    alignment = [memref.ALIGNMENT(n)] if (n := alloc[memref.ALIGNMENT]) else []
    new = rw.before(op).build(memref.alloc, [], [], types=[written.type], attrs=alignment).result
    new.name = root.name
    images = {written: new}

    def image_of(name: Value) -> Value:
        views, source = [], name
        while source not in images and not _is_whole(source, root):
            assert source.op
            views.append(source.op)
            source = source.op.operands[0]
        if source not in images:
            images[source] = build_reinterpretation(rw, new, source.type)
        for view in reversed(views):
            rw.clone(view, images)
        return images[name]

    for user, name in uses:
        if user.block and lifetimes.birth[name] <= lifetimes.span[op].start:
            for position in user.positions_of(name):
                rw.set_operand(user, position, image_of(name))
    rw.commit("split-buffer", op, f"starts a new buffer, since all of {root!r} is overwritten")
    return frees
