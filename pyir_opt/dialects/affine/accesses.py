"""Loads, stores and prefetches, whose subscripts are an inline map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyir_opt.dialects.affine.base import SUBSCRIPTS_RULE, dialect, evaluate, write_inline
from pyir_opt.dialects.affine.scopes import Demand, Role, demands_roles, dims_and_symbols
from pyir_opt.dialects.numeric import Array
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import (
    I32,
    INDEX,
    Constraint,
    DictAttr,
    ElementOf,
    Key,
    MemRefType,
    Operand,
    Operation,
    Result,
    Type,
    VectorType,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.interfaces import PLAIN_ACCESS
from pyir_opt.ir.keys import BOOL, MAP, confined, integer
from pyir_opt.ir.traits import INDEXED_ACCESS
from pyir_opt.syntax import Draft, Form, Name, Printer
from pyir_opt.syntax.drafts import InlineMap

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

_A_VECTOR = Constraint(
    "vector of any type values", lambda type: isinstance(type, VectorType) and type.rank > 0
)

MEMREF = Operand("memref", A_MEMREF)
VALUE = Operand("value")


def _read_address(op: Draft, memref: Name, subscripts: InlineMap, type: Type) -> None:
    wanted = f"invalid kind of type specified: expected builtin.memref, but found '{type}'"
    require(isinstance(type, MemRefType), wanted)
    op.use([memref], type)
    op.use(subscripts.operands, INDEX)
    op.set(MAP(subscripts.map))


def _write_address(op: Operation) -> str:
    return f"{op[MEMREF].name}[{', '.join(write_inline(op[MAP], op[INDICES]))}]"


class LoadForm(Form):
    """A vector's type is written after the memref's, and an element's type is left out."""

    subrules = (SUBSCRIPTS_RULE,)

    def __init__(self, *, of_vector: bool) -> None:
        self.of_vector = of_vector
        self.rule = 'VALUE subscripts [dict] ":" type' + ' "," type' * of_vector

    def read(
        self,
        op: Draft,
        memref: Name,
        subscripts: InlineMap,
        attrs: DictAttr | None,
        type: Type,
        vector: Type | None = None,
    ) -> None:
        op.add_attrs(attrs)
        _read_address(op, memref, subscripts, type)
        op.types = [vector or type.element]

    def write(self, op: Operation, p: Printer) -> str:
        typed = [op[MEMREF], op.result] if self.of_vector else [op[MEMREF]]
        return f" {_write_address(op)}{p.attrs(op, MAP)} : {p.types(typed)}"


class StoreForm(Form):
    subrules = (SUBSCRIPTS_RULE,)

    def __init__(self, *, of_vector: bool) -> None:
        self.of_vector = of_vector
        self.rule = 'VALUE "," VALUE subscripts [dict] ":" type' + ' "," type' * of_vector

    def read(
        self,
        op: Draft,
        value: Name,
        memref: Name,
        subscripts: InlineMap,
        attrs: DictAttr | None,
        type: Type,
        vector: Type | None = None,
    ) -> None:
        op.add_attrs(attrs)
        op.use([value], vector or type.element)
        _read_address(op, memref, subscripts, type)

    def write(self, op: Operation, p: Printer) -> str:
        typed = [op[MEMREF], op[VALUE]] if self.of_vector else [op[MEMREF]]
        return f" {op[VALUE].name}, {_write_address(op)}{p.attrs(op, MAP)} : {p.types(typed)}"


def _check_subscripts(op: Operation) -> None:
    has_rank = len(op[MAP].results) == op[MEMREF].type.rank
    require(has_rank, "affine map num results must equal memref rank")
    require(len(op[INDICES]) == op[MAP].inputs, "expects as many subscripts as affine map inputs")


def _check_vector(op: Operation) -> None:
    vector = op.result if op.results else op[VALUE]
    is_alike = vector.type.element is op[MEMREF].type.element
    require(is_alike, "requires memref and vector types of the same elemental type")


@dialect.op(
    "load",
    INDEXED_ACCESS,
    operands=[MEMREF, INDICES],
    results=[Result("result", ElementOf(MEMREF, "result type must match element type of memref"))],
    attrs=[MAP],
    effects=[Reads(MEMREF), MayBeUndefined()],
    format=LoadForm(of_vector=False),
    check_types=[_check_subscripts],
)
def load(op: Operation, memref: MemRef, *inputs: Array) -> Any:
    """Returns the element at the subscripts."""
    return memref.load(evaluate(op[MAP], inputs))


_ELEMENT = ElementOf(MEMREF, "value to store must have the same type as memref element type")


