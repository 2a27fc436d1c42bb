"""The built-in passes, one module or package each, and the pipelines that have names."""

from pyir_opt.rewrite import NamedPipeline, PassRegistry

_BUILT_IN = [
    "affine-scalrep",
    "canonicalize",
    "channels-last",
    "convert-linalg-to-loops",
    "convert-scf-to-cf",
    "cse",
    "dce",
    "fold-batch-norm",
    "fold-matmul",
    "fold-weights",
    "fuse",
    "fuse-elementwise",
    "fuse-groups",
    "im2col",
    "inline",
    "inline-blobs",
    "inplace",
    "linalg-generalize-named-ops",
    "loop-invariant-code-motion",
    "lower",
    "lower-affine",
    "merge-products",
    "one-shot-bufferize",
    "pack-weights",
    "plan-memory",
    "sccp",
    "strip-debuginfo",
    "symbol-dce",
    "tile",
    "ungroup",
    "widen-activations",
]

# A private function may be run by name, so it stays, and stays right, unless its calls are inlined.
_OPTIMIZE = [
    "ungroup",  # groups from an earlier run would hide their members from the passes below
    "inline{default-pipeline= keep-unused}",  # nothing is merged or fused across a call
    "sccp{straight-line=false specialize=false}",  # canonicalize finds the other constants
    "canonicalize",  # constants, extents and reshapes take the one form that the others look for
    "symbol-dce{keep-bodies}",  # once dead code has stopped naming the globals
    "loop-invariant-code-motion{eager=false}",  # before fusion merges invariants into other ops
    "cse",  # equal values become one, so that fusion sees who really shares what
    "fold-matmul",  # before fusion hides the transposes and scales inside other ops
    "fold-weights{small=0}",  # the products have taken their transposes, and a mask fuses for free
    "fuse",  # fewer kernels, and fewer tensors between them
    "canonicalize",  # the reshapes and extents that new loops needed
    "cse",  # bodies that were merged repeat each other's work
    "inplace",  # last, when it is known which tensors there are and how long each lives
]

# IREE fuses, tiles and plans memory by itself, and fails on some ops that it did not fuse. So this
# does what IREE does not, and no more. docs/passes/optimize-for-iree.md has the measurements.
_OPTIMIZE_FOR_IREE = [
    "ungroup{every}",  # a group would be lowered to a loop, on which IREE crashes
    "inline{default-pipeline= keep-unused}",  # a layer must be able to see its weights
    "lower",  # IREE knows no `nn` op
    "canonicalize",
    "symbol-dce{keep-bodies}",
    "cse",  # a weight that is transposed twice is then stored once
    "fold-weights",
    "channels-last{min-work=16}",  # a tiny network gains too little for the copies below
    "fold-batch-norm",
    "im2col",  # IREE's products are many times as fast as its convolutions
    "fold-weights",  # the slices of filters
    "canonicalize",
    "cse",
    "fold-matmul{results=false split-sums=false}",  # IREE is very slow on either
    "widen-activations",  # an f16 input more than halves the speed of a product
    "pack-weights",
    "cse",  # Q, K and V share their widened and padded input
    "fuse-elementwise{reductions=false multi-use=false siblings=false}",
    "inline-blobs",  # IREE fails on a small blob of bf16
    "canonicalize",
    "cse",
]

_PIPELINES = {
    "optimize": NamedPipeline("Every optimization, in a good order.", ",".join(_OPTIMIZE)),
    "optimize-for-iree": NamedPipeline(
        "Make a model faster in IREE. This changes rounding.", ",".join(_OPTIMIZE_FOR_IREE)
    ),
}

registry = PassRegistry(__name__, _BUILT_IN, _PIPELINES)
