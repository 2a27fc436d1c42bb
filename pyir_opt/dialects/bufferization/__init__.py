"""The `bufferization` dialect: ops at the border between tensors and memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyir_opt.dialects.numeric import WORK, Array, Runner, Undefined, actual_shape, dtype_of, np
from pyir_opt.dialects.shaped import (
    CAST_FORMAT,
    DYNAMIC_SIZES,
    check_dynamic_sizes,
    given_sizes,
    like_source,
)
from pyir_opt.ir import (
    I1,
    INDEX,
    RESULTS,
    AnyMemRefType,
    AnyTensorType,
    Constraint,
    Dialect,
    DialectType,
    Key,
    MemRefType,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    OptionalResult,
    Result,
    Results,
    ShapedType,
    TypeOf,
    compatible_shapes,
    optional_key,
    require,
)
from pyir_opt.ir.constraints import A_TENSOR, ANY_MEMREF
from pyir_opt.ir.effects import Allocates, Frees, MayBeUndefined, Reads, Writes
from pyir_opt.ir.extents import Extents, Sizes
from pyir_opt.ir.keys import ANY_ATTR, PRESENT
from pyir_opt.ir.traits import MAY_ALIAS
from pyir_opt.syntax import Printer
from pyir_opt.syntax.directives import Element, Reading, custom_directive

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

dialect = Dialect("bufferization", partial=True)

# Another dialect may have types of its own that bufferize, or that are buffers.
_TENSOR_LIKE = Constraint(
    "TensorLikeType instance", lambda type: isinstance(type, AnyTensorType | DialectType)
)
_BUFFER_LIKE = Constraint(
    "BufferLikeType instance", lambda type: isinstance(type, AnyMemRefType | DialectType)
)
_A_SHAPED = Constraint("shaped of any type values", lambda type: isinstance(type, ShapedType))

SOURCE = Operand("source", A_TENSOR)
DEST = Operand("dest", _A_SHAPED)
RESULT = Result("result", A_TENSOR)
COPIED = OptionalOperand("copy", TypeOf(RESULT, "expected that `copy` and return type match"))
SIZE_HINT = OptionalOperand("size_hint", INDEX)

MEMORY_SPACE = optional_key("memory_space", ANY_ATTR)
RESTRICT = Key("restrict", PRESENT, False)
WRITABLE = Key("writable", PRESENT, False)
READ_ONLY = Key("read_only", PRESENT, False)


def _allocated_shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    copied = op[COPIED]
    return [e.shape(copied)] if copied else given_sizes(op, e)


@dialect.op(
    "alloc_tensor",
    operands=[DYNAMIC_SIZES, COPIED, SIZE_HINT],
    results=[RESULT],
    attrs=[MEMORY_SPACE],
    effects=[Allocates(RESULT), MayBeUndefined()],
    shapes=_allocated_shapes,
    format=(
        "`(` $sizes `)` (`copy` `(` $copy^ `)`)? (`size_hint` `` `=` `` $size_hint^)? "
        "attr-dict `:` type($result)"
    ),
)
def alloc_tensor(op: Operation, run: Runner, *operands: Array) -> Array:
    """A tensor in a buffer of its own: a copy, or one whose elements have no value yet."""
    _check_has_arrays(op)
    if op[COPIED]:
        tensor = operands[0]
    else:
        tensor = run.memory.allocate(op, op.result.type, actual_shape(op, *operands)).read()
    return run.memory.heap.add_tensor(op.result.type, tensor)


@alloc_tensor.checks_types
def _check_alloc_tensor(op: Operation) -> None:
    if op[COPIED]:
        require(not op[DYNAMIC_SIZES], "dynamic sizes not needed when copying a tensor")
    else:
        check_dynamic_sizes(op)


@dialect.op(
    "dealloc_tensor",
    operands=[SOURCE],
    effects=[Frees(SOURCE)],
    format="$source attr-dict `:` type($source)",
)
def dealloc_tensor(op: Operation, tensor: Array) -> Sequence[Array]:
    """Frees the buffer of a tensor, which nothing may read afterwards."""
    return ()


def _check_same_contents(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    if isinstance(source, ShapedType) and isinstance(result, ShapedType):
        require(
            (source.ranked, source.shape) == (result.ranked, result.shape), "shapes do not match"
        )
        require(source.element is result.element, "element types do not match")


@dialect.op(
    "to_tensor",
    MAY_ALIAS,
    operands=[SOURCE.typed(_BUFFER_LIKE)],
    results=[RESULT.typed(_TENSOR_LIKE)],
    attrs=[RESTRICT, WRITABLE],
    effects=[Reads(SOURCE)],
    shapes=like_source,
    format=(
        "$source (`restrict` $restrict^)? (`writable` $writable^)? attr-dict "
        "`:` type($source) `to` type($result)"
    ),
    check_types=[_check_same_contents],
)
def to_tensor(op: Operation, memref: MemRef) -> Array:
    """A tensor whose buffer is the memref. As in compiled code, it sees the stores that follow."""
    _check_has_arrays(op)
    memref.allocation.is_scratch |= op[WRITABLE]
    return memref.read()


@dialect.op(
    "to_buffer",
    MAY_ALIAS,
    operands=[SOURCE.typed(_TENSOR_LIKE)],
    results=[RESULT.typed(_BUFFER_LIKE)],
    attrs=[READ_ONLY],
    effects=[Reads(SOURCE), Allocates(RESULT)],
    shapes=like_source,
    format="$source (`read_only` $read_only^)? attr-dict `:` type($source) `to` type($result)",
    check_types=[_check_same_contents],
)
def to_buffer(op: Operation, run: Runner, tensor: Array) -> MemRef:
    """The buffer of a tensor. It is a copy if the tensor is needed after a write to the buffer."""
    _check_has_arrays(op)
    memref = run.memory.holding(op, op.result.type, tensor)
    memref.allocation.is_constant = op[READ_ONLY]
    return memref


def _check_has_arrays(op: Operation) -> None:
    """Raises `Unsupported` for another dialect's types, and for tensors of vectors."""
    for type in (*op.operand_types, *op.result_types):
        dtype_of(type)


