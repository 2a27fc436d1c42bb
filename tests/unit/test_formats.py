"""One declaration gives an op's rule, reader, printer, verifier and result types."""

import pytest

from pyir_opt import IRError, dialects, parse, to_text
from pyir_opt.ir import (
    I1,
    INDEX,
    Block,
    Dialect,
    ElementOf,
    FunctionType,
    Invalid,
    Key,
    OpDef,
    Operand,
    Operands,
    OptionalOperand,
    Result,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.keys import PRESENT
from pyir_opt.syntax import Draft, Name
from pyir_opt.syntax.formats import forms

TABLE, PLACE = Operand("table", A_RANKED_TENSOR), Operands("place", INDEX)
LOOKUP = "$table `[` $place `]` attr-dict `:` type($table)"

PROGRAM = """module {
  func.func @f(%t: tensor<2x3xf32>, %i: index) {
    %x = sample.lookup %t[%i, %i] {note = 1 : i64} : tensor<2x3xf32>
    return
  }
}
"""


@pytest.fixture
def declare(monkeypatch):
    dialect = Dialect("sample")
    monkeypatch.setitem(dialects._loaded, "sample", dialect)
    return lambda line: dialect.declare(
        "lookup",
        "One element.",
        operands=[TABLE, PLACE],
        results=[Result("element", ElementOf(TABLE))],
        attrs=[Key("cached", PRESENT, False)],
        format=line,
    )


def test_an_op_is_read_printed_and_built_from_its_declaration(declare):
    lookup = declare(LOOKUP)
    module = parse(PROGRAM)
    assert to_text(module) == PROGRAM
    (op,) = [op for op in module.walk() if op.defn is lookup]
    assert (op[TABLE].name, [index.name for index in op[PLACE]]) == ("%t", ["%i", "%i"])
    assert str(op.result.type) == "f32"
    assert Builder(Block()).build(lookup, op[TABLE], op[PLACE]).result.type is op.result.type


def test_the_verifier_checks_a_derived_type(declare):
    declare(LOOKUP)
    with pytest.raises(IRError, match="element type matches element type of table"):
        parse('func.func @f(%t: tensor<f32>) { "sample.lookup"(%t) : (tensor<f32>) -> i1 return }')


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        (LOOKUP, 'VALUE indices [dict] ":" type'),
        (
            "$table (`at` $place^)? (`cached` $cached^)? attr-dict-with-keyword `:` type($table)",
            'VALUE ["at" values] [keyword{"cached"}] [keyword_dict] ":" type',
        ),
        ("operands attr-dict `:` type(operands)", 'values [dict] ":" types'),
        (f"{LOOKUP} `to` type(results)", 'VALUE indices [dict] ":" type "to" type'),
        (
            "$table `,` $place attr-dict `:` functional-type(operands, results)",
            'VALUE "," [values] [dict] ":" signature',
        ),
    ],
)
def test_a_line_gives_a_rule(declare, line, rule):
    assert forms[declare(line)].rule == rule


@pytest.mark.parametrize(
    ("line", "mistake"),
    [
        ("$table $place `:` type($table)", "must have one attr-dict"),
        ("$table $place attr-dict", r"does not give the type of \$table"),
        ("$table attr-dict `:` type($table)", r"must have the operand \$place once"),
        ("$tabel attr-dict", r"unknown variable '\$tabel'"),
        ("$element attr-dict", r"the result \$element outside a directive"),
        ("$table (`at` $place)? attr-dict", "without exactly one anchor"),
        ("$table attr-dict (`at` $place^", "does not end in"),
        ("$table (`at` $place^ `:` type($table))? attr-dict", "it is not optional"),
        ("$table $place $cached attr-dict", "outside an optional group"),
        ("$table ($cached^)? attr-dict", "with a literal"),
        ("$table oilist($place)", "must start each clause of an oilist with a literal"),
        ("$table `at the` $place", "neither one keyword nor punctuation"),
        ("$table list($place)", "unknown directive"),
    ],
)
def test_a_mistake_in_a_line_is_named(declare, line, mistake):
    with pytest.raises(IRError, match=mistake):
        forms[declare(line)]


def test_ops_that_share_a_template_keep_their_own_names_and_braces(declare):
    declare(LOOKUP)
    second = '    %y = sample.lookup %t[%j, %i] {note = "{0} {"} : tensor<2x3xf32>\n'
    third = second.replace("%y", "%z").replace("%j, %i", "%i, %j")
    program = PROGRAM.replace("index)", "index, %j: index)")
    program = program.replace("    return", f"{second}{third}    return")
    assert to_text(parse(program)) == program


def test_an_integer_must_fit_its_attribute():
    with pytest.raises(IRError, match="out of range"):
        parse("func.func @f(%c: i1) { cf.cond_br %c weights([4294967297, 1]), ^a, ^a ^a: return }")


def test_a_signature_passes_over_an_absent_operand():
    operands = [Operand("a"), OptionalOperand("b"), Operand("c")]
    line = "$a (`and` $b^)? `,` $c attr-dict `:` functional-type(operands, results)"
    defn = OpDef("sample.pair", operands=operands, format=line)
    draft, a, c = Draft(defn, forms[defn], 0), Name(0, 2), Name(4, 6)
    forms[defn].read(draft, a, None, c, None, FunctionType((INDEX, I1), ()))
    assert draft.operands == [(a, INDEX), (c, I1)]
    with pytest.raises(Invalid, match="more types than values"):
        forms[defn].read(draft, a, None, c, None, FunctionType((INDEX, I1), (I1,)))


def test_regions_are_named_in_their_order():
    defn = OpDef("sample.both", regions=["first", "second"], format="$second $first attr-dict")
    with pytest.raises(IRError, match=r"\$first, \$second once, in that order"):
        forms[defn]
