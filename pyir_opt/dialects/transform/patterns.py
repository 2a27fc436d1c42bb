"""The ops that apply passes and patterns, and the ops that each name a set of patterns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.dialects.transform.base import (
    PARAMS,
    SIGNATURE,
    STRINGS,
    TARGET,
    TARGET_TYPE,
    TRANSFORMED,
    Part,
    clause,
    declare,
    flags,
    keyword,
    setting,
)
from pyir_opt.dialects.transform.directives import operand_indices
from pyir_opt.ir import I16, I32, NO_ATTRS, Key, Operands, Operation, Region, optional_key, require
from pyir_opt.ir.keys import BOOL, DICTIONARY, INT64, STRING, integer, numbered_enum
from pyir_opt.ir.traits import GRAPH, NO_TERMINATOR, SINGLE_BLOCK, UNKNOWN

PATTERN_LIST = NO_TERMINATOR | SINGLE_BLOCK | GRAPH
"""The traits of an op whose regions only list patterns."""

for _name, _summary in {
    "apply_cse": "Merges equal ops.",
    "apply_dce": "Erases dead ops.",
    "apply_licm": "Hoists invariant ops out of loops.",
}.items():
    declare(_name, _summary, TARGET, format=f"`to` $target {TARGET_TYPE}")

OPTIONS = setting("options", DICTIONARY, NO_ATTRS)

apply_registered_pass = declare(
    "apply_registered_pass",
    "Runs a pass or a pipeline by its name.",
    [TARGET, Operands("parameters", PARAMS), TRANSFORMED, Key("pass_name", STRING), OPTIONS],
    format="$pass_name (`with` `options` `=` custom<PassOptions>($options, $parameters)^)? "
    f"`to` $target {SIGNATURE}",
)


@apply_registered_pass.checks_types
def _check_options(op: Operation) -> None:
    used = sorted(index for _, one in op[OPTIONS].entries for index in operand_indices(one))
    each_once = used == list(range(len(op.operands) - 1))
    require(each_once, "expects each param operand to be used by exactly one option")


apply_patterns = declare(
    "apply_patterns",
    "Applies the patterns in its body until none matches.",
    [TARGET, *flags("apply_cse")],
    [setting("max_iterations", INT64, -1), setting("max_num_rewrites", INT64, -1)],
    regions=["patterns"],
    traits=PATTERN_LIST,
    format=f"`to` $target $patterns {TARGET_TYPE}",
)

_LEGALITY = [
    optional_key(name, STRINGS)
    for name in ("legal_ops", "illegal_ops", "legal_dialects", "illegal_dialects")
]
apply_conversion_patterns = declare(
    "apply_conversion_patterns",
    "Converts the illegal ops with the patterns in its body.",
    [TARGET, *_LEGALITY, *flags("partial_conversion", "preserve_handles")],
    regions=["patterns", "converter"],
    traits=PATTERN_LIST,
    format=f"`to` $target $patterns (`with` `type_converter` $converter^)? {TARGET_TYPE}",
)


def is_type_converter(name: str) -> bool:
    return name.startswith("transform.type_conversion.") or name.endswith("_type_converter")


def check_listed(region: Region, belongs: Callable[[str], bool], interface: str) -> None:
    """Another project's op may belong in any list."""
    for op in (op for block in region.blocks for op in block.ops):
        fits = op.defn.traits & UNKNOWN or belongs(op.name)
        require(fits, f"expected children ops to implement {interface}, but found '{op.name}'")


@apply_patterns.checks_structure
def _check_patterns(op: Operation) -> None:
    def is_pattern(name: str) -> bool:
        return name.startswith("transform.apply_patterns.")

    check_listed(op.regions[0], is_pattern, "PatternDescriptorOpInterface")


@apply_conversion_patterns.checks_structure
def _check_conversion(op: Operation) -> None:
    def is_pattern(name: str) -> bool:
        is_listed = name.startswith("transform.apply_conversion_patterns.")
        return is_listed and not is_type_converter(name)

    patterns, converter = op.regions
    check_listed(patterns, is_pattern, "ConversionPatternDescriptorOpInterface")
    check_listed(converter, is_type_converter, "TypeConverterBuilderOpInterface")
    is_single = all(len(block.ops) == 1 for block in converter.blocks)
    require(is_single, "expected exactly one op in default type converter region")


