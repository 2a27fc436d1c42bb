"""How another tool's output becomes edits of the module. The tools here are Python functions."""

from random import Random

import pytest
from commands import EXAMPLES
from random_programs import imperative
from random_programs.checks import random_pipeline

import pyir_opt
from pyir_opt.debug.alignment import align
from pyir_opt.debug.external import external_step
from pyir_opt.rewrite import Instrumentation, run_steps
from pyir_opt.syntax import PrintOptions, print_ir

TO_BRANCHES = (
    "one-shot-bufferize{bufferize-function-boundaries},convert-linalg-to-loops,convert-scf-to-cf"
)


def renumbered(module, **options):
    return print_ir(module.clone(), PrintOptions(renumber=True, **options))


class Changes(Instrumentation):
    def after_pass(self, step, module, changed):
        self.changed = changed


def apply(module, text):
    """Runs a tool that prints this text, and returns whether that changed the module."""
    changes, output = Changes(), pyir_opt.parse(text, name="<output>")
    run_steps(module, [external_step("tool", ["--external=tool"], lambda _: output)], [changes])
    assert renumbered(module, generic=True) == renumbered(pyir_opt.parse(text), generic=True)
    return changes.changed


def after(text, pipeline):
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, pipeline)
    return module


def changed_lines(old, new):
    return [row for row in align(old.splitlines(), new.splitlines()) if row.changed]


@pytest.mark.parametrize("level", imperative.LEVELS)
def test_the_module_becomes_the_output(level, request):
    random = Random(level)
    for _ in range(request.config.getoption("--programs") // 3):
        text, unrelated = (imperative.generate(random, level).text for _ in range(2))
        module = pyir_opt.parse(text)
        before = pyir_opt.to_text(module)
        assert not apply(module, renumbered(module))
        assert pyir_opt.to_text(module) == before
        apply(module, renumbered(after(text, random_pipeline(random))))
        apply(module, unrelated)


@pytest.mark.parametrize("pipeline", ["cse", "canonicalize", "inplace", "optimize", TO_BRANCHES])
def test_the_diff_is_about_as_small_as_that_of_the_pass_itself(pipeline):
    text = (EXAMPLES / "bert2.mlir").read_text()
    module, direct = pyir_opt.parse(text), after(text, pipeline)
    local = PrintOptions(local_scope=True)
    before = print_ir(module, local)
    apply(module, renumbered(direct))
    ours, theirs = (len(changed_lines(before, print_ir(one, local))) for one in (direct, module))
    assert theirs <= 1.2 * ours


@pytest.mark.parametrize("position", [0, 137, 299])
def test_one_edit_in_a_chain_of_equal_ops_is_one_line(position):
    lines = [f"%v{at + 1} = arith.addf %v{at}, %c : f32" for at in range(300)]
    start, end = "func.func @f(%v0: f32, %c: f32) -> f32 {", "return %v300 : f32 }"
    module = pyir_opt.parse("\n".join([start, *lines, end]))
    before = pyir_opt.to_text(module)
    lines[position] = lines[position].replace("addf", "mulf")
    apply(module, renumbered(pyir_opt.parse("\n".join([start, *lines, end]))))
    (row,) = changed_lines(before, pyir_opt.to_text(module))
    assert row.new.strip() == lines[position]


BRANCHES = """func.func @f(%flag: i1, %x: i32) -> i32 {
  %unused = arith.constant 7 : i32
  cf.cond_br %flag, ^double, ^done(%x : i32)
^double:
  %twice = arith.addi %x, %x : i32
  cf.br ^done(%twice : i32)
^done(%result: i32):
  return %result : i32
}
func.func @g(%y: i32) -> i32 {
  %square = arith.muli %y, %y : i32
  return %square : i32
}
"""


def test_blocks_keep_their_names_and_unused_ops_stay():
    module = pyir_opt.parse(BRANCHES)
    before = pyir_opt.to_text(module)
    apply(module, renumbered(module).replace("addi", "subi"))
    assert pyir_opt.to_text(module) == before.replace("addi", "subi")


def test_functions_are_paired_by_name_in_any_order():
    module = pyir_opt.parse(BRANCHES)
    ops = set(module.walk())
    f, mark, g = BRANCHES.partition("func.func @g")
    assert apply(module, renumbered(pyir_opt.parse(mark + g + f)))
    assert set(module.walk()) == ops


def test_loops_may_change_places():
    def nest(outer, inner):
        return f"""func.func @f(%m: memref<4x8xf32>, %x: f32) {{
          affine.for {outer} {{ affine.for {inner} {{
            affine.store %x, %m[%i, %j] : memref<4x8xf32>
          }} }}
          return
        }}"""

    rows, columns = "%i = 0 to 4", "%j = 0 to 8"
    assert apply(pyir_opt.parse(nest(rows, columns)), nest(columns, rows))


def test_every_op_points_into_the_input():
    text = (EXAMPLES / "mlp.mlir").read_text()
    module = pyir_opt.parse(text, name="mlp.mlir")
    apply(module, renumbered(after(text, TO_BRANCHES)))
    assert {op.origin.source.name for op in module.walk()} == {"mlp.mlir"}
    (erf,) = (op for op in module.walk() if op.name == "math.erf")
    assert "math.erf" in text[erf.origin.offset :].partition("\n")[0]


BLOB = """func.func @f() -> tensor<2xi8> {
  %w = arith.constant dense_resource<weights> : tensor<2xi8>
  return %w : tensor<2xi8>
}
{-# dialect_resources: { builtin: { weights: "0x010000000A0B" } } #-}
"""


@pytest.mark.parametrize(
    ("output", "data"),
    [
        (BLOB, [10, 11]),
        (BLOB.replace("0A0B", "0a0b"), [10, 11]),
        (BLOB.replace("0A0B", "0A0C"), [10, 12]),
    ],
)
def test_a_blob_stays_unless_the_tool_gives_other_data(output, data):
    module, changes = pyir_opt.parse(BLOB), Changes()
    step = external_step("tool", ["--external=tool"], lambda _: pyir_opt.parse(output))
    run_steps(module, [step], [changes])
    assert changes.changed == (data != [10, 11])
    (result,) = pyir_opt.interpret(pyir_opt.parse(pyir_opt.to_text(module)), entry="f")
    assert result.tolist() == data


@pytest.mark.parametrize(
    ("text", "output"),
    [
        (BLOB, BLOB.partition("{-#")[0]),
        (BLOB, BLOB.replace("0x01", "0x40")),
        (BRANCHES + '{-# external_resources: { tool: { key: "value" } } #-}', BRANCHES),
    ],
)
def test_resources_are_those_of_the_output(text, output):
    module = pyir_opt.parse(text)
    apply(module, output)
    assert pyir_opt.to_text(module) == pyir_opt.to_text(pyir_opt.parse(output))
