"""`cf.assert`."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.cf.branches import CONDITION, dialect
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import Key, Operation, Value, quote
from pyir_opt.ir.effects import MayFail
from pyir_opt.ir.keys import STRING

MESSAGE = Key("msg", STRING)


class AssertionFailed(Undefined):
    """The program stopped itself."""


@dialect.op(
    "assert",
    operands=[CONDITION],
    attrs=[MESSAGE],
    effects=[MayFail()],
    numbers=lambda op, e: e.assume(op[CONDITION]),
    format="$condition `,` $msg attr-dict",
)
def assert_(op: Operation, condition: Array) -> Sequence[Array]:
    """Stops the program, with a message, unless a condition holds."""
    if not np.all(condition):
        raise AssertionFailed(f"assertion failed: {quote(op[MESSAGE])}")
    return ()


@folds(assert_)
def _erase_true_assert(op: Operation, known: Known, condition: Value) -> Folded:
    """assert true -> nothing"""
    return [] if known.integer(condition) else None
