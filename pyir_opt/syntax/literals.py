"""The values of strings, numbers and nested lists of them."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyir_opt.ir import (
    INDEX,
    ComplexType,
    DenseAttr,
    DenseStringsAttr,
    FloatType,
    IntegerType,
    Invalid,
    ShapedType,
    Type,
    require,
    storage_size,
    wrap,
)
from pyir_opt.ir.limits import MAX_LITERAL_DIGITS
from pyir_opt.ir.types import is_bit

Element = str | tuple[str, str] | list[Any]
"""A token, the two tokens of a complex number, or a list of elements."""

_ESCAPE = rb"\\([0-9a-fA-F]{2}|.)"
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def read_string(token: str) -> str:
    if "\\" not in token:
        return token[1:-1]
    raw = re.sub(_ESCAPE, _unescape, token[1:-1].encode(errors="surrogateescape"))
    return raw.decode(errors="surrogateescape")


def _unescape(match: re.Match[bytes]) -> bytes:
    if len(match[1]) == 2:
        return bytes([int(match[1], 16)])
    require(match[1] in _ESCAPED, "unknown escape in string literal")
    return _ESCAPED[match[1]]


def read_integer(token: str) -> int:
    if len(token) > MAX_LITERAL_DIGITS:
        raise Invalid(f"integer constant out of range: more than {MAX_LITERAL_DIGITS} digits")
    return int(token, 16 if "x" in token else 10)


def read_int64(token: str) -> int:
    value = read_integer(token)
    require(-(1 << 63) <= value < 1 << 63, "integer value too large")
    return value


def read_scalar(token: str, type: Type) -> int:
    """Returns an integer of the type, or the bits of a float."""
    if token in ("true", "false"):
        require(is_bit(type), "expected i1 type for 'true' or 'false' values")
        return int(token == "true")
    if isinstance(type, FloatType):
        return _read_float(token, type)
    require("." not in token, "floating point value not valid for specified type")
    legal = isinstance(type, IntegerType) or type is INDEX
    require(legal, "integer literal not valid for specified type")
    value, width = read_integer(token), type.bitwidth or 0
    signedness = type.signedness if isinstance(type, IntegerType) else "s"
    negative = token.startswith("-")
    if negative and signedness == "u":
        raise Invalid("negative integer literal not valid for unsigned integer type")
    needed = (~value if negative else value).bit_length() + (negative or signedness == "s")
    require(needed <= width or not value, "integer constant out of range for attribute")
    return wrap(value, type)


def _read_float(token: str, type: FloatType) -> int:
    if "." in token:
        return type.format.encode(float(token))
    if "x" not in token:
        hint = "add a trailing dot to make the literal a float"
        raise Invalid(f"unexpected decimal integer literal for a floating point value; {hint}")
    require(token[0] != "-", "hexadecimal float literal should not have a leading minus")
    bits = read_integer(token)
    require(bits.bit_length() <= type.bitwidth, "hexadecimal float constant out of range for type")
    return bits


def read_blob(token: str) -> bytes | None:
    """The bytes of `"0x..."`, or None if the string is anything else."""
    with suppress(ValueError):
        if token.startswith('"0x') and " " not in token:
            return bytes.fromhex(token[3:-1])
    return None


def flatten(element: Element) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of nested lists, and their leaves in order."""
    shape, level = [], [element]
    while lists := [item for item in level if isinstance(item, list)]:
        regular = len(lists) == len(level) and all(len(item) == len(lists[0]) for item in lists)
        require(regular, "tensor literal is invalid; ranks are not consistent between elements")
        shape.append(len(lists[0]))
        level = [inner for item in lists for inner in item]
    return tuple(shape), level


def check_elements_type(type: Type) -> None:
    require(isinstance(type, ShapedType), "elements literal must be a shaped type")
    require(type.static, "elements literal type must have static shape")


def read_elements(
    element: Element | None, type: Type, reserve: Callable[[int], None]
) -> DenseAttr | DenseStringsAttr:
    """`reserve` is told how many bytes the numbers will take, and may refuse them."""
    check_elements_type(type)
    shape, leaves = flatten([] if element is None else element)
    if element is None:
        require(not type.count, f"parsed zero elements, but type ({type}) expected at least 1")
    elif shape and shape != type.shape:
        shapes = f"({list(shape)}) does not match type ({list(type.shape)})"
        raise Invalid(f"inferred shape of elements literal {shapes}")
    if type.element.bitwidth is None:
        require(all(leaf[0] == '"' for leaf in leaves), "expected string elements for this type")
        strings = tuple(map(read_string, leaves))
        return DenseStringsAttr(type, strings[:1] if len(set(strings)) == 1 else strings)
    if isinstance(element, str) and element[0] == '"':
        return _read_hex_elements(element, type)
    reserve(len(leaves) * storage_size(type.element))
    return DenseAttr.from_bits(type, _read_numbers(leaves, type.element))


def _read_numbers(leaves: list[Any], element: Type) -> list[int]:
    is_complex = isinstance(element, ComplexType)
    if any(isinstance(leaf, tuple) != is_complex for leaf in leaves):
        raise Invalid(f"expected elements of type '{element}'")
    if isinstance(element, ComplexType):
        leaves, element = [part for leaf in leaves for part in leaf], element.part
    numbers = dict.fromkeys(leaves, 0)
    for token in numbers:
        require(token[0] != '"', "expected numeric elements, but parsed a string")
        if "." in token and not isinstance(element, FloatType):
            raise Invalid("expected integer elements, but parsed floating-point")
        numbers[token] = read_scalar(token, element)
    return [numbers[token] for token in leaves]


def _read_hex_elements(token: str, type: Type) -> DenseAttr:
    data, count = read_blob(token), type.count or 0
    if data is None:
        raise Invalid("expected string containing hex digits starting with `0x`")
    size = storage_size(type.element)
    packed = is_bit(type.element)
    if packed and data in (b"\0", b"\xff"):
        return DenseAttr.from_bits(type, data)
    if packed and len(data) == -(-count // 8):  # eight to a byte
        return DenseAttr.from_bits(type, (data[i // 8] >> i % 8 for i in range(count)))
    fits = len(data) in (size, size * count) and not packed
    require(fits, f"elements hex data size is invalid for provided type: '{type}'")
    return DenseAttr.of(type, data)
