"""Whether the body of one nest, the guest, can run in the loops of a later one, the host.

A producer and a sibling are the same problem: find the guest's loops in terms of the host's.
Nothing here changes the IR.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pyir_opt.analysis.uses import is_tensor
from pyir_opt.ir import ANY_EFFECT, MAY_FAIL, AffineExpr, AffineMap, Shape
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.passes.fuse_elementwise.loops import align
from pyir_opt.passes.fuse_elementwise.nest import Access, Nest, idle_loops
from pyir_opt.passes.fuse_elementwise.readers import Readers
from pyir_opt.passes.fuse_elementwise.reshapes import without_units
from pyir_opt.rewrite import Miss

_DEEPEST_INDEX = 12
"""Indices such as `d0 + d1` nest deeper with each fusion, and cost more than they save."""

_RESHAPE = Miss("no loops fit both sides of the reshape between them")
_TWO_WAYS = Miss("its consumer reads it in two different ways")


class Plan(NamedTuple):
    guest: Nest
    host: Nest
    loops: AffineMap
    """From the host's loops to the guest's."""
    forwarded: list[tuple[Access, int]]
    """The host's reads that the guest's body will answer, with the number of the result."""
    kept: list[int]
    """The guest's results that are still needed, and so become results of the host."""

    @property
    def idle(self) -> tuple[int, ...] | None:
        """The host's loops that run the guest's body again. None if it may miss a point."""
        return idle_loops(self.loops, self.guest.extents, self.host.extents)

    def fused(self) -> Nest:
        guest, host, loops = self.guest, self.host, self.loops
        answered = [access.arg for access, _ in self.forwarded]
        inputs = [access.through(compose(access.map, loops)) for access in guest.inputs]
        outputs = list(host.outputs)
        for number, out in enumerate(guest.outputs):
            if number in self.kept:
                outputs.append(out.through(compose(out.map, loops)))
            elif out.arg.users:
                inputs.append(self._as_input(out))
        inputs += [access for access in host.inputs if access.arg not in answered]
        if host.unbounded(outputs) and host.unbounded(inputs + outputs):
            # Only the guest's result said how long a loop is. Now its `outs` will.
            unread = [out for i, out in enumerate(guest.outputs) if i not in self.kept]
            inputs += [self._as_input(out) for out in unread if not out.arg.users]
        reductions = host.reductions
        if guest.reductions:
            reductions = tuple(sorted({*reductions, *self.reductions}))
        body = host.body.joined(guest.body)
        return Nest(host.op, host.extents, reductions, inputs, outputs, body)

    def _as_input(self, out: Access) -> Access:
        return out._replace(map=compose(out.map, self.loops), result=None)

    @property
    def reductions(self) -> tuple[int, ...]:
        """The host's loops that the guest's reduction loops become, in the guest's order."""
        own = _reducing(self.guest)
        return tuple([loop for old in own for loop in self.loops.results[old].dims])


compose = cache(AffineMap.compose)


def _reducing(nest: Nest) -> tuple[int, ...]:
    return tuple([loop for loop in nest.reductions if nest.extents[loop] != 1])


def plan_producer(guest: Nest, host: Nest, readers: Readers, *, copy: bool = False) -> Plan | Miss:
    """With `copy` the guest stays where it is, and a copy answers just one way of reading it."""
    aliases = readers.aliases
    reads = [access for access in host.reads if access.value in aliases]
    if not reads or any(out.value in aliases and _accumulates(host, out) for out in host.outputs):
        return Miss("its consumer accumulates into it")
    for read in reads:
        made = guest.outputs[aliases[read.value]]
        if not guest.visits_once(made):
            return _incomplete(guest, made)
        if not _is_traceable(made, read):
            return _RESHAPE
    if not (aligned := align(guest, guest.outputs[aliases[reads[0].value]], host, reads[0])):
        return _RESHAPE
    if aligned[1] is not host:
        reads = [access for access in aligned[1].reads if access.value in aliases]
    guest, host = aligned

    links = [_link(guest.outputs[aliases[read.value]], read) for read in reads]
    if (loops := links[0]) is None:
        return _RESHAPE
    forwarded = [
        (read, aliases[read.value])
        for read, link in zip(reads, links, strict=True)
        if link is loops or (link and _same_points(link, loops, guest.extents))
    ]
    if copy:
        return _checked(Plan(guest, host, loops, forwarded, []))
    if len(forwarded) < len(reads):
        return _TWO_WAYS
    kept = [
        number
        for number, ops in enumerate(readers.of_result)
        if len(ops) > (host.op in ops) or not guest.visits_once(guest.outputs[number])
    ]
    return _checked(Plan(guest, host, loops, forwarded, kept))


def plan_same_data(guest: Nest, mine: Access, host: Nest, theirs: Access) -> Plan | None:
    """For siblings that each read every element once: of one tensor, or of two of one size."""
    same_size = mine.value is theirs.value or (
        mine.value.type.static and mine.value.type.count == theirs.value.type.count
    )
    if not (same_size and guest.visits_once(mine) and host.visits_once(theirs)):
        return None
    positions = guest.inputs.index(mine), host.inputs.index(theirs)
    if not (aligned := align(guest, mine, host, theirs)):
        return None
    guest, host = aligned
    loops = _link(guest.inputs[positions[0]], host.inputs[positions[1]])
    return _plan_siblings(guest, host, loops) if loops else None


def plan_same_loops(guest: Nest, host: Nest) -> Plan | None:
    """For siblings whose loops are known to be equally long."""
    return _plan_siblings(guest, host, AffineMap.identity(len(host.extents)))


