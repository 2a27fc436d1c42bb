"""The `vector` dialect: values of a static shape that stand for a machine's SIMD registers."""

from pyir_opt.dialects.vector.accesses import *
from pyir_opt.dialects.vector.base import *
from pyir_opt.dialects.vector.elements import *
from pyir_opt.dialects.vector.folds import *
from pyir_opt.dialects.vector.layouts import *
from pyir_opt.dialects.vector.masks import *
from pyir_opt.dialects.vector.printing import *
from pyir_opt.dialects.vector.products import *
from pyir_opt.dialects.vector.reductions import *
from pyir_opt.dialects.vector.transfers import *
