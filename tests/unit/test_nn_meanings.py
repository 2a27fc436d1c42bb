"""Each `nn` op gives a value that was worked out without it: by `math`, or in the test's text."""

import math
import re
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest

import pyir_opt
from pyir_opt.dialects import nn
from pyir_opt.dialects.nn.form import settings_of
from pyir_opt.ir import traits

ELEMENTS = {"f": "f64", "i": "i64", "b": "i1"}


def type_of(array, dynamic=False):
    """A 1 stays static, so that it may broadcast."""
    extents = ["?" if dynamic and extent != 1 else extent for extent in array.shape]
    return f"tensor<{''.join(f'{n}x' for n in extents)}{ELEMENTS[array.dtype.kind]}>"


def evaluate(op, operands, types, dynamic=False):
    """The operands are called `%a`, `%b` and so on."""
    arrays = [np.array(operand) for operand in operands]
    args = [
        f"%{name}: {type_of(one, dynamic)} {{bufferization.writable = true}}"
        for name, one in zip("abcde", arrays, strict=False)
    ]
    results, types = ", ".join(f"%r{i}" for i in range(len(types))), ", ".join(types)
    module = pyir_opt.parse(f"""
        func.func @main({", ".join(args)}) -> ({types}) {{
          {results} = nn.{op} : {types}
          return {results} : {types}
        }}""")
    return pyir_opt.interpret(module, *arrays)


def check(op, operands, *expected):
    """With static and dynamic types, and in place if the op can be."""
    expected = [np.array(one) for one in expected]
    name, _, rest = op.partition(" ")
    forms = [op]
    if f"{name}_" in nn.dialect.ops and type_of(np.array(operands[0])) == type_of(expected[0]):
        forms.append(f"{name}_ {rest}")
    for form in forms:
        for dynamic in False, True:
            results = evaluate(form, operands, [type_of(one, dynamic) for one in expected], dynamic)
            for result, wanted in zip(results, expected, strict=True):
                np.testing.assert_allclose(result, wanted, rtol=1e-12, atol=1e-15, strict=True)


def softplus(x):
    return math.log1p(math.exp(x))


SIGNED, POSITIVE, UNIT = (
    [-7.5, -2.5, -0.25, 0.0, 0.5, 1.5, 8.0],
    [0.125, 1.0, 7.0],
    [-0.9, 0.0, 0.3],
)
FUNCTIONS = {
    **{name: (getattr(math, name), SIGNED) for name in ("exp", "expm1", "erf", "floor", "ceil")},
    **{name: (getattr(math, name), SIGNED) for name in ("sin", "cos", "tan", "atan")},
    **{name: (getattr(math, name), SIGNED) for name in ("sinh", "cosh", "tanh")},
    **{name: (getattr(math, name), POSITIVE) for name in ("log", "log1p", "log2", "log10", "sqrt")},
    **{name: (getattr(math, name), UNIT) for name in ("asin", "acos")},
    "rsqrt": (lambda x: x**-0.5, POSITIVE),
    "reciprocal": (lambda x: 1 / x, POSITIVE),
    "round": (round, SIGNED),
    "neg": (lambda x: -x, SIGNED),
    "abs": (abs, SIGNED),
    "square": (lambda x: x**2, SIGNED),
    "relu": (lambda x: max(x, 0), SIGNED),
    "relu6": (lambda x: min(max(x, 0), 6), SIGNED),
    "leaky_relu slope = 0.1": (lambda x: max(x, x / 10), SIGNED),
    "elu alpha = 2": (lambda x: x if x > 0 else 2 * (math.e**x - 1), SIGNED),
    "sigmoid": (lambda x: (1 + math.tanh(x / 2)) / 2, SIGNED),
    "silu": (lambda x: x * (1 + math.tanh(x / 2)) / 2, SIGNED),
    "hardsigmoid slope = 0.25, offset = 0.75": (lambda x: min(max((x + 3) / 4, 0), 1), SIGNED),
    "hardswish": (lambda x: 0 if x < -3 else x if x > 3 else x * (x + 3) / 6, SIGNED),
    "gelu": (lambda x: x * math.erfc(-x / math.sqrt(2)) / 2, SIGNED),
    "gelu approximate": (
        lambda x: x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
        SIGNED,
    ),
    "softplus": (softplus, [*SIGNED, 600.0]),
    "mish": (lambda x: x * math.tanh(softplus(x)), SIGNED),
    "scale scale = 3, bias = -1": (lambda x: 3 * x - 1, SIGNED),
    "clip min = -1, max = 2": (lambda x: sorted([-1, x, 2])[1], SIGNED),
}


