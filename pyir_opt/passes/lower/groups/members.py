"""Each member of a group again, on rows. An op keeps its maps: only its types change."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.analysis.axes import Port
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_slice
from pyir_opt.dialects.mixed import Mixed, split
from pyir_opt.ir import INDEX, Operation, TensorType, Value, ignored_operands
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.lower.groups.rows import Rows


def add_member(op: Operation, rows: Rows) -> None:
    rows.origin = op.origin
    operands, results = list(filter(None, rows.sharing.operands[op])), rows.sharing.results[op]
    if rule := _ON_ROWS.get(op.defn):
        made: Sequence[Value] = [rule(op, rows, operands, results[0])]
    else:
        made = _loops(op, rows, operands, results)
    for port, row in zip(results, made, strict=True):
        rows.define(port, row)


def _loops(op: Operation, rows: Rows, operands: list[Port], results: list[Port]) -> Sequence[Value]:
    count, ignored = len(operands) - len(results), ignored_operands(op)
    inputs = list(map(rows.row, operands[:count]))
    inits = [
        rows.destination(result)
        if position in ignored or result.value in rows.targets
        else rows.row(operands[position])
        for position, result in enumerate(results, count)
    ]
    copy = op.clone()
    copy.set_operands(inputs + inits)
    for value, init in zip(copy.results, inits, strict=True):
        value.type = init.type
    # A shared loop runs along an axis of every result, and starts where the row does.
    starts = dict(zip(results[0].indexing, rows.offsets(results[0]), strict=True))
    for index in copy.body.ops if copy.regions else ():
        if index.defn is linalg.index and isinstance(start := starts.get(index[linalg.DIM]), Value):
            users = list(index.result.users)
            shifted = Builder().after(index).build(arith.addi, start, index.result).result
            for user in users:
                user.replace_operand(index.result, shifted)
    return rows.insert(copy).results


def _slice(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    (source,), (offsets, sizes, strides) = operands, tensor.slice_bounds(op)
    for axis, (leading, left) in enumerate(rows.sharing.layout(source)):
        if leading:
            sizes[axis] = left if isinstance(left, int) else rows.extents[left]
    box = [offsets, sizes, strides]
    return build_slice(rows, op.defn, [rows.row(source)], box, rows.type(result)).result


def _cast(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    return build_cast(rows, rows.row(operands[0]), rows.type(result))


def _collapse(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    collapsed = rows.build(op.defn, rows.row(operands[0]), attrs=op.attrs).result
    return build_cast(rows, collapsed, rows.type(result))


def _expand(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    groups, (static, dynamic) = op[tensor.REASSOCIATION], split(rows.sizes(result))
    coarse = TensorType(tensor.collapsed_shape(static, groups), op.result.type.element)
    attrs = [tensor.REASSOCIATION(groups), tensor.OUTPUT_SHAPE(static)]
    source = build_cast(rows, rows.row(operands[0]), coarse)
    return rows.build(op.defn, source, dynamic, attrs=attrs).result


def _reshape(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    sizes = [rows.extents[left] for _, left in rows.sharing.layout(result)]
    shape = rows.build(tensor.from_elements, sizes, types=[TensorType((len(sizes),), INDEX)])
    return rows.build(
        op.defn, rows.row(operands[0]), shape.result, types=[rows.type(result)]
    ).result


def _insert_slice(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    (part, whole), (offsets, _, strides) = operands, tensor.slice_bounds(op)
    tensors = [rows.row(part), rows.targets.get(op.result) or rows.row(whole)]
    box = [offsets, rows.sizes(part), strides]
    return build_slice(rows, op.defn, tensors, box, rows.type(result)).result


# Left as they are, these two would be made in a buffer of their own, and then copied.


def _pad(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    filled = rows.build(linalg.fill, op.body.terminator.operands, [rows.destination(result)])
    return _insert(rows, operands[0], filled.result, tensor.padding(op)[0])


def _concat(op: Operation, rows: Rows, operands: Sequence[Port], result: Port) -> Value:
    whole, axis, start = rows.destination(result), op[tensor.DIM], 0
    for part in operands:
        whole = _insert(rows, part, whole, [start * (i == axis) for i in range(whole.type.rank)])
        start += part.value.type.shape[axis] or 0
    return whole


def _insert(rows: Rows, part: Port, whole: Value, offsets: Mixed) -> Value:
    box = [offsets, *rows.box(part)[1:]]
    return build_slice(rows, tensor.insert_slice, [rows.row(part), whole], box, whole.type).result


_ON_ROWS = {
    tensor.extract_slice: _slice,
    tensor.cast: _cast,
    tensor.collapse_shape: _collapse,
    tensor.expand_shape: _expand,
    tensor.reshape: _reshape,
    tensor.insert_slice: _insert_slice,
    tensor.pad: _pad,
    tensor.concat: _concat,
}
"""For each `tensor` op, what builds the row of its result from the ports of its tensors."""
