"""Freeing the buffers that stay on the heap, each exactly once and after its last use.

At any time a buffer has one *owner*, a value that holds it. The first is the allocation. An owner
keeps the buffer for as long as it dominates some use of it, through whatever name, and then frees
it. If the buffer is passed on to where the owner is out of scope, the value that receives it
becomes the owner, and a return hands it to the caller.

A receiver that owns its buffer on some paths only gets an `i1` *flag* beside it. Here the first
trip must not free %first, whose owner is outside the loop:

    %r, %owns_r = scf.for ... iter_args(%x = %first, %owns_x = %false) {
      %next = memref.alloc(%n)
      ...
      scf.if %owns_x { memref.dealloc %x }
      scf.yield %next, %true
    }

Where only the run can tell whether a value that is passed on holds an owner's buffer, as after a
select, their addresses are compared.

Values that may hold the same buffer form a *group*, and a use of any of them counts as a use of
each. Some buffers thus live longer than they must, but no search starts anew from each owner. Most
groups are one allocation with its views.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pyir_opt.buffers.accesses import is_return
from pyir_opt.dialects import arith, find_dialect, memref
from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import I1, Block, IntAttr, Memo, OpDef, Operation, Region, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.layouts import strided_layout
from pyir_opt.ir.search import reachable
from pyir_opt.passes.plan_memory.fates import Fates
from pyir_opt.passes.plan_memory.handoffs import Handoff, Handoffs, Lane, add_flag_beside
from pyir_opt.passes.plan_memory.ranges import BlockGraph, LiveRanges
from pyir_opt.rewrite import Rewriter

Flag = Value | bool


@dataclass
class _Plan:
    """Where the owners of one group part with their buffers."""

    owners: list[Value]
    frees: list[tuple[Value, Operation]] = field(default_factory=list)
    """An owner, and the op before which it frees its buffer."""
    exits: dict[Handoff, list[Value]] = field(default_factory=lambda: defaultdict(list))
    """The owners that go out of scope at each handoff."""
    lanes: dict[Lane, None] = field(default_factory=dict)
    """The receivers that have become owners."""


def free_buffers(rw: Rewriter, fates: Fates, allocations: Sequence[Value]) -> None:
    planner = _Planner(fates, allocations)
    for plan in planner.plans():
        _Emitter(rw, planner, plan).emit()


class _Planner:
    def __init__(self, fates: Fates, allocations: Sequence[Value]) -> None:
        self.fates, self.lifetimes = fates, fates.lifetimes
        self.handoffs = Handoffs()
        self._allocations = allocations
        self._graphs, self._live_ranges = Memo(BlockGraph), Memo(self._find_live_ranges)
        self._group: dict[Value, Value] = {}
        """For each root that may hold one of the allocations, the first allocation of its group."""
        holders = set(self.lifetimes.downstream(allocations))

        def neighbours(root: Value) -> Iterator[Value]:
            both = self.lifetimes.givers[root] + self.lifetimes.takers[root]
            return filter(holders.__contains__, both)

        for first in (root for root in allocations if root not in self._group):
            self._group.update(dict.fromkeys(reachable([first], neighbours), first))
        self._last_uses: dict[tuple[Value, Region | None], dict[Block, Operation]]
        self._last_uses = defaultdict(dict)
        self._homes: dict[tuple[Value, Region | None], dict[Block, None]] = defaultdict(dict)
        """The blocks that define the roots of each group, by region."""
        for root, group in self._group.items():
            assert root.block
            self._homes[group, root.block.region][root.block] = None
            for user, _ in self.lifetimes.uses(root):
                self._note_use(group, user)

    def _note_use(self, group: Value, user: Operation) -> None:
        """A use in a region counts for the op around it too."""
        op: Operation | None = user
        while op and op is not self.fates.function and (block := op.block):
            last_uses = self._last_uses[group, block.region]
            if block not in last_uses or last_uses[block].order < op.order:
                last_uses[block] = op
            op = op.parent

    def plans(self) -> list[_Plan]:
        plans: dict[Value, _Plan] = defaultdict(lambda: _Plan([]))
        for allocation in self._allocations:
            plans[self._group[allocation]].owners.append(allocation)
        for plan in plans.values():
            for owner in plan.owners:  # Receivers are appended as they become owners.
                self._release(owner, plan)
        return list(plans.values())

    def _release(self, owner: Value, plan: _Plan) -> None:
        """Finds the places at which the owner parts with its buffer: one on each path."""
        home = owner.block
        assert home and home.region
        key = self._group[owner], home.region
        last_uses, ranges = self._last_uses[key], self._live_ranges[key]
        for block in ranges.ends[home]:
            end, last = block.terminator, last_uses.get(block)
            if block is home and owner.op and (not last or last.order < owner.op.order):
                last = owner.op
            live = {one for one in block.successors if ranges.is_live(home, one)}
            if last is not end and not live:
                plan.frees.append((owner, (last.next if last else block.first) or end))
                continue
            for handoff in self.handoffs.leaving(end):
                if handoff.target not in live:
                    self._hand_over(owner, handoff, plan)

    def _find_live_ranges(self, key: tuple[Value, Region]) -> LiveRanges:
        return LiveRanges(self._graphs[key[1]], self._homes[key], self._last_uses[key])

    def _hand_over(self, owner: Value, handoff: Handoff, plan: _Plan) -> None:
        plan.exits[handoff].append(owner)
        for slot in self.heirs(owner, handoff):
            if (lane := handoff.lanes[slot]) and lane not in plan.lanes:
                plan.lanes[lane] = None
                plan.owners += lane

    def heirs(self, owner: Value, handoff: Handoff) -> list[int]:
        """The slots whose values may hold the owner's buffer. If one surely does, it is alone."""
        lifetimes, found = self.lifetimes, []
        for slot, value in enumerate(handoff.passed):
            root = lifetimes.root.get(value)
            if not root or any(one not in self._group for one in (root, *handoff.lanes[slot])):
                continue  # A receiver that is no root only ever gets a buffer from outside its op.
            if root is owner:
                return [slot]
            # Neither new memory nor a value that is older than the owner can hold what that owns.
            may_hold = lifetimes.givers[root] and lifetimes.birth[root] >= lifetimes.birth[owner]
            if may_hold and self._group[root] is self._group[owner]:
                found.append(slot)
        return found

    def is_sure(self, owner: Value, value: Value) -> bool:
        return self.lifetimes.root[value] is owner


