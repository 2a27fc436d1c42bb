"""`--external`, as a user runs it."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from commands import EXAMPLES, environment, modules_imported_by, needs_mlir_opt, run

PROGRAM = """func.func @main(%x: f32, %y: f32) -> f32 {
  %a = arith.subf %x, %y : f32
  %b = arith.subf %x, %y : f32
  %c = arith.mulf %a, %b : f32
  return %c : f32
}
"""
WRONG = "--external=sed s/arith.mulf/arith.addf/"
TOUCH = "sh -c 'touch ran; cat'"


@pytest.fixture(autouse=True)
def program(scratch):
    Path("a.ir").write_text(PROGRAM)


def opt(*flags, status=0):
    return run("pyir-opt", "a.ir", *flags, status=status)


def shell(script):
    return f"--external=sh -c {shlex.quote(script)}"


# ---- As a pass


def test_it_runs_in_its_place():
    flags = "--external", "tee first", "-p", "cse", "-external=tee second", "--dce", "--print-cost"
    rows = opt(*flags).stderr.splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["input", "external", "cse", "external", "dce"]
    assert [Path(name).read_text().count("subf") for name in ("first", "second")] == [2, 1]


def test_no_shell_reads_the_words():
    opt("--external=tee '$HOME' a\\ b *")
    assert {"$HOME", "a b", "*"} < set(os.listdir())


def test_renaming_is_no_change():
    done = opt("--external=pyir-opt --renumber", "--cse", "--print-ir-diff=external")
    assert done.stderr == "=== external: no change\n"
    assert done.stdout == opt("--cse").stdout


def test_the_hooks_see_a_pass():
    flags = "--mlir-timing", "--mlir-print-ir-after=external", "--print-rewrites", "--report=r.html"
    errors = opt(WRONG, *flags).stderr
    assert "%)  External" in errors
    assert "IR Dump After External (external)" in errors
    assert "-%c = arith.mulf %a, %b : f32\n+%c = arith.addf %a, %b : f32" in errors
    assert "sed s/arith.mulf/arith.addf/" in Path("r.html").read_text()


def test_a_warning_is_shown_as_text():
    assert opt(shell(r"printf 'a\033[2Jb\n' >&2; cat")).stderr == "a?[2Jb\n"


def test_later_messages_point_into_the_input():
    done = opt("--external=pyir-opt --renumber --mlir-print-debuginfo", "--cse", "--remarks=cse")
    assert done.stderr.startswith("a.ir:3:8: remark: merged with an equal arith.subf above, %a")


def test_locations_survive():
    Path("a.ir").write_text(PROGRAM.replace("%b : f32", '%b : f32 loc("model.py":7:1)'))
    flags = "--mlir-print-debuginfo", "--mlir-print-local-scope"
    assert opt("--external=pyir-opt", *flags).stdout == opt(*flags).stdout
    assert 'loc("net.py":7:1)' in opt("--external=sed s/model.py/net.py/", *flags).stdout


def test_other_runs_do_not_load_it():
    assert [name for name in modules_imported_by("a.ir", "--cse") if ".external" in name] == []


# ---- Checking it


def test_a_miscompile_is_caught_and_its_note_replays_it():
    done = opt("--cse", WRONG, "--verify-semantics", status=1)
    assert "the pass 'external' changed what @main does" in done.stderr
    assert not done.stdout
    replay = shlex.split(done.stderr.partition("to reproduce: ")[2])
    assert "changed what @main does" in run(*replay, status=1).stderr


def test_bisection_runs_the_command_once():
    flag = shell("echo run >> log; sed s/mulf/addf/")
    errors = opt("--cse", flag, "--bisect", status=1).stderr
    assert errors.startswith("a.ir:4:8: error: rewrite 2, ")
    assert Path("log").read_text() == "run\n"


def test_rounding_may_change():
    Path("a.ir").write_text("""func.func @main(%x: f32) -> f32 {
      %c = arith.constant 3.0 : f32
      %y = arith.divf %x, %c : f32
      return %y : f32
    }""")
    flag = "--external=sed s/divf/mulf/;s/3.000000e+00/0.33333334/"
    assert "checked 1 of 1" in opt(flag, "--verify-semantics").stderr


def test_integers_beside_floats_are_checked_on_edge_values():
    Path("a.ir").write_text("""func.func @main(%x: i32, %f: f32) -> (i32, f32) {
      %c = arith.constant 1000000000 : i32
      %y = arith.minsi %x, %c : i32
      %g = arith.mulf %f, %f : f32
      return %y, %g : i32, f32
    }""")
    errors = opt("--external=sed 's/return %y/return %x/'", "--verify-semantics", status=1).stderr
    assert "changed what @main does: result 0 is" in errors
    replay = shlex.split(errors.partition("to reproduce: ")[2])
    assert "changed what @main does" in run(*replay, status=1).stderr


@pytest.mark.parametrize(
    "choice",
    [
        "%r = arith.select %nan, %x, %y : i32",
        "%r = scf.if %nan -> i32 { scf.yield %x : i32 } else { scf.yield %y : i32 }",
        """%m = memref.alloca() : memref<i32>
        memref.store %y, %m[] : memref<i32>
        scf.if %nan { memref.store %x, %m[] : memref<i32> }
        %r = memref.load %m[] : memref<i32>""",
    ],
)
def test_an_integer_that_depends_on_a_float_may_differ_on_edge_values(choice):
    Path("a.ir").write_text(f"""func.func @main(%x: i32, %y: i32, %f: f32) -> i32 {{
      %zero = arith.subf %f, %f : f32
      %nan = arith.cmpf uno, %zero, %zero : f32
      {choice}
      return %r : i32
    }}""")
    flags = (
        "--external=sed 's/arith.subf %f, %f/arith.constant 0.0/'",
        "--verify-semantics=best-effort",
    )
    opt(*flags)
    assert "changed what @main does" in opt(*flags, "--external-exact", status=1).stderr


def test_an_exact_command_must_keep_the_sign_of_zero():
    Path("a.ir").write_text("""func.func @main(%x: f32) -> f32 {
      %zero = arith.constant 0.0 : f32
      %y = arith.addf %x, %zero : f32
      return %y : f32
    }""")
    flags = "--external=sed 's/return %y/return %x/'", "--verify-semantics"
    opt(*flags)
    errors = opt(*flags, "--external-exact", status=1).stderr
    replay = shlex.split(errors.partition("to reproduce: ")[2])
    assert "result 0 is -0.0, not 0.0" in run(*replay, status=1).stderr


def test_a_branch_for_nan_is_checked_if_its_results_keep_every_bit():
    Path("a.ir").write_text("""func.func @main(%x: f32, %y: f32) -> f32 {
      %nan = arith.cmpf uno, %x, %x : f32
      %r = scf.if %nan -> f32 {
        %two = arith.constant 2.0 : f32
        %twice = arith.mulf %y, %two : f32
        scf.yield %twice : f32
      } else {
        scf.yield %x : f32
      }
      return %r : f32
    }""")
    right = "--external=sed 's/mulf %y, %two/addf %y, %y/'"
    assert "checked 1 of 1" in opt(right, "--verify-semantics").stderr
    assert "runs only on edge values" in opt(WRONG, "--verify-semantics", status=1).stderr


@pytest.mark.parametrize(("mark", "status"), [("", 0), ("{bufferization.writable = false}", 1)])
def test_it_may_overwrite_an_argument_that_is_not_marked_read_only(mark, status):
    Path("a.ir").write_text(f"""func.func @main(%t: tensor<f32> {mark}, %x: f32) -> tensor<f32> {{
      %u = tensor.insert %x into %t[] : tensor<f32>
      return %u : tensor<f32>
    }}""")
    Path("low.ir").write_text("""func.func @main(%t: memref<f32>, %x: f32) -> memref<f32> {
      memref.store %x, %t[] : memref<f32>
      return %t : memref<f32>
    }""")
    errors = opt("--external=cat low.ir", "--verify-semantics", status=status).stderr
    assert ("changed what @main does" in errors) == bool(status)


def test_another_signature_is_not_checked_and_no_later_pass_is_blamed():
    flag = "--external=sed 's/%y: f32)/%y: f32, %z: f32)/'"
    errors = opt(flag, "--cse", "--verify-semantics", status=1).stderr
    assert "'external' changed @main, and that was not checked: its type has changed" in errors
    assert "checked 0 of 1" in opt(flag, "--cse", "--verify-semantics=best-effort").stderr
    assert "changed what" in opt(flag, WRONG, "--verify-semantics=best-effort", status=1).stderr


def test_a_function_that_it_leaves_alone_need_not_run():
    Path("a.ir").write_text(PROGRAM + 'func.func @g() { "gpu.barrier"() : () -> ()\n return }')
    errors = opt("--external=pyir-opt --cse --renumber", "--verify-semantics").stderr
    assert "checked 1 of 2 functions" in errors


def test_a_function_that_becomes_an_unknown_op_is_not_checked():
    Path("low.ir").write_text(
        '"llvm.func"() <{sym_name = "main"}> ({ "llvm.return"() : () -> () }) : () -> ()'
    )
    errors = opt("--external=cat low.ir", "--verify-semantics", status=1).stderr
    assert "@main: not checked: it has become an op that cannot be run, 'llvm.func'" in errors
    assert "checked 0 of 1 function" in errors
    assert "it is gone" in opt("--external=echo module {}", "--verify-semantics", status=1).stderr


def test_a_reduced_miscompile_becomes_a_test():
    run("pyir-reduce", "a.ir", "--external=cat", "--cse", WRONG, "-o", "t.ir")
    line, _, text = Path("t.ir").read_text().partition("\n")
    assert line.startswith("// RUN: pyir-opt %s --external='sed s/arith.mulf/arith.addf/' --verify")
    assert "mulf" in text
    assert "subf" not in text
    assert "changed what @main does" in run("pyir-checks", "t.ir", WRONG, status=1).stderr


def test_a_crash_is_reduced_but_a_command_that_always_fails_is_not():
    done = run("pyir-reduce", "a.ir", shell("grep -q mulf && kill -ABRT $$; exit 1"))
    assert "dies of SIGABRT" in done.stderr
    assert "mulf" in done.stdout.partition("\n")[2]
    assert "subf" not in done.stdout
    errors = run("pyir-reduce", "a.ir", "--external=pyir-opt --cze", status=1).stderr
    assert "Unknown command line argument" in errors


@needs_mlir_opt
@pytest.mark.parametrize(
    "passes",
    [
        ["--canonicalize --cse", "--linalg-fuse-elementwise-ops"],
        ["--one-shot-bufferize", "--convert-linalg-to-affine-loops"],
        ["--one-shot-bufferize=bufferize-function-boundaries", "--convert-linalg-to-affine-loops"],
    ],
)
def test_upstreams_passes_are_not_accused(passes):
    flags = [f"--external=mlir-opt-22 {one}" for one in passes]
    done = run("pyir-opt", EXAMPLES / "mlp.mlir", *flags, "--verify-semantics")
    assert done.stderr == "verify-semantics: checked 1 of 1 function\n"


# ---- Failures


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--external=", "--external needs a command"),
        ("--external=sed 's", "no closing quotation"),
        ("--external=./missing", "cannot run './missing' for --external: No such file"),
        ("--external=./a.ir", "Permission denied"),
        ("--external=cat | cat", "no shell runs it"),
        (shell("cat; echo why >&2; exit 3"), "exits with status 3\nnote: its stderr was:\nwhy\n"),
        (shell(r"printf '\033]0;\377\a' >&2; exit 1"), "was:\n?]0;\ufffd?\n"),
        (shell("seq 100000 >&2; exit 1"), "characters are left out"),
        (shell("cat; kill -SEGV $$"), "dies of SIGSEGV"),
        ("--external=true", "prints no IR"),
        ("--external=echo // done", "prints no IR"),
        ("--external=yes", "prints more than 256 MiB"),
        ("--external=head -3", "prints invalid IR\n<its output>:"),
        ("--external=sed s/mulf/muli/", "prints invalid IR\n<its output>:5:10: error"),
        (r"--external=printf 'ML\357R'", "prints MLIR bytecode"),
        ("--external=sed s/arith.mulf/llvm.fmul/", "add --mlir-print-op-generic to the command"),
    ],
)
def test_a_failure_is_explained_and_nothing_is_written(flag, message):
    Path("out.ir").write_text("old")
    done = opt(flag, "-o", "out.ir", status=1)
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert Path("out.ir").read_text() == "old"


def test_a_timeout_must_be_a_number():
    assert "not a number" in opt("--external=cat", "--external-timeout=nan", status=1).stderr


@needs_mlir_opt
def test_a_tool_that_lacks_nn_gets_advice():
    Path("a.ir").write_text("""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = nn.relu %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    assert "run --lower before it" in opt("--external=mlir-opt-22", status=1).stderr
    opt("--lower", "--external=mlir-opt-22")


