"""Planning a fusion: the index maps of the fused op, and whether it computes the same values.

Everything follows from one map, `Plan.loops`. It takes a point of the host's loops to the point
of the guest's loops whose work is needed there. Take a transpose that a broadcast reads:

    guest:  for i, j:     t[j, i] = f(x[i, j])
    host:   for a, b, c:  y[a, b, c] = g(t[a, c])

1. The host's map for `t` takes its point to an element: `(a, b, c) -> (a, c)`.
2. The guest's map for `t` takes its point to an element too: `(i, j) -> (j, i)`. If the guest
   writes each element exactly once, this map has an inverse: `(p, q) -> (q, p)`.
3. Step 1, then that inverse, leads to the point that wrote the element: `(a, b, c) -> (c, a)`.
   This is `Plan.loops`.
4. `Plan.loops`, then the guest's map for any other operand, is that operand's map in the fused
   op. For `x` it is `(a, b, c) -> (c, a)`.

    fused:  for a, b, c:  y[a, b, c] = g(f(x[c, a]))

The loop `b` does not occur in `Plan.loops`, so `f` now runs again for each `b`. Whether that pays
is for `profit` to say. Two siblings are matched by the same steps, with an input that both read
in the place of `t`.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pyir_opt.analysis.extracts import trips_of
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import ANY_EFFECT, MAY_FAIL, AffineExpr, AffineMap, Shape
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.loops import align
from pyir_opt.transforms.elementwise.nest import (
    Access,
    Nest,
    Readers,
    broadcast_loops,
    without_units,
)

_DEEPEST_INDEX = 12
"""Indices such as `d0 + d1` nest deeper with each fusion, until they cost more than it saves."""

_RESHAPE = Miss("no loops fit both sides of the reshape between them")

compose = cache(AffineMap.compose)


class Plan(NamedTuple):
    guest: Nest
    host: Nest
    loops: AffineMap
    forwarded: list[tuple[Access, int]]
    """The host's reads that get what the guest's body yields, each with the result's number."""
    kept: list[int]
    """The guest's results that other ops still need. They become results of the host."""

    @property
    def repeating(self) -> tuple[int, ...] | None:
        """The host's loops that run the guest's body again, or None if it may miss a point."""
        return broadcast_loops(self.loops, self.guest.extents, self.host.extents)

    @property
    def reductions(self) -> tuple[int, ...]:
        """The host's loops that the guest's reduction loops become, in the guest's order."""
        own = _non_unit_reductions(self.guest)
        return tuple([loop for old in own for loop in self.loops.results[old].dims])

    def fused(self) -> Nest:
        """Returns the nest of the fused op. This is step 4 above."""
        guest, host, loops = self.guest, self.host, self.loops
        forwarded, kept = {access.arg for access, _ in self.forwarded}, set(self.kept)
        inputs = [access.with_map(compose(access.map, loops)) for access in guest.inputs]
        outputs, unread = list(host.outputs), list[Access]()
        for number, out in enumerate(guest.outputs):
            map = compose(out.map, loops)
            if number in kept:
                outputs.append(out.with_map(map))
            else:
                (inputs if out.arg.users else unread).append(out._replace(map=map, result=None))
        inputs += [access for access in host.inputs if access.arg not in forwarded]
        if host.unbounded(outputs) and host.unbounded(inputs + outputs):
            inputs += unread  # Only the guest's result gave a loop's extent. Now its `outs` does.
        reductions = host.reductions
        if guest.reductions:
            reductions = tuple(sorted({*reductions, *self.reductions}))
        body = host.body.joined(guest.body)
        return Nest(host.op, host.extents, reductions, inputs, outputs, body)


def _non_unit_reductions(nest: Nest) -> tuple[int, ...]:
    return tuple([loop for loop in nest.reductions if nest.extents[loop] != 1])


# Matching the loops.


