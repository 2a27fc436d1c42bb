"""The `linalg` dialect: loop nests over tensors and memrefs.

Nearly every op is *structured*: it has inputs, inits, a map for each, iterators and a body.
`structured(op)` shows any of them that way, so no pass needs to know the named ones.
"""

from pyir_opt.dialects.linalg.combinators import map_, reduce
from pyir_opt.dialects.linalg.composites import DIMENSION, softmax
from pyir_opt.dialects.linalg.definition import dialect
from pyir_opt.dialects.linalg.elementwise import copy, fill
from pyir_opt.dialects.linalg.generics import (
    DIM,
    INDEXING_MAPS,
    ITERATOR_TYPES,
    generic,
    generic_attrs,
    index,
    yield_,
)
from pyir_opt.dialects.linalg.layouts import DIMENSIONS, PERMUTATION, broadcast, transpose
from pyir_opt.dialects.linalg.named import DILATIONS, STRIDES
from pyir_opt.dialects.linalg.packing import pack, unpack
from pyir_opt.dialects.linalg.products import (
    batch_matmul,
    batch_reduce_matmul,
    contract,
    matmul,
    matmul_fault,
)
from pyir_opt.dialects.linalg.scalars import CAST
from pyir_opt.dialects.linalg.view import PARALLEL, REDUCTION, Structured, structured
from pyir_opt.dialects.linalg.winograd import FMR

__all__ = [
    "CAST", "DILATIONS", "DIM", "DIMENSION", "DIMENSIONS", "FMR", "INDEXING_MAPS", "ITERATOR_TYPES",
    "PARALLEL", "PERMUTATION", "REDUCTION", "STRIDES", "Structured", "batch_matmul",
    "batch_reduce_matmul", "broadcast", "contract", "copy", "dialect", "fill", "generic",
    "generic_attrs", "index", "map_", "matmul", "matmul_fault", "pack", "reduce", "softmax",
    "structured", "transpose", "unpack", "yield_",
]  # fmt: skip
