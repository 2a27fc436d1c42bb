"""The `cf` dialect: asserts, and branches between the blocks of a region."""

from pyir_opt.dialects.cf.asserts import *
from pyir_opt.dialects.cf.branches import *
from pyir_opt.dialects.cf.switches import *
