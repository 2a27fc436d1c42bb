"""From a model whose output has changed to a regression test, through the commands alone."""

import re

from commands import EXAMPLES, run

import pyir_opt

PLUGIN = """
import math
from pyir_opt import build_number, define_pass, find_op, number_of, rule

@rule("arith.divf")
def multiply_by_reciprocal(op, rw):
    x, divisor = op.operands
    c = number_of(divisor)
    if c and CONDITION:
        return rw.build(find_op("arith.mulf"), x, build_number(rw, 1 / c, x.type))

@define_pass()
def no_division(module, rw):
    rw.apply(module, [multiply_by_reciprocal])
"""
UNSOUND = PLUGIN.replace("CONDITION", "True")
MENDED = PLUGIN.replace("CONDITION", "math.frexp(c)[0] == 0.5")
LIT_CONFIG = """
import os, lit.formats
config.name, config.test_format = "mine", lit.formats.ShTest()
config.suffixes = [".ir"]
config.environment["PATH"] = os.environ["PATH"]
"""


def test_an_unsound_rule_ends_as_a_small_lit_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # lit does not quote %s, so `scratch` would trip it
    plugin, test = tmp_path / "plugin.py", tmp_path / "test.ir"
    (tmp_path / "lit.cfg.py").write_text(LIT_CONFIG)
    plugin.write_text(UNSOUND)
    job = [EXAMPLES / "bert2.mlir", "--load=plugin.py", "--pass-pipeline=cse,no-division,optimize"]

    caught = run("pyir-opt", *job, "--verify-semantics", status=1)
    assert "the pass 'no-division' changed what @main does" in caught.stderr

    blamed = run("pyir-opt", *job, "--bisect", status=1)
    number = re.search(r"rewrite (\d+), 'multiply-by-reciprocal'", blamed.stderr)[1]
    assert re.search(r"\n\+.* arith.constant 0.7071", blamed.stderr)
    run("pyir-opt", *job, "--verify-semantics", f"--rewrite-limit={int(number) - 1}")
    run("pyir-opt", *job, "--verify-semantics", f"--rewrite-limit={number}", status=1)

    run("pyir-reduce", *job, "--bisect", "-o", "test.ir")
    assert len(pyir_opt.parse(test.read_text()).walk()) <= 10

    assert "the file is unchanged" in run("pyir-checks", "test.ir", status=1).stderr
    plugin.write_text(MENDED)
    run("pyir-checks", "test.ir")
    run("lit", "test.ir")
    plugin.write_text(UNSOUND)
    run("lit", "test.ir", status=1)
    test.write_text(test.read_text().replace("--verify-semantics", ""))
    assert "arith.constant 1.414" in run("lit", "-v", "test.ir", status=1).stdout
