"""Reads Paddle's JSON into a tree of nodes, whose attributes are plain Python values.

Each JSON object first becomes a `Record`, which knows its place in the file and checks the types of
its fields.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from pyir_opt.ir import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    UNKNOWN_LOC,
    IRError,
    NameLoc,
    Origin,
    Source,
    TensorType,
    Type,
)
from pyir_opt.ir.limits import MAX_NESTING

VERSIONS = range(1, 5)
"""The formats of Paddle 3.0 to 3.3. For the ops that we read, later versions only store some
attributes in wider types, and add `output_size` to `repeat_interleave`."""
ABSENT = 0
"""The id of an optional operand that is not given."""

T = TypeVar("T")

_STRING_OR_BRACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|([{}])')
_KINDS = {int: "an integer", str: "a string", list: "a list"}


class Element(NamedTuple):
    """One of Paddle's element types, by the three names that its files have for it."""

    name: str
    tag: str
    """Its name in the type of a tensor."""
    code: int
    """Its number in a `.pdiparams` file."""
    type: Type


UINT8 = Element("uint8", "0.t_ui8", 20, I16)
"""Integers in `nn` are signed, so this one is held in the next wider type."""
ELEMENTS = (
    Element("bool", "0.t_bool", 0, I1),
    Element("int8", "0.t_i8", 21, I8),
    Element("int16", "0.t_i16", 1, I16),
    Element("int32", "0.t_i32", 2, I32),
    Element("int64", "0.t_i64", 3, I64),
    Element("float16", "0.t_f16", 4, F16),
    Element("bfloat16", "0.t_bf16", 22, BF16),
    Element("float32", "0.t_f32", 5, F32),
    Element("float64", "0.t_f64", 6, F64),
    UINT8,
)

_BY_TAG = {element.tag: element for element in ELEMENTS}
_TENSOR, _TENSOR_ARRAY = "0.t_dtensor", "1.t_dense_tensor_array"
_SPECIAL_FLOATS = {"INF": float("inf"), "-INF": float("-inf"), "NaN": float("nan")}
_MOST_AXES = 32


class Definition(NamedTuple):
    """A result or a block argument, with the type that the file gives it. A list has none."""

    id: int
    type: Type | None = None
    element: Element | None = None


class Body(NamedTuple):
    args: list[Definition]
    nodes: list[Node]


class Node(NamedTuple):
    """One Paddle op."""

    name: str
    operands: list[int]
    results: list[Definition]
    attrs: dict[str, object]
    bodies: list[Body]
    origin: Origin

    def error(self, message: object) -> IRError:
        return IRError(f"Paddle op '{self.name}' {message}", self.origin)


def read_program(source: Source) -> Body:
    top = _read_json(source)
    if not isinstance(top, Record) or "base_code" not in top.fields:
        raise IRError("this JSON is not a Paddle program: it has no 'base_code'", Origin(source))
    header = top.get("base_code", Record)
    if (magic := header.get("magic", str)) != "pir":
        raise IRError(f"not a Paddle program: its magic is '{magic}', not 'pir'", header.origin)
    if (version := header.get("version", int)) not in VERSIONS:
        supported = f"only versions {VERSIONS[0]} to {VERSIONS[-1]} are read"
        raise IRError(
            f"this Paddle program has format version {version}; {supported}", header.origin
        )
    return _body(top.get("program", Record).item("regions", 0, Record), 0)


def _body(region: Record, depth: int) -> Body:
    blocks = region.records("blocks")
    if len(blocks) > 1 or depth > MAX_NESTING // 2:
        raise region.damaged("a region has several blocks, or is nested too deeply")
    args = [_definition(arg, "#") for block in blocks for arg in block.records("args")]
    return Body(args, [_node(op, depth) for block in blocks for op in block.records("ops")])


