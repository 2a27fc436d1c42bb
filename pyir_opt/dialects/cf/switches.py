"""`cf.switch`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from pyir_opt.dialects.cf.branches import (
    TAKEN_SUCCESSOR,
    Target,
    br,
    check_targets,
    dialect,
    edges_to_successors,
    write_targets,
)
from pyir_opt.ir import (
    SEGMENTS,
    Attribute,
    Constraint,
    DenseAttr,
    DictAttr,
    IntegerType,
    Invalid,
    Key,
    Kind,
    Operation,
    Type,
    Value,
    VectorType,
    optional_key,
    require,
    wrap,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.flow import Edge
from pyir_opt.ir.groups import Operands
from pyir_opt.ir.keys import INT32_ARRAY
from pyir_opt.ir.traits import TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer


def _integer_elements(attr: Attribute) -> DenseAttr | None:
    integers = isinstance(attr, DenseAttr) and isinstance(attr.type.element, IntegerType)
    return attr if isinstance(attr, DenseAttr) and integers else None


CASE_VALUES = optional_key(
    "case_values", Kind("integer elements attribute", _integer_elements, lambda attr: attr)
)
CASE_SEGMENTS = Key("case_operand_segments", INT32_ARRAY)
DEFAULT_OPERANDS = Operands("defaultOperands", ANY)
CASE_OPERANDS = Operands("caseOperands", ANY)


def _case_values(op: Operation) -> tuple[int, ...]:
    return values.integers() if (values := op[CASE_VALUES]) else ()


class SwitchForm(Form):
    terminal = "SWITCH"

    def read(
        self,
        op: Draft,
        flag: Name,
        type: Type,
        default: Target,
        cases: list[tuple[int, Target]],
        attrs: DictAttr | None,
    ) -> None:
        require(isinstance(type, IntegerType), f"operand #0 must be integer, but got '{type}'")
        op.use([flag], type)
        for block, values in (default, *(target for _, target in cases)):
            op.successors.append(block)
            op.use_typed(values)
        sizes = op.group_sizes[2:]
        op.group_sizes[2:] = [sum(sizes)]
        op.add_attrs(attrs)
        op.set(CASE_SEGMENTS(tuple(sizes)))
        if cases:
            numbers = [number for number, _ in cases]
            op.set(CASE_VALUES(DenseAttr.from_bits(VectorType((len(cases),), type), numbers)))

    def write(self, op: Operation, p: Printer) -> str:
        flag = op.operands[0]
        bits = (number % (1 << (flag.type.bitwidth or 0)) for number in _case_values(op))
        labels = ["default", *(str(n if n < 1 << 63 else wrap(n, flag.type)) for n in bits)]
        cases = zip(labels, write_targets(op, p), strict=True)
        lines = ",".join(f"\n{p.indent}  {label}: {target}" for label, target in cases)
        attrs = p.attrs(op, CASE_VALUES, CASE_SEGMENTS)
        return f" {p.typed_values([flag])}, [{lines}\n{p.indent}]{attrs}"


switch = dialect.declare(
    "switch",
    "Goes to the block of the case that equals an integer, or else to the default.",
    TERMINATOR,
    operands=[
        Constraint("integer", lambda type: isinstance(type, IntegerType)),
        DEFAULT_OPERANDS,
        CASE_OPERANDS,
    ],
    attrs=[CASE_VALUES, CASE_SEGMENTS],
    successors=None,
    form=SwitchForm(),
)


@switch.checks_types
def _check_cases(op: Operation) -> None:
    values, sizes, flag = op[CASE_VALUES], op[CASE_SEGMENTS], op.operands[0].type
    require(op.successors, "requires at least 1 successors but found 0")
    count, destinations = values.type.count if values else 0, len(op.successors) - 1
    if values and values.type.element is not flag:
        raise Invalid(
            f"'flag' type ('{flag}') should match case value type ('{values.type.element}')"
        )
    mismatch = f"({count}) should match number of case destinations ({destinations})"
    require(count == destinations, f"number of case values {mismatch}")
    divides = min(sizes, default=0) >= 0 and sum(sizes) == len(op.operand_groups()[2])
    require(
        divides and len(sizes) == destinations,
        f"'{CASE_SEGMENTS.name}' must divide the case operands among the cases",
    )


@switch.flows
def _flow_of_switch(op: Operation) -> list[Edge]:
    bounds = pairwise(accumulate(op[CASE_SEGMENTS], initial=CASE_OPERANDS.positions(op).start))
    cases = [range(start, end) for start, end in bounds]
    return edges_to_successors(op, [DEFAULT_OPERANDS.positions(op), *cases])


@TAKEN_SUCCESSOR.on(switch)
def _matching_case(op: Operation, flag: int) -> int:
    cases = _case_values(op)
    return cases.index(flag) + 1 if flag in cases else 0


def with_successor_operands(
    branch: Operation, each: Sequence[Sequence[Value]]
) -> tuple[list[Value], DictAttr]:
    """The operands and attributes with which a branch would hand its successors these values."""
    values = [value for group in each for value in group]
    if branch.defn is br:
        return values, branch.attrs
    attrs = branch.attrs.updated(SEGMENTS((1, len(each[0]), len(values) - len(each[0]))))
    if branch.defn is switch:
        attrs = attrs.updated(CASE_SEGMENTS(tuple(map(len, each[1:]))))
    return [branch.operands[0], *values], attrs


switch.checks_structure(check_targets)
