"""The ops that are more than a function of their operands: branches, loops, variables, `custom`."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.regions import check_one_block, terminator_of
from pyir_opt.dialects.scf.base import (
    ASSIGNMENT_RULES,
    Assignments,
    read_assignments,
    write_assignments,
)
from pyir_opt.dialects.scf.loops import WhileForm
from pyir_opt.dialects.tosa.base import (
    BOOLEANS,
    INPUT,
    OUTPUT,
    TENSOR,
    USUAL_FORMAT,
    check_shape,
    dialect,
    is_quantized,
    same_element,
)
from pyir_opt.dialects.tosa.shapes import INDEX_ELEMENTS
from pyir_opt.ir import (
    INDEX,
    Attribute,
    DenseAttr,
    DictAttr,
    ElementsAttr,
    FunctionType,
    Invalid,
    Key,
    Operand,
    Operands,
    Operation,
    Results,
    SymbolTables,
    TensorType,
    Type,
    Value,
    bare_or_quoted,
    compatible_shapes,
    optional_key,
    require,
    spell_results,
)
from pyir_opt.ir.effects import PURE, MayBeUndefined, Reads, Writes
from pyir_opt.ir.flow import Edge, passing_all
from pyir_opt.ir.keys import ANY_ATTR, ANY_TYPE, STRING, SYMBOL_NAME
from pyir_opt.ir.symbols import check_symbol_parent
from pyir_opt.ir.traits import MAY_ALIAS, REPEATS, SINGLE_BLOCK, TERMINATOR
from pyir_opt.syntax import Draft, Form, Name, Printer, RegionDraft

CONDITION = Operand("condition", BOOLEANS)
INPUTS, OUTPUTS = Operands("input_list", TENSOR), Results("output_list", TENSOR)

dialect.declare(
    "custom",
    "An op of some backend, which may do anything.",
    MAY_ALIAS,
    operands=[INPUTS],
    results=[OUTPUTS],
    attrs=[Key(name, STRING) for name in ("operator_name", "domain_name", "implementation_attrs")],
    format=USUAL_FORMAT,
)


class YieldForm(Form):
    rule = 'values [dict] ":" types'

    def read(self, op: Draft, names: list[Name], attrs: DictAttr | None, types: list[Type]) -> None:
        op.use(names, types)
        op.add_attrs(attrs)

    def write(self, op: Operation, p: Printer) -> str | None:
        if not op.operands:
            return None  # mlir-opt cannot read the `tosa.yield :` that it prints.
        return f" {p.values(op.operands)}{p.attrs(op)} : {p.types(op.operands)}"


yield_ = dialect.declare(
    "yield", "Leaves a region with its values.", TERMINATOR, operands=[INPUTS], format=YieldForm()
)


def _check_match(given: Sequence[Value], wanted: Sequence[Value], what: str) -> None:
    """Unlike in `scf`, a type may be more or less static than the one that it is passed to."""
    require(len(given) == len(wanted), f"require same number of values in {what}")
    for one, other in zip(given, wanted, strict=True):
        types = f"for {what}, but got '{one.type}' and '{other.type}'"
        require(same_element(one, other), f"require same element type {types}")
        require(compatible_shapes(one.type, other.type), f"require same shapes {types}")


def _check_condition(condition: Value) -> None:
    type = condition.type
    is_single = not type.ranked or type.count in (None, 1)
    require(BOOLEANS.accepts(type) and is_single, f"expected one truth value, but got '{type}'")


class IfForm(Form):
    """`%c : tensor<i1> -> T`, or with inputs `%c (%x = %a) : tensor<i1> (T) -> T`."""

    rule = (
        'VALUE [assignments] ":" plain_type [signature] [arrow_types] region "else" region [dict]'
    )
    subrules = ASSIGNMENT_RULES

    def read(
        self,
        op: Draft,
        condition: Name,
        assignments: Assignments | None,
        condition_type: Type,
        signature: FunctionType | None,
        results: Sequence[Type] | None,
        then: RegionDraft,
        otherwise: RegionDraft,
        attrs: DictAttr | None,
    ) -> None:
        require(signature is None or results is None, "expected one list of result types")
        op.use([condition], condition_type)
        # Each region names its own arguments, so the names on the left mean nothing.
        read_assignments(op, assignments or [], signature.inputs if signature else ())
        op.add_region(then)
        op.add_region(otherwise)
        op.add_attrs(attrs)
        op.types = signature.outputs if signature else results or ()

    def write(self, op: Operation, p: Printer) -> str:
        condition, *inputs = op.operands
        names = f" {write_assignments(op.body.args, inputs)}" if inputs else ""
        types = p.show(condition.type) + (f" ({p.types(inputs)})" if inputs else "")
        results = spell_results(op.result_types, p.show)
        regions = " else ".join(map(p.region, op.regions))
        return f" {condition.name}{names} : {types} -> {results} {regions}{p.attrs(op)}"


cond_if = dialect.declare(
    "cond_if",
    "Runs the first region on its inputs if the condition holds, and else the second.",
    SINGLE_BLOCK,
    operands=[CONDITION, INPUTS],
    results=[OUTPUTS],
    regions=["then_graph", "else_graph"],
    effects=PURE,
    format=IfForm(),
)


@cond_if.flows
def _flow_of_if(op: Operation) -> list[Edge]:
    entries = [Edge(op, block, INPUTS.positions(op), block.args) for block in op.blocks]
    return entries + [passing_all(block.terminator, op) for block in op.blocks]


@cond_if.checks_structure
def _check_if(op: Operation) -> None:
    check_one_block(op)
    _check_condition(op[CONDITION])
    for name, region in zip(("then_graph", "else_graph"), op.regions, strict=True):
        _check_match(region.blocks[0].args, op[INPUTS], f"'{name}' arguments and 'input_list'")
        yielded = terminator_of(region, yield_).operands
        _check_match(yielded, op.results, f"'{name}' results and 'output_list'")


while_loop = dialect.declare(
    "while_loop",
    "Runs the second region on its values for as long as the first yields true for them.",
    SINGLE_BLOCK | REPEATS,
    operands=[INPUTS],
    results=[OUTPUTS],
    regions=["cond_graph", "body_graph"],
    effects=[MayBeUndefined()],
    format=WhileForm(),
)


@while_loop.flows
def _flow_of_while(op: Operation) -> list[Edge]:
    """The condition passes nothing on: the body and the results get the values that it got."""
    condition, body = op.blocks
    passing = [
        passing_all(one, to) for one in (op, body.terminator) for to in (condition, body, op)
    ]
    return [*passing, Edge(condition.terminator, body), Edge(condition.terminator, op)]


@while_loop.checks_structure
def _check_while(op: Operation) -> None:
    check_one_block(op)
    verdict, following = (terminator_of(region, yield_).operands for region in op.regions)
    condition, body = op.blocks
    for values, what in (
        (op.results, "'output_list'"),
        (condition.args, "'cond_graph' arguments"),
        (body.args, "'body_graph' arguments"),
        (following, "'body_graph' results"),
    ):
        _check_match(values, op.operands, f"{what} and 'input_list'")
    require(len(verdict) == 1, "require 'cond_graph' only have one result")
    _check_condition(verdict[0])


VARIABLE_NAME, NAME = Key("sym_name", SYMBOL_NAME), Key("name", SYMBOL_NAME)
VAR_SHAPE, ELEMENT = Key("var_shape", INDEX_ELEMENTS), Key("type", ANY_TYPE)
INITIAL_VALUE = optional_key("initial_value", ANY_ATTR)

_MOST_AXES = 1 << 10
"""A splat `var_shape` could otherwise ask for any amount of memory."""


def _shape_of_variable(op: Operation) -> tuple[int | None, ...]:
    return tuple(None if extent < 0 else extent for extent in op[VAR_SHAPE].integers())


class VariableForm(Form):
    """`@v : tensor<2xf32>`, or `@v = dense<0.0> : tensor<2xf32>`."""

    rule = 'SYMBOL [dict] (":" type | "=" literal)'

    def read(self, op: Draft, name: str, attrs: DictAttr | None, written: Attribute) -> None:
        type = written.type if isinstance(written, ElementsAttr) else written
        if not isinstance(type, TensorType):
            raise Invalid("expected a ranked tensor type, or elements of one")
        extents = [-1 if extent is None else extent for extent in type.shape]
        shape = DenseAttr.from_bits(TensorType((type.rank,), INDEX), extents)
        op.add_attrs(attrs)
        op.set(VARIABLE_NAME(name), VAR_SHAPE(shape), ELEMENT(type.element))
        if written is not type:
            op.set(INITIAL_VALUE(written))

    def write(self, op: Operation, p: Printer) -> str | None:
        type, initial = TensorType(_shape_of_variable(op), op[ELEMENT]), op[INITIAL_VALUE]
        if initial and not (isinstance(initial, ElementsAttr) and initial.type is type):
            return None
        value = f"= {p.show(initial)}" if initial else f": {p.show(type)}"
        attrs = p.attrs(op, *op.defn.keys.values())
        return f" @{bare_or_quoted(op[VARIABLE_NAME])}{attrs} {value}"


variable = dialect.declare(
    "variable",
    "Declares a tensor that keeps its value between calls.",
    attrs=[VARIABLE_NAME, VAR_SHAPE, ELEMENT, INITIAL_VALUE],
    format=VariableForm(),
)
variable.checks_structure(check_symbol_parent)


@variable.checks_types
def _check_variable(op: Operation) -> None:
    shape = op[VAR_SHAPE].type
    is_list = shape.rank == 1 and (shape.count or 0) <= _MOST_AXES
    require(is_list, f"expected 'var_shape' to be a list of at most {_MOST_AXES} extents")


variable_read = dialect.declare(
    "variable_read",
    "The value that a variable has now.",
    MAY_ALIAS,
    results=[OUTPUT],
    attrs=[NAME],
    effects=[Reads()],
    format="$name attr-dict `:` type($output)",
)
variable_write = dialect.declare(
    "variable_write",
    "Gives a variable a new value.",
    MAY_ALIAS,
    operands=[INPUT],
    attrs=[NAME],
    effects=[Writes()],
    format="$name attr-dict `,` $input `:` type($input)",
)


@variable_read.checks_symbols
@variable_write.checks_symbols
def _check_access(op: Operation, symbols: SymbolTables) -> None:
    declared = symbols.lookup(op[NAME], op)
    if declared is None or declared.defn is not variable:
        raise Invalid(f"'{op[NAME]}' has not been declared by 'tosa.variable'")
    (value,) = (*op.operands, *op.results)
    same = value.type.element is declared[ELEMENT] or is_quantized(declared[ELEMENT])
    require(same, f"require same element type as the variable, '{declared[ELEMENT]}'")
    check_shape(value, _shape_of_variable(declared), "the value")
