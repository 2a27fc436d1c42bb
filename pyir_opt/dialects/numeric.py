"""What an op's meaning works with. NumPy loads only when a meaning first runs.

A meaning is `meaning(op, *operands)`, and returns its result, or a sequence if the op declares
any other number of results. Scalars and tensors alike are arrays, which it must not write to.
A linalg body runs once for all points of its parallel loops, so a scalar may arrive as an array
with one element for each point. The meaning of an op on scalars must therefore broadcast.

A memref is not an array but a `MemRef`; see `runtime.memory`. A meaning that takes one may be given
values with unset elements, which it must only pass on to that class.

An op gets a `Runner` after `op` if it has regions, or an effect that `Effects.needs_runner` lists.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from pyir_opt.ir import (
    F32,
    F64,
    I1,
    INDEX,
    Attribute,
    ComplexType,
    DenseAttr,
    DialectType,
    FloatAttr,
    FloatType,
    IntAttr,
    IntegerType,
    Interface,
    Invalid,
    MemRefType,
    Operation,
    Region,
    ResourceAttr,
    ShapedType,
    SparseAttr,
    Type,
    Value,
    VectorType,
    scalar_attr,
)
from pyir_opt.ir.elements import storage_size
from pyir_opt.ir.extents import Extents, Sizes, result_shapes
from pyir_opt.syntax import TypeDef

__all__ = ["Array", "Runner", "Undefined", "Unsupported", "dtype_of", "np", "to_array", "to_attr"]


class _LazyNumPy:
    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(import_module("numpy"), name)
        return value


if TYPE_CHECKING:
    import numpy as np

    from pyir_opt.runtime.globals import Globals
    from pyir_opt.runtime.memory import Memory

    Array = np.ndarray[Any, Any]
else:
    np, Array = _LazyNumPy(), Any


class Undefined(Exception):
    """The op has no defined result on these operands, as with a division by zero."""


class Unsupported(Exception):
    """We cannot compute this, though the program may be right."""


MOST_ELEMENTS = 1 << 27
_MOST_AXES = 64
"""NumPy has no array with more."""


def check_size(shape: Sequence[int]) -> None:
    """Refuses an enormous array before it is made."""
    if math.prod(max(extent, 1) for extent in shape) > MOST_ELEMENTS:
        raise Unsupported(f"a tensor of more than {MOST_ELEMENTS:,} elements")


def check_shape(shape: Sequence[int], type: Type) -> None:
    """Refuses the shape of a new tensor or buffer, if it is negative or enormous."""
    if min(shape, default=0) < 0:
        raise Undefined(f"a '{type}' cannot have the shape {list(shape)}")
    check_size(shape)


class ActualExtents(Extents):
    """Runs an op's shape rule on the arrays of its operands. Raises `Invalid` if they break it."""

    def __init__(self, op: Operation, arrays: Sequence[Array]) -> None:
        self.arrays = dict(zip(op.operands, arrays, strict=True))
        self.results = result_shapes(op, self)

    def shape(self, value: Value) -> Sizes:
        return list(self.arrays[value].shape)

    def knows_rank(self, value: Value) -> bool:
        return True

    def number(self, value: Value) -> int:
        return int(self.arrays[value])

    def numbers(self, value: Value) -> Sizes:
        return list(map(int, self.arrays[value].flat))


def actual_extents(op: Operation, arrays: Sequence[Array]) -> ActualExtents:
    """For a meaning: the op is undefined on arrays that break its shape rule."""
    try:
        extents = ActualExtents(op, arrays)
    except Invalid as fault:
        raise Undefined(str(fault)) from None
    for shape, result in zip(extents.results, op.results, strict=True):
        check_shape(shape, result.type)
    return extents


def actual_shape(op: Operation, *arrays: Array) -> Sizes:
    """The shape that the op's only result has on these operands."""
    return actual_extents(op, arrays).results[0]


WORK: Interface[Callable[[Operation, Sequence[Array]], tuple[int, int]]] = Interface()
"""For a meaning that loops: its iterations on these operands, and the elements in each."""

GIVES_POISON: Interface[Callable[..., Any]] = Interface()
"""`test(op, *operands)` is true where the result is poison, and the meaning made a number up."""

LEAVES_UNSET: Interface[Callable[..., Any]] = Interface()
"""The same for poison that a run must not depend on, which the interpreter marks as unset."""
TAKES_ARRAYS: Interface[Callable[[Operation], bool]] = Interface()
"""Whether the op's meaning takes and gives an array, and not a `MemRef`, for each memref."""


class Buffer(Protocol):
    """A copy of a tensor that is written piece by piece, and knows which elements are unset."""

    def write(self, part: Array, place: Callable[[Array, Array], None]) -> None:
        """`place(part, whole)` must only move the elements of one array into the other."""

    def result(self) -> Array: ...


