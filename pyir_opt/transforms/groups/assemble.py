"""Making one group of several nodes, and deciding what its results are."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.buffers.accesses import destination_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import nn
from pyir_opt.dialects.builders import build_empty
from pyir_opt.ir import Block, Operation, Region, TensorType, Value, traits
from pyir_opt.rewrite import Rewriter


def needs(user: Operation, value: Value, aliases: Aliases) -> bool:
    """False if the user only writes over it, and could as well write into a new tensor."""
    if (
        not user.regions
        or not value.type.static
        or value not in user.operands[-len(user.results) :]
    ):
        return True
    free = [user.operands[position] for position in aliases.free_destinations(user)]
    return free.count(value) < value.users[user]


def escaping(nodes: Sequence[Operation], aliases: Aliases) -> set[Value]:
    """The members' values that must exist in full after the group."""
    block = nodes[0].block
    assert block
    found = set()
    for result in (result for node in nodes for result in node.results):
        outside = (user for user in result.users if user.ancestor_in(block) not in nodes)
        if any(needs(user, result, aliases) for user in outside) or not result.users:
            found.add(nn.ungrouped(result))
    members = [member for node in nodes for member in nn.members(node)]
    return found.union(filter(aliases.is_pinned, _last_writes(members, aliases)))


def _last_writes(members: Sequence[Operation], aliases: Aliases) -> list[Value]:
    """What each buffer from outside holds in the end, if members write to it in place."""
    inside, writes = set(members), dict[Value, None]()
    for result in (result for member in members for result in member.results):
        if not (target := destination_of(result)):
            continue
        target = nn.ungrouped(target)
        while target.op and target.op in inside and target.op.defn.traits & traits.VIEW:
            target = nn.ungrouped(target.op.operands[0])
        assert result.op
        in_place = result.op.defn.traits & traits.IN_PLACE or aliases.is_pinned(target)
        if target in writes or (in_place and target.op not in inside):
            writes.pop(target, None)
            writes[result] = None
    return list(writes)


def copy_for(rw: Rewriter, op: Operation, consumer: Operation) -> Operation:
    """A copy of the op, just before the consumer and for it alone."""
    copy = rw.before(consumer).insert(op.clone())
    for user in consumer.walk():
        if user in op.result.users:
            rw.set_operands(user, [copy.result if x is op.result else x for x in user.operands])
    return copy


def assemble(
    rw: Rewriter, nodes: list[Operation], sunk: list[Operation], aliases: Aliases
) -> Operation:
    """The group takes the place of the last node, and the sunk ops follow it."""
    _release_buffers(rw, nodes, sunk, aliases)
    body = Block()
    group = rw.before(nodes[-1]).build(nn.group, types=[], regions=[Region(body)])
    rw.after(nodes[-1])
    for op in sunk:
        rw.move(op)
    rw.at_end(body)
    for node in nodes:
        for member in nn.members(node):
            rw.move(member)
        if node.defn is nn.group:
            rw.replace(node, node.body.terminator.operands)
    _set_results(rw, group, aliases)
    return group


def _release_buffers(
    rw: Rewriter, nodes: list[Operation], sunk: list[Operation], aliases: Aliases
) -> None:
    """An op that only writes over one of the values that move gets an empty tensor instead."""
    block = nodes[0].block
    assert block
    for maker in nodes + sunk:
        for value in maker.results:
            for user in [user for user in value.users if not needs(user, value, aliases)]:
                if maker in sunk or user.ancestor_in(block) not in nodes:
                    assert isinstance(value.type, TensorType)
                    new = build_empty(rw.before(user.ancestor_in(block) or user), value.type)
                    rw.set_operands(user, [new if x is value else x for x in user.operands])


def _set_results(rw: Rewriter, group: Operation, aliases: Aliases) -> None:
    def is_outside(user: Operation) -> bool:
        return user.ancestor_in(group.body) is None

    members = group.body.ops
    writes = _last_writes(members, aliases)
    values = [result for member in members for result in member.results]
    given = [value for value in values if value in writes or any(map(is_outside, value.users))]
    rw.set_results(group, [Value(value.type, group, 0) for value in given])
    for value, result in zip(given, group.results, strict=True):
        result.name = value.name
        rw.replace_uses(value, result, is_outside)
    rw.at_end(group.body).build(nn.yield_, given)
