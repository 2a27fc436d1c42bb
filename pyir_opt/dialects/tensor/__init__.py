"""The `tensor` dialect: making tensors, reading and writing their parts, and reshaping them."""

from pyir_opt.dialects.tensor.base import dialect
from pyir_opt.dialects.tensor.casts import bitcast, cast
from pyir_opt.dialects.tensor.creation import DIM, concat, empty, from_elements, splat
from pyir_opt.dialects.tensor.elements import dim, extract, insert, rank
from pyir_opt.dialects.tensor.gathers import GATHER_DIMS, SCATTER_DIMS, UNIQUE, gather, scatter
from pyir_opt.dialects.tensor.generators import HIGH, LOW, NOFOLD, generate, pad, padding, yield_
from pyir_opt.dialects.tensor.groups import Groups, collapsed_shape, groups_between, is_ambiguous
from pyir_opt.dialects.tensor.reshapes import (
    OUTPUT_SHAPE,
    REASSOCIATION,
    collapse_shape,
    expand_shape,
    output_shape,
    reshape,
)
from pyir_opt.dialects.tensor.rows import concatenation
from pyir_opt.dialects.tensor.slices import (
    OFFSETS,
    SIZES,
    SLICE_KEYS,
    STRIDES,
    extract_slice,
    insert_slice,
    kept_axes,
    parallel_insert_slice,
    slice_bounds,
    write_slice,
)

__all__ = [
    "DIM", "GATHER_DIMS", "HIGH", "LOW", "NOFOLD", "OFFSETS", "OUTPUT_SHAPE", "REASSOCIATION",
    "SCATTER_DIMS", "SIZES", "SLICE_KEYS", "STRIDES", "UNIQUE", "Groups", "bitcast", "cast",
    "collapse_shape", "collapsed_shape", "concat", "concatenation", "dialect", "dim", "empty",
    "expand_shape", "extract", "extract_slice", "from_elements", "gather", "generate",
    "groups_between", "insert", "insert_slice", "is_ambiguous", "kept_axes", "output_shape", "pad",
    "padding", "parallel_insert_slice", "rank", "reshape", "scatter", "slice_bounds", "splat",
    "write_slice", "yield_",
]  # fmt: skip
