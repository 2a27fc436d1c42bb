"""Builds the `scf.for` loops that take over the loops of a linalg op, and the indices in them."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import is_loaded, linalg, scf
from pyir_opt.dialects.builders import build_constant, op_for
from pyir_opt.dialects.dims import source_of_extent
from pyir_opt.ir import (
    INDEX,
    AffineExpr,
    AffineMap,
    Attribute,
    Block,
    IntAttr,
    Operation,
    Region,
    Shape,
    Value,
)
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.keys import MAP
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.hoisting import shared_constant

Index = int | Value
"""An index that is known now, or that the program computes."""

_COUNTER_NAMES = "ijklmn"


class LoopBuilder:
    """Builds in front of one op. Constants go to the start of the function, as in MLIR."""

    def __init__(self, op: Operation, rw: Rewriter) -> None:
        self.op, self.rw = op, rw.before(op)
        self._applied: dict[tuple[object, ...], Value] = {}

    def constant(self, attr: Attribute) -> Value:
        constant = build_constant(Builder(Block(), self.op.origin), attr).op
        assert constant
        constant.detach()
        return shared_constant(constant, self.op, self.rw)

    def value(self, index: Index) -> Value:
        return self.constant(IntAttr(index, INDEX)) if isinstance(index, int) else index

    def extent(self, shaped: Value, axis: int) -> Index:
        known = source_of_extent(shaped, axis)
        # To use a size from another block might add a use across the boundary of an unknown op.
        if isinstance(known, int) or (isinstance(known, Value) and shaped.block is self.op.block):
            return known
        dim = self.rw.build(op_for(shaped.type, "dim"), shaped, self.value(axis)).result
        dim.name = "%dim"
        return dim

    def trip_counts(self, extents: Shape, bounds: Sequence[tuple[int, int]]) -> list[Index]:
        """Takes the static extent of each loop, and the operand and the axis that give it."""
        return [
            self.extent(self.op.operands[operand], axis) if static is None else static
            for static, (operand, axis) in zip(extents, bounds, strict=True)
        ]

    def enter_loop(
        self, loop: int, stop: Index, step: int = 1, carried: Sequence[Value] = ()
    ) -> Operation:
        """Builds a loop from 0 for the op's loop of this number, and goes on inside it.

        Until its terminator is given other operands, it yields the carried values unchanged.
        """
        body = Block([INDEX, *(value.type for value in carried)])
        body.args[0].name = f"%{_COUNTER_NAMES[loop % len(_COUNTER_NAMES)]}"
        end = Builder(body, self.op.origin).build(scf.yield_, body.args[1:])
        bounds = map(self.value, (0, stop, step))
        built = self.rw.build(scf.for_, *bounds, carried, regions=[Region(body)])
        self.rw.keep(built)
        self.rw.before(end)
        return built

    def apply(self, expr: AffineExpr, dims: Sequence[Index]) -> Index:
        """Returns the value of the expression. An `affine.apply` is built only if it needs one."""
        (expr,), operands = _over_values([expr], dims)
        if isinstance(expr, Constant):
            return expr.value
        return operands[0] if isinstance(expr, Dim) else self._build("apply", [expr], operands)

    def least(self, exprs: Sequence[AffineExpr], dims: Sequence[Index]) -> Value:
        return self._build("min", *_over_values(exprs, dims))

    def greatest(self, exprs: Sequence[AffineExpr], dims: Sequence[Index]) -> Value:
        return self._build("max", *_over_values(exprs, dims))

    def _build(self, mnemonic: str, exprs: Sequence[AffineExpr], operands: list[Value]) -> Value:
        """Builds each index only once, or a bufferizer would not see that two slices are equal."""
        from pyir_opt.dialects import affine  # Most linalg ops never need it.

        map = AffineMap(len(operands), tuple(exprs))
        if (key := (mnemonic, map, *operands)) not in self._applied:
            defn = affine.dialect.ops[mnemonic]
            op = self.rw.build(defn, operands, types=[INDEX], attrs=[MAP(map)])
            self._applied[key] = op.result
        return self._applied[key]


def _over_values(
    exprs: Sequence[AffineExpr], dims: Sequence[Index]
) -> tuple[list[AffineExpr], list[Value]]:
    """Puts the known indices into the expressions, and numbers the values that they still use."""
    used = (dims[dim] for dim in sorted({dim for expr in exprs for dim in expr.dims}))
    values = [index for index in dict.fromkeys(used) if isinstance(index, Value)]
    inputs = [
        Dim(values.index(index))
        if index in values
        else Constant(0 if isinstance(index, Value) else index)
        for index in dims
    ]
    return [expr.substitute(inputs) for expr in exprs], values


def is_linalg_op(op: Operation) -> bool:
    """Whether it is one that works on tensors or memrefs, and not one that belongs in a body."""
    return op.defn.dialect_name == "linalg" and op.defn not in (linalg.index, linalg.yield_)


def affine_user_of_index(op: Operation) -> Operation | None:
    """An op in the body that may take a `linalg.index` for an affine symbol.

    That is valid only because `linalg.index` has no operands. An `scf.for`'s counter is no symbol.
    """
    if not is_loaded("affine"):
        return None
    from pyir_opt.dialects.affine.scopes import DEMANDS

    derived = {inner.result for inner in op.body.ops if inner.defn is linalg.index}
    for inner in op.walk()[1:] if derived else ():
        demands = DEMANDS.of(inner)
        if demands and any(not derived.isdisjoint(one.values) for one in demands(inner)):
            return inner
        if not derived.isdisjoint(inner.operands):
            derived.update(result for result in inner.results if result.type is INDEX)
    return None
