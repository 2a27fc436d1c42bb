"""Reads an op next to a linalg product, however it is spelled, as a *member* of a chain."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.ir import (
    DenseAttr,
    FloatAttr,
    IntAttr,
    Operation,
    TensorType,
    Type,
    Value,
    constant_of,
    number_attr,
)
from pyir_opt.ir.affine import Constant

_RESHAPES = {tensor.collapse_shape, tensor.expand_shape, tensor.reshape, tensor.cast}
_SCALES = {arith.mulf, arith.muli, arith.divf}
_FLOAT_RESIZES = (arith.extf, arith.truncf)
_CASTS = {
    *_FLOAT_RESIZES, arith.extsi, arith.extui, arith.trunci,
    arith.sitofp, arith.uitofp, arith.fptosi, arith.fptoui,
}  # fmt: skip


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


def read_member(op: Operation) -> Member | None:
    member = None
    if op.defn in _RESHAPES:
        member = Member(op, op.operands[0], None)
    elif op.regions:
        member = _read_loops(op)
    elif (op.defn in _SCALES or op.defn in _CASTS) and (found := _read_step(op, [])):
        source, step = found
        member = Member(op, source, tuple(range(source.type.rank)), (step,))
    return member if member and is_plain(member.source.type) and is_plain(op.result.type) else None


def _read_loops(op: Operation) -> Member | None:
    """A parallel op whose body takes one input through casts and scales, and does nothing else."""
    view = linalg.structured(op) if len(op.results) == 1 else None
    if not (view and view.is_parallel and view.maps[-1].is_permutation):
        return None
    value, steps = view.body.terminator.operands[0], []
    while value.op:
        found = _read_step(value.op, view.inputs) if value.block is view.body else None
        if not found:
            return None
        value = found[0]
        steps.append(found[1])
    if value.block is not view.body or value.index >= len(view.inputs):
        return None
    if not all(_is_inert(inner) for inner in view.body.ops[:-1]):
        return None
    source, map, loops = view.inputs[value.index], view.maps[value.index], view.maps[-1].positions
    axes: list[int | None] = []
    for index, loop, extent in zip(map.results, map.positions, source.type.shape, strict=False):
        if loop is not None and loops.index(loop) not in axes:
            axes.append(loops.index(loop))
        elif index is Constant(0) and extent == 1:
            axes.append(None)
        else:
            return None
    return Member(op, source, tuple(axes), tuple(reversed(steps)))


def _is_inert(op: Operation) -> bool:
    return op.defn in _SCALES or op.defn in _CASTS or op.defn is arith.constant


def _read_step(op: Operation, inputs: list[Value]) -> tuple[Value, Step] | None:
    """The value that the op casts or scales. `inputs` are what a body's arguments stand for."""
    if op.defn in _CASTS:
        return op.operands[0], Step(op)
    if op.defn not in _SCALES:
        return None
    orders = [op.operands] if op.defn is arith.divf else [op.operands, op.operands[::-1]]
    for value, other in orders:
        if other.argument_of is op.block and other.index < len(inputs):
            other = inputs[other.index]
        if constant := uniform_number(other):
            return value, Step(op, constant)
    return None


def uniform_number(value: Value) -> float | None:
    """The one number that a scalar or a tensor has everywhere, if that is known."""
    if op := _spreader(value):
        value = op.operands[0]
    # torch-mlir writes its numbers in f64, and narrows them where they are used.
    resize = value.made_by(*_FLOAT_RESIZES)
    if resize and resize[arith.ROUNDING] is not None:
        return None
    attr = constant_of(resize.operands[0] if resize else value)
    attr = attr.splat if isinstance(attr, DenseAttr) else attr
    if not isinstance(attr, IntAttr | FloatAttr):
        return None
    return number_attr(attr.value, value.type.element).value if resize else attr.value


def _spreader(value: Value) -> Operation | None:
    """The op that puts its first operand, unchanged, into every element of the value."""
    if op := value.made_by(linalg.fill):
        return op if op.body.terminator.operands[0] is op.body.args[0] else None
    return value.made_by(tensor.splat)


def filling_of(value: Value) -> Value | IntAttr | FloatAttr | None:
    """The scalar that a tensor has everywhere."""
    while op := value.made_by(*_RESHAPES):
        value = op.operands[0]
    if op := _spreader(value):
        return op.operands[0]
    attr = constant_of(value)
    return attr.splat if isinstance(attr, DenseAttr) else None
