"""Ops that make masks, and `vector.mask`, which applies one to the op in its region."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from pyir_opt.dialects.numeric import Array, Runner, np
from pyir_opt.dialects.regions import check_one_block
from pyir_opt.dialects.vector.accesses import gather
from pyir_opt.dialects.vector.base import (
    ANY_MASK,
    MASK,
    MASK_AXES,
    RESULT,
    axes_of,
    dialect,
    shape_of,
    vector_of,
)
from pyir_opt.dialects.vector.transfers import spread_mask, transfer_read
from pyir_opt.ir import (
    I1,
    INDEX,
    OPERANDS,
    RESULTS,
    Block,
    DictAttr,
    Invalid,
    Key,
    Operation,
    OptionalOperand,
    Type,
    VectorType,
    require,
)
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.flow import runs_one_region
from pyir_opt.ir.keys import INT64_ARRAY
from pyir_opt.ir.traits import FIXED_BODY, SINGLE_BLOCK, TERMINATOR
from pyir_opt.ir.verifier import check_definition
from pyir_opt.syntax import RETURN_LIKE, Draft, Form, Name, Printer, RegionDraft

MASK_DIM_SIZES = Key("mask_dim_sizes", INT64_ARRAY)
PASSTHRU = OptionalOperand("passthru")


def _corner(type: Type, sizes: Iterable[int | Array]) -> Array:
    """True where each index is below the size for its axis. A 0-d mask is a row of one element."""
    indices = np.indices(shape_of(type) or (1,), sparse=True)
    below = (index < size for index, size in zip(indices, sizes, strict=True))
    return reduce(np.logical_and, below).reshape(shape_of(type))


@dialect.op(
    "create_mask",
    operands=[OPERANDS.typed(INDEX)],
    results=[RESULT.typed(ANY_MASK)],
    effects=PURE,
    format="$operands attr-dict `:` type($result)",
)
def create_mask(op: Operation, *sizes: Array) -> Array:
    """A mask that is on for the first so many positions of each axis."""
    return _corner(op.result.type, sizes)


@create_mask.checks_types
def _check_create_mask(op: Operation) -> None:
    rank, count = op.result.type.rank, len(op.operands)
    require(rank or count == 1, "must specify exactly one operand for 0-D create_mask")
    require(count == max(1, rank), "must specify an operand for each result vector dimension")


@dialect.op(
    "constant_mask",
    results=[RESULT.typed(ANY_MASK)],
    attrs=[MASK_DIM_SIZES],
    effects=PURE,
    format="$mask_dim_sizes attr-dict `:` type($result)",
)
def constant_mask(op: Operation) -> Array:
    """A `create_mask` whose sizes are numbers."""
    return _corner(op.result.type, op[MASK_DIM_SIZES])


@constant_mask.checks_types
def _check_constant_mask(op: Operation) -> None:
    sizes, axes = op[MASK_DIM_SIZES], axes_of(op.result.type)
    if not axes:
        require(len(sizes) == 1, "array attr must have length 1 for 0-D vectors")
        require(sizes[0] in (0, 1), "mask dim size must be either 0 or 1 for 0-D vectors")
        return
    require(len(sizes) == len(axes), "must specify array attr of size equal vector result rank")
    for size, axis in zip(sizes, axes, strict=True):
        require(
            0 <= size <= axis.extent,
            "array attr of size out of bounds of vector result dimension size",
        )
        require(
            size in (0, axis.extent) or not axis.scalable,
            "only supports 'none set' or 'all set' scalable dimensions",
        )
    require(
        all(sizes) or not any(sizes),
        "expected all mask dim sizes to be zeros, as a result of conjunction with zero mask dim",
    )


yield_ = dialect.declare(
    "yield",
    "Ends the region of a `vector.mask`.",
    TERMINATOR,
    operands=[OPERANDS],
    format=RETURN_LIKE,
)


def masked_op(op: Operation) -> Operation | None:
    """The op that a `vector.mask` encloses. There is none if it only yields values from outside."""
    return op.body.terminator.previous


def selects_yielded(op: Operation) -> bool:
    """Whether a mask around no op chooses between the vector that it yields and its `passthru`."""
    if not (passthru := op[PASSTHRU]) or op.result_types != (passthru.type,):
        return False
    is_vector = isinstance(passthru.type, VectorType)
    return is_vector and axes_of(op[MASK].type) == axes_of(passthru.type)


class MaskForm(Form):
    """`%m { vector.reduction ... } : vector<8xi1> -> f32`, with no name for the inner result."""

    rule = 'VALUE ["," VALUE] region [dict] ":" type [arrow_types]'

    def read(
        self,
        op: Draft,
        mask: Name,
        passthru: Name | None,
        region: RegionDraft,
        attrs: DictAttr | None,
        type: Type,
        results: Sequence[Type] | None,
    ) -> None:
        op.types = results or ()
        require(op.types or not passthru, "expects a result if passthru operand is provided")
        op.use([mask], type)
        op.use([passthru] if passthru else [], op.types[:1] if passthru else ())
        op.add_region(region)
        op.add_attrs(attrs)

    def write(self, op: Operation, p: Printer) -> str | None:
        if (passthru := op[PASSTHRU]) and (passthru.type,) != op.result_types[:1]:
            return None  # MLIR does not verify this type if no op is masked.
        inner = p.without_results(masked_op(op) or op.body.terminator)
        types = p.show(op[MASK].type) + p.result_types(op.result_types)
        return f" {p.values(op.operands)} {{ {inner} }}{p.attrs(op)} : {types}"


@dialect.op(
    "mask",
    # The op inside means something else than it would outside, so no pass may fold or merge it.
    SINGLE_BLOCK | FIXED_BODY,
    operands=[MASK, PASSTHRU],
    results=[RESULTS],
    regions=["body"],
    effects=PURE,
    flow=runs_one_region,
    format=MaskForm(),
)
def mask(op: Operation, run: Runner, on: Array, passthru: Array | None = None) -> Sequence[Array]:
    """Runs the op in its region only on the elements where the mask is on."""
    if not (inner := masked_op(op)):
        yielded = run.region(op.regions[0], [])
        if passthru is None or not selects_yielded(op):
            return yielded
        return [np.where(on, yielded[0], passthru)]
    results = run.operation(inner, [*map(run.value, inner.operands), on])
    if inner.defn is gather:  # MLIR's lowering gives 0 where this mask is off.
        passthru = np.zeros(on.shape, results[0].dtype)
    elif passthru is not None:
        on = spread_mask(inner, on)
    else:
        return results
    merged = run.buffer(passthru)
    merged.write(results[0], lambda read, whole: np.copyto(whole, read, where=on))
    return [merged.result()]


@mask.implies
def _imply_yield(op: Operation) -> None:
    region = op.regions[0]
    block = region.blocks[0] if region.blocks else region.append(Block())
    if not (block.last and block.last.defn is yield_):
        block.append(Operation(yield_, block.last.results if block.last else (), origin=op.origin))


@mask.checks_structure
def _check_mask(op: Operation) -> None:
    check_one_block(op)
    require(not op.body.args, "region should have no arguments")
    require(len(op.body.ops) <= 2, "expects only one operation to mask")
    end = op.body.terminator
    require(end.defn is yield_, "expects a terminator within the mask region")
    if inner := masked_op(op):
        _check_masked_op(op, inner)
    require(
        end.operand_types == op.result_types,
        "expects results to match mask region yielded values, in number and in type",
    )


def _check_masked_op(op: Operation, inner: Operation) -> None:
    if not (mask_axes := MASK_AXES.of(inner)):
        raise Invalid("expects a MaskableOpInterface within the mask region")
    check_definition(inner)  # Only a valid op can say what mask it takes.
    require(
        len(inner.results) == len(op.results),
        "expects number of results to match maskable operation number of results",
    )
    require(
        list(inner.results) == op.body.terminator.operands,
        "expects all the results from the MaskableOpInterface to match all the values returned "
        "by the terminator",
    )
    require(
        inner.result_types == op.result_types,
        "expects result type to match maskable operation result type",
    )
    expected = vector_of(mask_axes(inner), I1)
    require(op[MASK].type is expected, f"expects a '{expected}' mask for the maskable operation")
    if passthru := op[PASSTHRU]:
        require(
            inner.defn is transfer_read,
            "doesn't expect a passthru argument for this maskable operation",
        )
        require(passthru.type is op.result.type, "expects passthru type to match result type")
