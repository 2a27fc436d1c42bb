"""`linalg.transpose`, `broadcast`, `map` and `reduce`, whose maps follow from a list of axes.

The first two imply their bodies. In the other two, the name of one op may stand for the body.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from pyir_opt.dialects import find_dialect
from pyir_opt.dialects.folds import folds
from pyir_opt.dialects.linalg.bodies import declare_named, has_implied_body, new_body
from pyir_opt.dialects.linalg.definition import (
    INIT,
    INPUT,
    OPERAND_RULES,
    declare_structured,
    name_arguments,
    write_operands,
)
from pyir_opt.dialects.linalg.elementwise import pass_through
from pyir_opt.dialects.linalg.generics import drop_identity, yield_
from pyir_opt.dialects.linalg.view import INITS, INPUTS, PARALLEL, REDUCTION, Indexing
from pyir_opt.dialects.scalars import find_op
from pyir_opt.ir import (
    NO_ATTRS,
    AffineMap,
    Constraint,
    DictAttr,
    Key,
    MemRefType,
    Operation,
    Shape,
    StringAttr,
    TensorType,
    Value,
    optional_key,
    require,
)
from pyir_opt.ir.keys import DICTIONARY, INT64_ARRAY, STRING
from pyir_opt.ir.traits import UNKNOWN
from pyir_opt.ir.types import spell_extent
from pyir_opt.syntax import Draft, Form, Printer, TypedValues

PERMUTATION = Key("permutation", INT64_ARRAY)
DIMENSIONS = Key("dimensions", INT64_ARRAY)

A_TENSOR_OR_MEMREF = Constraint(
    "memref of any type values or ranked tensor of any type values",
    lambda type: isinstance(type, TensorType | MemRefType),
)


def _result_types(inits: TypedValues | None) -> list[TensorType]:
    """These forms do not write their result types."""
    return [type for type in inits[1] if isinstance(type, TensorType)] if inits else []


def _write_axes(op: Operation, p: Printer, key: Key[tuple[int, ...]]) -> str:
    return f" {key.name} = {list(op[key])} {p.attrs(op, key)}"


class AxesForm(Form):
    rule = '[dict] ins outs axes_keyword "=" integers [dict]'
    subrules = (
        *OPERAND_RULES,
        '!?axes_keyword: "permutation" | "dimensions"',
    )

    def __init__(self, key: Key[tuple[int, ...]]) -> None:
        self.key = key

    def read(
        self,
        op: Draft,
        attrs: DictAttr | None,
        input: TypedValues,
        init: TypedValues,
        keyword: str,
        axes: list[int],
        trailing_attrs: DictAttr | None,
    ) -> None:
        require(keyword == self.key.name, f"expected '{self.key.name}'")
        require(len(input[0]) == len(init[0]) == 1, "expected one input and one init")
        op.use_typed(input)
        op.use_typed(init)
        op.add_attrs(attrs)
        op.add_attrs(trailing_attrs)
        op.set(self.key(tuple(axes)))
        op.add_region(None)
        op.types = _result_types(init)

    def write(self, op: Operation, p: Printer) -> str | None:
        if not has_implied_body(op):
            return None
        return write_operands(op, p) + _write_axes(op, p, self.key)


def _transpose_indexing(op: Operation) -> Indexing:
    (source, init), permutation = op.operand_types, op[PERMUTATION]
    rank = source.rank
    require(sorted(permutation) == list(range(len(permutation))), "permutation is not valid")
    require(rank == init.rank, f"input rank {rank} does not match init rank {init.rank}")
    require(
        rank == len(permutation),
        f"size of permutation {len(permutation)} does not match the argument rank {rank}",
    )
    for axis, origin in enumerate(permutation):
        require(
            init.shape[axis] == source.shape[origin],
            f"dim(result, {axis}) = {spell_extent(init.shape[axis])} doesn't match "
            f"dim(input, permutation[{axis}]) = {spell_extent(source.shape[origin])}",
        )
    read = AffineMap.select(rank, permutation).inverse()
    return Indexing((read, AffineMap.identity(rank)), (PARALLEL,) * rank)


def _broadcast_indexing(op: Operation) -> Indexing:
    (source, init), added = op.operand_types, op[DIMENSIONS]
    require(
        source.rank + len(added) == init.rank,
        f"input rank plus added dimensions does not match init rank. input rank: {source.rank}, "
        f"dimensions size: {len(added)}, init rank: {init.rank}",
    )
    for number, axis in enumerate(added):
        require(
            0 <= axis < init.rank,
            f"dimension {number} is out of range. expected range: [0, {init.rank - 1}], "
            f"got: {axis}",
        )
    kept = [axis for axis in range(init.rank) if axis not in added]
    require(len(kept) == source.rank, "dimensions should not contain duplicates")
    for origin, axis in enumerate(kept):
        require(
            source.shape[origin] == init.shape[axis],
            f"input dim {origin} should match init dim {axis}. input: "
            f"{spell_extent(source.shape[origin])}, init: {spell_extent(init.shape[axis])}",
        )
    maps = AffineMap.select(init.rank, kept), AffineMap.identity(init.rank)
    return Indexing(maps, (PARALLEL,) * init.rank)


_ONE_TO_ONE = [INPUT.typed(A_TENSOR_OR_MEMREF), INIT.typed(A_TENSOR_OR_MEMREF)]

transpose = declare_named(
    "transpose",
    "Result axis i is input axis permutation[i].",
    _transpose_indexing,
    pass_through,
    arity=2,
    operands=_ONE_TO_ONE,
    attrs=[PERMUTATION],
    format=AxesForm(PERMUTATION),
    result_hint="transposed",
)
broadcast = declare_named(
    "broadcast",
    "Repeats the input along the init's axes that `dimensions` lists.",
    _broadcast_indexing,
    pass_through,
    arity=2,
    operands=_ONE_TO_ONE,
    attrs=[DIMENSIONS],
    format=AxesForm(DIMENSIONS),
    result_hint="broadcasted",
)
folds(transpose, broadcast)(drop_identity)


# The short form names the op in its body. The parser keeps that here until `_imply` builds it.
_PAYLOAD = optional_key("linalg.payload", STRING)
_PAYLOAD_ATTRS = optional_key("linalg.payload_attrs", DICTIONARY)


class MapForm(Form):
    """The body stands before the operands as `{ arith.addf }`, or in full after them."""

    rule = "[payload] [ins] outs [dict] [combiner]"
    subrules = (
        *OPERAND_RULES,
        'payload: "{" IDENTIFIER [dict] "}"',
        "combiner: arguments region",
    )

    def read(
        self,
        op: Draft,
        payload: tuple[str, DictAttr | None] | None,
        inputs: TypedValues | None,
        inits: TypedValues | None,
        attrs: DictAttr | None,
        combiner: list[Any] | None,
    ) -> None:
        op.use_typed(inputs)
        op.use_typed(inits)
        op.add_attrs(attrs)
        op.types = _result_types(inits)
        require(bool(payload) != bool(combiner), "expected either a body or the name of an op")
        args, body = combiner or ((), None)
        op.add_region(body, args)
        if payload:
            name, payload_attrs = payload
            dialect = find_dialect(name.partition(".")[0])
            known = not find_op(name).traits & UNKNOWN or (dialect and dialect.partial)
            require(known, f"has the unknown op '{name}' for its body")
            op.set((_PAYLOAD.name, StringAttr(name)), _PAYLOAD_ATTRS(payload_attrs or NO_ATTRS))

    def write(self, op: Operation, p: Printer) -> str:
        middle = write_operands(op, p) + self.write_attrs(op, p)
        if payload := _only_op(op):
            return f" {{ {payload.name}{p.attrs(payload)} }}{middle}"
        outer, p.indent = p.indent, p.indent + "  "
        args = ", ".join([p.argument(arg) for arg in op.body.args])
        text = f"{middle}\n{p.indent}({args}) {p.region(op.regions[0], arguments=False)}"
        p.indent = outer
        return text

    def write_attrs(self, op: Operation, p: Printer) -> str:
        return p.attrs(op)


class ReduceForm(MapForm):
    rule = '[payload] [ins] [outs] "dimensions" "=" integers [dict] [combiner]'

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        payload, inputs, inits, dimensions, attrs, combiner = parts
        super().read(op, payload, inputs, inits, attrs, combiner)
        paired = op.group_sizes[0] == op.group_sizes[1]
        require(paired, "expected equal number of inputs and outputs")
        op.set(DIMENSIONS(tuple(dimensions)))

    def write_attrs(self, op: Operation, p: Printer) -> str:
        return _write_axes(op, p, DIMENSIONS)


def _payload_operands(op: Operation) -> list[Value]:
    """In the short form a reduction's op takes the init first, and a map's does not take it."""
    *inputs, init = op.body.args
    return [init, *inputs] if op.defn is reduce else inputs


def _only_op(op: Operation) -> Operation | None:
    """The op whose name can stand for the body."""
    inner, end = op.body.first, op.body.terminator
    if not inner or inner.next is not end or inner.regions or inner.defn.traits & UNKNOWN:
        return None
    fits = inner.operands and inner.operands == _payload_operands(op) and len(inner.results) == 1
    return inner if fits and end.operands == [inner.result] and not end.attrs.entries else None


def _imply(op: Operation) -> None:
    name, attrs = op[_PAYLOAD], op[_PAYLOAD_ATTRS]
    if name and attrs and op.operands and not op.regions[0].blocks:
        op.attrs = op.attrs.without(_PAYLOAD.name, _PAYLOAD_ATTRS.name)
        block = new_body(op)
        types = [block.args[-1].type]
        inner = Operation(find_op(name), _payload_operands(op), types, attrs, origin=op.origin)
        block.append(Operation(yield_, block.append(inner).results, origin=op.origin))


def _spell(shape: Shape) -> str:
    return ", ".join(map(spell_extent, shape))


def _map_indexing(op: Operation) -> Indexing:
    *inputs, init = op.operand_types
    for input in inputs:
        require(
            input.shape == init.shape,
            f"expected shape of input ({_spell(input.shape)}) to match shape of output "
            f"({_spell(init.shape)})",
        )
    return Indexing((AffineMap.identity(init.rank),) * len(op.operands), (PARALLEL,) * init.rank)


def _reduce_indexing(op: Operation) -> Indexing:
    types, dimensions = op.operand_types, op[DIMENSIONS]
    count = len(op[INPUTS])
    require(count, "expected equal number of inputs and outputs")
    for role, group in (("input", types[:count]), ("output", types[count:])):
        for number, type in enumerate(group):
            require(
                type.shape == group[0].shape,
                f"expects all {role}s to have the same shapes. Shape at {role}-index {number} is "
                f"not equal to the shape at {role}-index 0.",
            )
    shape, init_shape = types[0].shape, types[-1].shape
    rank = len(shape)
    require(
        list(dimensions) == sorted(set(dimensions)),
        "attribute 'dimensions' failed to satisfy constraint: i64 dense array attribute should be "
        "in increasing order",
    )
    in_range = all(0 <= axis < rank for axis in dimensions)
    require(in_range, f"dimensions for reduction should be in the range [0, {rank - 1}].")
    kept = [axis for axis in range(rank) if axis not in dimensions]
    reduced = tuple(shape[axis] for axis in kept)
    require(
        len(reduced) == len(init_shape),
        f"number of dimensions after reduction {len(reduced)} doesn't match the init rank "
        f"{len(init_shape)}",
    )
    require(
        reduced == init_shape,
        f"init dimensions [{_spell(init_shape)}] doesn't match input dimensions after reduction "
        f"[{_spell(reduced)}]",
    )
    maps = (AffineMap.identity(rank),) * count + (AffineMap.select(rank, kept),) * count
    return Indexing(maps, tuple(PARALLEL if axis in kept else REDUCTION for axis in range(rank)))


map_ = declare_structured(
    "map",
    "Runs its body on the elements at each index of the operands.",
    _map_indexing,
    operands=[INPUTS.typed(A_TENSOR_OR_MEMREF), INIT.typed(A_TENSOR_OR_MEMREF)],
    format=MapForm(),
    result_hint="mapped",
    argument_hint=partial(name_arguments, init="init"),
)
reduce = declare_structured(
    "reduce",
    "Combines the inputs' elements along `dimensions` into the inits.",
    _reduce_indexing,
    operands=[INPUTS.typed(A_TENSOR_OR_MEMREF), INITS.typed(A_TENSOR_OR_MEMREF)],
    attrs=[DIMENSIONS],
    format=ReduceForm(),
    result_hint="reduced",
    argument_hint=partial(name_arguments, init="init"),
    equal_groups=True,
)
map_.implies(_imply)
reduce.implies(_imply)
