"""Elements and slices of tensors. Extents are in `extents`, and reshapes in `reshapes`."""

from __future__ import annotations

from pyir_opt.dialects import tensor
from pyir_opt.dialects.mixed import Mixed, with_lists
from pyir_opt.ir import Operation, Type, Value, integer_of, splat_of, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms import extents
from pyir_opt.transforms.canonical import reshapes
from pyir_opt.transforms.canonical.constants import build_uniform
from pyir_opt.transforms.canonical.folding import folding


@rule(
    tensor.splat,
    tensor.extract,
    lambda defn: defn.traits & traits.VIEW and defn.dialect_name == "tensor",
)
def keep_splat(op: Operation, rw: Rewriter) -> Outcome:
    """A part or a view of a splat -> a splat, whatever its size"""
    number, type = splat_of(op.operands[0]), op.result.type
    return build_uniform(rw, number, type) if number and number.type is type.element else None


@rule(tensor.extract)
def extract_known_element(op: Operation, rw: Rewriter) -> Outcome:
    """An element of a splat, of from_elements, or that was just inserted -> that scalar"""
    source, *indices = op.operands
    if splat := source.made_by(tensor.splat):
        return splat.operands[0]
    if (insert := source.made_by(tensor.insert)) and insert.operands[2:] == indices:
        return insert.operands[0]
    if not (listed := source.made_by(tensor.from_elements)):
        return None
    position = 0
    for index, extent in zip(map(integer_of, indices), source.type.shape, strict=True):
        if index is None or extent is None or not 0 <= index < extent:
            return None
        position = position * extent + index
    return listed.operands[position]


def _with_numbers(items: Mixed) -> Mixed:
    numbers = (item if isinstance(item, int) else integer_of(item) for item in items)
    return [item if n is None or n < 0 else n for item, n in zip(items, numbers, strict=True)]


def _stays_inside(whole: Type, offsets: Mixed, sizes: Mixed, strides: Mixed) -> bool:
    """As far as the numbers say. A slice that they put outside would not be valid IR."""
    for extent, offset, size, stride in zip(whole.shape, offsets, sizes, strides, strict=True):
        if extent is not None and isinstance(offset, int):
            reach = (size - 1) * stride if isinstance(size, int) and isinstance(stride, int) else 0
            if offset + max(reach, 0) >= extent:
                return False
    return True


@rule(tensor.extract_slice, tensor.insert_slice, tensor.parallel_insert_slice)
def inline_slice_constants(op: Operation, rw: Rewriter) -> Outcome:
    """x[%c2] [4] [%c1] -> x[2] [4] [1]"""
    tensors = op.operands[: 1 if op.defn is tensor.extract_slice else 2]
    offsets, sizes, strides = old = tensor.slice_bounds(op)
    # A size would change the type too, and a cast back would only hide the slice from its users.
    new = [_with_numbers(offsets), sizes, _with_numbers(strides)]
    if new == old or not _stays_inside(tensors[-1].type, *new):
        return None
    operands, attrs = with_lists(tensors, tensor.SLICE_KEYS, new)
    rw.set_operands(op, operands)
    rw.set_attrs(op, op.attrs.updated(*attrs))
    return op


def _is_whole(op: Operation, whole: Value) -> bool:
    offsets, sizes, strides = tensor.slice_bounds(op)
    if any(offsets) or any(stride != 1 for stride in strides):
        return False
    return all(extents.is_extent(size, whole, axis) for axis, size in enumerate(sizes))


@rule(tensor.extract_slice)
def extract_known_slice(op: Operation, rw: Rewriter) -> Outcome:
    """x[all] -> x, and (x with y at s)[s] -> y"""
    source, type = op.operands[0], op.result.type
    if source.type is type and _is_whole(op, source):
        return source
    insert = source.made_by(tensor.insert_slice)
    if not (insert and insert.operands[0].type is type):
        return None
    return insert.operands[0] if tensor.slice_bounds(insert) == tensor.slice_bounds(op) else None


@rule(tensor.insert_slice)
def insert_known_slice(op: Operation, rw: Rewriter) -> Outcome:
    """x with x[s] at s -> x, and x with y at all -> y"""
    part, whole = op.operands[:2]
    extract = part.made_by(tensor.extract_slice)
    same_tensor = extract and extract.operands[0] is whole
    if extract and same_tensor and tensor.slice_bounds(extract) == tensor.slice_bounds(op):
        return whole
    return part if part.type is whole.type and _is_whole(op, whole) else None


@rule(tensor.pad)
def drop_empty_padding(op: Operation, rw: Rewriter) -> Outcome:
    """pad(x, 0, 0) -> x"""
    source = op.operands[0]
    pads = op[tensor.NOFOLD] or any(any(_with_numbers(side)) for side in tensor.padding(op))
    return source if source.type is op.result.type and not pads else None


@rule(tensor.concat)
def drop_lone_concat(op: Operation, rw: Rewriter) -> Outcome:
    """concat(x) -> x"""
    return op.operands[0] if op.operand_types == op.result_types else None


RULES = [
    keep_splat,
    *extents.RULES,
    *reshapes.RULES,
    extract_known_element,
    inline_slice_constants,
    extract_known_slice,
    insert_known_slice,
    drop_empty_padding,
    drop_lone_concat,
    folding(tensor.dialect),
]
