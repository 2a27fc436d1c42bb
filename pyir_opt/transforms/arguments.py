"""Turns arguments of a function into constants, before any pass has run."""

from __future__ import annotations

from collections.abc import Mapping

from pyir_opt.dialects import func
from pyir_opt.dialects.builders import build_cast, build_constant
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import FunctionType, Operation, TensorType
from pyir_opt.ir.builder import Builder
from pyir_opt.transforms.weights import weight_attr


def bind_arguments(function: Operation, arrays: Mapping[int, Array]) -> None:
    """Replaces the arguments at these positions by constants. Nothing may call the function."""
    body, attrs = function.body, func.argument_attrs(function)
    builder = Builder(origin=function.origin).at_start(body)
    for arg in body.args:
        if arg.index in arrays and arg.users:
            array, type = arrays[arg.index], arg.type
            static = type if type.static else TensorType(array.shape, type.element)
            value = build_cast(builder, build_constant(builder, weight_attr(array, static)), type)
            value.name = arg.name
            for user in list(arg.users):
                user.replace_operand(arg, value)
    kept = [arg for arg in body.args if arg.index not in arrays]
    kept_attrs = tuple(attrs[arg.index] for arg in kept)
    body.set_arguments(kept)
    signature = FunctionType(body.arg_types, function[func.FUNCTION_TYPE].outputs)
    function.attrs = function.attrs.without(func.ARG_ATTRS.name).updated(
        func.FUNCTION_TYPE(signature), *([func.ARG_ATTRS(kept_attrs)] if kept else [])
    )
