"""`cf.switch`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from pyir_opt.dialects.cf.branches import (
    TAKEN_SUCCESSOR,
    br,
    check_targets,
    dialect,
    edges_to_successors,
    successor_operands,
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
    Operand,
    Operands,
    Operation,
    Type,
    Value,
    VectorType,
    optional_key,
    require,
    wrap,
)
from pyir_opt.ir.flow import Edge
from pyir_opt.ir.keys import INT32_ARRAY
from pyir_opt.ir.traits import TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer, TypedValues


def _integer_elements(attr: Attribute) -> DenseAttr | None:
    integers = isinstance(attr, DenseAttr) and isinstance(attr.type.element, IntegerType)
    return attr if isinstance(attr, DenseAttr) and integers else None


CASE_VALUES = optional_key(
    "case_values", Kind("integer elements attribute", _integer_elements, lambda attr: attr)
)
CASE_SEGMENTS = Key("case_operand_segments", INT32_ARRAY)
FLAG = Operand("flag", Constraint("integer", lambda type: isinstance(type, IntegerType)))
DEFAULT_OPERANDS = Operands("default_operands")
CASE_OPERANDS = Operands("case_operands")


def _case_values(op: Operation) -> tuple[int, ...]:
    return values.integers() if (values := op[CASE_VALUES]) else ()


Target = tuple[Name, TypedValues | None]
"""What the `branch_target` rule reads: `^bb1(%a : i32)`."""


class SwitchForm(Form):
    rule = 'VALUE ":" type "," "[" "default" ":" branch_target branch_cases "]" [dict]'
    subrules = (
        'branch_target: BLOCK ["(" typed_values ")"]',
        'branch_cases: ("," branch_case)*',
        'branch_case: INT ":" branch_target',
    )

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
        flag = op[FLAG]
        bits = (number % (1 << (flag.type.bitwidth or 0)) for number in _case_values(op))
        labels = ["default", *(str(n if n < 1 << 63 else wrap(n, flag.type)) for n in bits)]
        targets = [
            f"{block.name}({p.typed_values(values)})" if values else block.name
            for block, values in zip(op.successors, successor_operands(op), strict=True)
        ]
        cases = zip(labels, targets, strict=True)
        lines = ",".join(f"\n{p.indent}  {label}: {target}" for label, target in cases)
        attrs = p.attrs(op, CASE_VALUES, CASE_SEGMENTS)
        return f" {p.typed_values([flag])}, [{lines}\n{p.indent}]{attrs}"


switch = dialect.declare(
    "switch",
    "Goes to the block of the case that equals an integer, or else to the default.",
    TERMINATOR,
    operands=[FLAG, DEFAULT_OPERANDS, CASE_OPERANDS],
    attrs=[CASE_VALUES, CASE_SEGMENTS],
    successors=None,
    format=SwitchForm(),
)


@switch.checks_types
def _check_cases(op: Operation) -> None:
    values, sizes, flag = op[CASE_VALUES], op[CASE_SEGMENTS], op[FLAG].type
    require(op.successors, "requires at least 1 successors but found 0")
    count, destinations = values.type.count if values else 0, len(op.successors) - 1
    if values and values.type.element is not flag:
        raise Invalid(
            f"'flag' type ('{flag}') should match case value type ('{values.type.element}')"
        )
    mismatch = f"({count}) should match number of case destinations ({destinations})"
    require(count == destinations, f"number of case values {mismatch}")
    divides = min(sizes, default=0) >= 0 and sum(sizes) == len(op[CASE_OPERANDS])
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
