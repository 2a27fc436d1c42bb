"""The meanings of `arith` and `math`, held against Python's exact integers and fractions."""

import itertools
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from pyir_opt.dialects import arith, find_dialect
from pyir_opt.dialects.numeric import Undefined, dtype_of
from pyir_opt.ir import BF16, F16, F32, F64, I1, I64, Block, FloatType, IntegerType, wrap
from pyir_opt.ir.builder import Builder

WIDTHS = [1, 3, 8, 33, 64]
NAN, INF = math.nan, math.inf


def run(name, *operands, to=None, attrs=()):
    """Each operand is a type and its values."""
    prefix, _, mnemonic = name.partition(".")
    block = Block([type for type, _ in operands])
    defn = find_dialect(prefix).ops[mnemonic]
    op = Builder(block).build(defn, *block.args, types=to and [to], attrs=attrs)
    results = defn.meaning(op, *[np.asarray(values, dtype_of(type)) for type, values in operands])
    each = [results] if len(op.results) == 1 else results
    assert [array.dtype for array in each] == list(map(dtype_of, op.result_types))
    return results


def edges(width):
    half = 1 << width - 1
    numbers = [0, 1, 2, 3, 5, -1, -2, -7, half, half - 1, half + 1, width, width - 1]
    return sorted({wrap(number, IntegerType(width)) for number in numbers})


def read(number, width, is_signed):
    number %= 1 << width
    return number - (number >> width - 1 << width) * is_signed


def toward_zero(x, y):
    return int(Fraction(x, y))


def upward(x, y):
    return math.ceil(Fraction(x, y))


SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "maxsi": max,
    "minsi": min,
    "shrsi": operator.rshift,
    "divsi": toward_zero,
    "ceildivsi": upward,
    "floordivsi": operator.floordiv,
    "remsi": lambda x, y: x - toward_zero(x, y) * y,
}
UNSIGNED = {
    "maxui": max,
    "minui": min,
    "shli": operator.lshift,
    "shrui": operator.rshift,
    "divui": operator.floordiv,
    "ceildivui": upward,
    "remui": operator.mod,
}


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", SIGNED | UNSIGNED)
def test_integer_ops_wrap_at_their_width(name, width):
    type, reference = IntegerType(width), (SIGNED | UNSIGNED)[name]
    for pair in itertools.product(edges(width), repeat=2):
        x, y = (read(number, width, name in SIGNED) for number in pair)
        operands = [(type, number) for number in pair]
        overflows = "div" in name and (x, y) == (-1 << width - 1, -1)
        if overflows or (not y and ("div" in name or "rem" in name)):
            with pytest.raises(Undefined):
                run(f"arith.{name}", *operands)
        elif not name.startswith("sh") or 0 <= y < width:
            assert run(f"arith.{name}", *operands) == wrap(reference(x, y), type), pair


@pytest.mark.parametrize("width", WIDTHS)
def test_extended_ops_and_comparisons(width):
    type = IntegerType(width)
    for pair in itertools.product(edges(width), repeat=2):
        operands = [(type, number) for number in pair]
        for sign in "su":
            x, y = (read(number, width, sign == "s") for number in pair)
            halves = [wrap(x * y, type), wrap(x * y >> width, type)]
            assert run(f"arith.mul{sign}i_extended", *operands) == halves
            for relation in ("lt", "le", "gt", "ge"):
                found = run("arith.cmpi", *operands, attrs=[arith.CMPI_PREDICATE(sign + relation)])
                assert found == getattr(operator, relation)(x, y)
        assert run("arith.addui_extended", *operands) == [wrap(x + y, type), x + y >> width]


@pytest.mark.parametrize("width", WIDTHS)
def test_ops_on_one_integer(width):
    type = IntegerType(width)
    for number in edges(width):
        bits, x = f"{read(number, width, False):0{width}b}", read(number, width, True)
        expected = {
            "absi": abs(x),
            "ctpop": bits.count("1"),
            "ctlz": width - len(bits.lstrip("0")),
            "cttz": width - len(bits.rstrip("0")),
        }
        for name, value in expected.items():
            assert run(f"math.{name}", (type, number)) == wrap(value, type), (name, number)
        assert run("arith.extsi", (type, number), to=I64) == x
        assert run("arith.extui", (type, number), to=I64) == wrap(int(bits, 2), I64)
        assert run("arith.trunci", (type, number), to=I1) == x % 2


