"""What the ops of `arith`, `index` and `math` compute on one element, as formulas.

A result is poison if an operand is, or if the op breaks a promise such as `nsw`. Only a division
has undefined behaviour. Where MLIR 22's documentation is silent, as on a float that is too large
for `fptosi`, an op means what the LLVM instruction that it lowers to does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import z3

from pyir_opt.debug.proofs.terms import (
    FALSE,
    Scalar,
    any_of,
    check_attributes,
    choose_scalar,
    describe,
    float_sort,
    from_bits,
    known_integer,
    uninterpreted,
    width,
)
from pyir_opt.dialects import arith, index
from pyir_opt.dialects.arith.numbers import ROUNDING_MODES
from pyir_opt.dialects.numeric import GIVES_POISON
from pyir_opt.ir import FloatType, Operation, Type, Value, traits

Bits: TypeAlias = z3.BitVecRef
Float: TypeAlias = z3.FPRef
Bool: TypeAlias = z3.BoolRef


class Computed(NamedTuple):
    results: Sequence[Scalar]
    undefined: Bool = FALSE
    """The condition under which the op has undefined behaviour."""


Encoding = Callable[..., Computed]
"""`encoding(op, *operands)`. It need not pass on the poison of its operands."""

ENCODINGS: dict[str, Encoding] = {}


def encodes(*names: str) -> Callable[[Encoding], Encoding]:
    def register(encoding: Encoding) -> Encoding:
        ENCODINGS.update(dict.fromkeys(names, encoding))
        return encoding

    return register


def _integer(bits: Bits, poison: Bool = FALSE) -> Computed:
    return Computed([Scalar(bits, poison)])


def _bit(condition: Bool) -> Bits:
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def _type(op: Operation) -> Type:
    return op.results[0].type.element


# ---- Integers

_EXTENSIONS = {"nsw": z3.SignExt, "nuw": z3.ZeroExt}


def _wrapping(name: str, compute: Callable[[Bits, Bits], Bits], *, doubles: bool = False) -> None:
    """The op overflows if it would give another number with more bits."""

    @encodes(name)
    def encode(op: Operation, x: Scalar, y: Scalar) -> Computed:
        bits, more = compute(x.bits, y.bits), x.bits.size() if doubles else 1
        extensions = [_EXTENSIONS[flag] for flag in op[arith.OVERFLOW]]
        overflows = (
            compute(extend(more, x.bits), extend(more, y.bits)) != extend(more, bits)
            for extend in extensions
        )
        return _integer(bits, any_of(overflows))


_wrapping("arith.addi", operator.add)
_wrapping("arith.subi", operator.sub)
_wrapping("arith.muli", operator.mul, doubles=True)


def _total(name: str, compute: Callable[..., Bits]) -> None:
    encodes(name)(lambda op, *operands: _integer(compute(*(x.bits for x in operands))))


_total("arith.andi", operator.and_)
_total("arith.ori", operator.or_)
_total("arith.xori", operator.xor)
_total("arith.maxsi", lambda x, y: z3.If(x > y, x, y))
_total("arith.minsi", lambda x, y: z3.If(x < y, x, y))
_total("arith.maxui", lambda x, y: z3.If(z3.UGT(x, y), x, y))
_total("arith.minui", lambda x, y: z3.If(z3.ULT(x, y), x, y))
_total("math.absi", lambda x: z3.If(x < 0, -x, x))


@encodes("arith.shli")
def _shift_left(op: Operation, x: Scalar, amount: Scalar) -> Computed:
    bits, back = x.bits << amount.bits, {"nsw": operator.rshift, "nuw": z3.LShR}
    lost = [back[flag](bits, amount.bits) != x.bits for flag in op[arith.OVERFLOW]]
    return _integer(bits, any_of([z3.UGE(amount.bits, bits.size()), *lost]))


def _shift_right(name: str, shift: Callable[[Bits, Bits], Bits]) -> None:
    @encodes(name)
    def encode(op: Operation, x: Scalar, amount: Scalar) -> Computed:
        bits = shift(x.bits, amount.bits)
        lost = bits << amount.bits != x.bits if op[arith.EXACT] else FALSE
        return _integer(bits, any_of([z3.UGE(amount.bits, bits.size()), lost]))


_shift_right("arith.shrsi", operator.rshift)
_shift_right("arith.shrui", z3.LShR)


_POISON_TRAPS = z3.Bool("poison traps")
"""A division by poison is poison in MLIR, but undefined in LLVM. A proof must hold either way."""
_REMAINDER_TRAPS = z3.Bool("remainder traps")
"""Likewise, the remainder of the least integer and -1 is 0 in MLIR, but undefined in LLVM."""


def _may_be(x: Scalar, number: int) -> Bool:
    return z3.If(x.poison, _POISON_TRAPS, x.bits == number)


def _division(name: str, compute: Callable[[Bits, Bits], Bits], *, is_signed: bool = False) -> None:
    """A signed one overflows on the least integer and -1."""

    @encodes(name)
    def encode(op: Operation, x: Scalar, y: Scalar) -> Computed:
        remainder = (z3.SRem if is_signed else z3.URem)(x.bits, y.bits)
        inexact = remainder != 0 if op[arith.EXACT] else FALSE
        least = 1 << x.bits.size() - 1
        overflows = z3.And(_may_be(x, least), _may_be(y, -1)) if is_signed else FALSE
        if compute is z3.SRem:
            overflows = z3.And(overflows, _REMAINDER_TRAPS)
        quotient = Scalar(compute(x.bits, y.bits), inexact)
        return Computed([quotient], any_of([_may_be(y, 0), overflows]))


def floor_divide(x: Bits, y: Bits) -> Bits:
    return z3.If(z3.And(z3.SRem(x, y) != 0, (x < 0) != (y < 0)), x / y - 1, x / y)


def ceil_divide(x: Bits, y: Bits) -> Bits:
    return z3.If(z3.And(z3.SRem(x, y) != 0, (x < 0) == (y < 0)), x / y + 1, x / y)


_division("arith.divsi", operator.truediv, is_signed=True)
_division("arith.floordivsi", floor_divide, is_signed=True)
_division("arith.ceildivsi", ceil_divide, is_signed=True)
_division("arith.divui", z3.UDiv)
_division("arith.ceildivui", lambda x, y: z3.If(x == 0, x, z3.UDiv(x - 1, y) + 1))
_division("arith.remsi", z3.SRem, is_signed=True)
_division("arith.remui", z3.URem)


@encodes("arith.addui_extended")
def _add_with_carry(op: Operation, x: Scalar, y: Scalar) -> Computed:
    total = x.bits + y.bits
    return Computed([Scalar(total), Scalar(_bit(z3.ULT(total, x.bits)))])


@encodes("arith.mulsi_extended", "arith.mului_extended")
def _full_product(op: Operation, x: Scalar, y: Scalar) -> Computed:
    n, extend = x.bits.size(), z3.SignExt if op.defn is arith.mulsi_extended else z3.ZeroExt
    high = z3.Extract(2 * n - 1, n, extend(n, x.bits) * extend(n, y.bits))
    return Computed([Scalar(x.bits * y.bits), Scalar(high)])


_INTEGER_RELATIONS = {
    "eq": operator.eq, "slt": operator.lt, "sle": operator.le, "ult": z3.ULT, "ule": z3.ULE,
    "ne": operator.ne, "sgt": operator.gt, "sge": operator.ge, "ugt": z3.UGT, "uge": z3.UGE,
}  # fmt: skip


@encodes("arith.cmpi", "index.cmp")
def _compare_integers(op: Operation, x: Scalar, y: Scalar) -> Computed:
    predicate = op[arith.CMPI_PREDICATE if op.defn is arith.cmpi else index.PREDICATE]
    return _integer(_bit(_INTEGER_RELATIONS[predicate](x.bits, y.bits)))


def _resized(bits: Bits, size: int, extend: Callable[[int, Bits], Bits]) -> Bits:
    more = size - bits.size()
    return extend(more, bits) if more > 0 else z3.Extract(size - 1, 0, bits)


@encodes("arith.extsi", "arith.index_cast", "index.casts")
def _resize_signed(op: Operation, x: Scalar) -> Computed:
    return _integer(_resized(x.bits, width(_type(op)), z3.SignExt))


@encodes("arith.extui", "arith.index_castui", "index.castu")
def _resize_unsigned(op: Operation, x: Scalar) -> Computed:
    return _integer(_resized(x.bits, width(_type(op)), z3.ZeroExt))


@encodes("arith.trunci")
def _truncate(op: Operation, x: Scalar) -> Computed:
    bits = z3.Extract(width(_type(op)) - 1, 0, x.bits)
    restored = (_resized(bits, x.bits.size(), _EXTENSIONS[flag]) for flag in op[arith.OVERFLOW])
    return _integer(bits, any_of(wide != x.bits for wide in restored))


encodes("index.sizeof")(lambda op: _integer(z3.BitVecVal(width(_type(op)), width(_type(op)))))

# The other ops of `index` share their meaning with one of `arith`, and so its encoding.
_BY_MEANING = {defn.meaning: defn.name for defn in arith.dialect.ops.values()}
for _defn in index.dialect.ops.values():
    if _defn.meaning in _BY_MEANING:
        ENCODINGS[_defn.name] = ENCODINGS[_BY_MEANING[_defn.meaning]]


# ---- Floats

_NEAREST = z3.RNE()
_MODES = dict(zip(ROUNDING_MODES, (_NEAREST, z3.RTN(), z3.RTP(), z3.RTZ(), z3.RNA()), strict=True))


def _float(op: Operation, number: Float, *operands: Scalar) -> Computed:
    """The result of arithmetic. If it is a NaN, which one it is depends on the machine."""
    type = _type(op)
    if all(z3.is_fp_value(x.number) for x in operands):
        number = z3.simplify(number)
    some = uninterpreted(f"NaN of {op.name}", [x.bits for x in operands], _sort_of_bits(type))
    usual = z3.BitVecVal(-1, width(type))
    nan = z3.If(z3.fpIsNaN(from_bits(some, type).number), some, usual)
    return Computed([Scalar(z3.If(z3.fpIsNaN(number), nan, z3.fpToIEEEBV(number)), FALSE, number)])


def _sort_of_bits(type: Type) -> z3.SortRef:
    return z3.BitVecSort(width(type))


def _arithmetic(name: str, compute: Callable[..., Float], *modes: z3.FPRMRef) -> None:
    encodes(name)(lambda op, *xs: _float(op, compute(*modes, *(x.number for x in xs)), *xs))


def _is_below(x: Float, y: Float) -> Bool:
    """As `x < y`, but -0.0 is below +0.0."""
    return z3.Or(z3.fpLT(x, y), z3.And(z3.fpIsNegative(x), z3.fpIsPositive(y)))


def _is(x: Float, number: float) -> bool:
    return bool(z3.is_fp_value(x) and x.eq(z3.FPVal(number, x.sort())))


# These four know a few identities, on which the solver would spend its whole limit in each use.


def add(x: Float, y: Float) -> Float:
    return x if _is(y, -0.0) else y if _is(x, -0.0) else z3.fpAdd(_NEAREST, x, y)


def subtract(x: Float, y: Float) -> Float:
    return x if _is(y, 0.0) else z3.fpSub(_NEAREST, x, y)


def multiply(x: Float, y: Float) -> Float:
    x, y = _without_both_signs(x, y)
    return x if _is(y, 1.0) else y if _is(x, 1.0) else z3.fpMul(_NEAREST, x, y)


def divide(x: Float, y: Float) -> Float:
    if z3.is_fp_value(y):
        one = z3.FPVal(1.0, y.sort())
        above, below = (z3.simplify(z3.fpDiv(mode, one, y)) for mode in (z3.RTP(), z3.RTN()))
        if above.eq(below) and above.isNormal():  # The reciprocal is exact.
            return multiply(x, above)
    return z3.fpDiv(_NEAREST, *_without_both_signs(x, y))


def _without_both_signs(x: Float, y: Float) -> tuple[Float, Float]:
    are_negated = z3.is_app_of(x, z3.Z3_OP_FPA_NEG) and z3.is_app_of(y, z3.Z3_OP_FPA_NEG)
    return (x.arg(0), y.arg(0)) if are_negated else (x, y)


_arithmetic("arith.addf", add)
_arithmetic("arith.subf", subtract)
_arithmetic("arith.mulf", multiply)
_arithmetic("arith.divf", divide)
_arithmetic("arith.maximumf", lambda x, y: z3.If(z3.Or(z3.fpIsNaN(y), _is_below(x, y)), y, x))
_arithmetic("arith.minimumf", lambda x, y: z3.If(z3.Or(z3.fpIsNaN(y), _is_below(y, x)), y, x))
_arithmetic("arith.maxnumf", lambda x, y: z3.If(z3.Or(z3.fpIsNaN(x), _is_below(x, y)), y, x))
_arithmetic("arith.minnumf", lambda x, y: z3.If(z3.Or(z3.fpIsNaN(x), _is_below(y, x)), y, x))
for _name, _mode in zip(
    ("roundeven", "floor", "ceil", "trunc", "round"), _MODES.values(), strict=True
):
    _arithmetic(f"math.{_name}", z3.fpRoundToIntegral, _mode)


@encodes("arith.remf")
def _remainder(op: Operation, x: Scalar, y: Scalar) -> Computed:
    """The solver's remainder is that of the nearest quotient, and this one rounds toward zero."""
    dividend, divisor = z3.fpAbs(x.number), z3.fpAbs(y.number)
    nearest = z3.fpRem(dividend, divisor)
    is_negative = z3.fpLT(nearest, z3.fpPlusZero(nearest.sort()))
    size = z3.fpAbs(z3.If(is_negative, z3.fpAdd(_NEAREST, nearest, divisor), nearest))
    return _float(op, z3.If(z3.fpIsNegative(x.number), z3.fpNeg(size), size), x, y)


