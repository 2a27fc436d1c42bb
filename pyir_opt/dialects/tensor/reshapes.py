"""Ops that give the same elements, in the same order, other extents."""

from __future__ import annotations

from pyir_opt.dialects.mixed import STATIC_PART, Mixed, MixedNames, merge, read_mixed, spell_mixed
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.dialects.tensor.base import dialect, reshaped
from pyir_opt.dialects.tensor.groups import Groups, collapsed_shape
from pyir_opt.ir import (
    Attribute,
    Constraint,
    DictAttr,
    FunctionType,
    Key,
    Operation,
    TensorType,
    Type,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR, A_TENSOR, AN_INDEX, AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.keys import INT64_LIST, array_of
from pyir_opt.ir.traits import VIEW
from pyir_opt.syntax import Draft, Form, Name, Printer

REASSOCIATION = Key(
    "reassociation", array_of(INT64_LIST, "Array of 64-bit integer array attributes")
)
OUTPUT_SHAPE = Key("static_output_shape", STATIC_PART)

A_SHAPE = Constraint(
    "1D tensor of signless integer or index values",
    lambda type: (
        A_TENSOR.accepts(type) and type.rank == 1 and AN_INTEGER_OR_INDEX.accepts(type.element)
    ),
)


class ReshapeForm(Form):
    terminal = "TENSOR_RESHAPE"

    def read(
        self, op: Draft, source: Name, shape: Name, attrs: DictAttr | None, type: FunctionType
    ) -> None:
        op.use([source, shape], type.inputs)
        op.add_attrs(attrs)
        op.types = type.outputs

    def write(self, op: Operation, p: Printer) -> str:
        source, shape = op.operands
        return f" {source.name}({shape.name}){p.attrs(op)} : {p.signature(op)}"


@dialect.op(
    "reshape",
    VIEW,
    effects=[MayBeUndefined()],
    operands=[A_TENSOR, A_SHAPE],
    results=[A_TENSOR],
    form=ReshapeForm(),
    result_hint="reshape",
)
def reshape(op: Operation, x: Array, shape: Array) -> Array:
    """The same elements, with the extents that another tensor holds."""
    return reshaped(x, list(map(int, shape)), op.result.type)


@reshape.checks_types
def _check_reshape(op: Operation) -> None:
    (source, shape), result = op.operand_types, op.result.type
    require(
        source.element is result.element,
        "element types of source and destination tensor types should be the same",
    )
    if not result.ranked:
        return
    require(
        source.count == result.count or not (source.static and result.static),
        "source and destination tensor should have the same number of elements",
    )
    require(
        shape.static,
        "cannot use shape operand with dynamic length to reshape to statically-ranked tensor type",
    )
    mismatch = "length of shape operand differs from the result's tensor rank"
    require(shape.count == result.rank, mismatch)


class CollapseForm(Form):
    terminal = "COLLAPSE_SHAPE"

    def read(
        self,
        op: Draft,
        value: Name,
        groups: Attribute,
        attrs: DictAttr | None,
        source: Type,
        result: Type,
    ) -> None:
        op.use([value], source)
        op.add_attrs(attrs)
        op.set((REASSOCIATION.name, groups))
        op.types = [result]

    def write(self, op: Operation, p: Printer) -> str:
        return _write_regrouping(op, p, p.attrs(op, REASSOCIATION))


class ExpandForm(Form):
    terminal = "EXPAND_SHAPE"

    def read(
        self,
        op: Draft,
        value: Name,
        groups: Attribute,
        shape: MixedNames,
        attrs: DictAttr | None,
        source: Type,
        result: Type,
    ) -> None:
        CollapseForm().read(op, value, groups, attrs, source, result)
        read_mixed(op, OUTPUT_SHAPE, shape)

    def write(self, op: Operation, p: Printer) -> str:
        shape, attrs = spell_mixed(output_shape(op)), p.attrs(op, REASSOCIATION, OUTPUT_SHAPE)
        return _write_regrouping(op, p, f" output_shape [{shape}]{attrs}")


def _write_regrouping(op: Operation, p: Printer, middle: str) -> str:
    value, groups = op.operands[0], p.show(op.attrs.by_name[REASSOCIATION.name])
    return f" {value.name} {groups}{middle} : {p.show(value.type)} into {p.show(op.result.type)}"


def output_shape(op: Operation) -> Mixed:
    """The extents that an `expand_shape` is given."""
    return merge(op[OUTPUT_SHAPE], op.operands[1:])


@dialect.op(
    "collapse_shape",
    VIEW,
    effects=PURE,
    operands=[A_RANKED_TENSOR],
    results=[A_RANKED_TENSOR],
    attrs=[REASSOCIATION],
    form=CollapseForm(),
    result_hint="collapsed",
)
def collapse_shape(op: Operation, x: Array) -> Array:
    """Merges each group of neighbouring axes into one."""
    shape = collapsed_shape(x.shape, op[REASSOCIATION])
    return reshaped(x, [n or 0 for n in shape], op.result.type)


@dialect.op(
    "expand_shape",
    VIEW,
    effects=[MayBeUndefined()],
    operands=[A_RANKED_TENSOR, AN_INDEX.many],
    results=[A_RANKED_TENSOR],
    attrs=[REASSOCIATION, OUTPUT_SHAPE],
    form=ExpandForm(),
    infer=lambda op: [TensorType(op[OUTPUT_SHAPE], op.operands[0].type.element)],
    result_hint="expanded",
)
def expand_shape(op: Operation, x: Array, *sizes: Array) -> Array:
    """Splits each axis into a group of axes."""
    shape = merge(op[OUTPUT_SHAPE], map(int, sizes))
    if collapsed_shape(tuple(shape), op[REASSOCIATION]) != x.shape:
        raise Undefined(f"the shape {list(x.shape)} does not expand into {shape}")
    return reshaped(x, shape, op.result.type)


@collapse_shape.infers
def _collapsed_type(op: Operation) -> list[Type]:
    source = op.operands[0].type
    return [TensorType(collapsed_shape(source.shape, op[REASSOCIATION]), source.element)]


@collapse_shape.checks_types
def _check_collapse(op: Operation) -> None:
    _check_groups(op[REASSOCIATION], op.operands[0].type, op.result.type)


@expand_shape.checks_types
def _check_expand(op: Operation) -> None:
    shape, result, given = op[OUTPUT_SHAPE], op.result.type, len(op.operands) - 1
    require(
        len(shape) == result.rank,
        f"expected number of static shape dims to be equal to the output rank ({result.rank}) "
        f"but found {len(shape)} inputs instead",
    )
    require(
        shape.count(None) == given,
        "mismatch in dynamic dims in output_shape and static_output_shape: static_output_shape "
        f"has {shape.count(None)} dynamic dims while output_shape has {given} values",
    )
    _check_groups(op[REASSOCIATION], result, op.operands[0].type)


def _check_groups(groups: Groups, expanded: Type, collapsed: Type) -> None:
    require(all(groups), "reassociation indices must not be empty")
    require(
        expanded.rank >= collapsed.rank,
        f"expected the expanded type, '{expanded}' to have a higher (or same) rank than the "
        f"collapsed type, '{collapsed}'.",
    )
    require(
        len(groups) == collapsed.rank,
        f"expected collapsed rank ({collapsed.rank}) to equal the number of reassociation maps "
        f"({len(groups)}).",
    )
    _check_partition(groups, expanded.rank)
    shape = collapsed_shape(expanded.shape, groups)
    for axis, (wanted, found) in enumerate(zip(shape, collapsed.shape, strict=True)):
        because = (
            "since one or more of the corresponding dimensions in the expanded type is dynamic"
        )
        extent = f"dynamic {because}" if wanted is None else f"static value of {wanted}"
        require(wanted == found, f"expected dimension {axis} of collapsed type to be {extent}")
    require(
        collapsed.element is expanded.element,
        f"expected collapsed type to be '{TensorType(shape, expanded.element)}', "
        f"but got '{collapsed}'",
    )


def _check_partition(groups: Groups, rank: int) -> None:
    covered = max((max(group) + 1 for group in groups), default=rank)
    require(
        covered == rank,
        f"expected reassociation map #0 to have size equal to the expanded rank ({rank}), "
        f"but it is  {covered}.",
    )
    start = 0
    for number, group in enumerate(groups):
        contiguous = group == tuple(range(start, start + len(group)))
        require(contiguous, f"expected reassociation map #{number} to be valid and contiguous.")
        start += len(group)
