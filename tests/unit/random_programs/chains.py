"""Ops in a row that `canonicalize` merges: casts, reshapes, pads, fills and packs."""

from random_programs import layouts
from random_programs.kernels import destination, elementwise, reduction
from random_programs.writer import Extent, typed

_MOVES = (
    layouts.collapse,
    layouts.expand,
    layouts.transpose,
    layouts.broadcast,
    layouts.slices,
    layouts.pad,
    layouts.concat,
)


def behind_cast(w, x):
    """An op whose operand has hidden its static extents."""
    return w.choose(*_MOVES, elementwise, reduction, layouts.insert)(w, layouts.cast(w, x))


def moves(w, x):
    """A few ops of two kinds, with nothing between them."""
    kinds = [w.choose(*_MOVES), w.choose(*_MOVES)]
    for _ in range(w.between(2, 3)):
        x = w.choose(*kinds)(w, x)
    return x


def moved_fill(w, x):
    value, init = w.constant(w.number(x.element), x.element), destination(w, x.shape, x.element)
    text = f"linalg.fill ins({value} : {x.element}) outs({typed([init])}) -> RESULT"
    return w.choose(*_MOVES)(w, w.emit(text, x.shape, x.element))


def repacked(w, x):
    """Packs the first axis in pairs, and unpacks it again, at times without its last element."""
    if not x.rank or x.shape[0].dynamic or not x.shape[0].least:
        return moves(w, x)
    first, rest = x.shape[0].least, x.shape[1:]
    tiling = "inner_dims_pos = [0] inner_tiles = [2]"
    padding = f"padding_value({w.constant(w.number(x.element), x.element)} : {x.element})"
    shape = [Extent.of((first + 1) // 2), *rest, Extent.of(2)]
    into = destination(w, shape, x.element)
    text = f"linalg.pack {x} {padding} {tiling} into {into} : {x.type} -> RESULT"
    packed = w.emit(text, shape, x.element)
    shape = [Extent.of(first - (first % 2 == 0 and w.chance(0.4))), *rest]
    into = destination(w, shape, x.element)
    text = f"linalg.unpack {packed} {tiling} into {into} : {packed.type} -> RESULT"
    return w.emit(text, shape, x.element)
