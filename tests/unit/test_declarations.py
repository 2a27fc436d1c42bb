"""A dialect that is declared at run time has types, attributes and every kind of format line."""

import re

import pytest

from pyir_opt import IRError, dialects, parse, parse_attribute, to_text
from pyir_opt.dialects.regions import ends_in
from pyir_opt.ir import (
    F32,
    I32,
    INDEX,
    Dialect,
    Key,
    Operand,
    Operands,
    OptionalOperand,
    OptionalResult,
    optional_key,
    require,
)
from pyir_opt.ir.keys import (
    ANY_ATTR,
    ANY_TYPE,
    BOOL,
    INT64,
    PRESENT,
    STRING,
    floating,
    numbered_enum,
)
from pyir_opt.ir.traits import NO_TERMINATOR, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import AttrDef, Element, TypeDef, custom_directive, enum_attribute

SIZE, ELEMENT = Key("size", INT64), optional_key("element", ANY_TYPE)


@pytest.fixture
def dialect(monkeypatch):
    dialect = Dialect("own")
    monkeypatch.setitem(dialects._loaded, "own", dialect)
    row = TypeDef(dialect, "row", [SIZE, ELEMENT], "`<` $size (`of` $element^)? `>`")
    row.checks(lambda type: require(type[SIZE] > 0, "needs a positive size"))
    TypeDef(dialect, "token")
    TypeDef(dialect, "box", [Key("content", ANY_ATTR)])
    AttrDef(dialect, "range", [SIZE, optional_key("name", STRING)], "`<` struct(params) `>`")
    AttrDef(dialect, "bare", [SIZE], "$size")
    return dialect


def reprinted(*lines):
    """Returns the lines as they are printed, after a trip through the generic form."""
    head = "func.func @f(%i: index, %r: !own.row<4>) {"
    module = parse("\n".join([head, *lines, "return }"]))
    text = to_text(parse(to_text(module, generic=True)))
    return [line.strip() for line in text.splitlines()[2:-3]]


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("!own.token", "!own.token"),
        ("!own<token>", "!own.token"),
        ("!own.row< 0x4 >", "!own.row<4>"),
        ("!own<row<4 of !own.row<2  of f32>>>", "!own.row<4 of !own.row<2 of f32>>"),
        ("tensor<2x!own.row< 4>>", "tensor<2x!own.row<4>>"),
        ('#own.range<name = "a>", size = 2>', '#own.range<size = 2, name = "a>">'),
        ("#own.range<size=2> : i32", "#own.range<size = 2> : i32"),
        ("#own<bare   3>", "#own<bare 3>"),
    ],
)
def test_every_spelling_gives_one_instance(dialect, written, canonical):
    assert str(parse_attribute(written)) == canonical
    assert parse_attribute(written) is parse_attribute(canonical)


def test_an_instance_is_made_and_taken_apart(dialect):
    row = dialect.definitions["!row"]
    assert row(4, F32) is parse_attribute("!own.row<4 of f32>")
    assert (row(4)[SIZE], row(4)[ELEMENT], row.of(F32)) == (4, None, None)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("!own.row<0>", "2:1: error: invalid !own.row: needs a positive size"),
        ("!own.row<x>", "2:10: error: expected integer value, found 'x'"),
        ("!own.row", "expected '<'"),
        ("!own.token<1>", "unexpected '<1>' in !own.token"),
        ("!own.tokn", "unknown type `tokn` in dialect `own`; did you mean 'token'?"),
        ("#own.range<size = 1, size = 2>", "duplicate parameter name: size"),
        ('#own.range<name = "a">', "requires attribute 'size'"),
        ("!own.box<dense_resource<a> : tensor<1xi8>>", "cannot be a dense_resource"),
        ("!own.box<" * 40 + "1" + ">" * 40, "nested more than 32 deep"),
    ],
)
def test_a_bad_instance_is_refused(dialect, written, message):
    with pytest.raises(IRError, match=re.escape(message)):
        parse_attribute(written)


def test_an_alias_in_an_undeclared_parameter_stays_defined(dialect):
    text = '#n = 3 : i32\n"other.op"() : () -> !own.box<!other.type<#n>>'
    assert to_text(parse(text, allow_unregistered=True)).startswith("#n = 3 : i32\n")


