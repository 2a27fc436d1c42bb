"""Reads an op next to a linalg product, however it is spelled, as a *member* of a chain."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.analysis.extracts import map_of_extract
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import (
    NO_EFFECT,
    AffineMap,
    DenseAttr,
    FloatAttr,
    IntAttr,
    Operation,
    Shape,
    TensorType,
    Type,
    Value,
    constant_of,
    effect_of,
    number_attr,
    splat_of,
)
from pyir_opt.ir.affine import Constant

_RESHAPES = {tensor.collapse_shape, tensor.expand_shape, tensor.reshape, tensor.cast}
_SCALES = {arith.mulf, arith.muli, arith.divf}
_FLOAT_RESIZES = (arith.extf, arith.truncf)
_CASTS = {
    *_FLOAT_RESIZES, arith.extsi, arith.extui, arith.trunci,
    arith.sitofp, arith.uitofp, arith.fptosi, arith.fptoui,
}  # fmt: skip
_WIDEST_NUMBER = 64
"""The bits of the widest constant that a Python float holds exactly."""


Filling = Value | IntAttr | FloatAttr


class Step(NamedTuple):
    """A cast or a scale, applied to each element."""

    op: Operation
    constant: float | None = None
    """What a scale multiplies or divides by."""

    @property
    def factor(self) -> float:
        assert self.constant
        return 1 / self.constant if self.op.defn is arith.divf else self.constant


class Member(NamedTuple):
    op: Operation
    source: Value
    axes: tuple[int | None, ...] | None
    """For each axis of the source, that of the result, or None if it is a 1. None for a reshape."""
    steps: tuple[Step, ...] = ()

    @property
    def is_reshape(self) -> bool:
        return self.axes is None


def is_plain(type: Type) -> bool:
    return isinstance(type, TensorType) and type.encoding is None


def read_member(op: Operation, shapes: Shapes) -> Member | None:
    member = None
    if op.defn in _RESHAPES:
        member = Member(op, op.operands[0], None)
    elif len(op.results) == 1 and INDEXING.of(op):
        member = _read_loops(op, shapes)
    elif (op.defn in _SCALES or op.defn in _CASTS) and (found := _read_step(op, [])):
        source, step = found
        member = Member(op, source, tuple(range(source.type.rank)), (step,))
    return member if member and is_plain(member.source.type) and is_plain(op.result.type) else None


def _read_loops(op: Operation, shapes: Shapes) -> Member | None:
    """A parallel op whose body takes one element through casts and scales, and does no more."""
    body = op.body
    value, steps = body.terminator.operands[0], []
    while value.op and value.block is body and (found := _read_step(value.op, op.operands)):
        value = found[0]
        steps.append(found[1])
    extract = value.made_by(tensor.extract)
    if value.block is not body or (value.op and not extract):
        return None
    view = linalg.structured(op)
    if not (view and view.is_parallel and view.maps[-1].is_permutation):
        return None
    if extract:
        source, map = extract.operands[0], map_of_extract(extract, shapes)
    else:
        source, map = op.operands[value.index], view.maps[value.index]
    axes = _mapped_axes(view, map, source.type.shape) if map else None
    if axes is None or (body.first is not body.last and effect_of(op) != NO_EFFECT):
        return None
    return Member(op, source, tuple(axes), tuple(reversed(steps)))


def _mapped_axes(view: linalg.Structured, map: AffineMap, shape: Shape) -> list[int | None] | None:
    """The `axes` of an operand, unless its map takes a slice or a diagonal."""
    loops = view.maps[-1].positions
    axes: list[int | None] = []
    for index, loop, extent in zip(map.results, map.positions, shape, strict=False):
        if loop is not None and loops.index(loop) not in axes:
            axes.append(loops.index(loop))
        elif index is Constant(0) and extent == 1:
            axes.append(None)
        else:
            return None
    return axes


def _read_step(op: Operation, operands: list[Value]) -> tuple[Value, Step] | None:
    """The value that the op casts or scales. A body's arguments stand for `operands`."""
    if op.defn in _CASTS:
        return op.operands[0], Step(op)
    if op.defn not in _SCALES:
        return None
    orders = [op.operands] if op.defn is arith.divf else [op.operands, op.operands[::-1]]
    for value, other in orders:
        if operands and other.argument_of is op.block:
            other = operands[other.index]
        if constant := uniform_number(other):
            return value, Step(op, constant)
    return None


def uniform_number(value: Value) -> float | None:
    """The one number that a scalar or a tensor has everywhere, if that is known."""
    if op := _spreader(value):
        value = op.operands[0]
    # torch-mlir writes its numbers in f64, and narrows them where they are used.
    resize = value.made_by(*_FLOAT_RESIZES)
    if resize and resize[arith.ROUNDING] != arith.ROUNDING.default:
        return None
    attr = splat_of(resize.operands[0] if resize else value)
    if attr is None or (attr.type.bitwidth or 0) > _WIDEST_NUMBER:
        return None
    return number_attr(attr.value, value.type.element).value if resize else attr.value


def _spreader(value: Value) -> Operation | None:
    """The op that puts its first operand, unchanged, into every element of the value."""
    if op := value.made_by(linalg.fill):
        return op if op.body.terminator.operands[0] is op.body.args[0] else None
    return value.made_by(tensor.splat)


def filling_of(value: Value) -> Filling | None:
    """The scalar that a tensor has everywhere."""
    while op := value.made_by(*_RESHAPES):
        value = op.operands[0]
    if op := _spreader(value):
        return op.operands[0]
    attr = constant_of(value)
    return attr.splat if isinstance(attr, DenseAttr) else None
