"""A loop nest gives the same bits and the same errors on lanes as it does trip by trip."""

import random
from collections import Counter

import numpy as np
import pytest

from pyir_opt.dialects import find_dialect
from pyir_opt.ir import Source, verify
from pyir_opt.runtime.interpreter import Interpreter, find_entry
from pyir_opt.runtime.nests import journal, outermost
from pyir_opt.runtime.outcome import OutOfSteps
from pyir_opt.runtime.unset import mask_of, plain
from pyir_opt.syntax import parse_module

SEEDS = range(40)

SQUARE = "memref<12x12xf32>"
PART = "memref<10x10xf32, strided<[12, 1], offset: 13>>"
TURNED = "memref<12x12xf32, strided<[1, 12]>>"
TILE = "memref<2x2xf32, strided<[12, 1], offset: ?>>"
VECTOR = "vector<2xf32>"

# %part and %turned are views of %a. %low and %high overlap in one arena, and so does %words, whose
# elements are twice as wide. %unset starts without values.
PRELUDE = f"""
  %a = memref.alloc() : {SQUARE}
  %b = memref.alloc() : {SQUARE}
  %unset = memref.alloc() : {SQUARE}
  memref.copy %x, %a : {SQUARE} to {SQUARE}
  memref.copy %x, %b : {SQUARE} to {SQUARE}
  %part = memref.subview %a[1, 1] [10, 10] [1, 1] : {SQUARE} to {PART}
  %turned = memref.transpose %a (i, j) -> (j, i) : {SQUARE} to {TURNED}
  %arena = memref.alloc() : memref<640xi8>
  %c64 = arith.constant 64 : index
  %low = memref.view %arena[%c0][] : memref<640xi8> to {SQUARE}
  %high = memref.view %arena[%c64][] : memref<640xi8> to {SQUARE}
  %words = memref.view %arena[%c0][] : memref<640xi8> to memref<12xf64>
  memref.copy %x, %low : {SQUARE} to {SQUARE}
  memref.copy %x, %high : {SQUARE} to {SQUARE}
  %one = arith.constant 1.5 : f32
  %ones = arith.constant dense<[1.5, -2.0]> : {VECTOR}
"""
MEMREFS = [("%a", SQUARE)] * 3 + [("%b", SQUARE)] * 4 + [("%unset", SQUARE), ("%part", PART)]
MEMREFS += [("%turned", TURNED), ("%low", SQUARE), ("%high", SQUARE)]


class Scope:
    """The values that an op may use. `dims` are the indices that are valid affine dimensions."""

    def __init__(self, outer=None):
        self.depth = outer.depth + 1 if outer else 0
        self.dims = list(outer.dims) if outer else []
        self.counters = list(outer.counters) if outer else []
        self.floats = list(outer.floats) if outer else ["%one"]
        self.vectors = list(outer.vectors) if outer else ["%ones"]


