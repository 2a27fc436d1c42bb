"""The ops that map a payload onto a GPU: the `gpu`, `nvgpu` and `xegpu` extensions."""

from __future__ import annotations

from pyir_opt.dialects.transform.base import (
    FAILURE_MODE,
    SIGNATURE,
    SIZES,
    TARGET,
    TRANSFORMED,
    VALUES,
    Part,
    attribute,
    clause,
    declare,
    flags,
    index_list,
    keyword,
    listed,
    setting,
)
from pyir_opt.ir import Key, Operation, OptionalOperand, require
from pyir_opt.ir.keys import BOOL, INT64, INT64_ARRAY

map_forall_to_blocks = declare(
    "gpu.map_forall_to_blocks",
    "Spreads the outermost `scf.forall` over the blocks of a grid.",
    [TARGET, TRANSFORMED, Key("grid_dims", INT64_ARRAY, ()), *flags("generate_gpu_launch")],
    format=f"$target {keyword('generate_gpu_launch')} {clause('grid_dims')} {SIGNATURE}",
)


@map_forall_to_blocks.checks_types
def _check_grid(op: Operation) -> None:
    require(len(attribute(op, "grid_dims")) in (0, 3), "requires empty or size-3 grid_dims")


declare(
    "gpu.map_nested_forall_to_threads",
    "Spreads each nested `scf.forall` over the threads of a block.",
    [TARGET, TRANSFORMED, setting("block_dims", INT64_ARRAY, ())],
    [setting("sync_after_distribute", BOOL, True), setting("warp_size", INT64, 32)],
    format=f"$target `block_dims` `=` $block_dims {clause('sync_after_distribute')} "
    f"{clause('warp_size')} {SIGNATURE}",
)

declare("nvgpu.rewrite_copy_as_tma", "Hands a copy to the tensor memory accelerator.", TARGET)
declare("nvgpu.rewrite_matmul_as_mma_sync", "Hands a matrix product to a warp.", TARGET)
declare(
    "nvgpu.create_async_groups",
    "Makes the copies to shared memory asynchronous.",
    [TARGET, TRANSFORMED, *flags("bypass_l1")],
)
declare(
    "nvgpu.pipeline_shared_memory_copies",
    "Starts a loop's copies to shared memory some trips ahead.",
    [TARGET, TRANSFORMED, Key("depth", INT64), *flags("peel_epilogue")],
    setting("failure_propagation_mode", FAILURE_MODE, "suppress"),
    format=f"`failures` `(` $failure_propagation_mode `)` $target {SIGNATURE}",
)


def _layout(prefix: str = "") -> list[Part]:
    """The grid of subgroups, the tile of each subgroup, and that of each instruction."""
    return [one for name in _LAYOUT_LISTS for one in index_list(prefix + name)]


def _layout_format(prefix: str = "") -> str:
    grid, tile, step = (f"`{prefix}{name}` `=` {listed(prefix + name)}" for name in _LAYOUT_LISTS)
    return f"{grid} {tile} ({step}^)?"


_LAYOUT_LISTS = ("sg_layout", "sg_data", "inst_data")
_SLICE_DIMS = Key("slice_dims", INT64_ARRAY, ())
_SLICED_LAYOUT = f"{_layout_format()} {clause('slice_dims')}"
_OPERAND_TYPES = "attr-dict `:` type(operands)"
_VALUE = TARGET.typed(VALUES)

declare("xegpu.get_desc_op", "The op that makes the descriptor of a value.", _VALUE, TRANSFORMED)
declare(
    "xegpu.set_desc_layout",
    "Sets the layout of a descriptor.",
    [TARGET, *_layout(), TRANSFORMED, _SLICE_DIMS],
    format=f"$target {_SLICED_LAYOUT} {SIGNATURE}",
)
declare(
    "xegpu.set_op_layout_attr",
    "Sets the layout of an operand or a result.",
    [TARGET, *_layout(), _SLICE_DIMS, Key("index", INT64, 0), *flags("result")],
    format=f"$target {keyword('result')} {clause('index')} {_SLICED_LAYOUT} {_OPERAND_TYPES}",
)
declare(
    "xegpu.convert_layout",
    "Converts a value from one layout to another.",
    [_VALUE, *_layout("input_"), *_layout("target_"), TRANSFORMED],
    format=f"$target {_layout_format('input_')} {_layout_format('target_')} {SIGNATURE}",
)
declare(
    "xegpu.set_gpu_launch_threads",
    "Sets the number of threads of a launch.",
    [TARGET, *index_list("threads")],
    format=f"$target `threads` `=` {listed('threads')} {_OPERAND_TYPES}",
)
declare(
    "xegpu.insert_prefetch",
    "Fetches the tiles of a value some trips ahead.",
    [_VALUE, OptionalOperand("trips", SIZES), TRANSFORMED, Key("static_nb_prefetch", INT64, 1)],
    format="$target `nb_prefetch` `=` custom<ValueOrInteger>($trips, $static_nb_prefetch) "
    + SIGNATURE,
)
