"""Bufferization: every tensor becomes a memref, and ops write in place wherever that is safe.

The decision is made by `analysis.bufferization`. This package carries it out. To read it in order:

    support     which ops can be rewritten, and the error for one that cannot
    copies      each op that may not use its operand's buffer is given a new tensor
    functions   now that all writes may be in place, each op is replaced by its form on memrefs
    ops         those forms, for the ops that do not pass control on
    memory      allocations, copies and layouts, for both of those
"""

from __future__ import annotations

from typing import Annotated, Literal

from pyir_opt.analysis.bufferization import place_functions
from pyir_opt.analysis.bufferization.ties import Ties
from pyir_opt.analysis.calls import CallGraph
from pyir_opt.dialects import memref
from pyir_opt.ir import IRError, Operation, op_error, traits
from pyir_opt.passes.one_shot_bufferize.copies import check_copies, insert_copies
from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter, convert_declarations
from pyir_opt.passes.one_shot_bufferize.memory import Memory
from pyir_opt.passes.one_shot_bufferize.support import Support
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def one_shot_bufferize(
    module: Operation,
    rw: Rewriter,
    *,
    bufferize_function_boundaries: Annotated[
        bool, "Also give functions and calls memrefs in place of tensors."
    ] = False,
    function_boundary_type_conversion: Annotated[
        Literal["identity-layout-map"], "The layout of the memrefs in a signature."
    ] = "identity-layout-map",
    unknown_type_conversion: Annotated[
        Literal["fully-dynamic-layout-map", "identity-layout-map"],
        "The layout that is assumed for a tensor that stays one.",
    ] = "fully-dynamic-layout-map",
    allow_unknown_ops: Annotated[
        bool, "Let an op that has no form on memrefs keep tensors."
    ] = False,
    allow_return_allocs_from_loops: Annotated[
        bool, "Pass a new buffer on to a loop's next trip, and do not copy it into the old one."
    ] = False,
    buffer_alignment: Annotated[int, "The alignment of new buffers in bytes, or 0 for none."] = 0,
) -> None:
    """Turn tensors into memrefs, in place wherever that is safe."""
    if not module.defn.traits & traits.SYMBOL_TABLE:
        raise op_error(module, "is no module: run one-shot-bufferize on the module around it")
    if buffer_alignment and not (
        memref.is_power_of_two(buffer_alignment) and buffer_alignment < 1 << 63
    ):
        raise IRError(f"buffer-alignment must be a power of two, not {buffer_alignment}")
    support = Support(bufferize_function_boundaries, allow_unknown_ops)
    support.check(module)

    ties = Ties(support.keeps_tensors, loops_allocate=allow_return_allocs_from_loops)
    decided = place_functions(CallGraph(module), ties, support.functions)
    for placement in decided.values():
        check_copies(placement)

    # The writes to writable arguments become stores, which leave nothing for repair to track.
    rw.settled = True
    rw.updates.clear()
    for function in support.functions:
        insert_copies(rw, decided[function])

    memory = Memory(rw, buffer_alignment, unknown_type_conversion == "identity-layout-map")
    for function in support.functions:
        FunctionConverter(memory, decided[function], support).convert()
    convert_declarations(memory, support.declarations)
    if rw.edits:
        rw.commit("bufferize", module)
