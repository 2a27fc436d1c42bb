"""The `memref` dialect: allocating memory, viewing it in other ways, and reading and writing it.

A meaning gets a `MemRef` for each memref operand; `runtime.memory` says what one can do.
"""

from pyir_opt.dialects.memref.accesses import *
from pyir_opt.dialects.memref.allocations import *
from pyir_opt.dialects.memref.atomics import *
from pyir_opt.dialects.memref.base import *
from pyir_opt.dialects.memref.casts import *
from pyir_opt.dialects.memref.globals import *
from pyir_opt.dialects.memref.metadata import *
from pyir_opt.dialects.memref.reshapes import *
from pyir_opt.dialects.memref.transfers import *
from pyir_opt.dialects.memref.views import *
