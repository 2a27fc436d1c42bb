"""The `arith` dialect: constants, arithmetic, comparisons and casts."""

from pyir_opt.dialects.arith.casts import *
from pyir_opt.dialects.arith.comparisons import *
from pyir_opt.dialects.arith.constants import *
from pyir_opt.dialects.arith.family import *
from pyir_opt.dialects.arith.floats import *
from pyir_opt.dialects.arith.integers import *
