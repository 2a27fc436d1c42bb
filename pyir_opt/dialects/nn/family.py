"""How an `nn` op is declared. Its verifier, result types and in-place variant all follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite, prod
from typing import Any

from pyir_opt.buffers.ownership import check_ownership
from pyir_opt.dialects.axes import AxesRule
from pyir_opt.dialects.nn.form import CallLike, settings_of
from pyir_opt.dialects.nn.operands import INPUT, RESULT, SIZE_OPERANDS, is_float
from pyir_opt.dialects.nn.settings import DYNAMIC, INTO, NUMBER, SIZES, Setting
from pyir_opt.dialects.numeric import WORK, Array, actual_extents, dtype_of, np
from pyir_opt.ir import (
    I64,
    Dialect,
    DictAttr,
    Invalid,
    OpDef,
    Operation,
    Type,
    compatible_shapes,
    require,
    wrap,
)
from pyir_opt.ir.effects import PURE, Effect, Writes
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
from pyir_opt.ir.interfaces import CHECKS_EXTENTS, ELEMENTWISE_ACCESS, VARIANTS, Variant
from pyir_opt.ir.opdef import Meaning
from pyir_opt.ir.traits import COMMUTATIVE, ELEMENTWISE, IN_PLACE

dialect = Dialect("nn", keeps_undeclared=True)


ElementRule = Callable[[Operation], Type]
"""The element type of the results. Raises `Invalid` if those of the operands do not fit."""


def common_element(types: Sequence[Type]) -> Type:
    require(types, "needs at least one operand")
    for type in types:
        if type.element is not types[0].element:
            raise Invalid(f"mixes element types '{types[0].element}' and '{type.element}'")
    return types[0].element


def _shared_element(op: Operation) -> Type:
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
    element: ElementRule | None = _shared_element,
    effects: Sequence[Effect] = PURE,
    numbers: Callable[..., Sizes | None] | None = None,
    axes: AxesRule | None = None,
    in_place: bool = False,
    summary: str = "",
) -> Callable[[Meaning], OpDef]:
    """Declares an op from `meaning(op, extents, *operands)`, where `extents` are the actual ones.

    Size operands are not passed, since `extents` has their values. Without an `element` rule, the
    result may have any element type. For an op that programs apply to shapes held in tensors,
    `numbers(op, e, *operands)` computes the result's integers from those of the operands.
    """

    def define(meaning: Meaning) -> OpDef:
        groups = list(operands)
        if any(setting.notation is SIZES for setting in settings):
            groups.append(SIZE_OPERANDS)
        defn = dialect.declare(
            mnemonic,
            summary or meaning.__doc__ or "",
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
            _declare_in_place_variant(defn)
        return defn

    return define


def on_shape_tensors(rule: Callable[..., Sizes | None], op: Operation, e: Symbols) -> Sizes | None:
    """Runs a `numbers` rule, if all the op's values are `i64` scalars or vectors that we track."""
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
        # A random op is given a `Runner` before its operands.
        extents = actual_extents(op, given[len(given) - len(op.operands) :])
        sizes = len(op[SIZE_OPERANDS]) if SIZE_OPERANDS in op.defn.operands else 0
        with np.errstate(all="ignore"):
            results = meaning(op, extents, *given[: len(given) - sizes])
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


# In-place variants: `nn.relu_` is `nn.relu`, but writes its result over an operand.


def _declare_in_place_variant(plain: OpDef) -> None:
    assert plain.format
    variant = dialect.declare(
        f"{plain.name.partition('.')[2]}_",
        f"`{plain.name}`, written over an operand.",
        plain.traits & ~COMMUTATIVE | IN_PLACE,  # A swap would change the destination.
        operands=plain.operands,
        results=plain.results,
        attrs=[*plain.keys.values(), INTO],
        effects=[*plain.effects.declared, Writes(_destination)],
        format=plain.format,
        check_types=[_check_variant],
    )
    variant.plain, variant.meaning, variant.infer = plain, plain.meaning, plain.infer
    variant.module_check = check_ownership
    ELEMENTWISE_ACCESS.on(plain)(_fitting)

    @VARIANTS.on(plain)
    def choose(op: Operation, destination: int | None) -> Variant | None:
        attrs: DictAttr = op.attrs.without(INTO.name)
        if destination is None:
            return plain, attrs
        return (variant, attrs.updated(INTO(destination))) if _fits(op, destination) else None


def _destination(op: Operation) -> Sequence[int]:
    return [op[INTO]]


def _fitting(op: Operation, result: int) -> Sequence[int]:
    return [position for position in range(len(op.operands)) if _fits(op, position)]


def _fits(op: Operation, position: int) -> bool:
    """Extents that meet are equal, so an operand that is not stretched has the result's size."""
    candidates = op.operand_types if op.defn.traits & ELEMENTWISE else op.operand_types[:1]
    if not 0 <= position < len(candidates):
        return False
    type, result = candidates[position], op.result.type
    stretched = any(m == 1 and n != 1 for m, n in zip(type.shape, result.shape, strict=False))
    return type.element is result.element and compatible_shapes(type, result) and not stretched


def _check_variant(op: Operation) -> None:
    for check in op.defn.plain.type_checks:
        check(op)
    require(_fits(op, op[INTO]), f"cannot write its result into operand #{op[INTO]}")
