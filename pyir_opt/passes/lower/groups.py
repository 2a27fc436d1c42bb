"""Turns each `nn.group` into one loop nest, once its members are `linalg` and `tensor` ops.

1. Trim the group. Sizes, checks and the views at its edges move out, so that only loops are left.
2. Fuse the members. If that leaves a single op, it replaces the group.
3. Choose the tensor that each result is written into, such that bufferization copies nothing.
4. Build an `scf.forall` over the axes that the members share. Each step computes one *row*, which
   is a slice of every result.

A group for which any of this fails is inlined, which is always right.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from pyir_opt.analysis.axes import AxesFinder, Port, Sharing, whole_read
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import destination_of, is_unset
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import arith, linalg, nn, scf, tensor
from pyir_opt.dialects.builders import build_dim, build_empty, build_slice
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.dialects.mixed import split
from pyir_opt.dialects.scf.grids import LOWER_BOUNDS, STEPS, UPPER_BOUNDS, in_parallel
from pyir_opt.ir import (
    ANY_EFFECT,
    INDEX,
    Block,
    Operation,
    Region,
    TensorType,
    Value,
    effect_of,
    ignored_operands,
    integer_of,
    traits,
    written_operands,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.lower.rows import RowBuilder, SizeValues
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.plan import plan_same_loops
from pyir_opt.transforms.elementwise.profit import Policy
from pyir_opt.transforms.elementwise.schedule import fuse_block
from pyir_opt.transforms.extents import resolve_dim
from pyir_opt.transforms.groups.assemble import last_writes
from pyir_opt.transforms.sinking import can_sink


def lower_groups(root: Operation, rw: Rewriter) -> None:
    groups = [op for op in root.walk() if op.defn is nn.group]

    def remaining() -> Iterator[Operation]:
        """A group is gone once it has been inlined, or has lost its last user."""
        return (group for group in groups if group.block)

    # Each stage runs on all the groups before the next, so that they share one shape analysis.
    shapes = Shapes(root)
    for group in reversed(groups):  # An inner group's members are checked with the outer one's.
        if group.block and (miss := _check_effects(group, rw.aliases, shapes)):
            _inline(rw, group, miss)
    for group in remaining():
        _yield_pinned_writes(rw, group)
        _trim(rw, group)
    shapes = Shapes(root)
    for group in remaining():
        _fuse_members(rw, group, shapes)
        _trim(rw, group)
        _split_fills(rw, group)
    finder = AxesFinder(Shapes(root))
    for group in remaining():
        sharing = _shared_axes(rw, group, finder)
        built = _build_forall(rw, group, sharing) if isinstance(sharing, Sharing) else sharing
        if isinstance(built, Operation):
            rw.replace(group, built)
            rw.commit("group-to-forall", group, "lowered to one loop over its rows")
        else:
            _inline(rw, group, built)


def _check_effects(group: Operation, aliases: Aliases, shapes: Shapes) -> Miss | None:
    """In one loop, a member's assert on the second row runs after all the work on the first."""
    if group.parent and group.parent.defn is nn.group:
        return Miss("it is in another group")
    end = group.body.terminator
    for op in nn.members(group):
        # A write to a linalg op's destination is the one effect that a loop nest always keeps.
        has_body = INDEXING.of(op)
        effect = max(map(effect_of, op.body.ops)) if has_body else effect_of(op)
        if effect == ANY_EFFECT:
            return Miss("it has effects")
        if effect and has_body and not (verdict := can_sink(aliases, shapes, op, end)):
            return Miss(verdict.reason)
    return None


def _inline(rw: Rewriter, group: Operation, miss: Miss | None) -> None:
    if miss:
        rw.remark(group, f"not one loop: {miss.reason}")
    rw.replace(group, rw.before(group).inline_body(group.body))
    rw.commit("inline-group", group, None if miss else "lowered to one op")


# 1. Trimming.


