"""`affine.for` and `affine.if`, whose bounds and conditions are affine."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from pyir_opt.dialects.affine.base import (
    APPLIED_MAP_RULE,
    as_map,
    constant_bound,
    dialect,
    evaluate,
    write_applied,
)
from pyir_opt.dialects.affine.scopes import Demand, demands_roles, dims_and_symbols
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import WORK, Array, Runner, np
from pyir_opt.dialects.regions import (
    add_terminator,
    check_flow,
    check_one_block,
    end_arms,
    terminator_of,
)
from pyir_opt.dialects.scf.base import (
    ASSIGNMENT_RULES,
    CHOSEN_REGION,
    INITS,
    LOOP_RANGES,
    Assignments,
    Range,
    counter_values,
    read_assignments,
    trip_count,
    write_assignments,
    write_body,
    write_results,
)
from pyir_opt.ir import (
    INDEX,
    OPERANDS,
    RESULTS,
    AffineMap,
    AffineSet,
    Attribute,
    DictAttr,
    Invalid,
    Key,
    Operands,
    Operation,
    Type,
    Value,
    require,
)
from pyir_opt.ir.affine import Constant, Symbol
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.flow import runs_counted_loop, runs_one_region
from pyir_opt.ir.interfaces import CONSTANT_BOUNDS, Bounds
from pyir_opt.ir.keys import AFFINE_MAP, instance_of, integer
from pyir_opt.ir.traits import REPEATS, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import RETURN_LIKE, Argument, Draft, Form, Name, Printer, RegionDraft
from pyir_opt.syntax.drafts import BlockDraft
from pyir_opt.syntax.reader import TrailingLocation

yield_ = dialect.declare(
    "yield",
    "Leaves a region with the values for the next iteration, or with the op's results.",
    TERMINATOR,
    operands=[OPERANDS],
    format=RETURN_LIKE,
)


@yield_.checks_structure
def _check_yield(op: Operation) -> None:
    parent = op.parent
    if parent is None or parent.defn.dialect_name != dialect.name:
        raise Invalid("only terminates affine.if/for/parallel regions")
    require(
        len(parent.results) == len(op.operands),
        "parent of yield must have same number of results as the yield operands",
    )
    matches = parent.result_types == op.operand_types
    require(matches, "types mismatch between yield op and its parent")


LOWER_MAP, UPPER_MAP = Key("lowerBoundMap", AFFINE_MAP), Key("upperBoundMap", AFFINE_MAP)
STEP = Key("step", integer(INDEX))
LOWER_OPERANDS = Operands("lower_bound_operands", INDEX)
UPPER_OPERANDS = Operands("upper_bound_operands", INDEX)

_BOUNDS = (("lower", "max", LOWER_MAP, LOWER_OPERANDS), ("upper", "min", UPPER_MAP, UPPER_OPERANDS))
"""Each bound's name, the keyword that joins its results, its map and its operands."""
_ONE_SYMBOL = AffineMap(0, (Symbol(0),), 1)

Bound = int | Name | tuple[object, Attribute, list[Name], list[Name] | None]
"""A number, a value, or a map with its optional keyword, its dimensions and its symbols."""


