"""A dead tensor under another static shape, in the form that `canonicalize` and `cse` leave."""

from __future__ import annotations

from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_reshape
from pyir_opt.ir import TensorType, Type, Value
from pyir_opt.rewrite import Rewriter


def view_as(rw: Rewriter, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    groups = tensor.groups_between(value.type.shape, type.shape)
    if groups is None:
        flat = TensorType((type.count,), type.element)
        return view_as(rw, view_as(rw, value, flat), type)
    expands = type.rank > value.type.rank
    defn = tensor.expand_shape if expands else tensor.collapse_shape
    for user in value.users:
        if user.defn is defn and user.result.type is type and user.block is rw.block:
            assert rw.following
            if user.order < rw.following.order:
                return user.result
    return build_reshape(rw, value, type.shape, groups)
