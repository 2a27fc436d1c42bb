"""An op's custom syntax: a Lark rule, and how to read and write what it matches.

Most ops get their form from a format line. Syntax that no line can express, such as that of
`scf.for`, is a subclass written by hand.
"""

from __future__ import annotations

import zlib
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pyir_opt.ir import DictAttr, OpDef, Operation
from pyir_opt.syntax.drafts import Draft

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer


class Form:
    rule: str
    """What follows the op's name, in Lark's notation."""
    subrules: tuple[str, ...] = ()
    """The definitions of the symbols in the rule that `core.lark` does not have."""

    @cached_property
    def terminal(self) -> str:
        """The token that the op's name becomes. Ops with equal rules share it, and the rule."""
        return f"OP_{zlib.crc32(self.rule.encode()):08X}"

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        """Fills in the draft from the values of the rule's symbols. May raise `Invalid`.

        Each form lists its own parts; `**unused` is what lets a type checker accept that.
        """
        raise NotImplementedError

    def check_undeclared(self, defn: OpDef, attrs: DictAttr) -> None:
        """May refuse some of the attributes or properties that the op does not declare."""

    def write(self, op: Operation, p: Printer) -> str | None:
        """Returns the text after the op's name, or None if only the generic form can say it all."""
        raise NotImplementedError
