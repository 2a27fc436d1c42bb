"""Ops of linalg and tensor that only move elements."""

import math
from itertools import pairwise

from random_programs.kernels import (
    destination,
    elementwise,
    empty,
    generic,
    normalization,
    reduction,
)
from random_programs.writer import ONE, ZERO, Extent, braces, commas, tensor_type, typed

MOST_AXES = 4


def transpose(w, x, perm=None):
    perm = perm or w.shuffled(range(x.rank))
    shape = [x.shape[axis] for axis in perm]
    init = destination(w, shape, x.element)
    if not x.rank or w.chance(0.3):
        return generic(w, x.rank, [], [(x, range(x.rank))], [(init, perm)], lambda xs, _: xs)
    text = f"linalg.transpose ins({typed([x])}) outs({typed([init])}) permutation = {perm}"
    return w.emit(text, shape, x.element)


def broadcast(w, x, axis=None, extent=None):
    if axis is None and x.rank >= MOST_AXES:
        return collapse(w, x)
    axis = w.between(0, x.rank) if axis is None else axis
    shape = [*x.shape[:axis], extent or w.extent(), *x.shape[axis:]]
    init = destination(w, shape, x.element)
    text = f"linalg.broadcast ins({typed([x])}) outs({typed([init])}) dimensions = [{axis}]"
    return w.emit(text, shape, x.element)


def collapse(w, x, groups=None):
    if x.rank < 2:
        return expand(w, x)
    if groups is None:
        cuts = [0, *w.some(range(1, x.rank), 0.4)[: x.rank - 2], x.rank]
        groups = [list(range(start, end)) for start, end in pairwise(cuts)]
    shape = [math.prod((x.shape[axis] for axis in group), start=ONE) for group in groups]
    return w.emit(f"tensor.collapse_shape {x} {groups} : {x.type} into RESULT", shape, x.element)


def factors(w, extent):
    """Two extents whose product it is."""
    factor = w.choose(*[n for n in (2, 3, 4, 1) if extent.is_multiple_of(n)])
    return w.shuffled([extent // factor, Extent.of(factor)])


def expand(w, x, parts=None):
    """`parts` has, for each axis, the extents that it becomes."""
    if parts is None:
        if x.rank >= MOST_AXES:
            return collapse(w, x)
        split = w.between(0, max(x.rank - 1, 0))
        parts = [factors(w, n) if axis == split else [n] for axis, n in enumerate(x.shape)]
    shape, groups = [], []
    for part in parts:
        groups.append(list(range(len(shape), len(shape) + len(part))))
        shape += part
    shape = shape or [ONE]
    sizes = commas([w.size(extent) for extent in shape])
    text = f"tensor.expand_shape {x} {groups} output_shape [{sizes}] : {x.type} into RESULT"
    return w.emit(text, shape, x.element)


def sandwich(w, x):
    """Reshapes between kernels, which fusion removes by regrouping loops."""
    for _ in range(w.between(1, 3)):
        x = w.choose(collapse, expand)(w, w.choose(elementwise, elementwise, normalization)(w, x))
    return w.choose(elementwise, reduction)(w, x)


def assemble(w, x):
    """Two halves put into an empty tensor, which has unset elements in between."""
    if not x.rank or x.shape[0].dynamic or ZERO in x.shape:
        return expand(w, x)
    whole = empty(w, [x.shape[0] * 2, *x.shape[1:]], x.element)
    for half, part in enumerate([x, w.tensor_of(x.shape, x.element)]):
        offsets = [half * x.shape[0].least] + [0] * (x.rank - 1)
        where = f"{offsets} [{commas(map(w.size, x.shape))}] {[1] * x.rank}"
        text = f"tensor.insert_slice {part} into {whole}{where} : {x.type} into {whole.type}"
        whole = whole._replace(name=w.scalar(text))
    w.visible.append(whole)
    return whole


def cast(w, x):
    """Hides static extents, and at times shows them again."""
    shape = [Extent(extent.runs, extent.dynamic or w.chance(0.5)) for extent in x.shape]
    hidden = w.emit(f"tensor.cast {x} : {x.type} to RESULT", shape, x.element)
    if w.chance(0.3):
        return w.emit(f"tensor.cast {hidden} : {hidden.type} to RESULT", x.shape, x.element)
    return hidden


def _window(w, x):
    """The shape of a part of the tensor, and its offsets, sizes and strides as text."""
    spans = []
    for extent in x.shape:
        if extent.least and w.chance(0.6):
            offset, stride = w.between(0, extent.least - 1), w.choose(1, 1, 2)
            size = w.between(1, (extent.least - offset - 1) // stride + 1)
            offset = w.constant(offset, "index") if w.chance(0.2) else offset
            spans.append((offset, Extent.of(size), stride))
        else:
            spans.append((0, extent, 1))
    offsets, sizes, strides = zip(*spans, strict=True)
    text = f"[{commas(offsets)}] [{commas(map(w.size, sizes))}] [{commas(strides)}]"
    return [size for size in sizes if size != ONE] if w.chance(0.3) else sizes, text


def slices(w, x):
    """Takes a part out, puts one in, or both with some work between."""
    if not x.rank or ZERO in x.shape:  # no offset is in bounds then
        return expand(w, x)
    shape, where = _window(w, x)
    kind = w.choose("extract", "insert", "update")
    if kind != "insert":
        part = w.emit(f"tensor.extract_slice {x}{where} : {x.type} to RESULT", shape, x.element)
        if kind == "extract":
            return part
        elementwise(w, part)
    part = w.tensor_of(shape, x.element)
    text = f"tensor.insert_slice {part} into {x}{where} : {part.type} into RESULT"
    return w.emit(text, x.shape, x.element)


def insert(w, x):
    if not all(extent.least for extent in x.shape):
        return x
    at = [w.constant(w.between(0, extent.least - 1), "index") for extent in x.shape]
    value = w.constant(w.number(x.element), x.element)
    return w.emit(f"tensor.insert {value} into {x}[{commas(at)}] : RESULT", x.shape, x.element)


def pad(w, x):
    if not x.rank:
        return expand(w, x)
    low, high = ([w.choose(0, 0, 1) for _ in x.shape] for _ in range(2))
    value = w.constant(w.number(x.element), x.element)
    label = f"^bb0({commas(w.fresh('i') + ': index' for _ in x.shape)}):"
    body = braces([f"tensor.yield {value} : {x.element}"], label)
    shape = [extent + a + b for extent, a, b in zip(x.shape, low, high, strict=True)]
    text = f"tensor.pad {x} low{low} high{high} {body} : {x.type} to RESULT"
    return w.emit(text, shape, x.element)


def concatenation(w, x):
    """An axis, a tensor to join along it, and the shape of the two together."""
    axis = w.between(0, x.rank - 1)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    added = w.extent() if w.chance(0.4) else extent
    return axis, w.tensor_of([*before, added, *after], x.element), [*before, extent + added, *after]


def concat(w, x):
    if not x.rank:
        return expand(w, x)
    axis, other, shape = concatenation(w, x)
    signature = f"({x.type}, {other.type}) -> {tensor_type(shape, x.element)}"
    return w.emit(f"tensor.concat dim({axis}) {x}, {other} : {signature}", shape, x.element)
