"""Counted loops of `cf` branches run on whole arrays, and exactly as they do branch by branch."""

from random import Random

import numpy as np
import pytest
from random_programs import imperative

import pyir_opt
from pyir_opt.runtime import Interpreter, first_difference, functions_in


def both_ways(module, args, monkeypatch, steps=100_000):
    """Returns the outcomes with and without raising, having checked that they agree."""
    main = functions_in(module)["@main"]
    raised = Interpreter(module).run(main, args, steps)
    with monkeypatch.context() as patch:
        patch.setattr("pyir_opt.runtime.interpreter.loop_test", lambda block: None)
        plain = Interpreter(module).run(main, args, steps)
    assert (raised.stop and raised.stop.summary) == (plain.stop and plain.stop.summary)
    assert raised.trace.stopped_at is plain.trace.stopped_at
    if not plain.stop:
        assert raised.trace.blocks == plain.trace.blocks
        assert raised.trace.globals == plain.trace.globals
        assert raised.trace.distances.keys() == plain.trace.distances.keys()
        assert raised.heap.kept == plain.heap.kept
    outputs = ([*one.results, *one.writable.values()] for one in (plain, raised))
    for expected, actual in zip(*outputs, strict=True):
        assert not first_difference("", expected, actual)
    return raised, plain


LOOP = """func.func @main(%m: memref<128xi8>, %n: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %step = arith.constant 1 : i8
  cf.br ^test(%zero, %zero : i8, i8)
^test(%i: i8, %last: i8):
  %more = arith.cmpi slt, %i, %n : i8
  cf.cond_br %more, ^body, ^exit
^body:
  %at = arith.index_cast %i : i8 to index
  memref.store %i, %m[%at] : memref<128xi8>
  %next = arith.addi %i, %step : i8
  cf.br ^test(%next, %i : i8, i8)
^exit:
  return %last : i8
}"""


@pytest.mark.parametrize(
    ("old", "new", "is_raised"),
    [
        ("", "", True),
        ("return %last", "return %i", False),
        ("slt", "sle", False),
        ("constant 1", "constant 100", False),
        ("constant 1", "constant -1", False),
        ("slt, %i, %n", "slt, %i, %last", False),
        ("addi %i, %step", "addi %last, %step", False),
        ("%more, ^body, ^exit", "%more, ^exit, ^body", False),
        ("^test(%next, %i :", "^test(%next, %next :", True),
        ("memref<128xi8>", "memref<100xi8>", True),
    ],
)
def test_only_a_counted_loop_is_raised(old, new, is_raised, monkeypatch):
    module = pyir_opt.parse(LOOP.replace(old, new))
    raised = Interpreter(module).raised
    assert is_raised == bool(raised and any(op.name == "scf.for" for op in raised.module.walk()))
    memory = np.zeros(module.body.ops[0].body.args[0].type.shape, np.int8)
    for bound in (-3, 0, 5, 120):
        both_ways(module, [memory, np.array(bound, np.int8)], monkeypatch)


def test_a_nest_with_a_branch_runs_on_arrays(monkeypatch):
    module = pyir_opt.parse("""func.func @main(%m: memref<40x40xf32>) {
      %one = arith.constant 1.0 : f32
      affine.for %i = 0 to 40 {
        affine.for %j = 0 to 40 {
          %x = affine.load %m[%i, %j] : memref<40x40xf32>
          %is_small = arith.cmpf olt, %x, %one : f32
          scf.if %is_small {
            affine.store %one, %m[%i, %j] : memref<40x40xf32>
          }
        }
      }
      return
    }""")
    pyir_opt.run_pipeline(module, "lower-affine,convert-scf-to-cf")
    text = pyir_opt.to_text(module)
    args = [np.random.default_rng(0).uniform(0, 2, (40, 40)).astype(np.float32)]
    raised, plain = both_ways(module, args, monkeypatch)
    assert 50 * raised.steps < plain.steps
    assert pyir_opt.to_text(module) == text


@pytest.mark.parametrize("cleanup", ["", ",canonicalize"])
def test_random_programs_run_the_same(cleanup, monkeypatch, request):
    for seed in range(request.config.getoption("--programs") // 2):
        program = imperative.generate(Random(seed), "memref")
        module = pyir_opt.parse(program.text)
        pyir_opt.run_pipeline(
            module, f"convert-linalg-to-loops,lower-affine,convert-scf-to-cf{cleanup}"
        )
        both_ways(module, program.runs[0], monkeypatch)
