"""The less common layers of a network, at both levels."""

from random_programs import graphs, layouts
from random_programs.kernels import accumulator, affine_map, destination
from random_programs.writer import ONE, Extent, commas, tensor_type, typed


def _image(w, x):
    """The tensor, if it will do as NCHW."""
    if x.rank == 4 and x.is_float and min(extent.least for extent in x.shape[2:]) >= 2:
        return x
    sides = [w.choose(ONE * 3, ONE * 4, Extent((3, 2, 5), dynamic=True)) for _ in range(2)]
    return w.tensor_of([w.extent(), ONE * 2, *sides], "f32")


def _positions(x, stride, padding=0):
    """Of a window of 2 by 2."""
    return [(extent + (padding - 2)) // stride + 1 for extent in x.shape[2:]]


def linalg_window(w, x):
    x, stride = _image(w, x), w.choose(1, 2)
    if w.chance(0.5):
        name, channels = "conv_2d_nchw_fchw", ONE * w.between(1, 3)
        window = w.tensor_of([channels, x.shape[1], ONE * 2, ONE * 2], x.element)
    else:
        name, channels = f"pooling_nchw_{w.choose('sum', 'max')}", x.shape[1]
        window = destination(w, [ONE * 2, ONE * 2], x.element)
    init = accumulator(w, [x.shape[0], channels, *_positions(x, stride)], x.element)
    strides = f"{{strides = dense<{stride}> : tensor<2xi64>}}"
    text = f"linalg.{name} {strides} ins({typed([x, window])}) outs({typed([init])}) -> RESULT"
    return w.emit(text, init.shape, x.element)


def nn_window(w, x):
    x, stride, padding = _image(w, x), w.choose(1, 2), w.choose(0, 1)
    settings = f"strides = {[stride] * 2}, padding = {[padding, 0, 0, padding]}"
    batch, channels, positions = *x.shape[:2], _positions(x, stride, padding)
    if w.chance(0.5):
        kind = f"kind = {w.choose('max', 'avg', 'avg, exclusive')}, kernel = [2, 2]"
        return graphs.op(w, "pool2d", x, kind, settings, shape=[batch, channels, *positions])
    groups = w.choose(1, 2) if channels.is_multiple_of(2) else 1
    weight = w.tensor_of([ONE * 2, channels // groups, ONE * 2, ONE * 2], x.element)
    shape = [batch, ONE * 2, *positions]
    return graphs.op(w, "conv2d", x, weight, settings, f"groups = {groups}", shape=shape)


def contraction(w, x):
    """A product that has maps already, and at times widens its operands."""
    if x.rank != 2 or not x.is_float:
        return layouts.collapse(w, x)
    maps = [w.shuffled(axes) for axes in ([0, 2], [2, 1], [0, 1])]
    extents = {1: w.extent(), **dict(zip(maps[0], x.shape, strict=True))}
    other, shape = ([extents[loop] for loop in axes] for axes in maps[1:])
    other = layouts.transpose(w, w.tensor_of(other[::-1], x.element), [1, 0])
    init = accumulator(w, shape, w.choose(x.element, x.element, "f64"))
    name = "matmul" if maps[2] == [0, 1] else "contract"
    spelt = f"indexing_maps = [{commas(affine_map(3, axes) for axes in maps)}]"
    text = f"linalg.{name} {spelt} ins({typed([x, other])}) outs({typed([init])}) -> RESULT"
    return w.emit(text, shape, init.element)


def gather(w, x):
    """At the places of the largest elements, which are always in bounds."""
    if not x.rank or x.rank > 2 or not x.shape[axis := w.between(0, x.rank - 1)].least:
        return graphs.view(w, x)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    places = w.scalar(f"nn.argmax {x}, axis = {axis} : {tensor_type(before + after, 'i64')}")
    shape = [*before, *before, *after, *after]
    return graphs.op(w, "gather", x, places, f"axis = {axis}", shape=shape)
