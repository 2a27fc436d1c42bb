"""Affine maps, applied to sizes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyir_opt.analysis.shapes.arithmetic import floor_div, maximum, minimum
from pyir_opt.analysis.shapes.inference import SHAPE_RULE, Inference
from pyir_opt.analysis.shapes.polynomials import Size, is_modest
from pyir_opt.dialects import affine
from pyir_opt.ir import AffineExpr, Operation
from pyir_opt.ir.affine import Binary


def _evaluate(expr: AffineExpr, dims: Sequence[Size], symbols: Sequence[Size]) -> Size | None:
    if not isinstance(expr, Binary):
        leaf: Size = expr.evaluate(dims, symbols)
        return leaf
    a, b = _evaluate(expr.lhs, dims, symbols), _evaluate(expr.rhs, dims, symbols)
    if a is None or b is None or not (is_modest(a) and is_modest(b)):
        return None
    if expr.kind in ("+", "*"):
        return a + b if expr.kind == "+" else a * b
    if expr.kind == "ceildiv":
        return -floor_div(-a, b)
    return floor_div(a, b) if expr.kind == "floordiv" else a - b * floor_div(a, b)


@SHAPE_RULE.on(affine.apply, affine.min_, affine.max_)
def _apply(op: Operation, sizes: Inference) -> None:
    map, inputs = op[affine.MAP], [sizes.number(value) for value in op.operands]
    results = [_evaluate(expr, inputs[: map.dims], inputs[map.dims :]) for expr in map.results]
    known = [size for size in results if size is not None]
    if known and len(known) == len(results):
        pick = minimum if op.defn is affine.min_ else maximum
        sizes.define_numbers(op.result, [reduce(pick, known)])
