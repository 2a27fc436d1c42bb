"""Changing the loops of two nests until both see a tensor in the same shape.

A reshape between the two ops then has nothing left to do. There are two ways:

    split   [6, 4] and [2, 12] both become [2, 3, 4]
    merge   [4, 6] and [6, 4] both become [24]

Splitting is tried first, since it never makes a back end copy a strided operand. When a loop
changes, so does the shape of every operand that it runs along.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from operator import mul
from typing import cast

from pyir_opt.analysis.shapes import Sizes, reshape_runs
from pyir_opt.dialects import tensor
from pyir_opt.ir import ANY_EFFECT, AffineExpr, AffineMap, Shape
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.transforms.elementwise.nest import Access, Nest, without_units

Factors = tuple[Shape, ...]
"""For each axis or loop, the extents into which it is cut."""
View = tuple[AffineMap, Shape, tensor.Groups]
"""How new loops see an operand: its map, its shape, and the reassociation that gives that shape."""


def align(guest: Nest, written: Access, host: Nest, read: Access) -> tuple[Nest, Nest] | None:
    """Returns nests in which these two accesses to one tensor differ only in axes of extent 1."""
    if without_units(written.shape) == without_units(read.shape):
        return guest, host
    if None not in written.shape + read.shape:
        if factors := _common_factors(written.shape, read.shape):
            pair = _split_axes(guest, written, factors[0]), _split_axes(host, read, factors[1])
        else:
            groups = _common_groups(written.shape, read.shape)
            pair = _merge_axes(guest, written, groups[0]), _merge_axes(host, read, groups[1])
    else:
        assert read.value.op
        reassociation = read.value.op[tensor.REASSOCIATION]
        if len(written.shape) < len(read.shape):
            pair = _across_reshape(guest, written, host, read, reassociation)
        else:
            pair = _across_reshape(host, read, guest, written, reassociation)[::-1]
    return (pair[0], pair[1]) if pair[0] and pair[1] else None


def split_to(nest: Nest, access: Access, shape: Shape) -> Nest | None:
    """Splits loops until they see the operand in that static shape, apart from axes of extent 1."""
    if None in access.shape + shape or not (factors := _common_factors(access.shape, shape)):
        return None
    is_coarser = any(len(parts) > 1 for parts in factors[1])
    return None if is_coarser else _split_axes(nest, access, factors[0])


def _across_reshape(
    coarse: Nest, whole: Access, fine: Nest, cut: Access, groups: tensor.Groups
) -> tuple[Nest | None, Nest | None]:
    """Aligns the two sides of a reshape with unknown extents. Two `?`s in one group must merge."""
    if tensor.is_ambiguous(cut.shape, groups):
        return coarse, _merge_axes(fine, cut, groups)
    factors = tuple(without_units(cut.shape[group[0] : group[-1] + 1]) for group in groups)
    return _split_axes(coarse, whole, factors), fine


@cache
def _common_factors(one: Shape, other: Shape) -> tuple[Factors, Factors] | None:
    """The coarsest shape that both expand into: `[6, 4]` and `[2, 12]` meet in `[2, 3, 4]`."""
    ends = [list(accumulate((n or 0 for n in shape), mul, initial=1)) for shape in (one, other)]
    cuts = sorted({*ends[0], *ends[1]})
    if cuts[0] == 0 or any(after % before for before, after in pairwise(cuts)):
        return None

    def between(start: int, end: int) -> Shape:
        return tuple(after // before for before, after in pairwise(cuts) if start < after <= end)

    first, second = (tuple(between(*axis) for axis in pairwise(each)) for each in ends)
    return first, second


@cache
def _common_groups(one: Shape, other: Shape) -> tuple[tensor.Groups, tensor.Groups]:
    """The finest shape that both collapse into: `[5, 4, 6]` and `[5, 6, 4]` meet in `[5, 24]`."""
    runs = reshape_runs(cast(Sizes, one), cast(Sizes, other))
    first, second = (tuple(tuple(run[side]) for run in runs if run[side]) for side in (0, 1))
    return first, second


def _split_axes(nest: Nest, access: Access, factors: Factors) -> Nest | None:
    """Splits the loops that run along the access's axes."""
    cuts: list[Shape] = [(extent,) for extent in nest.extents]
    for loop, parts in zip(access.map.positions, factors, strict=True):
        if len(parts) > 1:
            if loop is None:
                return None
            cuts[loop] = parts
    extents, runs = tuple(extent for parts in cuts for extent in parts), _runs(cuts)
    if len(extents) == len(cuts):
        return nest
    if nest.body.has_indices and any(None in parts[1:] for parts in cuts):
        return None
    reductions = tuple(new for old in nest.reductions for new in runs[old])
    split = nest._replace(extents=extents, reductions=reductions, old_loops=_old_loops(tuple(cuts)))
    return _with_views(split, lambda one: _split_operand(one.map, one.shape, tuple(cuts)))


