"""The products whose maps can be written out: the matmuls, and `linalg.contract`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from pyir_opt.dialects.linalg.bodies import check_arity, imply_body
from pyir_opt.dialects.linalg.definition import MAP_LIST, declare_structured
from pyir_opt.dialects.linalg.forms import NamedForm
from pyir_opt.dialects.linalg.functions import CAST, multiply_add
from pyir_opt.dialects.linalg.generics import INDEXING_MAPS
from pyir_opt.dialects.linalg.named import read_row
from pyir_opt.dialects.linalg.view import PARALLEL, REDUCTION, Indexing, indexed_shape
from pyir_opt.dialects.scalars import Scalar
from pyir_opt.ir import AffineMap, Invalid, Key, OpDef, Operation, require
from pyir_opt.syntax import Draft, Printer


class MappedForm(NamedForm):
    """`indexing_maps = [...]` comes first, unless the maps are the op's usual ones."""

    rule = '["indexing_maps" "=" attribute] named_operands'

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        maps, operands = parts
        super().read(op, operands)
        if maps is not None:
            op.set((INDEXING_MAPS.name, maps))

    def write_prefix(self, op: Operation, p: Printer) -> tuple[str, Sequence[Key[Any]]]:
        if self.has_usual_maps(op):
            return "", (INDEXING_MAPS,)
        return f" indexing_maps = {p.show(op.attrs.by_name[INDEXING_MAPS.name])}", (INDEXING_MAPS,)

    def has_usual_maps(self, op: Operation) -> bool:
        return op.defn.keys[INDEXING_MAPS.name].holds_filling(op.attrs)


def _multiply_add(op: Operation, a: Scalar, b: Scalar, total: Scalar) -> Scalar:
    return multiply_add(total, a, b, op[CAST] == "cast_unsigned")


def _matmul_indexing(usual: Indexing, op: Operation) -> Indexing:
    check_arity(op, 3)
    maps = op[INDEXING_MAPS]
    require(len(maps) == 3, "Indexing_map attribute must have 3 affine maps.")
    if fault := matmul_fault(op.defn, maps):
        raise Invalid(fault)
    return usual._replace(maps=maps)


def _declare_matmul(name: str, summary: str, row: str) -> OpDef:
    usual = read_row(row)
    maps = Key(INDEXING_MAPS.name, MAP_LIST, usual.maps, filled=True)
    indexing = partial(_matmul_indexing, usual)
    defn = declare_structured(name, summary, indexing, attrs=[maps, CAST], format=MappedForm())
    imply_body(defn, _multiply_add, 3)
    return defn


matmul = _declare_matmul("matmul", "Adds the product of two matrices.", "mnk: mk,kn->mn")
batch_matmul = _declare_matmul(
    "batch_matmul", "Adds the products of pairs of matrices.", "bmnk: bmk,bkn->bmn"
)
batch_reduce_matmul = _declare_matmul(
    "batch_reduce_matmul", "Adds the sum of the products of pairs of matrices.", "bmnk: bmk,bkn->mn"
)


def matmul_fault(defn: OpDef, maps: Sequence[AffineMap]) -> str | None:
    """Why one of the three matmuls cannot take these maps, if it cannot."""
    usual: Sequence[AffineMap] = defn.keys[INDEXING_MAPS.name].default
    if not all(map.is_projected_permutation for map in maps):
        return "expected indexing maps to be projected permutations"
    for side in range(2):
        if fault := _input_fault(maps[side], usual[side], side):
            return fault
    if defn is matmul:
        return None
    if len(maps[2].results) != len(usual[2].results):
        return f"expects {len(usual[2].results)} dims, but got ({len(maps[2].results)})."
    return None if maps[2].results == usual[2].results else "Invalid output map result dimension."


def _input_fault(map: AffineMap, usual: AffineMap, side: int) -> str | None:
    """An input may be transposed, or else broadcast; a batch axis stays first."""
    loops, expected = map.positions, usual.positions
    if not set(map.results) <= set(usual.results):
        return "Unexpected result dim expression (outside the set of default result dims)."
    if len(loops) == len(expected):
        return "Invalid batch dimension expression." if len(loops) == 3 and loops[0] else None
    k = usual.dims - 1
    broadcasts = [(k,)] if len(expected) == 2 else [(k,), (0, k), expected[1:]]
    return None if loops in broadcasts else "Invalid broadcast requested."


def _contract_indexing(op: Operation) -> Indexing:
    check_arity(op, 3)
    maps = op[INDEXING_MAPS]
    require(len(maps) == 3, "Indexing_map attribute must have 3 affine maps.")
    for map, type in zip(maps, op.operand_types, strict=True):
        require(map.is_projected_permutation, "provided affine_map is not a projected permutation")
        fits = len(map.results) == len(indexed_shape(type))
        require(fits, "ranks of shaped operand and results of corresponding affine_map differ")
        require(map.dims == maps[0].dims, "iteration spaces of provided affine_maps differ")
    lhs, rhs, out = (set(map.positions) for map in maps)
    for loop in range(maps[0].dims):
        subject = f"iteration space dim at index {loop}"
        require(loop in lhs | rhs | out, f"{subject} not used to access any operand")
        fault = f"{subject} is neither a contracting dim nor of parallel iteration type"
        require(loop in out or loop in lhs & rhs, fault)
    require(lhs - out, "'indexing_maps' do not specify a contracting dimension")
    iterators = tuple(PARALLEL if loop in out else REDUCTION for loop in range(maps[0].dims))
    return Indexing(maps, iterators, "contraction")


contract = declare_structured(
    "contract",
    "Adds the products of two operands' elements, summed over the loops that the init lacks.",
    _contract_indexing,
    attrs=[INDEXING_MAPS, CAST],
    format=MappedForm(),
)
imply_body(contract, _multiply_add, 3)
