"""The body of a group's loop: where each tensor's row is, at one point of the shared axes.

A row is a slice that keeps its rank, with a 1 for each axis that is shared in full.
"""

from __future__ import annotations

from pyir_opt.analysis.axes import Layout, Port, SharedAxis, Sharing
from pyir_opt.analysis.shapes import Size
from pyir_opt.dialects import arith, tensor
from pyir_opt.dialects.builders import build_empty, build_slice
from pyir_opt.dialects.mixed import Mixed, split
from pyir_opt.ir import Block, TensorType, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.lower.groups.extents import ExtentValues
from pyir_opt.passes.lower.groups.outputs import Output


class Rows(Builder):
    def __init__(self, body: Block, sharing: Sharing, extents: ExtentValues) -> None:
        """The body's first arguments count along the shared axes."""
        super().__init__(body, extents.group.origin)
        self.sharing = sharing
        self.extents = extents
        self._counters = dict(zip(sharing.shared, body.args, strict=False))
        self._rows: dict[tuple[Value, Layout], Value] = {}
        self.targets: dict[Value, Value] = {}
        """The rows of the loop's results, by the value that is computed straight into each."""
        self._offsets: dict[tuple[tuple[SharedAxis, ...], Size], Value] = {}
        """A bufferizer sees that two slices are the same only if their offsets are one value."""

    def open(self, output: Output, whole: Value) -> None:
        """`whole` is the loop's argument for a result. What it overwrites is read through it."""
        if output.first or output.init:
            row = self._extract(whole, output.port)
            if output.first:
                self.targets[output.first] = row
            if output.init:
                self._rows.setdefault((output.init, self.sharing.layout(output.port)), row)

    def close(self, output: Output, whole: Value, writes: Block) -> None:
        tensors, box = [self.row(output.port), whole], self.box(output.port)
        build_slice(Builder(writes, self.origin), tensor.parallel_insert_slice, tensors, box)

    def row(self, port: Port) -> Value:
        """That of a member's result has been made by now. Any other value is sliced."""
        key = port.value, self.sharing.layout(port)
        if key not in self._rows:
            is_cut = any(leading for leading, _ in key[1])
            self._rows[key] = self._extract(port.value, port) if is_cut else port.value
        return self._rows[key]

    def define(self, port: Port, row: Value) -> None:
        row.name = row.name or port.value.name
        self._rows[port.value, self.sharing.layout(port)] = row

    def destination(self, result: Port) -> Value:
        """Where to compute a row: in a result of the loop, or else in a temporary."""
        if target := self.targets.get(result.value):
            return target
        dynamic = split(self.sizes(result))[1]
        return build_empty(self, self.type(result), dynamic)

    def type(self, port: Port) -> TensorType:
        """An axis that is not cut keeps its `?`, even if its extent is known."""
        type, shape = port.value.type, []
        for (leading, left), written in zip(self.sharing.layout(port), type.shape, strict=True):
            shape.append(left if leading and isinstance(left, int) else written)
        return TensorType(tuple(shape), type.element)

    def sizes(self, port: Port) -> Mixed:
        axes = zip(self.sharing.layout(port), self.type(port).shape, strict=True)
        return [self.extents[left] if static is None else static for (_, left), static in axes]

    def offsets(self, port: Port) -> Mixed:
        layout = self.sharing.layout(port)
        return [self._offset(leading, left) if leading else 0 for leading, left in layout]

    def box(self, port: Port) -> list[Mixed]:
        return [self.offsets(port), self.sizes(port), [1] * len(port.extents)]

    def _extract(self, whole: Value, port: Port) -> Value:
        box, type = self.box(port), self.type(port)
        return build_slice(self, tensor.extract_slice, [whole], box, type).result

    def _offset(self, leading: tuple[SharedAxis, ...], left: Size) -> Value:
        if (leading, left) not in self._offsets:
            offset = self._counters[leading[0]]
            for axis in leading[1:]:
                offset = self.build(arith.muli, offset, self.extents[axis.extent]).result
                offset = self.build(arith.addi, offset, self._counters[axis]).result
            if left != 1:
                offset = self.build(arith.muli, offset, self.extents[left]).result
            self._offsets[leading, left] = offset
        return self._offsets[leading, left]
