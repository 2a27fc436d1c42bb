"""The ops that older versions of MLIR had, and what stands for each in MLIR 22.

An op of the former `std` dialect that only gained a prefix, as `addf` did, needs no entry.
"""

RENAMED = {
    "affine.terminator": "affine.yield",
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "arith.addui_carry": "arith.addui_extended",
    "builtin.func": "func.func",
    "bufferization.to_memref": "bufferization.to_buffer",
    "linalg.conv_1d_input_nwc_filter_wcf": "linalg.conv_1d_nwc_wcf",
    "linalg.conv_2d_input_nhwc_filter_hwcf": "linalg.conv_2d_nhwc_hwcf",
    "linalg.conv_2d_nchw": "linalg.conv_2d_nchw_fchw",
    "linalg.conv_3d_input_ndhwc_filter_dhwcf": "linalg.conv_3d_ndhwc_dhwcf",
    "linalg.depthwise_conv_2d_input_nhwc_filter_hwc": "linalg.depthwise_conv_2d_nhwc_hwc",
    "linalg.depthwise_conv_2d_input_nhwc_filter_hwcf": "linalg.depthwise_conv_2d_nhwc_hwcm",
    "linalg.depthwise_conv2D_nhw": "linalg.depthwise_conv_2d_nhwc_hwc",
    "linalg.depthwise_conv2D_nhwc": "linalg.depthwise_conv_2d_nhwc_hwcm",
    "linalg.collapse_shape": "memref.collapse_shape",
    "linalg.expand_shape": "memref.expand_shape",
    "linalg.pad_tensor": "tensor.pad",
    "linalg.tensor_collapse_shape": "tensor.collapse_shape",
    "linalg.tensor_expand_shape": "tensor.expand_shape",
    "loop.for": "scf.for",
    "loop.if": "scf.if",
    "loop.parallel": "scf.parallel",
    "loop.reduce": "scf.reduce",
    "loop.yield": "scf.yield",
    "math.abs": "math.absf",
    "memref.buffer_cast": "bufferization.to_buffer",
    "memref.clone": "bufferization.clone",
    "memref.tensor_load": "bufferization.to_tensor",
    "scf.foreach_thread": "scf.forall",
    "scf.foreach_thread.parallel_insert_slice": "tensor.parallel_insert_slice",
    "scf.foreach_thread.perform_concurrently": "scf.forall.in_parallel",
    "std.and": "arith.andi",
    "std.ceilf": "math.ceil",
    "std.ceildivi_signed": "arith.ceildivsi",
    "std.divi_signed": "arith.divsi",
    "std.divi_unsigned": "arith.divui",
    "std.divis": "arith.divsi",
    "std.diviu": "arith.divui",
    "std.dynamic_tensor_from_elements": "tensor.generate",
    "std.extract_element": "tensor.extract",
    "std.floordivi_signed": "arith.floordivsi",
    "std.floorf": "math.floor",
    "std.fmaf": "math.fma",
    "std.fpext": "arith.extf",
    "std.fptrunc": "arith.truncf",
    "std.get_global_memref": "memref.get_global",
    "std.global_memref": "memref.global",
    "std.maxf": "arith.maximumf",
    "std.memref_cast": "memref.cast",
    "std.memref_reinterpret_cast": "memref.reinterpret_cast",
    "std.memref_reshape": "memref.reshape",
    "std.minf": "arith.minimumf",
    "std.or": "arith.ori",
    "std.remi_signed": "arith.remsi",
    "std.remi_unsigned": "arith.remui",
    "std.remis": "arith.remsi",
    "std.remiu": "arith.remui",
    "std.sexti": "arith.extsi",
    "std.shift_left": "arith.shli",
    "std.shift_right_signed": "arith.shrsi",
    "std.shift_right_unsigned": "arith.shrui",
    "std.subtensor": "tensor.extract_slice",
    "std.subtensor_insert": "tensor.insert_slice",
    "std.tensor_cast": "tensor.cast",
    "std.tensor_from_elements": "tensor.from_elements",
    "std.tensor_load": "bufferization.to_tensor",
    "std.tensor_to_memref": "bufferization.to_buffer",
    "std.xor": "arith.xori",
    "std.zexti": "arith.extui",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "tosa.div": "tosa.intdiv",
    "tosa.int_div": "tosa.intdiv",
    "transform.structured.masked_vectorize": "transform.structured.vectorize",
    "transform.structured.tile": "transform.structured.tile_using_for",
    "transform.structured.tile_to_forall_op": "transform.structured.tile_using_forall",
    "vector.warp_execute_on_lane_0": "gpu.warp_execute_on_lane_0",
}
"""The ops that have a new name and the same meaning."""


def _product(op: str, loops: str, *operands: str) -> str:
    maps = ", ".join(f"affine_map<({loops}) -> ({indices})>" for indices in operands)
    return f"'linalg.{op} indexing_maps = [{maps}] ins(...) outs(...)'"


_ELEMENTWISE = "the op that its 'fun' names, such as 'linalg.{}', or 'linalg.elementwise'"
_STORE = "'bufferization.materialize_in_destination %tensor in writable %memref'"

REPLACED = {
    "linalg.batch_matmul_transpose_a": _product(
        "batch_matmul", "b, m, n, k", "b, k, m", "b, k, n", "b, m, n"
    ),
    "linalg.batch_matmul_transpose_b": _product(
        "batch_matmul", "b, m, n, k", "b, m, k", "b, n, k", "b, m, n"
    ),
    "linalg.matmul_transpose_a": _product("matmul", "m, n, k", "k, m", "k, n", "m, n"),
    "linalg.matmul_transpose_b": _product("matmul", "m, n, k", "m, k", "n, k", "m, n"),
    "linalg.matmul_unsigned": "'linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}'",
    "linalg.conv": "the convolution for its layout, such as 'linalg.conv_2d_nhwc_hwcf'",
    "linalg.elemwise_binary": _ELEMENTWISE.format("add"),
    "linalg.elemwise_unary": _ELEMENTWISE.format("exp"),
    "linalg.indexed_generic": "'linalg.generic', with a 'linalg.index' for each index argument",
    "linalg.init_tensor": "'tensor.empty(%n) : tensor<4x?xf32>', with a size for each '?' only",
    "linalg.reshape": "'memref.collapse_shape' or 'memref.expand_shape'",
    "linalg.tensor_reshape": "'tensor.collapse_shape' or 'tensor.expand_shape'",
    "linalg.tiled_loop": "'scf.forall' or 'scf.for'",
    "memref.tensor_store": _STORE,
    "std.splat": "'tensor.splat' or 'vector.broadcast'",
    "std.tensor_store": _STORE,
    "vector.extractelement": "'vector.extract %v[%i] : f32 from vector<4xf32>', with an index %i",
    "vector.flat_transpose": "'vector.transpose' on a vector of rank 2",
    "vector.insertelement": "'vector.insert %x, %v[%i] : f32 into vector<4xf32>', with an index %i",
    "vector.matrix_multiply": "'vector.contract' on vectors of rank 2",
    "vector.splat": "'vector.broadcast %x : f32 to vector<4xf32>'",
}
"""The ops that are gone, each with what to write for it."""