def plan_producer(guest: Nest, host: Nest, readers: Readers, *, copy: bool = False) -> Plan | Miss:
    """With `copy`, the guest stays. Its copy serves only the reads that match the host's first."""
    views = readers.views
    reads = [access for access in host.reads if access.value in views]
    if not reads or any(out.value in views and _accumulates(host, out) for out in host.outputs):
        return Miss("its consumer accumulates into it")
    for read in reads:
        written = guest.outputs[views[read.value]]
        if not guest.visits_once(written):
            return _why_unfinished(guest, written)
        if not _is_traceable(written, read):
            return _RESHAPE
    if not (aligned := align(guest, guest.outputs[views[reads[0].value]], host, reads[0])):
        return _RESHAPE
    if aligned[1] is not host:
        reads = [access for access in aligned[1].reads if access.value in views]
    guest, host = aligned

    matches = [_match(guest.outputs[views[read.value]], read) for read in reads]
    if (loops := matches[0]) is None:
        return _RESHAPE
    forwarded = [
        (read, views[read.value])
        for read, match in zip(reads, matches, strict=True)
        if match is loops or (match and _same_points(match, loops, guest.extents))
    ]
    if copy:
        return _checked(Plan(guest, host, loops, forwarded, []))
    if len(forwarded) < len(reads):
        return Miss("its consumer reads it in two different ways")
    kept = [
        number
        for number, ops in enumerate(readers.of_result)
        if len(ops) > (host.op in ops) or not guest.visits_once(guest.outputs[number])
    ]
    return _checked(Plan(guest, host, loops, forwarded, kept))


def plan_same_data(guest: Nest, mine: Access, host: Nest, theirs: Access) -> Plan | None:
    """Matches siblings that each read every element once, of one tensor or of two of one size."""
    same_size = mine.value is theirs.value or (
        mine.value.type.static and mine.value.type.count == theirs.value.type.count
    )
    if not (same_size and guest.visits_once(mine) and host.visits_once(theirs)):
        return None
    positions = guest.inputs.index(mine), host.inputs.index(theirs)
    if not (aligned := align(guest, mine, host, theirs)):
        return None
    guest, host = aligned
    loops = _match(guest.inputs[positions[0]], host.inputs[positions[1]])
    return _plan_siblings(guest, host, loops) if loops else None


def plan_same_loops(guest: Nest, host: Nest, shapes: Shapes) -> Plan | None:
    """Matches siblings whose loops are known to have the same extents."""
    if guest.extents != host.extents:
        return None
    if None in host.extents:
        mine, theirs = linalg.structured(guest.op), linalg.structured(host.op)
        assert mine and theirs
        if trips_of(mine, shapes, host.op) != trips_of(theirs, shapes, host.op):
            return None
    return _plan_siblings(guest, host, AffineMap.identity(len(host.extents)))


def _plan_siblings(guest: Nest, host: Nest, loops: AffineMap) -> Plan | None:
    plan = _checked(Plan(guest, host, loops, [], list(range(len(guest.outputs)))))
    return plan if isinstance(plan, Plan) and host.body.effect != ANY_EFFECT else None


def _accumulates(nest: Nest, out: Access) -> bool:
    """Whether the output's old elements may be kept, or be read after the nest has updated them."""
    loops = broadcast_loops(out.map, out.shape, nest.extents)
    if loops is None or not all(nest.extents[loop] for loop in loops):
        return True
    return bool(loops and out.arg.users)


def _is_traceable(written: Access, read: Access) -> bool:
    """Whether the read traces back to the write. With a `?`, only one reshape may be between."""
    if read.value is written.result or None not in written.shape + read.shape:
        return True
    return read.value.op is not None and read.value.op[tensor.SOURCE] is written.result


def _match(guest: Access, host: Access) -> AffineMap | None:
    """Steps 1 to 3, for two accesses whose shapes must differ in axes of extent 1 at most."""
    return _match_maps(guest.map, guest.shape, host.map, host.shape)


@cache
def _match_maps(
    guest: AffineMap, guest_shape: Shape, host: AffineMap, host_shape: Shape
) -> AffineMap | None:
    if without_units(guest_shape) != without_units(host_shape):
        return None
    point: list[AffineExpr] = [Constant(0)] * guest.dims
    if guest_shape == host_shape:  # Matching the unit loops too keeps identity maps.
        for loop, index in zip(guest.positions, host.results, strict=True):
            if loop is not None and isinstance(index, Dim):
                point[loop] = index
    loops = [loop for loop, extent in zip(guest.positions, guest_shape, strict=True) if extent != 1]
    indices = [index for index, extent in zip(host.results, host_shape, strict=True) if extent != 1]
    for loop, index in zip(loops, indices, strict=True):
        assert loop is not None
        point[loop] = index
    return AffineMap(host.dims, tuple(point))