class ForForm(Form):
    rule = 'affine_range ["step" INT] ["iter_args" carried] region [dict]'
    subrules = (
        *ASSIGNMENT_RULES,
        APPLIED_MAP_RULE,
        'affine_range: VALUE [trailing_location] "=" affine_bound{"max"} "to" affine_bound{"min"}',
        "?affine_bound{join}: INT | VALUE | [keyword{join}] applied_map parenthesized_values "
        "[indices]",
    )

    def read(
        self,
        op: Draft,
        range: tuple[Name, TrailingLocation, Bound, Bound],
        step: int | None,
        carried: tuple[Assignments, Sequence[Type]] | None,
        body: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        counter, location, *bounds = range
        op.add_attrs(attrs)
        for (which, join, key, _), bound in zip(_BOUNDS, bounds, strict=True):
            map, names = _read_bound(bound, which, join)
            op.set(key(map))
            op.use(names, INDEX)
        is_positive = step is None or step >= 0
        require(is_positive, "expected step to be representable as a positive signed integer")
        op.set(STEP(1 if step is None else step))
        assignments, op.types = carried or ([], ())
        require(len(assignments) == len(op.types), _CARRIED_COUNT)
        op.add_region(
            body, [Argument(counter, INDEX, location), *read_assignments(op, assignments, op.types)]
        )

    def write(self, op: Operation, p: Printer) -> str | None:
        if op[STEP] < 0:
            return None
        counter, *args = op.body.args
        lower, upper = (
            _write_bound(op[key], op[group], join, p) for _, join, key, group in _BOUNDS
        )
        head = f" {counter.name}{p.argument_location(counter)} = {lower} to {upper}"
        if op[STEP] != 1:
            head += f" step {op[STEP]}"
        if args:
            head += f" iter_args{write_assignments(args, op[INITS])}{write_results(op, p)}"
        return f"{head} {write_body(op.regions[0], p)}{p.attrs(op, LOWER_MAP, UPPER_MAP, STEP)}"


_CARRIED_COUNT = "mismatch between the number of loop-carried values and results"


def _read_bound(bound: Bound, which: str, join: str) -> tuple[AffineMap, list[Name]]:
    if isinstance(bound, int):
        return AffineMap(0, (Constant(bound),)), []
    if isinstance(bound, Name):
        return _ONE_SYMBOL, [bound]
    keyword, attr, dims, symbols = bound
    map, names = as_map(attr), dims + (symbols or [])
    require(len(dims) == map.dims, "dim operand count and affine map dim count must match")
    require(len(names) == map.inputs, "symbol operand count and affine map symbol count must match")
    require(
        keyword or len(map.results) < 2,
        f"{which} loop bound affine map with multiple results requires '{join}' prefix",
    )
    return map, names


def _write_bound(map: AffineMap, operands: Sequence[Value], join: str, p: Printer) -> str:
    if map is _ONE_SYMBOL:
        return operands[0].name
    if len(map.results) > 1:
        return f"{join} {write_applied(map, map.dims, operands, p)}"
    if not operands and isinstance(map.results[0], Constant):
        return str(map.results[0])
    return write_applied(map, map.dims, operands, p)


@dialect.op(
    "for",
    SINGLE_BLOCK | REPEATS,
    operands=[LOWER_OPERANDS, UPPER_OPERANDS, INITS],
    results=[RESULTS],
    attrs=[LOWER_MAP, UPPER_MAP, STEP],
    regions=["body"],
    effects=[MayBeUndefined()],
    format=ForForm(),
    infer=lambda op: [value.type for value in op[INITS]],
)
def for_(op: Operation, run: Runner, *operands: Array) -> list[Array]:
    """Runs its body for each step from the greatest lower bound up to the least upper bound."""
    carried = [operands[position] for position in INITS.positions(op)]
    for counter in _counters(op, operands):
        carried = run.region(op.regions[0], [np.array(counter, np.int64), *carried])
    return carried


@LOOP_RANGES.on(for_)
def _ranges_of_for(op: Operation, operands: Sequence[Array]) -> list[Range]:
    lower, upper = op[LOWER_MAP], op[UPPER_MAP]
    start = reduce(np.maximum, evaluate(lower, operands[: lower.inputs]))
    stop = reduce(np.minimum, evaluate(upper, operands[lower.inputs :][: upper.inputs]))
    return [(start, stop, np.array(op[STEP]))]


def _counters(op: Operation, operands: Sequence[Array]) -> range:
    return counter_values(*_ranges_of_for(op, operands))


@WORK.on(for_)
def _trips(op: Operation, operands: Sequence[Array]) -> tuple[int, int]:
    return trip_count(_counters(op, operands)), 0


@CONSTANT_BOUNDS.on(for_)
def _bounds_of_for(op: Operation) -> list[Bounds]:
    lower, upper = op[LOWER_MAP].results, op[UPPER_MAP].results
    return [(constant_bound(lower, max), constant_bound(upper, min), op[STEP])]


def constant_trips(loop: Operation) -> int | None:
    """The number of trips of an `affine.for`, if its maps tell."""
    lower, upper = loop[LOWER_MAP], loop[UPPER_MAP]
    if loop[STEP] <= 0 or len(lower.results) > 1 or len(upper.results) > 1:
        return None
    start, stop = lower.results[0], upper.results[0]
    if isinstance(start, Constant) and isinstance(stop, Constant):
        return trip_count(range(start.value, stop.value, loop[STEP]))
    return 0 if lower is upper and loop[LOWER_OPERANDS] == loop[UPPER_OPERANDS] else None


@folds(for_)
def _skip_empty_loop(op: Operation, known: Known, *operands: Value) -> Folded:
    """A loop of no trips -> its first values"""
    return op[INITS] if constant_trips(op) == 0 else None


for_.flows(lambda op: runs_counted_loop(op, INITS.positions(op)))


for_.implies(partial(add_terminator, yield_))


@for_.checks_types
def _check_bounds(op: Operation) -> None:
    for which, _, key, group in _BOUNDS:
        require(op[key].results, f"expected {which} bound map to have at least one result")
        has_inputs = len(op[group]) == op[key].inputs
        require(has_inputs, f"{which} bound operand count does not match the affine map")
    require(len(op[INITS]) == len(op.results), _CARRIED_COUNT)


@for_.checks_structure
def _check_for(op: Operation) -> None:
    check_one_block(op)
    args = op.body.arg_types
    require(
        args[:1] == (INDEX,),
        "expected body to have a single index argument for the induction variable",
    )
    has_carried = len(args) - 1 == len(op.results)
    require(has_carried, "mismatch between the number of basic block args and results")
    terminator_of(op.regions[0], yield_)
    check_flow(op)


@demands_roles(for_)
def _demands_of_for(op: Operation) -> list[Demand]:
    return [one for *_, key, group in _BOUNDS for one in dims_and_symbols(op[group], op[key].dims)]


SET = Key("condition", instance_of(AffineSet, "IntegerSet attribute"))


class IfForm(Form):
    rule = 'applied_set [arrow_types] region ["else" region] [dict]'
    subrules = (
        "applied_set: set_attr parenthesized_values [indices]",
        "?set_attr: affine_set | foreign_attr -> dialect_attr",
    )

    def read(
        self,
        op: Draft,
        condition: tuple[Attribute, list[Name], list[Name] | None],
        types: Sequence[Type] | None,
        then: RegionDraft,
        otherwise: RegionDraft | None,
        attrs: DictAttr | None,
    ) -> None:
        set, dims, symbols = condition
        if not isinstance(set, AffineSet):
            raise Invalid("invalid kind of attribute specified")
        require(len(dims) == set.dims, "dim operand count and integer set dim count must match")
        has_symbols = len(symbols or ()) == set.symbols
        require(has_symbols, "symbol operand count and integer set symbol count must match")
        op.use(dims + (symbols or []), INDEX)
        op.add_region(then)
        op.add_region([BlockDraft(None, (), [])] if otherwise == [] else otherwise)
        op.add_attrs(attrs)
        op.set(SET(set))
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str:
        condition = write_applied(op[SET], op[SET].dims, op.operands, p)
        bodies = " else ".join([write_body(region, p) for region in op.regions if region.blocks])
        return f" {condition}{p.result_types(op.result_types)} {bodies}{p.attrs(op, SET)}"


@dialect.op(
    "if",
    SINGLE_BLOCK,
    operands=[OPERANDS],
    results=[RESULTS],
    attrs=[SET],
    regions=["then", "else"],
    effects=[MayBeUndefined()],
    flow=runs_one_region,
    format=IfForm(),
)
def if_(op: Operation, run: Runner, *operands: Array) -> list[Array]:
    """Runs the first region if its operands lie in the set, and else the second."""
    region = op.regions[int(_chosen_arm(op, operands))]
    return run.region(region, []) if region.blocks else []


@CHOSEN_REGION.on(if_)
def _chosen_arm(op: Operation, operands: Sequence[Array]) -> Array:
    pairs = zip(evaluate(op[SET].map, operands), op[SET].constraints, strict=True)
    holds = [value == 0 if relation == "==" else value >= 0 for value, (_, relation) in pairs]
    return np.where(reduce(np.logical_and, holds), 0, 1)


if_.implies(partial(end_arms, yield_))


@if_.checks_structure
def _check_if(op: Operation) -> None:
    then, otherwise = op.regions
    require(
        then.blocks, "region #0 ('thenRegion') failed to verify constraint: region with 1 blocks"
    )
    require(
        len(op.operands) == op[SET].map.inputs,
        "operand count and condition integer set dimension and symbol count must match",
    )
    require(otherwise.blocks or not op.results, "must have an else block if defining values")
    for index, region in enumerate(op.regions):
        if region.blocks:
            require(not region.blocks[0].args, f"region #{index} should have no arguments")
            terminator_of(region, yield_)


@demands_roles(if_)
def _demands_of_if(op: Operation) -> list[Demand]:
    return dims_and_symbols(op.operands, op[SET].dims)
