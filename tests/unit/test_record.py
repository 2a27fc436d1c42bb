"""The record of each rewrite says what became of what, and leaves nothing out."""

from pathlib import Path
from random import Random

import pytest
from random_programs import LEVELS, generate

import pyir_opt
from pyir_opt.rewrite import Instrumentation

EXAMPLES = Path(__file__).parents[2] / "examples"
EVERY_PASS = "inplace,cse,optimize,fuse-groups,lower,dce,optimize"

CHAIN = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %a = linalg.exp ins(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  %same = linalg.exp ins(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  %b = linalg.add ins(%a, %same : tensor<4xf32>, tensor<4xf32>) outs(%e : tensor<4xf32>)
    -> tensor<4xf32>
  return %b : tensor<4xf32>
}
"""


class Story(Instrumentation):
    """For each rewrite, the ops taken and made, and what stands for each of the input's values."""

    def __init__(self, module):
        self.values = {result.name: result for op in module.walk() for result in op.results}
        self.names = {op: op.name for op in module.walk()}
        self.told = []

    def after_rewrite(self, step, rewrite):
        self.values = {
            name: rewrite.stand_in(value) for name, value in self.values.items() if value
        }
        taken = sorted(self.names.get(op, op.name) for op in rewrite.taken)
        self.told.append((taken, [op.name for op in rewrite.made]))


def story_of(pipeline):
    module = pyir_opt.parse(CHAIN)
    story = Story(module)
    pyir_opt.run_pipeline(module, pipeline, hooks=[story])
    return story


def test_a_merged_op_is_taken_and_the_other_stands_for_it():
    story = story_of("cse")
    assert story.told == [(["linalg.exp"], [])]
    assert story.values["%same"] is story.values["%a"]


def test_one_fused_op_stands_for_a_producer_and_its_consumer():
    story = story_of("cse,fuse")
    assert any("linalg.exp" in taken and made == ["linalg.generic"] for taken, made in story.told)
    assert story.values["%b"].op.name == "linalg.generic"
    assert story.values.get("%a") is None


class Auditor(Instrumentation):
    """Compares each record with the module before and after its rewrite."""

    def before_pass(self, step, module):
        self.module = module
        self.parents = {op: op.parent for op in module.walk()}

    def after_rewrite(self, step, rewrite):
        before = self.parents
        after = self.parents = {op: op.parent for op in self.module.walk()}
        for listed, here, there in ((rewrite.taken, before, after), (rewrite.made, after, before)):
            for op in here.keys() - there.keys():
                assert is_within(op, listed, here), f"{rewrite.name} does not list {op}"


def is_within(op, listed, parents):
    return op is not None and (op in listed or is_within(parents[op], listed, parents))


@pytest.mark.parametrize("name", ["mlp.mlir", "attention.ir", "classifier.json"])
def test_no_op_of_an_example_comes_or_goes_unrecorded(name):
    module = pyir_opt.parse((EXAMPLES / name).read_text())
    pyir_opt.run_pipeline(module, EVERY_PASS, hooks=[Auditor()])


@pytest.mark.parametrize("level", LEVELS)
def test_no_op_of_a_random_program_comes_or_goes_unrecorded(level):
    for seed in range(10):
        module = pyir_opt.parse(generate(Random(seed), level).text)
        pyir_opt.run_pipeline(module, EVERY_PASS, hooks=[Auditor()])


class Repairs(Instrumentation):
    def __init__(self):
        self.absorbed, self.repairs = [], []

    def after_rewrite(self, step, rewrite):
        self.absorbed += [(a.result.name, b.result.name) for a, b in rewrite.absorbed.items()]

    def after_repair(self, step, rewrite):
        self.repairs.append((rewrite.name, [op.name for op in rewrite.made]))


def test_a_merge_and_the_repair_after_it_are_recorded():
    module = pyir_opt.parse("""
    func.func @f(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
      %a = nn.exp %x : tensor<4xf32>
      %r = nn.relu_ %a : tensor<4xf32>
      %b = nn.exp %x : tensor<4xf32>
      return %r, %b : tensor<4xf32>, tensor<4xf32>
    }""")
    hook = Repairs()
    pyir_opt.run_pipeline(module, "cse", hooks=[hook])
    assert hook.absorbed == [("%b", "%a")]
    assert hook.repairs == [("undo-in-place", ["nn.relu"])]


@pytest.mark.parametrize("read", ["%a", "%x"], ids=["fused", "unread"])
def test_a_destination_does_not_stand_for_a_result_that_is_gone(read):
    module = pyir_opt.parse(f"""!t = tensor<4xf32>
    func.func @f(%x: !t, %out: !t) -> !t {{
      %a = linalg.exp ins(%x : !t) outs(%out : !t) -> !t
      %b = linalg.tanh ins({read} : !t) outs(%a : !t) -> !t
      return %b : !t
    }}""")
    story = Story(module)
    pyir_opt.run_pipeline(module, "fuse", hooks=[story])
    assert story.values.get("%a") is None
