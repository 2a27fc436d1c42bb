"""Cuts each linalg op into `scf.for` loops, in which the same op runs on one tile at a time.

    %r = linalg.exp ins(%x) outs(%y)     %r = scf.for %i = 0 to 7 step 3 iter_args(%whole = %y) {
                                           %size = min(3, 7 - %i)
                                           %tile = linalg.exp ins(%x[%i][%size])
                                                              outs(%whole[%i][%size])
                                           yield insert_slice %tile into %whole[%i][%size]
                                         }

On memrefs the slices are subviews, and the loops carry nothing. `plan` chooses the loops that may
be cut, with the help of `overlaps`, and `footprints` says where each tile's slices lie.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import linalg
from pyir_opt.dialects.builders import op_for
from pyir_opt.ir import AffineExpr, AffineMap, Operation, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.passes.tile.footprints import advance, at_origin, last_index
from pyir_opt.passes.tile.overlaps import Overlaps
from pyir_opt.passes.tile.plan import Nest, Plan, nest_of, plan_tiles
from pyir_opt.rewrite import Miss, Rewriter, define_pass
from pyir_opt.rewrite.repair import conflicts_among, find_choices, give_new_destination
from pyir_opt.transforms.loops import Index, LoopBuilder, is_linalg_op
from pyir_opt.transforms.slicing import Box, on_slices


def _plans(
    root: Operation, sizes: Sequence[int], aliases: Aliases
) -> Iterator[tuple[Operation, Plan | Miss]]:
    overlaps = Overlaps(root, aliases)
    for op in _inner_first(root, []):
        if op.block:  # Else it has lost its last user.
            yield op, plan_tiles(op, sizes, overlaps)


def _inner_first(holder: Operation, found: list[Operation]) -> list[Operation]:
    """Lists the linalg ops. One in the body of another comes first, since tiling copies a body."""
    for op in holder.children:
        if op.regions:
            _inner_first(op, found)
        if is_linalg_op(op):
            found.append(op)
    return found


def _reordered_sums(root: Operation, *, sizes: Sequence[int]) -> list[Operation]:
    plans = _plans(root, sizes, Aliases())
    return [op for op, plan in plans if isinstance(plan, Plan) and plan.changes_rounding]


@define_pass(changes_rounding=_reordered_sums)
def tile(
    root: Operation,
    rw: Rewriter,
    *,
    sizes: Annotated[tuple[int, ...], "A tile's size along each loop. 0 leaves one whole."] = (),
) -> None:
    """Cut linalg ops into `scf.for` loops over slices."""
    conflicts = conflicts_among(find_choices(root, rw.aliases), rw.aliases)
    for op, plan in _plans(root, sizes, rw.aliases):
        if isinstance(plan, Miss):
            rw.remark(op, f"not tiled: {plan.reason}")
            continue
        for loop, reason in plan.left_whole.items():
            rw.remark(op, f"loop {loop} is left whole, since {reason}")
        if plan.sizes:
            # The op ignores these destinations, but a loop would not: a bufferizer would copy them.
            for result in filter(conflicts.__contains__, op.results):
                give_new_destination(rw, result)
            nest = _gather(plan.nest, plan.gathered, rw) if plan.gathered else plan.nest
            _Tiler(nest, plan.sizes, rw).build()
            rw.commit("tile", op, _describe(plan))
        elif not plan.left_whole:
            rw.remark(op, "not tiled: one tile would hold all of it")


def _describe(plan: Plan) -> str:
    sizes = ", ".join(str(plan.sizes.get(loop, 0)) for loop in range(len(plan.nest.extents)))
    rounding = ", which changes the order of its reduction, and so how that rounds"
    return f"tiled by [{sizes}]{rounding if plan.changes_rounding else ''}"


def _gather(nest: Nest, gathered: Sequence[int], rw: Rewriter) -> Nest:
    """Makes the body read these inputs itself, by `linalg.index`, and drops them as operands."""
    op = nest.op
    inside = LoopBuilder(op.body.ops[0], rw)
    loops = range(len(nest.extents))
    point = [rw.build(linalg.index, attrs=[linalg.DIM(loop)]).result for loop in loops]
    for position in gathered:
        whole = op.operands[position]
        at = [inside.value(inside.apply(expr, point)) for expr in nest.maps[position].results]
        read = op_for(whole.type, "load" if is_memref(whole) else "extract")
        rw.replace_uses(op.body.args[position], rw.build(read, whole, at).result)
    kept = [position for position in range(len(op.operands)) if position not in gathered]
    maps, input_count = [nest.maps[position] for position in kept], nest.input_count - len(gathered)
    own = linalg.generic_attrs(maps, op[linalg.ITERATOR_TYPES], input_count)
    rw.set_operands(op, [op.operands[position] for position in kept])
    rw.set_arguments(op.body, [op.body.args[position] for position in kept])
    rw.set_attrs(op, op.attrs.updated(*own))
    rw.erase_unused()
    smaller = nest_of(op)
    assert smaller
    return smaller


class _Tiler:
    """Replaces one op by its loops."""

    def __init__(self, nest: Nest, steps: dict[int, int], rw: Rewriter) -> None:
        self.nest, self.steps, self.rw = nest, steps, rw
        self.loops = LoopBuilder(self.nest.op, rw)
        self.starts: dict[int, Value] = {}
        """The counter of each loop that is cut."""
        self.sizes = self.loops.trip_counts(self.nest.extents, self.nest.bounds)
        """The trips of each loop in the current tile."""

    def build(self) -> None:
        op, rw, first_init = self.nest.op, self.rw, self.nest.input_count
        loops, carried = [], op.operands[first_init:] if op.results else []
        for number, size in self.steps.items():
            loops.append(self.loops.enter_loop(number, self.sizes[number], size, carried))
            self.starts[number], *carried = loops[-1].body.args
            for whole in carried:
                whole.name = "%whole"
        for number, size in self.steps.items():
            self.sizes[number] = self._tile_size(number, size)
        updated = self._build_tile(carried)
        for loop in reversed(loops):
            rw.set_operands(loop.body.terminator, updated)
            updated = list(loop.results)
        rw.replace(op, updated)

    def _tile_size(self, loop: int, size: int) -> Index:
        """The last tile is short, unless the size is known to divide the loop's extent."""
        extent = self.sizes[loop]
        if size == 1 or (isinstance(extent, int) and extent % size == 0):
            return size
        least = self.loops.least([Dim(1) - Dim(0), Constant(size)], [self.starts[loop], extent])
        least.name = "%size"
        return least

    def _build_tile(self, carried: Sequence[Value]) -> list[Value]:
        """Builds the op on slices, and returns the carried tensors with its results put in."""
        nest, rw = self.nest, self.rw
        wholes = [self._source(position, carried) for position in range(len(nest.maps))]
        boxes = [self._box(position) for position in range(len(nest.maps))]
        slices: dict[tuple[Value, AffineMap], Value] = {}
        for whole, map, box in zip(wholes, nest.maps, boxes, strict=True):
            if (whole, map) not in slices:
                slices[whole, map] = box.extract(rw, whole) if box else whole
                slices[whole, map].name = "%slice" if box else whole.name
        parts = [slices[pair] for pair in zip(wholes, nest.maps, strict=True)]
        tiled, updated = rw.insert(on_slices(nest.op, parts, self.starts)), []
        for result, position in zip(tiled.results, nest.inits, strict=False):
            result.name, box = "%tile", boxes[position]
            updated.append(box.insert(rw, result, wholes[position]) if box else result)
        return updated

    def _source(self, position: int, carried: Sequence[Value]) -> Value:
        """An op that works in place reads the carried tensor, or a bufferizer would copy it."""
        nest = self.nest
        value, map = nest.op.operands[position], nest.maps[position]
        if carried and position in nest.inits:
            return carried[position - nest.input_count]
        is_unwritten = all(loop in map.positions for loop in self.starts)
        for init, whole in zip(nest.inits, carried, strict=False):
            is_same = value is nest.op.operands[init] and map is nest.maps[init]
            if is_same and is_unwritten:
                return whole
        return value

    def _box(self, position: int) -> Box | None:
        """Where the tile lies in an operand, or None if the op takes that as it is."""
        value, map = self.nest.op.operands[position], self.nest.maps[position]
        cuts = self.steps.items()
        moves = [any(advance(expr, *cut) for cut in cuts) for expr in map.results]
        if not any(moves):
            return None
        box, origin = Box([], []), [self.starts.get(loop, 0) for loop in range(map.dims)]
        for axis, (expr, loop) in enumerate(zip(map.results, map.positions, strict=True)):
            if moves[axis] or loop is not None:
                box.offsets.append(self.loops.apply(expr - at_origin(expr, map.dims), origin))
                box.sizes.append(self._reach(expr))
            else:
                box.offsets.append(0)
                box.sizes.append(self.loops.extent(value, axis))
        return box

    def _reach(self, expr: AffineExpr) -> Index:
        """The number of elements from the start of a slice to the last that the tile touches."""
        reach = last_index(expr, len(self.sizes)) + 1
        whole_loops = (self.sizes[loop] for loop in expr.dims if loop not in self.starts)
        if isinstance(expr, Dim) or all(isinstance(trips, int) for trips in whole_loops):
            return self.loops.apply(reach, self.sizes)
        return self.loops.greatest([reach, Constant(0)], self.sizes)  # A window may be empty.
