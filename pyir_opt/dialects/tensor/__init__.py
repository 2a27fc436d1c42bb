"""The `tensor` dialect: making tensors, reading and writing their parts, and reshaping them."""

from pyir_opt.dialects.reassociation import *
from pyir_opt.dialects.shaped import AXIS as AXIS
from pyir_opt.dialects.shaped import DYNAMIC_SIZES as DYNAMIC_SIZES
from pyir_opt.dialects.shaped import INDICES as INDICES
from pyir_opt.dialects.shaped import check_in_bounds as check_in_bounds
from pyir_opt.dialects.slices import *
from pyir_opt.dialects.tensor.base import *
from pyir_opt.dialects.tensor.chains import *
from pyir_opt.dialects.tensor.creation import *
from pyir_opt.dialects.tensor.elements import *
from pyir_opt.dialects.tensor.reshapes import *
from pyir_opt.dialects.tensor.slices import *
