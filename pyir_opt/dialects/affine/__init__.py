"""The `affine` ops that compute an index. Loops and accesses pass through in the generic form."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import (
    INDEX,
    OPERANDS,
    AffineExpr,
    AffineMap,
    Attribute,
    Dialect,
    DictAttr,
    Invalid,
    Key,
    Operation,
    Result,
    Value,
    require,
)
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Size, Sizes, Symbols
from pyir_opt.ir.keys import AFFINE_MAP
from pyir_opt.ir.opdef import Declaration
from pyir_opt.syntax import Draft, Form, Name, Printer

dialect = Dialect("affine", partial=True, attributes=())

MAP = Key("map", AFFINE_MAP)

_COUNT = "operand count and affine map dimension and symbol count must match"


class MapForm(Form):
    rule = "applied_map parenthesized_values [indices] [dict]"
    subrules = ('?applied_map: affine_map | foreign_attr [":" type] -> dialect_attr',)

    def read(
        self,
        op: Draft,
        map: Attribute,
        dims: list[Name],
        symbols: list[Name] | None,
        attrs: DictAttr | None,
    ) -> None:
        if not isinstance(map, AffineMap):
            raise Invalid("invalid kind of attribute specified")
        # MLIR holds only `affine.apply` to the split between dimensions and symbols.
        require(op.defn is not apply or len(dims) == map.dims, "dimension or symbol index mismatch")
        op.use(dims + (symbols or []), INDEX)
        op.add_attrs(attrs)
        op.set(MAP(map))
        op.types = [INDEX]

    def write(self, op: Operation, p: Printer) -> str:
        map = op[MAP]
        symbols = f"[{p.values(op.operands[map.dims :])}]" if map.symbols else ""
        return f" {p.show(map)}({p.values(op.operands[: map.dims])}){symbols}{p.attrs(op, MAP)}"


def _check_map(op: Operation) -> None:
    map = op[MAP]
    require(len(op.operands) == map.dims + map.symbols, _COUNT)
    if op.defn is apply:
        require(len(map.results) == 1, "mapping must produce one value")
    require(map.results, "affine map expect at least one result")


def _results(op: Operation, operands: Sequence[Array]) -> list[Array]:
    map = op[MAP]
    try:
        with np.errstate(divide="raise", over="ignore"):
            results = map.evaluate(operands[: map.dims], operands[map.dims :])
            return [np.asarray(result, np.int64) for result in results]
    except ArithmeticError:
        raise Undefined("division by zero, or overflow") from None


def _numbers(op: Operation, e: Symbols) -> Sizes | None:
    map, inputs = op[MAP], e.sizes(op.operands)

    def evaluate(expr: AffineExpr) -> Size | None:
        if not isinstance(expr, Binary):
            return expr.evaluate(inputs[: map.dims], inputs[map.dims :])
        a, b = evaluate(expr.lhs), evaluate(expr.rhs)
        if a is None or b is None or not (e.is_small(a) and e.is_small(b)):
            return None
        if expr.kind in ("+", "*"):
            return a + b if expr.kind == "+" else a * b
        if expr.kind == "ceildiv":
            return -e.floor_div(-a, b)
        return e.floor_div(a, b) if expr.kind == "floordiv" else a - b * e.floor_div(a, b)

    results = [evaluate(expr) for expr in map.results]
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
    return _results(op, operands)[0]


@dialect.op("min", **_ON_A_MAP)
def min_(op: Operation, *operands: Array) -> Array:
    """The least result of an affine map."""
    return np.asarray(reduce(np.minimum, _results(op, operands)))


@dialect.op("max", **_ON_A_MAP)
def max_(op: Operation, *operands: Array) -> Array:
    """The greatest result of an affine map."""
    return np.asarray(reduce(np.maximum, _results(op, operands)))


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
