"""The `tm_tensor` dialect of torch-mlir: what its exporter cannot write as a `linalg` op.

An op means what the loops of torch-mlir's `--tm-tensor-to-loops` compute. Here its body runs on
whole arrays, with a lane for each of the trips that do not depend on one another.
"""

from pyir_opt.dialects.tm_tensor import attention, scan, scatter, sorting
from pyir_opt.dialects.tm_tensor.base import dialect

__all__ = ["attention", "dialect", "scan", "scatter", "sorting"]
