"""Ops that make a new tensor: from extents, scalars, other tensors, or a region."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.axes import Axes, ShapeOf, growing_axes
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.mixed import STATIC_PART, Mixed, check_mixed, merge, mixed_lists
from pyir_opt.dialects.numeric import Array, Runner, Undefined, actual_shape, dtype_of, np
from pyir_opt.dialects.regions import check_one_block, terminator_of
from pyir_opt.dialects.shaped import DYNAMIC_SIZES, check_dynamic_sizes, given_sizes
from pyir_opt.dialects.tensor.base import RESULT, SCALAR, SOURCE, dialect, keep_splat
from pyir_opt.ir import (
    INDEX,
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
from pyir_opt.ir.extents import Extents, Sizes, concatenated, inferred_types
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.ir.keys import INT64, PRESENT
from pyir_opt.ir.traits import REPEATS, SINGLE_BLOCK, TERMINATOR, UNSET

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


LOW = Key("static_low", STATIC_PART)
HIGH = Key("static_high", STATIC_PART)
DYNAMIC_LOW, DYNAMIC_HIGH = Operands("low", INDEX), Operands("high", INDEX)
NOFOLD = Key("nofold", PRESENT, False)

yield_ = dialect.declare(
    "yield",
    "Gives the element at the region's position.",
    TERMINATOR,
    operands=[SCALAR],
    parents=["tensor.generate", "tensor.pad"],
    format="$scalar attr-dict `:` type($scalar)",
)


def _compute_elements(op: Operation, run: Runner, result: Array, wanted: Array) -> Array:
    """Fills the wanted positions by running the region once, on arrays of all their indices."""
    if wanted.any():
        (result[wanted],) = run.region(op.regions[0], list(np.argwhere(wanted).T))
    return result


def _yields_element(op: Operation) -> bool:
    return terminator_of(op.regions[0], yield_).operand_types == (op.result.type.element,)


@dialect.op(
    "generate",
    SINGLE_BLOCK | REPEATS,
    operands=[DYNAMIC_SIZES],
    results=[RESULT],
    regions=["body"],
    effects=[MayBeUndefined()],
    flow=runs_for_each_element,
    format="$sizes $body attr-dict `:` type($result)",
    check_types=[check_dynamic_sizes],
    shapes=given_sizes,
    result_hint="generated",
)
def generate(op: Operation, run: Runner, *sizes: Array) -> Array:
    """A tensor whose region computes each element from its position."""
    result = np.zeros(actual_shape(op, *sizes), dtype_of(op.result.type))
    return _compute_elements(op, run, result, np.ones(result.shape, bool))


@generate.checks_structure
def _check_generator(op: Operation) -> None:
    check_one_block(op)
    args = op.body.arg_types
    require(all(type is INDEX for type in args), "all body arguments must be index")
    require(len(args) == op.result.type.rank, "must have one body argument per input dimension")
    wrong_yield = "body must be terminated with a `yield` operation of the tensor element type"
    require(_yields_element(op), wrong_yield)


def padding(op: Operation) -> list[Mixed]:
    """How much a `pad` adds before each axis, and how much after."""
    return mixed_lists(op, (LOW, HIGH), op[DYNAMIC_LOW] + op[DYNAMIC_HIGH])


@dialect.op(
    "pad",
    SINGLE_BLOCK | REPEATS,
    operands=[SOURCE, DYNAMIC_LOW, DYNAMIC_HIGH],
    results=[RESULT],
    attrs=[LOW, HIGH, NOFOLD],
    regions=["body"],
    effects=[MayBeUndefined()],
    flow=runs_for_each_element,
    format=(
        "$source (`nofold` $nofold^)? `low` `` custom<DynamicIndexList>($low, $static_low) "
        "`high` `` custom<DynamicIndexList>($high, $static_high) "
        "$body attr-dict `:` type($source) `to` type($result)"
    ),
    infer=lambda op: inferred_types(op, op[SOURCE].type.element),
    result_hint="padded",
)
def pad(op: Operation, run: Runner, x: Array, *amounts: Array) -> Array:
    """The tensor inside a border, whose elements the region computes from their positions."""
    low, high = mixed_lists(op, (LOW, HIGH), map(int, amounts))
    if min([0, *low, *high]) < 0:
        raise Undefined("the padding is negative")
    shape = actual_shape(op, x, *amounts)
    inside = tuple(slice(start, start + n) for start, n in zip(low, x.shape, strict=True))
    result, border = np.zeros(shape, x.dtype), np.ones(shape, bool)
    result[inside], border[inside] = x, False
    return _compute_elements(op, run, result, border)


@folds(pad)
def _drop_empty_padding(op: Operation, known: Known, x: Value, *amounts: Value) -> Folded:
    """pad(x, 0, 0) -> x"""
    return None if op[NOFOLD] or may_add_border(op, known) else x


def may_add_border(op: Operation, known: Known) -> bool:
    """False if the amounts of a `pad` are 0, or if its types leave no room for a border."""
    type = op.result.type
    if type.static and type.shape == op[SOURCE].type.shape:
        return False
    amounts = op[DYNAMIC_LOW] + op[DYNAMIC_HIGH]
    return any(op[LOW] + op[HIGH]) or not all(known.equals(one, 0) for one in amounts)


def border_value(op: Operation) -> Value | None:
    """The value from outside its region with which a `pad` fills all of its border, if any."""
    value = op.body.terminator[SCALAR]
    return value if op.body.first is op.body.last and value.block is not op.body else None


@pad.defines_shapes
def _padded(op: Operation, e: Extents) -> Sequence[Sizes]:
    low, high = map(e.sizes, padding(op))
    return [list(map(e.total, zip(low, e.shape(op[SOURCE]), high, strict=True)))]


@pad.defines_axes
def _pad_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    if not border_value(op) or None in op[LOW] + op[HIGH]:
        return None
    amounts = enumerate(zip(op[LOW], op[HIGH], strict=True))
    return growing_axes(op, shape_of, [axis for axis, pair in amounts if any(pair)])


@pad.checks_types
def _check_pad(op: Operation) -> None:
    rank = op[SOURCE].type.rank
    check_mixed("low padding", op[LOW], op[DYNAMIC_LOW], rank)
    check_mixed("high padding", op[HIGH], op[DYNAMIC_HIGH], rank)
    result, (inferred,) = op.result.type, inferred_types(op, op[SOURCE].type.element)
    pairs = zip(inferred.shape, result.shape, strict=False)
    require(
        result.rank == inferred.rank and all(wanted in (None, n) for wanted, n in pairs),
        f"specified type '{result}' does not match the inferred type '{inferred}'",
    )


@pad.checks_structure
def _check_border(op: Operation) -> None:
    check_one_block(op)
    args, rank = op.body.arg_types, op.result.type.rank
    require(len(args) == rank, f"expected the block to have {rank} arguments")
    for number, type in enumerate(args, 1):
        require(type is INDEX, f"expected block argument {number} to be an index")
    require(_yields_element(op), "expected yield type to match shape element type")
