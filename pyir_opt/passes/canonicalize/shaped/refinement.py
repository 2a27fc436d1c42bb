"""An op on tensors takes the most static types that are known.

An op's shape rule says which of its extents and `index` operands are equal, and what the shapes of
its results are. To run it on unknowns, and to unify those that it calls equal, is all the algebra
that this needs. Numbers come from three places:

    an operand that is a cast of a more static tensor      matmul(cast(x), y)
    a constant among the sizes, offsets and strides        x[%c0] [%c4] [%c1]
    a cast of the result to a more static type             cast(pad(x))

They go into the op's types and lists, and reach its other operands as new casts.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import tensor
from pyir_opt.ir import Invalid, Memo, OpDef, Operation, TensorType, Type, Value, traits
from pyir_opt.ir.extents import Extents, Size, Sizes, Unknown, as_sizes, result_shapes, static_shape
from pyir_opt.passes.canonicalize.shaped.retyping import (
    always_reaches,
    constant_size,
    knows_all_of,
    most_static,
    retype,
    with_numbers,
    with_shape,
)
from pyir_opt.rewrite import Outcome, Rewriter, rule

_SLICES = (tensor.extract_slice, tensor.insert_slice, tensor.parallel_insert_slice)
_OTHERS = {
    *("tensor.empty", "tensor.generate", "tensor.pad", "tensor.concat", "tensor.insert"),
    *("bufferization.alloc_tensor", "bufferization.materialize_in_destination"),
}


class _Unifier(Extents):
    """Gives each `?` and each `index` operand an unknown, and joins those that are equal."""

    def __init__(self, learns: bool) -> None:
        self._learns = learns
        """Whether it heeds the equalities that a shape rule states."""
        self._equal_to: dict[Size, Size] = {}
        self._shapes: Memo[Value, Sizes] = Memo(lambda x: as_sizes(most_static(x).type.shape))
        self._numbers: Memo[Value, Size] = Memo(lambda x: as_sizes((constant_size(x),))[0])

    def shape(self, value: Value) -> Sizes:
        return self._shapes[value]

    def number(self, value: Value) -> Size:
        return self._numbers[value]

    def on_equal(self, a: Size, b: Size) -> None:
        if self._learns:
            self.unify(a, b)

    def unify(self, a: Size, b: Size) -> None:
        a, b = self._find(a), self._find(b)
        if isinstance(a, Unknown):
            a, b = b, a
        if not isinstance(b, Unknown):
            self.equal(a, b)  # This raises `Invalid` if the numbers differ.
        elif a is not b:
            self._equal_to[b] = a

    def _find(self, size: Size) -> Size:
        path = []
        while size in self._equal_to:
            path.append(size)
            size = self._equal_to[size]
        self._equal_to.update(dict.fromkeys(path, size))
        return size

    def size_of(self, value: Value) -> int | None:
        return static_shape([self._find(self.number(value))])[0]

    def refined(self, type: Type, shape: Sizes) -> Type:
        return with_shape(type, static_shape(map(self._find, shape)))


def _is_refinable(defn: OpDef) -> bool:
    if defn.dialect_name in ("arith", "math"):
        return bool(defn.traits & traits.ELEMENTWISE)
    has_destinations = defn.dialect_name == "linalg" and defn.effects.written
    return bool(has_destinations) or defn in _SLICES or defn.name in _OTHERS


@rule(_is_refinable)
def refine_types(op: Operation, rw: Rewriter) -> Outcome:
    """f(cast(x), constant sizes) -> cast(f(x)), with all the static extents that follow"""
    for value in (*op.operands, *op.results):
        if None in value.type.shape:
            return _refine(op, rw)
    has_lists = op.defn in _SLICES or op.defn is tensor.pad
    return _refine(op, rw) if has_lists and len(op.operands) > 1 else None


@rule(tensor.cast)
def refine_producer(op: Operation, rw: Rewriter) -> Outcome:
    """cast(f(x)) -> f(cast(x)), if the cast makes extents static"""
    source, type = op[tensor.SOURCE], op.result.type
    if not ((producer := source.op) and knows_all_of(type, source.type)):
        return None
    is_linalg = producer.defn.dialect_name == "linalg" and _is_refinable(producer.defn)
    if not (is_linalg or producer.defn in (tensor.pad, tensor.extract_slice)):
        return None
    if not (always_reaches(producer, op) and _refine(producer, rw, (source, type))):
        return None
    return op


def _refine(op: Operation, rw: Rewriter, cast: tuple[Value, Type] | None = None) -> Outcome:
    """`cast` is one of the op's results, and a type that it is known to have."""
    if not all(value.type.ranked for value in op.operands):
        return None
    if not (op.results or op.defn is tensor.parallel_insert_slice):
        return None  # It works on memrefs.
    e = _Unifier(learns=_pins_its_operands(op))
    try:
        shapes = _run_shape_rule(op, e)
        for pair in (
            zip(shapes[cast[0].index], as_sizes(cast[1].shape), strict=True) if cast else ()
        ):
            e.unify(*pair)
    except Invalid:
        return None  # The op is undefined, and it stays valid only while its types do not show it.
    operands, attrs = with_numbers(op, e.size_of)
    types = [
        e.refined(value.type, e.shape(value)) if isinstance(value.type, TensorType) else value.type
        for value in operands
    ]
    results = list(map(e.refined, op.result_types, shapes))
    return retype(rw, op, list(map(most_static, operands)), results, attrs, types)


def _pins_its_operands(op: Operation) -> bool:
    """As in MLIR, the operands of an op such as a convolution get no casts from one another."""
    if op.defn.dialect_name != "linalg":
        return True
    from pyir_opt.dialects.linalg import structured  # The other ops must not load the dialect.

    view = structured(op)
    return not view or all(map.is_projected_permutation for map in view.maps)


def _run_shape_rule(op: Operation, e: _Unifier) -> Sequence[Sizes]:
    if op.defn.traits & traits.YIELDS:  # A parallel insertion has no result, and so no rule.
        assert tensor.insert_slice.shapes
        tensor.insert_slice.shapes(op, e)
        return []
    return result_shapes(op, e)


RULES = [refine_types, refine_producer]
