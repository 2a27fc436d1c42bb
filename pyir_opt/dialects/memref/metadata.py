"""Ops that ask about a memref, and read none of its elements."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyir_opt.dialects.dims import declare_dim, resolve_rank
from pyir_opt.dialects.folds import folds
from pyir_opt.dialects.memref.base import A_STRIDED_MEMREF, RESULT, SOURCE, dialect, memref_like
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import INDEX, Constraint, Operation, Result, Results, Type, require, wrap
from pyir_opt.ir.constraints import ANY_MEMREF
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.traits import SHAPE_ONLY, VIEW

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

_A_MEMREF_WITH_AXES = Constraint(
    "unranked.memref of any type values or non-0-ranked.memref of any type values",
    lambda type: ANY_MEMREF.accepts(type) and (type.rank > 0 or not type.ranked),
)


def _index(number: int) -> Array:
    """A view may have any extents and strides, so they wrap round as those of compiled code do."""
    return np.array(wrap(number, INDEX), np.int64)


@dialect.op(
    "rank",
    SHAPE_ONLY,
    operands=[SOURCE.typed(ANY_MEMREF)],
    results=[RESULT.typed(INDEX)],
    effects=PURE,
    format="$source attr-dict `:` type($source)",
)
def rank(op: Operation, memref: MemRef) -> Array:
    """The number of axes."""
    return _index(memref.ndim)


folds(rank)(resolve_rank)

dim = declare_dim(dialect, _A_MEMREF_WITH_AXES)


def _metadata_types(op: Operation) -> list[Type]:
    source = op[SOURCE].type
    return [memref_like(source, (), None), *[INDEX] * (1 + 2 * source.rank)]


def _metadata_names(op: Operation) -> list[str]:
    rank = op[SOURCE].type.rank
    return ["base_buffer", "offset", *["sizes"] * rank, *["strides"] * rank]


@dialect.op(
    "extract_strided_metadata",
    VIEW,
    operands=[SOURCE.typed(A_STRIDED_MEMREF)],
    results=[
        Result("base_buffer", A_STRIDED_MEMREF),
        Result("offset", INDEX),
        Results("sizes", INDEX),
        Results("strides", INDEX),
    ],
    effects=PURE,
    infer=_metadata_types,
    format="$source `:` type($source) `->` type(results) attr-dict",
    result_hint=_metadata_names,
)
def extract_strided_metadata(op: Operation, memref: MemRef) -> list[MemRef | Array]:
    """Its base, as a memref of rank 0, and then its offset, its extents and its strides."""
    numbers = (memref.offset, *memref.shape, *memref.strides)
    return [memref.view((), (), 0), *map(_index, numbers)]


@extract_strided_metadata.checks_types
def _check_metadata(op: Operation) -> None:
    wanted, found = (
        ", ".join(f"'{type}'" for type in types) for types in (_metadata_types(op), op.result_types)
    )
    mismatch = f"are incompatible with return type(s) of operation {found}"
    require(wanted == found, f"inferred type(s) {wanted} {mismatch}")


@dialect.op(
    "extract_aligned_pointer_as_index",
    operands=[SOURCE.typed(ANY_MEMREF)],
    results=[RESULT.typed(INDEX)],
    effects=PURE,
    format="$source `:` type($source) `->` type($result) attr-dict",
    result_hint="intptr",
)
def extract_aligned_pointer_as_index(op: Operation, memref: MemRef) -> Array:
    """The address of its base."""
    return _index(memref.address)