class Program:
    """Writes a random function. Most of its accesses follow the counters, so many nests pass."""

    def __init__(self, rng):
        self.rng, self.lines, self.count = rng, [], 0
        for _ in range(2):
            self.loop(Scope())
        constants = "\n".join(f"  %c{n} = arith.constant {n} : index" for n in range(11))
        parameters = f"%x: {SQUARE}, %table: memref<12xindex>, %n: index"
        results = ", ".join([SQUARE] * 4)
        self.text = (
            f"func.func @main({parameters}) -> ({results}) {{\n"
            + constants
            + PRELUDE
            + "\n".join(self.lines)
            + f"\n  return %a, %b, %unset, %high : {results}\n}}"
        )

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        self.lines.append(f"  {text}")

    def define(self, text):
        self.emit(f"{(name := self.name())} = {text}")
        return name

    def recent(self, values):
        return self.rng.choice(values[-3:])

    def body(self, scope, end=""):
        for _ in range(self.rng.randint(1, 4)):
            nests = [self.loop] * 6 + [self.branch] * 2 if scope.depth < 3 else []
            plain = [self.load, self.store, self.compute] * 3 + [self.vector, self.vector]
            self.rng.choice([*nests, *plain, self.accumulate, self.private, self.rare])(scope)
        if self.rng.random() < 0.7:
            self.store(scope)
        self.emit(end.format(self.recent(scope.floats)) + " }")

    def loop(self, outer):
        rng, scope, i = self.rng, Scope(outer), self.name()
        lower, upper, step = rng.choice([0, 0, 0, 1, 3]), rng.randint(1, 10), rng.choice([1, 1, 2])
        scope.counters.append(i)
        kind = rng.choice(["affine.for"] * 3 + ["scf.for"] * 2 + ["grid"] * 2)
        if kind == "grid":
            return self.grid(outer, scope, i, upper)
        if kind == "affine.for":
            scope.dims.append(i)
            if outer.dims and rng.random() < 0.4:
                at = rng.choice(outer.dims)
                lower, upper = rng.choice(
                    [
                        (f"affine_map<(d) -> (d)>({at})", upper),
                        (0, f"min affine_map<(d)[n] -> (d + 1, n)>({at})[%n]"),
                    ]
                )
            head, end = f"affine.for {i} = {lower} to {upper} step {step}", "affine.yield"
        else:
            upper = self.index(outer) if rng.random() < 0.3 else f"%c{upper}"
            head, end = f"scf.for {i} = %c{lower} to {upper} step %c{step}", "scf.yield"
        if not outer.depth or rng.random() < 0.75:
            self.emit(head + " {")
            return self.body(scope)
        scope.floats.append(carried := self.name())
        first = self.recent(outer.floats)
        outer.floats.append(self.define(f"{head} iter_args({carried} = {first}) -> f32 {{"))
        return self.body(scope, end + " {} : f32")

    def grid(self, outer, scope, i, rows):
        j, columns = self.name(), self.rng.randint(0, 6)
        scope.counters.append(j)
        kind = self.rng.choice(["affine.parallel", "scf.parallel", "scf.forall", "reduce"])
        if kind == "scf.parallel":
            bounds = f"(%c0, %c1) to (%c{rows}, {self.index(outer)}) step (%c1, %c1)"
            self.emit(f"scf.parallel ({i}, {j}) = {bounds} {{")
        elif kind == "scf.forall":
            self.emit(f"scf.forall ({i}, {j}) in ({rows}, {columns}) {{")
        else:
            scope.dims += [i, j]
            columns = self.rng.choice([columns, *outer.dims])
            head = f"affine.parallel ({i}, {j}) = (0, 0) to ({rows}, {columns})"
            if kind == "reduce":
                outer.floats.append(self.define(head + ' reduce ("addf") -> f32 {'))
                return self.body(scope, "affine.yield {} : f32")
            self.emit(head + " {")
        return self.body(scope)

    def branch(self, scope):
        kind = self.rng.choice(["scf.if", "scf.index_switch", *["affine.if"] * len(scope.dims)])
        end, other = "scf.yield {} : f32", "else {"
        if kind == "affine.if":
            at, end = f"({scope.dims[0]}, {scope.dims[-1]})", "affine.yield {} : f32"
            test = self.rng.choice(["i - j >= 0", "i == 2", "(i + j) mod 2 == 0, j >= 1"])
            head = f"affine.if affine_set<(i, j) : ({test})>{at} -> f32 {{"
        elif kind == "scf.if":
            head = f"scf.if {self.condition(scope)} -> f32 {{"
        else:
            head, other = f"scf.index_switch {self.index(scope)} -> f32 case 2 {{", "default {"
        result = self.define(head)
        self.body(Scope(scope), end)
        self.emit(other)
        self.body(Scope(scope), end)
        scope.floats.append(result)

    def condition(self, scope):
        if self.rng.random() < 0.5:
            return self.define(f"arith.cmpf olt, {self.recent(scope.floats)}, %one : f32")
        return self.define(f"arith.cmpi ult, {self.index(scope)}, {self.index(scope)} : index")

    def index(self, scope):
        at, roll = self.rng.choice(scope.counters or ["%n"]), self.rng.random()
        if roll < 0.2:
            return self.define(f"memref.load %table[{at}] : memref<12xindex>")
        if roll < 0.6:
            term = self.rng.choice(["d + 1", "d + 1", "d floordiv 2", "9 - d", "d mod 3", "d + 3"])
            return self.define(f"affine.apply affine_map<(d) -> ({term})>({at})")
        return at if roll < 0.9 else f"%c{self.rng.randint(0, 9)}"

    def address(self, scope, memrefs=MEMREFS):
        """Returns a dialect whose ops may take it, the address, and the memref's type."""
        memref, type = self.rng.choice(memrefs)
        usual = [scope.counters[0], scope.counters[-1]]
        at = [one if self.rng.random() < 0.85 else self.index(scope) for one in usual]
        dialect = "affine" if set(at) <= set(scope.dims) else "memref"
        return dialect, f"{memref}[{', '.join(at)}]", type

    def load(self, scope):
        dialect, address, type = self.address(scope, [*MEMREFS, *[("%x", SQUARE)] * 10])
        scope.floats.append(self.define(f"{dialect}.load {address} : {type}"))

    def store(self, scope):
        dialect, address, type = self.address(scope)
        self.emit(f"{dialect}.store {self.recent(scope.floats)}, {address} : {type}")

    def compute(self, scope):
        x, y = self.recent(scope.floats), self.recent(scope.floats)
        text = self.rng.choice(["addf", "mulf", "subf", "divf", "maximumf", "select", "tanh"])
        if text == "select":
            text = f"arith.select {self.condition(scope)}, {x}, {y} : f32"
        else:
            text = f"math.tanh {x} : f32" if text == "tanh" else f"arith.{text} {x}, {y} : f32"
        scope.floats.append(self.define(text))

    def accumulate(self, scope):
        memref, type = self.rng.choice(MEMREFS)
        address = f"{memref}[{scope.counters[0]}, %c1] : {type}"
        total = self.define(f"memref.load {address}")
        total = self.define(f"arith.addf {total}, {self.recent(scope.floats)} : f32")
        self.emit(f"memref.store {total}, {address}")

    def vector(self, scope):
        x, y = self.recent(scope.vectors), self.recent(scope.vectors)
        dialect, address, type = self.address(scope, [("%a", SQUARE), ("%b", SQUARE)])
        dialect = dialect.replace("affine", "affine.vector_").replace("memref", "vector.")
        match self.rng.randrange(12):
            case 0:
                text = f"{dialect}load {address} : {type}, {VECTOR}"
            case 1:
                text = f"vector.transfer_read {address}, {self.recent(scope.floats)}"
                text += f" : {type}, {VECTOR}"
            case 2:
                text = f"vector.broadcast {self.recent(scope.floats)} : f32 to {VECTOR}"
            case 3:
                text = f"arith.select {self.condition(scope)}, {x}, {y} : {VECTOR}"
            case 4:
                text = f"arith.mulf {x}, {y} : {VECTOR}"
            case 5:
                return self.emit(f"{dialect}store {x}, {address} : {type}, {VECTOR}")
            case 6:
                return self.emit(f"vector.transfer_write {x}, {address} : {VECTOR}, {type}")
            case 7:
                rows = self.define(f"vector.broadcast {x} : {VECTOR} to vector<3x2xf32>")
                text = (
                    f"vector.multi_reduction <mul>, {rows}, {y} [0] : vector<3x2xf32> to {VECTOR}"
                )
            case 8:
                text = f"vector.shuffle {x}, {y} [3, 0] : {VECTOR}, {VECTOR}"
            case 9 | 10 as kind:
                mask = self.define(f"vector.create_mask {self.index(scope)} : vector<2xi1>")
                parts = f"{address}, {mask}, {x} : {type}, vector<2xi1>, {VECTOR}"
                if kind == 9:
                    return self.emit(f"vector.maskedstore {parts}")
                text = f"vector.maskedload {parts} into {VECTOR}"
            case _:
                text = f"vector.reduction <add>, {x} : {VECTOR} into f32"
                return scope.floats.append(self.define(text))
        return scope.vectors.append(self.define(text))

    def private(self, scope):
        """Uses a memref that each trip has for itself: new memory, or a tile of older memory."""
        kind, type = self.rng.choice(["alloc", "alloca", "subview"]), "memref<2x2xf32>"
        if kind == "subview":
            at, type = f"[{scope.counters[0]}, {scope.counters[-1]}] [2, 2] [1, 1]", TILE
            memref = self.define(f"memref.subview %b{at} : {SQUARE} to {TILE}")
        else:
            memref = self.define(f"memref.{kind}() : {type}")
        k, row = self.name(), self.rng.choice(["%c0", "%c0", "%c1"])
        self.emit(f"scf.for {k} = %c0 to %c2 step %c1 {{")
        column = self.rng.choice([k, k, "%c0"])
        self.emit(f"memref.store {self.recent(scope.floats)}, {memref}[%c0, {column}] : {type} }}")
        if kind == "alloc" and self.rng.random() < 0.1:
            self.emit(f"memref.dealloc {memref} : {type}")
        scope.floats.append(self.define(f"memref.load {memref}[{row}, %c1] : {type}"))
        scope.vectors.append(self.define(f"vector.load {memref}[%c0, %c0] : {type}, {VECTOR}"))

    def rare(self, scope):
        match self.rng.randrange(3):
            case 0:
                test = self.define(f"arith.cmpi ne, {self.index(scope)}, %c9 : index")
                self.emit(f'cf.assert {test}, "nine"')
            case 1:
                self.define(f"arith.divsi %n, {self.index(scope)} : index")
            case _:
                word = self.define(f"arith.extf {self.recent(scope.floats)} : f32 to f64")
                self.emit(f"memref.store {word}, %words[{scope.counters[-1]}] : memref<12xf64>")


