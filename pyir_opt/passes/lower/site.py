"""The place of one op that is being lowered, and what a lowering can build there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_empty
from pyir_opt.dialects.linalg.definition import name_arguments
from pyir_opt.dialects.scalars import Element, Formula, Scalar, convert, index_cast, value_of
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
    written_operands,
)
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.extents import Sizes, result_shapes, static_shape
from pyir_opt.passes.lower.sizes import ReusingEmitter, RuntimeExtents, Size

Lowerings = dict[OpDef, Callable[[Operation, "Site"], Value | Sequence[Value]]]
"""What builds each op's results before it. Their types may say more or less about extents."""


class Access(NamedTuple):
    """A tensor, and the loop that runs along each of its axes. None stays at index 0."""

    value: Value
    loops: Sequence[int | None]


def aligned(value: Value, shape: Sequence[object]) -> Access:
    """The tensor, broadcast to loops of these extents."""
    loops = range(len(shape) - value.type.rank, len(shape))
    pairs = zip(loops, value.type.shape, strict=True)
    return Access(value, [None if n == 1 and shape[loop] != 1 else loop for loop, n in pairs])


def whole(value: Value) -> Access:
    return Access(value, range(value.type.rank))


class Site:
    def __init__(self, op: Operation, extents: RuntimeExtents) -> None:
        """Builds the op's run-time checks."""
        self.op = op
        self.rw = extents.rw
        self.extents = extents
        self.code = ReusingEmitter(extents.reused)
        self.shapes = result_shapes(op, extents)
        """Of the results."""

    # Tensors.

    def empty(self, shape: Sizes, element: Type) -> Value:
        dynamic = [self.extents.value(size) for size in shape if not isinstance(size, int)]
        return build_empty(self.rw, TensorType(static_shape(shape), element), dynamic)

    def destination(self) -> Value:
        """For the result: the operand that an in-place variant consumes, or else a new tensor."""
        if positions := written_operands(self.op):
            return self.op.operands[positions[0]]
        return self.empty(self.shapes[0], self.op.result.type.element)

    def filled(self, shape: Sizes, number: float, element: Type) -> Value:
        value = self.code.constant(number, element).value
        return self.named(linalg.fill, [value], self.empty(shape, element))

    def cast(self, value: Value, type: Type) -> Value:
        return build_cast(self.rw, value, type)

    def unshared(self, value: Value, shape: Sizes, result: int = 0) -> Value:
        """The value if it may stand for a result that was no view, and else a copy of it."""
        if can_replace(self.rw.aliases, self.op.results[result], value):
            return value
        return self.map(lambda x: x, [value], self.empty(shape, value.type.element))

    # Loop nests.

    def named(self, defn: OpDef, inputs: Sequence[Value], init: Value, *attrs: NamedAttr) -> Value:
        return self.rw.build(defn, inputs, [init], attrs=attrs).result

    def map(self, formula: Formula, inputs: Iterable[Access | Value], into: Value) -> Value:
        """Each element is `formula(*inputs)`. A bare tensor among them broadcasts."""
        shape = into.type.shape
        accesses = [x if isinstance(x, Access) else aligned(x, shape) for x in inputs]
        return self.generic(lambda *all: [formula(*all[:-1])], accesses, [whole(into)])[0]

    def update(self, formula: Formula, own: Value, *others: Access | Value) -> Value:
        """`map`, written over its first input, which is a temporary of this lowering."""
        return self.map(formula, [own, *others], own)

    def generic(
        self,
        formula: Callable[..., Sequence[Scalar]],
        inputs: Sequence[Access],
        inits: Sequence[Access],
    ) -> Sequence[Value]:
        """`formula(*inputs, *inits)` gives the new inits. A loop that they lack is a reduction."""
        accesses = [*inputs, *inits]
        block = Block(access.value.type.element for access in accesses)
        self.code.builder = body = Builder(block, self.op.origin)
        yielded = formula(*(Element(arg, self.code) for arg in block.args))
        body.build(linalg.yield_, list(map(value_of, yielded)))
        self.code.builder = self.rw

        count = len({loop for access in accesses for loop in access.loops} - {None})
        kinds = [linalg.PARALLEL if i in inits[0].loops else linalg.REDUCTION for i in range(count)]
        maps = [indexing_map(count, access.loops) for access in accesses]
        groups = ([access.value for access in group] for group in (inputs, inits))
        attrs = linalg.generic_attrs(maps, kinds, len(inputs))
        op = self.rw.build(linalg.generic, *groups, attrs=attrs, regions=[Region(block)])
        for arg, name in zip(block.args, name_arguments(op), strict=True):
            arg.name = f"%{name}"
        return op.results

    # Scalars, for formulas.

    def position(self, loop: int) -> Scalar:
        return self.code.build(linalg.index, [], INDEX, linalg.DIM(loop))

    def offset(self, loops: Sequence[int], shape: Sizes) -> Scalar:
        """The number of the current point among those of some loops, in row-major order."""
        total = self.position(loops[0]) if loops else self.size(0)
        for loop in loops[1:]:
            total = total * self.size(shape[loop]) + self.position(loop)
        return total

    def ordinal(self) -> Scalar:
        """The offset in the whole result, as an i64."""
        return index_cast(self.offset(range(len(self.shapes[0])), self.shapes[0]), I64)

    def size(self, size: Size) -> Scalar:
        return Element(self.extents.value(size), self.code)

    def count(self, size: Size, type: Type) -> Scalar:
        """A size as a float."""
        if isinstance(size, int):
            return self.code.constant(size, type)
        return convert(index_cast(self.size(size), I64), type)

    def read(self, source: Value, indices: Iterable[Scalar]) -> Scalar:
        operands = [source, *map(value_of, indices)]
        return self.code.build(tensor.extract, operands, source.type.element)


def indexing_map(count: int, loops: Iterable[int | None]) -> AffineMap:
    return AffineMap(count, tuple(Constant(0) if loop is None else Dim(loop) for loop in loops))