def _yield_pinned_writes(rw: Rewriter, group: Operation) -> None:
    """Makes a result of each write that is seen outside, since the loop keeps only the results.

    `fuse-groups` does so itself, but `inplace` may have added a write to a writable argument since.
    """
    end = group.body.terminator
    if added := [x for x in last_writes(nn.members(group), rw.aliases) if x not in end.operands]:
        rw.set_results(group, [*group.results, *(Value(x.type, group, 0) for x in added)])
        rw.set_operands(end, [*end.operands, *added])
        rw.commit("yield-pinned-write", group)


def _trim(rw: Rewriter, group: Operation) -> None:
    if any(op.defn is tensor.dim for op in nn.members(group)):
        rw.apply(group, [resolve_dim, multiply_collapsed_dims])
    _hoist(rw, group, lambda op: bool(op.defn.traits & traits.VIEW) or not op.defn.plain.axes)
    _trim_results(rw, group)


@rule(tensor.dim)
def multiply_collapsed_dims(op: Operation, rw: Rewriter) -> Outcome:
    """dim(collapse(x), i) -> dim(x, j) * dim(x, j + 1) * ..."""
    collapse, axis = op[tensor.SOURCE].made_by(tensor.collapse_shape), integer_of(op[tensor.AXIS])
    if not collapse or collapse.block is not op.block:
        return None
    if axis is None or not 0 <= axis < collapse.result.type.rank:
        return None
    group = collapse[tensor.REASSOCIATION][axis]
    extents = [build_dim(rw, collapse[tensor.SOURCE], one) for one in group]
    return reduce(lambda a, b: rw.build(arith.muli, a, b).result, extents)


def _hoist(rw: Rewriter, group: Operation, wanted: Callable[[Operation], bool]) -> bool:
    """Moves the wanted members that need no other in front of the group. Says whether any did."""
    moved = False
    for op in nn.members(group):
        used = (value for inner in op.walk() for value in inner.operands)
        if wanted(op) and not any(value.block is group.body for value in used):
            rw.before(group).move(op)
            moved = True
        elif op.defn.effects.may_fail:
            break  # The ops after a check may rely on it.
    if moved:
        rw.commit("hoist-from-group", group)
    return moved


def _trim_results(rw: Rewriter, group: Operation) -> None:
    """Makes the group yield only what its loops compute, each once. Views of those follow it."""
    body, end = group.body, group.body.terminator
    results: dict[Value, Value] = {}

    def after_group(value: Value, result: Value | None) -> Value:
        """Returns what stands for a yielded value after the group, which may still be `result`."""
        views = []
        while value.op and value.block is body and _is_movable_view(value.op):
            views.append(value.op)
            value, result = value.op.operands[0], None
        if value.block is body:
            value = results.setdefault(value, result or Value(value.type, group, 0))
        for view in reversed(views):
            value = rw.insert(view.clone({view.operands[0]: value})).result
        return value

    rw.after(group)
    for value, result in zip(end.operands, group.results, strict=True):
        needed = result.users or rw.aliases.is_pinned(value)
        if needed and (same := after_group(value, result)) is not result:
            rw.replace_uses(result, same)
    if tuple(results.values()) != group.results:
        rw.set_results(group, results.values())
        rw.set_operands(end, results)
        rw.commit("trim-group-results", group)


def _is_movable_view(op: Operation) -> bool:
    is_view = bool(op.defn.traits & traits.VIEW)
    return is_view and not any(size.block is op.block for size in op.operands[1:])


# 2. Fusion.


