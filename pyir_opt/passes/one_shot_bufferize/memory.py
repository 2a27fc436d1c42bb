"""Allocations, copies and layouts.

A memref has the shape of the tensor that it stands for, and the most exact layout that is known.
New buffers and signatures are *contiguous*: they have the identity layout. Where an op needs that
and a view does not have it, the view is copied. Such a copy is always safe, since it is new memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import memref
from pyir_opt.dialects.builders import build_cast, build_dim, build_index, build_slice
from pyir_opt.dialects.mixed import Mixed, merge
from pyir_opt.dialects.shaped import DYNAMIC_SIZES
from pyir_opt.dialects.slices import SIZES, kept_axes
from pyir_opt.ir import (
    AnyTensorType,
    Attribute,
    ElementsAttr,
    FunctionType,
    Memo,
    MemRefType,
    NamedAttr,
    Operation,
    Shape,
    StridedLayout,
    Type,
    UnrankedMemRefType,
    Value,
    traits,
)
from pyir_opt.ir.layouts import memory_space, strided_layout
from pyir_opt.ir.symbols import SYM_VISIBILITY, symbols_in
from pyir_opt.rewrite import Rewriter


def buffer_type(type: Type, space: Attribute | None = None) -> Type:
    """The type with a contiguous memref in the place of each tensor."""
    if isinstance(type, FunctionType):
        inputs, outputs = (tuple(map(buffer_type, part)) for part in (type.inputs, type.outputs))
        return FunctionType(inputs, outputs)
    return contiguous_type(type, space) if isinstance(type, AnyTensorType) else type


def contiguous_type(type: Type, space: Attribute | None = None) -> Type:
    if type.ranked:
        return MemRefType(type.shape, type.element, None, space)
    return UnrankedMemRefType(type.element, space)


def any_layout_type(type: Type, space: Attribute | None = None) -> Type:
    """The type that any strided memref of this shape can be cast to."""
    if not type.ranked:
        return UnrankedMemRefType(type.element, space)
    return MemRefType(type.shape, type.element, StridedLayout((None,) * type.rank, None), space)


def always_fits(source: Type, target: Type) -> bool:
    """Whether a cast between two memrefs of one shape can never fail."""
    if memory_space(source) is not memory_space(target):
        return False
    if source is target or not (source.ranked and target.ranked):
        return True
    have, want = strided_layout(source), strided_layout(target)
    if not (have and want):
        return False
    # The identity layout promises more than its strides say, if some of those are unknown.
    if target is contiguous_type(target, memory_space(target)) and None in want.strides:
        return False
    pairs = zip((have.offset, *have.strides), (want.offset, *want.strides), strict=True)
    return all(wanted in (None, known) for known, wanted in pairs)


class Memory:
    """Builds at the Rewriter's insertion point."""

    def __init__(self, rw: Rewriter, alignment: int, assumes_contiguous: bool) -> None:
        self.rw = rw
        self.alignment: list[NamedAttr] = [memref.ALIGNMENT(alignment)] if alignment else []
        self.foreign_type = contiguous_type if assumes_contiguous else any_layout_type
        """Gives the type of the buffer of a tensor that stays one."""
        self._constants: dict[tuple[Operation, ElementsAttr], str] = {}
        self._names: Memo[Operation, set[str]] = Memo(lambda table: set(symbols_in(table)))
        self._suffixes: dict[tuple[Operation, str], int] = {}
        self._last_constant: dict[Operation, Operation] = {}

    def index(self, number: int | Value) -> Value:
        return build_index(self.rw, number) if isinstance(number, int) else number

    def extent(self, buffer: Value, axis: int) -> int | Value:
        if allocation := buffer.made_by(memref.alloc):
            return merge(buffer.type.shape, allocation[DYNAMIC_SIZES])[axis]
        static = buffer.type.shape[axis]
        return build_dim(self.rw, buffer, axis) if static is None else static

    def extents(self, buffer: Value) -> Mixed:
        return [self.extent(buffer, axis) for axis in range(buffer.type.rank)]

    def allocate(self, type: Type, extents: Mixed, space: Attribute | None = None) -> Value:
        """A contiguous buffer of the type's shape. There is an extent for each axis."""
        pairs = zip(type.shape, extents, strict=True)
        sizes = [self.index(extent) for static, extent in pairs if static is None]
        types = [contiguous_type(type, space)]
        return self.rw.build(memref.alloc, sizes, [], types=types, attrs=self.alignment).result

    def copy(self, source: Value, target: Value) -> None:
        if source is not target:
            self.rw.build(memref.copy, source, target)

    def duplicate(self, buffer: Value, space: Attribute | None = None) -> Value:
        new = self.allocate(buffer.type, self.extents(buffer), space)
        self.copy(buffer, new)
        return new

    def fit(self, buffer: Value, type: Type, user: Operation) -> Value:
        """The buffer's elements under a type of the same shape: by a cast, or else by a copy."""
        if always_fits(buffer.type, type):
            return build_cast(self.rw, buffer, type)
        new = self.duplicate(buffer, memory_space(type))
        self.rw.remark(user, f"copies {buffer!r}: '{user.name}' cannot take its layout")
        return build_cast(self.rw, new, type)

    def contiguous(self, buffer: Value, user: Operation) -> Value:
        return self.fit(buffer, contiguous_type(buffer.type, memory_space(buffer.type)), user)

    def subview(self, whole: Value, box: Sequence[Mixed], shape: Shape | None = None) -> Value:
        """The box is its offsets, sizes and strides. The shape may leave out some sizes of 1."""
        op = build_slice(self.rw, memref.subview, [whole], box)
        assert op.defn.infer
        (type,) = op.defn.infer(op)
        if shape is not None and len(shape) < type.rank:
            layout = memref.layout_of(type)
            strides = tuple(layout.strides[axis] for axis in kept_axes(op[SIZES], shape) or ())
            type = memref.memref_like(type, shape, StridedLayout(strides, layout.offset))
        self.rw.set_results(op, [Value(type, op, 0)])
        return op.result

    def constant(self, elements: ElementsAttr, user: Operation) -> Value:
        """The memory of a constant global. Equal constants in one module share it."""
        table, type = user.function, contiguous_type(elements.type)
        while not table.defn.traits & traits.SYMBOL_TABLE:
            table = table.function
        if (table, elements) not in self._constants:
            self._constants[table, elements] = self._declare(table, elements, user)
        name = memref.NAME(self._constants[table, elements])
        return self.rw.before(user).build(memref.get_global, types=[type], attrs=[name]).result

    def _declare(self, table: Operation, elements: ElementsAttr, user: Operation) -> str:
        type = contiguous_type(elements.type)
        assert isinstance(type, MemRefType)
        element = "".join(filter(str.isalnum, str(type.element)))
        name = stem = f"__constant_{'x'.join(map(str, type.shape))}x{element}"
        while name in self._names[table]:
            suffix = self._suffixes[table, stem] = self._suffixes.get((table, stem), -1) + 1
            name = f"{stem}_{suffix}"
        self._names[table].add(name)
        last = self._last_constant.get(table)
        rw = self.rw.after(last) if last else self.rw.at_start(table.body)
        rw.origin = user.origin
        attrs = [
            memref.GLOBAL_NAME(name),
            SYM_VISIBILITY("private"),
            memref.GLOBAL_TYPE(type),
            memref.INITIAL_VALUE(elements),
            memref.IS_CONSTANT(True),
        ]
        self._last_constant[table] = rw.build(memref.global_, attrs=attrs + self.alignment)
        return name
