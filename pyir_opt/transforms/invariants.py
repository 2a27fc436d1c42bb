"""Moves out of a loop the ops that give the same results on every trip.

An op may leave the loop whose body it stands in if all of these hold:

1. Each value that it uses, in its regions too, is defined outside the loop.
2. It changes no memory, allocates none, and draws no random number.
3. Nothing in the loop may write the memory that it reads.
4. It is *speculatable*: it cannot fail, be undefined, or run forever. Or else it was sure to run
   anyway: the loop has a trip, and nothing before the op in the loop may stop the program.
   An op that may itself stop it must also not pass a write or a print, which would then be lost.
5. It writes into no tensor whose buffer others can see, such as an argument.
6. No op that stays behind overwrites its result. Each trip would then need a copy of that tensor.

*Eager* hoisting, which is what MLIR's pass does, takes more ops on tensors, whether or not it pays:

- For 4, it puts an outermost `scf.for` under a *guard*, the test that it has a trip.
- For 5, a write into a read-only argument may leave if it was sure to run, since none is added.
- For 6, only the ops that cannot work on a copy count.

The *depth* of a region is the number of regions between it and the block of the outermost loop,
which has depth 0. Each condition gives a least depth for an op, so one walk in program order moves
each op once, straight to where it belongs. An op with regions is judged after what is in them, from
a summary of the ops that stayed there.

Affine ops stay valid, since a value that moves outwards is still a dimension or a symbol if it was.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pyir_opt.buffers.accesses import (
    has_scalar_body,
    is_tensor,
    is_unset,
    may_overwrite,
    reads_elements,
)
from pyir_opt.buffers.aliases import MEMORY
from pyir_opt.buffers.legality import is_dead, places_read
from pyir_opt.buffers.overwrites import Overwritten
from pyir_opt.buffers.places import Place
from pyir_opt.dialects.numeric import GIVES_POISON
from pyir_opt.ir import Block, Operation, Region, Value, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import CONSTANT_BOUNDS
from pyir_opt.ir.purity import changes_memory, checks_extents, is_repeatable
from pyir_opt.ir.search import reachable
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.hoisting import hoist

if TYPE_CHECKING:
    from pyir_opt.analysis.timeline import Timeline

_ALL_DEPTHS = -1
"""The set of depths in which each bit is set."""


def hoist_from_loops(root: Operation, rw: Rewriter, eager: bool) -> None:
    """Move ops out of the loops that do not change their results."""
    overwritten = Overwritten(rw.aliases, lambda writer: True)
    consumed = Overwritten(rw.aliases, _needs_the_buffer)
    _hoist_inside(root, _Run(rw, eager, overwritten, consumed))


class _Run(NamedTuple):
    """What all the nests share."""

    rw: Rewriter
    eager: bool
    overwritten: Overwritten
    consumed: Overwritten
    """The tensors that are overwritten by an op that cannot work on a copy."""


def _hoist_inside(root: Operation, run: _Run) -> None:
    for region in root.regions:
        for block in _reachable_blocks(region):
            for op in block.ops:
                if not op.regions or op.defn.traits & traits.FIXED_BODY:
                    continue
                if _is_loop(op):
                    _Nest(op, run).hoist_invariants()
                else:
                    _hoist_inside(op, run)


def _reachable_blocks(region: Region) -> list[Block]:
    return reverse_postorder(region) if len(region.blocks) > 1 else region.blocks


def _is_loop(op: Operation) -> bool:
    """The body of a linalg op is left to `canonicalize`, since fusion still works on it."""
    own = op.defn.traits
    is_open = not own & (traits.FIXED_BODY | traits.ISOLATED | traits.ONE_KERNEL)
    return bool(own & traits.REPEATS and is_open and op.defn.flow) and not has_scalar_body(op)


def _is_sure_to_run(block: Block, loop: Operation) -> bool:
    """Whether the block runs at least once if its loop does."""
    if loop.defn.effects.may_fail:
        return False
    if not (bounds := CONSTANT_BOUNDS.of(loop)):
        # A flow that never comes back to the block does not describe the trips.
        edges = flow_of(loop)
        comes_back = any(edge.target is block for edge in edges if edge.source is not loop)
        return comes_back and all(edge.target is block for edge in edges if edge.source is loop)
    runs = (low is not None and high is not None and low < high for low, high, _ in bounds(loop))
    return block is loop.body and all(runs)


def _may_need_guard(loop: Operation, rw: Rewriter) -> bool:
    """The guard of a dead loop would be erased, and the loop with it, in the middle of the walk."""
    is_unsure = loop.name == "scf.for" and not _is_sure_to_run(loop.body, loop)
    return is_unsure and not is_dead(rw.aliases, loop)


def _may_stop(op: Operation) -> bool:
    """Whether the op itself may fail or never end, so that the ops after it do not run."""
    if op.defn.effects.may_fail or checks_extents(op) or op.successors:
        return True
    return _is_loop(op) and not CONSTANT_BOUNDS.of(op)


def _may_be_undefined(op: Operation) -> bool:
    if GIVES_POISON.of(op) and not op.defn.traits & traits.COSTLY:
        return False  # A shift by too much only gives poison, which does no harm until it is used.
    from pyir_opt.analysis.undefined import may_be_undefined  # It loads several dialects.

    return may_be_undefined(op)


def _needs_the_buffer(writer: Operation) -> bool:
    """Whether an op that overwrites a tensor could not be given a copy of it instead."""
    is_explicit = writer.defn.dialect_name == "bufferization"
    return is_explicit or bool(writer.defn.traits & (traits.IN_PLACE | traits.UNKNOWN))


class _Summary:
    """What decides how far some ops may move."""

    def __init__(self) -> None:
        self.ties = 0
        """Has a bit for each depth that they cannot leave, as when they use a value from there."""
        self.read: set[Place] = set()
        self.may_stop = False
        self.writes_argument = False
        self.doubtful: list[Operation] = []
        """Those that may be undefined, going by their effects alone."""

    def add(self, other: _Summary) -> None:
        self.ties |= other.ties
        self.read |= other.read
        self.may_stop |= other.may_stop
        self.writes_argument |= other.writes_argument
        self.doubtful += other.doubtful

    def is_speculatable(self) -> bool:
        has_effects = self.may_stop or self.read or self.writes_argument
        return not (has_effects or any(map(_may_be_undefined, self.doubtful)))


class _Level(NamedTuple):
    """A block that the walk is in."""

    holder: Operation
    summary: _Summary
    """Of the ops that end up in the holder."""
    least: int
    """The least depth that an op gets to by leaving only loops."""
    least_sure: int
    """The same, by leaving only loops that are sure to run it."""


class _Waiting(NamedTuple):
    """An invariant op whose result is overwritten. It moves only if its user does.

    So a fill stays with an accumulation that must stay, and leaves with one that leaves.
    """

    depth: int
    """How far it could go."""
    summary: _Summary


class _Nest:
    """One outermost loop, with all that is in it."""

    def __init__(self, loop: Operation, run: _Run) -> None:
        self.loop, self.run, self.rw = loop, run, run.rw
        self.may_guard = run.eager and _may_need_guard(loop, run.rw)
        """If so, the walk takes the loop to run, and builds the guard once an op relies on that."""
        self.is_guarded = False
        self.levels = [_Level(loop, _Summary(), 0, 0)]
        """The one at each depth. At depth 0, the holder means nothing."""
        self.depths: dict[Region | None, int] = {}
        self.last_stop = 0
        """The depth of the innermost open block in which an op so far may stop the program."""
        self.last_write = 0
        """The same for an op that changes memory or prints."""
        self.waiting: dict[Operation, _Waiting] = {}

    @cached_property
    def timeline(self) -> Timeline:
        from pyir_opt.analysis.timeline import Timeline  # A program on tensors never needs it.

        return Timeline(self.rw.aliases, self.loop)

    def hoist_invariants(self) -> None:
        self._visit_regions(self.loop, _Summary())

    def _visit_regions(self, op: Operation, summary: _Summary) -> None:
        outer, depth = self.levels[-1], len(self.levels)
        may_leave = _is_loop(op) and not outer.holder.defn.traits & traits.FIXED_BODY
        least = outer.least if may_leave else depth
        for region in op.regions:
            self.depths[region] = depth
            blocks = _reachable_blocks(region)
            if len(blocks) < len(region.blocks):
                summary.ties = _ALL_DEPTHS  # The walk does not see what the other blocks use.
            for block in blocks:
                is_sure = may_leave and (_is_sure_to_run(block, op) or self._runs_if_guarded(op))
                least_sure = outer.least_sure if is_sure else depth
                self.levels.append(_Level(op, summary, least, least_sure))
                for inner in block.ops:
                    self._visit(inner)
                self.levels.pop()
                self.last_stop = min(self.last_stop, depth - 1)
                self.last_write = min(self.last_write, depth - 1)

    def _visit(self, op: Operation) -> None:
        depth, summary = len(self.levels) - 1, _Summary()
        if op.defn.traits & traits.ISOLATED:
            _hoist_inside(op, self.run)
            summary.ties = _ALL_DEPTHS
        elif op.regions:
            self._visit_regions(op, summary)
        self._summarize(op, summary)
        target = self._least_depth(op, summary)
        if target < depth and any(map(self._must_wait, op.results)):
            self.waiting[op], target = _Waiting(target, summary), depth
        if target < depth:
            self._move(op, target, summary)
        self.levels[target].summary.add(summary)
        if summary.may_stop:
            self.last_stop = max(self.last_stop, target)
        if changes_memory(op):
            self.last_write = depth

    def _summarize(self, op: Operation, summary: _Summary) -> None:
        """Adds what the op itself uses and does to the summary of its regions."""
        summary.may_stop |= _may_stop(op)
        if not is_repeatable(op):
            summary.ties = _ALL_DEPTHS
        if summary.ties == _ALL_DEPTHS:
            return
        companions = self._companions(op)
        for value in op.operands:
            if value.op and value.op in companions:
                summary.ties |= 1 << self.waiting[value.op].depth
            else:
                summary.ties |= 1 << self._depth_of(value)
            if not (is_tensor(value) and self._is_tied_to_buffer(op, value)):
                continue
            if self.run.eager and not (self.rw.aliases.is_pinned(value) or _needs_the_buffer(op)):
                summary.writes_argument = True
            else:
                summary.ties |= _ALL_DEPTHS << self._depth_of(self.rw.aliases.root(value))
        if op.defn.traits & traits.READS_LOOP:
            repeats = [level.holder.defn.traits & traits.REPEATS for level in self.levels]
            summary.ties |= 1 << max(depth for depth, is_loop in enumerate(repeats) if is_loop)
        summary.read |= places_read(self.rw.aliases, op)
        if not op.defn.effects.speculatable:
            summary.doubtful.append(op)

    def _least_depth(self, op: Operation, summary: _Summary) -> int:
        depth, level = len(self.levels) - 1, self.levels[-1]
        ties = summary.ties & ((2 << depth) - 1)  # Deeper ones are to the op's own regions.
        least = max(level.least, ties.bit_length() - 1)
        if least == depth or op.defn.traits & (traits.TERMINATOR | traits.YIELDS):
            return depth
        sure = max(level.least_sure, self.last_stop, self.last_write if summary.may_stop else 0)
        if self.may_guard and not any(map(is_tensor, (*op.operands, *op.results))):
            sure = max(sure, 1)  # As in MLIR, a division or a load stays.
        if least < sure and not summary.is_speculatable():
            least = sure
            if least == depth:
                self.rw.remark(op, "not hoisted: it may be undefined or fail, and might not run")
        if least < depth and summary.read:

            def is_unchanged(target: int) -> bool:
                loop = self.levels[target + 1].holder
                return not self.timeline.is_written_in(loop, op, summary.read)

            # A write in one loop is in all those around it, so the answers are sorted.
            least = bisect_left(range(depth), True, least, key=is_unchanged)
            if least == depth:
                self.rw.remark(op, "not hoisted: the loop may overwrite what it reads")
        return least

    def _depth_of(self, value: Value) -> int:
        return self.depths.get(value.block.region, 0) if value.block else 0

    def _move(self, op: Operation, target: int, summary: _Summary) -> None:
        companions = reachable(self._companions(op), self._companions)
        for companion in sorted(companions, key=lambda one: one.order):
            # Other ops may be waiting on an empty tensor, so that goes as far as they expect.
            waiting = self.waiting.pop(companion)
            depth = waiting.depth if companion.defn.traits & traits.UNSET else target
            self._place(companion, depth, waiting.summary)
            self.levels[depth].summary.add(waiting.summary)
        self._place(op, target, summary)
        loop = self.levels[target + 1].holder
        self.rw.commit("hoist-invariant", op, f"hoisted out of {loop.name}")

    def _place(self, op: Operation, depth: int, summary: _Summary) -> None:
        if depth == 0 and self.may_guard and not (self.is_guarded or summary.is_speculatable()):
            from pyir_opt.transforms.loop_guards import guard

            guard(self.loop, self.rw)
            self.is_guarded = True
        hoist(op, self.rw.before(self.levels[depth + 1].holder))

    def _runs_if_guarded(self, loop: Operation) -> bool:
        if not self.may_guard:
            return False
        from pyir_opt.transforms.loop_guards import has_same_guard  # It loads the scf dialect.

        return has_same_guard(self.loop, loop)

    # Tensors.

    def _companions(self, op: Operation) -> dict[Operation, None]:
        """The waiting ops that would move with this one: it alone uses them, or they are empty."""
        return {
            maker: None
            for value in op.operands
            if (maker := value.op) and maker in self.waiting and maker.block is op.block
            if is_unset(value) or all(result.users.keys() <= {op} for result in maker.results)
        }

    def _is_tied_to_buffer(self, op: Operation, tensor: Value) -> bool:
        """Whether a move could change which writes land in an argument or a carried value."""
        aliases = self.rw.aliases
        if may_overwrite(op, tensor):
            return not aliases.is_temporary(tensor)
        if not (reads_elements(op, tensor) and aliases.is_pinned(tensor)):
            return False
        is_memory = aliases.origins(tensor) & MEMORY  # The timeline answers for that.
        return not is_memory and aliases.view_root(tensor) in self.run.overwritten

    def _must_wait(self, result: Value) -> bool:
        """An empty tensor always waits for its writer, since to hoist it alone saves no work."""
        run = self.run
        held = run.consumed if run.eager and not is_unset(result) else run.overwritten
        return is_tensor(result) and result in held
