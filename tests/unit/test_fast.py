"""The modes that use BLAS give what the exact interpreter does, but for rounding."""

import math

import ml_dtypes
import numpy as np
import pytest

import pyir_opt
from pyir_opt.runtime import Interpreter, Mode, functions_in
from pyir_opt.runtime.inputs import Recipe


def run(text, mode, args=None):
    module = pyir_opt.parse(text)
    function = functions_in(module)["@main"]
    args = args or Recipe().make(function.body.arg_types)
    outcome = Interpreter(module, mode=mode).run(function, args)
    assert outcome.stop is None
    return outcome


def function(op, *shapes, element="f32", result=None):
    """A function of one op, on `%a` and `%b`. The last shape is that of the result."""
    types = [f"tensor<{shape}x{element}>" for shape in shapes]
    types[-1] = f"tensor<{shapes[-1]}x{result or element}>"
    args = ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=False))
    if op.startswith("linalg"):
        op += " ins(%a, %b : {}, {}) outs(%c : {}) -> {}".format(*types, types[-1])
    else:
        op += f" : {types[-1]}"
    return f"func.func @main({args}) -> {types[-1]} {{ %r = {op} return %r : {types[-1]} }}"


STRIDED = "{strides = dense<2> : vector<2xi64>, dilations = dense<[2, 1]> : vector<2xi64>}"
PRODUCTS = [
    ("linalg.matmul", "5x9", "9x7", "5x7"),
    ("linalg.matmul", "1x9", "9x7", "1x7"),
    ("linalg.matvec", "5x9", "9", "5"),
    ("linalg.batch_matmul", "3x5x9", "3x9x7", "3x5x7"),
    ("linalg.batch_reduce_matmul", "3x5x9", "3x9x7", "5x7"),
    ("linalg.mmt4d", "2x3x4x2", "5x3x6x2", "2x5x4x6"),
    (f"linalg.conv_2d_nchw_fchw {STRIDED}", "2x3x9x9", "4x3x3x3", "2x4x3x4"),
    (f"linalg.conv_2d_nhwc_hwcf {STRIDED}", "2x9x9x3", "3x3x3x4", "2x3x4x4"),
    (f"linalg.depthwise_conv_2d_nhwc_hwc {STRIDED}", "2x9x9x3", "3x3x3", "2x3x4x3"),
    ("nn.matmul %a, %b", "3x5x9", "9x7", "3x5x7"),
    ("nn.matmul %a, %b, trans_a = true, trans_out = true, alpha = 0.5", "9x5", "9x7", "7x5"),
    (
        "nn.conv2d %a, %b, strides = [2, 1], padding = [1, 0, 2, 1], dilations = [1, 2]"
        ", groups = 2",
        *("2x4x7x7", "6x2x3x2", "2x6x3x8"),
    ),
]


@pytest.mark.parametrize("product", PRODUCTS, ids=lambda product: product[0].split()[0])
@pytest.mark.parametrize(("element", "error"), [("f32", 1e-5), ("f16", 1e-2), ("bf16", 1e-1)])
def test_products_go_to_blas(product, element, error):
    text = function(*product, element=element)
    (exact,) = run(text, Mode.EXACT).results
    for mode in (Mode.FAST, Mode.REPRODUCIBLE):
        outcome = run(text, mode)
        assert outcome.trace.products
        assert outcome.results[0].dtype == exact.dtype
        np.testing.assert_allclose(
            outcome.results[0].astype(float), exact.astype(float), error, error
        )


@pytest.mark.parametrize(("element", "result"), [("i8", "i32"), ("i8", "i8"), ("i64", "i64")])
def test_integer_products_stay_exact(element, result):
    text = function("linalg.matmul", "5x9", "9x7", "5x7", element=element, result=result)
    random, dtype = np.random.default_rng(0), np.dtype(f"int{element[1:]}")
    args = [random.integers(-(2**62), 2**62, shape).astype(dtype) for shape in [(5, 9), (9, 7)]]
    args.append(np.ones((5, 7), f"int{result[1:]}"))
    fast, exact = (run(text, mode, args).results[0] for mode in (Mode.FAST, Mode.EXACT))
    np.testing.assert_array_equal(fast, exact)


def test_a_reproducible_product_is_the_sum_in_order():
    """The large terms cancel, so that the order decides which of the small ones are lost."""
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 40, 600)).astype(np.float32)
    a[::2, 3], a[::2, 500], b[:, 500] = 1e9, -1e9, b[:, 3]
    terms = a.astype(float)[:, None] * b.astype(float)
    expected = np.add.accumulate(terms, axis=2)[..., -1].astype(np.float32)
    shapes, unused = ("40x600", "40x600", "40x40"), np.zeros((40, 40), np.float32)
    for op in [
        "nn.matmul %a, %b, trans_b = true",
        "nn.matmul %b, %a, trans_b = true, trans_out = true",
    ]:
        (result,) = run(function(op, *shapes), Mode.REPRODUCIBLE, [a, b, unused]).results
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("op", ["math.erf %a", "nn.erf %a"])
def test_the_fast_error_function_is_right_to_the_last_places(op):
    special = [0.0, -0.0, 1e-30, math.inf, -math.inf, math.nan]
    x = np.array([*special, *np.linspace(-6, 6, 5000), *np.geomspace(1e-6, 1, 994)], np.float32)
    (result,) = run(function(op, "6000"), Mode.FAST, [x]).results
    np.testing.assert_allclose(result, list(map(math.erf, x)), rtol=3e-7)
    assert np.signbit(result[1])


@pytest.mark.parametrize("combine", ["addf", "mulf", "maximumf", "minimumf"])
def test_fast_reductions(combine):
    text = f"""func.func @main(%x: tensor<3x40x5xbf16>, %y: tensor<3x5xbf16>) -> tensor<3x5xbf16> {{
      %r = linalg.reduce {{ arith.{combine} }} ins(%x : tensor<3x40x5xbf16>)
        outs(%y : tensor<3x5xbf16>) dimensions = [1]
      return %r : tensor<3x5xbf16>
    }}"""
    random = np.random.default_rng(0)
    x, y = (random.uniform(0.5, 1.5, n).astype(ml_dtypes.bfloat16) for n in [(3, 40, 5), (3, 5)])
    ufunc = {"addf": np.add, "mulf": np.multiply, "maximumf": np.maximum, "minimumf": np.minimum}
    expected = ufunc[combine](ufunc[combine].reduce(x.astype(float), 1), y.astype(float))
    (result,) = run(text, Mode.FAST, [x, y]).results
    np.testing.assert_allclose(result.astype(float), expected, rtol=2**-8)
