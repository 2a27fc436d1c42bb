"""`scf.parallel` and `scf.forall`. A loop that is mapped to a device's threads keeps its axes."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import scf, tensor
from pyir_opt.dialects.builders import build_cast, build_index
from pyir_opt.dialects.mixed import split
from pyir_opt.ir import Operation, Type, Value, integer_of
from pyir_opt.ir.keys import SEGMENTS
from pyir_opt.passes.canonicalize.regions import is_inside, keeps_stack
from pyir_opt.rewrite import Outcome, Rewriter, rule

Axis = tuple[int | Value, int | Value, int | Value]
"""A counter's lower bound, upper bound and step."""


def _axes(op: Operation) -> list[Axis]:
    lists = scf.forall_ranges(op) if op.defn is scf.forall else [op[group] for group in scf.GRID]
    return list(zip(*lists, strict=False))


def _is_whole(op: Operation) -> bool:
    """mlir-opt accepts an `scf.parallel` that lacks a bound."""
    return op.defn is scf.forall or len({len(op[group]) for group in scf.GRID}) == 1


def _firsts(op: Operation) -> Sequence[Value]:
    """The values that the results start as."""
    return op[scf.OUTPUTS] if op.defn is scf.forall else op[scf.INITS]


def _set_grid(op: Operation, axes: Sequence[Axis], firsts: Sequence[Value], rw: Rewriter) -> None:
    statics, groups = zip(*(split([axis[part] for axis in axes]) for part in range(3)), strict=True)
    attrs = op.attrs.updated(SEGMENTS((*map(len, groups), len(firsts))))
    if op.defn is scf.forall:
        attrs = attrs.updated(*(key(one) for key, one in zip(scf.RANGE_KEYS, statics, strict=True)))
    rw.set_operands(op, [value for group in (*groups, firsts) for value in group])
    rw.set_attrs(op, attrs)


def _number(bound: int | Value) -> int | None:
    return bound if isinstance(bound, int) else integer_of(bound)


def _trips(axis: Axis) -> int | None:
    lower, upper, _ = axis
    start, stop, stride = map(_number, axis)
    if start is None or stop is None:
        return 0 if lower is upper else None
    if stop <= start:
        return 0
    return scf.trip_count(range(start, stop, stride)) if stride and stride > 0 else None


def _is_mapped(op: Operation) -> bool:
    return bool(op[scf.MAPPING]) if op.defn is scf.forall else "mapping" in op.attrs.by_name


@rule(scf.forall)
def absorb_constant_bounds(op: Operation, rw: Rewriter) -> Outcome:
    """forall (%i) in (constant) -> forall (%i) in (number)"""

    def absorbed(bound: int | Value) -> int | Value:
        return number if (number := _number(bound)) is not None and number > -(1 << 63) else bound

    old = _axes(op)
    new = [
        (absorbed(lower), absorbed(upper), absorbed(step) if (_number(step) or 0) > 0 else step)
        for lower, upper, step in old
    ]
    if new == old:
        return None
    _set_grid(op, new, _firsts(op), rw)
    return op


@rule(scf.parallel, scf.forall)
def drop_short_axes(op: Operation, rw: Rewriter) -> Outcome:
    """An axis of one trip -> its lower bound, and a grid with no point -> its first values"""
    if not _is_whole(op):
        return None
    axes = dict(zip(op.body.args, _axes(op), strict=False))
    trips = {counter: _trips(axis) for counter, axis in axes.items()}
    if 0 in trips.values():
        return _firsts(op)
    single = [counter for counter in axes if trips[counter] == 1]
    drops = not _is_mapped(op)
    if drops and len(single) == len(axes):
        if _can_inline(op):
            starts = [_as_value(lower, rw) for lower, _, _ in axes.values()]
            return (_inline_forall if op.defn is scf.forall else _inline_parallel)(op, starts, rw)
        drops = False
    if not (single if drops else any(counter.users for counter in single)):
        return None
    for counter in single:
        rw.replace_uses(counter, _as_value(axes[counter][0], rw))
    if drops:
        _set_grid(op, [axes[one] for one in axes if trips[one] != 1], _firsts(op), rw)
        rw.erase_values(op, single)
    return op


def _as_value(bound: int | Value, rw: Rewriter) -> Value:
    return build_index(rw, bound) if isinstance(bound, int) else bound


def _can_inline(op: Operation) -> bool:
    writes = op.body.terminator.children if op.defn is scf.forall else []
    is_plain = all(write.defn is tensor.parallel_insert_slice for write in writes)
    return is_plain and not keeps_stack(op)


def _inline_parallel(op: Operation, starts: Sequence[Value], rw: Rewriter) -> list[Value]:
    """Runs the body once, and combines each value that it gives with the first one."""
    end = op.body.terminator
    rw.inline(op.body, starts)
    triples = zip(end.blocks, op[scf.INITS], list(end.operands), strict=True)
    totals = [rw.inline_body(combiner, [first, value])[0] for combiner, first, value in triples]
    rw.erase(end)
    return totals


