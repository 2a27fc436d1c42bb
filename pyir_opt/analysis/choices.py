"""In-place choices, and which of them no longer hold.

A *choice* is the result of an in-place twin, or one whose open destination has elements.
"""

from __future__ import annotations

from pyir_opt.analysis.destinations import Destinations, destination_of
from pyir_opt.analysis.uses import is_tensor, is_unset, open_destinations
from pyir_opt.analysis.walks import walk_buffers
from pyir_opt.ir import (
    DESTINATIONS,
    NO_EFFECT,
    Operation,
    Value,
    effect_of,
    ignored_operands,
    traits,
)

Choices = dict[Value, Value]
"""From each result to the value that it is written over."""


def find_choices(root: Operation, destinations: Destinations) -> Choices:
    choices: Choices = {}
    for op in root.walk():
        if op.defn.traits & traits.IN_PLACE:
            choices.update((one, over) for one in op.results if (over := destination_of(one)))
        elif op.results and is_tensor(op.results[0]) and (written := DESTINATIONS.of(op)):
            positions = written(op)
            if not all(is_unset(op.operands[position]) for position in positions):
                for position in open_destinations(op, destinations):
                    if not is_unset(over := op.operands[position]):
                        choices[op.results[positions.index(position)]] = over
    return choices


def stale_choices(choices: Choices, destinations: Destinations) -> Choices:
    """Those whose buffer is not provably free to overwrite. The rest hold once these are undone."""
    stale = dict(choices)
    for function in _functions_of(choices):
        for op, live in walk_buffers(function, destinations):
            consumes = op.defn.traits & traits.IN_PLACE
            for result in op.results:
                if over := choices.get(result):
                    named_later = consumes and not live.is_last_use(live.buffer_of(over))
                    if not (named_later or live.obstacle(op, over, result, live.now)):
                        live.overwrite(over, result)
                        del stale[result]
                    elif not consumes:
                        live.allocate(result)
    return stale


def _functions_of(choices: Choices) -> list[Operation]:
    functions: dict[Operation, None] = {}
    for block in dict.fromkeys(result.block for result in choices):
        holder = block.parent if block else None
        while holder and not holder.defn.traits & traits.ISOLATED:
            holder = holder.parent
        if holder and not holder.defn.traits & traits.GRAPH:
            functions[holder] = None
    return list(functions)


def is_computed_in_vain(value: Value) -> bool:
    """Whether nothing but destinations that ignore its elements keeps its op from being erased."""
    maker = value.op
    seen = set()
    while maker and maker.defn.traits & traits.VIEW and maker not in seen:
        seen.add(maker)  # a graph region may hold a cycle
        maker = maker.operands[0].op
    if maker is None or any(map(_is_read, maker.results)):
        return False
    return effect_of(maker) == NO_EFFECT


def _is_read(value: Value) -> bool:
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
