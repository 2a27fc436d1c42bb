"""The `cf` dialect: branches between the blocks of a region, and asserts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import (
    I1,
    OPERANDS,
    SEGMENTS,
    Attribute,
    Block,
    Constraint,
    DenseAttr,
    Dialect,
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
    quote,
    require,
    wrap,
)
from pyir_opt.ir.effects import MayFail
from pyir_opt.ir.flow import CHOSEN_EDGE, Edge, IntegerOf, first_edge_if_true, flow_of, passing_all
from pyir_opt.ir.keys import INT32_ARRAY, STRING
from pyir_opt.ir.traits import TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer, TypedValues

dialect = Dialect("cf")

CONDITION = Operand("condition", I1)
TRUE_OPERANDS = Operands("true_operands")
FALSE_OPERANDS = Operands("false_operands")


def follow(branch: Operation, value_of: Callable[[Value], Any]) -> tuple[Block, Sequence[Value]]:
    """Where a branch goes, and with which values. `value_of` is asked only for what decides it."""
    index = chosen_successor(branch, value_of)
    return branch.successors[index], successor_operands(branch)[index]


def chosen_successor(branch: Operation, value_of: Callable[[Value], Any]) -> int:
    if branch.defn is cond_br:
        return 0 if value_of(branch[CONDITION]) else 1
    if branch.defn is switch:
        flag, cases = int(value_of(branch[FLAG])), _case_values(branch)
        return cases.index(flag) + 1 if flag in cases else 0
    return 0


def successor_operands(op: Operation) -> Sequence[Sequence[Value]]:
    """For each successor of a branch, the values that its arguments take."""
    return [edge.passed for edge in flow_of(op)]


def _edges_to_successors(op: Operation, each: Iterable[range]) -> list[Edge]:
    """The flow of a branch, given the positions of the operands for each successor."""
    pairs = zip(op.successors, each, strict=True)
    return [Edge(op, block, positions, block.args) for block, positions in pairs]


def _check_targets(op: Operation) -> None:
    for index, values in enumerate(successor_operands(op)):
        args = op.successors[index].args
        if len(values) != len(args):
            raise Invalid(
                f"branch has {len(values)} operands for successor #{index}, "
                f"but target block has {len(args)}"
            )
        for value, arg in zip(values, args, strict=True):
            if value.type is not arg.type:
                raise Invalid(f"type mismatch for bb argument #{arg.index} of successor #{index}")


br = dialect.declare(
    "br",
    "Goes to a block.",
    TERMINATOR,
    operands=[OPERANDS],
    successors=["dest"],
    flow=lambda op: [passing_all(op, op.successors[0])],
    format="$dest (`(` $operands^ `:` type($operands) `)`)? attr-dict",
)


WEIGHTS = optional_key("branch_weights", INT32_ARRAY)


cond_br = dialect.declare(
    "cond_br",
    "Goes to the first block if a condition holds, and else to the second.",
    TERMINATOR,
    operands=[CONDITION, TRUE_OPERANDS, FALSE_OPERANDS],
    attrs=[WEIGHTS],
    successors=["true_dest", "false_dest"],
    format=(
        "$condition (`weights` `(` $branch_weights^ `)`)? `,` "
        "$true_dest (`(` $true_operands^ `:` type($true_operands) `)`)? `,` "
        "$false_dest (`(` $false_operands^ `:` type($false_operands) `)`)? attr-dict"
    ),
)


@cond_br.checks_types
def _check_weights(op: Operation) -> None:
    if weights := op[WEIGHTS]:
        expected = "expects number of branch weights to match number of successors"
        require(len(weights) == 2, f"{expected}: {len(weights)} vs 2")
        require(any(weights), "branch weights cannot all be zero")


CHOSEN_EDGE.on(cond_br)(first_edge_if_true)


@cond_br.flows
def _flow_of_cond_br(op: Operation) -> list[Edge]:
    return _edges_to_successors(op, [TRUE_OPERANDS.positions(op), FALSE_OPERANDS.positions(op)])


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


@CHOSEN_EDGE.on(switch)
def _chosen_case(op: Operation, integer_of: IntegerOf) -> int | None:
    return None if integer_of(op[FLAG]) is None else chosen_successor(op, integer_of)


@switch.flows
def _flow_of_switch(op: Operation) -> list[Edge]:
    bounds = pairwise(accumulate(op[CASE_SEGMENTS], initial=CASE_OPERANDS.positions(op).start))
    cases = [range(start, end) for start, end in bounds]
    return _edges_to_successors(op, [DEFAULT_OPERANDS.positions(op), *cases])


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


def switch_cases(op: Operation) -> dict[int, int]:
    """The number of the successor for each case of a switch. Of two equal cases, the first wins."""
    cases: dict[int, int] = {}
    for index, case in enumerate(_case_values(op), 1):
        cases.setdefault(case, index)
    return cases


for _branch in (br, cond_br, switch):
    _branch.checks_structure(_check_targets)


MESSAGE = Key("msg", STRING)


class AssertionFailed(Undefined):
    """The program stopped itself."""


@dialect.op(
    "assert",
    operands=[CONDITION],
    attrs=[MESSAGE],
    effects=[MayFail()],
    numbers=lambda op, e: e.assume(op[CONDITION]),
    format="$condition `,` $msg attr-dict",
)
def assert_(op: Operation, condition: Array) -> Sequence[Array]:
    """Stops the program, with a message, unless a condition holds."""
    if not np.all(condition):
        raise AssertionFailed(f"assertion failed: {quote(op[MESSAGE])}")
    return ()


@folds(assert_)
def _erase_true_assert(op: Operation, known: Known, condition: Value) -> Folded:
    """assert true -> nothing"""
    return [] if known.integer(condition) else None
