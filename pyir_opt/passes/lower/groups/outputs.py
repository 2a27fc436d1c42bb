"""Where each result of a group is written, so that a bufferizer finds no row to copy."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.analysis.axes import Port, Sharing
from pyir_opt.buffers.accesses import destination_of, is_unset
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.ir import Operation, TensorType, Value, ignored_operands, traits, written_operands
from pyir_opt.rewrite import Miss


class Output(NamedTuple):
    port: Port
    first: Value | None
    """The earliest value in the result's buffer. It is computed straight into its slice."""
    init: Value | None
    """The tensor from outside that is overwritten, or None for a new one."""


def plan_outputs(group: Operation, sharing: Sharing, aliases: Aliases) -> list[Output] | Miss:
    outputs: list[Output] = []
    for value in group.body.terminator.operands:
        assert value.op
        port = sharing.results[value.op][value.index]
        first, init = _first_write(value, group), _outside_destination(value, group)
        if first in [output.first for output in outputs]:
            first = None
        if init and not is_unset(init):
            taken = init in [output.init for output in outputs]
            is_free = not taken and _is_free(init, port, sharing, aliases)
            must_stay = aliases.is_pinned(init) or (first and _accumulates(first))
            if not (is_free and (must_stay or _is_last_reader(first, init, sharing))):
                init = None
        if first and _accumulates(first) and not init:
            first = None  # it accumulates into some other tensor
        if aliases.is_pinned(value) and not init:
            return Miss("one row might overwrite what another reads")
        outputs.append(Output(port, first, init))
    return outputs


def _accumulates(result: Value) -> bool:
    """Whether its op reads the destination that it writes over."""
    assert result.op
    positions = written_operands(result.op)
    return bool(positions and positions[result.index] not in ignored_operands(result.op))


def _first_write(value: Value, group: Operation) -> Value | None:
    """Back through the accumulators. None if the elements start in some other buffer."""
    while value.op and not value.op.defn.traits & traits.VIEW:
        earlier = destination_of(value)
        if not (earlier and _accumulates(value) and earlier.block is group.body):
            return value
        if earlier in group.body.terminator.operands:
            break
        value = earlier
    return None


def _outside_destination(value: Value, group: Operation) -> Value | None:
    found: Value | None = value
    while found and found.block is group.body:
        found = destination_of(found)
    return found


def _is_free(init: Value, result: Port, sharing: Sharing, aliases: Aliases) -> bool:
    """Whether each row of the buffer is read only at the point that writes it."""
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
    """A bufferizer works in place only for the last reader, and only if that does not reduce."""
    if not (first and first.op):
        return False
    writer = first.op
    readers = [op for op in sharing.axes if init in op.operands[: -len(op.results)]]
    in_step = not sharing.axes[writer].private
    return all(op.order < writer.order or (op is writer and in_step) for op in readers)
