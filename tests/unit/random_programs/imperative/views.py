"""Buffers, and the many names that one piece of memory can have."""

from math import prod

from random_programs.imperative.scalars import condition
from random_programs.imperative.writer import OUTSIDE, Buffer
from random_programs.writer import commas

_SHAPES = [(4,), (4, 4), (8,), (4,), (4, 4), (2, 4), (2, 2), (1,), ()]


def apart_from(w, *others, shape):
    """A writable buffer that shares no memory with the others."""
    taken = frozenset().union(*(other.roots for other in others))
    found = w.buffer(lambda x: x.writable and x.shape == shape and not x.roots & taken)
    return found if found and w.chance(0.8) else allocation(w, shape)


def allocation(w, shape=None):
    shape = w.choose(*_SHAPES) if shape is None else shape
    source, buffer = w.buffer(lambda x: x.shape == shape), w.allocate(shape)
    if source and w.chance(0.6):
        w.lines.append(f"memref.copy {source}, {buffer} : {source.type} to {buffer.type}")
    elif shape:
        w.lines.append(f"linalg.fill ins({w.value()} : {w.element}) outs({buffer} : {buffer.type})")
    else:
        w.lines.append(f"memref.store {w.value()}, {buffer}[] : {buffer.type}")
    return buffer


def deallocation(w):
    w.free()


def any_buffer(w):
    return w.buffer() or allocation(w)


def writable_buffer(w):
    return w.buffer(lambda x: x.writable) or allocation(w)


def global_(w):
    """Often a second handle to one that is in use."""
    if w.scope.in_parallel:
        return None
    if not w.globals or w.chance(0.25):
        shape, writable = w.choose(*_SHAPES), w.chance(0.75)
        made = Buffer(w.symbol("global"), shape, w.element, OUTSIDE, writable=writable)
        w.globals.append(made)
        kind = '"private"' if writable else '"private" constant'
        w.functions.append(f"memref.global {kind} {made} : {made.type} = dense<{w.literal(shape)}>")
    return handle(w, w.choose(*w.globals))


def handle(w, declaration):
    return w.emit_buffer(f"memref.get_global {declaration} : RESULT", declaration)


def _times(a, b):
    return 0 if 0 in (a, b) else None if None in (a, b) else a * b


def window(w, x, offsets, sizes, steps, dropped=0):
    """A subview without its first `dropped` axes. An offset is a number or an `Index`."""
    strides, offset = x.strides_and_offset
    known = [n if isinstance(n, int) else None for n in offsets]
    terms = [offset, *map(_times, known, strides)]
    layout = tuple(map(_times, steps, strides))[dropped:], None if None in terms else sum(terms)
    like = x._replace(shape=tuple(sizes[dropped:]), layout=layout, dynamic=False)
    where = " ".join(f"[{commas(part)}]" for part in (offsets, sizes, steps))
    return w.emit_buffer(f"memref.subview {x}{where} : {x.type} to RESULT", like)


def subview(w):
    if not (x := w.buffer(lambda x: x.rank)):
        return
    offsets, sizes, steps = [], [], []
    for extent in x.shape:
        size = w.choose(*(n for n in (1, 2, 2, 4, 4, extent) if n <= extent))
        step = 2 if 2 * size - 1 <= extent and w.chance(0.3) else 1
        room = extent - (size - 1) * step
        offsets.append(w.index_below(room) if w.chance(0.4) else w.between(0, room - 1))
        sizes.append(size)
        steps.append(step)
    window(w, x, offsets, sizes, steps, dropped=int(sizes[0] == 1 and sizes[-1] > 1))


def with_any_layout(w, x, dynamic=False):
    like = x._replace(layout=((None,) * x.rank, None), dynamic=dynamic)
    return w.emit_buffer(f"memref.cast {x} : {x.type} to RESULT", like)


def cast(w):
    """To a type that says less, and at times back again."""
    x = any_buffer(w)
    vague = with_any_layout(w, x, dynamic=w.chance(0.5))
    if x.rank and w.chance(0.5):
        axis = w.between(0, x.rank - 1)
        w.emit_index(f"memref.dim {vague}, {w.fixed(axis)} : {vague.type}", x.shape[axis])
    if w.chance(0.3):
        w.emit_buffer(f"memref.cast {vague} : {vague.type} to RESULT", x)


def reshape(w):
    if not (x := w.buffer(lambda x: x.rank and not x.layout and not x.dynamic)):
        return
    size = prod(x.shape)
    if size >= 4 and w.chance(0.25):
        offset, stride = w.between(0, 1), w.between(1, 2)
        where = f"offset: [{offset}], sizes: [{size // 2}], strides: [{stride}]"
        text = f"memref.reinterpret_cast {x} to {where} : {x.type} to RESULT"
        w.emit_buffer(text, x._replace(shape=(size // 2,), layout=((stride,), offset)))
    elif x.rank == 2:
        text = f"memref.collapse_shape {x} [[0, 1]] : {x.type} into RESULT"
        w.emit_buffer(text, x._replace(shape=(size,)))
    else:
        rows = w.choose(*(n for n in (2, 4, 1) if size % n == 0))
        shape = rows, size // rows
        text = f"memref.expand_shape {x} [[0, 1]] output_shape {list(shape)} : {x.type} into RESULT"
        w.emit_buffer(text, x._replace(shape=shape))


def transpose(w):
    if x := w.buffer(lambda x: x.rank == 2):
        strides, offset = x.strides_and_offset
        like = x._replace(shape=x.shape[::-1], layout=(strides[::-1], offset))
        w.emit_buffer(f"memref.transpose {x} (i, j) -> (j, i) : {x.type} to RESULT", like)


def pair(w):
    a = any_buffer(w)
    b = w.buffer(lambda x: x.shape == a.shape and x != a) or allocation(w, a.shape)
    return of_one_type(w, a, b)


def of_one_type(w, a, b):
    """The two buffers, cast if need be, and what is known of a value that may be either."""
    if a.type != b.type:
        a, b = with_any_layout(w, a), with_any_layout(w, b)
    return a, b, a._replace(roots=a.roots | b.roots, writable=a.writable and b.writable)


def selection(w):
    a, b, either = pair(w)
    if w.chance(0.6):
        w.emit_buffer(f"arith.select {condition(w)}, {a}, {b} : RESULT", either)
    else:
        sides = " else ".join(f"{{ scf.yield {x} : RESULT }}" for x in (a, b))
        w.emit_buffer(f"scf.if {condition(w)} -> (RESULT) {sides}", either)
