"""`pyir-opt` as a process: files, pipes, signals and terminals."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

COMMAND = Path(sysconfig.get_path("scripts"), "pyir-opt")
ROOT = Path(__file__).parents[2]
TWICE = b"""func.func @f(%x: i32) -> (i32, i32) {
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
    print("released", file=sys.stderr)
"""


def run(*args, input=TWICE, command=(COMMAND,), **env):
    done = subprocess.run([*command, *args], input=input, capture_output=True, env=os.environ | env)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def run_after(code, *args, **env):
    """Runs the command in a Python that first runs `code`."""
    script = f"{code}\nfrom pyir_opt.cli.opt import main\nmain()"
    return run(*args, command=(sys.executable, "-c", script), **env)


def start_in_terminal(*args, **env):
    """The process, whose stdin is a pipe, and the terminal that shows its stderr."""
    screen, terminal = pty.openpty()
    plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    process = subprocess.Popen(
        [COMMAND, *args, "-o", os.devnull],
        stdin=subprocess.PIPE,
        stderr=terminal,
        env=plain | {"TERM": "xterm"} | env,
    )
    os.close(terminal)
    return process, screen


def read_until(screen, text):
    shown = ""
    while text not in shown:
        shown += os.read(screen, 4096).decode()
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
    assert run("-o", link) == (0, "", "")
    assert link.is_symlink() and "func.func" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_failed_chunk_leaves_the_output_file_alone(tmp_path):
    path = tmp_path / "both.ir"
    path.write_bytes(text := TWICE + b"\n// -----\nwrong")
    assert run(path, "--split-input-file", "-o", path)[0] == 1
    assert path.read_bytes() == text and list(tmp_path.iterdir()) == [path]


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.ir"
    path.write_text("old")
    limit = "from resource import *; setrlimit(RLIMIT_FSIZE, (10, 10))"
    status, _, errors = run_after(limit, "-o", path, PYTHONDONTWRITEBYTECODE="1")
    assert (status, errors) == (1, f"error: cannot write '{path}': File too large\n")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"ML\xefR\x0d", "MLIR bytecode"), (TWICE.decode().encode("utf-16"), "not UTF-8 text")],
)
def test_input_that_is_not_text_is_named(data, message):
    status, _, errors = run(input=data)
    assert status == 1 and message in errors


def test_a_windows_file_reads_alike():
    assert run(input=b"\xef\xbb\xbf// \xe9\r\n" + TWICE.replace(b"\n", b"\r\n")) == run()


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([COMMAND], input=TWICE, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_an_interrupt_shows_no_traceback(waiting):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, *waiting], **pipes) as process:
        assert process.stderr.readline() == b"waiting\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read().strip()) == (-signal.SIGINT, b"")


def test_a_bug_of_ours_names_the_pass_and_leaves_a_reproducer(tmp_path):
    sabotage = "from pyir_opt.rewrite import Rewriter; Rewriter.replace_uses = None"
    status, _, errors = run_after(sabotage, "--cse", TMPDIR=str(tmp_path))
    assert status == 1 and errors.startswith("internal error: the pass 'cse' raised TypeError")
    status, output, _ = run(*shlex.split(errors.splitlines()[-1])[1:])
    assert status == 0 and "return %a, %a" in output


def test_a_normal_run_imports_only_what_it_needs():
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    run()  # fills the cache of parser tables
    modules = run_after(listing, "--cse")[2].split()
    heavy = ("pyir_opt.debug", "pyir_opt.passes.", "rich", "numpy", "lark", "importlib.metadata")
    assert [name for name in modules if name.startswith(heavy)] == ["pyir_opt.passes.cse"]


def test_an_installed_plugin_is_found_by_its_pass_or_its_dialect(tmp_path):
    shutil.copy(ROOT / "tests/lit/cli/Inputs/toy.py", tmp_path)
    (record := tmp_path / "toy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pyir_opt.plugins]\ntoy = toy\n")
    text = b"func.func @f(%x: f32) -> f32 { %y = arith.mulf %x, %x : f32 return %y : f32 }"
    squared = run("-p", "play", input=text, PYTHONPATH=str(tmp_path))[1]
    assert "toy.square" in squared
    assert run(input=squared.encode(), PYTHONPATH=str(tmp_path)) == (0, squared, "")


@pytest.mark.parametrize(
    ("env", "line"),
    [({}, "\x1b[7;32m%a\x1b[0m"), ({"NO_COLOR": "1"}, "\n+    return %a, %a")],
    ids=["colour", "NO_COLOR"],
)
def test_a_diff_in_a_terminal(env, line):
    process, screen = start_in_terminal("--cse", "--cse", "--print-ir-diff", **env)
    process.communicate(TWICE)
    assert line in read_until(screen, "no change")
    os.close(screen)


def test_a_long_run_shows_a_bar_that_gives_way_to_messages(waiting):
    process, screen = start_in_terminal(*waiting)
    assert re.search(r"\[#+-+\] 2/3 wait", read_until(screen, "2/3 wait"))
    process.communicate()
    assert "\r\x1b[Kreleased" in read_until(screen, "released")
    os.close(screen)


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_renumbered_output_is_what_mlir_opt_prints():
    model = ROOT / "examples/bert2.mlir"
    assert run(model, "--renumber")[1].strip() == run(model, command=["mlir-opt-22"])[1].strip()
