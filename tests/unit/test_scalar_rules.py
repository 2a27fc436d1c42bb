"""The algebra of `canonicalize` on small integers, where every input can be tried."""

import itertools
import random

import numpy as np
import pytest

import pyir_opt
from pyir_opt.dialects import arith
from pyir_opt.ir import integer_of
from pyir_opt.passes.canonicalize import canonicalize
from pyir_opt.passes.canonicalize.arith import casts, comparisons, integers, rules_for
from pyir_opt.rewrite import Step, run_steps
from pyir_opt.runtime import Interpreter

NUMBERS = range(-4, 4)
PAIRS = [grid.ravel() for grid in np.meshgrid(*[np.array(NUMBERS, np.int8)] * 2)]
BIT, NARROW, WIDE, HALF = (f"tensor<64x{element}>" for element in ("i1", "i3", "i6", "f16"))
FAMILIES = ("addi subi muli", "andi ori xori", "maxsi minsi maxui minui")
RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")


def simplify(module):
    run_steps(module, [Step(canonicalize, {"test-convergence": True})])


class Expression:
    """A few ops of related kinds, each on the latest values, so that rules often match."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.binary = self.rng.choice(FAMILIES).split()
        self.extension = self.rng.choice(["extsi", "extui"])
        self.lines = []
        self.values = {BIT: [], NARROW: ["%a", "%b"], WIDE: []}
        self.compare(NARROW)
        for value in ("%a", "%b"):
            self.define(f"{self.extension} {value} : {NARROW} to {WIDE}", WIDE)
        steps = self.rng.choices([self.combine, self.compare, self.select, self.convert], k=2)
        for step in self.rng.choices([self.combine, *steps], k=8):
            step(self.rng.choice([BIT, NARROW, NARROW, WIDE]))
        results = [(value, type) for type, values in self.values.items() for value in values]
        names, types = (", ".join(column) for column in zip(*results, strict=True))
        head = f"func.func @main(%a: {NARROW}, %b: {NARROW}) -> ({types}) {{"
        self.text = "\n".join([head, *self.lines, f"return {names} : {types}", "}"])

    def define(self, text, type=None):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = arith.{text}")
        if type:
            self.values[type].append(name)
        return name

    def pick(self, type):
        if self.rng.random() < 0.65:
            return self.rng.choice(self.values[type][-3:])
        number = self.rng.choice((0, 1) if type == BIT else (0, 1, -1, 3, -4))
        return self.define(f"constant dense<{number}> : {type}")

    def pair(self, type):
        return f"{self.pick(type)}, {self.pick(type)}"

    def combine(self, type):
        self.define(f"{self.rng.choice(self.binary)} {self.pair(type)} : {type}", type)

    def compare(self, type):
        predicate = self.rng.choice(["eq", "ne", *arith.INTEGER_PREDICATES])
        self.define(f"cmpi {predicate}, {self.pair(type)} : {type}", BIT)

    def select(self, type):
        self.define(f"select {self.pick(BIT)}, {self.pair(type)} : {BIT}, {type}", type)

    def convert(self, type):
        rng = self.rng
        x = self.define(f"{rng.choice('su')}itofp {self.pick(type)} : {type} to {HALF}")
        number = rng.choice([rng.randrange(-10, 17) / 2, -0.0, "0x7C00", "0xFC00", "0x7E00"])
        bound = self.define(f"constant dense<{number}> : {HALF}")
        self.define(f"cmpf {rng.choice('ou')}{rng.choice(RELATIONS)}, {x}, {bound} : {HALF}", BIT)


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_expressions_keep_their_results_on_every_input(first_seed):
    def results(module):
        outcome = Interpreter(module).run(module.body.first, PAIRS)
        assert not outcome.stop
        return [result.tolist() for result in outcome.results]

    for seed in range(first_seed, first_seed + 100):
        text = Expression(seed).text
        module = pyir_opt.parse(text)
        before = results(module)
        simplify(module)
        assert results(module) == before, text


def exact_result(value, x, is_signed):
    """What sums and differences of `i3`s give, or None if one of them wraps."""
    least = -4 if is_signed else 0
    if not value.op or value.op.defn is arith.constant:
        number = integer_of(value) if value.op else x
        return (number - least) % 8 + least
    a, b = (exact_result(operand, x, is_signed) for operand in value.op.operands)
    if None in (a, b):
        return None
    result = a + b if value.op.defn is arith.addi else a - b
    if ("nsw" if is_signed else "nuw") not in value.op[arith.OVERFLOW]:
        return (result - least) % 8 + least
    return result if least <= result < least + 8 else None


FORMS = ("addi {x}, {c}", "subi {x}, {c}", "subi {c}, {x}")


@pytest.mark.parametrize(("inner", "outer"), list(itertools.product(FORMS, FORMS)))
def test_gathered_offsets_keep_only_the_flags_that_hold(inner, outer):
    text = "\n".join(
        f"""func.func @f{a + 4}{b + 4}(%x: i3) -> i3 {{
          %a = arith.constant {a} : i3
          %b = arith.constant {b} : i3
          %y = arith.{inner.format(x="%x", c="%a")} overflow<nsw, nuw> : i3
          %z = arith.{outer.format(x="%y", c="%b")} overflow<nsw, nuw> : i3
          return %z : i3 }}"""
        for a, b in itertools.product(NUMBERS, NUMBERS)
    )
    before, after = pyir_opt.parse(text), pyir_opt.parse(text)
    simplify(after)
    for old, new in zip(before.body.ops, after.body.ops, strict=True):
        assert len(new.body.ops) <= 3
        (old_result,), (new_result,) = old.body.terminator.operands, new.body.terminator.operands
        for x, is_signed in itertools.product(NUMBERS, (False, True)):
            expected = exact_result(old_result, x, is_signed)
            assert expected in (None, exact_result(new_result, x, is_signed)), pyir_opt.to_text(new)


@pytest.mark.parametrize("family", [casts, comparisons, integers])
def test_each_rule_is_loaded_for_every_op_that_it_starts_from(family):
    for rule, defn in itertools.product(family.RULES, arith.dialect.ops.values()):
        assert not rule.starts_from(defn) or rule in rules_for(defn), (rule.name, defn.name)
