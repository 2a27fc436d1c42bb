"""The `structured.*` ops that tile, split and fuse."""

from __future__ import annotations

from pyir_opt.dialects.transform.base import (
    ARRAY,
    NATURAL,
    OPS,
    SIGNATURE,
    SIZES,
    TARGET,
    TARGET_TYPE,
    TRANSFORMED,
    attribute,
    clause,
    declare,
    flags,
    index_list,
    listed,
    results,
    setting,
)
from pyir_opt.ir import (
    I1,
    Key,
    Operand,
    Operation,
    OptionalOperand,
    Result,
    Results,
    TypeOf,
    optional_key,
    require,
)
from pyir_opt.ir.keys import INT64, INT64_ARRAY, INT64_LIST, dense_array

MAPPING = optional_key("mapping", ARRAY)
SCALABLE_SIZES = Key("scalable_sizes", dense_array(I1), ())
LOOPS = Results("loops", OPS)


def check_scalable_sizes(op: Operation, name: str) -> None:
    sizes, scalable = len(attribute(op, name)), len(op[SCALABLE_SIZES])
    counts = f"expected same number of sizes ({sizes}) and scalable sizes ({scalable})"
    require(sizes == scalable, counts)


def _check_loops(op: Operation, wanted: int) -> None:
    counts = f"({wanted}) to match number of `loops` results ({len(op[LOOPS])})"
    require(len(op[LOOPS]) == wanted, f"expected number of loops to tile {counts}")


def _tiled_loops(op: Operation, name: str) -> int:
    """A size of 0 leaves its loop whole."""
    return sum(size != 0 for size in attribute(op, name))


tile_using_for = declare(
    "structured.tile_using_for",
    "Tiles an op with `scf.for` loops.",
    [TARGET, *index_list("sizes"), Result("tiled_linalg_op", OPS), LOOPS],
    [Key("interchange", INT64_ARRAY, ()), SCALABLE_SIZES],
    format="$target `tile_sizes` custom<ScalableIndexList>($sizes, $static_sizes, $scalable_sizes) "
    f"{clause('interchange')} {SIGNATURE}",
)


@tile_using_for.checks_types
def _check_tile_using_for(op: Operation) -> None:
    check_scalable_sizes(op, "static_sizes")
    _check_loops(op, _tiled_loops(op, "static_sizes"))


def _packed_or_listed(name: str) -> str:
    return f"`{name}` custom<PackedOrIndexList>($packed_{name}, ${name}, $static_{name})"


_PACKED = [OptionalOperand(f"packed_{name}", SIZES) for name in ("num_threads", "tile_sizes")]

tile_using_forall = declare(
    "structured.tile_using_forall",
    "Tiles an op with an `scf.forall`.",
    [TARGET, *index_list("num_threads"), *index_list("tile_sizes"), *_PACKED],
    [*results("tiled_op", "forall_op"), MAPPING],
    format=f"$target oilist({_packed_or_listed('num_threads')} | {_packed_or_listed('tile_sizes')})"
    f" (`(` `mapping` `=` $mapping^ `)`)? {SIGNATURE}",
)


@tile_using_forall.checks_types
def _check_tile_using_forall(op: Operation) -> None:
    given = []
    for name, packed in zip(("num_threads", "tile_sizes"), _PACKED, strict=True):
        ways = [attribute(op, f"static_{name}"), op[packed]]
        require(not all(ways), f"{name} and packed_{name} are mutually exclusive")
        given += ways
    require(any(given), "either (packed_)num_threads or (packed_)tile_sizes must be specified")


fuse = declare(
    "structured.fuse",
    "Tiles an op, and fuses its producers into the loops.",
    [TARGET, *index_list("tile_sizes"), *index_list("tile_interchange"), TRANSFORMED, LOOPS],
    flags("apply_cleanup", "use_forall"),
    format=f"$target oilist(`tile_sizes` {listed('tile_sizes')} "
    f"| `interchange` {listed('tile_interchange')}) {SIGNATURE}",
)


@fuse.checks_types
def _check_fuse(op: Operation) -> None:
    _check_loops(op, 1 if attribute(op, "use_forall") else _tiled_loops(op, "static_tile_sizes"))