def read(text):
    module = parse_module(Source(text), find_dialect, False)
    verify(module)
    return module, find_entry(module, "main")[1]


def observed(outcome):
    """All that a user can see of a run. The bits of a NaN or of an unset element do not count."""
    results = [
        (mask_of(one).tobytes(), np.where(mask_of(one), 0, np.where(x != x, np.nan, x)).tobytes())
        for one, x in zip(outcome.results, map(plain, outcome.results), strict=True)
    ]
    trace = outcome.trace
    return type(outcome.stop), str(outcome.stop), trace.stopped_at, trace.blocks, results


def run_both_ways(text, args):
    """Returns the outcomes on lanes and trip by trip."""
    module, main = read(text)
    in_order = Interpreter(module)
    in_order.nests.in_order.update(module.walk())
    return Interpreter(module).run(main, args), in_order.run(main, args)


@pytest.mark.parametrize(("most_lanes", "most_recorded"), [(1 << 16, 1 << 22), (12, 400)])
def test_random_nests_agree(monkeypatch, most_lanes, most_recorded):
    monkeypatch.setattr(outermost, "MOST_LANES", most_lanes)
    monkeypatch.setattr(outermost, "FEWEST_TRIPS", 2)
    monkeypatch.setattr(journal, "MOST_RECORDED", most_recorded)
    seen = Counter()
    for seed in SEEDS:
        text, numbers = Program(random.Random(seed + most_lanes)).text, np.random.default_rng(seed)
        table = numbers.permutation(12) % (12 if seed % 2 else 7)
        args = [numbers.normal(1, 2, (12, 12)).astype(np.float32), table, np.array(seed % 10)]
        on_lanes, in_order = run_both_ways(text, args)
        assert observed(on_lanes) == observed(in_order), text
        seen["stopped" if in_order.stop else "finished"] += 1
        seen["faster"] += on_lanes.steps < in_order.steps
    assert min(seen["stopped"], seen["finished"], seen["faster"]) > len(SEEDS) // 20, seen


