"""The alias graph: its answers, and that the Rewriter keeps them true."""

from itertools import permutations
from random import Random

import pytest
from random_programs import LEVELS, checks, generate
from random_programs.refusals import run_past_refusals

import pyir_opt
from pyir_opt.buffers.accesses import has_buffer
from pyir_opt.buffers.aliases import WRITABLE, Aliases
from pyir_opt.rewrite import Rewriter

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

LOOPS = """
!t = tensor<4xf32>
func.func @main(%w: !t {bufferization.writable = true}, %x: !t, %n: index, %c: i1) {
  %swapped:2 = scf.for %i = %n to %n step %n iter_args(%a = %w, %b = %x) -> (!t, !t) {
    scf.yield %b, %a : !t, !t
  }
  %second, %first = scf.while (%p = %w, %q = %x) : (!t, !t) -> (!t, !t) {
    scf.condition(%c) %q, %p : !t, !t
  } do {
  ^bb0(%r: !t, %s: !t):
    scf.yield %s, %r : !t, !t
  }
  cf.br ^next(%x, %w : !t, !t)
^next(%read_only: !t, %writable: !t):
  return
}
"""


def values_of(root):
    ops = root.walk()
    args = [arg for op in ops for block in op.blocks for arg in block.args]
    return list(filter(has_buffer, args + [result for op in ops for result in op.results]))


def test_what_is_known_from_one_op_misleads_no_other():
    variants = [op for op in pyir_opt.parse(BRANCH).walk() if op.name == "nn.relu_"]
    expected = dict(zip(variants, [False, True, True], strict=True))
    for order in permutations(variants):
        aliases = Aliases()
        assert {op: aliases.updates_argument(op) for op in order} == expected


def test_buffers_follow_the_flow_and_not_the_positions():
    named, aliases = {value.name: value for value in values_of(pyir_opt.parse(LOOPS))}, Aliases()
    assert aliases.root(named["%first"]) is named["%w"]
    assert aliases.root(named["%second"]) is named["%x"]
    assert aliases.root(named["%swapped#1"]) is named["%swapped#1"]
    writable = {name for name, value in named.items() if aliases.origins(value) & WRITABLE}
    assert writable == {
        *["%w", "%a", "%b", "%swapped#0", "%swapped#1", "%p", "%s", "%first", "%writable"]
    }


def test_a_dead_chain_is_followed_once(monkeypatch):
    steps = "".join(f"%v{i + 1} = nn.relu_ %v{i} : tensor<4xf32>\n" for i in range(100))
    module = pyir_opt.parse(
        "func.func @main(%w: tensor<4xf32> {bufferization.writable = true}) {\n"
        f"%v0 = nn.exp %w : tensor<4xf32>\n{steps}return }}"
    )
    asked, find = [], Aliases._find_sources
    monkeypatch.setattr(Aliases, "_find_sources", lambda *args: asked.append(1) or find(*args))
    pyir_opt.run_pipeline(module, "dce")
    assert "nn." not in pyir_opt.to_text(module)
    assert len(asked) < 500


def answers(aliases, value):
    roots = aliases.root(value), aliases.view_root(value), aliases.shape_root(value)
    return *roots, aliases.origins(value), aliases.is_slice(value), list(aliases.writes(value))


@pytest.mark.parametrize("level", LEVELS)
def test_cached_answers_are_true_after_every_rewrite(level, monkeypatch):
    commit = Rewriter.commit

    def checking_commit(rw, name, *args):
        commit(rw, name, *args)
        fresh = Aliases()
        for value in values_of(module):
            assert answers(rw.aliases, value) == answers(fresh, value), f"{value} after {name}"

    monkeypatch.setattr(Rewriter, "commit", checking_commit)
    for seed in range(12):
        module = pyir_opt.parse(generate(Random(seed), level).text)
        run_past_refusals(module, f"{checks.random_pipeline(Random(seed))},optimize,lower", [])
