"""The ops that hold a map or a set: accesses, loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import affine
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.folds import Number, can_be_constant
from pyir_opt.dialects.scf import INITS
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import AffineSet, DenseAttr, Operation, TensorType
from pyir_opt.ir.affine import Constant
from pyir_opt.ir.elements import storage_size
from pyir_opt.ir.keys import MAP, SEGMENTS
from pyir_opt.ir.symbols import SymbolTables
from pyir_opt.passes.canonicalize import regions
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.affine.maps import Applied, Extreme, canonical

_ACCESSES = (affine.load, affine.store, affine.vector_load, affine.vector_store, affine.prefetch)


@rule(*_ACCESSES)
def compose_subscripts(op: Operation, rw: Rewriter) -> Outcome:
    """m[f(apply g(x), constant)] -> m[h(x)]"""
    old = Applied(op[MAP], list(op[INDICES]))
    if (new := canonical(old, op, rw)) == old:
        return None
    rw.set_operands(op, [*op.operands[: INDICES.positions(op).start], *new.operands])
    rw.set_attrs(op, op.attrs.updated(MAP(new.map)))
    return op


@rule(affine.load)
def load_constant(op: Operation, rw: Rewriter) -> Outcome:
    """A known element of a constant global -> that number"""
    handle = op[affine.MEMREF].made_by("memref.get_global")
    if not (handle and (symbol := rw.shared(SymbolTables).global_of(handle))):
        return None
    from pyir_opt.dialects import memref  # The program has loaded it, but others need not.

    elements = symbol[memref.INITIAL_VALUE] if symbol.defn is memref.global_ else None
    if not (isinstance(elements, DenseAttr) and symbol[memref.IS_CONSTANT]):
        return None
    indices = [one.value if isinstance(one, Constant) else None for one in op[MAP].results]
    number = elements.splat or _element_at(elements, indices)
    return build_constant(rw, number) if number and can_be_constant(number.type) else None


def _element_at(elements: DenseAttr, indices: Sequence[int | None]) -> Number | None:
    position, size = 0, storage_size(elements.type.element)
    for index, extent in zip(indices, elements.type.shape, strict=True):
        if index is None or extent is None or not 0 <= index < extent:
            return None
        position = position * extent + index
    data = elements.data[position * size : (position + 1) * size]
    return DenseAttr.of(TensorType((), elements.type.element), data).splat


@rule(affine.for_)
def compose_bounds(op: Operation, rw: Rewriter) -> Outcome:
    """for max(f(x), 0, 1) to apply g(y) -> for max(f(x), 1) to g(y)"""
    sides: dict[Extreme, Applied] = {
        "max": Applied(op[affine.LOWER_MAP], list(op[affine.LOWER_OPERANDS])),
        "min": Applied(op[affine.UPPER_MAP], list(op[affine.UPPER_OPERANDS])),
    }
    lower, upper = (canonical(old, op, rw, extreme) for extreme, old in sides.items())
    if [lower, upper] == list(sides.values()):
        return None
    groups = (lower.operands, upper.operands, op[INITS])
    maps = affine.LOWER_MAP(lower.map), affine.UPPER_MAP(upper.map)
    rw.set_operands(op, [value for group in groups for value in group])
    rw.set_attrs(op, op.attrs.updated(*maps, SEGMENTS(tuple(map(len, groups)))))
    for user in op.body.args[0].users:  # More may now be known about the counter.
        rw.touch(user)
    return op


@rule(affine.parallel)
def compose_grid(op: Operation, rw: Rewriter) -> Outcome:
    """parallel (constant) to (apply f(x)) -> parallel (number) to (f(x))"""
    starts, stops = op[affine.LOWER_BOUNDS], op[affine.UPPER_BOUNDS]
    if len(op.operands) != starts.inputs + stops.inputs:
        return None
    old = (
        Applied(starts, op.operands[: starts.inputs]),
        Applied(stops, op.operands[starts.inputs :]),
    )
    lower, upper = (canonical(side, op, rw) for side in old)
    if (lower, upper) == old:
        return None
    maps = affine.LOWER_BOUNDS(lower.map), affine.UPPER_BOUNDS(upper.map)
    rw.set_operands(op, [*lower.operands, *upper.operands])
    rw.set_attrs(op, op.attrs.updated(*maps))
    return op


@rule(affine.for_)
def skip_bare_trip(op: Operation, rw: Rewriter) -> Outcome:
    """A loop of one trip that only yields -> what it yields"""
    counter, *args = op.body.args
    if op.body.first is not op.body.last or counter.users or affine.constant_trips(op) != 1:
        return None
    firsts = dict(zip(args, op[INITS], strict=True))
    return [firsts.get(value, value) for value in op.body.terminator.operands]


@rule(affine.for_)
def forward_last_trip(op: Operation, rw: Rewriter) -> Outcome:
    """A loop that has a trip, and yields x from outside -> x"""
    return regions.forward_outer_yields(op, rw) if affine.constant_trips(op) else None


@rule(affine.if_)
def compose_set(op: Operation, rw: Rewriter) -> Outcome:
    """if set(apply f(x), constant) -> if set'(x), simplified"""
    old = Applied(op[affine.SET].map, list(op.operands))
    if (new := canonical(old, op, rw)) == old:
        return None
    relations = (relation for _, relation in op[affine.SET].constraints)
    constraints = tuple(zip(new.map.results, relations, strict=True))
    condition = AffineSet(new.map.dims, constraints, new.map.symbols)
    rw.set_operands(op, new.operands)
    rw.set_attrs(op, op.attrs.updated(affine.SET(condition)))
    return op


@rule(affine.if_)
def take_settled_arm(op: Operation, rw: Rewriter) -> Outcome:
    """An if whose set holds everywhere, or nowhere -> that arm"""
    spans = Applied(op[affine.SET].map, op.operands).simplifier().spans
    always_holds = True
    for expr, relation in op[affine.SET].constraints:
        low, high, _ = spans[expr]
        if high < 0 or (relation == "==" and low > 0):
            return regions.take_region(op, op.regions[1], rw)
        always_holds &= low == high == 0 if relation == "==" else low >= 0
    return regions.take_region(op, op.regions[0], rw) if always_holds else None


RULES = [
    compose_subscripts,
    load_constant,
    compose_bounds,
    compose_grid,
    skip_bare_trip,
    forward_last_trip,
    compose_set,
    take_settled_arm,
    regions.erase_empty_else,
]
