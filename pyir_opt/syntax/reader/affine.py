"""Actions for affine maps and sets."""

from __future__ import annotations

from pyir_opt.ir import AffineMap, AffineSet, Attribute, require
from pyir_opt.ir.affine import AffineExpr, Constant, Dim, Symbol, combine
from pyir_opt.syntax.literals import read_integer
from pyir_opt.syntax.reader.base import BaseReader

Counts = tuple[int, int]
"""The number of dimensions and the number of symbols."""


class AffineReader(BaseReader):
    _inputs: dict[str, AffineExpr]
    """The dimensions and symbols of the current map or set, which precede its expressions."""

    def affine_inputs(self, dims: list[str] | None, symbols: list[str] | None = None) -> Counts:
        self._inputs = {}
        for kind, names in ((Dim, dims), (Symbol, symbols)):
            for position, name in enumerate(names or ()):
                require(name not in self._inputs, f"redefinition of identifier '{name}'")
                self._inputs[name] = kind(position)
        return len(dims or ()), len(symbols or ())

    def affine_input(self, name: str) -> AffineExpr:
        require(name in self._inputs, f"use of undeclared identifier '{name}'")
        return self._inputs[name]

    def affine_constant(self, token: str) -> AffineExpr:
        value = read_integer(token)
        require(value < 1 << 63, "constant too large for index")
        return Constant(value)

    def affine_negation(self, operand: AffineExpr) -> AffineExpr:
        return -operand

    def affine_binary(self, lhs: AffineExpr, kind: str, rhs: AffineExpr) -> AffineExpr:
        if kind == "-":
            return lhs - rhs
        if kind != "+" and rhs.dims:
            who = (
                "at least one of the multiply operands"
                if kind == "*"
                else f"right operand of {kind}"
            )
            fault = f"non-affine expression: {who} has to be either a constant or symbolic"
            require(kind == "*" and not lhs.dims, fault)
        return combine(kind, lhs, rhs)

    def constraint(
        self, lhs: AffineExpr, relation: str, _: str, rhs: AffineExpr
    ) -> tuple[AffineExpr, str]:
        return rhs - lhs if relation == "<" else lhs - rhs, "==" if relation == "=" else ">="

    def affine_map(self, counts: Counts, results: list[AffineExpr] | None) -> Attribute:
        return AffineMap(counts[0], tuple(results or ()), counts[1])

    def affine_set(
        self, counts: Counts, constraints: list[tuple[AffineExpr, str]] | None
    ) -> Attribute:
        return AffineSet(counts[0], tuple(constraints or [(Constant(0), "==")]), counts[1])