@pytest.mark.parametrize("case", FUNCTIONS)
def test_function(case):
    (name, _, settings), (function, xs) = case.partition(" "), FUNCTIONS[case]
    check(f"{name} %a, {settings}".rstrip(", "), [xs], [float(function(x)) for x in xs])


T, F = True, False
M = [[1, 2, 3], [4, 5, 6]]
FLOATS = np.array(M, float)
PAIRS = [1.0, 2.0, 3.0, nan], [2.0, 2.0, 2.0, 2.0]
SIGNS = [7, -7, 7, -7], [2, 2, -2, -2]
IMAGE = np.arange(1.0, 10).reshape(1, 1, 3, 3)
ONES = np.ones((1, 1, 2, 2))
LOGS = np.log([[1.0, 3.0], [1.0, 1.0]])

CASES = [
    ("add %a, %b", [M, [10, 20, 30]], [[11, 22, 33], [14, 25, 36]]),
    ("sub %a, %b", [[[1.0], [2.0]], [0.5, 4.0]], [[0.5, -3.0], [1.5, -2.0]]),
    ("mul %a, %b", [[3, 1 << 62], 4], [12, 0]),
    ("div %a, %b", SIGNS, [3, -3, -3, 3]),
    ("div %a, %b", [[1.0, 1.0, 0.0], [4.0, -0.0, 0.0]], [0.25, -inf, nan]),
    ("floor_div %a, %b", SIGNS, [3, -4, -4, 3]),
    ("floor_div %a, %b", [[7.5, -7.5], 2.0], [3.0, -4.0]),
    ("mod %a, %b", SIGNS, [1, 1, -1, -1]),
    ("mod %a, %b", [[7.5, -7.5, -4.0], 2.0], [1.5, 0.5, 0.0]),
    ("pow %a, %b", [[2, -3, 5], [10, 3, 0]], [1024, -27, 1]),
    ("pow %a, %b", [[4.0, -1.0], 0.5], [2.0, nan]),
    ("maximum %a, %b", PAIRS, [2.0, 2.0, 3.0, nan]),
    ("minimum %a, %b", PAIRS, [1.0, 2.0, 2.0, nan]),
    ("maximum %a, %b", [[T, F], F], [T, F]),
    ("abs %a", [[-3, 4]], [3, 4]),
    ("neg %a", [[-3, 4]], [3, -4]),
    ("equal %a, %b", PAIRS, [F, T, F, F]),
    ("not_equal %a, %b", PAIRS, [T, F, T, T]),
    ("less %a, %b", PAIRS, [T, F, F, F]),
    ("less_equal %a, %b", PAIRS, [T, T, F, F]),
    ("greater %a, %b", PAIRS, [F, F, T, F]),
    ("greater_equal %a, %b", PAIRS, [F, T, T, F]),
    ("less %a, %b", [[F, T], T], [T, F]),
    ("less %a, %b", [[-1, 1], 0], [T, F]),
    ("and %a, %b", [12, 10], 8),
    ("or %a, %b", [12, 10], 14),
    ("xor %a, %b", [12, 10], 6),
    ("not %a", [[0, 5]], [-1, -6]),
    ("not %a", [[T, F]], [F, T]),
    ("cast %a", [[-1.9, 2.9]], [-1, 2]),
    ("cast %a", [[0.0, 0.5, nan]], [F, T, T]),
    ("cast %a", [[T, F]], [1, 0]),
    ("cast %a", [[T, F]], [1.0, 0.0]),
    ("cast %a", [[-2, 3]], [-2.0, 3.0]),
    ("clip %a, min = %b, max = %c", [[0, 5, 9], [1, 6, 1], 7], [1, 6, 7]),
    ("clip %a, max = %b", [[-9, 9], 7], [-9, 7]),
    ("where %a, %b, %c", [[[T], [F]], [1, 2], 0], [[1, 2], [0, 0]]),
    ("matmul %a, %b", [M, [[1], [10], [100]]], [[321], [654]]),
    ("matmul %a, %b, trans_b, alpha = 2", [M, [[1, 0, 1]]], [[8], [20]]),
    ("matmul %a, %b, trans_b, scale_a = 2, scale_b = 5", [M, [[1, 0, 1]]], [[40], [100]]),
    ("matmul %a, %b, trans_a, trans_out", [M, [[1], [10]]], [[41, 52, 63]]),
    ("matmul %a, %b", [[[[1, 2]], [[3, 4]]], [[1], [10]]], [[[21]], [[43]]]),
    ("identity %a", [M], M),
    ("reshape %a, shape = [3, -1]", [M], [[1, 2], [3, 4], [5, 6]]),
    ("reshape %a, shape = [keep, 1, %b]", [M, 3], [[[1, 2, 3]], [[4, 5, 6]]]),
    ("flatten %a", [M], [1, 2, 3, 4, 5, 6]),
    ("flatten %a, stop_axis = 1", [[M]], M),
    ("squeeze %a, axes = [0]", [[M]], M),
    ("unsqueeze %a, axes = [0, -1]", [[1, 2]], [[[1], [2]]]),
    ("slice %a, axes = [1], starts = [-9], ends = [9], steps = [2]", [M], [[1, 3], [4, 6]]),
    ("slice %a, axes = [1], starts = [%b], ends = [2147483647]", [M, -2], [[2, 3], [5, 6]]),
    ("slice %a, axes = [0], starts = [1], ends = [2], decrease_axis = [0]", [M], [4, 5, 6]),
    ("slice %a, axes = [0], starts = [2], ends = [1]", [[1.0, 2.0]], []),
    ("transpose %a, perm = [2, 0, 1]", [[M]], [[[1, 4]], [[2, 5]], [[3, 6]]]),
    ("flip %a, axes = [-1]", [M], [[3, 2, 1], [6, 5, 4]]),
    ("broadcast_to %a, shape = [1, keep, %b]", [[[1], [2]], 2], [[[1, 1], [2, 2]]]),
    ("stretch %a, shape = [3, %b]", [[[1], [2]], 2], [[1, 1], [2, 2]]),
    ("concat %a, %b, axis = -1", [M, [[7], [8]]], [[1, 2, 3, 7], [4, 5, 6, 8]]),
    ("stack %a, %b, axis = 1", [[1, 2], [3, 4]], [[1, 3], [2, 4]]),
    ("split %a, axis = 1, sections = [1, -1]", [M], [[1], [4]], [[2, 3], [5, 6]]),
    ("split %a, axis = 0", [M], M[:1], M[1:]),
    ("pad %a, before = [1, 0], after = [0, 2], value = 9", [[[1]]], [[9, 9, 9], [1, 9, 9]]),
    ("gather %a, %b, axis = 1", [M, [-1, 0]], [[3, 1], [6, 4]]),
    ("embedding %a, %b, padding_idx = 0", [[1, 0], M], [[4, 5, 6], [0, 0, 0]]),
    ("triu %a, diagonal = 1", [M], [[0, 2, 3], [0, 0, 6]]),
    ("tril %a", [M], [[1, 0, 0], [4, 5, 0]]),
    ("shape %a", [M], [2, 3]),
    ("full value = 2.5, shape = [%a]", [2], [2.5, 2.5]),
    ("arange shape = [2, %a]", [2], [[0, 1], [2, 3]]),
    ("reduce_sum %a", [M], 21),
    ("reduce_sum %a", [[1e100, 1.0, -1e100, 1.0] * 8], 1.0),  # in order, and not in pairs
    ("reduce_mean %a, axes = [-1], keepdim", [FLOATS], [[2.0], [5.0]]),
    ("reduce_prod %a, axes = [0]", [M], [4, 10, 18]),
    ("reduce_max %a, axes = [1]", [[[-3.0, -1.0, -2.0], [nan, 0.0, 1.0]]], [-1.0, nan]),
    ("reduce_max %a", [[]], -inf),
    ("reduce_min %a, axes = [1]", [M], [1, 4]),
    ("reduce_min %a", [[T, F]], F),
    ("argmax %a, axis = 1", [[[1.0, 5.0, 5.0], [9.0, 1.0, nan]]], [1, 2]),
    ("softmax %a", [LOGS + 900], [[0.25, 0.75], [0.5, 0.5]]),
    ("log_softmax %a, axis = 0", [LOGS], np.log([[0.5, 0.75], [0.5, 0.25]])),
    ("layer_norm %a, epsilon = 7", [[[1.0, 7.0], [2.0, 2.0]]], [[-0.75, 0.75], [0.0, 0.0]]),
    (
        "layer_norm %a, weight = %b, bias = %c, axis = 0, epsilon = 0",
        [[[1.0], [7.0]], [[2.0], [3.0]], [[10.0], [20.0]]],
        [[8.0], [23.0]],
    ),
    (
        "batch_norm %a, %b, %c, weight = %d, bias = %e, epsilon = 1",
        [[[[5.0], [7.0]]], [1.0, 1.0], [3.0, 8.0], [2.0, 3.0], [10.0, 20.0]],
        [[[14.0], [26.0]]],
    ),
    ("conv2d %a, %b", [IMAGE, [[[[1.0, 0.0], [0.0, 10.0]]]]], [[[[51.0, 62.0], [84.0, 95.0]]]]),
    ("conv2d %a, %b, dilations = [2, 1]", [IMAGE, ONES], [[[[18.0, 22.0]]]]),
    (
        "conv2d %a, %b, strides = [2, 2], padding = [1, 0, 0, 1]",
        [IMAGE, ONES],
        [[[[3.0, 3.0], [24.0, 15.0]]]],
    ),
    (
        "conv2d %a, %b, groups = 2",
        [np.reshape([1.0, 2, 3, 4], (1, 4, 1, 1)), np.reshape([1.0, 10, 100, 1000], (2, 2, 1, 1))],
        [[[[21.0]], [[4300.0]]]],
    ),
    ("pool2d %a, kind = max, kernel = [2, 2]", [-IMAGE], [[[[-1.0, -2.0], [-4.0, -5.0]]]]),
    (
        "pool2d %a, kind = avg, kernel = [2, 2], strides = [2, 2], ceil_mode",
        [IMAGE],
        [[[[3.0, 4.5], [7.5, 9.0]]]],
    ),
    (
        "pool2d %a, kind = avg, kernel = [2, 3], strides = [2, 1], padding = [1, 0, 0, 0]",
        [IMAGE],
        [[[[1.0], [6.5]]]],
    ),
    (
        "pool2d %a, kind = avg, kernel=[2, 3], strides=[2, 1], padding=[1, 0, 0, 0], exclusive",
        [IMAGE],
        [[[[2.0], [6.5]]]],
    ),
    ("adaptive_pool2d %a, kind = avg, size = [2, 1]", [IMAGE], [[[[3.5], [6.5]]]]),
    ("adaptive_pool2d %a, kind = max, size = [1, 2]", [IMAGE], [[[[8.0, 9.0]]]]),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_case(case):
    check(*case)


def test_signs_of_zero():
    def signs(op, *operands):
        return np.signbit(evaluate(op, operands, ["tensor<2xf64>"])[0]).tolist()

    assert signs("maximum %a, %b", [0.0, -0.0], [-0.0, 0.0]) == [F, F]
    assert signs("minimum %a, %b", [0.0, -0.0], [-0.0, 0.0]) == [T, T]
    assert signs("scale %a, scale = 2, bias = 0", [0.0, -0.0]) == [F, T]


def test_uniform_and_dropout_have_their_distributions():
    (spread,) = evaluate("uniform min = -1, max = 3", [], ["tensor<4000xf64>"])
    assert np.histogram(spread, 4, (-1, 3))[0] == pytest.approx(1000, rel=0.1)
    (dropped,) = evaluate("dropout %a, p = 0.75", [np.ones(4000)], ["tensor<4000xf64>"])
    assert set(dropped) == {0, 4}
    assert (dropped == 0).mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("add %a, %b", [[1, 2], [1, 2, 3]], "to be equal, but they are 2 and 3"),
        ("reshape %a, shape = [%b]", [[1, 2], 3], "to be equal, but they are 2 and 3"),
        ("full value = 0, shape = [%a]", [-1], "at least 0, but it is -1"),
        ("gather %a, %b, axis = 0", [[1, 2], [0, -3]], "an index is out of range"),
        ("div %a, %b", [[1, 2], [1, 0]], "zero"),
    ],
)
def test_a_fault_at_run_time(op, operands, message):
    with pytest.raises(pyir_opt.IRError, match=f"(undefined behaviour|check failed).*{message}"):
        evaluate(op, operands, ["tensor<?xi64>"], dynamic=True)


def plain_ops():
    names = {name for name, defn in nn.dialect.ops.items() if not defn.traits & traits.IN_PLACE}
    return names - {"group", "yield"}


def test_every_op_has_a_case():
    tested = {text.split()[0] for text in [*FUNCTIONS, *(case[0] for case in CASES)]}
    assert plain_ops() - tested == {"uniform", "dropout"}


def test_the_manual_has_every_op_with_its_twin_and_keywords():
    table = (Path(__file__).parents[2] / "docs/nn.md").read_text().partition("## Ops")[2]
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", table.partition("\n## ")[0], re.MULTILINE)
    listed = set()
    for names, keywords in rows:
        for name in re.findall(r"`(\w+)`", names):
            listed.add(name)
            assert names.endswith(" _") == (f"{name}_" in nn.dialect.ops), name
            for setting in settings_of(nn.dialect.ops[name]):
                assert f"`{setting.name}`" in keywords, name
    assert listed - {"group", "yield"} == plain_ops()
