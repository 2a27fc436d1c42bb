"""What running an op may do besides giving its results, as the op's declaration lists it.

    effects=PURE                                   arith.addf
    effects=[MayBeUndefined()]                     arith.divsi
    effects=[Reads(MEMREF), MayBeUndefined()]      a load
    effects=[Reads(INPUTS), Writes(INITS)]         a linalg op
    effects=[Allocates(RESULT)]                    memref.alloc

An op that declares no list may do anything. The list leaves out what the ops in its regions do.

Reads and writes are effects on memrefs, and on a dialect's own types, which may be pointers. A
tensor is a value. One that an op `Writes` is a *destination*: the op gives a new tensor as its
result, and a bufferizer puts that into the destination's buffer if it can.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pyir_opt.ir.groups import Group, OperandGroup, ResultGroup

if TYPE_CHECKING:
    from pyir_opt.ir.keys import Key
    from pyir_opt.ir.operation import Operation

Positions = Callable[["Operation"], Sequence[int]]


class Effect:
    """One entry of an op's list of effects."""


class Access(Effect):
    """An effect on the memory of a group of values or, without a group, on any memory.

    Where no group names the operands, a function may give their positions.
    """

    def __init__(self, target: Group | Positions | None = None) -> None:
        self.positions = target.positions if isinstance(target, Group) else target
        self.on_operands = target is not None and not isinstance(target, ResultGroup)


class Reads(Access):
    """It reads elements."""


class Writes(Access):
    """It changes elements. The n-th tensor that it writes is the destination of its n-th result."""


class Allocates(Access):
    """Its results get new buffers, so no two runs of it are the same. Unused, it may be dropped."""


class Frees(Access):
    """It ends the life of its operands' buffers, whether those are memrefs or tensors."""

    is_declared = False
    """Whether any op has this effect. Dialects load on first use, so most runs have none."""

    def __init__(self, target: Group | Positions | None = None) -> None:
        super().__init__(target)
        Frees.is_declared = True


class UsesGlobal(Effect):
    """It refers to the global that `symbol` names. To read or write that is another effect."""

    def __init__(self, symbol: Key[Any]) -> None:
        self.symbol = symbol


class Prints(Writes):
    """It writes to the program's output. As in MLIR, that counts as a write to any memory."""


class MayFail(Effect):
    """It may stop the program, so it must run even if its results are unused."""


class MayBeUndefined(Effect):
    """It is undefined on some operands, so it may be dropped but must not be speculated."""


class DrawsRandom(Effect):
    """It advances the random generator, so no two runs of it are the same."""


class Calls(Effect):
    """It passes `arguments` to a function, which `callee` names unless the call is indirect."""

    def __init__(self, arguments: OperandGroup, callee: Key[str] | None = None) -> None:
        self.arguments = arguments
        self.callee = callee


PURE: Sequence[Effect] = ()
ANYTHING: Sequence[Effect] = (Reads(), Writes(), MayFail())


def _positions(accesses: Sequence[Access], kind: type[Access]) -> Positions | None:
    """Joins the targets of all the accesses of one kind."""
    parts = [one.positions for one in accesses if isinstance(one, kind) and one.positions]
    if len(parts) > 1:
        return lambda op: [position for part in parts for position in part(op)]
    return parts[0] if parts else None


class Effects:
    """An op's list of effects, sorted by kind so that each question takes one lookup."""

    def __init__(self, declared: Sequence[Effect]) -> None:
        kinds = set(map(type, declared))
        self.declared = declared
        self.call = next((one for one in declared if isinstance(one, Calls)), None)
        self.accesses = [one for one in declared if isinstance(one, Access)]
        if self.call:
            self.accesses += (Reads(), Writes())
        self.on_any_memory = any(one.positions is None for one in self.accesses)
        on_operands = [one for one in self.accesses if one.on_operands]
        self.accessed = _positions(on_operands, Access)
        """Gives the positions of the operands that it reads, writes or frees, if it names any."""
        self.read = _positions(on_operands, Reads)
        """Gives the positions of the operands that it reads, if it names them."""
        self.written = _positions(on_operands, Writes)
        """Gives the positions of the operands that it writes, if it names them."""
        self.freed = _positions(on_operands, Frees)
        self.allocates = Allocates in kinds
        self.allocated = _positions(self.accesses, Allocates)
        """Gives the positions of the results that are new memory, if it names them."""
        self.global_ = next((one.symbol for one in declared if isinstance(one, UsesGlobal)), None)
        self.only_reads = all(isinstance(one, Reads | Allocates) for one in self.accesses)
        """It changes no memory that was there before it."""
        self.may_fail = bool(self.call) or MayFail in kinds
        self.draws_random = DrawsRandom in kinds
        self.prints = Prints in kinds
        self.pure = kinds <= {MayBeUndefined, UsesGlobal}
        """Whatever its operands are, it does nothing but give its results."""
        self.pure_on_tensors = kinds <= {MayBeUndefined, Reads, Writes} and not self.on_any_memory
        """It is pure as long as no operand is a memref."""
        self.speculatable = kinds <= {UsesGlobal}
        """It may also run where it did not before."""
        self.needs_runner = bool(kinds & {Calls, DrawsRandom, Prints, Allocates, UsesGlobal})
        """Its meaning needs more than its operands; see `dialects.numeric`."""
