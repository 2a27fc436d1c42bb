"""The way out when the input has an op whose custom syntax only another tool knows."""

from __future__ import annotations

from pyir_opt.ir import Diagnostic

_TOOLS = {
    "torch-mlir-opt": "torch torch_c",
    "iree-opt": "check flow hal iree_codegen iree_encoding iree_gpu iree_linalg_ext stream util vm",
    "stablehlo-opt": "chlo stablehlo vhlo",
    "mlir-hlo-opt": "mhlo",
    "tf-opt": "tf tf_executor tfl",
    "onnx-mlir-opt": "krnl onnx",
    "triton-opt": "tt ttg ttng",
    "circt-opt": "comb firrtl hw seq sv",
    "fir-opt": "fir hlfir",
}
"""The dialects that mlir-opt does not have, by the tool that does."""


def way_out(dialect: str, is_upstream: bool) -> Diagnostic:
    """Returns a note with the command that turns the input into text that can be read."""
    if is_upstream:
        pipe = "mlir-opt --mlir-print-op-generic INPUT | pyir-opt"
        return Diagnostic("note", f"mlir-opt has this dialect, so run: {pipe}")
    pipe = "--mlir-print-op-generic INPUT | pyir-opt --allow-unregistered-dialect"
    for tool, dialects in _TOOLS.items():
        if dialect in dialects.split():
            return Diagnostic("note", f"{tool} has this dialect, so run: {tool} {pipe}")
    plugin = "if a plugin defines this dialect, give it with --load"
    return Diagnostic("note", f"{plugin}; or else run the tool that has it: TOOL {pipe}")
