"""The global variables of a run. Each is set up at its first use, and lasts across calls."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyir_opt.buffers.accesses import is_memref, is_return
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects.numeric import (
    Array,
    Unsupported,
    check_shape,
    dtype_of,
    stored_type,
    to_array,
)
from pyir_opt.ir import UNIT, AnyMemRefType, Memo, Operation, SymbolTables, Type, bare_or_quoted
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
    def by_name(self) -> dict[str, Variable]:
        variables = (_variable(op) for op in self._module.walk() if GLOBAL.of(op))
        return {variable.name: variable for variable in variables}

    def shared_by(self, function: Operation) -> list[str]:
        """The names of the public, mutable globals that the function's own ops use."""
        used = (self.used_by[op] for op in function.walk() if op.defn.effects.global_)
        names = (one.name for one in used if one.is_public and one.facts.is_mutable)
        return list(dict.fromkeys(names))

    @cached_property
    def _written(self) -> set[Operation]:
        aliases = Aliases()
        users = (op for op in self._module.walk() if op.defn.effects.global_)
        return {self.used_by[user].op for user in users if _may_lead_to_write(aliases, user)}

    def may_have_changed(self, variable: Variable) -> bool:
        """Whether an earlier call, or other code, may have left another value in it."""
        return variable.facts.is_mutable and (variable.is_public or variable.op in self._written)


def _may_lead_to_write(aliases: Aliases, user: Operation) -> bool:
    """Whether the op writes its global, or gives a memref through which some code may."""
    if not user.defn.effects.only_reads:
        return True
    memref = user.results[0]
    return is_memref(memref) and (
        any(aliases.writes(memref))
        or any(
            is_return(op) or (op.defn.effects.call is None and aliases.places.leaks(op, name))
            for op, name in aliases.uses(memref)
        )
    )


def _variable(op: Operation | None) -> Variable:
    describe = GLOBAL.of(op) if op else None
    assert op and describe
    path, holder = [], op
    while holder.parent:
        path.append(f"@{bare_or_quoted(symbol_name(holder) or '')}")
        holder = holder.parent
    return Variable("::".join(reversed(path)), op, describe(op))


class _Cell:
    """Holds the value of a global that is not a memref. No op may work in place on that."""

    def __init__(self, type: Type, value: Array) -> None:
        self.stored_type = stored_type(type)
        self.write(value)

    def read(self) -> Array:
        return self._value

    def write(self, value: Array) -> None:
        value.flags.writeable = False
        self._value = value


class Globals:
    """What the globals hold in one run. With `externals`, some start with seeded values."""

    def __init__(
        self, variables: Variables, memory: Memory, externals: Externals | None, trace: Trace
    ) -> None:
        self._variables, self._memory = variables, memory
        self._externals, self._trace = externals, trace
        self._places: dict[str, MemRef | _Cell] = {}
        self._starts: dict[Variable, Array] = {}
        """The first value of each mutable global that has been used."""
        trace.shared_globals = externals.shared_globals if externals else ()

    def get(self, user: Operation) -> Any:
        """Returns the array, or the `MemRef`, of the global that an op uses."""
        place = self._place_of(self._variables.used_by[user])
        return place.read() if isinstance(place, _Cell) else place

    def set(self, user: Operation, value: Array | MemRef) -> None:
        if isinstance(value, MemRef):
            raise Unsupported(f"'{user.name}' of a memref")
        self._place_of(self._variables.used_by[user]).write(copy_of(value))

    def shared(self) -> dict[str, MemRef | _Cell]:
        """The globals that the run shares with the code outside, by their names in a message."""
        found = (self._variables.by_name.get(name) for name in self._trace.shared_globals)
        mutable = (one for one in found if one and one.facts.is_mutable)
        return {f"the global {one.name}": self._place_of(one) for one in mutable}

    def states(self) -> dict[str, GlobalState]:
        """What became of each mutable global that has been used."""
        return {
            variable.name: GlobalState(
                start, self._places[variable.name].read(), variable.is_public
            )
            for variable, start in self._starts.items()
        }

    def _place_of(self, variable: Variable) -> MemRef | _Cell:
        name, op, (type, _, is_mutable) = variable
        if name in self._places:
            return self._places[name]
        start = self._seeded(variable)
        start = _initial_value(variable) if start is None else start
        if isinstance(type, AnyMemRefType):
            memref = self._places[name] = self._memory.holding(op, type, start)
            memref.allocation.owner = f"the global {name}"
            memref.allocation.is_constant = not is_mutable
        else:
            self._places[name] = _Cell(type, start)
        if is_mutable:
            self._starts[variable] = start
        self._trace.globals.add(op)
        return self._places[name]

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
