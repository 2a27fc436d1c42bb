"""The call graph, the data-flow solver, and the passes on calls: at size, and on a plugin's ops."""

import sys
from pathlib import Path

import pytest
from commands import run

import pyir_opt
from pyir_opt import CallGraph, ForwardAnalysis, Key, Operands, Results, dialects, effects, keys
from pyir_opt.dialects import func
from pyir_opt.ir.symbols import symbol_name
from pyir_opt.runtime.equivalence import Reference


def function(name, body, visibility="private"):
    return f"func.func {visibility} @{name}(%x: i32) -> i32 {{\n{body}\nreturn %r : i32\n}}\n"


def call(result, callee, argument="%x"):
    return f"{result} = func.call @{callee}({argument}) : (i32) -> i32\n"


def chain(count, link):
    """`@main` calls `@f0`. `link` gives each function's body from the name of the next."""
    links = "".join(function(f"f{i}", link(f"f{i + 1}")) for i in range(count))
    last = function(f"f{count}", "%r = arith.muli %x, %x : i32")
    return pyir_opt.parse(links + last + function("main", call("%r", "f0"), "public"))


def names(functions):
    return [symbol_name(one) for one in functions]


def test_callees_come_first_and_each_cycle_has_a_head():
    text = (
        function("main", call("%r", "a"), "public")
        + function("a", call("%r", "b"))
        + function("b", call("%y", "a") + call("%r", "leaf"))
        + function("leaf", "%r = arith.muli %x, %x : i32")
    )
    graph = CallGraph(pyir_opt.parse(text))
    assert names(graph.callees_first) == ["leaf", "b", "a", "main"]
    assert names(graph.cycle_heads) == ["a"]
    assert names(filter(graph.knows_all_callers, graph.functions)) == ["a", "b", "leaf"]


def test_a_deep_chain_is_inlined_whole_with_a_short_call_stack():
    module = chain(1200, lambda callee: call("%y", callee) + "%r = arith.xori %y, %x : i32")
    pyir_opt.run_pipeline(module, "inline{default-pipeline=}")
    assert names(module.children) == ["main"]
    assert pyir_opt.interpret(module, 7) == [49]
    assert max(op.origin.location().depth for op in module.walk()) < 20


def test_calls_that_double_at_each_level_stop_being_inlined():
    module = chain(60, lambda callee: call("%y", callee) + call("%r", callee, "%y"))
    pyir_opt.run_pipeline(module, "inline")
    assert len(module.walk()) < 2000
    assert "f60" not in names(module.children)


def test_inlined_regions_nest_only_so_deep():
    def link(callee):
        body = call("%y", callee, "%s") + "affine.yield %y : i32"
        return f"%r = affine.for %i = 0 to 2 iter_args(%s = %x) -> i32 {{ {body} }}"

    module = chain(100, link)
    pyir_opt.run_pipeline(module, "inline{default-pipeline=}")
    assert names(module.children) == ["f64", "main"]


def test_a_function_that_passes_itself_is_followed_only_so_far():
    text = """
    func.func private @apply(%f: (i32) -> i32, %x: i32) -> i32 {
      %r = call_indirect %f(%x) : (i32) -> i32
      return %r : i32
    }"""
    body = (
        "%f = constant @again : (i32) -> i32\n%r = call @apply(%f, %x) : ((i32) -> i32, i32) -> i32"
    )
    module = pyir_opt.parse(text + function("again", body) + function("main", body, "public"))
    pyir_opt.run_pipeline(module, "inline")
    assert len(module.walk()) < 20


