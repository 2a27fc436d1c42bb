"""The Rewriter, the worklist, pass options, pipelines and hooks."""

from typing import Annotated, Literal

import pytest

import pyir_opt
from pyir_opt.dialects import arith
from pyir_opt.ir import IRError, Operation
from pyir_opt.rewrite import (
    Instrumentation,
    Miss,
    NamedPipeline,
    PassCrash,
    PassRegistry,
    Rewriter,
    Step,
    StopRewriting,
    define_pass,
    parse_pipeline,
    rule,
    run_steps,
    spell_pipeline,
)

NEGATIONS = """
func.func @f(%x: f32) -> f32 {
  %a = arith.negf %x : f32
  %b = arith.negf %a : f32
  %c = arith.negf %b : f32
  %d = arith.negf %c : f32
  %e = arith.negf %d : f32
  return %e : f32
}
"""


@rule(arith.negf)
def cancel_negations(op, rw):
    """-(-x) -> x"""
    inner = op.operands[0].made_by(arith.negf)
    return inner.operands[0] if inner else Miss("nothing to cancel")


@rule(arith.negf)
def rebuild(op, rw):
    return rw.build(arith.negf, op.operands[0])


@define_pass(on="func.func", changes_rounding=lambda func, *, fast, **others: fast)
def simplify(
    func: Operation,
    rw: Rewriter,
    *,
    fast: Annotated[bool, "Round differently."] = False,
    max_depth: int = 1,
    mode: Literal["sound", "endless", "broken"] = "sound",
    label: str = "",
):
    """Cancel negations."""
    if mode == "broken":
        rw.erase(func.body.first)
    else:
        rw.apply(func, [cancel_negations if mode == "sound" else rebuild])


REGISTRY = PassRegistry("", [], {"twice": NamedPipeline("", "simplify,simplify{fast}")})
REGISTRY.add(simplify)


class Recorder(Instrumentation):
    def __init__(self, limit=None):
        self.events, self.limit = [], limit

    def after_rewrite(self, step, rewrite):
        self.events.append(rewrite.name)
        if len(self.events) == self.limit:
            raise StopRewriting

    def after_pass(self, step, module, changed):
        self.events.append(changed)

    def after_failure(self, step, module):
        self.events.append("failed")

    def wants_remarks(self, step):
        return self.limit is None

    def on_remark(self, step, remark):
        self.events.append(f"{remark.op.origin.location().line}: {remark.message}")


def run(pipeline, *hooks):
    module = pyir_opt.parse(NEGATIONS)
    run_steps(module, parse_pipeline(pipeline, REGISTRY), hooks)
    return [repr(op.result) for op in module.walk() if op.results]


def test_rules_run_to_a_fixed_point_and_leave_nothing_unused():
    recorder = Recorder()
    assert run("twice", recorder) == ["%e"]
    fired = ["4: -(-x) -> x", "cancel-negations", "6: -(-x) -> x", "cancel-negations"]
    assert recorder.events == [*fired, "7: nothing to cancel", True, "7: nothing to cancel", False]


def test_a_hook_stops_the_pipeline_between_rewrites():
    recorder = Recorder(limit=1)
    assert run("twice", recorder) == ["%c", "%d", "%e"]
    assert recorder.events == ["cancel-negations", True]


@pytest.mark.parametrize(
    ("mode", "message"), [("endless", "never settle.*rebuild"), ("broken", "left invalid IR")]
)
def test_a_faulty_pass_is_named(mode, message):
    recorder = Recorder(limit=-1)
    with pytest.raises(PassCrash, match=f"'simplify'.*{message}"):
        run(f"simplify{{mode={mode}}}", recorder)
    assert recorder.events[-1] == "failed"


def test_an_unedited_terminator_is_checked_if_an_op_comes_after_it():
    @define_pass(on="func.func")
    def return_twice(func, rw):
        rw.at_end(func.body).insert(func.body.terminator.clone())

    with pytest.raises(PassCrash, match="must be the last operation"):
        run_steps(pyir_opt.parse(NEGATIONS), [Step(return_twice, {})])


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("", ""),
        ("builtin.module()", ""),
        (" simplify , twice ", "simplify,simplify,simplify{fast=true}"),
        ("any(any(simplify))", "any(simplify)"),
        ("func.func(twice)", "func.func(simplify),func.func(simplify{fast=true})"),
        (
            "builtin.module(builtin.module(simplify{ max-depth=3 label='a b' }),simplify)",
            "builtin.module(simplify{max-depth=3 label={a b}}),simplify",
        ),
    ],
)
def test_pipelines_flatten_and_print_back(text, steps):
    spelled = spell_pipeline(parse_pipeline(text, REGISTRY))
    assert spelled == f"builtin.module({steps})"
    assert spell_pipeline(parse_pipeline(spelled, REGISTRY)) == spelled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("twice,simplfy", "1:7: .*did you mean 'simplify'"),
        ("simplify{fsat}", "did you mean 'fast'"),
        ("simplify{zzz}", "it has fast, max-depth"),
        ("simplify{max-depth=x}", "takes an integer, not 'x'"),
        ("simplify{mode=x}", "one of sound, endless, broken"),
        ("simplify(fast)", "is a pass"),
        ("twice{fast}", "has no options"),
        ("fucn.func(simplify)", "did you mean 'func.func'"),
        ("func.fnuc(simplify)", "did you mean 'func.func'"),
        ("func.func(simplify", r"expected '\)'"),
        ("simplify)", "closes nothing"),
        ("simplify twice", "expected ','"),
        ("simplify,,twice", "expected the name of a pass"),
    ],
)
def test_a_faulty_pipeline_is_explained(text, message):
    with pytest.raises(IRError, match=message):
        parse_pipeline(text, REGISTRY)


def test_an_option_may_decide_whether_rounding_changes():
    module, steps = pyir_opt.parse("func.func @f() { return }"), parse_pipeline("twice", REGISTRY)
    assert [bool(step.rounding_targets(module)) for step in steps] == [False, True]


@pytest.mark.parametrize(
    ("pipeline", "names"),
    [
        ("simplify", ["outer", "inner"]),
        ("func.func(simplify)", ["outer"]),
        ("any(builtin.module(simplify))", ["inner"]),
    ],
)
def test_anchors_pick_the_functions(pipeline, names):
    module = pyir_opt.parse("func.func private @outer() module { func.func private @inner() }")
    (step,) = parse_pipeline(pipeline, REGISTRY)
    assert [op.attrs.by_name["sym_name"].value for op in step.targets(module)] == names
