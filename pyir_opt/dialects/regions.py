"""Checks and repairs for ops whose regions are one block each, with a known terminator."""

from __future__ import annotations

from pyir_opt.ir import Block, Invalid, OpDef, Operation, Region, require
from pyir_opt.ir.traits import TERMINATOR


def add_empty_body(op: Operation) -> None:
    """A custom form writes an empty block as `{}`, which reads as no block at all."""
    if not op.regions[0].blocks:
        op.regions[0].append(Block())


def check_one_block(op: Operation) -> None:
    for index, region in enumerate(op.regions):
        wanted = "failed to verify constraint: region with 1 blocks"
        require(len(region.blocks) == 1, f"region #{index} {wanted}")


def terminator_of(region: Region, wanted: OpDef) -> Operation:
    """The op that ends the region's only block. Raises `Invalid` if it is of another kind."""
    last = region.blocks[0].terminator
    if last.defn is not wanted:
        raise Invalid(f"expects regions to end with '{wanted.name}', found '{last.name}'")
    return last


def unterminated_block(region: Region) -> Block | None:
    """The region's block, if a custom form left out its terminator. An empty region gets one."""
    block = region.blocks[-1] if region.blocks else region.append(Block())
    traits = block.last.defn.traits if block.last else 0
    return None if traits & TERMINATOR else block