def _plan_siblings(guest: Nest, host: Nest, loops: AffineMap) -> Plan | None:
    plan = _checked(Plan(guest, host, loops, [], list(range(len(guest.outputs)))))
    return plan if isinstance(plan, Plan) and host.body.effect != ANY_EFFECT else None


def _accumulates(nest: Nest, out: Access) -> bool:
    """Whether the output's old elements matter in a way that an input's could not."""
    idle = idle_loops(out.map, out.shape, nest.extents)
    if idle is None or not all(nest.extents[loop] for loop in idle):
        return True
    return bool(idle and out.arg.users)


def _incomplete(guest: Nest, made: Access) -> Miss:
    if guest.reductions and idle_loops(made.map, made.shape, guest.extents):
        return Miss("it is a reduction, whose result is not ready until its loops end")
    return Miss("it does not write each element of its result exactly once")


def _is_traceable(made: Access, read: Access) -> bool:
    """Static shapes say which element is which. Unknown extents do so across one reshape only."""
    if read.value is made.result or None not in made.shape + read.shape:
        return True
    return read.value.op is not None and read.value.op.operands[0] is made.result


def _link(made: Access, read: Access) -> AffineMap | None:
    """The point of the guest's loops that has the element which the host reads."""
    return _link_maps(made.map, made.shape, read.map, read.shape)


@cache
def _link_maps(
    made: AffineMap, made_shape: Shape, read: AffineMap, read_shape: Shape
) -> AffineMap | None:
    if without_units(made_shape) != without_units(read_shape):
        return None
    point: list[AffineExpr] = [Constant(0)] * made.dims
    if made_shape == read_shape:  # loops that run once pair off too, which keeps identity maps
        for loop, index in zip(made.positions, read.results, strict=True):
            if loop is not None and isinstance(index, Dim):
                point[loop] = index
    loops = [loop for loop, extent in zip(made.positions, made_shape, strict=True) if extent != 1]
    indices = [index for index, extent in zip(read.results, read_shape, strict=True) if extent != 1]
    for loop, index in zip(loops, indices, strict=True):
        assert loop is not None
        point[loop] = index
    return AffineMap(read.dims, tuple(point))


def _same_points(one: AffineMap, other: AffineMap, extents: Shape) -> bool:
    triples = zip(one.results, other.results, extents, strict=True)
    return all(mine is theirs or extent == 1 for mine, theirs, extent in triples)


def _checked(plan: Plan) -> Plan | Miss:
    return _coverage_fault(plan) or _reduction_fault(plan) or _indexing_fault(plan) or plan


def _coverage_fault(plan: Plan) -> Miss | None:
    effect, idle = plan.guest.body.effect, plan.idle
    if effect == ANY_EFFECT:
        return Miss("its body has effects")
    if plan.kept and idle != ():
        return Miss("it has other users, and its consumer does not visit each element once")
    if effect == MAY_FAIL and (idle is None or not all(plan.host.extents[loop] for loop in idle)):
        return Miss("its consumer might skip one of its asserts")
    return None


def _reduction_fault(plan: Plan) -> Miss | None:
    """An accumulator must meet its elements in the same order, or a sum would round otherwise."""
    guest, host = plan.guest, plan.host
    for out in guest.outputs:
        idle = idle_loops(out.map, out.shape, guest.extents)
        if idle is None or (idle and not (plan.kept and set(idle) <= set(guest.reductions))):
            return _incomplete(guest, out)
    if not guest.reductions or not (mine := plan.reductions):
        return None
    if mine != (_reducing(host) or tuple(sorted(mine))):
        return Miss("the two reduce along different loops, or in a different order")
    return None


def _indexing_fault(plan: Plan) -> Miss | None:
    guest, host, loops = plan.guest, plan.host, plan.loops
    if loops.depth > _DEEPEST_INDEX:
        return Miss("its indices would grow too complex")
    for mine, loop in zip(guest.extents, loops.positions, strict=True):
        if loop is not None and mine is not None and host.extents[loop] not in (None, mine):
            return Miss("the types disagree about an extent")
        if loop is None and mine not in (None, 1) and _reads_unknown_extents(plan):
            return Miss("its consumer's indices were never checked against its extents")
    for access in guest.inputs:
        if None in access.map.positions and _gains_a_bound(access.map, loops):
            return Miss("an operand that it reads in part would come to bound a loop")
    if not host.outputs:
        fused = plan.fused()
        if not any(is_tensor(access.value) for access in fused.inputs + fused.outputs):
            return Miss("the op would be left without a tensor")
    # The guest's operands bound each loop that its result did, unless that loop runs once.
    if 1 in host.extents and not any(out.map.is_permutation for out in host.outputs):
        fused = plan.fused()
        if fused.unbounded(fused.inputs + fused.outputs):
            return Miss("a loop would be left without a bound")
    return None


def _reads_unknown_extents(plan: Plan) -> bool:
    """Whether the host computes an index on an axis whose type does not say how long it is."""
    reads = [zip(read.map.positions, read.shape, strict=True) for read, _ in plan.forwarded]
    return any((None, None) in axes for axes in reads)


def _gains_a_bound(map: AffineMap, loops: AffineMap) -> bool:
    """`d0 + d1` may turn into `d0`, which says that the axis is exactly as long as the loop."""
    pairs = zip(map.positions, compose(map, loops).positions, strict=True)
    return any(before is None and after is not None for before, after in pairs)
