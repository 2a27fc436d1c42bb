"""Loops over a grid of points, whose iterations may run in any order.

`scf.parallel` reduces the values that its iterations give. In `scf.forall`, each iteration writes
its own slices of the results.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from pyir_opt.buffers.accesses import is_needed
from pyir_opt.dialects import tensor
from pyir_opt.dialects.mixed import (
    STATIC_PART,
    Mixed,
    MixedNames,
    check_mixed,
    mixed_lists,
    spell_mixed,
    split,
)
from pyir_opt.dialects.numeric import Array, Runner, Undefined, np
from pyir_opt.dialects.regions import (
    add_empty_body,
    add_terminator,
    check_one_block,
    check_result_types,
    terminator_of,
)
from pyir_opt.dialects.scf.base import (
    ASSIGNMENT_RULES,
    INITS,
    LOOP_RANGES,
    MIXED_TUPLE_RULE,
    Assignments,
    Range,
    dialect,
    points,
    read_assignments,
    write_assignments,
    write_body,
    write_results,
)
from pyir_opt.ir import (
    IGNORED_OPERANDS,
    INDEX,
    OPERANDS,
    RESULTS,
    DialectAttr,
    DictAttr,
    Key,
    Operand,
    Operands,
    Operation,
    Type,
    Value,
    integer_of,
    op_error,
    optional_key,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Writes
from pyir_opt.ir.flow import Edge
from pyir_opt.ir.interfaces import CONSTANT_BOUNDS, Bounds
from pyir_opt.ir.keys import array_of, instance_of
from pyir_opt.ir.traits import NO_TERMINATOR, REPEATS, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import Argument, Draft, Form, Name, Printer, RegionDraft, TypedValues

DYNAMIC_STEPS = Operands("steps", INDEX)
GRID = (Operands("lower_bounds", INDEX), Operands("upper_bounds", INDEX), DYNAMIC_STEPS)
"""The operands that give a parallel loop's points."""


def has_all_bounds(op: Operation) -> bool:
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
        if not has_all_bounds(op):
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
    totals, combiners = [operands[i] for i in INITS.positions(op)], op.body.terminator.regions
    for point in points(_ranges_of_parallel(op, operands)):
        for index, value in enumerate(run.region(op.regions[0], point)):
            (totals[index],) = run.region(combiners[index], [totals[index], value])
    return totals


@LOOP_RANGES.on(parallel)
def _ranges_of_parallel(op: Operation, operands: Sequence[Array]) -> list[Range]:
    if not has_all_bounds(op):
        raise Undefined("the loop lacks a bound or a step")
    axes = zip(*(group.positions(op) for group in GRID), strict=True)
    return [(operands[lower], operands[upper], operands[step]) for lower, upper, step in axes]


@CONSTANT_BOUNDS.on(parallel)
def _bounds_of_parallel(op: Operation) -> list[Bounds]:
    lower, upper, steps = (map(integer_of, op[group]) for group in GRID)
    return list(zip_longest(lower, upper, steps))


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


LOWER_BOUNDS = Key("staticLowerBound", STATIC_PART)
UPPER_BOUNDS = Key("staticUpperBound", STATIC_PART)
STEPS = Key("staticStep", STATIC_PART)
OUTPUTS = Operands("outputs", A_RANKED_TENSOR)
RANGE_KEYS = (LOWER_BOUNDS, UPPER_BOUNDS, STEPS)
MAPPING = optional_key(
    "mapping", array_of(instance_of(DialectAttr, "a device"), "Device Mapping array attribute")
)


def forall_ranges(op: Operation) -> list[Mixed]:
    """The lower bounds, the upper bounds and the steps."""
    return mixed_lists(op, RANGE_KEYS, op.operands)


def _shared_args(op: Operation) -> Sequence[Value]:
    """The arguments of the body that stand for the outputs. They follow the counters."""
    return op.body.args[len(op[STEPS]) :]


