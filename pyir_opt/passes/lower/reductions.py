"""Reductions, softmax and the norms. What is the same along a row is computed once a row."""

from __future__ import annotations

from functools import partial
from math import prod

from pyir_opt.dialects import nn
from pyir_opt.dialects.nn.reductions import (
    MAXIMUM,
    SUM,
    Reducer,
    inverse_deviation,
    logarithm,
    most_short_terms,
    normalized,
    rounded,
    share,
)
from pyir_opt.dialects.scalars import Formula, Scalar, convert, exp, index_cast, where
from pyir_opt.ir import I64, FloatType, Operation, Type, Value
from pyir_opt.ir.extents import Sizes
from pyir_opt.passes.lower.site import Access, Lowerings, Site, whole
from pyir_opt.passes.lower.sizes import Size


class Accumulator:
    """Builds the steps of a reduction. `nn.sums` says why a long sum needs a wider type."""

    def __init__(self, site: Site, reducer: Reducer, element: Type, terms: Size) -> None:
        self.reducer = reducer
        self.element = element
        self.type = reducer.accumulator(element, terms)
        self.start = reducer.start(element)
        self._is_short: Scalar | None = None
        """Whether to round after each step, if the number of terms is known only at run time."""
        if self.type is not element and not isinstance(terms, int):
            assert isinstance(element, FloatType)
            self._is_short = site.size(terms).compare("le", most_short_terms(element))

    def step(self, total: Scalar, term: Scalar) -> Scalar:
        total = self.reducer.combine(total, convert(term, self.type))
        if self._is_short is None:
            return total
        return where(self._is_short, convert(rounded(total, self.element), self.type), total)


def finish(site: Site, formula: Formula, total: Value, shape: Sizes) -> Value:
    """Computes `formula(total)`, in the accumulator's buffer if that has the input's type."""
    element = site.op[nn.INPUT].type.element
    into = total if total.type.element is element else site.empty(shape, element)
    return site.map(formula, [total], into)


class Rows:
    """Reduces some axes of the op's input. That gives a *statistic*, with one number a row."""

    def __init__(self, site: Site, axes: list[int], keepdim: bool = False) -> None:
        self.site = site
        x = site.op[nn.INPUT]
        self.element = x.type.element
        sizes = site.extents.shape(x)
        self.length = prod(sizes[axis] for axis in axes)
        kept = [axis for axis in range(len(sizes)) if keepdim or axis not in axes]
        self.loops = [None if axis in axes else axis for axis in kept]
        self.shape = [1 if loop is None else sizes[loop] for loop in self.loops]

    def start(self, number: float, element: Type) -> Access:
        return Access(self.site.filled(self.shape, number, element), self.loops)

    def reduce(
        self, reducer: Reducer, x: Value, *statistics: Access, term: Formula = lambda x: x
    ) -> Access:
        """Combines `term(x, *statistics)` along each row. A sum may come in a wider type."""
        accumulator = Accumulator(self.site, reducer, self.element, self.length)

        def step(*elements: Scalar) -> list[Scalar]:
            return [accumulator.step(elements[-1], term(*elements[:-1]))]

        start = self.start(accumulator.start, accumulator.type)
        (total,) = self.site.generic(step, [whole(x), *statistics], [start])
        return Access(total, self.loops)

    def finish(self, formula: Formula, total: Access) -> Access:
        return Access(finish(self.site, formula, total.value, self.shape), self.loops)

    def average(self, total: Access, then: Formula = lambda x: x) -> Access:
        site, type = self.site, total.value.type.element
        if isinstance(self.length, int):
            count: Scalar = site.constant(self.length, type)
        else:
            count = convert(index_cast(site.size(self.length), I64), type)
        return self.finish(lambda sum: then(rounded(sum / count, self.element)), total)


def _reduce(op: Operation, site: Site) -> Value:
    rows, reducer = Rows(site, nn.reduced_axes(op), op[nn.KEEPDIM]), nn.REDUCER.of(op)
    assert reducer
    total = rows.reduce(reducer, op[nn.INPUT])
    if op.defn is nn.reduce_mean:
        total = rows.average(total)
    elif total.value.type.element is not rows.element:
        total = rows.finish(lambda sum: rounded(sum, rows.element), total)
    return total.value


def _argmax(op: Operation, site: Site) -> Value:
    (axis,) = nn.reduced_axes(op)
    rows = Rows(site, [axis], op[nn.KEEPDIM])

    def step(x: Scalar, best: Scalar, place: Scalar) -> list[Scalar]:
        wins = x > best
        if x.is_float:  # The first NaN wins too.
            wins |= x.compare("ne", x) & best.compare("eq", best)
        here = index_cast(site.position(axis), place.type)
        return [where(wins, x, best), where(wins, here, place)]

    lowest = rows.start(MAXIMUM.start(rows.element), rows.element)
    first = rows.start(0, op.result.type.element)
    return site.generic(step, [whole(op[nn.INPUT])], [lowest, first])[1]


def _softmax(op: Operation, site: Site) -> Value:
    rows, x = Rows(site, nn.reduced_axes(op)), op[nn.INPUT]
    highest = rows.reduce(MAXIMUM, x)
    powers = site.map(lambda x, top: exp(x - top), [x, highest], site.destination())
    return site.map(share, [powers, rows.reduce(SUM, powers)], powers)


def _log_softmax(op: Operation, site: Site) -> Value:
    rows, x = Rows(site, nn.reduced_axes(op)), op[nn.INPUT]
    highest = rows.reduce(MAXIMUM, x)
    shifted = site.map(Scalar.__sub__, [x, highest], site.destination())
    total = rows.reduce(SUM, shifted, term=exp)
    offset = rows.finish(lambda sum: logarithm(sum, rows.element), total)
    return site.map(Scalar.__sub__, [shifted, offset], shifted)


def _layer_norm(op: Operation, site: Site) -> Value:
    rows, (x, *affine) = Rows(site, nn.reduced_axes(op)), op.operands

    def squared_deviation(x: Scalar, mean: Scalar) -> Scalar:
        deviation = x - mean
        return deviation * deviation

    mean = rows.average(rows.reduce(SUM, x))
    squares = rows.reduce(SUM, x, mean, term=squared_deviation)
    factor = rows.average(squares, then=partial(inverse_deviation, op))
    return site.map(partial(normalized, op), [x, mean, factor, *affine], site.destination())


def _batch_norm(op: Operation, site: Site) -> Value:
    x, mean, variance, *affine = op.operands
    axis = nn.axis_of(op[nn.CHANNEL_AXIS], x.type.rank)
    channels = site.empty([site.shapes[0][axis]], x.type.element)
    factor = site.map(partial(inverse_deviation, op), [variance], channels)
    parameters = [Access(value, [axis]) for value in (mean, factor, *affine)]
    return site.map(partial(normalized, op), [x, *parameters], site.destination())


LOWERINGS: Lowerings = {
    nn.reduce_sum: _reduce,
    nn.reduce_prod: _reduce,
    nn.reduce_max: _reduce,
    nn.reduce_min: _reduce,
    nn.reduce_mean: _reduce,
    nn.argmax: _argmax,
    nn.softmax: _softmax,
    nn.log_softmax: _log_softmax,
    nn.layer_norm: _layer_norm,
    nn.batch_norm: _batch_norm,
}
