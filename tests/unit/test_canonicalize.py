"""`canonicalize` on random scalar programs, and on programs too large for a lit test."""

import itertools
import random

import numpy as np
import pytest
from commands import EXAMPLES, modules_imported_by

from pyir_opt.dialects import find_dialect
from pyir_opt.ir import Source
from pyir_opt.passes.canonicalize import canonicalize
from pyir_opt.rewrite import Step, run_steps
from pyir_opt.runtime import Interpreter
from pyir_opt.syntax import parse_module, print_ir

BINARY = "addi subi muli andi ori xori maxsi minsi maxui minui divsi remsi divui remui"
PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
TYPES = ("i1", "i3", "i8")


class Program:
    """A random function of narrow integers, on which edge cases are common."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = (f"%v{number}" for number in itertools.count())
        self.lines = ["func.func @main(%a: i3, %b: i3, %c: i1) -> (i3, i3) {"]
        self.blocks({"i1": ["%c"], "i3": ["%a", "%b"], "i8": []})
        self.text = "\n".join([*self.lines, "}"])

    def define(self, text):
        name = next(self.names)
        self.lines.append(f"{name} = {text}")
        return name

    def pick(self, scope, type):
        if scope[type] and self.rng.random() < 0.75:
            return self.rng.choice(scope[type][-4:])
        numbers = (0, 1) if type == "i1" else (0, 1, -1, 3, -4)
        return self.define(f"arith.constant {self.rng.choice(numbers)} : {type}")

    def pair(self, scope):
        return self.pick(scope, "i3"), self.pick(scope, "i3")

    def statements(self, scope, args=(), depth=0):
        scope = {type: list(values) for type, values in scope.items()}
        scope["i3"] += args
        for _ in range(self.rng.randrange(6 >> depth or 1)):
            if self.rng.random() < 0.2:
                self.rng.choice([self.branch, self.loop, self.while_loop])(scope, depth + 1)
            else:
                self.scalar(scope)
        return scope

    def scalar(self, scope):
        rng = self.rng
        type, other = rng.sample(TYPES, 2) if rng.random() < 0.5 else ("i3", "i8")
        x, y, flag = self.pick(scope, type), self.pick(scope, type), self.pick(scope, "i1")
        resize = "trunci" if other < type else rng.choice(["extsi", "extui"])
        result, text = rng.choice(
            [
                *[(type, f"{rng.choice(BINARY.split())} {x}, {y} : {type}")] * 3,
                ("i1", f"cmpi {rng.choice(PREDICATES.split())}, {x}, {y} : {type}"),
                (type, f"select {flag}, {x}, {y} : {type}"),
                (other, f"{resize} {x} : {type} to {other}"),
            ]
        )
        scope[result].append(self.define(f"arith.{text}"))

    def opens(self, text):
        name = self.define(text)
        self.lines[-1] = self.lines[-1].replace(" =", ":2 =", 1)
        return [f"{name}#0", f"{name}#1"]

    def body(self, scope, args, depth):
        x, y = self.pair(self.statements(scope, args, depth))
        self.lines.append(f"scf.yield {x}, {y} : i3, i3 }}")

    def branch(self, scope, depth):
        results = self.opens(f"scf.if {self.pick(scope, 'i1')} -> (i3, i3) {{")
        self.body(scope, [], depth)
        self.lines.append("else {")
        self.body(scope, [], depth)
        scope["i3"] += results

    def loop(self, scope, depth):
        (lower, upper), (x, y) = self.pair(scope), self.pair(scope)
        step, (i, p, q) = self.define("arith.constant 1 : i3"), itertools.islice(self.names, 3)
        head = f"scf.for {i} = {lower} to {upper} step {step} iter_args({p} = {x}, {q} = {y})"
        results = self.opens(f"{head} -> (i3, i3) : i3 {{")
        self.body(scope, [i, p, q], depth)
        scope["i3"] += results

    def while_loop(self, scope, depth):
        (x, y), (p, q, r, s) = self.pair(scope), itertools.islice(self.names, 4)
        results = self.opens(f"scf.while ({p} = {x}, {q} = {y}) : (i3, i3) -> (i3, i3) {{")
        inner = self.statements(scope, [p, q], depth)
        x, y = self.pair(inner)
        flag = self.define(f"arith.cmpi slt, {', '.join(self.pair(inner))} : i3")
        self.lines.append(f"scf.condition({flag}) {x}, {y} : i3, i3 }} do {{ ^b({r}: i3, {s}: i3):")
        self.body(scope, [r, s], depth)
        scope["i3"] += results

    def blocks(self, scope):
        count = self.rng.choice([0, 0, 2, 5])
        entry = scope = self.statements(scope)
        for number in range(1, count + 1):
            targets = [self.rng.choice([number, self.rng.randint(1, count)]) for _ in range(3)]
            a, b, c = (f"^bb{n}({', '.join(self.pair(scope))} : i3, i3)" for n in targets)
            ends = [
                f"cf.br {a}",
                f"cf.cond_br {self.pick(scope, 'i1')}, {a}, {b}",
                f"cf.switch {self.pick(scope, 'i3')} : i3, [default: {a}, -1: {b}, 1: {c}]",
            ]
            x, y = itertools.islice(self.names, 2)
            self.lines += [self.rng.choice(ends), f"^bb{number}({x}: i3, {y}: i3):"]
            scope = self.statements(entry, [x, y])
        self.lines.append(f"return {', '.join(self.pair(scope))} : i3, i3")


def canonical(text, options=()):
    module = parse_module(Source(text, "test"), find_dialect, False)
    run_steps(module, [Step(canonicalize, {"test-convergence": True, **dict(options)})])
    return module


def outcomes(module, inputs):
    interpreter = Interpreter(module)
    return [interpreter.run(module.body.first, args, steps=2000) for args in inputs]


@pytest.mark.parametrize("seed", range(80))
def test_random_programs_keep_their_results(seed):
    text, rng = Program(seed).text, np.random.default_rng(seed)
    inputs = [
        [np.array(a, np.int8), np.array(b, np.int8), np.array(c < 0)]
        for a, b, c in rng.integers(-4, 4, (6, 3))
    ]
    before = outcomes(parse_module(Source(text, "test"), find_dialect, False), inputs)
    for old, new in zip(before, outcomes(canonical(text), inputs), strict=True):
        assert old.stop or (new.stop, list(new.results)) == (None, list(old.results)), text


def test_a_long_chain_of_constant_branches_folds_whole():
    steps = [
        f"^b{i}(%x{i}: i32): %c{i} = arith.cmpi sge, %x{i}, %one : i32\n"
        f"%y{i} = arith.addi %x{i}, %one : i32\n"
        f"cf.cond_br %c{i}, ^b{i + 1}(%y{i} : i32), ^b{i + 1}(%a : i32)"
        for i in range(300)
    ]
    head = "func.func @f(%a: i32) -> i32 { %one = arith.constant 1 : i32 cf.br ^b0(%one : i32)"
    module = canonical("\n".join([head, *steps, "^b300(%r: i32): return %r : i32 }"]))
    assert [op.name for op in module.walk()[2:]] == ["arith.constant", "func.return"]
    assert "arith.constant 301 : i32" in print_ir(module)


def test_a_ladder_of_affine_maps_does_not_double_at_each_rung():
    map = "affine_map<(a, b) -> (a mod 7 + b floordiv 3)>"
    rungs = [f"%x{i + 1} = affine.apply {map}(%x{i}, %x{i})" for i in range(60)]
    text = "\n".join(["func.func @f(%x0: index) -> index {", *rungs, "return %x60 : index }"])
    assert len(print_ir(canonical(text))) < 3 * len(text)


@pytest.mark.parametrize("example", ["bert2.mlir", "mlp.mlir", "canonicalize.ir"])
def test_numpy_is_not_loaded_when_nothing_is_computed(example):
    assert "numpy" not in modules_imported_by("--canonicalize", EXAMPLES / example)


@pytest.mark.parametrize("type", ["f32", "f16", "bf16"])
def test_literals_narrow_as_the_meaning_of_truncf_does(type):
    rng = random.Random(0)
    ties = [rng.randrange(-(2**25), 2**25) * 2.0 ** rng.randrange(-180, 110) for _ in range(100)]
    text = "\n".join(
        f"func.func @f{i}() -> {type} {{ %x = arith.constant {number:.17e} : f64 "
        f"%y = arith.truncf %x : f64 to {type} return %y : {type} }}"
        for i, number in enumerate([-0.0, *ties])
    )
    by_meaning = canonical(text, {"disable-patterns": ("narrow-literal",)})
    assert print_ir(canonical(text)) == print_ir(by_meaning)
