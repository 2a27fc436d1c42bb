"""The room that a buffer takes, and arenas: bytes that `memref.view` divides among buffers."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from pyir_opt.buffers.accesses import is_return
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.lifetimes import Lifetimes
from pyir_opt.ir import (
    ComplexType,
    MemRefType,
    Operation,
    StridedLayout,
    Type,
    Value,
    VectorType,
    integer_of,
)
from pyir_opt.ir.layouts import has_identity_layout


class Footprint(NamedTuple):
    size: int
    alignment: int


def element_footprint(element: Type) -> Footprint | None:
    """Enough room for one element as LLVM lays it out, or None if the type does not tell.

    A number is padded to a power of two of bytes, and so is each innermost row of a vector.
    """
    if isinstance(element, ComplexType):
        part = element_footprint(element.part)
        return part and Footprint(2 * part.size, part.alignment)
    if isinstance(element, VectorType):
        if element.scalable or not (lane := element_footprint(element.element)):
            return None
        *rows, lanes = (extent or 1 for extent in element.shape or (1,))
        row = _next_power_of_two(lanes * lane.size)
        return Footprint(prod(rows) * row, row)
    if element.bitwidth is None:
        return None
    size = _next_power_of_two(-(-element.bitwidth // 8))
    return Footprint(size, size)


def _next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def elements_spanned(type: Type) -> int | None:
    """How many elements an allocation of this type has room for, if that is static."""
    if not isinstance(type, MemRefType) or has_identity_layout(type) or not type.count:
        return type.count if has_identity_layout(type) else None
    if not isinstance(layout := type.layout, StridedLayout):
        return None
    steps = [n for n in (layout.offset, *layout.strides) if n is not None and n >= 0]
    if len(steps) <= type.rank:
        return None
    offset, *strides = steps
    return (
        1 + offset + sum(((n or 1) - 1) * step for n, step in zip(type.shape, strides, strict=True))
    )


def footprint(type: Type) -> Footprint | None:
    """The room that an allocation of this type takes, if that is static."""
    count, element = elements_spanned(type), element_footprint(type.element)
    if count is None or element is None:
        return None
    return Footprint(count * element.size, element.alignment)


class Tenant(NamedTuple):
    """One buffer in an arena."""

    view: Operation
    offset: int
    size: int
    lifetime: range
    first: Operation
    last: Operation
    """It lives from the start of `first` to the end of `last`."""


class Arena(NamedTuple):
    memory: Value
    size: int
    is_returned: bool
    """Such an arena is a result of the function, which temporaries use until that is written."""
    tenants: list[Tenant]


def arenas_of(function: Operation) -> list[Arena]:
    """The static allocations that are used only through static views at constant offsets."""
    allocations = (op for op in function.walk() if op.name == "memref.alloc")
    candidates = [op.result for op in allocations if _is_divided(op.result)]
    if not candidates:
        return []
    lifetimes = Lifetimes(function, Aliases(), _is_view)
    returns = filter(is_return, lifetimes.ops[1:])
    roots = (lifetimes.root[x] for op in returns for x in op.operands if x in lifetimes.root)
    returned = set(lifetimes.upstream(roots))
    return [
        Arena(memory, memory.type.count or 0, memory in returned, _tenants(memory, lifetimes))
        for memory in candidates
        if memory in lifetimes.root
    ]


def _is_view(op: Operation) -> bool:
    return op.name == "memref.view"


def _is_divided(memory: Value) -> bool:
    views = [user for user in memory.users if user.name != "memref.dealloc"]
    return bool(memory.type.static and views) and all(
        _is_view(op) and integer_of(op.operands[1]) is not None and footprint(op.result.type)
        for op in views
    )


def _tenants(memory: Value, lifetimes: Lifetimes) -> list[Tenant]:
    found = []
    for value in lifetimes.takers[memory]:
        if (view := value.op) and (room := footprint(value.type)) and (life := lifetimes.of(value)):
            first, last = lifetimes.ops[life[0]], lifetimes.ops[life[-1]]
            offset = integer_of(view.operands[1]) or 0
            found.append(Tenant(view, offset, room.size, life, first, last))
    return found
