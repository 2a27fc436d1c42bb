"""Makes Paddle's broadcasting of dynamic extents explicit.

Paddle broadcasts any extent that is 1 at run time, while `nn` broadcasts only a 1 written in a
type. So a converter puts an `nn.stretch` on each `?` that meets another extent. When the whole
function is built, the shape analysis finds the stretches that change nothing, and they are erased.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import nn
from pyir_opt.dialects.nn.operands import INPUT, SIZE_OPERANDS
from pyir_opt.importers.paddle.tensors import Size, Tensor
from pyir_opt.ir import Operation, Value
from pyir_opt.ir.builder import Builder


def stretched(x: Tensor, sizes: Mapping[int, Size]) -> Tensor:
    """Repeats each of these axes to its size, if it is a `?` that turns out to be 1."""
    wanted = {x.axis(axis): size for axis, size in sizes.items() if size != 1}
    shape = [wanted.get(axis, nn.KEEP) if n is None else nn.KEEP for axis, n in enumerate(x.shape)]
    return x if all(size == nn.KEEP for size in shape) else x.apply(nn.stretch, shape=shape)


def stretched_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Stretches `x` for a broadcast to a shape, which is aligned from the right."""
    return stretched(x, {axis: shape[axis] for axis in range(-min(x.rank, len(shape)), 0)})


def stretched_against(x: Tensor, other: Tensor, skip: int = 0) -> Tensor:
    """Stretches `x` for a broadcast against another tensor, except on the last `skip` axes."""
    shared = range(-min(x.rank, other.rank), -skip)
    return stretched(x, {axis: other.size(axis) for axis in shared if x.shape[axis] is None})


def broadcastable(*tensors: Tensor, skip: int = 0) -> list[Tensor]:
    """Stretches tensors against each other. The op that takes them checks that they then fit."""
    ready = list(tensors)
    for index, x in enumerate(tensors):
        for other in tensors:
            if other.value is not x.value:
                ready[index] = stretched_against(ready[index], other, skip)
    return ready


def drop_needless_stretches(function: Operation) -> None:
    """An axis needs no stretch if it provably has the same extent before and after."""
    shapes = Shapes(function)
    stretches = [op for op in function.walk() if op.defn is nn.stretch]
    changes = [_changed_axes(op, shapes) for op in stretches]
    for op, axes in zip(stretches, changes, strict=True):
        result = _stretch_of_axes(op, axes) if axes else op[INPUT]
        op.result.replace_uses(result)
        op.erase()


def _changed_axes(op: Operation, shapes: Shapes) -> list[int]:
    before, after = shapes.extents(op[INPUT], op), shapes.extents(op.result, op)
    return [axis for axis, extent in enumerate(before) if extent != after[axis]]


def _stretch_of_axes(op: Operation, axes: Sequence[int]) -> Value:
    """Rebuilds a stretch so that it applies only to these axes."""
    builder = Builder().before(op)
    x = Tensor(builder, op[INPUT])
    operands = [Tensor(builder, value) for value in op[SIZE_OPERANDS]]
    sizes = [operands.pop(0) if size == nn.DYNAMIC else size for size in op[nn.SHAPE]]
    result = stretched(x, {axis: sizes[axis] for axis in axes}).value
    result.name = op.result.name
    return result
