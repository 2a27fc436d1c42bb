"""The `ub` dialect: a value that must not matter, and a place that must not be reached."""

from __future__ import annotations

from pyir_opt.dialects.numeric import LEAVES_UNSET, Array, Undefined, Unsupported, dtype_of, np
from pyir_opt.ir import Dialect, Key, Operation, Result
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.traits import CONSTANT, NO_RETURN, TERMINATOR
from pyir_opt.syntax import AttrDef

dialect = Dialect("ub", partial=True)

POISON = AttrDef(dialect, "poison")
VALUE = Key("value", POISON.kind, POISON(), stores_default=True)


@dialect.op(
    "poison",
    CONSTANT,
    results=[Result("result")],
    attrs=[VALUE],
    effects=PURE,
    format="attr-dict (`<` qualified($value)^ `>`)? `:` type($result)",
)
def poison(op: Operation) -> Array:
    """A value that may be passed around, but on which no result or branch may depend."""
    type = op.result.type
    if not type.static:
        raise Unsupported(f"poison of type '{type}', which has no known shape")
    return np.broadcast_to(np.zeros((), dtype_of(type)), [extent or 0 for extent in type.shape])


LEAVES_UNSET.on(poison)(lambda op: True)
dialect.makes_constants(lambda value, type: poison if value is POISON() else None)


@dialect.op("unreachable", TERMINATOR | NO_RETURN, effects=[MayBeUndefined()], format="attr-dict")
def unreachable(op: Operation) -> list[Array]:
    """Ends a block that the program promises never to run."""
    raise Undefined("it is reached")
