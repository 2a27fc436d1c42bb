"""What one op does with the buffers of its operands."""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.ir import (
    AnyMemRefType,
    AnyTensorType,
    Operation,
    ShapedType,
    Value,
    ignored_operands,
    traits,
    written_operands,
)
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.ir.interfaces import WRITABLE_ARGUMENTS


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, AnyTensorType)


def is_memref(value: Value) -> bool:
    return isinstance(value.type, AnyMemRefType)


def has_buffer(value: Value) -> bool:
    return isinstance(value.type, (AnyTensorType, AnyMemRefType))


def is_unset(value: Value) -> bool:
    """Whether it is an empty tensor, which has a shape but no elements yet."""
    return bool(value.op and value.op.defn.traits & traits.UNSET)


def is_within(value: Value, op: Operation) -> bool:
    """Whether the value is defined inside the op's regions."""
    holder = value.block.parent if value.block else None
    while holder and holder is not op:
        holder = holder.parent
    return holder is op


def outer_uses(op: Operation) -> Iterator[tuple[Operation, int, Value]]:
    """Each use of a buffer from outside by the op or by one in it: the user, position and value."""
    for user in op.walk():
        for position, value in enumerate(user.operands):
            if has_buffer(value) and not is_within(value, op):
                yield user, position, value


def is_writable_argument(value: Value) -> bool:
    """Whether the caller lets its function overwrite this argument."""
    function = value.argument_of.parent if value.argument_of else None
    if not (function and (writable := WRITABLE_ARGUMENTS.of(function))):
        return False
    return value.argument_of is function.body and value.index in writable(function)


def has_writable_arguments(function: Operation) -> bool:
    writable = WRITABLE_ARGUMENTS.of(function)
    return bool(writable and writable(function))


def has_scalar_body(op: Operation) -> bool:
    """Whether its region computes single elements, so that no buffer passes through it."""
    return op.defn.flow is runs_for_each_element


def is_opaque(op: Operation) -> bool:
    """Whether any of its results may have the buffer of any of its operands."""
    return bool(op.defn.traits & (traits.UNKNOWN | traits.MAY_ALIAS) or op.defn.effects.call)


def is_return(op: Operation) -> bool:
    ends_block = op.defn.traits & traits.TERMINATOR and not op.successors
    return bool(ends_block and op.parent and op.parent.defn.traits & traits.ISOLATED)


def is_fill(op: Operation) -> bool:
    """Whether the op makes one tensor out of nothing but a few scalars."""
    if len(op.results) != 1 or any(isinstance(one.type, ShapedType) for one in op.operands[:-1]):
        return False
    return bool(op.regions and ignored_operands(op)) and op.body.first is op.body.last


def destination_of(value: Value) -> Value | None:
    """The operand into whose buffer this result is written, if there is one."""
    op = value.op
    if op and (positions := written_operands(op)):
        return op.operands[positions[value.index]]
    return None


def writer_of(result: Value) -> tuple[Operation, int]:
    """For a result that has a destination: its op, and the position of that operand."""
    op = result.op
    assert op
    return op, written_operands(op)[result.index]


def accumulators(op: Operation) -> list[int]:
    """The positions of the destinations whose old elements the op reads or keeps."""
    if not (written := written_operands(op)) or op.defn.traits & traits.IN_PLACE:
        return []
    ignored = ignored_operands(op)
    return [position for position in written if position not in ignored]


def may_overwrite(op: Operation, operand: Value) -> bool:
    """Whether the op may write into the operand's buffer, or may let other code do so."""
    effects = op.defn.effects
    if effects.on_any_memory and is_memref(operand):
        return not effects.only_reads
    if effects.written or effects.freed:
        changed = [i for part in (effects.written, effects.freed) if part for i in part(op)]
        return any(position in changed for position in op.positions_of(operand))
    if effects.allocates and op.defn.traits & traits.MAY_ALIAS:
        return True  # It gives the tensor out as a memref.
    if op.defn.traits & traits.UNKNOWN:
        # A tensor may be the destination of a result of its type, or be given out as a memref.
        return any(x.type is operand.type or is_memref(x) for x in op.results)
    is_loop = op.defn.traits & traits.REPEATS and not has_scalar_body(op)
    return bool(is_loop or op.defn.effects.call)


def reads_elements(user: Operation, value: Value) -> bool:
    """False if the user needs only the value's shape, or only its buffer."""
    if user.defn.traits & traits.SHAPE_ONLY:
        return False
    if user.regions and value not in user.operands[-len(user.results) :]:
        return True  # This is the commonest case: an input of a linalg op.
    ignored = [user.operands[position] for position in ignored_operands(user)]
    return ignored.count(value) < value.users[user]


def is_needed(value: Value) -> bool:
    """Whether it or a view of it is used as anything but an ignored destination."""
    views, pending = {value}, [value]
    for view in pending:
        for user in view.users:
            if user.defn.traits & traits.VIEW and user.operands[0] is view:
                pending += [result for result in user.results if result not in views]
                views.update(user.results)
            elif user.defn.traits & traits.SHAPE_ONLY or reads_elements(user, view):
                return True
    return False