def _with_views(nest: Nest, view_of: Callable[[Access], View | None]) -> Nest | None:
    """Fits each operand to the nest's new loops. Returns None if one does not fit."""
    accesses = []
    for access in nest.inputs + nest.outputs:
        if not (view := view_of(access)):
            return None
        map, shape, groups = view
        needed = groups if len(shape) != len(access.shape) else None
        accesses.append(Access(access.value, map, shape, access.arg, access.result, needed))
    return nest._replace(inputs=accesses[: len(nest.inputs)], outputs=accesses[len(nest.inputs) :])


def _runs(parts: Sequence[Sequence[object]]) -> tensor.Groups:
    """Numbers the parts of all the lists in a row: `[[a, b], [c]]` gives `((0, 1), (2,))`."""
    ends = accumulate(map(len, parts), initial=0)
    return tuple(tuple(range(start, end)) for start, end in pairwise(ends))


@cache
def _old_loops(cuts: Factors) -> AffineMap:
    """Maps the split loops to the old ones. It is wrong for a loop with an unknown inner extent."""
    positions = []
    for parts, run in zip(cuts, _runs(cuts), strict=True):
        position: AffineExpr = Constant(0)
        for i, loop in enumerate(run):
            position += Dim(loop) * math.prod(extent or 1 for extent in parts[i + 1 :])
        positions.append(position)
    return AffineMap(sum(map(len, cuts)), tuple(positions))


@cache
def _split_operand(map: AffineMap, shape: Shape, cuts: Factors) -> View | None:
    runs, old_loops = _runs(cuts), _old_loops(cuts)
    indices: list[AffineExpr] = []
    axes: list[Shape] = []
    for index, loop, extent in zip(map.results, map.positions, shape, strict=True):
        if loop is not None and len(cuts[loop]) > 1:
            indices += [Dim(new) for new in runs[loop]]
            axes.append(cuts[loop])
        elif any(None in cuts[old][1:] for old in index.dims):
            return None
        else:
            indices.append(index.substitute(old_loops.results))
            axes.append((extent,))
    fine, groups = tuple(extent for parts in axes for extent in parts), _runs(axes)
    if tensor.collapsed_shape(fine, groups) != shape:
        return None  # One type has an extent that the other leaves unknown.
    return AffineMap(old_loops.dims, tuple(indices)), fine, groups


def _merge_axes(nest: Nest, access: Access, groups: tensor.Groups) -> Nest | None:
    """Merges the loops that run along each group of the access's axes."""
    if not access.map.is_projected_permutation:
        return None
    along = [index.dims[0] for index in access.map.results]
    runs = {along[group[0]]: tuple(along[axis] for axis in group) for group in groups}
    runs |= {loop: (loop,) for loop in range(len(nest.extents)) if loop not in along}
    loops = tuple(runs[first] for first in sorted(runs))
    ordered = [nest.reductions]
    if nest.body.effect == ANY_EFFECT:
        ordered.append(tuple(range(len(nest.extents))))
    if not all(_keeps_order(run, order) for run in loops for order in ordered):
        return None
    old_loops = _unmerged_loops(nest.extents, loops)
    if nest.body.has_indices and not old_loops:
        return None
    extents = tensor.collapsed_shape(nest.extents, loops)
    reductions = tuple(new for new, run in enumerate(loops) if run[0] in nest.reductions)
    merged = nest._replace(extents=extents, reductions=reductions, old_loops=old_loops)
    return _with_views(merged, lambda one: _merge_operand(one.map, one.shape, loops))


def _unmerged_loops(extents: Shape, loops: tensor.Groups) -> AffineMap | None:
    """Maps the merged loops to the old ones. Returns None if that needs an unknown extent."""
    positions: dict[int, AffineExpr] = {}
    for new, (outermost, *inner) in enumerate(loops):
        rest: AffineExpr = Dim(new)
        for old in reversed(inner):
            if not (extent := extents[old]):
                return None
            positions[old], rest = rest % extent, rest // extent
        positions[outermost] = rest
    return AffineMap(len(loops), tuple(positions[old] for old in range(len(extents))))


def _keeps_order(run: tuple[int, ...], ordered: tuple[int, ...]) -> bool:
    """Whether merging the run keeps the order of these loops, on which a sum or effect depends."""
    if not any(loop in ordered for loop in run):
        return True
    return run[0] in ordered and ordered[ordered.index(run[0]) :][: len(run)] == run


def _merge_operand(map: AffineMap, shape: Shape, loops: tensor.Groups) -> View | None:
    """Returns None unless the map has each run of loops whole and in order, or not at all."""
    starting_with = {run[0]: new for new, run in enumerate(loops)}
    indices: list[AffineExpr] = []
    groups: list[tuple[int, ...]] = []
    axis = 0
    while axis < len(shape):
        index, loop, width = map.results[axis], map.positions[axis], 1
        if loop in starting_with:
            index, run = Dim(starting_with[loop]), loops[starting_with[loop]]
            width = len(run)
            if map.positions[axis : axis + width] != run:
                return None
        elif index.dims:
            return None
        indices.append(index)
        groups.append(tuple(range(axis, axis + width)))
        axis += width
    coarse = tensor.collapsed_shape(shape, tuple(groups))
    return AffineMap(len(loops), tuple(indices)), coarse, tuple(groups)
