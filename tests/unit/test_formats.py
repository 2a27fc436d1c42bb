"""One declaration gives an op's rule, reader, printer, verifier and result types."""

import pytest

from pyir_opt import IRError, dialects, parse, to_text
from pyir_opt.ir import INDEX, Block, Dialect, ElementOf, Key, Operand, Operands, Result
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.keys import PRESENT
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
        ("$table attr-dict `:` type($table)", r"does not have the operand \$place"),
        ("$tabel attr-dict", r"unknown variable '\$tabel'"),
        ("$element attr-dict", r"the result \$element outside a directive"),
        ("$table (`at` $place)? attr-dict", "without exactly one anchor"),
        ("$table oilist($place)", "unknown directive"),
    ],
)
def test_a_mistake_in_a_line_is_named(declare, line, mistake):
    with pytest.raises(ValueError, match=mistake):
        forms[declare(line)]
