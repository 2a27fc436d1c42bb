"""Finds the op that an unknown name stands for.

Closeness alone is a poor guide: `nn.sum` is one letter from `nn.sub`. So the tables of known names
are asked first, and a name counts as mistyped only if it is unlikely to be another function's.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from pyir_opt.ir.diagnostics import is_one_slip
from pyir_opt.syntax.hints import frameworks
from pyir_opt.syntax.hints.renamed import RENAMED, REPLACED
from pyir_opt.syntax.reader.base import FindDialect

_HEIRS_OF_STD = ("func", "arith", "math", "cf", "tensor", "memref")
_COMMON_DIALECTS = (*_HEIRS_OF_STD, "linalg", "scf", "affine", "vector", "bufferization", "nn")
_NEIGHBOURS = {"arith": ["math"], "math": ["arith"], "nn": ["math"]}
"""The dialects in which an op of the same name means the same."""

_EXTREMUM = "'arith.{0}imumf' for floats, or 'arith.{0}si' or 'arith.{0}ui' for integers"
_TO_WHOLE_NUMBER = "'math.trunc' to round toward zero"
_MISPLACED = {
    **{
        f"{prefix}{mnemonic}": _EXTREMUM.format(mnemonic)
        for prefix in ("", "arith.", "math.")
        for mnemonic in ("max", "min")
    },
    "arith.const": "'arith.constant'",
    "arith.trunc": f"'arith.truncf' or 'arith.trunci' for a narrower type, or {_TO_WHOLE_NUMBER}",
    "linalg.empty": "'tensor.empty'",
    "math.truncf": f"{_TO_WHOLE_NUMBER}, or 'arith.truncf' for a narrower type",
    "scf.return": "'scf.yield'",
    "tensor.constant": "'arith.constant dense<...>'",
    "tensor.fill": "'linalg.fill' or 'tensor.splat'",
    "tensor.matmul": "'linalg.matmul' or 'nn.matmul'",
    "tensor.slice": "'tensor.extract_slice'",
    "tensor.transpose": "'linalg.transpose' or 'nn.transpose'",
    "yield": "the yield of the op around it, such as 'linalg.yield' or 'scf.yield'",
}
_TYPE_SUFFIXES = {"f": "floats", "i": "integers", "si": "signed integers", "ui": "unsigned ones"}
_SHORTEST_WITH_A_WRONG_LETTER = 6
_IGNORE_NAN = ("arith.maxnumf", "arith.minnumf")
"""A name that is close to one of these may as well stand for `maximumf` or `minimumf`."""


def op_hint(name: str, find_dialect: FindDialect) -> str:
    """Returns advice to append to the message for an unknown op, or nothing."""
    old_name = name if "." in name else f"std.{name}"
    if old_name in RENAMED:
        return f"; it is now called '{RENAMED[old_name]}'"
    if old_name in REPLACED:
        return f"; MLIR no longer has it, so write {REPLACED[old_name]}"
    search = _Search(find_dialect)
    if advice := _MISPLACED.get(name) or search.in_frameworks(name) or search.elsewhere(name):
        return f"; write {advice}"
    meant = search.mistyped(name)
    return f"; did you mean '{meant}'?" if meant else ""


class _Search:
    def __init__(self, find_dialect: FindDialect) -> None:
        self.find_dialect = find_dialect

    def _ops(self, prefix: str) -> Collection[str]:
        dialect = self.find_dialect(prefix)
        return dialect.ops if dialect else ()

    def in_frameworks(self, name: str) -> str | None:
        """Reads `nn.sum`, `nn.ReLU` or `torch.aten.add.Tensor` as a function of a framework."""
        prefix, *path = name.split(".")
        words = [word for word in path if word not in ("aten", "nn", "functional")]
        if prefix not in frameworks.PREFIXES or not words:
            return None
        if words[0] in frameworks.FALSE_FRIENDS.get(prefix, ()):
            return None
        known = {op: f"'nn.{op}'" for op in self._ops("nn")} | frameworks.EQUIVALENTS
        return next((known[op] for op in known if _letters(op) == _letters(words[0])), None)

    def elsewhere(self, name: str) -> str | None:
        """Finds the name under another prefix, or with a suffix for the type of its operands."""
        prefix, _, mnemonic = name.rpartition(".")
        if prefix in ("", "std"):
            homes = self._homes(mnemonic, _HEIRS_OF_STD)
            on_tensors = self._homes(mnemonic, ("linalg", "scf", "nn"))
            return " or ".join(homes) or self._typed_forms(mnemonic) or " or ".join(on_tensors)
        if prefix not in _NEIGHBOURS:
            return None
        if homes := self._homes(mnemonic, _NEIGHBOURS[prefix]):
            return homes[0]
        return None if prefix == "nn" else self._typed_forms(mnemonic)

    def _homes(self, mnemonic: str, prefixes: Iterable[str]) -> list[str]:
        return [f"'{prefix}.{mnemonic}'" for prefix in prefixes if mnemonic in self._ops(prefix)]

    def _typed_forms(self, mnemonic: str) -> str:
        """`add` may be `addf` or `addi`, and `divi` may be `divsi` or `divui`."""
        stem = mnemonic.removesuffix("i")
        return ", or ".join(
            f"{home} for {operands}"
            for suffix, operands in _TYPE_SUFFIXES.items()
            if stem == mnemonic or suffix != "f"
            for home in self._homes(stem + suffix, ("arith", "math"))
        )

    def mistyped(self, name: str) -> str | None:
        """Returns the op that the name is a slip of the fingers for, if there is just one."""
        prefix, dot, mnemonic = name.partition(".")
        if not dot:
            prefix, mnemonic = "func", name
        if not self.find_dialect(prefix):
            prefixes = [one for one in _COMMON_DIALECTS if is_one_slip(one, prefix.lower())]
            meant = [f"{one}.{mnemonic}" for one in prefixes if mnemonic in self._ops(one)]
        elif mnemonic in frameworks.LOOKALIKES:
            return None
        elif prefix == "math" and mnemonic.removesuffix("f") in self._ops(prefix):
            meant = [name.removesuffix("f")]  # C has `sqrtf` for `sqrt`.
        else:
            meant = [f"{prefix}.{op}" for op in self._ops(prefix) if _is_typo(mnemonic, op)]
        return meant[0] if len(meant) == 1 and meant[0] not in _IGNORE_NAN else None


def _is_typo(written: str, op: str) -> bool:
    if _letters(written) == _letters(op):
        return True
    if not is_one_slip(written, op) or _variant(written) != _variant(op):
        return False
    if len(written) > len(op):
        # A letter at either end makes a new function, as in `prelu` and `sinc`, unless it repeats.
        return op not in (written[1:], written[:-1]) or set(written) == set(op)
    if len(written) < len(op) or sorted(written) == sorted(op):
        return True
    # One changed letter turns `relu` into `selu`, and the last letter may name a type.
    return len(op) >= _SHORTEST_WITH_A_WRONG_LETTER and written[-1] == op[-1]


def _variant(mnemonic: str) -> list[str]:
    """Returns the parts in which one letter makes another op: rank, layout, extremum and sign."""
    return re.findall(r"\d|(?<=_)[cdfghmnqw]+(?![a-z])|(?:max|min)$|ui$", mnemonic)


def _letters(name: str) -> str:
    return name.lower().replace("_", "")
