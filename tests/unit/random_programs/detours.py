"""Tensor ops that stand between two kernels, and that fusion has to see through."""

from random_programs.bodies import expression
from random_programs.kernels import destination, elementwise, generic
from random_programs.layouts import MOST_AXES, collapse, expand, factors
from random_programs.writer import commas, types


def split(w, x):
    """Cuts a kernel's result in two, and combines the halves or joins them the other way round."""
    x = elementwise(w, x)
    even = [i for i, n in enumerate(x.shape) if not n.dynamic and n.is_multiple_of(2)]
    if not even or not all(extent.least for extent in x.shape):
        return x
    axis, interleaved = w.choose(*even), w.chance(0.3)
    shape = [extent // 2 if i == axis else extent for i, extent in enumerate(x.shape)]
    halves = []
    for start in (0, 1 if interleaved else shape[axis].least):
        offsets = [start * (i == axis) for i in range(x.rank)]
        strides = [1 + (interleaved and i == axis) for i in range(x.rank)]
        where = f"{offsets} [{commas(map(w.size, shape))}] {strides}"
        half = w.emit(f"tensor.extract_slice {x}{where} : {x.type} to RESULT", shape, x.element)
        halves.append(_combine(w, [half]) if w.chance(0.4) else half)
    if w.chance(0.5):
        return _combine(w, halves)
    text = f"tensor.concat dim({axis}) {commas(halves[::-1])} : ({types(halves)}) -> RESULT"
    return elementwise(w, w.emit(text, x.shape, x.element))


def _combine(w, xs):
    x, axes = xs[0], range(xs[0].rank)
    ins, outs = [(one, axes) for one in xs], [(destination(w, x.shape, x.element), axes)]
    return generic(w, x.rank, [], ins, outs, lambda values, _: [expression(w, values, x.element)])


def gather(w, x):
    """Reads a kernel's result by `tensor.extract`, at indices that often just follow the loops."""
    x = elementwise(w, x)
    zero, one = w.constant(0, "index"), w.constant(1, "index")
    sizes = [w.size(n) if n.dynamic else w.constant(n, "index") for n in x.shape]
    units = [w.scalar(f"arith.cmpi eq, {size}, {one} : index") for size in sizes]
    loops = w.shuffled(range(x.rank))

    def index(axis):
        position = w.scalar(f"linalg.index {loops[axis]} : index")
        if w.chance(0.15):
            return w.scalar(f"arith.shrui {position}, {one} : index")
        guarded = f"arith.select {units[axis]}, {zero}, {position} : index"
        return w.scalar(guarded) if w.chance(0.4) else position

    def body(*_):
        return [w.scalar(f"tensor.extract {x}[{commas(map(index, range(x.rank)))}] : {x.type}")]

    unread, init = w.tensor_of([], x.element), destination(w, x.shape, x.element)
    return generic(w, x.rank, [], [(unread, [])], [(init, loops)], body)


def regroup(w, x):
    """Two reshapes between two kernels."""
    return elementwise(w, expand(w, collapse(w, elementwise(w, x))))


def computed_reshape(w, x):
    """A `tensor.reshape` between two kernels, which may or may not be a plain expansion."""
    x = elementwise(w, x)
    if not 0 < x.rank < MOST_AXES:
        return x
    axis = w.between(0, x.rank - 1)
    shape = [*x.shape[:axis], *factors(w, x.shape[axis]), *x.shape[axis + 1 :]]
    shape = w.shuffled(shape) if w.chance(0.2) else shape
    sizes = [w.size(n) if n.dynamic else w.constant(n, "index") for n in shape]
    list_type = f"tensor<{len(shape)}xindex>"
    numbers = w.scalar(f"tensor.from_elements {commas(sizes)} : {list_type}")
    text = f"tensor.reshape {x}({numbers}) : ({x.type}, {list_type}) -> RESULT"
    return elementwise(w, w.emit(text, shape, x.element))
