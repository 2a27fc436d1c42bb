"""Adds a bias after its convolution, so that the convolution starts from zero."""

from __future__ import annotations

from pyir_opt.buffers.legality import can_read, can_relocate
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.ir import AffineMap, Block, FloatType, Operation, Region, Value, number_attr
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.transposes import Transposer, broadcast_of, has_plain_tensors


def add_bias_afterwards(op: Operation, rw: Rewriter) -> None:
    """conv(x, w, start = broadcast(b)) -> conv(x, w, start = 0) + broadcast(b)

    A back end fuses the addition into the layer, whereas it writes such a start out in full.
    """
    is_convolution = "conv" in op.name and has_plain_tensors(op) and has_implied_body(op)
    start, element = op.operands[-1], op.operands[-1].type.element
    if not (is_convolution and isinstance(element, FloatType)):
        return
    expansion = start.made_by(tensor.expand_shape)  # A grouped convolution splits its channels.
    bias = broadcast_of(expansion[tensor.SOURCE] if expansion else start)
    if not bias or bias.op.defn is linalg.fill or not can_relocate(rw.aliases, op.result):
        return
    transposer = Transposer(rw)
    transposer.before(op)
    empty = transposer.empty_like(start, tuple(range(start.type.rank)))
    zeros = rw.build(linalg.fill, [build_constant(rw, number_attr(0, element))], [empty])
    unbiased = rw.build(op.defn, op.operands[:-1], zeros.results, attrs=op.attrs)
    term, read = start, AffineMap.identity(start.type.rank)
    if not expansion and can_read(rw.aliases, bias.inputs[0], op):
        term, read = bias.inputs[0], bias.maps[0]
    rw.replace(op, _build_sum(rw, unbiased.result, term, read, empty))
    rw.commit("add-bias-afterwards", op)


def _build_sum(rw: Rewriter, x: Value, term: Value, read: AffineMap, init: Value) -> Operation:
    """Adds the term, which is read through this map, to each element of `x`."""
    body = Block([x.type.element] * 3)
    inside = Builder(body, rw.origin)
    inside.build(linalg.yield_, inside.build(arith.addf, *body.args[:2]).results)
    whole = AffineMap.identity(read.dims)
    attrs = linalg.generic_attrs([whole, read, whole], [linalg.PARALLEL] * read.dims, 2)
    return rw.build(linalg.generic, [x, term], [init], attrs=attrs, regions=[Region(body)])
