"""The families of rules in `shaped` that start from each `tensor` op, in the order to try them."""

from functools import partial

from pyir_opt.passes.canonicalize.shaped import rules_by_name

_RESHAPES = "collapse_shape expand_shape reshape"
_SLICES = "extract_slice insert_slice"
_FAMILIES = {
    "casts": "cast bitcast extract",
    "contents": f"{_RESHAPES} {_SLICES} cast concat extract dim",
    "reshapes": _RESHAPES,
    "pads": "pad",
    "refinement": f"{_SLICES} parallel_insert_slice cast empty generate pad concat insert",
}

rules_for = partial(rules_by_name, dialect="tensor", families=_FAMILIES)
