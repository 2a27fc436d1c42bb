"""The `cf` dialect: asserts, and branches between the blocks of a region."""

from pyir_opt.dialects.cf.asserts import MESSAGE, AssertionFailed, assert_
from pyir_opt.dialects.cf.branches import (
    TAKEN_SUCCESSOR,
    br,
    cond_br,
    dialect,
    follow,
    successor_operands,
)
from pyir_opt.dialects.cf.switches import switch, with_successor_operands

__all__ = [
    "MESSAGE", "TAKEN_SUCCESSOR", "AssertionFailed", "assert_", "br",
    "cond_br", "dialect", "follow", "successor_operands", "switch", "with_successor_operands",
]  # fmt: skip
