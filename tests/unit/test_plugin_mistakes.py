"""What the author of a plugin is told about the mistakes of a first try."""

import shlex
from pathlib import Path

import pytest
from commands import run

PROGRAM = """func.func @main(%x: f32) -> f32 {
  %a = arith.addf %x, %x : f32
  %b = arith.mulf %a, %a : f32
  return %b : f32
}"""
PLUGIN = """from pyir_opt import *

@rule("arith.mulf")
def mistake(op, rw):
    BODY

@define_pass()
def mine(module, rw):
    rw.apply(module, [mistake])
"""

pytestmark = pytest.mark.usefixtures("scratch")


def errors_of(body, *flags):
    Path("input.ir").write_text(PROGRAM)
    Path("my pass.py").write_text(PLUGIN.replace("BODY", body))
    return run("pyir-opt", "input.ir", "--load=my pass.py", "--mine", *flags, status=1).stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return op.operands[2]", "raised IndexError"),
        ("return False", "a rule returns values, an op, a Miss or None, not False"),
        ("return op.operands", "the rule replaces 1 result(s) with 2\n"),
        ("return rw.build(find_op('arith.extf'), op.operands[0])", "the new op's `types`"),
        ("return build_text(rw, '%y = arith.negf %x : f32')", "<text>:1:17: error: use of undecl"),
        ("return build_text(rw, '')", "needs at least one op"),
    ],
)
def test_a_fault_in_a_rule_points_at_the_op(body, message):
    errors = errors_of(body)
    assert message in errors
    assert "input.ir:3:8: note: the rule 'mistake' was at this arith.mulf" in errors
    assert "worklist.py" not in errors


def test_an_edit_behind_the_rewriters_back_is_shown_and_checked():
    body = "op.set_operand(0, op.parent.body.args[0])"
    errors = errors_of(body, "--print-ir-diff", "--verify-semantics")
    assert "the pass 'mine' changed what @main does" in errors
    shown = run("pyir-opt", "input.ir", "--load=my pass.py", "--mine", "--print-ir-diff").stderr
    assert "+    %b = arith.mulf %x, %a" in shown


@pytest.mark.parametrize(
    ("body", "message"),
    [("return op.operands[0]", "changed what @main does"), ("1 / 0", "raised ZeroDivisionError")],
)
def test_the_suggested_command_shows_the_fault_again(body, message):
    suggestion = errors_of(body, "--verify-semantics").splitlines()[-1]
    command = shlex.split(suggestion[suggestion.index("pyir-opt ") :])
    assert message in run(*command, status=1).stderr


def test_an_op_whose_meaning_raises_is_not_counted_as_checked():
    body = "return rw.build(odd, op.operands[0])\n"
    body += "odd = define_op('my.odd', like='math.sqrt')(lambda op, x: x.nothing)"
    errors = errors_of(body, "--verify-semantics")
    assert "in a plugin, AttributeError" in errors and "verify-semantics:" not in errors


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("$x attr-dict", "does not give the type of $x"),
        ("$y attr-dict", "has the unknown variable '$y'"),
        ("$x `,` `last` attr-dict `:` type($x)", "is ambiguous where `,` follows $x"),
    ],
)
def test_a_bad_format_line_is_refused_before_its_op_is_used(line, message):
    declaration = f"declare('use', '', operands=[Operands('x')], format='{line}')"
    Path("own.py").write_text(f"from pyir_opt import *\ndefine_dialect('own').{declaration}")
    errors = run("pyir-opt", "--load=own.py", status=1).stderr
    assert errors.startswith(f"error: the format of 'own.use' {message}")
    assert errors.endswith(f"note: the line is: {line}\n")


def test_a_plugin_may_define_an_upstream_dialect_but_not_a_built_in_one():
    plugin = """from pyir_opt import *
define_dialect('{}', partial=True).declare('barrier', '', format='attr-dict')"""
    Path("own.py").write_text(plugin.format("gpu"))
    text = 'gpu.barrier "gpu.other"() : () -> ()'
    assert " gpu.barrier\n" in run("pyir-opt", "--load=own.py", input=text).stdout
    Path("own.py").write_text(plugin.format("arith"))
    assert "defined already" in run("pyir-opt", "--load=own.py", status=1).stderr