def _fuse_members(rw: Rewriter, group: Operation, shapes: Shapes) -> None:
    fuser = Fuser(group.body, rw, Policy(), shapes)
    # Remarks on what does not fuse would mislead, since the group becomes one loop all the same.
    listeners, rw.listeners = rw.listeners, []
    fuse_block(fuser)
    rw.listeners = listeners
    members = nn.members(group)
    if not all((nest := fuser.nests.of(op)) and not nest.reductions for op in members):
        return
    # Fusion leaves elementwise ops apart if they have no input in common.
    for op in reversed(members[:-1]):
        guest, host = fuser.nests.of(op), fuser.nests.of(members[-1])
        if guest and host and (plan := plan_same_loops(guest, host, shapes)):
            fuser.fuse(plan, "fuse-siblings", "merged with {host}, which has the same loops")


def _split_fills(rw: Rewriter, group: Operation) -> None:
    """Gives each accumulator its own fill, since the bufferizer would copy a shared one."""
    for fill in [op for op in nn.members(group) if op.defn is linalg.fill and op.results]:
        users = [user for user in fill.result.users if user.block is group.body]
        uses = [(op, position) for op in users for position in op.positions_of(fill.result)]
        for user, position in sorted(uses, key=lambda use: use[0].order)[1:]:
            rw.set_operand(user, position, rw.before(user).insert(fill.clone()).result)
            rw.commit("split-fill", fill)


# 3. Where the results are written.


class _Output(NamedTuple):
    port: Port
    first: Value | None
    """The first value in the result's buffer, such as a fill. It is computed straight into it."""
    init: Value | None
    """The tensor from outside that the result overwrites, or None if it gets a new one."""


def _plan_outputs(group: Operation, sharing: Sharing, aliases: Aliases) -> list[_Output] | Miss:
    outputs: list[_Output] = []
    for value in group.body.terminator.operands:
        assert value.op
        port = sharing.results[value.op][value.index]
        first, init = _first_write(value, group), _outside_destination(value, group)
        if first in [output.first for output in outputs]:
            first = None
        if init and not is_unset(init):
            taken = init in [output.init for output in outputs]
            is_free = not taken and _can_overwrite_by_rows(init, port, sharing, aliases)
            must_stay = aliases.is_pinned(init) or (first and _accumulates(first))
            if not (is_free and (must_stay or _is_last_reader(first, init, sharing))):
                init = None
        if first and _accumulates(first) and not init:
            first = None  # It starts from the elements of some other tensor.
        if aliases.is_pinned(value) and not init:
            return Miss("one row might overwrite what another reads")
        outputs.append(_Output(port, first, init))
    return outputs


def _accumulates(result: Value) -> bool:
    """Whether the result's op reads the destination that it overwrites."""
    assert result.op
    positions = written_operands(result.op)
    return bool(positions and positions[result.index] not in ignored_operands(result.op))


def _first_write(value: Value, group: Operation) -> Value | None:
    """Follows accumulators back. Returns None if they start in a view or in another result."""
    while value.op and not value.op.defn.traits & traits.VIEW:
        earlier = destination_of(value)
        if not (earlier and _accumulates(value) and earlier.block is group.body):
            return value
        if earlier in group.body.terminator.operands:
            break
        value = earlier
    return None


def _outside_destination(value: Value | None, group: Operation) -> Value | None:
    while value and value.block is group.body:
        value = destination_of(value)
    return value


def _can_overwrite_by_rows(init: Value, result: Port, sharing: Sharing, aliases: Aliases) -> bool:
    """Whether each row of the buffer is read only in the step that writes that row."""
    root, layout = aliases.root(init), sharing.layout(result)

    def overlaps(value: Value) -> bool:
        return isinstance(value.type, TensorType) and aliases.root(value) is root

    for op, ports in sharing.operands.items():
        if any(map(overlaps, op.captures())):
            return False
        ignored = ignored_operands(op)
        for position, port in enumerate(ports):
            if port and position not in ignored and port.value.op not in sharing.axes:
                same = port.value is init and sharing.layout(port) == layout
                if overlaps(port.value) and not same:
                    return False
    return True