def test_integer_powers():
    bases, powers = [3, -1, -1, 2, 1, 0], [41, -3, -4, -1, -9, 0]
    found = run("math.ipowi", (I64, bases), (I64, powers))
    assert found.tolist() == [wrap(3**41, I64), -1, 1, 0, 1, 1]
    with pytest.raises(Undefined):
        run("math.ipowi", (I64, 0), (I64, -1))
    assert run("math.fpowi", (F32, [-1, 2]), (I64, [2**62 + 1, -2])).tolist() == [-1, 0.25]


def spelled(values):
    """Tells the zeros apart, and makes NaN equal to itself."""
    return [repr(float(value)) for value in values]


@pytest.mark.parametrize("type", [BF16, F16, F32, F64], ids=str)
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("arith.maximumf", [[0.0, -0.0, NAN, 1], [-0.0, 0.0, 1, NAN]], [0.0, 0.0, NAN, NAN]),
        ("arith.minimumf", [[0.0, -0.0, NAN, 1], [-0.0, 0.0, 1, NAN]], [-0.0, -0.0, NAN, NAN]),
        ("arith.maxnumf", [[NAN, 1, 1, NAN], [2, NAN, 3, NAN]], [2, 1, 3, NAN]),
        ("arith.minnumf", [[NAN, 1, 1, NAN], [2, NAN, 3, NAN]], [2, 1, 1, NAN]),
        ("arith.remf", [[-5, 5, -4, 1], [3, -3, 2, 0]], [-2, 2, -0.0, NAN]),
        ("arith.divf", [[1, 0, 1], [-0.0, 0, 4]], [-INF, NAN, 0.25]),
        ("arith.negf", [[0.0, -INF]], [-0.0, INF]),
        ("math.round", [[0.5, -2.5, -0.25, INF]], [1, -3, -0.0, INF]),
        ("math.roundeven", [[0.5, -2.5, 1.5]], [0, -2, 2]),
        ("math.rsqrt", [[4, -0.0, -1]], [0.5, -INF, NAN]),
        ("math.powf", [[-INF, -0.0, NAN], [0.5, 0.5, 0]], [INF, 0.0, 1]),
        ("math.erf", [[-0.0, INF]], [-0.0, 1]),
        ("math.absf", [[-0.0, -2]], [0.0, 2]),
        ("math.copysign", [[1, -2], [-0.0, 3]], [-1, 2]),
        ("math.clampf", [[5, -5, NAN], [0, 0, 0], [1, 1, 1]], [1, 0, NAN]),
        ("math.fma", [[-0.0, INF, 2, 1], [1, 0, 3, 1], [-0.0, 1, INF, -1]], [-0.0, NAN, INF, 0]),
    ],
)
def test_zeros_infinities_and_nans(name, operands, expected, type):
    assert spelled(run(name, *[(type, values) for values in operands])) == spelled(expected)


@pytest.mark.parametrize(
    ("predicate", "expected"),
    {
        "false": "0000", "oeq": "0100", "ogt": "0010", "oge": "0110", "olt": "1000", "ole": "1100",
        "one": "1010", "ord": "1110", "ueq": "0101", "ugt": "0011", "uge": "0111", "ult": "1001",
        "ule": "1101", "une": "1011", "uno": "0001", "true": "1111",
    }.items(),
)  # fmt: skip
def test_float_comparisons(predicate, expected):
    attrs = [arith.CMPF_PREDICATE(predicate)]
    found = run("arith.cmpf", (F32, [-1, -0.0, 1, NAN]), (F32, 0), attrs=attrs)
    assert found.tolist() == [digit == "1" for digit in expected]


def test_classes_of_float():
    x = (F16, [0, 1e-7, 2.0**-14, INF, NAN])
    assert run("math.isnormal", x).tolist() == [0, 0, 1, 0, 0]
    assert run("math.isfinite", x).tolist() == [1, 1, 1, 0, 0]
    assert run("math.isinf", x).tolist() == [0, 0, 0, 1, 0]
    assert run("math.isnan", x).tolist() == [0, 0, 0, 0, 1]


