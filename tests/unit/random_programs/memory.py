"""Buffers that others can see: arguments that a callee overwrites, and memrefs read as tensors."""

from random_programs import graphs, kernels, layouts
from random_programs.bodies import expression
from random_programs.writer import RUNS, Argument, Extent, braces, commas, types


def _copy(w, x):
    """A copy or an identity, which a pass will want to drop."""
    if w.has_nn and w.chance(0.5):
        return graphs.op(w, "neg", graphs.op(w, "neg", x))
    axes = range(x.rank)
    outs = [(kernels.empty(w, x.shape, x.element), axes)]
    return kernels.generic(w, x.rank, [], [(x, axes)], outs, lambda values, _: values)


def _accumulate(x, into):
    """The text of an op that adds to its `outs`, and so has to overwrite that very tensor."""
    identity, add = kernels.affine_map(x.rank, range(x.rank)), "addf" if x.is_float else "addi"
    parallel = commas(['"parallel"'] * x.rank)
    body = [f"%sum = arith.{add} %p, %q : {x.element}", f"linalg.yield %sum : {x.element}"]
    return (
        f"linalg.generic {{indexing_maps = [{identity}, {identity}],"
        f" iterator_types = [{parallel}]}}"
        f" ins({x} : {x.type}) outs({into} : {x.type})"
        f" {braces(body, f'^bb0(%p: {x.element}, %q: {x.element}):')} -> {x.type}"
    )


def _call(w, like, lines, *args):
    """Writes a function of `%a` and `%b` that gives `%r`, and a call of it."""
    name = f"@callee{len(w.functions)}"
    parameters = commas(f"%{letter}: {x.type}" for letter, x in zip("ab", args, strict=False))
    body = braces([*lines, f"return %r : {like.type}"])
    w.functions.append(f"func.func private {name}({parameters}) -> {like.type} {body}")
    text = f"func.call {name}({commas(args)}) : ({types(args)}) -> RESULT"
    return w.emit(text, like.shape, like.element)


def overwritten_copy(w, x):
    """A copy shields a tensor, often an argument, from a write here or in a callee."""
    copy = _copy(w, w.argument(x.shape, x.element) if w.chance(0.6) else x)
    w.visible.remove(copy)
    if w.chance(0.3):  # `inplace` may write the second copy over the first.
        copy = _copy(w, copy)
        w.visible.remove(copy)
    if w.chance(0.5):
        return w.emit(_accumulate(x, copy), x.shape, x.element)
    return _call(w, x, [f"%r = {_accumulate(x._replace(name='%a'), '%b')}"], x, copy)


def captured(w, x, source=None):
    """A kernel whose body reads one element of a tensor that is not among its operands."""
    source = source or w.choose(*w.visible)
    if source.element != x.element or not all(extent.least for extent in source.shape):
        return x
    indices, axes = [w.constant(0, "index")] * source.rank, range(x.rank)

    def body(values, _):
        element = w.scalar(f"tensor.extract {source}[{commas(indices)}] : {source.type}")
        return [expression(w, [*values, element], x.element)]

    outs = [(kernels.destination(w, x.shape, x.element), axes)]
    return kernels.generic(w, x.rank, [], [(x, axes)], outs, body)


def read_then_store(w, x):
    """Reads a memref as a tensor, stores to it, and then uses what was read."""
    if w.depth:
        return x
    shape = [Extent.of(w.choose(2, 3)) for _ in range(w.between(1, 2))]
    tensor = x._replace(name=w.fresh(), shape=tuple(shape))
    memory, type = w.fresh("arg"), tensor.type.replace("tensor", "memref")
    w.arguments.append(Argument(f"{memory}: {type}", (type,) * RUNS))
    view = f'"bufferization.to_tensor"({memory}) <{{restrict}}> : ({type}) -> {tensor.type}'
    if w.chance(0.7):
        w.lines.append(f"{tensor} = {view}")
    else:  # It is still a view if a function returns it.
        name, signature = f"@view{len(w.functions)}", f"({memory}: {type}) -> {tensor.type}"
        body = braces([f"%r = {view}", f"return %r : {tensor.type}"])
        w.functions.append(f"func.func private {name}{signature} {body}")
        w.lines.append(f"{tensor} = func.call {name}({memory}) : ({type}) -> {tensor.type}")
    before = set(w.remembered)
    reader = w.choose(kernels.elementwise, layouts.transpose, _copy, None)
    read = reader(w, tensor) if reader else captured(w, w.tensor_of(shape, x.element), tensor)
    w.remembered = {text: made for text, made in w.remembered.items() if text in before}

    stored = [w.constant(w.number(x.element), x.element), memory]
    stored += [w.constant(0, "index")] * len(shape)
    signature = commas([x.element, type, *["index"] * len(shape)])
    if w.chance(0.5):
        w.lines.append(f'"memref.store"({commas(stored)}) : ({signature}) -> ()')
    else:
        name, names = f"@store{len(w.functions)}", [f"%a{i}" for i in range(len(stored))]
        pairs = commas(f"{a}: {b}" for a, b in zip(names, signature.split(", "), strict=True))
        body = braces([f'"memref.store"({commas(names)}) : ({signature}) -> ()', "return"])
        w.functions.append(f"func.func private {name}({pairs}) {body}")
        w.lines.append(f"func.call {name}({commas(stored)}) : ({signature}) -> ()")
    return kernels.elementwise(w, read)
