"""Folds the chains around a linalg product into its indexing maps.

Each operand of the product has a layout, which says what loops run along its axes. Passing a member
of a chain changes that layout: a transpose permutes it, a broadcast drops loops from it, and a
reshape regroups it, which may split loops. The layouts at the far ends give the new maps:

    %t = linalg.transpose %w        %t is [k, n], so %w is [n, k]
    linalg.matmul ins(%x, %t)  ->   linalg.matmul ins(%x, %w), with (m, n, k) -> (n, k) for %w

Loops keep their order, so each sum adds the same terms in the same order. An extension of an input
goes into the body. The other casts and the scales on the way are built anew, in one kernel for each
chain. Scales that may move are gathered into one on the result, since linalg has no `alpha`.

A `Plan` decides all this without editing the IR, and `_rewrite` then carries it out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from pyir_opt.analysis.shapes import reshape_runs
from pyir_opt.buffers.accesses import destination_of
from pyir_opt.buffers.legality import can_read, can_relocate
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import (
    build_cast,
    build_collapse,
    build_constant,
    build_dim,
    build_dims,
    build_empty,
    build_reshape,
)
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.ir import (
    AffineMap,
    Block,
    FloatType,
    Operation,
    Region,
    TensorType,
    Value,
    number_attr,
    splat_of,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.traits import SHAPE_ONLY
from pyir_opt.passes.fold_matmul import layouts, scales
from pyir_opt.passes.fold_matmul.casts import BodyCasts, extension_of
from pyir_opt.passes.fold_matmul.context import Context, only_user
from pyir_opt.passes.fold_matmul.layouts import Layout, Loop, flat, leaves, same_layout, size_of
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms import members
from pyir_opt.transforms.members import Member, Step, read_member
from pyir_opt.transforms.products import most_specific_op


def fold_product(op: Operation, rw: Rewriter, context: Context) -> None:
    """Does nothing unless the op is a product."""
    while plan := _plan(op, context):
        if plan.folded:
            remark = plan.describe() if rw.listeners else None
            op = _rewrite(plan, rw)
            _record_parts(plan, op, rw)
            rw.commit("fold-into-maps", op, remark)
            # The `tensor.dim`s that sized the members are gone too, which may free another member.
            if op.block and None in plan.view.extents:
                continue
        for reason in plan.declined:
            rw.remark(op, reason)
        return


def _plan(op: Operation, context: Context) -> Plan | None:
    view = linalg.structured(op) if len(op.operands) == 3 else None
    if not (view and view.is_contraction and all(map(members.is_dense, op.operand_types))):
        return None
    after = _members_after(view, context) if context.options.results else []
    last = after[-1].op if after else op
    found = [*(_members_before(value, last, context) for value in view.inputs), after]
    if all(member.is_reshape for chain in found for member in chain):
        return None
    if op.defn is not linalg.generic and not has_implied_body(op):
        return None
    plan = Plan(view, found, context)
    # Only a reshape can make a plan impossible. Give them up chain by chain, the result's first.
    for side in reversed(range(3)):
        if not (reason := plan.why_impossible()):
            break
        found[side] = list(takewhile(lambda member: not member.is_reshape, found[side]))
        plan = Plan(view, found, context)
        plan.declined.append(f"not folded: {reason}")
    return plan


def _members_before(value: Value, reader: Operation, context: Context) -> list[Member]:
    """A cast or a scale that must stay for another op ends the chain, since it would run twice.

    An extension does not, since the product may be able to do without it.
    """
    found: list[Member] = []
    passed: list[Value] = []  # The values since the last cast or scale.
    while value.op:
        member = read_member(value.op, context.shapes) or members.read_fused_transpose(value)
        if member is None:
            break
        passed.append(value)
        if member.steps or member.computes:
            if all(only_user(one) and can_relocate(context.aliases, one) for one in passed):
                passed.clear()
            elif extension_of(member):
                member = member._replace(is_shared=True)
            else:
                break
        if not context.may_reach(member.source, reader, len(found)):
            break
        found.append(member)
        if member.computes:
            break
        value = member.source
    return found


def _members_after(view: linalg.Structured, context: Context) -> list[Member]:
    """The product will take the place of the last member, so it must find its inputs there."""
    found, value = [], view.op.result
    while (user := only_user(value)) and (member := read_member(user, context.shapes)):
        if member.source is not value or not can_relocate(context.aliases, user.result):
            break
        if not all(can_read(context.aliases, one, user) for one in view.inputs):
            break
        found.append(member)
        value = user.result
    return found


class Link(NamedTuple):
    """A member that a chain has passed, with the value beyond it and that value's layout."""

    member: Member
    value: Value
    layout: Layout


