"""Symbolic execution: runs a function on terms, and takes both sides of each branch.

A *path* is a condition on the arguments, and the term that each value has under it. A branch splits
a path, and paths merge where control joins. Loops are unrolled and calls are inlined. So a function
becomes the terms of its results, and two conditions: that it has undefined behaviour, and that it
fails an assert. A failed assert ends its path, so nothing after it can be undefined.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import z3

from pyir_opt.debug.proofs.scalars import Encoder
from pyir_opt.debug.proofs.terms import (
    FALSE,
    TRUE,
    NotModelled,
    Term,
    all_of,
    any_of,
    check_attributes,
    choose,
    decided,
    describe,
    is_shaped,
    known_integer,
    scalar,
)
from pyir_opt.dialects import cf, func, scf
from pyir_opt.ir import Block, Operation, Region, SymbolTables, Value
from pyir_opt.ir.dominance import reverse_postorder

MOST_TRIPS = 64
_MOST_OPS = 5000
"""The limit on the ops that one function runs, once its loops are unrolled."""
_MOST_NESTED_CALLS = 16

_ATTRIBUTES = {
    *("sym_name", "sym_visibility", "function_type", "callee", "no_inline", "msg", "unsignedCmp"),
    *("cases", "case_values", "case_operand_segments", "operandSegmentSizes", "branch_weights"),
}
"""Those of functions and of control flow that are read here, or that change no result."""


class Path(NamedTuple):
    condition: z3.BoolRef
    values: dict[Value, Term]
    passed: Sequence[Term] = ()
    """The operands of the terminator that it has come through."""

    def where(self, condition: z3.BoolRef) -> Path:
        """Splits off the part on which the condition holds."""
        return Path(all_of([self.condition, decided(condition)]), dict(self.values), self.passed)

    def passing(self, terms: Iterable[Term]) -> Path:
        return self._replace(passed=list(terms))


_NEVER = Path(FALSE, {})


def merge(paths: Iterable[Path]) -> Path:
    """Joins paths that exclude each other. Only a value that all of them have can be used later."""

    def join(a: Path, b: Path) -> Path:
        shared = (value for value in a.values if value in b.values)
        return Path(
            any_of([a.condition, b.condition]),
            {value: choose(a.condition, a.values[value], b.values[value]) for value in shared},
            [choose(a.condition, x, y) for x, y in zip(a.passed, b.passed, strict=True)],
        )

    return reduce(join, [path for path in paths if path.condition is not FALSE] or [_NEVER])


class Side:
    """What all the code of the source, or of the target, shares. `tensors` completes it."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.symbols = SymbolTables()
        self.ops_left = _MOST_OPS

    def compute(self, run: Execution, op: Operation, path: Path) -> Sequence[Term]:
        """The results of an op that is not control flow, on the operands that the path passes."""
        raise NotImplementedError


class Execution:
    """One run of a function, or of the body of an op at one of its points."""

    def __init__(self, side: Side, point: Sequence[z3.BitVecRef] | None = None) -> None:
        self.side = side
        self.point = point
        """In a body, the position along each of the op's loops."""
        self.undefined: list[z3.BoolRef] = []
        """The run has undefined behaviour if any of these holds."""
        self.failed: list[z3.BoolRef] = []
        """It fails an assert if any of these holds."""
        self._depth = 0

    def undefined_if(self, path: Path, condition: z3.BoolRef) -> None:
        self.undefined.append(all_of([path.condition, condition]))

    def defined(self, path: Path, term: Term) -> z3.BitVecRef:
        """Returns the bits of a value on which control depends, and which so must not be poison."""
        self.undefined_if(path, scalar(term).poison)
        return scalar(term).bits

    def function(self, function: Operation, path: Path) -> Path:
        check_attributes(function, _ATTRIBUTES)
        self._depth += 1
        if self._depth > _MOST_NESTED_CALLS:
            raise NotModelled(f"its calls nest more than {_MOST_NESTED_CALLS} deep")
        returned = self.region(function.regions[0], path._replace(values={}))
        self._depth -= 1
        return returned._replace(values=path.values)

    def region(self, region: Region, path: Path) -> Path:
        """Runs each block once all the paths that lead to it have arrived, except along a loop."""
        if not region.blocks:
            return path
        order = {block: rank for rank, block in enumerate(reverse_postorder(region))}
        waiting, visits, exits = {region.blocks[0]: [path]}, dict.fromkeys(order, 0), []
        while waiting:
            block = min(waiting, key=order.__getitem__)
            path, end = self._block(block, merge(waiting.pop(block))), block.terminator
            if path.condition is FALSE:
                continue
            visits[block] += 1
            if visits[block] > MOST_TRIPS + 1:
                raise _too_many_trips(end)
            if not block.successors:
                exits.append(path)
            for successor, taken in self._edges(end, path):
                waiting.setdefault(successor, []).append(taken)
        return merge(exits)

    def _block(self, block: Block, path: Path) -> Path:
        if path.condition is FALSE:
            return path
        path.values.update(zip(block.args, path.passed, strict=True))
        for op in block.ops:
            self.side.ops_left -= 1
            if self.side.ops_left < 0:
                raise NotModelled(f"it runs more than {_MOST_OPS:,} ops")
            path = self._op(op, path.passing(path.values[value] for value in op.operands))
            if path.condition is FALSE:
                break
            if op is not block.last:
                path.values.update(zip(op.results, path.passed, strict=True))
        return path

    def _op(self, op: Operation, path: Path) -> Path:
        """Takes the path with the op's operands, and returns it with the op's results."""
        for type in op.result_types:
            is_shaped(type)
        if op.name in _CONTROL:
            check_attributes(op, _ATTRIBUTES)
            return _CONTROL[op.name](self, op, path)
        return path.passing(self.side.compute(self, op, path))

    def _edges(self, branch: Operation, path: Path) -> Iterable[tuple[Block, Path]]:
        if not branch.successors:
            return []
        if branch.defn is cf.br:
            return [(branch.successors[0], path)]
        cases = {0: 1} if branch.defn is cf.cond_br else cf.switch_cases(branch)
        operands = cf.successor_operands(branch)
        return [
            (branch.successors[number], taken.passing(path.values[x] for x in operands[number]))
            for number, taken in self.split(path, cases)
        ]

    def split(self, path: Path, cases: dict[int, int]) -> list[tuple[int, Path]]:
        """Splits on the first operand. `cases` numbers the way for some values; the rest take 0."""
        selector = self.defined(path, path.passed[0])
        ways = [(way, path.where(selector == case)) for case, way in cases.items()]
        default = path.where(all_of(selector != case for case in cases))
        return [(way, one) for way, one in [(0, default), *ways] if one.condition is not FALSE]


