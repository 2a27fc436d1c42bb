"""Linalg ops that map and reduce. Each step takes a writer and a tensor, and gives a tensor."""

from random_programs.bodies import binary_op, convert, expression, reducer
from random_programs.writer import ONE, Tensor, braces, commas, tensor_type, typed


def empty(w, shape, element):
    """Shared at times, as exporters do."""
    type, key = tensor_type(shape, element), ("empty", tuple(shape), element)
    if key not in w.remembered or w.chance(0.5):
        name = w.scalar(f"tensor.empty({w.dynamic_sizes(shape)}) : {type}")
        w.remembered[key] = Tensor(name, tuple(shape), element)
    return w.remembered[key]


def destination(w, shape, element):
    """An `outs` that will not be read."""
    return w.tensor_of(shape, element) if w.chance(0.15) else empty(w, shape, element)


def fill(w, shape, element, number):
    value, outs = w.constant(number, element), typed([destination(w, shape, element)])
    return w.emit(f"linalg.fill ins({value} : {element}) outs({outs}) -> RESULT", shape, element)


def accumulator(w, shape, element):
    """Zeros, which an earlier op may have started from too, or any tensor."""
    if w.chance(0.25):
        return w.tensor_of(shape, element)
    key = ("zeros", tuple(shape), element)
    if key not in w.remembered or w.chance(0.3):
        w.remembered[key] = fill(w, shape, element, 0 if element == "i32" else 0.0)
    return w.remembered[key]


def affine_map(loops, axes):
    """An axis is a loop's number, None for the constant 0, or an expression."""
    results = (f"d{axis}" if isinstance(axis, int) else axis or 0 for axis in axes)
    return f"affine_map<({commas(f'd{loop}' for loop in range(loops))}) -> ({commas(results)})>"


def generic(w, loops, reduced, ins, outs, body):
    """`ins` and `outs` pair tensors with their axes. `body(inputs, inits)` gives what to yield."""
    operands = [tensor for tensor, _ in ins + outs]
    names = [w.fresh("in") for _ in operands]
    with w.region() as lines:
        yielded = body(names[: len(ins)], names[len(ins) :])
        lines.append(f"linalg.yield {commas(yielded)} : {commas(x.element for x, _ in outs)}")
    maps = commas(affine_map(loops, axes) for _, axes in ins + outs)
    iterators = commas('"reduction"' if loop in reduced else '"parallel"' for loop in range(loops))
    label = commas(f"{name}: {x.element}" for name, x in zip(names, operands, strict=True))
    text = (
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}} "
        f"ins({typed(operands[: len(ins)])}) outs({typed(operands[len(ins) :])}) "
        f"{braces(lines, f'^bb0({label}):')} -> (RESULT)"
    )
    return w.emit_many(text, operands[len(ins) :])[-1]


def _shape(extents, axes):
    return [ONE if axis is None else extents[axis] for axis in axes]


def _without(w, axes, dropped):
    """The dropped axes go, or stay as 1s."""
    if w.chance(0.5):
        return [None if axis in dropped else axis for axis in axes]
    return [axis for axis in axes if axis not in dropped]


def _inputs(w, x, extents, axes):
    """The tensor, and some that are broadcast or transposed to meet it."""
    ins = [(x, axes)]
    for _ in range(w.choose(0, 1, 1, 2)):
        other = _without(w, axes, w.some(axes, 0.4)) if w.chance(0.4) else axes
        other = w.shuffled(other) if w.chance(0.15) else other
        ins.append((w.tensor_of(_shape(extents, other), x.element), other))
    return w.shuffled(ins)


def _loops_over(w, x):
    """The extents of the loops, and the loop of each axis."""
    axes = w.shuffled(range(x.rank)) if w.chance(0.2) else list(range(x.rank))
    return [x.shape[axes.index(loop)] for loop in range(x.rank)], axes


def elementwise(w, x):
    extents, axes = _loops_over(w, x)
    ins = _inputs(w, x, extents, axes)
    if x.rank < 3 and w.chance(0.1):
        extents.append(w.extent())
    element = w.choose("f32", "f16", "f64", "i32") if w.chance(0.06) else x.element
    reads_init, outs = w.chance(0.1), []
    for _ in range(2 if w.chance(0.12) else 1):
        order = w.shuffled(range(len(extents))) if w.chance(0.15) else range(len(extents))
        shape = _shape(extents, order)
        init = w.tensor_of(shape, element) if reads_init else destination(w, shape, element)
        outs.append((init, order))

    def body(inputs, inits):
        values = [expression(w, w.some(inputs, 0.95), x.element, len(extents)) for _ in inits]
        values = [convert(w, value, x.element, element) for value in values]
        if not reads_init:
            return values
        return [
            expression(w, list(pair), element) for pair in zip(values, inits[::-1], strict=True)
        ]

    return generic(w, len(extents), [], ins, outs, body)


