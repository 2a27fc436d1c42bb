"""`transfer_read` and `transfer_write`, which move a block of a memref or a tensor.

    vector.transfer_read %m[%i, %j, %k], %pad {permutation_map = (d0, d1, d2) -> (d2, 0, d0)}

Element `[a, b, c]` of this vector is `%m[%i + c, %j, %k + a]`: the map names the axis of the buffer
along which each axis of the vector runs, and a 0 in it repeats the elements. Past the end of an
axis a read gives the padding and a write does nothing, unless `in_bounds` promises that the block
fits there. A mask has the axes of the block as it lies in the buffer, so here those of `[c, a]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects.numeric import Array, Unsupported, np
from pyir_opt.dialects.regions import check_result_types
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.dialects.vector.addressing import Base, consecutive, read, write
from pyir_opt.dialects.vector.base import (
    A_MASK,
    BASE,
    MASK_AXES,
    NEW_TENSOR,
    RESULT,
    VALUE,
    Axis,
    axes_of,
    check_indices,
    dialect,
    shape_of,
    vector_of,
)
from pyir_opt.dialects.vector.layouts import row_bits
from pyir_opt.ir import (
    I1,
    IGNORED_OPERANDS,
    AffineMap,
    ComplexType,
    Constraint,
    DictAttr,
    Key,
    MemRefType,
    Operand,
    Operation,
    OptionalOperand,
    ShapedType,
    TensorType,
    Type,
    VectorType,
    require,
)
from pyir_opt.ir.affine import Constant
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.interfaces import PLAIN_ACCESS
from pyir_opt.ir.keys import AFFINE_MAP, BOOL, array_of
from pyir_opt.ir.traits import INDEXED_ACCESS
from pyir_opt.ir.types import is_scalable
from pyir_opt.syntax import Draft, Form, Name, Printer

PADDING = Operand("padding")
OWN_MASK = OptionalOperand("mask", A_MASK)
PERMUTATION_MAP = Key("permutation_map", AFFINE_MAP)
IN_BOUNDS = Key("in_bounds", array_of(BOOL, "1-bit boolean array attribute"))

A_BUFFER = Constraint(
    "memref or ranked tensor of any type values",
    lambda type: isinstance(type, MemRefType | TensorType),
)


def transferred_type(op: Operation) -> Type:
    return (op.result if op.defn is transfer_read else op[VALUE]).type


def _minor_identity(dims: int, results: int) -> AffineMap:
    """The map that a transfer has by default, with which the vector lies along the last axes."""
    return AffineMap.select(dims, range(max(0, dims - results), dims))


def _mask_order(map: AffineMap) -> list[int]:
    """The axes of the vector that are not repeated, in the order that they have in the buffer."""
    pairs = [(along, axis) for axis, along in enumerate(map.positions) if along is not None]
    return [axis for _, axis in sorted(pairs)]


def _mask_axes(map: AffineMap, vector: Type) -> list[Axis]:
    axes = axes_of(vector)
    return [axes[axis] for axis in _mask_order(map)] or [Axis(1)]


# ---- Syntax


class _TransferForm(Form):
    def read_attrs(self, op: Draft, attrs: DictAttr | None, base: Type, vector: Type) -> None:
        """Fills in the map and `in_bounds`, which the text may leave out."""
        require(A_BUFFER.accepts(base), "requires memref or ranked tensor type")
        require(isinstance(vector, VectorType), "requires vector type")
        op.add_attrs(attrs)
        if PERMUTATION_MAP.name not in op.attrs.by_name:
            rank = max(0, vector.rank - base.element.rank)
            custom = "expected a custom permutation_map when rank(source) != rank(destination)"
            require(rank <= base.rank, custom)
            op.set(PERMUTATION_MAP(_minor_identity(base.rank, rank)))
        if IN_BOUNDS.name not in op.attrs.by_name:
            op.set(IN_BOUNDS((False,) * len(PERMUTATION_MAP.values[op.attrs].results)))

    def use_mask(self, op: Draft, mask: Name | None, base: Type, vector: Type) -> None:
        if mask is None:
            op.use([], ())
            return
        map = PERMUTATION_MAP.values[op.attrs]
        require(not isinstance(base.element, VectorType), _NO_MASKS)
        require(
            len(map.results) == vector.rank,
            "expected the same rank for the vector and the results of the permutation map",
        )
        op.use([mask], vector_of(_mask_axes(map, vector), I1))

    def write_end(self, op: Operation, p: Printer) -> str:
        """The mask, and the attributes that do not have their defaults."""
        map, mask = op[PERMUTATION_MAP], op[OWN_MASK]
        usual = [PERMUTATION_MAP] if map is _minor_identity(map.dims, len(map.results)) else []
        attrs = p.attrs(op, *usual) if any(op[IN_BOUNDS]) else p.attrs(op, *usual, IN_BOUNDS)
        return f", {mask.name}{attrs}" if mask else attrs


class ReadForm(_TransferForm):
    rule = 'VALUE indices "," VALUE ["," VALUE] [dict] ":" type "," type'

    def read(
        self,
        op: Draft,
        base: Name,
        indices: list[Name],
        padding: Name,
        mask: Name | None,
        attrs: DictAttr | None,
        base_type: Type,
        vector: Type,
    ) -> None:
        self.read_attrs(op, attrs, base_type, vector)
        op.use([base], base_type)
        op.use(indices, INDICES.fixed_type)
        op.use([padding], base_type.element)
        self.use_mask(op, mask, base_type, vector)
        op.types = [vector]

    def write(self, op: Operation, p: Printer) -> str:
        start = f"{op[BASE].name}[{p.values(op[INDICES])}], {op[PADDING].name}"
        return f" {start}{self.write_end(op, p)} : {p.types([op[BASE], op.result])}"


class WriteForm(_TransferForm):
    rule = 'VALUE "," VALUE indices ["," VALUE] [dict] ":" type "," type'

    def read(
        self,
        op: Draft,
        value: Name,
        base: Name,
        indices: list[Name],
        mask: Name | None,
        attrs: DictAttr | None,
        vector: Type,
        base_type: Type,
    ) -> None:
        self.read_attrs(op, attrs, base_type, vector)
        op.use([value], vector)
        op.use([base], base_type)
        op.use(indices, INDICES.fixed_type)
        self.use_mask(op, mask, base_type, vector)
        op.types = [base_type] if isinstance(base_type, TensorType) else []

    def write(self, op: Operation, p: Printer) -> str:
        start = f"{op[VALUE].name}, {op[BASE].name}[{p.values(op[INDICES])}]"
        return f" {start}{self.write_end(op, p)} : {p.types([op[VALUE], op[BASE]])}"


# ---- Meaning


def spread_mask(op: Operation, mask: Array) -> Array:
    """Views a mask of the transfer with the vector's axes. A repeated axis gets the extent 1."""
    map = op[PERMUTATION_MAP]
    order = _mask_order(map)
    repeated = [axis for axis, along in enumerate(map.positions) if along is None]
    return np.expand_dims(mask.transpose(np.argsort(order)) if order else mask[0, ...], repeated)