class ForallForm(Form):
    rule = 'parenthesized_values forall_ranges ["shared_outs" carried] region [dict]'
    subrules = (
        *ASSIGNMENT_RULES,
        'forall_ranges: "in" mixed_tuple | "=" mixed_tuple "to" mixed_tuple "step" mixed_tuple',
        MIXED_TUPLE_RULE,
    )

    def read(
        self,
        op: Draft,
        counters: list[Name],
        ranges: list[MixedNames],
        shared: tuple[Assignments, Sequence[Type]] | None,
        body: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        op.add_attrs(attrs)
        if len(ranges) == 1:
            ranges = [[0] * len(counters), *ranges, [1] * len(counters)]
        for key, items in zip(RANGE_KEYS, ranges, strict=True):
            static, names = split(items)
            op.set(key(static))
            op.use(names, INDEX)
        assignments, op.types = shared or ([], ())
        outputs = read_assignments(op, assignments, op.types)
        op.add_region(body, [*(Argument(name, INDEX) for name in counters), *outputs])

    def write(self, op: Operation, p: Printer) -> str:
        lower, upper, step = map(spell_mixed, forall_ranges(op))
        plain = set(op[LOWER_BOUNDS]) <= {0} and set(op[STEPS]) <= {1}
        head = f" ({p.values(op.body.args[: len(op[STEPS])])}) "
        head += f"in ({upper})" if plain else f"= ({lower}) to ({upper}) step ({step})"
        if op.results:
            shared = write_assignments(_shared_args(op), op[OUTPUTS])
            head += f" shared_outs{shared}{write_results(op, p)}"
        return f"{head} {write_body(op.regions[0], p)}{p.attrs(op, *RANGE_KEYS)}"


@dialect.op(
    "forall",
    SINGLE_BLOCK | REPEATS,
    operands=[*GRID, OUTPUTS],
    results=[RESULTS],
    attrs=[*RANGE_KEYS, MAPPING],
    regions=["body"],
    effects=[Writes(OUTPUTS), MayBeUndefined()],
    format=ForallForm(),
    infer=lambda op: [value.type for value in op[OUTPUTS]],
)
def forall(op: Operation, run: Runner, *operands: Array) -> list[Array]:
    """Runs its body at each point of a grid. The results start as the shared tensors."""
    shared = [operands[position] for position in OUTPUTS.positions(op)]
    results = [run.buffer(whole) for whole in shared]
    for point in points(_ranges_of_forall(op, operands)):
        run.region(op.regions[0], [*point, *shared])
        for write in op.body.terminator.body.ops:
            part, _, *dynamic = map(run.value, write.operands)
            place = partial(tensor.write_slice, write, dynamic=dynamic)
            results[write[tensor.DEST].index - len(point)].write(part, place)
    return [buffer.result() for buffer in results]


@LOOP_RANGES.on(forall)
def _ranges_of_forall(op: Operation, operands: Sequence[Array]) -> list[Range]:
    lower, upper, steps = (map(np.asanyarray, one) for one in mixed_lists(op, RANGE_KEYS, operands))
    return list(zip(lower, upper, steps, strict=True))


@CONSTANT_BOUNDS.on(forall)
def _bounds_of_forall(op: Operation) -> list[Bounds]:
    lower, upper, steps = mixed_lists(op, RANGE_KEYS, map(integer_of, op.operands))
    return list(zip(lower, upper, steps, strict=True))


@forall.flows
def _flow_of_forall(op: Operation) -> list[Edge]:
    """The results do not flow from anywhere: the outputs are their destinations."""
    body, end = op.body, op.body.terminator
    entry = Edge(op, body, OUTPUTS.positions(op), _shared_args(op))
    return [entry, Edge(op, op), Edge(end, body), Edge(end, op)]


@forall.checks_types
def _check_forall(op: Operation) -> None:
    outputs, rank = op[OUTPUTS], len(op[LOWER_BOUNDS])
    names = ("lower bound", "upper bound", "step")
    for what, key, group in zip(names, RANGE_KEYS, GRID, strict=True):
        check_mixed(what, op[key], op[group], rank)
    counts = f"produces {len(op.results)} results, but has only {len(outputs)} outputs"
    require(len(op.results) == len(outputs), counts)
    check_result_types(op, OUTPUTS.positions(op))
    if mapping := op[MAPPING]:
        masks = sum(attr.text.startswith("#gpu.mask") for attr in mapping)
        require(len(mapping) - masks == rank, "mapping attribute size must match op rank")
        require(masks <= 1, "supports at most one device masking attribute")


@forall.checks_structure
def _check_body(op: Operation) -> None:
    check_one_block(op)
    terminator_of(op.regions[0], in_parallel)
    args, rank = op.body.arg_types, len(op[STEPS])
    require(len(args) == rank + len(op.results), f"region expects {rank} arguments")
    for index, type in enumerate(args[:rank]):
        require(type is INDEX, f"expects {index}-th block argument to be an index")
    for result, type in zip(op.results, args[rank:], strict=True):
        mismatch = f"between {result.index}-th output and corresponding block argument"
        require(type is result.type, f"type mismatch {mismatch}")


in_parallel = dialect.declare(
    "forall.in_parallel",
    "Ends an iteration of `scf.forall`, and holds the writes to its results.",
    TERMINATOR | SINGLE_BLOCK | NO_TERMINATOR,
    regions=["body"],
    parents=["scf.forall"],
    format="$body attr-dict",
)


forall.implies(partial(add_terminator, in_parallel))
in_parallel.implies(add_empty_body)


@in_parallel.checks_structure
def _check_writes(op: Operation) -> None:
    check_one_block(op)
    assert op.parent
    outputs = _shared_args(op.parent)
    for write in op.body.ops:
        inserts = write.defn is tensor.parallel_insert_slice
        require(inserts, "expected only ParallelCombiningOpInterface ops")
        if any(dest not in outputs for dest in write.operands[1:2]):
            raise op_error(write, "may only insert into an output block argument")


@IGNORED_OPERANDS.on(forall)
def _overwritten(loop: Operation) -> Sequence[int]:
    """The outputs that the loop overwrites in full, without reading any of their elements."""
    pairs = zip(OUTPUTS.positions(loop), _shared_args(loop), strict=True)
    return [position for position, arg in pairs if _is_overwritten(loop, arg)]


def _is_overwritten(loop: Operation, arg: Value) -> bool:
    writes = [user for user in arg.users if user.defn is tensor.parallel_insert_slice]
    if len(writes) != 1 or writes[0][tensor.SOURCE] is arg or not _covers(loop, writes[0]):
        return False
    others = (user for user in arg.users if user is not writes[0])
    return all(user.defn is tensor.extract_slice and not is_needed(user.result) for user in others)


def _covers(loop: Operation, write: Operation) -> bool:
    """Whether each iteration writes one point of some axes, and all of the other axes."""
    lower, upper, steps = forall_ranges(loop)
    type = write[tensor.DEST].type
    if not type.static or set(lower) - {0} or set(steps) - {1}:
        return False
    unused = dict(zip(loop.body.args, upper, strict=False))
    for extent, offset, size, stride in zip(type.shape, *tensor.slice_bounds(write), strict=True):
        if isinstance(offset, Value):
            if (unused.pop(offset, None), size) != (extent, 1):
                return False
        elif (offset, size, stride) != (0, extent, 1):
            return False
    return all(trips == 1 for trips in unused.values())
