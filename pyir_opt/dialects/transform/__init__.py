"""The `transform` dialect: scripts that tell mlir-opt how to rewrite the *payload* beside them.

They are read, verified and printed, and never applied.
"""

from pyir_opt.dialects.transform import (
    control,
    devices,
    handles,
    matchers,
    patterns,
    payloads,
    structured,
    tiling,
)
from pyir_opt.dialects.transform.base import dialect

__all__ = [
    "control",
    "devices",
    "dialect",
    "handles",
    "matchers",
    "patterns",
    "payloads",
    "structured",
    "tiling",
]
