"""Takes liveness through a whole function: into regions, and out of them again.

A region that runs at most once is handed the buffers that die at its op. A loop's body is handed
only what the loop carries, and only in a place whose buffer no other value can ever have.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.buffers import Buffer, Owner
from pyir_opt.analysis.destinations import Destinations, is_within
from pyir_opt.analysis.liveness import OPAQUE, Liveness
from pyir_opt.analysis.uses import BEYOND, is_tensor
from pyir_opt.dialects.func import is_writable_argument
from pyir_opt.ir import Block, Operation, Region, Value, traits
from pyir_opt.ir.aliasing import leaving, passed
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.flow import runs_for_each_element

Walk = Iterator[tuple[Operation, Liveness]]
"""Each op just before it runs. Whoever walks may edit or delay it, and add ops before it."""

_NOT_ENTERED = traits.UNKNOWN | traits.GRAPH


def walk_buffers(function: Operation, destinations: Destinations) -> Walk:
    for region in function.regions:
        yield from _walk_apart(region, destinations)


def _walk_apart(region: Region, destinations: Destinations) -> Walk:
    """Each block by itself, with no right to any buffer from elsewhere."""
    for block in reverse_postorder(region) if region.blocks else ():
        live = Liveness(block, destinations)
        if block is region.blocks[0] and region.op and region.op.defn.traits & traits.ISOLATED:
            for arg in block.args:
                live.add(arg, Buffer(Owner.LENT if is_writable_argument(arg) else Owner.CALLER))
        yield from _walk_block(live)


def _walk_block(live: Liveness) -> Walk:
    for op in live.ops():
        reads = op.operands + live.uses.captures.get(op, [])
        yield op, live
        if op in live.delayed:
            continue  # it has moved down
        if (
            op.regions
            and op.block
            and not op.defn.traits & _NOT_ENTERED
            and op.defn.flow is not runs_for_each_element
        ):
            yield from _walk_regions(op, live)
        live.run(op)
        live.free_dead(reads)


def _walk_regions(op: Operation, outer: Liveness) -> Walk:
    regions = [region for region in op.regions if region.blocks]
    if op.defn.traits & (traits.ISOLATED | OPAQUE) or any(len(r.blocks) > 1 for r in regions):
        for region in regions:
            yield from _walk_apart(region, outer.destinations)
        outer.lose_track(op)
        return
    blocks = [region.blocks[0] for region in regions]
    if op.defn.effects.written:  # it gives only what it writes into its destinations
        for block in blocks:
            yield from _walk_block(Liveness(block, outer.destinations))
    elif op.defn.traits & traits.REPEATS:
        yield from _walk_loop(op, blocks, outer)
    else:
        yield from _walk_branches(op, blocks, outer)


def _walk_branches(op: Operation, blocks: list[Block], outer: Liveness) -> Walk:
    captured = outer.uses.captures.get(op, [])
    insides = []
    for block in blocks:
        inner = Liveness(block, outer.destinations)
        copies: dict[Buffer, Buffer] = {}
        arguments = passed(op.operands, block.args)
        for source, value in [(one, one) for one in captured] + arguments:
            buffer = outer.buffer_of(source)
            if buffer not in copies:
                copies[buffer] = Buffer(buffer.owner, buffer.memory)
                if not outer.is_last_use(buffer):
                    copies[buffer].last_read = copies[buffer].last_use = BEYOND
            inner.add(value, copies[buffer])
        yield from _walk_block(inner)
        insides.append((block, inner, {arg: source for source, arg in arguments}))
    for value in captured:
        outer.buffer_of(value).spare = False  # a region may have taken it
    for result in filter(is_tensor, op.results):
        outer.add(result, Buffer(Owner.US, spare=True))
    for block, inner, sources in insides:
        first_results: dict[Buffer, Value] = {}
        for value, result in passed(leaving(block), op.results):
            buffer = inner.buffer_of(value)
            outer.merge(result, first_results.setdefault(buffer, result))
            _hand_out(inner, value, outer, result)
            for source in (sources.get(one, one) for one in buffer.values):
                if not is_within(source, op):
                    outer.merge(result, source)


def _hand_out(inner: Liveness, value: Value, outer: Liveness, result: Value) -> None:
    """The result may have the buffer of a value that leaves a region."""
    given, taken = inner.buffer_of(value), outer.buffer_of(result)
    taken.yield_to(given.owner)
    taken.spare &= given.spare and inner.fills_buffer(value)
    if given.memory in inner.allocated:
        outer.allocated[result], taken.memory = outer.now, result
    taken.memory = taken.memory or given.memory


def _walk_loop(loop: Operation, blocks: list[Block], outer: Liveness) -> Walk:
    """A carried value's *place* is its index from the end of each list that has it.

    The body may write over a place only if that is private, and starts as a temporary that dies at
    the loop and reaches the body in no other way.
    """
    lists = [loop.operands, loop.results, *(b.args for b in blocks), *map(leaving, blocks)]
    places = range(-min(map(len, lists)), 0)
    private = [p for p in places if all(_is_private(block, p) for block in blocks)]
    captured = outer.uses.captures.get(loop, [])
    touched = [outer.buffer_of(one) for one in loop.operands + captured]
    # The body could move an argument's update to another place, where we would take it for ours.
    updates = any(
        buffer.owner in (Owner.LENT, Owner.UPDATE) for buffer in touched[: len(loop.operands)]
    )
    owners = {}
    for place in private:
        start = outer.buffer_of(loop.operands[place])
        alone = touched.count(start) == 1 and outer.is_last_use(start)
        owners[place] = (
            Owner.US if alone and not updates and start.owner is Owner.US else Owner.LOOP
        )
    left_with: list[tuple[int, Owner]] = []
    for block in blocks:
        inner = Liveness(block, outer.destinations)
        for place, arg in enumerate(block.args, -len(block.args)):
            inner.add(arg, Buffer(owners.get(place, Owner.LOOP)))
        yield from _walk_block(inner)
        left_with += [(place, inner.buffer_of(leaving(block)[place]).owner) for place in private]
    for result in filter(is_tensor, loop.results):
        outer.allocate(result)
    for place in private:
        outer.merge(loop.results[place], loop.operands[place])  # it may not run at all
    for place, owner in left_with:
        outer.buffer_of(loop.results[place]).yield_to(owner)
    # What goes through any other place may come from anywhere, and end up anywhere.
    if any(is_tensor(value) and place not in private for place, value in _by_place(blocks)):
        outer.lose_track(loop)


def _by_place(blocks: list[Block]) -> Iterator[tuple[int, Value]]:
    for values in map(leaving, blocks):
        yield from enumerate(values, -len(values))


def _is_private(block: Block, place: int) -> bool:
    """Whether the block passes on at that place a buffer that goes nowhere else.

    That is the one that it got there, or a new one.
    """
    value, end = leaving(block)[place], block.terminator
    if not is_tensor(value) or value.block is not block or value.users[end] > 1:
        return False
    if any(user is not end and _may_pass_on(user, block) for user in value.users):
        return False
    maker = value.op
    if maker is None:
        return value is block.args[place]
    return not (_may_pass_on(maker, block) or maker.defn.traits & traits.CONSTANT)


def _may_pass_on(op: Operation, block: Block) -> bool:
    if op.block is not block or op.defn.traits & (traits.VIEW | OPAQUE) or op.defn.effects.call:
        return True
    return bool(op.regions) and not op.defn.effects.written
