"""Shows any structured op as the `linalg.generic` that it stands for, like MLIR's `LinalgOp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from pyir_opt.ir import (
    AffineMap,
    AnyMemRefType,
    AnyTensorType,
    Block,
    Constraint,
    Interface,
    Memo,
    Operands,
    Operation,
    Shape,
    ShapedType,
    TensorType,
    Type,
    Value,
)
from pyir_opt.ir.affine import Constant

A_SHAPED = Constraint("shaped of any type values", lambda type: isinstance(type, ShapedType))

INPUTS, INITS = Operands("inputs"), Operands("outputs", A_SHAPED)
"""The `ins` and the `outs`. An op that has just one of each still gives them these names."""

PARALLEL, REDUCTION = "parallel", "reduction"

Family = Literal["contraction", "convolution", ""]


class Indexing(NamedTuple):
    """What an op's name and attributes say about its loops."""

    maps: tuple[AffineMap, ...]
    iterators: tuple[str, ...]
    family: Family = ""


INDEXING: Interface[Callable[[Operation], Indexing]] = Interface()
"""An op is structured if it can answer this, from its attributes and types alone."""


def indexing_of(op: Operation) -> Indexing:
    """Raises `Invalid` if the attributes of a structured op do not fit its operands."""
    indexing = INDEXING.of(op)
    assert indexing
    return indexing(op)


def _element_or_self(type: Type) -> Type:
    return type.element if isinstance(type, AnyTensorType | AnyMemRefType) else type


scalar_types = Memo(_element_or_self)
"""The type under which a body sees an operand. A vector counts as a scalar."""


def indexed_shape(type: Type) -> Shape:
    return () if scalar_types[type] is type else type.shape


def count_inputs(op: Operation) -> int:
    """The operands after these are inits."""
    return len(INPUTS.positions(op))


class Loops:
    """All that follows from an op's attributes and types, shared by the ops that have them."""

    def __init__(self, op: Operation) -> None:
        self.maps, self.iterators, self.family = indexing_of(op)
        self.input_count = count_inputs(op)
        self.reductions = tuple(i for i, kind in enumerate(self.iterators) if kind == REDUCTION)
        types = op.operand_types
        self.on_tensors = not any(isinstance(type, AnyMemRefType) for type in types)
        bounds: dict[int, tuple[int, int]] = {}
        extents: list[int | None] = [None] * len(self.iterators)
        for operand, (map, type) in enumerate(zip(self.maps, types, strict=True)):
            for axis, loop in enumerate(map.positions):
                if loop is not None:
                    bounds.setdefault(loop, (operand, axis))
                    if extents[loop] is None:
                        extents[loop] = type.shape[axis]
        self.extents: Shape = tuple(extents)
        self.bounds = tuple(bounds[loop] for loop in range(len(extents)))
        inits = range(self.input_count, len(types))
        self.overwritten = tuple(i for i in inits if self._overwrites(self.maps[i], types[i]))

    def visits_all(self, map: AffineMap, shape: Shape) -> bool:
        """Whether the loops provably reach every element of that shape through the map."""
        unused = dict(enumerate(self.extents))
        for index, loop, extent in zip(map.results, map.positions, shape, strict=True):
            if loop in unused:
                trips = unused.pop(loop)
                if trips != extent and None not in (trips, extent):
                    return False
            elif index is not Constant(0) or extent != 1:
                return False
        return all(unused.values())  # If another loop has no trip, nothing is written.

    def _overwrites(self, map: AffineMap, type: Type) -> bool:
        dense = isinstance(type, TensorType) and type.encoding is None
        return dense and self.visits_all(map, type.shape)


