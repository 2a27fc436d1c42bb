"""What the passes on matrix products share: finding them, and naming one that has new maps."""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg.bodies import CACHED_MAPS
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import AffineMap, DictAttr, OpDef, Operation, traits
from pyir_opt.ir.dominance import reverse_postorder


def ops_in_order(parent: Operation) -> Iterator[Operation]:
    """Yields the reachable ops. It skips regions in which a use may precede its definition."""
    for region in parent.regions:
        for block in reverse_postorder(region) if region.blocks else ():
            for op in block:
                yield op
                is_opaque = INDEXING.of(op) or op.defn.traits & (traits.GRAPH | traits.UNKNOWN)
                if op.regions and op.block and not is_opaque:
                    yield from ops_in_order(op)


def most_specific_op(
    view: linalg.Structured, maps: tuple[AffineMap, ...]
) -> tuple[OpDef, DictAttr]:
    """The op and the attributes for a contraction like this one, but with other maps.

    It prefers a matmul to a `linalg.contract`, since back ends know it better.
    """
    op, count, kept = view.op, maps[0].dims, maps[-1].positions
    if maps == view.maps:
        return op.defn, op.attrs
    attrs = op.attrs.without(CACHED_MAPS.name).updated(linalg.INDEXING_MAPS(maps))
    if op.defn is linalg.generic:
        kinds = tuple(linalg.PARALLEL if i in kept else linalg.REDUCTION for i in range(count))
        return op.defn, attrs.updated(linalg.ITERATOR_TYPES(kinds))
    for defn in (linalg.matmul, linalg.batch_matmul, linalg.batch_reduce_matmul):
        usual = defn.keys[linalg.INDEXING_MAPS.name].default[-1]
        same_loops = usual.dims == count and set(usual.positions) == set(kept)
        if same_loops and not linalg.matmul_fault(defn, maps):
            return defn, attrs
    return linalg.contract, attrs
