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
    "inplace",
    "linalg-generalize-named-ops",
    "loop-invariant-code-motion",
    "lower",
    "lower-affine",
    "merge-products",
    "one-shot-bufferize",
    "plan-memory",
    "sccp",
    "strip-debuginfo",
    "symbol-dce",
    "tile",
    "ungroup",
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

registry = PassRegistry(
    __name__,
    _BUILT_IN,
    {"optimize": NamedPipeline("Every optimization, in a good order.", ",".join(_OPTIMIZE))},
)