def test_fma_rounds_once():
    # The exact result is a hair below a tie between two floats, onto which a double would round.
    a, b, c = 1 + 2.0**-23, (1 - 2.0**-23) * 2.0**-24, 1 + 2.0**-23
    assert run("math.fma", (F32, a), (F32, b), (F32, c)) == c
    x = 1 + 2.0**-30
    assert run("math.fma", (F64, x), (F64, x), (F64, -(x * x))) == 2.0**-60
    assert run("math.fma", (F64, 1e300), (F64, -1e300), (F64, 1)) == -INF


@pytest.mark.parametrize("name", ["f16", "bf16", "f8E5M2", "f8E4M3FN", "f8E4M3FNUZ", "f4E2M1FN"])
def test_narrowing_rounds_once(name):
    type, rng = FloatType(name), random.Random(0)
    ties = [rng.randrange(-4096, 4096) * 2.0 ** rng.randrange(-30, 8) for _ in range(500)]
    values = [tie * nudge for tie in ties for nudge in (1, 1 + 2.0**-40, 1 - 2.0**-40)]
    expected = [type.format.decode(type.format.encode(value)) for value in values]
    assert spelled(run("arith.truncf", (F64, values), to=type)) == spelled(expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    {
        "to_nearest_even": [2048, -2048, INF, -INF],
        "to_nearest_away": [2050, -2050, INF, -INF],
        "downward": [2048, -2050, 65504, -INF],
        "upward": [2050, -2048, INF, -65504],
        "toward_zero": [2048, -2048, 65504, -65504],
    }.items(),
)
def test_rounding_modes(mode, expected):
    x = (F32, [2049, -2049, 1e6, -1e6])
    assert run("arith.truncf", x, to=F16, attrs=[arith.ROUNDING(mode)]).tolist() == expected


def test_conversions_between_integers_and_floats():
    above_tie = 2**62 + 2**38 + 1
    found = run("arith.sitofp", (I64, [above_tie, -above_tie]), to=F32)
    assert found.tolist() == [2**62 + 2**39, -(2**62 + 2**39)]
    assert run("arith.sitofp", (I1, True), to=F32) == -1
    assert run("arith.uitofp", (I64, -1), to=F32) == 2.0**64
    assert run("arith.fptosi", (F32, [-1.9, 3.9]), to=IntegerType(3)).tolist() == [-1, 3]
    assert run("arith.fptoui", (F64, 2.0**63), to=I64) == -(2**63)
    assert run("arith.bitcast", (F16, -2), to=IntegerType(16)) == -0x4000
    assert run("arith.bitcast", (IntegerType(4), -1), to=FloatType("f4E2M1FN")) == -6
    assert run("arith.scaling_extf", (F16, 3), (F32, 5), to=F32) == 12
    assert run("arith.scaling_truncf", (F32, 12), (F32, 4), to=F16) == 3


def test_scaling_casts_round_each_step_as_their_expansion_does():
    f8, exponent = FloatType("f8E4M3FN"), FloatType("f8E8M0FNU")
    assert run("arith.scaling_extf", (f8, 2.0**-9), (exponent, 2.0**17), to=F16) == INF
    assert run("arith.scaling_extf", (f8, 256), (exponent, 2.0**-26), to=F16) == 0
    assert run("arith.scaling_extf", (F16, 2), (F32, 0), to=F32) == 2.0**-126
    assert run("arith.scaling_truncf", (F16, 2.0**15), (exponent, 2.0**16), to=f8) == 0
    # The quotient is too small for an `f32`, so there is nothing left to round upward.
    upward = [arith.ROUNDING("upward")]
    assert run("arith.scaling_truncf", (F32, 2.0**-140), (F32, 2.0**20), to=F16, attrs=upward) == 0


@pytest.mark.parametrize("type", [F32, F64], ids=str)
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "cbrt"])
def test_results_do_not_depend_on_layout(name, type):
    x = np.random.default_rng(0).uniform(0.1, 9, 200).astype(dtype_of(type))
    one_by_one = [float(run(f"math.{name}", (type, value))) for value in x]
    assert run(f"math.{name}", (type, x)).tolist() == one_by_one
    assert run(f"math.{name}", (type, x[::-3])).tolist() == one_by_one[::-3]
    assert one_by_one == pytest.approx(list(map(getattr(math, name), x)))
