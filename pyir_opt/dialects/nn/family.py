"""How an `nn` op is declared. Its verifier, result types and in-place variant all follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite, prod
from typing import Any

from pyir_opt.dialects.axes import AxesRule
from pyir_opt.dialects.nn.form import CallLike, settings_of
from pyir_opt.dialects.nn.in_place import declare_in_place_variant
from pyir_opt.dialects.nn.operands import INPUT, RESULT, SIZE_OPERANDS, is_float
from pyir_opt.dialects.nn.settings import DYNAMIC, NUMBER, SIZES, Setting
from pyir_opt.dialects.numeric import WORK, ActualExtents, Array, actual_extents, dtype_of, np
from pyir_opt.ir import I64, Dialect, Invalid, OpDef, Operation, Type, require, wrap
from pyir_opt.ir.effects import PURE, Effect
from pyir_opt.ir.extents import (
    Extents,
    ShapeRule,
    Size,
    Sizes,
    Symbols,
    inferred_types,
    result_shapes,
)
from pyir_opt.ir.groups import OperandGroup, ResultGroup
from pyir_opt.ir.interfaces import CHECKS_EXTENTS
from pyir_opt.ir.opdef import Meaning

dialect = Dialect("nn")


ElementRule = Callable[[Operation], Type]
"""The element type of the results. Raises `Invalid` if those of the operands do not fit."""


def common_element(types: Sequence[Type]) -> Type:
    require(types, "needs at least one operand")
    for type in types:
        if type.element is not types[0].element:
            raise Invalid(f"mixes element types '{types[0].element}' and '{type.element}'")
    return types[0].element


def shared_element(op: Operation) -> Type:
    return common_element(op.operand_types)


def input_element(op: Operation) -> Type:
    return op[INPUT].type.element


def nn_op(
    mnemonic: str,
    traits: int,
    operands: Sequence[OperandGroup],
    shape: ShapeRule,
    *settings: Setting[Any],
    result: ResultGroup = RESULT,
    element: ElementRule | None = shared_element,
    effects: Sequence[Effect] = PURE,
    numbers: Callable[..., Sizes | None] | None = None,
    axes: AxesRule | None = None,
    in_place: bool = False,
) -> Callable[[Meaning], OpDef]:
    """Declares an op from `meaning(op, extents, *operands)`, where `extents` are the actual ones.

    An absent operand is None, and size operands are not passed. Without an `element` rule, the
    result may have any element type. For an op that programs apply to shapes held in tensors,
    `numbers(op, e, *operands)` computes the result's integers from those of the operands.
    """

    def define(meaning: Meaning) -> OpDef:
        groups = list(operands)
        if any(setting.notation is SIZES for setting in settings):
            groups.append(SIZE_OPERANDS)
        defn = dialect.declare(
            mnemonic,
            meaning.__doc__ or "",
            traits,
            operands=groups,
            results=[result],
            attrs=settings,
            effects=effects,
            shapes=shape,
            format=CallLike(groups),
            check_types=[_check_settings, _check_shapes],
        )
        defn.meaning = _checked(meaning)
        defn.axes = axes
        defn.numbers = partial(on_shape_tensors, numbers) if numbers else None
        CHECKS_EXTENTS.on(defn)(_has_run_time_check)
        if element:
            _infer_with(defn, element)
        if in_place:
            declare_in_place_variant(dialect, defn)
        return defn

    return define


def on_shape_tensors(rule: Callable[..., Sizes | None], op: Operation, e: Symbols) -> Sizes | None:
    if any(type.element is not I64 or type.rank > 1 for type in op.operand_types + op.result_types):
        return None
    operands = list(map(e.numbers, op.operands))
    return None if None in operands else rule(op, e, *operands)


class _CheckFinder(Extents):
    found = False

    def on_equal(self, a: Size, b: Size) -> None:
        self.found = True

    def on_at_least(self, a: Size, b: Size, what: str) -> None:
        self.found = True


def _has_run_time_check(op: Operation) -> bool:
    """Whether the op's shape rule states anything that the types do not settle."""
    if all(value.type.static and value.type.rank for value in op.operands):
        return False  # No extent is dynamic, and no operand is a size.
    finder = _CheckFinder()
    result_shapes(op, finder)
    return finder.found


def _infer_with(defn: OpDef, element: ElementRule) -> None:
    @defn.infers
    def infer(op: Operation) -> Sequence[Type]:
        return inferred_types(op, element(op))

    @defn.checks_types
    def check_elements(op: Operation) -> None:
        wanted = element(op)
        for type in op.result_types:
            require(
                type.element is wanted, f"gives '{wanted}' elements, but its result is '{type}'"
            )


def _check_shapes(op: Operation) -> None:
    result_shapes(op, Extents())


def _check_settings(op: Operation) -> None:
    require(op.results, "must have a result")
    assert isinstance(op.defn.format, CallLike)
    op.defn.format.check_undeclared(op.defn, op.attrs)
    settings, element = settings_of(op.defn), op.results[0].type.element
    if SIZE_OPERANDS in op.defn.operands:
        wanted = sum(op[one].count(DYNAMIC) for one in settings if one.notation is SIZES)
        require(wanted == len(op[SIZE_OPERANDS]), f"must have {wanted} size operands")
    for setting in settings:
        if setting.notation is NUMBER and not is_float(element) and op[setting] is not None:
            number = op[setting]
            fits = isfinite(number) and wrap(int(number), element) == number
            require(fits, f"has {setting.name} = {number}, which is no value of '{element}'")


def _checked(meaning: Meaning) -> Meaning:
    """Runs the shape rule on the actual extents first."""

    def run(op: Operation, *given: Any) -> Array | list[Array]:
        runner = given[: len(given) - len(op.operands)]  # only a random op has one
        extents = actual_extents(op, given[len(runner) :])
        with np.errstate(all="ignore"):
            results = meaning(op, extents, *runner, *_by_role(op, extents))
            dtype = dtype_of(op.results[0].type)
            if op.defn.results[0].arity == "many":
                return [np.asarray(result, dtype) for result in results]
            return np.asarray(results, dtype)

    return run


def declare_terms(defn: OpDef, count: Callable[[Operation, Extents], int]) -> None:
    """Declares the work of an op that adds up `count` terms, in turn, for each element."""

    @WORK.on(defn)
    def work(op: Operation, arrays: Sequence[Array]) -> tuple[int, int]:
        extents = actual_extents(op, arrays)
        return count(op, extents), prod(extents.results[0])


def _by_role(op: Operation, extents: ActualExtents) -> list[Array | None]:
    arrays: list[Array | None] = []
    for group in op.defn.operands:
        if group.arity == "optional" and not group.positions(op):
            arrays.append(None)
        elif group is not SIZE_OPERANDS:
            arrays += [extents.arrays[value] for value in group.values(op)]
    return arrays
