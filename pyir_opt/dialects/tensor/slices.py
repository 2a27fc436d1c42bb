"""Ops that read or write a strided box of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.mixed import (
    STATIC_PART,
    Mixed,
    MixedNames,
    check_mixed,
    computed_lists,
    mixed_lists,
    read_mixed,
    spell_mixed,
)
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.dialects.tensor.base import DEST, dialect
from pyir_opt.ir import DictAttr, Key, Operation, Shape, TensorType, Type, require
from pyir_opt.ir.constraints import A_RANKED_TENSOR, AN_INDEX
from pyir_opt.ir.effects import PURE, MayBeUndefined, Writes
from pyir_opt.ir.traits import SLICE, VIEW, YIELDS
from pyir_opt.syntax import Draft, Form, Name, Printer

OFFSETS = Key("static_offsets", STATIC_PART)
SIZES = Key("static_sizes", STATIC_PART)
STRIDES = Key("static_strides", STATIC_PART)
SLICE_KEYS = (OFFSETS, SIZES, STRIDES)

_BOUNDS = [AN_INDEX.many] * len(SLICE_KEYS)


def slice_bounds(op: Operation) -> list[Mixed]:
    """The offsets, the sizes and the strides."""
    tensors = len(op.defn.operands) - len(SLICE_KEYS)
    return mixed_lists(op, SLICE_KEYS, op.operands[tensors:])


def kept_axes(sizes: Shape, shape: Shape) -> list[int] | None:
    """Which of the sizes are the axes of a slice of this shape; it may drop those of 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def _read_bounds(op: Draft, bounds: list[MixedNames], attrs: DictAttr | None) -> None:
    op.add_attrs(attrs)
    for key, items in zip(SLICE_KEYS, bounds, strict=True):
        read_mixed(op, key, items)


def _write_bounds(op: Operation, p: Printer) -> str:
    return f"[{'] ['.join(map(spell_mixed, slice_bounds(op)))}]{p.attrs(op, *SLICE_KEYS)}"


class ExtractSliceForm(Form):
    terminal = "EXTRACT_SLICE"

    def read(
        self,
        op: Draft,
        source: Name,
        bounds: list[MixedNames],
        attrs: DictAttr | None,
        whole: Type,
        part: Type,
    ) -> None:
        op.use([source], whole)
        _read_bounds(op, bounds, attrs)
        op.types = [part]

    def write(self, op: Operation, p: Printer) -> str:
        source = op.operands[0]
        types = f"{p.show(source.type)} to {p.show(op.result.type)}"
        return f" {source.name}{_write_bounds(op, p)} : {types}"


class InsertSliceForm(Form):
    terminal = "INSERT_SLICE"

    def read(
        self,
        op: Draft,
        source: Name,
        dest: Name,
        bounds: list[MixedNames],
        attrs: DictAttr | None,
        part: Type,
        whole: Type,
    ) -> None:
        op.use([source], part)
        op.use([dest], whole)
        _read_bounds(op, bounds, attrs)
        op.types = [whole] * len(op.defn.results)

    def write(self, op: Operation, p: Printer) -> str:
        source, dest = op.operands[:2]
        types = f"{p.show(source.type)} into {p.show(dest.type)}"
        return f" {source.name} into {dest.name}{_write_bounds(op, p)} : {types}"


def _view(op: Operation, whole: Array, part: Type, dynamic: Sequence[Array]) -> Array:
    """The slice, sharing the memory of the whole."""
    bounds = computed_lists(op, SLICE_KEYS, dynamic)
    box: Array = whole[tuple(map(_range, whole.shape, *bounds))] if whole.ndim else whole
    return box.reshape([box.shape[axis] for axis in kept_axes(op[SIZES], part.shape) or ()])


def _range(extent: int, offset: int, size: int, stride: int) -> slice:
    if size == 0:
        return slice(0, 0)
    last = offset + (size - 1) * stride
    if size < 0 or not (0 <= offset < extent and 0 <= last < extent) or (size > 1 and not stride):
        raise Undefined(f"the slice [{offset}] [{size}] [{stride}] does not fit in {extent}")
    stop = last + (-1 if stride < 0 else 1)
    return slice(offset, None if stop < 0 else stop, stride or 1)


