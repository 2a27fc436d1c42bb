"""Proves each fold and each rule that `canonicalize` has for a scalar op, at small widths.

The rules come from the pass itself. Each of `SHAPES` is filled in with seeded types, flags and
constants, and whatever rule then fires is proved for all arguments. A rule must fire on every op
that it starts from, so a new one fails this test until some shape here matches it.
"""

import ast
import random

import pytest
from scalar_ops import OPS, signatures, some_attrs, some_number

import pyir_opt
from pyir_opt.dialects import arith, func, ub
from pyir_opt.ir import F16, F32, F64, I1, INDEX, FunctionType, IntegerType, number_attr
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.canonicalize import _rules_for
from pyir_opt.rewrite import Miss, Rule, Step, define_pass, rule, run_steps
from pyir_opt.runtime import Reference

pytest.importorskip("z3")

from pyir_opt.debug.proofs.refinement import prove
from pyir_opt.debug.proofs.scalars import ENCODINGS
from pyir_opt.debug.proofs.solver import Solver

TYPES = (I1, *map(IntegerType, (2, 4, 6)), INDEX, F16, F32, F64)

# `f` is the op under test, `x`, `y` and `z` are arguments, and `C` is any constant.
# `a | b` is either op. An op of `arith` also stands for the same one in the dialect of `f`.
SHAPES = """
    f()
    f(C); f(C, C); f(C, C, C)
    f(poison); f(x, poison); f(x, poison, y); f(x, y, poison)
    f(x); f(x, x); f(x, y); f(x, y, y)
    f(x, C); f(C, x); f(x, 0); f(x, 1); f(x, -1); f(x, -0.0); f(x, inf); f(x, -inf); f(x, nan)
    f(x, 4); f(C, x, y); f(x, C, C); f(x, 0, 1); f(x, 1, 0)
    f(f(x)); f(f(x, y), y); f(y, f(y, x)); f(f(x, C), C); f(x, f(x, y, z), z); f(x, y, f(x, y, z))
    f((addi | subi)(x, C), C); f((addi | subi)(C, x), C); f(C, (addi | subi)(C, x))
    f((addi | subi)(x, y), y); f(subi(x, y), x); f(subi(x, y), 0); f(x, muli(y, -1))
    f(x, xori(x, -1)); f(xori(x, 1), y, z)
    f(cmpi(x, y), 1); f(cmpi(x, y), x, y)
    f((maxsi | minsi | maxui | minui)(x, C), C); f((extsi | extui | trunci | index_cast)(x), C)
    f((extsi | extui | trunci)(x)); f(extsi(x), extsi(y)); f(extui(x), extui(y)); f(extui(x), 0)
    f(shrsi(x, 2))
    f(negf(x)); f(negf(x), negf(y)); f(extf(x)); f((floor | ceil | round | roundeven | trunc)(x))
    f((sitofp | uitofp)(x)); f((sitofp | uitofp)(x), C)
"""
TREES = [
    ast.parse(one.strip()).body[0].value for one in SHAPES.strip().replace("\n", ";").split(";")
]

NO_ALGEBRA = {"hoist-invariant"}
"""It moves an op out of a loop, and computes nothing differently."""
NEVER_FIRES = {("index.sizeof", "spread-poison"), ("index.sizeof", "fold-at-both-widths")}
"""The op has no operand, and its result depends on the target."""

_RICH = {"arith.addi", "arith.subi", "arith.cmpi", "arith.cmpf", "arith.trunci", "arith.truncf"}
"""The ops whose rules have many cases, by flags, predicates and types. They get more tries."""
_MOST_EXTRA_ROUNDS = 150


class Misfit(Exception):
    """The shape cannot be given these types."""


