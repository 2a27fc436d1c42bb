"""Changes the types of an op in place, and casts its results back for the ops that use them.

    %d = tensor.cast %x : tensor<4xf32> to tensor<?xf32>        %s = f(%x) : tensor<4xf32>
    %r = f(%d) : tensor<?xf32>                             ->   %r = tensor.cast %s

The users of `%r` then take in the new cast in their turn, so static extents travel through the
program. Types only ever become more static, which is why that ends.

A cast is a view, so such an edit leaves every read and write in the buffer where it was, and needs
no leave from `buffers.legality`. The verifier's own checks decide whether the new types are valid,
so no rule repeats what an op demands of its operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from pyir_opt.dialects.builders import build_cast, op_for
from pyir_opt.dialects.mixed import merge, split
from pyir_opt.ir import (
    NO_ATTRS,
    SEGMENTS,
    DictAttr,
    Invalid,
    MemRefType,
    OpDef,
    Operation,
    Region,
    Shape,
    TensorType,
    Type,
    Value,
    integer_of,
    traits,
)
from pyir_opt.ir.layouts import strided_layout
from pyir_opt.ir.purity import checks_extents
from pyir_opt.ir.verifier import check_signature
from pyir_opt.rewrite import Rewriter

CASTS = ("tensor.cast", "memref.cast")

_LARGEST = 1 << 63
"""No number in a type or in a list of bounds may reach this."""
_FURTHEST = 64
"""How many ops one search may pass, so that all searches together take linear time."""


def numbers_in(type: Type) -> Shape:
    """What a ranked type may know or leave open: its extents, and a memref's strides and offset."""
    layout = strided_layout(type)
    return (*type.shape, *layout.strides, layout.offset) if layout else type.shape


def knows_all_of(type: Type, other: Type) -> bool:
    """Whether a cast from the first type to the other only forgets."""
    if not (type.ranked and other.ranked) or encoding_of(type) is not encoding_of(other):
        return False
    pairs = zip(numbers_in(type), numbers_in(other), strict=False)
    return all(stated in (None, known) for known, stated in pairs)


def encoding_of(type: Type) -> object:
    return type.encoding if isinstance(type, TensorType) else None


def most_static(value: Value) -> Value:
    """The source of a cast that only forgets, or else the value itself."""
    cast = value.made_by(*CASTS)
    return cast.operands[0] if cast and knows_all_of(cast.operands[0].type, value.type) else value


def with_shape(type: Type, shape: Shape) -> Type:
    if isinstance(type, MemRefType):
        return MemRefType(shape, type.element, type.layout, type.space)
    return TensorType(shape, type.element, type.encoding) if isinstance(type, TensorType) else type


def constant_size(value: Value) -> int | None:
    """The number in a constant, unless it is negative: no type or list of sizes could hold that."""
    number = integer_of(value)
    return None if number is None or number < 0 else number


def _constant_stride(value: Value) -> int | None:
    number = integer_of(value)
    return number if number and abs(number) < _LARGEST else None


def with_numbers(
    op: Operation, size_of: Callable[[Value], int | None] = constant_size
) -> tuple[list[Value], DictAttr]:
    """The operands and attributes that the op has, once the known numbers have left its operands.

    By MLIR's convention, the numbers for a group such as `offsets` are in `static_offsets`. If
    there is no such list for `sizes`, they are in the result's type, which is the caller's to set.
    """
    groups, attrs = op.operand_groups(), op.attrs
    for position, group in enumerate(op.defn.operands):
        number_of = _constant_stride if group.name == "strides" else size_of
        key = op.defn.keys.get(f"static_{group.name}")
        if key or group.name == "sizes":
            items = [one if (n := number_of(one)) is None else n for one in groups[position]]
            static, groups[position] = split(merge(op[key], items) if key else items)
            attrs = attrs.updated(key(static)) if key else attrs
    if op.defn.segmented:
        attrs = attrs.updated(SEGMENTS(tuple(map(len, groups))))
    return [value for group in groups for value in group], attrs


def sketch(
    defn: OpDef, operands: Sequence[Type], results: Sequence[Type], attrs: DictAttr = NO_ATTRS
) -> Operation:
    """An op that has only types and attributes, to be checked or to infer a type from."""
    values = [Value(type, None, 0) for type in operands]
    return Operation(defn, values, results, attrs, [Region() for _ in defn.regions or ()])


def is_valid(op: Operation) -> bool:
    try:
        check_signature(op)
    except Invalid:
        return False
    return all(abs(n or 0) < _LARGEST for type in op.result_types for n in numbers_in(type))


def can_cast(source: Type, result: Type) -> bool:
    return source is result or is_valid(sketch(op_for(source, "cast"), [source], [result]))


def retype(
    rw: Rewriter,
    op: Operation,
    operands: Sequence[Value],
    results: Sequence[Type],
    attrs: DictAttr | None = None,
    cast_to: Sequence[Type] | None = None,
) -> Operation | None:
    """Gives the op these operands and result types, and returns it, if that is a valid change.

    `cast_to` has the type that each operand is first cast to.
    """
    attrs = op.attrs if attrs is None else attrs
    types = tuple(cast_to or [value.type for value in operands])
    is_same = (types, tuple(results), attrs) == (op.operand_types, op.result_types, op.attrs)
    # To look through a cast and then build the same one again would be no progress.
    if is_same and (cast_to or operands == op.operands):
        return None
    if op.parent and op.parent.defn.traits & traits.ONE_KERNEL:
        return None  # The members of a group were chosen for the types that they have.
    if not is_valid(sketch(op.defn, types, results, attrs)):
        return None
    if not all(map(can_cast, results, op.result_types)):
        return None
    # The region of an `scf.forall.in_parallel` holds nothing but insertions.
    rw.before(op.parent if op.parent and op.defn.traits & traits.YIELDS else op)
    wanted = list(zip(operands, types, strict=True))
    casts = {pair: build_cast(rw, *pair) for pair in dict.fromkeys(wanted)}
    rw.set_operands(op, [casts[pair] for pair in wanted])
    rw.set_attrs(op, attrs)
    _retype_results(rw, op, results)
    return op


def _retype_results(rw: Rewriter, op: Operation, types: Sequence[Type]) -> None:
    olds = op.results
    pairs = zip(olds, types, strict=True)
    rw.set_results(op, [old if old.type is type else Value(type, op, 0) for old, type in pairs])
    rw.after(op)
    for old, new in zip(olds, op.results, strict=True):
        if new is not old:
            new.name = old.name
            rw.replace_uses(old, build_cast(rw, new, old.type))


def always_reaches(first: Operation, last: Operation) -> bool:
    """Whether the later op is sure to run once the first has started, with no check before it.

    Only then may the first op rely on what the later one assumes. An assert often stands between a
    tensor and its cast to static extents, and must still fail where it did.
    """
    for op in chain([first], ops_after(first)):
        if op is last:
            return True
        if any(inner.defn.effects.may_fail or checks_extents(inner) for inner in op.walk()):
            break
    return False


def ops_after(op: Operation) -> Iterator[Operation]:
    """The next few ops of its block."""
    for _ in range(_FURTHEST):
        if not op.next:
            return
        op = op.next
        yield op
