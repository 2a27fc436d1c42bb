"""The `math` dialect."""

from pyir_opt.dialects.math.floats import *
from pyir_opt.dialects.math.integers import *
