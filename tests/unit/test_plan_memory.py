"""`plan-memory` on random programs of memrefs, and its packing on random boxes."""

import random
from itertools import combinations, count, product

import numpy as np
import pytest

import pyir_opt
from pyir_opt.passes.plan_memory.packing import Box, pack_with_hosts, peak
from pyir_opt.runtime import DataFile, Interpreter, find_entry

BUFFER, STATIC = "memref<?xi32>", "memref<4xi32>"
CONDITIONS = ["%p", "%q", "%r"]
PARAMETERS = "%p: i1, %q: i1, %r: i1, %n: index"
TYPES = f"i1, i1, i1, index, {BUFFER}, {BUFFER}"
PIPELINES = [
    "plan-memory",
    "plan-memory,plan-memory",
    "convert-scf-to-cf,plan-memory",
    "canonicalize,func.func(plan-memory),canonicalize,cse",
    "plan-memory,inline,plan-memory",
]


class Program:
    """Buffers of four numbers go through selects, branches, loops and calls, and none is freed.

    Every read is mixed into one global sum, so a buffer that is overwritten too early shows.
    """

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()
        self.lines = [
            'memref.global "private" @sum : memref<i32> = dense<1>',
            f'memref.global "private" @table : {STATIC} = dense<[1, 2, 3, 4]>',
        ]
        self.callees = []
        for name in ["@f", "@g"][: self.random.randrange(3)]:
            self.function(name)
            self.callees.append(name)
        self.function("@main")
        self.text = "\n".join(self.lines)

    def name(self, prefix="%v"):
        return f"{prefix}{next(self.numbers)}"

    def value(self, op):
        self.lines.append(f"{(name := self.name())} = {op}")
        return name

    def pick(self, pool, number):
        """Recent buffers are likelier, so that chains form and old ones die."""
        return [self.random.choice(pool[-self.random.choice([2, 4, 99]) :]) for _ in range(number)]

    def passed(self, pool):
        return f"{', '.join(self.pick(pool, 2))} : {BUFFER}, {BUFFER}"

    def function(self, name):
        self.current, self.start = name, len(self.lines)
        head = f"func.func {name}({PARAMETERS}, %a: {BUFFER}, %b: {BUFFER})"
        self.lines += [
            f"{head} -> ({BUFFER}, {BUFFER}) {{",
            *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 4)),
            "%k = arith.constant 31 : i32",
            "%sum = memref.get_global @sum : memref<i32>",
        ]
        pool = self.graph(["%a", "%b"], "func.return")
        self.lines += [f"func.return {self.passed(pool)}", "}"]

    def graph(self, pool, leave):
        """Blocks with diamonds, loops and early exits. The last block is left open."""
        for _ in range(self.random.choice([0, 0, 1, 2])):
            pool = self.block(pool, 1)
            first, second, join = (self.name("^b") for _ in range(3))
            x, y, i = self.name(), self.name(), self.name()
            condition, kind = self.random.choice(CONDITIONS), self.random.randrange(3)
            if kind == 0:
                self.lines += [f"cf.cond_br {condition}, {first}, {join}({self.passed(pool)})"]
                self.lines += [f"{first}:"]
                self.lines += [f"cf.br {join}({self.passed(self.block(pool, 1))})"]
                self.lines += [f"{join}({x}: {BUFFER}, {y}: {BUFFER}):"]
            elif kind == 1:
                self.lines += [f"cf.cond_br {condition}, {first}, {join}", f"{first}:"]
                self.lines += [f"{leave} {self.passed(self.block(pool, 1))}", f"{join}:"]
                continue
            else:
                self.lines += [
                    f"cf.br {first}(%c0, {self.passed(pool).replace(': ', ': index, ')})"
                ]
                self.lines += [f"{first}({i}: index, {x}: {BUFFER}, {y}: {BUFFER}):"]
                pool = self.block([*pool, x, y], 1)
                more = self.value(f"arith.cmpi ult, {i}, %n : index")
                self.lines += [f"cf.cond_br {more}, {second}, {join}", f"{second}:"]
                carried = self.passed(self.block(pool, 1)).replace(": ", ": index, ")
                following = self.value(f"arith.addi {i}, %c1 : index")
                self.lines += [f"cf.br {first}({following}, {carried})", f"{join}:"]
            pool = [*pool, x, y]
        return self.block(pool, 0)

    def block(self, pool, depth):
        pool = list(pool)
        simple = [self.static, self.static, self.dynamic, self.read, self.read, self.write]
        simple += [self.select, self.view, self.call, self.table]
        nested = [self.branch, self.loop, self.while_loop, self.region, self.parallel]
        nested += [self.recycle]
        for _ in range(self.random.randint(1, 6 - depth)):
            pool += (
                self.random.choice(simple + nested * self.has_room(depth))(pool, depth + 1) or []
            )
        return pool

    def has_room(self, depth):
        return depth < 2 and len(self.lines) < self.start + 70

    def fill(self, buffer, type):
        number = self.value(f"arith.constant {self.random.randrange(1000)} : i32")
        self.lines.append(f"linalg.fill ins({number} : i32) outs({buffer} : {type})")

    def static(self, pool, depth):
        self.fill(buffer := self.value(f"memref.alloc() : {STATIC}"), STATIC)
        return [self.value(f"memref.cast {buffer} : {STATIC} to {BUFFER}")]

    def recycle(self, pool, depth):
        buffer = self.value(f"memref.alloc() : {STATIC}")
        pool = [*pool, name := self.value(f"memref.cast {buffer} : {STATIC} to {BUFFER}")]
        for _ in range(2):
            self.fill(buffer, STATIC)
            pool = self.block(pool, depth)
            self.read(pool, depth)
        return [name, pool[-1]]

    def dynamic(self, pool, depth):
        self.fill(buffer := self.value(f"memref.alloc(%c4) : {BUFFER}"), BUFFER)
        return [buffer]

    def table(self, pool, depth):
        table = self.value(f"memref.get_global @table : {STATIC}")
        return [self.value(f"memref.cast {table} : {STATIC} to {BUFFER}")]

    def read(self, pool, depth):
        number = self.value(f"memref.load {self.pick(pool, 1)[0]}[%c1] : {BUFFER}")
        scaled = self.value(
            f"arith.muli {self.value('memref.load %sum[] : memref<i32>')}, %k : i32"
        )
        total = self.value(f"arith.addi {scaled}, {number} : i32")
        self.lines.append(f"memref.store {total}, %sum[] : memref<i32>")

    def write(self, pool, depth):
        total = self.value("memref.load %sum[] : memref<i32>")
        self.lines.append(f"memref.store {total}, {self.pick(pool, 1)[0]}[%c1] : {BUFFER}")

    def select(self, pool, depth):
        choices = ", ".join([self.random.choice(CONDITIONS), *self.pick(pool, 2)])
        return [self.value(f"arith.select {choices} : {BUFFER}")]

    def view(self, pool, depth):
        (source,), strided = self.pick(pool, 1), "memref<?xi32, strided<[1]>>"
        part = self.value(f"memref.subview {source}[0] [%c4] [1] : {BUFFER} to {strided}")
        return [self.value(f"memref.cast {part} : {strided} to {BUFFER}")]

    def results(self, head, *bodies, tail="}"):
        """An op with two results. Each body is a line that opens it, and what writes the rest."""
        self.lines.append(f"{(name := self.name())}:2 = {head}")
        for opening, write in bodies:
            self.lines.append(opening)
            write()
        self.lines.append(tail)
        return [f"{name}#0", f"{name}#1"]

    def yielding(self, pool, depth):
        return lambda: self.lines.append(f"scf.yield {self.passed(self.block(pool, depth))}")

    def call(self, pool, depth):
        if depth > 2:
            return []

        def call(callee, first):
            arguments = ", ".join([first, "%r, %p, %n", *self.pick(pool, 2)])
            head = f"func.call {callee}({arguments}) : ({TYPES}) -> ({BUFFER}, {BUFFER})"
            return self.results(head, tail="")

        def recurse():
            results = call(self.current, self.value("arith.constant false"))
            self.lines.append(f"scf.yield {self.passed(pool + results)}")

        if self.current != "@main" and self.random.random() < 0.4:
            both = self.value("arith.andi %p, %q : i1")
            head = f"scf.if {both} -> ({BUFFER}, {BUFFER})"
            return self.results(head, ("{", recurse), ("} else {", self.yielding(pool, 3)))
        return call(self.random.choice(self.callees), "%q") if self.callees and depth < 2 else []

    def branch(self, pool, depth):
        head = f"scf.if {self.random.choice(CONDITIONS)} -> ({BUFFER}, {BUFFER})"
        arm = self.yielding(pool, depth)
        return self.results(head, ("{", arm), ("} else {", arm))

    def region(self, pool, depth):
        def body():
            self.lines.append(f"scf.yield {self.passed(self.graph(pool, 'scf.yield'))}")

        head = f"scf.execute_region -> ({BUFFER}, {BUFFER})"
        return self.results(head, ("{", body))

    def loop(self, pool, depth):
        (a, b), x, y = self.pick(pool, 2), self.name(), self.name()
        head = f"scf.for {self.name()} = %c0 to %n step %c1 iter_args({x} = {a}, {y} = {b})"
        body = self.yielding([*pool, x, y], depth)
        return self.results(f"{head} -> ({BUFFER}, {BUFFER})", ("{", body))

    def while_loop(self, pool, depth):
        (a, b), (x, y, i, u, v, j) = self.pick(pool, 2), (self.name() for _ in range(6))
        types, name = f"{BUFFER}, {BUFFER}, index", self.name()
        self.lines.append(f"{name}:3 = scf.while ({x} = {a}, {y} = {b}, {i} = %c0)")
        self.lines.append(f": ({types}) -> ({types}) {{")
        passed = ", ".join(self.pick(self.block([*pool, x, y], depth), 2))
        more = self.value(f"arith.cmpi ult, {i}, %n : index")
        self.lines.append(f"scf.condition({more}) {passed}, {i} : {types}")
        self.lines.append(f"}} do {{ ^bb0({u}: {BUFFER}, {v}: {BUFFER}, {j}: index):")
        passed = ", ".join(self.pick(self.block([*pool, u, v], depth), 2))
        following = self.value(f"arith.addi {j}, %c1 : index")
        self.lines.append(f"scf.yield {passed}, {following} : {types} }}")
        return [f"{name}#0", f"{name}#1"]

    def parallel(self, pool, depth):
        self.lines.append(f"scf.parallel ({self.name()}) = (%c0) to (%c1) step (%c1) {{")
        self.block(pool, depth)
        self.lines.append("}")


