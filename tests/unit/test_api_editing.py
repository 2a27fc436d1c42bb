"""Edits and analyses through the public API alone."""

import sys

import numpy as np
import pytest
from commands import run

import pyir_opt
from pyir_opt import (
    ANY_EFFECT,
    NO_EFFECT,
    Block,
    CallGraph,
    Dominance,
    ForwardAnalysis,
    Region,
    Shapes,
    SymbolTables,
    SymbolUses,
    Value,
    array_of,
    build_array,
    build_constant,
    build_number,
    can_move,
    constant_of,
    define_pass,
    effect_of,
    find_op,
    locations,
    may_share,
    parse_attribute,
    run_folds,
    symbol_name,
    types,
)
from pyir_opt.passes import registry
from pyir_opt.rewrite import PassCrash

CHAIN = """func.func @main(%x: i32) -> i32 {
  %a = arith.addi %x, %x : i32
  %b = arith.muli %x, %x : i32
  %c = arith.subi %a, %b : i32
  return %c : i32
}"""


@pytest.fixture(autouse=True)
def own_passes(monkeypatch):
    monkeypatch.setattr(registry, "_passes", dict(registry._passes))


def edited(text, edit):
    """Runs `edit(rw, *ops)` as a pass, on the ops of `@main`."""

    @define_pass()
    def trial(module, rw):
        (main,) = [op for op in module.body.ops if symbol_name(op) == "main"]
        edit(rw, *main.body.ops)

    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, "trial")
    return module


def test_an_op_moves_and_gets_an_attribute():
    def edit(rw, a, b, c, end):
        assert can_move(rw.aliases, b, a)
        rw.before(a).move(b)
        rw.set_attr(a, "my.one", parse_attribute("1"))
        rw.set_attr(a, "my.two", parse_attribute("2"))
        rw.remove_attr(a, "my.one")

    b, a, c, _ = edited(CHAIN, edit).body.ops[0].body.ops
    assert b.name == "arith.muli"
    assert {"my.one", "my.two"} & set(a.attrs.by_name) == {"my.two"}
    assert "my.two" not in c.attrs.by_name


def test_a_loop_is_built_around_an_op():
    def edit(rw, a, b, c, end):
        bounds = [build_number(rw.before(c), n, types.INDEX) for n in (0, 3, 1)]
        body = Block([types.INDEX, types.I32])
        copy = rw.at_end(body).clone(c, {a.result: body.args[1]})
        rw.build(find_op("scf.yield"), copy.results)
        loop = rw.before(c).build(find_op("scf.for"), *bounds, [a.result], regions=[Region(body)])
        rw.replace(c, loop)

    assert pyir_opt.interpret(edited(CHAIN, edit), 3) == [6 - 3 * 9]


def test_a_block_is_split_and_another_put_between():
    def edit(rw, a, b, c, end):
        head, middle, branch = a.block, Block(), find_op("cf.br")
        tail = rw.split_block(c, [types.I32])
        rw.insert_blocks([middle], after=head)
        rw.at_end(head).build(branch, [], successors=[middle])
        rw.at_end(middle).build(branch, [b.result], successors=[tail])
        rw.set_operand(c, 0, tail.args[0])

    assert pyir_opt.interpret(edited(CHAIN, edit), 3) == [0]


CALL = (
    CHAIN.replace("@main", "private @f")
    + """
func.func @main(%x: i32) -> i32 {
  %y = call @f(%x) : (i32) -> i32
  return %y : i32
}"""
)


def test_a_call_is_inlined():
    def edit(rw, call, end):
        callee = SymbolTables().lookup(call[call.defn.keys["callee"]], call)
        (body,) = callee.regions[0].clone({}).blocks
        rw.replace(call, rw.before(call).inline_body(body, call.operands))
        rw.erase(callee)

    module = edited(CALL, edit)
    assert "@f" not in pyir_opt.to_text(module)
    assert pyir_opt.interpret(module, 3) == [-3]


def test_calls_and_uses_of_symbols():
    module = pyir_opt.parse(CALL)
    callee, main = module.body.ops
    assert CallGraph(module).callees_first == [callee, main]
    assert SymbolUses(module).users[callee] == main.body.ops[:1]


