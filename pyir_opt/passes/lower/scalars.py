"""Scalar code: the formulas of `nn`, built as ops instead of run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import cast

from pyir_opt.dialects import arith
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.nn.scalars import Operand, Scalar
from pyir_opt.ir import INDEX, Block, NamedAttr, OpDef, Operation, Type, Value, number_attr
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Rewriter


class Reused:
    """What was built earlier in the block at the insertion point. Ops are lowered in order."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self._built: dict[tuple[Block | None, Hashable], Operation] = {}

    def once(self, key: Hashable, build: Callable[[], Operation]) -> Operation:
        op = self._built.get((self.rw.block, key))
        if op is None or op.block is None:  # a commit erases what found no use
            op = self._built[self.rw.block, key] = build()
        return op

    def constant(self, number: float, type: Type = INDEX) -> Value:
        attr = number_attr(number, type)

        def build() -> Operation:
            return cast(Operation, build_constant(self.rw, attr).op)

        return self.once(attr, build).result


class ScalarCode:
    """Where scalar ops go: into the body that is being built, or else before the op."""

    def __init__(self, reused: Reused) -> None:
        self.reused = reused
        self.builder: Builder = reused.rw

    def build(
        self, defn: OpDef, operands: Sequence[Value], type: Type, *attrs: NamedAttr
    ) -> Element:
        return Element(self.builder.build(defn, *operands, types=[type], attrs=attrs).result, self)

    def constant(self, number: float, type: Type) -> Element:
        return Element(self.reused.constant(number, type), self)


class Element(Scalar):
    def __init__(self, value: Value, code: ScalarCode) -> None:
        self.value = value
        self.type = value.type
        self.code = code

    def constant(self, value: float, type: Type) -> Scalar:
        return self.code.constant(value, type)

    def make(
        self, defn: OpDef, operands: Sequence[Scalar], type: Type, *attrs: NamedAttr
    ) -> Scalar:
        return self.code.build(defn, list(map(value_of, operands)), type, *attrs)

    def __floordiv__(self, other: Operand) -> Scalar:
        return self.apply(arith.floordivsi, other)


def value_of(x: Scalar) -> Value:
    assert isinstance(x, Element)
    return x.value


def index_cast(x: Scalar, to: Type) -> Scalar:
    return x.make(arith.index_cast, [x], to)
