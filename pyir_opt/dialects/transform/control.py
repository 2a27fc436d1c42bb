"""The ops that give a script its structure: sequences, calls, loops and alternatives."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import func
from pyir_opt.dialects.regions import check_one_block, ends_in, terminator_of
from pyir_opt.dialects.transform.base import (
    FAILURE_MODE,
    HANDLE_OR_PARAM,
    OPS,
    PARAMS,
    SIGNATURE,
    declare,
    dialect,
    flags,
    same_kind,
)
from pyir_opt.dialects.transform.directives import SYMBOL_PATH_RULE
from pyir_opt.ir import (
    INDEX,
    DictAttr,
    FunctionType,
    IntAttr,
    Invalid,
    Key,
    Kind,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    Result,
    Results,
    SymbolRefAttr,
    SymbolTables,
    Type,
    optional_key,
    require,
    unknown_op,
)
from pyir_opt.ir.keys import STRING, SYMBOL_PATH, array_of
from pyir_opt.ir.symbols import SYM_NAME, SYM_VISIBILITY, check_symbol_parent, check_visibility
from pyir_opt.ir.traits import ISOLATED, NO_TERMINATOR, SINGLE_BLOCK, SYMBOL_TABLE, TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer

ARGUMENTS, OUTCOMES = Operands("arguments", HANDLE_OR_PARAM), Results("outcomes", HANDLE_OR_PARAM)
ROOT, OPTIONAL_ROOT = Operand("root", OPS), OptionalOperand("root", OPS)
FAILURES = Key("failure_propagation_mode", FAILURE_MODE)

YIELD_FORMAT = "$arguments attr-dict (`:` type($arguments)^)?"
_FAILURES = "`failures` `(` $failure_propagation_mode `)`"
_ARROW = "(`->` type($outcomes)^)?"

yield_ = declare(
    "yield", "Leaves a region with its results.", ARGUMENTS, format=YIELD_FORMAT, traits=TERMINATOR
)


def _check_kinds(given: Sequence[Type], wanted: Sequence[Type], what: str) -> None:
    require(len(given) == len(wanted), f"expects {len(wanted)} {what}, but got {len(given)}")
    for index, (one, other) in enumerate(zip(given, wanted, strict=True)):
        kinds = f"'{one}' and '{other}' are different kinds of handle or parameter"
        require(same_kind(one, other), f"mismatch in {what} at #{index}: {kinds}")


def _check_yields(op: Operation) -> None:
    for block in op.blocks:
        same = block.terminator.operand_types == op.result_types
        require(same, "expects the types of the terminator operands to match the result types")


def _check_entry(op: Operation) -> None:
    """An op that may start a script takes its operands, or else the payload, as its arguments."""
    check_one_block(op)
    for block in op.blocks:
        types = [arg.type for arg in block.args]
        require(types, "expects the entry block to have at least one argument")
        first = "expects the first entry block argument to be of type implementing"
        require(OPS.accepts(types[0]), f"{first} TransformHandleTypeInterface")
        are_handles = all(map(HANDLE_OR_PARAM.accepts, types))
        require(are_handles, "expects trailing entry block arguments to be handles or parameters")
        same = not op.operands or op.operands[0].type is types[0]
        require(same, "expects the type of the block argument to match the type of the operand")
        if op.parent and _check_entry in op.parent.defn.structure_checks:
            require(
                len(op.operands) == len(types), "expects operands to be provided for a nested op"
            )


sequence = declare(
    "sequence",
    "Applies the transforms in its body in order.",
    [OPTIONAL_ROOT, ARGUMENTS, OUTCOMES.typed(OPS), FAILURES],
    regions=["body"],
    format=f"custom<SequenceOperands>($root, $arguments) {_ARROW} {_FAILURES} "
    "attr-dict-with-keyword $body",
)
alternatives = declare(
    "alternatives",
    "Tries each region on a copy of the payload, until one succeeds.",
    [OPTIONAL_ROOT, OUTCOMES.typed(OPS)],
    regions=None,
    traits=ISOLATED,
    format=f"($root^ `:` type($root))? {_ARROW} attr-dict-with-keyword regions",
)
with_pdl_patterns = declare(
    "with_pdl_patterns",
    "Holds PDL patterns, and a transform that refers to them.",
    OPTIONAL_ROOT,
    regions=["body"],
    traits=NO_TERMINATOR | SYMBOL_TABLE | SINGLE_BLOCK,
    format="($root^ `:` type($root))? attr-dict-with-keyword $body",
)
foreach = declare(
    "foreach",
    "Runs its body for each element of its operands.",
    [ARGUMENTS, OUTCOMES, *flags("with_zip_shortest")],
    regions=["body"],
    format="$arguments oilist(`with_zip_shortest` $with_zip_shortest) `:` type($arguments) "
    f"{_ARROW} $body attr-dict",
)

_REGION_NUMBER: Kind[int] = Kind(
    "arbitrary integer attribute",
    lambda attr: attr.value if isinstance(attr, IntAttr) else None,
    lambda number: IntAttr(number, INDEX),
)
tune_alternatives = declare(
    "tune.alternatives",
    "Runs the one of its regions that a tuner has chosen.",
    [OptionalOperand("choice", PARAMS), OUTCOMES],
    [Key("name", STRING), optional_key("selected_region_attr", _REGION_NUMBER)],
    regions=None,
    format="`<` $name `>` "
    "(`selected_region` `=` custom<ValueOrInteger>($choice, $selected_region_attr)^)? "
    f"attr-dict-with-keyword (`:` type($choice)^)? {_ARROW} regions",
)
constrain_params = declare(
    "smt.constrain_params",
    "States constraints on parameters, in the `smt` dialect.",
    [ARGUMENTS.typed(PARAMS), OUTCOMES.typed(PARAMS)],
    regions=["body"],
    format=f"`(` $arguments `)` {SIGNATURE} $body",
)
ends_in(constrain_params, unknown_op("smt.yield"))

for _defn in (sequence, alternatives, foreach, tune_alternatives):
    ends_in(_defn, yield_)
for _defn in (sequence, alternatives, with_pdl_patterns):
    _defn.checks_structure(_check_entry)
for _defn in (sequence, alternatives, tune_alternatives):
    _defn.checks_structure(_check_yields)


@sequence.checks_types
def _check_sequence(op: Operation) -> None:
    has_root = op[OPTIONAL_ROOT] or not op[ARGUMENTS]
    require(has_root, "does not expect extra operands when used as top-level")


@alternatives.checks_types
@tune_alternatives.checks_types
def _check_alternatives(op: Operation) -> None:
    require(op.regions, "expects at least one region")


@tune_alternatives.checks_types
def _check_selection(op: Operation) -> None:
    is_twice = op.operands and "selected_region_attr" in op.attrs.by_name
    require(not is_twice, "expects a selected region as an attribute or a parameter, not both")


@constrain_params.checks_structure
def _check_constraints(op: Operation) -> None:
    same = len(op.body.args) == len(op.operands)
    require(same, "must have the same number of block arguments as operands")
    same = len(op.body.terminator.operands) == len(op.results)
    require(same, "expected terminator to have as many operands as the parent op has results")


@foreach.checks_structure
def _check_foreach(op: Operation) -> None:
    _check_kinds([arg.type for arg in op.body.args], op.operand_types, "block arguments")
    _check_kinds(op.body.terminator.operand_types, op.result_types, "yielded values")


named_sequence = dialect.declare(
    "named_sequence",
    "A sequence of transforms that others can include by name.",
    ISOLATED | SINGLE_BLOCK,
    attrs=[SYM_NAME, SYM_VISIBILITY, func.FUNCTION_TYPE, func.ARG_ATTRS, func.RES_ATTRS],
    regions=["body"],
    format=func.FuncForm(),
    check_types=[check_visibility, func.check_annotations],
)


@named_sequence.checks_structure
def _check_named_sequence(op: Operation) -> None:
    check_symbol_parent(op)
    marker = "transform.with_named_sequence"
    is_allowed = op.parent is None or marker in op.parent.attrs.by_name
    require(is_allowed, f"expects the parent symbol table to have the '{marker}' attribute")
    for index, attrs in enumerate(func.argument_attrs(op)):
        marks = {"transform.readonly", "transform.consumed"} & attrs.by_name.keys()
        require(len(marks) < 2, f"argument #{index} cannot be both readonly and consumed")
        status = "must provide consumed/readonly status for arguments of external or called ops"
        require(marks or op.regions[0].blocks, status)
    if op.regions[0].blocks:
        func.check_entry_arguments(op)
        require(op.body.last, "expects a non-empty block")
        yielded = terminator_of(op.regions[0], yield_).operand_types
        same = tuple(yielded) == op[func.FUNCTION_TYPE].outputs
        require(same, "expected the terminator's operands to have the types of the results")


def _signature_of(symbol: SymbolRefAttr, user: Operation, symbols: SymbolTables) -> FunctionType:
    """The type of the named sequence that the symbol refers to."""
    outer, *inner = symbol.path
    found = symbols.lookup(outer, user)
    for name in inner:
        found = found and symbols.tables[found].get(name)
    if found is None or found.defn is not named_sequence:
        raise Invalid(f"{symbol} does not reference a named transform sequence")
    return found[func.FUNCTION_TYPE]


CALLEE, MATCHER = Key("target", SYMBOL_PATH), Key("matcher", SYMBOL_PATH)

include = declare(
    "include",
    "Applies a named sequence.",
    [ARGUMENTS, OUTCOMES, CALLEE, FAILURES, func.ARG_ATTRS, func.RES_ATTRS],
    format=f"$target {_FAILURES} `(` $arguments `)` {SIGNATURE}",
)


@include.checks_symbols
def _check_include(op: Operation, symbols: SymbolTables) -> None:
    callee = _signature_of(op[CALLEE], op, symbols)
    require(len(op.operands) == len(callee.inputs), "incorrect number of operands for callee")
    for index, (given, wanted) in enumerate(zip(op.operand_types, callee.inputs, strict=True)):
        clash = f"expected operand type '{wanted}', but provided '{given}'"
        require(given is wanted, f"operand type mismatch: {clash} for operand number {index}")
    _check_kinds(op.result_types, callee.outputs, "results")


collect_matching = declare(
    "collect_matching",
    "Gathers what a named sequence yields for each nested op that it matches.",
    [ROOT, OUTCOMES, MATCHER],
    format=f"$matcher `in` $root {SIGNATURE}",
)


@collect_matching.checks_symbols
def _check_collect_matching(op: Operation, symbols: SymbolTables) -> None:
    matcher = _signature_of(op[MATCHER], op, symbols)
    _check_kinds(matcher.inputs, op.operand_types, "matcher arguments")
    _check_kinds(matcher.outputs, op.result_types, "matcher results")


_SYMBOLS = array_of(SYMBOL_PATH, "symbol ref array attribute")
MATCHERS, ACTIONS = Key("matchers", _SYMBOLS), Key("actions", _SYMBOLS)
_MATCH_FLAGS = flags("restrict_root", "flatten_results")


class ForeachMatchForm(Form):
    """`in %root @matcher -> @action, ... : ...`, with each pair on a line of its own."""

    rule = 'match_flags "in" values list{match_action} [dict] ":" signature'
    subrules = (
        '!match_flags: ("restrict_root" | "flatten_results")*',
        'match_action: symbol_path "->" symbol_path',
        SYMBOL_PATH_RULE,
    )

    def read(
        self,
        op: Draft,
        words: list[str],
        names: list[Name],
        pairs: list[tuple[SymbolRefAttr, SymbolRefAttr]],
        attrs: DictAttr | None,
        type: FunctionType,
    ) -> None:
        matchers, actions = zip(*pairs, strict=True)
        op.add_attrs(attrs)
        op.set(MATCHERS(matchers), ACTIONS(actions))
        op.set(*(key(True) for key in _MATCH_FLAGS if key.name in words))
        op.use(names, type.inputs)
        op.types = type.outputs

    def write(self, op: Operation, p: Printer) -> str:
        words = "".join(f" {key.name}" for key in _MATCH_FLAGS if op[key])
        pairs = zip(op[MATCHERS], op[ACTIONS], strict=True)
        lines = ", ".join(f"\n{p.indent}    {matcher} -> {action}" for matcher, action in pairs)
        attrs = p.attrs(op, MATCHERS, ACTIONS, *_MATCH_FLAGS)
        return f"{words} in {p.values(op.operands)} {lines}{attrs} : {p.signature(op)}"


foreach_match = declare(
    "foreach_match",
    "Applies to each nested op the action of the first matcher that accepts it.",
    [ROOT, ARGUMENTS, Result("updated_root", OPS), Results("yielded", HANDLE_OR_PARAM)],
    [MATCHERS, ACTIONS, *_MATCH_FLAGS],
    format=ForeachMatchForm(),
)


@foreach_match.checks_symbols
def _check_foreach_match(op: Operation, symbols: SymbolTables) -> None:
    paired = len(op[MATCHERS]) == len(op[ACTIONS])
    require(paired, "expected the same number of matchers and actions")
    require(op[MATCHERS], "expected at least one match/action pair")
    for pair in zip(op[MATCHERS], op[ACTIONS], strict=True):
        matcher, action = (_signature_of(symbol, op, symbols) for symbol in pair)
        _check_kinds(matcher.inputs, op.operand_types, "matcher arguments")
        _check_kinds(action.inputs, matcher.outputs, "action arguments")
        _check_kinds(action.outputs, op.result_types[1:], "action results")
