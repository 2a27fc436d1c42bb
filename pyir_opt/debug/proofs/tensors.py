"""The ops that are not control flow, on scalars and on tensors of any size.

An op that computes each element of its result by itself gives a `Tensor` whose element function
runs the op at that index. So a chain of such ops has the same formula as their fusion.

Such an op has undefined behaviour if it has any at some point. The target is run at a point that
the solver chooses, which covers them all. The source is known to be defined at each point at which
it has been run. That is less than the truth, and so can only make a proof fail.

Any other op without effects is stepped over; see `summaries`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import z3

from pyir_opt.debug.proofs.execution import Execution, Path, Side
from pyir_opt.debug.proofs.scalars import Computed, Encoder, ceil_divide, floor_divide, is_scalar_op
from pyir_opt.debug.proofs.summaries import Body, Summary
from pyir_opt.debug.proofs.terms import (
    FALSE,
    TRUE,
    Index,
    NotModelled,
    Scalar,
    Tensor,
    Term,
    all_of,
    any_index,
    any_of,
    check_attributes,
    choose_scalar,
    describe,
    differ,
    extent,
    from_bits,
    is_shaped,
    is_within,
    known_integer,
    scalar,
    symbol,
    tensor,
    width,
)
from pyir_opt.dialects import arith, linalg, scf, ub
from pyir_opt.dialects.folds import is_computable
from pyir_opt.dialects.linalg import Structured
from pyir_opt.ir import DenseAttr, FloatAttr, IntAttr, Operation, Type, Value, constant_of, traits
from pyir_opt.ir.affine import AffineExpr, Binary, Constant, Dim
from pyir_opt.ir.purity import NO_EFFECT, effect_of

_MOST_ELEMENTS = 64
"""A constant with more is stepped over, unless they are all equal."""


class Program(Side):
    """The source or the target. `summarize` gives the results of an op that is stepped over."""

    def __init__(self, encoder: Encoder, summarize: Callable[[Summary], list[Term]]) -> None:
        super().__init__(encoder)
        self._summarize = summarize

    def compute(self, run: Execution, op: Operation, path: Path) -> Sequence[Term]:
        check_attributes(op, op.defn.keys)
        if constant := _constant(op):
            return [constant]
        if is_scalar_op(op):
            return self._elementwise(run, op, path)
        if op.name in _ACCESSES:
            return [_ACCESSES[op.name](run, op, path)]
        if run.point is not None:
            raise NotModelled(f"{describe(op)} is not modelled inside a body")
        if op.defn.traits & traits.IN_PLACE or effect_of(op) != NO_EFFECT:
            raise NotModelled(f"{describe(op)} has an effect, or may fail")
        if view := linalg.structured(op):
            return self._structured(run, view, path)
        if op.defn is scf.for_ or op.name in ("tensor.generate", "tensor.pad"):
            args = [symbol(f"carried {arg.index}", arg.type) for arg in op.body.args]
            body = Body(TRUE, *_run_body(self, op, _captures(op, path), (), args))
            return self._step_over(op, path, body)
        if is_computable(op.defn) or op.defn is arith.constant:
            return self._step_over(op, path, Body())
        raise NotModelled(f"{describe(op)} is not modelled")

    def _step_over(self, op: Operation, path: Path, body: Body) -> list[Term]:
        kind = op.defn, op.attrs, op.operand_types, op.result_types
        if "bitcast" in op.name:
            self.encoder.shown_nans.append(FALSE)  # It may show them, under no known condition.
        return self._summary(op, kind, path, body)

    def _summary(self, op: Operation, kind: Hashable, path: Path, body: Body) -> list[Term]:
        self.encoder.unknowns.append(describe(op))
        return self._summarize(Summary(op, kind, path.condition, path.passed, body))

    def _elementwise(self, run: Execution, op: Operation, path: Path) -> Sequence[Term]:
        operands = path.passed

        def at(index: Index) -> Computed:
            elements = [x if isinstance(x, Scalar) else x.at(index) for x in operands]
            return self.encoder.encode(op, elements)

        shapes = [x.shape for x in operands if isinstance(x, Tensor)]
        if not shapes:
            results, undefined = at(())
            run.undefined_if(path, undefined)
            return results
        if len(shapes) < len(operands) and not op.results[0].type.static:
            raise NotModelled(f"{describe(op)} may choose between tensors of different shapes")
        run.undefined_if(path, any_of(differ(shapes[0], shape) for shape in shapes))
        identity = range(len(shapes[0]))
        return _pointwise(run, op, path, shapes[0], [identity] * len(op.results), at)

    def _structured(self, run: Execution, view: Structured, path: Path) -> Sequence[Term]:
        op, operands, count = view.op, path.passed, len(view.inputs)
        if not op.results or any(map(is_shaped, view.body.arg_types)):
            raise NotModelled(f"{describe(op)} is modelled only on tensors of scalars")
        extents = [tensor(operands[operand]).shape[axis] for operand, axis in view.bounds]
        for x, indexing in zip(operands, view.maps, strict=True):
            for axis, loop in enumerate(indexing.positions):
                if loop is not None:
                    run.undefined_if(path, differ([tensor(x).shape[axis]], [extents[loop]]))
        captures = _captures(op, path)

        def at(point: Index, carried: Sequence[Scalar] = ()) -> Computed:
            args, outside = [], []
            for x, indexing in zip(operands, view.maps, strict=True):
                index = [_evaluate(result, point) for result in indexing.results]
                args.append(x if isinstance(x, Scalar) else x.at(index))
                if isinstance(x, Tensor) and None in indexing.positions:
                    outside.append(z3.Not(is_within(index, x.shape)))
            if carried:
                args[count:] = carried
            undefined, yielded = _run_body(self, op, captures, point, args)
            return Computed([scalar(x) for x in yielded], any_of([*outside, undefined]))

        if all(one.is_permutation for one in view.init_maps):
            axes = [one.inverse().positions for one in view.init_maps]
            return _pointwise(run, op, path, extents, axes, at)
        # The inputs matter only through the body, so what computes them may be fused into it.
        point, inits = any_index(len(extents)), operands[count:]
        args = view.body.args[count:]
        carried = [scalar(symbol(f"carried {i}", arg.type)) for i, arg in enumerate(args)]
        yielded, undefined = at(point, carried)
        body = Body(is_within(point, extents), undefined, yielded)
        kind = view.iterators, view.init_maps, op.result_types
        results = self._summary(op, kind, path.passing([*map(Scalar, extents), *inits]), body)
        pairs = zip(inits, results, strict=True)
        return [Tensor(tensor(init).shape, tensor(result).at) for init, result in pairs]


def _pointwise(
    run: Execution,
    op: Operation,
    path: Path,
    extents: Index,
    axes: Sequence[Sequence[int | None]],
    at: Callable[[Index], Computed],
) -> list[Term]:
    """The results of an op that runs `at` once for each element.

    `axes` gives, for each result, the axis along which each loop runs.
    """
    if run.point is not None:
        raise NotModelled(f"{describe(op)} is not modelled inside a body")

    def element(number: int, index: Index) -> Scalar:
        point = [index[axis] for axis in axes[number] if axis is not None]
        results, undefined = at(point)
        run.undefined_if(path, all_of([is_within(point, extents), undefined]))
        return results[number]

    results: list[Term] = []
    for number, order in enumerate(axes):
        shape = [extents[order.index(axis)] for axis in range(len(order))]
        results.append(result := Tensor(shape, partial(element, number)))
        result.at(any_index(len(shape)))  # Its behaviour counts even if nothing reads it.
    return results


def _captures(op: Operation, path: Path) -> dict[Value, Term]:
    return {value: path.values[value] for value in op.captures()}


def _run_body(
    side: Side, op: Operation, captures: dict[Value, Term], point: Index, args: Sequence[Term]
) -> tuple[z3.BoolRef, Sequence[Term]]:
    """Returns the condition that the body has undefined behaviour, and what it yields."""
    run = Execution(side, point)
    end = run.region(op.regions[0], Path(TRUE, dict(captures), args))
    if run.failed or end.condition is FALSE:
        raise NotModelled(f"the body of {describe(op)} may stop the program")
    return any_of(run.undefined), end.passed


_AFFINE = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": floor_divide,
    "ceildiv": ceil_divide,
}


def _evaluate(expr: AffineExpr, point: Index) -> z3.BitVecRef:
    if isinstance(expr, Binary):
        return _AFFINE[expr.kind](_evaluate(expr.lhs, point), _evaluate(expr.rhs, point))
    assert isinstance(expr, Dim | Constant)
    return point[expr.position] if isinstance(expr, Dim) else extent(expr.value)


# ---- Constants


def _constant(op: Operation) -> Term | None:
    """The op's result, if it is a constant whose elements are worth writing out."""
    attr = constant_of(op.results[0]) if op.results else None
    if attr is None:
        return None
    type = op.result.type
    if isinstance(attr, IntAttr | FloatAttr):
        return _number(attr)
    if op.defn is ub.poison and attr is ub.POISON() and type.static:
        return _unset(type, _static_shape(type)) if is_shaped(type) else _poison(type)
    if not isinstance(attr, DenseAttr) or not type.count:
        return None
    count = 1 if attr.is_splat else type.count
    if count > _MOST_ELEMENTS:
        return None
    shape, elements = _static_shape(type), [attr.element(i) for i in range(count)]
    numbers = [_number(element) for element in elements if element]

    def element(index: Index) -> Scalar:
        position, found = extent(0), numbers[0]
        for size, offset in zip(shape, index, strict=True):
            position = position * size + offset
        for candidate in range(1, count):
            found = choose_scalar(position == candidate, numbers[candidate], found)
        return found

    return Tensor(shape, element)