class _Emitter:
    """Carries out the plan of one group, as one rewrite."""

    def __init__(self, rw: Rewriter, planner: _Planner, plan: _Plan) -> None:
        self.rw, self.planner, self.plan = rw, planner, plan
        self.flags: dict[Value, Flag] = {}

    def emit(self) -> None:
        rw, plan = self.rw, self.plan
        receivers = {value for lane in plan.lanes for value in lane}
        for owner in (owner for owner in plan.owners if owner not in receivers):
            self.flags[owner] = self._is_new(owner)
        flagged = self._lanes_that_need_flags()
        for lane in plan.lanes:
            for value in lane:
                self.flags[value] = add_flag_beside(rw, value) if lane in flagged else True
        for owner, point in plan.frees:
            rw.before(point)
            self._free(owner, self.flags[owner])
        given = {handoff: self._leave(handoff, owners) for handoff, owners in plan.exits.items()}
        for lane in filter(flagged.__contains__, plan.lanes):
            for handoff, slot in self.planner.handoffs.entering(lane):
                flag = given.get(handoff, {}).get(slot, False)
                rw.before(handoff.op)
                handoff.append(rw, self._as_value(flag))
        first = plan.owners[0]
        assert first.op
        if rw.edits:
            how = ", on the paths that own it" if flagged else ""
            rw.commit("free-buffer", first.op, f"frees {first!r} after its last use{how}")

    def _is_new(self, allocation: Value) -> Flag:
        """Whether the allocation owns its buffer. A call may have given back an old one."""
        op, rw = allocation.op, self.rw
        assert op
        provenance = self.planner.fates.provenance(allocation)
        rw.after(op)
        others = [op.operands[position] for position in provenance.arguments]
        others += [op.results[position] for position in provenance.results]
        others += [rw.clone(getter).result for getter in provenance.globals]
        flag: Flag = True
        for other in others:
            flag = self._both(flag, self._compare("ne", allocation, other))
        return flag

    def _lanes_that_need_flags(self) -> set[Lane]:
        """All but those to which every way in brings a buffer that is surely owned."""
        planner, plan = self.planner, self.plan
        sure: dict[tuple[Handoff, int], Value] = {}
        for handoff, owners in plan.exits.items():
            for owner in owners:
                for slot in planner.heirs(owner, handoff):
                    if planner.is_sure(owner, handoff.passed[slot]):
                        sure[handoff, slot] = owner
        unsure, fed = [], defaultdict(list)
        for lane in plan.lanes:
            for way_in in planner.handoffs.entering(lane):
                if way_in in sure and self.flags.get(sure[way_in], True) is True:
                    fed[sure[way_in]].append(lane)
                else:
                    unsure.append(lane)
        return set(reachable(unsure, lambda lane: (x for value in lane for x in fed[value])))

    def _leave(self, handoff: Handoff, owners: list[Value]) -> dict[int, Flag]:
        """Has each owner hand its buffer on or free it. Returns the flags of what is passed on."""
        given: dict[int, Flag] = defaultdict(bool)
        for owner in owners:
            owns, heirs = self.flags[owner], self.planner.heirs(owner, handoff)
            if heirs and self.planner.is_sure(owner, handoff.passed[heirs[0]]):
                self.rw.before(handoff.op)
                given[heirs[0]] = self._either(given[heirs[0]], owns)
                continue
            handoff.isolate(self.rw)
            self.rw.before(handoff.op)
            for slot in heirs:
                if not is_return(handoff.op):
                    takes = self._both(owns, self._compare("eq", owner, handoff.passed[slot]))
                    given[slot] = self._either(given[slot], takes)
                owns = self._both(owns, self._compare("ne", owner, handoff.passed[slot]))
            self._free(owner, owns)
        return given

    def _free(self, owner: Value, owns: Flag) -> None:
        if isinstance(owns, bool):
            _build_dealloc(self.rw, owner)
            return
        body = Builder(Block(), self.rw.origin)
        _build_dealloc(body, owner)
        assert body.block
        scf = find_dialect("scf")
        assert scf
        self.rw.build(scf.ops["if"], owns, types=[], regions=[Region(body.block), Region()])

    # Arithmetic on flags.

    def _compare(self, predicate: str, a: Value, b: Value) -> Value:
        addresses = [
            self.rw.build(memref.extract_aligned_pointer_as_index, x).result for x in (a, b)
        ]
        return self.rw.build(arith.cmpi, *addresses, attrs=[arith.CMPI_PREDICATE(predicate)]).result

    def _both(self, a: Flag, b: Flag) -> Flag:
        return self._combine(arith.andi, a, b, neutral=True)

    def _either(self, a: Flag, b: Flag) -> Flag:
        return self._combine(arith.ori, a, b, neutral=False)

    def _combine(self, defn: OpDef, a: Flag, b: Flag, *, neutral: bool) -> Flag:
        if isinstance(a, bool):
            return b if a is neutral else a
        if isinstance(b, bool):
            return a if b is neutral else b
        return self.rw.build(defn, a, b).result

    def _as_value(self, flag: Flag) -> Value:
        return build_constant(self.rw, IntAttr(int(flag), I1)) if isinstance(flag, bool) else flag


def _build_dealloc(builder: Builder, owner: Value) -> None:
    """An owner that has received its buffer may be a view of it, and MLIR frees only a base."""
    if not (owner.op and owner.op.defn.effects.allocates) and strided_layout(owner.type):
        owner = builder.build(memref.extract_strided_metadata, owner).results[0]
    builder.build(memref.dealloc, owner)
