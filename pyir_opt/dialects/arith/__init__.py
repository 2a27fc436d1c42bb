"""The `arith` dialect: constants, arithmetic, comparisons and casts."""

from pyir_opt.dialects.arith.casts import (
    ROUNDING,
    bitcast,
    extf,
    extsi,
    extui,
    fptosi,
    fptoui,
    index_cast,
    index_castui,
    scaling_extf,
    scaling_truncf,
    sitofp,
    truncf,
    trunci,
    uitofp,
)
from pyir_opt.dialects.arith.comparisons import CMPF_PREDICATE, CMPI_PREDICATE, cmpf, cmpi, select
from pyir_opt.dialects.arith.constants import VALUE, constant
from pyir_opt.dialects.arith.family import dialect
from pyir_opt.dialects.arith.flags import EXACT, FASTMATH, OVERFLOW
from pyir_opt.dialects.arith.floats import (
    addf,
    divf,
    maximumf,
    maxnumf,
    minimumf,
    minnumf,
    mulf,
    negf,
    remf,
    subf,
)
from pyir_opt.dialects.arith.integers import (
    addi,
    addui_extended,
    andi,
    ceildivsi,
    ceildivui,
    divsi,
    divui,
    floordivsi,
    maxsi,
    maxui,
    minsi,
    minui,
    muli,
    mulsi_extended,
    mului_extended,
    ori,
    remsi,
    remui,
    shli,
    shrsi,
    shrui,
    subi,
    xori,
)

__all__ = [
    "CMPF_PREDICATE", "CMPI_PREDICATE", "EXACT", "FASTMATH", "OVERFLOW", "ROUNDING", "VALUE",
    "addf", "addi", "addui_extended", "andi", "bitcast", "ceildivsi", "ceildivui", "cmpf", "cmpi",
    "constant", "dialect", "divf", "divsi", "divui", "extf", "extsi", "extui", "floordivsi",
    "fptosi", "fptoui", "index_cast", "index_castui", "maximumf", "maxnumf", "maxsi", "maxui",
    "minimumf", "minnumf", "minsi", "minui", "mulf", "muli", "mulsi_extended", "mului_extended",
    "negf", "ori", "remf", "remsi", "remui", "scaling_extf", "scaling_truncf",
    "select", "shli", "shrsi", "shrui", "sitofp", "subf", "subi", "truncf", "trunci", "uitofp",
    "xori",
]  # fmt: skip
