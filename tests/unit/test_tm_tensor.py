"""The `tm_tensor` ops run on whole arrays, and must give what plain loops do."""

import operator

import numpy as np
import pytest

import pyir_opt

ELEMENTS = {"float32": "f32", "int32": "i32", "bool": "i1"}
SUBTRACT = "^bb0(%a: f32, %b: f32): %c = arith.subf %a, %b : f32 tm_tensor.yield %c : f32"
PREDICATES = {"ole": operator.le, "oge": operator.ge, "olt": operator.lt, "ogt": operator.gt}


def run(head, ins, outs, body=None):
    """Runs one op, on tensors whose extents are dynamic but for the columns of indices."""

    def type_of(x):
        extents = ["?"] * x.ndim
        if "scatter" in head and x is ins[1]:
            extents[1] = str(x.shape[1])
        return f"tensor<{'x'.join([*extents, ELEMENTS[x.dtype.name]])}>"

    def listed(names, arrays):
        return f"({', '.join(names)} : {', '.join(map(type_of, arrays))})"

    arrays = [*ins, *outs]
    names = [f"%x{i}" for i in range(len(arrays))]
    types = ", ".join(map(type_of, outs))
    parameters = ", ".join(f"{n}: {type_of(x)}" for n, x in zip(names, arrays, strict=True))
    text = f"""func.func @main({parameters}) -> ({types}) {{
      %r:{len(outs)} = tm_tensor.{head} {"ins" + listed(names[: len(ins)], ins) if ins else ""}
          outs{listed(names[len(ins) :], outs)} {f"{{ {body} }}" if body else ""} -> {types}
      return {", ".join(f"%r#{i}" for i in range(len(outs)))} : {types}
    }}"""
    return pyir_opt.interpret(pyir_opt.parse(text), *arrays)


def comparing(predicate, others=""):
    compare = f"%c = arith.cmpf {predicate}, %a, %b : f32"
    return f"^bb0(%a: f32, %b: f32{others}): {compare} tm_tensor.yield %c : i1"


def numbers(*shape):
    """They are few, so that many are equal."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize("shape", [(0, 2), (1, 2), (5, 3), (4,), (3, 0)])
def test_scan(shape, inclusive):
    x, start = numbers(*shape), np.full(shape[1:], 9, np.float32)
    totals, last = np.empty_like(x), start
    for i in range(len(x)):
        if i:
            last = totals[i] = totals[i - 1] - x[i if inclusive else i - 1]
        else:
            totals[0] = x[0] if inclusive else start
    head = f"scan dimension(0) inclusive({str(inclusive).lower()})"
    assert_same(run(head, [x], [x + 1, start], SUBTRACT), [totals, last])


@pytest.mark.parametrize(
    ("axes", "window"), [([0, 1], ()), ([1, 0], (1, 1)), ([0], (5,)), ([0], (2, 5)), ([1], (4, 2))]
)
@pytest.mark.parametrize("count", [0, 12])
def test_scatter_applies_overlapping_updates_in_order(axes, window, count):
    original, updates = numbers(4, 5), numbers(count, *window)
    indices = np.random.default_rng(0).integers(0, 3, (count, len(axes)), np.int32)
    expected = original.copy()
    for row, *within in np.ndindex(updates.shape):
        at = np.array([0] * (2 - len(within)) + within)
        at[axes] += indices[row]
        expected[tuple(at)] = updates[(row, *within)] - expected[tuple(at)]
    head = f"scatter <dimension_map = {axes}> unique_indices(false)"
    assert_same(run(head, [updates, indices], [original], SUBTRACT), [expected])


@pytest.mark.parametrize("index", [-1, 4])
def test_scatter_out_of_bounds_is_undefined(index):
    head = "scatter <dimension_map = [0]> unique_indices(true)"
    with pytest.raises(pyir_opt.IRError, match=f"index {index} is out of bounds"):
        run(head, [numbers(1), np.array([[index]], np.int32)], [numbers(4)], SUBTRACT)


@pytest.mark.parametrize("predicate", PREDICATES)
@pytest.mark.parametrize("has_nan", [False, True])
@pytest.mark.parametrize("length", [0, 1, 2, 7, 16, 21])
def test_sort_gives_what_bubble_sort_does(predicate, has_nan, length):
    keys = numbers(length, 3)
    keys[keys == 0] = np.nan if has_nan else 0
    order = np.indices(keys.shape, np.int32)[0]
    body = comparing(predicate, ", %i: i32, %j: i32")
    results = run("sort dimension(0)", [], [keys.copy(), order.copy()], body)
    for column, _, i in np.ndindex(3, length, max(length - 1, 0)):
        if not PREDICATES[predicate](keys[i, column], keys[i + 1, column]):
            for x in (keys, order):
                x[[i, i + 1], column] = x[[i + 1, i], column]
    assert_same(results, [keys, order])


@pytest.mark.parametrize("k", [1, 4, 9])
@pytest.mark.parametrize("has_indices", [False, True])
def test_topk_prefers_the_lower_index(k, has_indices):
    x, offset = numbers(9, 3), 100 * has_indices
    ins = [x, np.indices(x.shape, np.int32)[0] + offset] if has_indices else [x]
    outs = [np.full((k, 3), -np.inf, np.float32), np.full((k, 3), 1000, np.int32)]
    order = np.argsort(-x, 0, kind="stable")[:k].astype(np.int32)
    expected = [np.take_along_axis(x, order, 0), order + offset]
    assert_same(run("topk dimension(0)", ins, outs, comparing("ogt")), expected)


@pytest.mark.parametrize(("head", "scale"), [("attention", 0.5), ("attention <scale = 2.0>", 2)])
@pytest.mark.parametrize("is_boolean", [False, True])
def test_attention(head, scale, is_boolean):
    query, key, value = numbers(1, 3, 4), numbers(1, 5, 4), numbers(1, 5, 2)
    sees = np.tri(3, 5, -1, bool)[None]
    mask = sees if is_boolean else np.where(sees, 0, -np.inf).astype(np.float32)
    (result,) = run(head, [query, key, value, mask], [numbers(1, 3, 2)])
    powers = np.exp(scale * key[0, :2] @ query[0, 2])
    expected = [[0, 0], value[0, 0], powers @ value[0, :2] / powers.sum()]
    np.testing.assert_allclose(result[0], expected, rtol=1e-6, atol=1e-6)


def test_scatter_into_an_empty_tensor_sets_only_what_it_updates():
    text = """func.func @main(%u: tensor<1xf32>, %i: tensor<1x1xi32>, %at: index) -> f32 {
      %e = tensor.empty() : tensor<2xf32>
      %r = tm_tensor.scatter <dimension_map = [0]> unique_indices(true)
          ins(%u, %i : tensor<1xf32>, tensor<1x1xi32>) outs(%e : tensor<2xf32>) {
      ^bb0(%new: f32, %old: f32):
        tm_tensor.yield %new : f32
      } -> tensor<2xf32>
      %x = tensor.extract %r[%at] : tensor<2xf32>
      return %x : f32
    }"""
    module, args = pyir_opt.parse(text), (np.float32([7]), np.int32([[1]]))
    assert pyir_opt.interpret(module, *args, np.int64(1))[0] == 7
    with pytest.raises(pyir_opt.IRError, match="never set"):
        pyir_opt.interpret(module, *args, np.int64(0))
