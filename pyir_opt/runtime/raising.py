"""Finds the counted loops in a graph of `cf` branches, so that they can run on whole arrays.

The interpreter runs a copy of the module, in which three rules have been applied to the end of each
block for as long as one fits. This is structural analysis, cut down to what `scf` is lowered to:

      cf.br ^test(%a, %first)                   %r = scf.for %i = %a to %b step %c
    ^test(%i, %x):                                  iter_args(%x = %first) {
      cf.cond_br (%i < %b), ^body, ^exit          ...
    ^body:                                        scf.yield %next
      ...                                       }
      cf.br ^test(%i + %c, %next)               cf.br ^exit

1. A loop of that form becomes an `scf.for`, provided that `%i + %c` cannot wrap.
2. A `cf.cond_br` whose two arms are single blocks that join again becomes an `scf.if`.
3. A block takes in its only successor, if it is that block's only predecessor.

Each rule keeps the ops that run and their order. What no rule fits stays as it is, so a wrong
lowering is still run as it was written. A run's trace is translated back to the original's ops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.dialects import arith, cf, scf
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.ir import I1, Block, Operation, Region, Value, integer_of
from pyir_opt.ir.builder import Builder
from pyir_opt.runtime.outcome import Trace

_DEEPEST = 32
"""Loops and branches that nest more deeply stay as they are, which bounds the recursion."""


class Raised:
    """A copy of a module with structured loops, and what its parts were in the original."""

    def __init__(self, original: Operation) -> None:
        values: dict[Value, Value] = {}
        self.module = original.clone(values)
        self.copies = dict(zip(original.walk(), self.module.walk(), strict=True))
        self.originals = {copy: op for op, copy in self.copies.items()}
        """A new `scf` op stands for the `cf.cond_br` that it replaces."""
        self._values = {copy: value for value, copy in values.items()}
        self.blocks = {
            copied: [block]
            for op, copy in self.copies.items()
            for block, copied in zip(op.blocks, copy.blocks, strict=True)
        }
        """The original blocks that run whenever each block of the copy runs to its end."""
        for region in [region for op in self.originals for region in op.regions]:
            if len(region.blocks) > 1:
                _Raiser(region, self).raise_all()

    def translate(self, trace: Trace) -> None:
        """Makes the trace of a run of the copy speak of the original."""
        ops = self.originals
        trace.blocks = {old for block in trace.blocks for old in self.blocks.get(block, ())}
        trace.stopped_at = trace.stopped_at and ops.get(trace.stopped_at)
        trace.distances = {ops[op]: distance for op, distance in trace.distances.items()}
        trace.globals = {ops[op] for op in trace.globals}
        trace.calls = [
            call._replace(operands=[self._values.get(value, value) for value in call.operands])
            for call in trace.calls
        ]


def loop_test(block: Block) -> Operation | None:
    """Returns the comparison of a block that only tests its first argument against a bound."""
    test, branch = block.first, block.last
    if not (block.args and test and branch and test.next is branch and branch.defn is cf.cond_br):
        return None
    if test.defn is not arith.cmpi or test[arith.CMPI_PREDICATE] != "slt":
        return None
    decides = branch[cf.CONDITION] is test.result and test.result.users == {branch: 1}
    is_counted = test[arith.LHS] is block.args[0] and test[arith.RHS].block is not block
    return test if decides and is_counted else None


class _Arm(NamedTuple):
    """One way from a conditional branch to the block where it may join the other."""

    block: Block | None
    join: Block
    passed: Sequence[Value]


class _Raiser:
    def __init__(self, region: Region, raised: Raised) -> None:
        self.region, self.raised = region, raised
        self.predecessors = Counter(one for block in region.blocks for one in block.successors)
        self.seen: set[Block] = set()
        self.growing: list[Block] = []
        """The blocks to which the rules are being applied, each around the next."""
        self.taken: set[Block] = set()
        """The blocks that have left the region."""

    def raise_all(self) -> None:
        for block in self.region.blocks:
            self.grow(block)
        self.region.blocks = [block for block in self.region.blocks if block not in self.taken]

    def grow(self, block: Block) -> None:
        if block in self.seen or block in self.taken or len(self.growing) == _DEEPEST:
            return
        self.seen.add(block)
        self.growing.append(block)
        while self._raise_loop(block) or self._raise_if(block) or self._merge(block):
            pass
        self.growing.pop()

    def _may_take(self, block: Block, predecessors: int = 1) -> bool:
        return self.predecessors[block] == predecessors and block not in self.growing

    def _exit_of(self, block: Block) -> Operation | None:
        """Grows a block that has one predecessor, and returns its end if that is a `cf.br`."""
        if not self._may_take(block):
            return None
        self.grow(block)
        return _jump(block)

    def _raise_loop(self, block: Block) -> bool:
        if not (entry := _jump(block)):
            return False
        header = entry.successors[0]
        if not (self._may_take(header, predecessors=2) and (test := loop_test(header))):
            return False
        branch, (counter, *carried) = header.terminator, header.args
        body, exit = branch.successors
        latch = None if body.args else self._exit_of(body)
        if not (latch and latch.successors[0] is header):
            return False
        step = _step_of(latch.operands[0], counter, test[arith.RHS])
        is_used_later = any(op is not test and not op.ancestor_in(body) for op in counter.users)
        if step is None or step.block is body or is_used_later:
            return False

        lower, *firsts = entry.operands
        stepped, *yielded = latch.operands
        entry.erase()
        latch.erase()
        Builder(body, latch.origin).build(scf.yield_, yielded)
        if stepped.op and not stepped.users:
            stepped.op.erase()
        body.set_arguments(header.args)
        # The first test stays, since the search for inputs steers by it.
        test.detach()
        block.append(test).replace_operand(counter, lower)
        builder = Builder(block, branch.origin)
        loop = builder.build(scf.for_, lower, test[arith.RHS], step, firsts, regions=[Region(body)])
        for arg, result in zip(carried, loop.results, strict=True):
            for user in [user for user in arg.users if not user.ancestor_in(body)]:
                user.replace_operand(arg, result)
        builder.build(cf.br, branch[cf.FALSE_OPERANDS], successors=[exit])
        self._replace(branch, loop)
        self.raised.blocks[block] += self.raised.blocks[header]
        self.taken |= {header, body}
        return True

    def _raise_if(self, block: Block) -> bool:
        branch = block.last
        if not (branch and branch.defn is cf.cond_br):
            return False
        arms = list(map(self._arm, branch.successors, cf.successor_operands(branch)))
        if (join := arms[0].join) is not arms[1].join:
            return False

        regions = []
        for arm in arms:
            if body := arm.block:
                body.terminator.erase()
                self.taken.add(body)
            regions.append(Region(body := body or Block()))
            Builder(body, branch.origin).build(scf.yield_, arm.passed)
        builder = Builder(block, branch.origin)
        choice = builder.build(scf.if_, branch[cf.CONDITION], types=join.arg_types, regions=regions)
        builder.build(cf.br, choice.results, successors=[join])
        self._replace(branch, choice)
        self.predecessors[join] -= 1
        return True

    def _arm(self, target: Block, passed: Sequence[Value]) -> _Arm:
        if not target.args and (end := self._exit_of(target)):
            return _Arm(target, end.successors[0], list(end.operands))
        return _Arm(None, target, passed)

    def _merge(self, block: Block) -> bool:
        if not ((jump := _jump(block)) and self._may_take(following := jump.successors[0])):
            return False
        for arg, value in zip(following.args, jump.operands, strict=True):
            arg.replace_uses(value)
        jump.erase()
        for op in following.ops:
            op.detach()
            block.append(op)
        self.raised.blocks[block] += self.raised.blocks[following]
        self.taken.add(following)
        return True

    def _replace(self, branch: Operation, structured: Operation) -> None:
        self.raised.originals[structured] = self.raised.originals[branch]
        branch.erase()


def _jump(block: Block) -> Operation | None:
    return block.last if block.last and block.last.defn is cf.br else None


def _step_of(stepped: Value, counter: Value, upper: Value) -> Value | None:
    """Returns the positive constant by which a counter below `upper` grows without wrapping."""
    addition = stepped.made_by(arith.addi)
    if not addition or addition[arith.LHS] is not counter or counter.type is I1:
        return None
    step, greatest = integer_of(addition[arith.RHS]), (1 << width_of(counter.type) - 1) - 1
    bound = integer_of(upper)
    if not step or step < 0 or (greatest if bound is None else bound) - 1 + step > greatest:
        return None
    return None if "nuw" in addition[arith.OVERFLOW] else addition[arith.RHS]
