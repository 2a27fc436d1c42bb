"""A matrix product becomes the most specific `linalg` contraction that allows its maps."""

from __future__ import annotations

from pyir_opt.buffers.aliases import MEMORY
from pyir_opt.dialects import linalg, nn
from pyir_opt.dialects.builders import build_collapse
from pyir_opt.ir import AffineMap, Attribute, Block, OpDef, Operation, Value, number_attr
from pyir_opt.passes.lower.site import Access, Lowerings, Site, broadcast, whole
from pyir_opt.passes.lower.views import groups_without


def _matmul(op: Operation, site: Site) -> Value:
    shape = site.shapes[0]
    a, b = _scaled(site, op[nn.LHS], op[nn.SCALE_A]), _scaled(site, op[nn.RHS], op[nn.SCALE_B])
    trans_a, trans_b = op[nn.TRANS_A], op[nn.TRANS_B]
    if op[nn.TRANS_OUT]:  # The transpose of AB is B^T A^T.
        a, b, trans_a, trans_b = b, a, not trans_b, not trans_a
    m, n, k = range(len(shape) - 2, len(shape) + 1)
    lhs = _factor(site, a, (k, m) if trans_a else (m, k))
    rhs = _factor(site, b, (n, k) if trans_b else (k, n))
    zeros = site.filled(shape, 0, op.result.type.element)
    maps = tuple(access.indexing_map(k + 1) for access in (lhs, rhs, whole(zeros)))
    inputs = [lhs.value, rhs.value]
    product = site.named(_contraction(maps), inputs, zeros, linalg.INDEXING_MAPS(maps))
    alpha = op[nn.ALPHA]
    return product if alpha == 1 else site.map(lambda x: x * alpha, [product], product)


class _ScaledCopies(dict[tuple[Block | None, Value, Attribute], Value]):
    """Products that scale the same input by the same factor share one scaled copy of it."""


def _scaled(site: Site, x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    copies = site.rw.shared(_ScaledCopies)
    key = site.op.block, x, number_attr(factor, x.type.element)
    earlier = copies[key].op if key in copies else None
    # Memory may have changed since the earlier copy. If it has not, `cse` can merge the two.
    if not (earlier and earlier.block) or site.rw.aliases.origins(x) & MEMORY:
        into = site.empty(site.extents.shape(x), x.type.element)
        copies[key] = site.map(lambda element: element * factor, [x], into)
    return copies[key]


def _factor(site: Site, x: Value, matrix: tuple[int, int]) -> Access:
    """Drops the batch axes that broadcast, since a contraction's maps may hold no constant."""
    loops = [*broadcast(x, site.shapes[0]).loops[:-2], *matrix]
    stretched = [axis for axis, loop in enumerate(loops) if loop is None]
    x = build_collapse(site.rw, x, groups_without(stretched, len(loops)))
    return Access(x, [loop for loop in loops if loop is not None])


def _contraction(maps: tuple[AffineMap, ...]) -> OpDef:
    named = {3: linalg.matmul, 4: linalg.batch_matmul}.get(maps[0].dims)
    return named if named and not linalg.matmul_fault(named, maps) else linalg.contract


LOWERINGS: Lowerings = {nn.matmul: _matmul}
