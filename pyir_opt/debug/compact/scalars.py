"""Writes the body of a linalg op as expressions.

An op gets an operator only if that means what it does in C: `<` is a signed or an ordered
comparison, and `/` divides floats. Any other op is a call under its own name, as in `divui(a, b)`.
Parentheses keep the order of evaluation, since floats do not associate.

An op whose result is used more than once gets a line of its own, `where t1 = ...`, and so does a
long operand. The text therefore grows only linearly with the body.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyir_opt.dialects import arith, cf
from pyir_opt.ir import (
    I1,
    NO_EFFECT,
    DialectAttr,
    DictAttr,
    FloatAttr,
    IntAttr,
    Operation,
    Value,
    constant_of,
    effect_of,
    quote,
)
from pyir_opt.syntax import Printer

COMPARISON, BITWISE, SUM, PRODUCT, SIGN, ATOM = range(6)
"""How tightly the outermost operator of an expression binds."""

_OPERATORS = {
    "arith.addf": ("+", SUM),
    "arith.addi": ("+", SUM),
    "arith.subf": ("-", SUM),
    "arith.subi": ("-", SUM),
    "arith.mulf": ("*", PRODUCT),
    "arith.muli": ("*", PRODUCT),
    "arith.divf": ("/", PRODUCT),
    "arith.andi": ("&", BITWISE),
    "arith.ori": ("|", BITWISE),
    "arith.xori": ("^", BITWISE),
}
_COMPARISONS = {
    "arith.cmpi": {"eq": "==", "ne": "!=", "slt": "<", "sle": "<=", "sgt": ">", "sge": ">="},
    "arith.cmpf": {"oeq": "==", "une": "!=", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">="},
}
EXTREMA = {
    "arith.maximumf": "max",
    "arith.minimumf": "min",
    "arith.maxsi": "max",
    "arith.minsi": "min",
}
_CAST_NAMES = "extf truncf extsi trunci sitofp fptosi index_cast"
_CONVERSIONS = {f"arith.{name}" for name in _CAST_NAMES.split()}
"""These keep a signed number's value as far as they can, and are written as `f32(x)`."""

_LONGEST = 80
"""An expression of this length still leaves room on its line for a result and its type."""


