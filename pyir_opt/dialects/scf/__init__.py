"""The `scf` dialect: branches and loops whose bodies are regions."""

from pyir_opt.dialects.scf.base import dialect, yield_
from pyir_opt.dialects.scf.branches import CASES, NO_INLINE, execute_region, if_, index_switch
from pyir_opt.dialects.scf.coverage import covers
from pyir_opt.dialects.scf.loops import UNSIGNED, condition, for_, while_
from pyir_opt.dialects.scf.reductions import parallel, reduce, reduce_return
from pyir_opt.dialects.scf.threads import (
    LOWER_BOUNDS,
    MAPPING,
    RANGE_KEYS,
    STEPS,
    UPPER_BOUNDS,
    forall,
    forall_ranges,
    in_parallel,
)

__all__ = [
    "CASES", "LOWER_BOUNDS", "MAPPING", "NO_INLINE", "RANGE_KEYS", "STEPS", "UNSIGNED",
    "UPPER_BOUNDS", "condition", "covers", "dialect", "execute_region", "for_", "forall",
    "forall_ranges", "if_", "in_parallel", "index_switch", "parallel", "reduce", "reduce_return",
    "while_", "yield_",
]  # fmt: skip