def test_a_function_is_copied_under_a_new_name():
    def edit(rw, call, end):
        callee = SymbolTables().lookup("f", call)
        copy = rw.after(callee).clone(callee)
        rw.set_attr(copy, *copy.defn.keys["sym_name"]("g"))
        rw.set_attr(call, *call.defn.keys["callee"]("g"))

    module = edited(CALL, edit)
    assert list(map(symbol_name, module.body.ops)) == ["f", "g", "main"]
    assert pyir_opt.interpret(module, 3) == [-3]


@pytest.mark.parametrize(
    ("constant", "type"),
    [
        ("dense<[[1.5, 2.0], [3.0, -0.0]]> : ", "tensor<2x2xbf16>"),
        ("dense<7> : ", "tensor<3xi8>"),
        ("dense<[-3, 2]> : ", "vector<2xi3>"),
        ("dense<[true, false]> : ", "tensor<2xi1>"),
        ("dense<> : ", "tensor<0xi32>"),
        ("-2 : ", "index"),
        ("0.1 : ", "f32"),
    ],
)
def test_a_constant_becomes_an_array_and_comes_back(constant, type):
    def edit(rw, old, end):
        array = array_of(old.result)
        assert not array.flags.writeable
        new = build_array(rw.before(old), array, old.result.type)
        assert new.op.attrs is old.attrs

    body = f"%k = arith.constant {constant}{type}\nreturn %k : {type}"
    edited(f"func.func @main() -> {type} {{ {body} }}", edit)


def test_effects_aliases_and_shapes():
    def edit(rw, new, view, store, exp, end):
        m, t = store.parent.body.args[:2]
        assert (effect_of(store), effect_of(exp)) == (ANY_EFFECT, NO_EFFECT)
        assert may_share(rw.aliases, m, view.result)
        assert not may_share(rw.aliases, m, new.result)
        assert Shapes(end.parent).same_extents(t, exp.result, at=end)
        assert array_of(t) is None

    text = """func.func @main(%m: memref<f32>, %t: tensor<?xf32>, %x: f32) {
      %new = memref.alloc() : memref<f32>
      %view = memref.cast %m : memref<f32> to memref<*xf32>
      memref.store %x, %m[] : memref<f32>
      %exp = math.exp %t : tensor<?xf32>
      return
    }"""
    edited(text, edit)


def test_dominance():
    module = pyir_opt.parse("""func.func @main(%p: i1) {
      %a = arith.xori %p, %p : i1
      cf.cond_br %p, ^left, ^join
    ^left:
      %b = scf.execute_region -> i1 {
        %inner = arith.xori %p, %p : i1
        scf.yield %inner : i1
      }
      cf.br ^join
    ^join:
      return
    }""")
    entry, left, join = module.body.ops[0].regions[0].blocks
    a, b, end, dominance = entry.ops[0], left.ops[0], join.terminator, Dominance()
    inner = b.body.ops[0]
    assert [dominance.dominates(one, join) for one in (entry, left, join)] == [True, False, True]
    assert dominance.is_available(a.result, inner) and dominance.is_available(a.result, end)
    for op, user in [(a, a), (b, inner), (b, end), (inner, left.terminator)]:
        assert not dominance.is_available(op.result, user)


def test_a_plugin_can_strip_locations():
    @define_pass()
    def strip(module, rw):
        for op in module.walk():
            args = [arg for region in op.regions for block in region.blocks for arg in block.args]
            for target in (op, *args):
                rw.set_location(target, locations.UNKNOWN_LOC)
        rw.commit("strip", module)

    texts = set()
    for pipeline in ("strip", "strip-debuginfo"):
        module = pyir_opt.parse(CHAIN.replace("%x: i32", '%x: i32 loc("input")'))
        pyir_opt.run_pipeline(module, pipeline)
        texts.add(pyir_opt.to_text(module, locations=True))
    (text,) = texts
    assert '"' not in text and "loc(unknown)" in text


def test_a_location_is_read_and_wrapped():
    def edit(rw, a, *others):
        rw.set_location(a, locations.NameLoc("sum", a.location))

    a = edited(CHAIN, edit).body.ops[0].body.ops[0]
    assert str(a.location) == 'loc("sum"("<string>":2:8))'


