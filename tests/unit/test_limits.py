"""Input past a stated limit, or from an unknown dialect, gets a short refusal."""

import re

import pytest
from commands import pyir_opt_after, run

from pyir_opt.ir.limits import MAX_LITERAL_DIGITS, MAX_NESTING

TOO_DEEP = MAX_NESTING + 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module {" * TOO_DEEP + "}" * TOO_DEEP, "nested more than"),
        (f"#a = {'[' * TOO_DEEP}{']' * TOO_DEEP}", "nested more than"),
        (f"#a = {'9' * (MAX_LITERAL_DIGITS + 1)}", "digits"),
        (f"func.func @f() {{ return %{'x' * 5000} : i1 }}", "undeclared"),
        ('"foo.bar"() : () -> ()', "use --allow-unregistered-dialect"),
    ],
    ids=["regions", "attributes", "digits", "name", "dialect"],
)
def test_the_refusal_is_short(text, message):
    refusal = run("pyir-opt", input=text, status=1).stderr
    assert refusal.startswith("<stdin>:1:")
    assert message in refusal
    assert len(refusal) < 1500


def doubling(first, pair, levels=18, sigil="#"):
    """Aliases, of which `a0` is `first` and each later one holds the one before it twice."""
    later = (f"{sigil}a{n + 1} = {pair.replace('@', f'{sigil}a{n}')}" for n in range(levels))
    return "\n".join([f"{sigil}a0 = {first}", *later, ""])


def repeated(line, times=2000):
    return "".join(line.replace("@", str(n)) + "\n" for n in range(times))


def holding(attribute):
    return f"module attributes {{a.b = {attribute}}} {{}}"


ARRAYS = doubling("[1]", "[@, @]")
TUPLES = doubling("i1", "tuple<@, @>", sigil="!")
BOMBS = {
    "one alias": doubling("[1]", "[@, @]", levels=60),
    "many uses": ARRAYS + repeated(holding("[#a18, @]")),
    "one statement repeated": ARRAYS + repeated('"a.b"() {a = #a18} : () -> ()'),
    "one type repeated": ARRAYS + repeated('"a.b@"() : () -> tensor<f32, #a18>'),
    "long numbers": doubling("9" * 3000 + " : i16000", "[@, @]") + holding("#a18"),
    "in opaque text": ARRAYS + repeated("#b@ = [#a18, @]\n" + holding("#a.b<#b@>")),
    "an opaque attribute's type": TUPLES + doubling("#a.b : !a18", "[@, @]") + holding("#a18"),
    "locations": doubling('loc("f":1:1)', "loc(fused[@, @])") + repeated("module {} loc(#a18)"),
    "wide elements": holding(f"dense<[{'-1, ' * 5000}2]> : tensor<5001xi16777215>"),
    "wide splats": repeated(holding("dense<-1> : tensor<@xi16777215>"), 5000),
    "brackets": holding(f'dense<"0x{"05" * 9000}"> : tensor<72000x{"1x" * 9000}i1>'),
    "result names": f'%{"x" * 90_000}:30000 = "a.b"() : () -> (i1{",i1" * 29_999})',
}
WITHIN_1_GB = pyir_opt_after("from resource import *; setrlimit(RLIMIT_AS, (1 << 30, 1 << 30))")


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_text_may_not_stand_for_a_huge_program(kind):
    refusal = run(*WITHIN_1_GB, "--allow-unregistered-dialect", input=BOMBS[kind], status=1).stderr
    assert re.match(r"<stdin>:\d+:\d+: error: .* more than 64 times as long", refusal)


def test_a_long_text_is_not_kept_once_for_each_level_around_it():
    text = holding("[" * 900 + f'"{"x" * 1_500_000}"' + "]" * 900)
    assert run(*WITHIN_1_GB, input=text).stdout.split() == text.replace("{}", "{ }").split()


def test_ops_may_share_a_deep_call_stack():
    frames = (f'#s{n + 1} = loc(callsite("{"f" * 100}":{n}:1 at #s{n}))\n' for n in range(100))
    text = "#s0 = loc(unknown)\n" + "".join(frames) + repeated("module {} loc(#s100)", 5000)
    assert run("pyir-opt", input=text).stdout.count("module") == 5001


def test_long_regions_and_weights_deep_inside_are_printed_in_their_places():
    weights = f'dense<"0x{"0102" * 5000}"> : tensor<10000xi8>'
    text = "module { " * 200 + repeated(holding("@ : i32"), 300) + holding(weights) + " }" * 200
    assert run("pyir-opt", input=text).stdout.split() == text.replace("{}", "{ }").split()
