"""The rules for ops on scalars that build or edit ops, and so cannot be folds.

Each holds for every bit. `canonicalize` applies them everywhere, and fusion in the bodies it makes.
"""

from __future__ import annotations

import math

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith import OPERAND
from pyir_opt.ir import (
    AffineExpr,
    AffineMap,
    FloatAttr,
    OpDef,
    Operation,
    Value,
    constant_of,
    integer_of,
    splat_of,
    traits,
)
from pyir_opt.ir.affine import Constant, Dim, Symbol
from pyir_opt.ir.keys import MAP
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.extents import resolve_dim
from pyir_opt.transforms.folding import build_splat
from pyir_opt.transforms.hoisting import hoist_invariant

_MIRRORED = str.maketrans("lg", "gl")  # slt becomes sgt, and uge becomes ule.

_LARGEST_MAP = 100
"""The size limit of a composed map. A map that uses the last one twice is twice as large."""
_LARGEST_CONSTANT = 1 << 32
"""A map takes in only smaller constants, so that its own arithmetic cannot wrap."""


def _is_commutative(defn: OpDef) -> bool:
    """In `nn` the order of the operands also says which one an in-place variant overwrites."""
    return bool(defn.traits & traits.COMMUTATIVE) and defn.dialect_name != "nn"


@rule(_is_commutative, arith.cmpi)
def put_constant_last(op: Operation, rw: Rewriter) -> Outcome:
    """c + x -> x + c, and c < x -> x > c"""
    if not constant_of(op.operands[0]) or constant_of(op.operands[-1]):
        return None
    rw.set_operands(op, op.operands[::-1])
    if op.defn is arith.cmpi:
        mirrored = op[arith.CMPI_PREDICATE].translate(_MIRRORED)
        rw.set_attrs(op, op.attrs.updated(arith.CMPI_PREDICATE(mirrored)))
    return op


@rule(arith.divf)
def multiply_by_reciprocal(op: Operation, rw: Rewriter) -> Outcome:
    """x / c -> x * (1 / c), where c is a power of two: both round the same real number"""
    x, y = op.operands
    divisor = splat_of(y)
    if not isinstance(divisor, FloatAttr) or abs(math.frexp(divisor.value)[0]) != 0.5:
        return None
    format, reciprocal = divisor.type.format, 1 / divisor.value
    if format.width > 64 or not format.least_normal <= abs(reciprocal) <= format.maximum:
        return None
    factor = build_splat(rw, reciprocal, y.type)
    return factor and rw.build(arith.mulf, x, factor, attrs=op.attrs)


@rule(arith.mulf, arith.divf)
def cancel_signs(op: Operation, rw: Rewriter) -> Outcome:
    """-x * -y -> x * y, and likewise for a quotient"""
    x, y = op.operands
    if not ((left := x.made_by(arith.negf)) and (right := y.made_by(arith.negf))):
        return None
    return rw.build(op.defn, left[OPERAND], right[OPERAND], attrs=op.attrs)


@rule(lambda defn: defn.name == "math.absf")  # By name, so that `math` need not load.
def ignore_sign(op: Operation, rw: Rewriter) -> Outcome:
    """abs(-x) and abs(abs(x)) -> abs(x)"""
    inner = op[OPERAND].made_by(arith.negf, op.defn)
    return inner and rw.build(op.defn, inner[OPERAND])


class _MapInputs:
    """The dimensions and symbols of a new map, numbered as they are met."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.dims: dict[Value, int] = {}
        self.symbols: dict[Value, int] = {}
        self.absorbed = False

    def expression(self, value: Value, is_symbol: bool) -> AffineExpr:
        if (number := integer_of(value)) is not None and abs(number) < _LARGEST_CONSTANT:
            self.absorbed = True
            return Constant(number)
        if (inner := value.made_by("affine.apply")) and inner[MAP].expanded_size <= self.room:
            self.absorbed = True
            self.room -= inner[MAP].expanded_size
            return self.results(inner, is_symbol)[0]
        if is_symbol:
            return Symbol(self.symbols.setdefault(value, len(self.symbols)))
        return Dim(self.dims.setdefault(value, len(self.dims)))

    def results(self, op: Operation, is_symbol: bool = False) -> tuple[AffineExpr, ...]:
        """A map that replaces a symbol must use only symbols, or a product might not be affine."""
        map = op[MAP]
        dims = [self.expression(value, is_symbol) for value in op.operands[: map.dims]]
        symbols = [self.expression(value, True) for value in op.operands[map.dims :]]
        return tuple(result.substitute(dims, symbols) for result in map.results)


@rule(lambda defn: defn.name in ("affine.apply", "affine.min", "affine.max"))
def compose_maps(op: Operation, rw: Rewriter) -> Outcome:
    """f(apply g(x), constant) -> h(x)"""
    inputs = _MapInputs(_LARGEST_MAP - op[MAP].expanded_size)
    results = inputs.results(op)
    if not inputs.absorbed:
        return None
    map = AffineMap(len(inputs.dims), results, len(inputs.symbols))
    rw.set_operands(op, [*inputs.dims, *inputs.symbols])
    rw.set_attrs(op, op.attrs.updated(MAP(map)))
    return op


RULES = [
    put_constant_last,
    multiply_by_reciprocal,
    cancel_signs,
    ignore_sign,
    compose_maps,
    resolve_dim,
    hoist_invariant,
]
