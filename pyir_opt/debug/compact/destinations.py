"""Says which buffer an op overwrites.

An `outs` alone does not tell: if a later op still reads that tensor, a bufferizer copies it first.
"""

from __future__ import annotations

from collections.abc import Mapping

from pyir_opt.buffers.accesses import destination_of, is_unset, writer_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.liveness import Buffer, Liveness, Owner, walk_function
from pyir_opt.ir import Operation, Value, traits, written_operands

IN_PLACE, IN_A_COPY = "in place of", "in a copy of"
UNDECIDED = "into"
"""It names the destination, and leaves open whether a bufferizer may overwrite it."""

Placements = Mapping[Value, str]
"""One of these three for each result that has a destination. The default is `UNDECIDED`."""


def find_placements(root: Operation) -> Placements:
    placements, aliases = {}, Aliases()
    for function in root.walk():
        if function.defn.traits & (traits.ISOLATED | traits.GRAPH) == traits.ISOLATED:
            for op, live in walk_function(function, aliases):
                for result in op.results:
                    if destination := destination_of(result):
                        placements[result] = _placement(op, result, destination, live)
    return placements


def _placement(op: Operation, result: Value, destination: Value, live: Liveness) -> str:
    if is_unset(destination):
        return UNDECIDED
    buffer = live.buffer_of(destination)
    if _may_overwrite(op, result, buffer, live):
        return IN_PLACE
    is_needed = buffer.owner is Owner.FUNCTION and buffer.last_read > live.now
    if buffer.owner is Owner.CONSTANT or (is_needed and live.fills_buffer(destination)):
        return IN_A_COPY
    return UNDECIDED


def _may_overwrite(op: Operation, result: Value, buffer: Buffer, live: Liveness) -> bool:
    _, own = writer_of(result)
    sharers = [at for at, value in enumerate(op.operands) if live.buffers.get(value) is buffer]
    is_captured = any(live.buffers.get(one) is buffer for one in live.uses.captures.get(op, ()))
    if sharers == [own] and not is_captured:  # It may well read what it overwrites.
        return buffer.owner.allows_writes and buffer.last_read <= live.now
    is_contested = any(at != own and at in sharers for at in written_operands(op))
    return not (is_contested or live.conflict(op, op.operands[own], result, live.now))


def destination_note(op: Operation, placements: Placements) -> str:
    """Returns the notes of all the op's results, such as `   %a in place of %x, %b into %y`."""
    notes = {result: note for result in op.results if (note := placement_of(result, placements))}
    if len(op.results) > 1:
        notes = {result: f"{result.name} {note}" for result, note in notes.items()}
    return set_apart(", ".join(notes.values()))


def placement_of(result: Value, placements: Placements) -> str:
    """Returns `in place of %x` or the like, and nothing for a new buffer of a static size."""
    destination = destination_of(result)
    if not (result.op and destination) or (is_unset(destination) and destination.type.static):
        return ""
    is_variant = result.op.defn.traits & traits.IN_PLACE
    return f"{IN_PLACE if is_variant else placements.get(result, UNDECIDED)} {destination.name}"


def set_apart(note: str) -> str:
    return f"   {note}" if note else ""
