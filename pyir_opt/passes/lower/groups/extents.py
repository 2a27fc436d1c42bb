"""The extents that a group's loop needs, as values from before it."""

from __future__ import annotations

from functools import reduce

from pyir_opt.analysis.axes import Sharing
from pyir_opt.analysis.shapes import Size
from pyir_opt.analysis.shapes.arithmetic import just, terms_of
from pyir_opt.dialects import arith, tensor
from pyir_opt.dialects.builders import build_index
from pyir_opt.ir import OpDef, Operation, Value
from pyir_opt.rewrite import Rewriter


class ExtentValues(dict[Size, Value]):
    """`values[size]` builds the size on first use, from the extents of the group's inputs."""

    def __init__(self, rw: Rewriter, group: Operation, sharing: Sharing) -> None:
        self.rw = rw
        self.group = group
        self.sources: dict[Size, tuple[Value, int]] = {}
        for op, ports in sharing.operands.items():
            for value, port in zip(op.operands, ports, strict=True):
                if port and value.op not in sharing.axes:
                    for axis, size in enumerate(port.extents):
                        self.sources.setdefault(size, (value, axis))

    def can_build(self, size: Size) -> bool:
        atoms = (just(atom) for monomial, _ in terms_of(size) for atom in monomial)
        return size in self.sources or all(atom in self.sources for atom in atoms)

    def __missing__(self, size: Size) -> Value:
        if isinstance(size, int):
            value = build_index(self.rw.before(self.group), size)
        elif size in self.sources:
            source, axis = self.sources[size]
            value = self._build(tensor.dim, source, self[axis])
        else:
            terms = [
                self._fold(arith.muli, [*map(just, monomial), *[factor] * (factor != 1)] or [1])
                for monomial, factor in size.terms
            ]
            value = reduce(lambda a, b: self._build(arith.addi, a, b), terms)
        self[size] = value
        return value

    def _fold(self, defn: OpDef, sizes: list[Size]) -> Value:
        return reduce(lambda a, b: self._build(defn, a, b), [self[size] for size in sizes])

    def _build(self, defn: OpDef, a: Value, b: Value) -> Value:
        return self.rw.before(self.group).build(defn, a, b).result
