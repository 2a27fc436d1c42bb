"""`channels-last` and `im2col` keep the results of random networks and of single layers."""

from math import prod
from random import Random

import numpy as np
import pytest
from random_programs import checks

import pyir_opt
from pyir_opt.runtime import Interpreter


class Network:
    """Writes NCHW layers at random. Small whole numbers make every sum exact.

    Each axis in `dynamic` is a `?` in every image's type.
    """

    def __init__(self, random, rank, dynamic):
        self.random, self.rank, self.dynamic = random, rank, dynamic
        self.lines, self.arguments, self.shapes, self.types = [], {}, {}, {}

    def type(self, shape, image=True):
        sizes = ["?" if image and axis in self.dynamic else n for axis, n in enumerate(shape)]
        return "tensor<" + "".join(f"{size}x" for size in sizes) + "f32>"

    def define(self, shape, type):
        name = f"%v{len(self.shapes)}"
        self.shapes[name], self.types[name] = list(shape), type
        return name

    def op(self, shape, text, type=None):
        name = self.define(shape, type or self.type(shape))
        self.lines.append(f"{name} = {text} {self.types[name]}")
        return name

    def numbers(self, shape):
        return np.float32(self.random.choices([-1, 0, 1], k=prod(shape))).reshape(shape)

    def argument(self, shape, image=True):
        name = self.define(shape, self.type(shape, image))
        self.arguments[name] = self.numbers(shape)
        return name

    def weight(self, shape):
        if self.random.randrange(2):
            return self.argument(shape, image=False)
        text = f"arith.constant dense<{self.numbers(shape).tolist()}> :"
        return self.op(shape, text, self.type(shape, image=False))

    def sizes(self, shape):
        return [f"%c{n}" if axis in self.dynamic else str(n) for axis, n in enumerate(shape)]

    def empty(self, shape):
        given = [size for size in self.sizes(shape) if size.startswith("%")]
        return self.op(shape, f"tensor.empty({', '.join(given)}) :")

    def typed(self, *names):
        return f"{', '.join(names)} : {', '.join(self.types[name] for name in names)}"

    def named(self, head, inputs, init):
        text = f"linalg.{head} ins({inputs}) outs({self.typed(init)}) ->"
        return self.op(self.shapes[init], text, self.types[init])

    def fill(self, shape):
        return self.named("fill", "%one : f32", self.empty(shape))

    def generic(self, inputs, init, indices, body, reductions=()):
        loops = ", ".join(f"d{loop}" for loop in range(self.rank))
        maps = ", ".join(f"affine_map<({loops}) -> ({index or loops})>" for index in indices)
        kinds = ['"reduction"' if i in reductions else '"parallel"' for i in range(self.rank)]
        args = ", ".join(f"%a{i}: f32" for i in range(len(indices)))
        text = (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{', '.join(kinds)}]}} "
            f"{f'ins({self.typed(*inputs)})' if inputs else ''} outs({self.typed(init)}) "
            f"{{\n^bb0({args}):\n{body}\nlinalg.yield %r : f32\n}} ->"
        )
        return self.op(self.shapes[init], text, self.types[init])

    def start(self, shape):
        match self.random.randrange(3):
            case 0:
                return self.fill(shape)
            case 1:
                return self.argument(shape)
        operands = (
            f"ins({self.typed(self.weight(shape[1:2]))}) outs({self.typed(self.empty(shape))})"
        )
        bias, axes = self.define(shape, self.type(shape)), [0, *range(2, self.rank)]
        self.lines.append(f"{bias} = linalg.broadcast {operands} dimensions = {axes}")
        return bias

    def window(self, x):
        """Returns a random window's sides, its numbers of places, and its attributes."""
        pointwise, axes = self.random.randrange(3) == 0, []
        for extent in self.shapes[x][2:]:
            dilation, stride = self.random.randint(1, 2), self.random.randint(1, 2)
            side = 1 if pointwise else self.random.randint(1, min(3, (extent - 1) // dilation + 1))
            places = (extent - (side - 1) * dilation - 1) // stride + 1
            axes.append((side, max(1, places - (self.random.randrange(5) == 0)), stride, dilation))
        sides, places, strides, dilations = map(list, zip(*axes, strict=True))
        type = f"tensor<{len(sides)}xi64>"
        attrs = f"{{strides = dense<{strides}> : {type}, dilations = dense<{dilations}> : {type}}}"
        return sides, places, attrs

    def reshape(self, x, kind, groups, shape, sizes):
        type = "tensor<" + "".join("?x" if "%" in n else f"{n}x" for n in sizes) + "f32>"
        given = f"output_shape [{', '.join(sizes)}]" if kind == "expand" else ""
        text = f"tensor.{kind}_shape {x} {groups} {given} : {self.types[x]} into"
        return self.op(shape, text, type)

    # The layers. Each takes an image, and returns one.

    def convolution(self, x):
        (batch, channels, *_), (sides, places, attrs) = self.shapes[x], self.window(x)
        axes, filters = "dhw"[-len(sides) :], self.random.randint(1, 4)
        head = f"conv_{len(sides)}d_nc{axes}_fc{axes} {attrs}"
        inputs = self.typed(x, self.weight([filters, channels, *sides]))
        return self.named(head, inputs, self.start([batch, filters, *places]))

    def depthwise(self, x):
        (batch, channels, *_), (sides, places, attrs) = self.shapes[x], self.window(x)
        axes = "dhw"[-len(sides) :]
        head = f"depthwise_conv_{len(sides)}d_nc{axes}_c{axes} {attrs}"
        inputs = self.typed(x, self.weight([channels, *sides]))
        return self.named(head, inputs, self.start([batch, channels, *places]))

    def grouped(self, x):
        (batch, channels, *_), (sides, places, attrs) = self.shapes[x], self.window(x)
        if self.rank != 4 or channels % 2:
            return x
        groups, shape = [[0], [1, 2], [3], [4]], [batch, 6, *places]

        def split(image):
            (n, c, *rest), sizes = self.shapes[image], self.sizes(self.shapes[image])
            sizes[1:2] = "2", str(c // 2)
            return self.reshape(image, "expand", groups, [n, 2, c // 2, *rest], sizes)

        form, filters = self.random.choice([("gfchw", [2, 3]), ("fgchw", [3, 2])])
        inputs = self.typed(split(x), self.weight([*filters, channels // 2, *sides]))
        y = self.named(f"conv_2d_ngchw_{form} {attrs}", inputs, split(self.start(shape)))
        return self.reshape(y, "collapse", groups, shape, self.sizes(shape))

    def pooling(self, x):
        if self.rank == 5:
            return x
        sides, places, attrs = self.window(x)
        head = f"pooling_nc{'hw'[-len(sides) :]}_{self.random.choice(['sum', 'max'])} {attrs}"
        inputs = self.typed(x, self.argument(sides, image=False))
        return self.named(head, inputs, self.fill([*self.shapes[x][:2], *places]))

    def pad(self, x):
        low, high = ([0, *self.random.choices([0, 1], k=self.rank - 1)] for _ in range(2))
        shape = list(map(sum, zip(self.shapes[x], low, high, strict=True)))
        args = ", ".join(f"%i{axis}: index" for axis in range(self.rank))
        border = f"{self.as_float(f'%i{self.random.randrange(self.rank)}')}\ntensor.yield %f : f32"
        text = f"tensor.pad {x} low{low} high{high} {{\n^bb0({args}):\n{border}\n}}"
        return self.op(shape, f"{text} : {self.types[x]} to")

    def as_float(self, index):
        return f"%n = arith.index_cast {index} : index to i32\n%f = arith.sitofp %n : i32 to f32"

    def box(self, offsets, shape, strides):
        return f"{offsets} [{', '.join(self.sizes(shape))}] {strides}"

    def insertion(self, x):
        offsets, strides = (self.random.choices([1, 2], k=self.rank) for _ in range(2))
        shape = [
            at + (n - 1) * by + 1
            for at, n, by in zip(offsets, self.shapes[x], strides, strict=True)
        ]
        box = self.box(offsets, self.shapes[x], strides)
        text = f"tensor.insert_slice {x} into {self.fill(shape)}{box} : {self.types[x]} into"
        return self.op(shape, text)

    def slice(self, x):
        offsets = [self.random.randrange(min(2, extent)) for extent in self.shapes[x]]
        shape = [extent - at for extent, at in zip(self.shapes[x], offsets, strict=True)]
        box = self.box(offsets, shape, [1] * self.rank)
        return self.op(shape, f"tensor.extract_slice {x}{box} : {self.types[x]} to")

    def like(self, x):
        """Any earlier image that fits, which makes a residual connection."""
        alike = self.shapes[x], self.types[x]
        return self.random.choice(
            [y for y in self.images if (self.shapes[y], self.types[y]) == alike]
        )

    def concat(self, x):
        y, axis, shape = self.like(x), self.random.randrange(self.rank), list(self.shapes[x])
        shape[axis] *= 2
        types = f"({self.types[x]}, {self.types[y]})"
        return self.op(shape, f"tensor.concat dim({axis}) {y}, {x} : {types} ->")

    def join(self, x):
        y = self.random.choice([self.like(x), self.argument(self.shapes[x])])
        init = self.random.choice([self.empty(self.shapes[x]), x])
        return self.named("sub", self.typed(y, x), init)

    def position(self, x):
        body = (
            f"%i = linalg.index {self.random.randrange(self.rank)} : index\n{self.as_float('%i')}"
        )
        return self.generic([], x, [""], f"{body}\n%r = arith.subf %a0, %f : f32")

    def centre(self, x):
        """Subtracts a reduction. One of its bodies depends on the order of the terms."""
        reduced = self.random.sample(range(self.rank), self.random.randint(1, self.rank - 1))
        shape = [1 if axis in reduced else n for axis, n in enumerate(self.shapes[x])]
        index = ", ".join("0" if axis in reduced else f"d{axis}" for axis in range(self.rank))
        step = self.random.choice(["maximumf", "subf"])
        body = f"%r = arith.{step} %a0, %a1 : f32"
        total = self.generic([x], self.fill(shape), ["", index], body, reduced)
        init, body = self.empty(self.shapes[x]), "%r = arith.subf %a0, %a1 : f32"
        return self.generic([x, total], init, ["", index, ""], body)

    def upsample(self, x):
        body = [f"%i{loop} = linalg.index {loop} : index" for loop in range(self.rank)]
        indices = ", ".join(f"%i{loop}" for loop in range(self.rank - 1))
        body.append(f"%half = arith.divui %i{self.rank - 1}, %c2 : index")
        body.append(f"%r = tensor.extract {x}[{indices}, %half] : {self.types[x]}")
        *outer, width = self.shapes[x]
        return self.generic([], self.empty([*outer, 2 * width]), [""], "\n".join(body))

    def transpose(self, x):
        if self.dynamic:
            return x
        order = self.random.sample(range(self.rank), self.rank)
        init = self.empty([self.shapes[x][axis] for axis in order])
        y = self.define(self.shapes[init], self.types[init])
        operands = f"ins({self.typed(x)}) outs({self.typed(init)})"
        self.lines.append(f"{y} = linalg.transpose {operands} permutation = {order}")
        return y

    def regroup(self, x):
        """Merges two axes, and splits them again the other way round."""
        if self.dynamic:
            return x
        at, shape = self.random.randrange(self.rank - 1), self.shapes[x]
        groups = [[axis] for axis in range(self.rank)]
        groups[at : at + 2] = [[at, at + 1]]
        merged = [prod(shape[axis] for axis in group) for group in groups]
        y = self.reshape(x, "collapse", groups, merged, self.sizes(merged))
        shape = [*shape[:at], shape[at + 1], shape[at], *shape[at + 2 :]]
        return self.reshape(y, "expand", groups, shape, self.sizes(shape))

    def text(self):
        layers = [self.convolution, self.depthwise, self.grouped, self.pooling] * 2
        layers += [self.pad, self.insertion, self.slice, self.concat, self.join, self.position]
        layers += [self.centre, self.upsample, self.transpose, self.regroup]
        shape = [self.random.randint(1, 2), *self.random.choices([1, 2, 4, 5], k=self.rank - 1)]
        self.images = [self.argument(shape)]
        while len(self.images) < 8 and prod(self.shapes[self.images[-1]]) < 2000:
            self.images.append(self.random.choice(layers)(self.images[-1]))
        results = self.images[-1], self.random.choice(self.images)
        largest = max(2, *(n for shape in self.shapes.values() for n in shape))
        lines = [f"%c{n} = arith.constant {n} : index" for n in range(largest + 1)]
        lines += ["%one = arith.constant 1.0 : f32", *self.lines, f"return {self.typed(*results)}"]
        arguments = ", ".join(f"{name}: {self.types[name]}" for name in self.arguments)
        types = ", ".join(self.types[name] for name in results)
        return "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *lines, "}"])


def run(text, arguments):
    module = pyir_opt.parse(text)
    outcome = Interpreter(module).run(module.body.ops[0], arguments)
    assert not outcome.stop, text
    return outcome.results


@pytest.mark.parametrize("earlier", ["dce", "canonicalize,cse,fuse,inplace"])
@pytest.mark.parametrize("dynamic", [(), (0,), (0, 2)])
@pytest.mark.parametrize("rank", [3, 4, 5])
def test_a_random_network_keeps_its_results(rank, dynamic, earlier, request):
    for seed in range(request.config.getoption("--programs") // 4):
        network = Network(Random(f"{seed} {dynamic} {earlier}"), rank, dynamic)
        text, arguments = network.text(), list(network.arguments.values())
        expected = run(text, arguments)
        for pipeline in [f"{earlier},channels-last", f"im2col{{strips-above={seed % 2 * 100}}}"]:
            text = checks.optimized(text, pipeline)
            assert "_nc" not in text and "_ngc" not in text
            for actual, wanted in zip(run(text, arguments), expected, strict=True):
                np.testing.assert_array_equal(actual, wanted, text)


@pytest.mark.parametrize("strips_above", [0, 100])
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("conv_1d_nwc_wcf", ["2x5x3", "3x3x2", "2x3x2"]),
        ("conv_2d_nhwc_hwcf", ["1x4x4x3", "2x3x3x2", "1x3x2x2"]),
        ("conv_2d_nhwc_fhwc", ["2x4x4x3", "2x2x3x3", "2x3x2x2"]),
        ("conv_2d_nhwgc_gfhwc", ["1x4x4x2x3", "2x2x2x3x3", "1x3x2x2x2"]),
        ("conv_3d_ndhwc_dhwcf", ["1x3x3x3x2", "2x2x2x2x3", "1x2x2x2x3"]),
    ],
)
def test_im2col_keeps_every_bit(name, shapes, strips_above):
    """These sums are not exact, so any other order of their terms would show."""
    x, w, y = (f"tensor<{shape}xf32>" for shape in shapes)
    text = f"""func.func @main(%x: {x}, %w: {w}, %start: {y}) -> {y} {{
      %y = linalg.{name} ins(%x, %w : {x}, {w}) outs(%start : {y}) -> {y}
      return %y : {y}
    }}"""
    random = np.random.default_rng(0)
    arguments = [random.standard_normal(list(map(int, s.split("x"))), np.float32) for s in shapes]
    product = checks.optimized(text, f"im2col{{strips-above={strips_above}}}")
    assert "linalg.conv" not in product
    assert run(product, arguments)[0].tobytes() == run(text, arguments)[0].tobytes()
