"""Gathers index arithmetic into one map."""

from __future__ import annotations

from pyir_opt.dialects import affine
from pyir_opt.dialects.builders import build_index
from pyir_opt.ir import AffineExpr, AffineMap, Operation, Value, integer_of
from pyir_opt.ir.affine import Constant, Dim, Symbol
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.canonical.folding import folding

_MOST_WEIGHT = 100
"""Of two maps that compose. A ladder of maps that each use the last twice would double at each."""
_LARGEST_CONSTANT = 1 << 32
"""Well short of where a map's own arithmetic would wrap."""

_OPS = (affine.apply, affine.min_, affine.max_)


class _Inputs:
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
        if (inner := value.made_by(affine.apply)) and inner[affine.MAP].weight <= self.room:
            self.absorbed = True
            self.room -= inner[affine.MAP].weight
            return self.results(inner, is_symbol)[0]
        if is_symbol:
            return Symbol(self.symbols.setdefault(value, len(self.symbols)))
        return Dim(self.dims.setdefault(value, len(self.dims)))

    def results(self, op: Operation, is_symbol: bool = False) -> tuple[AffineExpr, ...]:
        """What stands for a symbol may use only symbols, or a product might not be affine."""
        map = op[affine.MAP]
        dims = [self.expression(value, is_symbol) for value in op.operands[: map.dims]]
        symbols = [self.expression(value, True) for value in op.operands[map.dims :]]
        return tuple(result.substitute(dims, symbols) for result in map.results)


@rule(*_OPS)
def compose_maps(op: Operation, rw: Rewriter) -> Outcome:
    """f(apply g(x), constant) -> h(x)"""
    inputs = _Inputs(_MOST_WEIGHT - op[affine.MAP].weight)
    results = inputs.results(op)
    if not inputs.absorbed:
        return None
    map = AffineMap(len(inputs.dims), results, len(inputs.symbols))
    rw.set_operands(op, [*inputs.dims, *inputs.symbols])
    rw.set_attrs(op, op.attrs.updated(affine.MAP(map)))
    return op


@rule(*_OPS)
def drop_trivial_map(op: Operation, rw: Rewriter) -> Outcome:
    """apply (d0) -> (d0) (x) -> x, and a map to one number -> that number"""
    map = op[affine.MAP]
    match map.results:
        case [Dim(position=position)]:
            return op.operands[position]
        case [Symbol(position=position)]:
            return op.operands[map.dims + position]
        case [Constant(value=number)]:
            return build_index(rw, number)
    return None


RULES = [folding(affine.dialect), drop_trivial_map, compose_maps]