def _sign_bit(x: Scalar) -> int:
    return 1 << int(x.bits.size()) - 1


@encodes("arith.negf")
def _negate(op: Operation, x: Scalar) -> Computed:
    return Computed([Scalar(x.bits ^ _sign_bit(x), FALSE, z3.fpNeg(x.number))])


@encodes("math.absf")
def _clear_sign(op: Operation, x: Scalar) -> Computed:
    return Computed([Scalar(x.bits & ~_sign_bit(x), FALSE, z3.fpAbs(x.number))])


@encodes("math.copysign")
def _copy_sign(op: Operation, x: Scalar, y: Scalar) -> Computed:
    return Computed([from_bits(x.bits & ~_sign_bit(x) | y.bits & _sign_bit(x), _type(op))])


encodes("arith.bitcast")(lambda op, x: Computed([from_bits(x.bits, _type(op))]))

_FLOAT_RELATIONS = {
    "eq": z3.fpEQ, "lt": z3.fpLT, "le": z3.fpLEQ, "ne": z3.fpNEQ, "gt": z3.fpGT, "ge": z3.fpGEQ,
}  # fmt: skip


@encodes("arith.cmpf")
def _compare_floats(op: Operation, x: Scalar, y: Scalar) -> Computed:
    predicate = op[arith.CMPF_PREDICATE]
    relation = _FLOAT_RELATIONS.get(predicate[1:])
    on_numbers = relation(x.number, y.number) if relation else predicate in ("ord", "true")
    on_nan = predicate[0] == "u" or predicate == "true"
    is_unordered = z3.Or(z3.fpIsNaN(x.number), z3.fpIsNaN(y.number))
    return _integer(_bit(z3.If(is_unordered, on_nan, on_numbers)))