MATMUL = """
func.func @main(%a: memref<64x32xf32>, %b: memref<32x64xf32>, %c: memref<64x64xf32>) {
  affine.for %FIRST { affine.for %SECOND { affine.for %THIRD {
    %x = affine.load %a[%i, %k] : memref<64x32xf32>
    %y = affine.load %b[%k, %j] : memref<32x64xf32>
    %sum = affine.load %c[%i, %j] : memref<64x64xf32>
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    affine.store %next, %c[%i, %j] : memref<64x64xf32>
  } } }
  return
}
"""


@pytest.mark.parametrize("order", ["ijk", "ikj", "kij"])
def test_only_the_reduction_runs_in_order(order):
    text = MATMUL
    for place, loop in zip(("FIRST", "SECOND", "THIRD"), order, strict=True):
        text = text.replace(place, f"{loop} = 0 to {32 if loop == 'k' else 64}")
    module, main = read(text)
    numbers = np.random.default_rng(0)
    a, b, c = (numbers.random(shape, np.float32) for shape in ((64, 32), (32, 64), (64, 64)))
    outcome = Interpreter(module).run(main, [a, b, c], steps=3000)
    for k in range(32):
        c = c + a[:, k, None] * b[k]
    assert outcome.stop is None
    assert plain(outcome.writable[2]).tobytes() == c.tobytes()