def test_a_plugin_may_replace_the_dialect_of_another_project():
    Path("own.py").write_text("""from pyir_opt import *
define_op("tm_tensor.scan", like="math.sqrt")(lambda op, x: x)
define_op("tm_tensor.attention", like="arith.addf")(lambda op, x, y: x)""")
    text = """func.func @f(%x: f32) {
      %y = tm_tensor.scan %x : f32
      %z = tm_tensor.attention %x, %y : f32
      return
    }"""
    assert "tm_tensor.scan %x : f32" in run("pyir-opt", "--load=own.py", input=text).stdout


DIALECT = """from pyir_opt import *
dialect = define_dialect("own")
X, Y, TOKEN = Operand("x", types.I32), Result("y", types.I32), TypeDef(dialect, "token")
USUAL = dict(operands=[X], results=[Y], effects=effects.PURE)
def declare(meaning=lambda op, x: x, name="op", **parts):
    return dialect.op(name, **USUAL | parts)(meaning)
"""
USE = """func.func @main(%x: i32) -> i32 {
  %y = "own.op"(%x) : (i32) -> i32
  return %y : i32
}"""


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("declare(name='own.op')", "'own.op' must not repeat that of its dialect"),
        ("declare(); declare()", "the op 'own.op' is declared already"),
        ("dialect.op(lambda op: 1)", "an op needs a name"),
        ("declare(effect=[])", "has no 'effect'; did you mean 'effects'?"),
        ("declare(effects=[effects.MayFail])", "must be a list, such as [effects.MayFail()]"),
        ("declare(effects=[effects.Writes('x')])", "Writes takes a group of values"),
        ("declare(regions='body')", "'regions' must be a list"),
        ("declare(results=[X])", "'results' must be a list"),
        ("declare(operands=[Operand('x', TOKEN)])", "$x needs a type"),
        ("declare(attrs=[optional_key('n', int)])", "$n needs a kind"),
        ("declare(lambda x: x)", "write a function of (op, x)"),
        ("declare(regions=['body'])", "write a function of (op, runner, x)"),
        ("declare(lambda op, x: None)", "gave None for a result of type 'i32'"),
        ("declare(lambda op, x: x / 2)", "gave float64 for a result of type 'i32'"),
        ("folds(declare())(lambda op, x: x)", "write a function of (op, known, x)"),
        ("folds(declare())(lambda op, known, x: op.result)", "must give another value"),
    ],
)
def test_a_mistake_in_a_dialect_is_named(code, message):
    Path("own.py").write_text(DIALECT + code)
    flags = "--load=own.py", "--canonicalize", "--verify-semantics"
    errors = run("pyir-opt", *flags, input=USE, status=1).stderr
    assert "error: in a plugin" in errors and message in errors


def test_a_meaning_wraps_as_its_result_type_does():
    Path("own.py").write_text(DIALECT + "declare(lambda op, x: 2**32 + 5)")
    assert run("pyir-run", "-", "--load=own.py", input=USE).stdout == "out0: i32 = 5\n"


@pytest.mark.parametrize("order", [("own", "user"), ("user", "own")])
def test_a_plugin_that_is_loaded_and_also_imported_runs_once(order):
    Path("own.py").write_text(DIALECT + "declare()")
    Path("user.py").write_text("import own")
    assert "own.op" in run("pyir-opt", *[f"--load={name}.py" for name in order], input=USE).stdout


def test_a_fault_in_a_module_that_a_plugin_imports_is_the_plugins():
    Path("own.py").write_text(DIALECT + "declare(lambda op, x: x.nothing)")
    Path("user.py").write_text("import own")
    errors = run("pyir-run", "-", "--load=user.py", input=USE, status=1).stderr
    assert "in a plugin, AttributeError" in errors
