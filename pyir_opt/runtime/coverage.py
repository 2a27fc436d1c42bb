"""Finds the ops that some runs have tested, and the ops that another input might still reach.

Code that no run entered is taken to be reachable, unless the op that leads there has run and its
choice depends only on values that are the same for every input. So the body of `scf.if %false` is
unreachable, but a branch that needs one rare input has merely been missed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import arith, cf, func, linalg, scf, tensor
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import Block, Operation, ShapedType, Value, splat_of, traits, wrap
from pyir_opt.ir.dominance import Dominance
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.search import reachable
from pyir_opt.runtime.outcome import FailedAssert, Outcome
from pyir_opt.runtime.raising import loop_test

_STEERED_BY_SHAPES = (tensor.pad, scf.forall, scf.parallel)
"""Whether their regions run does not depend on the elements of their operands."""
_CANCELLING = (arith.subi, arith.xori)
"""On two equal operands, these give the same result whatever the operands are."""
_ABSORBING = {arith.muli: 0, arith.andi: 0, arith.ori: -1}
"""For each of these ops, the operand that decides the result whatever the other one is."""


def ops_tested(outcomes: Iterable[Outcome]) -> set[Operation]:
    """Returns the ops that these runs have tested.

    A run that fails an assert gives no results, so it tests only the assert and the ops above it in
    its block.
    """
    blocks: set[Block] = set()
    ops: set[Operation] = set()
    for outcome in outcomes:
        if outcome.stop is None:
            blocks |= outcome.trace.blocks
            ops |= outcome.trace.globals
        elif isinstance(outcome.stop, FailedAssert):
            op = outcome.trace.stopped_at
            while op and op not in ops:
                ops.add(op)
                op = op.previous
    for op in [*ops, *(op for block in blocks for op in block.ops)]:
        is_whole = op.defn.traits & (traits.TERMINATOR | traits.FIXED_BODY)
        ops.update(op.walk() if is_whole else [op])
    return ops


def unobserved_ops(possible: list[Operation], tested: set[Operation]) -> dict[Operation, Operation]:
    """Finds the pure ops that ran, but whose results lead only to ops that did not.

    A fault in such an op cannot have shown. Each is mapped to one of the ops that did not run.
    """
    missed = {op: op for op in possible if op not in tested}
    for op in reversed(possible[0].function.walk() if missed else ()):
        users = [user for result in op.results for user in result.users]
        is_pure = op in tested and op.defn.effects.pure and not op.regions
        if is_pure and users and all(user in missed for user in users):
            missed[op] = missed[users[0]]
    return {op: user for op, user in missed.items() if op is not user}


class Reach:
    """The code that a function's inputs can reach, given the ops that are known to have run."""

    def __init__(self, function: Operation, ran: set[Operation]) -> None:
        self._function = function
        self._ran = ran
        self._shapes = Shapes(function)
        self._dominance = Dominance()

    @cached_property
    def possible_ops(self) -> list[Operation]:
        """The ops that have run, and those that some other input might run."""
        known = [op for op in self._function.walk()[1:] if op in self._ran]
        return list(reachable([*self._function.body.ops[:1], *known], self._may_lead_to))

    def has_one_outcome(self) -> bool:
        """Whether the function returns nothing but constants, or never returns at all."""
        ends = [op for op in self.possible_ops if func.is_return(op)]
        return all(op in self._ran and self._constants.issuperset(op.operands) for op in ends)

    def _may_lead_to(self, op: Operation) -> Iterator[Operation]:
        targets = [region.blocks[0] for region in op.regions if region.blocks]
        firsts = [block.first for block in (*targets, *op.successors)]
        if op.defn is cf.assert_:
            firsts.append(op.next)
        elif op.next:
            yield op.next
        missed = [first for first in firsts if first and first not in self._ran]
        if missed and not (op in self._ran and self._always_goes_one_way(op)):
            yield from missed

    def _always_goes_one_way(self, op: Operation) -> bool:
        if op.defn is scf.for_ and op[scf.LOWER_BOUND] is op[scf.UPPER_BOUND]:
            return True
        if linalg.structured(op):
            return any(0 in type.shape for type in op.operand_types)
        if op.defn is scf.if_ and _repeats_an_outer_test(op):
            return True
        if op.successors and self._ends_empty_loop_test(op):
            return True
        return all(self._is_settled(value, op) for value in _deciding_operands(op))

    def _ends_empty_loop_test(self, branch: Operation) -> bool:
        """Whether it decides on a loop of branches that has run no trip, and has fixed bounds."""
        header, body = branch.block, branch.successors[0]
        if not (header and (test := loop_test(header))) or body.first in self._ran:
            return False
        entries = [
            one
            for one in self._branches_to[header]
            if not (one.block and self._dominance.dominates(body, one.block))
        ]
        if len(entries) != 1 or entries[0].defn is not cf.br or self._branches_to[body] != [branch]:
            return False
        bounds = entries[0].operands[0], test[arith.RHS]
        return bounds[0] is bounds[1] or all(self._is_settled(bound, branch) for bound in bounds)

    @cached_property
    def _branches_to(self) -> dict[Block, list[Operation]]:
        branches = defaultdict(list)
        for op in self._function.walk():
            for block in op.successors:
                branches[block].append(op)
        return branches

    def _is_settled(self, value: Value, at: Operation) -> bool:
        if isinstance(value.type, ShapedType) and at.defn in _STEERED_BY_SHAPES:
            return value.type.static
        if value in self._constants:
            return True
        numbers = self._shapes.numbers(value, at, before=True)
        return numbers is not None and all(isinstance(number, int) for number in numbers)

    @cached_property
    def _constants(self) -> set[Value]:
        """The values that are the same on every input."""
        constants: set[Value] = set()
        self._find_constants(self._function, constants)
        return constants

    def _find_constants(self, op: Operation, constants: set[Value]) -> None:
        """Adds the constants defined in the op. A value that a loop carries never counts as one."""
        incoming = defaultdict(set)
        for branch in (block.terminator for block in op.blocks if block.successors):
            for passed, arg in (pair for edge in flow_of(branch) for pair in edge.pairs):
                incoming[arg].add(passed)
        for block in op.blocks:
            for arg in block.args:
                if len(incoming[arg]) == 1 and incoming[arg] <= constants:
                    constants.add(arg)
            for inner in block.ops:
                self._find_constants(inner, constants)
        sources: Sequence[Value] = op.results
        if op.defn is scf.if_ and op[scf.CONDITION] in constants:
            ends = [block.terminator for block in op.blocks if block.terminator in self._ran]
            sources = ends[0].operands if ends else op.results
        elif op.defn.effects.pure and not op.regions:
            sources = [] if _ignores_its_operands(op) else op.operands
        if constants.issuperset(sources) and not op.defn.traits & traits.READS_LOOP:
            constants.update(op.results)


