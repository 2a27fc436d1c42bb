"""`pyir-opt` as a process: files, pipes, signals and terminals."""

import os
import pty
import shlex
import shutil
import signal
import subprocess

import pytest
from commands import (
    EXAMPLES,
    MLIR_OPT,
    ROOT,
    environment,
    modules_imported_by,
    needs_mlir_opt,
    pyir_opt_after,
    run,
)

TWICE = """func.func @f(%x: i32) -> (i32, i32) {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  return %a, %b : i32, i32
}"""
WAITING_PASS = """
import sys, pyir_opt

@pyir_opt.define_pass()
def wait(module, rw):
    print("waiting", file=sys.stderr)
    sys.stdin.read()
    print("released [bold]", file=sys.stderr)
"""


def opt(*args, input=TWICE, **settings):
    return run("pyir-opt", *args, input=input, **settings)


def start_in_terminal(*args, **env):
    """The process, whose stdin is a pipe, and the terminal that shows its stderr."""
    screen, terminal = pty.openpty()
    plain = {name: value for name, value in environment().items() if "COLOR" not in name}
    process = subprocess.Popen(
        ["pyir-opt", *args, "-o", os.devnull],
        stdin=subprocess.PIPE,
        stderr=terminal,
        env=plain | {"TERM": "xterm"} | env,
    )
    os.close(terminal)
    return process, screen


def read_until(screen, text):
    shown = ""
    while text not in shown:
        shown += os.read(screen, 4096).decode(errors="replace")
    return shown


@pytest.fixture
def waiting(tmp_path):
    """Arguments with which the command waits, in a pass, for its stdin to close."""
    (tmp_path / "wait.py").write_text(WAITING_PASS)
    return [os.devnull, "--load", tmp_path / "wait.py", "--wait"]


def test_output_follows_a_link_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o640)
    link.symlink_to(target)
    done = opt("-o", link)
    assert done.stdout + done.stderr == ""
    assert link.is_symlink() and "func.func" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_failed_chunk_leaves_the_output_file_alone(tmp_path):
    path = tmp_path / "both.ir"
    path.write_text(text := TWICE + "\n// -----\nwrong")
    opt(path, "--split-input-file", "-o", path, status=1)
    assert path.read_text() == text and list(tmp_path.iterdir()) == [path]


def test_a_report_never_replaces_a_model(tmp_path):
    (path := tmp_path / "model.mlir").write_text(TWICE)
    assert "--report would replace" in opt("--report", path, input="", status=1).stderr
    assert path.read_text() == TWICE


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.ir"
    path.write_text("old")
    limited = pyir_opt_after("from resource import *; setrlimit(RLIMIT_FSIZE, (10, 10))")
    done = run(*limited, "-o", path, input=TWICE, status=1, PYTHONDONTWRITEBYTECODE="1")
    assert done.stderr == f"error: cannot write '{path}': File too large\n"
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_output_may_be_the_shells_own_stdout(scratch):
    run("bash", "-c", "(echo first; pyir-opt -o /dev/stdout) > both", input=TWICE)
    assert (scratch / "both").read_text() == f"first\n{opt().stdout}"


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"ML\xefR\x0d", "MLIR bytecode"), (TWICE.encode("utf-16"), "not UTF-8 text")],
)
def test_input_that_is_not_text_is_named(data, message, tmp_path):
    (path := tmp_path / "input.ir").write_bytes(data)
    assert message in opt(path, status=1).stderr


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_a_file_from_another_system_reads_alike(ending, tmp_path):
    data = (b"\xef\xbb\xbf// \xe9\n" + TWICE.encode()).replace(b"\n", ending)
    (path := tmp_path / "input.ir").write_bytes(data)
    assert opt(path).stdout == opt().stdout


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    pipes = {"stdout": writer, "stderr": subprocess.PIPE}
    done = subprocess.run(["pyir-opt"], input=TWICE.encode(), env=environment(), **pipes)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_shows_no_traceback(waiting, number):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["pyir-opt", *waiting], env=environment(), **pipes) as process:
        assert process.stderr.readline() == b"waiting\n"
        process.send_signal(number)
        assert (process.wait(), process.stderr.read().strip()) == (-number, b"")


def test_a_bug_of_ours_names_the_pass_and_leaves_a_reproducer():
    broken = pyir_opt_after("from pyir_opt.rewrite import Rewriter; Rewriter.replace_uses = None")
    errors = run(*broken, "--cse", input=TWICE, status=1).stderr
    assert errors.startswith("internal error: the pass 'cse' raised TypeError")
    assert "return %a, %a" in run(*shlex.split(errors.splitlines()[-1])).stdout


