"""Whether an op writes to a writable argument, asked of many ops in turn."""

from itertools import permutations

import pyir_opt
from pyir_opt.ir import purity as effects

BRANCH = """
!t = tensor<4xf32>
func.func @main(%w: !t {bufferization.writable = true}, %x: !t, %c: i1) -> !t {
  %new = nn.exp %x : !t
  %temporary = nn.relu_ %new : !t
  %update = nn.relu_ %w : !t
  %either = scf.if %c -> !t {
    scf.yield %temporary : !t
  } else {
    scf.yield %update : !t
  }
  %maybe = nn.relu_ %either : !t
  return %maybe : !t
}
"""


def twins_of(text):
    return [op for op in pyir_opt.parse(text).walk() if op.name == "nn.relu_"]


def test_what_is_known_from_one_op_misleads_no_other():
    expected = dict(zip(twins_of(BRANCH), [False, True, True], strict=True))
    for order in permutations(expected):
        known = {}
        assert {op: effects.writes_argument(op, known) for op in order} == expected


def test_a_dead_chain_is_followed_once(monkeypatch):
    steps = "".join(f"%v{i + 1} = nn.relu_ %v{i} : tensor<4xf32>\n" for i in range(100))
    module = pyir_opt.parse(
        "func.func @main(%w: tensor<4xf32> {bufferization.writable = true}) {\n"
        f"%v0 = nn.exp %w : tensor<4xf32>\n{steps}return }}"
    )
    asked, sources_of = [], effects.sources_of
    monkeypatch.setattr(effects, "sources_of", lambda one: asked.append(one) or sources_of(one))
    pyir_opt.run_pipeline(module, "dce")
    assert "nn." not in pyir_opt.to_text(module)
    assert len(asked) < 500
