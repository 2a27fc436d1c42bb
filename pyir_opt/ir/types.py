"""The builtin types."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pyir_opt.ir.affine import AffineMap
from pyir_opt.ir.errors import require
from pyir_opt.ir.floats import FLOAT_FORMATS, FloatFormat
from pyir_opt.ir.spelling import Attribute, Parameterized, Show

Extent = int | None
"""The size of one axis. None is `?`, and two of those are not known to be equal."""
Shape = tuple[Extent, ...]

MAX_INTEGER_WIDTH = (1 << 24) - 1


class _ShapeAndElement:
    """These attributes are in a base class so that they do not count as fields of every type."""

    shape: Shape
    """Empty for a scalar, and for an unranked type."""
    element: Type
    """A scalar is its own element."""


class Type(Attribute, _ShapeAndElement):
    """Every type has a `shape` and an `element`, so code need not tell scalars apart."""

    ranked: ClassVar[bool] = True

    def _finish(self) -> None:
        vars(self).setdefault("shape", ())
        vars(self).setdefault("element", self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static(self) -> bool:
        return self.ranked and None not in self.shape

    @property
    def count(self) -> int | None:
        """The number of elements, if that is known."""
        return math.prod(n or 0 for n in self.shape) if self.static else None

    @property
    def bitwidth(self) -> int | None:
        """The bits in one number, if the type is a number."""
        return None

    def with_element(self, element: Type) -> Type:
        """Returns this type with another element type. For a scalar, that is the element type."""
        return element


class IntegerType(Type):
    width: int
    signedness: Literal["", "s", "u"] = ""

    def _finish(self) -> None:
        super()._finish()
        limit = f"integer bitwidth is limited to {MAX_INTEGER_WIDTH} bits"
        require(self.width <= MAX_INTEGER_WIDTH, limit)

    @property
    def bitwidth(self) -> int:
        return self.width

    def spell(self, show: Show) -> str:
        return f"{self.signedness}i{self.width}"


def is_bit(type: Type) -> bool:
    """Whether it is `i1`, `si1` or `ui1`."""
    return isinstance(type, IntegerType) and type.width == 1


class IndexType(Type):
    @property
    def bitwidth(self) -> int:
        return 64

    def spell(self, show: Show) -> str:
        return "index"


class FloatType(Type):
    name: str

    @property
    def format(self) -> FloatFormat:
        return FLOAT_FORMATS[self.name]

    @property
    def bitwidth(self) -> int:
        return self.format.width

    def spell(self, show: Show) -> str:
        return self.name


class NoneType(Type):
    def spell(self, show: Show) -> str:
        return "none"


class ComplexType(Type):
    part: Type

    def _finish(self) -> None:
        super()._finish()
        require(isinstance(self.part, IntegerType | FloatType), "invalid element type for complex")

    @property
    def bitwidth(self) -> int:
        return 2 * (self.part.bitwidth or 0)

    def spell(self, show: Show) -> str:
        return f"complex<{show(self.part)}>"


class TupleType(Type):
    members: tuple[Type, ...]

    def spell(self, show: Show) -> str:
        return f"tuple<{', '.join(map(show, self.members))}>"


class FunctionType(Type):
    inputs: tuple[Type, ...]
    outputs: tuple[Type, ...]

    def spell(self, show: Show) -> str:
        return f"({', '.join(map(show, self.inputs))}) -> {spell_results(self.outputs, show)}"


def spell_results(types: Sequence[Type], show: Show) -> str:
    """Prints the types after `->`, in parentheses unless there is one that is not a function."""
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        return show(types[0])
    return f"({', '.join(map(show, types))})"


class DialectType(Type, Parameterized):
    """A dialect's type, kept as its text, with the aliases that the text mentions."""

    text: str
    aliases: tuple[tuple[str, Attribute], ...] = ()

    def _finish(self) -> None:
        super()._finish()
        self.expanded_size = len(self.text)  # its aliases are never written out

    def spell(self, show: Show) -> str:
        return self.text


