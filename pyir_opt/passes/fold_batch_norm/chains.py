"""Follows a layer's result through the ops that only move, cast, scale or shift its elements.

The *chain* goes from each value to its only reader. It enters a linalg op as an argument of the
body, runs through the scalar ops there, and leaves it where a parallel op yields. So a norm is
the same chain whether it is one op, four ops, or the first half of a fused body.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.buffers.legality import can_relocate, can_replace, is_dead
from pyir_opt.dialects import arith, linalg
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import FloatType, Operation, Value, ignored_operands, traits
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.constant_values import (
    Constant,
    erase_passed_asserts,
    is_reshape,
    move_axes,
    reshaped,
    result_axes,
)
from pyir_opt.transforms.layers import readers_of
from pyir_opt.transforms.members import is_dense

Coefficients = tuple[Array | float, Array | float]
"""A scale and a shift."""


def _nn_scale(op: Operation) -> Coefficients:
    from pyir_opt.dialects import nn  # A program on linalg does not need this dialect.

    return op[nn.SCALE], op[nn.BIAS]


def _nn_batch_norm(op: Operation, *parameters: Array) -> Coefficients:
    from pyir_opt.dialects import nn

    rank = op.result.type.rank
    mean, variance, *affine = (move_axes(x, [op[nn.CHANNEL_AXIS] % rank], rank) for x in parameters)
    scale = (affine[0] if op[nn.NORM_WEIGHT] else 1) / np.sqrt(variance + op[nn.EPSILON])
    return scale, (affine[-1] if op[nn.NORM_BIAS] else 0) - mean * scale


def _add(op: Operation, c: Array) -> Coefficients:
    return 1, c


def _subtract(op: Operation, c: Array) -> Coefficients:
    return 1, -c


def _add_product(op: Operation, a: Array, b: Array) -> Coefficients:
    return 1, a * b


_Rule = Callable[..., Coefficients]
"""Takes an op and its constant operands."""

_RULES: dict[str, Sequence[_Rule]] = {
    **dict.fromkeys(["arith.addf", "nn.add"], (_add, _add)),
    **dict.fromkeys(["arith.subf", "nn.sub"], (_subtract, lambda op, c: (-1, c))),
    **dict.fromkeys(["arith.mulf", "nn.mul"], (lambda op, c: (c, 0),) * 2),
    **dict.fromkeys(["arith.divf", "nn.div"], (lambda op, c: (1 / c, 0),)),
    **dict.fromkeys(["arith.negf", "nn.neg"], (lambda op: (-1, 0),)),
    "math.fma": (lambda op, a, b: (a, b), lambda op, a, b: (a, b), _add_product),
    "nn.scale": (_nn_scale,),
    "nn.batch_norm": (_nn_batch_norm,),
}
"""An op has a rule for each operand, from the first on, in which it is affine."""


class Move(NamedTuple):
    """A link that stays. It puts elements in other places, or casts them to another float type."""

    result: Value
    move: Callable[[Array], Array] = lambda array: array
    """Takes a compact array over the value before to one over `result`."""


class Step(NamedTuple):
    """A link that scales or shifts, and that is to go."""

    result: Value
    op: Operation
    position: int
    """Which operand is on the chain."""
    constants: Sequence[Constant]
    """The other operands."""

    @property
    def rule(self) -> _Rule:
        return _RULES[self.op.defn.plain.name][self.position]

    @property
    def scales(self) -> bool:
        return self.rule not in (_add, _subtract, _add_product)

    @property
    def host(self) -> Operation:
        """The op on tensors that does this step."""
        host = self.op if is_tensor(self.result) else self.op.parent
        assert host
        return host

    def coefficients(self) -> Coefficients:
        return self.rule(self.op, *(one.read().astype(np.float64) for one in self.constants))


Link = Move | Step


def follow(value: Value, rw: Rewriter, shapes: Shapes) -> Iterator[Link]:
    """Yields the chain from a value on. It ends at a tensor whose buffer the caller may see."""
    while len(readers := readers_of(value)) == 1 and can_relocate(rw.aliases, value):
        if not (link := link_through(readers[0], value, rw, shapes)):
            return
        yield link
        value = link.result


def link_through(op: Operation, value: Value, rw: Rewriter, shapes: Shapes) -> Link | None:
    """The link that a reader of the value makes, if it makes one."""
    in_group = op.parent and op.parent.defn.traits & traits.ONE_KERNEL
    positions = [i for i in op.positions_of(value) if i not in ignored_operands(op)]
    if len(positions) != 1 or not (op.block is value.block or in_group):
        return None
    (position,) = positions
    if (linalg.INDEXING.of(op) and is_tensor(value)) or op.defn is linalg.yield_:
        return _through_body(op, position)
    if len(op.results) != 1 or not isinstance(op.result.type.element, FloatType):
        return None
    if is_reshape(op):
        return Move(op.result, partial(reshaped, op, shapes))
    if op.name == "nn.transpose":
        from pyir_opt.dialects import nn

        return Move(op.result, lambda array: array.transpose(op[nn.PERM]))
    if op.defn in (arith.extf, arith.truncf) or op.defn.plain.name == "nn.cast":
        return Move(op.result)
    if position >= len(_RULES.get(op.defn.plain.name, ())) or op.result.type is not value.type:
        return None
    others = [Constant.of(x, shapes) for x in op.operands if x is not value]
    if None in others or shapes.may_fail(op) or not can_replace(rw.aliases, op.result, value):
        return None
    return Step(op.result, op, position, [one for one in others if one])


def _through_body(op: Operation, position: int) -> Move | None:
    """Enters a linalg op by an input, or leaves it by an operand of its yield."""
    leaves = op.defn is linalg.yield_
    view = linalg.structured(op.parent if leaves and op.parent else op)
    if not (view and view.on_tensors and all(is_dense(x.type) for x in view.inits)):
        return None
    if view.factors:
        return None  # The next layer multiplies by its weights, which is no scale.
    if leaves:
        result, axes = view.op.results[position], result_axes(view, position)
    else:
        result, axes = view.body.args[position], view.maps[position].positions
    if axes is None or not (leaves or position < len(view.inputs)):
        return None
    rank = result.type.rank if leaves else len(view.iterators)
    return Move(result, partial(move_axes, targets=axes, rank=rank))


def remove_steps(steps: Sequence[Step], rw: Rewriter, shapes: Shapes) -> None:
    """Makes each step pass its operand on unchanged."""
    hosts = [(host, list(inside)) for host, inside in groupby(steps, lambda step: step.host)]
    computing = [op for step in steps for constant in step.constants for op in constant.ops]
    erase_passed_asserts([*computing, *(host for host, _ in hosts)], rw, shapes)
    for host, inside in hosts:
        if view := linalg.structured(host):
            _rebuild_without(view, inside, rw)
        else:
            rw.replace(host, [host.operands[inside[0].position]])


def _rebuild_without(view: linalg.Structured, steps: Sequence[Step], rw: Rewriter) -> None:
    """Replaces a linalg op by a generic that does the rest of its work, if there is any."""
    copies: dict[Value, Value] = {}
    region = view.op.regions[0].clone(copies)
    (body,) = region.blocks
    for step in steps:
        copy = copies[step.result]
        assert copy.op
        copy.replace_uses(copy.op.operands[step.position])
    for op in reversed(body.ops):
        if is_dead(rw.aliases, op):
            op.erase()
    count = len(view.inputs)
    kept = [i for i, arg in enumerate(body.args) if arg.users or i >= count]
    bounded = {loop for i in kept for loop in view.maps[i].positions}
    kept = sorted({*kept, *(i for loop, (i, _) in enumerate(view.bounds) if loop not in bounded)})
    inputs = [view.inputs[i] for i in kept if i < count]
    body.set_arguments([body.args[i] for i in kept])
    attrs = linalg.generic_attrs([view.maps[i] for i in kept], view.iterators, len(inputs))
    new = rw.before(view.op).build(
        linalg.generic, inputs, view.inits, attrs=attrs, regions=[region]
    )
    rw.replace(view.op, new)
    match linalg.copied_operands(new):
        case [source] if source.type is new.result.type:
            if can_replace(rw.aliases, new.result, source):
                rw.replace(new, [source])
