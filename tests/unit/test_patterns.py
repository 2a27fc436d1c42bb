"""Patterns: what they match, and that a rule's replacement keeps every result."""

import random

import numpy as np
import pytest

import pyir_opt
from pyir_opt import (
    Capture,
    ConstantCapture,
    Miss,
    OneOf,
    build_number,
    define_pass,
    find_matches,
    find_op,
    op_pattern,
    rule,
)
from pyir_opt.passes import registry

x, y, z, c = Capture("x"), Capture("y"), Capture("z"), ConstantCapture("c")
ADD, MUL = find_op("arith.addi"), find_op("arith.muli")


@pytest.fixture(autouse=True)
def own_passes(monkeypatch):
    monkeypatch.setattr(registry, "_passes", dict(registry._passes))


def function(type, *lines):
    """Each line is an op on that type. `%a`, `%b` and `%d` are arguments, and `%r` is returned."""
    body = "\n".join(line if " : " in line else f"{line} : !t" for line in lines)
    head = f"!t = {type}\nfunc.func @main(%a: !t, %b: !t, %d: !t) -> !t"
    return pyir_opt.parse(f"{head} {{\n{body}\nreturn %r : !t }}")


def found(pattern, module):
    return [
        {name: str(one) for name, one in match.captures.items()}
        for match in find_matches(pattern, module)
    ]


def apply(module, *rules):
    @define_pass()
    def trial(root, rw):
        rw.apply(root, rules)

    pyir_opt.run_pipeline(module, "trial")
    return pyir_opt.to_text(module)


@rule(x * y + x)
def factor(op, rw, x, y):
    """x * y + x -> x * (y + 1)"""
    one = build_number(rw, 1, x.type) if x.type.static else None
    return one and rw.build(MUL, x, rw.build(ADD, y, one).result)


@pytest.mark.parametrize("type", ["i32", "vector<2xi32>", "tensor<?xi32>", "tensor<*xi32>"])
def test_a_later_capture_decides_the_order_of_earlier_operands(type):
    module = function(type, "%p = arith.muli %a, %b", "%r = arith.addi %b, %p")
    assert found(x * y + x, module) == [{"x": "%b", "y": "%a"}]
    assert found(x * x + y, module) == []


def test_other_operands_keep_their_order():
    module = function("f32", "%k = arith.constant 2.0", "%r = arith.subf %k, %a")
    assert found(2 - x, module) == [{"x": "%a"}]
    assert found(c - x, module) == [{"c": "2.0", "x": "%a"}]
    assert found(x - 2, module) == []
    assert found(OneOf(x - 2, 2 - x), module) == [{"x": "%a"}]


def test_grouping_matters_unless_the_pattern_says_otherwise():
    module = function("f32", "%p = arith.mulf %a, %b", "%r = arith.mulf %a, %p")
    assert found(x * x * y, module) == []
    assert found((x * x * y).in_any_grouping(), module) == [{"x": "%a", "y": "%b"}]


@pytest.mark.parametrize(
    ("type", "constant", "number", "matches"),
    [
        ("f32", "0.1", 0.1, True),
        ("bf16", "0.1", 0.1, True),
        ("f32", "-0.0", 0, False),
        ("f16", "0.0", 1e-9, False),
        ("f16", "0x7C00", 1e9, False),
        ("i8", "-1", 255, True),
        ("i8", "0", 256, False),
        ("i8", "0", 0.5, False),
        ("index", "-1", -1, True),
    ],
)
def test_a_number_matches_as_its_type_holds_it(type, constant, number, matches):
    add = "arith.addf" if "f" in type else "arith.addi"
    module = function(type, f"%k = arith.constant {constant}", f"%r = {add} %a, %k")
    assert bool(found(x + number, module)) == matches


def test_attributes_that_are_given_must_match():
    module = function("i32", "%p = arith.cmpi slt, %a, %b", "%r = arith.select %p, %a, %b")
    select = op_pattern("arith.select")
    less, greater = (op_pattern("arith.cmpi", predicate=one) for one in ("slt", "sgt"))
    assert found(select(less(x, y), x, y), module) == [{"x": "%a", "y": "%b"}]
    assert found(select(greater(x, y), x, y), module) == []