class Case:
    """A function that is one shape, filled in."""

    def __init__(self, defn, tree, rng):
        self.defn, self.rng, self.args = defn, rng, {}
        self.module = pyir_opt.parse("func.func @f() { return }")
        (self.function,) = self.module.children
        end = self.function.body.terminator
        self.builder = Builder().before(end)
        self.root = self.call(tree, None)
        end.set_operands(self.root.results[: rng.choice([1, 2])])
        type = FunctionType(self.function.body.arg_types, end.operand_types)
        self.function.attrs = self.function.attrs.updated(func.FUNCTION_TYPE(type))

    def call(self, tree, type):
        name = self.rng.choice(ast.unparse(tree.func).split(" | "))
        defn = self.defn if name == "f" else self.named(name)
        fitting = [one for one in signatures(defn, TYPES) if type in (None, one[1][0])]
        if not fitting or len(tree.args) != len(defn.operands):
            raise Misfit
        inputs, outputs = self.rng.choice(fitting)
        operands = list(map(self.value, tree.args, inputs))
        return self.builder.build(defn, *operands, types=outputs, attrs=some_attrs(defn, self.rng))

    def named(self, name):
        defn = OPS.get(f"arith.{name}") or OPS[f"math.{name}"]
        own = [one for one in OPS.values() if one.dialect_name == self.defn.dialect_name]
        return self.rng.choice([defn, *(one for one in own if one.meaning is defn.meaning)])

    def value(self, tree, type):
        if isinstance(tree, ast.Call):
            return self.call(tree, type).results[0]
        text = ast.unparse(tree)
        if text in ("x", "y", "z"):
            if (text, type) not in self.args:
                self.args[text, type] = self.function.body.add_argument(type)
            return self.args[text, type]
        if text == "poison":
            return self.builder.build(ub.poison, types=[type]).result
        if not (text == "C" or text.lstrip("-").isdigit() or type in (F16, F32, F64)):
            raise Misfit
        attr = some_number(type, self.rng) if text == "C" else number_attr(float(text), type)
        return self.builder.build(arith.constant, attrs=[arith.VALUE(attr)]).result

    def rewrite(self, rules):
        """Applies the first rule that fires on the root, once, and returns that rule."""
        fired = []

        def once(wrapped):
            def function(op, rw):
                outcome = wrapped.function(op, rw) if op is self.root and not fired else None
                if outcome is not None and not isinstance(outcome, Miss):
                    fired.append(wrapped)
                return outcome

            return Rule(function, wrapped.roots)

        @define_pass()
        def one_rewrite(module, rw):
            rw.apply(module, list(map(once, rules)))

        run_steps(self.module, [Step(one_rewrite, {})])
        return fired[0] if fired else None


def rules_of(defn):
    found = _rules_for(defn, {"arith", "index", "math", "ub"})
    return [
        rule
        for rule in dict.fromkeys(found)
        if rule.starts_from(defn)
        and rule.name not in NO_ALGEBRA
        and (defn.name, rule.name) not in NEVER_FIRES
    ]


def prove_rules(defn, rules, rng, rounds):
    """Proves what fires on each shape, and returns the names of the rules that never fire."""
    unproved = list(rules)
    for round in range(rounds + _MOST_EXTRA_ROUNDS):
        # The extra rounds are for the rules that match rarely. They try no others.
        wanted = rules if round < rounds else unproved
        for tree in TREES if wanted else ():
            try:
                case = Case(defn, tree, rng)
            except Misfit:
                continue
            before = case.module.clone()
            if fired := case.rewrite(rng.sample(wanted, len(wanted))):
                check(fired, before, case)
                unproved[:] = [one for one in unproved if one is not fired]
    return [rule.name for rule in unproved]


def check(rule, before, case):
    verdict = prove(before.children[0], case.function, Solver())
    doubt = verdict.doubt
    if doubt and case.defn.name not in ENCODINGS and "uninterpreted" in doubt:
        doubt = Reference(before).difference(case.module)  # Only runs can check such a function.
    texts = map(pyir_opt.to_text, (before, case.module))
    assert not doubt, "\n".join([f"{rule.name}: {doubt}", *texts])


@pytest.mark.parametrize("name", OPS)
def test_each_rule_of_an_op_is_proved(name, pytestconfig):
    rng = random.Random(f"{name} {pytestconfig.getoption('programs_seed')}")
    rules = rules_of(OPS[name])
    rounds = max(1, pytestconfig.getoption("programs") // 25) * (8 if name in _RICH else 1)
    assert prove_rules(OPS[name], rules, rng, rounds) == [], "no shape makes these fire"


def test_a_wrong_rule_and_an_idle_one_are_found():
    @rule(arith.maxsi)
    def keep_first(op, rw):
        return op.operands[0]

    @rule(arith.negf)
    def idle(op, rw):
        return None

    with pytest.raises(AssertionError, match="keep-first: result 0 differs"):
        prove_rules(arith.maxsi, [keep_first], random.Random(0), 1)
    assert prove_rules(arith.negf, [idle], random.Random(0), 1) == ["idle"]
