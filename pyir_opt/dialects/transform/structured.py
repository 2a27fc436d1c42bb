"""The `structured.*` ops that rewrite linalg ops, but for those of `tiling.py`."""

from __future__ import annotations

from pyir_opt.dialects.regions import check_one_block
from pyir_opt.dialects.transform.base import (
    ANY_OP,
    ANY_VALUE,
    ARRAY,
    OPS,
    SIGNATURE,
    TARGET,
    TARGET_TYPE,
    TRANSFORMED,
    VALUES,
    attribute,
    check_choice,
    check_permutation,
    clause,
    declare,
    flags,
    index_list,
    keyword,
    listed,
    ops_named,
    results,
    setting,
)
from pyir_opt.dialects.transform.patterns import PATTERN_LIST
from pyir_opt.dialects.transform.tiling import MAPPING, SCALABLE_SIZES, check_scalable_sizes
from pyir_opt.ir import (
    I32,
    ArrayAttr,
    Key,
    Operand,
    Operation,
    Result,
    TypeOf,
    optional_key,
    require,
)
from pyir_opt.ir.keys import (
    ANY_ATTR,
    BOOL,
    INT64,
    INT64_ARRAY,
    INT64_LIST,
    STRING,
    array_of,
    numbered_enum,
)
from pyir_opt.ir.traits import FIXED_BODY, ISOLATED

for _name, _summary in {
    "convert_to_loops": "Lowers an op to `scf.for` loops.",
    "decompose": "Turns a convolution with an axis of extent 1 into one of a lower rank.",
    "decompose_interface": "Splits a compound op, such as a softmax, into simpler ones.",
    "decompose_winograd_op": "Expands a step of a Winograd convolution.",
    "flatten_elementwise": "Collapses the loops of an elementwise op into one.",
    "generalize": "Turns a named op into `linalg.generic`.",
    "hoist_redundant_vector_broadcasts": "Hoists pairs of extractions and broadcasts out of loops.",
    "insert_slice_to_copy": "Makes the copy in an insertion explicit.",
    "linalg_copy_to_memref": "Turns `linalg.copy` into `memref.copy`.",
    "rewrite_in_destination_passing_style": "Gives a tensor op a destination.",
    "scalarize": "Tiles each loop of unknown extent by 1.",
    "specialize": "Turns `linalg.generic` into a named op.",
    "transpose_conv2d": "Transposes the filter of a convolution.",
}.items():
    declare(f"structured.{_name}", _summary, TARGET, TRANSFORMED)

declare(
    "structured.convert_conv2d_to_img2col",
    "Turns a convolution into a gathering of its windows and a product.",
    [TARGET, *results("img2col_tensor", "transformed")],
)
declare(
    "structured.winograd_conv2d",
    "Computes a convolution by Winograd's algorithm.",
    [TARGET, TRANSFORMED, Key("fmr", numbered_enum(I32, ["F_2_3", "F_4_3", "F_2_5"]))],
)
declare(
    "structured.transpose_matmul",
    "Transposes one factor of a matrix product.",
    [TARGET, TRANSFORMED, setting("inputToTranspose", numbered_enum(I32, ["lhs", "rhs"]), "lhs")],
    format=f"$target (`<` $inputToTranspose^ `>`)? {SIGNATURE}",
)
declare(
    "structured.interchange",
    "Reorders the loops of `linalg.generic`.",
    [TARGET, TRANSFORMED, Key("iterator_interchange", INT64_ARRAY, ())],
    format=f"$target {clause('iterator_interchange')} {SIGNATURE}",
).checks_types(lambda op: check_permutation(op, "iterator_interchange"))

replace = declare(
    "structured.replace",
    "Replaces each op by a copy of the one in its body.",
    [TARGET, TRANSFORMED],
    regions=["body"],
    traits=PATTERN_LIST | ISOLATED | FIXED_BODY,
    format="$target attr-dict-with-keyword $body `:` functional-type(operands, results)",
)


@replace.checks_structure
def _check_replace(op: Operation) -> None:
    check_one_block(op)
    require(len(op.body.ops) == 1, "expected one operation in block")
    require(not op.body.ops[0].operands, "expected replacement without operands")


# Buffers.

MEMORY_SPACE = optional_key("memory_space", ANY_ATTR)
_MATERIALIZE = "bufferization.materialize_in_destination"


