"""Simplifies an affine expression as a whole, which `ir.affine.combine` does not.

The expression is flattened into a sum of terms, each with a coefficient, so that like terms meet. A
term is an input, or a product or division that cannot be taken apart. Divisions also use what is
known of the inputs: with `%i` a multiple of 32 and `0 <= %j < 32`, `(%i + %j) mod 32` is `%j`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyir_opt.ir import AffineExpr, Memo
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol, combine

Sum = dict[AffineExpr, int]
"""The coefficient of each term, which is never 0. The constant is the coefficient of `ONE`."""
ONE = Constant(1)


class Span(NamedTuple):
    """The values that an expression may take: the multiples of `divisor` from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf
    divisor: int = 1


class Simplifier:
    def __init__(self, inputs: Mapping[AffineExpr, Span]) -> None:
        self._inputs = inputs
        self.spans: Memo[AffineExpr, Span] = Memo(self._find_span)
        self.sums: Memo[AffineExpr, Sum] = Memo(self._flatten)

    def simplify(self, expr: AffineExpr) -> AffineExpr:
        try:
            return _expression(self.sums[expr])
        except OverflowError:
            return expr

    def _flatten(self, expr: AffineExpr) -> Sum:
        if isinstance(expr, Constant):
            return _sum([(ONE, expr.value)])
        if not isinstance(expr, Binary):
            return {expr: 1}
        x, y = self.sums[expr.lhs], self.sums[expr.rhs]
        if expr.kind == "+":
            return self._join_remainders(_sum([*x.items(), *y.items()]))
        a, b = _constant(x), _constant(y)
        if expr.kind == "*" and (a is not None or b is not None):
            return _scaled(x, b) if b is not None else _scaled(y, a or 0)
        if expr.kind == "*":
            return self._term("*", x, y)
        if b is None:
            return self._divide_by_symbols(expr.kind, x, y)
        if b <= 0:
            return self._term(expr.kind, x, y)
        return self._remainder(x, b) if expr.kind == "mod" else self._quotient(expr.kind, x, b)

    def _term(self, kind: str, x: Sum, y: Sum) -> Sum:
        """The operation as one term, unless `combine` makes something simpler of it."""
        lhs, rhs = _expression(x), _expression(y)
        expr = combine(kind, lhs, rhs)
        if isinstance(expr, Binary) and expr.kind == kind and {expr.lhs, expr.rhs} == {lhs, rhs}:
            return {expr: 1}
        return self.sums[expr]

    def _join_remainders(self, x: Sum) -> Sum:
        """(x floordiv n) * n + x mod n -> x"""
        for term, k in x.items():
            if isinstance(term, Binary) and term.kind == "mod":
                whole = self.sums[term.lhs // term.rhs * term.rhs]
                if whole and all(x.get(part) == k * c for part, c in whole.items()):
                    rest = [pair for pair in x.items() if pair[0] not in (term, *whole)]
                    return _sum([*rest, *_scaled(self.sums[term.lhs], k).items()])
        return x

    def _quotient(self, kind: str, x: Sum, n: int) -> Sum:
        low, high, _ = self.spans[combine(kind, _expression(x), Constant(n))]
        if low == high:
            return _sum([(ONE, int(low))])
        # (x * 2) floordiv 8 -> x floordiv 4
        common = math.gcd(n, *x.values())
        x, n = {term: k // common for term, k in x.items()}, n // common
        if kind == "ceildiv":
            return self._term(kind, x, {ONE: n})
        # (x + y) floordiv n -> x floordiv n, if some d divides x and n, and 0 <= y < d
        for d in sorted({math.gcd(n, self._divisor(term, k)) for term, k in x.items()} - {1}):
            small = {term: k for term, k in x.items() if self._divisor(term, k) % d}
            if small and self._is_below(small, d):
                return self._quotient(kind, {term: x[term] for term in x if term not in small}, n)
        return self._term(kind, x, {ONE: n})

    def _remainder(self, x: Sum, n: int) -> Sum:
        x = {term: k for term, k in x.items() if self._divisor(term, k) % n}
        return x if self._is_below(x, n) else self._term("mod", x, {ONE: n})

    def _divide_by_symbols(self, kind: str, x: Sum, y: Sum) -> Sum:
        q = _expression(y)
        quotients = {term: _exact_quotient(term, q) for term in x}
        if kind == "mod":
            # A multiple of q drops out, and so does a difference `z - z mod q`.
            x = {term: k for term, k in x.items() if not quotients[term]}
            unwrapped = (
                (part, k * c)
                for term, k in x.items()
                for part, c in self.sums[_without_mod(term, q)].items()
            )
            return self._term(kind, x, y) if _sum(unwrapped) else {}
        if all(quotients.values()):
            return _sum((exact, x[term]) for term, exact in quotients.items() if exact)
        return self._term(kind, x, y)

    def _divisor(self, term: AffineExpr, coefficient: int) -> int:
        return abs(coefficient) * self.spans[term].divisor

    def _is_below(self, x: Sum, n: int) -> bool:
        low, high, _ = self.spans[_expression(x)]
        return low >= 0 and high < n

    def _find_span(self, expr: AffineExpr) -> Span:
        if isinstance(expr, Constant):
            return Span(expr.value, expr.value, expr.divisor)
        if not isinstance(expr, Binary):
            return self._inputs.get(expr, Span())
        x, y = self.spans[expr.lhs], self.spans[expr.rhs]
        if expr.kind == "+":
            return Span(x.low + y.low, x.high + y.high, math.gcd(x.divisor, y.divisor))
        n = expr.rhs.value if isinstance(expr.rhs, Constant) else 0
        if expr.kind == "*" and n:
            low, high = sorted((x.low * n, x.high * n))
            return Span(low, high, x.divisor * abs(n))
        if n <= 0:
            return Span()
        if expr.kind == "mod":
            return Span(0, n - 1, math.gcd(x.divisor, n))
        sign = 1 if expr.kind == "floordiv" else -1
        low, high = (end if math.isinf(end) else sign * (sign * end // n) for end in x[:2])
        return Span(low, high)


def _sum(pairs: Iterable[tuple[AffineExpr, int]]) -> Sum:
    total: Sum = {}
    for term, coefficient in pairs:
        total[term] = total.get(term, 0) + coefficient
    if any(abs(coefficient) >= 1 << 63 for coefficient in total.values()):
        raise OverflowError
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def _scaled(x: Sum, factor: int) -> Sum:
    return _sum((term, coefficient * factor) for term, coefficient in x.items())


def _constant(x: Sum) -> int | None:
    return x.get(ONE, 0) if x.keys() <= {ONE} else None


def _exact_quotient(term: AffineExpr, q: AffineExpr) -> AffineExpr | None:
    if isinstance(term, Binary) and term.kind == "*" and q in (term.lhs, term.rhs):
        return term.lhs if term.rhs is q else term.rhs
    return ONE if term is q else None


def _without_mod(term: AffineExpr, q: AffineExpr) -> AffineExpr:
    return term.lhs if isinstance(term, Binary) and term.kind == "mod" and term.rhs is q else term


def _expression(x: Sum) -> AffineExpr:
    return sum((term * x[term] for term in sorted(x, key=_place)), Constant(0))


def _place(term: AffineExpr) -> tuple[int, ...]:
    """MLIR's order: dimensions, symbols, other terms, the constant. `d0 * s1` follows `d0`."""
    if isinstance(term, Dim | Symbol):
        return isinstance(term, Symbol), term.position
    if not isinstance(term, Binary):
        return (3,)
    is_simple = isinstance(term.lhs, Dim | Symbol) and isinstance(term.rhs, Symbol)
    return (*_place(term.lhs), *_place(term.rhs)) if is_simple else (2,)
