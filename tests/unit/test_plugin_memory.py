"""A plugin's ops on memory: the effects that they declare, and how they run."""

import numpy as np
import pytest
from test_places import NEW, overlapping, parse

import pyir_opt
from pyir_opt import (
    Key,
    Operand,
    Operands,
    Result,
    define_dialect,
    define_op,
    dialects,
    effects,
    flow,
    interfaces,
    keys,
    traits,
)
from pyir_opt.buffers.accesses import may_overwrite

A, B = Operand("a"), Operand("b")
FIRST, SECOND = Result("first"), Result("second")


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(dialects, "_loaded", dict(dialects._loaded))
    return define_dialect("toy", partial=True)


@pytest.mark.parametrize("second", [effects.Writes(B), effects.Frees(B), effects.Writes()])
def test_every_declared_write_counts(toy, second):
    toy.declare("both", "", operands=[A, B], effects=[effects.Writes(A), second])
    _, values = parse(f'{NEW} "toy.both"(%p, %q) : (!m, !m) -> ()')
    (op,) = values["p"].users
    assert may_overwrite(op, values["p"])
    assert may_overwrite(op, values["q"])


def test_a_result_that_is_not_allocated_may_view_an_operand(toy):
    declared = [effects.Reads(A), effects.Allocates(FIRST)]
    toy.declare("split", "", operands=[A], results=[FIRST, SECOND], effects=declared)
    body = f'{NEW} %new, %old = "toy.split"(%p) : (!m) -> (!m, !m)'
    assert overlapping(body, "p q new old") == {"p-old"}


def test_effects_on_a_pointer_are_effects_on_memory(toy):
    toy.declare("get", "", operands=[A], results=[FIRST], effects=[effects.Reads(A)])
    toy.declare("put", "", operands=[A, B], effects=[effects.Writes(A)])
    text = """func.func @main(%p: !toy.ptr, %x: f32) -> (f32, f32) {
        %old = "toy.get"(%p) : (!toy.ptr) -> f32
        "toy.put"(%p, %x) : (!toy.ptr, f32) -> ()
        %new = "toy.get"(%p) : (!toy.ptr) -> f32
        return %old, %new : f32, f32
    }"""
    module = pyir_opt.parse(text, allow_unregistered=True)
    before = pyir_opt.to_text(module)
    pyir_opt.run_pipeline(module, "optimize")
    assert pyir_opt.to_text(module) == before


def test_define_op_gives_its_meaning_arrays_for_memrefs(toy):
    @define_op("toy.reverse")
    def reverse(op, x):
        return x[::-1] * 1

    @define_op("toy.copy_two", operands=2, results=0)
    def copy_two(op, source, target):
        target[:2] = source[:2]
        return []

    text = """!m = memref<3xf32>
    func.func @main(%m: !m, %i: index) -> f32 {
        %reversed = "toy.reverse"(%m) : (!m) -> !m
        %new = memref.alloc() : !m
        "toy.copy_two"(%reversed, %new) : (!m, !m) -> ()
        %x = memref.load %new[%i] : !m
        return %x : f32
    }"""
    module, given = pyir_opt.parse(text), np.array([1, 2, 3], np.float32)
    assert [pyir_opt.interpret(module, given, i)[0] for i in (0, 1)] == [3, 2]
    with pytest.raises(pyir_opt.IRError, match="never set"):
        pyir_opt.interpret(module, given, 2)


def test_the_passes_on_memory_know_a_plugins_reads_writes_and_loops(toy):
    toy.declare("get", "", operands=[A], results=[FIRST], effects=[effects.Reads(A)])
    toy.declare("put", "", operands=[A, B], effects=[effects.Writes(A)])
    toy.declare("end", "", traits.TERMINATOR, effects=effects.PURE)

    def at_least_once(op):
        end = op.body.terminator
        return [flow.Edge(op, op.body), flow.Edge(end, op.body), flow.Edge(end, op)]

    repeats = {"operands": [A], "regions": ["body"], "flow": at_least_once}
    toy.declare("count_down", "", traits.REPEATS, effects=[effects.Writes(A)], **repeats)
    text = """!m = memref<i32>
    func.func @main(%out: !m, %x: i32) {
        %fixed = memref.alloc() : !m
        %count = memref.alloc() : !m
        %unread = memref.alloc() : !m
        "toy.put"(%fixed, %x) : (!m, i32) -> ()
        "toy.count_down"(%count) ({
            %once = "toy.get"(%fixed) : (!m) -> i32
            %left = "toy.get"(%count) : (!m) -> i32
            "toy.put"(%unread, %left) : (!m, i32) -> ()
            %again = "toy.get"(%count) : (!m) -> i32
            %sum = arith.addi %once, %again : i32
            "toy.put"(%out, %sum) : (!m, i32) -> ()
            "toy.end"() : () -> ()
        }) : (!m) -> ()
        return
    }"""
    module = pyir_opt.parse(text, allow_unregistered=True)
    pyir_opt.run_pipeline(module, "cse,loop-invariant-code-motion,affine-scalrep")
    outside = module.body.first.body.ops
    assert [x.name for op in outside for x in op.results] == ["%fixed", "%count", "%once"]
    assert [op.label for op in outside[-2].body.ops] == ["%left", "%sum", "a toy.put", "a toy.end"]


def test_a_plugins_load_is_forwarded_and_its_counted_loop_is_sure_to_run(toy):
    indices, trips = Operands("indices"), Key("trips", keys.INT64)
    get = toy.declare("get", "", operands=[A, indices], results=[FIRST], effects=[effects.Reads(A)])
    put = toy.declare("put", "", operands=[B, A, indices], effects=[effects.Writes(A)])
    toy.declare("end", "", traits.TERMINATOR, effects=effects.PURE)

    def any_number_of_times(op):
        sources, targets = (op, op.body.terminator), (op, op.body)
        return [flow.Edge(source, target) for source in sources for target in targets]

    declared = {"attrs": [trips], "regions": ["body"], "flow": any_number_of_times}
    repeat = toy.declare("repeat", "", traits.REPEATS, effects=effects.PURE, **declared)
    interfaces.PLAIN_ACCESS.on(get, put)(lambda op: True)
    interfaces.CONSTANT_BOUNDS.on(repeat)(lambda op: [(0, op[trips], 1)])
    text = """!m = memref<4xi32>
    func.func @main(%m: !m, %i: index, %x: i32, %d: i32) {
        "toy.repeat"() ({
            "toy.put"(%x, %m, %i) : (i32, !m, index) -> ()
            %same = "toy.get"(%m, %i) : (!m, index) -> i32
            %ratio = arith.divui %same, %d : i32
            "toy.put"(%ratio, %m, %i) : (i32, !m, index) -> ()
            "toy.end"() : () -> ()
        }) {trips = TRIPS} : () -> ()
        return
    }"""
    for count, first in (("3", "arith.divui"), ("0", "toy.repeat")):
        module = pyir_opt.parse(text.replace("TRIPS", count), allow_unregistered=True)
        pyir_opt.run_pipeline(module, "affine-scalrep,loop-invariant-code-motion")
        names = [op.name for op in module.walk()]
        assert module.body.first.body.first.name == first
        assert (names.count("toy.get"), names.count("toy.put")) == (0, 1)
