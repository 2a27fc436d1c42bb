"""`affine.parallel`: a loop over a grid of points, whose iterations may run in any order.

One map holds the lower bounds of all axes, and one the upper bounds. A list of group sizes says
how many of a map's results belong to each axis, which takes the greatest or the least of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import TypeVar

from pyir_opt.dialects.affine.base import (
    MAP_OPERANDS,
    constant_bound,
    dialect,
    evaluate,
    write_inline,
)
from pyir_opt.dialects.affine.control import yield_
from pyir_opt.dialects.affine.scopes import Demand, demands_roles, dims_and_symbols
from pyir_opt.dialects.atomics import ATOMIC_KIND, combining_op
from pyir_opt.dialects.numeric import Array, Runner, Undefined, np, to_array
from pyir_opt.dialects.regions import add_terminator, check_one_block, terminator_of
from pyir_opt.dialects.scalars import limits
from pyir_opt.dialects.scf.base import LOOP_RANGES, Range, points, write_body, write_results
from pyir_opt.ir import (
    I32,
    INDEX,
    RESULTS,
    AffineExpr,
    AffineMap,
    Attribute,
    DenseAttr,
    DictAttr,
    FloatType,
    IntegerType,
    Key,
    Kind,
    Operation,
    TensorType,
    Type,
    number_attr,
    require,
)
from pyir_opt.ir.affine import Constant, Dim, Symbol
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.flow import Edge, passing_all
from pyir_opt.ir.interfaces import CONSTANT_BOUNDS, Bounds
from pyir_opt.ir.keys import AFFINE_MAP, INT64_LIST, array_of
from pyir_opt.ir.traits import REPEATS, SINGLE_BLOCK
from pyir_opt.syntax import Argument, Draft, Form, Name, Printer, RegionDraft
from pyir_opt.syntax.drafts import InlineMap
from pyir_opt.syntax.literals import read_string

T = TypeVar("T")


def _decode_groups(attr: Attribute) -> tuple[int, ...] | None:
    if not (isinstance(attr, DenseAttr) and attr.type.element is I32 and attr.type.rank == 1):
        return None
    return attr.integers()


def _encode_groups(sizes: tuple[int, ...]) -> Attribute:
    return DenseAttr.from_bits(TensorType((len(sizes),), I32), sizes)


_GROUP_SIZES = Kind("32-bit signless integer elements attribute", _decode_groups, _encode_groups)

LOWER_BOUNDS, UPPER_BOUNDS = Key("lowerBoundsMap", AFFINE_MAP), Key("upperBoundsMap", AFFINE_MAP)
LOWER_GROUPS = Key("lowerBoundsGroups", _GROUP_SIZES)
UPPER_GROUPS = Key("upperBoundsGroups", _GROUP_SIZES)
STEPS = Key("steps", INT64_LIST)
REDUCTIONS = Key("reductions", array_of(ATOMIC_KIND, "Reduction ops"))

_KEYS = (REDUCTIONS, LOWER_BOUNDS, LOWER_GROUPS, UPPER_BOUNDS, UPPER_GROUPS, STEPS)
_SIDES = (("lower", LOWER_BOUNDS, LOWER_GROUPS), ("upper", UPPER_BOUNDS, UPPER_GROUPS))


def by_side(op: Operation, operands: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    """Divides the operands into those of the lower bounds and those of the upper bounds."""
    count = op[LOWER_BOUNDS].inputs
    return operands[:count], operands[count:]


def has_all_inputs(op: Operation) -> bool:
    """Whether it has an operand for each input of its maps, which mlir-opt does not insist on."""
    return len(op.operands) == op[LOWER_BOUNDS].inputs + op[UPPER_BOUNDS].inputs


def by_axis(results: Sequence[T], sizes: Sequence[int]) -> list[Sequence[T]]:
    """Divides the results of one side's map into a group for each axis."""
    return [results[start:end] for start, end in pairwise([0, *accumulate(sizes)])]


