"""An optimizer for MLIR text.

`__all__` is the public API, which later versions keep. Each name loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyir_opt.api import *  # noqa: F403
    from pyir_opt.api.analyses import *  # noqa: F403
    from pyir_opt.api.folding import *  # noqa: F403
    from pyir_opt.api.patterns import *  # noqa: F403

__all__ = [  # noqa: F405
    "ANY_EFFECT", "MAY_FAIL", "NO_EFFECT", "AttrDef", "Attribute", "Block", "CallGraph", "Capture",
    "ConstantCapture", "Constraint", "Derived", "Dominance", "Element", "ElementOf",
    "ForwardAnalysis", "IRError", "Key", "Match", "Miss", "Module", "OneOf", "Operand", "Operands",
    "Operation", "OptionalOperand", "OptionalResult", "Pattern", "Region", "Result", "Results",
    "Rewriter", "Shapes", "SymbolTables", "SymbolUses", "Type", "TypeDef", "TypeOf", "Undefined",
    "Value", "array_of", "build_array", "build_constant", "build_number", "build_text", "can_move",
    "can_replace", "constant_of", "constraints", "custom_directive", "define_dialect", "define_op",
    "define_pass", "effect_of", "effects", "ends_in", "enum_attribute", "find_matches", "find_op",
    "flow", "folds", "interfaces", "interpret", "is_dead", "keys", "locations", "may_share",
    "number_of", "op_pattern", "optional_key", "parse", "parse_attribute", "require", "rule",
    "run_folds", "run_pipeline", "symbol_name", "to_text", "traits", "types",
]  # fmt: skip

_MODULES = (
    "pyir_opt.api",
    "pyir_opt.api.analyses",
    "pyir_opt.api.folding",
    "pyir_opt.api.patterns",
)
"""Where the names are. A module loads only if the name is in none before it."""


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in map(import_module, _MODULES):
            if name in getattr(module, "__all__", vars(module)):
                return getattr(module, name)
    raise AttributeError(f"module 'pyir_opt' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
