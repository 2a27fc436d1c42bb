"""The passes on memory, on random nests and graphs of blocks that do little but load and store."""

from random import Random

import numpy as np
import pytest
from random_programs import Program, checks

import pyir_opt

SEEDS = 12
CELLS = ["%m[%c0]", "%m[%c1]", "%n[%c0]", "%either[%c0]", "%m[%k]"]
TYPE = "memref<2xi32>"


class Writer:
    """Every load is hashed into a total. A clock gives values to store, and ends every cycle."""

    def __init__(self, random):
        self.random, self.count = random, 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def next_number(self):
        old, new = self.name(), self.name()
        return new, [
            f"{old} = memref.load %clock[] : memref<i32>",
            f"{new} = arith.addi {old}, %one : i32",
            f"memref.store {new}, %clock[] : memref<i32>",
        ]

    def statement(self, depth):
        cell, kind = self.random.choice(CELLS), self.random.randrange(9 if depth else 6)
        if kind < 4:
            value, old, scaled, new = (self.name() for _ in range(4))
            return [
                f"{value} = memref.load {cell} : {TYPE}",
                f"{old} = memref.load %total[] : memref<i32>",
                f"{scaled} = arith.muli {old}, %prime : i32",
                f"{new} = arith.addi {scaled}, {value} : i32",
                f"memref.store {new}, %total[] : memref<i32>",
            ]
        if kind < 6:
            now, lines = self.next_number()
            return [*lines, f"memref.store {self.random.choice([now, '%one'])}, {cell} : {TYPE}"]
        if kind < 8:
            trips = self.random.choice(["%c0", "%c2", "%c2", "%k"])
            return [
                f"scf.for {self.name()} = %c0 to {trips} step %c1 {{",
                *self.block(depth - 1),
                "}",
            ]
        flag = self.random.choice(["%p", "%q"])
        return [
            f"scf.if {flag} {{",
            *self.block(depth - 1),
            "} else {",
            *self.block(depth - 1),
            "}",
        ]

    def block(self, depth):
        return [line for _ in range(self.random.randrange(4)) for line in self.statement(depth)]


def program(random):
    w, count = Writer(random), random.randint(1, 6)
    lines = [
        "func.func @main(%p: i1, %q: i1) -> i32 {",
        *(f"%c{i} = arith.constant {i} : index" for i in range(3)),
        "%k = arith.index_castui %q : i1 to index",
        "%one = arith.constant 1 : i32",
        "%prime = arith.constant 31 : i32",
        "%limit = arith.constant 30 : i32",
        f"%bits = arith.constant {random.getrandbits(31)} : i32",
        *(f"{name} = memref.alloc() : {TYPE}" for name in ("%m", "%n")),
        *(f"linalg.fill ins(%prime : i32) outs({name} : {TYPE})" for name in ("%m", "%n")),
        *(f"{name} = memref.alloca() : memref<i32>" for name in ("%clock", "%total")),
        *(f"memref.store %one, {name}[] : memref<i32>" for name in ("%clock", "%total")),
        f"%either = arith.select %p, %m, %n : {TYPE}",
        *w.block(2),
        "cf.br ^b0",
    ]
    for number in range(count):
        now, counting = w.next_number()
        has_time, bit, flag = w.name(), w.name(), w.name()
        first, second = (f"^b{random.randrange(count)}" for _ in range(2))
        lines += [
            f"^b{number}:",
            *w.block(2),
            *counting,
            f"{has_time} = arith.cmpi ult, {now}, %limit : i32",
            f"cf.cond_br {has_time}, ^choice{number}, ^end",
            f"^choice{number}:",
            *w.block(1),
            f"{bit} = arith.shrui %bits, {now} : i32",
            f"{flag} = arith.trunci {bit} : i32 to i1",
            f"cf.cond_br {flag}, {first}, {second}",
        ]
    ending = ["%r = memref.load %total[] : memref<i32>", "return %r : i32", "}"]
    return "\n".join([*lines, "^end:", *w.block(1), *ending])


@pytest.mark.parametrize("name", ["cse", "affine-scalrep", "loop-invariant-code-motion"])
def test_the_results_stay_the_same(name):
    runs = [[np.array(p), np.array(q)] for p in (False, True) for q in (False, True)]
    changed = 0
    for seed in range(SEEDS):
        text = program(Random(seed))
        result = checks.check_pipeline(Program(text, runs, text), name)
        changed += result != pyir_opt.to_text(pyir_opt.parse(text))
    assert changed >= SEEDS // 4