def _same_points(one: AffineMap, other: AffineMap, extents: Shape) -> bool:
    triples = zip(one.results, other.results, extents, strict=True)
    return all(mine is theirs or extent == 1 for mine, theirs, extent in triples)


# Legality.


def _checked(plan: Plan) -> Plan | Miss:
    return _check_effects(plan) or _check_results(plan) or _check_indexing(plan) or plan


def _check_effects(plan: Plan) -> Miss | None:
    """Each of the guest's asserts must still run, and before anything that it could prevent."""
    effect, host = plan.guest.body.effect, plan.host
    if effect == ANY_EFFECT:
        return Miss("its body has effects")
    if effect != MAY_FAIL:
        return None
    if plan.repeating is None or not all(host.extents[loop] for loop in plan.repeating):
        return Miss("its consumer might skip one of its asserts")
    # The host's work at one point will run before the guest's asserts at the next.
    if host.body.effect == ANY_EFFECT or host.body.may_be_undefined:
        return Miss("it may fail, and must do so before its consumer runs")
    return None


def _check_results(plan: Plan) -> Miss | None:
    """Results must be complete, and a sum must keep its order or it would round differently."""
    guest, host = plan.guest, plan.host
    if plan.kept and plan.repeating != ():
        return Miss("it has other users, and its consumer does not visit each element once")
    for out in guest.outputs:
        loops = broadcast_loops(out.map, out.shape, guest.extents)
        if loops is None or (loops and not (plan.kept and set(loops) <= set(guest.reductions))):
            return _why_unfinished(guest, out)
    if not guest.reductions or not (mine := plan.reductions):
        return None
    if mine != (_non_unit_reductions(host) or tuple(sorted(mine))):
        return Miss("the two reduce along different loops, or in a different order")
    return None


def _why_unfinished(guest: Nest, out: Access) -> Miss:
    if guest.reductions and broadcast_loops(out.map, out.shape, guest.extents):
        return Miss("it is a reduction, whose result is not ready until its loops end")
    return Miss("it does not write each element of its result exactly once")


def _check_indexing(plan: Plan) -> Miss | None:
    """The fused op must be valid, and its operands must imply the extents that they did before."""
    guest, host, loops = plan.guest, plan.host, plan.loops
    if loops.depth > _DEEPEST_INDEX:
        return Miss("its indices would grow too complex")
    for mine, loop in zip(guest.extents, loops.positions, strict=True):
        if loop is not None and mine is not None and host.extents[loop] not in (None, mine):
            return Miss("the types disagree about an extent")
        if loop is None and mine not in (None, 1) and _computes_unchecked_index(plan):
            return Miss("its consumer's indices were never checked against its extents")
    for access in guest.inputs:
        if None in access.map.positions and _gains_a_bound(access.map, loops):
            return Miss("an operand that it reads in part would come to bound a loop")
    # The guest's operands bound each loop that its result did, unless that loop runs once.
    may_lose_bound = 1 in host.extents and not any(out.map.is_permutation for out in host.outputs)
    if may_lose_bound or not host.outputs:
        fused = plan.fused()
        if not any(is_tensor(access.value) for access in fused.inputs + fused.outputs):
            return Miss("the op would be left without a tensor")
        if may_lose_bound and fused.unbounded(fused.inputs + fused.outputs):
            return Miss("a loop would be left without a bound")
    return None


def _computes_unchecked_index(plan: Plan) -> bool:
    """Whether the host has an index such as `d0 + 1` on an axis whose extent is unknown."""
    reads = [zip(read.map.positions, read.shape, strict=True) for read, _ in plan.forwarded]
    return any((None, None) in axes for axes in reads)


def _gains_a_bound(map: AffineMap, loops: AffineMap) -> bool:
    """`d0 + d1` may turn into `d0`, which says that the axis is exactly as long as the loop."""
    pairs = zip(map.positions, compose(map, loops).positions, strict=True)
    return any(before is None and after is not None for before, after in pairs)
