"""Decides which members around a linalg product go, and what its loops become."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import takewhile

from pyir_opt.buffers.legality import can_read, can_relocate
from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.ir import AffineMap, Operation
from pyir_opt.passes.fold_matmul import chains
from pyir_opt.passes.fold_matmul.chains import Side, Stop
from pyir_opt.passes.fold_matmul.context import Context
from pyir_opt.passes.fold_matmul.gathering import gather_scales
from pyir_opt.passes.fold_matmul.layouts import (
    Layout,
    Loop,
    can_regroup,
    flat,
    join,
    leaves,
    same_layout,
    size_of,
)
from pyir_opt.passes.fold_matmul.members import Member, filling_of, is_plain, read_member
from pyir_opt.rewrite import Miss


def plan_product(op: Operation, context: Context) -> Plan | None:
    """None if the op is no product, or nothing next to it could fold."""
    view = linalg.structured(op) if len(op.operands) == 3 else None
    if not (view and view.is_contraction and all(map(is_plain, op.operand_types))):
        return None
    after = chains.members_after(op, context)
    last = after[-1].op if after else op
    members = [*(chains.members_before(value, last, context) for value in view.inputs), after]
    if all(member.is_reshape for chain in members for member in chain):
        return None
    if op.defn is not linalg.generic and not has_implied_body(op):
        return None
    plan = Plan(view, members, context)
    # Only a reshape can make a plan impossible. Give up those of the result first, then all.
    for side in reversed(range(3)):
        if not (fault := plan.fault()):
            break
        members[side] = list(takewhile(lambda member: not member.is_reshape, members[side]))
        plan = Plan(view, members, context)
        plan.declined.append(f"not folded: {fault}")
    return plan


class Plan:
    """Made on paper. Nothing is to be done unless `folded` has members, and there is no `fault`."""

    def __init__(
        self, view: linalg.Structured, members: Sequence[Sequence[Member]], context: Context
    ) -> None:
        self.view, self.op, self.context = view, view.op, context
        self.old_loops = [Loop(extent) for extent in view.extents]
        self.declined: list[str] = []
        self.sides = [
            Side(value, [[self.old_loops[loop]] for loop in map.positions if loop is not None])
            for value, map in zip([*view.inputs, view.op.result], view.maps, strict=True)
        ]
        *self.inputs, self.result = self.sides
        self.filling = filling_of(view.inits[0])
        """The scalar at which every sum starts, if there is one."""
        self.bias = None if self.filling else self._find_bias()
        """Else the tensor that the accumulator is a copy or a broadcast of, if there is one."""
        self.factor: float = 1
        """The product of the scales that move."""

        summed = [self.old_loops[loop] for loop in view.reductions]
        for side, chain in zip(self.inputs, members, strict=False):
            self._follow(side, chain, partial(chains.step_back, summed=summed, context=context))
        self._follow(self.result, members[-1], self._step_forward)
        gathered = gather_scales(self.op, self.sides, self.filling, context)
        if isinstance(gathered, Miss):
            self.declined.append(f"scale not moved: {gathered.reason}")
        else:
            self.factor = gathered
        self._settle()

    def _follow(
        self, side: Side, members: Sequence[Member], step: Callable[[Member, Layout], Stop | Miss]
    ) -> None:
        for position, member in enumerate(members):
            stop = step(member, side.layout)
            if isinstance(stop, Miss):
                if not all(other.is_reshape or other.steps for other in members[position:]):
                    self.declined.append(f"not folded: {stop.reason}")
                return
            side.stops.append(stop)

    def _find_bias(self) -> Stop | None:
        init = self.view.inits[0]
        member = read_member(init.op, self.context.shapes) if init.op else None
        if not member or member.is_reshape or member.steps:
            return None
        stop = chains.step_back(member, self.result.near_layout, [], self.context)
        assert self.op.block  # The product may move down, as far as the end of its block.
        lasts = can_read(self.context.aliases, member.source, self.op.block.terminator)
        return stop if lasts and not isinstance(stop, Miss) else None

    def _step_forward(self, member: Member, layout: Layout) -> Stop | Miss:
        if not (verdict := can_relocate(self.context.aliases, self.op.result)):
            return Miss(verdict.reason)
        stop = chains.step_forward(member, layout, self.context)
        if isinstance(stop, Miss) or self.filling or self.bias or flat(stop.layout) == flat(layout):
            return stop
        return Miss(f"the accumulator {self.view.inits[0]} would have to be transposed instead")

    def _settle(self) -> None:
        """End each chain at its last gain, and find the loops that this leaves."""
        spare = []
        self.folded: list[Member] = []
        for side in self.sides:
            gains = [i for i, stop in enumerate(side.stops) if side.gains(stop.member)]
            self.folded += [side.stops[i].member for i in gains]
            end = gains[-1] + 1 if gains else 0
            side.stops, rest = side.stops[:end], side.stops[end:]
            spare.append(takewhile(lambda stop: stop.member.is_reshape, rest))
        self.loops = join(self.old_loops, [flat(side.layout) for side in self.sides])
        self._starting_with = {loop[0]: position for position, loop in enumerate(self.loops)}
        # A side that needs a new reshape anyway takes in the reshapes next to it.
        for side, reshapes in zip(self.sides, spare, strict=True):
            for stop in reshapes:
                if same_layout(side.layout, self.axes(side.layout)):
                    break
                side.stops.append(stop)

    def positions(self, layout: Layout) -> list[int]:
        """The new loops that run through a tensor, the slowest first."""
        return [self._starting_with[part] for part in flat(layout) if part in self._starting_with]

    def axes(self, layout: Layout) -> Layout:
        """The same elements, with one axis for each new loop."""
        return [self.loops[position] for position in self.positions(layout)]

    def maps(self) -> tuple[AffineMap, ...]:
        count = len(self.loops)
        return tuple([AffineMap.select(count, self.positions(side.layout)) for side in self.sides])

    @cached_property
    def keeps_init(self) -> bool:
        return same_layout(self.result.near_layout, self.axes(self.result.layout))

    def fault(self) -> str | None:
        """Why the plan cannot be carried out."""
        if not self.keeps_init and not (
            verdict := can_relocate(self.context.aliases, self.op.result)
        ):
            return verdict.reason
        if None not in self.view.extents:
            return None
        out = self.axes(self.result.layout)
        regroupings = [(side.layout, self.axes(side.layout)) for side in self.inputs]
        regroupings.append((out, self.result.layout))
        if self.bias:
            regroupings.append((self.bias.layout, self.axes(self.bias.layout)))
        elif not self.filling:
            regroupings.append((self.result.near_layout, out))
        bounded = {part for side in self.inputs for part in flat(side.layout)}
        whole = [leaves([loop]) for loop in self.old_loops]
        sized = all(axis in whole or axis[0] in bounded for axis in out if size_of(axis) is None)
        if sized and all(can_regroup(*pair) for pair in regroupings):
            return None
        return "an axis would be split into extents that are not known"

    def describe(self) -> str:
        names = ", ".join(f"{member.op.result}" for member in self.folded)
        scaled = any(side.moved for side in self.sides)
        return f"folded {names}" + (f"; the result is scaled by {self.factor:g}" if scaled else "")
