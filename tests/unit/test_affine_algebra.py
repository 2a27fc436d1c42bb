"""Simplified affine expressions have the same values as the expressions that were written."""

from random import Random

import numpy as np
import pytest

import pyir_opt
from pyir_opt.dialects.affine.base import evaluate, overflows
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol
from pyir_opt.transforms.affine.expressions import Simplifier, Span

DIMS, SYMBOLS = [Dim(0), Dim(1), Dim(2)], [Symbol(0), Symbol(1)]
SPANS = {Dim(0): Span(-16, 64, 8), Dim(1): Span(0, 7), Symbol(0): Span(1, 9)}


def written(random, depth):
    """An expression that nothing has simplified."""
    if depth == 0:
        return random.choice([*DIMS, *SYMBOLS, Constant(random.randint(-9, 9))])
    x, kind = (
        written(random, depth - 1),
        random.choice(["+", "+", "+", "*", "*", "mod", "floordiv", "ceildiv", "-"]),
    )
    if kind == "+":
        return Binary("+", x, written(random, random.randrange(depth)))
    y = random.choice([*map(Constant, (1, 2, 3, 4, 6, 8, 16, -1, -4)), *SYMBOLS])
    if kind == "-":
        part = random.choice([Binary("*", Binary("floordiv", x, y), y), Binary("mod", x, y)])
        return Binary("+", x, Binary("*", part, Constant(-1)))
    return Binary(kind, x, y)


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_keeps_the_value_and_settles(seed):
    random, simplifier = Random(seed), Simplifier(SPANS)
    for _ in range(300):
        forms = [written(random, random.randint(1, 4))]
        forms.append(forms[0].substitute(DIMS, SYMBOLS))
        for _ in range(5):
            forms.append(simplifier.simplify(forms[-1]))
        assert forms[-1] is forms[-2]
        low, high, divisor = simplifier.spans[forms[1]]
        for _ in range(8):
            dims = [random.randrange(-16, 65, 8), random.randint(0, 7), random.randint(-40, 40)]
            symbols = [random.randint(1, 9), random.choice([-8, -3, -1, 1, 2, 5])]
            (value,) = {form.evaluate(dims, symbols) for form in forms}
            assert low <= value <= high
            assert value % divisor == 0 if divisor else value == 0
        for form in forms[1:]:
            read = pyir_opt.parse_attribute(f"affine_map<(d0, d1, d2)[s0, s1] -> ({form})>")
            assert read.results == (form,)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("d0 + d0", "d0 * 2"),
        ("s0 + d0", "d0 + s0"),
        ("d1 + d0", "d0 + d1"),
        ("d0 + 1 + d1", "d0 + d1 + 1"),
        ("d0 * 2 * s0", "(d0 * s0) * 2"),
        ("d0 - d0 floordiv 4 * 4", "d0 mod 4"),
        ("(d0 * 8 + d1) floordiv 4", "d0 * 2 + d1 floordiv 4"),
        ("(d0 * 8 + d1) mod 4", "d1 mod 4"),
        ("(d0 * 8 + d1) ceildiv 4", "(d0 * 8 + d1) ceildiv 4"),
        ("d0 mod 8 mod 4", "d0 mod 4"),
        ("d0 mod 6 mod 4", "(d0 mod 6) mod 4"),
        ("7 floordiv -2", "-4"),
        ("7 mod 0", "7 mod 0"),
    ],
)
def test_reading_simplifies_as_mlir_does(text, printed):
    map = pyir_opt.parse_attribute(f"affine_map<(d0, d1)[s0] -> ({text})>")
    assert repr(map.results[0]) == printed


@pytest.mark.parametrize("shape", [(), (2,)], ids=["scalar", "lanes"])
@pytest.mark.parametrize(
    ("text", "value", "is_too_large"),
    [
        ("(d0 * 3) floordiv 4", 3 << 60, False),
        ("d0 * -2", -(1 << 63), False),
        ("d0 * 2", (1 << 63) - 1, True),
        ("d0 * -3", -(1 << 63), True),
    ],
)
def test_the_interpreter_does_not_wrap(shape, text, value, is_too_large):
    map = pyir_opt.parse_attribute(f"affine_map<(d0) -> ({text})>")
    operands = [np.full(shape, 1 << 62)]
    assert np.array_equal(evaluate(map, operands)[0], np.full(shape, value))
    assert np.array_equal(overflows(map, operands), np.full(shape, is_too_large))
