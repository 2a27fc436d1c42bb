"""The `index` dialect: arithmetic on integers as wide as an address, which here is 64 bits.

Nearly every op is an op of `arith` under another name, and takes its meaning from there.
"""

from __future__ import annotations

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.family import LHS, RESULT, RHS, View, elementwise, on_sizes
from pyir_opt.dialects.arith.numbers import signed, unsigned, width_of, wrapped
from pyir_opt.dialects.numeric import GIVES_POISON, Array, np
from pyir_opt.ir import (
    I1,
    INDEX,
    Attribute,
    Constraint,
    Dialect,
    IntAttr,
    IntegerType,
    Key,
    OpDef,
    Operand,
    Operation,
    Type,
    require,
)
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import BOOL, integer
from pyir_opt.ir.traits import CONSTANT
from pyir_opt.syntax import enum_attribute

dialect = Dialect("index", partial=True)

_TWO_INDICES = [LHS.typed(INDEX), RHS.typed(INDEX)]


def _like(mnemonic: str, model: OpDef) -> OpDef:
    """Declares the op that does to two indices what `model` does to two integers."""
    defn = dialect.declare(
        mnemonic,
        model.summary,
        model.traits,
        operands=_TWO_INDICES,
        results=[RESULT.typed(INDEX)],
        effects=model.effects.declared,
        format="$lhs `,` $rhs attr-dict",
    )
    defn.meaning, defn.shapes, defn.numbers = model.meaning, model.shapes, model.numbers
    if gives_poison := GIVES_POISON.by_definition[model]:
        GIVES_POISON.on(defn)(gives_poison)
    return defn


add = _like("add", arith.addi)
sub = _like("sub", arith.subi)
mul = _like("mul", arith.muli)
divs = _like("divs", arith.divsi)
divu = _like("divu", arith.divui)
ceildivs = _like("ceildivs", arith.ceildivsi)
ceildivu = _like("ceildivu", arith.ceildivui)
floordivs = _like("floordivs", arith.floordivsi)
rems = _like("rems", arith.remsi)
remu = _like("remu", arith.remui)
maxs = _like("maxs", arith.maxsi)
maxu = _like("maxu", arith.maxui)
mins = _like("mins", arith.minsi)
minu = _like("minu", arith.minui)
shl = _like("shl", arith.shli)
shrs = _like("shrs", arith.shrsi)
shru = _like("shru", arith.shrui)
and_ = _like("and", arith.andi)
or_ = _like("or", arith.ori)
xor = _like("xor", arith.xori)


_PREDICATES = enum_attribute(
    dialect, "cmp_predicate", arith.INTEGER_PREDICATES, "keyword", bare=True
)
PREDICATE = Key("pred", _PREDICATES)


@elementwise(
    "cmp",
    owner=dialect,
    operands=_TWO_INDICES,
    results=[RESULT.typed(I1)],
    attrs=[PREDICATE],
    numbers=lambda op, e: arith.compare_sizes(op, e, op[PREDICATE]),
    format="$pred `(` $lhs `,` $rhs `)` attr-dict",
)
def cmp(op: Operation, x: Array, y: Array) -> Array:
    """Compares indices, as signed or as unsigned."""
    return arith.compare_integers(op[PREDICATE], x, y, INDEX)


_CASTABLE = Constraint(
    "integer or index", lambda type: type is INDEX or isinstance(type, IntegerType)
)
INPUT = Operand("input", _CASTABLE)


def _check_cast(op: Operation) -> None:
    source, to = op[INPUT].type, op.result.type
    mismatch = f"operand type '{source}' and result type '{to}' are cast incompatible"
    require((source is INDEX) != (to is INDEX), mismatch)


def _cast(mnemonic: str, summary: str, view: View) -> OpDef:
    return elementwise(
        mnemonic,
        owner=dialect,
        summary=summary,
        operands=[INPUT],
        results=[RESULT.typed(_CASTABLE)],
        format="$input attr-dict `:` type($input) `to` type($result)",
        check_types=[_check_cast],
    )(lambda op, x: wrapped(view(x, op[INPUT].type), op.result.type))


casts = _cast("casts", "Converts between an index and an integer, copying the sign.", signed)
castu = _cast("castu", "Converts between an index and an integer, extending with zeros.", unsigned)

on_sizes(casts, lambda e, x: x)
on_sizes(castu, lambda e, x: x, bools=lambda e, x: x)


VALUE, TRUTH = Key("value", integer(INDEX)), Key("value", BOOL)


@dialect.op(
    "constant",
    CONSTANT,
    results=[RESULT.typed(INDEX)],
    attrs=[VALUE],
    effects=PURE,
    numbers=lambda op, e: [op[VALUE]],
    format="attr-dict $value",
    result_hint=lambda op: [f"idx{op[VALUE]}"],
)
def constant(op: Operation) -> Array:
    """An index."""
    return np.array(op[VALUE], np.int64)


@dialect.op(
    "bool.constant",
    CONSTANT,
    results=[RESULT.typed(I1)],
    attrs=[TRUTH],
    effects=PURE,
    numbers=lambda op, e: [int(op[TRUTH])],
    format="attr-dict $value",
    result_hint=lambda op: ["true" if op[TRUTH] else "false"],
)
def bool_constant(op: Operation) -> Array:
    """True or false."""
    return np.array(op[TRUTH])


@dialect.makes_constants
def _constant_op(value: Attribute, type: Type) -> OpDef | None:
    return {INDEX: constant, I1: bool_constant}.get(type) if isinstance(value, IntAttr) else None


@dialect.op("sizeof", results=[RESULT.typed(INDEX)], effects=PURE, format="attr-dict")
def sizeof(op: Operation) -> Array:
    """The number of bits in an index."""
    return np.array(width_of(INDEX), np.int64)
