"""shape(f(x)) -> shape(x), so that a value whose shape is asked for can still be a temporary."""

from __future__ import annotations

from pyir_opt.ir import Operation, Value, traits
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.groups.nodes import Graph


def ask_shapes_earlier(graph: Graph, rw: Rewriter) -> None:
    """The query moves up too, to where its new operand is needed anyway."""
    same_extents = graph.finder.shapes.same_extents
    sources: dict[Value, tuple[Value, Operation]] = {}
    ops = graph.block.ops
    for op in ops if any(map(_is_query, ops)) else ():
        if _is_query(op) and op.operands[0] in sources:
            source, reader = sources[op.operands[0]]
            rw.before(reader).move(op)
            rw.set_operand(op, 0, source)
            rw.commit("ask-shape-earlier", op, f"asks {source!r} for its shape instead")
        elif len(op.results) == 1 and graph.is_node(op):
            alike = (one for one in op.operands if one.type is op.result.type)
            if operand := next((one for one in alike if same_extents(one, op.result, op)), None):
                sources[op.result] = sources.get(operand, (operand, op))


def _is_query(op: Operation) -> bool:
    return bool(op.defn.traits & traits.SHAPE_ONLY) and len(op.operands) == 1
