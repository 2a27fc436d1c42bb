"""What one run of a function comes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import IRError


class Stop(IRError):
    """Why a run gave no results, and at which op."""

    @property
    def summary(self) -> str:
        """One line."""
        origin, message = self.diagnostic.origin, self.diagnostic.message
        if not origin.source:
            return message
        return f"{message} (line {origin.source.line_and_column(origin.offset)[0]})"


class FailedAssert(Stop):
    """The program stopped itself, which is as much its meaning as a result is."""


class UndefinedBehaviour(Stop):
    """The program has no meaning on these inputs."""


class CannotRun(Stop):
    """A limit of the interpreter, which says nothing about the program."""


class Outcome(NamedTuple):
    steps: int
    stop: Stop | None = None
    results: Sequence[Array] = ()
    """Some of their elements may be unset."""
    writable: Mapping[int, Array] = {}
    """What each writable argument holds at the end, unless that is up to a bufferizer."""
