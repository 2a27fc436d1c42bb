"""`.npz` files that hold a function's arguments as `arg0..` and its results as `out0..`.

What a memref argument holds when the function has returned is `after0..`, by its position.
An argument may have a mask, `poison0..`, which is true for each of its elements that is poison.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported, dtype_of, stored_type
from pyir_opt.ir import (
    BF16,
    I1,
    INDEX,
    AnyMemRefType,
    ComplexType,
    FloatType,
    FunctionType,
    IRError,
    Operation,
    Type,
    wrap,
)
from pyir_opt.ir.constraints import is_signless
from pyir_opt.runtime.compare import is_float, widened
from pyir_opt.runtime.outcome import named_outputs
from pyir_opt.runtime.plan import has_shape
from pyir_opt.runtime.unset import marked, mask_of, plain, source_of


class DataFile:
    """Named arrays. Any fault in them is an `IRError` that names the file."""

    def __init__(self, name: str, arrays: Mapping[str, Array]) -> None:
        self.name = name
        self.arrays = arrays
        self.has_exact_types = False
        """Whether it was saved for the very function that reads it, as with a reproducer."""

    @staticmethod
    def load(path: str) -> DataFile:
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
                return DataFile(path, {key: np.asarray(stored[key]) for key in stored.files})
        except OSError as error:
            raise IRError(f"cannot read '{path}': {error.strerror or error}") from None
        except Exception as error:  # zipfile, zlib and NumPy each raise their own
            raise IRError(f"'{path}' is not an .npz file of arrays: {error}") from None

    def arguments(self, types: Sequence[Type]) -> Sequence[Array]:
        args = []
        for key, type in zip(self._keys("arg", len(types)), map(stored_type, types), strict=True):
            args.append(self._exactly(key, type))
            if not has_shape(args[-1], type):
                raise self._mismatch(key, type)
        return args

    def arguments_of(self, function: Operation) -> Sequence[Array]:
        """As `arguments`, with the elements that the file calls poison marked as unset."""
        args = list(self.arguments(function.body.arg_types))
        for index, arg in enumerate(args):
            if (key := f"poison{index}") in self.arrays:
                mask = self.arrays[key]
                if mask.dtype != bool or mask.shape != arg.shape:
                    wanted = f"bool of shape {list(arg.shape)}"
                    raise IRError(f"'{key}' in '{self.name}' must be {wanted}")
                args[index] = marked(arg, mask, function)
        return args

    def results(self, types: Sequence[Type]) -> list[Array]:
        return list(map(self._expected, self._keys("out", len(types)), types))

    def outputs(self, function: FunctionType) -> dict[str, Array]:
        """Returns the results, and the final contents of those memrefs that the file gives."""
        memrefs = {
            index: self._expected(f"after{index}", type)
            for index, type in enumerate(function.inputs)
            if isinstance(type, AnyMemRefType) and f"after{index}" in self.arrays
        }
        return named_outputs(self.results(function.outputs), memrefs)

    def _expected(self, key: str, type: Type) -> Array:
        """Expected floats are not rounded, since they may be more precise than the program's."""
        type = stored_type(type)
        if not isinstance(type.element, FloatType | ComplexType):
            return self._exactly(key, type)
        numbers = self._numbers(key, type)
        return numbers if is_float(numbers) else widened(numbers)

    def _exactly(self, key: str, type: Type) -> Array:
        """Returns the array in the type's own dtype, provided that no value changes."""
        try:
            array = _converted(self._numbers(key, type), type)
        except Unsupported:
            array = None
        if array is None:
            raise self._mismatch(key, type)
        return array

    def _numbers(self, key: str, type: Type) -> Array:
        """Returns the numbers that an array stands for, which may be stored as their bits."""
        stored, element = self.arrays[key], type.element
        if stored.dtype == "V2":  # bf16 is the only type of this width that loses its name
            return stored.view(dtype_of(BF16))
        if element is BF16 and stored.dtype.kind == "u" and stored.itemsize == 2:  # from Paddle
            return stored.astype(np.uint16).view(dtype_of(BF16))
        holds = f"'{key}' in '{self.name}' holds"
        if stored.dtype == "V1":
            if self.has_exact_types and _is_small_float(element, 1):
                return stored.view(dtype_of(element))
            raise IRError(
                f"{holds} bytes of a type that the file does not name; view them as that type and "
                "save them as float32, as in x.view(ml_dtypes.float8_e4m3fn).astype('float32')"
            )
        if not np.can_cast(stored.dtype, np.clongdouble):
            raise IRError(f"{holds} {stored.dtype}, not numbers")
        if stored.dtype.kind in "iu" and _is_small_float(element, stored.itemsize):
            doubt = f"which may be the values of '{element}' or its bits"
            raise IRError(f"{holds} {stored.dtype}, {doubt}; save it as float32")
        return stored

    def _mismatch(self, key: str, type: Type) -> IRError:
        stored = self.arrays[key]
        found = f"{stored.dtype} of shape {list(stored.shape)}"
        return IRError(f"'{key}' in '{self.name}' is {found}, which does not fit '{type}'")

    def _keys(self, prefix: str, count: int) -> list[str]:
        keys = [f"{prefix}{index}" for index in range(count)]
        role = "arguments" if prefix == "arg" else "results"
        for key in keys:
            if key not in self.arrays:
                raise IRError(f"'{self.name}' has no '{key}'; the function has {count} {role}")
        if (extra := f"{prefix}{count}") in self.arrays:
            raise IRError(f"'{self.name}' has '{extra}', but the function has {count} {role}")
        return keys


