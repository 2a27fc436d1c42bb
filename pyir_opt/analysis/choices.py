"""In-place choices, and which of them no longer hold.

A *choice* is the result of an in-place twin, or one whose open destination has elements.
"""

from __future__ import annotations

from pyir_opt.analysis.destinations import Destinations, destination_of
from pyir_opt.analysis.uses import is_unset, open_destinations
from pyir_opt.ir import NO_EFFECT, Operation, Value, effect_of, traits, written_operands
from pyir_opt.ir.aliasing import is_read
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.ir.interfaces import elementwise_operands

Choices = dict[Value, Value]
"""From each result to the value that it is written over."""

_NO_DESTINATION = traits.VIEW | traits.UNSET | traits.CONSTANT


def find_choices(holder: Operation, destinations: Destinations) -> Choices:
    """Inside an op. It looks at no scalar body, so that it costs little where there are none."""
    choices: Choices = {}
    for op in holder.children:
        own = op.defn.traits
        if op.regions and op.defn.flow is not runs_for_each_element:
            choices.update(find_choices(op, destinations))
        if own & _NO_DESTINATION:
            continue
        for result, position in zip(op.results, written_operands(op), strict=False):
            over = op.operands[position]
            if own & traits.IN_PLACE or (
                not is_unset(over) and position in open_destinations(op, destinations)
            ):
                choices[result] = over
    return choices


def stale_choices(choices: Choices, destinations: Destinations) -> Choices:
    """Those whose buffer is not provably free to overwrite. The rest hold once these are undone."""
    if all(_plainly_holds(result, over) for result, over in choices.items()):
        return {}  # frontends make a few of these, which must not cost a walk after every pass
    from pyir_opt.analysis.walks import walk_buffers  # nor loading the liveness analysis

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
                    else:
                        live.allocate(result)
    return stale


def _plainly_holds(result: Value, over: Value) -> bool:
    """A tensor in a new buffer has no other user, and is only read in step."""
    op, start = result.op, destination_of(over)
    if not (op and start and is_unset(start) and over.block is op.block and len(over.users) == 1):
        return False
    reads = [
        position for position in elementwise_operands(op, result) if op.operands[position] is over
    ]
    return over.users[op] == len(reads) + 1 and not op.defn.traits & traits.IN_PLACE


def _functions_of(choices: Choices) -> list[Operation]:
    functions = dict.fromkeys(result.op.function for result in choices if result.op)
    return [
        op
        for op in functions
        if op.defn.traits & traits.ISOLATED and not op.defn.traits & traits.GRAPH
    ]


def is_computed_in_vain(value: Value) -> bool:
    """Whether nothing but destinations that ignore its elements keeps its op from being erased."""
    maker = value.op
    seen = set()
    while maker and maker.defn.traits & traits.VIEW and maker not in seen:
        seen.add(maker)  # a graph region may hold a cycle
        maker = maker.operands[0].op
    if maker is None or any(map(is_read, maker.results)):
        return False
    return effect_of(maker) == NO_EFFECT
