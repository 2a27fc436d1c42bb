"""How views, writes and control flow hand a tensor's buffer from one value to another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyir_opt.ir import traits
from pyir_opt.ir.interfaces import WRITABLE_ARGUMENTS, ignored_operands, written_operands
from pyir_opt.ir.operation import Block, Operation, Value
from pyir_opt.ir.search import reachable
from pyir_opt.ir.types import AnyTensorType

Pairs = list[tuple[Value, Value]]


def passed(values: Sequence[Value], to: Sequence[Value]) -> Pairs:
    """Control flow passes tensors on in order, after any bounds or conditions."""
    pairs = zip(reversed(values), reversed(to), strict=False)
    return [pair for pair in pairs if isinstance(pair[0].type, AnyTensorType)]


def leaving(block: Block) -> list[Value]:
    """What its terminator hands on."""
    return block.last.operands if block.last else []


def _handovers(op: Operation) -> Pairs:
    """Each value whose buffer the op may give to another without writing it, and that other."""
    own = op.defn.traits
    if own & traits.VIEW:
        return [(op.operands[0], op.results[0])]
    if own & (traits.ISOLATED | traits.UNKNOWN) or op.defn.effects.written:
        return []
    blocks = op.blocks
    given = [op.operands, *map(leaving, blocks)] if blocks else []
    takers = [op.results, *(block.args for block in blocks)]
    return [pair for values in given for to in takers for pair in passed(values, to)]


def sources_of(value: Value) -> list[Value]:
    """The values from which it may directly have its buffer."""
    maker = value.op or (value.argument_of.parent if value.argument_of else None)
    if maker is None:
        return []
    if value.op and (positions := written_operands(maker)):
        return [maker.operands[positions[value.index]]]
    return [source for source, taker in _handovers(maker) if taker is value]


def passed_to(user: Operation, value: Value) -> list[Value]:
    """The values that get the buffer, elements and all, through one user."""
    op = user.parent if user.defn.traits & traits.TERMINATOR else user
    return [taker for source, taker in _handovers(op) if source is value] if op else []


def is_read(value: Value) -> bool:
    """Whether it or a view of it has any use but as a destination that is ignored."""
    views = {value: None}
    pending = [value]
    while pending:
        view = pending.pop()
        for user, count in view.users.items():
            own = user.defn.traits
            if own & traits.VIEW and user.operands[0] is view:
                pending += [result for result in user.results if result not in views]
                views.update(dict.fromkeys(user.results))
            elif count > [user.operands[i] for i in ignored_operands(user)].count(view):
                return True
    return False


def overwritten_by(op: Operation) -> list[Value]:
    """The operands whose buffers the op may write to."""
    if op.defn.effects.written:
        return [op.operands[position] for position in written_operands(op)]
    return op.operands if op.defn.traits & (traits.IN_PLACE | traits.REPEATS) else []


def overwriters(value: Value) -> Iterator[Operation]:
    """The ops that may write into it, under this name or one that it is passed on to."""
    names = reachable([value], lambda one: (to for op in one.users for to in passed_to(op, one)))
    return (user for name in names for user in name.users if name in overwritten_by(user))


def may_be_overwritten(value: Value) -> bool:
    return any(overwriters(value))


def writable_arguments(holder: Operation) -> list[Value]:
    """The arguments that may be overwritten, of a function or of all the functions in an op."""
    if writable := WRITABLE_ARGUMENTS.of(holder):
        return [holder.body.args[i] for i in writable(holder)] if holder.regions[0].blocks else []
    return [arg for op in holder.children if op.regions for arg in writable_arguments(op)]


def updated_values(arguments: list[Value]) -> set[Value]:
    """The values that may lie in the buffer of one of the arguments."""
    return set(reachable(arguments, _next_holders))


def _next_holders(value: Value) -> Iterator[Value]:
    """The values that get its buffer from its users, which may write it or only pass it on."""
    for user in value.users:
        pairs = zip(user.results, written_operands(user), strict=False)
        yield from (result for result, position in pairs if user.operands[position] is value)
        yield from passed_to(user, value)
