"""`linalg.softmax`, and the syntax of the ops that stand for several loop nests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.arith.numbers import rounded, widened
from pyir_opt.dialects.linalg.checks import check_destinations
from pyir_opt.dialects.linalg.definition import A_SHAPED, dialect, second_operand
from pyir_opt.dialects.linalg.forms import write_operands
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported, np
from pyir_opt.ir import (
    IGNORED_OPERANDS,
    DictAttr,
    FloatType,
    Key,
    Operation,
    Type,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.groups import Operand
from pyir_opt.ir.keys import INT64
from pyir_opt.ir.traits import COSTLY
from pyir_opt.syntax import Draft, Form, Printer, TypedValues

DIMENSION = Key("dimension", INT64)
INPUT, OUTPUT = Operand("input", A_SHAPED), Operand("output", A_SHAPED)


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


@dialect.op(
    "softmax",
    COSTLY,
    effects=[Reads(INPUT), Writes(OUTPUT), MayBeUndefined()],
    operands=[INPUT, OUTPUT],
    results=[A_RANKED_TENSOR.many],
    attrs=[DIMENSION],
    form=SoftmaxForm(),
    check_types=[check_destinations],
)
def softmax(op: Operation, x: Array, init: Array) -> list[Array]:
    """exp(x) / sum(exp(x)) along one axis."""
    if not op.results or not isinstance(op.results[0].type.element, FloatType):
        raise Unsupported("'linalg.softmax' on anything but tensors of floats")
    if x.shape != init.shape:
        raise Undefined("the input and the output differ in shape")
    if not x.size:
        return [x]
    axis = op[DIMENSION]
    powers = rounded(np.exp(widened(x - x.max(axis, keepdims=True))), op.results[0].type)
    in_order = np.add.accumulate(powers, axis)  # `np.sum` rounds differently by layout
    return [powers / in_order.take([-1], axis)]


@softmax.checks_types
def _check_softmax(op: Operation) -> None:
    input, init = op.operand_types
    alike = input.element is init.element
    require(alike, "failed to verify that input and output have same element type")
    require(compatible_shapes(input, init), "incompatible output shape")
    require(0 <= op[DIMENSION] < input.rank, "incorrect dimension specified")


@IGNORED_OPERANDS.on(softmax)
def _tensor_init(op: Operation) -> Sequence[int]:
    return second_operand(op) if op.results else ()
