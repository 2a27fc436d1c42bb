"""The `affine` dialect: loops, branches and accesses whose indices are affine maps of values."""

from pyir_opt.dialects.affine.accesses import *
from pyir_opt.dialects.affine.base import *
from pyir_opt.dialects.affine.control import *
from pyir_opt.dialects.affine.dma import *
from pyir_opt.dialects.affine.grids import *
from pyir_opt.dialects.affine.indices import *