def test_the_passes_work_on_a_plugins_functions_and_calls(monkeypatch):
    monkeypatch.setattr(dialects, "_loaded", dict(dialects._loaded))
    toy = pyir_opt.define_dialect("toy")
    func.declare_return(toy, "done", func.declare_function(toy, "proc", ""))
    arguments, target = Operands("arguments"), Key("target", keys.SYMBOL)
    declared = {"attrs": [target], "effects": [effects.Calls(arguments, target)]}
    toy.declare("run", "", operands=[arguments], results=[Results("results")], **declared)
    text = """
    toy.proc private @double(%x: i32) -> i32 {
      %y = arith.addi %x, %x : i32
      toy.done %y : i32
    }
    toy.proc @main() -> i32 {
      %k = arith.constant 21 : i32
      %r = "toy.run"(%k) {target = @double} : (i32) -> i32
      toy.done %r : i32
    }"""
    for pipeline, left in (("sccp,symbol-dce", ["double", "main"]), ("inline", ["main"])):
        module = pyir_opt.parse(text)
        pyir_opt.run_pipeline(module, pipeline)
        assert names(module.children) == left
        returned = module.children[-1].body.terminator.operands[0]
        assert pyir_opt.number_of(returned) == 42


class Sources(ForwardAnalysis):
    """The names of the unknown values that each value depends on."""

    def unknown(self, value):
        return frozenset([value.name])

    def join(self, a, b):
        return a | b

    def transfer(self, op, fact_of):
        return [frozenset().union(*map(fact_of, op.operands))] * len(op.results)


def test_a_second_analysis_follows_loops_and_calls_and_skips_what_never_runs():
    text = """
    func.func private @first(%p: i32, %q: i32) -> i32 { return %p : i32 }
    func.func private @never(%z: i32) -> i32 { return %z : i32 }
    func.func @main(%a: i32, %b: i32, %c: i32) -> i32 {
      %r:2 = affine.for %i = 0 to 9 iter_args(%s = %a, %t = %b) -> (i32, i32) {
        %u = func.call @first(%t, %c) : (i32, i32) -> i32
        affine.yield %u, %t : i32, i32
      }
      return %r#0 : i32
    }"""
    module = pyir_opt.parse(text)
    first, never, main = module.children
    facts, reached = Sources().solve(module)
    assert [facts[result] for result in main.body.first.results] == [{"%a", "%b"}, {"%b"}]
    assert first.body in reached
    assert never.body not in reached
    assert never.body.args[0] not in facts


@pytest.mark.parametrize(("constant", "is_right"), [(3, True), (4, False)])
def test_a_specialized_function_is_checked_through_its_callers(constant, is_right):
    main = function("main", "%k = arith.constant 3 : i32\n" + call("%r", "f", "%k"), "public")
    before = function("f", "%r = arith.addi %x, %x : i32")
    after = function("f", f"%r = arith.constant {2 * constant} : i32")
    difference = Reference(pyir_opt.parse(before + main)).difference(pyir_opt.parse(after + main))
    assert (difference is None) == is_right


def test_optimize_erases_only_the_functions_that_it_has_inlined():
    square = "%r = arith.muli %x, %x : i32"
    text = (
        function("uncalled", call("%r", "its_helper"))
        + function("its_helper", square)
        + function("inlined", square)
        + function("stays", square).replace("{", "attributes {no_inline} {")
        + function(
            "main",
            "%k = arith.constant 3 : i32\n"
            + call("%y", "stays", "%k")
            + call("%r", "inlined", "%y"),
            "public",
        )
        + 'memref.global "private" @unused : memref<i32> = dense<1>'
    )
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, "optimize")
    assert names(module.children) == ["uncalled", "its_helper", "stays", "main"]
    for name in ("uncalled", "its_helper", "stays"):
        assert pyir_opt.interpret(module, 5, entry=name) == [25]


def test_optimize_loads_no_analysis_of_calls_or_loops_for_a_model():
    script = (
        "import sys, pyir_opt\n"
        "pyir_opt.run_pipeline(pyir_opt.parse(open(sys.argv[1]).read()), 'optimize')\n"
        "print(*sys.modules)"
    )
    model = Path(__file__).parents[2] / "examples/mlp.mlir"
    loaded = run(sys.executable, "-c", script, str(model)).stdout.split()
    assert "pyir_opt.passes.inline" in loaded
    lazy = ("analysis.calls", "analysis.symbols", "analysis.dataflow", "transforms.invariants")
    assert not [name for name in loaded if name.endswith(lazy)]
