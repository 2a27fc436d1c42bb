"""The ops that stand for several loop nests: softmax, and the steps of a Winograd convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyir_opt.dialects.linalg.checks import check_destinations
from pyir_opt.dialects.linalg.definition import A_SHAPED, dialect, second_operand
from pyir_opt.dialects.linalg.forms import write_operands
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import (
    DESTINATIONS,
    I32,
    IGNORED_OPERANDS,
    Constraint,
    DictAttr,
    Extent,
    Key,
    OpDef,
    Operation,
    Shape,
    TensorType,
    Type,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.keys import INT64, numbered_enum
from pyir_opt.ir.traits import COSTLY, PURE, PURE_ON_TENSORS
from pyir_opt.syntax import Draft, Form, Printer, TypedValues

DIMENSION = Key("dimension", INT64)
FMR = Key("fmr", numbered_enum(I32, ["F_2_3", "F_4_3", "F_2_5"]))
"""`F_m_r` computes `m` outputs at a time for a filter of size `r`."""


class CompositeForm(Form):
    """`{attrs} key(value) ins(...) outs(...) -> type`"""

    key: Key[Any]

    def read(
        self,
        op: Draft,
        attrs: DictAttr | None,
        value: int | str,
        input: TypedValues,
        init: TypedValues,
        types: list[Type] | None,
    ) -> None:
        require(len(input[0]) == len(init[0]) == 1, "expected one input and one init")
        op.add_attrs(attrs)
        op.set(self.key(value))
        op.use_typed(input)
        op.use_typed(init)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str:
        setting = f"{p.attrs(op, self.key)} {self.key.name}({op[self.key]})"
        return f"{setting}{write_operands(op, p)}{p.result_types(op.result_types)}"


class SoftmaxForm(CompositeForm):
    terminal = "LINALG_SOFTMAX"
    key = DIMENSION


class WinogradForm(CompositeForm):
    terminal = "LINALG_WINOGRAD"
    key = FMR


@dialect.op(
    "softmax",
    PURE_ON_TENSORS | COSTLY,
    operands=[A_SHAPED, A_SHAPED],
    results=[A_RANKED_TENSOR.many],
    attrs=[DIMENSION],
    form=SoftmaxForm(),
    check_types=[check_destinations],
)
def softmax(op: Operation, x: Array, init: Array) -> list[Array]:
    """exp(x) / sum(exp(x)) along one axis."""
    axis = op[DIMENSION]
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return [powers / powers.sum(axis, keepdims=True)]


@softmax.checks_types
def _check_softmax(op: Operation) -> None:
    input, init = op.operand_types
    alike = input.element is init.element
    require(alike, "failed to verify that input and output have same element type")
    require(compatible_shapes(input, init), "incompatible output shape")
    require(0 <= op[DIMENSION] < input.rank, "incorrect dimension specified")


@DESTINATIONS.on(softmax)
@IGNORED_OPERANDS.on(softmax)
def _tensor_init(op: Operation) -> Sequence[int]:
    return second_operand(op) if op.results else ()


def _filter_shape(shape: Shape, init: Shape, m: int, r: int) -> Shape:
    filters, height, width, channels = shape
    for name, extent in (("height", height), ("width", width)):
        require(extent in (r, 1), f"expect filter {name} either equals to r or 1")
    require(r in (height, width), "expect either filter height or width equals to r")
    return (*(m + r - 1 if extent == r else 1 for extent in (height, width)), channels, filters)


def _input_shape(shape: Shape, init: Shape, m: int, r: int) -> Shape:
    def tiling(extent: Extent, tile: Extent) -> tuple[Extent, Extent]:
        if extent is None:
            return m + r - 1, None
        return (1, extent) if tile == 1 else (m + r - 1, max(extent - r + 1, 0) // m)

    batch, height, width, channels = shape
    tiles, counts = zip(tiling(height, init[0]), tiling(width, init[1]), strict=True)
    return (*tiles, *counts, batch, channels)


def _output_shape(shape: Shape, init: Shape, m: int, r: int) -> Shape:
    def extent(name: str, tile: Extent, count: Extent) -> Extent:
        if tile is None or count is None:
            return None
        require(tile in (1, m + r - 1), f"expect input {name} equals to input tile size")
        return count if tile == 1 else m * count

    return shape[4], extent("height", *shape[0:4:2]), extent("width", *shape[1:4:2]), shape[5]


def _of_rank(rank: int) -> Constraint:
    def accepts(type: Type) -> bool:
        return isinstance(type, TensorType) and type.rank == rank

    return Constraint(f"{rank}D tensor of any type values", accepts)


def _declare_winograd(
    what: str, ranks: tuple[int, int], expected: Callable[[Shape, Shape, int, int], Shape]
) -> OpDef:
    def check_shapes(op: Operation) -> None:
        input, init = op.operand_types
        names = f"{{{'value' if what == 'output' else what}, output}}"
        same = input.element is init.element
        require(same, f"failed to verify that all of {names} have same element type")
        m, r = map(int, op[FMR].split("_")[1:])
        wanted = TensorType(expected(input.shape, init.shape, m, r), init.element)
        require(compatible_shapes(wanted, init), "the output shape is not expected")

    input, init = map(_of_rank, ranks)
    defn = dialect.declare(
        f"winograd_{what}_transform",
        f"Transforms the {what} of a Winograd convolution.",
        PURE,
        operands=[input, init],
        results=[init],
        attrs=[FMR],
        form=WinogradForm(),
        check_types=[check_destinations, check_shapes],
    )
    DESTINATIONS.on(defn)(second_operand)
    return defn


_declare_winograd("filter", (4, 4), _filter_shape)
_declare_winograd("input", (4, 6), _input_shape)
_declare_winograd("output", (6, 4), _output_shape)
