"""Index arithmetic, as frontends emit it to work out extents."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from pyir_opt.analysis.shapes.arithmetic import (
    at_most,
    ceil_div,
    exact_div,
    floor_div,
    is_less,
    maximum,
    minimum,
)
from pyir_opt.analysis.shapes.inference import SHAPE_RULE, Inference, by_traits, holds_numbers
from pyir_opt.analysis.shapes.polynomials import Size
from pyir_opt.dialects import arith
from pyir_opt.ir import I1, DenseAttr, IntAttr, OpDef, Operation, Value

Formula = Callable[..., Size | None]
"""An element of the result from those of the operands, or None if nothing is known of it."""


def _on_naturals(formula: Formula) -> Formula:
    """Below zero, signed and unsigned ops and the ways to round all differ."""
    return lambda a, b: formula(a, b) if at_most(0, a) and at_most(0, b) and b != 0 else None


def _signed_quotient(a: Size, b: Size) -> Size | None:
    quotient = exact_div(a, b)
    return _on_naturals(floor_div)(a, b) if quotient is None else quotient


def _remainder(a: Size, b: Size) -> Size:
    return a - b * floor_div(a, b)


def _same(a: Size) -> Size:
    return a


_ON_INTEGERS: dict[OpDef, Formula] = {
    arith.addi: operator.add,
    arith.subi: operator.sub,
    arith.muli: operator.mul,
    arith.minsi: minimum,
    arith.maxsi: maximum,
    arith.divsi: _signed_quotient,
    arith.floordivsi: floor_div,
    arith.divui: _on_naturals(floor_div),
    arith.ceildivsi: _on_naturals(ceil_div),
    arith.ceildivui: _on_naturals(ceil_div),
    arith.remsi: _on_naturals(_remainder),
    arith.remui: _on_naturals(_remainder),
    arith.index_cast: _same,
    arith.index_castui: _same,
}


def _both(a: Size, b: Size) -> Size | None:
    return 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else None


def _either(a: Size, b: Size) -> Size | None:
    return 1 if 1 in (a, b) else b if a == 0 else a if b == 0 else None


def _just_one(a: Size, b: Size) -> Size | None:
    return a ^ b if isinstance(a, int) and isinstance(b, int) else None


_ON_FLAGS: dict[OpDef, Formula] = {
    arith.andi: _both,
    arith.ori: _either,
    arith.xori: _just_one,
    arith.extui: _same,
    arith.index_castui: _same,
}


def _compare(predicate: str, a: Size, b: Size) -> Size | None:
    if predicate[0] == "u" and not (at_most(0, a) and at_most(0, b)):
        return None
    relation = predicate[-2:]
    if relation in ("eq", "ne"):
        holds = False if a == b else is_less(a, b) or is_less(b, a) or None
    else:
        holds = is_less(a, b) if relation in ("lt", "ge") else is_less(b, a)
    return None if holds is None else int(holds == (relation in ("ne", "lt", "gt")))


def _follow(op: Operation, sizes: Inference, formula: Formula | None) -> None:
    by_traits(op, sizes)
    if formula and all(holds_numbers(value.type) for value in (*op.operands, op.result)):
        columns = [sizes.numbers(value) or () for value in op.operands]
        if len(set(map(len, columns))) == 1:
            sizes.define_numbers(op.result, list(map(formula, *columns)))


@SHAPE_RULE.on(*_ON_INTEGERS, *_ON_FLAGS)
def _arithmetic(op: Operation, sizes: Inference) -> None:
    if op.operands[0].type.element is I1:
        _follow(op, sizes, _ON_FLAGS.get(op.defn))
    else:
        _follow(op, sizes, None if op.result.type.element is I1 else _ON_INTEGERS.get(op.defn))


@SHAPE_RULE.on(arith.cmpi)
def _comparison(op: Operation, sizes: Inference) -> None:
    on_flags = op.operands[0].type.element is I1
    _follow(op, sizes, None if on_flags else partial(_compare, op[arith.CMPI_PREDICATE]))


def _chosen(flag: Size, a: Size, b: Size) -> Size | None:
    return a if flag == 1 or a == b else b if flag == 0 else None


@SHAPE_RULE.on(arith.select)
def _select(op: Operation, sizes: Inference) -> None:
    flag, a, b = op.operands
    if flag.type is I1 and not a.type.static:  # it picks a whole tensor: the two may differ
        pairs = zip(*(map(sizes.simplify, sizes.extents(side)) for side in (a, b)), strict=True)
        sizes.define(op.result, [_chosen(sizes.number(flag), *pair) for pair in pairs])
    else:
        _follow(op, sizes, _chosen)


@SHAPE_RULE.on(arith.constant)
def _constant(op: Operation, sizes: Inference) -> None:
    attr = op[arith.VALUE]
    if isinstance(attr, IntAttr):
        sizes.define_numbers(op.result, [attr.value])
    elif isinstance(attr, DenseAttr) and holds_numbers(attr.type):
        sizes.define_numbers(op.result, attr.integers())


def assume(flag: Value, sizes: Inference) -> None:
    """Learn what follows from a flag being true."""
    pending = [flag]
    while pending:
        flag = pending.pop()
        if isinstance(sizes.number(flag), int):  # nothing new, or else this code never runs
            continue
        sizes.equate(sizes.number(flag), 1)
        if conjunction := flag.made_by(arith.andi):
            pending += conjunction.operands
        elif (test := flag.made_by(arith.cmpi)) and test[arith.CMPI_PREDICATE] == "eq":
            a, b = test.operands
            if holds_numbers(a.type):
                sizes.equate(sizes.number(a), sizes.number(b))