declare(
    "structured.fuse_into_containing_op",
    "Computes a producer inside the loop that uses it.",
    [TARGET, Operand("loop", OPS), *results("fused_op", "new_containing_op")],
    format=f"$target `into` $loop {SIGNATURE}",
)
declare(
    "structured.gpu.map_copy_to_threads",
    "Tiles a copy over the threads of a GPU.",
    [TARGET, *results("forall_op", "tiled_op")],
    [Key("total_num_threads", INT64), Key("desired_bit_alignment", INT64)],
    format="$target `total_num_threads` `=` $total_num_threads "
    f"`desired_bit_alignment` `=` $desired_bit_alignment {SIGNATURE}",
)

# Reductions.

_PARTIAL = [TARGET, Results("fill_op", OPS), *results("split_op", "combining_op")]
_REDUCTION_DIMS = setting("reduction_dims", INT64_LIST, ())

declare(
    "structured.tile_reduction_using_for",
    "Tiles a reduction with `scf.for`, and combines the partial results afterwards.",
    [*_PARTIAL, Result("for_op", OPS), _REDUCTION_DIMS, setting("tile_sizes", INT64_LIST, ())],
    format=f"$target {clause('reduction_dims')} `by` `tile_sizes` `=` $tile_sizes {SIGNATURE}",
)
declare(
    "structured.tile_reduction_using_forall",
    "Tiles a reduction with `scf.forall`, and combines the partial results afterwards.",
    [*_PARTIAL, Result("forall_op", OPS), _REDUCTION_DIMS, MAPPING],
    [setting("num_threads", INT64_ARRAY, ()), setting("tile_sizes", INT64_ARRAY, ())],
    format=f"$target {clause('reduction_dims')} `by` {clause('num_threads')} "
    f"{clause('tile_sizes')} {clause('mapping')} {SIGNATURE}",
)
declare(
    "structured.split_reduction",
    "Splits a reduction into a parallel part and a shorter reduction.",
    [TARGET, *results("init_or_alloc_op", "fill_op", "split_linalg_op", "combining_linalg_op")],
    [setting("split_factor", INT64, 0), setting("insert_split_dimension", INT64, 0)],
    flags("inner_parallel", "use_scaling_algorithm", "use_alloc"),
)

# Splitting a loop, and choosing where.

_POINT = OptionalOperand("point", SIZES)
_STATIC_POINT = setting("static_chunk_sizes", INT64, -(1 << 63))
"""Its default says that the point is an operand."""

split = declare(
    "structured.split",
    "Splits an op in two or more along one loop.",
    [TARGET, _POINT, Result("split_list", TypeOf(TARGET))],
    [Key("dimension", INT64), _STATIC_POINT, *flags("multiway")],
    format="$target `after` custom<ValueOrInteger>($point, $static_chunk_sizes) ` ` "
    f"{TARGET_TYPE} (`,` type($point)^)?",
)


@split.checks_types
def _check_split(op: Operation) -> None:
    has_one = bool(op[_POINT]) == _STATIC_POINT.has_default_value(op.attrs)
    require(has_one, "expects either a dynamic or a static split point to be provided")


def _sizes(first: str, *others: str) -> list[Result]:
    """Results of one type, which is written once."""
    written = Result(first, SIZES)
    return [written, *(Result(name, TypeOf(written)) for name in others)]


declare(
    "structured.multitile_sizes",
    "Two tile sizes that together cover a loop exactly, and the point between them.",
    [TARGET, *_sizes("low_size", "high_size", "split_point")],
    [Key("dimension", INT64), Key("target_size", INT64), setting("divisor", INT64, 1)],
    format="$target attr-dict `:` functional-type($target, $low_size)",
)
declare(
    "structured.continuous_tile_sizes",
    "Ever smaller tile sizes that cover a loop, and the length that each covers.",
    [TARGET, *_sizes("tile_sizes", "chunk_sizes")],
    [Key("dimension", NATURAL), Key("target_size", NATURAL)],
    format="$target attr-dict `:` functional-type($target, $tile_sizes)",
)
