"""Vectors that are made of scalars, or taken apart into them."""

from __future__ import annotations

from itertools import chain, islice

from pyir_opt.dialects import vector
from pyir_opt.dialects.vector import DEST, SOURCE, VALUE
from pyir_opt.ir import Operation, Value, VectorType
from pyir_opt.ir.types import is_scalable
from pyir_opt.passes.canonicalize.vector.insertions import earlier_inserts
from pyir_opt.passes.canonicalize.vector.moves import build_move, build_reshape
from pyir_opt.passes.canonicalize.vector.windows import (
    Window,
    axes_in,
    place_of,
    position_at,
    window_of,
)
from pyir_opt.rewrite import Outcome, Rewriter, rule

_LONGEST_CHAIN = 256
"""How many inserts one search may pass, so that all searches together take linear time."""
_LONGEST_ROW = 16
"""Inserts of longer vectors stay, since a value for each element would make the program large."""


def _elements_of(rw: Rewriter, value: Value) -> list[Value]:
    if not isinstance(value.type, VectorType):
        return [value]
    types = [value.type.element] * (value.type.count or 0)
    return list(rw.build(vector.to_elements, value, types=types).results)


def _picked_offsets(op: Operation) -> list[int] | None:
    """For each element of a move's result, its row-major position in the source."""
    if op.defn is vector.shape_cast:
        return list(range(op.result.type.count or 0))
    window = window_of(op)
    return window.offsets() if window and window.is_static else None


@rule(vector.from_elements)
def repeat_element(op: Operation, rw: Rewriter) -> Outcome:
    """from_elements(s, s, s) -> broadcast(s)"""
    first = op.operands[0]
    is_splat = all(element is first for element in op.operands)
    return rw.build(vector.broadcast, first, types=op.result_types) if is_splat else None


@rule(vector.extract, vector.extract_strided_slice, vector.transpose, vector.shape_cast)
def move_listed_elements(op: Operation, rw: Rewriter) -> Outcome:
    """move(from_elements(a, b, c)) -> from_elements of those that it picks"""
    listed = op[SOURCE].made_by(vector.from_elements)
    if not (listed and isinstance(op.result.type, VectorType) and (offsets := _picked_offsets(op))):
        return None
    picked = [listed.operands[offset] for offset in offsets]
    return rw.build(vector.from_elements, picked, types=op.result_types)


@rule(vector.to_elements)
def list_before_move(op: Operation, rw: Rewriter) -> Outcome:
    """to_elements(broadcast(x)) -> to_elements(x), and likewise for a transpose or a shape cast"""
    move = op[SOURCE].made_by(vector.broadcast, vector.transpose, vector.shape_cast)
    if not move or is_scalable(move.result.type) or not (offsets := _picked_offsets(move)):
        return None
    elements = _elements_of(rw, move[SOURCE])
    return [elements[offset] for offset in offsets]


def _origin(scalar: Value) -> tuple[Value, int] | None:
    """The vector that a scalar was taken from, and its row-major position there."""
    if op := scalar.made_by(vector.to_elements):
        return None if is_scalable(op[SOURCE].type) else (op[SOURCE], scalar.index)
    window = window_of(op) if (op := scalar.made_by(vector.extract)) else None
    return (window.source, window.offset) if window and window.is_static else None


@rule(vector.from_elements)
def rejoin_elements(op: Operation, rw: Rewriter) -> Outcome:
    """from_elements(x[i, 0], x[i, 1], ...) -> x[i], if that is all of x[i] in order"""
    if not (origin := _origin(op.operands[0])):
        return None
    (source, first), count = origin, len(op.operands)
    if first % count or any(_origin(e) != (source, first + i) for i, e in enumerate(op.operands)):
        return None
    if count == source.type.count:
        return build_reshape(rw, source, op.result.type)
    axes = axes_in(source.type)
    for depth in range(len(axes)):
        type = vector.vector_of(axes[depth:], source.type.element)
        if type.count == count > 1:
            row = build_move(rw, Window.at(source, position_at(first, source.type), type), type)
            return row and build_reshape(rw, row, op.result.type)
    return None


@rule(vector.insert)
def list_inserted_elements(op: Operation, rw: Rewriter) -> Outcome:
    """A chain of inserts that writes every element -> from_elements"""
    user = next(reversed(op.result.users), None)
    if user and user.defn is vector.insert and user[DEST] is op.result:
        return None  # Only the last op of a chain looks at it.
    parts: list[tuple[Value, list[int]]] = []
    covered: set[int] = set()
    for insert in islice(chain([op], earlier_inserts(op, vector.insert)), _LONGEST_CHAIN):
        place = place_of(insert)
        if not (place and place.is_static) or (insert[VALUE].type.count or 1) > _LONGEST_ROW:
            return None
        parts.append((insert[VALUE], offsets := place.offsets()))
        covered.update(offsets)
        if len(covered) == op.result.type.count:
            break
    else:
        return None
    elements: dict[int, Value] = {}
    for part, offsets in reversed(parts):
        elements.update(zip(offsets, _elements_of(rw, part), strict=True))
    in_order = [elements[offset] for offset in sorted(elements)]
    return rw.build(vector.from_elements, in_order, types=op.result_types)


RULES = [
    rejoin_elements,
    repeat_element,
    move_listed_elements,
    list_before_move,
    list_inserted_elements,
]