def outcomes(module):
    _, main = find_entry(module, "main")
    for p, q, r in product([False, True], repeat=3):
        given = [
            p,
            q,
            r,
            0 if p == q != r else 2,
            np.int32([5, 6, 7, 8]),
            np.int32([9, 10, 11, 12]),
        ]
        data = DataFile("<test>", {f"arg{i}": np.asarray(x) for i, x in enumerate(given)})
        yield Interpreter(module).run(main, data.arguments(main.body.arg_types))


def observed(outcome):
    assert not outcome.stop
    changed = {
        name: end for name, (start, end, _) in outcome.globals.items() if (start != end).any()
    }
    return repr((outcome.results, sorted(changed.items()), outcome.ownership))


@pytest.mark.parametrize("seed", range(16))
def test_a_random_program_computes_the_same_and_leaks_nothing(seed):
    """Some are planned twice, so that the second run meets the frees of the first."""
    text = Program(seed).text
    planned = pyir_opt.parse(text)
    pyir_opt.run_pipeline(planned, PIPELINES[seed % len(PIPELINES)])
    for before, after in zip(outcomes(pyir_opt.parse(text)), outcomes(planned), strict=True):
        assert observed(after) == observed(before)
        assert not after.heap.leaked


def random_boxes(rng, number, end):
    starts = [rng.randrange(end) for _ in range(number)]
    return [
        Box(
            rng.choice([0, 3, 64, 100, 640]),
            rng.choice([1, 4, 64]),
            range(t, rng.randint(t + 1, end)),
        )
        for t in starts
    ]