def _reduce(w, x, extents, axes):
    """Gives the result, and its axes."""
    reduced = w.some(axes, 0.4) or axes[-1:]
    kept = _without(w, axes, reduced)
    ins = _inputs(w, x, extents, axes) if w.chance(0.3) else [(x, axes)]
    outs = [
        (accumulator(w, _shape(extents, kept), x.element), kept) for _ in range(w.choose(1, 1, 2))
    ]

    def body(inputs, inits):
        term = expression(w, inputs, x.element, x.rank) if w.chance(0.4) else inputs[0]
        return [w.scalar(f"{reducer(w, x.element)} {init}, {term} : {x.element}") for init in inits]

    return generic(w, x.rank, reduced, ins, outs, body), kept


def reduction(w, x):
    return _reduce(w, x, *_loops_over(w, x))[0]


def normalization(w, x):
    """A reduction whose result meets its input again, as in a softmax or a norm."""
    axes = list(range(x.rank))
    for _ in range(w.choose(1, 2)):
        ins = [(x, axes), _reduce(w, x, x.shape, axes)]
        outs = [(destination(w, x.shape, x.element), axes)]
        x = generic(w, x.rank, [], ins, outs, lambda xs, _, e=x.element: [expression(w, xs, e)])
    return x


def odd_map(w, x):
    """Maps that are not permutations: a flip, a stride, a sliding window or a diagonal."""
    if not x.rank or x.shape[-1].dynamic or (n := x.shape[-1].least) < 2:
        return elementwise(w, x)
    *outer, last = range(x.rank)
    ins, reduced = [(x, [*outer, last])], []
    match w.choose("flip", "stride", "window", "diagonal"):
        case "flip":
            ins, shape = [(x, [*outer, f"{n - 1} - d{last}"])], x.shape
        case "stride":
            ins, shape = [(x, [*outer, f"d{last} * 2"])], [*x.shape[:-1], x.shape[-1] // 2]
        case "window":
            taps, reduced = w.tensor_of([ONE * 2], x.element), [x.rank]
            ins = [(x, [*outer, f"d{last} + d{x.rank}"]), (taps, reduced)]
            shape = [*x.shape[:-1], x.shape[-1] + -1]
        case "diagonal":
            shape = [*x.shape, x.shape[-1]]
    outs = [(accumulator(w, shape, x.element), [*outer, last, last][: len(shape)])]

    def body(inputs, inits):
        return [expression(w, inputs + inits * len(reduced), x.element)]

    return generic(w, x.rank + len(reduced), reduced, ins, outs, body)


def named(w, x):
    """Ops that say the same in other words."""
    other = w.tensor_of(x.shape, x.element)
    kind = w.choose("binary", "unary", "map", "arith", "reduce", "fill", "splat", "constant")
    if kind == "arith":
        return w.emit(f"{binary_op(w, x.element)} {x}, {other} : RESULT", x.shape, x.element)
    if kind == "fill":
        return fill(w, x.shape, x.element, w.number(x.element))
    if kind == "reduce" and x.rank:
        return _named_reduce(w, x)
    if kind in ("splat", "constant"):
        return _splat(w, x, as_constant=kind == "constant")
    outs = f"outs({typed([destination(w, x.shape, x.element)])})"
    if kind == "map":
        text = f"linalg.map {{ {binary_op(w, x.element)} }} ins({typed([x, other])}) {outs}"
    elif kind == "unary":
        name = w.choose("copy", "tanh", "negf", "square") if x.is_float else "copy"
        text = f"linalg.{name} ins({typed([x])}) {outs} -> RESULT"
    else:
        name = w.choose("sub", "add", "mul", "max")
        text = f"linalg.{name} ins({typed([x, other])}) {outs} -> RESULT"
    return w.emit(text, x.shape, x.element)


def _named_reduce(w, x):
    reduced = w.some(range(x.rank)) or [0]
    shape = [extent for axis, extent in enumerate(x.shape) if axis not in reduced]
    operands = f"ins({typed([x])}) outs({typed([accumulator(w, shape, x.element)])})"
    text = f"linalg.reduce {{ {reducer(w, x.element)} }} {operands} dimensions = {reduced}"
    return w.emit(text, shape, x.element)


def _splat(w, x, as_constant):
    number, sizes = w.number(x.element), w.dynamic_sizes(x.shape)
    if as_constant and not sizes:
        return w.emit(f"arith.constant dense<{number}> : RESULT", x.shape, x.element)
    text = f"tensor.splat {w.constant(number, x.element)}{f'[{sizes}]' * bool(sizes)} : RESULT"
    return w.emit(text, x.shape, x.element)
