"""Putting the static temporaries into an arena, as views of one allocation of bytes.

A function has one arena for each memory space. The trips of a parallel loop must not share memory,
so its body has arenas of its own.

A buffer that the function returns cannot lie in the arena, which is freed. But it lies idle until
its first write, so where that saves memory, it is a *host* to temporaries until then.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pyir_opt.analysis.arenas import elements_spanned, footprint
from pyir_opt.analysis.calls import is_exit
from pyir_opt.dialects import memref
from pyir_opt.dialects.builders import build_index, build_slice
from pyir_opt.ir import I8, Attribute, MemRefType, Region, Type, Value, defined_before
from pyir_opt.ir.layouts import has_identity_layout, memory_space, strided_layout
from pyir_opt.passes.plan_memory.fates import SEQUENTIAL, Fates
from pyir_opt.passes.plan_memory.packing import Box, pack_with_hosts
from pyir_opt.rewrite import Rewriter

_CACHE_LINE = 64
_LARGEST_BUFFER = 1 << 48
"""No machine has so much memory. With larger buffers an offset could overflow an `index`."""


def is_movable(root: Value, fates: Fates) -> bool:
    """Whether it has a static size, we know all its uses, and only one exists at a time."""
    if not root.made_by(memref.alloc) or root in fates.lost or fates.lifetimes.is_carried(root):
        return False
    room = footprint(root.type)
    return room is not None and room.size < _LARGEST_BUFFER


def fits_arena(root: Value, fates: Fates) -> bool:
    return is_movable(root, fates) and root not in fates.returned


def place_in_arenas(
    rw: Rewriter, fates: Fates, temporaries: Sequence[Value], borrow_results: bool
) -> None:
    tenants: dict[tuple[Region, Attribute | None], list[Value]] = defaultdict(list)
    for root in temporaries:
        tenants[_scope_of(root), memory_space(root.type)].append(root)
    results = _sure_results(fates) if borrow_results else []
    for (scope, space), roots in tenants.items():
        if len(roots) == 1 and _is_arena_already(roots[0], scope, fates):
            continue
        hosts = [x for x in results if x.block is scope.blocks[0] and memory_space(x.type) is space]
        _Arena(rw, fates, scope, space).place(roots, hosts)


def _scope_of(root: Value) -> Region:
    """The body of the nearest op around it whose trips may run at once, or of the function."""
    block = root.block
    while block and block.parent and block.parent.name in SEQUENTIAL:
        block = block.parent.block
    assert block and block.region
    return block.region


def _is_arena_already(root: Value, scope: Region, fates: Fates) -> bool:
    is_bytes = root.type.element is I8 and root.type.rank == 1
    return is_bytes and root.block is scope.blocks[0] and bool(fates.deallocs.get(root))


def _sure_results(fates: Fates) -> list[Value]:
    """The static allocations that the function returns whenever it returns, smallest first."""
    if len(fates.function.blocks) > 1:
        return []
    roots = map(fates.lifetimes.root.get, fates.function.body.terminator.operands)
    static = [x for x in dict.fromkeys(roots) if x and is_movable(x, fates) and fates.is_ours(x)]
    plain = [root for root in static if has_identity_layout(root.type)]
    return sorted(plain, key=lambda root: _box(root, fates).size)


def _box(root: Value, fates: Fates) -> Box:
    room = footprint(root.type)
    assert room and root.op
    # A buffer whose size is a multiple of some power of two may be accessed in vectors that wide.
    alignment = max(room.alignment, min(room.size & -room.size, _CACHE_LINE))
    birth = fates.lifetimes.birth[root]
    lifetime = fates.lifetimes.of(root) or range(birth - 1, birth)
    return Box(room.size, max(alignment, root.op[memref.ALIGNMENT] or 1), lifetime)


class _Arena:
    def __init__(self, rw: Rewriter, fates: Fates, scope: Region, space: Attribute | None) -> None:
        self.rw, self.fates, self.scope, self.space = rw, fates, scope, space
        self._offsets: dict[int, Value] = {}

    def place(self, roots: list[Value], hosts: list[Value]) -> None:
        roots = [root for root in roots if not self._drop_if_unused(root)]
        boxes = [_box(root, self.fates) for root in roots]
        host_boxes = [_box(host, self.fates) for host in hosts]
        guests: dict[int | None, list[tuple[Value, Box, int]]] = defaultdict(list)
        for root, box, place in zip(roots, boxes, pack_with_hosts(boxes, host_boxes), strict=True):
            guests[place.host].append((root, box, place.offset))
        for host, its in guests.items():
            tenants = its if host is None else [(hosts[host], host_boxes[host], 0), *its]
            size = max(offset + box.size for _, box, offset in tenants)
            memory = self._allocate(size, max(box.alignment for _, box, _ in tenants))
            memory.name = "%arena" if host is None else "%result"
            if host is None:
                self._free_at_exits(memory)
            where = "the arena" if host is None else "a returned allocation"
            for root, box, offset in tenants:
                remark = f"puts {root!r} at bytes {offset} to {offset + box.size} of {where}"
                self._replace(root, memory, offset, remark)

    def _drop_if_unused(self, root: Value) -> bool:
        alloc = root.op
        assert alloc
        if any(user.defn is not memref.dealloc for user in root.users):
            return False
        for op in (*root.users, alloc):
            self.rw.erase(op)
        self.rw.commit("drop-unused-buffer", alloc, f"nothing uses {root!r}")
        return True

    def _allocate(self, size: int, alignment: int) -> Value:
        entry = self.scope.blocks[0]
        assert self.scope.op
        self.rw.at_start(entry).origin = self.scope.op.origin
        type = MemRefType((size,), I8, None, self.space)
        attrs = [memref.ALIGNMENT(max(alignment, _CACHE_LINE))]
        return self.rw.build(memref.alloc, [], [], types=[type], attrs=attrs).result

    def _free_at_exits(self, arena: Value) -> None:
        for end in filter(is_exit, (block.terminator for block in self.scope.blocks)):
            self.rw.before(end).build(memref.dealloc, arena)

    def _replace(self, root: Value, memory: Value, offset: int, remark: str) -> None:
        rw, alloc, type = self.rw, root.op, root.type
        assert alloc
        if not alloc.block:  # It has lost its last user since it was packed.
            return
        # The view is the same on every trip, so it is made outside the loops around the buffer.
        outermost = alloc
        while outermost.block and outermost.block.region is not self.scope and outermost.parent:
            outermost = outermost.parent
        rw.before(outermost).origin = alloc.origin
        flat = MemRefType((elements_spanned(type),), type.element, None, self.space)
        plain = MemRefType(type.shape, type.element, None, self.space)
        viewed = plain if has_identity_layout(type) else flat
        view = rw.build(memref.view, memory, self._offset(offset), [], types=[viewed]).result
        rw.replace(alloc, [build_reinterpretation(rw, view, type)])
        for dealloc in self.fates.deallocs.get(root, ()):
            rw.erase(dealloc)
        rw.commit("place-buffer", alloc, remark)

    def _offset(self, number: int) -> Value:
        """A constant that the op at the insertion point can use."""
        known = self._offsets.get(number)
        if not (known and self.rw.following and defined_before(known, self.rw.following)):
            known = self._offsets[number] = build_index(self.rw, number)
        return known


def build_reinterpretation(rw: Rewriter, base: Value, type: Type) -> Value:
    """The memory of `base` under a type whose shape, strides and offset are all static."""
    if base.type is type:
        return base
    layout = strided_layout(type)
    assert layout
    box = [[n or 0 for n in part] for part in ([layout.offset], type.shape, layout.strides)]
    return build_slice(rw, memref.reinterpret_cast, [base], box, type).result