declare(
    "structured.eliminate_empty_tensors",
    "Gives an op an unused destination in place of an empty tensor.",
    TARGET,
    format=f"$target {TARGET_TYPE}",
)
bufferize_to_allocation = declare(
    "structured.bufferize_to_allocation",
    "Computes an op's result in a new buffer.",
    [TARGET, Result("allocated_buffer", ANY_VALUE), Result("new_ops", ANY_OP), MEMORY_SPACE],
    [setting("memcpy_op", STRING, _MATERIALIZE), setting("alloc_op", STRING, "memref.alloc")],
    flags("bufferize_destination_only", "emit_dealloc"),
    format=f"$target {TARGET_TYPE}",
)


@bufferize_to_allocation.checks_types
def _check_bufferize_to_allocation(op: Operation) -> None:
    check_choice(op, "memcpy_op", _MATERIALIZE, "memref.copy", "linalg.copy")
    check_choice(op, "alloc_op", "memref.alloc", "memref.alloca")


declare(
    "structured.promote",
    "Copies some operands into buffers of their own.",
    [TARGET, TRANSFORMED, MEMORY_SPACE, MAPPING, optional_key("alignment", INT64)],
    setting("operands_to_promote", INT64_LIST, ()),
    setting("use_full_tile_buffers", array_of(BOOL, "1-bit boolean array attribute"), ()),
    flags("use_full_tiles_by_default", "use_original_subview_size", "use_alloca"),
)
_TENSOR = TARGET.typed(VALUES)
declare(
    "structured.promote_tensor",
    "Asks that a tensor get a buffer of its own.",
    [_TENSOR, Result("promoted", TypeOf(_TENSOR)), MEMORY_SPACE],
    format=f"(`to` $memory_space^)? $target {TARGET_TYPE}",
)

# Padding.

_PADDING_VALUES = setting("padding_values", ARRAY, ArrayAttr(()))

pad = declare(
    "structured.pad",
    "Pads the operands to static sizes.",
    [TARGET, *index_list("pad_to_multiple_of"), *results("padded", "pad", "copy"), _PADDING_VALUES],
    [setting("padding_dimensions", INT64_LIST, ()), setting("nofold_flags", INT64_LIST, ())],
    setting("transpose_paddings", array_of(INT64_LIST, "array of arrays of i64"), ()),
    [setting("copy_back_op", STRING, _MATERIALIZE), *flags("use_prescribed_tensor_shapes")],
    format=f"$target (`pad_to_multiple_of` {listed('pad_to_multiple_of')}^)? "
    f"{keyword('use_prescribed_tensor_shapes')} {SIGNATURE}",
)


@pad.checks_types
def _check_pad(op: Operation) -> None:
    are_bits = set(attribute(op, "nofold_flags")) <= {0, 1}
    require(are_bits, "expects nofold_flags to contain booleans (0/1)")
    axes, multiples = (
        attribute(op, "padding_dimensions"),
        attribute(op, "static_pad_to_multiple_of"),
    )
    require(min(axes, default=0) >= 0, "expects padding_dimensions to contain positive integers")
    require(len(multiples) in (0, len(axes)), "expects as many multiples as padding_dimensions")
    check_choice(op, "copy_back_op", _MATERIALIZE, "linalg.copy", "none")


declare(
    "structured.pad_tiling_interface",
    "Pads the loops of any op that can be tiled.",
    [TARGET, *index_list("padding_sizes"), *results("padded", "pad"), _PADDING_VALUES],
    flags("pad_to_multiple_of"),
    format=f"$target `to` (`padding_sizes` {listed('padding_sizes')}^)? "
    f"{keyword('pad_to_multiple_of')} {SIGNATURE}",
)

_TRANSPOSE = setting("transpose", INT64_ARRAY, ())
_TRANSPOSED = f"(`,` `transpose` `by` $transpose^)? {SIGNATURE}"

declare(
    "structured.hoist_pad",
    "Hoists a pad out of some loops.",
    [TARGET, TRANSFORMED, Key("num_loops", INT64), _TRANSPOSE],
    format=f"$target `by` $num_loops `loops` {_TRANSPOSED}",
).checks_types(lambda op: check_permutation(op, "transpose"))
declare(
    "structured.hoist_pad.build_packing_loop_nest",
    "Builds the loops that compute a pad ahead of its own loop.",
    [TARGET, Operand("loop", OPS), TRANSFORMED, _TRANSPOSE],
    format=f"$target `above` $loop {_TRANSPOSED}",
).checks_types(lambda op: check_permutation(op, "transpose"))

