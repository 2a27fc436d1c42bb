"""`pyir-run`'s data files, the search for inputs, and the comparison of two programs."""

import shlex

import numpy as np
import pytest
from commands import ROOT, run

import pyir_opt
from pyir_opt.runtime import Reference, Tolerance, first_difference

WRONG_PASSES = ROOT / "tests/lit/debug/Inputs/wrong_passes.py"
NEGATE = """func.func @main(%x: tensor<2xTYPE>) -> tensor<2xTYPE> {
  %y = arith.negf %x : tensor<2xTYPE>
  return %y : tensor<2xTYPE>
}"""
X = np.array([1, 2], np.float32)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command in a folder that holds `negate.ir`. Gives its status and all its output."""
    (tmp_path / "negate.ir").write_text(NEGATE.replace("TYPE", "f32"))
    monkeypatch.chdir(tmp_path)

    def status_and_output(line):
        done = run(*shlex.split(line), status=None)
        return done.returncode, done.stdout + done.stderr

    return status_and_output


# ---- Data files


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "'data.npz' has no 'arg0'"),
        ({"arg0": X, "arg1": X}, "'data.npz' has 'arg1', but the function has 1"),
        ({"arg0": np.zeros(3, np.float32)}, "of shape [3], which does not fit 'tensor<2xf32>'"),
        ({"arg0": np.array([0.1, 0.2])}, "is float64 of shape [2], which does not fit"),
        ({"arg0": np.array(["a", "b"])}, "'arg0' in 'data.npz' holds <U1, not numbers"),
        ({"arg0": np.array([X, None], object)}, "'data.npz' is not an .npz file of arrays"),
        ({"arg0": X}, "'data.npz' has no 'out0'"),
        ({"arg0": X, "out0": np.array(["a", "b"])}, "'out0' in 'data.npz' holds <U1, not numbers"),
        ({"arg0": X, "out0": -X[:1]}, "out0 has shape [2], not [1]"),
        ({"arg0": X, "out0": [-1, -2.001]}, "out0 at [1] is -2.0, not -2.001"),
    ],
)
def test_unfit_data_gets_one_line(shell, tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    status, output = shell("pyir-run negate.ir --inputs data.npz --check")
    assert (status, output.count("\n")) == (1, 1)
    assert message in output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--inputs missing.npz", "cannot read 'missing.npz': No such file"),
        ("--inputs .", "cannot read '.'"),
        ("--inputs negate.ir", "'negate.ir' is not an .npz file"),
        ("--inputs cut.npz", "'cut.npz' is not an .npz file"),
        ("--check", "--check needs --inputs"),
        ("--save nowhere/out.npz", "nowhere/out.npz"),
    ],
)
def test_a_bad_file_gets_one_line(shell, tmp_path, flags, message):
    np.savez(cut := tmp_path / "cut.npz", arg0=X)
    cut.write_bytes(cut.read_bytes()[:-30])
    status, output = shell(f"pyir-run negate.ir {flags}")
    assert (status, output.count("\n")) == (1, 1)
    assert message in output


def difference(before, after, rounded=()):
    return Reference(before).difference(after, rounded)


def test_tolerances_can_be_set(shell, tmp_path):
    np.savez(tmp_path / "data.npz", arg0=X, out0=[-1, -2.001])
    assert shell("pyir-run negate.ir --inputs data.npz --check --rtol 1e-3")[0] == 0


def test_bf16_survives_a_file(shell, tmp_path):
    (tmp_path / "small.ir").write_text(NEGATE.replace("TYPE", "bf16"))
    assert shell("pyir-run small.ir --save data.npz")[0] == 0
    assert shell("pyir-run small.ir --inputs data.npz --check") == (0, "1 of 1 results match\n")


# ---- Comparing


@pytest.mark.parametrize(
    ("expected", "actual", "exactly", "roughly"),
    [
        (np.nan, -np.nan, True, True),
        (0.0, -0.0, False, True),
        (1.0, 1.00001, False, True),
        (np.inf, np.inf, True, True),
        (np.inf, 1e300, False, False),
        (1.0, np.nan, False, False),
        (1 << 60, (1 << 60) + 1, False, False),
        (1j, -1j, False, False),
    ],
)
def test_which_numbers_agree(expected, actual, exactly, roughly):
    pair = np.array(expected), np.array(actual)
    assert (first_difference("x", *pair) is None) == exactly
    assert (first_difference("x", *pair, Tolerance()) is None) == roughly


def function(body, signature="(%x: i32) -> i32", visibility=""):
    return pyir_opt.parse(f"func.func {visibility} @f{signature} {{ {body} }}")


def test_undefined_behaviour_may_go_but_not_come():
    defined = function("%one = arith.constant 1 : i32\n return %one : i32")
    partial = function("%one = arith.divsi %x, %x : i32\n return %one : i32")
    assert difference(partial, defined) is None
    assert "it now stops with: undefined behaviour" in difference(defined, partial).what


def test_an_unset_element_may_become_anything_but_not_the_reverse():
    signature = "() -> tensor<2xi32>"
    unset = function("%y = tensor.empty() : tensor<2xi32>\n return %y : tensor<2xi32>", signature)
    zeros = function(
        "%y = nn.full value = 0 : tensor<2xi32>\n return %y : tensor<2xi32>", signature
    )
    assert difference(unset, zeros) is None
    assert "is unset, not 0" in difference(zeros, unset).what


def test_only_a_private_function_may_go_or_change_its_type():
    other = function("return", "()")
    assert difference(function("return %x : i32"), other).what == "its type has changed"
    assert difference(function("return %x : i32"), pyir_opt.parse("")).what == "it is gone"
    assert difference(function("return %x : i32", visibility="private"), other) is None


def test_the_tolerance_allows_for_coarse_floats_that_a_pass_took_away():
    signature = "(%x: f16) -> f32"
    before = """%c = arith.constant 3.0 : f16
        %y = arith.mulf %x, %c : f16
        %z = arith.extf %y : f16 to f32
        return %z : f32"""
    after = """%c = arith.constant 3.0 : f32
        %y = arith.extf %x : f16 to f32
        %z = arith.mulf %y, %c : f32
        return %z : f32"""
    pair = function(before, signature), function(after, signature)
    assert difference(*pair)
    assert difference(*pair, rounded=["@f"]) is None


def test_a_function_that_a_change_makes_endless_differs():
    endless_on_one_input = """%rare = arith.constant 2147483647 : i32
        %stuck = arith.cmpi eq, %x, %rare : i32
        cf.br ^again
        ^again: cf.cond_br %stuck, ^again, ^end
        ^end: return %x : i32"""
    reference = Reference(function("return %x : i32"))
    assert "runs on without end" in reference.follow(function(endless_on_one_input)).what


def test_dynamic_extents_get_several_sizes():
    signature = "(%x: tensor<?xf32>) -> index"
    start = "%c0 = arith.constant 0 : index\n %n = tensor.dim %x, %c0 : tensor<?xf32>\n"
    never_zero = "%c1 = arith.constant 1 : index\n %m = arith.maxui %n, %c1 : index\n"
    before = function(f"{start} return %n : index", signature)
    after = function(f"{start} {never_zero} return %m : index", signature)
    assert difference(before, after).what == "result 0 is 1, not 0"


def test_inputs_are_found_for_indices_and_variances():
    body = """%rows = nn.embedding %ids, %table : tensor<16x4xf32>
        %scale = nn.rsqrt %variance : tensor<4xf32>
        %sum = nn.reduce_sum %scale : tensor<f32>
        %y = nn.mul %rows, %sum : tensor<16x4xf32>
        return %y : tensor<16x4xf32>"""
    arguments = "%ids: tensor<16xi64>, %table: tensor<2x4xf32>, %variance: tensor<4xf32>"
    assert Reference(function(body, f"({arguments}) -> tensor<16x4xf32>")).checked == ["@f"]


def test_a_wrong_reuse_of_a_buffer_shows_in_the_results():
    body = """%a = nn.neg %x : tensor<8xf32>
        %b = nn.relu %a : tensor<8xf32>
        %c = nn.add %a, %b : tensor<8xf32>
        return %c : tensor<8xf32>"""
    module = function(body, "(%x: tensor<8xf32>) -> tensor<8xf32>")
    reference = Reference(module)
    module.body.ops[0].body.ops[1].defn = pyir_opt.find_op("nn.relu_")
    assert reference.difference(module).what.startswith("result 0 at")


# ---- On a real model


def test_optimize_is_checked_on_a_model(shell):
    line = f"pyir-opt {ROOT}/examples/bert2.mlir --pass-pipeline=optimize --verify-semantics -o out"
    assert shell(line) == (0, "verify-semantics: checked 1 of 1 function\n")


def test_a_miscompiled_model_is_caught_and_its_reproducer_replays(shell):
    flags = f"--load {WRONG_PASSES} --cse --swap-subf --verify-semantics"
    status, output = shell(f"pyir-opt {ROOT}/examples/bert2.mlir {flags}")
    what = output.splitlines()[0].partition("error: ")[2]
    assert status == 1
    assert what.startswith("the pass 'swap-subf' changed what @main does: result 0 at")

    status, again = shell(output.partition("to reproduce: ")[2].splitlines()[0])
    assert status == 1
    assert what in again
