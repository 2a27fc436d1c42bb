"""The `tensor` dialect: making tensors, reading and writing their parts, and reshaping them."""

from pyir_opt.dialects.tensor.base import *
from pyir_opt.dialects.tensor.chains import *
from pyir_opt.dialects.tensor.creation import *
from pyir_opt.dialects.tensor.elements import *
from pyir_opt.dialects.tensor.reshapes import *
from pyir_opt.dialects.tensor.slices import *
