"""A linalg op as a loop nest: a description that can be changed without editing the IR.

Fusion is planned on these descriptions, and one is written back only when the plan is legal.
A nest may therefore see an operand in another shape than its type has, through a reshape that has
not been built yet.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cache
from itertools import chain
from typing import NamedTuple

from pyir_opt.analysis.undefined import may_be_undefined
from pyir_opt.buffers.accesses import reads_elements
from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import (
    NO_EFFECT,
    AffineExpr,
    AffineMap,
    Block,
    Operation,
    Shape,
    TensorType,
    Value,
    effect_of,
    traits,
)
from pyir_opt.ir.affine import Dim

RESHAPES = (tensor.expand_shape, tensor.collapse_shape)
_VIEWS = (*RESHAPES, tensor.extract_slice)

_LONGEST_CHAIN = 8
"""The most views looked through. It keeps the time linear, and ends a cycle in a graph region."""


class Body(NamedTuple):
    """What fusion needs to know about the scalar ops of a nest."""

    work: int
    """How many ops compute something."""
    costly: str
    """The name of an op that must not run more often, if there is one."""
    effect: int
    has_indices: bool
    has_extracts: bool
    may_be_undefined: bool

    @staticmethod
    def of(block: Block) -> Body:
        work, costly, effect = 0, "", NO_EFFECT
        has_indices = has_extracts = undefined = False
        for op in block.ops:
            if op.regions or not op.defn.effects.pure:
                effect = max(effect, effect_of(op))
            has_indices |= op.defn is linalg.index
            has_extracts |= op.defn is tensor.extract
            for inner in op.walk() if op.regions else (op,):
                if not (undefined or inner.defn.effects.speculatable):
                    undefined = may_be_undefined(inner)
                own = inner.defn.traits
                work += not own & (traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR)
                if not costly and own & (traits.COSTLY | traits.REPEATS):
                    costly = inner.name
        return Body(work, costly, effect, has_indices, has_extracts, undefined)

    def joined(self, other: Body) -> Body:
        return Body(
            self.work + other.work,
            self.costly or other.costly,
            max(self.effect, other.effect),
            self.has_indices or other.has_indices,
            self.has_extracts or other.has_extracts,
            self.may_be_undefined or other.may_be_undefined,
        )


class Access(NamedTuple):
    """One operand, and how the loops go through it."""

    value: Value
    map: AffineMap
    shape: Shape
    """The shape that the loops see. It is not the value's own if they were split or merged."""
    arg: Value
    """The block argument that holds its element."""
    result: Value | None = None
    """For an output, the op's result."""
    groups: tensor.Groups | None = None
    """The reassociation of the reshape that the value still needs, to have `shape`."""

    def with_map(self, map: AffineMap) -> Access:
        return Access(self.value, map, *self[2:])

    @property
    def indices(self) -> tuple[AffineExpr, ...]:
        """The map's results, less those on an axis of extent 1, which can only be 0."""
        return _indices(self.map, self.shape)

    @property
    def key(self) -> Hashable:
        """Two inputs have equal keys if they give the same element at every point."""
        shape = self.shape
        if shape.count(None) < 2:  # Then the shape alone says which reshape it is.
            return _view_key(before_reshapes(self.value)), shape, _indices(self.map, shape)
        return _view_key(self.value), self.groups, shape, _indices(self.map, shape)


@cache
def _indices(map: AffineMap, shape: Shape) -> tuple[AffineExpr, ...]:
    return tuple(index for index, extent in zip(map.results, shape, strict=True) if extent != 1)


@cache
def broadcast_loops(map: AffineMap, shape: Shape, extents: Shape) -> tuple[int, ...] | None:
    """The loops along which the map repeats an element, or None if it may miss some element."""
    indices = _indices(map, shape)
    followed = {index.position for index in indices if isinstance(index, Dim)}
    if len(followed) < len(indices):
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
    """If the loops were changed, the map from them to the op's own, which `linalg.index` counts."""

    def visits_once(self, access: Access) -> bool:
        """Whether the loops reach each element of the operand at exactly one point."""
        return broadcast_loops(access.map, access.shape, self.extents) == ()

    @property
    def yielded(self) -> list[Value]:
        return self.op.body.terminator.operands

    @property
    def reads(self) -> list[Access]:
        """The inputs, and the outputs whose old elements are read just as an input's are."""
        updated = [out for out in self.outputs if out.arg.users and self.visits_once(out)]
        return self.inputs + updated

    def unbounded(self, accesses: Iterable[Access]) -> frozenset[int]:
        """The loops whose extent none of these operands gives, except unused loops of extent 1."""
        return _unbounded(self.extents, *[access.map for access in accesses])


