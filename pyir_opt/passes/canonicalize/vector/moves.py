"""An op that only moves elements takes them from the earliest source that one op can reach.

That one rule merges chains of extracts, slices, broadcasts, transposes and shape casts, and reads
through inserts and shuffles. It never adds an op, and it ends because each source is earlier than
the last. The other rules here are for what a window cannot describe.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from pyir_opt.dialects import vector
from pyir_opt.dialects.mixed import merge, split
from pyir_opt.dialects.vector import SOURCE, UNIT
from pyir_opt.ir import NamedAttr, OpDef, Operation, Type, Value, VectorType, integer_of
from pyir_opt.passes.canonicalize.vector.windows import Window, axes_in, trace, window_of
from pyir_opt.rewrite import Outcome, Rewriter, rule

FURTHEST = 128
"""How many ops one search may pass, so that all searches together take linear time."""

# ---- The op that gives a window. Each function returns its attributes, or None if it cannot.

_Attrs = list[NamedAttr] | None


def _is_aligned(window: Window) -> bool:
    """Whether each axis of the block runs along its counterpart, counted from the last."""
    shift = len(window.starts) - len(window.axes)
    return all(axis in (None, i + shift) for i, axis in window.runs.items())


def _as_extract(window: Window, type: Type) -> _Attrs:
    depth = len(window.starts) - type.rank
    if depth < 0 or window.repeats or not _is_aligned(window):
        return None
    fits = type is vector.vector_or_scalar(axes_in(window.source.type)[depth:], type.element)
    return [vector.STATIC_POSITION(split(window.starts[:depth])[0])] if fits else None


def _as_broadcast(window: Window, type: Type) -> _Attrs:
    grows = isinstance(type, VectorType) and type.rank >= len(window.starts)
    return [] if grows and window.has_all and _is_aligned(window) else None


def _as_shape_cast(window: Window, type: Type) -> _Attrs:
    are_vectors = isinstance(type, VectorType) and isinstance(window.source.type, VectorType)
    return [] if are_vectors and window.is_reshape else None


def _as_transpose(window: Window, type: Type) -> _Attrs:
    if not (type.rank == len(window.starts) > 1 and window.has_all) or window.repeats:
        return None
    units = (axis for axis in range(type.rank) if axis not in window.along)
    return [vector.PERMUTATION(tuple(next(units) if a is None else a for a in window.along))]


def _as_slice(window: Window, type: Type) -> _Attrs:
    if not (type.rank == len(window.starts) > 0 and _is_aligned(window)) or window.repeats:
        return None
    offsets = tuple(start for start in window.starts if isinstance(start, int))
    pairs = zip(window.axes, axes_in(window.source.type), strict=True)
    if len(offsets) < type.rank or any(a != b and (a.scalable or b.scalable) for a, b in pairs):
        return None
    sizes = vector.shape_of(type)
    return [vector.OFFSETS(offsets), vector.SIZES(sizes), vector.STRIDES((1,) * type.rank)]


_MOVES: dict[OpDef, Callable[[Window, Type], _Attrs]] = {
    vector.extract: _as_extract,
    vector.broadcast: _as_broadcast,
    vector.shape_cast: _as_shape_cast,
    vector.transpose: _as_transpose,
    vector.extract_strided_slice: _as_slice,
}
MOVES = tuple(_MOVES)
"""The ops whose result is a block of their one source."""


def _is_source(window: Window, type: Type) -> bool:
    return window.source.type is type and window.is_reshape


def build_move(rw: Rewriter, window: Window, type: Type, like: OpDef | None = None) -> Value | None:
    """Gives the block in at most one op, which is of the kind `like` if there is a choice."""
    if _is_source(window, type):
        return window.source
    for defn in sorted(_MOVES, key=lambda defn: defn is not like):
        if (attrs := _MOVES[defn](window, type)) is not None:
            position = window.starts[: len(window.starts) - type.rank]
            indices = [split(position)[1]] if defn is vector.extract else []
            return rw.build(defn, window.source, *indices, attrs=attrs, types=[type]).result
    return None


def build_reshape(rw: Rewriter, value: Value, type: Type) -> Value:
    """Gives the same elements another shape. If there is just one, the type may be a scalar."""
    if value.type is type:
        return value
    if isinstance(type, VectorType):
        return rw.build(vector.shape_cast, value, types=[type]).result
    first = vector.STATIC_POSITION((0,) * value.type.rank)
    return rw.build(vector.extract, value, [], attrs=[first]).result


# ---- Rules


@rule(vector.extract, vector.insert)
def inline_position(op: Operation, rw: Rewriter) -> Outcome:
    """x[%c2] -> x[2]"""
    vectors = op.operands[: 1 if op.defn is vector.extract else 2]
    position = merge(op[vector.STATIC_POSITION], op[vector.DYNAMIC_POSITION])
    for axis, index in enumerate(position):
        number = integer_of(index) if isinstance(index, Value) else None
        if (
            number is not None
            and vector.POISON_INDEX <= number < axes_in(vectors[-1].type)[axis][0]
        ):
            position[axis] = number
    static, dynamic = split(position)
    if static == op[vector.STATIC_POSITION]:
        return None
    rw.set_operands(op, [*vectors, *dynamic])
    rw.set_attrs(op, op.attrs.updated(vector.STATIC_POSITION(static)))
    return op


@rule(*MOVES, vector.insert, vector.insert_strided_slice, vector.shuffle)
def take_from_origin(op: Operation, rw: Rewriter) -> Outcome:
    """move(move(x)) -> x, or one extract, broadcast, shape cast, transpose or slice of x"""
    windows, type = list(islice(trace(op.result), FURTHEST)), op.result.type
    if not 0 < len(windows) < FURTHEST:
        return None
    own = windows[0]
    for window in reversed(windows if op.defn is vector.insert else windows[1:]):
        is_lowerable = _picks_row_at_run_time(own) or not _picks_row_at_run_time(window)
        if is_lowerable and (moved := build_move(rw, window, type, like=op.defn)):
            return moved
    return own.source if _is_source(own, type) else None


def _picks_row_at_run_time(window: Window) -> bool:
    """MLIR generates no code for such an extract, so a program must not come to have one."""
    return any(isinstance(start, Value) for start in window.starts[:-1])


def _only_reshapes(op: Operation) -> bool:
    return op.defn is vector.shape_cast or bool((window := window_of(op)) and window.is_reshape)


@rule(*MOVES)
def merge_reshapes(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x)) -> shape_cast(x), for any ops that keep all elements in their order"""
    inner = op[SOURCE].made_by(*MOVES)
    if not (inner and isinstance(inner[SOURCE].type, VectorType)):
        return None
    are_reshapes = _only_reshapes(op) and _only_reshapes(inner)
    return build_reshape(rw, inner[SOURCE], op.result.type) if are_reshapes else None


