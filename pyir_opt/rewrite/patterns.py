"""Patterns: expressions that match a tree of ops.

    x, c = Capture("x"), ConstantCapture("c")
    erf = op_pattern("math.erf")
    match = (x * (erf(x / c) + 1)).match(op)

The operands of a commutative op match in either order, and a capture that occurs twice must find
the same value twice. Each pattern yields every way in which it extends a partial match, so a choice
that fails later is simply followed by the next one.

A pattern sees the IR through a `View`. The plain one follows operands to the ops that define them.
The one in `transforms.matching` also follows an element into the linalg op that computes it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, overload

from pyir_opt.dialects.folds import ACTUAL, Number
from pyir_opt.ir import AffineMap, FloatAttr, OpDef, Operation, Value, number_attr, traits

_SUMS, _PRODUCTS = ("arith.addf", "arith.addi"), ("arith.mulf", "arith.muli")
_DIFFERENCES = ("arith.subf", "arith.subi")

_MOST_REGROUPED = 5
"""Five terms can be grouped in 105 ways, and six in 945."""


class Term(NamedTuple):
    """What a pattern is matched against: a value, or with `indices` just one element of it."""

    value: Value
    indices: AffineMap | None = None


class View:
    """The three questions that patterns ask of the IR."""

    def definition(self, term: Term) -> tuple[Operation, Sequence[Term]] | None:
        """The op that computes the term, with its operands."""
        op = term.value.op
        return (op, [Term(value) for value in op.operands]) if op else None

    def number(self, term: Term) -> Number | None:
        """The number that the term is, or that it has in every element."""
        return ACTUAL.splat(term.value)

    def unify(self, a: Term, b: Term) -> Term | None:
        """One of the two terms, if they are provably equal."""
        return a if a == b else None


PLAIN = View()


class Match:
    """What a pattern has found. `match[capture]` gives a value or a number."""

    def __init__(self, ops: Sequence[Operation], bound: Mapping[str, Term | Number]) -> None:
        self.ops = ops
        """The ops that the pattern's own ops matched, from the outermost on."""
        self.bound = bound

    @property
    def op(self) -> Operation:
        """The op whose result is the whole expression."""
        return self.ops[0]

    @property
    def captures(self) -> dict[str, Value | float]:
        return {name: found.value for name, found in self.bound.items()}

    @overload
    def __getitem__(self, capture: Capture) -> Value: ...
    @overload
    def __getitem__(self, capture: ConstantCapture) -> float: ...
    def __getitem__(self, capture: Capture | ConstantCapture) -> Value | float:
        if not isinstance(capture, Capture | ConstantCapture):
            raise TypeError(f"a match is indexed by a capture itself, not by {capture!r}")
        return self.bound[capture.name].value

    def binding(self, name: str, found: Term | Number) -> Match:
        return Match(self.ops, {**self.bound, name: found})


class Pattern:
    """`+`, `-` and `*` match the `arith` ops on floats and on integers, and `/` is `divf`."""

    captures: Mapping[str, type[Pattern]] = {}
    """The name and the kind of each capture in it."""
    roots: Sequence[str] = ()
    """The ops that it may start from. There are none if it may match a value that has no op."""
    op_names: Sequence[str] = ()
    """All the ops that it mentions."""

    def extend(self, match: Match, term: Term, view: View) -> Iterator[Match]:
        """Yields each way to match the term that agrees with what has been matched so far."""
        raise NotImplementedError

    def matches(self, term: Term, view: View = PLAIN) -> Iterator[Match]:
        return self.extend(Match((), {}), term, view)

    def match(self, op: Operation) -> Match | None:
        """Matches the op, and the ops that define its operands. It looks into no region."""
        if not isinstance(op, Operation):
            raise TypeError(f"a pattern is matched against an op, not {op!r}")
        return next(self.matches(Term(op.result)), None) if len(op.results) == 1 else None

    def in_any_grouping(self) -> Pattern:
        """A pattern in which `(a * b) * c` also matches `a * (b * c)`, and likewise for sums."""
        return self

    def __add__(self, other: Pattern | float) -> Pattern:
        return _Op(_SUMS, [self, other])

    def __mul__(self, other: Pattern | float) -> Pattern:
        return _Op(_PRODUCTS, [self, other])

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Pattern | float) -> Pattern:
        return _Op(_DIFFERENCES, [self, other])

    def __rsub__(self, other: float) -> Pattern:
        return _Op(_DIFFERENCES, [other, self])

    def __truediv__(self, other: Pattern | float) -> Pattern:
        return _Op(["arith.divf"], [self, other])

    def __rtruediv__(self, other: float) -> Pattern:
        return _Op(["arith.divf"], [other, self])

    def __neg__(self) -> Pattern:
        return _Op(["arith.negf"], [self])


class Capture(Pattern):
    """Matches any value."""

    def __init__(self, name: str) -> None:
        self.name, self.captures = name, {name: Capture}

    def extend(self, match: Match, term: Term, view: View) -> Iterator[Match]:
        earlier = match.bound.get(self.name)
        if found := view.unify(earlier, term) if isinstance(earlier, Term) else term:
            yield match.binding(self.name, found)


class ConstantCapture(Pattern):
    """Matches a constant that has the same number in every element."""

    def __init__(self, name: str) -> None:
        self.name, self.captures = name, {name: ConstantCapture}

    def extend(self, match: Match, term: Term, view: View) -> Iterator[Match]:
        if (number := view.number(term)) and match.bound.get(self.name, number) is number:
            yield match.binding(self.name, number)