@cache
def _unbounded(extents: Shape, *maps: AffineMap) -> frozenset[int]:
    missing = set(range(len(extents))).difference(*[map.positions for map in maps])
    mentioned = {loop for map in maps for index in map.results for loop in index.dims}
    return frozenset(loop for loop in missing if extents[loop] != 1 or loop in mentioned)


class Nests:
    """A cache of the nests of those ops in a block that take part in fusion."""

    def __init__(self, block: Block, *, reductions: bool = True) -> None:
        self.block = block
        self._left_alone = set() if reductions else _reductions_and_readers(block)
        self._known: dict[Operation, tuple[list[Value], Nest | None]] = {}
        """Each nest, with the operands that its op had when it was described."""
        self._bodies: dict[Operation, Body | None] = {}
        """An op listed here stays a nest, even if a fusion makes it look like a contraction."""

    def of(self, op: Operation) -> Nest | None:
        if op.block is not self.block or not op.regions or op in self._left_alone:
            return None
        operands, nest = self._known.get(op, (None, None))
        if operands != op.operands:
            if (view := linalg.structured(op)) and (op in self._bodies or _takes_part(view)):
                body = self._bodies[op] = self._bodies.get(op) or Body.of(view.body)
                nest = _describe(view, body)
            self._known[op] = list(op.operands), nest
        return nest

    def __getitem__(self, op: Operation) -> Nest:
        nest = self.of(op)
        assert nest
        return nest

    def changed(self, op: Operation, body: Body | None = None) -> None:
        """Notes an edit of a nest. Passing the new body saves reading a long one at each step."""
        self._known.pop(op, None)
        self._bodies[op] = body


def _takes_part(view: linalg.Structured) -> bool:
    if any(isinstance(type, TensorType) and type.encoding for type in view.op.operand_types):
        return False
    never_runs = 0 in view.extents
    is_product = view.is_contraction or view.is_convolution
    return view.on_tensors and bool(view.maps) and not (never_runs or is_product)


def _reductions_and_readers(block: Block) -> set[Operation]:
    """The ops by which a back end knows a softmax or a norm. Products do not count."""
    views = filter(None, map(linalg.structured, block.ops))
    reductions = [view.op for view in views if view.reductions and _takes_part(view)]
    return {op for reduction in reductions for op in (reduction, *Readers(reduction).ops)}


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


# Looking through reshapes.


class Readers:
    """The ops that read the elements of an op's results, directly or through reshapes."""

    def __init__(self, op: Operation) -> None:
        self.views: dict[Value, int] = {}
        """Maps each result, and each reshape of one, to the number of the result."""
        self.of_result = [self._follow(result) for result in op.results]
        self.ops = list(dict.fromkeys(chain.from_iterable(self.of_result)))

    def _follow(self, result: Value) -> dict[Operation, None]:
        readers: dict[Operation, None] = {}
        views = [result]
        for view in views:
            self.views[view] = result.index
            for user in view.users:
                if user.defn in RESHAPES and user.block is result.block:
                    views.append(user.result)
                elif reads_elements(user, view):
                    readers[user] = None
        return readers


def before_reshapes(value: Value) -> Value:
    for _ in range(_LONGEST_CHAIN):
        if not value.op or value.op.defn not in RESHAPES:
            break
        value = value.op[tensor.SOURCE]
    return value


def _view_key(value: Value) -> Hashable:
    """Two values have equal keys if the same slices and reshapes make them from one tensor."""
    steps: list[Hashable] = []
    while len(steps) < _LONGEST_CHAIN and (op := value.op) and op.defn in _VIEWS:
        source, *sizes = op.operands
        steps.append((value.type, op.attrs, *sizes))
        value = source
    return (value, *steps) if steps else value


@cache
def without_units(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)
