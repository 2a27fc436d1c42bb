"""`cf.assert`."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.cf.branches import dialect
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import I1, DictAttr, Key, Operation, quote
from pyir_opt.ir.constraints import A_BOOL
from pyir_opt.ir.effects import MayFail
from pyir_opt.ir.keys import STRING
from pyir_opt.syntax import Draft, Form, Name, Printer
from pyir_opt.syntax.literals import read_string

MESSAGE = Key("msg", STRING)


class AssertionFailed(Undefined):
    """The program stopped itself."""


class AssertForm(Form):
    terminal = "ASSERT"

    def read(self, op: Draft, condition: Name, message: str, attrs: DictAttr | None) -> None:
        op.use([condition], I1)
        op.add_attrs(attrs)
        op.set(MESSAGE(read_string(message)))

    def write(self, op: Operation, p: Printer) -> str:
        message = p.show(op.attrs.by_name[MESSAGE.name])
        return f" {op.operands[0].name}, {message}{p.attrs(op, MESSAGE)}"


@dialect.op("assert", effects=[MayFail()], operands=[A_BOOL], attrs=[MESSAGE], form=AssertForm())
def assert_(op: Operation, condition: Array) -> Sequence[Array]:
    """Stops the program, with a message, unless a condition holds."""
    if not np.all(condition):
        raise AssertionFailed(f"assertion failed: {quote(op[MESSAGE])}")
    return ()
