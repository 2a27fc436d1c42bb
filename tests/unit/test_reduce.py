"""`pyir-reduce`."""

import os
import select
from pathlib import Path

import numpy as np
import pytest
from commands import EXAMPLES, run

import pyir_opt
from pyir_opt.debug.reduce import Reducer

FAULTY = f"--load={Path(__file__).parents[1] / 'lit/debug/Inputs/faulty.py'}"
TANGLE = """
module attributes {my.note = "unneeded"} {
  func.func private @declared(i32)
  func.func private @helper(%x: i32, %n: index, %flag: i1 {my.unneeded}) -> i32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    cf.cond_br %flag, ^loop(%x : i32), ^end(%x : i32)
  ^loop(%start: i32):
    %sum = scf.for %i = %c0 to %n step %c1 iter_args(%carried = %start) -> i32 {
      %step = arith.index_cast %i : index to i32
      %next = scf.if %flag -> i32 {
        %less = arith.subi %carried, %step : i32
        scf.yield %less : i32
      } else {
        scf.yield %step : i32
      }
      scf.yield %next : i32
    }
    cf.br ^end(%sum : i32)
  ^end(%result: i32):
    return %result : i32
  }
  func.func @main(%x: i32, %flag: i1) -> (i32, i32) {
    %n = arith.constant 4 : index
    %square = arith.muli %x, %x : i32
    %y = call @helper(%square, %n, %flag) : (i32, index, i1) -> i32
    return %y, %square : i32, i32
  }
}
"""
RARE = """
func.func @main(%x: i32, %y: i32) -> i32 {
  %magic = arith.constant 1234567 : i32
  %product = arith.muli %x, %y : i32
  %one = arith.constant 1 : i32
  %flipped = arith.xori %product, %magic : i32
  %differs = arith.minui %flipped, %one : i32
  %sum = arith.addi %differs, %y : i32
  return %sum : i32
}
"""


def op_names(text):
    return [op.name for op in pyir_opt.parse(text).walk()[1:]]


@pytest.fixture
def tangle(scratch):
    (scratch / "tangle.ir").write_text(TANGLE)
    return "tangle.ir"


@pytest.mark.parametrize(
    ("name", "verb"),
    [
        ("miscompile", "miscompiles"),
        ("invalidate", "leaves invalid IR"),
        ("crash", "raises ZeroDivisionError"),
    ],
)
def test_the_op_at_fault_is_dug_out_of_calls_blocks_and_loops(tangle, name, verb):
    done = run("pyir-reduce", tangle, FAULTY, f"--pass-pipeline=cse,{name},dce")
    assert f"the pass '{name}' {verb}\n" in done.stderr
    assert op_names(done.stdout) == ["func.func", "arith.subi", "func.return"]
    assert f"--pass-pipeline={name} " in done.stdout
    assert "unneeded" not in done.stdout


@pytest.mark.parametrize("text", [TANGLE, (EXAMPLES / "mlp.mlir").read_text()], ids=["cf", "mlp"])
def test_every_candidate_is_valid(text):
    def has_subtraction(candidate):
        return any(name.startswith("arith.sub") for name in op_names(candidate))

    reducer = Reducer(pyir_opt.parse(text), pyir_opt.parse, has_subtraction)
    assert list(reducer.shrink())
    assert reducer.ops == 3


def test_inputs_that_no_search_finds_are_carried_through_the_cuts(scratch):
    (scratch / "rare.ir").write_text(RARE)
    np.savez("rare.npz", arg0=np.int32(127), arg1=np.int32(9721))
    job = ["rare.ir", FAULTY, "--rarely-wrong"]
    assert "nothing to reduce" in run("pyir-reduce", *job, status=1).stderr
    run("pyir-reduce", *job, "--inputs=rare.npz", "-o", "small.ir")
    small = (scratch / "small.ir").read_text()
    assert op_names(small)[1:-1] == [*["arith.constant"] * 2, "arith.xori", "arith.minui"]
    assert "--inputs=%S/small.ir.inputs.npz" in small
    replay = ["small.ir", *job[1:], "--verify-semantics"]
    assert "changed what" not in run("pyir-opt", *replay, status=None).stderr
    run("pyir-opt", *replay, "--inputs=small.ir.inputs.npz", status=1)


@pytest.mark.parametrize("output", ["-", "reduced"])
def test_the_saved_inputs_do_not_replace_the_given_ones(scratch, output):
    (scratch / "rare.ir").write_text(RARE)
    np.savez("reduced.inputs.npz", arg0=np.int32(127), arg1=np.int32(9721))
    job = ["rare.ir", FAULTY, "--rarely-wrong", "--inputs=reduced.inputs.npz", "-o", output]
    assert "'reduced.inputs2.npz'" in run("pyir-reduce", *job).stderr
    assert np.load("reduced.inputs.npz")["arg1"] == 9721


@pytest.mark.parametrize("command", ["grep -q index_cast", "pyir-opt {} | grep -q index_cast"])
def test_a_command_decides(tangle, command):
    done = run("pyir-reduce", tangle, "--test", command)
    assert op_names(done.stdout) == ["func.func", "arith.index_cast", "func.return"]


def test_a_command_that_hangs_has_failed(tangle):
    done = run("pyir-reduce", tangle, "--test=sleep 600; cat {}", "--timeout=0.1", status=1)
    assert "--test takes more than --timeout=0.1 on the input" in done.stderr


@pytest.mark.parametrize("signal", ["INT", "TERM", "HUP"])
def test_a_signal_stops_the_test_and_keeps_the_best_so_far(scratch, tangle, signal):
    (temporary := scratch / "tmp").mkdir()
    os.mkfifo("held")
    held = os.open("held", os.O_RDONLY | os.O_NONBLOCK)
    hang = f"exec 3> held; mktemp; sleep 100 & kill -{signal} $PPID; wait"
    hang_once_smaller = f"grep -q @declared {{}} || ({hang}); grep -q subi {{}}"
    run("pyir-reduce", tangle, "--test", hang_once_smaller, "-o", "small.ir", TMPDIR=temporary)
    small = op_names((scratch / "small.ir").read_text())
    assert "arith.subi" in small
    assert len(small) < len(op_names(TANGLE))
    assert not list(temporary.iterdir())
    # The pipe ends when no process holds it open any more.
    assert select.select([held], [], [], 30)[0] and os.read(held, 1) == b""
    os.close(held)


@pytest.mark.parametrize("flags", [["--cse"], ["--test=false"], [], ["--cse", "--test=true"]])
def test_with_nothing_to_do_the_file_is_kept(scratch, tangle, flags):
    (scratch / "old").write_text("old")
    assert run("pyir-reduce", tangle, *flags, "-o", "old", status=1).stderr.startswith("error: ")
    assert (scratch / "old").read_text() == "old"


def test_a_command_that_fails_from_the_start_has_its_say(scratch):
    done = run("pyir-reduce", EXAMPLES / "mlp.mlir", "--test=pyir-opt --csse", status=1)
    assert "--test exits 1 on the input" in done.stderr and "did you mean '--cse'" in done.stderr
