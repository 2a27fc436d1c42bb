"""What an external function may do to the memory that it is not passed.

It may read and write a public global, the memory of the entry function's arguments, and any memref
that an earlier external call was given or gave. In an unusual run it does all of that, so that a
pass which moves a load or a store across the call is found out.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

from pyir_opt.ir import Operation
from pyir_opt.runtime.globals import Globals
from pyir_opt.runtime.inputs import Externals
from pyir_opt.runtime.memory import Memory, MemRef
from pyir_opt.runtime.outcome import ExternalCall, Trace
from pyir_opt.runtime.unset import copy_of

_MOST_MEDDLING_CALLS = 64
"""Later calls keep to their arguments, so that a loop of calls stays cheap."""


class Exposure:
    """The memory that external functions can reach in one run."""

    def __init__(
        self, arguments: dict[str, MemRef], globals: Globals, memory: Memory, trace: Trace
    ) -> None:
        self._globals, self._memory, self._trace = globals, memory, trace
        self._memrefs = dict(arguments)
        """Each is under the name that a message would give it."""

    def call(
        self,
        externals: Externals,
        caller: Operation,
        symbol: str,
        args: Sequence[Any],
        writable: Set[int],
    ) -> tuple[ExternalCall, list[Any]]:
        """Makes an external call and enters it in the trace. Returns its record and its results."""
        position = len(self._trace.calls)
        self._trace.varies_with_seed |= bool(self._memrefs)
        meddles = externals.is_unusual and position < _MOST_MEDDLING_CALLS
        places = (self._reachable(externals, position) | self._globals.shared()) if meddles else {}
        found = {name: copy_of(place.read()) for name, place in places.items()}
        call, results = externals.call(caller, symbol, args, position, self._memory, writable)
        self._trace.calls.append(call := call._replace(found=found))
        drawing = externals._replace(numbers=())  # A replay has no numbers, and must draw the same.
        for name, place in places.items():
            place.write(drawing.contents(f"{name} {position}", place.stored_type))
        for role, values in (("argument", args), ("result", results)):
            for index, value in enumerate(values):
                if type(value) is MemRef and not value.allocation.is_constant:
                    self._memrefs[f"{role} {index} of external call {position + 1}"] = value
        return call, results

    def _reachable(self, externals: Externals, position: int) -> dict[str, MemRef]:
        alive = {name: memref for name, memref in self._memrefs.items() if memref.is_alive}
        if position < len(externals.replay):
            # A pass may have reused memory that had been freed by this time, and so was left alone.
            names = [name for name in externals.replay[position].found if name in alive]
        else:
            names = list({memref.allocation: name for name, memref in alive.items()}.values())
        return {name: alive[name] for name in names}