def _concatenate(groups: Sequence[InlineMap]) -> InlineMap:
    """Returns the map that has all their results, and takes each of their values once."""
    dims: dict[str, Name] = {}
    symbols: dict[str, Name] = {}
    for group in groups:
        dims.update(group.dims)
        symbols.update(group.symbols)
    dim_of = {spelling: Dim(position) for position, spelling in enumerate(dims)}
    symbol_of = {spelling: Symbol(position) for position, spelling in enumerate(symbols)}
    results: list[AffineExpr] = []
    for group in groups:
        inputs = [dim_of[one] for one in group.dims], [symbol_of[one] for one in group.symbols]
        results += [result.substitute(*inputs) for result in group.map.results]
    return InlineMap(AffineMap(len(dims), tuple(results), len(symbols)), dims, symbols)


class ParallelForm(Form):
    rule = 'parenthesized_values affine_grid ["reduce" reductions [arrow_types]] region [dict]'
    subrules = (
        'affine_grid: "=" grid_bounds{"max"} "to" grid_bounds{"min"} ["step" "(" inline_map ")"]',
        'grid_bounds{join}: "(" (grid_bound{join} ("," grid_bound{join})*)? ")"',
        '?grid_bound{join}: sum{inline_input} -> inline_map | join "(" inline_map ")"',
        '?reductions: "(" list{STRING} ")"',
    )

    def read(
        self,
        op: Draft,
        counters: list[Name],
        grid: tuple[list[InlineMap], list[InlineMap], InlineMap | None],
        kinds: list[str] | None,
        types: Sequence[Type] | None,
        body: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        *bounds, written_steps = grid
        op.add_attrs(attrs)
        names = []
        for (_, map_key, groups_key), groups in zip(_SIDES, bounds, strict=True):
            whole = _concatenate(groups)
            op.set(map_key(whole.map), groups_key(tuple(len(one.map.results) for one in groups)))
            names += whole.operands
        op.use(names, INDEX)
        steps = written_steps.map.results if written_steps else [Constant(1)] * len(counters)
        numbers = tuple(step.value for step in steps if isinstance(step, Constant))
        require(len(numbers) == len(steps), "steps must be constant integers")
        op.set(STEPS(numbers), REDUCTIONS(tuple(map(read_string, kinds or ()))))
        op.add_region(body, [Argument(name, INDEX) for name in counters])
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str | None:
        if not has_all_inputs(op):
            return None
        head = f" ({p.values(op.body.args)})"
        words = (("=", "max"), ("to", "min"))
        sides = zip(words, _SIDES, by_side(op, op.operands), strict=True)
        for (word, join), (_, map_key, groups_key), operands in sides:
            groups = by_axis(write_inline(op[map_key], operands), op[groups_key])
            bounds = [one[0] if len(one) == 1 else f"{join}({', '.join(one)})" for one in groups]
            head += f" {word} ({', '.join(bounds)})"
        if set(op[STEPS]) - {1}:
            head += f" step ({', '.join(map(str, op[STEPS]))})"
        if op.results:
            kinds = ", ".join(f'"{kind}"' for kind in op[REDUCTIONS])
            head += f" reduce ({kinds}){write_results(op, p)}"
        return f"{head} {write_body(op.regions[0], p)}{p.attrs(op, *_KEYS)}"


@dialect.op(
    "parallel",
    SINGLE_BLOCK | REPEATS,
    operands=[MAP_OPERANDS],
    results=[RESULTS],
    attrs=_KEYS,
    regions=["body"],
    effects=[MayBeUndefined()],
    format=ParallelForm(),
)
def parallel(op: Operation, run: Runner, *operands: Array) -> list[Array]:
    """Runs its body at each point of a grid, and reduces the values that it yields."""
    totals: list[Array | None] = [None] * len(op.results)
    for point in points(_ranges(op, operands)):
        terms = run.region(op.regions[0], point)
        totals = list(map(partial(_combine, run), op[REDUCTIONS], op.result_types, totals, terms))
    return list(map(_or_identity, op[REDUCTIONS], op.result_types, totals))


@LOOP_RANGES.on(parallel)
def _ranges(op: Operation, operands: Sequence[Array]) -> list[Range]:
    if not has_all_inputs(op):
        raise Undefined("the loop lacks an operand for its bounds")
    lower, upper = by_side(op, operands)
    starts = by_axis(evaluate(op[LOWER_BOUNDS], lower), op[LOWER_GROUPS])
    stops = by_axis(evaluate(op[UPPER_BOUNDS], upper), op[UPPER_GROUPS])
    return [
        (reduce(np.maximum, start), reduce(np.minimum, stop), np.array(step))
        for start, stop, step in zip(starts, stops, op[STEPS], strict=True)
    ]


@CONSTANT_BOUNDS.on(parallel)
def _bounds(op: Operation) -> list[Bounds]:
    starts = by_axis(op[LOWER_BOUNDS].results, op[LOWER_GROUPS])
    stops = by_axis(op[UPPER_BOUNDS].results, op[UPPER_GROUPS])
    return [
        (constant_bound(start, max), constant_bound(stop, min), step)
        for start, stop, step in zip(starts, stops, op[STEPS], strict=True)
    ]


def _combine(run: Runner, kind: str, type: Type, total: Array | None, term: Array) -> Array:
    if kind == "assign":
        return term
    return run.operation(combining_op(kind, type), [_or_identity(kind, type, total), term])[0]


def _or_identity(kind: str, type: Type, total: Array | None) -> Array:
    """Returns the total, or what the reduction starts from if there has been no term yet."""
    if total is not None:
        return total
    if kind == "assign":
        raise Undefined("a loop of no trips assigns nothing to its result")
    return to_array(identity_of(kind, type))


def identity_of(kind: str, type: Type) -> Attribute:
    """The number that a reduction starts from. An `assign` has none."""
    lowest, highest = (0, -1) if kind.endswith("u") else limits(type)
    by_prefix = {"add": 0, "ori": 0, "mul": 1, "and": -1, "max": lowest, "min": highest}
    return number_attr(by_prefix[kind[:3]], type)


@parallel.flows
def _flow_of_parallel(op: Operation) -> list[Edge]:
    """What the last trip yields is the result of an `assign`, and has a part in any other."""
    body, end = op.body, op.body.terminator
    return [Edge(op, body), Edge(op, op), Edge(end, body), passing_all(end, op)]


parallel.implies(partial(add_terminator, yield_))


@parallel.checks_structure
def _check_grid(op: Operation) -> None:
    check_one_block(op)
    terminator_of(op.regions[0], yield_)
    counters = op.body.arg_types
    args, lower, upper, steps = map(len, (counters, op[LOWER_GROUPS], op[UPPER_GROUPS], op[STEPS]))
    require(
        args == lower == upper == steps,
        f"the number of region arguments ({args}) and the number of map groups for lower ({lower}) "
        f"and upper bound ({upper}), and the number of steps ({steps}) must all match",
    )
    require(set(counters) <= {INDEX}, "expects the induction variables to be of index type")
    for which, map_key, groups_key in _SIDES:
        sizes = op[groups_key]
        require(
            min(sizes, default=1) > 0, f"expected {which} bound map to have at least one result"
        )
        is_covered = sum(sizes) == len(op[map_key].results)
        require(is_covered, f"expected {which} bounds map to have {sum(sizes)} results")


@parallel.checks_types
def _check_reductions(op: Operation) -> None:
    require(len(op[REDUCTIONS]) == len(op.results), "a reduction must be specified for each output")
    fits = all(map(_can_reduce, op[REDUCTIONS], op.result_types))
    require(fits, "result type cannot match reduction attribute")


def _can_reduce(kind: str, type: Type) -> bool:
    if kind in ("addf", "mulf", "maximumf", "minimumf"):
        return isinstance(type, FloatType)
    if kind in ("maxs", "mins", "maxu", "minu"):
        return isinstance(type, IntegerType) and type.signedness == kind[-1]
    if kind in ("addi", "muli", "andi", "ori"):
        return isinstance(type, IntegerType)
    return kind == "assign"


@demands_roles(parallel)
def _demands_of_parallel(op: Operation) -> list[Demand]:
    lower, upper = by_side(op, op.operands)
    return [
        *dims_and_symbols(lower, op[LOWER_BOUNDS].dims),
        *dims_and_symbols(upper, op[UPPER_BOUNDS].dims),
    ]
