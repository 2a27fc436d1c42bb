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
    x, w = numbers.random((2, terms), "f4"), numbers.random((terms, 20), "f4")
    x[0] = -0.0
    text = product(["mk", "kn", "mn"], {"m": 2, "n": 20, "k": terms}, w, start=-0.0)
    assert f"tensor<2x{stride}xf32>, tensor<2x{stride}x16xf32>" in packed_text(text, x, width=16)