def test_a_long_module_passes_whether_or_not_it_is_read():
    Path("a.ir").write_text(f'module attributes {{a.b = "{"x" * 3_000_000}"}} {{}}')
    assert opt("--external=cat").stdout == opt().stdout
    assert opt("--external=echo module {}").stdout == "module {\n}\n"


def test_its_script_is_not_overwritten():
    Path("edit.sed").write_text("s/a/a/")
    assert "it is an input" in opt("--external=sed -f edit.sed", "-o", "edit.sed", status=1).stderr


def hold_open(name):
    """Returns the reading end of a new pipe, which sees its end once all who write have died."""
    os.mkfifo(name)
    return open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def wait_for(pipe, data):
    deadline = time.monotonic() + 60
    while pipe.read(100) != data:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_hang_is_stopped_with_its_children():
    with hold_open("pipe") as pipe:
        flag = shell("echo stuck >&2; sleep 100 > pipe & wait")
        errors = opt(flag, "--external-timeout=2", status=1).stderr
        assert "does not end within --external-timeout=2 seconds" in errors
        assert "\nstuck\n" in errors
        wait_for(pipe, b"")


def test_a_child_that_outlives_the_command_is_not_waited_for():
    assert opt(shell("cat; sleep 100 &")).stdout == opt().stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_its_children(number):
    words = ["pyir-opt", "a.ir", shell("(echo up; exec sleep 100) > pipe & wait"), "-o", "out.ir"]
    with hold_open("pipe") as pipe, subprocess.Popen(words, env=environment()) as process:
        wait_for(pipe, b"up\n")
        process.send_signal(number)
        assert process.wait() == -number
        wait_for(pipe, b"")
    assert not Path("out.ir").exists()


