"""The call graph: which functions call which, and in what order to visit them.

A *function* is any named op that is isolated from above and has a body, and a *call* is any op with
the effect `Calls`. The edges come from `ir.symbols.CallSites`, which the alias graph shares.
"""

from __future__ import annotations

from functools import cached_property

from pyir_opt.analysis.symbols import SymbolUses
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.symbols import CallSites, is_hidden, symbol_name


class CallGraph(CallSites):
    """The calls and functions under `root`, as they are when this is made."""

    def __init__(self, root: Operation) -> None:
        ops = root.walk()
        super().__init__(ops)
        self.root = root
        self.functions: dict[Operation, list[Operation]] = {
            op: [] for op in ops if op.regions and is_function(op)
        }
        """Each function, in the order of the text, with the calls in it of other functions here."""
        for call, callee in self.callees.items():
            if callee in self.functions and (caller := call.function) in self.functions:
                self.functions[caller].append(call)
        self.transparent = set(filter(self._is_transparent, self.functions))
        """The functions whose calls hand values to the body unchanged, and get them back so."""

    @cached_property
    def uses(self) -> SymbolUses:
        return SymbolUses(self.root)

    @cached_property
    def callees_first(self) -> list[Operation]:
        """The functions in postorder: only a call of a `cycle_head` comes before its callee."""
        order, seen = [], set()
        pending = [(function, False) for function in reversed(self.functions)]
        while pending:
            function, is_done = pending.pop()
            if is_done:
                order.append(function)
            elif function not in seen:
                seen.add(function)
                pending.append((function, True))
                pending += [(self.callees[call], False) for call in self.functions[function]]
        return order

    @cached_property
    def cycle_heads(self) -> set[Operation]:
        """Recursive functions, at least one from every cycle of calls."""
        position = {function: index for index, function in enumerate(self.callees_first)}
        return {
            self.callees[call]
            for caller, calls in self.functions.items()
            for call in calls
            if position[self.callees[call]] >= position[caller]
        }

    def knows_all_callers(self, function: Operation) -> bool:
        """Whether nothing but its `callers` can run it: it is private, and only they name it."""
        is_private = is_hidden(function, self.root)
        return is_private and self.uses.users[function] == self.callers[function]

    def _is_transparent(self, function: Operation) -> bool:
        if function.defn.traits & traits.GRAPH:
            return False
        ends = [block.last for block in function.blocks]
        if not all(end and end.defn.traits & traits.TERMINATOR for end in ends):
            return False
        calls = self.callers[function]
        taken = {tuple(value.type for value in arguments_of(call)) for call in calls}
        given = {end.operand_types for end in ends if end and is_exit(end)}
        given.update(call.result_types for call in calls)
        return taken <= {function.body.arg_types} and len(given) <= 1


def is_function(op: Operation) -> bool:
    is_isolated = op.defn.traits & (traits.ISOLATED | traits.SYMBOL_TABLE) == traits.ISOLATED
    return is_isolated and len(op.regions) == 1 and bool(op.blocks) and symbol_name(op) is not None


def arguments_of(call: Operation) -> list[Value]:
    assert call.defn.effects.call
    return call.defn.effects.call.arguments.values(call)


def is_exit(op: Operation) -> bool:
    """Whether the op leaves its region, and hands its operands to the op around it."""
    kind = op.defn.traits & (traits.TERMINATOR | traits.NO_RETURN)
    return kind == traits.TERMINATOR and not op.successors
