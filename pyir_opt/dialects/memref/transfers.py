"""Prefetching and direct memory access. What they do is up to the machine, so they do not run."""

from __future__ import annotations

from typing import Any

from pyir_opt.dialects.memref.base import MEMREF, dialect
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import I32, INDEX, OPERANDS, Key, Operand, Operation, Value, require
from pyir_opt.ir.constraints import A_MEMREF
from pyir_opt.ir.effects import Writes
from pyir_opt.ir.keys import BOOL, confined, integer
from pyir_opt.syntax import Draft, Form, Printer
from pyir_opt.syntax.directives import Element, Reading, custom_directive

IS_WRITE, IS_DATA_CACHE = Key("isWrite", BOOL), Key("isDataCache", BOOL)
LOCALITY = Key(
    "localityHint",
    confined(
        integer(I32), "whose minimum value is 0 whose maximum value is 3", range(4).__contains__
    ),
)


@custom_directive(dialect)
class Prefetching(Element):
    """`read, locality<3>, data`"""

    rule = 'IDENTIFIER "," "locality" "<" INT ">" "," IDENTIFIER'
    width = 3

    def __init__(self, *keys: Key[Any]) -> None:
        self.keys = keys

    def read(self, reading: Reading) -> None:
        access, locality, cache = (next(reading.parts) for _ in range(self.width))
        require(access in ("read", "write"), "rw specifier has to be 'read' or 'write'")
        require(cache in ("data", "instr"), "cache type has to be 'data' or 'instr'")
        require(locality in range(4), "locality hint has to be from 0 to 3")
        reading.op.set(
            IS_WRITE(access == "write"), LOCALITY(locality), IS_DATA_CACHE(cache == "data")
        )

    def write(self, op: Operation, p: Printer) -> str:
        access, cache = (
            "write" if op[IS_WRITE] else "read",
            "data" if op[IS_DATA_CACHE] else "instr",
        )
        return f"{access}, locality<{op[LOCALITY]}>, {cache}"


prefetch = dialect.declare(
    "prefetch",
    "Asks for an element to be brought into a cache.",
    operands=[MEMREF, INDICES],
    attrs=[IS_WRITE, LOCALITY, IS_DATA_CACHE],
    effects=[Writes(MEMREF)],  # As in MLIR, this keeps it from being dropped.
    format=(
        "$memref `[` $indices `]` `,` custom<Prefetching>($isWrite, $localityHint, $isDataCache) "
        "attr-dict `:` type($memref)"
    ),
)


@prefetch.checks_types
def _check_prefetch(op: Operation) -> None:
    require(len(op[INDICES]) == op[MEMREF].type.rank, "too few indices")


def _dma_parts(op: Operation) -> list[list[Value]]:
    """Divides the operands of a `dma_start`, or raises `Invalid` if they do not fit.

    The parts are the source, the destination, the number of elements, the tag, and the stride with
    its number of elements. Each memref is followed by its indices.
    """
    parts, rest, least = [], op.operands, 4
    for role in ("source", "destination", "num elements", "tag"):
        require(len(op.operands) >= least, f"expected at least {least} operands")
        type = rest[0].type
        if role == "num elements":
            require(type is INDEX, f"expected {role} to be of index type")
        else:
            require(A_MEMREF.accepts(type), f"expected {role} to be of memref type")
        least += type.rank
        require(len(op.operands) >= least, f"expected at least {least} operands")
        parts.append(rest[: 1 + type.rank])
        rest = rest[1 + type.rank :]
        are_indices = all(index.type is INDEX for index in parts[-1][1:])
        require(are_indices, f"expected {role} indices to be of index type")
    require(len(rest) in (0, 2), "incorrect number of operands")
    are_indices = all(value.type is INDEX for value in rest)
    require(are_indices, "expected stride and num elements per stride to be of type index")
    return [*parts, rest]


class DmaStartForm(Form):
    rule = 'VALUE indices "," VALUE indices "," VALUE "," VALUE indices ["," values] ":" types'

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        source, source_at, target, target_at, count, tag, tag_at, stride, types = parts
        require(len(types) == 3, "fewer/more types expected")
        require(len(stride or ()) in (0, 2), "expected two stride related operands")
        memrefs, indices = (source, target, tag), (source_at, [*target_at, count], tag_at)
        for memref, type, following in zip(memrefs, types, indices, strict=True):
            op.use([memref], type)
            op.use(following, INDEX)
        op.use(stride, INDEX)

    def write(self, op: Operation, p: Printer) -> str | None:
        if op.attrs.entries:  # mlir-opt reads none in this form
            return None
        source, target, count, tag, stride = _dma_parts(op)
        places = [f"{part[0].name}[{p.values(part[1:])}]" for part in (source, target, tag)]
        listed = [*places[:2], count[0].name, places[2], *(value.name for value in stride)]
        return f" {', '.join(listed)} : {p.types([source[0], target[0], tag[0]])}"


dma_start = dialect.declare(
    "dma_start",
    "Starts a transfer between two memrefs, which goes on while the program does.",
    operands=[OPERANDS],
    format=DmaStartForm(),
)


@dma_start.checks_types
def _check_dma_start(op: Operation) -> None:
    _dma_parts(op)


dma_wait = dialect.declare(
    "dma_wait",
    "Waits until the transfer with a tag has ended.",
    operands=[MEMREF, INDICES, Operand("count", INDEX)],
    format="$memref `[` $indices `]` `,` $count attr-dict `:` type($memref)",
)


@dma_wait.checks_types
def _check_dma_wait(op: Operation) -> None:
    found, rank = len(op[INDICES]), op[MEMREF].type.rank
    require(
        found == rank,
        "expected tagIndices to have the same number of elements as the tagMemRef rank, "
        f"expected {rank}, but got {found}",
    )
