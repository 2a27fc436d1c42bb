"""Making one group of several nodes.

A group's results are the values that ops outside it need, and the last write to each pinned
buffer, such as a writable argument. All its other values are temporaries.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.buffers.accesses import destination_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import nn
from pyir_opt.ir import Block, Operation, Region, Value, traits
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.sinking import replace_unread, sink


def needs(user: Operation, value: Value, aliases: Aliases) -> bool:
    """False if the user only overwrites the value, and could as well write into a new tensor."""
    if not (user.regions and value.type.static and value in user.operands[-len(user.results) :]):
        return True
    free = [user.operands[position] for position in aliases.free_destinations(user)]
    return free.count(value) < value.users[user]


def is_inside(user: Operation, nodes: Sequence[Operation]) -> bool:
    assert nodes[0].block
    return user.ancestor_in(nodes[0].block) in nodes


def escaping(nodes: Sequence[Operation], aliases: Aliases) -> set[Value]:
    """The members' values that would have to exist in full after a group of these nodes."""
    found = set()
    for result in (result for node in nodes for result in node.results):
        outside = (user for user in result.users if not is_inside(user, nodes))
        if any(needs(user, result, aliases) for user in outside) or not result.users:
            found.add(nn.ungrouped(result))
    members = [member for node in nodes for member in nn.members(node)]
    return found.union(last_writes(members, aliases))


def last_writes(members: Sequence[Operation], aliases: Aliases) -> dict[Value, None]:
    """What each pinned buffer from outside holds in the end, if members write to it in place."""
    inside, writes = set(members), dict[Value, None]()
    for member in members:
        for result in member.results if member.defn.effects.written else ():
            if not (target := destination_of(result)):
                continue
            target = nn.ungrouped(target)
            while target.op and target.op in inside and target.op.defn.traits & traits.VIEW:
                target = nn.ungrouped(target.op.operands[0])
            if target in writes or (target.op not in inside and aliases.is_pinned(target)):
                writes.pop(target, None)
                writes[result] = None
    return writes


def assemble(rw: Rewriter, nodes: list[Operation], followers: Sequence[Operation]) -> Operation:
    """Returns the new group. It takes the place of the last node, and the followers move below."""
    # An op that only overwrites one of the values that move gets an empty tensor instead.
    for maker in (*nodes, *followers):
        for value in maker.results:
            for user in [user for user in value.users if not needs(user, value, rw.aliases)]:
                if maker not in nodes or not is_inside(user, nodes):
                    replace_unread(rw, user, value)
    body = Block()
    group = rw.before(nodes[-1]).build(nn.group, types=[], regions=[Region(body)])
    sink(rw, followers, nodes[-1])
    rw.at_end(body)
    for node in nodes:
        for member in nn.members(node):
            rw.move(member)
        if node.defn is nn.group:
            rw.replace(node, node.body.terminator.operands)

    def is_outside(user: Operation) -> bool:
        return user.ancestor_in(body) is None

    writes = last_writes(body.ops, rw.aliases)
    values = [result for member in body.ops for result in member.results]
    given = [value for value in values if value in writes or any(map(is_outside, value.users))]
    rw.set_results(group, [Value(value.type, group, 0) for value in given])
    for value, result in zip(given, group.results, strict=True):
        result.name = value.name
        rw.replace_uses(value, result, is_outside)
    rw.build(nn.yield_, given)
    return group