class Chain:
    """The members that have been passed on one side of the product, from the product outwards."""

    def __init__(self, start: Value, layout: Layout) -> None:
        self.start, self.start_layout = start, layout
        self.links: list[Link] = []

    @property
    def value(self) -> Value:
        """The far end: the value that the new product reads, or the one that it replaces."""
        return self.links[-1].value if self.links else self.start

    @property
    def layout(self) -> Layout:
        return self.links[-1].layout if self.links else self.start_layout


class Plan:
    """Which members fold into a product, and what its loops become."""

    def __init__(
        self, view: linalg.Structured, found: Sequence[Sequence[Member]], context: Context
    ) -> None:
        self.view, self.op, self.context = view, view.op, context
        self.old_loops = [Loop(extent) for extent in view.extents]
        self.chains = [
            Chain(value, [[self.old_loops[loop]] for loop in map.positions if loop is not None])
            for value, map in zip([*view.inputs, view.op.result], view.maps, strict=True)
        ]
        *self.inputs, self.result = self.chains
        (self.init,) = view.inits
        self.relocatable = can_relocate(context.aliases, self.op.result)
        self.filling = members.filling_of(self.init)
        """The scalar at which every sum starts, if there is one."""
        self.bias = None if self.filling else self._find_bias()
        """Otherwise, the tensor that the accumulator copies or broadcasts, if there is one."""
        self.moved: dict[Step, list[Loop]] = {}
        """The scales that move to the result, each with the loops that it runs in now."""
        self.factor: float = 1
        """The product of those scales."""
        self.casts = BodyCasts(view)
        self.absorbed: list[Step] = []
        """The extensions that go into the body."""
        self.folded: list[Member] = []
        self.declined: list[str] = []

        for chain, candidates in zip(self.chains, found, strict=True):
            self._follow(chain, candidates)
        if reason := self._gather_scales():
            self.declined.append(f"scale not moved: {reason}")
        self._choose_loops()

    # Following the chains.

    def _find_bias(self) -> Link | None:
        member = read_member(self.init.op, self.context.shapes) if self.init.op else None
        if not member or member.is_reshape or member.steps:
            return None
        link = self._pass_backward(member, self.result.start_layout)
        assert self.op.block  # The product may move down, as far as the end of its block.
        lasts = can_read(self.context.aliases, member.source, self.op.block.terminator)
        return link if lasts and not isinstance(link, Miss) else None

    def _follow(self, chain: Chain, candidates: Sequence[Member]) -> None:
        pass_member = self._pass_forward if chain is self.result else self._pass_backward
        for position, member in enumerate(candidates):
            link = pass_member(member, chain.layout)
            if isinstance(link, Miss):
                # It is worth a remark only if a transpose or a broadcast stays.
                if not all(other.is_reshape or other.steps for other in candidates[position:]):
                    self.declined.append(f"not folded: {link.reason}")
                return
            if self._absorbs(chain, member):
                self.absorbed += member.steps
            elif member.is_shared:
                return
            chain.links.append(link)

    def _absorbs(self, chain: Chain, member: Member) -> bool:
        if chain is self.result or not extension_of(member) or self.steps(chain):
            return False
        return self.casts.take(self.inputs.index(chain), member)

    def _pass_backward(self, member: Member, layout: Layout) -> Link | Miss:
        """Goes from the layout of a member's result to that of its source."""
        if member.is_reshape:
            return self._pass_reshape(member, layout, member.source)
        source = [[] if axis is None else layout[axis] for axis in member.axes]
        for loops, extent in zip(source, member.source.type.shape, strict=True):
            if extent not in (None, size_of(loops)) and not layouts.distribute(loops, (extent,)):
                return Miss(f"the extents of {member.source} do not fit")
        dropped = [loops for axis, loops in enumerate(layout) if axis not in member.axes]
        if dropped and not set(flat(dropped)) <= set(flat(self.result.start_layout)):
            return Miss(f"{member.result} is broadcast along an axis that is summed over")
        return Link(member, member.source, source)

    def _pass_forward(self, member: Member, layout: Layout) -> Link | Miss:
        """Goes from the layout of a member's source to that of its result."""
        value = member.result
        if not self.relocatable:
            return Miss(self.relocatable.reason)
        if member.is_reshape:
            return self._pass_reshape(member, layout, value)
        loops_at = dict(zip(member.axes, layout, strict=True))
        result = [loops_at.get(axis, []) for axis in range(value.type.rank)]
        for loops, extent in zip(result, value.type.shape, strict=True):
            if extent != size_of(loops) and not (loops and layouts.distribute(loops, (extent,))):
                return Miss(f"{value} repeats the result")
        if len(flat(result)) != len(flat(layout)):
            return Miss(f"{value} drops an axis of the result")
        if not (self.filling or self.bias or flat(result) == flat(layout)):
            return Miss(f"the accumulator {self.init} would have to be transposed instead")
        return Link(member, value, result)

    def _pass_reshape(self, member: Member, layout: Layout, to: Value) -> Link | Miss:
        new: Layout = []
        for run in self._runs(member.op, member.source):
            old_axes, new_axes = run[::-1] if to is member.source else run
            loops = [loop for axis in old_axes for loop in layout[axis]]
            axes = layouts.distribute(loops, tuple([to.type.shape[axis] for axis in new_axes]))
            if axes is None:
                return Miss(f"the product's loops cannot follow the reshape {member.result}")
            new += axes
        return Link(member, to, new)

    def _runs(self, op: Operation, source: Value) -> Sequence[tuple[Sequence[int], Sequence[int]]]:
        """Pairs runs of a reshape's source axes with the result axes that hold their elements."""
        old, new, shapes = source.type, op.result.type, self.context.shapes
        if (old.static and new.static) or not (old.rank and new.rank):
            return [(range(old.rank), range(new.rank))]
        if op.defn is tensor.cast:
            return [([axis], [axis]) for axis in range(old.rank)]
        if op.defn is tensor.reshape:
            return list(reshape_runs(shapes.extents(source, op), shapes.extents(op.result, op)))
        runs = [([axis], group) for axis, group in enumerate(op[tensor.REASSOCIATION])]
        return runs if op.defn is tensor.expand_shape else [run[::-1] for run in runs]

    # Gathering the scales.

    def _gather_scales(self) -> str | None:
        """Moves the scales to the result if that is less work, or says why they stay."""
        element = self.op.result.type.element
        if not (found := self._movable_scales(by_flags=False)):
            return None
        if not self.context.moves_scales(element):
            found = self._movable_scales(by_flags=True)
        if not found:
            return "that changes rounding, and needs scale=true or fastmath flags"
        if members.uniform_number(self.init) != 0:
            return "the sums do not start at zero"
        if reason := self.relocatable.reason or scales.why_not_across(self.op):
            return reason
        factor = scales.gather((step.factor for step in found), element)
        if factor is None:
            return f"the gathered scale is out of the range of {element}"
        is_free = factor == 1 or any(step in found for step in self.steps(self.result))
        if not (is_free or _outnumber(list(found.values()), flat(self.result.start_layout))):
            return "scaling the result is not provably less work"
        self.moved, self.factor = found, factor
        return None

    def _movable_scales(self, by_flags: bool) -> dict[Step, list[Loop]]:
        """With `by_flags`, each scale and each op in its way must have the `fastmath` flags."""
        before = [scale for chain in self.inputs for scale in self._scales_before(chain, by_flags)]
        after = list(self._scales_after(by_flags))
        return dict(before + after) if before or len(after) > 1 else {}

    def _scales_before(self, chain: Chain, by_flags: bool) -> Iterator[tuple[Step, list[Loop]]]:
        """Only widening casts may lie between a scale and the sums, in the product's body too."""

        def allows(op: Operation) -> bool:
            return not by_flags or scales.flags_allow(op, across_sum=True)

        widens = scales.widens(chain.start.type.element, self.op.result.type.element)
        if not (widens and all(map(allows, self.op.body.ops[:-1]))):
            return
        for member, _, layout in chain.links:
            for step in reversed(member.steps):
                widens = scales.widens(step.source.type.element, step.op.result.type.element)
                if not (widens and allows(step.op)):
                    return
                if step.constant:
                    yield step, flat(layout)

    def _scales_after(self, by_flags: bool) -> Iterator[tuple[Step, list[Loop]]]:
        """A scale beyond a cast stays, since it may be too large for the product's type."""
        for step in self.steps(self.result):
            if not step.constant or (
                by_flags and not scales.flags_allow(step.op, across_sum=False)
            ):
                return
            yield step, flat(self.result.layout)

    def steps(self, chain: Chain) -> list[Step]:
        """The casts and scales that stay in a chain, in the order in which they run."""
        links = chain.links if chain is self.result else reversed(chain.links)
        return [step for link in links for step in link.member.steps if self._stays(step)]

    def _stays(self, step: Step) -> bool:
        return step not in self.moved and step not in self.absorbed

    # Choosing the new loops.

    def _choose_loops(self) -> None:
        """Ends each chain at the last member that saves work, and joins loops where it can."""
        beyond = []
        for chain in self.chains:
            saving = [i for i, link in enumerate(chain.links) if self._saves_work(link.member)]
            self.folded += [chain.links[i].member for i in saving]
            end = saving[-1] + 1 if saving else 0
            chain.links, rest = chain.links[:end], chain.links[end:]
            beyond.append(rest)
        self.loops = layouts.join(self.old_loops, [flat(chain.layout) for chain in self.chains])
        self._starting_with = {loop[0]: position for position, loop in enumerate(self.loops)}
        # A chain that needs a new reshape anyway takes in the reshapes beyond its end.
        for chain, rest in zip(self.chains, beyond, strict=True):
            for link in takewhile(lambda link: link.member.is_reshape, rest):
                if same_layout(chain.layout, self.axes(chain.layout)):
                    break
                chain.links.append(link)
        self.keeps_init = same_layout(self.result.start_layout, self.axes(self.result.layout))

    def _saves_work(self, member: Member) -> bool:
        """Whether the member disappears, loses a scale, or comes to run before its broadcast."""
        if member.is_reshape:
            return False
        if not member.steps or not all(map(self._stays, member.steps)):
            return True
        shape = member.result.type.shape
        return any(extent != 1 and axis not in member.axes for axis, extent in enumerate(shape))

    def positions(self, layout: Layout) -> list[int]:
        """The new loops that run through a tensor, the slowest first."""
        return [self._starting_with[part] for part in flat(layout) if part in self._starting_with]

    def axes(self, layout: Layout) -> Layout:
        """The layout in which the new product needs a tensor, with one axis for each loop."""
        return [self.loops[position] for position in self.positions(layout)]

    def why_impossible(self) -> str | None:
        if not (self.keeps_init or self.relocatable):
            return self.relocatable.reason
        summed = len(self.loops) - len(self.positions(self.result.layout))
        if summed > len(self.view.reductions) and not self.context.options.split_sums:
            return "the sum would run over more loops, and split-sums is off"
        if None not in self.view.extents:
            return None
        out = self.axes(self.result.layout)
        reshapes = [(chain.layout, self.axes(chain.layout)) for chain in self.inputs]
        reshapes.append((out, self.result.layout))
        if self.bias:
            reshapes.append((self.bias.layout, self.axes(self.bias.layout)))
        elif not self.filling:
            reshapes.append((self.result.start_layout, out))
        # Each dynamic extent of a new accumulator must come from the old one, or from an input.
        whole = [leaves([loop]) for loop in self.old_loops]
        in_inputs = {part for chain in self.inputs for part in flat(chain.layout)}
        sized = all(axis in whole or axis[0] in in_inputs for axis in out if size_of(axis) is None)
        if sized and all(layouts.can_regroup(*pair) for pair in reshapes):
            return None
        return "an axis would be split into extents that are not known"

    def describe(self) -> str:
        names = ", ".join(f"{member.result}" for member in self.folded)
        scaled = f"; the result is scaled by {self.factor:g}" if self.moved else ""
        return f"folded {names}{scaled}"


