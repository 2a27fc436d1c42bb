"""The named ops whose loops are all parallel: functions of elements, copies and fills."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from pyir_opt.dialects.linalg.bodies import ARITY, CAST, UNARY, apply, check_arity, declare_named
from pyir_opt.dialects.linalg.definition import dialect
from pyir_opt.dialects.linalg.generics import DIM, INDEXING_MAPS, index
from pyir_opt.dialects.linalg.named import MappedForm
from pyir_opt.dialects.linalg.view import (
    PARALLEL,
    Indexing,
    count_inputs,
    indexed_shape,
    scalar_types,
)
from pyir_opt.dialects.scalars import Formula, Scalar, cast
from pyir_opt.ir import (
    F64,
    I32,
    I64,
    INDEX,
    AffineMap,
    Invalid,
    Key,
    NamedAttr,
    OpDef,
    Operation,
    Type,
    require,
)
from pyir_opt.syntax import Draft, Printer, enum_attribute

KIND = Key("kind", enum_attribute(dialect, "elementwise_kind", list(ARITY)))


def _same_index(arity: int, op: Operation) -> Indexing:
    """Each operand is read at the init's index, unless it is a scalar."""
    check_arity(op, arity)
    require(count_inputs(op) == arity - 1, "expected op with 1 output")
    rank = op.operand_types[-1].rank
    scalar, identity = AffineMap(rank, ()), AffineMap.identity(rank)
    maps = tuple(identity if indexed_shape(type) else scalar for type in op.operand_types)
    return Indexing(maps, (PARALLEL,) * rank)


def _declare(name: str, summary: str, arity: int, formula: Formula, *keys: Key[Any]) -> OpDef:
    return declare_named(name, summary, partial(_same_index, arity), formula, arity, attrs=keys)


def _function(function: str, op: Operation, *args: Scalar) -> Scalar:
    return apply(function, *args[:-1])


_FUNCTIONS = {name: name for name in (*UNARY, "add", "sub", "mul", "div", "div_unsigned", "powf")}
_FUNCTIONS |= {"max": "max_signed", "min": "min_signed", "select": "select"}

for _name, _applied in _FUNCTIONS.items():
    _summary = f"Applies `{_name}` at each element."
    _declare(_name, _summary, ARITY[_applied] + 1, partial(_function, _applied))


def _copy(op: Operation, x: Scalar, out: Scalar) -> Scalar:
    return cast(x, out.type, op[CAST] == "cast_unsigned")


def pass_through(op: Operation, x: Scalar, out: Scalar) -> Scalar:
    return x


def _check_fill(op: Operation) -> None:
    require(
        count_inputs(op) == 1 and len(op.operands) == 2, "expected op with 1 input and 1 output"
    )
    value, init = op.operand_types
    require(scalar_types[value] is value, "expected op with scalar input")
    if value is not init.element:
        raise Invalid(
            f"expected fill value type ('{value}') to match output element type ('{init.element}')"
        )


copy = _declare("copy", "Copies each element, casting it to the init's type.", 2, _copy, CAST)
fill = _declare("fill", "Sets every element to one value.", 2, pass_through)
fill.type_checks.insert(0, _check_fill)


def _random(op: Operation, low: Scalar, high: Scalar, seed: Scalar, out: Scalar) -> Scalar:
    """Two rounds of a linear congruential generator, one for each index, scaled to the range."""

    def position(dim: int) -> Scalar:
        return cast(out.make(index, [], INDEX, DIM(dim)), I32)

    def integer(value: int, type: Type) -> Scalar:
        return cast(out.constant(value, I64), type)

    offset, column, row = integer(2**31 - 1, F64), position(1), position(0)
    state = seed
    for coordinate in (row, column):
        state = apply("mul", apply("add", coordinate, state), integer(1103515245, I32))
        state = apply("add", state, integer(12345, I32))
    positive = apply("add", offset, cast(state, F64))
    step = apply("mul", apply("sub", high, low), out.constant(2.3283064e-10, F64))
    return cast(apply("add", apply("mul", positive, step), low), out.type)


fill_rng_2d = declare_named(
    "fill_rng_2d",
    "Fills a matrix with numbers that follow from a seed and from their position.",
    lambda op: Indexing((*[AffineMap(2, ())] * 3, AffineMap.identity(2)), (PARALLEL, PARALLEL)),
    _random,
    arity=4,
)


def _identity_maps(types: Sequence[Type]) -> NamedAttr:
    return INDEXING_MAPS((AffineMap.identity(types[-1].rank),) * len(types))


class ElementwiseForm(MappedForm):
    rule = '"kind" "=" attribute ["indexing_maps" "=" attribute] named_operands'

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        kind, *rest = parts
        require(KIND.kind.decode(kind), "expected ElementwiseKind attribute")
        super().read(op, *rest)
        op.set((KIND.name, kind))
        if INDEXING_MAPS.name not in op.attrs.by_name:
            op.set(_identity_maps([type for _, type in op.operands if type]))

    def write_prefix(self, op: Operation, p: Printer) -> tuple[str, Sequence[Key[Any]]]:
        maps, written = super().write_prefix(op, p)
        return f" kind={p.show(op.attrs.by_name[KIND.name])}{maps}", (KIND, *written)

    def has_usual_maps(self, op: Operation) -> bool:
        return _identity_maps(op.operand_types) in op.attrs.entries


def _elementwise_indexing(op: Operation) -> Indexing:
    check_arity(op, ARITY[op[KIND]] + 1)
    return Indexing(op[INDEXING_MAPS], (PARALLEL,) * op.operand_types[-1].rank)


def _chosen_function(op: Operation, *args: Scalar) -> Scalar:
    check_arity(op, ARITY[op[KIND]] + 1)
    return apply(op[KIND], *args[:-1])


elementwise = declare_named(
    "elementwise",
    "Applies the function that `kind` names, to the elements that the maps pick.",
    _elementwise_indexing,
    _chosen_function,
    arity=None,
    attrs=[KIND, INDEXING_MAPS],
    format=ElementwiseForm(),
)
