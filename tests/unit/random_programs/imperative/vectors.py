"""Vectors: to and from memory, under masks, and rearranged."""

from math import prod

from random_programs.imperative.writer import Value, shape_of
from random_programs.kernels import affine_map
from random_programs.writer import commas, tensor_type, typed, types


def _type(w, shape, element=None):
    element = element or w.element
    return f"vector<{''.join(f'{n}x' for n in shape)}{element}>" if shape else element


def _emit(w, text, shape):
    """`RESULT` stands for its type."""
    value = w.emit(text.replace("RESULT", _type(w, shape)), _type(w, shape))
    w.observe(value)
    return value


def _vector(w, rank=None):
    """A vector and its shape."""
    ranks = [rank] if rank else [1, 2]
    fitting = [x for x in w.scope.values if len(shape_of(x.type)) in ranks]
    shape = [w.choose(4, 2, 3) for _ in range(w.choose(*ranks))]
    x = w.recent(fitting) if fitting else w.value(_type(w, shape))
    return x, shape_of(x.type)


def _mask(w, shape):
    type = _type(w, shape, "i1")
    if w.chance(0.15):
        return w.constant(f"dense<{w.choose('true', 'true', 'false')}>", type)
    if w.chance(0.15):
        rows = _mask(w, [2, *shape])
        row = f"{rows}[{w.between(0, 1)}]"
        return w.scalar(f"vector.extract {row} : {type} from {_type(w, [2, *shape], 'i1')}")
    if len(shape) == 1 and w.chance(0.15):
        indices = _type(w, shape, "index")
        steps = w.scalar(f"vector.step : {indices}")
        limit = w.constant(f"dense<{w.between(0, 4)}>", indices)
        predicate = w.choose("ult", "sle", "ugt", "sge", "eq", "ne")
        return w.scalar(f"arith.cmpi {predicate}, {steps}, {limit} : {indices}")
    if w.chance(0.5):  # A bound may lie past the end.
        return w.scalar(f"vector.create_mask {commas([w.index_below(6) for _ in shape])} : {type}")
    if w.chance(0.4):
        return w.scalar(f"vector.constant_mask {[w.between(1, n) for n in shape]} : {type}")
    a, b = w.value(_type(w, shape)), w.value(_type(w, shape))
    compare = "cmpi sle" if w.element == "i32" else "cmpf ole"
    return w.scalar(f"arith.{compare}, {a}, {b} : {a.type}")


# ---- Memory


def transfer(w):
    """It may run past the end, transpose, or have a mask."""
    writes = w.chance(0.45)
    if not (x := w.buffer(lambda x: x.rank and (x.writable or not writes))):
        return
    axes = w.shuffled(range(x.rank))[: w.between(1, 2)]
    shape, at = [w.choose(4, 2, 3) for _ in axes], [w.index_below(n) for n in x.shape]
    fits = [at[axis].most + n <= x.shape[axis] for axis, n in zip(axes, shape, strict=True)]
    in_bounds = commas("true" if fit and w.chance(0.7) else "false" for fit in fits)
    attributes = f"{{in_bounds = [{in_bounds}], permutation_map = {affine_map(x.rank, axes)}}}"
    mask_shape = [n for _, n in sorted(zip(axes, shape, strict=True))]
    mask = f", {_mask(w, mask_shape)}" if w.chance(0.35) else ""
    place, type = f"{x}[{commas(at)}]", _type(w, shape)
    if writes:
        operands = f"{w.value(type)}, {place}{mask}"
        w.lines.append(f"vector.transfer_write {operands} {attributes} : {type}, {x.type}")
    else:
        operands = f"{place}, {w.value()}{mask}"
        _emit(w, f"vector.transfer_read {operands} {attributes} : {x.type}, RESULT", shape)


