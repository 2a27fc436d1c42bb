"""Input past a stated limit, or from an unknown dialect, gets a short refusal."""

import pytest
from commands import run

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
