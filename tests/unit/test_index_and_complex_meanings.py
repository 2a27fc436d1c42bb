"""The meanings of `index` and `complex`, held against Python's own numbers."""

import cmath
import math
import operator

import numpy as np
import pytest
from test_scalar_meanings import run

from pyir_opt.dialects import index
from pyir_opt.dialects.numeric import Undefined
from pyir_opt.ir import F32, F64, I1, I8, I64, INDEX, ComplexType

C64, C128 = ComplexType(F32), ComplexType(F64)

ON_MINUS_7_AND_2 = {
    "add": -5, "sub": -9, "mul": -14, "divs": -3, "ceildivs": -3, "floordivs": -4, "rems": -1,
    "divu": 2**63 - 4, "ceildivu": 2**63 - 3, "remu": 1, "maxs": 2, "maxu": -7, "mins": -7,
    "minu": 2, "shl": -28, "shrs": -2, "shru": 2**62 - 2, "and": 0, "or": -5, "xor": -5,
}  # fmt: skip


@pytest.mark.parametrize(("name", "expected"), ON_MINUS_7_AND_2.items())
def test_index_arithmetic(name, expected):
    assert run(f"index.{name}", (INDEX, -7), (INDEX, 2)) == expected


def test_index_division_by_zero_is_undefined():
    with pytest.raises(Undefined, match="division by zero"):
        run("index.remu", (INDEX, 1), (INDEX, 0))


def test_index_comparisons_and_casts_mind_the_sign():
    operands = (INDEX, -1), (INDEX, 1)
    assert run("index.cmp", *operands, attrs=[index.PREDICATE("slt")])
    assert not run("index.cmp", *operands, attrs=[index.PREDICATE("ult")])
    assert run("index.casts", (I8, -1), to=INDEX) == -1
    assert run("index.casts", (I1, True), to=INDEX) == -1
    assert run("index.castu", (I8, -1), to=INDEX) == 255
    assert run("index.castu", (INDEX, 257), to=I8) == 1
    assert run("index.sizeof") == 64


POINTS = [0.3 + 0.2j, -1.5 + 0.25j, 2 - 3j, -0.1 - 0.4j]
UNARY = {
    "abs": abs, "angle": cmath.phase, "re": lambda z: z.real, "im": lambda z: z.imag,
    "neg": operator.neg, "conj": complex.conjugate, "cos": cmath.cos, "sin": cmath.sin,
    "tan": cmath.tan, "tanh": cmath.tanh, "exp": cmath.exp, "log": cmath.log, "sqrt": cmath.sqrt,
    "expm1": lambda z: cmath.exp(z) - 1, "log1p": lambda z: cmath.log(1 + z),
    "rsqrt": lambda z: z**-0.5, "sign": lambda z: z / abs(z),
}  # fmt: skip
BINARY = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "pow": operator.pow, "eq": operator.eq, "neq": operator.ne,
}  # fmt: skip


@pytest.mark.parametrize("type", [C64, C128])
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_complex_functions(name, type):
    operands = [POINTS] if name in UNARY else [POINTS, POINTS[:1] + POINTS[:0:-1]]
    expected = list(map((UNARY | BINARY)[name], *operands))
    found = run(f"complex.{name}", *[(type, operand) for operand in operands])
    assert found.tolist() == pytest.approx(expected, rel=1e-6 if type is C64 else 1e-13)


def test_complex_edges():
    assert run("complex.atan2", (C128, 1), (C128, -1)) == pytest.approx(3 * math.pi / 4)
    assert run("complex.powi", (C128, 2j), (I8, -2)) == -0.25
    assert run("complex.div", (C64, 1), (C64, -0.0)).real == -math.inf
    assert run("complex.sign", (C64, 0)) == 0
    assert run("complex.log1p", (C128, 1e-20)) == 1e-20
    assert run("complex.bitcast", (C64, 1), to=I64) == 0x3F800000
    made = run("complex.create", (F32, -0.0), (F32, math.inf))
    assert (np.signbit(made.real), made.real, made.imag) == (True, 0, math.inf)


def test_a_complex_product_rounds_each_term():
    # The exact square of x has a last term of 2**-24, which rounding to f32 drops.
    x = 1 + 2**-12
    assert run("complex.mul", (C64, x + 1j), (C64, x + 1j)).real == 2**-11
