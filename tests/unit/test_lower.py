"""What the lit tests of `lower` cannot say: that no op is missing, and how random numbers fall."""

import re
from pathlib import Path

import numpy as np
import pytest

import pyir_opt
from pyir_opt.dialects import nn
from pyir_opt.ir import traits
from pyir_opt.passes.lower import LOWERINGS

LIT_TESTS = Path(__file__).parents[1] / "lit/passes/lower"
OPS = [defn for defn in nn.dialect.ops.values() if defn.plain.shapes]


def test_every_op_has_a_lowering():
    assert nn.relu in OPS
    assert [defn.name for defn in OPS if not LOWERINGS.get(defn.plain)] == []


def test_every_op_has_a_lit_test():
    text = "".join(path.read_text() for path in LIT_TESTS.glob("*.ir"))
    plain = {defn.name for defn in OPS if not defn.traits & traits.IN_PLACE}
    assert plain - set(re.findall(r"= (nn\.\w+)", text)) == set()


def draw(op, seed):
    """Runs a lowered random op on ones, with a `rand` that always gives the seed."""
    module = pyir_opt.parse(f"""
        func.func @rand() -> i32 {{
          %seed = arith.constant {seed} : i32
          return %seed : i32
        }}
        func.func @main(%x: tensor<?x100xf32>) -> tensor<?x100xf32> {{
          %r = {op} : tensor<?x100xf32>
          return %r : tensor<?x100xf32>
        }}""")
    pyir_opt.run_pipeline(module, "lower")
    return pyir_opt.interpret(module, np.ones((200, 100), np.float32))[0]


def test_uniform_is_spread_evenly_and_follows_its_seed():
    first, second = (draw("nn.uniform min = -1, max = 3, shape = [200, 100]", s) for s in (1, 2))
    counts, _ = np.histogram(first, bins=10, range=(-1, 3))
    assert counts.sum() == first.size
    assert counts == pytest.approx(first.size / 10, rel=0.1)
    for a, b in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.03


@pytest.mark.parametrize(("p", "values"), [(0, {1}), (0.75, {0, 4}), (1, {0})])
def test_dropout_zeroes_its_share_and_scales_the_rest(p, values):
    dropped = draw(f"nn.dropout %x, p = {p}", seed=5)
    assert set(dropped.ravel()) == values
    assert (dropped == 0).mean() == pytest.approx(p, abs=0.02)
