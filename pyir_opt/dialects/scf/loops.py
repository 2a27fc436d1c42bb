"""Loops that carry values from one iteration to the next: `scf.for` and `scf.while`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyir_opt.dialects.folds import ACTUAL, Folded, Known, folds
from pyir_opt.dialects.numeric import WORK, Array, Runner, dtype_of, np
from pyir_opt.dialects.regions import add_terminator, check_flow, check_one_block, terminator_of
from pyir_opt.dialects.scf.base import (
    ASSIGNMENT_RULES,
    CONDITION,
    INITS,
    LOOP_RANGES,
    Assignments,
    Range,
    counter_values,
    dialect,
    read_assignments,
    trip_count,
    write_assignments,
    write_body,
    write_results,
    yield_,
)
from pyir_opt.ir import (
    I1,
    INDEX,
    RESULTS,
    DictAttr,
    FunctionType,
    Key,
    Operand,
    Operands,
    Operation,
    Type,
    TypeOf,
    Value,
    require,
    wrap,
)
from pyir_opt.ir.constraints import AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.flow import (
    CHOSEN_EDGE,
    Edge,
    IntegerOf,
    first_edge_if_true,
    passing_all,
    runs_counted_loop,
)
from pyir_opt.ir.interfaces import CONSTANT_BOUNDS, Bounds
from pyir_opt.ir.keys import PRESENT
from pyir_opt.ir.traits import REPEATS, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import Argument, Draft, Form, Name, Printer, RegionDraft

UNSIGNED = Key("unsignedCmp", PRESENT, False)
LOWER_BOUND = Operand("lower_bound", AN_INTEGER_OR_INDEX)
_LIKE_LOWER_BOUND = TypeOf(
    LOWER_BOUND, "failed to verify that all of {lowerBound, upperBound, step} have same type"
)
UPPER_BOUND = Operand("upper_bound", _LIKE_LOWER_BOUND)
STEP = Operand("step", _LIKE_LOWER_BOUND)
PASSED = Operands("args")

_CARRIED_COUNT = "mismatch in number of loop-carried values and defined values"


class ForForm(Form):
    rule = '[keyword{"unsigned"}] for_range ["iter_args" carried] [":" type] region [dict]'
    subrules = (
        *ASSIGNMENT_RULES,
        'for_range: VALUE "=" VALUE "to" VALUE "step" VALUE',
    )

    def read(
        self,
        op: Draft,
        unsigned: object,
        range: list[Name],
        carried: tuple[Assignments, Sequence[Type]] | None,
        type: Type | None,
        body: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        counter, *bounds = range
        assignments, op.types = carried or ([], ())
        require(len(assignments) == len(op.types), _CARRIED_COUNT)
        op.use(bounds, type or INDEX)
        args = read_assignments(op, assignments, op.types)
        op.add_region(body, [Argument(counter, type or INDEX), *args])
        op.add_attrs(attrs)
        if unsigned:
            op.set(UNSIGNED(True))

    def write(self, op: Operation, p: Printer) -> str:
        (lower, upper, step, *firsts), (counter, *args) = op.operands, op.body.args
        head = " unsigned" * op[UNSIGNED]
        head += f" {counter.name} = {lower.name} to {upper.name} step {step.name}"
        if args:
            head += f" iter_args{write_assignments(args, firsts)}{write_results(op, p)}"
        if counter.type is not INDEX:
            head += f"  : {p.show(counter.type)}"
        return f"{head} {write_body(op.regions[0], p)}{p.attrs(op, UNSIGNED)}"


@dialect.op(
    "for",
    SINGLE_BLOCK | REPEATS,
    operands=[LOWER_BOUND, UPPER_BOUND, STEP, INITS],
    results=[RESULTS],
    attrs=[UNSIGNED],
    regions=["body"],
    effects=[MayBeUndefined()],
    format=ForForm(),
    infer=lambda op: [value.type for value in op[INITS]],
)
def for_(op: Operation, run: Runner, *operands: Array) -> list[Array]:
    """Runs its body for each step from the lower bound up to, but not at, the upper."""
    type, carried = op[LOWER_BOUND].type, list(operands[3:])
    dtype = dtype_of(type)
    for counter in _counters(op, operands):
        carried = run.region(op.regions[0], [np.array(wrap(counter, type), dtype), *carried])
    return carried


@LOOP_RANGES.on(for_)
def _ranges_of_for(op: Operation, operands: Sequence[Array]) -> list[Range]:
    lower, upper, step = operands[:3]
    if op[UNSIGNED]:
        bits = np.uint64((1 << (op[LOWER_BOUND].type.bitwidth or 0)) - 1)
        lower, upper, step = (bound.astype(np.uint64) & bits for bound in (lower, upper, step))
    return [(lower, upper, step)]


def _counters(op: Operation, operands: Sequence[Array]) -> range:
    return counter_values(*_ranges_of_for(op, operands))


@WORK.on(for_)
def _trips(op: Operation, operands: Sequence[Array]) -> tuple[int, int]:
    return trip_count(_counters(op, operands)), 0


for_.flows(lambda op: runs_counted_loop(op, INITS.positions(op)))


@CHOSEN_EDGE.on(for_)
def _enters_or_skips(op: Operation, integer_of: IntegerOf) -> int | None:
    lower, upper = (_as_compared(op, integer_of(op[bound])) for bound in (LOWER_BOUND, UPPER_BOUND))
    return None if lower is None or upper is None else 0 if lower < upper else 1


for_.implies(partial(add_terminator, yield_))


def _as_compared(loop: Operation, number: int | None) -> int | None:
    if number is None:
        return None
    type = loop[LOWER_BOUND].type
    if loop[UNSIGNED]:
        return number % (1 << (type.bitwidth or 0))
    return -number if type is I1 else number


@CONSTANT_BOUNDS.on(for_)
def _bounds_of_for(op: Operation) -> list[Bounds]:
    lower, upper, step = (_as_compared(op, ACTUAL.integer(bound)) for bound in op.operands[:3])
    return [(lower, upper, step)]


def _exact_length(loop: Operation) -> Value | None:
    """Returns `n` if an `scf.for` runs from `x` to `x + n`, and that sum may not overflow."""
    sum = loop[UPPER_BOUND].made_by("arith.addi")
    if not sum or sum.operands[0] is not loop[LOWER_BOUND]:
        return None
    from pyir_opt.dialects.arith import OVERFLOW  # The program has loaded it.

    return sum.operands[1] if ("nuw" if loop[UNSIGNED] else "nsw") in sum[OVERFLOW] else None


def known_trips(loop: Operation, known: Known = ACTUAL) -> int | None:
    """The number of trips of an `scf.for`, if it is known."""

    def number(value: Value) -> int | None:
        return _as_compared(loop, known.integer(value))

    if loop[LOWER_BOUND] is loop[UPPER_BOUND]:
        return 0
    start, stop, stride = map(number, loop.operands[:3])
    if length := _exact_length(loop):
        start, stop = 0, number(length)
    if start is None or stop is None:
        return None
    if stop <= start:
        return 0
    return trip_count(range(start, stop, stride)) if stride and stride > 0 else None


@folds(for_)
def _unroll_short_loop(op: Operation, known: Known, *operands: Value) -> Folded:
    """A loop of no trips -> its first values"""
    return op[INITS] if known_trips(op, known) == 0 else None


@for_.checks_structure
def _check_for(op: Operation) -> None:
    check_one_block(op)
    firsts, args = op[INITS], op.body.args
    require(len(firsts) == len(op.results), _CARRIED_COUNT)
    has_counter = args and args[0].type is op[LOWER_BOUND].type
    require(has_counter, "expected induction variable to be same type as bounds and step")
    inits = f"different number of inits and region iter_args: {len(firsts)} != {len(args) - 1}"
    require(len(firsts) == len(args) - 1, inits)
    for index, (first, arg, result) in enumerate(zip(firsts, args[1:], op.results, strict=True)):
        require(
            first.type is arg.type,
            f"{index}-th init and {index}-th region iter_arg have different type: "
            f"'{first.type}' != '{arg.type}'",
        )
        mismatch = f"types mismatch between {index}th iter operand and defined value"
        require(first.type is result.type, mismatch)
    terminator_of(op.regions[0], yield_)
    check_flow(op)


condition = dialect.declare(
    "condition",
    "Hands values to the body of `scf.while` if the flag holds, and else makes them its results.",
    TERMINATOR,
    operands=[CONDITION, PASSED],
    parents=["scf.while"],
    format="`(` $condition `)` attr-dict ($args^ `:` type($args))?",
)


class WhileForm(Form):
    rule = '[assignments] ":" signature region "do" region [keyword_dict]'
    subrules = ASSIGNMENT_RULES

    def read(
        self,
        op: Draft,
        assignments: Assignments | None,
        type: FunctionType,
        before: RegionDraft,
        after: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        assignments = assignments or []
        counts = f"(expected {len(assignments)} got {len(type.inputs)})"
        matched = len(assignments) == len(type.inputs)
        require(matched, f"expected as many input types as operands {counts}")
        op.add_region(before, read_assignments(op, assignments, type.inputs))
        op.add_region(after)
        op.add_attrs(attrs)
        op.types = type.outputs

    def write(self, op: Operation, p: Printer) -> str:
        before, after = op.regions
        head = f" {write_assignments(op.body.args, op.operands)}" if op.operands else ""
        regions = f"{p.region(before, arguments=False)} do {p.region(after)}"
        return f"{head} : {p.signature(op)} {regions}{p.attrs(op, keyword='attributes')}"


@dialect.op(
    "while",
    SINGLE_BLOCK | REPEATS,
    operands=[INITS],
    results=[RESULTS],
    regions=["before", "after"],
    effects=[MayBeUndefined()],
    format=WhileForm(),
)
def while_(op: Operation, run: Runner, *firsts: Array) -> list[Array]:
    """Runs its two regions in turn, until the first ends in a false condition."""
    before, after = op.regions
    goes_on, *values = run.region(before, firsts)
    while goes_on:
        goes_on, *values = run.region(before, run.region(after, values))
    return values


CHOSEN_EDGE.on(condition)(first_edge_if_true)


@while_.flows
def _flow_of_while(op: Operation) -> list[Edge]:
    before, after = op.blocks
    test = before.terminator
    return [
        passing_all(op, before),
        Edge(test, after, PASSED.positions(test), after.args),
        Edge(test, op, PASSED.positions(test), op.results),
        passing_all(after.terminator, before),
    ]


@while_.checks_structure
def _check_while(op: Operation) -> None:
    check_one_block(op)
    before, after = op.blocks
    for block, name, last in ((before, "before", condition), (after, "after", yield_)):
        wanted = f"expects the '{name}' region to terminate with '{last.name}'"
        require(block.terminator.defn is last, wanted)
    check_flow(op)