class Structured:
    """A snapshot of an op, made by `structured`. Operands are numbered inputs first."""

    __slots__ = ("body", "extents", "inits", "inputs", "iterators", "loops", "maps", "op")

    def __init__(self, op: Operation, loops: Loops) -> None:
        self.op = op
        self.loops = loops
        self.inputs: list[Value] = op.operands[: loops.input_count]
        self.inits: list[Value] = op.operands[loops.input_count :]
        self.maps = loops.maps
        """The indexing map of each operand."""
        self.iterators = loops.iterators
        self.extents = loops.extents
        """The trip count of each loop, where some operand's type gives it."""
        self.body: Block = op.regions[0].blocks[0]
        """It has an argument for each operand, and yields a value for each init."""

    @property
    def input_maps(self) -> tuple[AffineMap, ...]:
        return self.maps[: len(self.inputs)]

    @property
    def init_maps(self) -> tuple[AffineMap, ...]:
        return self.maps[len(self.inputs) :]

    @property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        """For each loop, the operand and the axis whose extent is its number of trips."""
        return self.loops.bounds

    @property
    def reductions(self) -> tuple[int, ...]:
        """The loops that are not parallel."""
        return self.loops.reductions

    @property
    def is_parallel(self) -> bool:
        return not self.loops.reductions

    @property
    def on_tensors(self) -> bool:
        return self.loops.on_tensors

    @property
    def is_contraction(self) -> bool:
        """Whether it is a named product, or a sum of products that reads elements repeatedly."""
        if self.loops.family or self.is_parallel or len(self.inputs) != 2:
            return self.loops.family == "contraction"
        plain = all(map.is_projected_permutation for map in self.maps)
        rereads = not all(map.is_permutation for map in self.input_maps)
        return plain and rereads and self.factors is not None

    @property
    def is_convolution(self) -> bool:
        """Whether it slides a window over an input, as a pooling also does."""
        if self.loops.family or self.is_parallel:
            return self.loops.family == "convolution"
        windows = (index.dims for map in self.input_maps for index in map.results)
        return any(len(dims) > 1 and set(dims) & set(self.reductions) for dims in windows)

    @property
    def factors(self) -> tuple[Value, Value] | None:
        """The `a` and `b` of a body that is just `out + a * b`: its two inputs, perhaps cast."""
        ops = self.body.ops
        if len(self.inputs) != 2 or len(self.inits) != 1 or len(ops) < 3:
            return None
        *casts, product, total, end = ops
        if (product.name, total.name) not in _SEMIRINGS or end.operands != [total.result]:
            return None
        lhs, rhs, out = self.body.args
        sources = {cast.result: cast.operands[0] for cast in casts if cast.name in _CASTS}
        factors = {sources.get(factor, factor): factor for factor in product.operands}
        adds = set(total.operands) == {out, product.result}
        if adds and len(sources) == len(casts) and factors.keys() == {lhs, rhs}:
            return factors[lhs], factors[rhs]
        return None


_SEMIRINGS = {
    ("arith.mulf", "arith.addf"),
    ("arith.muli", "arith.addi"),
    ("arith.andi", "arith.ori"),
}
_CAST_NAMES = "extf extsi extui truncf trunci sitofp uitofp fptosi fptoui"
_CASTS = {f"arith.{name}" for name in _CAST_NAMES.split()}

_type_of = attrgetter("type")
_known_loops: dict[tuple[object, ...], Loops] = {}


def structured(op: Operation) -> Structured | None:
    """The view of a valid op, or None if it is not a structured one."""
    return Structured(op, _loops_of(op)) if INDEXING.by_definition[op.defn] else None


def ignored_inits(op: Operation) -> Sequence[int]:
    """The positions of the inits that a structured op overwrites in full and never reads."""
    args = op.regions[0].blocks[0].args
    return [position for position in _loops_of(op).overwritten if not args[position].users]


def _loops_of(op: Operation) -> Loops:
    key = (op.defn, op.attrs, *map(_type_of, op.operands))
    loops = _known_loops.get(key)
    if loops is None:
        loops = _known_loops[key] = Loops(op)
    return loops