_PLAIN_PATTERNS = {
    "canonicalization": "Every op's canonical forms.",
    "arm_neon.vector_contract_to_bfmmla": "Contractions to Neon's bf16 matrix products.",
    "arm_neon.vector_contract_to_i8mm": "Contractions to Neon's i8 matrix products.",
    "arm_sve.vector_contract_to_bfmmla": "Contractions to SVE's bf16 matrix products.",
    "arm_sve.vector_contract_to_i8mm": "Contractions to SVE's i8 matrix products.",
    "gpu.eliminate_barriers": "Drops the barriers that order no accesses.",
    "gpu.gpu_rewrite_patterns": "Expands compound GPU ops into simpler ones.",
    "linalg.decompose_pack_unpack": "Splits packs and unpacks into simpler ops.",
    "linalg.decompose_pad": "Splits a pad into a fill and an insertion.",
    "linalg.erase_unnecessary_inputs": "Drops the inputs that a body does not need.",
    "linalg.fold_add_into_dest": "Makes an addend the destination of a contraction.",
    "linalg.fold_unit_extent_dims_via_reshapes": "Drops axes of extent 1 by reshaping.",
    "linalg.fold_unit_extent_dims_via_slices": "Drops axes of extent 1 by slicing.",
    "linalg.pad_vectorization": "Folds pads into vector transfers.",
    "linalg.tiling_canonicalization": "Tidies up after tiling.",
    "memref.expand_ops": "Expands compound memref ops into simpler ones.",
    "memref.expand_strided_metadata": "Spells out the offsets and strides of views.",
    "memref.extract_address_computations": "Moves the indices of an access into a view.",
    "memref.fold_memref_alias_ops": "Folds views into the accesses through them.",
    "memref.resolve_ranked_shaped_type_result_dims": "Gets a result's extents from the operands.",
    "scf.for_loop_canonicalization": "Simplifies ops by the bounds of their loops.",
    "tensor.bubble_up_extract_slice": "Takes slices before reshapes.",
    "tensor.decompose_concat": "Turns a concatenation into insertions.",
    "tensor.drop_redundant_insert_slice_rank_expansion": "Drops insertions that only add axes.",
    "tensor.fold_into_pack_and_unpack": "Folds pads, slices and transposes into packing.",
    "tensor.fold_tensor_subset_ops": "Folds slices into their producers and users.",
    "tensor.fold_tensor_subset_ops_into_vector_transfers": "Folds slices into vector transfers.",
    "tensor.merge_consecutive_insert_extract_slice": "Merges a slice of a slice.",
    "tensor.reassociative_reshape_folding": "Folds reshapes into slices.",
    "vector.cast_away_vector_leading_one_dim": "Drops leading axes of extent 1.",
    "vector.drop_inner_most_unit_dims_from_xfer_ops": "Drops a transfer's last axes of extent 1.",
    "vector.drop_unit_dims_with_shape_cast": "Drops axes of extent 1 by shape casts.",
    "vector.elementwise_to_vector": "Finds outer products among elementwise ops.",
    "vector.fold_arith_extension": "Folds widening casts into contractions.",
    "vector.interleave_to_shuffle": "Turns interleaves into shuffles.",
    "vector.lower_masked_transfers": "Moves the mask around a transfer into it.",
    "vector.lower_masks": "Lowers the ops that make masks.",
    "vector.materialize_masks": "Computes masks by comparing indices.",
    "vector.rank_reducing_subview_patterns": "Drops a transfer's axes of extent 1 by a view.",
    "vector.reduction_to_contract": "Turns reductions of products into contractions.",
    "vector.rewrite_narrow_types": "Converts narrow integers by shifts and masks.",
    "vector.sink_mem_ops": "Merges extractions and broadcasts into loads and stores.",
    "vector.sink_ops": "Moves broadcasts and transposes past elementwise ops.",
    "vector.transfer_permutation_patterns": "Takes the permutations out of transfers.",
    "vector.unroll_from_elements": "Unrolls `vector.from_elements` to one axis.",
    "vector.unroll_to_elements": "Unrolls `vector.to_elements` to one axis.",
    "x86vector.sink_vector_producer_ops": "Moves loads down to their first users.",
    "x86vector.vector_contract_bf16_to_fma": "Contractions of bf16 to fused multiply-adds.",
    "x86vector.vector_contract_to_fma": "Contractions of f32 to fused multiply-adds.",
    "x86vector.vector_contract_to_packed_type_dot_product": "Contractions to packed dot products.",
}
_LOWERED_VECTOR_OPS = [
    "bitcast", "broadcast", "create_mask", "gather", "interleave", "outerproduct", "scan",
    "shape_cast",
]  # fmt: skip


def _patterns(name: str, summary: str, *parts: Part | Sequence[Part], format: str = "") -> None:
    declare(f"apply_patterns.{name}", summary, *parts, format=f"{format} attr-dict")


for _name, _summary in _PLAIN_PATTERNS.items():
    _patterns(_name, _summary)
for _name in _LOWERED_VECTOR_OPS:
    _patterns(f"vector.lower_{_name}", f"Lowers `vector.{_name}` to simpler ops.")


def _strategy(name: str, default: str, *cases: str) -> Key[str]:
    return setting(name, numbered_enum(I32, cases), default)


_SINGLE_USE = setting("fold_single_use_only", BOOL, False)
_TRANSFER_RANK = setting("max_transfer_rank", INT64, 1)
_LOWERING = "lowering_strategy"

