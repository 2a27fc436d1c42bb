"""Typed access to an op's own attributes: `op[PERM]` reads one, and `PERM((1, 0))` makes one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast

from pyir_opt.ir.affine import AffineMap
from pyir_opt.ir.attributes import (
    FALSE,
    TRUE,
    UNIT,
    ArrayAttr,
    DenseArrayAttr,
    DialectAttr,
    DictAttr,
    FloatAttr,
    IntAttr,
    NamedAttr,
    StringAttr,
    SymbolRefAttr,
    number_attr,
)
from pyir_opt.ir.errors import Invalid
from pyir_opt.ir.memo import Memo
from pyir_opt.ir.spelling import Attribute
from pyir_opt.ir.types import I32, I64, FloatType, Type

if TYPE_CHECKING:
    from pyir_opt.ir.operation import Operation

T = TypeVar("T")
A = TypeVar("A", bound=Attribute)

_REQUIRED: Any = object()


Notation = Literal[
    "attribute", "literal", "type", "dictionary", "string", "boolean", "integer", "integers",
    "float", "keyword", "quoted", "symbol", "flags", "bracketed",
]  # fmt: skip
"""How a format line writes an attribute: in full, or in one of the shorter ways.

An enum is a `keyword` (`add`), `quoted` (`"add"`) or `bracketed` (`<add>`).
"""


class Kind(Generic[T]):
    """A set of attributes and their plain Python values. `decode` gives None for any other."""

    def __init__(
        self,
        description: str,
        decode: Callable[[Attribute], T | None],
        encode: Callable[[T], Attribute],
        notation: Notation = "attribute",
    ) -> None:
        self.description = description
        self.decode = decode
        self.encode = encode
        self.notation = notation


class Key(Generic[T]):
    """An inherent attribute, which may be absent if it has a default.

    With `stores_default`, an op that lacks the attribute is given the default, as in MLIR.
    """

    def __init__(
        self, name: str, kind: Kind[T], default: T = _REQUIRED, *, stores_default: bool = False
    ) -> None:
        self.name = name
        self.kind = kind
        self.default = default
        self.stores_default = stores_default
        self.values = Memo(self._decode)

    @property
    def required(self) -> bool:
        return self.default is _REQUIRED

    def __call__(self, value: T) -> NamedAttr:
        return self.name, self.kind.encode(value)

    def of(self, op: Operation) -> T:
        return self.values[op.attrs]

    def has_default_value(self, attrs: DictAttr) -> bool:
        """Whether the attribute has the default that ops store, so it need not be printed."""
        return self.stores_default and self.values[attrs] == self.default

    def _decode(self, attrs: DictAttr) -> T:
        attr = attrs.by_name.get(self.name)
        if attr is None:
            if self.required:
                raise Invalid(f"requires attribute '{self.name}'")
            return self.default
        value = self.kind.decode(attr)
        if value is None:
            wanted = self.kind.description
            raise Invalid(f"attribute '{self.name}' failed to satisfy constraint: {wanted}")
        return value


def optional_key(name: str, kind: Kind[T]) -> Key[T | None]:
    """An attribute that reads as None when it is absent."""
    return Key(name, cast("Kind[T | None]", kind), None)


def instance_of(cls: type[A], description: str, notation: Notation = "attribute") -> Kind[A]:
    """Returns the kind of the attributes of one class, which are read as they are."""
    return Kind(
        description, lambda attr: attr if isinstance(attr, cls) else None, lambda a: a, notation
    )


def integer(type: Type) -> Kind[int]:
    def decode(attr: Attribute) -> int | None:
        return attr.value if isinstance(attr, IntAttr) and attr.type is type else None

    return Kind(
        f"{type.bitwidth}-bit signless integer attribute",
        decode,
        lambda n: IntAttr(n, type),
        "integer",
    )


def confined(kind: Kind[T], description: str, accepts: Callable[[T], bool]) -> Kind[T]:
    """The attributes of a kind whose values pass a test. The description adds to the kind's."""

    def decode(attr: Attribute) -> T | None:
        value = kind.decode(attr)
        return value if value is not None and accepts(value) else None

    return Kind(f"{kind.description} {description}", decode, kind.encode, kind.notation)


