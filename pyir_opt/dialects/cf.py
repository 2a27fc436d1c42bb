"""The `cf` dialect: asserts, and branches between the blocks of a region."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import (
    I1,
    SEGMENTS,
    Attribute,
    Block,
    Constraint,
    DenseAttr,
    Dialect,
    DictAttr,
    IntegerType,
    Interface,
    Invalid,
    Key,
    Kind,
    Operation,
    Type,
    Value,
    VectorType,
    optional_key,
    quote,
    require,
    wrap,
)
from pyir_opt.ir.constraints import A_BOOL, ANY
from pyir_opt.ir.keys import INT32_ARRAY, STRING
from pyir_opt.ir.traits import ASSERTS, TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer, TypedValues
from pyir_opt.syntax.literals import read_string

dialect = Dialect("cf")

SUCCESSOR_OPERANDS: Interface[Callable[[Operation], Sequence[Sequence[Value]]]] = Interface()
"""For each successor of a branch, the values that its arguments take."""

TAKEN_SUCCESSOR: Interface[Callable[[Operation, int], int]] = Interface()
"""The position of the successor that a branch takes, given the value of its first operand."""


def follow(branch: Operation, value_of: Callable[[Value], Any]) -> tuple[Block, Sequence[Value]]:
    """Where a branch goes, and with which values. `value_of` is asked only for what decides it."""
    taken, operands = TAKEN_SUCCESSOR.of(branch), SUCCESSOR_OPERANDS.of(branch)
    assert operands
    index = taken(branch, int(value_of(branch.operands[0]))) if taken else 0
    return branch.successors[index], operands(branch)[index]


MESSAGE = Key("msg", STRING)


class AssertionFailed(Undefined):
    """The program stopped itself."""


class AssertForm(Form):
    terminal = "ASSERT"

    def read(self, op: Draft, condition: Name, message: str, attrs: DictAttr | None) -> None:
        op.use([condition], I1)
        op.add_attrs(attrs)
        op.set(MESSAGE(read_string(message)))

    def write(self, op: Operation, p: Printer) -> str:
        message = p.show(op.attrs.by_name[MESSAGE.name])
        return f" {op.operands[0].name}, {message}{p.attrs(op, MESSAGE)}"


@dialect.op("assert", ASSERTS, operands=[A_BOOL], attrs=[MESSAGE], form=AssertForm())
def assert_(op: Operation, condition: Array) -> Sequence[Array]:
    """Stops the program, with a message, unless a condition holds."""
    if not np.all(condition):
        raise AssertionFailed(f"assertion failed: {quote(op[MESSAGE])}")
    return ()


Target = tuple[Name, TypedValues | None]
"""What the `branch_target` rule reads: `^bb1(%a : i32)`."""


def _write_targets(op: Operation, p: Printer) -> list[str]:
    return [
        f"{block.name}({p.typed_values(values)})" if values else block.name
        for block, values in zip(op.successors, successor_operands(op), strict=True)
    ]


def successor_operands(op: Operation) -> Sequence[Sequence[Value]]:
    operands = SUCCESSOR_OPERANDS.of(op)
    assert operands
    return operands(op)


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


class BranchForm(Form):
    terminal = "BRANCH"

    def read(self, op: Draft, target: Target, attrs: DictAttr | None) -> None:
        op.successors.append(target[0])
        op.use_typed(target[1])
        op.add_attrs(attrs)

    def write(self, op: Operation, p: Printer) -> str:
        return f" {_write_targets(op, p)[0]}{p.attrs(op)}"


br = dialect.declare(
    "br", "Goes to a block.", TERMINATOR, operands=[ANY.many], successors=1, form=BranchForm()
)


@SUCCESSOR_OPERANDS.on(br)
def _all_operands(op: Operation) -> Sequence[Sequence[Value]]:
    return [op.operands]


WEIGHTS = optional_key("branch_weights", INT32_ARRAY)


class ConditionalBranchForm(Form):
    terminal = "COND_BRANCH"

    def read(
        self,
        op: Draft,
        condition: Name,
        weights: list[int] | None,
        if_true: Target,
        if_false: Target,
        attrs: DictAttr | None,
    ) -> None:
        op.use([condition], I1)
        for block, values in (if_true, if_false):
            op.successors.append(block)
            op.use_typed(values)
        op.add_attrs(attrs)
        if weights is not None:
            op.set(WEIGHTS(tuple(weights)))

    def write(self, op: Operation, p: Printer) -> str:
        weights = "" if (each := op[WEIGHTS]) is None else f" weights({list(each)})"
        targets = ", ".join(_write_targets(op, p))
        return f" {op.operands[0].name}{weights}, {targets}{p.attrs(op, WEIGHTS)}"


cond_br = dialect.declare(
    "cond_br",
    "Goes to the first block if a condition holds, and else to the second.",
    TERMINATOR,
    operands=[A_BOOL, ANY.many, ANY.many],
    attrs=[WEIGHTS],
    successors=2,
    form=ConditionalBranchForm(),
)


@cond_br.checks_types
def _check_weights(op: Operation) -> None:
    if weights := op[WEIGHTS]:
        expected = "expects number of branch weights to match number of successors"
        require(len(weights) == 2, f"{expected}: {len(weights)} vs 2")
        require(any(weights), "branch weights cannot all be zero")


@SUCCESSOR_OPERANDS.on(cond_br)
def _operands_after_condition(op: Operation) -> Sequence[Sequence[Value]]:
    return op.operand_groups()[1:]


@TAKEN_SUCCESSOR.on(cond_br)
def _first_if_true(op: Operation, condition: int) -> int:
    return 0 if condition else 1


def _integer_elements(attr: Attribute) -> DenseAttr | None:
    integers = isinstance(attr, DenseAttr) and isinstance(attr.type.element, IntegerType)
    return attr if isinstance(attr, DenseAttr) and integers else None


CASE_VALUES = optional_key(
    "case_values", Kind("integer elements attribute", _integer_elements, lambda attr: attr)
)
CASE_SEGMENTS = Key("case_operand_segments", INT32_ARRAY)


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
        cases = zip(labels, _write_targets(op, p), strict=True)
        lines = ",".join(f"\n{p.indent}  {label}: {target}" for label, target in cases)
        attrs = p.attrs(op, CASE_VALUES, CASE_SEGMENTS)
        return f" {p.typed_values([flag])}, [{lines}\n{p.indent}]{attrs}"


switch = dialect.declare(
    "switch",
    "Goes to the block of the case that equals an integer, or else to the default.",
    TERMINATOR,
    operands=[
        Constraint("integer", lambda type: isinstance(type, IntegerType)),
        ANY.many,
        ANY.many,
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


@SUCCESSOR_OPERANDS.on(switch)
def _operands_by_case(op: Operation) -> Sequence[Sequence[Value]]:
    _, default, rest = op.operand_groups()
    bounds = pairwise(accumulate(op[CASE_SEGMENTS], initial=0))
    return [default, *(rest[start:end] for start, end in bounds)]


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


for _branch in (br, cond_br, switch):
    _branch.checks_structure(_check_targets)