def test_the_stripped_form_is_written_and_either_is_read(dialect):
    groups = {
        "operands": [Operand("row", dialect.definitions["!row"].constraint)],
        "attrs": [
            Key("range", dialect.definitions["#range"].kind),
            Key("kind", enum_attribute(dialect, "kind", ["add", "mul"])),
        ],
    }
    dialect.declare("short", "", **groups, format="$kind $row $range attr-dict `:` type($row)")
    line = "qualified($kind) $row qualified($range) attr-dict `to` qualified(type($row))"
    dialect.declare("long", "", **groups, format=line)
    short = "own.short <add> %r <size = 1> : <4>"
    long = "own.long #own.kind<add> %r #own.range<size = 1> to !own.row<4>"
    in_full = long.replace("long", "short").replace(" to", " :")
    assert reprinted(short, in_full, long) == [short, short, long]


def test_clauses_come_in_any_order_and_once(dialect):
    dialect.declare(
        "go",
        "",
        operands=[OptionalOperand("to", INDEX)],
        attrs=[Key("fast", PRESENT, False), optional_key("by", floating(F32))],
        format="oilist(`to` $to | `fast` $fast | `by` `(` $by `)`) attr-dict",
    )
    lines = reprinted("own.go by(0.5) fast to %i", "own.go")
    assert lines == ["own.go to %i fast by(5.000000e-01)", "own.go"]
    with pytest.raises(IRError, match="`fast` clause can appear at most once"):
        reprinted("own.go fast fast")


def test_else_groups_defaults_and_properties(dialect):
    mode = numbered_enum(I32, {"up": 1, "down": 2}, "quoted")
    dialect.declare(
        "pick",
        "",
        operands=[OptionalOperand("at", INDEX)],
        results=[OptionalResult("found")],
        attrs=[Key("mode", mode, "up", stores_default=True), optional_key("safe", BOOL)],
        format="(`at` $at^):(`anywhere`)? ($mode^)? prop-dict attr-dict (`->` type($found)^)?",
    )
    lines = ['%x = own.pick at %i "down" <{safe = true}> {a} -> f32', "own.pick anywhere"]
    assert reprinted(*lines, 'own.pick anywhere "up"') == [*lines, lines[1]]
    with pytest.raises(IRError, match="expected exactly one of"):
        reprinted("own.pick")


def test_regions_may_be_optional_many_or_end_in_an_implied_terminator(dialect):
    end = dialect.declare("end", "", TERMINATOR, format="attr-dict")
    ends_in(dialect.declare("any", "", regions=None, format="regions attr-dict"), end)
    line = "$body (`else` $other^)? attr-dict"
    dialect.declare("try", "", NO_TERMINATOR | SINGLE_BLOCK, regions=["body", "other"], format=line)
    lines = reprinted("own.any { own.end }, {}", "own.try {}", "own.try {} else {}")
    assert lines == ["own.any {", "}, {", "}", "own.try {", "}", "own.try {", "} else {", "}"]


def test_a_dialect_has_directives_of_its_own(dialect):
    @custom_directive(dialect)
    class Stars(Element):
        rule, subrules = "stars", ('!stars: "*"+',)

        def __init__(self, count):
            self.count = count

        def read(self, reading):
            reading.op.set(self.count(len(next(reading.parts))))

        def write(self, op, p):
            return "*" * op[self.count]

    dialect.declare("rate", "", attrs=[SIZE], format="custom<Stars>($size) attr-dict")
    assert reprinted('"own.rate"() {size = 3} : () -> ()', "own.rate * *") == [
        "own.rate ***",
        "own.rate **",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("$a `,` $b $body attr-dict", "where `,` follows $a: ',' could belong to either"),
        ("$a $b $body attr-dict", "where $b follows $a: the same text could belong to either"),
        ("$a `to` $b attr-dict $body", "where $body follows attr-dict: '{' could belong to either"),
    ],
)
def test_a_conflict_is_reported_in_the_words_of_the_line(dialect, line, message):
    operands = [Operands("a", INDEX), Operands("b", INDEX)]
    dialect.declare("two", "", operands=operands, regions=["body"], format=line)
    with pytest.raises(IRError, match=re.escape(f"{message}\nnote: the line is: {line}")):
        reprinted("own.two")


@pytest.mark.parametrize("line", ["(`at` $at^ `by` $by)?", "oilist(`at` $at `by` $by)"])
def test_an_op_with_half_of_an_optional_group_loses_nothing(dialect, line):
    attrs = [optional_key("at", INT64), optional_key("by", INT64)]
    dialect.declare("step", "", attrs=attrs, format=f"{line} attr-dict")
    lines = [f'"own.step"() <{{{name} = 1 : i64}}> : () -> ()' for name in ("at", "by")]
    lines += ["own.step at 1 by 2", "own.step"]
    assert reprinted(*lines) == lines
