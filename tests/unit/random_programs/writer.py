"""Writes a function's text, and knows which tensors the next op may use."""

import operator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

RUNS = 3
"""A program comes with this many sets of inputs."""


@dataclass(frozen=True)
class Extent:
    """Its value in each run. Two extents may meet if they are equal in all of them."""

    runs: tuple[int, ...]
    dynamic: bool

    @staticmethod
    def of(size):
        return size if isinstance(size, Extent) else Extent((size,) * RUNS, dynamic=False)

    def _combine(self, operation, other):
        other = Extent.of(other)
        return Extent(tuple(map(operation, self.runs, other.runs)), self.dynamic or other.dynamic)

    def __add__(self, other):
        return self._combine(operator.add, other)

    def __mul__(self, other):
        return self._combine(operator.mul, other)

    def __floordiv__(self, other):
        return self._combine(operator.floordiv, other)

    @property
    def least(self):
        return min(self.runs)

    def is_multiple_of(self, factor):
        return all(size % factor == 0 for size in self.runs)

    def __str__(self):
        return "?" if self.dynamic else str(self.runs[0])


ZERO, ONE = Extent.of(0), Extent.of(1)
_STATIC = [Extent.of(size) for size in (2, 3, 4) * 6 + (1, 1, 1, 1, 6, 6, 0)]
_DYNAMIC = [Extent(runs, True) for runs in [(3, 2, 1), (2, 4, 3), (4, 4, 2)] * 3 + [(5, 1, 0)]]


class Tensor(NamedTuple):
    name: str
    shape: tuple[Extent, ...]
    element: str

    @property
    def type(self):
        return tensor_type(self.shape, self.element)

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return self.element.startswith("f")

    def __str__(self):
        return self.name


class Argument(NamedTuple):
    declaration: str
    types: tuple[str, ...]
    """Static, one for each run."""
    values: tuple[int, ...] | None = None
    """For each run, if not just any will do."""


def tensor_type(shape, element):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def commas(items):
    return ", ".join(map(str, items))


def types(tensors):
    return commas(tensor.type for tensor in tensors)


def typed(tensors):
    return f"{commas(tensors)} : {types(tensors)}"


class BaseWriter:
    """Makes random choices, and writes ops with fresh names."""

    def __init__(self, random):
        self.random = random
        self.functions = []
        """The text of those that it calls."""
        self.lines = []
        self._numbers = count()

    # ---- Choices. Hypothesis shrinks toward the first option, and toward False.

    def chance(self, probability):
        return self.random.randrange(100) >= 100 * (1 - probability)

    def choose(self, *options):
        return options[self.random.randrange(len(options))]

    def between(self, low, high):
        return self.random.randint(low, high)

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.random.randrange(len(left))) for _ in range(len(left))]

    def some(self, items, probability=0.5):
        return [item for item in items if self.chance(probability)]

    def number(self, element):
        if element.startswith("i"):
            return self.choose(2, 0, 1, -1, 7)
        return self.choose(2.0, 0.5, 0.0, 1.0, -0.0, -1.0, 0.3)

    # ---- Values

    def fresh(self, stem=""):
        return f"%{stem}{next(self._numbers)}"

    def scalar(self, text):
        """Write an op whose one result is not a tensor to choose from."""
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def constant(self, number, type):
        return self.scalar(f"arith.constant {number} : {type}")


class Writer(BaseWriter):
    """`steps` are the functions that each write a few ops, starting from a given tensor."""

    def __init__(self, random, steps):
        super().__init__(random)
        self.arguments = []
        self.visible = []
        """The tensors in scope that have all their elements set, oldest first."""
        self.remembered = {}
        """The ops in scope, by their text."""
        self.depth = 0
        self.has_nn = False
        """Whether the program's level has `nn` ops."""
        self._steps = steps
        self._extents = _STATIC + _DYNAMIC * 2 if self.chance(0.4) else _STATIC
        if self.chance(0.3):  # square tensors, whose types do not tell a mix-up of axes
            self._extents = [self.extent(), self.extent()][: self.between(1, 2)]

    # ---- Values

    def extent(self):
        return self.choose(*self._extents)

    def emit(self, text, shape, element):
        """Write an op with one tensor result. `RESULT` stands for its type."""
        return self.emit_many(text, [Tensor("", tuple(shape), element)])[0]

    def emit_many(self, text, like):
        results = [tensor._replace(name=self.fresh()) for tensor in like]
        self.lines.append(f"{commas(results)} = {text.replace('RESULT', types(results))}")
        self.visible += results
        self.remembered[text] = results
        return results

    def argument(self, shape, element):
        tensor = Tensor(self.fresh("arg"), tuple(shape), element)
        writable = " {bufferization.writable = true}" * self.chance(0.15)
        runs = [tensor_type([n.runs[run] for n in shape], element) for run in range(RUNS)]
        self.arguments.append(Argument(f"{tensor}: {tensor.type}{writable}", tuple(runs)))
        self.visible.insert(0, tensor)
        return tensor

    def scalar_argument(self, type, values=None):
        name = self.fresh("arg")
        self.arguments.append(Argument(f"{name}: {type}", (type,) * RUNS, values))
        return name

    def tensor_of(self, shape, element):
        """Usually one that is there already, since shared values are what passes get wrong."""
        alike = [x for x in self.visible if (x.shape, x.element) == (tuple(shape), element)]
        if alike and self.chance(0.8):
            return self.choose(*reversed(alike))
        return self.argument(shape, element)

    def size(self, extent):
        """A literal, or an `index` value."""
        if not extent.dynamic:
            return str(extent)
        if holders := [x for x in self.visible if extent in x.shape]:
            x = self.choose(*holders)
            axis = self.constant(x.shape.index(extent), "index")
            return self.scalar(f"tensor.dim {x}, {axis} : {x.type}")
        return self.scalar_argument("index", extent.runs)

    def dynamic_sizes(self, shape):
        return commas([self.size(extent) for extent in shape if extent.dynamic])

    # ---- Structure

    def step(self):
        """Write a few more ops, most often on the latest tensor."""
        if not self.visible or self.chance(0.05):
            shape = [self.extent() for _ in range(self.choose(2, 2, 2, 3, 3, 1, 0))]
            x = self.argument(shape, "i32" if self.chance(0.12) else "f32")
        else:
            x = self.choose(*self.visible[::-1]) if self.chance(0.35) else self.visible[-1]
        self.choose(*self._steps)(self, x)

    @contextmanager
    def region(self):
        """Gives a list that ends up with the lines written inside."""
        outer = self.lines, set(self.visible), dict(self.remembered)
        self.lines, self.depth = [], self.depth + 1
        yield self.lines
        self.lines, before, self.remembered = outer
        self.visible = [x for x in self.visible if x in before or x.name.startswith("%arg")]
        self.depth -= 1


def braces(lines, label=""):
    return "\n".join(["{", *filter(None, [label]), *lines, "}"])