def test_an_enormous_nest_is_refused_at_once():
    module, main = read("""
        func.func @main() {
          affine.for %i = 0 to 1000000000 { affine.for %j = 0 to 1000000000 {} }
          return
        }""")
    outcome = Interpreter(module).run(main, [])
    assert isinstance(outcome.stop, OutOfSteps)
    assert outcome.steps < 100


def test_a_global_may_be_first_used_inside_a_nest():
    module, main = read("""
        memref.global "private" constant @table : memref<8xi32> = dense<[3, 1, 4, 1, 5, 9, 2, 6]>
        func.func @main(%out: memref<8xi32>) {
          affine.for %i = 0 to 8 {
            %table = memref.get_global @table : memref<8xi32>
            %x = affine.load %table[7 - %i] : memref<8xi32>
            affine.store %x, %out[%i] : memref<8xi32>
          }
          return
        }""")
    outcome = Interpreter(module).run(main, [np.zeros(8, np.int32)])
    assert outcome.stop is None
    assert plain(outcome.writable[0]).tolist() == [6, 2, 9, 5, 1, 4, 1, 3]


ROW = "memref<17xindex>"


def on_a_row(body, start=1):
    """Returns a function that fills the row `%row`, runs the body and returns the row."""
    return f"""
        memref.global "private" @table : {ROW} = dense<7>
        func.func @main() -> {ROW} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %start = arith.constant {start} : index
          %row = memref.alloc() : {ROW}
          linalg.fill ins(%start : index) outs(%row : {ROW})
          {body}
          return %row : {ROW}
        }}"""


def final_row(text):
    on_lanes, in_order = run_both_ways(text, [])
    assert observed(on_lanes) == observed(in_order)
    return on_lanes.results[0].tolist()


def test_a_global_that_a_nest_gets_may_be_written_on_lanes():
    text = on_a_row(f"""
        affine.for %i = 0 to 17 {{
          %table = memref.get_global @table : {ROW}
          %x = affine.load %table[%i] : {ROW}
          affine.store %i, %table[%i] : {ROW}
          affine.store %x, %row[%i] : {ROW}
        }}""")
    assert final_row(text) == [7] * 17
    on_lanes, in_order = run_both_ways(text, [])
    assert on_lanes.steps < in_order.steps


def test_a_global_may_be_read_and_written_under_two_names():
    text = on_a_row(f"""
        %outside = memref.get_global @table : {ROW}
        affine.for %i = 0 to 16 {{
          %x = affine.load %outside[%i] : {ROW}
          %next = arith.addi %x, %c1 : index
          %inside = memref.get_global @table : {ROW}
          affine.store %next, %inside[%i + 1] : {ROW}
          affine.store %next, %row[%i] : {ROW}
        }}""")
    assert final_row(text) == [*range(8, 24), 1]