def _outnumber(scaled: Sequence[Sequence[Loop]], result: Sequence[Loop]) -> bool:
    """Whether the tensors with these loops provably have more elements in all than the result."""

    def static_count(loops: Sequence[Loop]) -> int:
        return math.prod(loop.size for loop in loops if loop.size is not None)

    dynamic = {loop for loop in result if loop.size is None}
    alike = [one for one in scaled if {loop for loop in one if loop.size is None} == dynamic]
    return sum(map(static_count, alike)) > static_count(result)


# Carrying out a plan.


def _rewrite(plan: Plan, rw: Rewriter) -> Operation:
    """Returns the product, which is a new op if its result changes."""
    op, result = plan.op, plan.result
    maps = tuple(AffineMap.select(len(plan.loops), plan.positions(c.layout)) for c in plan.chains)
    _redirect_dims(plan, rw)
    # A reshape of the result may rely on an assert that comes after the old product.
    last = result.links[-1].member.op if result.links else op
    ends = [_far_end(rw, chain) for chain in plan.inputs]
    rw.before(last).origin = op.origin
    inputs = []
    for chain, end in zip(plan.inputs, ends, strict=True):
        value = _build_steps(rw, end, plan.steps(chain))
        inputs.append(_regroup(rw, value, chain.layout, plan.axes(chain.layout)))
    init = plan.init if plan.keeps_init else _build_init(plan, inputs, maps, rw)
    defn, attrs = most_specific_op(plan.view, maps)
    if plan.keeps_init and last is op and plan.factor == 1 and not plan.absorbed:
        rw.set_operands(op, [*inputs, init])
        rw.set_attrs(op, attrs, defn)
        return op
    attrs, body = plan.casts.with_signedness(attrs), plan.casts.build_body()
    new = rw.insert(Operation(defn, [*inputs, init], [init.type], attrs, [body], (), op.origin))
    value = _regroup(rw, new.result, plan.axes(result.layout), result.layout)
    value = _build_steps(rw, value, plan.steps(result), plan.factor)
    value = build_cast(rw, value, last.result.type)
    value.name = last.result.name
    rw.replace(last, [value])
    return new


