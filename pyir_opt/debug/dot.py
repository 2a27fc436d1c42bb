"""`--print-dot`: the flow of values as a Graphviz graph.

An op with regions is a cluster, except that a linalg op is one node which lists its body's ops.
A group only draws a line around its members, so values flow straight in and out of it.
"""

from __future__ import annotations

from collections.abc import Collection

from pyir_opt.buffers.accesses import is_unset
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.dialects.nn.groups import group, members, ungrouped
from pyir_opt.ir import (
    Block,
    Module,
    Operation,
    Value,
    constant_of,
    ignored_operands,
    traits,
    uniquify_names,
    written_operands,
)
from pyir_opt.ir.diagnostics import printable
from pyir_opt.ir.symbols import symbol_name

_LONGEST_LINE = 60
_MOST_BODY_OPS = 12
_STYLE = [
    'graph [fontname="Helvetica", labeljust=l, style=rounded, color=gray50];',
    'node [fontname="Helvetica", fontsize=11, shape=box];',
    'edge [fontname="Helvetica", fontsize=9];',
]
_IN_PLACE = ' [label=" in place", color=red, fontcolor=red, penwidth=2]'
_BRANCH = " [style=dashed]"


def to_dot(module: Module) -> str:
    uniquify_names(module)
    graph = _Graph()
    graph.add_block(module.body, "  ")
    lines = [*(f"  {line}" for line in _STYLE), *graph.nodes, *graph.edges]
    return "\n".join(["digraph module {", *lines, "}", ""])


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.edges: list[str] = []
        """Written last, since an edge inside a cluster would pull both its ends in."""
        self.ids: dict[Operation | Value | Block, str] = {}

    def _id(self, thing: Operation | Value | Block) -> str:
        return self.ids.setdefault(thing, f"n{len(self.ids)}")

    def add_block(self, block: Block, indent: str) -> None:
        for arg in block.args:
            label = _label(arg.name, str(arg.type))
            self.nodes.append(f"{indent}{self._id(arg)} [label={label}, shape=ellipse];")
        self._add_ops(block.ops, indent)

    def _add_ops(self, ops: list[Operation], indent: str) -> None:
        for op in ops:
            if op.regions and not INDEXING.of(op):
                self._add_cluster(op, indent)
            else:
                self._add_node(op, indent, [*op.operands, *(op.captures() if op.regions else ())])

    def _add_cluster(self, op: Operation, indent: str) -> None:
        inner = indent + "  "
        self.nodes.append(f"{indent}subgraph cluster_{self._id(op)} {{")
        self.nodes.append(f"{inner}label={_label(_title(op))};")
        if op.defn is group:
            self._add_ops(members(op), inner)
        else:
            self._add_regions(op, inner)
        self.nodes.append(f"{indent}}}")

    def _add_regions(self, op: Operation, indent: str) -> None:
        has_node = bool(op.operands or op.results) or not any(r.blocks for r in op.regions)
        if has_node:
            self._add_node(op, indent, op.operands)
        for block in op.blocks:
            self.add_block(block, indent)
            if has_node and block.last and not block.successors:
                self._add_edge(block.last, op, _BRANCH)

    def _add_node(self, op: Operation, indent: str, inputs: list[Value]) -> None:
        results = [f"{result.name}: {result.type}" for result in op.results]
        label = _label(_title(op), *_details(op), *results)
        self.nodes.append(f"{indent}{self._id(op)} [label={label}];")
        overwritten = {op.operands[position] for position in _overwritten(op)}
        for value in dict.fromkeys(inputs):
            source = ungrouped(value)
            self._add_edge(source.op or source, op, _IN_PLACE if value in overwritten else "")
        for successor in op.successors:
            if successor.first:
                self._add_edge(op, successor.first, _BRANCH)

    def _add_edge(self, start: Operation | Value, end: Operation, style: str) -> None:
        self.edges.append(f"  {self._id(start)} -> {self._id(end)}{style};")


def _overwritten(op: Operation) -> Collection[int]:
    """Returns the operands that the op overwrites. Filling an empty tensor does not count."""
    if op.defn.traits & traits.IN_PLACE:
        return written_operands(op) or [0]
    return [position for position in ignored_operands(op) if not is_unset(op.operands[position])]


def _title(op: Operation) -> str:
    return op.name if (symbol := symbol_name(op)) is None else f"{op.name} @{symbol}"


def _details(op: Operation) -> list[str]:
    if op.defn.traits & traits.CONSTANT:
        value = constant_of(op.result)
        return [str(value).partition(" : ")[0]] if value and value.expanded_size < 1000 else []
    if not INDEXING.of(op):
        return []
    names = [f"| {inner.name}" for inner in op.body.ops[:-1]]
    more = len(names) - _MOST_BODY_OPS
    return [*names[:_MOST_BODY_OPS], f"| and {more} more"] if more > 1 else names


def _label(*lines: str) -> str:
    """Returns the lines as a quoted string, with all that Graphviz would interpret escaped."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    short = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines)
    return '"' + "".join(f"{printable(line).translate(escapes)}\\l" for line in short) + '"'
