"""Actions for attributes."""

from __future__ import annotations

from pyir_opt.ir import (
    F64,
    FALSE,
    I1,
    I64,
    TRUE,
    UNIT,
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DenseAttr,
    DialectAttr,
    DictAttr,
    DistinctAttr,
    Extent,
    FloatType,
    IntegerType,
    Invalid,
    NamedAttr,
    SparseAttr,
    StridedLayout,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    Type,
    require,
    scalar_attr,
)
from pyir_opt.syntax.literals import (
    Element,
    check_elements_type,
    flatten,
    read_elements,
    read_scalar,
    read_string,
)
from pyir_opt.syntax.reader.base import BaseReader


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

    def dialect_attr(self, text: str, type: Type | None) -> Attribute:
        if alias := self.use_alias(text):
            require(type is None, "an alias cannot be given a type")
            return alias
        return DialectAttr(self.dialect_text(text), self.aliases_in(text), type)

    def complex_element(self, real: str, imaginary: str) -> Element:
        return real, imaginary

    def dense_attr(self, element: Element | None, type: Type) -> Attribute:
        return read_elements(element, type, self.expand)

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