def _too_many_trips(op: Operation) -> NotModelled:
    return NotModelled(f"the loop of {describe(op)} may have more than {MOST_TRIPS} trips")


def _choose_region(run: Execution, op: Operation, path: Path) -> Path:
    numbers = [0] if op.defn is scf.if_ else op[scf.CASES]
    ways = run.split(path, {case: way for way, case in enumerate(numbers, 1)})
    return merge(run.region(op.regions[way], taken.passing([])) for way, taken in ways)


def _for(run: Execution, op: Operation, path: Path) -> Path:
    lower, upper, step = (scalar(term).bits for term in path.passed[:3])
    enters = decided(z3.ULT(lower, upper) if op[scf.UNSIGNED] else lower < upper)
    length = 0 if enters is FALSE else known_integer(upper - lower)
    stride = known_integer(step) or 0
    is_positive = stride and (op[scf.UNSIGNED] or stride < 1 << step.size() - 1)
    if length is None or not is_positive or length > stride * MOST_TRIPS:
        return path.passing(run.side.compute(run, op, path))  # It is summarized instead.
    for bound in path.passed[:3]:
        run.defined(path, bound)
    first, path = scalar(path.passed[0]), path.passing(path.passed[3:])
    inside = path.where(enters)
    for offset in range(0, length, stride):
        counter = first._replace(bits=lower + offset, poison=FALSE)
        inside = run.region(op.regions[0], inside.passing([counter, *inside.passed]))
    return merge([inside, path.where(z3.Not(enters))])


def _while(run: Execution, op: Operation, path: Path) -> Path:
    before, after = op.regions
    exits: list[Path] = []
    for _ in range(MOST_TRIPS + 1):
        if (path := run.region(before, path)).condition is FALSE:
            return merge(exits)
        goes_on, path = run.defined(path, path.passed[0]) == 1, path.passing(path.passed[1:])
        exits.append(path.where(z3.Not(goes_on)))
        if (path := run.region(after, path.where(goes_on))).condition is FALSE:
            return merge(exits)
    raise _too_many_trips(op)


def _assert(run: Execution, op: Operation, path: Path) -> Path:
    holds = decided(run.defined(path, path.passed[0]) == 1)
    if holds is not TRUE:
        run.failed.append(all_of([path.condition, z3.Not(holds)]))
    return Path(all_of([path.condition, holds]), path.values)


def _unreachable(run: Execution, op: Operation, path: Path) -> Path:
    run.undefined_if(path, TRUE)
    return _NEVER


def _call(run: Execution, op: Operation, path: Path) -> Path:
    callee = run.side.symbols.lookup(op[func.CALLEE], op)
    if not (callee and callee.blocks):
        raise NotModelled(f"{describe(op)} calls a function that has no body")
    return run.function(callee, path)


def _pass_on(run: Execution, op: Operation, path: Path) -> Path:
    return path


_CONTROL: dict[str, Callable[[Execution, Operation, Path], Path]] = {
    "scf.if": _choose_region,
    "scf.index_switch": _choose_region,
    "scf.execute_region": lambda run, op, path: run.region(op.regions[0], path),
    "scf.for": _for,
    "scf.while": _while,
    "cf.assert": _assert,
    "ub.unreachable": _unreachable,
    "func.call": _call,
    **dict.fromkeys(["cf.br", "cf.cond_br", "cf.switch", "func.return", "scf.condition"], _pass_on),
    **dict.fromkeys(["scf.yield", "linalg.yield", "tensor.yield"], _pass_on),
}