def _block(
    op: Operation, base: Base, starts: Sequence[Array], masks: Sequence[Array]
) -> tuple[list[Array], Array | None]:
    """The indices of the vector's elements, and which of them are moved, or None if all are."""
    vector, element = transferred_type(op), op[BASE].type.element
    along = op[PERMUTATION_MAP].positions
    if (vector.element, vector.shape[len(along) :]) != (element.element, element.shape):
        raise Unsupported(f"a transfer that reinterprets '{element}' as a part of a '{vector}'")
    shape = shape_of(vector)[: len(along)]
    indices = consecutive(starts, along, shape)
    conditions = [spread_mask(op, mask) for mask in masks]
    for axis, promised in zip(along, op[IN_BOUNDS], strict=True):
        if axis is not None and not promised:
            conditions.append(indices[axis] < base.shape[axis])
    if not (conditions or None in along):
        return indices, None
    return indices, reduce(np.logical_and, conditions, np.ones(shape, bool))


@dialect.op(
    "transfer_read",
    INDEXED_ACCESS,
    operands=[BASE.typed(A_BUFFER), INDICES, PADDING, OWN_MASK],
    results=[RESULT],
    attrs=[PERMUTATION_MAP, IN_BOUNDS],
    effects=[Reads(BASE), MayBeUndefined()],
    format=ReadForm(),
)
def transfer_read(op: Operation, base: Base, *rest: Array) -> Array:
    """A block of a memref or a tensor, with padding where it is masked off or out of bounds."""
    starts, (padding, *masks) = rest[: base.ndim], rest[base.ndim :]
    return read(base, *_block(op, base, starts, masks), padding)