def floating(type: FloatType) -> Kind[float]:
    def decode(attr: Attribute) -> float | None:
        return attr.value if isinstance(attr, FloatAttr) and attr.type is type else None

    description = f"{type.bitwidth}-bit float attribute"
    return Kind(description, decode, lambda value: number_attr(value, type), "float")


def dense_array(element: Type) -> Kind[tuple[int, ...]]:
    def decode(attr: Attribute) -> tuple[int, ...] | None:
        return attr.values if isinstance(attr, DenseArrayAttr) and attr.element is element else None

    def encode(values: tuple[int, ...]) -> Attribute:
        return DenseArrayAttr(element, values)

    return Kind(f"{element} dense array attribute", decode, encode, "integers")


def array_of(item: Kind[T], description: str) -> Kind[tuple[T, ...]]:
    def decode(attr: Attribute) -> tuple[T, ...] | None:
        if not isinstance(attr, ArrayAttr):
            return None
        values = tuple(value for one in attr.items if (value := item.decode(one)) is not None)
        return values if len(values) == len(attr.items) else None

    return Kind(description, decode, lambda values: ArrayAttr(tuple(map(item.encode, values))))


def numbered_enum(
    type: Type, cases: Sequence[str] | Mapping[str, int], notation: Notation = "keyword"
) -> Kind[str]:
    """A word that is stored as its number, which by default is its position among the cases."""
    numbers = cases if isinstance(cases, Mapping) else {case: i for i, case in enumerate(cases)}
    listed = ", ".join(map(str, numbers.values()))
    description = f"allowed {type.bitwidth}-bit signless integer cases: {listed}"
    return _enum(description, {case: IntAttr(n, type) for case, n in numbers.items()}, notation)


def dialect_enum(opening: str, cases: Sequence[str], notation: Notation) -> Kind[str]:
    """A word that is stored in a dialect's attribute, between its `opening` and a `>`."""
    attrs = {case: DialectAttr(f"{opening}{case}>") for case in cases}
    return _enum(f"one of {opening}{'|'.join(cases)}>", attrs, notation)


def string_enum(cases: Sequence[str], notation: Notation = "keyword") -> Kind[str]:
    """A word that is stored as a string."""
    return _enum(f"one of {', '.join(cases)}", {case: StringAttr(case) for case in cases}, notation)


def _enum(description: str, attrs: dict[str, Any], notation: Notation) -> Kind[str]:
    def encode(case: str) -> Attribute:
        if case not in attrs:
            expected = "expected string or keyword containing one of the following enum values"
            raise Invalid(f"{expected}: {', '.join(attrs)}")
        return cast(Attribute, attrs[case])

    return Kind(description, {attr: case for case, attr in attrs.items()}.get, encode, notation)


ANY_ATTR = instance_of(Attribute, "any attribute")
DICTIONARY = instance_of(DictAttr, "dictionary of named attribute values", "dictionary")
ANY_TYPE = instance_of(Type, "any type attribute", "type")
SYMBOL_PATH = instance_of(SymbolRefAttr, "symbol reference attribute")
AFFINE_MAP = instance_of(AffineMap, "AffineMap attribute")
MAP = Key("map", AFFINE_MAP)
"""The map of an affine op. Passes find it here without loading that dialect."""
INT64 = integer(I64)
INT32_ARRAY, INT64_ARRAY = dense_array(I32), dense_array(I64)
INT64_LIST = array_of(INT64, "64-bit integer array attribute")
PRESENT: Kind[bool] = Kind("unit attribute", lambda attr: attr is UNIT or None, lambda _: UNIT)
BOOL: Kind[bool] = Kind(
    "bool attribute",
    lambda attr: attr is TRUE if attr in (TRUE, FALSE) else None,
    lambda value: TRUE if value else FALSE,
    "boolean",
)
STRING: Kind[str] = Kind(
    "string attribute",
    lambda attr: attr.value if isinstance(attr, StringAttr) else None,
    StringAttr,
    "string",
)
SYMBOL_NAME = Kind(STRING.description, STRING.decode, STRING.encode, "symbol")
SYMBOL: Kind[str] = Kind(
    "flat symbol reference attribute",
    lambda attr: attr.path[0] if isinstance(attr, SymbolRefAttr) and len(attr.path) == 1 else None,
    lambda name: SymbolRefAttr((name,)),
    "symbol",
)

SEGMENTS = Key("operandSegmentSizes", INT32_ARRAY)
"""The size of each group of operands, for an op with several optional or variadic groups."""