# ---- Only the command line names commands


def reproducer(pipeline):
    section = f'external_resources: {{ mlir_reproducer: {{ pipeline: "{pipeline}" }} }}'
    return f"{PROGRAM}{{-# {section} #-}}"


def test_a_response_file_may_name_one():
    Path("flags").write_text(shlex.join(["--external", TOUCH]))
    opt("@flags")
    assert Path("ran").exists()


@pytest.mark.parametrize(
    "pipeline",
    [
        "external{command={touch ran}}",
        "builtin.module(func.func(external{touch ran}))",
        "inline{default-pipeline=external{command=./touch}}",
        "--external=touch ran",
        "@flags",
    ],
)
def test_no_pipeline_runs_one(pipeline):
    Path("flags").write_text("--external='touch ran'")
    Path("touch").write_text("#!/bin/sh\ntouch ran")
    Path("touch").chmod(0o755)
    Path("a.ir").write_text(reproducer(pipeline))
    for flag in ("--run-reproducer", f"--pass-pipeline={pipeline}", f"--print-ir-diff={pipeline}"):
        assert "<pipeline>:1:" in opt(flag, status=1).stderr
    assert not Path("ran").exists()


def test_a_reproducer_says_how_to_replay_it():
    steps = "--cse", f"--external={TOUCH}", "--dce"
    first = opt(*steps, "--mlir-generate-reproducer=r.ir").stdout
    os.remove("ran")
    errors = run("pyir-opt", "r.ir", "--run-reproducer", status=1).stderr
    assert not Path("ran").exists()
    flags = shlex.split(errors.partition("add: ")[2])
    assert run("pyir-opt", "r.ir", "--run-reproducer", *flags).stdout == first


