"""`--verify-semantics` must fail for a wrong pass, and for a change that it could not check."""

import shlex

import pytest
from commands import ROOT, run

import pyir_opt
from pyir_opt import define_pass, find_op, number_of
from pyir_opt.debug.semantics import SemanticsChecker
from pyir_opt.rewrite import PassCrash, Step, run_steps
from pyir_opt.runtime import Reference, functions_in

WRONG_PASSES = ROOT / "tests/lit/debug/Inputs/wrong_passes.py"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : i32\n" for n in (0, 1, 3, 777, 30000))
EXTERNALS = """func.func private @print(i32)
    func.func private @read() -> i32
    func.func private @fill(memref<i32>)
    func.func private @filter(tensor<64xf32>) -> tensor<64xf32>
"""


@pytest.fixture(autouse=True)
def reproducers_go_to(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def program(body, signature="(%x: i32, %y: i32) -> i32"):
    return f"{EXTERNALS} func.func @main{signature} {{\n{CONSTANTS}{body}\n}}"


def guarded(condition):
    """A program that adds 1 only where `%go` holds."""
    return program(f"""{condition}
        %r = scf.if %go -> i32 {{
          %sum = arith.addi %x, %c1 : i32
          scf.yield %sum : i32
        }} else {{
          scf.yield %y : i32
        }}
        return %r : i32""")


NEVER_FOUND = """%square = arith.muli %x, %x : i32
    %mixed = arith.xori %square, %c30000 : i32
    %hash = arith.muli %mixed, %square : i32
    %go = arith.cmpi eq, %hash, %c777 : i32"""


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


@define_pass()
def drop_one(module, rw):
    """x + 1 -> x"""
    for op in ops(module, "arith.addi"):
        if number_of(op.operands[1]) == 1:
            rw.replace(op, op.operands[:1])


@define_pass()
def drop_one_in_secret(module, rw):
    for op in ops(module, "arith.addi"):
        op.defn = find_op("arith.muli")


@define_pass()
def never_branch(module, rw):
    for op in ops(module, "scf.if"):
        rw.replace(op, op.regions[1].blocks[0].terminator.operands)


def check(text, passes):
    """The error, or else None."""
    module = pyir_opt.parse(text, allow_unregistered=True)
    checker = SemanticsChecker(None, "main", strict=True)
    try:
        if isinstance(passes, str):
            pyir_opt.run_pipeline(module, passes, hooks=[checker])
        else:
            run_steps(module, [Step(passes, {})], [checker])
    except pyir_opt.IRError as error:
        return error.diagnostic.message
    return None


def what_differs(before, after, exact=True):
    old, new = (pyir_opt.parse(text, allow_unregistered=True) for text in (before, after))
    found = Reference(old).difference(new, () if exact else functions_in(old))
    return found and found.what


# ---- The changed ops must run


@pytest.mark.parametrize(
    "condition",
    [
        "%go = arith.cmpi eq, %x, %c30000 : i32",
        """%m = arith.muli %x, %c3 : i32
           %a = arith.cmpi eq, %m, %c30000 : i32
           %b = arith.cmpi eq, %y, %c777 : i32
           %go = arith.andi %a, %b : i1""",
        """%d = arith.subi %x, %y : i32
           %go = arith.cmpi eq, %d, %c30000 : i32""",
        """%v = func.call @read() : () -> i32
           %go = arith.cmpi eq, %v, %c777 : i32""",
        """%i = arith.index_cast %y : i32 to index
           %true = arith.constant true
           %false = arith.constant false
           %go = scf.index_switch %i -> i1
           case 4321 { scf.yield %true : i1 }
           default { scf.yield %false : i1 }""",
    ],
)
def test_a_rare_branch_is_reached(condition):
    assert "changed what @main does" in check(guarded(condition), drop_one)
    assert check(guarded(condition).replace("%x, %c1", "%x, %c0"), "optimize") is None


@pytest.mark.parametrize("wrong", [drop_one, drop_one_in_secret, never_branch])
def test_a_change_that_no_input_reaches_is_not_checked(wrong):
    error = check(guarded(NEVER_FOUND), wrong)
    assert "was not checked: no input that was tried reaches 'arith." in error


def test_a_threshold_that_moves_a_little_is_caught():
    def step_at(threshold):
        body = f"""%k = arith.constant {threshold} : f32
            %above = arith.cmpf ogt, %f, %k : f32
            return %above : i1"""
        return program(body, "(%f: f32) -> i1")

    assert what_differs(step_at(37.5), step_at(37.6))
    assert what_differs(step_at(37.5), step_at(37.4))


def test_a_branch_that_no_pass_changed_need_not_run():
    text = guarded(f"%unused = arith.subi %x, %y : i32\n {NEVER_FOUND}")
    assert check(text, "dce") is None


@pytest.mark.parametrize(
    "condition",
    [
        "%go = arith.constant false",
        "%go = arith.cmpi sgt, %c1, %c3 : i32",
        "%go = arith.cmpi ne, %x, %x : i32",
        "%m = arith.maxsi %x, %c0 : i32\n %go = arith.cmpi slt, %m, %c0 : i32",
        "%no = arith.constant false\n cf.br ^next(%no : i1)\n ^next(%go: i1):",
    ],
)
def test_code_that_no_input_can_reach_may_go(condition):
    assert check(guarded(condition), "canonicalize") is None


@pytest.mark.parametrize(
    ("lower", "upper", "is_empty"),
    [("%c3", "%c1", True), ("%x", "%x", True), ("%c0", "%rare", False), ("%rare", "%c0", False)],
)
def test_a_loop_of_branches_that_never_has_a_trip_need_not_run(lower, upper, is_empty):
    text = program(f"""{NEVER_FOUND}
        %rare = arith.{"extui" if upper == "%rare" else "extsi"} %go : i1 to i32
        cf.br ^test({lower}, %y : i32, i32)
      ^test(%i: i32, %sum: i32):
        %more = arith.cmpi slt, %i, {upper} : i32
        cf.cond_br %more, ^body, ^exit
      ^body:
        %next = arith.addi %i, %c1 : i32
        cf.br ^test(%next, %i : i32, i32)
      ^exit:
        return %sum : i32""")
    error = check(text, drop_one)
    assert error is None if is_empty else "was not checked" in error


def test_a_pass_that_goes_round_the_rewriter_is_checked_and_verified():
    text = guarded("%go = arith.cmpi slt, %x, %y : i32")
    assert "changed what @main does" in check(text, drop_one_in_secret)

    @define_pass()
    def break_in_secret(module, rw):
        ops(module, "arith.addi")[0].defn = find_op("arith.addf")

    with pytest.raises(PassCrash, match="left invalid IR"):
        check(text, break_in_secret)


def test_the_reason_is_the_op_that_cannot_run():
    text = guarded("%go = arith.cmpi slt, %x, %y : i32")
    text = text.replace("scf.yield %sum", '"a.b"() : () -> ()\n scf.yield %sum')
    assert "finished: cannot run 'a.b', which has no meaning here" in check(text, drop_one)


def test_the_reason_is_the_unset_element():
    body = """%e = tensor.empty() : tensor<2xi32>
        %r = arith.addi %e, %t : tensor<2xi32>
        return %r : tensor<2xi32>"""
    error = check(program(body, "(%t: tensor<2xi32>) -> tensor<2xi32>"), "dce")
    assert error.endswith("result 0 at [0] depends on an element that was never set")


def test_a_comparison_that_hides_the_change_is_no_check():
    body = NEVER_FOUND.replace("%x, %x", "%z, %z")
    text = program(f"%z = arith.addi %x, %c1 : i32\n {body}\n return %go : i1", "(%x: i32) -> i1")
    assert check(text, drop_one).endswith("its results never vary")

    @define_pass()
    def never_equal(module, rw):
        (comparison,) = ops(module, "arith.cmpi")
        rw.before(comparison)
        rw.replace(comparison, [pyir_opt.build_number(rw, 0, comparison.result.type)])

    assert check(text, never_equal).endswith("its results never vary")


def test_a_change_outside_all_functions_is_not_checked():
    text = (
        f'"a.body"() ({{ {CONSTANTS} %r = arith.addi %c3, %c1 : i32\n "a.end"(%r) : (i32) -> () }})'
    )
    assert "is in no function that can be run" in check(f"{text} : () -> ()", drop_one)


def test_an_extent_that_only_the_body_states_is_tried():
    body = """%r = tensor.cast %t : tensor<?xi32> to tensor<77xi32>
        return %r : tensor<77xi32>"""
    assert check(program(body, "(%t: tensor<?xi32>) -> tensor<77xi32>"), "dce") is None


def test_a_private_function_is_checked_through_its_caller():
    callee = """func.func private @on_many(%t: tensor<?xi32>) -> tensor<5000xi32> {
        %unused = arith.constant 5 : i32
        %r = tensor.cast %t : tensor<?xi32> to tensor<5000xi32>
        return %r : tensor<5000xi32> }"""
    body = """%t = tensor.splat %x : tensor<5000xi32>
        %u = tensor.cast %t : tensor<5000xi32> to tensor<?xi32>
        %r = func.call @on_many(%u) : (tensor<?xi32>) -> tensor<5000xi32>
        return %r : tensor<5000xi32>"""
    assert check(callee + program(body, "(%x: i32) -> tensor<5000xi32>"), "dce") is None


def test_an_op_that_ran_but_feeds_only_a_missed_branch_is_not_checked():
    text = guarded(f"%a = arith.addi %y, %c1 : i32\n %b = arith.muli %a, %y : i32\n {NEVER_FOUND}")
    error = check(text.replace("arith.addi %x, %c1", "arith.subi %x, %b"), drop_one)
    assert "was not checked: no input that was tried reaches 'arith.subi'" in error


# ---- Private functions that are specialized or erased


@define_pass()
def assume_three(module, rw):
    """Takes the first argument of @f to be 3."""
    body = functions_in(module)["@f"].body
    three = rw.at_start(body).clone(next(op for op in module.walk() if is_three(op)))
    rw.replace_uses(body.args[0], three.result)


def is_three(op):
    return op.name == "arith.constant" and number_of(op.result) == 3


@define_pass()
def assume_three_and_drop_one(module, rw):
    assume_three(module, rw)
    drop_one(module, rw)


def calling_f(rest):
    """`@main` passes 3 to `@f`, and then goes on to compute `%r` from the result `%a`."""
    callee = """func.func private @f(%k: i32, %v: i32) -> i32 {
        %r = arith.muli %k, %v : i32
        return %r : i32 }"""
    return callee + program(f"%a = {call_f('%c3')}\n{rest}\nreturn %r : i32")


def call_f(first):
    return f"func.call @f({first}, %y) : (i32, i32) -> i32\n"


def rarely(code):
    return f"""{NEVER_FOUND}
        %r = scf.if %go -> i32 {{ {code} scf.yield %b : i32 }} else {{ scf.yield %a : i32 }}"""


@pytest.mark.parametrize("passes", [assume_three, "sccp"])
def test_a_function_may_be_specialized_to_what_all_its_calls_pass(passes):
    assert check(calling_f(f"%b = {call_f('%c3')} %r = arith.muli %a, %b : i32"), passes) is None


@pytest.mark.parametrize(
    ("rest", "doubt"),
    [
        (rarely(f"%b = {call_f('%x')}"), "no run that could show a fault reaches 'func.call'"),
        (
            "%g = func.constant @f : (i32, i32) -> i32\n"
            + rarely("%b = func.call_indirect %g(%x, %y) : (i32, i32) -> i32\n"),
            "may pass it any arguments",
        ),
        (
            f"{NEVER_FOUND}\n%k = arith.select %go, %x, %c3 : i32\n%r = {call_f('%k')}",
            "its calls do not pass one constant as argument 0",
        ),
    ],
)
def test_a_call_that_may_pass_something_else_leaves_it_unchecked(rest, doubt):
    assert doubt in check(calling_f(rest), assume_three)


def test_a_caller_that_cannot_run_vouches_for_nothing():
    other = f"""func.func @other(%x: i32, %y: i32) -> i32 {{
        "some.op"() : () -> ()
        %r = {call_f("%x")} return %r : i32 }}"""
    error = check(calling_f("%r = arith.muli %a, %x : i32") + other, assume_three)
    assert "changed @f, and that was not checked" in error


def test_specializing_one_function_excuses_no_other():
    other = """func.func private @g(%v: i32) -> i32 {
        %one = arith.constant 1 : i32
        %s = arith.addi %v, %one : i32
        %r = arith.shrui %s, %one : i32
        return %r : i32 }"""
    rest = "%b = func.call @g(%c0) : (i32) -> i32\n%r = arith.xori %a, %b : i32"
    assert "changed what @g does" in check(calling_f(rest) + other, assume_three_and_drop_one)


@define_pass()
def inline_the_usual_path(module, rw):
    for call in ops(module, "func.call"):
        rw.replace(call, call.operands[1:])
    rw.erase(functions_in(module)["@f"])


def test_a_function_that_goes_with_its_last_call_must_have_run():
    text = guarded(NEVER_FOUND).replace("func.func @main", "func.func private @f")
    text += f"func.func @main(%x: i32, %y: i32) -> i32 {{ %r = {call_f('%x')} return %r : i32 }}"
    assert "changed @f, and that was not checked" in check(text, inline_the_usual_path)


# ---- External calls

READ = "%v = func.call @read() : () -> i32\n"
PRINT_X, PRINT_Y = (f"func.call @print({arg}) : (i32) -> ()\n" for arg in ("%x", "%y"))
FILL = "func.call @fill(%m) : (memref<i32>) -> ()\n"
LOAD = '%v = "memref.load"(%m) : (memref<i32>) -> i32\n'
STORE = '"memref.store"(%x, %m) : (i32, memref<i32>) -> ()\n'
GUARD = '%ok = arith.cmpi sgt, %x, %c0 : i32\n cf.assert %ok, "positive"\n'


@pytest.mark.parametrize(
    ("before", "after", "what"),
    [
        (READ + PRINT_X, PRINT_X + READ, "external call 1 is to '@print', not '@read'"),
        (READ + PRINT_X, READ + PRINT_Y, "argument 0 of external call 2, to '@print', is"),
        (READ + PRINT_X, READ, "it no longer makes external call 2, to '@print'"),
        (READ, READ + PRINT_X, "it now makes external call 2, to '@print'"),
        (READ + GUARD + PRINT_X, READ + PRINT_X + GUARD, "it now makes external call 2"),
        (FILL + LOAD, LOAD + FILL, "result 0 is"),
        (LOAD, LOAD + STORE, "writable argument 2 is"),
    ],
)
def test_what_the_outside_sees_must_stay(before, after, what):
    signature = "(%x: i32, %y: i32, %m: memref<i32>) -> i32"
    old, new = (program(f"{body} return %v : i32", signature) for body in (before, after))
    assert what_differs(old, old) is None
    assert what in what_differs(old, new)


def test_an_argument_of_an_external_call_may_be_rounded_anew():
    def scaled(op, number):
        body = f"""%k = arith.constant dense<{number}> : tensor<64xf32>
            %s = arith.{op} %t, %k : tensor<64xf32>
            %r = func.call @filter(%s) : (tensor<64xf32>) -> tensor<64xf32>
            return %r : tensor<64xf32>"""
        return program(body, "(%t: tensor<64xf32>) -> tensor<64xf32>")

    assert what_differs(scaled("divf", 3.0), scaled("mulf", 1 / 3))
    assert not what_differs(scaled("divf", 3.0), scaled("mulf", 1 / 3), exact=False)
    assert what_differs(scaled("divf", 3.0), scaled("mulf", 0.3), exact=False)


def test_lowered_random_numbers_are_not_checked_and_not_blamed():
    body = "%r = nn.dropout %t, p = 0.5 : tensor<8xf32>\n return %r : tensor<8xf32>"
    error = check(program(body, "(%t: tensor<8xf32>) -> tensor<8xf32>"), "lower")
    assert "was not checked: once changed, it takes its random numbers from" in error


def test_endless_recursion_is_a_fault():
    again = "%r = func.call @main(%x, %y) : (i32, i32) -> i32\n return %r : i32"
    assert "runs on without end" in what_differs(program("return %x : i32"), program(again))


# ---- Tolerances


def scaled_by(factor, element="f32", other="bf16"):
    type = f"tensor<64x{element}>"
    body = f"""%r = nn.scale %t, scale = {factor} : {type}
        return %r, %h : {type}, {other}"""
    return program(body, f"(%t: {type}, %h: {other}) -> ({type}, {other})")


@pytest.mark.parametrize(
    ("before", "after", "element", "agree"),
    [
        (1.0, 1.00001, "f32", True),
        (1.0, 1.01, "f32", False),
        (1.0e-9, 0.5e-9, "f32", False),
        (1.0, 1.01, "bf16", True),
        (0.001, 0.0005, "bf16", False),
        (1.0, 0.5, "f8E5M2", False),
    ],
)
def test_a_tolerance_follows_its_own_result(before, after, element, agree):
    found = what_differs(scaled_by(before, element), scaled_by(after, element), exact=False)
    assert (found is None) == agree


@pytest.mark.parametrize(("returned", "agree"), [("%r#0", False), ("%wide", True)])
def test_a_loop_keeps_the_types_of_its_values_apart(returned, agree):
    def loop(factor):
        body = f"""%k = arith.constant {factor} : f32
            %r:2 = scf.for %i = %c0 to %c3 step %c1
                iter_args(%a = %f, %b = %h) -> (f32, bf16) : i32 {{
              scf.yield %a, %b : f32, bf16
            }}
            %wide = arith.extf %r#1 : bf16 to f32
            %s = arith.mulf {returned}, %k : f32
            return %s : f32"""
        return program(body, "(%f: f32, %h: bf16) -> f32")

    assert (what_differs(loop(1.0), loop(1.01), exact=False) is None) == agree


def test_only_a_function_that_may_round_and_its_callers_get_a_tolerance():
    @define_pass(on="func.func", changes_rounding=lambda f: "@loose" in pyir_opt.to_text(f)[:20])
    def nudge(function, rw):
        for op in ops(function, "arith.constant"):
            rw.before(op)
            rw.replace(op, [pyir_opt.build_number(rw, 3.00001, op.result.type)])

    def scaling(name):
        return f"""func.func @{name}(%x: f32) -> f32 {{
          %k = arith.constant 3.0 : f32
          %r = arith.mulf %x, %k : f32
          return %r : f32 }}"""

    caller = """func.func @caller(%x: f32) -> f32 {
        %r = func.call @loose(%x) : (f32) -> f32
        return %r : f32 }"""
    assert check(scaling("loose") + caller, nudge) is None
    assert "changed what @exact does" in check(scaling("loose") + scaling("exact"), nudge)


# ---- Run-time checks

V = "tensor<?xf32>"
CHECKED = {
    "extents that meet": f"%a = nn.add %t, %u : {V}\n %r = nn.mul %a, %w : {V}",
    "a broadcast": f"""%shape = nn.shape %t : tensor<1xi64>
        %n = nn.reshape %shape : tensor<i64>
        %r = nn.broadcast_to %u, shape = [%n] : {V}""",
    "a reshape": f"""%a = nn.reshape %t, shape = [-1, 2] : tensor<?x2xf32>
        %r = nn.reshape %a, shape = [-1] : {V}""",
}


def with_checks(body):
    return program(f"{body}\n return %r : {V}", f"(%t: {V}, %u: {V}, %w: {V}) -> {V}")


@pytest.mark.parametrize(("name", "same"), [("a broadcast", "%u"), ("a reshape", "%t")])
def test_the_check_of_an_op_must_stay(name, same):
    unchecked = with_checks(f"%r = nn.identity {same} : {V}")
    assert "no longer stops with: check failed" in what_differs(
        with_checks(CHECKED[name]), unchecked
    )


@pytest.mark.parametrize("name", CHECKED)
def test_the_last_assert_of_a_lowering_must_stay(name):
    @define_pass()
    def careless_lower(module, rw):
        pyir_opt.run_pipeline(module, "lower")
        rw.erase(ops(module, "cf.assert")[-1])

    assert check(with_checks(CHECKED[name]), "optimize,lower,optimize") is None
    assert "it no longer stops with" in check(with_checks(CHECKED[name]), careless_lower)


def sinking(name):
    """A pass that moves the first op of this name to the end of its block."""

    @define_pass()
    def sink(module, rw):
        op = ops(module, name)[0]
        rw.before(op.block.terminator)
        rw.move(op)

    return sink


def test_an_assert_must_stay_above_the_op_that_it_guards():
    body = """%ok = arith.cmpi ne, %y, %c0 : i32
        cf.assert %ok, "zero"
        %r = arith.divui %x, %y : i32
        return %r : i32"""
    assert "it no longer stops with: assertion failed" in check(program(body), sinking("cf.assert"))


def test_the_check_of_an_op_must_stay_above_an_op_that_relies_on_it():
    body = f"%r = nn.add %t, %u : {V}\n %s = arith.addf %t, %u : {V}"
    assert "no longer stops with: check failed" in check(with_checks(body), sinking("nn.add"))


def test_the_check_of_an_op_must_stay_above_a_gather():
    body = f"""%r = nn.add %t, %u : {V}
        %i = arith.constant dense<1> : tensor<1xi64>
        %s = nn.gather %t, %i, axis = 0 : tensor<1xf32>"""
    assert "no longer stops with: check failed" in check(with_checks(body), sinking("nn.add"))


def test_an_index_out_of_range_is_undefined_and_need_not_stop():
    signature = "(%t: tensor<1xf32>, %i: tensor<1xi64>) -> tensor<1xf32>"
    gather = "%r = nn.gather %t, %i, axis = 0 : tensor<1xf32>\n return %r : tensor<1xf32>"
    assert not what_differs(
        program(gather, signature), program("return %t : tensor<1xf32>", signature)
    )


# ---- The commands


def test_an_unchecked_change_gives_no_output(tmp_path):
    source, output = tmp_path / "rare.ir", tmp_path / "out.ir"
    source.write_text(guarded(NEVER_FOUND).replace("%x, %c1", "%x, %c0"))
    command = "pyir-opt", source, "--canonicalize"
    assert not run(*command, "--verify-semantics", status=1).stdout
    assert "@main: not checked" in run(*command, "--bisect", "-o", output, status=1).stderr
    assert not output.exists()
    done = run(*command, "--bisect", "--verify-semantics=best-effort")
    assert "checked 0 of 1" in done.stderr
    assert "func.func @main" in done.stdout
    assert not run(*command, "--verify-semantics=false").stderr


def test_only_expected_diagnostics_do_not_hide_a_wrong_pass():
    flags = "--load", WRONG_PASSES, "--drop-one", "--verify-diagnostics=only-expected"
    text = guarded("%go = arith.cmpi slt, %x, %y : i32")
    done = run("pyir-opt", *flags, "--verify-semantics", input=text, status=1)
    assert "unexpected error: the pass 'drop-one' changed what @main does" in done.stderr


def test_a_function_without_results_cannot_pass_a_check(tmp_path):
    text, data = "func.func @main(%m: memref<2xf32>) { return }", tmp_path / "data.npz"
    run("pyir-run", "--save", data, input=text)
    done = run("pyir-run", "--inputs", data, "--check", input=text, status=1)
    assert "nothing to compare" in done.stderr


def test_a_fault_behind_an_external_call_replays_bisects_and_reduces(tmp_path):
    condition = f"{READ} %go = arith.cmpi eq, %v, %c777 : i32"
    (source := tmp_path / "io.ir").write_text(guarded(condition))
    flags = source, "--load", WRONG_PASSES, "--drop-one"
    error = run("pyir-opt", *flags, "--verify-semantics", status=1).stderr
    replay = shlex.split(error.partition("to reproduce: ")[2].splitlines()[0])
    assert "changed what @main does" in run(*replay, status=1).stderr
    assert "rewrite 1, 'add-one'" in run("pyir-opt", *flags, "--bisect", status=1).stderr
    reduced = run("pyir-reduce", *flags, "--verify-semantics=best-effort", "-o", tmp_path / "r.ir")
    assert "the pass 'drop-one' miscompiles" in reduced.stderr
    assert "scf.if" not in (tmp_path / "r.ir").read_text()


# ---- What a program prints


def printing(*lines):
    constants = "%a = arith.constant 1.0 : f32\n %near = arith.constant 1.00002 : f32\n"
    body = "".join(f"vector.print {line}\n" for line in lines)
    return program(f"{constants}{body}return", "(%x: i32, %f: f32)")


@pytest.mark.parametrize(
    "changed",
    [
        ["%x : i32"],
        ["%f : f32", "%x : i32"],
        ["%x : i32", "%f : f32", "%f : f32"],
        ["%x : i32", "%a : f32"],
        ["%x : i32 punctuation <comma>", "%f : f32"],
    ],
)
@pytest.mark.parametrize("exact", [True, False])
def test_other_output_is_caught(changed, exact):
    what = what_differs(printing("%x : i32", "%f : f32"), printing(*changed), exact)
    assert "of what it prints" in what


def test_output_counts_as_text_and_has_a_tolerance_only_where_rounding_may_change():
    whole = printing("%a : f32")
    assert not what_differs(whole, printing("%a : f32 punctuation <no_punctuation>", r'str "\n"'))
    near = printing("%near : f32")
    assert what_differs(whole, near) == "line 1 of what it prints has '1.00002', not '1'"
    assert not what_differs(whole, near, exact=False)
