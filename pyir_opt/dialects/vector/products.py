"""Ops that multiply vectors, and combine the products with an accumulator."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pyir_opt.dialects.iterators import MAP_LIST, LeadingDictionary
from pyir_opt.dialects.numeric import WORK, Array, Undefined, Unsupported, np
from pyir_opt.dialects.scalars import Lanes, array_of, cast, find_op
from pyir_opt.dialects.vector.base import (
    A_VECTOR,
    ACC,
    LHS,
    MASK_AXES,
    OPTIONAL_ACC,
    RESULT,
    RHS,
    Axis,
    axes_of,
    dialect,
    same_element,
    shape_of,
    vector_of,
    vectors,
)
from pyir_opt.dialects.vector.reductions import KIND, combiner, combining_op, take_in
from pyir_opt.ir import (
    AffineMap,
    Attribute,
    DictAttr,
    FloatType,
    IntegerType,
    Invalid,
    Key,
    Operation,
    Type,
    TypeOf,
    VectorType,
    require,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.traits import ELEMENTWISE
from pyir_opt.syntax import Draft, Form, Name, Printer

PRODUCT_KIND = Key(KIND.name, KIND.kind, "add", stores_default=True)
INDEXING_MAPS = Key("indexing_maps", MAP_LIST)
_LEADING = LeadingDictionary(dialect, [INDEXING_MAPS, PRODUCT_KIND])
ITERATOR_TYPES = _LEADING.iterator_types


def _fused(x: Array, y: Array, acc: Array, element: Type) -> Array:
    total = Lanes(x, element).apply(find_op("math.fma"), Lanes(y, element), Lanes(acc, element))
    return np.asarray(array_of(total))


_FLOATS = LHS.typed(
    vectors("vector of floating-point values", lambda type: isinstance(type.element, FloatType))
)
_SAME = TypeOf(_FLOATS, "failed to verify that all of {lhs, rhs, acc, result} have same type")


@dialect.op(
    "fma",
    ELEMENTWISE,
    operands=[_FLOATS, RHS.typed(_SAME), ACC.typed(_SAME)],
    results=[RESULT.typed(_SAME)],
    effects=PURE,
    format="$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)",
)
def fma(op: Operation, x: Array, y: Array, acc: Array) -> Array:
    """`lhs * rhs + acc`, rounded once."""
    return _fused(x, y, acc, op.result.type.element)


# ---- The outer product


def _product_type(lhs: Type, rhs: Type) -> Type:
    require(isinstance(lhs, VectorType), "expected vector type for operand #1")
    columns = axes_of(rhs)[:1] if isinstance(rhs, VectorType) else []
    return vector_of(axes_of(lhs)[:1] + columns, lhs.element)


class OuterProductForm(Form):
    rule = 'values [dict] ":" type "," type'

    def read(
        self, op: Draft, names: list[Name], attrs: DictAttr | None, lhs: Type, rhs: Type
    ) -> None:
        require(len(names) >= 2, "expected at least 2 operands")
        op.types = [_product_type(lhs, rhs)]
        op.use(names[:1], lhs)
        op.use(names[1:2], rhs)
        op.use(names[2:], op.types[0])
        op.add_attrs(attrs)

    def write(self, op: Operation, p: Printer) -> str | None:
        if op.result.type is not _product_type(op[LHS].type, op[RHS].type):
            return None  # MLIR does not verify which of the result's axes are scalable.
        # With an accumulator, mlir-opt writes even the default kind.
        attrs = f" {p.show(op.attrs)}" if op[OPTIONAL_ACC] else p.attrs(op)
        return f" {p.values(op.operands)}{attrs} : {p.types(op.operands[:2])}"


@dialect.op(
    "outerproduct",
    operands=[LHS, RHS.typed(ANY), OPTIONAL_ACC.typed(A_VECTOR)],
    results=[RESULT.typed(A_VECTOR)],
    attrs=[PRODUCT_KIND],
    effects=PURE,
    check_types=[same_element(LHS, "lhs operand"), same_element(RHS, "rhs operand")],
    infer=lambda op: [_product_type(op[LHS].type, op[RHS].type)],
    format=OuterProductForm(),
)
def outerproduct(op: Operation, x: Array, y: Array, *rest: Array) -> Array:
    """Each element of a row times each element of another, or times a scalar."""
    element, kind = op.result.type.element, op[PRODUCT_KIND]
    if not (op[RHS].type is element or isinstance(op[RHS].type, VectorType)):
        raise Undefined(f"a '{op[RHS].type}' is neither a scalar nor a vector")
    x = x[:, None] if y.ndim else x
    products = combiner("mul", element)(x, y)
    if not op[OPTIONAL_ACC]:
        return products
    acc, *masks = rest
    if kind == "add" and isinstance(element, FloatType):  # MLIR makes a `vector.fma` of it.
        combined = _fused(x, y, acc, element)
    else:
        combined = combiner(kind, element)(products, acc)
    return np.where(masks[0], combined, acc) if masks else combined


MASK_AXES.on(outerproduct)(lambda op: axes_of(op.result.type))


@outerproduct.checks_types
def _check_outerproduct(op: Operation) -> None:
    lhs, rhs, result = op[LHS].type, op[RHS].type, op.result.type
    require(lhs.rank == 1, "expected 1-d vector for operand #1")
    if isinstance(rhs, VectorType):
        require(rhs.rank == 1, "expected 1-d vector for operand #2")
        require(
            axes_of(rhs)[0].scalable or not axes_of(lhs)[0].scalable,
            "expected either both or only #2 operand dim to be scalable",
        )
    extents = _product_type(lhs, rhs).shape
    require(result.rank == len(extents), f"expected {len(extents)}-d vector result")
    for number, (extent, given) in enumerate(zip(extents, result.shape, strict=True), 1):
        require(extent == given, f"expected #{number} operand dim to match result dim #{number}")
    acc = op[OPTIONAL_ACC]
    require(not acc or acc.type is result, "expected operand #3 of same type as result type")
    require(combining_op(op[PRODUCT_KIND], result.element), "unsupported outerproduct type")


# ---- The contraction


class ContractForm(Form):
    rule = 'attribute VALUE "," VALUE "," VALUE [dict] ":" types "into" type'

    def read(
        self,
        op: Draft,
        leading: Attribute,
        lhs: Name,
        rhs: Name,
        acc: Name,
        attrs: DictAttr | None,
        factors: list[Type],
        result: Type,
    ) -> None:
        # mlir-opt ignores any further types, and some files repeat the accumulator's there.
        require(len(factors) >= 2, "expected the types of both factors")
        types = [*factors[:2], result]
        op.add_attrs(_LEADING.as_stored[leading])
        op.add_attrs(attrs)
        for name, type in zip((lhs, rhs, acc), types, strict=True):
            op.use([name], type)
        op.types = [result]

    def write(self, op: Operation, p: Printer) -> str:
        leading, attrs = p.show(_LEADING.as_written[op.attrs]), p.attrs(op, *_LEADING.keys)
        types = f"{p.types(op.operands[:2])} into {p.types(op.results)}"
        return f" {leading} {p.values(op.operands)}{attrs} : {types}"


def _loops_of(map: AffineMap) -> list[int]:
    """The loop that runs along each axis of an operand."""
    return [loop for loop in map.positions if loop is not None]


def _axes_by_loop(op: Operation) -> list[dict[int, Axis]]:
    """For each of the two factors, the axis along which each of its loops runs."""
    pairs = zip(op[INDEXING_MAPS], op.operand_types[:2], strict=False)
    return [dict(zip(_loops_of(map), axes_of(type), strict=True)) for map, type in pairs]


def _iteration_space(op: Operation) -> list[Axis]:
    lhs, rhs = _axes_by_loop(op)
    return [axis for _, axis in sorted((rhs | lhs).items())]


def _promoted(x: Array, source: Type, element: Type) -> Array:
    promoted = cast(Lanes(x, source), element)
    if promoted.type is not element:
        raise Unsupported(f"a contraction of '{source.element}' into '{element}'")
    return np.asarray(array_of(promoted))


def _along(x: Array, loops: list[int], order: list[int], space: list[int]) -> Array:
    """Views an array, whose axes are those of `loops`, as one with an axis for each in `order`."""
    in_order = x.transpose([loops.index(loop) for loop in order if loop in loops])
    missing = [axis for axis, loop in enumerate(order) if loop not in loops]
    return np.broadcast_to(np.expand_dims(in_order, missing), [space[loop] for loop in order])


def _summed_loops(op: Operation) -> list[int]:
    kept = _loops_of(op[INDEXING_MAPS][-1])
    return [loop for loop in range(len(op[ITERATOR_TYPES])) if loop not in kept]


def adds_accumulator_last(op: Operation) -> bool:
    """Whether MLIR's default lowering sums the products from zero, and then adds the accumulator.

    It unrolls the batch loops, then the loops that only `lhs` has, then those that only `rhs` has.
    It makes dot products if a matrix times a vector remains, with the sum as the inner loop.
    """
    (lhs, rhs), summed = _axes_by_loop(op), _summed_loops(op)
    free = [loop for loop in (*lhs, *rhs) if not (loop in lhs and loop in rhs)]
    return op[PRODUCT_KIND] == "add" and len(summed) == 1 and bool(free) and free[-1] < summed[0]


@dialect.op(
    "contract",
    operands=[LHS, RHS, ACC],
    results=[RESULT.typed(ANY)],
    attrs=_LEADING.keys,
    effects=PURE,
    check_types=[same_element(ACC, "third operand acc")],
    infer=lambda op: [op[ACC].type],
    format=ContractForm(),
)
def contract(op: Operation, x: Array, y: Array, acc: Array, mask: Array | None = None) -> Array:
    """A sum of products, such as a matrix product, along the loops that the result lacks."""
    element, space = op.result.type.element, [axis.extent for axis in _iteration_space(op)]
    x_loops, y_loops, kept = map(_loops_of, op[INDEXING_MAPS])
    summed = _summed_loops(op)
    order = summed + kept
    x = _along(_promoted(x, op[LHS].type, element), x_loops, order, space)
    y = _along(_promoted(y, op[RHS].type, element), y_loops, order, space)
    mask = None if mask is None else mask.transpose(order)
    multiply, combine = combiner("mul", element), combiner(op[PRODUCT_KIND], element)
    from_zero = mask is None and adds_accumulator_last(op)
    total = np.zeros_like(acc) if from_zero else acc
    for at in np.ndindex(x.shape[: len(summed)]):
        total = take_in(combine, total, multiply(x[at], y[at]), None if mask is None else mask[at])
    return combine(total, acc) if from_zero else total


MASK_AXES.on(contract)(_iteration_space)


@WORK.on(contract)
def _steps(op: Operation, arrays: Sequence[Array]) -> tuple[int, int]:
    each = prod(shape_of(op.result.type))
    return prod(axis.extent for axis in _iteration_space(op)) // each, each


@contract.checks_types
def _check_contract(op: Operation) -> None:
    element, iterators = op[LHS].type.element, op[ITERATOR_TYPES]
    same = "failed to verify that lhs and rhs have same element type"
    require(op[RHS].type.element is element, same)
    has_sign = isinstance(element, IntegerType) and element.signedness
    require(not has_sign, "only supports signless integer types")
    _check_maps(op)
    lhs, rhs = _axes_by_loop(op)
    shared = [loop for loop in sorted(lhs) if loop in rhs]
    contracting = [loop for loop in shared if iterators[loop] == "reduction"]
    require(contracting, "expected at least one contracting dimension pair")
    for loop in contracting + shared:
        what = "contracting" if loop in contracting else "batch"
        require(lhs[loop].extent == rhs[loop].extent, f"invalid {what} dimension map")
    require(
        len(lhs | rhs) == len(iterators),
        "expected all dimensions to be either a LHS or a RHS dimension",
    )
    _check_accumulator(op, is_scalar=len(contracting) == len(iterators))
    require(combining_op(op[PRODUCT_KIND], op.result.type.element), "unsupported contraction type")


def _check_maps(op: Operation) -> None:
    maps, loops = op[INDEXING_MAPS], len(op[ITERATOR_TYPES])
    require(len(maps) == 3, "expected an indexing map for each vector operand")
    for index, (map, type) in enumerate(zip(maps, op.operand_types, strict=True)):
        expected = f"expected indexing map {index} to"
        require(not map.symbols, f"{expected} have no symbols")
        require(map.dims == loops, f"{expected} have {loops} number of inputs")
        require(len(map.results) == type.rank, f"{expected} have {type.rank} number of outputs")
        require(
            map.is_projected_permutation, f"{expected} be a projected permutation of its inputs"
        )


def _check_accumulator(op: Operation, is_scalar: bool) -> None:
    acc, result, invalid = op[ACC].type, op.result.type, "invalid accumulator/result vector shape"
    if is_scalar:
        require(acc is result is result.element, invalid)
    elif isinstance(result, VectorType):
        space = _iteration_space(op)
        shape = tuple(space[loop].extent for loop in _loops_of(op[INDEXING_MAPS][2]))
        expected = VectorType(shape, result.element, result.scalable)
        require(acc is result is expected, f"{invalid}, expected: '{expected}'")
    else:
        raise Invalid(invalid)
