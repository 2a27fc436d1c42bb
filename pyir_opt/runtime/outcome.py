"""The outcome of one run of a function: its results, or the reason why it stopped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Block, IRError, Operation, Origin, Type, Value


class Stop(IRError):
    """Why a run gave no results, and at which op."""

    @property
    def summary(self) -> str:
        """The message and its line number, without the source text."""
        return with_line(self.diagnostic.message, self.diagnostic.origin)


def with_line(message: str, origin: Origin) -> str:
    if not origin.source:
        return message
    return f"{message} (line {origin.source.line_and_column(origin.offset)[0]})"


class FailedAssert(Stop):
    """The program stopped itself, which is as much its meaning as a result is."""


class FailedCheck(FailedAssert):
    """An `nn` op found that its extents do not fit. `lower` makes an assert of such a check."""


class UndefinedBehaviour(Stop):
    """The program has no meaning on these inputs."""


class CannotRun(Stop):
    """A limit of the interpreter, which says nothing about the program."""


class OutOfSteps(CannotRun):
    """The run used up its steps. It may or may not have ended with more."""


class TooDeep(OutOfSteps):
    """The run was cut short because its calls nested too deeply."""


class ExternalCall(NamedTuple):
    """One call of a function that has no body."""

    symbol: str
    operands: Sequence[Value]
    args: Sequence[Array]
    types: Sequence[Type]
    answers: Sequence[Array]
    """Its results, and then what it left in each memref. `types` has their types."""


class Trace:
    """What a run did, apart from giving results."""

    def __init__(self) -> None:
        self.blocks: set[Block] = set()
        """The blocks that it entered."""
        self.stopped_at: Operation | None = None
        self.distances: dict[Operation, float] = {}
        """The first branch distance at each comparison and switch; see `exploration`."""
        self.calls: list[ExternalCall] = []
        self.draws = 0
        """How many random ops it ran."""
        self.elements = 0
        """How many elements its ops worked on."""


class Outcome(NamedTuple):
    steps: int
    trace: Trace
    stop: Stop | None = None
    results: Sequence[Array] = ()
    """Some of their elements may be unset."""
    writable: Mapping[int, Array] = {}
    """What each writable argument holds at the end, unless that is up to a bufferizer."""


class Case(NamedTuple):
    """Some inputs of a function, and its run on them."""

    args: Sequence[Array]
    outcome: Outcome
    ordinary: bool = True
    """Whether the floats are finite and of modest size, so that a tolerance makes sense."""
    seed: int = 0
    """The seed for the results of external functions."""
