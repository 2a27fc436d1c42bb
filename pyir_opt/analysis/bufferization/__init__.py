"""Decides which tensors share a buffer, and which must be copied.

`one-shot-bufferize` carries the decision out, and the cost model counts it. To read it in order:

    ties           which buffer each op would like to use for each of its results
    schedule       a clock for a function, and the live range of a value on it
    interference   buffers, and whether two of them may become one
    needs          when the elements of each value are needed
    slices         a tensor that is updated slice by slice
    placement      the decision: each tie holds, unless a write would destroy what is needed
"""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.analysis.bufferization.placement import Placement
from pyir_opt.analysis.bufferization.ties import Ties
from pyir_opt.analysis.calls import CallGraph
from pyir_opt.ir import Operation


def place_functions(
    graph: CallGraph, ties: Ties, functions: Iterable[Operation]
) -> dict[Operation, Placement]:
    """Decides those of the functions that have a body, callees first."""
    wanted = set(functions)
    # Some call of a cycle's head is decided before the head is, and relies on getting new buffers.
    return {
        function: Placement(function, ties, returns_new_buffers=function in graph.cycle_heads)
        for function in graph.callees_first
        if function in wanted
    }