def _node(op: Record, depth: int) -> Node:
    tag = op.get("#", str)
    if tag == "p":
        result, name = _definition(op.get("O", Record), "%"), op.item("A", 3, str)
        is_saved = "OA" not in op.fields or op.item("OA", 0, int)  # only a trainable program says
        kind = "parameter" if is_saved else "scratch"
        return Node(kind, [], [result], {"name": name}, [], op.origin)
    attrs = {attr.get("N", str): _attribute(attr.get("AT", Record)) for attr in op.records("A")}
    origin = op.origin
    if isinstance(layer := attrs.get("struct_name"), str):
        origin.written = NameLoc(layer, UNKNOWN_LOC)
    regions = op.records("regions") if "regions" in op.fields else []
    return Node(
        f"builtin.{tag[2:]}" if tag.startswith("0.") else tag.removeprefix("1.").removeprefix("2."),
        [operand.get("%", int) for operand in op.records("I")],
        [_definition(result, "%") for result in op.records("O")],
        attrs,
        [_body(region, depth + 1) for region in regions],
        origin,
    )


def _attribute(attr: Record) -> object:
    """Returns a number, a flag or a string, or a list of them. The converter checks which."""
    value = _plain(attr)
    if isinstance(value, list) and attr.get("#", str) == "0.a_array":
        return [_plain(item) for item in attr.records("D")]
    return value


def _plain(attr: Record) -> object:
    if "VD" in attr.fields:
        return _SPECIAL_FLOATS.get(attr.get("VD", str))
    return attr.fields.get("D")


def _definition(value: Record, key: str) -> Definition:
    id, stated = value.get(key, int), value.get("TT", Record)
    kind = stated.get("#", str)
    if kind not in (_TENSOR, _TENSOR_ARRAY):
        return Definition(id)
    tag, dims = stated.item("D", 0, Record).get("#", str), stated.item("D", 1, list)
    if tag not in _BY_TAG:
        raise IRError(
            f"the element type '{tag.removeprefix('0.t_')}' is not supported", stated.origin
        )
    if len(dims) > _MOST_AXES or not all(type(n) is int and n < 1 << 62 for n in dims):
        raise stated.damaged("expected a list of extents")
    shape = tuple(n if n >= 0 else None for n in dims)
    shape = (None, *shape) if kind == _TENSOR_ARRAY else shape  # held as a stack of its members
    return Definition(id, TensorType(shape, _BY_TAG[tag].type), _BY_TAG[tag])


class Record:
    """A JSON object. Any fault in it is an `IRError` at its opening brace."""

    __slots__ = ("fields", "offset", "source")

    def __init__(self, fields: dict[str, Any], source: Source, offset: int) -> None:
        self.fields = fields
        self.source = source
        self.offset = offset

    @property
    def origin(self) -> Origin:
        return Origin(self.source, self.offset)

    def damaged(self, cause: str) -> IRError:
        return IRError(f"damaged Paddle program: {cause}", self.origin)

    def get(self, key: str, kind: type[T]) -> T:
        return self._checked(self.fields.get(key), kind, f"for '{key}'")

    def item(self, key: str, index: int, kind: type[T]) -> T:
        """Returns one member of the list under `key`."""
        items = self.get(key, list)
        found = items[index] if index < len(items) else None
        return self._checked(found, kind, f"at index {index} of '{key}'")

    def records(self, key: str) -> list[Record]:
        return [self._checked(one, Record, f"in '{key}'") for one in self.get(key, list)]

    def _checked(self, value: object, kind: type[T], where: str) -> T:
        if type(value) is not kind:
            raise self.damaged(f"expected {_KINDS.get(kind, 'an object')} {where}")
        return value


def _read_json(source: Source) -> object:
    starts = _starts_in_closing_order(source.text)
    try:
        return json.loads(source.text, object_hook=lambda one: Record(one, source, next(starts)))
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(source.text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the file ends too soon" if cut_short else error.msg.removesuffix(" at").lower()
        raise IRError(f"invalid JSON: {cause}", Origin(source, error.pos)) from None
    except (RecursionError, ValueError):
        raise IRError("JSON that nests too deeply, or has a huge number", Origin(source)) from None


def _starts_in_closing_order(text: str) -> Iterator[int]:
    """The decoder gives no positions, but it calls its hook as each object closes."""
    still_open = []
    for match in _STRING_OR_BRACE.finditer(text):
        if match[1] == "{":
            still_open.append(match.start())
        elif match[1]:
            yield still_open.pop()