def _is_last_reader(first: Value | None, init: Value, sharing: Sharing) -> bool:
    """The bufferizer lets only the last reader overwrite a tensor, if it reads elementwise."""
    if not (first and first.op):
        return False
    writer = first.op
    readers = [op for op in sharing.axes if init in op.operands[: -len(op.results)]]
    is_elementwise = not sharing.axes[writer].private
    return all(op.order < writer.order or (op is writer and is_elementwise) for op in readers)


# 4. The loop.


def _shared_axes(rw: Rewriter, group: Operation, finder: AxesFinder) -> Sharing | Miss | None:
    """Returns None if the group is down to one member, which needs no loop around it."""
    while len(members := nn.members(group)) > 1:
        if value := whole_read(members, finder):
            return Miss(f"all of {value!r} is needed at once")
        if not all(map(finder.of, members)):
            return Miss("a member has no loops to share")
        sharing = Sharing(members, group.body.terminator.operands, finder)
        # An op such as the `rsqrt` of a batch norm runs once before the loop, and not once a row.
        if sharing.too_costly and _hoist(rw, group, sharing.too_costly.__contains__):
            _trim(rw, group)
            continue
        if len(sharing.shared) > 1 and not any(axes.private for axes in sharing.axes.values()):
            sharing.drop([sharing.shared[-1]])  # Otherwise a row would be a single element.
        return sharing if sharing.shared else Miss("no axis is shared, or there is only one row")
    return None


def _build_forall(rw: Rewriter, group: Operation, sharing: Sharing) -> Operation | Miss:
    """Builds the loop in front of the group, or says why not and builds nothing."""
    outputs = _plan_outputs(group, sharing, rw.aliases)
    if isinstance(outputs, Miss):
        return outputs
    sizes, trips = SizeValues(rw.before(group), sharing), [axis.extent for axis in sharing.shared]
    ports = [port for op in sharing.axes for port in sharing.ports(op)]
    needed = [left for port in ports for _, left in sharing.layout(port)]
    needed += [size for output in outputs for size in output.port.extents]
    if not all(map(sizes.can_build, needed + trips)):
        return Miss("an extent is not known before the loop starts")

    def new_tensor(like: Port) -> Value:
        axes = zip(like.extents, like.value.type.shape, strict=True)
        return build_empty(rw, like.value.type, [sizes[size] for size, n in axes if n is None])

    inits = [output.init or new_tensor(output.port) for output in outputs]
    body = _build_body(sharing, outputs, sizes)
    static, dynamic = split(list(map(sizes.mixed, trips)))
    attrs = [LOWER_BOUNDS((0,) * len(trips)), UPPER_BOUNDS(static), STEPS((1,) * len(trips))]
    return rw.build(scf.forall, [], dynamic, [], inits, attrs=attrs, regions=[Region(body)])


def _build_body(sharing: Sharing, outputs: list[_Output], sizes: SizeValues) -> Block:
    body = Block([INDEX] * len(sharing.shared))
    for counter, name in zip(body.args, "ijklmn", strict=False):
        counter.name = f"%{name}"
    rows = RowBuilder(body, sharing, sizes)
    wholes = [body.add_argument(output.port.value.type) for output in outputs]
    for (port, first, init), whole in zip(outputs, wholes, strict=True):
        whole.name = "%whole"
        if first or init:
            row = rows.box(port).extract(rows, whole)
            if first:
                rows.targets[first] = row
            if init:  # A tensor that the loop overwrites must be read through the loop's argument.
                rows.slices.setdefault((init, sharing.layout(port)), row)
    for member in sharing.axes:
        rows.add(member)
    writes = Block()
    for (port, _, _), whole in zip(outputs, wholes, strict=True):
        tensors, box = [rows.slice(port), whole], rows.box(port).bounds
        build_slice(Builder(writes, rows.origin), tensor.parallel_insert_slice, tensors, box)
    rows.build(in_parallel, regions=[Region(writes)])
    return body
