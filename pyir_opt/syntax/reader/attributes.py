"""Actions for types and attributes. The latter include affine maps, locations and resources."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from pyir_opt.ir import (
    F64,
    FALSE,
    FLOAT_FORMATS,
    I1,
    I64,
    INDEX,
    TRUE,
    UNIT,
    UNKNOWN_LOC,
    AffineMap,
    AffineSet,
    ArrayAttr,
    Attribute,
    CallSiteLoc,
    ComplexType,
    DenseArrayAttr,
    DenseAttr,
    DialectAttr,
    DialectType,
    DictAttr,
    DistinctAttr,
    Extent,
    FileLoc,
    FloatType,
    FunctionType,
    FusedLoc,
    IntAttr,
    IntegerType,
    Invalid,
    Location,
    MemRefType,
    NamedAttr,
    NameLoc,
    NoneType,
    ResourceAttr,
    Shape,
    ShapedType,
    SparseAttr,
    StridedLayout,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    TupleType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    require,
    scalar_attr,
)
from pyir_opt.ir.affine import AffineExpr, Constant, Dim, Symbol, combine
from pyir_opt.ir.elements import ELIDED
from pyir_opt.syntax.drafts import DeferredLocation, InlineMap, Name
from pyir_opt.syntax.literals import (
    Element,
    check_elements_type,
    flatten,
    read_elements,
    read_int64,
    read_integer,
    read_scalar,
    read_string,
)
from pyir_opt.syntax.reader.base import BaseReader, location_size

Counts = tuple[int, int]
"""The number of dimensions and the number of symbols."""

Group = tuple[str, list[tuple[str, str]] | None]
Untyped = Callable[[Type], Attribute]
"""Elements that wait for their op to give them a type."""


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
        if known := self.use_alias(text) or self.declared(text):
            return known
        self.check_undeclared(text)
        return DialectType(text, self.aliases_in(text))

    def aliased_signature(self, text: str) -> Attribute:
        type = self.dialect_type(text)
        require(isinstance(type, FunctionType), "invalid kind of type specified")
        return type


def _shape(extents: list[str]) -> Shape:
    for extent in extents:
        if extent != "?" and not extent.isdigit():
            raise Invalid(f"invalid dimension '{extent}' for this type")
    return tuple(None if extent == "?" else read_int64(extent) for extent in extents)


class AttributeReader(BaseReader):
    def unit_attr(self) -> Attribute:
        return UNIT

    def bool_attr(self, token: str) -> Attribute:
        return TRUE if token == "true" else FALSE

    def number_attr(self, token: str, type: Type | None) -> Attribute:
        type = type or (F64 if "." in token else I64)
        return scalar_attr(read_scalar(token, type), type)

    def string_attr(self, token: str, type: Type | None) -> Attribute:
        return StringAttr(read_string(token), type)

    def symbol_attr(self, *path: str) -> Attribute:
        return SymbolRefAttr(path)

    def array_attr(self, items: list[Attribute] | None) -> Attribute:
        return ArrayAttr(tuple(items or ()))

    def entry(self, name: str, value: Attribute | None) -> NamedAttr:
        return name, value or UNIT

    def dict(self, *entries: NamedAttr) -> Attribute:
        seen: set[str] = set()
        for name, _ in entries:
            if name in seen:
                raise Invalid(f"duplicate key '{name}' in dictionary attribute")
            seen.add(name)
        return DictAttr.of(entries)

    def dense_array_attr(self, element: Type, tokens: list[str] | None) -> Attribute:
        legal = isinstance(element, IntegerType | FloatType)
        require(legal, f"expected integer or float type, got: '{element}'")
        whole_bytes = element is I1 or (element.bitwidth or 0) % 8 == 0
        require(whole_bytes, "element type bitwidth must be a multiple of 8")
        words = element is not I1 or all(token in ("true", "false") for token in tokens or ())
        require(words, "expected 'true' or 'false' values for i1 type")
        return DenseArrayAttr(element, tuple(read_scalar(token, element) for token in tokens or ()))

    def unknown_stride(self) -> str:
        return "?"

    def strided_attr(self, strides: list[int | str] | None, offset: int | str | None) -> Attribute:
        def extent(stride: int | str) -> Extent:
            return stride if isinstance(stride, int) else None

        return StridedLayout(tuple(map(extent, strides or ())), extent(offset or 0))

    def distinct_attr(self, number: int, value: Attribute | None) -> Attribute:
        require(number >= 0, "expected distinct ID")
        attr = DistinctAttr(number, value or UNIT)
        same = self.distinct.setdefault(number, attr) is attr
        require(same, "referenced attribute does not match previous definition")
        return attr

    def dialect_attr(self, text: str, type: Type | None = None) -> Attribute:
        if alias := self.use_alias(text):
            require(type is None, "an alias cannot be given a type")
            return alias
        if isinstance(declared := self.declared(text), DialectAttr):
            return declared.with_type(type)
        self.check_undeclared(text)
        keys = re.findall(r'dense_resource\s*<\s*("(?:[^"\\]|\\.)*"|[\w$.]+)', text)
        blobs = tuple(self.blobs[read_string(key) if key[0] == '"' else key] for key in keys)
        return DialectAttr(text, self.aliases_in(text), type, blobs)

    def complex_element(self, real: str, imaginary: str) -> Element:
        return real, imaginary

    def dense_attr(self, element: Element | None, type: Type) -> Attribute:
        return read_elements(element, type, self.expand)

    def untyped_dense(self, element: Element | None) -> Untyped:
        return partial(self.dense_attr, element)

    def untyped_sparse(self, indices: Element | None, values: Element | None) -> Untyped:
        return partial(self.sparse_attr, indices, values)

    def untyped_alias(self, name: str) -> Untyped:
        attr = self.dialect_attr(name, None)
        return lambda type: attr

    def sparse_attr(self, indices: Element | None, values: Element | None, type: Type) -> Attribute:
        check_elements_type(type)
        index_shape = (0, type.rank) if indices is None else flatten(indices)[0] or (1, type.rank)
        value_shape = (() if values is None else flatten(values)[0]) or index_shape[:1]
        require(len(value_shape) == 1, "expected 1-d tensor for sparse element values")
        rows_fit = index_shape[1:] == (type.rank,) or len(index_shape) == type.rank == 1
        require(
            rows_fit and index_shape[0] == value_shape[0],
            f"expected shape ({list(type.shape)}); inferred shape of indices literal "
            f"({list(index_shape)}); inferred shape of values literal ({list(value_shape)})",
        )
        places = read_elements(indices, TensorType(index_shape, I64), self.expand)
        assert isinstance(places, DenseAttr)
        for position, index in enumerate(places.integers()):
            if not 0 <= index < (type.shape[position % type.rank] or 0):
                row = position // type.rank
                raise Invalid(f"sparse index #{row} is not contained within the value shape")
        value_type = TensorType(value_shape, type.element)
        return SparseAttr(type, places, read_elements(values, value_type, self.expand))


class AffineReader(BaseReader):
    _inputs: dict[str, AffineExpr]
    """The dimensions and symbols of the current map or set, which precede its expressions."""

    def affine_inputs(self, dims: list[str] | None, symbols: list[str] | None = None) -> Counts:
        self._inputs = {}
        for kind, names in ((Dim, dims), (Symbol, symbols)):
            for position, name in enumerate(names or ()):
                require(name not in self._inputs, f"redefinition of identifier '{name}'")
                self._inputs[name] = kind(position)
        return len(dims or ()), len(symbols or ())

    def affine_input(self, name: str) -> AffineExpr:
        require(name in self._inputs, f"use of undeclared identifier '{name}'")
        return self._inputs[name]

    def inline_dim(self, name: Name) -> AffineExpr:
        return self._inline_input(name, Dim, self.inline_dims)

    def inline_symbol(self, name: Name) -> AffineExpr:
        return self._inline_input(name, Symbol, self.inline_symbols)

    def _inline_input(
        self, name: Name, kind: type[Dim | Symbol], names: dict[str, Name]
    ) -> AffineExpr:
        """The first mention of a value says whether it is a dimension or a symbol."""
        self.names_read -= 1  # The map depends on which names are equal, so their letters matter.
        spelling = self.source.text[name.start : name.end]
        if spelling not in self.inline_inputs:
            self.inline_inputs[spelling] = kind(len(names))
            names[spelling] = name
        return self.inline_inputs[spelling]

    def inline_map(self, results: list[AffineExpr] | AffineExpr | None) -> InlineMap:
        dims, symbols = self.inline_dims, self.inline_symbols
        self.inline_inputs, self.inline_dims, self.inline_symbols = {}, {}, {}
        listed = [results] if isinstance(results, AffineExpr) else results or ()
        return InlineMap(AffineMap(len(dims), tuple(listed), len(symbols)), dims, symbols)

    def affine_constant(self, token: str) -> AffineExpr:
        value = read_integer(token)
        require(value < 1 << 63, "constant too large for index")
        return Constant(value)

    def affine_negation(self, operand: AffineExpr) -> AffineExpr:
        return -operand

    def affine_binary(self, lhs: AffineExpr, kind: str, rhs: AffineExpr) -> AffineExpr:
        if kind == "-":
            return lhs - rhs
        if kind != "+" and rhs.dims:
            who = (
                "at least one of the multiply operands"
                if kind == "*"
                else f"right operand of {kind}"
            )
            fault = f"non-affine expression: {who} has to be either a constant or symbolic"
            require(kind == "*" and not lhs.dims, fault)
        return combine(kind, lhs, rhs)

    def constraint(
        self, lhs: AffineExpr, relation: str, _: str, rhs: AffineExpr
    ) -> tuple[AffineExpr, str]:
        return rhs - lhs if relation == "<" else lhs - rhs, "==" if relation == "=" else ">="

    def affine_map(self, counts: Counts, results: list[AffineExpr] | None) -> Attribute:
        return AffineMap(counts[0], tuple(results or ()), counts[1])

    def affine_set(
        self, counts: Counts, constraints: list[tuple[AffineExpr, str]] | None
    ) -> Attribute:
        return AffineSet(counts[0], tuple(constraints or [(Constant(0), "==")]), counts[1])


class LocationReader(BaseReader):
    def unknown_location(self) -> Location:
        return UNKNOWN_LOC

    def name_location(self, name: str, child: Location | None) -> Location:
        return NameLoc(read_string(name), child or UNKNOWN_LOC)

    def file_location(self, file: str, line: int, *rest: int | None) -> Location:
        column, end_line, end_column = (*rest, None, None)[:3]
        in_range = all(0 <= (number or 0) < 1 << 32 for number in (line, *rest))
        require(in_range, "expected integer line and column numbers in FileLineColRange")
        end = None if end_column is None else (line if end_line is None else end_line, end_column)
        return FileLoc(read_string(file), line, column or 0, end)

    def callsite_location(self, callee: Location, caller: Location) -> Location:
        return CallSiteLoc(callee, caller)

    def fused_location(self, metadata: Attribute | None, parts: list[Location] | None) -> Location:
        return FusedLoc(tuple(parts or ()), metadata)

    def deferred_location(self, alias: str) -> DeferredLocation:
        return DeferredLocation(alias, self.start)

    def location_alias(self, alias: str) -> Location:
        value = self.resolve_alias(alias)
        if not isinstance(value, Location):
            raise Invalid(f"expected location, but found '{value or alias}'")
        self.expand(location_size(value))
        return value


class ResourceReader(BaseReader):
    """Reads the `{-# ... #-}` at the end of a file, and the attributes that refer to it."""

    def untyped_resource(self, key: str) -> Untyped:
        return partial(self.resource_attr, key)

    def resource_attr(self, key: str, type: Type) -> Attribute:
        require(isinstance(type, ShapedType), "`dense_resource` expected a shaped type")
        if key != ELIDED:
            return ResourceAttr(type, self.blobs[key])
        self.elided_read += 1
        return ResourceAttr(type, self.blobs[key], self.elided_read)

    def section(self, name: str, groups: list[Group] | None) -> None:
        known = name in ("dialect_resources", "external_resources")
        require(known, f"unknown key '{name}' in file metadata dictionary")
        for owner, entries in groups or ():
            if name == "dialect_resources":
                self._read_blobs(owner, dict(entries or ()))
            # Builtin blobs belong to the attributes that use them, and go when those do.
            if (name, owner) != ("dialect_resources", "builtin"):
                self.file_metadata.setdefault(name, {}).setdefault(owner, {}).update(entries or ())

    def _read_blobs(self, owner: str, entries: dict[str, str]) -> None:
        dialect = self.find_dialect(owner)
        require(dialect, f"dialect '{owner}' is unknown")
        has_blobs = dialect and (dialect.partial or owner == "builtin")
        require(has_blobs, f"unexpected 'resource' section for dialect '{owner}'")
        for key, literal in entries.items():
            require(_is_blob(literal), f"expected hex string blob for key '{key}'")
            alignment = int.from_bytes(bytes.fromhex(literal[3:11]), "little")
            fault = f"expected hex string blob for key '{key}' to encode alignment in first 4 bytes"
            require(alignment.bit_count() <= 1, fault)
            if owner == "builtin":
                self.blobs[key].content = literal


def _is_blob(literal: str) -> bool:
    """Whether it is `"0x..."` with at least four bytes. A regex would take three times as long."""
    if not re.match('"0x[0-9a-fA-F]{8}', literal) or len(literal) % 2 or not literal.isascii():
        return False
    piece = 1 << 16
    pieces = (literal[start : start + piece].encode() for start in range(0, len(literal), piece))
    return b"".join(one.translate(None, b"0123456789abcdefABCDEF") for one in pieces) == b'"x"'
