"""Ops that read and write elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyir_opt.dialects.memref.base import ALIGNMENT, MEMREF, RESULT, SOURCE, dialect
from pyir_opt.dialects.numeric import WORK, Array, Undefined
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import ElementOf, Key, Operand, Operation, compatible_shapes, require
from pyir_opt.ir.constraints import ANY_MEMREF
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.interfaces import PLAIN_ACCESS
from pyir_opt.ir.keys import BOOL
from pyir_opt.ir.traits import INDEXED_ACCESS

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

VALUE = Operand("value", ElementOf(MEMREF))
TARGET = Operand("target", ANY_MEMREF)
NONTEMPORAL = Key("nontemporal", BOOL, False)


@dialect.op(
    "load",
    INDEXED_ACCESS,
    operands=[MEMREF, INDICES],
    results=[RESULT.typed(ElementOf(MEMREF))],
    attrs=[NONTEMPORAL, ALIGNMENT],
    effects=[Reads(MEMREF), MayBeUndefined()],
    format="$memref `[` $indices `]` attr-dict `:` type($memref)",
)
def load(op: Operation, memref: MemRef, *indices: Array) -> Any:
    """The element at the indices."""
    return memref.load(indices)


@load.checks_types
def _check_load(op: Operation) -> None:
    found, rank = len(op[INDICES]), op[MEMREF].type.rank
    require(found == rank, f"incorrect number of indices for load, expected {rank} but got {found}")


@dialect.op(
    "store",
    INDEXED_ACCESS,
    operands=[VALUE, MEMREF, INDICES],
    attrs=[NONTEMPORAL, ALIGNMENT],
    effects=[Writes(MEMREF), MayBeUndefined()],
    format="$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)",
)
def store(op: Operation, value: Array, memref: MemRef, *indices: Array) -> Sequence[Array]:
    """Writes the element at the indices."""
    memref.store(indices, value)
    return ()


PLAIN_ACCESS.on(load, store)(lambda op: True)


@store.checks_types
def _check_store(op: Operation) -> None:
    one_each = len(op[INDICES]) == op[MEMREF].type.rank
    require(one_each, "store index operand count not equal to memref rank")


@dialect.op(
    "copy",
    operands=[SOURCE.typed(ANY_MEMREF), TARGET],
    effects=[Reads(SOURCE), Writes(TARGET), MayBeUndefined()],
    format="$source `,` $target attr-dict `:` type($source) `to` type($target)",
)
def copy(op: Operation, source: MemRef, target: MemRef) -> Sequence[Array]:
    """Copies all the elements. The two memrefs may have different layouts."""
    if source.overlaps(target) and not source.is_same_view(target):
        raise Undefined("its source and its target overlap")
    target.write(source.read())
    return ()


WORK.on(copy)(lambda op, operands: (1, operands[0].size))


@copy.checks_types
def _check_copy(op: Operation) -> None:
    source, target = op.operand_types
    require(source.element is target.element, "requires the same element type for all operands")
    require(compatible_shapes(source, target), "requires the same shape for all operands")
