"""Computes the stored values of a group, by running a copy of its ops as a function of their own.

The interpreter decodes a weight when it gets to it, and drops each array after its last use. So the
steps of a chain never become attributes, which would stay in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pyir_opt.dialects import func
from pyir_opt.dialects.builders import build_empty
from pyir_opt.dialects.numeric import GIVES_POISON, Array, Undefined
from pyir_opt.ir import (
    Attribute,
    Block,
    DictAttr,
    FunctionType,
    Operation,
    Region,
    ResourceAttr,
    Value,
    constant_of,
    traits,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.ir.symbols import SYM_NAME
from pyir_opt.passes.fold_weights.plan import Credit, Group
from pyir_opt.runtime import Interpreter, unset
from pyir_opt.runtime.plan import Execute, Planner
from pyir_opt.transforms.weights import weight_attr

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

_BASE_STEPS, _STEPS_PER_OP, _MOST_STEPS_FOR_WEIGHTS = 10_000, 100, 1_000_000
"""A group may take these steps, and one for each byte of its weights. A million take seconds."""


def evaluate(group: Group) -> tuple[dict[Value, Attribute], dict[Operation, str]]:
    """Returns the constants that could be made, and the ops that must stay, each with why."""
    if reshaped := _reshaped_blobs(group):
        return reshaped, {}
    function, originals = _as_function(group)
    steps = _BASE_STEPS + _STEPS_PER_OP * len(group.ops)
    steps += min(sum(group.weights.values()), _MOST_STEPS_FOR_WEIGHTS)
    outcome = Interpreter(function, _RefusingPoison(function)).run(function, [], steps)
    failed = outcome.trace.stopped_at
    culprit = originals.get(failed.ancestor_in(function.body)) if failed else None
    function.erase()
    if outcome.stop:
        culprits = [culprit] if culprit else group.ops
        return {}, dict.fromkeys(culprits, outcome.stop.diagnostic.message)
    arrays = dict(zip(group.stored, outcome.results, strict=True))
    declined = {
        value.op: f"{value} {fault}"
        for value, array in arrays.items()
        if value.op and (fault := _why_not_stored(array, group.stored[value]))
    }
    kept = (value for value in arrays if value.op not in declined)
    return {value: weight_attr(arrays[value], value.type) for value in kept}, declined


def _reshaped_blobs(group: Group) -> dict[Value, Attribute] | None:
    """If the group only reshapes blobs, each result names its blob under another type."""
    blobs: dict[Value, Attribute] = {}
    for op in group.ops:
        is_reshape = op.defn.traits & (traits.VIEW | traits.SLICE) == traits.VIEW
        if not is_reshape or len(op.operands) > 1:
            return None
        source, type = op.operands[0], op.result.type
        attr = blobs.get(source) or constant_of(source)
        same_elements = attr and type.element is source.type.element
        if not (isinstance(attr, ResourceAttr) and same_elements and type.count == attr.type.count):
            return None
        blobs[op.result] = ResourceAttr(type, attr.resource)
    return {value: blobs[value] for value in group.stored}


def _as_function(group: Group) -> tuple[Operation, dict[Operation | None, Operation]]:
    """Returns a function of no arguments, and the op of the group that each of its ops is for."""
    body = Block()
    builder = Builder(body)
    copies: dict[Value, Value] = {}
    originals: dict[Operation | None, Operation] = {}
    for op in group.ops:
        for value in group.inputs[op]:
            if value not in copies and value.op:  # It is a constant, or an empty tensor.
                originals[builder.insert(value.op.clone(copies))] = op
        # Any other operand gives only its shape, and may depend on the program's arguments.
        unread = [value for value in op.operands if value not in copies]
        mapping = {value: build_empty(builder, value.type) for value in unread}
        mapping |= {x: copies[x] for x in (*op.operands, *group.inputs[op]) if x in copies}
        copy = builder.insert(op.clone(mapping))
        copies.update(zip(op.results, copy.results, strict=True))
        originals[copy] = op
    builder.build(func.return_, [copies[value] for value in group.stored])
    type = FunctionType((), tuple(value.type for value in group.stored))
    attrs = DictAttr.of([SYM_NAME("constants"), func.FUNCTION_TYPE(type)])
    function = Operation(func.func, attrs=attrs, regions=[Region(body)])
    for op in function.walk():
        # An in-place op could overwrite a value that is to be stored.
        if op.defn.traits & traits.IN_PLACE and (variants := VARIANTS.of(op)):
            op.defn, op.attrs = variants(op, None) or (op.defn, op.attrs)
    return function, originals


class _RefusingPoison(Planner):
    """For poison a meaning makes a number up, and compiled code would make up another."""

    def executor(self, op: Operation) -> Execute:
        execute, gives_poison = super().executor(op), GIVES_POISON.of(op)

        def check(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
            if gives_poison and np.any(gives_poison(op, *map(unset.plain, args))):
                raise Undefined("the result is poison")
            return execute(frame, op, args)

        return check if gives_poison else execute


def _why_not_stored(array: Array, credit: Credit) -> str | None:
    """The plan could not see what the elements are."""
    if type(array) is unset.Partial:
        return "has elements that were never set"
    if credit.size or not array.size:
        return None
    bits = np.ascontiguousarray(array).view(f"V{array.itemsize}").reshape(array.shape)
    long_axes = [axis for axis, extent in enumerate(array.shape) if extent > 1]
    repeats = [(bits == bits.take([0], axis)).all() for axis in long_axes]
    if all(repeats) and array.size <= max(credit.splat, 1):
        return None
    if credit.is_uniform:
        return "is not a splat, although its inputs are"
    return "is a broadcast, which takes less memory as an op" if any(repeats) else None
