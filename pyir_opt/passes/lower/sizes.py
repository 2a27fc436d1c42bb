"""Sizes at run time: an op's own shape rule, run on `index` values, builds them and its checks.

Each `index` value is paired with its symbolic size from the shape analysis. So equal sizes are
computed only once in a block, and a check that is provable is left out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import NamedTuple, cast

from pyir_opt.analysis import shapes as symbolic
from pyir_opt.analysis.shapes import Shapes, arithmetic
from pyir_opt.dialects import arith, cf, tensor
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.scalars import Element, Emitter
from pyir_opt.ir import I64, INDEX, Block, OpDef, Operation, TensorType, Type, Value, number_attr
from pyir_opt.ir.extents import Extents
from pyir_opt.rewrite import Rewriter

_FORMULAS: dict[OpDef, Callable[[symbolic.Size, symbolic.Size], symbolic.Size]] = {
    arith.addi: operator.add,
    arith.subi: operator.sub,
    arith.muli: operator.mul,
    arith.floordivsi: arithmetic.floor_div,
    arith.minsi: arithmetic.minimum,
    arith.maxsi: arithmetic.maximum,
}


class Reused:
    """The ops built so far in each block. Ops are lowered in order, so these dominate the next."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self._built: dict[tuple[Block | None, Hashable], Operation] = {}

    def once(self, key: Hashable, build: Callable[[], Operation]) -> Operation:
        op = self._built.get((self.rw.block, key))
        if op is None or op.block is None:  # A commit erases the ops that found no use.
            op = self._built[self.rw.block, key] = build()
        return op

    def constant(self, number: float, type: Type = INDEX) -> Value:
        attr = number_attr(number, type)

        def build() -> Operation:
            return cast(Operation, build_constant(self.rw, attr).op)

        return self.once(attr, build).result


class ReusingEmitter(Emitter):
    """Puts each constant outside the body that is being built, once for each block."""

    def __init__(self, reused: Reused) -> None:
        super().__init__(reused.rw)
        self.reused = reused

    def constant(self, number: float, type: Type) -> Element:
        return Element(self.reused.constant(number, type), self)


class KnownSizes(NamedTuple):
    """What the shape analysis knows at one op, by the position of an operand or a result."""

    extents: list[symbolic.Sizes]
    """The shapes of the operands, before the op has checked them."""
    numbers: dict[int, symbolic.Sizes | None]
    """What its size operands hold."""
    checked: list[symbolic.Sizes]
    """The shapes of the operands and then of the results, once its checks have passed."""


def symbols_of(op: Operation, shapes: Shapes) -> KnownSizes:
    sizes = (i for i, type in enumerate(op.operand_types) if type is TensorType((), I64))
    return KnownSizes(
        [shapes.extents(value, op, before=True) for value in op.operands],
        {i: shapes.numbers(op.operands[i], op, before=True) for i in sizes},
        [shapes.extents(value, op) for value in (*op.operands, *op.results)],
    )


def _operator(defn: OpDef) -> tuple[Callable[[Index, Size], Size], ...]:
    """The method for `index + size`, and that for `size + index`."""
    return lambda a, b: a.extents.combine(defn, a, b), lambda b, a: b.extents.combine(defn, a, b)


class Index:
    """A size that no type states. `build` runs if the block has no value for it yet."""

    def __init__(
        self, symbol: symbolic.Size, build: Callable[[], Operation], extents: RuntimeExtents
    ) -> None:
        self.symbol = symbol
        self.build = build
        self.extents = extents

    __add__, __radd__ = _operator(arith.addi)
    __sub__, __rsub__ = _operator(arith.subi)
    __mul__, __rmul__ = _operator(arith.muli)
    __floordiv__, __rfloordiv__ = _operator(arith.floordivsi)


Size = int | Index


def symbol_of(size: Size) -> symbolic.Size:
    return size if isinstance(size, int) else size.symbol


class RuntimeExtents(Extents):
    def __init__(self, op: Operation, symbols: KnownSizes, shapes: Shapes, reused: Reused) -> None:
        self.op = op
        self.symbols = symbols
        self.shapes = shapes
        self.reused = reused
        self.rw = reused.rw
        self._positions = {value: i for i, value in enumerate(op.operands)}

    def value(self, size: Size) -> Value:
        if isinstance(size, int):
            return self.reused.constant(size)
        if isinstance(size.symbol, int):
            return self.reused.constant(size.symbol)
        return self.reused.once(size.symbol, size.build).result

    def mixed(self, size: Size) -> int | Value:
        return size if isinstance(size, int) else self.value(size)

    def combine(self, defn: OpDef, a: Size, b: Size) -> Size:
        symbol = _FORMULAS[defn](symbol_of(a), symbol_of(b))
        indices = [size for size in (a, b) if isinstance(size, Index)]
        if not indices:
            return cast(int, symbol)
        for index in indices:
            if index.symbol == symbol:
                return index
        operands = self.value(a), self.value(b)
        symbol = symbol if arithmetic.is_small(symbol) else self.shapes.unknown()
        return Index(symbol, lambda: self.rw.build(defn, *operands, types=[INDEX]), self)

    # What shape rules ask and state.

    def shape(self, value: Value) -> list[Size]:
        axes = enumerate(value.type.shape)
        return [self._dim(value, axis) if static is None else static for axis, static in axes]

    def _dim(self, value: Value, axis: int) -> Index:
        def build() -> Operation:
            return self.rw.build(tensor.dim, value, self.value(axis), types=[INDEX])

        return Index(self.symbols.extents[self._positions[value]][axis], build, self)

    def number(self, value: Value) -> Index:
        def build() -> Operation:
            element = self.rw.build(tensor.extract, value, [], types=[I64]).result
            return self.rw.build(arith.index_cast, element, types=[INDEX])

        (symbol,) = self.symbols.numbers[self._positions[value]] or ()
        return Index(symbol, build, self)

    def minimum(self, a: Size, b: Size) -> Size:
        return self.combine(arith.minsi, a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return self.combine(arith.maxsi, a, b)

    def on_if_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> Index:
        def build() -> Operation:
            operands = self._compare("slt", a, b), self.value(then), self.value(otherwise)
            return self.rw.build(arith.select, *operands, types=[INDEX])

        less = arithmetic.is_less(symbol_of(a), symbol_of(b))
        if less is None:
            return Index(self.shapes.unknown(), build, self)
        chosen = then if less else otherwise
        return chosen if isinstance(chosen, Index) else Index(chosen, build, self)

    def on_equal(self, a: Size, b: Size) -> None:
        if symbol_of(a) != symbol_of(b):
            self._check("eq", a, b, "two extents to be equal")

    def on_at_least(self, a: Size, b: Size, what: str) -> None:
        if not arithmetic.at_most(symbol_of(b), symbol_of(a)):
            least = f"at least {b}" if isinstance(b, int) else "larger"
            self._check("sge", a, b, f"{what} to be {least}")

    def _compare(self, predicate: str, a: Size, b: Size) -> Value:
        attrs = [arith.CMPI_PREDICATE(predicate)]
        return self.rw.build(arith.cmpi, self.value(a), self.value(b), attrs=attrs).result

    def _check(self, predicate: str, a: Size, b: Size, need: str) -> None:
        def build() -> Operation:
            message = cf.MESSAGE(f"{self.op.defn.plain.name} needs {need}")
            return self.rw.build(cf.assert_, self._compare(predicate, a, b), attrs=[message])

        self.reused.once((predicate, symbol_of(a), symbol_of(b)), build)
