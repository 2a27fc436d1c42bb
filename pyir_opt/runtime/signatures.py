"""How a function is called once a pass has turned tensors in its signature into memrefs.

The new function must serve the callers of the old one. A tensor is a value, so the memref that
stands for one overlaps no other, and is read-only unless the tensor was writable. Nothing is
promised about the memory in which a former tensor is returned.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import NamedTuple

from pyir_opt.ir import (
    AnyMemRefType,
    AnyTensorType,
    FunctionType,
    Operation,
    Type,
    compatible_shapes,
)
from pyir_opt.ir.interfaces import WRITABLE_ARGUMENTS


class FormerTensors(NamedTuple):
    """The positions in a signature that had tensors before a pass, and have memrefs after it."""

    arguments: Set[int] = frozenset()
    results: Set[int] = frozenset()
    read_only: Set[int] = frozenset()
    """Those of the arguments that the function must not write."""


def former_tensors(
    old: FunctionType, new: FunctionType, writable: Set[int]
) -> FormerTensors | None:
    """Returns None if the signature has changed in any other way."""
    arguments = bufferized_positions(old.inputs, new.inputs)
    results = bufferized_positions(old.outputs, new.outputs)
    if arguments is None or results is None:
        return None
    return FormerTensors(arguments, results, arguments - writable)


def writable_positions(function: Operation) -> set[int]:
    """The arguments that a function, with or without a body, declares that it may overwrite."""
    declared = WRITABLE_ARGUMENTS.of(function)
    return set(declared(function)) if declared else set()


def bufferized_positions(old: Sequence[Type], new: Sequence[Type]) -> set[int] | None:
    """Returns where tensors have become memrefs, or None if the lists differ in another way."""
    if len(old) != len(new):
        return None
    changed = {index for index, type in enumerate(old) if type is not new[index]}
    return changed if all(_is_buffer_of(old[index], new[index]) for index in changed) else None


def _is_buffer_of(tensor: Type, memref: Type) -> bool:
    """The shapes may differ in a `?`, since a bufferizer drops a cast of what is returned."""
    are_shaped = isinstance(tensor, AnyTensorType) and isinstance(memref, AnyMemRefType)
    return are_shaped and tensor.element is memref.element and compatible_shapes(tensor, memref)
