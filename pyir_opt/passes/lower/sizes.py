"""Builds the sizes and the run-time checks of an op, by running its shape rule on `index` values.

Each value is paired with its symbolic size from the shape analysis. A check that the symbols prove
is left out. Sizes that they prove equal are one value, so later passes see that too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple, cast

from pyir_opt.analysis import shapes as symbolic
from pyir_opt.analysis.shapes import Shapes, arithmetic
from pyir_opt.dialects import arith, cf, tensor
from pyir_opt.dialects.builders import build_index
from pyir_opt.ir import I64, INDEX, Block, OpDef, Operation, TensorType, Value
from pyir_opt.ir.extents import Extents
from pyir_opt.rewrite import Rewriter

_ON_SYMBOLS: dict[OpDef, Callable[[symbolic.Size, symbolic.Size], symbolic.Size]] = {
    arith.addi: operator.add,
    arith.subi: operator.sub,
    arith.muli: operator.mul,
    arith.floordivsi: arithmetic.floor_div,
    arith.minsi: arithmetic.minimum,
    arith.maxsi: arithmetic.maximum,
}


class KnownSizes(NamedTuple):
    """What the shape analysis knows at one op. It is kept by position, since operands change."""

    extents: list[symbolic.Sizes]
    """The shapes of the operands, before the op has checked them."""
    numbers: dict[int, symbolic.Sizes | None]
    """The numbers in the operands that are sizes."""
    checked: list[symbolic.Sizes]
    """The shapes of the operands and then of the results, once the op's checks have passed."""


def known_sizes(op: Operation, shapes: Shapes) -> KnownSizes:
    sizes = (i for i, type in enumerate(op.operand_types) if type is TensorType((), I64))
    return KnownSizes(
        [shapes.extents(value, op, before=True) for value in op.operands],
        {i: shapes.numbers(op.operands[i], op, before=True) for i in sizes},
        [shapes.extents(value, op) for value in (*op.operands, *op.results)],
    )


def _operator(defn: OpDef) -> tuple[Callable[[Index, Size], Size], ...]:
    """Returns an operator's method and its reflected method, such as `__add__` and `__radd__`."""
    return lambda a, b: a.extents.combine(defn, a, b), lambda b, a: b.extents.combine(defn, a, b)


class Index:
    """A size that is a `?` in the types. Arithmetic on it builds ops."""

    def __init__(self, symbol: symbolic.Size, value: Value, extents: RuntimeExtents) -> None:
        self.symbol = symbol
        self.value = value
        self.extents = extents

    __add__, __radd__ = _operator(arith.addi)
    __sub__, __rsub__ = _operator(arith.subi)
    __mul__, __rmul__ = _operator(arith.muli)
    __floordiv__, __rfloordiv__ = _operator(arith.floordivsi)


Size = int | Index


def mixed(size: Size) -> int | Value:
    return size if isinstance(size, int) else size.value


def _symbol(size: Size) -> symbolic.Size:
    return size if isinstance(size, int) else size.symbol


class _Values(dict[tuple[Block | None, symbolic.Size], Value]):
    """Each size's value in each block. Ops are lowered in order, so it dominates the next op."""


class _Checks(set[tuple[Block | None, str, symbolic.Size, symbolic.Size]]):
    """The comparisons that each block has asserted so far."""


class RuntimeExtents(Extents):
    """Builds in front of the op. The rewrite's commit erases the sizes that found no use."""

    def __init__(self, op: Operation, rw: Rewriter, known: KnownSizes, shapes: Shapes) -> None:
        self.op = op
        self.rw = rw.before(op)
        self.known = known
        self.shapes = shapes
        self._positions = {value: i for i, value in enumerate(op.operands)}

    def value(self, size: Size) -> Value:
        return self._index(size, arith.constant).value if isinstance(size, int) else size.value

    def _index(self, symbol: symbolic.Size, defn: OpDef, *operands: Value) -> Index:
        """Builds the op that computes a size, unless the size is a number or has a value."""
        values, key = self.rw.shared(_Values), (self.op.block, symbol)
        if key not in values or values[key].block is None:
            if isinstance(symbol, int):
                values[key] = build_index(self.rw, symbol)
            else:
                values[key] = self.rw.build(defn, *operands, types=[INDEX]).result
        return Index(symbol, values[key], self)

    def combine(self, defn: OpDef, a: Size, b: Size) -> Size:
        symbol = _ON_SYMBOLS[defn](_symbol(a), _symbol(b))
        if isinstance(a, int) and isinstance(b, int):
            return cast(int, symbol)
        symbol = symbol if arithmetic.is_small(symbol) else self.shapes.unknown()
        return self._index(symbol, defn, self.value(a), self.value(b))

    # What shape rules ask and state.

    def shape(self, value: Value) -> list[Size]:
        symbols = self.known.extents[self._positions[value]]
        return [
            self._index(symbols[axis], tensor.dim, value, self.value(axis)) if n is None else n
            for axis, n in enumerate(value.type.shape)
        ]

    def number(self, value: Value) -> Index:
        (symbol,) = self.known.numbers[self._positions[value]] or ()
        element = self.rw.build(tensor.extract, value, [], types=[I64]).result
        return self._index(symbol, arith.index_cast, element)

    def minimum(self, a: Size, b: Size) -> Size:
        return self.combine(arith.minsi, a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return self.combine(arith.maxsi, a, b)

    def on_if_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> Index:
        less = arithmetic.is_less(_symbol(a), _symbol(b))
        symbol = self.shapes.unknown() if less is None else _symbol(then if less else otherwise)
        operands = self._compare("slt", a, b), self.value(then), self.value(otherwise)
        return self._index(symbol, arith.select, *operands)

    def on_equal(self, a: Size, b: Size) -> None:
        if _symbol(a) != _symbol(b):
            self._check("eq", a, b, "two extents to be equal")

    def on_at_least(self, a: Size, b: Size, what: str) -> None:
        if not arithmetic.at_most(_symbol(b), _symbol(a)):
            least = f"at least {b}" if isinstance(b, int) else "larger"
            self._check("sge", a, b, f"{what} to be {least}")

    def _compare(self, predicate: str, a: Size, b: Size) -> Value:
        attrs = [arith.CMPI_PREDICATE(predicate)]
        return self.rw.build(arith.cmpi, self.value(a), self.value(b), attrs=attrs).result

    def _check(self, predicate: str, a: Size, b: Size, need: str) -> None:
        checks, key = self.rw.shared(_Checks), (self.op.block, predicate, _symbol(a), _symbol(b))
        if key in checks:
            return
        checks.add(key)
        message = cf.MESSAGE(f"{self.op.defn.plain.name} needs {need}")
        self.rw.build(cf.assert_, self._compare(predicate, a, b), attrs=[message])
