"""No command replaces one of its inputs with anything but that same program, whole."""

import shutil
import signal

import numpy as np
import pytest
from commands import EXAMPLES, pyir_opt_after, run

PROGRAM = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %d = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = arith.addf %x, %d : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""
DUMP = "dumps/builtin_module_no-symbol-name/0_cse.mlir"


@pytest.fixture
def folder(scratch):
    (scratch / "a.ir").write_text(PROGRAM)
    (scratch / "link.html").symlink_to("a.ir")
    (scratch / "hard.ir").hardlink_to(scratch / "a.ir")
    (scratch / DUMP).parent.mkdir(parents=True)
    (scratch / DUMP).write_text(PROGRAM)
    (scratch / "plugin.py").write_text("import neighbour\n")
    (scratch / "neighbour.py").write_text("pass\n")
    (scratch / "test.sh").write_text("true\n")
    np.savez("data.npz", arg0=np.ones(2, "f"), out0=np.zeros(2, "f"))
    for suffix in ".json", ".pdiparams":
        shutil.copy(EXAMPLES / f"classifier{suffix}", f"model{suffix}")
    return scratch


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "command",
    [
        "pyir-opt a.ir --mlir-elide-elementsattrs-if-larger=0 -o a.ir",
        "pyir-opt a.ir --mlir-elide-resource-strings-if-larger=0 -o ./a.ir",
        "pyir-opt a.ir --print-dot -o link.html",
        "pyir-opt a.ir --verify-diagnostics -o hard.ir",
        "pyir-opt --print-dot -o a.ir < a.ir",
        "pyir-opt a.ir >> a.ir",
        "pyir-opt -o /dev/stdin < a.ir",
        "pyir-opt model.json -o model.json",
        "pyir-opt model.json -o model.pdiparams",
        "pyir-opt a.ir --load=plugin.py -o plugin.py",
        "pyir-opt a.ir --load=plugin.py -o neighbour.py",
        "pyir-opt a.ir --cse --verify-semantics --inputs=data.npz -o data.npz",
        "pyir-opt a.ir --report=link.html -o new.ir",
        "pyir-opt a.ir --mlir-generate-reproducer=a.ir",
        "pyir-opt a.ir --mlir-pass-pipeline-crash-reproducer=a.ir",
        f"pyir-opt {DUMP} --cse --mlir-print-ir-after-all --mlir-print-ir-tree-dir=dumps",
        "pyir-run a.ir --save=a.ir",
        "pyir-run a.ir --inputs=data.npz --check --save=data.npz",
        "pyir-run model.json --save=model.pdiparams",
        "pyir-reduce a.ir --test=true -o a.ir",
        "pyir-reduce a.ir --test='bash test.sh' -o test.sh",
        "pyir-reduce a.ir --cse --inputs=data.npz -o data.npz",
    ],
)
def test_an_input_is_not_written_over(folder, command):
    before = contents(folder)
    assert "it is an input of this command" in run("bash", "-c", command, status=1).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("files", ["a.ir -o a.ir", "-o a.ir < a.ir", "a.ir -o link.html"])
def test_a_program_may_be_optimized_in_place(folder, files):
    optimized = run("pyir-opt", "a.ir", "--cse").stdout
    run("bash", "-c", f"pyir-opt --cse {files}")
    assert (folder / "a.ir").read_text() == optimized


def test_the_output_is_not_written_if_the_report_cannot_be(folder):
    before = contents(folder)
    run("pyir-opt", "a.ir", "--cse", "--report=absent/page.html", "-o", "a.ir", status=1)
    assert contents(folder) == before


def test_termination_in_the_middle_of_a_write_leaves_no_trace(folder):
    before = contents(folder)
    terminated = pyir_opt_after("import os, signal; os.chmod = lambda *_: signal.raise_signal(15)")
    run(*terminated, "a.ir", "--cse", "-o", "a.ir", status=-signal.SIGTERM)
    assert contents(folder) == before