@dialect.op(
    "store",
    INDEXED_ACCESS,
    operands=[VALUE.typed(_ELEMENT), MEMREF, INDICES],
    attrs=[MAP],
    effects=[Writes(MEMREF), MayBeUndefined()],
    format=StoreForm(of_vector=False),
    check_types=[_check_subscripts],
)
def store(op: Operation, value: Array, memref: MemRef, *inputs: Array) -> Sequence[Array]:
    """Overwrites the element at the subscripts."""
    memref.store(evaluate(op[MAP], inputs), value)
    return ()


@dialect.op(
    "vector_load",
    INDEXED_ACCESS,
    operands=[MEMREF, INDICES],
    results=[Result("result", _A_VECTOR)],
    attrs=[MAP],
    effects=[Reads(MEMREF), MayBeUndefined()],
    format=LoadForm(of_vector=True),
    check_types=[_check_subscripts, _check_vector],
)
def vector_load(op: Operation, memref: MemRef, *inputs: Array) -> Any:
    """Returns the block of elements that starts at the subscripts, as a vector."""
    return memref.load(_block(op, memref, op.result.type, inputs))


@dialect.op(
    "vector_store",
    INDEXED_ACCESS,
    operands=[VALUE.typed(_A_VECTOR), MEMREF, INDICES],
    attrs=[MAP],
    effects=[Writes(MEMREF), MayBeUndefined()],
    format=StoreForm(of_vector=True),
    check_types=[_check_subscripts, _check_vector],
)
def vector_store(op: Operation, value: Array, memref: MemRef, *inputs: Array) -> Sequence[Array]:
    """Overwrites the block of elements that starts at the subscripts with a vector."""
    memref.store(_block(op, memref, op[VALUE].type, inputs), value)
    return ()


def _block(op: Operation, memref: MemRef, vector: Type, inputs: Sequence[Array]) -> list[Array]:
    """Returns the indices of a vector's elements, which lie along the memref's last axes."""
    from pyir_opt.dialects.vector.addressing import along_last_axes  # It loads that whole dialect.

    return along_last_axes(op[MEMREF].type, memref, evaluate(op[MAP], inputs), vector)


PLAIN_ACCESS.on(load, store, vector_load, vector_store)(lambda op: True)


@demands_roles(load, store, vector_load, vector_store)
def _demands_of_access(op: Operation) -> list[Demand]:
    return dims_and_symbols(op[INDICES], op[MAP].dims)


IS_WRITE, IS_DATA_CACHE = Key("isWrite", BOOL), Key("isDataCache", BOOL)
_LEVELS = "whose minimum value is 0 whose maximum value is 3"
LOCALITY = Key("localityHint", confined(integer(I32), _LEVELS, range(4).__contains__))


class PrefetchForm(Form):
    rule = (
        'VALUE subscripts "," IDENTIFIER "," "locality" "<" INT ">" "," IDENTIFIER [dict] ":" type'
    )
    subrules = (SUBSCRIPTS_RULE,)

    def read(
        self,
        op: Draft,
        memref: Name,
        subscripts: InlineMap,
        access: str,
        locality: int,
        cache: str,
        attrs: DictAttr | None,
        type: Type,
    ) -> None:
        require(access in ("read", "write"), "rw specifier has to be 'read' or 'write'")
        require(cache in ("data", "instr"), "cache type has to be 'data' or 'instr'")
        op.add_attrs(attrs)
        _read_address(op, memref, subscripts, type)
        op.set(IS_WRITE(access == "write"), LOCALITY(locality), IS_DATA_CACHE(cache == "data"))

    def write(self, op: Operation, p: Printer) -> str:
        access = "write" if op[IS_WRITE] else "read"
        cache = "data" if op[IS_DATA_CACHE] else "instr"
        attrs = p.attrs(op, MAP, IS_WRITE, LOCALITY, IS_DATA_CACHE)
        hints = f"{access}, locality<{op[LOCALITY]}>, {cache}"
        return f" {_write_address(op)}, {hints}{attrs} : {p.show(op[MEMREF].type)}"


# It declares no effects, as in MLIR, so that no pass drops or moves it.
prefetch = dialect.declare(
    "prefetch",
    "Asks the machine to bring an element into a cache.",
    operands=[MEMREF, INDICES],
    attrs=[MAP, IS_WRITE, LOCALITY, IS_DATA_CACHE],
    effects=[Writes(MEMREF)],  # As for `memref.prefetch`, this keeps it from being dropped.
    format=PrefetchForm(),
    check_types=[_check_subscripts],
)


@demands_roles(prefetch)
def _demands_of_prefetch(op: Operation) -> list[Demand]:
    message = "index must be a valid dimension or symbol identifier"
    return [Demand(op[INDICES], Role.DIMENSION, message)]
