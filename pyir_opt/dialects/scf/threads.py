"""`scf.forall`: independent iterations, each of which writes its own slices of the results."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyir_opt.dialects import tensor
from pyir_opt.dialects.mixed import (
    STATIC_PART,
    Mixed,
    MixedNames,
    check_mixed,
    computed_lists,
    mixed_lists,
    spell_mixed,
    split,
)
from pyir_opt.dialects.numeric import Array, Runner
from pyir_opt.dialects.regions import (
    add_empty_body,
    check_one_block,
    terminator_of,
    unterminated_block,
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
    INDEX,
    RESULTS,
    Block,
    DialectAttr,
    DictAttr,
    Key,
    Operands,
    Operation,
    Region,
    Type,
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
        args, rank = op.body.args, len(op[STEPS])
        lower, upper, step = map(spell_mixed, forall_ranges(op))
        plain = set(op[LOWER_BOUNDS]) <= {0} and set(op[STEPS]) <= {1}
        head = f" ({p.values(args[:rank])}) "
        head += f"in ({upper})" if plain else f"= ({lower}) to ({upper}) step ({step})"
        if op.results:
            shared = write_assignments(args[rank:], op[OUTPUTS])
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
    shared = operands[len(operands) - len(op.results) :]
    results = [run.buffer(whole) for whole in shared]
    for point in points(*computed_lists(op, RANGE_KEYS, operands)):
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
    entry = Edge(op, body, OUTPUTS.positions(op), body.args[len(op[STEPS]) :])
    return [entry, Edge(op, op), Edge(end, body), Edge(end, op)]


@forall.implies
def _imply_in_parallel(op: Operation) -> None:
    if block := unterminated_block(op.regions[0]):
        block.append(Operation(in_parallel, regions=[Region(Block())], origin=op.origin))


@forall.checks_types
def _check_forall(op: Operation) -> None:
    outputs, rank = op[OUTPUTS], len(op[LOWER_BOUNDS])
    names = ("lower bound", "upper bound", "step")
    for what, key, group in zip(names, RANGE_KEYS, GRID, strict=True):
        check_mixed(what, op[key], op[group], rank)
    counts = f"produces {len(op.results)} results, but has only {len(outputs)} outputs"
    require(len(op.results) == len(outputs), counts)
    for position, result in zip(OUTPUTS.positions(op), op.results, strict=True):
        type = op.operands[position].type
        require(
            type is result.type,
            f"expected type of operand #{position} ('{type}') to match type of corresponding "
            f"result ('{result.type}')",
        )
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


in_parallel.implies(add_empty_body)


@in_parallel.checks_structure
def _check_writes(op: Operation) -> None:
    check_one_block(op)
    assert op.parent
    outputs = op.parent.body.args[len(op.parent[STEPS]) :]
    for write in op.body.ops:
        inserts = write.defn is tensor.parallel_insert_slice
        require(inserts, "expected only ParallelCombiningOpInterface ops")
        if any(dest not in outputs for dest in write.operands[1:2]):
            raise op_error(write, "may only insert into an output block argument")
