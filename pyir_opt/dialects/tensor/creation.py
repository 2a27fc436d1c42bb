"""Ops that make a new tensor from extents, scalars or other tensors."""

from __future__ import annotations

from pyir_opt.dialects.axes import growing_axes
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.numeric import Array, actual_shape, dtype_of, np
from pyir_opt.dialects.tensor.base import (
    DYNAMIC_SIZES,
    RESULT,
    SCALAR,
    check_dynamic_sizes,
    dialect,
    given_sizes,
    keep_splat,
)
from pyir_opt.ir import (
    Constraint,
    ElementOf,
    Key,
    Operands,
    Operation,
    TensorType,
    Value,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.extents import concatenated, inferred_types
from pyir_opt.ir.keys import INT64
from pyir_opt.ir.traits import UNSET

INPUTS = Operands("inputs", A_RANKED_TENSOR)
ELEMENTS = Operands(
    "elements", ElementOf(RESULT, "failed to verify that operand types match result element type")
)
DIM = Key("dim", INT64)

A_STATIC_TENSOR = Constraint(
    "statically shaped tensor of any type values",
    lambda type: isinstance(type, TensorType) and type.static,
)


@dialect.op(
    "empty",
    UNSET,
    operands=[DYNAMIC_SIZES],
    results=[RESULT],
    effects=[MayBeUndefined()],
    format="`(` $sizes `)` attr-dict `:` type($result)",
    check_types=[check_dynamic_sizes],
    shapes=given_sizes,
)
def empty(op: Operation, *sizes: Array) -> Array:
    """A tensor whose elements have no value yet."""
    return np.zeros(actual_shape(op, *sizes), dtype_of(op.result.type))


_SPLAT_MISMATCH = "failed to verify that operand type matches element type of result"


@dialect.op(
    "splat",
    operands=[SCALAR.typed(ElementOf(RESULT, _SPLAT_MISMATCH)), DYNAMIC_SIZES],
    results=[RESULT],
    effects=[MayBeUndefined()],
    format="$scalar (`[` $sizes^ `]`)? attr-dict `:` type($result)",
    check_types=[check_dynamic_sizes],
    shapes=given_sizes,
    result_hint="splat",
)
def splat(op: Operation, value: Array, *sizes: Array) -> Array:
    """A tensor with one value everywhere."""
    return np.full(actual_shape(op, value, *sizes), value)


folds(splat)(keep_splat)


@dialect.op(
    "from_elements",
    operands=[ELEMENTS],
    results=[RESULT.typed(A_STATIC_TENSOR)],
    effects=PURE,
    numbers=lambda op, e: e.sizes(op[ELEMENTS]),
    format="$elements attr-dict `:` type($result)",
    result_hint="from_elements",
)
def from_elements(op: Operation, *elements: Array) -> Array:
    """A tensor of these scalars, in row-major order."""
    type = op.result.type
    return np.array(elements, dtype_of(type)).reshape(merge(type.shape, ()))


@from_elements.checks_types
def _check_elements(op: Operation) -> None:
    type, found = op.result.type, len(op[ELEMENTS])
    counts = f"got {found} operands and {type.count} types"
    require(found == type.count, f"number of operands and types do not match: {counts}")


@dialect.op(
    "concat",
    operands=[INPUTS],
    results=[RESULT],
    attrs=[DIM],
    effects=[MayBeUndefined()],
    shapes=lambda op, e: [concatenated(list(map(e.shape, op[INPUTS])), op[DIM], e)],
    infer=lambda op: inferred_types(op, op[INPUTS][0].type.element),
    axes=lambda op, shape_of: growing_axes(op, shape_of, [op[DIM]]),
    format="`dim` `(` $dim `)` $inputs attr-dict `:` functional-type(operands, results)",
    result_hint="concat",
)
def concat(op: Operation, *inputs: Array) -> Array:
    """Joins tensors along the axis `dim`."""
    actual_shape(op, *inputs)
    return np.concatenate(inputs, op[DIM])


@folds(concat)
def _drop_lone_concat(op: Operation, known: Known, first: Value, *others: Value) -> Folded:
    """concat(x) -> x"""
    return None if others else first


@concat.checks_types
def _check_concat(op: Operation) -> None:
    result, types = op.result.type, op.operand_types
    require(types, "requires at least one input")
    same_rank = all(type.rank == result.rank for type in types)
    require(same_rank, "rank of concatenated inputs must match result rank")
    same_element = all(type.element is result.element for type in types)
    require(same_element, "inputs and result element type must match")
    require(0 <= op[DIM] < result.rank, "concatenation dim must be less than the tensor rank")
    for axis, extents in enumerate(zip(*(type.shape for type in types), strict=True)):
        mismatch = f"static concatenation size mismatch along non-concatenated dimension {axis}"
        require(axis == op[DIM] or len(set(extents) - {None}) <= 1, mismatch)
    (inferred,) = inferred_types(op, result.element)
    require(
        compatible_shapes(inferred, result),
        f"result type '{result}'does not match inferred shape '{inferred}' static sizes",
    )
