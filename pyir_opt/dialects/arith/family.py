"""What the elementwise ops of `arith` and `math` have in common: flags, types and syntax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from pyir_opt.dialects.arith.numbers import signed, wrapped
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import (
    I1,
    AnyTensorType,
    Attribute,
    Constraint,
    Derived,
    Dialect,
    DialectAttr,
    Invalid,
    Key,
    Kind,
    OpDef,
    Operand,
    Operation,
    Result,
    Type,
    TypeOf,
    VectorType,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_BOOL, A_FLOAT, AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import PURE, Effect
from pyir_opt.ir.extents import Extents, Size, Sizes, Symbols, common_shape
from pyir_opt.ir.keys import PRESENT
from pyir_opt.ir.opdef import Declaration, Meaning
from pyir_opt.ir.traits import ELEMENTWISE
from pyir_opt.syntax import AttrDef

dialect = Dialect("arith")

Flags = tuple[str, ...]


def _flag_set(mnemonic: str, cases: Flags, separator: str, **groups: Flags) -> Kind[Flags]:
    """Declares `#arith.mnemonic<a,b>`, where a word may also stand for a group of flags."""
    name = f"arith.{mnemonic}"
    words = {"none": ()} | {case: (case,) for case in cases} | groups
    group_names = {flags: word for word, flags in words.items()}

    def expand(written: Flags) -> Flags:
        return tuple(case for case in cases if any(case in words[word] for word in written))

    def decode(attr: Attribute) -> Flags | None:
        if not (isinstance(attr, DialectAttr) and attr.text.startswith(f"#{name}<")):
            return None
        written = tuple(word.strip() for word in attr.text[len(name) + 2 : -1].split(","))
        return expand(written) if all(word in words for word in written) else None

    def encode(written: Flags) -> Attribute:
        if any(word not in words for word in written):
            raise Invalid(f"expected #{name} to be one of: {', '.join(words)}")
        flags = expand(written)
        return DialectAttr(f"#{name}<{group_names.get(flags) or separator.join(flags)}>")

    kind = Kind(f"#{name} flags", decode, encode, "flags")
    AttrDef(dialect, mnemonic, [Key("flags", kind)], format="$flags")
    return kind


_FAST = ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn")
_FASTMATH_FLAGS = _flag_set("fastmath", _FAST, ",", fast=_FAST)

# Each of these reads as false when no flag is set.
FASTMATH = Key("fastmath", _FASTMATH_FLAGS, (), stores_default=True)
OPTIONAL_FASTMATH = Key("fastmath", _FASTMATH_FLAGS, ())
"""On a cast, and on `complex.powi`, MLIR does not fill the attribute in."""
OVERFLOW = Key(
    "overflowFlags", _flag_set("overflow", ("nsw", "nuw"), ", "), (), stores_default=True
)
EXACT = Key("isExact", PRESENT, False)

FLAG_FORMATS: dict[Key[Any] | None, str] = {
    FASTMATH: "(`fastmath` `` $fastmath^)?",
    OPTIONAL_FASTMATH: "(`fastmath` `` $fastmath^)?",
    OVERFLOW: "(`overflow` `` $overflowFlags^)?",
    EXACT: "(`exact` $isExact^)?",
    None: "",
}
"""How a format line writes each kind of flags."""


BOOLS = A_BOOL.like("bool-like")
FLOATS = A_FLOAT.like("floating-point-like")
INTEGERS = AN_INTEGER_OR_INDEX.like("signless-integer-like")

OPERAND, LHS, RHS = Operand("operand"), Operand("lhs"), Operand("rhs")
RESULT = Result("result")
UNARY, BINARY = (OPERAND,), (LHS, RHS)

Compute = str | Callable[..., Any]
"""A function of arrays. One of NumPy's is given by name, so that NumPy need not load yet."""
View = Callable[[Array, Type], Array]
"""`signed` or `unsigned`."""


def apply(compute: Compute, *operands: Array) -> Any:
    return (getattr(np, compute) if isinstance(compute, str) else compute)(*operands)


def elementwise(
    mnemonic: str,
    traits: int = 0,
    owner: Dialect = dialect,
    summary: str = "",
    **declared: Unpack[Declaration],
) -> Callable[[Meaning], OpDef]:
    """`Dialect.op`, for a pure op on each element. Overflows and NaNs are results, not warnings."""

    def define(meaning: Meaning) -> OpDef:
        def quietly(op: Operation, *operands: Array) -> Any:
            with np.errstate(all="ignore"):
                results = meaning(op, *operands)
            return np.asarray(results) if len(op.results) == 1 else list(map(np.asarray, results))

        quietly.__doc__ = summary or meaning.__doc__
        declared.setdefault("effects", PURE)
        declared.setdefault("shapes", same_shape)
        defn = owner.op(mnemonic, ELEMENTWISE | traits, **declared)(quietly)
        defn.checks_types(_check_containers)
        return defn

    return define