_patterns("linalg.fold_pack_unpack_into_empty", "Folds the packing of empty tensors.", _SINGLE_USE)
_patterns("tensor.fold_tensor_empty", "Folds slices and reshapes of empty tensors.", _SINGLE_USE)
_patterns(
    "tensor.rewrite_as_constant",
    "Turns tensor ops on constants into constants.",
    flags("aggressive"),
    format=keyword("aggressive"),
)
_patterns(
    "memref.alloc_to_alloca",
    "Moves short-lived buffers to the stack.",
    optional_key("size_limit", INT64),
    format="(`size_limit` `(` $size_limit^ `)`)?",
)
_patterns(
    "gpu.gpu_shuffle_to_amdgpu",
    "Turns shuffles into AMD's own ops.",
    optional_key("chipset", STRING),
    format=clause("chipset"),
)
_patterns(
    "gpu.unroll_vectors_subgroup_mma",
    "Unrolls contractions to the size of a subgroup's matrix product.",
    [Key(name, INT64) for name in "mnk"],
    format="`[` $m `,` $n `,` $k `]`",
)
_patterns(
    "vector.lower_contraction",
    "Lowers `vector.contract` to simpler ops.",
    _strategy(_LOWERING, "outerproduct", "dot", "llvmintr", "outerproduct", "parallelarith"),
    format=clause(_LOWERING),
)
_patterns(
    "vector.lower_multi_reduction",
    "Lowers `vector.multi_reduction` to simpler ops.",
    _strategy(_LOWERING, "innerparallel", "innerparallel", "innerreduction"),
    format=clause(_LOWERING),
)
_patterns(
    "vector.lower_transpose",
    "Lowers `vector.transpose` to simpler ops.",
    _strategy(_LOWERING, "eltwise", "eltwise", "llvmintr", "shuffle_1d", "shuffle_16x16"),
    setting("avx2_lowering_strategy", BOOL, False),
    format="oilist(`lowering_strategy` `=` $lowering_strategy "
    "| `avx2_lowering_strategy` `=` $avx2_lowering_strategy)",
)
_patterns(
    "vector.lower_transfer",
    "Lowers transfers to loads and stores.",
    _TRANSFER_RANK,
    format=clause("max_transfer_rank"),
)
_patterns(
    "vector.transfer_to_scf",
    "Lowers transfers to loops over transfers of a lower rank.",
    [_TRANSFER_RANK, setting("full_unroll", BOOL, False)],
    format="oilist(`max_transfer_rank` `=` $max_transfer_rank | `full_unroll` `=` $full_unroll)",
)
_SPLITS = ("none", "vector-transfer", "linalg-copy", "force-in-bounds")
_patterns(
    "vector.split_transfer_full_partial",
    "Gives each transfer a fast path for when it is in bounds.",
    _strategy("split_transfer_strategy", "linalg-copy", *_SPLITS),
    format=clause("split_transfer_strategy"),
)


def _conversion(name: str, summary: str, *parts: Part | Sequence[Part], format: str = "") -> None:
    declare(f"apply_conversion_patterns.{name}", summary, *parts, format=f"{format} attr-dict")


_conversion("func.func_to_llvm", "Functions and calls to `llvm`.")
_conversion("gpu.gpu_subgroup_reduce_to_nvvm", "Reductions over a subgroup to `nvvm`.")
_conversion("gpu.gpu_wmma_to_nvvm", "A subgroup's matrix ops to `nvvm`.")
_conversion("gpu.gpu_to_nvvm", "`gpu` to `nvvm`.", setting("benefit", integer(I16), 1))
_conversion(
    "gpu.gpu_to_rocdl", "`gpu` to `rocdl`.", Key("chipset", STRING), format="`chipset` `=` $chipset"
)
_conversion("nvgpu.nvgpu_to_nvvm", "`nvgpu` to `nvvm`.")
_conversion("scf.scf_to_control_flow", "`scf` to branches.")
_conversion("scf.structural_conversions", "Converts the types that `scf` ops carry.")
_conversion(
    "dialect_to_llvm",
    "A dialect to `llvm`, by its own patterns.",
    Key("dialect_name", STRING),
    format="$dialect_name",
)
_conversion(
    "vector.vector_to_llvm",
    "`vector` to `llvm`.",
    setting("reassociate_fp_reductions", BOOL, False),
    setting("force_32bit_vector_indices", BOOL, True),
    setting("use_vector_alignment", BOOL, False),
)
_conversion(
    "memref.memref_to_llvm_type_converter",
    "Converts the types of memrefs to LLVM's descriptors.",
    [Key("use_aligned_alloc", BOOL, False), Key("use_generic_functions", BOOL, False)],
    [Key("use_bare_ptr_call_conv", BOOL, False), Key("index_bitwidth", INT64, 64)],
    optional_key("data_layout", STRING),
)
declare(
    "type_conversion.tensor.cast_shape_dynamic_dims",
    "Converts between tensor types by `tensor.cast`.",
    flags("ignore_dynamic_info"),
    format=f"{keyword('ignore_dynamic_info')} attr-dict",
)
