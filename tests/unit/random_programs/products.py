"""Linalg's matrix products, with the transposes, scales and broadcasts that fold into them."""

from random_programs import layouts
from random_programs.bodies import convert
from random_programs.kernels import accumulator, destination, generic
from random_programs.writer import typed


def scale(w, x):
    """By a constant, mostly. A division with the constant on top is no scale."""
    axes = range(x.rank)
    number = w.constant(w.choose(2.0, 0.125, -4.0, 3.0) if x.is_float else 3, x.element)
    name = w.choose("mulf", "mulf", "divf") if x.is_float else "muli"

    def body(inputs, _):
        a, b = (number, *inputs) if w.chance(0.2) else (*inputs, number)
        return [w.scalar(f"arith.{name} {a}, {b} : {x.element}")]

    return generic(w, x.rank, [], [(x, axes)], [(destination(w, x.shape, x.element), axes)], body)


def _cast(w, x, element):
    axes, outs = range(x.rank), destination(w, x.shape, element)

    def body(inputs, _):
        return [convert(w, inputs[0], x.element, element)]

    return generic(w, x.rank, [], [(x, axes)], [(outs, axes)], body)


def _operand(w, shape, element):
    """A tensor of this shape, at the end of a chain of ops that may fold."""
    kind = w.choose("none", "scale", "transpose", "broadcast", "none", "reshape", "cast")
    if kind == "scale":
        return scale(w, _operand(w, shape, element))
    if kind == "transpose":
        perm = w.shuffled(range(len(shape)))
        source = [shape[perm.index(axis)] for axis in range(len(shape))]
        return layouts.transpose(w, _operand(w, source, element), perm)
    if kind == "broadcast" and len(shape) > 1:
        axis = w.choose(0, 0, len(shape) - 1)
        source = _operand(w, [*shape[:axis], *shape[axis + 1 :]], element)
        return layouts.broadcast(w, source, axis, shape[axis])
    if kind == "reshape" and 1 < len(shape) < layouts.MOST_AXES:
        source = _operand(w, [*layouts.factors(w, shape[0]), *shape[1:]], element)
        return layouts.collapse(w, source, [[0, 1], *([n] for n in range(2, len(shape) + 1))])
    if kind == "cast" and element == "f32":
        return _cast(w, _operand(w, shape, w.choose("f64", "f16")), element)
    return w.tensor_of(shape, element)


def matmul(w, x):
    if x.rank not in (2, 3):
        return layouts.collapse(w, x)
    *batch, rows, inner = x.shape
    columns = w.choose(w.extent(), rows, inner)
    lhs = _operand(w, x.shape, x.element) if w.chance(0.6) else x
    rhs = _operand(w, [*batch, inner, columns], x.element)
    init = accumulator(w, [*batch, rows, columns], x.element)
    operands = f"ins({typed([lhs, rhs])}) outs({typed([init])})"
    y = w.emit(f"linalg.{'batch_' * len(batch)}matmul {operands} -> RESULT", init.shape, x.element)
    for follower in w.shuffled(w.some([scale, layouts.transpose, layouts.expand], 0.3)):
        y = follower(w, y)
    return y