@dialect.op(
    "clone",
    operands=[SOURCE.typed(ANY_MEMREF)],
    results=[RESULT.typed(ANY_MEMREF)],
    effects=[Reads(SOURCE), Allocates(RESULT), MayBeUndefined()],
    format=CAST_FORMAT,
)
def clone(op: Operation, run: Runner, memref: MemRef) -> MemRef:
    """New memory on the heap with the same elements."""
    type = op.result.type
    actual = MemRefType(memref.shape, memref.element)
    if type.element is not actual.element or not compatible_shapes(type, actual):
        raise Undefined(f"its source does not fit a '{type}'")
    return run.memory.heap.add(op, run.memory.holding(op, type, memref.read()))


@dialect.op(
    "materialize_in_destination",
    operands=[SOURCE, DEST],
    results=[OptionalResult("result", A_TENSOR)],
    attrs=[RESTRICT, WRITABLE],
    effects=[Reads(SOURCE), Writes(DEST), MayBeUndefined()],
    infer=lambda op: [op[DEST].type] if A_TENSOR.accepts(op[DEST].type) else [],
    format=(
        "$source `in` (`restrict` $restrict^)? (`writable` $writable^)? $dest attr-dict "
        "`:` functional-type(operands, results)"
    ),
)
def materialize_in_destination(op: Operation, tensor: Array, dest: Any) -> Sequence[Array]:
    """Puts a tensor's elements into a memref, or into the buffer of another tensor."""
    if not op.results:
        dest.write(tensor)
        return ()
    if tensor.shape != dest.shape:
        raise Undefined(f"the source has the shape {list(tensor.shape)}, not {list(dest.shape)}")
    return [tensor]


WORK.on(to_buffer, clone, materialize_in_destination)(lambda op, operands: (1, operands[0].size))


@materialize_in_destination.checks_types
def _check_materialize(op: Operation) -> None:
    source, dest = op.operand_types
    same = source.element is dest.element
    require(same, "failed to verify that all of {source, dest} have same element type")
    in_memory = ANY_MEMREF.accepts(dest)
    require(in_memory or A_TENSOR.accepts(dest), "'dest' must be a tensor or a memref")
    if in_memory:
        require(not op.results, "memref 'dest' implies zero results")
    else:
        require(op.results, "tensor 'dest' implies exactly one tensor result")
        require(op.result_types == (dest,), "result and 'dest' types must match")
        require(not op[RESTRICT], "'restrict' is valid only for memref destinations")
    require(
        op[WRITABLE] == in_memory,
        "'writable' must be specified if and only if the destination is of memref type",
    )
    incompatible = "source/destination shapes are incompatible"
    require(source.ranked == dest.ranked, incompatible)
    require(source.rank == dest.rank, "rank mismatch between source and destination shape")
    require(compatible_shapes(source, dest), incompatible)


MEMREFS = Operands("memrefs", ANY_MEMREF)
CONDITIONS = Operands("conditions", I1)
RETAINED = Operands("retained", ANY_MEMREF)


@custom_directive(dialect)
class Retained(Element):
    """` retain (%a : memref<f32>)`, or nothing. The op has an `i1` result for each of these."""

    rule = '["retain" "(" typed_values ")"]'
    writes_space = True

    def __init__(self, retained: Operands, results: Results) -> None:
        self.named, self.typed = [retained], [retained, results]

    def read(self, reading: Reading) -> None:
        names, types = next(reading.parts) or ((), ())
        reading.names[RETAINED.name], reading.types[RETAINED.name] = names, types
        reading.types[RESULTS.name] = [I1] * len(names)

    def write(self, op: Operation, p: Printer) -> str:
        return f" retain ({p.typed_values(op[RETAINED])})" if op[RETAINED] else ""


@dialect.op(
    "dealloc",
    operands=[MEMREFS, CONDITIONS, RETAINED],
    results=[RESULTS.typed(I1)],
    effects=[Frees(MEMREFS), MayBeUndefined()],
    infer=lambda op: [I1] * len(op[RETAINED]),
    format=(
        "(` ` `(` $memrefs^ `:` type($memrefs) `)` `if` ` ` `(` $conditions `)`)? "
        "custom<Retained>($retained, type($results)) attr-dict"
    ),
)
def dealloc(op: Operation, *operands: Any) -> list[Array]:
    """Frees each memref whose condition holds, once, unless its memory is that of a retained one.

    Each result says whether a retained memref has taken over memory that would have been freed.
    """
    memrefs, conditions, retained = (
        [operands[position] for position in group.positions(op)] for group in op.defn.operands
    )
    pairs = zip(memrefs, conditions, strict=True)
    owned = {memref.allocation: memref for memref, condition in pairs if condition}
    kept = [memref.allocation for memref in retained]
    for allocation, memref in owned.items():
        if allocation not in kept:
            memref.free()
    return [np.array(allocation in owned) for allocation in kept]


@dealloc.checks_types
def _check_dealloc(op: Operation) -> None:
    require(
        len(op[MEMREFS]) == len(op[CONDITIONS]),
        "must have the same number of conditions as memrefs to deallocate",
    )
    require(
        len(op.results) == len(op[RETAINED]),
        "must have the same number of updated conditions (results) as retained operands",
    )
