"""Chooses the loops of an op to cut, such that its results stay the same.

Tiles change the order in which the points of the loops run. Take two loops `k` and `l`, in that
order. If `l` is cut while a tile holds several trips of `k`, then (k = 1, l = 0) comes to run
before (k = 0, l = last). In no other way do two points swap. Whether a swap matters depends on
what the points share:

- Points that write different elements share nothing.
- Points that write one element share its running value. A sum of integers or a maximum comes out
  the same in any order. A sum or a product of floats rounds differently, which is allowed and is
  reported. Any other body, such as an argmax that keeps the first, must keep its order.
- If the body has effects, or an output may overlap another memref, all points keep their order.

So some sets of loops are *ordered*, and a loop is left whole if cutting it would swap two of a set.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import has_buffer, is_memref
from pyir_opt.dialects import arith, linalg
from pyir_opt.ir import AffineMap, OpDef, Operation, Shape, TensorType, traits
from pyir_opt.ir.layouts import strided_layout
from pyir_opt.ir.purity import is_repeatable
from pyir_opt.passes.tile.footprints import can_slice
from pyir_opt.passes.tile.overlaps import Overlaps, repeats_elements
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.loops import affine_user_of_index

_EXACT = {
    *(arith.addi, arith.subi, arith.muli, arith.andi, arith.ori, arith.xori),
    *(arith.maxsi, arith.minsi, arith.maxui, arith.minui),
    *(arith.maximumf, arith.minimumf, arith.maxnumf, arith.minnumf),
}
_ROUNDED = {arith.addf, arith.subf, arith.mulf}
"""The ops that may take their terms in any order: exactly, or but for rounding."""


class Nest(NamedTuple):
    """The loops of a structured op, or the axes of a softmax."""

    op: Operation
    maps: Sequence[AffineMap]
    extents: Shape
    bounds: Sequence[tuple[int, int]]
    """For each loop, the operand and the axis whose extent is its number of trips."""
    input_count: int

    @property
    def inits(self) -> range:
        return range(self.input_count, len(self.maps))

    def shared_loops(self, position: int) -> list[int]:
        """The loops along which two points may meet in one element of the operand."""
        own = self.maps[position].positions
        return [loop for loop, extent in enumerate(self.extents) if extent != 1 and loop not in own]


class Plan(NamedTuple):
    nest: Nest
    sizes: dict[int, int]
    """The size of a tile, for each loop that is cut."""
    gathered: list[int]
    """The inputs that have no slices, so that the body must read their elements itself."""
    left_whole: dict[int, str]
    """The reason for each loop that was to be cut, and is not."""
    changes_rounding: bool


def plan_tiles(op: Operation, wanted: Sequence[int], overlaps: Overlaps) -> Plan | Miss:
    nest = nest_of(op)
    if nest is None:
        return Miss("it is no loop nest")
    if reason := _obstacle(nest):
        return Miss(reason)
    ordered, rounded = _ordered_loops(nest, overlaps)
    sizes: dict[int, int] = {}
    left_whole: dict[int, str] = {}

    def swaps(loop: int, among: Collection[int]) -> bool:
        earlier = (other for other in among if other < loop and nest.extents[other] != 1)
        return loop in among and any(sizes.get(other) != 1 for other in earlier)

    for loop, (size, extent) in enumerate(zip(wanted, nest.extents, strict=False)):
        if size and (extent is None or size < extent):
            reasons = [why for loops, why in ordered if swaps(loop, loops)]
            reasons += _why_not_sliced(nest, loop, size)
            if reasons:
                left_whole[loop] = reasons[0]
            else:
                sizes[loop] = size
    gathered = [
        position
        for position, map in enumerate(nest.maps)
        if not all(can_slice(map, loop, size) for loop, size in sizes.items())
    ]
    changes_rounding = any(swaps(loop, loops) for loops in rounded for loop in sizes)
    return Plan(nest, sizes, gathered, left_whole, changes_rounding)


def nest_of(op: Operation) -> Nest | None:
    if view := linalg.structured(op):
        return Nest(op, view.maps, view.extents, view.bounds, len(view.inputs))
    if op.defn is not linalg.softmax or not all(
        has_buffer(x) and x.type.ranked for x in op.operands
    ):
        return None
    source, target = (type.shape for type in op.operand_types)
    extents = tuple(b if a is None else a for a, b in zip(source, target, strict=True))
    maps = [AffineMap.identity(len(extents))] * 2
    return Nest(op, maps, extents, [(0, axis) for axis in range(len(extents))], 1)


def _obstacle(nest: Nest) -> str | None:
    """The reason to leave the whole op alone, if there is one."""
    op = nest.op
    if op.parent and op.parent.defn.traits & traits.ONE_KERNEL:
        return "it is in a group, which runs as one loop nest"
    for value, map in zip(op.operands, nest.maps, strict=True):
        if isinstance(value.type, TensorType) and value.type.encoding is not None:
            return f"{value!r} has an encoding"
        if is_memref(value) and not strided_layout(value.type):
            return f"{value!r} has a layout without strides"
        for loop, extent in zip(map.positions, linalg.indexed_shape(value.type), strict=True):
            if extent == 0:
                return f"{value!r} has no elements"
            if loop is not None and extent not in (None, nest.extents[loop]):
                return f"its operands disagree on the extent of loop {loop}"
    if op.regions and (user := affine_user_of_index(op)):
        return f"its {user.name} takes a linalg.index as an affine symbol"
    return None


# Slices.


def _why_not_sliced(nest: Nest, loop: int, size: int) -> Iterator[str]:
    op = nest.op
    if op.defn is linalg.softmax and loop == op[linalg.DIMENSION]:
        yield "a softmax needs all of that axis at once"
    for position, map in enumerate(nest.maps):
        if not can_slice(map, loop, size) and not _can_gather(nest, position):
            yield f"its tiles have no slices of {op.operands[position]!r}"


def _can_gather(nest: Nest, position: int) -> bool:
    """Whether the op can do without this operand: others that always stay bound all its loops."""
    if nest.op.defn is not linalg.generic or position in nest.inits:
        return False
    staying = (m for i, m in enumerate(nest.maps) if i in nest.inits or None not in m.positions)
    bounded = {loop for map in staying for loop in map.positions}
    return bounded.issuperset(range(len(nest.extents)))


# Order.


def _ordered_loops(
    nest: Nest, overlaps: Overlaps
) -> tuple[list[tuple[Collection[int], str]], list[Collection[int]]]:
    """The ordered sets of loops, each with its reason, and the sets whose order sets rounding."""
    op, every_loop = nest.op, range(len(nest.extents))
    ordered: list[tuple[Collection[int], str]] = []
    rounded: list[Collection[int]] = []
    if not all(map(is_repeatable, op.walk()[1:])):
        ordered.append((every_loop, "the effects of its body must keep their order"))
    if reason := _overlap(nest, overlaps):
        ordered.append((every_loop, reason))
    for position in nest.inits:
        if len(loops := nest.shared_loops(position)) > 1:
            combiner = _combiner(nest, position)
            if combiner in _ROUNDED:
                rounded.append(loops)
            elif combiner not in _EXACT:
                reason = f"what it leaves in {op.operands[position]!r} depends on the order"
                ordered.append((loops, reason))
    return ordered, rounded


def _overlap(nest: Nest, overlaps: Overlaps) -> str | None:
    """Says how one point may meet the write of another, other than in the same output."""
    operands = nest.op.operands
    captured = nest.op.captures()
    for position in (position for position in nest.inits if is_memref(operands[position])):
        output, map = operands[position], nest.maps[position]
        if repeats_elements(output.type):
            return f"the elements of {output!r} overlap each other"
        # An op may work in place, if each point has an element to itself.
        is_private = not nest.shared_loops(position)
        others = [
            value
            for index, value in enumerate(operands)
            if index != position
            and not (is_private and value is output and nest.maps[index] is map)
        ]
        for other in filter(is_memref, others + captured):
            if overlaps.may_overlap(output, other):
                return f"{output!r} may overlap {other!r}"
    return None


def _combiner(nest: Nest, position: int) -> OpDef | None:
    """The `f` of an output that becomes `f(f(old, a), b)`, where nothing else sees those values."""
    body = nest.op.body
    running, combiner = body.args[position], None
    while sum(running.users.values()) == 1:
        (user,) = running.users
        if user is body.terminator:
            return combiner if user.operands[position - nest.input_count] is running else None
        is_swapped = user.defn in (arith.subi, arith.subf) and user.operands[1] is running
        # A sum that did not overflow may do so in another order.
        may_be_poison = arith.OVERFLOW.name in user.defn.keys and user[arith.OVERFLOW]
        is_same = user.defn in _EXACT | _ROUNDED and combiner in (None, user.defn)
        if is_swapped or may_be_poison or not is_same or user.block is not body:
            break
        running, combiner = user.result, user.defn
    return None
