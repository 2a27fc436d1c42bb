"""A dialect of polynomials over i32. The coefficients of 5 + 3x are [5, 3]."""

from functools import partial

import numpy as np

import pyir_opt as ir
from pyir_opt import Derived, Operand, Result, TypeOf, effects, flow, keys, require, traits, types

dialect = ir.define_dialect("poly")
pure_op, I32 = partial(dialect.op, effects=effects.PURE), types.I32

SIZE = ir.Key("size", keys.INT64)
POLY = ir.TypeDef(dialect, "poly", [SIZE], stored_as=lambda p: types.TensorType((p[SIZE],), I32))
POLY.checks(lambda poly: require(poly[SIZE] > 0, "needs at least one coefficient"))

P, Q, R = Operand("p", POLY.constraint), Operand("q", POLY.constraint), Result("r", POLY.constraint)
TENSOR = Operand("t", Derived(R, POLY.stored_as, "needs a tensor of all the coefficients"))
COEFFICIENTS = Result("t", Derived(P, POLY.stored_as, "gives a tensor of all the coefficients"))
X, Y, LIKE_P = Operand("x", I32), Result("y", I32), Result("r", TypeOf(P))
TYPE, SIGNATURE = "attr-dict `:` qualified(type($p))", "functional-type(operands, results)"


@pure_op("pack", operands=[TENSOR], results=[R], format="$t attr-dict `:` qualified(type($r))")
def pack(op, t):
    return t


@pure_op("unpack", operands=[P], results=[COEFFICIENTS], format=f"$p {TYPE}")
def unpack(op, p):
    return p


@ir.folds(unpack)
def unpack_packed(op, known, p):
    """unpack(pack(t)) -> t"""
    return packed[TENSOR] if (packed := p.made_by(pack)) else None


@pure_op("eval", operands=[P, X], results=[Y], format=f"$p `at` $x {TYPE}")
def evaluate(op, p, x):
    return np.polyval(p[::-1], x)


@pure_op("mul", operands=[P, Q], results=[R], format=f"$p `,` $q attr-dict `:` {SIGNATURE}")
def mul(op, p, q):
    return np.convolve(p, q)


@mul.checks_types
def check_size(op):
    size = op[P].type[SIZE] + op[Q].type[SIZE] - 1
    require(op[R].type is POLY(size), f"has {size} coefficients")


@pure_op(
    "map", traits.REPEATS, operands=[P], results=[LIKE_P], regions=["f"], format=f"$p $f {TYPE}"
)
def map_(op, runner, p):
    return np.broadcast_to(runner.region(op.regions[0], [p])[0], p.shape)


yield_ = dialect.declare("yield", "", traits.TERMINATOR, operands=[X], format="$x attr-dict")
ir.ends_in(map_, yield_)
map_.flows(flow.runs_for_each_element)
map_.checks_structure(lambda op: require(list(op.body.arg_types) == [I32], "maps one i32"))
