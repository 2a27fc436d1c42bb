"""Infers a symbolic size for each `?` extent of a function, and for the integers that give them.

It is one forward walk, with no fixed point. Each op's shape rule runs on symbols, and the
equalities that it states are added to the `Facts`. They hold from that op on, in the code that the
op dominates. An op's number rule likewise gives the integers in its result.

Ops with regions need no rule, since their flow says which values each block argument and each
result may get. It has an extent if all those values have it. Around a loop that is shown by
induction: the argument starts as a new unknown, which turns out to be the initial extent if the
body passes on either of the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import cast

from pyir_opt.analysis.shapes import arithmetic
from pyir_opt.analysis.shapes.arithmetic import (
    Atom,
    Size,
    Sizes,
    age_of,
    at_most,
    is_small,
    just,
    terms_of,
)
from pyir_opt.analysis.shapes.facts import Facts
from pyir_opt.dialects import arith
from pyir_opt.ir import I1, I64, INDEX, Block, Invalid, Operation, Region, Type, Value, traits
from pyir_opt.ir.dominance import walk_dominator_tree
from pyir_opt.ir.extents import Symbols, result_shapes, shape_rule
from pyir_opt.ir.flow import Edge, flow_of
from pyir_opt.ir.purity import checks_extents

_MOST_NUMBERS = 16


@cache
def holds_numbers(type: Type) -> bool:
    """Whether we track a value's elements: it is an `i1`, a 64-bit integer or a few of those."""
    return type.element in (INDEX, I64, I1) and type.static and (type.count or 0) <= _MOST_NUMBERS


class Shapes:
    """The sizes in one function. Two are provably equal if they are `==`, and they hash alike.

    Each answer holds where the op `at` runs: it draws on what that op and those before it imply,
    never on a later op or on code that may have been skipped. Compare only answers for one `at`.
    With `before`, what `at` itself implies is left out.

    What an op checks stays true while a pass edits the function, because an op whose check may
    fail is never dead. A rewrite that drops or replaces such an op must ask `may_fail` first.

    The function is walked once, at the first question that types do not answer. A pass may go on
    asking while it adds, replaces and erases ops, but not about an op that it has moved earlier.
    """

    def __init__(self, function: Operation) -> None:
        self.function = function

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.function)

    def extents(self, value: Value, at: Operation, *, before: bool = False) -> Sizes:
        """Returns a size for each axis, and so none for a scalar or an unranked tensor."""
        if None not in value.type.shape:
            return cast(Sizes, value.type.shape)
        self._inference.catch_up(value)
        return self._inference.extents_at(value, self._moment(at, before))

    def numbers(self, value: Value, at: Operation, *, before: bool = False) -> Sizes | None:
        """The elements of an index, of a 64-bit integer, or of a small tensor of either."""
        self._inference.catch_up(value)
        numbers = self._inference.numbers(value)
        return numbers and self._inference.facts.simplify_all(numbers, self._moment(at, before))

    def same_extents(self, a: Value, b: Value, at: Operation) -> bool:
        ranked = a.type.ranked and b.type.ranked
        return a is b or (ranked and self.extents(a, at) == self.extents(b, at))

    def may_fail(self, op: Operation) -> bool:
        """Whether the op has a run-time check that the code before it does not prove."""
        return checks_extents(op) and not self.extents_fit(op)

    def extents_fit(self, op: Operation) -> bool:
        """Whether the code before the op proves all that its shape rule states."""
        return self._inference.proves_checks(op)

    def unknown(self) -> Size:
        """An integer that is provably equal to no other."""
        return self._inference.unknown("?", from_extents=False)

    def _moment(self, at: Operation, before: bool) -> int:
        return self._inference.moment_after(self._inference.op_before(at) if before else at)


Sender = tuple[Operation, Value]
"""The op at the start of an edge, with a value that it passes along the edge."""
Senders = dict[Value, list[Sender]]
"""The senders of each block argument and result of an op."""