def same_shape(op: Operation, e: Extents) -> Sequence[Sizes]:
    shapes = [e.shape(value) for value in op.operands if value.type.rank]
    return [common_shape(shapes or [()], e)] * len(op.results)


SizeFormula = Callable[..., Size | None]
"""`formula(e, *operands)` is an element of the result, or None if nothing is known of it."""


def each_number(op: Operation, e: Symbols, formula: SizeFormula) -> Sizes | None:
    """Applies the formula to each element, if the analysis tracks those of all the operands."""
    columns = [e.numbers(value) or () for value in op.operands]
    if len(set(map(len, columns))) > 1:
        return None
    return [formula(e, *elements) for elements in zip(*columns, strict=True)]


def on_sizes(defn: OpDef, integers: SizeFormula | None, bools: SizeFormula | None = None) -> None:
    """Declares what the op computes on 64-bit integers, and on `i1`s, which are 0 or 1."""

    @defn.defines_numbers
    def numbers(op: Operation, e: Symbols) -> Sizes | None:
        on_bools = op.operand_types[0].element is I1
        formula = bools if on_bools else None if op.result.type.element is I1 else integers
        return each_number(op, e, formula) if formula else None


def are_natural(e: Symbols, a: Size, b: Size) -> bool:
    """Whether neither can be negative. Then signed and unsigned ops agree, as do all roundings."""
    return e.is_less(a, 0) is False and e.is_less(b, 0) is False


def integer_op(
    mnemonic: str,
    summary: str,
    compute: Compute,
    traits: int = 0,
    *,
    effects: Sequence[Effect] = PURE,
    view: View = signed,
    flags: Key[Any] | None = None,
    operands: Sequence[Operand] = BINARY,
    owner: Dialect = dialect,
) -> OpDef:
    """Declares an op on integers of one type. It computes in 64 bits, and wraps the result."""

    def meaning(op: Operation, *arrays: Array) -> Array:
        type = op.result.type
        return wrapped(apply(compute, *[view(x, type) for x in arrays]), type)

    declared: Declaration = {**of_one_type(INTEGERS, operands, flags), "effects": effects}
    return elementwise(mnemonic, traits, owner, summary, **declared)(meaning)


def float_op(
    mnemonic: str,
    summary: str,
    compute: Compute,
    traits: int = 0,
    operands: Sequence[Operand] = BINARY,
    owner: Dialect = dialect,
) -> OpDef:
    """Declares an op on floats of one type, which NumPy computes exactly or rounds correctly."""
    declare = elementwise(mnemonic, traits, owner, summary, **on_floats(*operands))
    return declare(lambda op, *arrays: apply(compute, *arrays))


def of_one_type(
    types: Constraint,
    operands: Sequence[Operand],
    flags: Key[Any] | None = None,
    results: Sequence[Result] = (RESULT,),
) -> Declaration:
    """The declaration of an op whose operands and results all have the same type."""
    first = operands[0].typed(types)
    same = TypeOf(first, "requires the same type for all operands and results")
    names = " `,` ".join(f"${operand.name}" for operand in operands)
    return {
        "operands": [first, *(operand.typed(same) for operand in operands[1:])],
        "results": [result.typed(same) for result in results],
        "attrs": [flags] if flags else [],
        "format": f"{names} {FLAG_FORMATS[flags]} attr-dict `:` type(${first.name})",
    }


def on_floats(*operands: Operand) -> Declaration:
    return of_one_type(FLOATS, operands, FASTMATH)


def matching_pair(types: Constraint) -> list[Operand]:
    """The two operands, of one type, of an op whose result has another."""
    lhs = LHS.typed(types)
    return [lhs, RHS.typed(TypeOf(lhs, "requires all operands to have the same type"))]


def truth_values(operand: Operand) -> Derived:
    """The type that has an `i1` for each element of the operand."""
    mismatch = "failed to verify that result type has i1 element type and same shape as operands"
    return Derived(operand, lambda type: type.with_element(I1), mismatch, BOOLS)


def _check_containers(op: Operation) -> None:
    inputs, outputs = (
        [type for type in types if isinstance(type, AnyTensorType | VectorType)]
        for types in (op.operand_types, op.result_types)
    )
    if not (inputs or outputs):
        return
    require(inputs, "if a result is non-scalar, then at least one operand must be non-scalar")
    require(
        outputs, "if an operand is non-scalar, then there must be at least one non-scalar result"
    )
    require(
        all(_same_container(type, outputs[0]) for type in inputs + outputs),
        "all non-scalar operands/results must have the same shape and base type",
    )


def _same_container(a: Type, b: Type) -> bool:
    if isinstance(a, VectorType):
        return a.with_element(I1) is b.with_element(I1)
    return type(a) is type(b) and compatible_shapes(a, b)