def _is_small_float(element: Type, size: int) -> bool:
    """Whether it is a float of `size` bytes that NumPy lacks, which programs pass as bits."""
    if size == 2:
        return element is BF16
    return size == 1 and isinstance(element, FloatType) and element.bitwidth <= 8


def _converted(numbers: Array, type: Type) -> Array | None:
    """Converts the numbers to the type's dtype. Returns None if one of them does not fit."""
    dtype, element = dtype_of(type), type.element
    if numbers.dtype != dtype and _is_from_ml_dtypes(numbers):
        numbers = widened(numbers)
    has_no_sign = element is INDEX or (is_signless(element) and element is not I1)
    if numbers.dtype.kind == "u" and numbers.itemsize == dtype.itemsize and has_no_sign:
        return _from_bits(numbers, element)
    with warnings.catch_warnings(action="ignore"):
        array = numbers.astype(dtype)
        # Comparing an int64 with a float rounds it, so the way back is compared as well.
        copies = array, array.astype(numbers.dtype)
        if not all(np.array_equal(copy, numbers, equal_nan=is_float(numbers)) for copy in copies):
            return None
    if dtype.kind in "iu" and array.size:
        ends = int(array.min()), int(array.max())
        return array if all(wrap(end, element) == end for end in ends) else None
    return array


def _from_bits(bits: Array, element: Type) -> Array | None:
    """A signless integer may be given unsigned: 255 and -1 are the same `i8`."""
    spare = 8 * bits.itemsize - (element.bitwidth or 0)
    if ((bits << spare) >> spare != bits).any():
        return None
    return np.asarray((bits << spare).astype(dtype_of(element)) >> spare)


def _is_from_ml_dtypes(array: Array) -> bool:
    """Whether its type is one that `ml_dtypes` adds to NumPy. A file does not keep their names."""
    return bool(array.dtype.isbuiltin == 2)


def named_arguments(args: Sequence[Array]) -> dict[str, Array]:
    """Returns the arrays that stand for these arguments in a file."""
    named = {f"arg{index}": plain(arg) for index, arg in enumerate(args)}
    return named | {f"poison{i}": mask_of(arg) for i, arg in enumerate(args) if source_of([arg])}


def pack(
    args: Sequence[Array], results: Sequence[Array] = (), memrefs: Mapping[int, Array] = {}
) -> bytes:
    """Returns the bytes of an .npz file that holds these arguments and outputs.

    A memref with unset elements is left out, since no other run need give the same ones.
    """
    named = named_arguments(args)
    named |= named_outputs(results, {i: one for i, one in memrefs.items() if not source_of([one])})
    stored: dict[str, Any] = {key: _storable(array) for key, array in named.items()}
    file = BytesIO()
    np.savez(file, **stored)
    return file.getvalue()


def _storable(array: Array) -> Array:
    array = np.asarray(array)
    if not _is_from_ml_dtypes(array):
        return array
    return array.view("V2") if array.itemsize == 2 else array.astype(np.float32)