def test_a_pattern_of_other_ops_follows_operands():
    module = function("tensor<2xf32>", "%p = nn.relu %a", "%r = nn.relu_ %p")
    relu = op_pattern("nn.relu")

    @rule(relu(relu(x)))
    def once(op, rw, x):
        return rw.build(find_op("nn.relu"), x)

    assert apply(module, once).count("nn.relu") == 1


SPREAD = [
    "%e = tensor.empty()",
    "%p = linalg.mul ins(%a, %b : !t, !t) outs(%e : !t) -> !t",
    "%r = linalg.add ins(%p, %a : !t, !t) outs(%e : !t) -> !t",
]


def test_the_ops_that_were_matched_go():
    text = apply(function("tensor<2xi32>", *SPREAD), factor)
    assert text.count("linalg.generic") == 1
    assert "ins(%a, %b :" in text
    assert "linalg.mul" not in text


def test_a_rule_that_declines_leaves_nothing_behind():
    @rule(x * y + x)
    def decline(op, rw, x, y):
        return Miss("no")

    module = function("tensor<2xi32>", *SPREAD)
    assert pyir_opt.to_text(module) == apply(module, decline)


def test_a_named_product_is_left_alone():
    product = "%r = linalg.matmul ins(%a, %b : !t, !t) outs(%d : !t) -> !t"
    assert found(x * y + z, function("tensor<2x2xi32>", product)) == []


def test_a_read_does_not_move_past_a_write_to_an_argument():
    module = pyir_opt.parse("""
      !t = tensor<2xi32>
      func.func @main(%a: !t, %b: !t {bufferization.writable = true}) -> (!t, !t) {
        %e = tensor.empty() : !t
        %p = linalg.mul ins(%a, %b : !t, !t) outs(%e : !t) -> !t
        %w = linalg.copy ins(%a : !t) outs(%b : !t) -> !t
        %r = linalg.add ins(%p, %a : !t, !t) outs(%e : !t) -> !t
        return %r, %w : !t, !t
      }""")
    assert pyir_opt.to_text(module) == apply(module, factor)


def test_a_reduction_keeps_its_loops_and_reads_broadcast_operands():
    module = pyir_opt.parse("""
      #all = affine_map<(i, j) -> (i, j)>
      #row = affine_map<(i, j) -> (i)>
      #unit = affine_map<(i, j) -> (i, 0)>
      !t = tensor<2x?xi32>
      func.func @main(%a: tensor<2x1xi32>, %b: tensor<2xi32>, %d: !t) -> tensor<2xi32> {
        %p = linalg.generic {indexing_maps = [#unit, #row, #all],
                             iterator_types = ["parallel", "parallel"]}
            ins(%a, %b : tensor<2x1xi32>, tensor<2xi32>) outs(%d : !t) {
          ^bb0(%u: i32, %v: i32, %o: i32):
            %m = arith.muli %u, %v : i32
            linalg.yield %m : i32
        } -> !t
        %r = linalg.reduce { arith.addi } ins(%p : !t) outs(%b : tensor<2xi32>) dimensions = [1]
        return %r : tensor<2xi32>
      }""")
    assert "arith.subi" in apply(module, subtract_twice)
    (sums,) = pyir_opt.interpret(module, [[2], [3]], [5, 7], np.zeros((2, 4), np.int32))
    assert sums.tolist() == [5 + 4 * 10, 7 + 4 * 21]


def test_memory_is_not_followed_but_a_named_op_on_it_matches():
    module = pyir_opt.parse("""
      !m = memref<2xi32>
      func.func @main(%a: !m, %b: !m) {
        linalg.mul ins(%a, %a : !m, !m) outs(%b : !m)
        linalg.add ins(%b, %b : !m, !m) outs(%a : !m)
        return
      }""")

    @rule(x + x)
    def double(op, rw, x):
        return rw.build(MUL, x, build_number(rw, 2, x.type))

    assert found(x * y + z, module) == []
    text = apply(module, double)
    assert "linalg.add" not in text
    assert "ins(%b : memref<2xi32>) outs(%a" in text


# Random programs, in which the same tensors are read through many different maps.