def _classification(name: str, test: Callable[[Float], Bool]) -> None:
    encodes(name)(lambda op, x: _integer(_bit(test(x.number))))


_classification("math.isnan", z3.fpIsNaN)
_classification("math.isinf", z3.fpIsInf)
_classification("math.isnormal", z3.fpIsNormal)
_classification("math.isfinite", lambda x: z3.Not(z3.Or(z3.fpIsNaN(x), z3.fpIsInf(x))))


@encodes("arith.extf", "arith.truncf")
def _convert_float(op: Operation, x: Scalar) -> Computed:
    return _float(op, z3.fpFPToFP(_MODES[op[arith.ROUNDING]], x.number, float_sort(_type(op))), x)


@encodes("arith.sitofp", "arith.uitofp")
def _integer_to_float(op: Operation, x: Scalar) -> Computed:
    convert = z3.fpSignedToFP if op.defn is arith.sitofp else z3.fpUnsignedToFP
    number = convert(_NEAREST, x.bits, float_sort(_type(op)))
    return Computed([Scalar(z3.fpToIEEEBV(number), FALSE, number)])


@encodes("arith.fptosi", "arith.fptoui")
def _float_to_integer(op: Operation, x: Scalar) -> Computed:
    size, is_signed = width(_type(op)), op.defn is arith.fptosi
    bits = (z3.fpToSBV if is_signed else z3.fpToUBV)(z3.RTZ(), x.number, z3.BitVecSort(size))
    whole = z3.fpRoundToIntegral(z3.RTZ(), x.number)
    # A limit that is too large for the float's type becomes an infinity, which is as good.
    limit = z3.fpRealToFP(_NEAREST, z3.RealVal(1 << size - is_signed), whole.sort())
    least = z3.fpNeg(limit) if is_signed else z3.fpPlusZero(whole.sort())
    fits = z3.And(z3.fpGEQ(whole, least), z3.fpLT(whole, limit), z3.Not(z3.fpIsInf(whole)))
    return _integer(bits, z3.Not(fits))


