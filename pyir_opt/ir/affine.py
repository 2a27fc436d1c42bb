"""Affine expressions, maps and sets."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from pyir_opt.ir.interned import Interned
from pyir_opt.ir.spelling import Attribute, Show


class AffineExpr(Interned):
    """Built with Python's operators (`Dim(0) * 4 + 1`), which simplify as MLIR's do."""

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """The dimensions that it mentions, in increasing order."""
        return ()

    @cached_property
    def divisor(self) -> int:
        """A number that always divides it. That is 0 only for the constant 0."""
        return 1

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        """Evaluates it on integers, on arrays of them, or on other expressions."""
        raise NotImplementedError

    def substitute(
        self, dims: Sequence[AffineExpr], symbols: Sequence[AffineExpr] = ()
    ) -> AffineExpr:
        return _lift(self.evaluate(dims, symbols))

    def __add__(self, other: AffineExpr | int) -> AffineExpr:
        return combine("+", self, _lift(other))

    def __mul__(self, other: AffineExpr | int) -> AffineExpr:
        return combine("*", self, _lift(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> AffineExpr:
        return self * -1

    def __sub__(self, other: AffineExpr | int) -> AffineExpr:
        return self + -other

    def __floordiv__(self, other: AffineExpr | int) -> AffineExpr:
        return combine("floordiv", self, _lift(other))

    def __mod__(self, other: AffineExpr | int) -> AffineExpr:
        return combine("mod", self, _lift(other))

    @cached_property
    def is_affine(self) -> bool:
        """Whether MLIR can read it: no dimension is a divisor, or multiplies another."""
        return True


def _lift(term: AffineExpr | int) -> AffineExpr:
    return Constant(term) if isinstance(term, int) else term


class Dim(AffineExpr):
    position: int

    @cached_property
    def dims(self) -> tuple[int, ...]:
        return (self.position,)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        return dims[self.position]

    def __repr__(self) -> str:
        return f"d{self.position}"


class Symbol(AffineExpr):
    position: int

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        return symbols[self.position]

    def __repr__(self) -> str:
        return f"s{self.position}"


class Constant(AffineExpr):
    value: int

    @cached_property
    def divisor(self) -> int:
        return abs(self.value)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        return self.value

    def __repr__(self) -> str:
        return str(self.value)


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
}


class Binary(AffineExpr):
    """Made by `combine`. A difference is a sum whose right side is multiplied by -1."""

    kind: str
    lhs: AffineExpr
    rhs: AffineExpr

    @cached_property
    def dims(self) -> tuple[int, ...]:
        return tuple(sorted({*self.lhs.dims, *self.rhs.dims}))

    @cached_property
    def divisor(self) -> int:
        lhs, rhs = self.lhs.divisor, self.rhs.divisor
        if self.kind == "*":
            return lhs * rhs
        if self.kind in ("+", "mod"):
            return math.gcd(lhs, rhs) or 1
        is_exact = isinstance(self.rhs, Constant) and lhs and rhs and lhs % rhs == 0
        return lhs // rhs if is_exact else 1

    @cached_property
    def is_affine(self) -> bool:
        fits = self.kind == "+" or not self.rhs.dims or (self.kind == "*" and not self.lhs.dims)
        return fits and self.lhs.is_affine and self.rhs.is_affine

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        lhs, rhs = self.lhs.evaluate(dims, symbols), self.rhs.evaluate(dims, symbols)
        if isinstance(lhs, AffineExpr) or isinstance(rhs, AffineExpr):
            return combine(self.kind, _lift(lhs), _lift(rhs))
        return _OPERATORS[self.kind](lhs, rhs)

    def substitute(
        self, dims: Sequence[AffineExpr], symbols: Sequence[AffineExpr] = ()
    ) -> AffineExpr:
        # Unlike `evaluate`, this leaves `1 mod 0` as it is.
        lhs, rhs = self.lhs.substitute(dims, symbols), self.rhs.substitute(dims, symbols)
        return combine(self.kind, lhs, rhs)

    def __repr__(self) -> str:
        lhs, rhs = self.lhs, self.rhs
        if self.kind == "*" and rhs is Constant(-1):
            return f"-{_grouped(lhs)}"
        if self.kind != "+":
            return f"{_grouped(lhs)} {self.kind} {_grouped(rhs)}"
        factor = rhs.rhs if isinstance(rhs, Binary) and rhs.kind == "*" else rhs
        sign = "+"
        if isinstance(factor, Constant) and factor.value < 0:
            sign, rhs = "-", -rhs
        is_sum = isinstance(rhs, Binary) and rhs.kind == "+"
        return f"{lhs} {sign} {_grouped(rhs) if is_sum else rhs}"


def _grouped(expr: AffineExpr) -> str:
    return f"({expr})" if isinstance(expr, Binary) else repr(expr)


def combine(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    """`lhs kind rhs`, simplified as MLIR does while it reads: by a look at the two operands.

    As in MLIR, the arithmetic is taken not to overflow.
    """
    if isinstance(lhs, Constant) and isinstance(rhs, Constant):
        is_defined = kind in ("+", "*") or (rhs.value > 0 if kind == "mod" else rhs.value != 0)
        if is_defined and abs(folded := _OPERATORS[kind](lhs.value, rhs.value)) < 1 << 63:
            return Constant(folded)
        return Binary(kind, lhs, rhs)
    if kind not in ("+", "*"):
        return _simpler_division(kind, lhs, rhs) or Binary(kind, lhs, rhs)
    if _are_out_of_order(lhs, rhs):
        lhs, rhs = rhs, lhs
    if rhs is Constant(0 if kind == "+" else 1):
        return lhs
    if rhs is Constant(0):
        return rhs
    if kind == "+" and (simpler := _simpler_sum(lhs, rhs)):
        return simpler
    if isinstance(lhs, Binary) and lhs.kind == kind and isinstance(lhs.rhs, Constant):
        # (x + 1) + y -> (x + y) + 1, and (x + 1) + 2 -> x + 3. Products do the same.
        if not isinstance(rhs, Constant):
            return combine(kind, combine(kind, lhs.lhs, rhs), lhs.rhs)
        if isinstance(gathered := combine(kind, lhs.rhs, rhs), Constant):
            return combine(kind, lhs.lhs, gathered)
    return Binary(kind, lhs, rhs)


def _are_out_of_order(lhs: AffineExpr, rhs: AffineExpr) -> bool:
    """Dimensions come first, then symbols, then constants."""
    if isinstance(lhs, Dim | Symbol) and isinstance(rhs, Dim | Symbol) and type(lhs) is type(rhs):
        return lhs.position > rhs.position
    return isinstance(lhs, Constant) or bool(rhs.dims and not lhs.dims)


def _as_multiple(expr: AffineExpr) -> tuple[AffineExpr, int]:
    if isinstance(expr, Binary) and expr.kind == "*" and isinstance(expr.rhs, Constant):
        return expr.lhs, expr.rhs.value
    return expr, 1


def _simpler_sum(lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr | None:
    (x, a), (y, b) = _as_multiple(lhs), _as_multiple(rhs)
    if x is y and abs(a + b) < 1 << 63:  # x * a + x * b -> x * (a + b)
        return x * (a + b)
    # x - (x floordiv q) * q -> x mod q
    quotient = y.lhs if isinstance(y, Binary) and y.kind == "*" else y
    if isinstance(quotient, Binary) and quotient.kind == "floordiv" and quotient.lhs is lhs:
        q = quotient.rhs
        if not (isinstance(q, Constant) and q.value < 1) and rhs is -(quotient * q):
            return lhs % q
    return None


def _simpler_division(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr | None:
    if not isinstance(rhs, Constant) or (n := rhs.value) == 0 or (kind == "mod" and n < 0):
        return None
    if kind == "mod" and lhs.divisor % n == 0:
        return Constant(0)
    if n == 1:
        return lhs
    if not isinstance(lhs, Binary):
        return None
    x, y = lhs.lhs, lhs.rhs
    if isinstance(y, Constant) and y.value % n == 0:
        if lhs.kind == "*":  # (x * 8) floordiv 4 -> x * 2
            return x * (y.value // n)
        if lhs.kind == kind == "mod" and y.value > 0:  # (x mod 8) mod 4 -> x mod 4
            return x % n
    if lhs.kind == "+" and kind != "ceildiv" and 0 in (x.divisor % n, y.divisor % n):
        # (x * 8 + y) floordiv 4 -> x * 2 + y floordiv 4, and (x * 8 + y) mod 4 -> y mod 4
        return combine(kind, x, rhs) + combine(kind, y, rhs)
    return None


def _spell_inputs(dims: int, symbols: int) -> str:
    text = f"({', '.join(f'd{i}' for i in range(dims))})"
    return f"{text}[{', '.join(f's{i}' for i in range(symbols))}]" if symbols else text


class AffineMap(Attribute):
    dims: int
    results: tuple[AffineExpr, ...]
    symbols: int = 0

    @staticmethod
    def select(dims: int, positions: Iterable[int]) -> AffineMap:
        """The map whose results are the given dimensions."""
        return AffineMap(dims, tuple(map(Dim, positions)))

    @staticmethod
    def identity(dims: int) -> AffineMap:
        return AffineMap.select(dims, range(dims))

    @cached_property
    def positions(self) -> tuple[int | None, ...]:
        """For each result, the dimension that it is, or None if it is anything else."""
        return tuple(r.position if isinstance(r, Dim) else None for r in self.results)

    @cached_property
    def is_identity(self) -> bool:
        return self.positions == tuple(range(self.dims))

    @cached_property
    def is_projected_permutation(self) -> bool:
        """Every result is a different dimension."""
        return None not in self.positions and len(set(self.positions)) == len(self.results)

    @cached_property
    def is_permutation(self) -> bool:
        return self.is_projected_permutation and len(self.results) == self.dims

    @property
    def inputs(self) -> int:
        return self.dims + self.symbols

    def inverse(self) -> AffineMap:
        """Returns the inverse map. Every dimension must be one of the results."""
        return AffineMap.select(len(self.results), map(self.positions.index, range(self.dims)))

    def compose(self, inner: AffineMap) -> AffineMap:
        """`self` applied to the results of `inner`. `self` must have no symbols."""
        results = tuple(result.substitute(inner.results) for result in self.results)
        return AffineMap(inner.dims, results, inner.symbols)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> tuple[Any, ...]:
        return tuple(result.evaluate(dims, symbols) for result in self.results)

    def spell(self, show: Show) -> str:
        results = ", ".join(map(repr, self.results))
        return f"affine_map<{_spell_inputs(self.dims, self.symbols)} -> ({results})>"


class AffineSet(Attribute):
    dims: int
    constraints: tuple[tuple[AffineExpr, str], ...]
    """Each is an expression and how it compares with zero: `>=` or `==`."""
    symbols: int = 0

    @cached_property
    def map(self) -> AffineMap:
        """The map whose results are the expressions of the constraints."""
        return AffineMap(self.dims, tuple(expr for expr, _ in self.constraints), self.symbols)

    def spell(self, show: Show) -> str:
        constraints = ", ".join(f"{expr} {relation} 0" for expr, relation in self.constraints)
        return f"affine_set<{_spell_inputs(self.dims, self.symbols)} : ({constraints})>"
