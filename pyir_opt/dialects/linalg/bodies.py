"""The bodies that named ops imply: made when an op is read or built, left out when it prints.

A formula runs once for each combination of attributes and types. What it made is kept as a list
of steps, from which each op's own body is copied, and against which a body is recognised.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

from pyir_opt.dialects import arith
from pyir_opt.dialects.iterators import MAP_LIST
from pyir_opt.dialects.linalg.definition import (
    OPERAND_RULES,
    declare_structured,
    dialect,
    write_operands,
)
from pyir_opt.dialects.linalg.generics import generic_attrs
from pyir_opt.dialects.linalg.view import Indexing, Structured, count_inputs, scalar_types
from pyir_opt.dialects.scalars import (
    BINARY,
    Element,
    Emitter,
    Formula,
    Scalar,
    find_op,
    value_of,
    where,
)
from pyir_opt.ir import (
    Attribute,
    Block,
    ComplexType,
    DictAttr,
    FloatType,
    IntegerType,
    Interface,
    Invalid,
    Key,
    OpDef,
    Operation,
    Type,
    Value,
    constant_of,
    optional_key,
    require,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.opdef import Declaration
from pyir_opt.ir.traits import CONSTANT, FIXED_BODY
from pyir_opt.syntax import Draft, Form, Printer, enum_attribute

_CASTS = enum_attribute(dialect, "type_fn", ["cast_signed", "cast_unsigned"])
CAST = Key("cast", _CASTS, "cast_signed")

UNARY = {
    name: f"math.{name}"
    for name in ("exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf")
} | {"abs": "math.absf", "negf": "arith.negf", "reciprocal": "arith.divf", "square": "arith.mulf"}

ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {"select": 3}

# No op has one of these, but MLIR reads them.
enum_attribute(dialect, "unary_fn", list(UNARY))
enum_attribute(dialect, "binary_fn", list(BINARY))
enum_attribute(dialect, "ternary_fn", ["select"])


def apply(function: str, x: Scalar, *others: Scalar) -> Scalar:
    """Applies one of the functions in `ARITY`. It refuses the types that mlir-opt refuses."""
    if function == "select":
        return where(x, *others)
    if function in UNARY:
        require(x.is_float, "unsupported non numeric type")
        if function in ("reciprocal", "square"):
            return 1 / x if function == "reciprocal" else x * x
        return x.apply(find_op(UNARY[function]))
    (y,) = others
    if {type(x.type), type(y.type)} not in ({FloatType}, {IntegerType}, {ComplexType}):
        raise Invalid(
            "Cannot build binary Linalg operation: expects allComplex, allFloatingPoint, or "
            f"allInteger, got '{x.type}' and '{y.type}'"
        )
    return x.combine(function, y)


_FORMULAS: Interface[tuple[Formula, int | None]] = Interface()


def declare_named(
    mnemonic: str,
    summary: str,
    indexing: Callable[[Operation], Indexing],
    formula: Formula,
    arity: int | None,
    **declared: Unpack[Declaration],
) -> OpDef:
    """Adds a structured op of `arity` operands, whose body yields `formula(op, *arguments)`."""
    declared.setdefault("format", NamedForm())
    defn = declare_structured(mnemonic, summary, indexing, **declared)
    _FORMULAS.on(defn)((formula, arity))
    defn.implies(_copy_body)
    defn.traits |= FIXED_BODY
    return defn


class _Step(NamedTuple):
    defn: OpDef
    attrs: DictAttr
    operands: tuple[int | Attribute | None, ...]
    """The number of an argument or a result; the value of a constant; None for anything else."""
    types: tuple[Type, ...]


_known_steps: dict[tuple[object, ...], list[_Step]] = {}


def _implied_steps(op: Operation) -> list[_Step]:
    types = [scalar_types[value.type] for value in op.operands]
    key = (op.defn, op.attrs, *types)
    if key not in _known_steps:
        answer = _FORMULAS.of(op)
        assert answer
        formula, arity = answer
        check_arity(op, arity or len(types))
        block = Block(types)
        emitter = Emitter(Builder(block))
        result = formula(op, *(Element(arg, emitter) for arg in block.args))
        block.append(Operation(find_op("linalg.yield"), [value_of(result)]))
        _known_steps[key] = _steps_of(block)
    return _known_steps[key]


def check_arity(op: Operation, arity: int) -> None:
    count = len(op.operands)
    require(count == arity, f"region expects {arity} args, got {count}")


def _steps_of(block: Block) -> list[_Step]:
    """Constants are compared by value, since a pass may move them out of the body."""
    numbers = {arg: arg.index for arg in block.args}
    steps = []
    for op in block.ops:
        if not op.defn.traits & CONSTANT:
            operands = [numbers[v] if v in numbers else constant_of(v) for v in op.operands]
            steps.append(_Step(op.defn, op.attrs, tuple(operands), op.result_types))
            for result in op.results:
                numbers[result] = len(numbers)
    return steps


def has_implied_body(op: Operation) -> bool:
    """The generic form can give a named op any body, and then no other form can print it."""
    try:
        return _steps_of(op.body) == _implied_steps(op)
    except Invalid:
        return False


def new_body(op: Operation) -> Block:
    """Adds to the op's region a block with an argument for each operand."""
    block = op.regions[0].append(Block([scalar_types[value.type] for value in op.operands]))
    inputs = count_inputs(op)
    for arg in block.args:
        arg.name = "%out" if arg.index >= inputs else f"%in_{arg.index}" if arg.index else "%in"
    return block


def _copy_body(op: Operation) -> None:
    steps, block = _implied_steps(op), new_body(op)
    values = list(block.args)
    for defn, attrs, sources, types in steps:
        operands = [values[s] if isinstance(s, int) else _constant(block, s) for s in sources]
        inner = block.append(Operation(defn, operands, types, attrs, (), (), op.origin))
        for result in inner.results:
            result.name = "%" + defn.name.partition(".")[2]
            values.append(result)


def _constant(block: Block, value: Attribute | None) -> Value:
    assert value
    return Builder(block).build(arith.constant, attrs=[arith.VALUE(value)]).result


CACHED_MAPS = optional_key("linalg.memoized_indexing_maps", MAP_LIST)
"""mlir-opt leaves this cache on convolutions, and shows it only in the generic form."""


def generalized_attrs(view: Structured) -> DictAttr:
    """The attributes that a named op has once it is a `linalg.generic`."""
    kept = view.op.attrs.without(*view.op.defn.keys, CACHED_MAPS.name)
    return kept.updated(*generic_attrs(view.maps, view.iterators, len(view.inputs)))


class NamedForm(Form):
    """`{attrs} ins(...) outs(...) -> type`, with the body left out."""

    rule = "named_operands"
    subrules = (
        *OPERAND_RULES,
        "named_operands: [properties] [dict] ins [outs] [dict] [arrow_types]",
    )

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        properties, attrs, inputs, inits, trailing_attrs, types = parts[0]
        op.add_properties(properties)
        op.add_attrs(attrs)
        op.add_attrs(trailing_attrs)
        op.use_typed(inputs)
        op.use_typed(inits)
        op.add_region(None)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str | None:
        if not has_implied_body(op):
            return None
        prefix, written = self.write_prefix(op, p)
        attrs = p.attrs(op, CACHED_MAPS, *written)
        return f"{prefix}{attrs}{write_operands(op, p)}{p.result_types(op.result_types)}"

    def write_prefix(self, op: Operation, p: Printer) -> tuple[str, Sequence[Key[Any]]]:
        """What comes before the dictionary, and the attributes that this accounts for."""
        return "", ()
