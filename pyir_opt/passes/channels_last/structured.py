"""Elementwise ops, broadcasts, reductions and gathers: any loop nest that reads a moved value.

The loops are put in the order in which the largest moved operand is stored. Then each operand gets
its axes in the order of those loops. For a bias added to an NHWC image:

    (n, c, h, w) -> (n, c, h, w), (c), (n, c, h, w)      the op as it was
    (n, c, h, w) -> (n, h, w, c), (c), (n, c, h, w)      it reads the moved image
    (n, h, w, c) -> (n, h, w, c), (c), (n, h, w, c)      its loops and its result follow
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyir_opt.dialects import linalg
from pyir_opt.ir import AffineMap, Operation
from pyir_opt.passes.channels_last.layouts import Layouts, Moved
from pyir_opt.transforms.transposes import Order, permuted_map

_NAMES = "addf mulf maximumf minimumf maxsi minsi maxui minui andi ori"
_COMBINERS = [f"arith.{name}" for name in _NAMES.split()]
"""The order of their terms changes at most the rounding.

`addi` and `muli` are missing, since a flag such as `nsw` may hold in only one order.
"""


def follow(op: Operation, layouts: Layouts) -> list[Moved] | None:
    view = linalg.structured(op)
    assert view
    # A product can read any layout, but is fast in only one. That is for `fold-matmul` to choose.
    if view.is_contraction or view.loops.family or not all(map(_is_one_to_one, view.init_maps)):
        return None
    ignored = linalg.ignored_inits(op)
    reads = [
        permuted_map(view.maps[position], order)
        for position, value in enumerate(op.operands)
        if position not in ignored and (order := layouts.order_of(value))
    ]
    gathered = layouts.gathers.get(op)
    if gathered and len(gathered) == len(view.init_maps[0].results):
        reads.append(permuted_map(view.init_maps[0], gathered))
    if not reads:
        return None
    loops = _loop_order(view, max(map(_loops_of, reads), key=len))

    orders = [_axis_order(map, loops) for map in view.maps]
    operands = []
    for position, (value, order) in enumerate(zip(op.operands, orders, strict=True)):
        if position in ignored:
            operands.append(layouts.empty_like(value, order))
        else:
            operands.append(layouts.transposed(value, order, written=position >= len(view.inputs)))
    new = layouts.reorder(view, operands, list(map(permuted_map, view.maps, orders)), loops)
    return list(map(Moved, new.results, orders[len(view.inputs) :]))


def _is_one_to_one(map: AffineMap) -> bool:
    """Whether each index is a constant or a loop of its own, unlike `i + j`."""
    loops = [loop for index, loop in zip(map.results, map.positions, strict=True) if index.dims]
    return None not in loops and len(set(loops)) == len(loops)


def _loops_of(map: AffineMap) -> list[int]:
    """The loops that run along the operand, outermost first. A window's own loop is left out."""
    return list(dict.fromkeys(index.dims[0] for index in map.results if index.dims))


def _loop_order(view: linalg.Structured, leading: Sequence[int]) -> Order:
    loops = _completed(leading, len(view.iterators))
    if _reduces_in_any_order(view):
        return loops
    # An argmax, for one, depends on the order in which it meets the elements. So the loops that
    # come back to an element of a result keep their order, even those that are marked parallel.
    revisiting = [loop for loop in loops if any(loop not in m.positions for m in view.init_maps)]
    in_old_order = iter(sorted(revisiting))
    return tuple(next(in_old_order) if loop in revisiting else loop for loop in loops)


def _reduces_in_any_order(view: linalg.Structured) -> bool:
    """Whether the body only combines each accumulator with a term that does not depend on any."""
    accumulators = view.body.args[len(view.inputs) :]
    for total, yielded in zip(accumulators, view.body.terminator.operands, strict=True):
        step = yielded.made_by(*_COMBINERS)
        if not step or list(total.users) != [step] or step.operands.count(total) != 1:
            return False
        if len(yielded.users) != 1:
            return False
    return True


def _axis_order(map: AffineMap, loops: Order) -> Order:
    """The order in which these loops, from the outermost in, run along an operand's axes."""
    indexed = [axis for axis, index in enumerate(map.results) if index.dims]
    indexed.sort(key=lambda axis: loops.index(map.results[axis].dims[0]))
    return _completed(indexed, len(map.results))


def _completed(leading: Iterable[int], count: int) -> Order:
    """An order of `count` things, in which each that is not given follows the one before it."""
    order = list(leading)
    for missing in range(count):
        if missing not in order:
            order.insert(order.index(missing - 1) + 1 if missing else 0, missing)
    return tuple(order)
