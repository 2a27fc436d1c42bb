"""Computes the values of a group that are to be stored, and makes constants of them.

The steps of a chain stay arrays. An attribute would stay in memory as long as the process.
"""

from __future__ import annotations

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Attribute, Operation, ResourceAttr, Value, constant_of
from pyir_opt.passes.fold_weights.plan import Credit, Group
from pyir_opt.transforms.constant_values import is_reshape
from pyir_opt.transforms.evaluation import Failure, evaluate, is_set
from pyir_opt.transforms.weights import weight_attr


def compute_results(group: Group) -> tuple[dict[Value, Attribute], dict[Operation, str]]:
    """Returns the constants that could be made, and the ops that must stay, each with why."""
    if reshaped := _reshaped_blobs(group):
        return reshaped, {}
    ops = dict.fromkeys(one for op in group.ops for one in _with_sources(op, group))
    results = evaluate(list(ops), list(group.stored), {}, sum(group.weights.values()))
    if isinstance(results, Failure):
        culprits = [op for op in group.ops if results.op in _with_sources(op, group)]
        return {}, dict.fromkeys(culprits or group.ops, results.reason)
    arrays = dict(zip(group.stored, results, strict=True))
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
        if not is_reshape(op) or len(op.operands) > 1:
            return None
        source, type = op.operands[0], op.result.type
        attr = blobs.get(source) or constant_of(source)
        if not (isinstance(attr, ResourceAttr) and type.count == attr.type.count):
            return None
        blobs[op.result] = ResourceAttr(type, attr.resource)
    return {value: blobs[value] for value in group.stored}


def _with_sources(op: Operation, group: Group) -> list[Operation]:
    """The constants and the empty tensors that the op reads, and then the op."""
    makers = (value.op for value in group.inputs[op])
    return [*(maker for maker in makers if maker and maker not in group.inputs), op]


def _why_not_stored(array: Array, credit: Credit) -> str | None:
    """Makes the checks that need the elements, which the plan does not read."""
    if not is_set(array):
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