@dialect.op(
    "transfer_write",
    INDEXED_ACCESS,
    operands=[VALUE, BASE.typed(A_BUFFER), INDICES, OWN_MASK],
    results=[NEW_TENSOR],
    attrs=[PERMUTATION_MAP, IN_BOUNDS],
    effects=[Writes(BASE), MayBeUndefined()],
    format=WriteForm(),
)
def transfer_write(op: Operation, value: Array, base: Base, *rest: Array) -> list[Array]:
    """Writes a block of a memref or a tensor, except where it is masked off or out of bounds."""
    indices, active = _block(op, base, rest[: base.ndim], rest[base.ndim :])
    return write(base, indices, value, active)


@IGNORED_OPERANDS.on(transfer_write)
def _overwritten_in_full(op: Operation) -> list[int]:
    """A block of the tensor's own size that is in bounds can only start at its first element."""
    base, vector, map = op[BASE].type, op[VALUE].type, op[PERMUTATION_MAP]
    is_masked = op[OWN_MASK] or (op.parent and op.parent.name == "vector.mask")
    if is_masked or not (op.results and map.is_permutation and all(op[IN_BOUNDS])):
        return []
    same_size = (vector.shape, vector.element) == (map.evaluate(base.shape), base.element)
    return [BASE.position(op)] if same_size and not is_scalable(vector) else []


@PLAIN_ACCESS.on(transfer_read, transfer_write)
def _is_plain(op: Operation) -> bool:
    map = op[PERMUTATION_MAP]
    is_in_order = map is _minor_identity(map.dims, len(map.results))
    return is_in_order and all(op[IN_BOUNDS]) and not op[OWN_MASK]


@MASK_AXES.on(transfer_read, transfer_write)
def _axes_of_mask(op: Operation) -> list[Axis]:
    return _mask_axes(op[PERMUTATION_MAP], transferred_type(op))


# ---- Verification

_NO_MASKS = "does not support masks with vector element type"


@transfer_read.checks_types
@transfer_write.checks_types
def _check_transfer(op: Operation) -> None:
    check_indices(op)
    removed = "masked attribute has been removed. Use in_bounds instead."
    require("masked" not in op.attrs.by_name, removed)
    element, vector = op[BASE].type.element, transferred_type(op)
    has_vectors = isinstance(element, VectorType)
    unit = "minor 1-D vector of the source" if has_vectors else "source element type"
    require(
        row_bits(vector) % (row_bits(element) or 1) == 0,
        "requires the bitwidth of the minor 1-D vector to be an integral multiple of the bitwidth "
        f"of the {unit}",
    )
    require(
        element.rank <= vector.rank,
        "requires source vector element and vector result ranks to match.",
    )
    _check_map(op, vector.rank - element.rank)
    if mask := op[OWN_MASK]:
        require(not has_vectors, _NO_MASKS)
        inferred = vector_of(_axes_of_mask(op), I1)
        require(
            mask.type is inferred,
            f"inferred mask type ('{inferred}') and mask operand type ('{mask.type}') don't match",
        )


def _check_map(op: Operation, rank: int) -> None:
    map, promises = op[PERMUTATION_MAP], len(op[IN_BOUNDS])
    require(
        len(map.results) == rank,
        "requires a permutation_map with result dims of the same rank as the vector type",
    )
    require(not map.symbols, "requires permutation_map without symbols")
    require(
        map.dims == op[BASE].type.rank,
        "requires a permutation_map with input dims of the same rank as the source type",
    )
    require(
        promises == rank,
        f"expects the in_bounds attr of same rank as permutation_map results: {map} vs inBounds "
        f"of size: {promises}",
    )
    dims = [along for along in map.positions if along is not None]
    require(
        len(dims) + map.results.count(Constant(0)) == rank,
        "requires a projected permutation_map (at most one dim or the zero constant can appear in "
        "each result)",
    )
    require(
        len(set(dims)) == len(dims),
        "requires a permutation_map that is a permutation (found one dim used more than once)",
    )


@transfer_read.checks_types
def _check_padding(op: Operation) -> None:
    padding, element = op[PADDING].type, op[BASE].type.element
    if isinstance(element, VectorType):
        require(padding is element, "requires source element type and padding type to match.")
        return
    require(
        not isinstance(padding, ComplexType | ShapedType),
        "requires valid padding vector elemental type.",
    )
    require(padding is element, "requires formal padding and source of the same elemental type")


@transfer_write.checks_types
def _check_write(op: Operation) -> None:
    require(None not in op[PERMUTATION_MAP].positions, "should not have broadcast dimensions")
    results, tensors = len(op.results), int(isinstance(op[BASE].type, TensorType))
    require(
        results == tensors,
        f"expected the number of tensor results ({results}) to be equal to the number of output "
        f"tensors ({tensors})",
    )
    check_result_types(op, [BASE.position(op)] * results)