def _inline_forall(op: Operation, starts: Sequence[Value], rw: Rewriter) -> list[Value]:
    """Runs the body once, and makes its writes one after another."""
    end, results = op.body.terminator, list(op[scf.OUTPUTS])
    places = {write: write[tensor.DEST].index - len(starts) for write in end.children}
    rw.inline(op.body, [*starts, *results])
    for write, place in places.items():
        part, _, *bounds = write.operand_groups()
        whole, types = results[place], [results[place].type]
        insert = rw.build(tensor.insert_slice, part, whole, *bounds, attrs=write.attrs, types=types)
        results[place] = insert.result
    rw.erase(end)
    return results


@rule(scf.parallel)
def merge_nested_grids(op: Operation, rw: Rewriter) -> Outcome:
    """parallel (i) {parallel (j) {a}} -> parallel (i, j) {a}"""
    inner = op.body.first
    if not (inner and inner.defn is scf.parallel and inner.next is op.body.last):
        return None
    if any(loop.results or _is_mapped(loop) or not _is_whole(loop) for loop in (op, inner)):
        return None
    # A step that is not positive is undefined, but only if the inner loop is reached.
    if any(is_inside(value, op) for value in inner.operands) or not all(
        (integer_of(step) or 0) > 0 for step in inner[scf.DYNAMIC_STEPS]
    ):
        return None
    _set_grid(op, _axes(op) + _axes(inner), [], rw)
    counters = [op.body.add_argument(counter.type) for counter in inner.body.args]
    for new, old in zip(counters, inner.body.args, strict=True):
        new.name = old.name
    rw.before(inner).inline_body(inner.body, counters)
    rw.erase(inner)
    return op


def _shared(op: Operation) -> list[tuple[Value, Value, Value]]:
    """Each output of an `scf.forall`, with its argument and its result."""
    args = op.body.args[len(op[scf.STEPS]) :]
    return list(zip(op[scf.OUTPUTS], args, op.results, strict=True))


def _writes_to(arg: Value, loop: Operation) -> list[Operation]:
    end = loop.body.terminator
    return [user for user in arg.users if user.parent is end and user.operands[1:2] == [arg]]


@rule(scf.forall)
def drop_outputs(op: Operation, rw: Rewriter) -> Outcome:
    """A shared output that is never written, or whose result is unused -> its first value"""
    if any(write.defn is not tensor.parallel_insert_slice for write in op.body.terminator.children):
        return None
    dropped = [one for one in _shared(op) if not (one[2].users and _writes_to(one[1], op))]
    if not dropped or rw.aliases.updates_argument(op):
        return None
    for output, arg, result in dropped:
        for write in _writes_to(arg, op):
            rw.erase(write)
        rw.replace_uses(arg, output)
        rw.replace_uses(result, output)
    gone = {value for _, arg, result in dropped for value in (arg, result)}
    _set_grid(op, _axes(op), [output for output, arg, _ in _shared(op) if arg not in gone], rw)
    rw.erase_values(op, gone)
    return op


@rule(scf.forall)
def sink_output_cast(op: Operation, rw: Rewriter) -> Outcome:
    """forall shared_outs(cast(x)) -> cast(forall shared_outs(x)), if the cast forgets extents"""
    outputs = list(op[scf.OUTPUTS])
    for output, arg, result in _shared(op):
        cast, writes = output.made_by(tensor.cast), _writes_to(arg, op)
        if not (cast and _is_more_static(type := cast.operands[0].type, output.type)):
            continue
        if not all(_fits(write, arg, type) for write in writes):
            continue
        outputs[result.index] = cast.operands[0]
        _retype(arg, type, writes, rw.before(op).at_start(op.body))
        _retype(result, type, [], rw.after(op))
    if outputs == list(op[scf.OUTPUTS]):
        return None
    _set_grid(op, _axes(op), outputs, rw)
    return op


def _is_more_static(new: Type, old: Type) -> bool:
    if not new.ranked or new is old:
        return False
    return all(was in (None, now) for now, was in zip(new.shape, old.shape, strict=True))


def _fits(write: Operation, whole: Value, type: Type) -> bool:
    """Whether the verifier will accept the write once it knows the extents."""
    if write.defn is not tensor.parallel_insert_slice or write[tensor.SOURCE] is whole:
        return False
    for extent, offset, size, stride in zip(type.shape, *tensor.slice_bounds(write), strict=True):
        if extent is not None and isinstance(offset, int):
            reach = (size - 1) * stride if isinstance(size, int) and isinstance(stride, int) else 0
            if max(offset, offset + reach) >= extent:
                return False
    return True


def _retype(value: Value, type: Type, exempt: Sequence[Operation], rw: Rewriter) -> None:
    """Changes the value's type, and casts it back for all users but the exempt ones."""
    users, old = set(value.users).difference(exempt), value.type
    value.type = type
    rw.replace_uses(value, build_cast(rw, value, old), users.__contains__)
    for user in exempt:
        rw.touch(user)


RULES = [
    absorb_constant_bounds,
    drop_short_axes,
    merge_nested_grids,
    drop_outputs,
    sink_output_cast,
]
