"""`cf.br` and `cf.cond_br`, and the questions that every branch answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyir_opt.ir import (
    I1,
    Block,
    Dialect,
    DictAttr,
    Interface,
    Invalid,
    Operation,
    Value,
    optional_key,
    require,
)
from pyir_opt.ir.constraints import A_BOOL, ANY
from pyir_opt.ir.flow import Edge, flow_of, passing_all
from pyir_opt.ir.groups import Operands
from pyir_opt.ir.keys import INT32_ARRAY
from pyir_opt.ir.traits import TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer, TypedValues

dialect = Dialect("cf", attributes=())

TRUE_OPERANDS = Operands("trueDestOperands", ANY)
FALSE_OPERANDS = Operands("falseDestOperands", ANY)

TAKEN_SUCCESSOR: Interface[Callable[[Operation, int], int]] = Interface()
"""The position of the successor that a branch takes, given the value of its first operand."""


def follow(branch: Operation, value_of: Callable[[Value], Any]) -> tuple[Block, Sequence[Value]]:
    """Where a branch goes, and with which values. `value_of` is asked only for what decides it."""
    taken = TAKEN_SUCCESSOR.of(branch)
    index = taken(branch, int(value_of(branch.operands[0]))) if taken else 0
    return branch.successors[index], successor_operands(branch)[index]


Target = tuple[Name, TypedValues | None]
"""What the `branch_target` rule reads: `^bb1(%a : i32)`."""


def write_targets(op: Operation, p: Printer) -> list[str]:
    return [
        f"{block.name}({p.typed_values(values)})" if values else block.name
        for block, values in zip(op.successors, successor_operands(op), strict=True)
    ]


def successor_operands(op: Operation) -> Sequence[Sequence[Value]]:
    """For each successor of a branch, the values that its arguments take."""
    return [edge.passed for edge in flow_of(op)]


def edges_to_successors(op: Operation, each: Iterable[range]) -> list[Edge]:
    """The flow of a branch, given the positions of the operands for each successor."""
    pairs = zip(op.successors, each, strict=True)
    return [Edge(op, block, positions, block.args) for block, positions in pairs]


def check_targets(op: Operation) -> None:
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
        return f" {write_targets(op, p)[0]}{p.attrs(op)}"


br = dialect.declare(
    "br", "Goes to a block.", TERMINATOR, operands=[ANY.many], successors=1, form=BranchForm()
)


@br.flows
def _flow_of_br(op: Operation) -> list[Edge]:
    return [passing_all(op, op.successors[0])]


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
        targets = ", ".join(write_targets(op, p))
        return f" {op.operands[0].name}{weights}, {targets}{p.attrs(op, WEIGHTS)}"


cond_br = dialect.declare(
    "cond_br",
    "Goes to the first block if a condition holds, and else to the second.",
    TERMINATOR,
    operands=[A_BOOL, TRUE_OPERANDS, FALSE_OPERANDS],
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


@cond_br.flows
def _flow_of_cond_br(op: Operation) -> list[Edge]:
    return edges_to_successors(op, [TRUE_OPERANDS.positions(op), FALSE_OPERANDS.positions(op)])


@TAKEN_SUCCESSOR.on(cond_br)
def _first_if_true(op: Operation, condition: int) -> int:
    return 0 if condition else 1


for _branch in (br, cond_br):
    _branch.checks_structure(check_targets)