@pytest.mark.parametrize("seed", range(20))
def test_boxes_that_live_at_one_time_never_share_a_byte(seed):
    rng = random.Random(seed)
    boxes = random_boxes(rng, rng.choice([1, 10, 400]), 50)
    hosts = [
        Box(rng.choice([0, 100, 700]), 1, range(rng.randrange(50), 50)) for _ in range(seed % 4)
    ]
    placed = [
        (box, *place) for box, place in zip(boxes, pack_with_hosts(boxes, hosts), strict=True)
    ]
    for box, host, offset in placed:
        assert offset >= 0
        assert offset % box.alignment == 0
        assert host is None or offset + box.size <= 1.25 * hosts[host].size
    placed += [(host, number, 0) for number, host in enumerate(hosts)]
    for (a, room_a, at_a), (b, room_b, at_b) in combinations(placed, 2):
        together = room_a == room_b and not set(a.lifetime).isdisjoint(b.lifetime)
        assert not together or max(at_a, at_b) >= min(at_a + a.size, at_b + b.size)


@pytest.mark.parametrize(("size", "end", "host"), [(125, 5, 0), (126, 5, None), (125, 6, None)])
def test_an_idle_result_grows_by_a_quarter_at_most(size, end, host):
    (place,) = pack_with_hosts([Box(size, 1, range(end))], [Box(100, 1, range(5, 9))])
    assert place == (host, 0)


def test_a_chain_of_layers_is_packed_to_its_peak():
    rng = random.Random(0)
    boxes = [Box(64 * rng.choice([1, 2, 4]), 64, range(t, t + 2)) for t in range(300)]
    places = pack_with_hosts(boxes, [])
    top = max(place.offset + box.size for box, place in zip(boxes, places, strict=True))
    assert top == peak(boxes)
