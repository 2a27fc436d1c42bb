"""What the `scf` ops share: `scf.yield`, and the values that flow in and out of regions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import (
    I1,
    OPERANDS,
    Dialect,
    Interface,
    Operand,
    Operands,
    Operation,
    Region,
    Type,
    Value,
)
from pyir_opt.ir.traits import TERMINATOR
from pyir_opt.syntax import RETURN_LIKE, Argument, Draft, Name, Printer

dialect = Dialect("scf")

CONDITION = Operand("condition", I1)
INITS = Operands("inits")

ASSIGNMENT_RULES = (
    'assignments: "(" (assignment ("," assignment)*)? ")"',
    'assignment: VALUE "=" VALUE',
    "carried: assignments arrow_types",
)
MIXED_TUPLE_RULE = 'mixed_tuple: "(" ((VALUE | INT) ("," (VALUE | INT))*)? ")"'
Assignments = list[tuple[Name, Name]]
"""`(%acc = %zero)`: each argument of a region, with its first value."""

Range = tuple[Array, Array, Array]
"""A counter's lower bound, upper bound and step."""

# A runtime that runs many trips at once asks these two questions. The operands may then be arrays
# of lanes, so the answers must broadcast.
LOOP_RANGES: Interface[Callable[[Operation, Sequence[Array]], list[Range]]] = Interface()
"""For a loop whose trips are known when it starts: the range of each of its counters.

The counters are the first arguments of its body. Any others are carried values, which start as
its last operands.
"""
CHOSEN_REGION: Interface[Callable[[Operation, Sequence[Array]], Array]] = Interface()
"""For a branch: the number of the region that it runs."""

yield_ = dialect.declare(
    "yield",
    "Leaves a region with the values for the next iteration, or with the op's results.",
    TERMINATOR,
    operands=[OPERANDS],
    parents=["scf.execute_region", "scf.for", "scf.if", "scf.index_switch", "scf.while"],
    format=RETURN_LIKE,
)


def write_body(region: Region, p: Printer) -> str:
    """Prints a region without its arguments, and without a terminator that is implied."""
    last = region.blocks[0].terminator
    explicit = (
        last.operands or last.attrs.entries or any(one.blocks[0].first for one in last.regions)
    )
    return p.region(region, arguments=False, terminator=bool(explicit))


def write_results(op: Operation, p: Printer) -> str:
    return f" -> ({p.types(op.results)})" if op.results else ""


def read_assignments(op: Draft, assignments: Assignments, types: Sequence[Type]) -> list[Argument]:
    """Adds the initial values as operands, and returns the block arguments that take them."""
    op.use([first for _, first in assignments], types)
    return [Argument(name, type) for (name, _), type in zip(assignments, types, strict=True)]


def write_assignments(args: Sequence[Value], firsts: Sequence[Value]) -> str:
    pairs = zip(args, firsts, strict=True)
    return f"({', '.join([f'{arg.name} = {first.name}' for arg, first in pairs])})"


def counter_values(bounds: Range) -> range:
    lower, upper, step = map(int, bounds)
    if step <= 0:
        raise Undefined(f"the loop's step is {step}")
    return range(lower, upper, step)


def trip_count(counters: range) -> int:
    """Python's `len` overflows on a range as long as a 64-bit loop can be."""
    return max(0, -((counters.start - counters.stop) // counters.step))


def points(bounds: Sequence[Range]) -> Iterator[list[Array]]:
    """The counters of each iteration of a loop nest. No range is ever held in memory."""
    ranges = list(map(counter_values, bounds))
    for number in range(math.prod(map(trip_count, ranges))):
        counters = []
        for axis in reversed(ranges):
            number, position = divmod(number, trip_count(axis))
            counters.append(np.array(axis[position], np.int64))
        yield counters[::-1]
