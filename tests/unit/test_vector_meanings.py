"""Runs random `vector` ops here and as upstream's compiled code. Both must print the same bits."""

import random
from math import prod
from pathlib import Path

import numpy as np
import pytest
from commands import MLIR_OPT, run
from random_programs.upstream import MLIR_RUNNER
from random_programs.writer import commas

pytestmark = pytest.mark.skipif(not (MLIR_OPT and MLIR_RUNNER), reason="needs mlir-runner-22")

INTEGER_KINDS = ["add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor"]
FLOAT_KINDS = ["add", "add", "add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf"]

LOWER_SCANS = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
    transform.apply_patterns to %module { transform.apply_patterns.vector.lower_scan }
      : !transform.any_op
    transform.yield
  }
}"""
TO_LLVM = [
    *("--lower-vector-mask", "--one-shot-bufferize=bufferize-function-boundaries"),
    *("--lower-vector-multi-reduction", "--convert-vector-to-scf=full-unroll"),
    *("--expand-strided-metadata", "--lower-affine", "--convert-scf-to-cf"),
    *("--convert-vector-to-llvm", "--convert-to-llvm", "--reconcile-unrealized-casts"),
]


def shaped(shape, element, container="vector"):
    return f"{container}<{''.join(f'{extent}x' for extent in shape)}{element}>"


def or_scalar(shape, element):
    return shaped(shape, element) if shape else element


def affine_map(dims, results):
    spelt = commas("0" if dim is None else f"d{dim}" for dim in results)
    return f"affine_map<({commas(f'd{dim}' for dim in range(dims))}) -> ({spelt})>"


class Case(random.Random):
    """Writes one function. Its inputs are arguments, so that upstream cannot fold its ops."""

    def __init__(self, seed):
        super().__init__(seed)
        self.inputs, self.lines = [], []
        self.element = self.choice(["f32", "f32", "f64", "i32", "i8"])

    def shape(self, least, most):
        return [self.randint(1, 4) for _ in range(self.randint(least, most))]

    def kind(self):
        return self.choice(FLOAT_KINDS if self.element[0] == "f" else INTEGER_KINDS)

    def given(self, literal, type):
        self.inputs.append((literal, type))
        return f"%a{len(self.inputs) - 1}"

    def number(self, element):
        if element[0] == "f":
            return f"{self.gauss(0, 1) * 10 ** self.randint(-2, 2):.7e}"
        return str(int(self.random() < 0.6) if element == "i1" else self.randint(-128, 127))

    def scalar(self):
        return self.given(self.number(self.element), self.element)

    def indices(self, numbers):
        return commas(self.given(number, "index") for number in numbers)

    def vector(self, shape, element=None, numbers=None):
        element = element or self.element
        numbers = numbers or [self.number(element) for _ in range(prod(shape))]
        literal = str(np.reshape(numbers, shape).tolist()).replace("'", "")
        return self.given(f"dense<{literal}>", shaped(shape, element))

    def value(self, shape):
        return self.vector(shape) if shape else self.scalar()

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def maybe_masked(self, text, mask_shape, type):
        if not mask_shape or self.random() < 0.6:
            return text
        mask, arrow = self.vector(mask_shape, "i1"), f"-> {type}" if type else ""
        return f"vector.mask {mask} {{ {text} }} : {shaped(mask_shape, 'i1')} {arrow}"

    def show(self, text, type):
        """Prints a float by its bits."""
        name, bits = text if text[0] == "%" else self.emit(text), type.replace("f", "i")
        if bits != type:
            name = self.emit(f"arith.bitcast {name} : {type} to {bits}")
        self.lines.append(f"vector.print {name} : {bits}")

    def whole(self, shape):
        return f"[{self.indices([0] * len(shape))}]", f"{{in_bounds = {['true'] * len(shape)}}}"

    def buffer(self, shape, container):
        type, (start, fits) = shaped(shape, self.element, container), self.whole(shape)
        name = self.emit(
            f"{'tensor.empty' if container == 'tensor' else 'memref.alloc'}() : {type}"
        )
        types = f"{shaped(shape, self.element)}, {type}"
        fill = f"vector.transfer_write {self.vector(shape)}, {name}{start} {fits} : {types}"
        return self.write(fill.replace("'", ""), name, type), type

    def write(self, text, buffer, type):
        """Returns the buffer that has the new elements."""
        if type.startswith("tensor"):
            return self.emit(text)
        self.lines.append(text)
        return buffer

    def show_buffer(self, name, shape, type):
        vector, (start, fits) = shaped(shape, self.element), self.whole(shape)
        read = f"vector.transfer_read {name}{start}, {self.scalar()} {fits} : {type}, {vector}"
        self.show(read.replace("'", ""), vector)

    def function(self, name):
        parameters = commas(f"%a{i}: {type}" for i, (_, type) in enumerate(self.inputs))
        body = "\n  ".join(self.lines)
        return f"func.func @{name}({parameters}) {{\n  {body}\n  return\n}}\n"

    def call(self, name):
        names = [f"%{name}_{i}" for i in range(len(self.inputs))]
        pairs = zip(names, self.inputs, strict=True)
        lines = [f"{one} = arith.constant {literal} : {type}" for one, (literal, type) in pairs]
        types = commas(type for _, type in self.inputs)
        return "\n".join([*lines, f"func.call @{name}({commas(names)}) : ({types}) -> ()\n"])


def reductions(c):
    size, kind = [c.randint(1, 9)], c.kind()
    operands = commas([c.vector(size), *[c.scalar()] * c.randint(0, 1)])
    text = f"vector.reduction <{kind}>, {operands} : {shaped(size, c.element)} into {c.element}"
    # Upstream's masked `maximumf` and `minimumf` start from a value that is not neutral.
    is_sound = size != [1] and kind not in ("maximumf", "minimumf")
    c.show(c.maybe_masked(text, size, c.element) if is_sound else text, c.element)

    shape = c.shape(1, 3)
    axes = sorted(c.sample(range(len(shape)), c.randint(1, len(shape))))
    kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
    result = or_scalar(kept, c.element)
    text = f"vector.multi_reduction <{c.kind()}>, {c.vector(shape)}, {c.value(kept)} {axes}"
    text = f"{text} : {shaped(shape, c.element)} to {result}"
    c.show(c.maybe_masked(text, shape, result), result)


def scans(c):
    shape = c.shape(1, 3)
    axis = c.randrange(len(shape))
    rest = shape[:axis] + shape[axis + 1 :]
    attrs = f"{{inclusive = {c.choice(['true', 'false'])}, reduction_dim = {axis}}}"
    types = shaped(shape, c.element), shaped(rest, c.element)
    operands = f"{c.vector(shape)}, {c.vector(rest)}"
    c.lines.append(f"%all, %last = vector.scan <{c.kind()}>, {operands} {attrs} : {commas(types)}")
    c.show("%all", types[0])
    c.show("%last", types[1])


def contractions(c):
    roles = ["summed", *c.choices(["summed", "batch", "lhs", "lhs", "rhs"], k=c.randint(0, 3))]
    c.shuffle(roles)
    space = [c.randint(2, 4) for _ in roles]
    loops = [
        [loop for loop in c.sample(range(len(roles)), len(roles)) if roles[loop] != absent]
        for absent in ("rhs", "lhs", "summed")
    ]
    shapes = [[space[loop] for loop in each] for each in loops]
    lhs, rhs, result = (or_scalar(shape, c.element) for shape in shapes)
    maps = commas(affine_map(len(roles), each) for each in loops)
    iterators = commas('"reduction"' if role == "summed" else '"parallel"' for role in roles)
    text = f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
    text += f" {commas(map(c.value, shapes))} : {lhs}, {rhs} into {result}"
    c.show(c.maybe_masked(text, space, result), result)


def outer_products(c):
    rows, columns = c.shape(1, 1), c.shape(0, 1)
    types = f"{shaped(rows, c.element)}, {or_scalar(columns, c.element)}"
    text, result = f"vector.outerproduct {c.vector(rows)}, {c.value(columns)}", rows + columns
    c.show(f"{text} : {types}", type := shaped(result, c.element))
    kind = "add" if c.element[0] != "f" else c.choice(["mul", "minnumf", "maximumf"])
    text = f"{text}, {c.vector(result)} {{kind = #vector.kind<{kind}>}} : {types}"
    c.show(c.maybe_masked(text, result, type), type)


def parts(c):
    shape = c.shape(1, 3)
    whole, x = shaped(shape, c.element), c.vector(shape)
    position = [c.randrange(extent) for extent in shape[: c.randint(1, len(shape))]]
    rest = shape[len(position) :]
    if not rest and c.random() < 0.5:  # Upstream lowers only a last index that is dynamic.
        position[-1] = c.indices(position[-1:])
    at, part = f"[{commas(position)}]", or_scalar(rest, c.element)
    c.show(f"vector.extract {x}{at} : {part} from {whole}", part)
    c.show(f"vector.insert {c.value(rest)}, {x}{at} : {part} into {whole}", whole)

    sizes = [c.randint(1, extent) for extent in shape]
    offsets = [c.randint(0, extent - size) for extent, size in zip(shape, sizes, strict=True)]
    cut = c.randint(1, len(shape))
    attrs = f"{{offsets = {offsets[:cut]}, sizes = {sizes[:cut]}, strides = {[1] * cut}}}"
    part = shaped(sizes[:cut] + shape[cut:], c.element)
    c.show(f"vector.extract_strided_slice {x} {attrs} : {whole} to {part}", part)
    attrs, small = f"{{offsets = {offsets}, strides = {[1] * cut}}}", sizes[-cut:]
    types = f"{shaped(small, c.element)} into {whole}"
    c.show(f"vector.insert_strided_slice {c.vector(small)}, {x} {attrs} : {types}", whole)

    c.lines.append(f"%each:{prod(shape)} = vector.to_elements {x} : {whole}")
    backwards = commas(f"%each#{i}" for i in reversed(range(prod(shape))))
    c.show(f"vector.from_elements {backwards} : {whole}", whole)


def layouts(c):
    shape = c.shape(0, 3)
    source, x, y = shaped(shape, c.element), c.vector(shape), c.vector(shape)

    def show(text, shape, arrow="to", element=c.element):
        c.show(f"vector.{text} : {source} {arrow} {shaped(shape, element)}", shaped(shape, element))

    order = c.sample(range(len(shape)), len(shape))
    show(f"transpose {x}, {order}", [shape[axis] for axis in order])
    show(f"broadcast {x}", c.shape(0, 1) + [3 if extent == 1 else extent for extent in shape])
    show(f"shape_cast {x}", [*reversed(shape), 1])
    *leading, last = shape or [1]
    show(f"interleave {x}, {y}", [*leading, 2 * last], "->")
    if shape:
        show(f"bitcast {x}", [*leading, last * int(c.element[1:]) // 8], element="i8")
    mask = [c.randrange(2 * (shape or [1])[0]) for _ in range(c.randint(1, 5))]
    result = shaped([len(mask), *shape[1:]], c.element)
    c.show(f"vector.shuffle {x}, {y} {mask} : {source}, {source}", result)
    half, full = shaped([*leading, last], c.element), [*leading, 2 * last]
    types = f"{shaped(full, c.element)} -> {half}"
    c.lines.append(f"%even, %odd = vector.deinterleave {c.vector(full)} : {types}")
    c.show("%even", half)
    c.show("%odd", half)
    c.show(f"vector.bitcast {c.vector([16], 'i1')} : vector<16xi1> to vector<4xi4>", "vector<4xi4>")


def masks(c):
    shape = c.shape(0, 3)
    type, sizes = shaped(shape, "i1"), [c.randint(-1, 5) for _ in shape or [1]]
    c.show(f"vector.create_mask {c.indices(sizes)} : {type}", type)
    c.show(f"vector.constant_mask {[c.randint(1, n) for n in shape or [1]]} : {type}", type)
    c.show(f"vector.step : {shaped(row := c.shape(1, 1), 'index')}", shaped(row, "index"))


def transfers(c):
    shape = [extent + 1 for extent in c.shape(1, 3)]
    base, type = c.buffer(shape, c.choice(["tensor", "memref"]))
    for is_read in (True, False):
        along = c.sample(range(len(shape)), c.randint(0, len(shape)))
        if is_read and along and c.random() < 0.3:
            along.insert(c.randint(0, len(along)), None)
        block, starts = [c.randint(2, 4) for _ in along], list(map(c.randrange, shape))
        pairs = list(zip(along, block, strict=True))
        fits = [axis is None or starts[axis] + size <= shape[axis] for axis, size in pairs]
        attrs = f"permutation_map = {affine_map(len(shape), along)}, in_bounds = {fits}".lower()
        mask_shape = [size for _, size in sorted(pair for pair in pairs if pair[0] is not None)]
        if len(along) > 1 and min({*along} - {None}) < len(shape) - len(mask_shape):
            mask_shape = []  # Upstream cannot lower the mask of a block that skips an axis.
        mask = f", {c.vector(mask_shape, 'i1')}" if mask_shape and c.random() < 0.4 else ""
        at, vector = f"{base}[{c.indices(starts)}]", shaped(block, c.element)
        if is_read:
            text = f"vector.transfer_read {at}, {c.scalar()}{mask} {{{attrs}}} : {type}, {vector}"
            c.show(text if mask else c.maybe_masked(text, mask_shape, vector), vector)
        else:
            text = f"vector.transfer_write {c.vector(block)}, {at}{mask} {{{attrs}}} : "
            text += f"{vector}, {type}"
            result = type if type.startswith("tensor") else ""
            text = text if mask else c.maybe_masked(text, mask_shape, result)
            c.show_buffer(c.write(text, base, type), shape, type)


def accesses(c):
    shape, size = [3, 6], [c.randint(1, 4)]
    base, type = c.buffer(shape, "memref")
    vector, mask = shaped(size, c.element), shaped(size, "i1")

    def at():
        return f"{base}[{c.indices([c.randrange(3), c.randrange(3)])}]"

    def masked():
        return f"{c.vector(size, 'i1')}, {c.vector(size)} : {type}"

    def scattered():
        offsets = c.vector(size, "i32", c.sample(range(-7, 11), size[0]))
        return f"{base}[{c.indices([1, 1])}][{offsets}], {masked()}, {shaped(size, 'i32')}"

    c.show(f"vector.load {at()} : {type}, {vector}", vector)
    for load in ("maskedload", "expandload"):
        c.show(f"vector.{load} {at()}, {masked()}, {mask}, {vector} into {vector}", vector)
    c.show(f"vector.gather {scattered()}, {mask}, {vector} into {vector}", vector)
    c.lines.append(f"vector.store {c.vector(size)}, {at()} : {type}, {vector}")
    for store in ("maskedstore", "compressstore"):
        c.lines.append(f"vector.{store} {at()}, {masked()}, {mask}, {vector}")
    c.lines.append(f"vector.scatter {scattered()}, {mask}, {vector}")
    c.show_buffer(base, shape, type)


def compiled_output(text, scratch):
    (script := scratch / "scans.mlir").write_text(LOWER_SCANS)
    scans = f"--transform-preload-library=transform-library-paths={script.name}"
    first = [scans, "--transform-interpreter"] if "vector.scan" in text else []
    lowered = run(MLIR_OPT, *first, *TO_LLVM, input=text).stdout
    library = next(Path(MLIR_RUNNER).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"))
    flags = ["--entry-point-result=void", f"--shared-libs={library}"]
    return run(MLIR_RUNNER, *flags, input=lowered).stdout


WRITERS = (
    reductions,
    scans,
    contractions,
    outer_products,
    parts,
    layouts,
    masks,
    transfers,
    accesses,
)


@pytest.mark.parametrize("writer", WRITERS)
def test_ops_agree_with_compiled_code(writer, request, scratch):
    count, seed = map(request.config.getoption, ("programs", "programs_seed"))
    cases = {f"f{number}": Case(f"{seed} {number}") for number in range(count)}
    for case in cases.values():
        writer(case)
        case.lines.append('vector.print str "="')
    functions = [case.function(name) for name, case in cases.items()]
    calls = "".join(case.call(name) for name, case in cases.items())
    text = f"{''.join(functions)}func.func @main() {{\n{calls}return\n}}"
    ours, theirs = run("pyir-run", input=text).stdout, compiled_output(text, scratch)
    assert ours.count("=") == count
    for function, own, other in zip(functions, ours.split("="), theirs.split("="), strict=False):
        assert own == other, function
    assert ours == theirs