def _record_parts(plan: Plan, product: Operation, rw: Rewriter) -> None:
    """Reports what the product took in. A member that computes anything has a kernel of its own."""
    if plan.result.links or plan.absorbed:
        rw.absorb(product, plan.op)
    for member in plan.folded:
        is_gone = not member.computes and all(step in plan.absorbed for step in member.steps)
        if is_gone and len(member.op.results) == 1:
            rw.absorb(product, member.op)


def _far_end(rw: Rewriter, chain: Chain) -> Value:
    """If the last member computes, a copy of it that does not transpose takes its place."""
    if not (chain.links and (member := chain.links[-1].member).computes):
        return chain.value
    old, source = member.op, member.source
    type = source.type.with_element(member.result.type.element)
    init = build_empty(rw.before(old), type, build_dims(rw, source))
    *maps, written = old[linalg.INDEXING_MAPS]
    in_order = AffineMap(written.dims, tuple(written.results[axis or 0] for axis in member.axes))
    attrs = old.attrs.updated(linalg.INDEXING_MAPS((*maps, in_order)))
    operands, body = [*old[linalg.INPUTS], init], old.regions[0].clone({})
    new = rw.insert(Operation(old.defn, operands, [type], attrs, [body], (), old.origin))
    new.result.name = member.result.name
    return new.result