def _number(attr: IntAttr | FloatAttr) -> Scalar:
    bits = attr.bits if isinstance(attr, FloatAttr) else attr.value
    return from_bits(z3.BitVecVal(bits, width(attr.type)), attr.type)


def _poison(type: Type) -> Scalar:
    return from_bits(z3.BitVecVal(0, width(type)), type, TRUE)


def _unset(type: Type, shape: Index) -> Tensor:
    return Tensor(shape, lambda index: _poison(type.element))


def _static_shape(type: Type) -> Index:
    return [extent(size or 0) for size in type.shape]


# ---- Ops that only make a tensor, or look into one


def _empty(run: Execution, op: Operation, path: Path) -> Term:
    sizes = [run.defined(path, size) for size in path.passed]
    run.undefined_if(path, any_of(size < 0 for size in sizes))
    type, given = op.result.type, iter(sizes)
    return _unset(type, [next(given) if size is None else extent(size) for size in type.shape])


def _dim(run: Execution, op: Operation, path: Path) -> Term:
    shape, axis = tensor(path.passed[0]).shape, known_integer(run.defined(path, path.passed[1]))
    if axis is None or axis >= len(shape):
        raise NotModelled(f"the axis of {describe(op)} is not known")
    return Scalar(shape[axis])


def _extract(run: Execution, op: Operation, path: Path) -> Term:
    source, index = tensor(path.passed[0]), [run.defined(path, x) for x in path.passed[1:]]
    run.undefined_if(path, z3.Not(is_within(index, source.shape)))
    return source.at(index)


def _cast(run: Execution, op: Operation, path: Path) -> Term:
    source = tensor(path.passed[0])
    sizes = zip(source.shape, op.result.type.shape, strict=True)
    shape = [actual if size is None else extent(size) for actual, size in sizes]
    run.undefined_if(path, differ(source.shape, shape))
    return Tensor(shape, source.at)


def _position(run: Execution, op: Operation, path: Path) -> Term:
    assert run.point
    return Scalar(run.point[op[linalg.DIM]])


_ACCESSES: dict[str, Callable[[Execution, Operation, Path], Term]] = {
    "tensor.empty": _empty,
    "tensor.dim": _dim,
    "tensor.extract": _extract,
    "tensor.cast": _cast,
    "linalg.index": _position,
}