# Packing.

declare(
    "structured.pack",
    "Splits some loops, and lays the operands out in tiles to match.",
    [TARGET, *index_list("packed_sizes", OPS, stored=True), TRANSFORMED],
    format=f"$target `packed_sizes` `=` {listed('packed_sizes')} {SIGNATURE}",
)
pack_greedily = declare(
    "structured.pack_greedily",
    "Finds a matrix product in an op, and packs its three loops.",
    [TARGET, *index_list("matmul_packed_sizes", OPS, stored=True), TRANSFORMED],
    setting("matmul_padded_sizes_next_multiple_of", INT64_ARRAY, ()),
    Key("matmul_inner_dims_order", INT64_ARRAY),
    format=f"$target `matmul_packed_sizes` `=` {listed('matmul_packed_sizes')} "
    f"{clause('matmul_padded_sizes_next_multiple_of')} "
    f"`matmul_inner_dims_order` `=` $matmul_inner_dims_order {SIGNATURE}",
)


@pack_greedily.checks_types
def _check_pack_greedily(op: Operation) -> None:
    for name in ("static_matmul_packed_sizes", "matmul_inner_dims_order"):
        require(len(attribute(op, name)) == 3, f"expects {name} to have exactly 3 elements")
    check_permutation(op, "matmul_inner_dims_order")


pack_transpose = declare(
    "structured.pack_transpose",
    "Permutes the axes of a packed operand.",
    [TARGET, Operand("user", OPS), *results("packed_op", "pack_op", "un_pack_op")],
    [Key("outer_perm", INT64_ARRAY, ()), Key("inner_perm", INT64_ARRAY, ())],
    format=f"$target `with_compute_op` `(` $user `)` {clause('outer_perm')} {clause('inner_perm')} "
    f"{SIGNATURE}",
)


@pack_transpose.checks_types
def _check_pack_transpose(op: Operation) -> None:
    check_permutation(op, "outer_perm")
    check_permutation(op, "inner_perm")
    has_one = attribute(op, "outer_perm") or attribute(op, "inner_perm")
    require(has_one, "at least one of inner_perm or outer_perm must be specified")


def _new_ops(*names: str) -> list[Result]:
    return [Result(f"{name.partition('.')[2]}_op", ops_named(name)) for name in names]


declare(
    "structured.lower_pack",
    "Turns a pack into a pad, a reshape and a transpose.",
    [TARGET.typed(ops_named("linalg.pack")), setting("lowerPadLikeWithInsertSlice", BOOL, True)],
    _new_ops("tensor.pad", "tensor.expand_shape", "linalg.transpose"),
)
declare(
    "structured.lower_unpack",
    "Turns an unpack into a transpose, a reshape and a slice.",
    TARGET.typed(ops_named("linalg.unpack")),
    setting("lowerUnpadLikeWithExtractSlice", BOOL, True),
    _new_ops("tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice"),
)

# Vectors.

declare(
    "structured.vectorize",
    "Rewrites an op on vectors, with masks where they are too long.",
    [TARGET, *index_list("vector_sizes"), SCALABLE_SIZES],
    flags(
        "vectorize_nd_extract", "assume_dynamic_dims_match_vec_sizes", "create_named_contraction"
    ),
    format="$target (`vector_sizes` "
    "custom<ScalableIndexList>($vector_sizes, $static_vector_sizes, $scalable_sizes)^)? "
    f"{TARGET_TYPE} (`,` type($vector_sizes)^)?",
).checks_types(lambda op: check_scalable_sizes(op, "static_vector_sizes"))
declare(
    "structured.vectorize_children_and_apply_patterns",
    "Rewrites all nested ops on vectors, and tidies up.",
    [TARGET, TRANSFORMED],
    flags(
        "fold_type_extensions_into_contract",
        "vectorize_padding",
        "vectorize_nd_extract",
        "flatten_1d_depthwise_conv",
        "disable_multi_reduction_to_contract_patterns",
        "disable_transfer_permutation_map_lowering_patterns",
    ),
)
declare(
    "structured.hoist_redundant_vector_transfers",
    "Hoists pairs of reads and writes out of loops.",
    [TARGET, TRANSFORMED, *flags("verify_non_zero_trip")],
)
