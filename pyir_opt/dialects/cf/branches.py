"""`cf.br` and `cf.cond_br`, and the questions that every branch answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyir_opt.ir import (
    I1,
    OPERANDS,
    Block,
    Dialect,
    Interface,
    Invalid,
    Operand,
    Operands,
    Operation,
    Value,
    optional_key,
    require,
)
from pyir_opt.ir.flow import Edge, flow_of, passing_all
from pyir_opt.ir.keys import INT32_ARRAY
from pyir_opt.ir.traits import TERMINATOR

dialect = Dialect("cf", attributes=())

CONDITION = Operand("condition", I1)
TRUE_OPERANDS = Operands("true_operands")
FALSE_OPERANDS = Operands("false_operands")

TAKEN_SUCCESSOR: Interface[Callable[[Operation, int], int]] = Interface()
"""The position of the successor that a branch takes, given the value of its first operand."""


def follow(branch: Operation, value_of: Callable[[Value], Any]) -> tuple[Block, Sequence[Value]]:
    """Where a branch goes, and with which values. `value_of` is asked only for what decides it."""
    taken = TAKEN_SUCCESSOR.of(branch)
    index = taken(branch, int(value_of(branch.operands[0]))) if taken else 0
    return branch.successors[index], successor_operands(branch)[index]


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


br = dialect.declare(
    "br",
    "Goes to a block.",
    TERMINATOR,
    operands=[OPERANDS],
    successors=["dest"],
    format="$dest (`(` $operands^ `:` type($operands) `)`)? attr-dict",
)


@br.flows
def _flow_of_br(op: Operation) -> list[Edge]:
    return [passing_all(op, op.successors[0])]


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


@cond_br.flows
def _flow_of_cond_br(op: Operation) -> list[Edge]:
    return edges_to_successors(op, [TRUE_OPERANDS.positions(op), FALSE_OPERANDS.positions(op)])


@TAKEN_SUCCESSOR.on(cond_br)
def _first_if_true(op: Operation, condition: int) -> int:
    return 0 if condition else 1


for _branch in (br, cond_br):
    _branch.checks_structure(check_targets)
