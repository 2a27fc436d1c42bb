"""The families of rules in `shaped` that start from each `linalg` op, or from the user of one."""

from __future__ import annotations

from pyir_opt.ir import OpDef
from pyir_opt.passes.canonicalize.shaped import rules_by_name, rules_of
from pyir_opt.rewrite import Rule

_AFTER_FILL = "collapse_shape expand_shape pad concat insert_slice"


def rules_for(defn: OpDef) -> list[Rule]:
    if defn.dialect_name in ("arith", "math"):
        # On tensors, these ops fuse with linalg ops, unless a cast is left between them.
        return rules_of("refinement")
    if defn.dialect_name != "linalg":
        return rules_by_name(defn, "tensor", {"fills": _AFTER_FILL, "packing": "extract_slice"})
    own = {"fills": "copy transpose pack unpack", "packing": "pack"}
    return [*rules_by_name(defn, "linalg", own), *rules_of("structured"), *rules_of("refinement")]