# ---- Any scalar op

_ATTRIBUTES = {"predicate", "pred", "overflowFlags", "isExact", "fastmath", "roundingmode"}
"""Those that the encodings read."""

_PROMISES = {"nnan": z3.fpIsNaN, "ninf": z3.fpIsInf}
"""The `fastmath` flags that make poison. The others let a compiler choose among results."""

_SHOWS_NAN_BITS = ("arith.bitcast", "math.copysign")


def is_scalar_op(op: Operation) -> bool:
    is_ours = op.defn.dialect_name in ("arith", "index", "math") and op.defn.meaning
    return bool(is_ours) and not op.defn.traits & traits.CONSTANT


def latitude(op: Operation) -> str | None:
    """Names the op with its flags, if it has a choice of results on the same operands.

    `maxnumf` and `minnumf` have one without any flag: of +0.0 and -0.0, they may give either.
    """
    flags = [flag for flag in op[arith.FASTMATH] if flag not in _PROMISES]
    if flags:
        return f"{op.name} fastmath<{','.join(flags)}>"
    return op.name if op.defn in (arith.maxnumf, arith.minnumf) else None


Orders = dict[tuple[str, frozenset[int]], Sequence[Scalar]]
"""The operands of each commutative op on floats, as either function first had them."""


class Encoder:
    """Encodes the scalar ops of the source, or of the target.

    A target must be right whichever result an op with `latitude` chooses, so its choice is an
    uninterpreted function. A source may choose what suits the proof. It follows the target for the
    kinds of op that the target has too, which are the `free` ones, and is otherwise exact.
    """

    def __init__(self, free: Collection[str], orders: Orders) -> None:
        self.free = free
        self.orders = orders
        self.unknowns: list[str] = []
        """Describes each op of whose results the solver knows less than the interpreter does."""
        self.shown_nans: list[Bool] = []
        """The conditions under which the bits of a NaN, which no pass need keep, come to matter."""
        self.floats: dict[int, z3.ExprRef] = {}
        """The floats that its ops have taken and given, by the solver's ids for them."""
        self.has_made_up_numbers = False
        """Whether an op may give poison, where the interpreter gives some number."""

    def encode(self, op: Operation, operands: Sequence[Scalar]) -> Computed:
        check_attributes(op, _ATTRIBUTES)
        if op.defn is arith.select:
            condition, x, y = operands
            chosen = choose_scalar(condition.bits == 1, x, y)
            return Computed([chosen._replace(poison=any_of([condition.poison, chosen.poison]))])
        if op.defn.traits & traits.COMMUTATIVE and operands[0].number is not None:
            # The solver is slow to see that floats commute, so each pair keeps its first order.
            ids = [z3.AstRef.get_id(x.number) for x in operands]
            first = self.orders.setdefault((op.name, frozenset(ids)), operands)[0]
            operands = operands if z3.AstRef.get_id(first.number) == ids[0] else operands[::-1]
        if op.name in _SHOWS_NAN_BITS and operands[-1].number is not None:
            self.shown_nans.append(z3.fpIsNaN(operands[-1].number))
        results, undefined = self._compute(op, operands)
        floats = [x.number for x in (*operands, *results) if x.number is not None]
        self.floats.update((z3.AstRef.get_id(x), x) for x in floats)
        promises = [_PROMISES[flag] for flag in op[arith.FASTMATH] if flag in _PROMISES]
        self.has_made_up_numbers |= bool(promises or GIVES_POISON.of(op))
        poison = [*(x.poison for x in operands), *(test(x) for test in promises for x in floats)]
        results = [x._replace(poison=any_of([x.poison, *poison])) for x in results]
        return Computed(results, undefined)

    def _compute(self, op: Operation, operands: Sequence[Scalar]) -> Computed:
        choice = latitude(op)
        if choice not in self.free:
            choice = None
        if choice not in (None, op.name) or not _is_encoded(op, operands):
            return self._uninterpreted(op, choice or op.name, operands)
        computed = ENCODINGS[op.name](op, *operands)
        if choice is None:
            return computed
        self.unknowns.append(describe(op))
        x, y = operands
        zero = choose_scalar(uninterpreted(choice, [x.number, y.number], z3.BoolSort()), x, y)
        are_zeros = z3.And(z3.fpIsZero(x.number), z3.fpIsZero(y.number))
        return Computed([choose_scalar(are_zeros, zero, computed.results[0])])

    def _uninterpreted(self, op: Operation, name: str, operands: Sequence[Scalar]) -> Computed:
        """Knows only that the same op gives the same results on the same operands."""
        self.unknowns.append(describe(op))
        # On a float that the solver lacks, the promises and the range of a cast are unknown too.
        may_be_poison = _has_foreign_float(op)
        attrs = [one for one in op.attrs.by_name.items() if may_be_poison or one[0] != "fastmath"]
        name = f"{name} {attrs} {[type.element for type in op.operand_types + op.result_types]}"
        by_bits = op.name in _SHOWS_NAN_BITS
        args = [x.bits if x.number is None or by_bits else x.number for x in operands]

        def holds(fact: str) -> Bool:
            return uninterpreted(f"{name} {fact}", args, z3.BoolSort())

        def result(value: Value) -> Scalar:
            type = value.type.element
            x = from_bits(uninterpreted(f"{name} {value.index}", args, _sort_of_bits(type)), type)
            if x.number is not None:
                (x,) = _float(op, x.number, *operands).results
            return x._replace(poison=holds("is poison")) if may_be_poison else x

        results = list(map(result, op.results))
        if op.defn.effects.speculatable:
            return Computed(results)
        is_poison = any_of(x.poison for x in operands)
        return Computed(results, z3.If(is_poison, _POISON_TRAPS, holds("is undefined")))


def _has_foreign_float(op: Operation) -> bool:
    elements = (type.element for type in op.operand_types + op.result_types)
    return any(isinstance(type, FloatType) and float_sort(type) is None for type in elements)


def _is_encoded(op: Operation, operands: Sequence[Scalar]) -> bool:
    if _has_foreign_float(op):
        return op.defn is arith.bitcast
    if op.defn is arith.remf:
        # Its circuit is too large for the solver, even on 16 bits.
        return all(known_integer(x.bits) is not None for x in operands)
    return op.name in ENCODINGS
