"""Tensor ops that lie between two nests, put in terms that fusion sees through."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.analysis.shapes import reshape_runs
from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import build_dim, build_empty, build_index
from pyir_opt.ir import AffineMap, Block, OpDef, Operation, Region, TensorType
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.nest import is_plain
from pyir_opt.transforms.elementwise.readers import Readers
from pyir_opt.transforms.elementwise.reshapes import reshaped

_MOST_PIECES = 3
"""Each point loads from every piece. Up to here that is no more than a copy and a load would."""


def _concat_as_nest(fuser: Fuser, op: Operation) -> Operation | None:
    """concat(a, b) -> collapse(generic {k == 0 ? a : b}), for equal pieces and a single reader"""
    if not (found := tensor.concatenation(op)):
        return None
    axis, pieces = found
    piece, count = pieces[0].type, len(pieces)
    equal = all(one.type is piece for one in pieces)
    if not (1 < count <= _MOST_PIECES and equal and is_plain(piece)):
        return None
    if not can_relocate(fuser.aliases, op.result):
        return None
    shape = (*piece.shape[:axis], count, *piece.shape[axis:])
    groups = tuple((i,) * (i <= axis) + (i + 1,) * (i >= axis) for i in range(piece.rank))
    joined = TensorType(tensor.collapsed_shape(shape, groups), piece.element)
    readers = Readers(op).ops
    if piece.shape[axis] is None or op.result.type is not joined:
        return None
    if len(readers) != 1 or not fuser.nests.of(readers[0]):
        return None

    rw, loops = fuser.rw, range(len(shape))
    rw.before(op)
    sizes = [build_dim(rw, pieces[0], i) for i, n in enumerate(piece.shape) if n is None]
    init = build_empty(rw, TensorType(shape, piece.element), sizes)
    within = AffineMap.select(len(shape), (loop for loop in loops if loop != axis))
    maps = [within] * count + [AffineMap.identity(len(shape))]
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL for _ in loops], count)
    body = Region(Block([piece.element] * (count + 1)))
    nest = rw.build(linalg.generic, pieces, [init], attrs=attrs, regions=[body])
    _choose_piece(rw, nest.body, axis)
    rw.replace(op, [reshaped(rw.after(nest), nest.result, joined.shape, groups)])
    fuser.rw.commit("concat-as-generic", op, "made a linalg.generic of it, to be fused")
    return nest


def _choose_piece(rw: Rewriter, body: Block, loop: int) -> None:
    rw.at_end(body)
    position = rw.build(linalg.index, attrs=[linalg.DIM(loop)]).result
    chosen, *others = body.args[:-1]
    for element in others:
        number, equal = build_index(rw, element.index), [arith.CMPI_PREDICATE("eq")]
        is_its_turn = rw.build(arith.cmpi, position, number, attrs=equal).result
        chosen = rw.build(arith.select, is_its_turn, element, chosen).result
    rw.build(linalg.yield_, [chosen])


def _reshape_as_regrouping(fuser: Fuser, op: Operation) -> None:
    """reshape(x, s) -> expand_shape(x) or collapse_shape(x), if the extents provably fit"""
    source, result = op.operands[0], op.result
    if not (is_plain(source.type) and is_plain(result.type)):
        return
    if not (source.op and fuser.nests.of(source.op) and any(map(fuser.nests.of, Readers(op).ops))):
        return
    coarse, fine = sorted((source, result), key=lambda value: value.type.rank)
    groups: list[tuple[int, ...]] = []
    loose: tuple[int, ...] = ()  # axes of 1 that belong to no group yet
    for run in reshape_runs(fuser.shapes.extents(coarse, op), fuser.shapes.extents(fine, op)):
        if len(run.source) > 1 or not run.result:
            return
        loose += tuple(run.result)
        if run.source:
            groups.append(loose)
            loose = ()
    if not groups or coarse.type.rank == fine.type.rank:
        return
    regrouping = (*groups[:-1], groups[-1] + loose)
    fits = tensor.collapsed_shape(fine.type.shape, regrouping) == coarse.type.shape
    if fits and not tensor.is_ambiguous(fine.type.shape, regrouping):
        fuser.rw.replace(op, [reshaped(fuser.rw.before(op), source, result.type.shape, regrouping)])
        fuser.rw.commit("regroup-reshape", op, "made it an expansion or a collapse")


BRIDGES: dict[OpDef, Callable[[Fuser, Operation], Operation | None]] = {
    tensor.concat: _concat_as_nest,
    tensor.insert_slice: _concat_as_nest,
    tensor.reshape: _reshape_as_regrouping,
}
"""Each gives the new linalg op, if it has made one."""
