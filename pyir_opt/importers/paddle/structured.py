"""Builds `scf` ops on tensors whose extents may differ between branches or iterations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pyir_opt.dialects import arith, scf, tensor
from pyir_opt.dialects.builders import build_cast, build_slice
from pyir_opt.importers.paddle.tensors import Size, Tensor
from pyir_opt.ir import I1, I64, INDEX, Block, Invalid, Region, TensorType, Type, Value
from pyir_opt.ir.builder import Builder


@contextmanager
def inside(builder: Builder, block: Block) -> Iterator[None]:
    outer = builder.block, builder.origin
    builder.block = block
    yield
    builder.block, builder.origin = outer


def build_loop(
    first: Sequence[Tensor], iterate: Callable[..., list[Tensor]], expected: Sequence[Type] = ()
) -> list[Tensor]:
    """Builds an `scf.while`, and returns its results.

    `first` is the condition, followed by the initial values. `iterate` builds the body: it takes
    the carried values, and returns the next condition and the next values. If the body changes an
    extent, that extent becomes `?` and the body is built again. `expected` is a first guess at the
    carried types.
    """
    builder = first[0].builder
    types = _widened(expected or [one.value.type for one in first[1:]], first[1:])
    while True:
        body = Block(types)
        with inside(builder, body):
            condition, *carried = iterate(*(Tensor(builder, arg) for arg in body.args))
        if (wider := _widened(types, carried)) == types:
            break
        types = wider
        for op in reversed(body.ops):
            op.erase()
    # The condition is a scalar and comes last, so that each carried tensor has the position of its
    # result. IREE takes that for granted, and crashes otherwise.
    with inside(builder, body):
        builder.build(scf.yield_, [*cast_to_types(carried, types), condition.extract(I1)])
    test = Block([*types, I1])
    with inside(builder, test):
        builder.build(scf.condition, test.args[-1], test.args[:-1])
    operands = [*cast_to_types(first[1:], types), first[0].extract(I1)]
    loop = builder.build(scf.while_, operands, types=types, regions=[Region(test), Region(body)])
    for name, values in ("%carried", [*test.args, *body.args]), ("%while", loop.results):
        for value in values:
            value.name = name
    test.args[-1].name = "%again"
    return [Tensor(builder, result) for result in loop.results]


def _widened(types: Sequence[Type], tensors: Sequence[Tensor]) -> list[Type]:
    wider = []
    for type, x in zip(types, tensors, strict=True):
        if not (both := join_types(type, x.value.type)):
            raise Invalid(f"carries a '{type}' that becomes a '{x.value.type}'")
        wider.append(both)
    return wider


def join_types(a: Type, b: Type) -> Type | None:
    """Returns the type with `?` wherever the two differ, or None if no type covers both."""
    if a.rank != b.rank or a.element is not b.element:
        return None
    shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
    return TensorType(shape, a.element)


def cast_to_types(tensors: Sequence[Tensor], types: Sequence[Type]) -> list[Value]:
    return [build_cast(x.builder, x.value, type) for x, type in zip(tensors, types, strict=True)]


def insert_row(x: Tensor, index: Tensor, row: Tensor) -> Tensor:
    """Builds `x[index] = row` as a `tensor.insert_slice`, so that no other row is copied."""
    builder, row = x.builder, row.unsqueeze(0)

    def as_index(size: Size) -> int | Value:
        if isinstance(size, int):
            return size
        return builder.build(arith.index_cast, size.extract(I64), types=[INDEX]).result

    lists: tuple[Sequence[Size], ...] = [index, *[0] * (x.rank - 1)], row.sizes(), [1] * x.rank
    box = [[*map(as_index, each)] for each in lists]
    op = build_slice(builder, tensor.insert_slice, [row.value, x.value], box, x.value.type)
    return Tensor(builder, op.result)
