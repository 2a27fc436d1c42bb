"""Writes affine expressions, and the digits of an index, with `arith` ops.

`arith.divsi` and `arith.remsi` round toward zero, but `floordiv` and `mod` round down, and
`ceildiv` rounds up. So each takes a few ops: those that MLIR builds, wherever they are right.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.ranges import signed_range
from pyir_opt.dialects.builders import build_index
from pyir_opt.dialects.mixed import Mixed
from pyir_opt.ir import INDEX, AffineExpr, AffineMap, AffineSet, OpDef, Value, wrap
from pyir_opt.ir.affine import Binary, Constant
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.interfaces import LARGEST_INDEX


class Arithmetic:
    """Builds where its builder points."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def index(self, number: int) -> Value:
        return build_index(self.builder, wrap(number, INDEX))

    def _op(self, defn: OpDef, *operands: Value) -> Value:
        return self.builder.build(defn, *operands).result

    def _exact(self, defn: OpDef, a: Value, b: Value, *flags: str) -> Value:
        """A sum or a product that is taken not to overflow."""
        return self.builder.build(defn, a, b, attrs=[arith.OVERFLOW(("nsw", *flags))]).result

    def _compare(self, predicate: str, a: Value, b: Value) -> Value:
        return self.builder.build(arith.cmpi, a, b, attrs=[arith.CMPI_PREDICATE(predicate)]).result

    # Maps and sets.

    def results(self, map: AffineMap, operands: Sequence[Value]) -> list[Value]:
        dims, symbols = operands[: map.dims], operands[map.dims :]
        return [self._expand(expr, dims, symbols) for expr in map.results]

    def extreme(self, pick: OpDef, map: AffineMap, operands: Sequence[Value]) -> Value:
        """The least or the greatest of a map's results."""
        return reduce(lambda a, b: self._op(pick, a, b), self.results(map, operands))

    def contains(self, set: AffineSet, operands: Sequence[Value]) -> Value:
        dims, symbols, zero = operands[: set.dims], operands[set.dims :], self.index(0)
        holds = (
            self._compare("eq" if relation == "==" else "sge", self._expand(x, dims, symbols), zero)
            for x, relation in set.constraints
        )
        return reduce(lambda a, b: self._op(arith.andi, a, b), holds)

    def _expand(self, expr: AffineExpr, dims: Sequence[Value], symbols: Sequence[Value]) -> Value:
        if isinstance(expr, Constant):
            return self.index(expr.value)
        if not isinstance(expr, Binary):
            operand: Value = expr.evaluate(dims, symbols)
            return operand
        x, y = self._expand(expr.lhs, dims, symbols), self._expand(expr.rhs, dims, symbols)
        is_positive = signed_range(y)[0] >= 0  # A division by 0 is undefined in either form.
        match expr.kind:
            case "+":
                return self._op(arith.addi, x, y)
            case "*":
                return self._exact(arith.muli, x, y)
            case "floordiv":
                return self._floordiv(x, y) if is_positive else self._op(arith.floordivsi, x, y)
            case "ceildiv":
                return self._ceildiv(x, y) if is_positive else self._op(arith.ceildivsi, x, y)
        return self._mod(x, y) if is_positive else self._mod_of_any_sign(x, y)

    def _floordiv(self, x: Value, n: Value) -> Value:
        """x < 0 ? -1 - (-1 - x) / n : x / n"""
        zero, minus_one = self.index(0), self.index(-1)
        is_negative = self._compare("slt", x, zero)
        dividend = self._op(arith.select, is_negative, self._op(arith.subi, minus_one, x), x)
        quotient = self._op(arith.divsi, dividend, n)
        mirrored = self._op(arith.subi, minus_one, quotient)
        return self._op(arith.select, is_negative, mirrored, quotient)

    def _ceildiv(self, x: Value, n: Value) -> Value:
        """x <= 0 ? -(-x / n) : (x - 1) / n + 1

        MLIR's division is signed, which is wrong if x is the least index, since -x is then 2^63.
        """
        divide = arith.divsi if signed_range(x)[0] >= -LARGEST_INDEX else arith.divui
        zero, one = self.index(0), self.index(1)
        is_not_positive = self._compare("sle", x, zero)
        dividends = self._op(arith.subi, zero, x), self._op(arith.subi, x, one)
        quotient = self._op(divide, self._op(arith.select, is_not_positive, *dividends), n)
        results = self._op(arith.subi, zero, quotient), self._op(arith.addi, quotient, one)
        return self._op(arith.select, is_not_positive, *results)

    def _mod(self, x: Value, n: Value) -> Value:
        """r = x rem n; r < 0 ? r + n : r"""
        rest = self._op(arith.remsi, x, n)
        is_negative = self._compare("slt", rest, self.index(0))
        return self._op(arith.select, is_negative, self._op(arith.addi, rest, n), rest)

    def _mod_of_any_sign(self, x: Value, y: Value) -> Value:
        """r = x rem y; r != 0 and its sign is not that of y ? r + y : r"""
        rest, zero = self._op(arith.remsi, x, y), self.index(0)
        differs = self._compare("slt", self._op(arith.xori, rest, y), zero)
        is_off = self._op(arith.andi, differs, self._compare("ne", rest, zero))
        return self._op(arith.select, is_off, self._op(arith.addi, rest, y), rest)

    # Digits in a mixed radix. `sizes` has the range of each digit but the first.

    def join_digits(self, digits: Sequence[Value], sizes: Mixed, *, disjoint: bool) -> Value:
        if not digits:
            return self.index(0)
        strides = self._strides(sizes, "nuw") if disjoint else self._strides(sizes)
        pairs = zip(digits, strides, strict=False)
        terms = [*(self._exact(arith.muli, digit, stride) for digit, stride in pairs), digits[-1]]
        return reduce(lambda a, b: self._exact(arith.addi, a, b), terms)

    def split_digits(self, index: Value, sizes: Mixed) -> list[Value]:
        if not sizes:
            return [index]
        strides, zero = self._strides(sizes, "nuw"), self.index(0)
        digits = [self._op(arith.floordivsi, index, strides[0])]
        for stride, following in zip_longest(strides, strides[1:]):
            rest = self._op(arith.remsi, index, stride)
            is_negative = self._compare("slt", rest, zero)
            rest = self._op(arith.select, is_negative, self._exact(arith.addi, rest, stride), rest)
            digits.append(self._op(arith.divsi, rest, following) if following else rest)
        return digits

    def _strides(self, sizes: Mixed, *flags: str) -> list[Value]:
        """What one step of each digit but the last adds to the index."""
        strides, static, dynamic = [], 1, None
        for size in reversed(sizes):
            if isinstance(size, int):
                static *= size
            else:
                dynamic = self._exact(arith.muli, dynamic, size, *flags) if dynamic else size
            if dynamic and static == 1:
                strides.append(dynamic)
            elif dynamic:
                strides.append(self._exact(arith.muli, dynamic, self.index(static), *flags))
            else:
                strides.append(self.index(static))
        return strides[::-1]
