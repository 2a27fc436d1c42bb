"""What the lowerings build with: loop nests from formulas, and tensors of run-time sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import destination_of
from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_constant, build_empty, build_expand
from pyir_opt.dialects.linalg.definition import name_arguments
from pyir_opt.dialects.mixed import split
from pyir_opt.dialects.scalars import Element, Emitter, Formula, Scalar, index_cast, value_of
from pyir_opt.ir import (
    I64,
    INDEX,
    AffineMap,
    Block,
    NamedAttr,
    OpDef,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    number_attr,
)
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.extents import Sizes, result_shapes
from pyir_opt.passes.lower.sizes import RuntimeExtents, Size, mixed
from pyir_opt.rewrite import Rewriter

Lowerings = dict[OpDef, Callable[[Operation, "Site"], Value | Sequence[Value]]]
"""Each function builds an op's results in front of it. The caller casts them to the op's types."""


class Access(NamedTuple):
    """A tensor, and the loop that indexes each of its axes. An axis with None is read at 0."""

    value: Value
    loops: Sequence[int | None]

    def indexing_map(self, count: int) -> AffineMap:
        results = (Constant(0) if loop is None else Dim(loop) for loop in self.loops)
        return AffineMap(count, tuple(results))


def broadcast(value: Value, shape: Sequence[object]) -> Access:
    """Reads the tensor in loops of these extents, by NumPy's rule for broadcasting."""
    loops = range(len(shape) - value.type.rank, len(shape))
    pairs = zip(loops, value.type.shape, strict=True)
    return Access(value, [None if n == 1 and shape[loop] != 1 else loop for loop, n in pairs])


def whole(value: Value) -> Access:
    return Access(value, range(value.type.rank))


class NestBuilder(Emitter):
    """Builds `linalg` ops. A formula's ops go into the body, and its constants in front."""

    def __init__(self, rw: Rewriter) -> None:
        super().__init__(rw)
        self.rw = rw

    def named(self, defn: OpDef, inputs: Sequence[Value], init: Value, *attrs: NamedAttr) -> Value:
        return self.rw.build(defn, inputs, [init], attrs=attrs).result

    def map(self, formula: Formula, inputs: Iterable[Access | Value], into: Value) -> Value:
        """Computes each element as `formula(*inputs)`. An input that is a `Value` broadcasts."""
        accesses = [x if isinstance(x, Access) else broadcast(x, into.type.shape) for x in inputs]
        return self.generic(lambda *all: [formula(*all[:-1])], accesses, [whole(into)])[0]

    def generic(
        self,
        formula: Callable[..., Sequence[Scalar]],
        inputs: Sequence[Access],
        inits: Sequence[Access],
    ) -> Sequence[Value]:
        """The body yields `formula(*inputs, *inits)`. A loop that indexes no init reduces."""
        accesses = [*inputs, *inits]
        block = Block(access.value.type.element for access in accesses)
        self.builder = Builder(block, self.rw.origin)
        yielded = formula(*(Element(arg, self) for arg in block.args))
        self.builder.build(linalg.yield_, list(map(value_of, yielded)))
        self.builder = self.rw

        count = len({loop for access in accesses for loop in access.loops} - {None})
        kinds = [linalg.PARALLEL if i in inits[0].loops else linalg.REDUCTION for i in range(count)]
        maps = [access.indexing_map(count) for access in accesses]
        groups = ([access.value for access in group] for group in (inputs, inits))
        attrs = linalg.generic_attrs(maps, kinds, len(inputs))
        op = self.rw.build(linalg.generic, *groups, attrs=attrs, regions=[Region(block)])
        for arg, name in zip(block.args, name_arguments(op), strict=True):
            arg.name = f"%{name}"
        return op.results

    # Scalars, for use in formulas.

    def constant(self, number: float, type: Type) -> Element:
        return Element(build_constant(self.rw, number_attr(number, type)), self)

    def position(self, loop: int) -> Scalar:
        return self.build(linalg.index, [], INDEX, linalg.DIM(loop))

    def offset(self, loops: Sequence[int], extents: Sequence[int | Value]) -> Scalar:
        """Returns the row-major number of the current point, among the points of these loops."""
        total = self.position(loops[0]) if loops else self.constant(0, INDEX)
        for loop in loops[1:]:
            extent = extents[loop]
            total *= extent if isinstance(extent, int) else Element(extent, self)
            total += self.position(loop)
        return total

    def read(self, source: Value, indices: Iterable[Scalar]) -> Scalar:
        return self.build(tensor.extract, [source, *map(value_of, indices)], source.type.element)


class Site(NestBuilder):
    """The place of one op that is being lowered. Making it builds the op's run-time checks."""

    def __init__(self, extents: RuntimeExtents) -> None:
        super().__init__(extents.rw)
        self.op = extents.op
        self.extents = extents
        self.shapes = result_shapes(self.op, extents)
        """The shape of each result."""

    def size(self, size: Size) -> Scalar:
        return Element(self.extents.value(size), self)

    def ordinal(self) -> Scalar:
        """Returns the row-major number of the result's current element, as an `i64`."""
        shape = list(map(mixed, self.shapes[0]))
        return index_cast(self.offset(range(len(shape)), shape), I64)

    def empty(self, shape: Sizes, element: Type) -> Value:
        static, dynamic = split(list(map(mixed, shape)))
        return build_empty(self.rw, TensorType(static, element), dynamic)

    def filled(self, shape: Sizes, number: float, element: Type) -> Value:
        value = self.constant(number, element).value
        return self.named(linalg.fill, [value], self.empty(shape, element))

    def destination(self) -> Value:
        """Returns the operand that an in-place op overwrites, or else a new tensor."""
        result = self.op.result
        return destination_of(result) or self.empty(self.shapes[0], result.type.element)

    def expand(self, x: Value, groups: tensor.Groups, shape: Sizes) -> Value:
        return build_expand(self.rw, x, groups, list(map(mixed, shape)))

    def copy_if_needed(self, value: Value, result: int = 0) -> Value:
        """Returns the value, or a copy of it if the result must keep a buffer of its own."""
        if can_replace(self.rw.aliases, self.op.results[result], value):
            return value
        return self.map(lambda x: x, [value], self.empty(self.shapes[result], value.type.element))
