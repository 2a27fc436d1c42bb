"""The `tosa` dialect, which is read, verified and printed, but has no meaning here."""

from pyir_opt.dialects.tosa import control, elementwise, layers, movement, shapes
from pyir_opt.dialects.tosa.base import dialect

__all__ = ["control", "dialect", "elementwise", "layers", "movement", "shapes"]