def _deciding_operands(op: Operation) -> Sequence[Value]:
    if op.defn is scf.while_:
        test = op.body.terminator[scf.CONDITION]
        return [op.operands[test.index] if test.argument_of is op.body else test]
    if op.defn is scf.for_:
        return op[scf.LOWER_BOUND], op[scf.UPPER_BOUND], op[scf.STEP]
    if op.name == "affine.for":
        return op.operands[: len(op.operands) - len(op.results)]
    return op.operands[:1] if op.successors else op.operands


def _repeats_an_outer_test(branch: Operation) -> bool:
    outer = branch.parent
    while outer and not (outer.defn is scf.if_ and outer.operands == branch.operands):
        outer = outer.parent
    return outer is not None


def _ignores_its_operands(op: Operation) -> bool:
    if op.defn.traits & traits.SHAPE_ONLY:
        return [type.static for type in op.operand_types] == [True]
    if op.defn is arith.cmpi:
        return arith.decide_comparison(op, ACTUAL, *op.operands) is not None
    if op.defn in _CANCELLING:
        return op[arith.LHS] is op[arith.RHS]
    scalars = filter(None, map(splat_of, op.operands)) if op.defn in _ABSORBING else ()
    return any(scalar.value == wrap(_ABSORBING[op.defn], scalar.type) for scalar in scalars)
