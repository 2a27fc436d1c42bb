"""The converters: one function for each Paddle op. See `converters.py` for how they are called."""

from pyir_opt.importers.paddle.ops import (
    activations,
    arithmetic,
    creation,
    images,
    indexing,
    norms,
    pooling,
    products,
    reductions,
    resizing,
    sequences,
    shapes,
    slices,
    windows,
)

__all__ = [
    "activations", "arithmetic", "creation", "images", "indexing", "norms", "pooling",
    "products", "reductions", "resizing", "sequences", "shapes", "slices", "windows",
]  # fmt: skip
