"""Symbolic shapes: which extents are provably equal, though no type says how large they are."""

from pyir_opt.analysis.shapes.arithmetic import Size, Sizes
from pyir_opt.analysis.shapes.inference import Shapes
from pyir_opt.dialects.axes import Run, reshape_runs

__all__ = ["Run", "Shapes", "Size", "Sizes", "reshape_runs"]
