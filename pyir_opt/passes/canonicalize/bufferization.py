"""The families of rules in `shaped` that start from each `bufferization` op."""

from functools import partial

from pyir_opt.passes.canonicalize.shaped import rules_by_name

_FAMILIES = {
    "borders": "to_tensor to_buffer clone dealloc",
    "refinement": "alloc_tensor materialize_in_destination",
}

rules_for = partial(rules_by_name, dialect="bufferization", families=_FAMILIES)