class Expression(NamedTuple):
    text: str
    binding: int = ATOM
    is_literal: bool = False

    def at_least(self, binding: int) -> str:
        """The text as an operand that must bind this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


def is_plain(op: Operation) -> bool:
    """Whether a symbol says all about the op: it has no flags, and takes no `true` for -1."""
    if _settings(op).entries:
        return False
    types = op.operand_types
    if op.name in _CONVERSIONS:
        types = (*types, *op.result_types)
    elif op.name not in EXTREMA and op.defn is not arith.cmpi:
        return True
    return all(type.element is not I1 for type in types)


class Body:
    """Translates ops in the order in which they run."""

    def __init__(self, printer: Printer, given: Mapping[Value, Expression]) -> None:
        self.printer = printer
        self.expressions = dict(given)
        self.statements: list[str] = []
        """The lines that define local names or check something."""
        self.locals = 0

    def expression(self, value: Value) -> Expression:
        """Of a value that is translated already, or comes from outside the body."""
        return self.expressions.get(value) or scalar(value)

    def translate(self, op: Operation) -> None:
        if op.results and (op.results[0] in self.expressions or literal_of(op.results[0])):
            return
        expression = self._apply(op)
        while len(expression.text) > _LONGEST and self._name_longest_operand(op):
            expression = self._apply(op)
        uses = [sum(result.users.values()) for result in op.results]
        if uses == [1] and effect_of(op) == NO_EFFECT:
            self.expressions[op.result] = expression
        elif op.results:
            self._define(op.results, expression)
        else:
            self.statements.append(expression.text)

    def _define(self, values: Sequence[Value], expression: Expression) -> None:
        names = [f"t{number}" for number in range(self.locals + 1, self.locals + 1 + len(values))]
        self.locals += len(values)
        self.expressions.update(zip(values, map(Expression, names), strict=True))
        self.statements.append(f"where {', '.join(names)} = {expression.text}")

    def _name_longest_operand(self, op: Operation) -> bool:
        """Returns False if no operand is long enough to be worth a line."""
        lengths = {value: len(self.expression(value).text) for value in op.operands}
        longest = max(lengths, key=lengths.__getitem__, default=None)
        if longest is None or lengths[longest] <= _LONGEST // 2:
            return False
        self._define([longest], self.expression(longest))
        return True

    def _apply(self, op: Operation) -> Expression:
        operands = self._operands(op)
        if op.defn is cf.assert_ and len(op.attrs.entries) == 1:
            return Expression(f"assert {operands[0].text}, {quote(op[cf.MESSAGE])}")
        if is_plain(op) and (expression := self._with_symbol(op, operands)):
            return expression
        return call(self._callee(op), *operands)

    def _operands(self, op: Operation) -> list[Expression]:
        """A literal is given its type, unless another operand shows what that is."""
        operands = [self.expression(value) for value in op.operands]
        pairs = list(zip(op.operands, operands, strict=True))
        evident = {I1, *(value.type for value, one in pairs if not one.is_literal)}
        for position, (value, operand) in enumerate(pairs):
            if value.type not in evident and op.name != "tensor.extract":
                evident.add(value.type)
                operands[position] = call(self.printer.show(value.type), operand)
        return operands

    def _with_symbol(self, op: Operation, operands: list[Expression]) -> Expression | None:
        if op.name in _OPERATORS:
            return infix(operands[0], *_OPERATORS[op.name], operands[1])
        if symbol := _COMPARISONS.get(op.name, {}).get(_predicate(op)):
            return infix(operands[0], symbol, COMPARISON, operands[1])
        if op.name in EXTREMA:
            return call(EXTREMA[op.name], *operands)
        if op.name in _CONVERSIONS:
            return call(self.printer.show(op.result.type), *operands)
        if op.defn is arith.negf:
            return Expression(f"-{operands[0].at_least(ATOM)}", SIGN)
        if op.name == "tensor.extract":
            source, *indices = operands
            return Expression(f"{source.text}[{', '.join(index.text for index in indices)}]")
        return None

    def _callee(self, op: Operation) -> str:
        """Such as `cmpf<ugt, nnan>`: with all that its operands do not tell."""
        show = self.printer.show
        details = [predicate] if (predicate := _predicate(op)) else []
        if not (predicate or set(op.result_types) <= set(op.operand_types)):
            details += map(show, op.result_types)
        for name, attr in _settings(op).entries:
            if name in op.defn.keys and isinstance(attr, DialectAttr) and "<" in attr.text:
                details.append(attr.text.partition("<")[2].removesuffix(">"))
            else:
                details.append(show(DictAttr.of([(name, attr)]))[1:-1])
        name = op.name.removeprefix("arith.").removeprefix("math.")
        return f"{name}<{', '.join(details)}>" if details else name


def _predicate(op: Operation) -> str:
    return op[op.defn.keys["predicate"]] if op.name in _COMPARISONS else ""


def _settings(op: Operation) -> DictAttr:
    """The op's attributes, but for those at their defaults and a comparison's predicate."""
    defaults = [name for name, key in op.defn.keys.items() if key.has_default_value(op.attrs)]
    return op.attrs.without(*defaults, *["predicate"] * (op.name in _COMPARISONS))


def call(callee: str, *operands: Expression) -> Expression:
    return Expression(f"{callee}({', '.join(operand.text for operand in operands)})")


def infix(lhs: Expression, symbol: str, binding: int, rhs: Expression) -> Expression:
    """Languages disagree on how `&` and `==` bind, so their operands are bracketed generously."""
    left, right = {COMPARISON: (SUM, SUM), BITWISE: (SIGN, SIGN)}.get(
        binding, (binding, binding + 1)
    )
    return Expression(f"{lhs.at_least(left)} {symbol} {rhs.at_least(right)}", binding)


def scalar(value: Value) -> Expression:
    """The number, if the value is a constant one, and else its name."""
    text = literal_of(value)
    if not text:
        return Expression(value.name)
    return Expression(text, SIGN if text.startswith("-") else ATOM, is_literal=True)


def literal_of(value: Value) -> str:
    """The shortest text that reads back as this constant in its type, or "" if there is none."""
    attr = constant_of(value)
    if isinstance(attr, IntAttr):
        return attr.literal
    if not isinstance(attr, FloatAttr):
        return ""
    format, exact = attr.type.format, attr.value
    rounded = (float(f"{exact:.{digits}g}") for digits in range(1, 18))
    # Whole numbers are not shortened: 65504.0 is an f16, and 65500.0 only rounds to it.
    for number in [exact] if exact.is_integer() and abs(exact) < 1e16 else rounded:
        if format.encode(number) == attr.bits:
            return repr(number)
    return ""
