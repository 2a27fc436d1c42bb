"""The `nn` ops' own shape rules, run on symbols, and shapes that travel as tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from pyir_opt.analysis.shapes import arithmetic
from pyir_opt.analysis.shapes.inference import PROVES_CHECKS, SHAPE_RULE, Inference, holds_numbers
from pyir_opt.analysis.shapes.polynomials import Size, Sizes
from pyir_opt.dialects import nn
from pyir_opt.ir import I64, Interface, Invalid, OpDef, Operation, Value


class _Symbols(nn.Extents):
    def __init__(self, op: Operation, sizes: Inference) -> None:
        self.op = op
        self.sizes = sizes

    def shape(self, value: Value) -> list[Size]:
        return list(map(self.sizes.simplify, self.sizes.extents(value)))

    def number(self, value: Value) -> Size:
        return self.sizes.number(value)

    def unify(self, a: Size, b: Size) -> Size:
        self.sizes.equate(a, b)
        return b if isinstance(b, int) else a

    def total(self, sizes: Iterable[Size]) -> Size:
        return arithmetic.total(sizes)

    def minimum(self, a: Size, b: Size) -> Size:
        return arithmetic.minimum(a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return arithmetic.maximum(a, b)

    def stretched(self, extent: Size, size: Size) -> Size:
        return arithmetic.stretch(extent, size)

    def choose(self, a: Size, b: Size, then: Size, otherwise: Size) -> Size:
        less = arithmetic.is_less(a, b)
        if less is None:
            return self.sizes.unknown(f"{self.op.results[0].name}.bound", from_extents=False)
        return then if less else otherwise


class _Prover(_Symbols):
    """Runs a shape rule without learning from it, and notes whether it states anything new."""

    proved = True

    def unify(self, a: Size, b: Size) -> Size:
        self.proved &= self.sizes.simplify(a) == self.sizes.simplify(b)
        return b if isinstance(b, int) else a

    def bound(self, a: Size, b: Size, what: str) -> None:
        self.proved &= arithmetic.at_most(b, a)


@PROVES_CHECKS.on(*nn.dialect.ops.values())
def _proves_checks(op: Operation, sizes: Inference) -> bool:
    prover = _Prover(op, sizes)
    try:
        nn.result_shapes(op, prover)
    except Invalid:
        return False
    return prover.proved


_ELEMENTS: Interface[Callable[..., Sequence[Size] | None]] = Interface()
"""`rule(op, symbols, *operands)` is the result's elements, from those of small i64 operands."""


@SHAPE_RULE.on(*nn.dialect.ops.values())
def _nn_op(op: Operation, sizes: Inference) -> None:
    if nn.SHAPE_RULE.of(op) is None:
        return
    symbols = _Symbols(op, sizes)
    with suppress(Invalid):  # the op fails whenever it runs, so there is nothing to know
        if not all(value.type.static for value in (*op.operands, *op.results)):
            for result, extents in zip(op.results, nn.result_shapes(op, symbols), strict=True):
                sizes.define(result, extents)
        if op.defn is nn.shape:
            sizes.define_numbers(op.result, sizes.extents(op.operands[0]))
        elif (rule := _ELEMENTS.of(op)) and all(map(_is_shape, (*op.operands, op.result))):
            elements = rule(op, symbols, *map(sizes.numbers, op.operands))
            if elements and len(elements) == op.result.type.count:
                sizes.define_numbers(op.result, elements)


@SHAPE_RULE.on(nn.group)
def _group(op: Operation, sizes: Inference) -> None:
    """Its members always run, so what they imply holds after it too."""
    sizes.walk_block(op.body)
    for result, value in zip(op.results, op.body.terminator.operands, strict=True):
        sizes.define(result, sizes.extents(value))
        sizes.define_numbers(result, sizes.numbers(value) or ())


def _is_shape(value: Value) -> bool:
    return value.type.element is I64 and value.type.rank <= 1 and holds_numbers(value.type)


@_ELEMENTS.on(nn.identity, nn.reshape, nn.flatten, nn.squeeze, nn.unsqueeze, nn.cast)
def _same(op: Operation, symbols: _Symbols, x: Sizes, *extents: Sizes) -> Sizes:
    return x


@_ELEMENTS.on(nn.stack, nn.concat)
def _joined(op: Operation, symbols: _Symbols, *parts: Sizes) -> list[Size]:
    return [size for part in parts for size in part]


@_ELEMENTS.on(nn.slice_)
def _sliced(op: Operation, symbols: _Symbols, x: Sizes, *bounds: Sizes) -> Sizes | None:
    match nn.slice_spans(op, symbols):
        case [(int(start), int(size), step)]:
            return x[start::step][:size]
    return None


@_ELEMENTS.on(nn.gather)
def _picked(op: Operation, symbols: _Symbols, x: Sizes, indices: Sizes) -> list[Size]:
    return [x[i] for i in indices if isinstance(i, int) and -len(x) <= i < len(x)]


@_ELEMENTS.on(nn.reduce_prod)
def _product(op: Operation, symbols: _Symbols, x: Sizes) -> list[Size]:
    return [arithmetic.product(x)]


@_ELEMENTS.on(nn.full)
def _filled(op: Operation, symbols: _Symbols, *extents: Sizes) -> list[Size] | None:
    value = op[nn.VALUE]
    return [int(value)] * (op.result.type.count or 0) if value % 1 == 0 else None


@_ELEMENTS.on(nn.scale)
def _scaled(op: Operation, symbols: _Symbols, x: Sizes) -> list[Size] | None:
    scale, bias = op[nn.SCALE], op[nn.BIAS]
    return [size * int(scale) + int(bias) for size in x] if scale % 1 == bias % 1 == 0 else None


_BINARY: dict[OpDef, Callable[[Size, Size], Size]] = {
    nn.add: operator.add,
    nn.sub: operator.sub,
    nn.mul: operator.mul,
    nn.floor_div: arithmetic.floor_div,
    nn.minimum: arithmetic.minimum,
    nn.maximum: arithmetic.maximum,
}


@_ELEMENTS.on(*_BINARY)
def _combined(op: Operation, symbols: _Symbols, a: Sizes, b: Sizes) -> list[Size]:
    formula, count = _BINARY[op.defn.plain], op.result.type.count or 0
    return [formula(a[i % len(a)], b[i % len(b)]) for i in range(count)]
