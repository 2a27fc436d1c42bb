"""Checks and repairs that the ops with regions share, whichever dialect they are from."""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.ir import Block, Invalid, OpDef, Operation, Region, require
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.traits import SINGLE_BLOCK, TERMINATOR


def add_empty_body(op: Operation) -> None:
    """A custom form writes an empty block as `{}`, which reads as no block at all."""
    if not op.regions[0].blocks:
        op.regions[0].append(Block())


def check_one_block(op: Operation) -> None:
    for index, region in enumerate(op.regions):
        wanted = "failed to verify constraint: region with 1 blocks"
        require(len(region.blocks) == 1, f"region #{index} {wanted}")


def check_result_types(op: Operation, destinations: Iterable[int]) -> None:
    """Each result has the type of its destination, which is the operand at that position."""
    for position, result in zip(destinations, op.results, strict=True):
        if (type := op.operands[position].type) is not result.type:
            raise Invalid(
                f"expected type of operand #{position} ('{type}') to match type of "
                f"corresponding result ('{result.type}')"
            )


def terminator_of(region: Region, wanted: OpDef) -> Operation:
    """The op that ends the region's only block. Raises `Invalid` if it is of another kind."""
    last = region.blocks[0].terminator
    if last.defn is not wanted:
        raise Invalid(f"expects regions to end with '{wanted.name}', found '{last.name}'")
    return last


def add_terminator(defn: OpDef, op: Operation, index: int = 0) -> None:
    """Ends one of the op's regions with a terminator, if the custom form left it out."""
    region = op.regions[index]
    block = region.blocks[-1] if region.blocks else region.append(Block())
    if not (block.last and (block.last.defn.traits & TERMINATOR or block.last.defn is defn)):
        bodies = [Region(Block()) for _ in defn.regions or ()]
        block.append(Operation(defn, regions=bodies, origin=op.origin))


def end_arms(terminator: OpDef, op: Operation) -> None:
    """Ends each arm of an `if` with a terminator. An absent `else` stays without a block."""
    add_terminator(terminator, op)
    if op.regions[1].blocks:
        add_terminator(terminator, op, 1)


def ends_in(defn: OpDef, terminator: OpDef) -> None:
    """Declares that each of an op's regions ends in a terminator, which its format line implies.

    This is MLIR's `SingleBlockImplicitTerminator`.
    """
    defn.terminator = terminator
    defn.traits |= SINGLE_BLOCK

    @defn.implies
    def add_terminators(op: Operation) -> None:
        for index in range(len(op.regions)):
            add_terminator(terminator, op, index)

    @defn.checks_structure
    def check_terminators(op: Operation) -> None:
        check_one_block(op)
        for region in op.regions:
            require(region.blocks[0].last, "expects a non-empty block")
            terminator_of(region, terminator)


def check_flow(op: Operation) -> None:
    """On each edge, the values that are passed must fit those that receive them."""
    for edge in flow_of(op):
        given, taken = edge.passed, edge.receivers
        if [value.type for value in given] == [value.type for value in taken]:
            continue
        regions = (f"Region #{i}" for i, one in enumerate(op.regions) if edge.target in one.blocks)
        target = next(regions, "parent")
        where = f"along control flow edge from Operation {edge.source.name} to {target}"
        counts = f"has {len(given)} operands, but region successor needs {len(taken)} inputs"
        require(len(given) == len(taken), f"{where}: region branch point {counts}")
        for index, (value, receiver) in enumerate(edge.pairs):
            require(
                value.type is receiver.type,
                f"{where}: successor operand type #{index} '{value.type}' should match "
                f"successor input type #{index} '{receiver.type}'",
            )
