"""Recognizes the *members* of a chain next to a product: reshapes, transposes, broadcasts, casts
and scales, whether they are written as named linalg ops, generics or tensor ops.
"""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.analysis.extracts import map_of_extract
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.ir import (
    NO_EFFECT,
    AffineMap,
    Operation,
    TensorType,
    Type,
    Value,
    constant_of,
    effect_of,
    ignored_operands,
    number_attr,
    splat_of,
)
from pyir_opt.ir.affine import Constant

_RESHAPES = {tensor.collapse_shape, tensor.expand_shape, tensor.reshape, tensor.cast}
_FLOAT_RESIZES = (arith.extf, arith.truncf)
_CASTS = {
    *_FLOAT_RESIZES, arith.extsi, arith.extui, arith.trunci,
    arith.sitofp, arith.uitofp, arith.fptosi, arith.fptoui,
}  # fmt: skip
_WIDEST_NUMBER = 64
"""The bits of the widest constant that a Python float holds exactly."""


class Step(NamedTuple):
    """A cast or a scale that a member applies to each element."""

    op: Operation
    source: Value
    constant: float | None = None
    """The number that a scale multiplies or divides by."""

    @property
    def factor(self) -> float:
        assert self.constant
        return 1 / self.constant if self.op.defn is arith.divf else self.constant


class Member(NamedTuple):
    """A reshape, or an op that permutes and broadcasts one tensor and takes some steps."""

    result: Value
    source: Value
    axes: tuple[int | None, ...] = ()
    """The axis of the result that each axis of the source becomes. A unit axis may have None."""
    steps: tuple[Step, ...] = ()
    computes: bool = False
    """Whether the op does other work too. It then stays, and writes in the order of `source`."""
    is_shared: bool = False
    """Whether the op casts, and must stay for another reader. It is never built a second time."""

    @property
    def op(self) -> Operation:
        assert self.result.op
        return self.result.op

    @property
    def is_reshape(self) -> bool:
        return self.op.defn in _RESHAPES


def is_dense(type: Type) -> bool:
    return isinstance(type, TensorType) and type.encoding is None


def read_member(op: Operation, shapes: Shapes) -> Member | None:
    member = None
    if op.defn in _RESHAPES:
        member = Member(op.result, op[tensor.SOURCE])
    elif len(op.results) == 1 and linalg.INDEXING.of(op):
        member = _read_structured(op, shapes)
    elif step := _read_step(op, []):
        member = Member(op.result, step.source, tuple(range(step.source.type.rank)), (step,))
    return member if member and is_dense(member.source.type) and is_dense(op.result.type) else None


def read_fused_transpose(value: Value) -> Member | None:
    """Recognizes a transposition that fusion has made a part of a `linalg.generic`."""
    op = value.made_by(linalg.generic)
    view = op and linalg.structured(op)
    if not (op and view and all(is_dense(type) for type in op.operand_types)):
        return None
    written = view.init_maps[value.index]
    if not written.is_permutation or len(view.inputs) + value.index not in ignored_operands(op):
        return None
    computes = len(op.results) == 1
    found = _transposed_input(view) if computes else _original_of(value, view)
    if not found or found[1] is written:
        return None
    source, map = found
    axes = tuple(written.positions.index(loop) for loop in map.positions)
    return Member(value, source, axes, computes=computes)


def _transposed_input(view: linalg.Structured) -> tuple[Value, AffineMap] | None:
    """A computed tensor that the op could overwrite, if it wrote in the order in which it reads."""
    *maps, written = view.maps
    if written in maps or effect_of(view.op) != NO_EFFECT:
        return None
    for source, map in zip(view.inputs, maps, strict=True):
        if map.is_permutation and source.op and not constant_of(source):
            return source, map
    return None


def _original_of(result: Value, view: linalg.Structured) -> tuple[Value, AffineMap]:
    """The input or the result that is to stand for all those with the same elements as this one.

    Each of them gets the same answer, so two results never stand for each other. An input is best,
    and then a result in the order of some input, since it may overwrite that one.
    """
    yielded, read = view.body.terminator.operands, view.maps[: len(view.inputs)]
    tensors = [*view.inputs, *view.op.results]
    elements = [*view.body.args[: len(view.inputs)], *yielded]
    alike = [
        (value, map)
        for value, map, element in zip(tensors, view.maps, elements, strict=True)
        if element is yielded[result.index] and map.is_permutation
    ]
    inputs = (one for one in alike if one[0].op is not view.op)
    return next(inputs, min(alike, key=lambda one: (one[1] not in read, not one[1].is_identity)))


def _read_structured(op: Operation, shapes: Shapes) -> Member | None:
    """Reads a parallel op whose body only takes one element through casts and scales."""
    body, steps = op.body, []
    (value,) = body.terminator.operands
    while value.op and value.block is body and (step := _read_step(value.op, op.operands)):
        steps.append(step)
        value = step.source
    extract = value.made_by(tensor.extract)
    if value.block is not body or (value.op and not extract):
        return None
    view = linalg.structured(op)
    if not (view and view.is_parallel and view.maps[-1].is_permutation):
        return None
    if extract:
        source, map = extract[tensor.SOURCE], map_of_extract(extract, shapes)
    else:
        source, map = op.operands[value.index], view.maps[value.index]
    if map is None or (body.first is not body.last and effect_of(op) != NO_EFFECT):
        return None
    loops = view.maps[-1].positions
    axes: list[int | None] = []
    for index, loop, extent in zip(map.results, map.positions, source.type.shape, strict=False):
        if loop is not None and loops.index(loop) not in axes:
            axes.append(loops.index(loop))
        elif index is Constant(0) and extent == 1:
            axes.append(None)
        else:
            return None  # The map takes a slice or a diagonal.
    return Member(op.result, source, tuple(axes), tuple(reversed(steps)))


def _read_step(op: Operation, operands: list[Value]) -> Step | None:
    """Reads an `arith` op. If it is in a body, the body's arguments stand for `operands`."""
    if op.defn in _CASTS:
        return Step(op, op[arith.OPERAND])
    if op.defn not in (arith.mulf, arith.muli, arith.divf):
        return None
    for source, other in (
        [op.operands] if op.defn is arith.divf else [op.operands, op.operands[::-1]]
    ):
        if operands and other.argument_of is op.block:
            other = operands[other.index]
        if constant := uniform_number(other):
            return Step(op, source, constant)
    return None


def filling_of(value: Value) -> Value | None:
    """Returns the scalar that a tensor has everywhere, or the splat constant behind it."""
    while op := value.made_by(*_RESHAPES):
        value = op[tensor.SOURCE]
    if op := value.made_by(linalg.fill):
        converts = op.body.terminator.operands[0] is not op.body.args[0]
        return None if converts else op[linalg.INPUT]
    if op := value.made_by(tensor.splat):
        return op[tensor.SCALAR]
    return value if splat_of(value) else None


def uniform_number(value: Value) -> float | None:
    """Returns the one number that a scalar or a tensor has everywhere, if that is known."""
    value = filling_of(value) or value
    # torch-mlir writes its numbers in f64, and narrows them where they are used.
    resize = value.made_by(*_FLOAT_RESIZES)
    if resize and resize[arith.ROUNDING] != arith.ROUNDING.default:
        return None
    attr = splat_of(resize[arith.OPERAND] if resize else value)
    if attr is None or (attr.type.bitwidth or 0) > _WIDEST_NUMBER:
        return None
    return number_attr(attr.value, value.type.element).value if resize else attr.value
