"""The `func` dialect: functions, calls and returns."""

from pyir_opt.dialects.func.calls import call, call_indirect, constant
from pyir_opt.dialects.func.functions import (
    ARG_ATTRS,
    FUNCTION_TYPE,
    RES_ATTRS,
    argument_attrs,
    dialect,
    func,
    return_,
)

__all__ = [
    "ARG_ATTRS",
    "FUNCTION_TYPE",
    "RES_ATTRS",
    "argument_attrs",
    "call",
    "call_indirect",
    "constant",
    "dialect",
    "func",
    "return_",
]