class Runner(Protocol):
    """How a meaning runs other code, and reaches the state of the run."""

    @property
    def memory(self) -> Memory: ...

    @property
    def globals(self) -> Globals: ...

    def region(self, region: Region, args: Sequence[Array]) -> list[Array]:
        """Runs a region of the op, and returns the operands of the terminator that leaves it."""

    def value(self, value: Value) -> Array:
        """A value that is used inside the terminator of the region that has just run."""

    def operation(self, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
        """Runs one op by itself, on these arrays. It need not be a part of the program."""

    def print(self, text: str) -> None:
        """Adds to the program's output."""

    def call(self, caller: Operation, symbol: str, args: Sequence[Array]) -> list[Array]: ...

    def buffer(self, initial: Array) -> Buffer: ...

    def random(self) -> np.random.Generator:
        """Seeded by how many were asked for before, so that two runs of a program agree."""


_NATIVE_FLOATS = {"f16": "float16", "f32": "float32", "f64": "float64"}


def stored_type(type: Type) -> Type:
    """The builtin type of the arrays that stand for a type's values.

    A dialect may name one for a type of its own. In a memref, the axes of vectors come last.
    """
    if isinstance(type, MemRefType) and isinstance(vector := type.element, VectorType):
        return type if vector.scalable else MemRefType(type.shape + vector.shape, vector.element)
    if isinstance(type, DialectType) and isinstance(definition := type.definition, TypeDef):
        return definition.stored_as(type) if definition.stored_as else type
    return type


@cache
def dtype_of(type: Type) -> np.dtype[Any]:
    """The NumPy type of its elements. An integer of an unusual width is sign-extended."""
    if type.rank > _MOST_AXES:
        raise Unsupported(f"a tensor of more than {_MOST_AXES} axes")
    element = stored_type(type).element
    if element is I1:
        return np.dtype(bool)
    if isinstance(element, FloatType):
        return _float_dtype(element.name)
    if isinstance(element, ComplexType) and element.part in (F32, F64):
        return np.result_type(dtype_of(element.part), np.complex64)
    if isinstance(element, ComplexType) or not element.bitwidth or element.bitwidth > 64:
        raise Unsupported(f"values of type '{element}'")
    unsigned = isinstance(element, IntegerType) and element.signedness == "u"
    return np.dtype(f"{'u' * unsigned}int{max(8, 1 << (element.bitwidth - 1).bit_length())}")


def _float_dtype(name: str) -> np.dtype[Any]:
    if name in _NATIVE_FLOATS:
        return np.dtype(_NATIVE_FLOATS[name])
    if name in ("tf32", "f80", "f128"):
        raise Unsupported(f"values of type '{name}'")
    small = "bfloat16" if name == "bf16" else f"float{name[1]}_{name[2:].lower()}"
    scalar: type[np.generic] = getattr(import_module("ml_dtypes"), small)
    return np.dtype(scalar)


def to_array(attr: Attribute) -> Array:
    """The value of a constant. A splat takes no memory, whatever its shape."""
    if isinstance(attr, IntAttr | FloatAttr):
        attr = DenseAttr.filled(attr.type, attr)
    if isinstance(attr, SparseAttr):
        array = np.zeros(_static_shape(attr.type), dtype_of(attr.type))
        array[tuple(to_array(attr.indices).reshape(-1, array.ndim).T)] = to_array(attr.values)
        return array
    if isinstance(attr, ResourceAttr):
        data = attr.resource.data()
        if data is None or len(data) != (attr.type.count or 0) * storage_size(attr.type.element):
            raise Unsupported(f"the resource '{attr.resource.key}', whose data is missing or cut")
        return _decode(data, attr.type)
    if isinstance(attr, DenseAttr):
        return _decode(attr.data, attr.type)
    raise Unsupported(f"the constant {attr}")


def _decode(data: bytes, type: Type) -> Array:
    dtype, shape, width = dtype_of(type), _static_shape(type), type.element.bitwidth or 0
    if dtype.kind in "biu" and (spare := 8 * dtype.itemsize - width):
        # The bits above an element's width mean nothing. Two shifts extend it over them.
        stored = np.frombuffer(data, np.uint8).reshape(-1, storage_size(type.element))
        words = np.zeros((len(stored), dtype.itemsize), np.uint8)
        words[:, : stored.shape[1]] = stored
        flat = words.view(np.uint8 if dtype.kind == "b" else dtype).reshape(-1)
        flat = (flat << spare >> spare).view(dtype)
    else:
        flat = np.frombuffer(data, dtype)
    return np.broadcast_to(flat[0], shape) if flat.size == 1 else flat.reshape(shape)


def _static_shape(type: Type) -> tuple[int, ...]:
    return tuple(extent or 0 for extent in type.shape)


def spell_number(x: Array, type: Type) -> str:
    """Writes a scalar as MLIR's runtime library does: a float as C's `%g`, an `index` unsigned."""
    if not isinstance(type, FloatType):
        return str(int(x) % (1 << 64) if type is INDEX else int(x))
    return "-nan" if math.isnan(x) and np.signbit(x) else f"{float(x):g}"


def to_attr(array: Array, type: Type) -> Attribute:
    """The constant of a type that has these elements. One element stands for a splat."""
    flat = np.ascontiguousarray(array, dtype_of(type)).reshape(-1)
    if not isinstance(type, ShapedType):
        return scalar_attr(int.from_bytes(flat.tobytes(), "little"), type)
    if flat.dtype.kind in "iu" and (width := type.element.bitwidth or 0) != 8 * flat.itemsize:
        words = (flat & (1 << width) - 1).view(np.uint8).reshape(-1, flat.itemsize)
        flat = words[:, : storage_size(type.element)]
    return DenseAttr.of(type, flat.tobytes())
