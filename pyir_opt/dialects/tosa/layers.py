"""Convolutions, pools, products, Fourier transforms and reductions. Channels are the last axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyir_opt.dialects.tosa.base import (
    AXIS,
    BLOCK_SIZE,
    INPUT,
    MXINT8,
    NAN_MODE,
    OUTPUT,
    SCALAR,
    WITH_AXES,
    check_axis,
    check_shape,
    declare,
    extents,
    keeps_element,
    of_rank,
    one_of,
    operands,
    same_element,
)
from pyir_opt.ir import (
    F16,
    F32,
    I32,
    Extent,
    FloatType,
    IntegerType,
    Key,
    Operand,
    Operation,
    Result,
    Value,
    require,
)
from pyir_opt.ir.keys import ANY_TYPE, BOOL, INT64_ARRAY, confined

BLOCK_DATA = one_of(
    *map(FloatType, ("f8E4M3FN", "f8E5M2", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN")), MXINT8
)
BLOCK_SCALE = one_of(FloatType("f8E8M0FNU"))

_ACCUMULATORS = one_of(I32, IntegerType(48), F16, F32)
ACC_TYPE = Key(
    "acc_type", confined(ANY_TYPE, f"of {_ACCUMULATORS.description}", _ACCUMULATORS.accepts)
)
LOCAL_BOUND = Key("local_bound", BOOL, False)
WEIGHT = Operand("weight")


def check_blocks(data: Value, scale: Value) -> None:
    """Each 32 numbers along the last axis share a scale."""
    if data.type.ranked:
        *outer, last = data.type.shape
        require(not last or last % 32 == 0, f"expect last dimension ({last}) to be divisible by 32")
        check_shape(scale, (*outer, last and last // 32), "the scales")


def _numbers(name: str, count: int, least: int | None) -> Key[tuple[int, ...]]:
    kind = confined(INT64_ARRAY, f"with exactly {count} elements", lambda one: len(one) == count)
    if least is not None:
        kind = confined(kind, f"that are >= {least}", lambda one: min(one) >= least)
    return Key(name, kind)


def _check_windows(op: Operation, kernel: Sequence[Extent], dilation: Sequence[int]) -> None:
    """On each spatial axis the windows must tile the padded input exactly, one for each output."""
    rank, pad, stride = len(kernel) + 2, op[op.defn.keys["pad"]], op[op.defn.keys["stride"]]
    inputs, outputs = extents(op[INPUT], rank)[1:], extents(op.result, rank)[1:]
    for axis, size in enumerate(kernel):
        if size is None or (extent := inputs[axis]) is None:
            continue
        room = extent + pad[2 * axis] + pad[2 * axis + 1] - (size - 1) * dilation[axis] - 1
        steps, rest = divmod(room, stride[axis])
        where = f"on axis {axis + 1}"
        require(
            not rest, f"expected {room} to be wholly divisible by stride {stride[axis]} {where}"
        )
        counts = f"calculated={steps + 1}, expected={outputs[axis]}"
        fits = outputs[axis] in (None, steps + 1)
        require(fits, f"calculated output extent {where} did not match expected: {counts}")


def _check_convolution(op: Operation, kernel_axes: slice) -> None:
    dilation = op[op.defn.keys["dilation"]]
    _check_windows(op, extents(op[WEIGHT], len(dilation) + 2)[kernel_axes], dilation)


def _check_bias(op: Operation) -> None:
    (biases,), channels = extents(op.operands[2], 1), extents(op.result, 1)[-1]
    require(
        channels is None or biases in (None, 1, channels),
        f"bias channels expected to be equal to output channels ({channels}) or 1, got {biases}",
    )


def _convolution_operands(rank: int) -> list[Operand]:
    tensors = [INPUT.typed(of_rank(rank)), WEIGHT.typed(of_rank(rank)), Operand("bias", of_rank(1))]
    return [*tensors, Operand("input_zp", SCALAR), Operand("weight_zp", SCALAR)]


for _name, _summary, _axes, _kernel_axes in [
    ("conv2d", "A convolution over two axes, plus a bias.", 2, slice(1, 3)),
    ("conv3d", "A convolution over three axes, plus a bias.", 3, slice(1, 4)),
    ("depthwise_conv2d", "A convolution of each channel by itself, plus a bias.", 2, slice(0, 2)),
]:
    _steps = [_numbers("stride", _axes, 1), _numbers("dilation", _axes, 1)]
    declare(
        _name,
        _summary,
        _convolution_operands(_axes + 2),
        [OUTPUT.typed(of_rank(_axes + 2))],
        [_numbers("pad", 2 * _axes, 0), *_steps, ACC_TYPE, LOCAL_BOUND],
        [partial(_check_convolution, kernel_axes=_kernel_axes), _check_bias],
    )

_IMAGE, _NEW_IMAGE = INPUT.typed(of_rank(4)), OUTPUT.typed(of_rank(4))
KERNEL, STRIDE, PAD = _numbers("kernel", 2, 1), _numbers("stride", 2, 1), _numbers("pad", 4, 0)

declare(
    "transpose_conv2d",
    "The transpose of a convolution over two axes, plus a bias.",
    _convolution_operands(4),
    [_NEW_IMAGE],
    [_numbers("out_pad", 4, None), STRIDE, ACC_TYPE, LOCAL_BOUND],
)


def _check_pool(op: Operation) -> None:
    is_narrow = all(pad < op[KERNEL][side // 2] for side, pad in enumerate(op[PAD]))
    require(is_narrow, "expected padding to be less than the kernel")
    _check_windows(op, op[KERNEL], (1, 1))


declare(
    "avg_pool2d",
    "The mean of each window.",
    [_IMAGE, *operands(SCALAR, "input_zp", "output_zp")],
    [_NEW_IMAGE],
    [KERNEL, STRIDE, PAD, ACC_TYPE],
    [_check_pool],
)
declare(
    "max_pool2d",
    "The largest element of each window.",
    [_IMAGE],
    [_NEW_IMAGE],
    [KERNEL, STRIDE, PAD, NAN_MODE],
    [keeps_element, _check_pool],
)

_BATCH = of_rank(3)
_DATA, _SCALES = of_rank(3, BLOCK_DATA), of_rank(3, BLOCK_SCALE)
_SPECTRUM = [Result("output_real", _BATCH), Result("output_imag", _BATCH)]

matmul = declare(
    "matmul",
    "The products of a batch of matrices.",
    [*operands(_BATCH, "a", "b"), *operands(SCALAR, "a_zp", "b_zp")],
    [OUTPUT.typed(_BATCH)],
)
matmul_t_block_scaled = declare(
    "matmul_t_block_scaled",
    "The products of block-scaled matrices, of which the second is transposed.",
    [
        Operand("a_data", _DATA),
        Operand("a_scale", _SCALES),
        Operand("b_data", _DATA),
        Operand("b_scale", _SCALES),
    ],
    [OUTPUT.typed(_BATCH)],
    [BLOCK_SIZE],
)


@matmul.checks_types
def _check_matmul(op: Operation) -> None:
    require(same_element(*op.operands[:2]), "expect same element type for inputs a and b")


@matmul_t_block_scaled.checks_types
def _check_block_scaled_matmul(op: Operation) -> None:
    a, a_scale, b, b_scale = op.operands
    check_blocks(a, a_scale)
    check_blocks(b, b_scale)
    (batch, rows, depth), (_, columns, _) = extents(a, 3), extents(b, 3)
    check_shape(b, (None, None, depth), "b_data")
    check_shape(op.result, (batch, rows, columns))


def _check_spectrum(op: Operation, is_halved: bool) -> None:
    """Half the spectrum of a real matrix mirrors the other half, and is left out."""
    values = (*op.operands, *op.results)
    are_floats = same_element(*values) and isinstance(values[0].type.element, FloatType)
    require(are_floats, "requires one floating point type for all operands and results")
    batch, height, width = extents(values[0], 3)
    for extent in filter(None, (height, width)):
        require(extent.bit_count() == 1, f"expected a power of two, got {extent}")
    for value in values[1:]:
        check_shape(value, (batch, height, width // 2 + 1 if width and is_halved else width))


declare(
    "fft2d",
    "The Fourier transform of complex matrices, or its inverse.",
    operands(_BATCH, "input_real", "input_imag"),
    _SPECTRUM,
    [Key("inverse", BOOL), LOCAL_BOUND],
    [partial(_check_spectrum, is_halved=False)],
)
declare(
    "rfft2d",
    "The Fourier transform of real matrices.",
    operands(_BATCH, "input_real"),
    _SPECTRUM,
    [LOCAL_BOUND],
    [partial(_check_spectrum, is_halved=True)],
)


def _check_reduced(op: Operation, left: tuple[int, ...]) -> None:
    """`left` is what takes the place of the reduced axis."""
    check_axis(op)
    type, axis = op[INPUT].type, op[AXIS]
    if type.ranked:
        check_shape(op.result, (*type.shape[:axis], *left, *type.shape[axis + 1 :]))


for _name, _summary in [
    ("reduce_all", "Whether all elements along an axis hold."),
    ("reduce_any", "Whether any element along an axis holds."),
    ("reduce_max", "The largest element along an axis."),
    ("reduce_min", "The smallest element along an axis."),
    ("reduce_product", "The product along an axis."),
    ("reduce_sum", "The sum along an axis."),
]:
    declare(
        _name,
        _summary,
        [INPUT.typed(WITH_AXES)],
        [OUTPUT.typed(WITH_AXES)],
        [AXIS, NAN_MODE] if _name in ("reduce_max", "reduce_min") else [AXIS],
        [keeps_element, partial(_check_reduced, left=(1,))],
    )

argmax = declare(
    "argmax",
    "The position of the largest element along an axis.",
    [INPUT.typed(WITH_AXES)],
    attrs=[AXIS, NAN_MODE],
    checks=[partial(_check_reduced, left=())],
)


@argmax.checks_types
def _check_argmax(op: Operation) -> None:
    require(isinstance(op.result.type.element, IntegerType), "result tensor is not of integer type")
