"""Reductions, softmax and the norms. What is the same along a row is computed once a row."""

from __future__ import annotations

from functools import partial
from math import prod

from pyir_opt.dialects import math, nn
from pyir_opt.dialects.nn.reductions import MAXIMUM, SUM, Reducer, inverse_deviation, normalized
from pyir_opt.dialects.nn.scalars import Formula, Scalar, exp, where
from pyir_opt.ir import Operation, Type, Value
from pyir_opt.passes.lower.scalars import index_cast
from pyir_opt.passes.lower.site import LOWERING, Access, Site, whole


class Rows:
    """The first operand's loops, some of which are reduced. A row's statistic is an `Access`."""

    def __init__(self, site: Site, axes: list[int], keepdim: bool = False) -> None:
        self.site = site
        x = site.op.operands[0]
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
        """Combines `term(x, *statistics)` along each row."""

        def step(*elements: Scalar) -> list[Scalar]:
            return [reducer.combine(elements[-1], term(*elements[:-1]))]

        start = self.start(reducer.start(self.element), self.element)
        (total,) = self.site.generic(step, [whole(x), *statistics], [start])
        return Access(total, self.loops)

    def update(self, formula: Formula, statistic: Access) -> Access:
        return Access(self.site.update(formula, statistic.value), self.loops)

    def average(self, total: Access, then: Formula = lambda x: x) -> Access:
        count = self.site.count(self.length, self.element)
        return self.update(lambda sum: then(sum / count), total)


@LOWERING.on(nn.reduce_sum, nn.reduce_prod, nn.reduce_max, nn.reduce_min, nn.reduce_mean)
def _reduce(op: Operation, site: Site) -> Value:
    rows, reducer = Rows(site, nn.reduced_axes(op), op[nn.KEEPDIM]), nn.REDUCER.of(op)
    assert reducer
    total = rows.reduce(reducer, op.operands[0])
    return (rows.average(total) if op.defn is nn.reduce_mean else total).value


@LOWERING.on(nn.argmax)
def _argmax(op: Operation, site: Site) -> Value:
    (axis,) = nn.reduced_axes(op)
    rows = Rows(site, [axis], op[nn.KEEPDIM])

    def step(x: Scalar, best: Scalar, place: Scalar) -> list[Scalar]:
        wins = x > best
        if x.is_float:  # the first NaN
            wins |= x.compare("ne", x) & best.compare("eq", best)
        here = index_cast(site.position(axis), place.type)
        return [where(wins, x, best), where(wins, here, place)]

    lowest = rows.start(MAXIMUM.start(rows.element), rows.element)
    first = rows.start(0, op.result.type.element)
    return site.generic(step, [whole(op.operands[0])], [lowest, first])[1]


@LOWERING.on(nn.softmax)
def _softmax(op: Operation, site: Site) -> Value:
    rows, x = Rows(site, nn.reduced_axes(op)), op.operands[0]
    highest = rows.reduce(MAXIMUM, x)
    powers = site.map(lambda x, top: exp(x - top), [x, highest], site.destination())
    return site.update(Scalar.__truediv__, powers, rows.reduce(SUM, powers))


@LOWERING.on(nn.log_softmax)
def _log_softmax(op: Operation, site: Site) -> Value:
    rows, x = Rows(site, nn.reduced_axes(op)), op.operands[0]
    highest = rows.reduce(MAXIMUM, x)
    shifted = site.map(Scalar.__sub__, [x, highest], site.destination())
    logarithm = rows.update(lambda sum: sum.apply(math.log), rows.reduce(SUM, shifted, term=exp))
    return site.update(Scalar.__sub__, shifted, logarithm)


@LOWERING.on(nn.layer_norm)
def _layer_norm(op: Operation, site: Site) -> Value:
    rows, (x, *affine) = Rows(site, nn.reduced_axes(op)), op.operands

    def squared_deviation(x: Scalar, mean: Scalar) -> Scalar:
        deviation = x - mean
        return deviation * deviation

    mean = rows.average(rows.reduce(SUM, x))
    squares = rows.reduce(SUM, x, mean, term=squared_deviation)
    factor = rows.average(squares, then=partial(inverse_deviation, op))
    return site.map(partial(normalized, op), [x, mean, factor, *affine], site.destination())


@LOWERING.on(nn.batch_norm)
def _batch_norm(op: Operation, site: Site) -> Value:
    x, mean, variance, *affine = op.operands
    axis = nn.axis_of(op[nn.CHANNEL_AXIS], x.type.rank)
    channels = site.empty([site.shapes[0][axis]], x.type.element)
    factor = site.map(partial(inverse_deviation, op), [variance], channels)
    parameters = [Access(value, [axis]) for value in (mean, factor, *affine)]
    return site.map(partial(normalized, op), [x, *parameters], site.destination())
