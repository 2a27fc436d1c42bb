"""The families of rules in `shaped` that start from each `memref` op, in the order to try them."""

from __future__ import annotations

from pyir_opt.ir import OpDef
from pyir_opt.passes.canonicalize.shaped import rules_by_name
from pyir_opt.passes.canonicalize.shaped.casts import access_before_cast
from pyir_opt.rewrite import Rule

_FAMILIES = {
    "casts": "cast memory_space_cast",
    "memory": "alloc alloca realloc copy alloca_scope dim",
    "reshapes": "collapse_shape expand_shape",
    "views": "alloc alloca view subview reinterpret_cast transpose extract_strided_metadata",
}


def rules_for(defn: OpDef) -> list[Rule]:
    # An op of any dialect may access a memref through a cast.
    return [access_before_cast, *rules_by_name(defn, "memref", _FAMILIES)]
