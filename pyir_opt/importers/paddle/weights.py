"""Reads a `.pdiparams` file, which holds a program's parameters in the order of their names."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from math import prod

import numpy as np

from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array, dtype_of
from pyir_opt.importers.paddle import INPUT, PARAMETER, SCRATCH
from pyir_opt.importers.paddle.document import ELEMENTS, UINT8
from pyir_opt.ir import Invalid, IRError, Module, Operation, StringAttr, TensorType, Type, require
from pyir_opt.runtime import DataFile, find_entry

_HEADER = struct.Struct("<IQIi")
"""A version, the number of offset tables, another version, and the length of the descriptor."""
_ELEMENT_FIELD, _EXTENT_FIELD = 8, 16
"""The descriptor is a protobuf message, in which these keys come before the numbers."""
_BY_CODE = {element.code: element for element in ELEMENTS}


def weights_beside(program: str, module: Module, *, required: bool = False) -> dict[int, Array]:
    """Returns the saved parameters by argument position, or none if there is no such file."""
    _, main = find_entry(module, "main")
    names, types = _names(main, PARAMETER), main.body.arg_types
    if not names:
        return {}  # Paddle writes no file for such a program, or its weights are constants by now.
    path = f"{os.path.splitext(program)[0]}.pdiparams"
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return {}
        raise IRError(f"cannot read '{path}': {error.strerror}") from None
    arrays, offset = {}, 0
    for name, type in sorted({name: types[index] for index, name in names.items()}.items()):
        try:
            arrays[name], offset = _read_tensor(data, offset, type)
        except Invalid as fault:
            raise IRError(f"'{path}', at byte {offset}: parameter '{name}' {fault}") from None
    if offset < len(data):
        raise IRError(f"'{path}', at byte {offset}: more data than the program has parameters")
    scratch = {index: _zeros(types[index]) for index in _names(main, SCRATCH)}
    return scratch | {index: arrays[name] for index, name in names.items()}


def _zeros(type: Type) -> Array:
    return np.zeros([extent or 0 for extent in type.shape], dtype_of(type))


def with_weights(data: DataFile, module: Module, program: str) -> DataFile:
    """Returns the data with an array `argN` for each argument of `@main`.

    The file may give an argument under its Paddle name. It may also leave out the weights, and
    number only the inputs.
    """
    (_, main), weights = find_entry(module, "main"), weights_beside(program, module)
    arrays, inputs = dict(data.arrays), _names(main, INPUT)
    numbered = {key for key in arrays if key.startswith("arg") and key[3:].isdigit()}
    if weights and numbered == {f"arg{count}" for count in range(len(inputs))}:
        given = [arrays.pop(f"arg{count}") for count in range(len(inputs))]
        arrays |= {f"arg{index}": array for index, array in zip(inputs, given, strict=True)}
    for index, name in (inputs | _names(main, PARAMETER) | _names(main, SCRATCH)).items():
        if (known := data.arrays.get(name, weights.get(index))) is not None:
            arrays.setdefault(f"arg{index}", known)
        elif f"arg{index}" not in arrays:
            hint = "" if index in inputs else ", and there is no .pdiparams beside the program"
            raise IRError(f"'{data.name}' has neither 'arg{index}' nor '{name}'{hint}")
    return DataFile(data.name, arrays)


def _names(main: Operation, role: str) -> dict[int, str]:
    found = enumerate(attrs.by_name.get(role) for attrs in func.argument_attrs(main))
    return {index: name.value for index, name in found if isinstance(name, StringAttr)}


def _read_tensor(data: bytes, offset: int, type: Type) -> tuple[Array, int]:
    """Returns the tensor at this offset, and the offset of the next one."""
    start = offset + _HEADER.size
    require(start <= len(data), "is missing: the file ends too soon")
    *versions, length = _HEADER.unpack_from(data, offset)
    require(not any(versions) and length > 0, "has a damaged header")
    require(start + length <= len(data), "is cut short: the file ends too soon")
    numbers = list(_varints(data[start : start + length]))
    keys, values = numbers[::2], numbers[1::2]
    wanted_keys = [_ELEMENT_FIELD] + [_EXTENT_FIELD] * (len(values) - 1)
    require(values and keys == wanted_keys and values[0] in _BY_CODE, "has a damaged header")
    element, shape = _BY_CODE[values[0]], tuple(values[1:])
    stored = TensorType(shape, element.type)
    require(stored is type, f"is '{stored}' here, but '{type}' in the program")
    dtype = np.dtype(np.uint8) if element is UINT8 else dtype_of(type)
    end = start + length + prod(shape) * dtype.itemsize
    require(end <= len(data), "is cut short: the file ends too soon")
    array = np.frombuffer(data, dtype, prod(shape), start + length).reshape(shape)
    return array.astype(dtype_of(type)), end


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        require(shift < 64, "has a damaged header")
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0
