"""`.npz` files that hold a function's arguments as `arg0..` and its results as `out0..`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported, dtype_of
from pyir_opt.ir import IRError, Type
from pyir_opt.runtime.compare import is_float, spell_shape
from pyir_opt.runtime.plan import has_shape


class DataFile:
    """Named arrays. Any fault in them is an `IRError` that names the file."""

    def __init__(self, name: str, arrays: Mapping[str, Array]) -> None:
        self.name = name
        self.arrays = arrays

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
        for key, type in zip(self._keys("arg", len(types)), types, strict=True):
            stored = self.arrays[key]
            array = _converted(stored, type)
            if array is None or not has_shape(array, type):
                found = f"{stored.dtype} of shape {spell_shape(stored.shape)}"
                raise IRError(f"'{key}' in '{self.name}' is {found}, which does not fit '{type}'")
            args.append(array)
        return args

    def results(self, types: Sequence[Type]) -> list[Array]:
        """They stay as stored, since expected values may be more precise than the program's."""
        keys = self._keys("out", len(types))
        pairs = zip(keys, types, strict=True)
        results = [_reinterpreted(self.arrays[key], type) for key, type in pairs]
        for key, result in zip(keys, results, strict=True):
            if not np.can_cast(result.dtype, np.clongdouble):
                raise IRError(f"'{key}' in '{self.name}' holds {result.dtype}, not numbers")
        return results

    def _keys(self, prefix: str, count: int) -> list[str]:
        keys = [f"{prefix}{index}" for index in range(count)]
        role = "arguments" if prefix == "arg" else "results"
        for key in keys:
            if key not in self.arrays:
                raise IRError(f"'{self.name}' has no '{key}'; the function has {count} {role}")
        if (extra := f"{prefix}{count}") in self.arrays:
            raise IRError(f"'{self.name}' has '{extra}', but the function has {count} {role}")
        return keys


def _reinterpreted(stored: Array, type: Type) -> Array:
    """An .npz keeps the bits of a bf16 or an f8, but not the name of its type."""
    dtype = dtype_of(type)
    nameless = stored.dtype.kind == "V" and stored.itemsize == dtype.itemsize
    return stored.view(dtype) if nameless else stored


def _converted(stored: Array, type: Type) -> Array | None:
    """The array in the type's own format, unless that would change a value."""
    try:
        stored, dtype = _reinterpreted(stored, type), dtype_of(type)
        with warnings.catch_warnings(action="ignore"):
            array = stored.astype(dtype)
            kept = np.array_equal(array, stored, equal_nan=is_float(stored))
    except (Unsupported, TypeError, ValueError):
        return None
    same_bits = {stored.dtype.kind, dtype.kind} == {"i", "u"} and stored.itemsize == dtype.itemsize
    return array if kept or same_bits else None


def pack(args: Sequence[Array], results: Sequence[Array] = ()) -> bytes:
    """The bytes of an .npz file."""
    named = {f"arg{index}": array for index, array in enumerate(args)}
    named |= {f"out{index}": array for index, array in enumerate(results)}
    file = BytesIO()
    np.savez(file, allow_pickle=False, **{key: _storable(array) for key, array in named.items()})
    return file.getvalue()


def _storable(array: Array) -> Array:
    array = np.asarray(array)
    return array.view(f"V{array.itemsize}") if array.dtype.isbuiltin == 2 else array
