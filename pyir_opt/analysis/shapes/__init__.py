"""Symbolic shapes: which extents are provably equal, though no type says how large they are."""

from pyir_opt.analysis.shapes.cuts import Run, reshape_runs
from pyir_opt.analysis.shapes.polynomials import Size, Sizes
from pyir_opt.analysis.shapes.queries import Shapes

__all__ = ["Run", "Shapes", "Size", "Sizes", "reshape_runs"]
