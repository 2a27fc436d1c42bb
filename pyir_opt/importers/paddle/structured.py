"""Builds `scf` ops around tensors, whose types may differ between branches and between turns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pyir_opt.dialects import arith, scf, tensor
from pyir_opt.dialects.builders import build_cast
from pyir_opt.dialects.mixed import split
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
    first: Sequence[Tensor], turn: Callable[..., list[Tensor]], expected: Sequence[Type] = ()
) -> list[Tensor]:
    """`first` is a condition and the values to carry, and `turn` makes the next such list.

    Where a turn changes an extent, that extent becomes `?` and the body is built again.
    """
    builder = first[0].builder
    flag = TensorType((), I1)
    types = _widened(expected or [one.value.type for one in first[1:]], first[1:])
    while True:
        body = Block(types)
        with inside(builder, body):
            condition, *carried = turn(*(Tensor(builder, arg) for arg in body.args))
        if (wider := _widened(types, carried)) == types:
            break
        types = wider
        for op in reversed(body.ops):
            op.erase()
    with inside(builder, body):
        builder.build(scf.yield_, [_flag(condition), *as_types(carried, types)])
    test = Block([flag, *types])
    with inside(builder, test):
        builder.build(scf.condition, Tensor(builder, test.args[0]).extract(I1), test.args[1:])
    operands = [_flag(first[0]), *as_types(first[1:], types)]
    loop = builder.build(scf.while_, operands, types=types, regions=[Region(test), Region(body)])
    for name, values in ("%carried", [*test.args, *body.args]), ("%while", loop.results):
        for value in values:
            value.name = name
    test.args[0].name = "%again"
    return [Tensor(builder, result) for result in loop.results]


def _widened(types: Sequence[Type], tensors: Sequence[Tensor]) -> list[Type]:
    wider = []
    for type, x in zip(types, tensors, strict=True):
        if not (both := either(type, x.value.type)):
            raise Invalid(f"carries a '{type}' that becomes a '{x.value.type}'")
        wider.append(both)
    return wider


def _flag(condition: Tensor) -> Value:
    return condition.reshape([]).cast(I1).value


def either(a: Type, b: Type) -> Type | None:
    """The most exact type that both have."""
    if a.rank != b.rank or a.element is not b.element:
        return None
    shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
    return TensorType(shape, a.element)


def as_types(tensors: Sequence[Tensor], types: Sequence[Type]) -> list[Value]:
    return [build_cast(x.builder, x.value, type) for x, type in zip(tensors, types, strict=True)]


def with_row(x: Tensor, index: Tensor, row: Tensor) -> Tensor:
    """`x[index] = row`, which touches no other row."""
    builder, row = x.builder, row.unsqueeze(0)

    def as_index(size: Size) -> int | Value:
        if isinstance(size, int):
            return size
        return builder.build(arith.index_cast, size.extract(I64), types=[INDEX]).result

    lists: tuple[Sequence[Size], ...] = [index, *[0] * (x.rank - 1)], row.sizes(), [1] * x.rank
    static, dynamic = zip(*(split([*map(as_index, each)]) for each in lists), strict=True)
    attrs = [key(part) for key, part in zip(tensor.SLICE_KEYS, static, strict=True)]
    return Tensor(
        builder,
        builder.build(tensor.insert_slice, row.value, x.value, *dynamic, attrs=attrs).result,
    )
