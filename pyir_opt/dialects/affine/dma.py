"""Transfers by direct memory access, which run in the background and have no meaning here.

The operands of both ops are a list of addresses, each a memref and the inputs of its map, and then
some sizes. MLIR keeps the maps among the discardable attributes, so the ops do not declare them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyir_opt.dialects.affine.base import SUBSCRIPTS_RULE, dialect, write_inline
from pyir_opt.dialects.affine.scopes import Demand, Role, demands_roles
from pyir_opt.ir import INDEX, OPERANDS, AffineMap, Key, MemRefType, Operation, Type, Value, require
from pyir_opt.ir.keys import AFFINE_MAP
from pyir_opt.syntax import Draft, Form, Name, Printer
from pyir_opt.syntax.drafts import InlineMap

_SOURCE_MAP, _DEST_MAP, _TAG_MAP = (Key(f"{one}_map", AFFINE_MAP) for one in ("src", "dst", "tag"))
_MEMREF_NAMES = {_SOURCE_MAP: "source", _DEST_MAP: "destination", _TAG_MAP: "tag"}


class DmaAddress(NamedTuple):
    key: Key[AffineMap]
    memref: Value
    indices: Sequence[Value]


def _map_keys(op: Operation | Draft) -> Sequence[Key[AffineMap]]:
    return [_SOURCE_MAP, _DEST_MAP, _TAG_MAP] if op.defn is dma_start else [_TAG_MAP]


def dma_addresses(op: Operation) -> Iterator[DmaAddress]:
    start = 0
    for key in _map_keys(op):
        end = start + 1 + op[key].inputs
        yield DmaAddress(key, op.operands[start], op.operands[start + 1 : end])
        start = end


def dma_sizes(op: Operation) -> Sequence[Value]:
    """The number of elements, and perhaps a stride and the number of elements in each stride."""
    return op.operands[sum(1 + op[key].inputs for key in _map_keys(op)) :]


class DmaForm(Form):
    rule = 'dma_operands ":" types'
    subrules = (
        SUBSCRIPTS_RULE,
        'dma_operands: dma_operand ("," dma_operand)* ","?',
        "dma_operand: VALUE [subscripts]",
    )

    def read(
        self, op: Draft, operands: list[tuple[Name, InlineMap | None]], types: list[Type]
    ) -> None:
        keys = _map_keys(op)
        addresses = [(name, inline) for name, inline in operands[: len(keys)] if inline]
        sizes = [name for name, inline in operands[len(keys) :] if not inline]
        is_complete = len(addresses) == len(keys) and len(addresses) + len(sizes) == len(operands)
        require(is_complete and sizes, "expected memrefs with subscripts, and then a size")
        require(len(sizes) in (1, len(keys)), "expected two stride related operands")
        require(len(types) == len(keys), "expected a type for each memref")
        for key, (memref, subscripts), type in zip(keys, addresses, types, strict=True):
            op.use([memref], type)
            op.use(subscripts.operands, INDEX)
            op.set(key(subscripts.map))
        op.use(sizes, INDEX)

    def write(self, op: Operation, p: Printer) -> str | None:
        addresses = list(dma_addresses(op))
        if len(op.attrs.entries) > len(addresses):
            return None
        head = "".join(
            f" {memref.name}[{', '.join(write_inline(op[key], indices))}],"
            for key, memref, indices in addresses
        )
        return f"{head} {p.values(dma_sizes(op))} : {p.types(one.memref for one in addresses)}"


def _check_dma(op: Operation) -> None:
    require(len(dma_sizes(op)) in (1, len(_map_keys(op))), "incorrect number of operands")
    for key, memref, indices in dma_addresses(op):
        is_memref = isinstance(memref.type, MemRefType)
        require(is_memref, f"expected DMA {_MEMREF_NAMES[key]} to be of memref type")
        are_indices = all(value.type is INDEX for value in (*indices, *dma_sizes(op)))
        require(are_indices, "indices and sizes must have 'index' type")


# A transfer goes on after its op has ended, so both ops are taken to do anything.
dma_start = dialect.declare(
    "dma_start",
    "Starts to copy elements from one memref to another, and names a tag to wait for.",
    operands=[OPERANDS],
    format=DmaForm(),
    check_types=[_check_dma],
)

dma_wait = dialect.declare(
    "dma_wait",
    "Waits until the transfer with this tag has ended.",
    operands=[OPERANDS],
    format=DmaForm(),
    check_types=[_check_dma],
)


@demands_roles(dma_start, dma_wait)
def _demands_of_dma(op: Operation) -> Iterator[Demand]:
    for key, _, indices in dma_addresses(op):
        which = f"{key.name.removesuffix('_map')} " if op.defn is dma_start else ""
        message = f"{which}index must be a valid dimension or symbol identifier"
        yield Demand(indices, Role.DIMENSION, message)
