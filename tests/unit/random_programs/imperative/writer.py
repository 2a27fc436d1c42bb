"""Writes functions on memory, and knows enough of each value to keep the next op defined."""

from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from random_programs.writer import BaseWriter, commas

OUTSIDE = frozenset({"outside"})
"""The memory of arguments and globals, any two of which may overlap."""

_MOST_NESTING = 4


class Value(NamedTuple):
    name: str
    type: str

    def __str__(self):
        return self.name


class Index(NamedTuple):
    """It lies between zero and `most`, both included."""

    name: str
    most: int
    role: str = ""
    """What an affine op may take it for: a `symbol`, a `dimension`, or neither."""
    type = "index"

    def __str__(self):
        return self.name


class Buffer(NamedTuple):
    """A memref whose elements are all set. None stands for a stride or an offset of `?`."""

    name: str
    shape: tuple[int, ...]
    element: str
    roots: frozenset[str]
    """The allocations that it may be a view of."""
    layout: tuple[tuple[int | None, ...], int | None] | None = None
    """The strides and the offset, unless the layout is the identity."""
    dynamic: bool = False
    """Whether its type hides its shape."""
    writable: bool = True

    @property
    def rank(self):
        return len(self.shape)

    @property
    def strides_and_offset(self):
        later = [self.shape[axis + 1 :] for axis in range(self.rank)]
        return self.layout or (tuple(None if x and self.dynamic else prod(x) for x in later), 0)

    @property
    def type(self):
        extents = "".join(f"{'?' if self.dynamic else extent}x" for extent in self.shape)
        if not self.layout:
            return f"memref<{extents}{self.element}>"
        *strides, offset = ["?" if n is None else n for n in (*self.layout[0], self.layout[1])]
        return f"memref<{extents}{self.element}, strided<[{commas(strides)}], offset: {offset}>>"

    def __str__(self):
        return self.name


@dataclass
class Scope:
    """What the next op may use. A region starts with a copy of the scope around it."""

    checksum: Value
    """A hash of the values that were observed, which the function returns."""
    values: list = field(default_factory=list)
    """Scalars, conditions and vectors."""
    indices: list = field(default_factory=list)
    buffers: list = field(default_factory=list)
    cells: list = field(default_factory=list)
    """The places that were loaded or stored."""
    depth: int = 0
    in_parallel: bool = False
    """If so, no global may be used, since the trips would race."""


