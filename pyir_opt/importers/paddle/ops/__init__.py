"""The converters, one for each Paddle op. `converters.py` says how they are called."""

from pyir_opt.importers.paddle.ops import (  # noqa: F401  (importing a module registers its ops)
    activations,
    arithmetic,
    creation,
    images,
    indexing,
    norms,
    pooling,
    products,
    reductions,
    sequences,
    shapes,
    windows,
)
