"""When an `nn` op of constants is computed. An `nn.full` counts as a constant operand."""

from __future__ import annotations

from pyir_opt.dialects.folds import FOLD_OF_CONSTANTS, Folded, Known, check_sizes, compute
from pyir_opt.dialects.nn.creation import arange, full
from pyir_opt.dialects.nn.family import dialect
from pyir_opt.dialects.nn.operands import INPUT
from pyir_opt.dialects.nn.windows import conv2d, pool2d, window_padding
from pyir_opt.ir import DenseAttr, Operation, TensorType, Type, Value

NEVER_FOLDED = (full, arange)
"""Each is as short as a constant, and unlike one it may be overwritten."""


def _fold_constants(op: Operation, known: Known, *operands: Value) -> Folded:
    """f(constants) -> constant"""
    constants = []
    for value in operands:
        number = known.splat(value) if value.type.static else None
        attr = DenseAttr.filled(value.type, number) if number else known.constant(value)
        if not isinstance(attr, DenseAttr):
            return None
        constants.append(attr)
    if op.defn in NEVER_FOLDED:
        return None
    padded = [_padded_image(op)] if op.defn in (conv2d, pool2d) else []
    check_sizes([*op.operand_types, *op.result_types, *padded])
    return compute(op, constants)


def _padded_image(op: Operation) -> Type:
    """What the windows slide over. With long strides it is far larger than the result."""
    image = op[INPUT].type
    sides = zip(image.shape, *window_padding(op), strict=True)
    shape = tuple(before + (extent or 0) + after for extent, before, after in sides)
    return TensorType(shape, image.element)


FOLD_OF_CONSTANTS.on(*dialect.ops.values())(_fold_constants)
