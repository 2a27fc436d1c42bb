"""The global variables of a run. Each is set up at its first use, and lasts across calls."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects.numeric import (
    Array,
    Unsupported,
    check_shape,
    dtype_of,
    stored_type,
    to_array,
)
from pyir_opt.ir import UNIT, AnyMemRefType, Memo, Operation, SymbolTables, bare_or_quoted
from pyir_opt.ir.interfaces import GLOBAL, Global
from pyir_opt.ir.symbols import SYM_VISIBILITY, symbol_name
from pyir_opt.runtime.memory import Memory, MemRef
from pyir_opt.runtime.outcome import GlobalState, Trace
from pyir_opt.runtime.plan import has_shape
from pyir_opt.runtime.unset import copy_of, marked

if TYPE_CHECKING:
    from pyir_opt.runtime.inputs import Externals


class Variable(NamedTuple):
    name: str
    """Its name from the outermost module, such as `@inner::@count`."""
    op: Operation
    facts: Global

    @property
    def is_public(self) -> bool:
        return self.op[SYM_VISIBILITY] != "private"


class Variables:
    """The globals that a module declares, which all runs of it share."""

    def __init__(self, module: Operation, symbols: SymbolTables) -> None:
        self._module = module
        self.used_by: Memo[Operation, Variable] = Memo(
            lambda user: _variable(symbols.global_of(user))
        )

    @cached_property
    def names(self) -> set[str]:
        return {_variable(op).name for op in self._module.walk() if GLOBAL.of(op)}

    @cached_property
    def _written(self) -> set[Operation]:
        aliases = Aliases()
        return {
            self.used_by[user].op
            for user in self._module.walk()
            if user.defn.effects.global_
            and (
                not user.defn.effects.only_reads
                or (
                    isinstance(user.results[0].type, AnyMemRefType)
                    and any(aliases.writes(user.results[0]))
                )
            )
        }

    def may_have_changed(self, variable: Variable) -> bool:
        """Whether an earlier call, or other code, may have left another value in it."""
        return variable.facts.is_mutable and (variable.is_public or variable.op in self._written)


def _variable(op: Operation | None) -> Variable:
    describe = GLOBAL.of(op) if op else None
    assert op and describe
    path, holder = [], op
    while holder.parent:
        path.append(f"@{bare_or_quoted(symbol_name(holder) or '')}")
        holder = holder.parent
    return Variable("::".join(reversed(path)), op, describe(op))


class Globals:
    """What the globals hold in one run. With `externals`, some start with seeded values."""

    def __init__(
        self, variables: Variables, memory: Memory, externals: Externals | None, trace: Trace
    ) -> None:
        self._variables, self._memory, self._externals, self._trace = (
            variables,
            memory,
            externals,
            trace,
        )
        self._values: dict[Operation, Any] = {}
        self._starts: dict[Variable, Array] = {}
        """The first value of each mutable global that has been used."""

    def get(self, user: Operation) -> Any:
        """Returns the array, or the `MemRef`, of the global that an op uses."""
        return self._values[self._started(user).op]

    def set(self, user: Operation, value: Array) -> None:
        self._values[self._started(user).op] = _frozen(copy_of(value))

    def states(self) -> dict[str, GlobalState]:
        """What became of each mutable global that has been used."""
        states = {}
        for variable, start in self._starts.items():
            value = self._values[variable.op]
            end = value.read() if isinstance(value, MemRef) else value
            states[variable.name] = GlobalState(start, end, variable.is_public)
        return states

    def _started(self, user: Operation) -> Variable:
        variable = self._variables.used_by[user]
        if variable.op in self._values:
            return variable
        op, (type, _, is_mutable) = variable.op, variable.facts
        start = self._seeded(variable)
        start = _initial_value(variable) if start is None else start
        if isinstance(type, AnyMemRefType):
            memref = self._values[op] = self._memory.holding(op, type, start)
            memref.allocation.owner, memref.allocation.is_constant = (
                f"the global {variable.name}",
                not is_mutable,
            )
        else:
            self._values[op] = _frozen(start)
        if is_mutable:
            self._starts[variable] = start
        self._trace.globals.add(op)
        return variable

    def _seeded(self, variable: Variable) -> Array | None:
        """A function may be called in any state, so some runs start from a made-up one."""
        externals, name, trace = self._externals, variable.name, self._trace
        if externals is None:
            return None
        is_open = variable.facts.initial is None or self._variables.may_have_changed(variable)
        trace.varies_with_seed |= is_open
        if name in externals.replay_globals:
            start = externals.replay_globals[name]
        elif variable.facts.initial is None or (is_open and externals.is_unusual):
            start = externals.contents(name, stored_type(variable.facts.type))
        else:
            start = None
        trace.seeded_globals[name] = start
        return start


def _initial_value(variable: Variable) -> Array:
    type, initial, _ = variable.facts
    if initial is None:
        raise Unsupported(f"the global '{variable.name}', which is defined elsewhere")
    stored = stored_type(type)
    if initial is UNIT:
        shape = [extent or 0 for extent in stored.shape]
        check_shape(shape, type)
        return marked(np.zeros(shape, dtype_of(stored)), np.ones(shape, bool), variable.op)
    array = to_array(initial)
    if array.dtype != dtype_of(stored) or not has_shape(array, stored):
        raise Unsupported(f"the global '{variable.name}', whose value is not a '{type}'")
    return array


def _frozen(array: Array) -> Array:
    """No op may work in place on the value of a global."""
    array.flags.writeable = False
    return array
