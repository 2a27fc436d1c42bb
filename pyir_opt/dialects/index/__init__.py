"""The `index` dialect: arithmetic on integers as wide as an address, which here is 64 bits.

Nearly every op is an op of `arith` under another name, and takes its meaning and its folds
from there. The target's indices may have 32 bits, so a fold must hold at that width too.
"""

from __future__ import annotations

from math import inf

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.family import LHS, RESULT, RHS, View, elementwise, on_sizes
from pyir_opt.dialects.arith.numbers import signed, unsigned, width_of, wrapped
from pyir_opt.dialects.folds import FOLD_OF_CONSTANTS, Folded, Known, NotFolded, compute, folds
from pyir_opt.dialects.numeric import GIVES_POISON, Array, np
from pyir_opt.ir import (
    I1,
    I32,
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
    Value,
    require,
    wrap,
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
    # The range of an integer depends on its width.
    defn.folds = [fold for fold in model.folds if fold is not arith.decide_extremum]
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
    return arith.compare_integers(op[PREDICATE], x, y, op[LHS].type)


@folds(cmp)
def _decide_comparison(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x < x -> false, and max(x, 1) > 0 -> true"""
    predicate = op[PREDICATE]
    if x is y:
        return arith.is_reflexive(predicate)
    is_signed = predicate[0] != "u"
    return arith.settle(predicate, _bounds(x, known, is_signed), _bounds(y, known, is_signed))


def _bounds(value: Value, known: Known, is_signed: bool) -> tuple[float, float]:
    """Bounds from a constant that has its place in the order whatever the width."""
    greater, lesser = (maxs, mins) if is_signed else (maxu, minu)
    extremum = value.made_by(greater, lesser)
    number = known.integer(extremum[RHS] if extremum else value)
    if number is None or number != wrap(number, I32):
        return -inf, inf
    number = number if is_signed else number % (1 << 64)
    if not extremum:
        return number, number
    return (number, inf) if extremum.defn is greater else (-inf, number)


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
    return wrapped(np.array(width_of(op.result.type)), op.result.type)


@FOLD_OF_CONSTANTS.on(*dialect.ops.values())
def _fold_at_both_widths(op: Operation, known: Known, *operands: Value) -> Folded:
    """f(constants) -> constant, if indices of 32 bits and of 64 agree on it"""
    constants = [attr for attr in map(known.constant, operands) if isinstance(attr, IntAttr)]
    if len(constants) < len(operands) or not (wide := compute(op, constants)):
        return None
    narrow_constants = list(map(_narrowed, constants))
    stand_ins = [Value(attr.type, None, 0) for attr in narrow_constants]
    narrow_result = _narrowed(wide[0])
    narrow_op = Operation(op.defn, stand_ins, [narrow_result.type], op.attrs)
    if compute(narrow_op, narrow_constants) != [narrow_result]:
        raise NotFolded("the result depends on the width of an index")
    return wide


def _narrowed(attr: Attribute) -> IntAttr:
    """What the constant is on a target whose indices have 32 bits."""
    assert isinstance(attr, IntAttr)
    return IntAttr(wrap(attr.value, I32), I32) if attr.type is INDEX else attr
