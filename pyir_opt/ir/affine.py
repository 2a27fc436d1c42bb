"""Affine expressions, maps and sets."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from pyir_opt.ir.interned import Interned
from pyir_opt.ir.spelling import Attribute, Show


class AffineExpr(Interned):
    """Built with Python's operators (`Dim(0) * 4 + 1`), which fold what is constant."""

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """The dimensions that it mentions, in increasing order."""
        return ()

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
    """`lhs kind rhs`, with constants folded and kept on the right."""
    commutes = kind in ("+", "*")
    if commutes and not isinstance(rhs, Constant) and isinstance(lhs, Constant):
        lhs, rhs = rhs, lhs
    if not isinstance(rhs, Constant) or (rhs.value < 1 and not commutes):
        return Binary(kind, lhs, rhs)
    if isinstance(lhs, Constant):
        folded = _OPERATORS[kind](lhs.value, rhs.value)
        return Constant(folded) if abs(folded) < 1 << 63 else Binary(kind, lhs, rhs)
    if (kind, rhs.value) in (("*", 0), ("mod", 1)):
        return Constant(0)
    if rhs.value == (0 if kind == "+" else 1):
        return lhs
    if commutes and isinstance(lhs, Binary) and lhs.kind == kind:
        gathered = combine(kind, lhs.rhs, rhs) if isinstance(lhs.rhs, Constant) else None
        if isinstance(gathered, Constant):
            return combine(kind, lhs.lhs, gathered)
    return Binary(kind, lhs, rhs)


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
