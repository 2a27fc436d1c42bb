"""Ops that give a tensor another type, and keep its extents."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.axes import reshape_axes
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, Unsupported, actual_shape, dtype_of
from pyir_opt.dialects.tensor.base import RESULT, SOURCE, dialect, keep_splat
from pyir_opt.ir import (
    Constraint,
    FloatType,
    IntegerType,
    Operation,
    Value,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_TENSOR
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Extents, Sizes
from pyir_opt.ir.traits import VIEW

A_TENSOR_OF_NUMBERS = Constraint(
    "tensor of signless integer or unsigned integer or signed integer or floating-point values",
    lambda type: A_TENSOR.accepts(type) and isinstance(type.element, IntegerType | FloatType),
)


_FORMAT = "$source attr-dict `:` type($source) `to` type($result)"


def _like_source(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [e.shape(op[SOURCE])]


@dialect.op(
    "cast",
    VIEW,
    operands=[SOURCE.typed(A_TENSOR)],
    results=[RESULT.typed(A_TENSOR)],
    effects=[MayBeUndefined()],
    shapes=_like_source,
    axes=reshape_axes,
    format=_FORMAT,
    result_hint="cast",
)
def cast(op: Operation, x: Array) -> Array:
    """The same tensor, under a type that says more or less about its shape."""
    return x.reshape(actual_shape(op, x))


@dialect.op(
    "bitcast",
    VIEW,
    operands=[SOURCE.typed(A_TENSOR_OF_NUMBERS)],
    results=[RESULT.typed(A_TENSOR_OF_NUMBERS)],
    effects=[MayBeUndefined()],
    shapes=_like_source,
    format=_FORMAT,
)
def bitcast(op: Operation, x: Array) -> Array:
    """The same bits, read as elements of another type."""
    type = op.result.type
    if type.element.bitwidth != 8 * x.itemsize:
        raise Unsupported(f"a bitcast to '{type.element}', which does not fill whole bytes")
    return x.reshape(actual_shape(op, x)).view(dtype_of(type))


@cast.checks_types
@bitcast.checks_types
def _check_cast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    if op.defn is cast:
        same_elements = source.element is result.element
    else:
        same_elements = source.element.bitwidth == result.element.bitwidth
    require(
        same_elements and compatible_shapes(source, result),
        f"operand type '{source}' and result type '{result}' are cast incompatible",
    )


folds(cast, bitcast)(keep_splat)


@folds(cast)
def _merge_casts(op: Operation, known: Known, x: Value) -> Folded:
    """A cast to the same type -> x"""
    return x
