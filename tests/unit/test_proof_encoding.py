"""The formulas that proofs use for scalar ops say what the interpreter computes."""

import math
import operator
import random

import numpy as np
import pytest
from scalar_ops import OPS, detached, signatures, some_attrs, some_number

from pyir_opt.dialects import arith
from pyir_opt.dialects.numeric import GIVES_POISON, Undefined, to_array
from pyir_opt.ir import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    INDEX,
    FloatAttr,
    FloatType,
    IntegerType,
    scalar_attr,
)
from pyir_opt.runtime import first_difference

z3 = pytest.importorskip("z3")

from pyir_opt.debug.proofs import scalars  # noqa: E402
from pyir_opt.debug.proofs.terms import from_bits  # noqa: E402

TYPES = (I1, *map(IntegerType, (3, 8, 32, 64)), INDEX, FloatType("f8E5M2"), F16, BF16, F32, F64)
EXACTLY = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.shli": lambda x, amount: x << amount % 128,
    "arith.trunci": lambda x: x,
}


def bits_of(attr):
    return (attr.bits if isinstance(attr, FloatAttr) else attr.value) % (1 << attr.type.bitwidth)


def signed(attr):
    half = 1 << attr.type.bitwidth - 1
    return (bits_of(attr) + half) % (2 * half) - half


def breaks_a_promise(op, operands, results):
    """Whether the op's flags make poison, worked out on Python's numbers."""
    floats = [attr.value for attr in (*operands, *results) if isinstance(attr, FloatAttr)]
    broken = {"nnan": any(map(math.isnan, floats)), "ninf": any(map(math.isinf, floats))}
    if compute := EXACTLY.get(op.name):
        for flag, view in (("nsw", signed), ("nuw", bits_of)):
            numbers = list(map(view, operands))
            if op.defn is arith.shli:
                numbers[1] = bits_of(operands[1])
            broken[flag] = compute(*numbers) != view(results[0])
    if op[arith.EXACT]:
        x, y = map(signed if op.defn is arith.divsi else bits_of, operands)
        return x % (y if "div" in op.name else 1 << y % 128) != 0
    return any(broken[flag] for flag in (*op[arith.FASTMATH], *op[arith.OVERFLOW]))


def evaluate(op, operands, rng):
    """Encodes the op, with some operands as variables, and only then gives those their values."""
    model, terms = z3.Model(), []
    for number, attr in enumerate(operands):
        bits = z3.BitVecVal(bits_of(attr), attr.type.bitwidth)
        if op.defn is not arith.remf and rng.random() < 0.7:
            model.update_value(variable := z3.BitVec(f"x{number}", bits.size()), bits)
            bits = variable
        terms.append(from_bits(bits, attr.type))
    computed = scalars.Encoder(free=(), orders={}).encode(op, terms)
    return computed, lambda term: model.eval(term, model_completion=True)


@pytest.mark.parametrize("name", sorted(set(scalars.ENCODINGS) | {"arith.select"}))
def test_an_encoding_agrees_with_the_interpreter(name, pytestconfig):
    defn, rng = OPS[name], random.Random(f"{name} {pytestconfig.getoption('programs_seed')}")
    for _ in range(pytestconfig.getoption("programs") * (1 + 2 * bool(defn.keys))):
        op = detached(defn, *rng.choice(signatures(defn, TYPES)), some_attrs(defn, rng))
        operands = [some_number(type, rng) for type in op.operand_types]
        arrays, case = list(map(to_array, operands)), f"{op.attrs} {operands} {op.result_types}"
        computed, value_of = evaluate(op, operands, rng)
        try:
            expected = defn.meaning(op, *arrays)
        except Undefined:
            assert z3.is_true(value_of(computed.undefined)), case
            continue
        assert z3.is_false(value_of(computed.undefined)), case
        pairs = zip(computed.results, op.result_types, strict=True)
        results = [scalar_attr(value_of(x.bits).as_long(), type) for x, type in pairs]
        with np.errstate(all="ignore"):
            is_made_up = bool((test := GIVES_POISON.of(op)) and test(op, *arrays))
        is_poison = is_made_up or breaks_a_promise(op, operands, results)
        expected = [expected] if defn.has_one_result else expected
        for term, result, array in zip(computed.results, results, expected, strict=True):
            assert z3.is_true(value_of(term.poison)) == is_poison, case
            assert is_made_up or not first_difference("", array, to_array(result)), case
            if term.number is not None:
                assert z3.is_true(value_of(term.number == from_bits(term.bits, result.type).number))


def test_only_math_functions_and_scaling_casts_are_uninterpreted():
    left = {name for name in OPS if name not in scalars.ENCODINGS and not name.startswith("math.")}
    assert left == {"arith.select", "arith.scaling_extf", "arith.scaling_truncf"}


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_the_identities_hold_for_every_small_float(name):
    plain = {"add": z3.fpAdd, "subtract": z3.fpSub, "multiply": z3.fpMul, "divide": z3.fpDiv}[name]
    x = z3.FP("x", z3.FPSort(3, 4))
    constants = [z3.simplify(z3.fpBVToFP(z3.BitVecVal(bits, 7), x.sort())) for bits in range(128)]
    pairs = [pair for constant in constants for pair in ((x, constant), (constant, x))]
    pairs.append((z3.fpNeg(x), z3.fpNeg(z3.FP("y", x.sort()))))
    solver = z3.Solver()
    shortcut = getattr(scalars, name)
    solver.add(z3.Or([z3.Not(shortcut(*pair) == plain(z3.RNE(), *pair)) for pair in pairs]))
    assert solver.check() == z3.unsat
