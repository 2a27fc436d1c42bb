"""Ops that combine the elements of a vector along some of its axes.

The order shows in the bits of a float result. Ours is that of the code which MLIR generates by
default: start from the accumulator, and take in one element at a time, in row-major order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf, nan, prod

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.numbers import width_of, wrapped
from pyir_opt.dialects.numeric import WORK, Array, Undefined, np
from pyir_opt.dialects.scalars import Lanes, array_of
from pyir_opt.dialects.vector.base import (
    A_VECTOR,
    ACC,
    ANY_VECTOR,
    MASK_AXES,
    OPTIONAL_ACC,
    RESULT,
    SOURCE,
    axes_of,
    dialect,
    same_element,
    shape_of,
    vector_or_scalar,
)
from pyir_opt.ir import (
    INDEX,
    FloatType,
    IntegerType,
    Key,
    OpDef,
    Operand,
    Operation,
    Result,
    Type,
    TypeOf,
    require,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import BOOL, INT64, INT64_ARRAY
from pyir_opt.ir.traits import TAKES_LANES
from pyir_opt.syntax import enum_attribute

_ON_INTEGERS = {
    "add": arith.addi,
    "mul": arith.muli,
    "minui": arith.minui,
    "minsi": arith.minsi,
    "maxui": arith.maxui,
    "maxsi": arith.maxsi,
    "and": arith.andi,
    "or": arith.ori,
    "xor": arith.xori,
}
_ON_FLOATS = {
    "add": arith.addf,
    "mul": arith.mulf,
    "minnumf": arith.minnumf,
    "maxnumf": arith.maxnumf,
    "minimumf": arith.minimumf,
    "maximumf": arith.maximumf,
}

KIND = Key("kind", enum_attribute(dialect, "kind", list(_ON_INTEGERS | _ON_FLOATS)))
REDUCTION_DIMS = Key("reduction_dims", INT64_ARRAY)
REDUCTION_DIM = Key("reduction_dim", INT64)
INCLUSIVE = Key("inclusive", BOOL)

INITIAL = Operand("initial", ANY_VECTOR)

Combine = Callable[[Array, Array], Array]


def combining_op(kind: str, element: Type) -> OpDef | None:
    """The `arith` op that a kind stands for on this type, if it has one."""
    if isinstance(element, FloatType):
        return _ON_FLOATS.get(kind)
    return _ON_INTEGERS.get(kind) if element is INDEX or isinstance(element, IntegerType) else None


def combiner(kind: str, element: Type) -> Combine:
    if (defn := combining_op(kind, element)) is None:
        raise Undefined(f"'{kind}' does not apply to '{element}'")
    return lambda x, y: np.asarray(array_of(Lanes(x, element).apply(defn, Lanes(y, element))))


def take_in(combine: Combine, total: Array, term: Array, mask: Array | None) -> Array:
    """One step of a reduction. Where the mask is off, the total stays as it is."""
    combined = combine(total, term)
    return combined if mask is None else np.where(mask, combined, total)


def _reduce(op: Operation, x: Array, acc: Array, mask: Array | None, axes: Sequence[int]) -> Array:
    combine, rank = combiner(op[KIND], op.result.type.element), op[SOURCE].type.rank
    x = np.moveaxis(x, [axis - rank for axis in axes], range(len(axes)))
    mask = None if mask is None else np.moveaxis(mask, axes, range(len(axes)))
    for at in np.ndindex(x.shape[: len(axes)]):
        acc = take_in(combine, acc, x[at], None if mask is None else mask[at])
    return acc


def _neutral(op: Operation, dtype: np.dtype[np.generic]) -> Array:
    """The accumulator of a reduction that has none. As in compiled code, a sum starts from +0.0."""
    kind, element = op[KIND], op.result.type
    if isinstance(element, FloatType):
        starts = {"add": 0.0, "mul": 1.0, "minimumf": inf, "maximumf": -inf}
        return np.array(starts.get(kind, nan), dtype)
    sign = 1 << width_of(element) - 1
    bits = {"mul": 1, "and": 2 * sign - 1, "minui": 2 * sign - 1, "minsi": sign - 1, "maxsi": sign}
    return wrapped(np.array(bits.get(kind, 0), np.uint64), element)


_SAME_AS_ACC = "failed to verify that all of {dest, acc} have same type"


@dialect.op(
    "reduction",
    TAKES_LANES,
    operands=[SOURCE, OPTIONAL_ACC.typed(TypeOf(RESULT.typed(ANY), _SAME_AS_ACC))],
    results=[RESULT.typed(ANY)],
    attrs=[KIND, arith.FASTMATH],
    effects=PURE,
    check_types=[same_element(SOURCE, "source operand")],
    infer=lambda op: [op[SOURCE].type.element],
    format=(
        f"$kind `,` $source (`,` $acc^)? {arith.FLAG_FORMATS[arith.FASTMATH]} attr-dict "
        "`:` type($source) `into` type($result)"
    ),
)
def reduction(op: Operation, x: Array, *rest: Array) -> Array:
    """Combines all the elements of a row into a scalar."""
    acc, *masks = rest if op[OPTIONAL_ACC] else (_neutral(op, x.dtype), *rest)
    return _reduce(op, x, acc, masks[0] if masks else None, range(op[SOURCE].type.rank))


@reduction.checks_types
def _check_reduction(op: Operation) -> None:
    rank, result, kind = op[SOURCE].type.rank, op.result.type, op[KIND]
    require(rank <= 1, f"unsupported reduction rank: {rank}")
    require(combining_op(kind, result), f"unsupported reduction type '{result}' for kind '{kind}'")


def _reduced_axes(op: Operation) -> list[int]:
    """MLIR ignores an axis that the vector does not have, or that is listed twice."""
    listed = set(op[REDUCTION_DIMS])
    return [axis for axis in range(op[SOURCE].type.rank) if axis in listed]


@dialect.op(
    "multi_reduction",
    TAKES_LANES,
    operands=[SOURCE.typed(A_VECTOR), ACC.typed(TypeOf(RESULT.typed(ANY), _SAME_AS_ACC))],
    results=[RESULT.typed(ANY)],
    attrs=[KIND, REDUCTION_DIMS],
    effects=PURE,
    check_types=[same_element(SOURCE, "source operand")],
    infer=lambda op: [op[ACC].type],
    format=(
        "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($result)"
    ),
)
def multi_reduction(op: Operation, x: Array, acc: Array, mask: Array | None = None) -> Array:
    """Combines the elements along some axes into an accumulator, which has the other axes."""
    return _reduce(op, x, acc, mask, _reduced_axes(op))


@multi_reduction.checks_types
def _check_multi_reduction(op: Operation) -> None:
    source, result, reduced = op[SOURCE].type, op.result.type, set(_reduced_axes(op))
    kept = [axis for i, axis in enumerate(axes_of(source)) if i not in reduced]
    require(
        result is vector_or_scalar(kept, source.element),
        f"destination type '{result}' is incompatible with source type '{source}'",
    )


MASK_AXES.on(reduction, multi_reduction)(lambda op: axes_of(op[SOURCE].type))


@dialect.op(
    "scan",
    operands=[SOURCE.typed(A_VECTOR), INITIAL],
    results=[Result("dest", TypeOf(SOURCE)), Result("last", TypeOf(INITIAL))],
    attrs=[KIND, REDUCTION_DIM, INCLUSIVE],
    effects=PURE,
    format="$kind `,` $source `,` $initial attr-dict `:` type($source) `,` type($initial)",
    result_hint=lambda _: ("dest", "accumulated_value"),
)
def scan(op: Operation, x: Array, initial: Array) -> tuple[Array, Array]:
    """The running totals along an axis, and the last. Only an exclusive scan uses `initial`."""
    element = op[SOURCE].type.element
    if op[INITIAL].type.element is not element:
        raise Undefined(f"the initial value is not of '{element}'")
    rows = list(np.moveaxis(x, op[REDUCTION_DIM], 0))
    terms = rows if op[INCLUSIVE] else [initial, *rows[:-1]]
    totals = list(accumulate(terms, combiner(op[KIND], element)))
    return np.stack(totals, op[REDUCTION_DIM]), np.asarray(totals[-1])


@scan.checks_types
def _check_scan(op: Operation) -> None:
    (source, initial), axis, kind = op.operand_types, op[REDUCTION_DIM], op[KIND]
    rank = source.rank
    require(0 <= axis < rank, f"reduction dimension {axis} has to be less than {rank}")
    require(
        initial.rank == rank - 1, f"initial value rank {initial.rank} has to be equal to {rank - 1}"
    )
    others = source.shape[:axis] + source.shape[axis + 1 :]
    require(initial.shape == others, "incompatible input/initial value shapes")
    unsupported = f"unsupported reduction type '{source.element}' for kind '{kind}'"
    require(combining_op(kind, source.element), unsupported)


@WORK.on(reduction, multi_reduction, scan)
def _steps(op: Operation, arrays: Sequence[Array]) -> tuple[int, int]:
    steps = prod(shape_of(op[SOURCE].type)) // prod(shape_of(op.results[-1].type))
    return steps, arrays[0].size // steps
