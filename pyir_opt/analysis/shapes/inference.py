"""One walk over a function, in which each op's rule says what it knows of its results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from pyir_opt.analysis.shapes.arithmetic import at_most
from pyir_opt.analysis.shapes.facts import Facts
from pyir_opt.analysis.shapes.polynomials import Atom, Size, Sizes, is_modest, just, terms_of
from pyir_opt.ir import (
    I1,
    I64,
    INDEX,
    Block,
    Interface,
    OpDef,
    Operation,
    Region,
    Type,
    Value,
    traits,
    written_operands,
)
from pyir_opt.ir.dominance import walk_dominator_tree

Rule = Callable[[Operation, "Inference"], None]

SHAPE_RULE: Interface[Rule] = Interface()
"""Tells the inference the op's extents and numbers, and the equalities that hold once it has run.

The rule of an op with regions also walks those that are worth it.
"""

PROVES_CHECKS: Interface[Callable[[Operation, Inference], bool]] = Interface()
"""For an op that checks extents: whether what is known already shows that all its checks pass."""

_RULED_DIALECTS = ("affine", "arith", "cf", "linalg", "nn", "scf", "tensor")
_MOST_NUMBERS = 16


@cache
def _load_rules(defn: OpDef) -> None:
    if (dialect := defn.name.partition(".")[0]) in _RULED_DIALECTS:
        import_module(f"{__package__}.rules.{dialect}")


@cache
def holds_numbers(type: Type) -> bool:
    """Whether we follow the elements: of a flag, a 64-bit integer, or a shape made of those."""
    return type.element in (INDEX, I64, I1) and type.static and (type.count or 0) <= _MOST_NUMBERS


class Inference:
    def __init__(self, function: Operation) -> None:
        self.facts = Facts()
        self.age = 0
        """How many unknowns there are."""
        self._extents: dict[Value, Sizes] = {}
        self._numbers: dict[Value, Sizes] = {}
        self._function = function
        self._moments: dict[Operation, int] = {}
        """Just after each op has run."""
        self._revisiting: int | None = None
        """After the walk, the moment of the op that is being caught up with."""
        for region in function.regions:
            self.walk(region)
        self._revisiting = 0

    # What rules read.

    def extents(self, value: Value) -> Sizes:
        """Empty for a scalar, and for an unranked tensor."""
        if value not in self._extents:
            self.define(value, value.type.shape)
        return self._extents[value]

    def numbers(self, value: Value) -> Sizes | None:
        """The elements in row-major order, if it is a value whose elements we follow."""
        if not holds_numbers(value.type):
            return None
        if value not in self._numbers:
            self.define_numbers(value, [None] * (value.type.count or 0))
        return tuple(map(self.simplify, self._numbers[value]))

    def number(self, item: Value | int) -> Size:
        """Of an index, a 64-bit integer or a flag."""
        if isinstance(item, int):
            return item
        (only,) = self.numbers(item) or ()
        return only

    def simplify(self, size: Size) -> Size:
        moment = self.facts.now if self._revisiting is None else self._revisiting
        return self.facts.simplify(size, moment)

    # What rules write. None stands for a size of which nothing is known.

    def define(self, value: Value, extents: Sequence[Size | None]) -> None:
        known: list[Size] = []
        for axis, (static, size) in enumerate(zip(value.type.shape, extents, strict=False)):
            if size is None or not is_modest(size):
                size = self.unknown(f"{value.name}.{axis}") if static is None else static
            if static is not None:
                self.equate(size, static)
            known.append(size if static is None else static)
        if len(known) == value.type.rank:
            self._extents[value] = tuple(known)

    def define_numbers(self, value: Value, numbers: Sequence[Size | None]) -> None:
        if not holds_numbers(value.type):
            return
        known: list[Size] = []
        for index, size in enumerate(numbers):
            if size is None or not is_modest(size):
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

    def meet(self, sizes: Iterable[Size]) -> Size | None:
        """The size that all of these must be."""
        first = None
        for size in sizes:
            first = size if first is None else first
            self.equate(first, size)
        return first

    # The walk.

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: what is learnt there does not hold afterwards."""
        mark = self.facts.mark()
        yield
        self.facts.forget(mark)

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
        for arg in block.args:  # now, so that they are older than what is made of them
            self.extents(arg)
            self.numbers(arg)
        for op in block.ops:
            self._apply_rule(op)
            self._moments[op] = self.facts.now

    def _apply_rule(self, op: Operation) -> None:
        _load_rules(op.defn)
        (SHAPE_RULE.of(op) or by_traits)(op, self)
        for result in op.results:
            self.extents(result)
            self.numbers(result)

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
        """Apply the rules that lead to a value which the walk did not see, and learn nothing."""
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
                if not op.regions or op.defn.effects.written:  # no region is walked now
                    self._apply_rule(op)
                self.extents(pending.pop())
        self._revisiting = 0

    def proves_checks(self, op: Operation) -> bool:
        """Only what ran before the op counts, since no check can vouch for itself."""
        for value in op.operands:
            self.catch_up(value)
        _load_rules(op.defn)
        prove = PROVES_CHECKS.of(op)
        self._revisiting = self.moment_after(self.op_before(op))
        proved = prove is not None and prove(op, self)
        self._revisiting = 0
        return proved

    @property
    def walking(self) -> bool:
        return self._revisiting is None


def by_traits(op: Operation, sizes: Inference) -> None:
    """The rule of an op that has none of its own."""
    own = op.defn.traits
    if own & traits.ELEMENTWISE:
        shapes = [sizes.extents(value) for value in op.operands if value.type.rank]
        common = [sizes.meet(column) for column in zip(*shapes, strict=False)]
        for result in op.results:
            sizes.define(result, common)
    else:
        for result, position in zip(op.results, written_operands(op), strict=False):
            sizes.define(result, sizes.extents(op.operands[position]))
    if sizes.walking and not own & (traits.UNKNOWN | traits.GRAPH):
        for region in op.regions:
            sizes.walk(region)
