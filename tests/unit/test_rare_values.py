"""The interpreter on the constants, types and ops that models seldom have."""

import math

import numpy as np
import pytest

import pyir_opt

WEIGHTS = '{-# dialect_resources: { builtin: { weights: "0x040000000000803F000000C0" } } #-}'


def constant(attribute, type):
    text = f"""func.func @main() -> {type} {{
      %c = arith.constant {attribute} : {type}
      return %c : {type}
    }}\n{WEIGHTS}"""
    return pyir_opt.interpret(pyir_opt.parse(text))[0].tolist()


@pytest.mark.parametrize(
    ("attribute", "type", "elements"),
    [
        ("dense_resource<weights>", "tensor<2xf32>", [1.0, -2.0]),
        ("sparse<[[0, 1], [1, 0]], [5, 7]>", "tensor<2x2xi32>", [[0, 5], [7, 0]]),
        ("sparse<0, 3>", "tensor<2x2xi32>", [[3, 0], [0, 0]]),
        ("dense<[(1.0, 2.0), (3.0, -4.0)]>", "tensor<2xcomplex<f32>>", [1 + 2j, 3 - 4j]),
        ('dense<"0xFF">', "tensor<3xi1>", [True] * 3),
    ],
)
def test_a_constant_has_its_elements(attribute, type, elements):
    assert constant(attribute, type) == elements


@pytest.mark.parametrize(
    ("attribute", "type"),
    [
        ("dense_resource<__elided__>", "tensor<2xf32>"),
        ("dense_resource<weights>", "tensor<3xf32>"),
        ("1.0", "f128"),
    ],
)
def test_a_constant_that_cannot_be_read_is_an_error(attribute, type):
    with pytest.raises(pyir_opt.IRError, match="cannot run"):
        constant(attribute, type)


def test_a_function_is_called_through_a_value_in_a_nested_module():
    module = pyir_opt.parse("""module { module @inner {
      func.func @both(%x: f64) -> (f64, f64) {
        %sin, %cos = math.sincos %x : f64
        return %sin, %cos : f64, f64
      }
      func.func @main(%x: f64) -> (f64, f64) {
        %f = func.constant @both : (f64) -> (f64, f64)
        %r:2 = func.call_indirect %f(%x) : (f64) -> (f64, f64)
        return %r#0, %r#1 : f64, f64
      }
    } }""")
    results = pyir_opt.interpret(module, 0.5, entry="@inner::@main")
    assert results == pytest.approx([math.sin(0.5), math.cos(0.5)], rel=1e-15)


def test_endless_recursion_is_an_error():
    module = pyir_opt.parse("func.func @main() { call @main() : () -> ()\n return }")
    with pytest.raises(pyir_opt.IRError, match=r"nested calls|stack"):
        pyir_opt.interpret(module)


def test_a_cast_between_floats_of_one_width_rounds_once():
    module = pyir_opt.parse("""func.func @main(%x: tensor<2xf16>) -> tensor<2xbf16> {
      %y = nn.cast %x : tensor<2xbf16>
      return %y : tensor<2xbf16>
    }""")
    (result,) = pyir_opt.interpret(module, np.array([1 + 2**-8, 1 + 3 * 2**-9], np.float16))
    assert result.astype(float).tolist() == [1.0, 1 + 2**-7]


def test_folded_integers_of_an_odd_width_wrap():
    module = pyir_opt.parse("""func.func @main() -> tensor<2xi4> {
      %c = arith.constant dense<[7, -3]> : tensor<2xi4>
      %sum = arith.addi %c, %c : tensor<2xi4>
      return %sum : tensor<2xi4>
    }""")
    pyir_opt.run_pipeline(module, "canonicalize")
    assert "dense<[-2, -6]>" in pyir_opt.to_text(module)
