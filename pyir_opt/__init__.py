"""An optimizer for MLIR text. `__all__` is the public API; each name loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyir_opt.api import IRError, parse, run_pipeline, to_text

__all__ = ["IRError", "parse", "run_pipeline", "to_text"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pyir_opt' has no attribute '{name}'")
    return getattr(import_module("pyir_opt.api"), name)