def _redirect_dims(plan: Plan, rw: Rewriter) -> None:
    """Makes each `tensor.dim` of an op that is to go read that op's `outs` instead."""
    going = [link.member.result for chain in plan.chains for link in chain.links]
    for value in sorted([plan.op.result, *going], key=lambda x: -x.op.order if x.op else 0):
        if len(value.users) > 1 and only_user(value) and (destination := destination_of(value)):
            rw.replace_uses(
                value, destination, lambda user: bool(user.defn.traits & SHAPE_ONLY), unread=True
            )


def _build_init(
    plan: Plan, inputs: Sequence[Value], maps: Sequence[AffineMap], rw: Rewriter
) -> Value:
    """Builds the accumulator in the layout of the new result."""
    init, old, new = plan.init, plan.result.start_layout, plan.axes(plan.result.layout)
    if not (plan.filling or plan.bias):
        return _regroup(rw, init, old, new)
    type, old_axes = TensorType(layouts.shape_of(new), init.type.element), list(map(leaves, old))
    bounds = {
        loop: (value, axis)
        for value, map in zip(inputs, maps, strict=False)
        for axis, loop in enumerate(map.positions)
    }
    sizes = [
        _build_extent(rw, *((init, old_axes.index(axis)) if axis in old_axes else bounds[loop]))
        for axis, loop, extent in zip(new, maps[-1].positions, type.shape, strict=True)
        if extent is None
    ]
    empty = build_empty(rw, type, sizes)
    if scalar := plan.filling:
        if scalar.type is not type.element and (splat := splat_of(scalar)):
            scalar = build_constant(rw, splat)
        return rw.build(linalg.fill, [scalar], [empty]).result
    assert plan.bias
    _, bias, layout = plan.bias
    axes = [maps[-1].positions.index(loop) for loop in plan.positions(layout)]
    bias = _regroup(rw, bias, layout, plan.axes(layout))
    if axes == list(range(type.rank)) and rw.aliases.is_temporary(bias):
        return build_cast(rw, bias, type)
    return _build_kernel(rw, bias, axes, empty)