class Writer(BaseWriter):
    """A step is a function that writes a few ops. Both tables say how often each is taken."""

    def __init__(self, random, flat_steps, nesting_steps):
        super().__init__(random)
        self.element = self.choose("i32", "i32", "f32")
        self.scope = Scope(Value("", "i32"))
        self.globals = []
        self.callees = []
        self._flat_steps, self._all_steps = flat_steps, flat_steps | nesting_steps
        self._nesting = 0
        self._to_free = []

    def recent(self, items):
        """One of the items, most often among the last."""
        return self.choose(*(items[-3:] if self.chance(0.6) else items))

    def symbol(self, stem):
        return f"@{self.fresh(stem)[1:]}"

    # ---- Scalars and vectors

    def emit(self, text, type):
        value = Value(self.scalar(text), type)
        self.scope.values.append(value)
        return value

    def literal(self, shape):
        """The elements of a dense attribute."""
        if not shape:
            return str(self.number(self.element))
        return f"[{commas(self.literal(shape[1:]) for _ in range(shape[0]))}]"

    def value(self, type=None):
        """Usually one that is there already."""
        type = type or self.element
        alike = [value for value in self.scope.values if value.type == type]
        if alike and self.chance(0.8):
            return self.recent(alike)
        if type == "i1":
            return self.emit(f"arith.constant {self.choose('true', 'false')}", type)
        number = f"dense<{self.literal(shape_of(type))}>" if shape_of(type) else self.literal(())
        return self.emit(f"arith.constant {number} : {type}", type)

    def binary_op(self):
        if self.element == "f32":
            return f"arith.{self.choose('addf', 'subf', 'addf', 'mulf', 'maximumf')}"
        return f"arith.{self.choose('addi', 'subi', 'addi', 'muli', 'xori', 'maxsi')}"

    def combine(self, a, b):
        return self.emit(f"{self.binary_op()} {a}, {b} : {a.type}", a.type)

    def observe(self, value):
        """Mixes a value into the checksum, so that a wrong one changes the result."""
        if shape := shape_of(value.type):
            at = commas(self.between(0, extent - 1) for extent in shape)
            text = f"vector.extract {value}[{at}] : {self.element} from {value.type}"
            value = self.emit(text, self.element)
        bits = value
        if value.type == "f32":  # The bits of a NaN are up to the machine.
            is_nan = self.scalar(f"arith.cmpf uno, {value}, {value} : f32")
            stand_in = self.constant(9.0, "f32")
            number = self.scalar(f"arith.select {is_nan}, {stand_in}, {value} : f32")
            bits = self.scalar(f"arith.bitcast {number} : f32 to i32")
        elif value.type != "i32":
            cast = "extui" if value.type == "i1" else "index_cast"
            bits = self.scalar(f"arith.{cast} {value} : {value.type} to i32")
        scaled = self.scalar(f"arith.muli {self.scope.checksum}, {self.constant(31, 'i32')} : i32")
        self.scope.checksum = Value(self.scalar(f"arith.addi {scaled}, {bits} : i32"), "i32")

    # ---- Indices

    def emit_index(self, text, most, role=""):
        index = Index(self.scalar(text), most, role if self.scope.depth else "symbol")
        self.scope.indices.append(index)
        return index

    def fixed(self, number):
        return Index(self.constant(number, "index"), number, "symbol")

    def index_below(self, limit, affine=False):
        usable = [index for index in self.scope.indices if index.role or not affine]
        fitting = [index for index in usable if index.most < limit]
        if fitting and self.chance(0.6):
            return self.recent(fitting)
        if affine or not usable or self.chance(0.7):
            return self.fixed(self.between(0, limit - 1))
        operands = f"{self.recent(usable)}, {self.fixed(limit)}"
        text = self.choose(f"index.remu {operands}", f"arith.remui {operands} : index")
        return self.emit_index(text, limit - 1)

    # ---- Buffers

    def buffer(self, fits=lambda buffer: True):
        """One in scope that fits, if there is any."""
        fitting = [buffer for buffer in self.scope.buffers if fits(buffer)]
        return self.recent(fitting) if fitting else None

    def emit_buffer(self, text, like):
        """`RESULT` stands for its type."""
        buffer = like._replace(name=self.scalar(text.replace("RESULT", like.type)))
        self.scope.buffers.append(buffer)
        return buffer

    def allocate(self, shape, may_be_dynamic=True):
        """The caller has to set its elements."""
        op, dynamic = self.choose("alloc", "alloca"), may_be_dynamic and self.chance(0.15)
        sizes = commas(self.fixed(extent) for extent in shape if dynamic)
        like = Buffer("", shape, self.element, frozenset({self.fresh()}), dynamic=dynamic)
        buffer = self.emit_buffer(f"memref.{op}({sizes}) : RESULT", like)
        if op == "alloc":
            self._to_free.append(buffer)
        return buffer

    def hide(self, roots):
        """No later op of this region will use this memory."""
        self.scope.buffers = [x for x in self.scope.buffers if not x.roots & roots]

    def free(self):
        """Frees the latest allocation of this region, if there is one."""
        if self._to_free:
            buffer = self._to_free.pop()
            self.lines.append(f"memref.dealloc {buffer} : {buffer.type}")
            self.hide(buffer.roots)

    # ---- Structure

    def steps(self, least=1, most=4):
        self._nesting += 1
        steps = self._all_steps if self._nesting < _MOST_NESTING else self._flat_steps
        for step in self.random.choices([*steps], steps.values(), k=self.between(least, most)):
            step(self)
        self._nesting -= 1
        while self._to_free and self.chance(0.8):
            self.free()

    @contextmanager
    def region(self, scope=None):
        """Gives a list that ends up with the lines written inside. A function has its own scope."""
        outer = self.lines, self.scope, self._to_free
        inner = {name: copy(value) for name, value in vars(self.scope).items()}
        self.scope = scope or Scope(**inner | {"depth": self.scope.depth + 1})
        self.lines, self._to_free = [], []
        yield self.lines
        self.lines, self.scope, self._to_free = outer


def shape_of(type):
    """The extents of a vector type, and none for a scalar."""
    return tuple(map(int, type.removeprefix("vector<").split("x")[:-1])) if "<" in type else ()


def declared(values):
    return commas(f"{value}: {value.type}" for value in values)
