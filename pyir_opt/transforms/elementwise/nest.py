"""A linalg op as a description that can be changed without touching the IR.

A rewrite is planned on descriptions. Only once it is known to be legal is one written back.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cache
from typing import NamedTuple

from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import AffineExpr, AffineMap, Block, Operation, Shape, TensorType, Type, Value
from pyir_opt.ir.affine import Dim
from pyir_opt.transforms.elementwise.bodies import Body
from pyir_opt.transforms.elementwise.reshapes import before_reshapes, view_key


class Access(NamedTuple):
    """One operand, and how the loops go through it."""

    value: Value
    map: AffineMap
    shape: Shape
    """As the loops see it, which is not the value's own if they were split or merged."""
    arg: Value
    """Its element, in the body."""
    result: Value | None = None
    """What an output becomes."""
    groups: tensor.Groups | None = None
    """The reshape that the value still needs, to have `shape`."""

    def through(self, map: AffineMap) -> Access:
        return Access(self.value, map, *self[2:])

    @property
    def path(self) -> tuple[AffineExpr, ...]:
        """The indices that matter: on an axis of extent 1 every index is 0."""
        return _path(self.map, self.shape)

    @property
    def identity(self) -> Hashable:
        """Equal for two inputs that give the same element at every point."""
        shape = self.shape
        if shape.count(None) < 2:  # then the shape alone says which reshape it is
            return view_key(before_reshapes(self.value)), shape, _path(self.map, shape)
        return view_key(self.value), self.groups, shape, _path(self.map, shape)


@cache
def _path(map: AffineMap, shape: Shape) -> tuple[AffineExpr, ...]:
    return tuple(index for index, extent in zip(map.results, shape, strict=True) if extent != 1)


@cache
def idle_loops(map: AffineMap, shape: Shape, extents: Shape) -> tuple[int, ...] | None:
    """The loops along which the same element comes again. None if some element may never come."""
    path = _path(map, shape)
    followed = {index.position for index in path if isinstance(index, Dim)}
    if len(followed) < len(path):
        return None
    return tuple(i for i, extent in enumerate(extents) if extent != 1 and i not in followed)


class Nest(NamedTuple):
    op: Operation
    extents: Shape
    reductions: tuple[int, ...]
    inputs: list[Access]
    outputs: list[Access]
    body: Body
    old_loops: AffineMap | None = None
    """If the loops were changed, the op's own in terms of these: `linalg.index` means those."""

    def visits_once(self, access: Access) -> bool:
        """Whether the points of the loops and the operand's elements pair off."""
        return idle_loops(access.map, access.shape, self.extents) == ()

    @property
    def yielded(self) -> list[Value]:
        """The new element of each output."""
        return self.op.body.terminator.operands

    @property
    def reads(self) -> list[Access]:
        """The inputs, and the outputs whose old elements are read just as an input's are."""
        updated = [out for out in self.outputs if out.arg.users and self.visits_once(out)]
        return self.inputs + updated

    def unbounded(self, accesses: Iterable[Access]) -> frozenset[int]:
        """The loops whose extent these do not give. One that runs once can do without, and go."""
        return _unbounded(self.extents, *[access.map for access in accesses])


@cache
def _unbounded(extents: Shape, *maps: AffineMap) -> frozenset[int]:
    missing = set(range(len(extents))).difference(*[map.positions for map in maps])
    mentioned = {loop for map in maps for index in map.results for loop in index.dims}
    return frozenset(loop for loop in missing if extents[loop] != 1 or loop in mentioned)


class Nests:
    """The nest of each op of a block that may take part in fusion, kept while it is true."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._known: dict[Operation, tuple[list[Value], Nest]] = {}
        self._bodies: dict[Operation, Body] = {}
        self._takes_part: dict[Operation, bool] = {}
        """Decided at first sight: a sum may look like a contraction halfway through its fusion."""

    def of(self, op: Operation) -> Nest | None:
        if op.block is not self.block or not op.regions:
            return None
        if (known := self._known.get(op)) and known[0] == op.operands:
            return known[1]
        if self._takes_part.get(op) is False:
            return None
        view = linalg.structured(op)
        if op not in self._takes_part:
            self._takes_part[op] = view is not None and _takes_part(view)
        if view is None or not self._takes_part[op]:
            return None
        nest = _describe(view, self._bodies.get(op) or Body.of(view.body))
        self._bodies[op], self._known[op] = nest.body, (list(op.operands), nest)
        return nest

    def again(self, old: Nest) -> Nest:
        """The same op as it is now."""
        nest = self.of(old.op)
        assert nest
        return nest

    def changed(self, op: Operation, body: Body | None) -> None:
        """Given the new body, it need not be read again: that keeps a long chain linear."""
        self._known.pop(op, None)
        self._bodies.pop(op, None)
        if body:
            self._bodies[op] = body


def is_plain(type: Type) -> bool:
    """Whether it is a dense tensor with elements, and so could be an operand of a nest."""
    return isinstance(type, TensorType) and type.encoding is None and 0 not in type.shape


def _takes_part(view: linalg.Structured) -> bool:
    for value in view.op.operands:
        if isinstance(value.type, TensorType) and value.type.encoding is not None:
            return False
    never_runs = 0 in view.extents
    is_product = view.is_contraction or view.is_convolution
    return view.on_tensors and bool(view.maps) and not (never_runs or is_product)


def _describe(view: linalg.Structured, body: Body) -> Nest:
    op, count = view.op, len(view.inputs)
    results = (None,) * count + op.results
    accesses = [
        Access(value, map, value.type.shape if map.results else (), arg, result)
        for value, map, arg, result in zip(
            op.operands, view.maps, view.body.args, results, strict=True
        )
    ]
    return Nest(op, view.extents, view.reductions, accesses[:count], accesses[count:], body)
