"""The members on one side of a product, in order away from it, and the layout beyond each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from pyir_opt.analysis.shapes import reshape_runs
from pyir_opt.buffers.legality import can_read, can_relocate
from pyir_opt.dialects import tensor
from pyir_opt.ir import Operation, Value
from pyir_opt.passes.fold_matmul.context import Context, only_user
from pyir_opt.passes.fold_matmul.layouts import Layout, Loop, cut, flat, leaves, size_of
from pyir_opt.passes.fold_matmul.members import Member, Step, read_member
from pyir_opt.rewrite import Miss


class Stop(NamedTuple):
    """A place in a chain: a member, the value beyond it, and that value's layout."""

    member: Member
    value: Value
    layout: Layout


class Side:
    """An input of the product, or its result, with the chain that starts there."""

    def __init__(self, value: Value, layout: Layout) -> None:
        self.near, self.near_layout = value, layout
        self.stops: list[Stop] = []
        self.moved: set[Step] = set()
        """The scales that leave, to be gathered on the result."""

    @property
    def value(self) -> Value:
        """What the product reads, or what it replaces."""
        return self.stops[-1].value if self.stops else self.near

    @property
    def layout(self) -> Layout:
        return self.stops[-1].layout if self.stops else self.near_layout

    def kept(self, member: Member) -> list[Step]:
        return [step for step in member.steps if step not in self.moved]

    def gains(self, member: Member) -> bool:
        """Whether passing the member saves work: it disappears, loses a scale, or gets smaller."""
        if member.axes is None:
            return False
        if not member.steps or len(self.kept(member)) < len(member.steps):
            return True
        shape = member.op.result.type.shape
        return any(extent != 1 and axis not in member.axes for axis, extent in enumerate(shape))


def members_before(value: Value, reader: Operation, context: Context) -> list[Member]:
    """A cast or a scale that has to stay for others would run twice, so it ends the chain."""
    members: list[Member] = []
    while value.op and (member := read_member(value.op, context.shapes)):
        is_gone = not can_read(context.aliases, member.source, reader)
        if is_gone or not context.may_walk_on(len(members)):
            break
        members.append(member)
        value = member.source
    if any(member.steps for member in members):
        private = list(takewhile(lambda member: _is_private(member.op, context), members))
        return private + list(takewhile(lambda member: not member.steps, members[len(private) :]))
    return members


def _is_private(op: Operation, context: Context) -> bool:
    return bool(only_user(op.result) and can_relocate(context.aliases, op.result))


def members_after(product: Operation, context: Context) -> list[Member]:
    """The product will take the place of the last, so its inputs must last until then."""
    members, value = [], product.result
    while (user := only_user(value)) and (member := read_member(user, context.shapes)):
        if member.source is not value or not can_relocate(context.aliases, user.result):
            break
        if not all(can_read(context.aliases, one, user) for one in product.operands[:2]):
            break
        members.append(member)
        value = user.result
    return members


def step_back(
    member: Member, layout: Layout, summed: Sequence[Loop], context: Context
) -> Stop | Miss:
    """From the layout of a member's result to that of its source."""
    if member.axes is None:
        return _reshape(member, layout, member.source, context)
    source: Layout = []
    for axis, extent in zip(member.axes, member.source.type.shape, strict=True):
        loops = [] if axis is None else layout[axis]
        if extent not in (None, size_of(loops)) and not cut(loops, (extent,)):
            return Miss(f"the extents of {member.source} do not fit")
        source.append(loops)
    dropped = [loops for axis, loops in enumerate(layout) if axis not in member.axes]
    if dropped and set(flat(dropped)) & set(leaves(summed)):
        return Miss(f"{member.op.result} is broadcast along an axis that is summed over")
    return Stop(member, member.source, source)


def step_forward(member: Member, layout: Layout, context: Context) -> Stop | Miss:
    """From the layout of a member's source to that of its result."""
    value = member.op.result
    if member.axes is None:
        return _reshape(member, layout, value, context)
    moved = dict(zip(member.axes, layout, strict=True))
    result = [moved.get(axis, []) for axis in range(value.type.rank)]
    for loops, extent in zip(result, value.type.shape, strict=True):
        fits = extent == size_of(loops) or (loops and cut(loops, (extent,)))
        if not fits:
            return Miss(f"{value} repeats the result")
    if len(flat(result)) != len(flat(layout)):
        return Miss(f"{value} drops an axis of the result")
    return Stop(member, value, result)


def _reshape(member: Member, layout: Layout, to: Value, context: Context) -> Stop | Miss:
    runs = _runs(member.op, context)
    new: Layout = []
    for old_axes, new_axes in [run[::-1] for run in runs] if to is member.source else runs:
        loops = [loop for axis in old_axes for loop in layout[axis]]
        axes = cut(loops, tuple([to.type.shape[axis] for axis in new_axes]))
        if axes is None:
            return Miss(f"the product's loops cannot follow the reshape {member.op.result}")
        new += axes
    return Stop(member, to, new)


def _runs(op: Operation, context: Context) -> list[tuple[Sequence[int], Sequence[int]]]:
    """Axes of a reshape's source, and the axes of its result that hold the same elements."""
    source, result = op.operands[0], op.result
    if (source.type.static and result.type.static) or not (source.type.rank and result.type.rank):
        return [(range(source.type.rank), range(result.type.rank))]
    if op.defn is tensor.cast:
        return [([axis], [axis]) for axis in range(source.type.rank)]
    if op.defn is tensor.reshape:
        shapes = context.shapes
        return list(reshape_runs(shapes.extents(source, op), shapes.extents(result, op)))
    groups = enumerate(op[tensor.REASSOCIATION])
    if op.defn is tensor.expand_shape:
        return [([axis], group) for axis, group in groups]
    return [(group, [axis]) for axis, group in groups]
