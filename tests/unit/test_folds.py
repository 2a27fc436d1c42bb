"""Folds, when their caller only assumes the constants."""

import pytest
from commands import run

import pyir_opt
from pyir_opt.dialects import MODELLED, find_dialect
from pyir_opt.dialects.folds import Known
from pyir_opt.transforms.folding import folds_of, results_of

ARGUMENTS = "%x: i32, %y: i32, %c: i1, %i: index, %t: tensor<2x3xf32>, %u: tensor<2x3xf32>"

WORDS = """
from pyir_opt import *

dialect = define_dialect("words")
pure = {"results": [Result("result")], "effects": effects.PURE}
literal = dialect.declare("literal", "", traits.CONSTANT, attrs=[Key("value", keys.STRING)], **pure)
folds(dialect.declare("hello", "", **pure))(lambda op, known: parse_attribute('"hello"'))
dialect.makes_constants(lambda value, type: literal)
"""


def folded(statement, **assumed):
    """What the first fold that applies gives, as text."""
    module = pyir_opt.parse(f"func.func @f({ARGUMENTS}) {{ %r = {statement} return }}")
    before, op = pyir_opt.to_text(module), module.body.first.body.first
    constants = {f"%{name}": pyir_opt.parse_attribute(text) for name, text in assumed.items()}
    known = Known(lambda value: constants.get(value.name))
    answers = (results_of(op, fold(op, known, *op.operands)) for fold in folds_of(op.defn))
    answer = next(filter(None, answers), [None])
    assert pyir_opt.to_text(module) == before
    return str(*answer)


@pytest.mark.parametrize(
    ("statement", "assumed", "result"),
    [
        ("arith.muli %x, %y : i32", {}, "None"),
        ("arith.muli %x, %y : i32", {"y": "1 : i32"}, "%x"),
        ("arith.muli %x, %y : i32", {"x": "1 : i32"}, "%y"),
        ("arith.muli %x, %y : i32", {"x": "6 : i32", "y": "7 : i32"}, "42 : i32"),
        ("arith.subi %x, %y : i32", {"x": "0 : i32"}, "None"),
        ("arith.remsi %x, %y : i32", {"y": "1 : i32"}, "0 : i32"),
        ("arith.cmpi uge, %x, %y : i32", {"y": "0 : i32"}, "true"),
        ("arith.select %c, %x, %y : i32", {"c": "false"}, "%y"),
        ("arith.bitcast %x : i32 to i32", {}, "%x"),
        ("arith.bitcast %x : i32 to f32", {}, "None"),
        ("tensor.dim %t, %i : tensor<2x3xf32>", {"i": "1 : index"}, "3 : index"),
        ("nn.mul %t, %u : tensor<2x3xf32>", {"t": "dense<1.0> : tensor<2x3xf32>"}, "%u"),
        ("nn.add %t, %u : tensor<2x3xf32>", {"t": "dense<0.0> : tensor<2x3xf32>"}, "None"),
    ],
)
def test_a_fold_takes_its_constants_from_its_caller(statement, assumed, result):
    assert folded(statement, **assumed) == result


@pytest.mark.parametrize("dialect", MODELLED)
def test_each_fold_states_its_algebra(dialect):
    folds = [fold for defn in find_dialect(dialect).ops.values() for fold in folds_of(defn)]
    assert [fold.__name__ for fold in folds if " -> " not in (fold.__doc__ or "")] == []


def test_a_dialect_makes_its_own_constants(tmp_path):
    plugin = tmp_path / "words.py"
    plugin.write_text(WORDS)
    text = """func.func @f() -> (none, none) {
      %a = "words.hello"() : () -> none
      %b = "words.hello"() : () -> none
      return %a, %b : none, none }"""
    output = run("pyir-opt", "--load", plugin, "--canonicalize", input=text).stdout
    assert output.count('"words.literal"() <{value = "hello"}>') == 1
    assert "words.hello" not in output
