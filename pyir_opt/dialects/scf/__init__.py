"""The `scf` dialect: branches and loops whose bodies are regions."""

from pyir_opt.dialects.scf.base import *
from pyir_opt.dialects.scf.branches import *
from pyir_opt.dialects.scf.grids import *
from pyir_opt.dialects.scf.loops import *
