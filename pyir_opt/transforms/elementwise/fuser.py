"""What every kind of fusion in one block shares: its nests, and the way to try a plan."""

from __future__ import annotations

from pyir_opt.analysis.extracts import trips_of
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.legality import has_pinned_buffers
from pyir_opt.dialects import linalg
from pyir_opt.ir import Block, Memo, Operation
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms.elementwise.legality import buffer_fault, sinking_fault
from pyir_opt.transforms.elementwise.merge import copy_of, merge
from pyir_opt.transforms.elementwise.nest import Nest, Nests
from pyir_opt.transforms.elementwise.ordering import Moves, find_moves
from pyir_opt.transforms.elementwise.plan import Plan
from pyir_opt.transforms.elementwise.profit import Policy


def _pinned_by_function() -> Memo[Operation, bool]:
    return Memo(has_pinned_buffers)


class Fuser:
    def __init__(self, block: Block, rw: Rewriter, policy: Policy, shapes: Shapes) -> None:
        self.block = block
        self.rw = rw
        self.policy = policy
        self.shapes = shapes
        self.aliases = rw.aliases
        self._has_pinned_buffers = rw.shared(_pinned_by_function)[block.terminator.function]
        self.nests = Nests(block)
        self.unfolded: set[Operation] = set()
        """The ops whose bodies have been given new values since they were last simplified."""

    def host(self, op: Operation) -> Nest | None:
        """The op's nest, if it could take in another op.

        One that has too many operands is refused before any plan is made: each of its producers
        would ask, and a plan takes time in proportion to the number of operands.
        """
        return self.nests.of(op) if len(op.operands) <= self.policy.max_operands else None

    def assess(self, plan: Plan | Miss) -> Moves | Miss:
        """What must move for the fusion to be made, or why it will not be."""
        if isinstance(plan, Miss):
            return plan
        moves = self.policy.fault(plan) or find_moves(plan)
        if isinstance(moves, Miss):
            return moves
        miss = sinking_fault(self.aliases, plan, moves.sunk)
        if self._has_pinned_buffers and not miss:
            miss = buffer_fault(self.aliases, plan, moves.sunk)
        return miss or moves

    def fuse(self, plan: Plan | Miss, name: str, remark: str, *, copy: bool = False) -> bool:
        """Make the fusion if it may be made. With `copy` the guest also stays where it is."""
        if isinstance(plan, Miss) or isinstance(moves := self.assess(plan), Miss):
            return False
        guest = plan.guest
        if copy:
            plan = plan._replace(guest=copy_of(guest))
        self.nests.changed(plan.host.op, merge(self.rw, plan, moves))
        self.unfolded.add(plan.host.op)
        self.rw.commit(name, guest.op, remark)
        return True

    def have_equal_loops(self, guest: Nest, host: Nest) -> bool:
        if guest.extents != host.extents or None not in host.extents:
            return guest.extents == host.extents
        mine, theirs = linalg.structured(guest.op), linalg.structured(host.op)
        assert mine and theirs
        return trips_of(mine, self.shapes, host.op) == trips_of(theirs, self.shapes, host.op)
