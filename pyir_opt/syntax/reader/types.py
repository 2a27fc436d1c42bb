"""Actions for types."""

from __future__ import annotations

from pyir_opt.ir import (
    FLOAT_FORMATS,
    INDEX,
    AffineMap,
    Attribute,
    ComplexType,
    DialectAttr,
    DialectType,
    DictAttr,
    FloatType,
    FunctionType,
    IntAttr,
    IntegerType,
    Invalid,
    MemRefType,
    NoneType,
    Shape,
    StridedLayout,
    StringAttr,
    TensorType,
    TupleType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    require,
)
from pyir_opt.syntax.literals import read_int64, read_integer
from pyir_opt.syntax.reader.base import BaseReader


class TypeReader(BaseReader):
    def INTEGER_TYPE(self, token: str) -> Type:
        prefix, _, width = token.partition("i")
        return IntegerType(read_integer(width), "s" if prefix == "s" else "u" if prefix else "")

    def FLOAT_TYPE(self, token: str) -> Type:
        require(token in FLOAT_FORMATS, f"unknown floating point type '{token}'")
        return FloatType(token)

    def EXTENT(self, token: str) -> str:
        return token[:-1].strip()

    def index_type(self) -> Type:
        return INDEX

    def none_type(self) -> Type:
        return NoneType()

    def complex_type(self, part: Type) -> Type:
        return ComplexType(part)

    def tuple_type(self, members: list[Type] | None) -> Type:
        return TupleType(tuple(members or ()))

    def function_type(self, inputs: list[Type], outputs: list[Type]) -> Type:
        return FunctionType(tuple(inputs), tuple(outputs))

    def vector_type(self, extents: list[str], element: Type) -> Type:
        shape = _shape([extent.strip("[] \t\r\n") for extent in extents])
        scalable = tuple(axis for axis, extent in enumerate(extents) if extent[0] == "[")
        return VectorType(shape, element, scalable)

    def tensor_type(self, extents: list[str], element: Type, encoding: Attribute | None) -> Type:
        if extents != ["*"]:
            return TensorType(_shape(extents), element, encoding)
        require(encoding is None, "cannot apply encoding to unranked tensor")
        return UnrankedTensorType(element)

    def memref_type(self, extents: list[str], element: Type, *extras: Attribute) -> Type:
        layout = space = None
        for extra in extras:
            # Another dialect's attribute may be either; it is the layout if a space follows it.
            leads = isinstance(extra, DialectAttr) and len(extras) == 2 and layout is None
            if isinstance(extra, AffineMap | StridedLayout) or leads:
                require(space is None, "expected memory space to be last in memref type")
                layout = extra
            else:
                require(space is None, "multiple memory spaces specified in memref type")
                legal = isinstance(extra, IntAttr | StringAttr | DictAttr | DialectAttr)
                require(legal, "unsupported memory space Attribute")
                space = extra
        if isinstance(space, IntAttr) and not space.value:
            space = None
        if extents == ["*"]:
            require(layout is None, "cannot have affine map for unranked memref type")
            return UnrankedMemRefType(element, space)
        if isinstance(layout, AffineMap) and layout is AffineMap.identity(len(extents)):
            layout = None
        return MemRefType(_shape(extents), element, layout, space)

    def dialect_type(self, text: str) -> Attribute:
        alias = self.use_alias(text)
        return alias or DialectType(self.dialect_text(text), self.aliases_in(text))

    def aliased_signature(self, text: str) -> Attribute:
        type = self.dialect_type(text)
        require(isinstance(type, FunctionType), "invalid kind of type specified")
        return type


def _shape(extents: list[str]) -> Shape:
    for extent in extents:
        if extent != "?" and not extent.isdigit():
            raise Invalid(f"invalid dimension '{extent}' for this type")
    return tuple(None if extent == "?" else read_int64(extent) for extent in extents)
