"""Random chains of ops that move elements give the same elements after `canonicalize`.

Each input element is a number of its own, so one that is taken from a wrong place shows.
"""

import random
from math import prod

import numpy as np
import pytest

import pyir_opt

TENSOR = "tensor<4x4xi32>"


def spell(shape, element="i32"):
    """None is the shape of a scalar."""
    return element if shape is None else f"vector<{''.join(f'{n}x' for n in shape)}{element}>"


class Chain:
    """Writes a function whose ops mostly use the value just before them."""

    def __init__(self, seed, element):
        self.rng, self.element = random.Random(seed), element
        self.lines, self.shapes, self.arguments = [], {}, []
        self.tensor = "%t"
        self.last = self.mask() if element == "i1" else self.argument(self.any_shape())
        moves = [self.extract, self.slice, self.broadcast, self.transpose, self.reshape]
        mixes = [self.insert, self.insert, self.insert_slice, self.shuffle, self.relist]
        steps = moves if element == "i1" else [*moves, *mixes, self.transfer]
        for _ in range(self.rng.randint(2, 5)):
            shape = self.shapes[self.last]
            step = self.rng.choice(steps) if shape else self.broadcast
            self.last = step(self.last, shape)

    def text(self):
        arguments = "".join(f", {name}: {self.type(name)}" for name in self.arguments)
        types = f"{self.type(self.last)}, {TENSOR}"
        return "\n".join(
            [
                f"func.func @main(%t: {TENSOR}, %i: index, %pad: i32{arguments}) -> ({types}) {{",
                *(f"%c{n} = arith.constant {n} : index" for n in range(5)),
                *self.lines,
                f"return {self.last}, {self.tensor} : {types}\n}}",
            ]
        )

    def inputs(self, index):
        arrays = [np.arange(16, dtype=np.int32).reshape(4, 4), index, -1]
        for number, name in enumerate(self.arguments, 1):
            shape = self.shapes[name] or ()
            arrays.append(np.arange(prod(shape), dtype=np.int32).reshape(shape) + 10_000 * number)
        return arrays

    def type(self, name):
        return spell(self.shapes[name], self.element)

    def any_shape(self):
        return tuple(self.rng.choices([1, 1, 2, 2, 3, 4], k=self.rng.randint(1, 3)))

    def argument(self, shape):
        self.arguments.append(name := f"%a{len(self.arguments)}")
        self.shapes[name] = shape
        return name

    def value(self, shape):
        """An earlier value of this shape, or else a new argument."""
        found = [name for name, other in self.shapes.items() if other == shape]
        return self.rng.choice(found) if found and self.rng.random() < 0.7 else self.argument(shape)

    def add(self, shape, text):
        """`@` in the text stands for the type of the result."""
        self.shapes[name := f"%v{len(self.lines)}"] = shape
        self.lines.append(f"{name} = vector.{text.replace('@', spell(shape, self.element))}")
        return name

    def position(self, shape):
        extents = shape[: self.rng.randint(1, len(shape))]
        picks = [self.rng.choice([*range(n), *["%i"] * (n > 1)]) for n in extents]
        return ", ".join(map(str, picks)), shape[len(picks) :] or None

    def box(self, shape):
        sizes = [self.rng.choice([n, self.rng.randint(1, n)]) for n in shape]
        return [self.rng.randint(0, n - size) for n, size in zip(shape, sizes, strict=True)], sizes

    def mask(self):
        shape = self.any_shape()
        sizes = [self.rng.choice(["%i", f"%c{n}", f"%c{self.rng.randint(1, n)}"]) for n in shape]
        return self.add(shape, f"create_mask {', '.join(sizes)} : @")

    def extract(self, x, shape):
        position, part = self.position(shape)
        return self.add(part, f"extract {x}[{position}] : @ from {self.type(x)}")

    def insert(self, x, shape):
        for _ in range(self.rng.randint(1, 3)):
            position, part = self.position(shape)
            value = self.value(part)
            x = self.add(shape, f"insert {value}, {x}[{position}] : {self.type(value)} into @")
        return x

    def slice(self, x, shape):
        offsets, sizes = self.box(shape)
        attrs = f"{{offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}}}"
        return self.add(tuple(sizes), f"extract_strided_slice {x} {attrs} : {self.type(x)} to @")

    def insert_slice(self, x, shape):
        whole = (*self.any_shape()[2:], *(n + self.rng.randint(0, 1) for n in shape))
        sizes = (1,) * (len(whole) - len(shape)) + shape
        offsets = [self.rng.randint(0, n - size) for n, size in zip(whole, sizes, strict=True)]
        attrs = f"{{offsets = {offsets}, strides = {[1] * len(shape)}}}"
        operands = f"{x}, {self.value(whole)}"
        return self.add(whole, f"insert_strided_slice {operands} {attrs} : {self.type(x)} into @")

    def broadcast(self, x, shape):
        stretched = [self.rng.choice([1, 2]) if n == 1 else n for n in shape or ()]
        wide = (*self.any_shape()[1:], *stretched)
        return self.add(wide, f"broadcast {x} : {self.type(x)} to @")

    def transpose(self, x, shape):
        order = self.rng.sample(range(len(shape)), len(shape))
        turned = tuple(shape[axis] for axis in order)
        return self.add(turned, f"transpose {x}, {order} : {self.type(x)} to @")

    def reshape(self, x, shape):
        left, new = prod(shape), []
        for _ in range(self.rng.randint(0, 2)):
            new.append(self.rng.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= new[-1]
        return self.add((*new, left), f"shape_cast {x} : {self.type(x)} to @")

    def shuffle(self, x, shape):
        rows = [self.rng.randrange(2 * shape[0])]
        for _ in range(self.rng.randint(0, 3)):
            rows.append((rows[-1] + self.rng.choice([1, 1, shape[0]])) % (2 * shape[0]))
        text = f"shuffle {x}, {self.value(shape)} {rows} : {self.type(x)}, {self.type(x)}"
        return self.add((len(rows), *shape[1:]), text)

    def relist(self, x, shape):
        name, count = f"%e{len(self.lines)}", prod(shape)
        self.lines.append(f"{name}:{count} = vector.to_elements {x} : {self.type(x)}")
        new = self.rng.choice([shape, shape[1:], self.any_shape()])
        first = self.rng.choice([0, prod(new), 1])
        elements = ", ".join(f"{name}#{(first + i) % count}" for i in range(prod(new)))
        return self.add(new, f"from_elements {elements} : @")

    def transfer(self, x, shape):
        """Writes blocks of the tensor and reads others, some of them past its end."""
        starts = [f"%c{self.rng.randint(0, 2)}", self.rng.choice(["%c0", "%c1", "%i"])]

        def place(axes):
            if self.rng.random() < 0.3:
                starts[0] = f"%c{self.rng.randint(0, 3)}"
            results = ", ".join(self.rng.sample(axes, len(axes)))
            attrs = f"{{permutation_map = affine_map<(d0, d1) -> ({results})>}}"
            return f"{self.tensor}[{', '.join(starts)}]", attrs

        for _ in range(self.rng.randint(1, 3)):
            if len(shape) <= 2:
                at, attrs = place(["d0", "d1"][-len(shape) :])
                self.tensor = f"%t{len(self.lines)}"
                write = f"vector.transfer_write {x}, {at} {attrs} : {self.type(x)}, {TENSOR}"
                self.lines.append(f"{self.tensor} = {write}")
            if self.rng.random() < 0.7:
                shape = self.rng.choice([shape[-2:], shape[::-1][:2], (2, *shape[-2:])])
                at, attrs = place(["0", "d0", "d1"][-len(shape) :])
                x = self.add(shape, f"transfer_read {at}, %pad {attrs} : {TENSOR}, @")
        return x


@pytest.mark.parametrize(("element", "count"), [("i32", 200), ("i1", 100)])
def test_moves_keep_each_element(element, count):
    simplified = 0
    for seed in range(count):
        chain = Chain(seed, element)
        before, after = pyir_opt.parse(chain.text()), pyir_opt.parse(chain.text())
        pyir_opt.run_pipeline(after, "canonicalize{test-convergence=true}")
        for index in 0, 1:
            runs = [pyir_opt.interpret(module, *chain.inputs(index)) for module in (before, after)]
            assert all(map(np.array_equal, *runs)), chain.text()
        simplified += pyir_opt.to_text(after).count("= vector.") < chain.text().count("= vector.")
    assert simplified > count // 2
