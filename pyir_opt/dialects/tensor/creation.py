"""Ops that make a new tensor from extents, scalars or other tensors."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.numeric import Array, Undefined, dtype_of, np
from pyir_opt.dialects.tensor.base import (
    DYNAMIC_SIZES,
    RESULT,
    SCALAR,
    check_dynamic_sizes,
    conforming,
    dialect,
    new_shape,
)
from pyir_opt.ir import (
    Constraint,
    ElementOf,
    Extent,
    Key,
    Operands,
    Operation,
    TensorType,
    Type,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import PURE, MayBeUndefined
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
)
def empty(op: Operation, *sizes: Array) -> Array:
    """A tensor whose elements have no value yet."""
    return np.zeros(new_shape(op.result.type, sizes), dtype_of(op.result.type))


_SPLAT_MISMATCH = "failed to verify that operand type matches element type of result"


@dialect.op(
    "splat",
    operands=[SCALAR.typed(ElementOf(RESULT, _SPLAT_MISMATCH)), DYNAMIC_SIZES],
    results=[RESULT],
    effects=[MayBeUndefined()],
    format="$scalar (`[` $sizes^ `]`)? attr-dict `:` type($result)",
    check_types=[check_dynamic_sizes],
    result_hint="splat",
)
def splat(op: Operation, value: Array, *sizes: Array) -> Array:
    """A tensor with one value everywhere."""
    return np.full(new_shape(op.result.type, sizes), value)


@dialect.op(
    "from_elements",
    operands=[ELEMENTS],
    results=[RESULT.typed(A_STATIC_TENSOR)],
    effects=PURE,
    format="$elements attr-dict `:` type($result)",
    result_hint="from_elements",
)
def from_elements(op: Operation, *elements: Array) -> Array:
    """A tensor of these scalars, in row-major order."""
    return np.array(elements, dtype_of(op.result.type)).reshape(new_shape(op.result.type, ()))


@from_elements.checks_types
def _check_elements(op: Operation) -> None:
    type, found = op.result.type, len(op.operands)
    counts = f"got {found} operands and {type.count} types"
    require(found == type.count, f"number of operands and types do not match: {counts}")


@dialect.op(
    "concat",
    operands=[INPUTS],
    results=[RESULT],
    attrs=[DIM],
    effects=[MayBeUndefined()],
    format="`dim` `(` $dim `)` $inputs attr-dict `:` functional-type(operands, results)",
    result_hint="concat",
)
def concat(op: Operation, *inputs: Array) -> Array:
    """Joins tensors along the axis `dim`."""
    axis = op[DIM]
    if len({x.shape[:axis] + x.shape[axis + 1 :] for x in inputs}) > 1:
        raise Undefined(f"the inputs differ in an extent other than that of axis {axis}")
    joined = np.concatenate(inputs, axis)
    conforming(joined.shape, op.result.type)
    return joined


@concat.infers
def _concatenated_type(op: Operation) -> list[Type]:
    types = op.operand_types
    columns = enumerate(zip(*(type.shape for type in types), strict=True))
    shape = [_total(ns) if axis == op[DIM] else _common(ns, axis) for axis, ns in columns]
    return [TensorType(tuple(shape), types[0].element)]


def _total(extents: Sequence[Extent]) -> Extent:
    return None if None in extents else sum(n or 0 for n in extents)


def _common(extents: Sequence[Extent], axis: int) -> Extent:
    known = set(extents) - {None}
    mismatch = f"static concatenation size mismatch along non-concatenated dimension {axis}"
    require(len(known) <= 1, mismatch)
    return known.pop() if known else None


@concat.checks_types
def _check_concat(op: Operation) -> None:
    result, types = op.result.type, op.operand_types
    require(types, "requires at least one input")
    same_rank = all(type.rank == result.rank for type in types)
    require(same_rank, "rank of concatenated inputs must match result rank")
    same_element = all(type.element is result.element for type in types)
    require(same_element, "inputs and result element type must match")
    require(0 <= op[DIM] < result.rank, "concatenation dim must be less than the tensor rank")
    (inferred,) = _concatenated_type(op)
    require(
        compatible_shapes(inferred, result),
        f"result type '{result}'does not match inferred shape '{inferred}' static sizes",
    )