class _Literal(Pattern):
    """Matches a number, as a constant of the term's type would hold it. -0.0 is not 0.0."""

    def __init__(self, number: float) -> None:
        self.number = number

    def extend(self, match: Match, term: Term, view: View) -> Iterator[Match]:
        found = view.number(term)
        if found and self._fits(found) and found is number_attr(self.number, found.type):
            yield match

    def _fits(self, found: Number) -> bool:
        """Rounding is allowed, but 1e-9 is not an `f16` zero, and 0.5 or 256 not an `i8` zero."""
        if isinstance(found, FloatAttr):
            precision = 0.5 ** (found.type.format.fraction_bits + 1)
            return math.isclose(found.value, self.number, rel_tol=precision)
        count = 1 << (found.type.bitwidth or 0)
        return self.number % 1 == 0 and -count <= 2 * self.number < 2 * count


class _Op(Pattern):
    def __init__(
        self,
        names: Sequence[str],
        operands: Sequence[Pattern | float],
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.roots, self.operands, self.attrs = names, list(map(_as_pattern, operands)), attrs or {}
        self.op_names = [*names, *(name for one in self.operands for name in one.op_names)]
        self.captures = _captures_of(self.operands)

    def extend(self, match: Match, term: Term, view: View) -> Iterator[Match]:
        if not (definition := view.definition(term)):
            return
        op, terms = definition
        defn = op.defn.plain
        if defn.name not in self.roots or len(terms) != len(self.operands) or len(op.results) > 1:
            return
        if any(op[defn.keys[name]] != value for name, value in self.attrs.items()):
            return
        match = Match((*match.ops, op), match.bound)
        yield from _extend_all(match, self.operands, terms, view)
        if defn.traits & traits.COMMUTATIVE:
            yield from _extend_all(match, self.operands, terms[::-1], view)

    def in_any_grouping(self) -> Pattern:
        if self.roots not in (_SUMS, _PRODUCTS):
            return _Op(self.roots, [one.in_any_grouping() for one in self.operands], self.attrs)
        terms = [one.in_any_grouping() for one in self._chained()]
        if len(terms) > _MOST_REGROUPED:
            raise ValueError(f"at most {_MOST_REGROUPED} terms or factors can be regrouped")
        return OneOf(*_groupings(self.roots, terms))

    def _chained(self) -> Iterator[Pattern]:
        """The `a`, `b` and `c` of `(a * b) * c`."""
        for one in self.operands:
            yield from one._chained() if isinstance(one, _Op) and one.roots == self.roots else [one]


class OneOf(Pattern):
    """Matches what any of its alternatives does. They must all have the same captures."""

    def __init__(self, *alternatives: Pattern | float) -> None:
        self.alternatives = list(map(_as_pattern, alternatives))
        self.captures = _captures_of(self.alternatives)
        for one in self.alternatives:
            if missing := [name for name in self.captures if name not in one.captures]:
                raise ValueError(f"only some of the alternatives capture '{missing[0]}'")
        self.op_names = list(dict.fromkeys(n for one in self.alternatives for n in one.op_names))
        if all(one.roots for one in self.alternatives):
            self.roots = list(dict.fromkeys(n for one in self.alternatives for n in one.roots))

    def extend(self, match: Match, term: Term, view: View) -> Iterator[Match]:
        for alternative in self.alternatives:
            yield from alternative.extend(match, term, view)

    def in_any_grouping(self) -> Pattern:
        return OneOf(*[one.in_any_grouping() for one in self.alternatives])


def op_pattern(*defns: OpDef, **attrs: Any) -> Callable[..., Pattern]:
    """Returns a function from the patterns of operands to the pattern of any of these ops.

    Only the attributes that are given must match, as in `predicate="olt"`.
    """
    return lambda *operands: _Op([defn.name for defn in defns], operands, attrs)


def _as_pattern(part: Pattern | float) -> Pattern:
    if isinstance(part, Pattern):
        return part
    if not isinstance(part, int | float):
        raise TypeError(f"a pattern is made of captures, numbers and other patterns, not {part!r}")
    return _Literal(part)


def _captures_of(parts: Sequence[Pattern]) -> dict[str, type[Pattern]]:
    kinds: dict[str, type[Pattern]] = {}
    for name, kind in (item for part in parts for item in part.captures.items()):
        if kinds.setdefault(name, kind) is not kind:
            raise ValueError(f"'{name}' is the name of both a Capture and a ConstantCapture")
    return kinds


def _extend_all(
    match: Match, patterns: Sequence[Pattern], terms: Sequence[Term], view: View
) -> Iterator[Match]:
    if not patterns:
        yield match
        return
    for longer in patterns[0].extend(match, terms[0], view):
        yield from _extend_all(longer, patterns[1:], terms[1:], view)


def _groupings(names: Sequence[str], terms: Sequence[Pattern]) -> list[Pattern]:
    """Every tree of a commutative op over the terms. The first term is always on the left."""
    if len(terms) == 1:
        return [terms[0]]
    trees: list[Pattern] = []
    for size in range(1, len(terms)):
        for chosen in combinations(range(1, len(terms)), size):
            left = _groupings(names, [one for i, one in enumerate(terms) if i not in chosen])
            right = _groupings(names, [terms[i] for i in chosen])
            trees.append(_Op(names, [OneOf(*left), OneOf(*right)]))
    return trees