def test_a_reproducers_command_does_not_run_beside_the_users():
    opt(f"--external={TOUCH}", "--mlir-generate-reproducer=r.ir")
    os.remove("ran")
    run("pyir-opt", "r.ir", "--run-reproducer", "--external=cat")
    assert not Path("ran").exists()


def test_a_crash_reproducer_is_replayed_by_its_note():
    flags = "--cse", "--external=false", "--mlir-pass-pipeline-crash-reproducer=r.ir"
    replay = shlex.split(opt(*flags, status=1).stderr.partition("replay it with")[2])
    assert "'false' exits with status 1" in run(*replay, status=1).stderr


def test_a_tools_output_names_no_command():
    Path("next.ir").write_text(reproducer("external{command={touch ran}}"))
    opt("--external=cat next.ir", "--cse")
    assert not Path("ran").exists()


def test_reducing_runs_no_run_line_and_no_reproducer():
    line = f'// RUN: pyir-opt %s --external="{TOUCH}"\n'
    Path("a.ir").write_text(line + reproducer("external{command={touch ran}}"))
    run("pyir-reduce", "a.ir", WRONG)
    assert not Path("ran").exists()


@pytest.mark.parametrize("in_suite", [False, True])
@pytest.mark.parametrize(
    "command",
    [f'pyir-opt %s --external="{TOUCH}"', "pyir-opt %s @flags", "not pyir-opt %s @flags 2>&1"],
)
def test_pyir_checks_runs_only_the_commands_that_it_is_given(command, in_suite, tmp_path):
    if in_suite:
        os.chdir(tmp_path)  # lit does not quote the path of a test.
        Path("lit.cfg.py").write_text(
            "import lit.formats, os\n"
            "config.name, config.test_format = 'suite', lit.formats.ShTest()\n"
            "config.environment['PATH'] = os.environ['PATH']\n"
        )
    Path("flags").write_text(shlex.quote(f"--external={TOUCH}"))
    Path("a.ir").write_text(text := f"// RUN: {command} | filecheck %s\n{PROGRAM}")
    errors = run("pyir-checks", "a.ir", "--external=cat", status=1).stderr
    assert f"give pyir-checks --external={shlex.quote(TOUCH)}" in errors
    assert not Path("ran").exists()
    assert Path("a.ir").read_text() == text


def test_pyir_checks_updates_a_test_whose_command_it_is_given():
    Path("a.ir").write_text(f"// RUN: pyir-opt %s '{WRONG}' | filecheck %s\n{PROGRAM}")
    run("pyir-checks", "a.ir", WRONG)
    assert "= arith.addf %[[A]], %[[B]]" in Path("a.ir").read_text()
