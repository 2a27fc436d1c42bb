"""The ops that compute an index: by a map, or by counting in a mixed radix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

from pyir_opt.dialects.affine.base import (
    APPLIED_MAP_RULE,
    as_map,
    dialect,
    evaluate,
    overflows,
    write_applied,
)
from pyir_opt.dialects.affine.scopes import check_roles
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.mixed import STATIC_PART, MixedNames, merge, spell_mixed, split
from pyir_opt.dialects.numeric import LEAVES_UNSET, Array, Undefined, np
from pyir_opt.dialects.scf.base import MIXED_TUPLE_RULE
from pyir_opt.ir import (
    FALSE,
    INDEX,
    OPERANDS,
    TRUE,
    UNIT,
    AffineExpr,
    AffineMap,
    Attribute,
    DictAttr,
    Key,
    Kind,
    Operand,
    Operands,
    Operation,
    Result,
    Results,
    Type,
    Value,
    require,
)
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Size, Sizes, Symbols
from pyir_opt.ir.keys import MAP
from pyir_opt.ir.opdef import Declaration
from pyir_opt.syntax import Draft, Form, Name, Printer

_COUNT = "operand count and affine map dimension and symbol count must match"


class MapForm(Form):
    rule = "applied_map parenthesized_values [indices] [dict]"
    subrules = (APPLIED_MAP_RULE,)

    def read(
        self,
        op: Draft,
        map: Attribute,
        dims: list[Name],
        symbols: list[Name] | None,
        attrs: DictAttr | None,
    ) -> None:
        map = as_map(map)
        # MLIR holds only `affine.apply` to the split between dimensions and symbols.
        require(op.defn is not apply or len(dims) == map.dims, "dimension or symbol index mismatch")
        op.use(dims + (symbols or []), INDEX)
        op.add_attrs(attrs)
        op.set(MAP(map))
        op.types = [INDEX]

    def write(self, op: Operation, p: Printer) -> str:
        return f" {write_applied(op[MAP], op[MAP].dims, op.operands, p)}{p.attrs(op, MAP)}"


def _check_map(op: Operation) -> None:
    map = op[MAP]
    require(len(op.operands) == map.inputs, _COUNT)
    if op.defn is apply:
        require(len(map.results) == 1, "mapping must produce one value")
    require(map.results, "affine map expect at least one result")


def _numbers(op: Operation, e: Symbols) -> Sizes | None:
    map, inputs = op[MAP], e.sizes(op.operands)

    def size_of(expr: AffineExpr) -> Size | None:
        if not isinstance(expr, Binary):
            return expr.evaluate(inputs[: map.dims], inputs[map.dims :])
        a, b = size_of(expr.lhs), size_of(expr.rhs)
        if a is None or b is None or not (e.is_small(a) and e.is_small(b)):
            return None
        if expr.kind in ("+", "*"):
            return a + b if expr.kind == "+" else a * b
        if expr.kind == "ceildiv":
            return -e.floor_div(-a, b)
        return e.floor_div(a, b) if expr.kind == "floordiv" else a - b * e.floor_div(a, b)

    results = [size_of(expr) for expr in map.results]
    pick = e.minimum if op.defn is min_ else e.maximum
    return None if None in results else [reduce(pick, results)]


_ON_A_MAP: Declaration = {
    "effects": [MayBeUndefined()],
    "operands": [OPERANDS.typed(INDEX)],
    "results": [Result("result", INDEX)],
    "attrs": [MAP],
    "numbers": _numbers,
    "format": MapForm(),
    "check_types": [_check_map],
}


@dialect.op("apply", **_ON_A_MAP)
def apply(op: Operation, *operands: Array) -> Array:
    """The one result of an affine map."""
    return evaluate(op[MAP], operands)[0]


apply.module_check = check_roles


@dialect.op("min", **_ON_A_MAP)
def min_(op: Operation, *operands: Array) -> Array:
    """The least result of an affine map."""
    return np.asarray(reduce(np.minimum, evaluate(op[MAP], operands)))


@dialect.op("max", **_ON_A_MAP)
def max_(op: Operation, *operands: Array) -> Array:
    """The greatest result of an affine map."""
    return np.asarray(reduce(np.maximum, evaluate(op[MAP], operands)))


LEAVES_UNSET.on(apply, min_, max_)(lambda op, *operands: overflows(op[MAP], operands))


@folds(apply, min_, max_)
def _drop_trivial_map(op: Operation, known: Known, *inputs: Value) -> Folded:
    """apply (d0) -> (d0) (x) -> x, and a map to one number -> that number"""
    map = op[MAP]
    match map.results:
        case [Dim(position=position)]:
            return inputs[position]
        case [Symbol(position=position)]:
            return inputs[map.dims + position]
        case [Constant(value=number)]:
            return number
    return None


# ---- An index and its digits. The basis gives each digit's range, and may leave out the first.

LINEAR_INDEX, DIGITS = Operand("linear_index", INDEX), Operands("multi_index", INDEX)
DYNAMIC_BASIS = Operands("dynamic_basis", INDEX)
STATIC_BASIS = Key("static_basis", STATIC_PART)
_FLAG: Kind[bool] = Kind(
    "unit property", {UNIT: True, TRUE: True, FALSE: False}.get, lambda on: UNIT if on else FALSE
)
DISJOINT = Key("disjoint", _FLAG, False, stores_default=True)


def _read_basis(op: Draft, basis: MixedNames) -> None:
    static, names = split(basis)
    op.set(STATIC_BASIS(static))
    op.use(names, INDEX)


def _write_basis(op: Operation) -> str:
    return f"({spell_mixed(merge(op[STATIC_BASIS], op[DYNAMIC_BASIS]))})"


def _check_basis(op: Operation) -> None:
    require(
        op[STATIC_BASIS].count(None) == len(op[DYNAMIC_BASIS]),
        "mismatch between dynamic and static basis (kDynamic marker but no corresponding dynamic "
        "basis entry)",
    )


def _inner_basis(op: Operation, dynamic: Sequence[Array], digits: int) -> list[Array]:
    """Returns the range of each digit but the first, which takes whatever is left."""
    basis = merge(op[STATIC_BASIS], dynamic)
    return [np.asarray(size, np.int64) for size in basis[len(basis) - digits + 1 :]]


class DelinearizeForm(Form):
    rule = 'VALUE "into" mixed_tuple [dict] ":" types'
    subrules = (MIXED_TUPLE_RULE,)

    def read(
        self, op: Draft, index: Name, basis: MixedNames, attrs: DictAttr | None, types: list[Type]
    ) -> None:
        op.add_attrs(attrs)
        op.use([index], INDEX)
        _read_basis(op, basis)
        op.types = types

    def write(self, op: Operation, p: Printer) -> str | None:
        if not op.results:
            return None
        head = f" {op[LINEAR_INDEX].name} into {_write_basis(op)}"
        return f"{head}{p.attrs(op, STATIC_BASIS)} : {p.types(op.results)}"


@dialect.op(
    "delinearize_index",
    operands=[LINEAR_INDEX, DYNAMIC_BASIS],
    results=[Results("digits", INDEX)],
    attrs=[STATIC_BASIS],
    effects=[MayBeUndefined()],
    format=DelinearizeForm(),
)
def delinearize_index(op: Operation, index: Array, *dynamic: Array) -> list[Array]:
    """Splits an index into its digits in a mixed radix. Only the first may be negative."""
    digits = []
    for size in reversed(_inner_basis(op, dynamic, len(op.results))):
        if (size <= 0).any():
            raise Undefined(f"the basis has the element {size.min()}")
        index, digit = np.divmod(index, size)
        digits.append(digit)
    return [index, *reversed(digits)][: len(op.results)]


@delinearize_index.checks_types
def _check_delinearize(op: Operation) -> None:
    basis = op[STATIC_BASIS]
    require(
        len(op.results) - len(basis) in (0, 1),
        "should return an index for each basis element and up to one extra index",
    )
    _check_basis(op)
    is_positive = all(size is None or size > 0 for size in basis)
    require(is_positive, "no basis element may be statically non-positive")


class LinearizeForm(Form):
    rule = '[keyword{"disjoint"}] indices "by" mixed_tuple [dict] ":" type'
    subrules = (MIXED_TUPLE_RULE,)

    def read(
        self,
        op: Draft,
        disjoint: object,
        digits: list[Name],
        basis: MixedNames,
        attrs: DictAttr | None,
        type: Type,
    ) -> None:
        op.add_attrs(attrs)
        op.use(digits, INDEX)
        _read_basis(op, basis)
        if disjoint:
            op.set(DISJOINT(True))
        op.types = [type]

    def write(self, op: Operation, p: Printer) -> str:
        head = f"{' disjoint' * op[DISJOINT]} [{p.values(op[DIGITS])}] by {_write_basis(op)}"
        return f"{head}{p.attrs(op, STATIC_BASIS, DISJOINT)} : index"


@dialect.op(
    "linearize_index",
    operands=[DIGITS, DYNAMIC_BASIS],
    results=[Result("result", INDEX)],
    attrs=[STATIC_BASIS, DISJOINT],
    effects=[MayBeUndefined()],
    format=LinearizeForm(),
)
def linearize_index(op: Operation, *operands: Array) -> Array:
    """Joins digits in a mixed radix into one index."""
    count = len(op[DIGITS])
    sizes = _inner_basis(op, operands[count:], count)
    return evaluate(_joining_map(count), [*operands[:count], *sizes])[0]


@cache
def _joining_map(digits: int) -> AffineMap:
    """`(d0 * s0 + d1) * s1 + d2`, for three digits."""
    index: AffineExpr = Dim(0) if digits else Constant(0)
    for place in range(1, digits):
        index = index * Symbol(place - 1) + Dim(place)
    return AffineMap(digits, (index,), max(digits - 1, 0))


@LEAVES_UNSET.on(linearize_index)
def _is_poison(op: Operation, *operands: Array) -> Any:
    """The index overflows, or a digit is outside its basis though the op is `disjoint`."""
    count = len(op[DIGITS])
    digits, sizes = operands[:count], _inner_basis(op, operands[count:], count)
    is_poison = overflows(_joining_map(count), [*digits, *sizes])
    if op[DISJOINT]:
        for digit, size in zip(digits[1:], sizes, strict=True):
            is_poison = is_poison | (digit < 0) | (digit >= size)
    return is_poison


@linearize_index.checks_types
def _check_linearize(op: Operation) -> None:
    require(
        len(op[DIGITS]) - len(op[STATIC_BASIS]) in (0, 1),
        "should be passed a basis element for each index except possibly the first",
    )
    _check_basis(op)


@folds(delinearize_index, linearize_index)
def _drop_lone_digit(op: Operation, known: Known, *operands: Value) -> Folded:
    """An index of one digit -> that digit"""
    digits = op.results if op.defn is delinearize_index else op[DIGITS]
    return operands[0] if len(digits) == 1 else None
