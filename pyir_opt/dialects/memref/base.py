"""What the `memref` ops share."""

from __future__ import annotations

from pyir_opt.ir import (
    Constraint,
    Dialect,
    MemRefType,
    Operand,
    Result,
    Shape,
    StridedLayout,
    Type,
    optional_key,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF
from pyir_opt.ir.keys import INT64, confined
from pyir_opt.ir.layouts import memory_space, strided_layout

dialect = Dialect("memref", partial=True)

MEMREF = Operand("memref", A_MEMREF)
SOURCE = Operand("source", A_MEMREF)
RESULT = Result("result", A_MEMREF)

A_STRIDED_MEMREF = Constraint(
    "strided memref of any type values", lambda type: strided_layout(type) is not None
)


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


ALIGNMENT = optional_key(
    "alignment",
    confined(
        INT64, "whose value is positive and whose value is a power of two > 0", is_power_of_two
    ),
)


def layout_of(type: Type) -> StridedLayout:
    """The strides and the offset of a type that is known to have them."""
    layout = strided_layout(type)
    assert layout
    return layout


def memref_like(type: Type, shape: Shape, layout: StridedLayout | None) -> MemRefType:
    """Returns the type of another view of the same elements, in the same memory space."""
    return MemRefType(shape, type.element, layout, memory_space(type))


def check_same_space(source: Type, result: Type) -> None:
    both = f"source memref type '{source}' and result memref type '{result}'"
    same = memory_space(source) is memory_space(result)
    require(same, f"different memory spaces specified for {both}")


def check_same_element(source: Type, result: Type) -> None:
    both = f"source memref type '{source}' and result memref type '{result}'"
    require(source.element is result.element, f"different element types specified for {both}")
