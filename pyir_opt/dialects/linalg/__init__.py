"""The `linalg` dialect: loop nests over tensors and memrefs.

Nearly every op is *structured*: it has inputs, inits, a map for each, iterators and a body.
`structured(op)` shows any of them that way, so no pass needs to know the named ones.
"""

from pyir_opt.dialects.linalg.bodies import *
from pyir_opt.dialects.linalg.combinators import *
from pyir_opt.dialects.linalg.composites import *
from pyir_opt.dialects.linalg.definition import *
from pyir_opt.dialects.linalg.elementwise import *
from pyir_opt.dialects.linalg.generics import *
from pyir_opt.dialects.linalg.named import *
from pyir_opt.dialects.linalg.packing import *
from pyir_opt.dialects.linalg.view import *
