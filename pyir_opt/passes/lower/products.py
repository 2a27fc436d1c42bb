"""Matrix products, as the most specific of linalg's contractions that can take their maps."""

from __future__ import annotations

from typing import cast

from pyir_opt.dialects import linalg, nn
from pyir_opt.ir import AffineMap, OpDef, Operation, Value, number_attr
from pyir_opt.passes.lower.reshaping import collapse, groups_without
from pyir_opt.passes.lower.site import Access, Lowerings, Site, aligned, indexing_map, whole


def _matmul(op: Operation, site: Site) -> Value:
    shape = site.shapes[0]
    a, b = (
        _scaled(site, op.operands[0], op[nn.SCALE_A]),
        _scaled(site, op.operands[1], op[nn.SCALE_B]),
    )
    trans_a, trans_b = op[nn.TRANS_A], op[nn.TRANS_B]
    if op[nn.TRANS_OUT]:  # (AB)' is B'A'
        a, b, trans_a, trans_b = b, a, not trans_b, not trans_a
    m, n, k = range(len(shape) - 2, len(shape) + 1)
    lhs = _factor(site, a, (k, m) if trans_a else (m, k))
    rhs = _factor(site, b, (n, k) if trans_b else (k, n))
    zeros = site.filled(shape, 0, op.result.type.element)
    maps = tuple(indexing_map(k + 1, access.loops) for access in (lhs, rhs, whole(zeros)))
    inputs = [lhs.value, rhs.value]
    product = site.named(_contraction(maps), inputs, zeros, linalg.INDEXING_MAPS(maps))
    return product if op[nn.ALPHA] == 1 else site.update(lambda x: x * op[nn.ALPHA], product)


def _scaled(site: Site, x: Value, factor: float) -> Value:
    """A scaled copy of an input. Products that scale one tensor alike share the copy."""
    if factor == 1:
        return x

    def build() -> Operation:
        into = site.empty(site.extents.shape(x), x.type.element)
        return cast(Operation, site.map(lambda element: element * factor, [whole(x)], into).op)

    return site.code.reused.once((x, number_attr(factor, x.type.element)), build).result


def _factor(site: Site, x: Value, matrix: tuple[int, int]) -> Access:
    """Without its stretched batch axes, since a contraction's maps hold no constant."""
    loops = [*aligned(x, site.shapes[0]).loops[:-2], *matrix]
    stretched = [axis for axis, loop in enumerate(loops) if loop is None]
    x = collapse(site, x, groups_without(stretched, len(loops)))
    return Access(x, [loop for loop in loops if loop is not None])


def _contraction(maps: tuple[AffineMap, ...]) -> OpDef:
    named = {3: linalg.matmul, 4: linalg.batch_matmul}.get(maps[0].dims)
    return named if named and not linalg.matmul_fault(named, maps) else linalg.contract


LOWERINGS: Lowerings = {nn.matmul: _matmul}