@rule(vector.shape_cast)
def reshape_repeats(op: Operation, rw: Rewriter) -> Outcome:
    """shape_cast(broadcast(x)) -> broadcast(x), if only the axes that repeat x change"""
    if not (inner := op[SOURCE].made_by(vector.broadcast)):
        return None
    x, type = inner[SOURCE], op.result.type
    axes = axes_in(x.type)
    # From the first axis along which x varies, both shapes must be the same.
    count = len(axes) - next((i for i, axis in enumerate(axes) if axis != UNIT), len(axes))
    old, new = axes_in(inner.result.type)[::-1], axes_in(type)[::-1]
    if type.rank < x.type.rank or old[:count] != new[:count]:
        return None
    return rw.build(vector.broadcast, x, types=[type])


@rule(vector.extract_strided_slice)
def slice_before_broadcast(op: Operation, rw: Rewriter) -> Outcome:
    """slice(broadcast(x)) -> broadcast(slice(x))"""
    if not op[SOURCE].made_by(vector.broadcast):
        return None
    _, window = islice(trace(op.result), 2)
    type = vector.vector_of(window.spans, op.result.type.element)
    part = build_move(rw, Window.at(window.source, window.starts, type), type, like=op.defn)
    return part and rw.build(vector.broadcast, part, types=op.result_types)


@rule(vector.shuffle, vector.interleave)
def mix_splats(op: Operation, rw: Rewriter) -> Outcome:
    """shuffle(broadcast(s), broadcast(s)) -> broadcast(s), for a scalar s"""
    lhs, rhs = map(vector.repeated_scalar, op.operands)
    return rw.build(vector.broadcast, lhs, types=op.result_types) if lhs and lhs is rhs else None


@rule(vector.shuffle)
def shuffle_as_interleave(op: Operation, rw: Rewriter) -> Outcome:
    """shuffle(x, y) [0, n, 1, n + 1, ...] -> interleave(x, y)"""
    (lhs, rhs), mask = op.operands, op[vector.SHUFFLE_MASK]
    count = lhs.type.count or 0
    if lhs.type is not rhs.type or lhs.type.rank > 1 or len(mask) != 2 * count:
        return None
    alternates = all(row == i // 2 + i % 2 * count for i, row in enumerate(mask))
    return rw.build(vector.interleave, lhs, rhs, types=op.result_types) if alternates else None


@rule(vector.bitcast)
def merge_bitcasts(op: Operation, rw: Rewriter) -> Outcome:
    """bitcast(bitcast(x)) -> bitcast(x)"""
    inner = op[SOURCE].made_by(vector.bitcast)
    return inner and rw.build(vector.bitcast, inner[SOURCE], types=op.result_types)


RULES = [
    inline_position,
    take_from_origin,
    merge_reshapes,
    reshape_repeats,
    slice_before_broadcast,
    mix_splats,
    shuffle_as_interleave,
    merge_bitcasts,
]
