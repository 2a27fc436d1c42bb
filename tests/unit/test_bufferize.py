"""Bufferizes random programs that do little but share, overwrite and pass on a few tensors."""

from random import Random

import numpy as np
import pytest

import pyir_opt
from pyir_opt.runtime import Reference

T, HALF = "tensor<4xi32>", "tensor<2xi32>"
WRITABLE = "{bufferization.writable = true}"
CALLEE_TYPE = f"({T}, {T}, i1, i1, index) -> ({T}, {T})"
PRELUDE = f"""
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %table = arith.constant dense<[5, 6, 7, 8]> : {T}
  %empty = tensor.empty() : {T}
"""


class Writer:
    """Each step adds lines, and gives the names of the tensors that they define."""

    def __init__(self, seed):
        self.random, self.lines, self.count, self.callees = Random(seed), [], 0, []

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def pick(self, scope):
        return self.random.choice(scope[-3:] if self.random.random() < 0.7 else scope)

    def two(self, scope):
        return f"{self.pick(scope)}, {self.pick(scope)}"

    def flag(self):
        return self.random.choice(["%p", "%q"])

    def box(self, *offsets):
        offset, stride = self.random.choice([(0, 1), (1, 1), (2, 1), (0, 2), *offsets])
        return f"[{offset}] [2] [{stride}]"

    def steps(self, scope, depth):
        flat = [self.add, self.add, self.insert, self.update, self.reshape, self.choose, self.call]
        nested = [self.branch, self.for_, self.while_, self.forall, self.blocks]
        scope = list(scope)
        for _ in range(self.random.randint(0 if depth else 2, 3 if depth else 6)):
            scope += self.random.choice(flat + nested * (depth < 2))(scope, depth + 1)
        return scope

    def add(self, scope, depth):
        if self.random.random() < 0.3:
            return [self.define(f"arith.addi {self.two(scope)} : {T}")]
        outs = self.random.choice([self.pick(scope), "%empty"])
        return [
            self.define(f"linalg.add ins({self.two(scope)} : {T}, {T}) outs({outs} : {T}) -> {T}")
        ]

    def insert(self, scope, depth):
        element = self.define(f"tensor.extract {self.pick(scope)}[%c1] : {T}")
        return [self.define(f"tensor.insert {element} into {self.pick(scope)}[%c2] : {T}")]

    def slice(self, whole, box):
        return self.define(f"tensor.extract_slice {whole}{box} : {T} to {HALF}")

    def part(self, scope, whole, box):
        own = self.slice(whole, box)
        other = self.random.choice([own, self.slice(self.pick(scope), self.box())])
        ins = f"{other}, {self.random.choice([own, other])} : {HALF}, {HALF}"
        return self.define(f"linalg.add ins({ins}) outs({own} : {HALF}) -> {HALF}")

    def update(self, scope, depth):
        whole, box = self.pick(scope), self.box()
        part = self.part(scope, whole, box)
        between = self.steps(scope, depth)[len(scope) :] if depth < 2 else []
        whole = self.random.choice([whole, whole, self.pick(scope)])
        box = self.random.choice([box, box, self.box()])
        return [
            *between,
            self.define(f"tensor.insert_slice {part} into {whole}{box} : {HALF} into {T}"),
        ]

    def reshape(self, scope, depth):
        square = "tensor<2x2xi32>"
        expand = f"[[0, 1]] output_shape [2, 2] : {T} into {square}"
        a, b = (self.define(f"tensor.expand_shape {self.pick(scope)} {expand}") for _ in "ab")
        turned = self.define(
            f"linalg.transpose ins({a} : {square}) outs({b} : {square}) permutation = [1, 0]"
        )
        return [self.define(f"tensor.collapse_shape {turned} [[0, 1]] : {square} into {T}")]

    def choose(self, scope, depth):
        return [self.define(f"arith.select {self.flag()}, {self.two(scope)} : {T}")]

    def call(self, scope, depth):
        if not self.callees:
            return self.add(scope, depth)
        names, callee = [self.name(), self.name()], self.random.choice(self.callees)
        call = f"func.call {callee}({self.two(scope)}, %p, %q, %n) : {CALLEE_TYPE}"
        self.lines.append(f"{', '.join(names)} = {call}")
        return names

    def function(self, name, marks, depth):
        """It returns any two tensors: arguments, the constant, or one buffer twice."""
        arguments = f"%a: {T} {marks[0]}, %b: {T} {marks[1]}, %p: i1, %q: i1, %n: index"
        self.lines += [f"func.func {name}({arguments}) -> ({T}, {T}) {{", PRELUDE]
        self.body(["%table", "%a", "%b"], depth, f"return ... : {T}, {T} }}")

    def open(self, text):
        names = [self.name(), self.name()]
        self.lines.append(f"{', '.join(names)} = {text} {{")
        return names

    def body(self, scope, depth, end):
        self.lines.append(end.replace("...", self.two(self.steps(scope, depth))))

    def branch(self, scope, depth):
        results = self.open(f"scf.if {self.flag()} -> ({T}, {T})")
        self.body(scope, depth, f"scf.yield ... : {T}, {T} }} else {{")
        self.body(scope, depth, f"scf.yield ... : {T}, {T} }}")
        return results

    def for_(self, scope, depth):
        i, x, y = (self.name() for _ in range(3))
        carried = f"iter_args({x} = {self.pick(scope)}, {y} = {self.pick(scope)}) -> ({T}, {T})"
        results = self.open(f"scf.for {i} = %c0 to %n step %c1 {carried}")
        self.body([*scope, x, y], depth, f"scf.yield ... : {T}, {T} }}")
        return results

    def while_(self, scope, depth):
        i, j, x, y, u, v, *results = (self.name() for _ in range(9))
        types = f"index, {T}, {T}"
        starts = f"{i} = %c0, {x} = {self.pick(scope)}, {y} = {self.pick(scope)}"
        self.lines.append(
            f"{', '.join(results)} = scf.while ({starts}) : ({types}) -> ({types}) {{"
        )
        goes_on = self.define(f"arith.cmpi slt, {i}, %n : index")
        self.body([*scope, x, y], depth, f"scf.condition({goes_on}) {i}, ... : {types} }} do {{")
        self.lines.append(f"^bb0({j}: index, {u}: {T}, {v}: {T}):")
        following = self.define(f"arith.addi {j}, %c1 : index")
        self.body([*scope, u, v], depth, f"scf.yield {following}, ... : {types} }}")
        return results[1:]

    def forall(self, scope, depth):
        i, shared = self.name(), self.name()
        result = self.define(
            f"scf.forall ({i}) in (2) shared_outs({shared} = {self.pick(scope)}) -> {T} {{"
        )
        box = f"[{self.define(f'arith.muli {i}, %c2 : index')}] [2] [1]"
        inner = self.steps([*scope, shared] if self.random.random() < 0.3 else scope, depth)
        part = self.part(inner, self.random.choice([shared, self.pick(inner)]), box)
        write = f"tensor.parallel_insert_slice {part} into {shared}{box} : {HALF} into {T}"
        self.lines.append(f"scf.forall.in_parallel {{ {write} }} }}")
        return [result]

    def blocks(self, scope, depth):
        results = self.open(f"scf.execute_region -> ({T}, {T})")
        i, x, y = (self.name() for _ in range(3))
        self.body(scope, depth, f"cf.br ^head(%c0, ... : index, {T}, {T})")
        self.lines.append(f"^head({i}: index, {x}: {T}, {y}: {T}):")
        head = self.steps([*scope, x, y], depth)
        following = self.define(f"arith.addi {i}, %c1 : index")
        goes_on = self.define(f"arith.cmpi slt, {i}, %n : index")
        self.lines.append(f"cf.cond_br {goes_on}, ^body, ^exit ^body:")
        self.body(head, depth, f"cf.br ^head({following}, ... : index, {T}, {T}) ^exit:")
        self.body(head, depth, f"scf.yield ... : {T}, {T} }}")
        return results


def program(seed):
    w = Writer(seed)
    for callee in ("@inner", "@outer"):
        w.function(f"private {callee}", w.random.choices(["", WRITABLE], k=2), depth=2)
        w.callees.append(callee)
    w.function("@main", ["", WRITABLE], depth=0)
    return "\n".join(w.lines)


@pytest.mark.parametrize("option", ["", "allow-return-allocs-from-loops"])
def test_results_stay_and_arguments_are_not_overwritten(option, request):
    first = request.config.getoption("--programs-seed")
    for seed in range(first, first + request.config.getoption("--programs")):
        check(program(seed), option, seed)


def check(text, option, seed=0):
    module = pyir_opt.parse(text)
    tensors = np.int32([1, 20, 300, 4000]), np.int32([-9, 31, 77, 1013])
    scalars = seed % 2 == 0, seed % 4 < 2, (2, 1, 2, 3, 0)[seed % 5]
    reference = Reference(module, {"@main": [*tensors, *map(np.array, scalars)]})
    assert "@main" in reference.checked, reference.not_checked
    pyir_opt.run_pipeline(module, f"one-shot-bufferize{{bufferize-function-boundaries {option}}}")
    found = reference.difference(module)
    assert not found, f"{found.what}\n{text}"
