"""The `nn` dialect: the graph level, in which one op is a whole layer of a network."""

from pyir_opt.dialects.nn.creation import *
from pyir_opt.dialects.nn.elementwise import *
from pyir_opt.dialects.nn.extents import *
from pyir_opt.dialects.nn.family import *
from pyir_opt.dialects.nn.groups import *
from pyir_opt.dialects.nn.movement import *
from pyir_opt.dialects.nn.operands import *
from pyir_opt.dialects.nn.products import *
from pyir_opt.dialects.nn.reductions import *
from pyir_opt.dialects.nn.settings import *
from pyir_opt.dialects.nn.views import *
from pyir_opt.dialects.nn.windows import *

# isort: split
from pyir_opt.dialects.nn.constants import *  # This one applies to all the ops above.