class Constants(ForwardAnalysis):
    def unknown(self, value):
        return None

    def join(self, a, b):
        return None

    def transfer(self, op, fact_of):
        if op.name == "arith.constant":
            return [constant_of(op.result)]
        results = run_folds(op, fact_of)
        return results and [fact_of(one) if isinstance(one, Value) else one for one in results]


def test_a_plugin_can_propagate_constants_round_a_loop():
    def edit(rw, one, loop, square, end):
        fact = Constants().solve(loop.parent).facts[square.result]
        rw.replace(square, [build_constant(rw.before(square), fact, types.I32)])
        rw.commit("propagate", end)

    text = """func.func @main(%n: index) -> i32 {
      %one = arith.constant 1 : i32
      %r = affine.for %i = 0 to %n iter_args(%a = %one) -> i32 {
        %b = arith.muli %a, %a : i32
        affine.yield %b : i32
      }
      %s = arith.addi %r, %r : i32
      return %s : i32
    }"""
    main = edited(text, edit).body.ops[0]
    assert [op.name for op in main.body.ops] == ["arith.constant", "func.return"]
    assert str(constant_of(main.body.ops[0].result)) == "2 : i32"


def test_folds_take_values_for_the_constants_that_they_are_told():
    a, b, c, _ = pyir_opt.parse(CHAIN).body.ops[0].body.ops
    zero = parse_attribute("0 : i32")
    assert run_folds(c) is None
    assert run_folds(c, {b.result: zero}.get) == [a.result]
    assert run_folds(b, lambda _: parse_attribute("3 : i32")) == [parse_attribute("9 : i32")]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("a.attrs.by_name['k'] = 1", "read-only, since ops with equal attributes share it; use"),
        ("a.attrs.by_name.update(k=1)", "rw.set_attr(op, name, attribute)"),
        ("rw.set_attr(a, 'k', 1)", "needs an attribute, not 1; write parse_attribute(text)"),
        ("rw.set_location(a, 'loc(unknown)')", "needs a location, not 'loc(unknown)'; write"),
        ("rw.set_location(a.result, b.location)", "needs an op, not a value; use its `op`"),
        ("build_constant(rw.before(a), parse_attribute('1'), types.I32)", "no constant of type"),
        ("rw.clone(a)", "there is no place for the op; call rw.before(op)"),
        ("rw.before(a.result)", "needs an op, not a value; use its `op`"),
        ("rw.at_end(a.parent)", "needs a block, not an op; use its `body`"),
        ("rw.before(c).clone(c, {a.result: b})", "needs a value, not an op; use its `result`"),
        ("rw.before(c).build('arith.addi')", "not 'arith.addi'; write find_op(name)"),
        ("rw.before(c).build(a.defn, a, b)", "an operand of 'arith.addi' needs a value, not an op"),
        ("rw.before(c).build(a.defn, regions=[Block()])", "write Region(block)"),
        ("rw.before(c).move(c.parent)", "this func.func cannot move into itself"),
        ("rw.erase(c); rw.split_block(c)", "is in no block, as after `erase`"),
        ("rw.before(c).inline(Block(), [a.result])", "has 0 argument(s), not 1"),
        ("rw.replace(c, a.result)", "`replace` needs a list"),
        ("build_array(rw, [1, 2], types.I32)", "the shape (2,) is no constant of type 'i32'"),
        ("build_number(rw, 0.5, types.I32)", "0.5 is not an integer"),
        ("build_number(rw, 1, parse_attribute('tensor<?xf32>'))", "or a static tensor, not"),
        ("build_number(rw, 1, parse_attribute('complex<f32>'))", "use `build_array` for"),
        ("build_array(rw, 0.5, types.I32)", "float64 does not fit into 'i32'"),
        ("build_array(rw, np.int64(1 << 32), types.I32)", "int64 does not fit into 'i32'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    def edit(rw, a, b, c, end):
        exec(mistake, globals() | {"np": np, "rw": rw, "a": a, "b": b, "c": c})

    with pytest.raises(PassCrash) as crash:
        edited(CHAIN, edit)
    assert message in str(crash.value)


def test_analyses_and_linalg_load_only_when_asked_for():
    script = "import sys; from pyir_opt import rule, array_of; print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).stdout.split()
    assert "pyir_opt.api" in loaded
    assert not {"numpy", "pyir_opt.analysis.shapes", "pyir_opt.dialects.linalg"} & set(loaded)
