"""`scf.forall`: independent iterations, each of which writes its own slices of the results."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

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
from pyir_opt.dialects.numeric import Array, Runner
from pyir_opt.dialects.regions import (
    add_empty_body,
    add_terminator,
    check_one_block,
    check_result_types,
    terminator_of,
)
from pyir_opt.dialects.scf.base import (
    ASSIGNMENT_RULES,
    GRID,
    Assignments,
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
    RESULTS,
    DialectAttr,
    DictAttr,
    Key,
    Operands,
    Operation,
    Type,
    Value,
    op_error,
    optional_key,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Writes
from pyir_opt.ir.flow import Edge
from pyir_opt.ir.keys import array_of, instance_of
from pyir_opt.ir.traits import NO_TERMINATOR, REPEATS, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import Argument, Draft, Form, Name, Printer, RegionDraft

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
        'mixed_tuple: "(" ((VALUE | INT) ("," (VALUE | INT))*)? ")"',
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
    for point in points(*mixed_lists(op, RANGE_KEYS, map(int, operands))):
        run.region(op.regions[0], [*point, *shared])
        for write in op.body.terminator.body.ops:
            part, _, *dynamic = map(run.value, write.operands)
            place = partial(tensor.write_slice, write, dynamic=dynamic)
            results[write[tensor.DEST].index - len(point)].write(part, place)
    return [buffer.result() for buffer in results]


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
