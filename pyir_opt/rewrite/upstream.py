"""What to say when a user asks for a pass that mlir-opt has and we lack.

`upstream_passes.txt` has each pass and pipeline that we lack from the `--help` of mlir-opt 22.
"""

from __future__ import annotations

from importlib.resources import files

NEAREST = {
    "affine-loop-invariant-code-motion": "loop-invariant-code-motion",
    "affine-simplify-structures": "canonicalize",
    "linalg-fold-into-elementwise": "fuse-elementwise",
    "linalg-fuse-elementwise-ops": "fuse-elementwise",
    "linalg-morph-ops": "linalg-generalize-named-ops",
    "reconcile-unrealized-casts": "canonicalize",
    "remove-dead-values": "canonicalize",
    "resolve-ranked-shaped-type-result-dims": "canonicalize",
    "resolve-shaped-type-result-dims": "canonicalize",
}
"""Our pass that does the same job, or the main part of it."""


def upstream_passes() -> list[str]:
    return files("pyir_opt.rewrite").joinpath("upstream_passes.txt").read_text("utf-8").split()


def describe_missing_pass(name: str, prefix: str = "") -> str | None:
    """Returns None if mlir-opt has no such pass either. A flag has the `prefix` `--`."""
    if name not in upstream_passes():
        return None
    missing = f"'{prefix}{name}' is a pass of mlir-opt that pyir-opt does not have"
    if name in NEAREST:
        return f"{missing}; the nearest is '{prefix}{NEAREST[name]}'"
    return f"{missing}; 'pyir-opt --list-passes' shows those that it has"
