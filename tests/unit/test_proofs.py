"""What is proved, what is refuted and what is left in doubt, and what the command says of each."""

import re
from pathlib import Path

import pytest
from commands import modules_imported_by, pyir_opt_after, run

import pyir_opt
from pyir_opt.runtime import Reference, functions_in

z3 = pytest.importorskip("z3")

from pyir_opt.debug.proofs import solver  # noqa: E402
from pyir_opt.debug.proofs.prover import Prover  # noqa: E402

PROVED, REFUTED = "proved", "refuted"

MAPS = """
#id = affine_map<(i, j) -> (i, j)>
#swap = affine_map<(i, j) -> (j, i)>
#row = affine_map<(i, j) -> (i)>
!t = tensor<?x?xi32>
"""
CONSTANTS = """
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %rare = arith.constant 1234567891 : i32
  %true = arith.constant true
"""


def outcome(text):
    """`{{old|new}}` marks what the pass changes. Returns the verdict on @f, or else the doubt."""
    before, after = (
        pyir_opt.parse(MAPS + re.sub(r"\{\{(.*?)\|(.*?)\}\}", side, text, flags=re.DOTALL))
        for side in (r"\1", r"\2")
    )
    # The runs get no arguments but the solver's, so that they cannot find a fault without it.
    reference, prover = Reference(before), Prover()
    for expectation in reference._functions.values():
        expectation.cases = []
    new_poison = prover.follow(before, after, reference, (), by="p")
    assert "@f" in functions_in(after) and "@f" in prover.changed
    if reference.difference(after):
        return REFUTED
    return new_poison.what if new_poison else prover.doubts.get("@f", PROVED)


def on(type, body, result=None):
    head = f"func.func @f(%x: {type}, %y: {type}, %c: i1) -> {result or type} {{"
    return f"{head}{CONSTANTS}{body}\nreturn %r : {result or type} }}"


def generic(name, ins, maps, body, out="%y", kinds='"parallel", "parallel"', type="!t"):
    args = ", ".join(f"%{letter}: i32" for letter in "ab"[: len(ins)] + "o")
    return f"""{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({", ".join(ins)} : {", ".join(["!t"] * len(ins))}) outs({out} : {type}) {{
      ^bb0({args}): {body}
        linalg.yield %v : i32
    }} -> {type}
    """


def row_sums(body):
    sums = generic(
        "%r", ["%x"], "#id, #row", body, "%z", '"parallel", "reduction"', "tensor<?xi32>"
    )
    head = "func.func @f(%x: !t, %z: tensor<?xi32>) -> tensor<?xi32> {"
    return f"{head}{CONSTANTS}{sums} return %r : tensor<?xi32> }}"


def loop(bound, body):
    return f"""%r = scf.for %i = %c0 to {bound} step %c1 iter_args(%s = %x) -> i32 : i32 {{
      {body} scf.yield %v : i32 }}"""


IS_RARE = "%e = arith.cmpi eq, %x, %rare : i32 "
ZERO_IF_RARE = "%e = arith.cmpi eq, %a, %rare : i32 %w = arith.select %e, %c0, %a : i32 "
ADD_ONE = "%v = arith.addi %a, %c1 : i32"
TIMES_THREE = "%v = arith.muli %a, %c3 : i32"
BOTH = "%w = arith.addi %a, %c1 : i32 %v = arith.muli %w, %c3 : i32"
UNFUSED = generic("%t", ["%x"], "#swap, #id", ADD_ONE) + generic(
    "%r", ["%t"], "#id, #id", TIMES_THREE
)
NAN_BITS = "%n = arith.negf %x : f32 %u = arith.cmpf uno, %x, %x : f32 "
CALLEE = (
    "func.func private @g(%a: i32) -> i32 { %v = arith.{{addi|OP}} %a, %a : i32 return %v : i32 }"
)