MAPS = ["(i, j)", "(j, i)", "(i, i)", "(0, j)", "(i floordiv 2, j)"]


def random_generic(rng, name, tensors):
    maps = [rng.choices(MAPS, [12, 3, 1, 1, 1])[0] for _ in range(2)]
    maps.append(rng.choice(["(i, j)", "(i, j)", "(j, i)"]))
    scalars, body = ["%u", "%v", "%u", "%v", rng.choice(["%o", "%s", "%n"])], []
    for index in range(rng.randint(1, 3)):
        kind = rng.choice(["addi", "muli"])
        body.append(
            f"%t{index} = arith.{kind} {scalars[-1 if index else 0]}, {rng.choice(scalars)}"
        )
        scalars.append(f"%t{index}")
    operands = [rng.choice(tensors) for _ in range(3)]
    return f"""{name} = linalg.generic {{iterator_types = ["parallel", "parallel"],
        indexing_maps = [{", ".join(f"affine_map<(i, j) -> {map}>" for map in maps)}]}}
        ins({operands[0]}, {operands[1]} : !t, !t) outs({operands[2]} : !t) {{
      ^bb0(%u: i32, %v: i32, %o: i32):
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        {" ".join(f"{line} : i32" for line in body)}
        linalg.yield {scalars[-1]} : i32
      }} -> !t"""


def random_program(rng):
    lines, names = ["%s = arith.constant 3 : i32"], ["%a", "%b"]
    for name in ["%0", "%1", "%2", "%3", "%r"]:
        p, q, kind = names[-1], rng.choice(names), rng.choice(["add", "mul"])
        choices = [
            random_generic(rng, name, [p, p, *names]),
            f"{name} = arith.{kind}i {p}, {q}",
            f"{name} = linalg.{kind} ins({q}, {p} : !t, !t) outs(%d : !t) -> !t",
            f"{name} = linalg.transpose ins({p} : !t) outs(%d : !t) permutation = [1, 0]",
            f"{name} = linalg.fill ins(%s : i32) outs(%d : !t) -> !t",
        ]
        lines += rng.choices(choices, [5, 4, 4, 2, 1])
        names.append(name)
    return function(rng.choice(["tensor<3x3xi32>", "tensor<?x?xi32>"]), *lines)


@rule(x * y + z)
def subtract_twice(op, rw, x, y, z):
    """x * y + z -> x * y - ((z - z) - z)"""
    sub = find_op("arith.subi")
    negated = rw.build(sub, rw.build(sub, z, z).result, z).result
    return rw.build(sub, rw.build(MUL, x, y).result, negated)


@pytest.mark.parametrize("rewrite", [factor, subtract_twice], ids=lambda one: one.name)
def test_random_programs_keep_their_results(rewrite):
    arrays = np.random.default_rng(0).integers(-9, 9, (3, 3, 3), np.int32)
    changed = 0
    for seed in range(150):
        module = random_program(random.Random(seed))
        before, (expected,) = pyir_opt.to_text(module), pyir_opt.interpret(module, *arrays)
        changed += apply(module, rewrite) != before
        assert pyir_opt.interpret(module, *arrays)[0].tolist() == expected.tolist(), before
    assert changed > 20


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: x + "1", "made of captures, numbers and other patterns, not '1'"),
        (lambda: x + ConstantCapture("x"), "both a Capture and a ConstantCapture"),
        (lambda: OneOf(x + 1, x + y), "only some of the alternatives capture 'y'"),
        (lambda: (x * x * x * x * x * x).in_any_grouping(), "at most 5"),
        (lambda: op_pattern("math.erff"), "did you mean 'math.erf'"),
        (lambda: op_pattern("math.erf", x), "op_pattern takes only names"),
        (lambda: op_pattern("math.erf")(x, y), r"has 1 operand\(s\), not 2"),
        (lambda: op_pattern("arith.cmpi", pred="eq"), "has no attribute 'pred'"),
        (lambda: rule(x)(lambda op, rw, x: None), "must have an op at its top"),
        (lambda: rule(x + y)(lambda op, rw: None), r"write <lambda>\(op, rw, x, y\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError, LookupError), match=message):
        mistake()
