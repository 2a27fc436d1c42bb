"""An optimizer for MLIR text.

`__all__` is the public API, which later versions keep. Each name loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyir_opt.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "AttrDef", "Constraint", "Derived", "Element", "ElementOf", "IRError", "Key", "Miss", "Module",
    "Operand", "Operands", "Operation", "OptionalOperand", "OptionalResult", "Result", "Results",
    "Rewriter", "TypeDef", "TypeOf", "Undefined", "Value", "build_number", "build_text",
    "constraints", "custom_directive", "define_dialect", "define_op", "define_pass", "effects",
    "ends_in", "enum_attribute", "find_op", "flow", "folds", "interpret", "keys", "number_of",
    "optional_key", "parse", "parse_attribute", "require", "rule", "run_pipeline", "to_text",
    "traits", "types",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pyir_opt' has no attribute '{name}'")
    return getattr(import_module("pyir_opt.api"), name)


def __dir__() -> list[str]:
    return __all__
