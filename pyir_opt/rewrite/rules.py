"""Rules: small functions that each replace one shape of op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyir_opt.ir import OpDef, Operation, Value

if TYPE_CHECKING:
    from pyir_opt.rewrite.rewriter import Rewriter


class Miss:
    """The op has the rule's shape, but the rule declines. The reason becomes a remark."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


Outcome = Operation | Value | Sequence[Value] | Miss | None
"""What replaces the op's results; the op itself if the rule has edited or erased it; a `Miss`; or
None if this is not the rule's shape. A rule that gives either of the last two changes nothing."""

Root = OpDef | Callable[[OpDef], object]
"""An op that a rule starts from, or a test that picks such ops."""


class Rule(NamedTuple):
    function: Callable[[Operation, Rewriter], Outcome]
    roots: tuple[Root, ...]

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or self.name).strip().partition("\n")[0]

    def starts_from(self, defn: OpDef) -> bool:
        plain = defn.plain
        return any(root is plain if isinstance(root, OpDef) else root(plain) for root in self.roots)


def named(*names: str) -> Root:
    """Picks ops by their names, so that a rule need not load their dialects."""
    return lambda defn: defn.name in names


def rule(*roots: Root) -> Callable[[Callable[[Operation, Rewriter], Outcome]], Rule]:
    """Make a rule of `function(op, rewriter)`. The first line of its docstring is its algebra."""
    return lambda function: Rule(function, roots)