def write_slice(op: Operation, part: Array, whole: Array, dynamic: Sequence[Array]) -> None:
    """Do what an inserting op says, in place."""
    view = _view(op, whole, op.operands[0].type, dynamic)
    if view.shape != part.shape:
        raise Undefined(f"the source has the shape {list(part.shape)}, not {list(view.shape)}")
    view[...] = part


@dialect.op(
    "extract_slice",
    VIEW | SLICE,
    effects=[MayBeUndefined()],
    operands=[A_RANKED_TENSOR, *_BOUNDS],
    results=[A_RANKED_TENSOR],
    attrs=SLICE_KEYS,
    form=ExtractSliceForm(),
    infer=lambda op: [_full_rank_type(op, op.operands[0].type)],
    result_hint="extracted_slice",
)
def extract_slice(op: Operation, x: Array, *dynamic: Array) -> Array:
    """On each axis, `size` elements from `offset`, `stride` apart. Axes of 1 may be dropped."""
    return _view(op, x, op.result.type, dynamic)


@dialect.op(
    "insert_slice",
    effects=[Writes(DEST), MayBeUndefined()],
    operands=[A_RANKED_TENSOR, DEST, *_BOUNDS],
    results=[A_RANKED_TENSOR],
    attrs=SLICE_KEYS,
    form=InsertSliceForm(),
    infer=lambda op: [op.operands[1].type],
    result_hint="inserted_slice",
)
def insert_slice(op: Operation, part: Array, dest: Array, *dynamic: Array) -> Array:
    """The tensor with the elements that an `extract_slice` would read replaced."""
    updated = dest.copy()
    write_slice(op, part, updated, dynamic)
    return updated


parallel_insert_slice = dialect.declare(
    "parallel_insert_slice",
    "Writes one iteration's slice of a result of `scf.forall`.",
    YIELDS,
    effects=PURE,
    operands=[A_RANKED_TENSOR, A_RANKED_TENSOR, *_BOUNDS],
    attrs=SLICE_KEYS,
    form=InsertSliceForm(),
)


@parallel_insert_slice.checks_structure
def _check_in_parallel(op: Operation) -> None:
    parent = op.parent.name if op.parent else ""
    require(
        parent == "scf.forall.in_parallel", f"expected InParallelOpInterface parent, got:{parent}"
    )


@extract_slice.checks_types
def _check_extract_slice(op: Operation) -> None:
    _check_slice(op, op.operands[0].type, op.result.type)


@insert_slice.checks_types
@parallel_insert_slice.checks_types
def _check_insert_slice(op: Operation) -> None:
    part, whole = op.operand_types[:2]
    matches = all(type is whole for type in op.result_types)
    require(matches, "failed to verify that expected result type to match dest type")
    _check_slice(op, whole, part)


def _full_rank_type(op: Operation, whole: Type) -> Type:
    assert isinstance(whole, TensorType)
    return TensorType(op[SIZES], whole.element, whole.encoding)


def _check_slice(op: Operation, whole: Type, part: Type) -> None:
    groups = op.operand_groups()[-len(SLICE_KEYS) :]
    for what, key, dynamic in zip(("offset", "size", "stride"), SLICE_KEYS, groups, strict=True):
        check_mixed(what, op[key], dynamic, whole.rank)
        least = 0 if key is STRIDES else min((n or 0 for n in op[key]), default=0)
        require(least >= 0, f"expected {what}s to be non-negative, but got {least}")
    require(part.rank <= whole.rank, "expected rank to be smaller or equal to the other rank. ")
    require(
        kept_axes(op[SIZES], part.shape) is not None,
        f"expected type to be '{_full_rank_type(op, whole)}' or a rank-reduced version. "
        "(size mismatch) ",
    )
    require(part.element is whole.element, f"expected element type to be '{whole.element}'")
    _check_in_bounds(op, whole.shape)


def _check_in_bounds(op: Operation, shape: Shape) -> None:
    axes = zip(shape, op[OFFSETS], op[SIZES], op[STRIDES], strict=True)
    for axis, (extent, offset, size, stride) in enumerate(axes):
        if extent is None or offset is None:
            continue
        require(offset < extent, f"offset {axis} is out-of-bounds: {offset} >= {extent}")
        if size is not None and stride is not None:
            last = offset + (size - 1) * stride
            overrun = f"slice along dimension {axis} runs out-of-bounds: {last} >= {extent}"
            require(last < extent, overrun)