CASES = {
    # Poison
    "a flag may go": (on("i32", "%r = arith.addi %x, %y {{overflow<nsw>|}} : i32"), PROVED),
    "a flag may not come": (
        on("i32", "%r = arith.addi %x, %y {{|overflow<nsw>}} : i32"),
        REFUTED,
    ),
    "exact may not come": (on("i32", "%r = arith.shrui %x {{, %c1|, %c1 exact}} : i32"), REFUTED),
    "nor may nnan": (on("f32", "%r = arith.negf %x {{|fastmath<nnan>}} : f32"), "makes up"),
    "nor a shift that goes too far": (
        on(
            "i32",
            "%w = arith.constant 32 : i32 %d = arith.shrui %x, %w : i32"
            " %r = arith.ori %x, {{%c0|%d}} : i32",
        ),
        "result 0 has become poison on .* makes up",
    ),
    "one that does may be relied on": (
        on("i32", "%w = arith.constant 32 : i32 %r = arith.{{shrui %x, %w|ori %x, %y}} : i32"),
        PROVED,
    ),
    "a select shields each element": (
        on(
            "tensor<4xi1>",
            "%f = arith.constant dense<false> : tensor<4xi1>"
            " %r = arith.{{select %x, %y, %f : tensor<4xi1>,|andi %x, %y :}} tensor<4xi1>",
        ),
        REFUTED,
    ),
    "a remainder that may trap stays guarded": (
        on(
            "i8",
            "%m = arith.constant -1 : i8 %r = arith.{{subi %x, %x|remsi %x, %m}} : i8",
        ),
        "undefined behaviour",
    ),
    "nsw may be relied on": (
        on(
            "i32",
            "%s = arith.addi %x, %c1 overflow<nsw> : i32"
            " %r = {{arith.cmpi sgt, %s, %x : i32|arith.constant true}}",
            "i1",
        ),
        PROVED,
    ),
    "a select shields from poison": (
        on("i1", "%r = {{arith.select %x, %true, %y|arith.ori %x, %y}} : i1"),
        REFUTED,
    ),
    "poison that a run sees": (on("i32", "%r = {{arith.addi %x, %c0|ub.poison}} : i32"), REFUTED),
    # Undefined behaviour and asserts
    "a division may go": (
        on("i32", "{{%d = arith.divsi %x, %y : i32|}} %r = arith.addi %x, %y : i32"),
        PROVED,
    ),
    "a division may not be speculated": (
        on(
            "i32",
            "{{|%d = arith.divui %x, %y : i32}} %r = scf.if %c -> i32 {"
            " {{%d = arith.divui %x, %y : i32|}} scf.yield %d : i32 } else { scf.yield %x : i32 }",
        ),
        REFUTED,
    ),
    "a division by poison excuses nothing": (
        on(
            "i32",
            "%p = ub.poison : i32 %d = arith.divsi %x, %p : i32"
            " %r = arith.{{addi|subi}} %x, %y : i32",
        ),
        REFUTED,
    ),
    "an assert may not go": (
        on("i32", IS_RARE + '%r = arith.xori %e, %true : i1 {{cf.assert %r, "rare"|}}', "i1"),
        REFUTED,
    ),
    "an assert may not follow what it guards": (
        on(
            "i32",
            '%e = arith.cmpi ne, %y, %c0 : i32 {{cf.assert %e, "zero"|}}'
            ' %r = arith.divui %x, %y : i32 {{|cf.assert %e, "zero"}}',
        ),
        REFUTED,
    ),
    "an assert may be relied on": (
        on("i32", IS_RARE + 'cf.assert %e, "rare" %r = arith.addi {{%x|%rare}}, %y : i32'),
        PROVED,
    ),
    # Floats
    "x + -0.0": (
        on(
            "f32", "%z = arith.constant -0.0 : f32 %r = arith.{{addf %x, %z|maximumf %x, %x}} : f32"
        ),
        PROVED,
    ),
    "x + 0.0": (
        on("f32", "%z = arith.constant 0.0 : f32 %r = arith.{{addf %x, %z|maximumf %x, %x}} : f32"),
        REFUTED,
    ),
    "x - x": (on("f16", "%r = arith.{{subf %x, %x|constant 0.0}} : f16"), REFUTED),
    "x - x without NaNs": (
        on("f16", "%r = arith.{{subf %x, %x fastmath<nnan>|constant 0.0}} : f16"),
        PROVED,
    ),
    "fast may stay": (on("f64", "%r = arith.mulf {{%x, %y|%y, %x}} fastmath<fast> : f64"), PROVED),
    "fast may go": (on("f32", "%r = arith.mulf %x, %y {{fastmath<fast>|}} : f32"), PROVED),
    "nsz may not come": (on("f32", "%r = arith.mulf %x, %y {{|fastmath<nsz>}} : f32"), "uninterp"),
    "maxnumf may give either zero": (
        on("f32", "%r = arith.maxnumf {{%x, %y|%y, %x}} : f32"),
        "fails",
    ),
    "all NaNs are equal": (
        on("f32", NAN_BITS + "%r = arith.select %u, {{%x|%n}}, %y : f32"),
        PROVED,
    ),
    "but not their bits": (
        on(
            "f32",
            NAN_BITS
            + "%s = arith.select %u, {{%x|%n}}, %y : f32 %r = arith.bitcast %s : f32 to i32",
            "i32",
        ),
        "result 0 differs on arguments that no run",
    ),
    "exp is a function": (
        on("f32", "%s = arith.addf {{%x, %y|%y, %x}} : f32 %r = math.exp %s : f32"),
        PROVED,
    ),
    "and no more is known of it": (
        on("f32", "%n = arith.negf %x : f32 %r = math.cos {{%n|%x}} : f32"),
        r"since 'math.cos' \(line \d+\) is uninterpreted",
    ),
    "yet a run may show the fault": (on("f32", "%r = math.{{exp|sin}} %x : f32"), REFUTED),
    # Control flow
    "a switch": (
        on(
            "i32",
            """{{%k = arith.index_cast %x : i32 to index
            %r = scf.index_switch %k -> i32 case 1234567891 { scf.yield %y : i32 }
            default { scf.yield %c3 : i32 }|"""
            + IS_RARE
            + """cf.switch %x : i32, [default: ^end(%c3 : i32), 1234567891: ^end(%y : i32)]
            ^end(%r: i32):}}""",
        ),
        PROVED,
    ),
    "a rare branch": (
        on("i32", IS_RARE + "cf.cond_br %e, ^end({{%y|%x}} : i32), ^end(%x : i32) ^end(%r: i32):"),
        REFUTED,
    ),
    "a short loop": (
        on(
            "i32",
            "{{" + loop("%c3", "%v = arith.addi %s, %i : i32") + "|%r = arith.addi %x, %c3 : i32}}",
        ),
        PROVED,
    ),
    "a trip too few": (on("i32", loop("{{%c3|%c1}}", "%v = arith.addi %s, %i : i32")), REFUTED),
    "the body of any loop": (
        on("i32", loop("%y", "%v = arith.addi {{%s, %i|%i, %s}} : i32")),
        PROVED,
    ),
    "a body that differs late": (
        on(
            "i32",
            loop(
                "%y",
                "%a = arith.addi %i, %c0 : i32"
                + ZERO_IF_RARE
                + "%v = arith.xori %s, {{%a|%w}} : i32",
            ),
        ),
        "'scf.for' .* is uninterpreted",
    ),
    "an endless loop": (
        on("i32", "%r = arith.addi %x, {{%y|%c1}} : i32 cf.br ^a ^a: cf.cond_br %c, ^a, ^b ^b:"),
        "may have more than 64 trips",
    ),
    "a changed callee": (
        CALLEE.replace("OP", "muli") + on("i32", "%r = call @g(%x) : (i32) -> i32"),
        REFUTED,
    ),
    "an inlined call": (
        CALLEE.replace("OP", "addi")
        + on("i32", "%r = {{call @g(%x) : (i32) -> i32|arith.shli %x, %c1 : i32}}"),
        PROVED,
    ),
    "recursion": (
        on("i32", "%r = call @f({{%x|%y}}, %y, %c) : (i32, i32, i1) -> i32"),
        "calls nest",
    ),
    # Tensors
    "a body": (
        on(
            "!t", generic("%r", ["%x"], "#id, #id", "%v = arith.{{addi %a, %a|shli %a, %c1}} : i32")
        ),
        PROVED,
    ),
    "a rare element": (
        on(
            "!t",
            generic("%r", ["%x"], "#id, #id", ZERO_IF_RARE + "%v = arith.addi {{%a|%w}}, %o : i32"),
        ),
        REFUTED,
    ),
    "fusion": (
        on("!t", "{{" + UNFUSED + "|" + generic("%r", ["%x"], "#swap, #id", BOTH) + "}}"),
        PROVED,
    ),
    "fusion that loses a transpose": (
        on("!t", "{{" + UNFUSED + "|" + generic("%r", ["%x"], "#id, #id", BOTH) + "}}"),
        REFUTED,
    ),
    "an unused op that divides": (
        on(
            "!t",
            "{{|"
            + generic("%t", ["%y"], "#id, #id", "%v = arith.divui %c1, %a : i32")
            + "}}"
            + UNFUSED.replace("%t", "%u"),
        ),
        REFUTED,
    ),
    "a reduction's body": (row_sums("%v = arith.addi {{%a, %o|%o, %a}} : i32"), PROVED),
    "a rare term of a reduction": (
        row_sums(ZERO_IF_RARE + "%v = arith.addi {{%a|%w}}, %o : i32"),
        REFUTED,
    ),
    "an operand of an op that is stepped over": (
        on(
            "tensor<4xi32>",
            "%r = tensor.extract_slice {{%x|%y}}[1] [2] [1] : tensor<4xi32> to tensor<2xi32>",
            "tensor<2xi32>",
        ),
        REFUTED,
    ),
    "its attributes": (
        on(
            "tensor<4xi32>",
            "%r = tensor.extract_slice %x[{{1|2}}] [2] [1] : tensor<4xi32> to tensor<2xi32>",
            "tensor<2xi32>",
        ),
        "is new or changed",
    ),
    # What is not modelled
    "an attribute": (on("i32", "%r = arith.addi {{%x, %y|%y, %x}} {saturate} : i32"), "'saturate'"),
    "an effect": (
        on("i32", "vector.print %x : i32 %r = arith.addi {{%x, %y|%y, %x}} : i32"),
        "'vector.print' .* has an effect",
    ),
    "a changed global": (
        "memref.global constant @k : memref<i32> = dense<{{1|2}}>"
        + on("i32", "%m = memref.get_global @k : memref<i32> %r = memref.load %m[] : memref<i32>"),
        "the type 'memref<i32>' is not modelled",
    ),
    "an external function": (
        "func.func private @g(i32) -> i32 " + on("i32", "%r = call @g({{%x|%y}}) : (i32) -> i32"),
        "has no body",
    ),
    "a module's attribute": (
        "module {{|attributes {a.b} }} {" + on("i32", "%r = arith.addi %x, %y : i32") + "}",
        "the attributes of its module",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    text, expected = CASES[name]
    found = outcome(text)
    assert found == expected if expected in (PROVED, REFUTED) else re.search(expected, found), found


def test_reaching_the_limit_proves_nothing(monkeypatch):
    text = on("i8", "%q = arith.divsi %x, %y : i8 %p = arith.muli %q, %y : i8"
              " %r = arith.{{subi %x, %p|remsi %x, %y}} : i8")  # fmt: skip
    assert outcome(text) == PROVED
    monkeypatch.setattr(solver, "EFFORT", 1000)
    assert outcome(text) == "after 'p', the solver reached its limit"


def test_the_effort_of_a_query_does_not_depend_on_earlier_ones():
    def effort():
        x, one = z3.FP("x", z3.Float16()), solver.Solver()
        assert one.solve(z3.fpRoundToIntegral(z3.RTZ(), x) * x == 10.5) is not None
        return one._effort_left

    assert len({effort() for _ in range(4)}) == 1


def test_hard_functions_share_one_limit(monkeypatch):
    monkeypatch.setattr(solver, "EFFORT", 300_000)
    monkeypatch.setattr(solver, "_TOTAL_EFFORT", 500_000)
    hard = on("i64", "%q = arith.divsi %x, %y : i64 %p = arith.muli %q, %y : i64 %r = BODY : i64")
    easy = on("i64", "%r = arith.addi SUM : i64")
    texts = ("arith.subi %x, %p", "%x, %y"), ("arith.remsi %x, %y", "%y, %x")
    before, after = (
        pyir_opt.parse(
            "".join(hard.replace("@f", f"@f{i}").replace("BODY", body) for i in range(3))
            + easy.replace("SUM", sum)
        )
        for body, sum in texts
    )
    (prover := Prover()).follow(before, after, Reference(before), (), by="p")
    assert list(prover.doubts) == ["@f0", "@f1", "@f2"]
    assert prover.doubts["@f2"].endswith("its limit for the module")


# ---- The command

PLUGIN = """
from pyir_opt import define_pass, rule

def replacing(name, value):
    @rule(name)
    def replace(op, rw):
        return value(op)
    return lambda module, rw: rw.apply(module, [replace])

@define_pass()
def drop_select(module, rw):
    replacing("arith.select", lambda op: op.operands[2])(module, rw)

@define_pass(changes_rounding=True)
def drop_sum(module, rw):
    replacing("arith.addf", lambda op: op.operands[0])(module, rw)
"""


def scrambled(answer):
    """One `i32` hashes to the number that is compared. There the select gives `answer`."""
    return f"""func.func @main(%x: i32) -> i32 {{
      %odd = arith.constant 1103515245 : i32
      %goal = arith.constant 271828182 : i32
      %c15 = arith.constant 15 : i32
      %high = arith.shrui %x, %c15 : i32
      %mixed = arith.xori %x, %high : i32
      %hash = arith.muli %mixed, %odd : i32
      %hit = arith.cmpi eq, %hash, %goal : i32
      %same = arith.ori %hash, %goal : i32
      %r = arith.select %hit, {answer}, %hash : i32
      return %r : i32
    }}"""


@pytest.fixture
def opt(scratch):
    Path("passes.py").write_text(PLUGIN)

    def opt(text, *flags, status=0):
        Path("in.mlir").write_text(text)
        return run("pyir-opt", "in.mlir", "--load=passes.py", *flags, status=status)

    return opt


def test_a_rule_that_is_wrong_for_one_i32_is_refuted_and_its_twin_proved(opt):
    right = opt(scrambled("%same"), "--drop-select", "--verify-semantics=prove")
    assert right.stderr == "@main: proved\nverify-semantics: proved 1 of 1 function\n"
    opt(scrambled("%odd"), "--drop-select", "--verify-semantics", "-o", "wrong.mlir")
    wrong = opt(scrambled("%odd"), "--drop-select", "--verify-semantics=prove", status=1)
    assert not wrong.stdout
    assert "result 0 is 271828182, not 1103515245" in wrong.stderr
    x = int(re.search(r"counterexample: arg0 = (-?\d+)", wrong.stderr)[1]) % 2**32
    assert (x ^ x >> 15) * 1103515245 % 2**32 == 271828182
    inputs = re.search(r"--inputs=(\S+\.npz)", wrong.stderr)[1]
    run("pyir-run", "in.mlir", "--inputs", inputs, "--check")
    run("pyir-run", "wrong.mlir", "--inputs", inputs, "--check", status=1)


def test_bisection_uses_the_counterexample(opt):
    flags = "--drop-select", "--verify-semantics=prove", "--bisect"
    assert "rewrite 1, 'replace'" in opt(scrambled("%odd"), *flags, status=1).stderr


def test_a_pass_may_rely_on_nsw(opt):
    text = """func.func @main(%x: i8) -> i8 {
      %c1 = arith.constant 1 : i8
      %next = arith.addi %x, %c1 overflow<nsw> : i8
      %wraps = arith.cmpi slt, %next, %x : i8
      %r = arith.select %wraps, %x, %next : i8
      return %r : i8
    }"""
    assert "checked 1 of 1" in opt(text, "--drop-select", "--verify-semantics").stderr
    assert "proved 1 of 1" in opt(text, "--drop-select", "--verify-semantics=prove").stderr


@pytest.mark.parametrize(
    ("type", "body", "edit"),
    [
        ("i32", "%r = arith.addi %x, %y : i32", "/addi/s/: i32/overflow<nsw> : i32/"),
        ("i1", "%r = arith.select %x, %true, %y : i1", "s/select %x, %true,/ori %x,/"),
    ],
)
def test_new_poison_is_refuted_and_replayed(opt, type, body, edit):
    text, step = on(type, body), f"--external=sed '{edit}'"
    opt(text, step, "-o", "wrong.mlir")
    said = opt(text, step, "--verify-semantics=prove", status=1).stderr
    replay = "--entry=f", "--inputs", re.search(r"--inputs=(\S+\.npz)", said)[1], "--check"
    run("pyir-run", "in.mlir", *replay)
    assert "poison" in run("pyir-run", "wrong.mlir", *replay, status=1).stderr


@pytest.mark.parametrize(
    "edit", ["s/select %c, %true, %e/ori %c, %e/", "s/mulf %x, %y/& fastmath<nnan>/"]
)
def test_rounding_is_no_excuse_where_the_floats_are_the_same(opt, edit):
    body = "%p = arith.mulf %x, %y : f32 %e = arith.cmpf olt, %p, %x : f32"
    text = on("f32", body + " %r = arith.select %c, %true, %e : i1", "i1")
    said = opt(text, f"--external=sed '{edit}'", "--verify-semantics=prove", status=1).stderr
    assert re.search("changed what @f does: result 0 (is|has become) poison", said)


def test_a_pass_that_changes_rounding_keeps_its_tolerance(opt):
    text = """func.func @main(%x: f32) -> f32 {
      %tiny = arith.constant 1.0e-9 : f32
      %r = arith.addf %x, %tiny : f32
      return %r : f32
    }"""
    said = opt(text, "--drop-sum", "--verify-semantics=prove").stderr
    assert re.match("@main: tested: .*, but the pass may change rounding\n.*0 of 1", said), said


def test_each_function_has_a_line_and_the_last_counts_them(opt):
    text = """
    func.func private @scale(%x: i32, %k: i32) -> i32 {
      %r = arith.muli %x, %k : i32
      return %r : i32
    }
    func.func @main(%x: i32) -> i32 {
      %k = arith.constant 3 : i32
      %r = call @scale(%x, %k) : (i32, i32) -> i32
      return %r : i32
    }
    func.func @same(%x: i32) -> i32 { return %x : i32 }
    func.func @unknown(%x: i32) -> i32 {
      %r = "some.op"(%x) : (i32) -> i32
      return %r : i32
    }"""
    flags = "--sccp", "--verify-semantics=prove", "--allow-unregistered-dialect"
    lines = opt(text, *flags).stderr.splitlines()
    assert re.fullmatch("@scale: tested: after 'sccp', result 0 differs .* private.*", lines[0])
    assert lines[1:3] == ["@main: proved", "@same: proved: no pass changed it"]
    assert lines[3].startswith("@unknown: not checked: ")
    assert lines[4:] == ["verify-semantics: proved 2 of 4 functions, 1 tested, 1 not checked"]


def test_a_proof_covers_what_no_run_reaches(opt):
    branch = """%r = scf.if %hit -> i32 {
      %s = arith.select %hit, %x, %x : i32
      scf.yield %s : i32
    } else { scf.yield %hash : i32 }"""
    text = re.sub("%r = .*", branch, scrambled("%x"))
    assert "not checked" in opt(text, "--drop-select", "--verify-semantics", status=1).stderr
    assert "proved 1 of 1" in opt(text, "--drop-select", "--verify-semantics=prove").stderr


def test_a_callee_that_is_gone_is_proved_through_its_callers(opt):
    branch = """%r = scf.if %hit -> i32 {
      %s = arith.addi %x, %x : i32
      scf.yield %s : i32
    } else { scf.yield %hash : i32 }"""
    text = re.sub("%r = .*", branch, scrambled("%x")).replace("@main", "private @hash")
    text += on("i32", "%r = call @hash(%x) : (i32) -> i32")
    said = opt(text, "--inline", "--symbol-dce", "--verify-semantics=prove").stderr
    assert said == "@f: proved\nverify-semantics: proved 1 of 1 function\n"


def test_no_proof_vouches_for_a_function_that_has_become_an_unknown_op(opt):
    attrs = '{sym_name = "main", function_type = (i32) -> i32}'
    Path("unknown.mlir").write_text(
        f'"some.func"() ({{ "some.op"() : () -> () }}) {attrs} : () -> ()'
    )
    flags = "--external=cat unknown.mlir", "--allow-unregistered-dialect"
    said = opt(scrambled("%x"), *flags, "--verify-semantics=prove", status=1).stderr
    assert "@main: not checked" in said


@pytest.mark.parametrize(
    ("type", "body", "edit", "flag"),
    [
        ("i1", "%r = arith.select %x, %x, %y : i1", "s/select %x, %x,/ori %x,/", " --inputs"),
        ("f32", "%r = arith.negf %x : f32", "s/negf %x/& fastmath<nnan>/", "=prove"),
    ],
)
def test_a_fault_that_only_a_proof_finds_is_reduced(scratch, type, body, edit, flag):
    Path("in.mlir").write_text(on(type, body))
    step = f"--external=sed '{edit}'"
    run("pyir-reduce", "in.mlir", step, "--verify-semantics=prove", "-o", "small.mlir")
    small = Path("small.mlir").read_text()
    assert f"--verify-semantics{flag}" in small and "%rare" not in small


def test_z3_is_needed_only_for_proofs(scratch):
    Path("in.mlir").write_text(scrambled("%x"))
    assert "z3" not in modules_imported_by("--cse", "--verify-semantics", "in.mlir")
    without = pyir_opt_after("import sys; sys.modules['z3'] = None")
    said = run(*without, "in.mlir", "--cse", "--verify-semantics=prove", status=1).stderr
    assert "pip install z3-solver" in said and "Traceback" not in said