def test_a_tensor_that_views_memory_sees_earlier_trips():
    text = on_a_row(f"""
        %view = bufferization.to_tensor %row : {ROW} to tensor<17xindex>
        affine.for %i = 0 to 16 {{
          %x = tensor.extract %view[%i] : tensor<17xindex>
          %next = arith.addi %x, %c1 : index
          affine.store %next, %row[%i + 1] : {ROW}
        }}""")
    assert final_row(text) == list(range(1, 18))


def test_a_bound_that_is_read_too_early_does_not_end_the_run():
    body = f"""
        affine.store %c1, %row[0] : {ROW}
        affine.for %i = 0 to 16 {{
          %n = affine.load %row[%i] : {ROW}
          %next = scf.for %j = %c0 to %n step %c1 iter_args(%sum = %c1) -> index {{
            %more = arith.addi %sum, %c1 : index
            scf.yield %more : index
          }}
          affine.store %next, %row[%i + 1] : {ROW}
        }}"""
    assert final_row(on_a_row(body, start=10**12)) == list(range(1, 18))


def test_complex_numbers_are_compared():
    text = on_a_row(f"""
        %z = complex.constant [1.0, 2.0] : complex<f64>
        affine.for %i = 0 to 17 {{
          %differs = complex.neq %z, %z : complex<f64>
          %x = arith.select %differs, %c0, %i : index
          affine.store %x, %row[%i] : {ROW}
        }}""")
    assert final_row(text) == list(range(17))


def test_a_reduction_does_not_undo_those_before_it():
    """`elements` counts the work that was undone too."""
    reduction = f"""
        affine.for %k = 0 to 4 {{
          %x = affine.load %row[%i] : {ROW}
          %sum = arith.addi %x, %k : index
          affine.store %sum, %row[%i] : {ROW}
        }}"""

    def work(count):
        module, main = read(on_a_row(f"affine.for %i = 0 to 17 {{ {reduction * count} }}"))
        outcome = Interpreter(module).run(main, [])
        assert outcome.results[0].tolist() == [1 + 6 * count] * 17
        return outcome.trace.elements

    assert work(40) < 2.2 * work(20)


def test_a_last_trip_on_its_own_does_not_cost_a_loop_its_lanes(monkeypatch):
    monkeypatch.setattr(outermost, "MOST_LANES", 16)
    module, main = read(
        on_a_row(f"affine.for %i = 0 to 17 {{ affine.store %i, %row[%i] : {ROW} }}")
    )
    interpreter = Interpreter(module)
    assert interpreter.run(main, []).results[0].tolist() == list(range(17))
    assert not interpreter.nests.in_order


def test_reads_of_other_buffers_in_an_arena_do_not_fill_the_journal(monkeypatch):
    monkeypatch.setattr(journal, "MOST_RECORDED", 1024)

    def steps(buffers):
        module, main = read(f"""func.func @main() -> {SQUARE} {{
          %c0 = arith.constant 0 : index
          %c576 = arith.constant 576 : index
          %one = arith.constant 1.0 : f32
          %arena = memref.alloc() : memref<1152xi8>
          {buffers}
          linalg.fill ins(%one : f32) outs(%a : {SQUARE})
          affine.for %i = 0 to 12 {{
            affine.for %j = 0 to 12 {{
              affine.for %k = 0 to 12 {{
                %x = affine.load %a[%k, %j] : {SQUARE}
                %y = affine.load %a[%i, %k] : {SQUARE}
                %sum = arith.addf %x, %y : f32
                affine.store %sum, %b[%i, %j] : {SQUARE}
              }}
            }}
          }}
          return %b : {SQUARE}
        }}""")
        outcome = Interpreter(module).run(main, [])
        assert (outcome.results[0] == 2).all()
        return outcome.steps

    apart = f"%a = memref.alloc() : {SQUARE}\n %b = memref.alloc() : {SQUARE}"
    together = f"""%a = memref.view %arena[%c0][] : memref<1152xi8> to {SQUARE}
        %b = memref.view %arena[%c576][] : memref<1152xi8> to {SQUARE}"""
    assert steps(together) <= steps(apart)