def _build_steps(rw: Rewriter, source: Value, steps: Sequence[Step], factor: float = 1) -> Value:
    if not steps and factor == 1:
        return source
    type = source.type.with_element(steps[-1].op.result.type.element) if steps else source.type
    empty = build_empty(rw, type, build_dims(rw, source))
    return _build_kernel(rw, source, range(type.rank), empty, steps, factor)


def _build_kernel(
    rw: Rewriter,
    source: Value,
    axes: Sequence[int],
    init: Value,
    steps: Sequence[Step] = (),
    factor: float = 1,
) -> Value:
    """Builds a generic that reads the source along these axes, scales it, and takes the steps."""
    element, rank = source.type.element, init.type.rank
    block = Block([element, init.type.element])
    body, (x, out) = Builder(block, rw.origin), block.args
    x.name, out.name = "%in", "%out"
    if factor != 1:
        multiply = arith.mulf if isinstance(element, FloatType) else arith.muli
        x = body.build(multiply, x, build_constant(rw, number_attr(factor, element))).result
    for op, _, constant in steps:
        others = [] if constant is None else [build_constant(rw, number_attr(constant, x.type))]
        x = body.build(op.defn, x, *others, types=[op.result.type.element], attrs=op.attrs).result
    body.build(linalg.yield_, [x])
    maps = [AffineMap.select(rank, axes), AffineMap.identity(rank)]
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, 1)
    return rw.build(linalg.generic, [source], [init], attrs=attrs, regions=[Region(block)]).result


def _regroup(rw: Rewriter, value: Value, old: Layout, new: Layout) -> Value:
    """Expands and then collapses a tensor, as far as needed to put its loops on other axes."""
    if same_layout(old, new):
        return value
    shape, expansion, collapse = layouts.refine(old, new)
    value = build_cast(rw, value, TensorType(layouts.shape_of(old), value.type.element))
    value = build_reshape(rw, value, shape, expansion)
    return build_collapse(rw, value, collapse)


def _build_extent(builder: Builder, value: Value, axis: int) -> Value:
    """Prefers the size of a `tensor.empty` to a `tensor.dim`, which keeps the tensor alive."""
    if fill := value.made_by(linalg.fill):
        value = fill[linalg.INIT]
    if (empty := value.made_by(tensor.empty)) and value.type.shape[axis] is None:
        return empty[tensor.DYNAMIC_SIZES][value.type.shape[:axis].count(None)]
    return build_dim(builder, value, axis)