class Inference:
    def __init__(self, function: Operation) -> None:
        self.facts = Facts()
        self.age = 0
        """How many unknowns there are."""
        self._extents: dict[Value, Sizes] = {}
        self._numbers: dict[Value, Sizes] = {}
        self._simplified: dict[tuple[Value, int], Sizes] = {}
        self._function = function
        self._moments: dict[Operation, int] = {}
        """The moment just after each op has run."""
        self._revisiting: int | None = None
        """None during the walk. Afterwards, the moment of the op whose rule is running."""
        for region in function.regions:
            self.walk(region)
        self._revisiting = 0

    # What rules read.

    def extents(self, value: Value) -> Sizes:
        """Returns a size for each axis. A `?` that no rule has defined becomes a new unknown."""
        if value not in self._extents:
            self.define(value, value.type.shape)
        return self._extents[value]

    def numbers(self, value: Value) -> Sizes | None:
        """Returns the elements in row-major order, or None if we do not track them."""
        if not holds_numbers(value.type):
            return None
        if value not in self._numbers:
            self.define_numbers(value, [None] * (value.type.count or 0))
        return self.facts.simplify_all(self._numbers[value], self.moment)

    @property
    def moment(self) -> int:
        """The moment at which the current op's rule runs."""
        return self.facts.now if self._revisiting is None else self._revisiting

    def simplify(self, size: Size) -> Size:
        return self.facts.simplify(size, self.moment)

    def extents_at(self, value: Value, moment: int) -> Sizes:
        """Returns the value's extents, simplified by what is known at that moment."""
        key = value, moment
        if key not in self._simplified:
            self._simplified[key] = self.facts.simplify_all(self.extents(value), moment)
        return self._simplified[key]

    # What rules write. None stands for a size of which nothing is known.

    def define(self, value: Value, extents: Sequence[Size | None]) -> None:
        if len(extents) != value.type.rank:  # They are those of an unranked tensor.
            return
        known: list[Size] = []
        for axis, (static, size) in enumerate(zip(value.type.shape, extents, strict=True)):
            if static is None:
                if size is None or not is_small(size):
                    size = self.unknown(f"{value.name}.{axis}")
                known.append(size)
            else:
                if size is not None and size != static and is_small(size):
                    self.equate(size, static)
                known.append(static)
        self._extents[value] = tuple(known)

    def define_numbers(self, value: Value, numbers: Sequence[Size | None]) -> None:
        if not holds_numbers(value.type):
            return
        known: list[Size] = []
        for index, size in enumerate(numbers):
            if size is None or not is_small(size):
                name = value.name + f"[{index}]" * bool(value.type.rank)
                size = self.unknown(name, from_extents=False)
            known.append(size)
        self._numbers[value] = tuple(known)

    def unknown(self, name: str, *, from_extents: bool = True) -> Size:
        self.age += 1
        return just(Atom(self.age, name, from_extents))

    def equate(self, a: Size, b: Size) -> None:
        if a == b or not self.walking or self.facts.equate(a, b):
            return
        # `s = 4*floordiv(s, 4)` has no solution until the quotient is an unknown of its own.
        for monomial, _ in terms_of(self.simplify(a - b)):
            for atom in monomial:
                if atom.name == "floordiv" and at_most(0, just(atom)):
                    self.facts.substitute((atom,), self.unknown(str(atom).removeprefix("floor")))
                    self.facts.equate(a, b)
                    return

    def assume(self, condition: Value) -> None:
        """Learns what follows from an `i1` being true."""
        pending = [condition]
        while pending:
            condition = pending.pop()
            (truth,) = self.numbers(condition) or ()
            if isinstance(truth, int):  # This is nothing new, or else the code never runs.
                continue
            self.equate(truth, 1)
            if conjunction := condition.made_by(arith.andi):
                pending += conjunction.operands
            elif (test := condition.made_by(arith.cmpi)) and test[arith.CMPI_PREDICATE] == "eq":
                a, b = map(self.numbers, test.operands)
                if a and b:
                    self.equate(a[0], b[0])

    # The walk.

    def walk(self, region: Region) -> None:
        """What a block implies holds in the blocks that it dominates."""
        marks: list[int] = []
        for block, entering in walk_dominator_tree(region):
            if entering:
                marks.append(self.facts.mark())
                self.walk_block(block)
            else:
                self.facts.forget(marks.pop())

    def walk_block(self, block: Block) -> None:
        for arg in block.args:  # Their unknowns must be older than those of the block's ops.
            self.extents(arg)
            self.numbers(arg)
        for op in block.ops:
            self._visit(op)
            self._moments[op] = self.facts.now

    def _visit(self, op: Operation) -> None:
        defn = op.defn.plain
        if op.regions and self.walking and not defn.shapes:
            if defn.flow:
                self._follow_flow(op, flow_of(op))
            elif not defn.traits & (traits.UNKNOWN | traits.GRAPH):
                for region in op.regions:
                    self.walk(region)
        with suppress(Invalid):  # Such an op fails whenever it runs, so there is nothing to know.
            self._apply_rules(op)
        for result in op.results:
            self.extents(result)
            self.numbers(result)

    def _apply_rules(self, op: Operation) -> None:
        static = all(value.type.static for value in (*op.operands, *op.results))
        if not static and (shapes_of := shape_rule(op)):
            for result, shape in zip(op.results, shapes_of(op, _Symbols(op, self)), strict=True):
                self.define(result, shape)
        numbers_of = op.defn.plain.numbers
        if numbers_of and all(map(holds_numbers, op.result_types)):
            numbers = numbers_of(op, _Symbols(op, self))
            if numbers and len(numbers) == op.result.type.count:
                self.define_numbers(op.result, numbers)

    # Region flow.

    def _follow_flow(self, op: Operation, edges: Sequence[Edge]) -> None:
        age = self.age
        senders: Senders = {}
        incoming: dict[Block | Operation, list[Edge]] = {}
        for edge in edges:
            incoming.setdefault(edge.target, []).append(edge)
            for value, receiver in edge.pairs:
                senders.setdefault(receiver, []).append((edge.source, value))
        # In `tosa`, a ranked tensor and an unranked one may meet, and then no extent carries over.
        senders = {
            receiver: ways
            for receiver, ways in senders.items()
            if all(value.type.ranked == receiver.type.ranked for _, value in ways)
        }
        # A block that runs both first and last, as a group's body does, is never skipped.
        firsts = {edge.target for edge in edges if edge.source is op}
        lasts = {edge.source.block for edge in incoming.get(op, ())}
        certain = lasts.pop() if len(firsts) == 1 and firsts == lasts else None
        for region in op.regions:
            if len(region.blocks) != 1:
                self.walk(region)
                continue
            block, mark = region.blocks[0], self.facts.mark()
            match incoming.get(block):
                case [Edge(condition=Value() as condition)]:
                    self.assume(condition)
            self._receive(op, block.args, senders, certain)
            self.walk_block(block)
            if block is not certain:
                self.facts.forget(mark)
        self._receive(op, op.results, senders, certain)
        joins = {x: ways for x, ways in senders.items() if len(ways) > 1 and not x.type.static}
        self._join(op, joins, age)

    def _receive(
        self, op: Operation, receivers: Sequence[Value], senders: Senders, certain: Block | None
    ) -> None:
        """Defines each receiver that has a single sender, if the walk has passed that sender."""
        for receiver in receivers:
            match senders.get(receiver):
                case [(source, value)] if source is op or source in self._moments:
                    self.define(receiver, self.extents(value))
                    if source.block is certain:
                        self.define_numbers(receiver, self.numbers(value) or ())

    def _join(self, op: Operation, senders: Senders, age: int) -> None:
        """Finds the extents of the receivers that have several senders, after the regions."""
        sent = {way: list(self.extents(way[1])) for ways in senders.values() for way in ways}
        for arg in (arg for block in op.blocks for arg in block.args if arg in senders):
            initial, *again = sorted(senders[arg], key=lambda way: way[0] is not op)
            if initial[0] is op and all(source is not op for source, _ in again):
                self._keep_invariant(arg, sent[initial], [(way[0], sent[way]) for way in again])
        for result in filter(senders.__contains__, op.results):
            ways = senders[result]
            moments = [self._moments.get(source, self.facts.now) for source, _ in ways]
            axes = zip(*(sent[way] for way in ways), strict=True)
            self.define(result, [self._common(sizes, moments, age) for sizes in axes])

    def _keep_invariant(
        self, arg: Value, initial: list[Size], again: list[tuple[Operation, list[Size]]]
    ) -> None:
        """Where no iteration changes an extent, puts the initial one in its place."""
        simplify = self.facts.simplify
        for axis, (first, current) in enumerate(zip(initial, self.extents(arg), strict=True)):
            ends = [(shape[axis], self.moment_after(source)) for source, shape in again]
            if first != current and all(
                simplify(size, at) in (simplify(first, at), simplify(current, at))
                for size, at in ends
            ):
                self.facts.reveal(current, first)
                self._simplified.clear()
                for _, shape in again:
                    shape[axis] = first

    def _common(self, sizes: Sequence[Size], moments: list[int], age: int) -> Size | None:
        """Returns a size from before the op that each of these is equal to at its moment."""
        simplify = self.facts.simplify
        found = list(map(simplify, sizes, moments))
        for candidate in (*sizes[:2], *found[:2]):
            if age_of(candidate) <= age and [simplify(candidate, at) for at in moments] == found:
                return candidate
        return None

    # After the walk, a pass may ask about ops that it has made since.

    def moment_after(self, op: Operation | None) -> int:
        """An op that the walk did not see has the moment of what runs before it."""
        unseen: list[Operation] = []
        earlier = op
        while earlier and earlier not in self._moments:
            unseen.append(earlier)
            earlier = self.op_before(earlier)
        moment = self._moments[earlier] if earlier else 0
        self._moments.update(dict.fromkeys(unseen, moment))
        return moment

    def op_before(self, op: Operation) -> Operation | None:
        inner: Operation | None = op
        while inner and inner is not self._function:
            if inner.previous:
                return inner.previous
            inner = inner.parent
        return None

    def catch_up(self, value: Value) -> None:
        """Defines a value that the walk did not see, by its ops' rules. It adds no equality."""
        pending, entered = [value], set()
        while pending:
            op = pending[-1].op
            if op is None or pending[-1] in self._extents:
                pending.pop()
            elif op not in entered:
                entered.add(op)
                pending += op.operands
            else:
                self._revisiting = self.moment_after(op)
                self._visit(op)
                self.extents(pending.pop())
        self._revisiting = 0

    def proves_checks(self, op: Operation) -> bool:
        """Whether the code before the op shows that all the op's checks pass."""
        for value in op.operands:
            self.catch_up(value)
        self._revisiting = self.moment_after(self.op_before(op))
        prover = _Prover(op, self)
        try:
            result_shapes(op, prover)
        except Invalid:
            prover.proved = False
        self._revisiting = 0
        return prover.proved

    @property
    def walking(self) -> bool:
        return self._revisiting is None


