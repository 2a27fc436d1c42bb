"""`pyir-checks`."""

import re

import pytest
from commands import EXAMPLES, run

RUN = "// RUN: pyir-opt %s --cse | filecheck %s\n"
TWICE = """\
// The second sum goes.
// CHECK-NOT: stale
func.func @twice(%x: i32) -> i32 {
  %0 = arith.addi %x, %x : i32  // kept
  // CHECK: stale
  %1 = arith.addi %x, %x : i32
  %product = arith.muli %0, %1 : i32
  return %product : i32
}
"""
CHECKED = """\
// The second sum goes.
// CHECK-LABEL: func.func @twice(
// CHECK-SAME:      %[[X:[^ ]+]]: i32) -> i32 {
// CHECK-NEXT:    %[[ADDI:[^ ]+]] = arith.addi %[[X]], %[[X]] : i32
// CHECK-NEXT:    %[[PRODUCT:[^ ]+]] = arith.muli %[[ADDI]], %[[ADDI]] : i32
// CHECK-NEXT:    return %[[PRODUCT]] : i32
// CHECK-NEXT:  }
func.func @twice(%x: i32) -> i32 {
  %0 = arith.addi %x, %x : i32  // kept
  %1 = arith.addi %x, %x : i32
  %product = arith.muli %0, %1 : i32
  return %product : i32
}
"""
AWKWARD = """
func.func @awkward(%n: index, %t: tensor<2x2xi32>) -> (tensor<4xi32>, index) {
  %c = arith.constant {my.text = "%n {{x}} [[y]]"} dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %r:2 = scf.for %i = %n to %n step %n iter_args(%a = %c, %b = %n) -> (tensor<2x2xi32>, index) {
    %r = arith.addi %i, %b : index
    scf.yield %a, %r : tensor<2x2xi32>, index
  }
  %flat = tensor.collapse_shape %r#0 [[0, 1]] : tensor<2x2xi32> into tensor<4xi32>
  cf.br ^first
^second:
  return %flat, %late : tensor<4xi32>, index
^first:
  %late = affine.apply affine_map<(d0) -> (d0 + 1)>(%r#1)
  cf.br ^second
}
"""


@pytest.fixture
def test(scratch):
    return scratch / "a test.ir"


def matches(test, *flags, prefix="CHECK"):
    output = run("pyir-opt", test, *flags).stdout
    command = ["filecheck", test, f"--check-prefix={prefix}"]
    return not run(*command, input=output, status=None).returncode


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_checks_are_replaced_and_comments_stay(test, ending):
    test.write_text(RUN + TWICE, newline=ending)
    run("pyir-checks", "--check", test, status=1)
    run("pyir-checks", test)
    assert test.read_bytes() == (RUN + CHECKED).replace("\n", ending).encode()
    assert run("pyir-checks", "--check", test).stderr == ""


def test_names_may_change_but_not_what_they_stand_for(test):
    test.write_text(RUN + (EXAMPLES / "mlp.mlir").read_text())
    run("pyir-checks", test)
    test.write_text(test.read_text().replace("%in", "%element").replace("%arg", "%weight"))
    assert matches(test, "--cse")
    test.write_text(test.read_text().replace("subf %element,", "subf %out,"))
    assert not matches(test, "--cse")


@pytest.mark.parametrize("flag", ["--cse", "--mlir-print-op-generic", "--mlir-print-debuginfo"])
def test_awkward_text_in_several_chunks_matches_itself(test, flag):
    flags = ["--split-input-file", flag]
    run_line = f"// RUN: pyir-opt %s \\\n// RUN:   {' '.join(flags)} | FileCheck %s\n"
    test.write_text(run_line + "\n// -----\n".join([AWKWARD, TWICE, AWKWARD]))
    run("pyir-checks", test)
    assert matches(test, *flags)
    run("pyir-checks", "--check", test)


def test_each_prefix_gets_its_own_lines(test):
    others = "// RUN: pyir-opt %s -o %t\n// RUN: pyir-opt %t | filecheck %s --check-prefix=PLAIN\n"
    test.write_text(RUN + others + TWICE)
    run("pyir-checks", test)
    assert matches(test, "--cse")
    assert matches(test, prefix="PLAIN")
    assert not matches(test, "--cse", prefix="PLAIN")


@pytest.mark.parametrize(
    ("run_lines", "message"),
    [
        ("", "1:1: error: expected a file with a line such as"),
        ("// RUN: pyir-opt %s --csee | filecheck %s\n", "did you mean '--cse'"),
        ("// RUN: not pyir-opt %s | filecheck %s\n", "1:4: error: this command exits 1"),
        ("// RUN: pyir-opt %s -o %t | filecheck %s\n", "prints nothing to check"),
        (RUN + "// RUN: pyir-opt %s | filecheck %s\n", "2:4: error: an earlier line"),
    ],
)
def test_a_file_that_cannot_be_refreshed_is_kept_and_others_go_on(test, run_lines, message):
    test.write_text(run_lines + TWICE)
    (other := test.with_name("other.ir")).write_text(RUN + TWICE)
    assert message in run("pyir-checks", test, other, status=1).stderr
    assert (test.read_text(), other.read_text()) == (run_lines + TWICE, RUN + CHECKED)


def test_each_function_gets_its_own_section_and_captures(test):
    test.write_text(RUN + TWICE + TWICE.replace("@twice", "@again"))
    run("pyir-checks", test)
    labels = re.findall(r"CHECK-LABEL: func.func (@\w+)|^func.func (@\w+)", test.read_text(), re.M)
    assert labels == [("@twice", ""), ("", "@twice"), ("@again", ""), ("", "@again")]
    assert matches(test, "--cse")
