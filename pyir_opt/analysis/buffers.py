"""A buffer: the values that may lie in the same memory, how long they are needed, and by whom."""

from __future__ import annotations

from enum import Enum

from pyir_opt.analysis.uses import NEVER
from pyir_opt.ir import Value


class Owner(Enum):
    """Each is worded to follow a value's name. Only the first two let us write."""

    US = "is a temporary"
    LENT = "is a writable argument"
    CALLER = "belongs to the caller"
    UPDATE = "is what a writable argument must hold in the end"
    CONSTANT = "is a constant"
    NOBODY = "has no buffer yet"
    LOOP = "is carried by a loop that does not own it"
    OUTSIDE = "comes from outside the loop or block"
    OPAQUE = "may be shared with an op that we cannot see into"
    WHOLE = "is a part of a larger tensor"
    SUCCESSOR = "has been overwritten already"

    @property
    def allows_writes(self) -> bool:
        return self is Owner.US or self is Owner.LENT


class Buffer:
    """What is known at one point of one block. A write ends a buffer and starts another."""

    __slots__ = ("last_read", "last_use", "memory", "owner", "spare", "values")

    def __init__(self, owner: Owner, memory: Value | None = None, *, spare: bool = False) -> None:
        self.owner = owner
        self.memory = memory
        """The result for which the memory was allocated, if there is one."""
        self.values: list[Value] = []
        self.last_read = self.last_use = NEVER
        """Of any of the values, as in `Uses`."""
        self.spare = spare
        """Whether it is surely one whole allocation of this block, which its first value fills."""

    def absorb(self, other: Buffer) -> None:
        """The two may be the same memory."""
        self.values += other.values
        self.memory = self.memory or other.memory
        self.last_read = max(self.last_read, other.last_read)
        self.last_use = max(self.last_use, other.last_use)
        self.yield_to(other.owner)
        self.spare = False

    def yield_to(self, owner: Owner) -> None:
        """Of two owners, the stricter one counts."""
        if self.owner.allows_writes and owner is not Owner.US:
            self.owner = owner
