"""The rules of the `scf` dialect. Those for the values that its ops carry are in `carried`."""

from pyir_opt.passes.canonicalize import carried, regions
from pyir_opt.passes.canonicalize.scf import branches, grids, loops

RULES = [
    *branches.KNOWN_COURSE,
    *loops.RULES,
    *grids.RULES,
    *carried.RULES,
    regions.erase_empty_else,
    *branches.RULES,
]