def access(w):
    """Of consecutive elements, all within the buffer."""
    if not (x := w.buffer(lambda x: x.rank and x.strides_and_offset[0][-1] == 1)):
        return
    lanes = min(w.choose(4, 2, 3), x.shape[-1])
    at = [*map(w.index_below, x.shape[:-1]), w.index_below(x.shape[-1] - lanes + 1)]
    place, value = f"{x}[{commas(at)}]", w.value(_type(w, [lanes]))
    writes = x.writable and w.chance(0.5)
    if w.chance(0.4):
        if writes:
            w.lines.append(f"vector.store {value}, {place} : {types([x, value])}")
        else:
            _emit(w, f"vector.load {place} : {x.type}, RESULT", [lanes])
        return
    operands = f"{place}, {_mask(w, [lanes])}, {value} : {x.type}, {_type(w, [lanes], 'i1')}"
    if writes:
        op = w.choose("maskedstore", "compressstore")
        w.lines.append(f"vector.{op} {operands}, {value.type}")
    else:
        op = w.choose("maskedload", "expandload")
        _emit(w, f"vector.{op} {operands}, RESULT into RESULT", [lanes])


def gather(w):
    """Or a scatter, whose lanes go to different places."""
    if not (x := w.buffer(lambda x: x.rank == 1 and not x.layout)):
        return
    offsets = w.choose(w.shuffled, list)(range(x.shape[0]))[:4]
    shape = [len(offsets)]
    lanes, value = w.constant(f"dense<{offsets}>", _type(w, shape, "i32")), w.value(_type(w, shape))
    operands = f"{x}[{w.fixed(0)}] [{lanes}], {_mask(w, shape)}, {value}"
    signature = commas([x.type, _type(w, shape, "i32"), _type(w, shape, "i1"), value.type])
    if x.writable and w.chance(0.5):
        w.lines.append(f"vector.scatter {operands} : {signature}")
    else:
        _emit(w, f"vector.gather {operands} : {signature} into RESULT", shape)


def tensor_transfer(w):
    """Writes and reads blocks of a tensor, which may be the same, overlap, or run past its end."""
    type = tensor_type([4, 4], w.element)
    tensor, shape = w.scalar(f"tensor.splat {w.value()} : {type}"), w.choose([4], [2], [2, 4])
    places = [commas([w.index_below(4), w.index_below(2)]) for _ in range(2)]
    for _ in range(w.between(1, 3)):
        value, at = w.value(_type(w, shape)), w.choose(*places)
        mask = f", {_mask(w, shape)}" if w.chance(0.2) else ""
        operands = f"{value}, {tensor}[{at}]{mask}"
        tensor = w.scalar(f"vector.transfer_write {operands} : {value.type}, {type}")
        operands = f"{tensor}[{w.choose(*places)}], {w.value()}"
        _emit(w, f"vector.transfer_read {operands} : {type}, RESULT", shape)


# ---- Values


def elementwise(w):
    x, shape = _vector(w)
    result = w.combine(x, w.value(x.type))
    if w.chance(0.4):
        mask_type = _type(w, shape, "i1")
        _emit(w, f"arith.select {_mask(w, shape)}, {result}, {x} : {mask_type}, RESULT", shape)


def build(w):
    shape = w.choose((4,), (2,), (2, 2), (2, 4))
    if w.chance(0.4):
        elements = commas([w.value() for _ in range(prod(shape))])
        _emit(w, f"vector.from_elements {elements} : RESULT", shape)
    else:
        source = w.value(_type(w, w.choose((), shape[1:], (*shape[:-1], 1))))
        _emit(w, f"vector.broadcast {typed([source])} to RESULT", shape)


def every_element(w):
    """`observe` looks at just one element of a vector."""
    x, shape = _vector(w)
    elements = [Value(w.fresh(), w.element) for _ in range(prod(shape))]
    w.lines.append(f"{commas(elements)} = vector.to_elements {typed([x])}")
    for one in elements:
        w.observe(one)


def shuffle(w):
    a, (rows, *rest) = _vector(w)
    b = w.value(a.type)
    if not rest and rows <= 4 and w.chance(0.2):
        _emit(w, f"vector.interleave {a}, {b} : {a.type} -> RESULT", [2 * rows])
        return
    picks = [w.between(0, 2 * rows - 1) for _ in range(w.choose(4, 2, rows))]
    picks = w.choose(picks, picks, list(range(rows)), list(range(rows, 2 * rows)))
    _emit(w, f"vector.shuffle {a}, {b} {picks} : {types([a, b])}", [len(picks), *rest])


