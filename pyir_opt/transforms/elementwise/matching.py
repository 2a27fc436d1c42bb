"""Finding the guest's loops in terms of the host's, for a producer and for a sibling alike."""

from __future__ import annotations

from functools import cache

from pyir_opt.ir import ANY_EFFECT, AffineExpr, AffineMap, Shape
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.legality import checked, incomplete
from pyir_opt.transforms.elementwise.loops import align
from pyir_opt.transforms.elementwise.nest import Access, Nest, idle_loops
from pyir_opt.transforms.elementwise.plan import Plan
from pyir_opt.transforms.elementwise.readers import Readers
from pyir_opt.transforms.elementwise.reshapes import without_units

_RESHAPE = Miss("no loops fit both sides of the reshape between them")
_TWO_WAYS = Miss("its consumer reads it in two different ways")


def plan_producer(guest: Nest, host: Nest, readers: Readers, *, copy: bool = False) -> Plan | Miss:
    """With `copy` the guest stays where it is, and a copy answers just one way of reading it."""
    aliases = readers.aliases
    reads = [access for access in host.reads if access.value in aliases]
    if not reads or any(out.value in aliases and _accumulates(host, out) for out in host.outputs):
        return Miss("its consumer accumulates into it")
    for read in reads:
        made = guest.outputs[aliases[read.value]]
        if not guest.visits_once(made):
            return incomplete(guest, made)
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
        return checked(Plan(guest, host, loops, forwarded, []))
    if len(forwarded) < len(reads):
        return _TWO_WAYS
    kept = [
        number
        for number, ops in enumerate(readers.of_result)
        if len(ops) > (host.op in ops) or not guest.visits_once(guest.outputs[number])
    ]
    return checked(Plan(guest, host, loops, forwarded, kept))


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
    plan = checked(Plan(guest, host, loops, [], list(range(len(guest.outputs)))))
    return plan if isinstance(plan, Plan) and host.body.effect != ANY_EFFECT else None


def _accumulates(nest: Nest, out: Access) -> bool:
    """Whether the output's old elements matter in a way that an input's could not."""
    idle = idle_loops(out.map, out.shape, nest.extents)
    if idle is None or not all(nest.extents[loop] for loop in idle):
        return True
    return bool(idle and out.arg.users)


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
