"""`pyir-checks` in a lit project, with `lit` itself as the judge of what it writes."""

import re
import shutil

import pytest
from commands import run

CONFIG = """\
import os, lit.formats
config.name = "project"
config.suffixes = [".mlir", ".py"]
config.excludes = ["Inputs", "lit.cfg.py", "lit.local.cfg.py"]
config.test_format = lit.formats.ShTest()
config.substitutions += [("%opt", "pyir-opt"), ("%check", "filecheck %s")]
config.available_features.add("fast")
config.environment["PASS"] = lit_config.params.get("pass", "--cse")
"""
RUN = "// RUN: %opt %s --cse | %check\n"
TWICE = """\
func.func @twice(%x: i32) -> (i32, i32) {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  return %a, %b : i32, i32
}
"""
SAME = "func.func @same(%x: i32) -> i32 {\n  return %x : i32\n}\n"
MAPPED = """\
func.func @mapped(%n: index) -> index {
  %m = affine.apply affine_map<(d0) -> (d0 + 1)>(%n)
  return %m : index
}
"""
LLVM_FILECHECK = next(filter(None, (shutil.which(f"FileCheck-{n}") for n in range(30, 12, -1))), "")


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """Its path is plain, since lit does not quote `%s`."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "tests").mkdir()
    (folder / "lit.cfg.py").write_text(CONFIG)
    return folder


def add(suite, text, name="a.mlir"):
    (test := suite / name).parent.mkdir(exist_ok=True)
    test.write_text(text)
    return test


def update(test, *flags):
    """Updates a test, which must then pass and be up to date. Returns its text."""
    run("pyir-checks", test, *flags)
    run("lit", "-v", test)
    run("pyir-checks", "--check", test, *flags)
    return test.read_text()


def refused(test, *flags):
    before = test.read_bytes()
    message = run("pyir-checks", test, *flags, status=1).stderr
    assert test.read_bytes() == before
    return message


def labels(text):
    return re.findall(r"// (\S+)-LABEL: func.func @(\w+)", text)


@pytest.mark.parametrize(
    "lines",
    [
        ["RUN: %opt %s -p builtin.module(func.func(cse)) \\", "RUN:   | %check"],
        ["RUN: %opt %s --cse -o %t", "RUN: filecheck %s --input-file %t", "RUN: %opt %s -o %t"],
        ["RUN: %opt %s --cse > %t && %check < %t"],
        ["RUN: mkdir -p %t && cd %t", "RUN: %opt %s --cse -o out", "RUN: %check -input-file=out"],
        ["REQUIRES: fast", "RUN: %opt %s %if fast %{ --cse %} %else %{ --none %} | %check"],
        ["RUN: sh -c '%opt %s $PASS' | python -m filecheck %s"],
        [
            "DEFINE: %{pass} = --none",
            "DEFINE: %{run} = %opt %s \\",
            "DEFINE:   %{pass}",
            "REDEFINE: %{pass} = --cse",
            "RUN: %{run} | %check",
        ],
    ],
)
def test_run_lines_mean_what_they_do_to_lit(suite, lines):
    text = update(add(suite, "".join(f"// {line}\n" for line in lines) + TWICE))
    assert "return %[[A]], %[[A]]" in text


def test_a_site_configuration_is_reached_through_the_build_folder(suite):
    (suite / "lit.cfg.py").write_text(f"{CONFIG}config.test_source_root = config.sources\n")
    site = f"config.sources = '{suite}'\nlit_config.load_config(config, '{suite}/lit.cfg.py')\n"
    build = add(suite.parent, site, "build/lit.site.cfg.py").parent
    test = add(suite, "// RUN: sh -c '%opt %s $PASS' | %check\n" + TWICE)
    assert "in the build folder" in refused(test)
    run("pyir-checks", build / "a.mlir", "--param", "pass=--dce")
    assert "return %[[A]], %[[B]]" in test.read_text()


@pytest.mark.parametrize("filecheck", ["filecheck", LLVM_FILECHECK])
def test_a_shared_prefix_gets_what_all_its_lines_print(suite, filecheck):
    if not filecheck:
        pytest.skip("needs LLVM's FileCheck")
    lines = [
        f"// RUN: %opt %s --{p} | {filecheck} %s --check-prefixes=ALL,{p.upper()}\n"
        for p in ("cse", "dce")
    ]
    test = add(suite, "".join(lines) + SAME)
    assert labels(update(test)) == [("ALL", "same")]
    test.write_text(test.read_text() + TWICE)
    assert labels(update(test)) == [("ALL", "same"), ("CSE", "twice"), ("DCE", "twice")]


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_folder_updates_only_the_tests_that_are_ours(suite, flags):
    others = {
        "by_hand.mlir": f"{RUN}// CHECK: addi\n{TWICE}",
        "needs.mlir": f"// REQUIRES: gpu\n{RUN}{TWICE}",
        "fails.mlir": f"// XFAIL: *\n{RUN}{TWICE}",
        "no_checks.mlir": f"// RUN: %opt %s\n{TWICE}",
        "elsewhere.mlir": f"// RUN: %opt %s | filecheck %S/by_hand.mlir\n{TWICE}",
        "script.py": "# RUN: python %s | %check\nprint(1)\n",
        "Inputs/data.mlir": RUN + TWICE,
        "off/lit.local.cfg.py": "config.unsupported = True\n",
        "off/a.mlir": RUN + TWICE,
    }
    for name, text in (others | {"deep/a.mlir": RUN + TWICE}).items():
        add(suite, text, name)
    add(suite.parent, "// RUN: pyir-opt %s | filecheck %s\n" + TWICE, "lone.ir")
    run("pyir-checks", "--check", ".", status=1)
    messages = run("pyir-checks", ".", *flags).stderr
    assert re.findall(r"updated (.*)", messages) == ["./lone.ir", "tests/deep/a.mlir"]
    assert "skipped tests/by_hand.mlir: its checks were written by hand" in messages
    assert {name: (suite / name).read_text() for name in others} == others
    run("pyir-checks", "--check", ".")
    run("lit", suite / "deep")


def test_function_leaves_the_other_functions_alone(suite):
    test = add(suite, RUN + TWICE + TWICE.replace("@twice", "@again"))
    test.write_text(update(test).replace("--cse", "--dce"))
    run("pyir-checks", test, "--function=again")
    assert re.findall(r"return %\[\[A]], %\[\[(\w)", test.read_text()) == ["A", "B"]
    update(test, "--function", "@twice")
    run("pyir-checks", "--check", test)
    assert "did you mean '@twice'" in refused(test, "--function=twic")


def test_function_adds_to_a_hand_written_test_and_keeps_it_protected(suite):
    by_hand = "// CHECK-LABEL: @same\n" + SAME.replace("  return", "  // CHECK: return\n  return")
    text = update(test := add(suite, RUN + by_hand + MAPPED), "--function=mapped")
    assert by_hand in text and "= affine_map<(d0) -> (d0 + 1)>" in text
    assert "by hand" in refused(test)
    assert "by hand" in refused(test, "--function=same")
    assert "// CHECK: return" not in update(test, "--function=same", "--force")


def test_function_does_not_redefine_an_alias_that_others_use(suite):
    test = add(suite, RUN + MAPPED + MAPPED.replace("@mapped", "@again"))
    test.write_text(update(test).replace("(d0 + 1)>(%n)", "(d0 + 2)>(%n)", 1))
    assert "other functions' checks use it" in refused(test, "--function=mapped")
    update(test, "--function=mapped", "--function=again")


@pytest.mark.parametrize(
    "text",
    [
        "// RUN: %opt %s --split-input-file --cse --mlir-print-ir-after-all 2>&1 >%t | %check\n"
        + SAME,
        "// RUN: %opt --cse --remarks < %s 2>&1 >%t | %check\n" + TWICE,
        "// RUN: not %opt %s --cse --verify-semantics 2>&1 >%t | %check\n"
        + TWICE.replace("  return", '  "test.op"() : () -> ()\n  return'),
        "// RUN: %opt %s -o %t && %opt %t --mlir-print-debuginfo | %check\n" + TWICE,
        RUN + r'func.func private @f() attributes {a.b = "\52UN: false", a.c = "\45ND."}' + "\n",
        "// RUN: %opt %s --split-input-file --verify-diagnostics | %check\n"
        + SAME
        + "// -----\n// expected-error @+1 {{public visibility}}\nfunc.func @other()\n// -----\n"
        + SAME.replace("@same", "@other"),
    ],
    ids=["marker", "line numbers", "line in words", "scratch", "keywords", "expected"],
)
def test_new_lines_do_not_change_what_the_test_does(suite, text):
    update(add(suite, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "// RUN: %opt %s | %check --match-full-lines --strict-whitespace\n",
            "would reject the new CHECK lines",
        ),
        ("// RUN: %opt %s | %check\n// RUN: false\n", "2:4: error: this command exits 1"),
        ("// RUN: %opt %s | %check --input-file %t\n", "1:4: error: this command exits 2"),
        ("// RUN: %opt %s | %check |\n", "1:4: error: this command exits 2"),
        (RUN + "// REDEFINE: %{x} = 1\n", "2:4: error: No substitution for '%{x}'"),
        (RUN + "// RUN: true \\\n", "2:4: error: Test has unterminated"),
        (RUN + "// expected-remark @+3 {{merged}}\n\n", "refer to another line"),
    ],
)
def test_a_test_that_would_not_pass_is_left_alone(suite, text, message):
    assert message in refused(add(suite, text + TWICE))


def test_an_edit_made_during_the_run_is_kept(suite):
    test = add(suite, RUN + "// RUN: echo // edited >> %s\n" + TWICE)
    assert "was changed while it ran" in run("pyir-checks", test, status=1).stderr
    assert test.read_text().endswith("}\n// edited\n")


@pytest.mark.parametrize("filecheck", ["filecheck", LLVM_FILECHECK])
def test_full_lines_are_matched(suite, filecheck):
    if not filecheck:
        pytest.skip("needs LLVM's FileCheck")
    line = f"// RUN: %opt %s --cse | {filecheck} %s --match-full-lines\n"
    text = update(test := add(suite, line + TWICE + MAPPED))
    assert update(test, "--function=twice") == text


@pytest.mark.parametrize("place", range(3))
def test_the_checks_fail_if_a_removed_function_comes_back(suite, place):
    functions = [MAPPED, SAME]
    functions.insert(place, "func.func private @dead()\n")
    remove = "grep -v '^  func.func private' | "
    text = update(test := add(suite, f"// RUN: %opt %s | {remove}%check\n" + "".join(functions)))
    assert update(test, "--function=same") == text
    test.write_text(text.replace(remove, ""))
    run("lit", test, status=1)


def test_a_folder_skips_a_test_with_checks_after_its_ops(suite):
    add(suite, RUN + SAME.replace("%x : i32", "%x : i32  // CHECK: return"))
    assert "written by hand" in run("pyir-checks", "--check", suite).stderr


def test_the_checks_of_a_command_that_does_not_run_here_are_kept(suite):
    lines = (
        "// RUN: %opt %s --cse | %check --check-prefixes=ALL,CSE\n"
        "// RUN: %if fast %{ %opt %s | %check --check-prefixes=ALL,RAW %}\n"
    )
    test = add(suite, lines + SAME + TWICE)
    test.write_text(update(test).replace("%if fast", "%if gpu"))
    assert "RAW did not run here" in refused(test)
