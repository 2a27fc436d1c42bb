"""`linalg.transpose` and `linalg.broadcast`, whose maps come from a list of axes."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.dialects.folds import folds
from pyir_opt.dialects.linalg.bodies import has_implied_body, imply_body
from pyir_opt.dialects.linalg.definition import INIT, INPUT, declare_structured
from pyir_opt.dialects.linalg.elementwise import pass_through
from pyir_opt.dialects.linalg.forms import OPERAND_RULES, write_operands
from pyir_opt.dialects.linalg.generics import drop_identity
from pyir_opt.dialects.linalg.view import PARALLEL, Indexing
from pyir_opt.ir import (
    AffineMap,
    Constraint,
    DictAttr,
    Key,
    MemRefType,
    OpDef,
    Operation,
    TensorType,
    require,
)
from pyir_opt.ir.keys import INT64_ARRAY
from pyir_opt.ir.types import spell_extent
from pyir_opt.syntax import Draft, Form, Printer, TypedValues

Axes = Key[tuple[int, ...]]

PERMUTATION: Axes = Key("permutation", INT64_ARRAY)
DIMENSIONS: Axes = Key("dimensions", INT64_ARRAY)

A_TENSOR_OR_MEMREF = Constraint(
    "memref of any type values or ranked tensor of any type values",
    lambda type: isinstance(type, TensorType | MemRefType),
)


def result_types(inits: TypedValues | None) -> list[TensorType]:
    """These forms do not write their result types."""
    return [type for type in inits[1] if isinstance(type, TensorType)] if inits else []


def write_axes(op: Operation, p: Printer, key: Axes) -> str:
    return f" {key.name} = {list(op[key])} {p.attrs(op, key)}"


class AxesForm(Form):
    rule = '[dict] ins outs axes_keyword "=" integers [dict]'
    subrules = (
        *OPERAND_RULES,
        '!?axes_keyword: "permutation" | "dimensions"',
    )

    def __init__(self, key: Axes) -> None:
        self.key = key

    def read(
        self,
        op: Draft,
        attrs: DictAttr | None,
        input: TypedValues,
        init: TypedValues,
        keyword: str,
        axes: list[int],
        trailing_attrs: DictAttr | None,
    ) -> None:
        require(keyword == self.key.name, f"expected '{self.key.name}'")
        require(len(input[0]) == len(init[0]) == 1, "expected one input and one init")
        op.use_typed(input)
        op.use_typed(init)
        op.add_attrs(attrs)
        op.add_attrs(trailing_attrs)
        op.set(self.key(tuple(axes)))
        op.add_region(None)
        op.types = result_types(init)

    def write(self, op: Operation, p: Printer) -> str | None:
        if not has_implied_body(op):
            return None
        return write_operands(op, p) + write_axes(op, p, self.key)


def _transpose_indexing(op: Operation) -> Indexing:
    (source, init), permutation = op.operand_types, op[PERMUTATION]
    rank = source.rank
    require(sorted(permutation) == list(range(len(permutation))), "permutation is not valid")
    require(rank == init.rank, f"input rank {rank} does not match init rank {init.rank}")
    require(
        rank == len(permutation),
        f"size of permutation {len(permutation)} does not match the argument rank {rank}",
    )
    for axis, origin in enumerate(permutation):
        require(
            init.shape[axis] == source.shape[origin],
            f"dim(result, {axis}) = {spell_extent(init.shape[axis])} doesn't match "
            f"dim(input, permutation[{axis}]) = {spell_extent(source.shape[origin])}",
        )
    read = AffineMap.select(rank, permutation).inverse()
    return Indexing((read, AffineMap.identity(rank)), (PARALLEL,) * rank)


def _broadcast_indexing(op: Operation) -> Indexing:
    (source, init), added = op.operand_types, op[DIMENSIONS]
    require(
        source.rank + len(added) == init.rank,
        f"input rank plus added dimensions does not match init rank. input rank: {source.rank}, "
        f"dimensions size: {len(added)}, init rank: {init.rank}",
    )
    for number, axis in enumerate(added):
        require(
            0 <= axis < init.rank,
            f"dimension {number} is out of range. expected range: [0, {init.rank - 1}], "
            f"got: {axis}",
        )
    kept = [axis for axis in range(init.rank) if axis not in added]
    require(len(kept) == source.rank, "dimensions should not contain duplicates")
    for origin, axis in enumerate(kept):
        require(
            source.shape[origin] == init.shape[axis],
            f"input dim {origin} should match init dim {axis}. input: "
            f"{spell_extent(source.shape[origin])}, init: {spell_extent(init.shape[axis])}",
        )
    maps = AffineMap.select(init.rank, kept), AffineMap.identity(init.rank)
    return Indexing(maps, (PARALLEL,) * init.rank)


def _declare(
    name: str, hint: str, summary: str, key: Axes, indexing: Callable[[Operation], Indexing]
) -> OpDef:
    defn = declare_structured(
        name,
        summary,
        indexing,
        operands=[INPUT.typed(A_TENSOR_OR_MEMREF), INIT.typed(A_TENSOR_OR_MEMREF)],
        attrs=[key],
        format=AxesForm(key),
        result_hint=hint,
    )
    imply_body(defn, pass_through, 2)
    return defn


transpose = _declare(
    "transpose",
    "transposed",
    "Result axis i is input axis permutation[i].",
    PERMUTATION,
    _transpose_indexing,
)
broadcast = _declare(
    "broadcast",
    "broadcasted",
    "Repeats the input along the init's axes that `dimensions` lists.",
    DIMENSIONS,
    _broadcast_indexing,
)


folds(transpose, broadcast)(drop_identity)
