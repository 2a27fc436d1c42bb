"""`nn.group`: ops of either level that are to run as one loop nest."""

from __future__ import annotations

from pyir_opt.dialects.nn.family import dialect
from pyir_opt.dialects.numeric import Array, Runner
from pyir_opt.dialects.regions import check_one_block, terminator_of
from pyir_opt.ir import OPERANDS, RESULTS, Operation, Value, require
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.flow import runs_one_region
from pyir_opt.ir.traits import ONE_KERNEL, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import RETURN_LIKE


@dialect.op(
    "group",
    SINGLE_BLOCK | ONE_KERNEL,
    results=[RESULTS.typed(A_RANKED_TENSOR)],
    regions=["body"],
    effects=PURE,
    flow=runs_one_region,
    format="custom<ArrowTypes>($results) $body attr-dict",
)
def group(op: Operation, run: Runner) -> list[Array]:
    """Runs its members once, in order. `lower` makes one loop nest of them."""
    return run.region(op.regions[0], [])


yield_ = dialect.declare(
    "yield",
    "Ends a group, and gives its results.",
    TERMINATOR,
    operands=[OPERANDS.typed(A_RANKED_TENSOR)],
    parents=["nn.group"],
    format=RETURN_LIKE,
)


@group.checks_structure
def _check_group(op: Operation) -> None:
    check_one_block(op)
    require(not op.body.args, "region cannot have any arguments")
    given = terminator_of(op.regions[0], yield_).operand_types
    require(given == op.result_types, "must yield one value of the right type for each result")


def members(op: Operation) -> list[Operation]:
    """The ops in a group. Any other op is its own only member."""
    return op.body.ops[:-1] if op.defn is group else [op]


def ungrouped(value: Value) -> Value:
    """Looks through groups: returns the yielded value that a group's result stands for."""
    while value.op and value.op.defn is group:
        value = value.op.body.terminator.operands[value.index]
    return value
