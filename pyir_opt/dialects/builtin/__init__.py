"""The `builtin` dialect."""

from pyir_opt.dialects.builtin.ops import *