class _Symbols(Symbols):
    """Runs one op's rules on symbols, and learns the equalities that they state."""

    total = staticmethod(arithmetic.total)
    minimum = staticmethod(arithmetic.minimum)
    maximum = staticmethod(arithmetic.maximum)
    stretched = staticmethod(arithmetic.stretch)
    is_less = staticmethod(arithmetic.is_less)
    floor_div = staticmethod(arithmetic.floor_div)
    exact_div = staticmethod(arithmetic.exact_div)
    is_small = staticmethod(arithmetic.is_small)

    def __init__(self, op: Operation, inference: Inference) -> None:
        self.op = op
        self.inference = inference

    def assume(self, condition: Value) -> None:
        self.inference.assume(condition)

    def new_extent(self) -> Size:
        return self.inference.unknown(self.op.result.name)

    def shape(self, value: Value) -> Sizes:
        return self.inference.extents_at(value, self.inference.moment)

    def numbers(self, value: Value) -> Sizes | None:
        return self.inference.numbers(value)

    def number(self, value: Value) -> Size:
        (only,) = self.numbers(value) or ()
        return only

    def on_equal(self, a: Size, b: Size) -> None:
        self.inference.equate(a, b)

    def on_if_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        less = arithmetic.is_less(a, b)
        if less is None:
            return self.inference.unknown(f"{self.op.results[0].name}.bound", from_extents=False)
        return then if less else otherwise


class _Prover(_Symbols):
    """Runs a shape rule without learning from it, and notes whether it states anything new."""

    proved = True

    def on_equal(self, a: Size, b: Size) -> None:
        self.proved &= self.inference.simplify(a) == self.inference.simplify(b)

    def on_at_least(self, a: Size, b: Size, what: str) -> None:
        self.proved &= at_most(b, a)
