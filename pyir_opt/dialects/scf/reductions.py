"""`scf.parallel`: a loop nest whose iterations may run in any order, and are combined."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyir_opt.dialects.numeric import Array, Runner, Undefined
from pyir_opt.dialects.regions import add_terminator, check_one_block
from pyir_opt.dialects.scf.base import DYNAMIC_STEPS, GRID, INITS, dialect, points, write_results
from pyir_opt.ir import (
    INDEX,
    OPERANDS,
    RESULTS,
    DictAttr,
    Operand,
    Operation,
    Type,
    integer_of,
    require,
)
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.flow import Edge
from pyir_opt.ir.traits import REPEATS, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import Argument, Draft, Form, Name, Printer, RegionDraft, TypedValues


def _has_all_bounds(op: Operation) -> bool:
    """Whether it has two bounds for each step, which mlir-opt does not insist on."""
    return len({len(op[group]) for group in GRID}) == 1


class ParallelForm(Form):
    rule = (
        'parenthesized_values parallel_ranges ["init" parenthesized_values] '
        "[arrow_types] region [dict]"
    )
    subrules = (
        'parallel_ranges: "=" parenthesized_values "to" parenthesized_values "step" '
        "parenthesized_values",
    )

    def read(
        self,
        op: Draft,
        counters: list[Name],
        ranges: list[list[Name]],
        firsts: list[Name] | None,
        types: Sequence[Type] | None,
        body: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        for bounds in ranges:
            require(len(bounds) == len(counters), f"expected {len(counters)} operands")
            op.use(bounds, INDEX)
        op.use(firsts, types)
        op.add_region(body, [Argument(name, INDEX) for name in counters])
        op.add_attrs(attrs)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str | None:
        if not _has_all_bounds(op):
            return None
        lower, upper, step, firsts = (p.values(op[group]) for group in (*GRID, INITS))
        head = f" ({p.values(op.body.args)}) = ({lower}) to ({upper}) step ({step})"
        if firsts:
            head += f" init ({firsts}){write_results(op, p)}"
        return f"{head} {p.region(op.regions[0], arguments=False)}{p.attrs(op)}"


@dialect.op(
    "parallel",
    SINGLE_BLOCK | REPEATS,
    operands=[*GRID, INITS],
    results=[RESULTS],
    regions=["body"],
    effects=[MayBeUndefined()],
    format=ParallelForm(),
)
def parallel(op: Operation, run: Runner, *operands: Array) -> list[Array]:
    """Runs its body at each point of a grid, and reduces the values that it gives."""
    if not _has_all_bounds(op):
        raise Undefined("the loop lacks a bound or a step")
    ranges = [[int(operands[i]) for i in group.positions(op)] for group in GRID]
    totals, combiners = [operands[i] for i in INITS.positions(op)], op.body.terminator.regions
    for point in points(*ranges):
        for index, value in enumerate(run.region(op.regions[0], point)):
            (totals[index],) = run.region(combiners[index], [totals[index], value])
    return totals


@parallel.flows
def _flow_of_parallel(op: Operation) -> list[Edge]:
    """A value that the body gives goes through its combiner, again and again, to the result."""
    body, end, inits = op.body, op.body.terminator, INITS.positions(op)
    edges = [Edge(op, body), Edge(op, op, inits, op.results), Edge(end, body), Edge(end, op)]
    for result, init, combiner in zip(op.results, inits, end.blocks, strict=True):
        combined = combiner.terminator
        for source, position in ((op, init), (end, result.index), (combined, 0)):
            edges.append(Edge(source, combiner, [position] * 2, combiner.args))
        edges.append(Edge(combined, op, [0], [result]))
    return edges


@parallel.checks_structure
def _check_grid(op: Operation) -> None:
    check_one_block(op)
    steps, counters = op[DYNAMIC_STEPS], op.body.arg_types
    require(steps, "needs at least one tuple element for lowerBound, upperBound and step")
    known = [step for step in map(integer_of, steps) if step is not None]
    require(min(known, default=1) > 0, "constant step operand must be positive")
    require(
        len(counters) == len(steps),
        f"expects the same number of induction variables: {len(counters)} as bound and step "
        f"values: {len(steps)}",
    )
    indices = all(type is INDEX for type in counters)
    require(indices, "expects arguments for the induction variable to be of index type")


@parallel.checks_structure
def _check_results(op: Operation) -> None:
    firsts, last = op[INITS], op.body.terminator
    require(last.defn is reduce, "expects body to terminate with 'scf.reduce'")
    for values, what in ((last.operands, "reductions"), (firsts, "initial values")):
        require(
            len(values) == len(op.results),
            f"expects number of results: {len(op.results)} to be the same as number of "
            f"{what}: {len(values)}",
        )
        for result, value in zip(op.results, values, strict=True):
            require(
                value.type is result.type,
                f"expects type of {result.index}-th reduction operand: '{value.type}' to be the "
                f"same as the {result.index}-th result type: '{result.type}'",
            )


class ReduceForm(Form):
    rule = '["(" typed_values ")" list{region} [dict]]'

    def read(
        self,
        op: Draft,
        values: TypedValues | None,
        combiners: list[RegionDraft] | None,
        attrs: DictAttr | None,
    ) -> None:
        op.use_typed(values)
        for region in combiners or ():
            op.add_region(region)
        op.add_attrs(attrs)

    def write(self, op: Operation, p: Printer) -> str | None:
        if not op.operands:  # A dictionary here would be read as a region.
            return None if op.attrs.entries else " "
        combiners = ", ".join([p.region(region) for region in op.regions])
        return f"({p.typed_values(op.operands)}) {combiners}{p.attrs(op)}"


reduce = dialect.declare(
    "reduce",
    "Ends an iteration of `scf.parallel`. Each region combines two values for one result.",
    TERMINATOR | SINGLE_BLOCK | REPEATS,
    operands=[OPERANDS],
    regions=None,
    parents=["scf.parallel"],
    format=ReduceForm(),
)


parallel.implies(partial(add_terminator, reduce))


@reduce.checks_structure
def _check_combiners(op: Operation) -> None:
    check_one_block(op)
    require(
        len(op.regions) == len(op.operands),
        f"expects number of reduction regions: {len(op.regions)} to be the same as number of "
        f"reduction operands: {len(op.operands)}",
    )
    for index, (region, type) in enumerate(zip(op.regions, op.operand_types, strict=True)):
        (block,) = region.blocks
        require(
            block.arg_types == (type, type),
            f"expected two block arguments with type '{type}' in the {index}-th reduction region",
        )
        returns = block.terminator.defn is reduce_return
        require(returns, "reduction bodies must be terminated with an 'scf.reduce.return' op")


COMBINED = Operand("value")

reduce_return = dialect.declare(
    "reduce.return",
    "Gives the combination of two values.",
    TERMINATOR,
    operands=[COMBINED],
    parents=["scf.reduce"],
    format="$value attr-dict `:` type($value)",
)


@reduce_return.checks_structure
def _check_combination(op: Operation) -> None:
    assert op.block
    type = op.block.args[0].type
    wanted = f"must have type '{type}' (the type of the reduction inputs)"
    require(op[COMBINED].type is type, wanted)
