"""`pack-weights` on random contractions. Their sums keep every bit if they start at one number."""

from random import Random

import numpy as np
import pytest

import pyir_opt


def product(loops, sizes, weight, dynamic="", start=0.0):
    """A function of `%x`. `loops` has the letters of the input, the weight and the result."""
    every = ", ".join(sizes)
    maps = ", ".join(f"affine_map<({every}) -> ({', '.join(letters)})>" for letters in loops)

    def tensor(letters, element="f32", dynamic=""):
        extents = ("?" if letter in dynamic else sizes[letter] for letter in letters)
        return f"tensor<{''.join(f'{extent}x' for extent in extents)}{element}>"

    x, y = tensor(loops[0], dynamic=dynamic), tensor(loops[2])
    w = tensor(loops[1], f"f{8 * weight.itemsize}")
    return f"""func.func @main(%x: {x}) -> {y} {{
      %w = arith.constant dense<"0x{weight.tobytes().hex()}"> : {w}
      %start = arith.constant dense<{start}> : {y}
      %y = linalg.contract indexing_maps = [{maps}] ins(%x, %w : {x}, {w}) outs(%start : {y}) -> {y}
      return %y : {y}
    }}"""


def packed_text(text, x, width):
    module = pyir_opt.parse(text)
    (expected,) = pyir_opt.interpret(module, x)
    pyir_opt.run_pipeline(module, f"pack-weights{{width={width} min-kib=0}}")
    (actual,) = pyir_opt.interpret(module, x)
    assert (actual.shape, actual.tobytes()) == (expected.shape, expected.tobytes())
    return pyir_opt.to_text(module)


@pytest.mark.parametrize("seed", range(40))
def test_any_order_of_axes(seed):
    random, numbers = Random(seed), np.random.default_rng(seed)
    rows, columns, terms = (letters[: random.randint(1, 2)] for letters in ("ab", "mn", "kl"))
    every = rows + columns + terms
    sizes = {letter: random.randint(3, 5) for letter in random.sample(every, len(every))}
    input, weight = (random.sample(own + terms, len(own + terms)) for own in (rows, columns))
    x = numbers.normal(size=[sizes[letter] for letter in input]).astype("f4")
    w = numbers.normal(size=[sizes[letter] for letter in weight]).astype(
        random.choice(["f2", "f4"])
    )
    text = product([input, weight, rows + columns], sizes, w, random.sample(input, seed % 3), 0.5)
    assert "linalg.unpack" in packed_text(text, x, width=2)


@pytest.mark.parametrize(("terms", "stride"), [(1024, 1040), (1000, 1000)])
def test_rows_that_would_evict_each_other_are_padded(terms, stride):
    """The first row sums to -0.0, which a padding of +0.0 would turn into +0.0."""
    numbers = np.random.default_rng(0)
    x, w = numbers.random((8, terms), "f4"), numbers.random((terms, 20), "f4")
    x[0] = -0.0
    text = product(["mk", "kn", "mn"], {"m": 8, "n": 20, "k": terms}, w, start=-0.0)
    assert f"tensor<8x{stride}xf32>, tensor<2x{stride}x16xf32>" in packed_text(text, x, width=16)


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 16])
def test_dynamic_rows_are_filled_up_to_blocks(rows):
    numbers = np.random.default_rng(0)
    x, w = numbers.random((rows, 1024), "f4"), numbers.random((1024, 20), "f4")
    text = f"""func.func @main(%x: tensor<?x1024xf32>) -> tensor<?x20xf32> {{
      %w = arith.constant dense<"0x{w.tobytes().hex()}"> : tensor<1024x20xf32>
      %y = nn.matmul %x, %w : tensor<?x20xf32>
      return %y : tensor<?x20xf32>
    }}"""
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, "lower")
    assert "tensor<?x8x1040xf32>" in packed_text(pyir_opt.to_text(module), x, width=16)


def test_a_few_rows_get_narrower_panels():
    numbers = np.random.default_rng(0)
    x, w = numbers.random((1, 3), "f4"), numbers.random((3, 20), "f4")
    text = product(["mk", "kn", "mn"], {"m": 1, "n": 20, "k": 3}, w)
    assert "tensor<3x3x8xf32>" in packed_text(text, x, width=16)


def test_a_weight_whose_type_has_no_zero_is_not_padded():
    ones_and_twos = np.random.default_rng(0).integers(127, 129, (1024, 3), "u1")
    text = product(["mk", "kn", "mn"], {"m": 8, "n": 3, "k": 1024}, ones_and_twos)
    x = np.ones((8, 1024), "f4")
    assert "tensor<2x1024x2xf8E8M0FNU>" in packed_text(text.replace("xf8>", "xf8E8M0FNU>"), x, 2)