def test_a_normal_run_imports_only_what_it_needs(tmp_path):
    (path := tmp_path / "input.ir").write_text(TWICE)
    opt()  # fills the cache of parser tables
    modules = modules_imported_by(path, "--cse")
    heavy = ("pyir_opt.debug", "pyir_opt.passes.", "rich", "numpy", "lark", "importlib.metadata")
    assert [name for name in modules if name.startswith(heavy)] == ["pyir_opt.passes.cse"]


def test_a_run_with_no_pass_imports_no_analysis(tmp_path):
    (path := tmp_path / "input.ir").write_text(TWICE)
    unneeded = ("pyir_opt.buffers", "pyir_opt.analysis", "pyir_opt.rewrite.rewriter")
    assert [name for name in modules_imported_by(path) if name.startswith(unneeded)] == []


def test_optimizing_a_model_loads_no_dialect_that_it_lacks():
    modules = modules_imported_by(EXAMPLES / "mlp.mlir", "--optimize")
    lacking = ("affine", "scf", "memref", "bufferization", "vector", "nn")
    assert [name for name in lacking if f"pyir_opt.dialects.{name}" in modules] == []


def test_optimizing_a_model_with_nothing_to_fold_loads_no_numpy():
    assert "numpy" not in modules_imported_by(EXAMPLES / "bert2.mlir", "--optimize")


def test_an_installed_plugin_is_found_by_its_pass_or_its_dialect(tmp_path):
    shutil.copy(ROOT / "tests/lit/cli/Inputs/toy.py", tmp_path)
    (record := tmp_path / "toy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pyir_opt.plugins]\ntoy = toy\n")
    text = "func.func @f(%x: f32) -> f32 { %y = arith.mulf %x, %x : f32 return %y : f32 }"
    squared = opt("-p", "play", input=text, PYTHONPATH=str(tmp_path)).stdout
    assert "toy.square" in squared
    assert opt(input=squared, PYTHONPATH=str(tmp_path)).stdout == squared


def test_an_installed_plugin_that_is_broken_is_named(tmp_path):
    (record := tmp_path / "toy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pyir_opt.plugins]\ntoy = absent\n")
    errors = opt("--play", status=1, PYTHONPATH=str(tmp_path)).stderr
    assert errors.startswith("error: the installed plugin 'absent' cannot be imported")


@pytest.mark.parametrize(
    ("env", "line"),
    [({}, "\x1b[7;32m%a\x1b[0m"), ({"NO_COLOR": "1"}, "\n+    return %a, %a")],
    ids=["colour", "NO_COLOR"],
)
def test_a_diff_in_a_terminal(env, line):
    process, screen = start_in_terminal("--cse", "--cse", "--print-ir-diff", **env)
    process.communicate(TWICE.encode())
    assert line in read_until(screen, "no change")
    os.close(screen)


def test_a_long_run_shows_a_bar_that_gives_way_to_messages(waiting):
    process, screen = start_in_terminal(*waiting)
    assert "━" in read_until(screen, "2/3 wait")
    process.communicate()
    assert "\x1b[2Kreleased [bold]" in read_until(screen, "released")
    os.close(screen)


@needs_mlir_opt
def test_renumbered_output_is_what_mlir_opt_prints():
    model = EXAMPLES / "bert2.mlir"
    assert opt(model, "--renumber").stdout.strip() == run(MLIR_OPT, model).stdout.strip()


CONTROLS = "\x1bc\x07\x00\x9b\r\u202e"
OPAQUE = TWICE.replace("i32) {", f'i32) attributes {{a.b = #a.b<{CONTROLS} "{CONTROLS}">}} {{')


@pytest.mark.parametrize("flag", ["--mlir-print-ir-after-all", "--print-ir-diff"])
def test_control_characters_stay_in_the_program_and_out_of_messages(flag, scratch):
    shown = opt("--allow-unregistered-dialect", "--cse", flag, "-o", "out", input=OPAQUE).stderr
    assert '#a.b<?c????? "?c?????">' in shown
    assert (scratch / "out").read_bytes().count(CONTROLS.encode()) == 2


def test_control_characters_in_the_program_do_not_reach_a_terminal():
    screen, terminal = pty.openpty()
    command = ["pyir-opt", "--allow-unregistered-dialect"]
    subprocess.run(command, input=OPAQUE.encode(), stdout=terminal, env=environment(), check=True)
    assert "#a.b<?c????? " in read_until(screen, "return")
    os.close(screen)
    os.close(terminal)