def reshape(w):
    x, shape = _vector(w)
    size = prod(shape)
    if len(shape) == 2 and w.chance(0.5):
        _emit(w, f"vector.transpose {x}, [1, 0] : {x.type} to RESULT", shape[::-1])
    else:
        rows = w.choose(*(n for n in (2, 3, 1) if size % n == 0))
        new_shape = w.choose([size], [rows, size // rows])
        _emit(w, f"vector.shape_cast {x} : {x.type} to RESULT", new_shape)


def element(w):
    """Inserts or extracts an element or a row. Only the last axis may have an unknown position."""
    x, shape = _vector(w)
    at = [w.between(0, n - 1) for n in shape[: w.between(1, 2)]]
    rest = shape[len(at) :]
    if not rest and w.chance(0.4):
        at[-1] = w.index_below(shape[-1])
    if w.chance(0.5):
        _emit(w, f"vector.extract {x}[{commas(at)}] : RESULT from {x.type}", rest)
    else:
        part = w.value(_type(w, rest))
        _emit(w, f"vector.insert {part}, {x}[{commas(at)}] : {part.type} into RESULT", shape)


def strided_slice(w):
    x, shape = _vector(w)
    sizes = [w.between(1, n) for n in shape]
    offsets = [w.between(0, n - size) for n, size in zip(shape, sizes, strict=True)]
    where = f"offsets = {offsets}, strides = {[1] * len(shape)}"
    if w.chance(0.5):
        text = f"vector.extract_strided_slice {x} {{{where}, sizes = {sizes}}}"
        _emit(w, f"{text} : {x.type} to RESULT", sizes)
    else:
        part = w.value(_type(w, sizes))
        text = f"vector.insert_strided_slice {part}, {x} {{{where}}}"
        _emit(w, f"{text} : {part.type} into RESULT", shape)


def reduction(w):
    """Floats are not summed, since the order of the sum is the compiler's choice."""
    x, shape = _vector(w)
    if w.chance(0.3):  # An axis of extent 1 has nothing to combine.
        shape = w.shuffled([*shape[1:], 1])
        x = w.value(_type(w, shape))
    kind = w.choose("add", "mul", "minsi", "maxui", "xor") if w.element == "i32" else "maximumf"
    if len(shape) == 2:
        axis = w.between(0, 1)
        start = w.value(_type(w, [shape[1 - axis]]))
        text = f"vector.multi_reduction <{kind}>, {x}, {start} [{axis}] : {x.type} to RESULT"
        _emit(w, text, [shape[1 - axis]])
        return
    text = f"vector.reduction <{kind}>, {x}, {w.value()} : {x.type} into RESULT"
    if w.element == "i32" and w.chance(0.4):
        text = f"vector.mask {_mask(w, shape)} {{ {text} }} : {_type(w, shape, 'i1')} -> RESULT"
    _emit(w, text, ())


def contraction(w):
    """A dot product of integers that starts from zero, and a later sum."""
    if w.element != "i32":
        return
    a, _ = _vector(w, 1)
    maps = commas([affine_map(1, [0]), affine_map(1, [0]), affine_map(1, [])])
    traits = f'{{indexing_maps = [{maps}], iterator_types = ["reduction"]}}'
    operands = f"{a}, {w.value(a.type)}, {w.constant(0, 'i32')}"
    product = w.scalar(f"vector.contract {traits} {operands} : {types([a, a])} into i32")
    _emit(w, f"arith.addi {product}, {w.value()} : RESULT", ())


def outer_product(w):
    (a, (rows,)), (b, (columns,)) = _vector(w, 1), _vector(w, 1)
    if rows * columns <= 16:
        _emit(w, f"vector.outerproduct {typed([a, b])}", [rows, columns])