class ShapedType(Type):
    """A container of elements: a tensor, a memref or a vector."""

    def with_element(self, element: Type) -> Self:
        fields = {name: getattr(self, name) for name in self._fields}
        return type(self)(*(fields | {"element": element}).values())

    def _spell(self, keyword: str, show: Show, *extras: Attribute | None) -> str:
        dims = "".join(f"{spell_extent(n)}x" for n in self.shape) if self.ranked else "*x"
        tail = "".join(f", {show(extra)}" for extra in extras if extra is not None)
        implied = " : i64" if keyword == "memref" else ""  # the type of a numbered memory space
        return f"{keyword}<{dims}{show(self.element)}{tail.removesuffix(implied)}>"


def spell_extent(extent: Extent) -> str:
    return "?" if extent is None else str(extent)


class VectorType(ShapedType):
    shape: Shape
    element: Type
    scalable: tuple[int, ...] = ()
    """The axes whose extent is a multiple of the machine's vector length."""

    def _finish(self) -> None:
        require(all(self.shape), "vector types must have positive constant sizes")
        legal = isinstance(self.element, IntegerType | IndexType | FloatType | DialectType)
        require(legal, f"vector elements must be int/index/float type but got '{self.element}'")

    def spell(self, show: Show) -> str:
        dims = (f"[{n}]x" if i in self.scalable else f"{n}x" for i, n in enumerate(self.shape))
        return f"vector<{''.join(dims)}{show(self.element)}>"


def is_scalable(type: Type) -> bool:
    return isinstance(type, VectorType) and bool(type.scalable)


_TENSOR_ELEMENTS = (IntegerType, IndexType, FloatType, ComplexType, VectorType, DialectType)


class AnyTensorType(ShapedType):
    """A ranked or an unranked tensor."""

    def _finish(self) -> None:
        super()._finish()
        legal = isinstance(self.element, _TENSOR_ELEMENTS)
        require(legal, f"invalid tensor element type: '{self.element}'")


class TensorType(AnyTensorType):
    shape: Shape
    element: Type
    encoding: Attribute | None = None

    def spell(self, show: Show) -> str:
        return self._spell("tensor", show, self.encoding)


class UnrankedTensorType(AnyTensorType):
    ranked: ClassVar[bool] = False
    element: Type

    def spell(self, show: Show) -> str:
        return self._spell("tensor", show)


class StridedLayout(Attribute):
    strides: tuple[Extent, ...]
    offset: Extent = 0

    def spell(self, show: Show) -> str:
        offset = "" if self.offset == 0 else f", offset: {spell_extent(self.offset)}"
        return f"strided<[{', '.join(map(spell_extent, self.strides))}]{offset}>"


class AnyMemRefType(ShapedType):
    """A ranked or an unranked reference to memory."""

    def _finish(self) -> None:
        super()._finish()
        legal = isinstance(self.element, (*_TENSOR_ELEMENTS, AnyMemRefType))
        require(legal, "invalid memref element type")


class MemRefType(AnyMemRefType):
    shape: Shape
    element: Type
    layout: Attribute | None = None
    space: Attribute | None = None

    def _finish(self) -> None:
        super()._finish()
        if isinstance(self.layout, StridedLayout):
            fits = len(self.layout.strides) == self.rank
            require(fits, "expected the number of strides to match the rank")
        elif isinstance(self.layout, AffineMap):
            mismatch = "memref layout mismatch between rank and affine map"
            require(self.layout.dims == self.rank, f"{mismatch}: {self.rank} != {self.layout.dims}")

    def spell(self, show: Show) -> str:
        return self._spell("memref", show, self.layout, self.space)


class UnrankedMemRefType(AnyMemRefType):
    ranked: ClassVar[bool] = False
    element: Type
    space: Attribute | None = None

    def spell(self, show: Show) -> str:
        return self._spell("memref", show, self.space)


def compatible_shapes(a: Type, b: Type) -> bool:
    """Whether the two could have the same shape at run time."""
    if not (a.ranked and b.ranked):
        return True
    pairs = zip(a.shape, b.shape, strict=False)
    return a.rank == b.rank and all(m is None or n is None or m == n for m, n in pairs)


I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
INDEX = IndexType()
