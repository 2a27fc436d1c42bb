"""A plugin's dialect and folds, which are like built-in ones but checked for common mistakes.

mypy finds these mistakes in the built-in dialects. In a plugin they would otherwise be ignored, or
show up much later as a crash that has none of the plugin's code in its traceback.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Real
from typing import Any, Unpack

from pyir_opt import dialects
from pyir_opt.dialects import folds as folding
from pyir_opt.dialects.folds import Fold, Folded, Known
from pyir_opt.dialects.numeric import dtype_of, np, stored_type
from pyir_opt.ir import (
    Attribute,
    Constraint,
    Dialect,
    DialectType,
    Key,
    Kind,
    MemRefType,
    OpDef,
    Operation,
    TensorType,
    UnrankedMemRefType,
    Value,
    did_you_mean,
)
from pyir_opt.ir.effects import Access, Effect
from pyir_opt.ir.groups import OperandGroup, ResultGroup
from pyir_opt.ir.opdef import Declaration, Meaning
from pyir_opt.plugins import Mistake

_LISTS = {
    "operands": (OperandGroup, 'Operand("x")'),
    "results": (ResultGroup, 'Result("y")'),
    "attrs": (Key, 'Key("size", keys.INT64)'),
    "effects": (Effect, "effects.MayFail()"),
    "regions": (str, '"body"'),
    "successors": (str, '"next"'),
    "parents": (str, '"func.func"'),
}
"""The parts of a declaration that are lists, each with the class of its items and an example."""


def define_dialect(name: str, *, partial: bool = False) -> Dialect:
    """Makes a dialect, in which to declare ops, types and attributes as the built-in ones do.

    If it is `partial`, whatever it does not declare passes through in the generic form.
    """
    if not name.isidentifier():
        raise ValueError(f"a dialect's name is one word, which '{name}' is not")
    if name in dialects.understood():
        raise ValueError(f"the dialect '{name}' is defined already")
    return dialects.add_dialect(_PluginDialect(name, partial=partial))


class _PluginDialect(Dialect):
    def declare(
        self, mnemonic: str, summary: str, traits: int = 0, **declared: Unpack[Declaration]
    ) -> OpDef:
        if mnemonic.startswith(f"{self.name}."):
            raise Mistake(f"the name '{mnemonic}' must not repeat that of its dialect")
        if mnemonic in self.ops:
            raise Mistake(f"the op '{self.name}.{mnemonic}' is declared already")
        _check_parts(declared)
        _check_types_and_targets(declared)
        return super().declare(mnemonic, summary, traits, **declared)

    def op(
        self, mnemonic: str, traits: int = 0, **declared: Unpack[Declaration]
    ) -> Callable[[Meaning], OpDef]:
        if not isinstance(mnemonic, str):
            raise Mistake('an op needs a name, as in @dialect.op("add", ...)')

        def define(meaning: Meaning) -> OpDef:
            defn = self.declare(mnemonic, meaning.__doc__ or "", traits, **declared)
            takes_runner = defn.regions or defn.effects.needs_runner
            _check_parameters(meaning, defn, "op", *(["runner"] if takes_runner else []))
            defn.meaning = _checked_meaning(meaning)
            return defn

        return define


def _check_parts(declared: Declaration) -> None:
    known = list(Declaration.__annotations__)
    for part, given in declared.items():
        if part not in known:
            raise Mistake(f"an op's declaration has no '{part}'{did_you_mean(part, known)}")
        if part in _LISTS and given is not None:
            cls, example = _LISTS[part]
            if not (isinstance(given, list | tuple) and all(isinstance(x, cls) for x in given)):
                raise Mistake(f"'{part}' must be a list, such as [{example}]")


def _check_types_and_targets(declared: Declaration) -> None:
    for group in (*declared.get("operands", ()), *declared.get("results", ())):
        if not isinstance(group.constraint, Constraint):
            raise Mistake(f"{group} needs a type, such as types.I32 or a TypeDef's `constraint`")
    for key in declared.get("attrs", ()):
        if not isinstance(key.kind, Kind):
            raise Mistake(f"${key.name} needs a kind, such as keys.INT64 or an AttrDef's `kind`")
    for effect in declared.get("effects", ()):
        if isinstance(effect, Access) and effect.positions and not callable(effect.positions):
            raise Mistake(f"{type(effect).__name__} takes a group of values, not its name")


def _check_parameters(function: Callable[..., Any], defn: OpDef, *leading: str) -> None:
    """The function must take the leading arguments, and then one for each operand."""
    if any(group.arity != "one" for group in defn.operands):
        return
    names = [*leading, *(group.name for group in defn.operands)]
    try:
        inspect.signature(function).bind(*names)
    except TypeError:
        raise Mistake(f"for '{defn.name}', write a function of ({', '.join(names)})") from None


def _checked_meaning(meaning: Meaning) -> Meaning:
    @wraps(meaning)
    def checked(op: Operation, *arguments: Any) -> Any:
        given = meaning(op, *arguments)
        if op.defn.has_one_result:
            return _as_result(given, op.result)
        given = [] if given is None else given
        if not isinstance(given, list | tuple) or len(given) != len(op.results):
            raise Mistake(f"the meaning of '{op.name}' must give a list, with one item a result")
        return list(map(_as_result, given, op.results))

    return checked


def _as_result(given: Any, result: Value) -> Any:
    """Gives an array the dtype of its result, since NumPy and Python widen numbers freely."""
    assert result.op
    type = stored_type(result.type)
    if isinstance(type, DialectType | MemRefType | UnrankedMemRefType):
        return given
    array, dtype = np.asanyarray(given), dtype_of(type)
    meaning, wanted = f"the meaning of '{result.op.name}'", f"for a result of type '{result.type}'"
    if array.dtype.kind in "OSU":
        raise Mistake(f"{meaning} gave {given!r} {wanted}")
    if array.dtype.kind in "fc" and dtype.kind in "biu":
        raise Mistake(f"{meaning} gave {array.dtype} {wanted}")
    if isinstance(type, TensorType) and type.static and array.shape != type.shape:
        raise Mistake(f"{meaning} gave the shape {array.shape} {wanted}")
    return array.astype(dtype, copy=False)


def folds(*defns: OpDef) -> Callable[[Fold], Fold]:
    """Gives these ops the fold `function(op, known, *operands)`."""

    def declare(fold: Fold) -> Fold:
        for defn in defns:
            _check_parameters(fold, defn, "op", "known")

        @wraps(fold)
        def checked(op: Operation, known: Known, *operands: Value) -> Folded:
            folded = fold(op, known, *operands)
            each = folded if isinstance(folded, Sequence) else [folded]
            if folded is not None and not all(_can_stand_for(op, one) for one in each):
                wanted = "another value, a number or None"
                raise Mistake(f"the fold '{fold.__name__}' must give {wanted}, not {folded!r}")
            return folded

        return folding.folds(*defns)(checked)

    return declare


def _can_stand_for(op: Operation, folded: object) -> bool:
    return (
        folded.op is not op if isinstance(folded, Value) else isinstance(folded, Attribute | Real)
    )
