"""The `affine` dialect. Its loops and accesses pass through in the generic form."""

from pyir_opt.dialects.affine.maps import *
