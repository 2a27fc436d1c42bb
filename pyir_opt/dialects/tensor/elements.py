"""Ops that read or write one element, or read one number of a tensor's shape."""

from __future__ import annotations

from pyir_opt.dialects.numeric import Array, np
from pyir_opt.dialects.tensor.base import DEST, check_in_bounds, dialect
from pyir_opt.ir import INDEX, Constraint, DictAttr, Operation, Type, require
from pyir_opt.ir.constraints import A_RANKED_TENSOR, A_TENSOR, AN_INDEX, ANY
from pyir_opt.ir.effects import PURE, MayBeUndefined, Writes
from pyir_opt.ir.traits import SHAPE_ONLY
from pyir_opt.syntax import Draft, Form, Name, OneValue, Printer

A_TENSOR_WITH_AXES = Constraint(
    "non-0-ranked or unranked tensor",
    lambda type: A_TENSOR.accepts(type) and (type.rank > 0 or not type.ranked),
)


@dialect.op(
    "rank",
    SHAPE_ONLY,
    effects=PURE,
    operands=[A_TENSOR],
    results=[AN_INDEX],
    form=OneValue(INDEX),
    infer=lambda _: [INDEX],
    result_hint="rank",
)
def rank(op: Operation, x: Array) -> Array:
    """The number of axes."""
    return np.array(x.ndim, np.int64)


class DimForm(Form):
    terminal = "TENSOR_DIM"

    def read(self, op: Draft, attrs: DictAttr | None, source: Name, axis: Name, type: Type) -> None:
        op.use([source], type)
        op.use([axis], INDEX)
        op.add_attrs(attrs)
        op.types = [INDEX]

    def write(self, op: Operation, p: Printer) -> str:
        return f"{p.attrs(op)} {p.values(op.operands)} : {p.show(op.operands[0].type)}"


@dialect.op(
    "dim",
    SHAPE_ONLY,
    effects=[MayBeUndefined()],
    operands=[A_TENSOR_WITH_AXES, AN_INDEX],
    results=[AN_INDEX],
    form=DimForm(),
    infer=lambda _: [INDEX],
    result_hint="dim",
)
def dim(op: Operation, x: Array, axis: Array) -> Array:
    """The extent of one axis."""
    check_in_bounds([axis], [x.ndim])
    return np.asarray(np.array(x.shape, np.int64)[axis])


class ExtractForm(Form):
    terminal = "TENSOR_EXTRACT"

    def read(
        self, op: Draft, source: Name, indices: list[Name], attrs: DictAttr | None, type: Type
    ) -> None:
        op.use([source], type)
        op.use(indices, INDEX)
        op.add_attrs(attrs)
        op.types = [type.element]

    def write(self, op: Operation, p: Printer) -> str:
        source, *indices = op.operands
        return f" {source.name}[{p.values(indices)}]{p.attrs(op)} : {p.show(source.type)}"


@dialect.op(
    "extract",
    effects=[MayBeUndefined()],
    operands=[A_RANKED_TENSOR, AN_INDEX.many],
    results=[ANY],
    form=ExtractForm(),
    infer=lambda op: [op.operands[0].type.element],
    result_hint="extracted",
)
def extract(op: Operation, x: Array, *indices: Array) -> Array:
    """One element."""
    check_in_bounds(indices, x.shape)
    return np.asarray(x[indices])


@extract.checks_types
def _check_extract(op: Operation) -> None:
    source, *indices = op.operand_types
    matches = op.result.type is source.element
    require(matches, "failed to verify that result type matches element type of tensor")
    require(len(indices) == source.rank, "incorrect number of indices for extract_element")


class InsertForm(Form):
    terminal = "TENSOR_INSERT"

    def read(
        self,
        op: Draft,
        value: Name,
        dest: Name,
        indices: list[Name],
        attrs: DictAttr | None,
        type: Type,
    ) -> None:
        op.use([value, dest], [type.element, type])
        op.use(indices, INDEX)
        op.add_attrs(attrs)
        op.types = [type]

    def write(self, op: Operation, p: Printer) -> str:
        value, dest, *indices = op.operands
        place = f"{dest.name}[{p.values(indices)}]"
        return f" {value.name} into {place}{p.attrs(op)} : {p.show(dest.type)}"


@dialect.op(
    "insert",
    effects=[Writes(DEST), MayBeUndefined()],
    operands=[ANY, DEST, AN_INDEX.many],
    results=[A_RANKED_TENSOR],
    form=InsertForm(),
    infer=lambda op: [op.operands[1].type],
    result_hint="inserted",
)
def insert(op: Operation, value: Array, dest: Array, *indices: Array) -> Array:
    """The tensor with one element replaced."""
    check_in_bounds(indices, dest.shape)
    updated = dest.copy()
    updated[indices] = value
    return updated


@insert.checks_types
def _check_insert(op: Operation) -> None:
    value, dest, *indices = op.operand_types
    require(op.result.type is dest, "failed to verify that result type matches type of dest")
    require(value is dest.element, "failed to verify that scalar type matches element type of dest")
    require(len(indices) == dest.rank, "incorrect number of indices")
