"""What each op would like to do with the buffers of its operands.

A *tie* is an operand whose buffer the op wants to go on using:

    WRITE    %r = linalg.add ins(...) outs(%a)     %r is written into the buffer of %a
    VIEW     %v = tensor.extract_slice %a ...      %v looks into it
    JOIN     scf.yield %a                          a result or a block argument receives it
    ESCAPE   "unknown.op"(%a)                      code that we cannot follow may keep it

Any other operand is only read, and a result that has no tie gets a buffer of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from pyir_opt.analysis.bufferization.slices import has_private_slices
from pyir_opt.buffers.accesses import (
    destination_of,
    has_scalar_body,
    is_tensor,
    is_unset,
    is_within,
    is_writable_argument,
    outer_uses,
)
from pyir_opt.buffers.aliases import MEMORY, WRITABLE, Aliases
from pyir_opt.dialects import func
from pyir_opt.ir import FALSE, I1, Operation, StringAttr, Value, traits, written_operands
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.ir.search import reachable
from pyir_opt.ir.symbols import SymbolTables

COUNTED_LOOPS = ("scf.for", "affine.for")


class Kind(Enum):
    WRITE = auto()
    VIEW = auto()
    JOIN = auto()
    ESCAPE = auto()


class Tie(NamedTuple):
    kind: Kind
    op: Operation
    position: int
    value: Value
    """The operand at that position."""
    receivers: tuple[Value, ...] = ()
    """The values that get its buffer. A callee may overwrite an operand and not give it back."""


class SharedBuffer(NamedTuple):
    """The numbers of a function's results, and of its arguments, that may lie in one buffer."""

    results: Sequence[int]
    arguments: Sequence[int]


class Summary(NamedTuple):
    """What the callers of a function must know. A result that is not listed is a new buffer."""

    written: Collection[int] = ()
    """The numbers of the arguments that it may overwrite."""
    updated: Mapping[int, int] = {}
    """For each of those that is the destination of a result, the number of that result."""
    shared: Sequence[SharedBuffer] = ()
    constants: Collection[int] = ()
    """The numbers of the results that may be constants."""
    equivalents: Mapping[int, int] = {}
    """For each result that surely is an argument or an earlier result, the place of that in a list
    of the arguments and then the results."""


_NO_CALL = Summary()


def is_unknown(op: Operation) -> bool:
    return bool(op.defn.traits & traits.UNKNOWN)


class Ties:
    """Finds the ties in the functions of one module.

    `keeps_tensors` says which ops will not be rewritten. With `loops_allocate`, no `for` loop is
    made to keep its buffers.
    """

    def __init__(
        self,
        keeps_tensors: Callable[[Operation], bool] = is_unknown,
        *,
        loops_allocate: bool = False,
    ) -> None:
        self.aliases = Aliases()
        self.keeps_tensors = keeps_tensors
        self.summaries: dict[Operation, Summary] = {}
        """A function's entry is final once it has been decided."""
        self._loops_allocate = loops_allocate
        self._symbols = SymbolTables()
        self._kept: dict[Operation, dict[Value, int]] = {}

    def of(self, op: Operation) -> list[Tie]:
        """The op's ties. Those of the terminators in its regions count as its own."""
        own = op.defn.traits
        if op.defn.effects.call:
            return self._of_call(op)
        if self.keeps_tensors(op):
            return _escapes(op)
        if op.name == "bufferization.to_buffer":
            is_read_only = "read_only" in op.attrs.by_name
            return _escapes(op) if is_read_only else [_tie(Kind.WRITE, op, 0), *_escapes(op)]
        if op.defn.effects.freed and is_tensor(op.operands[0]):
            return [_tie(Kind.WRITE, op, 0), *_escapes(op)]
        if positions := written_operands(op):
            return [
                _tie(Kind.WRITE, op, at, x) for x, at in zip(op.results, positions, strict=True)
            ]
        if own & traits.ONE_KERNEL:
            return self._of_group(op)
        if op.defn.flow:
            return [] if has_scalar_body(op) else self._of_flow(op)
        if not (op.results and is_tensor(op.results[0])):
            return []
        if own & traits.VIEW:
            return [_tie(Kind.VIEW, op, 0, op.results[0])]
        if is_elementwise(op):
            return self._of_elementwise(op)
        if own & traits.MAY_ALIAS:
            positions = [at for at, value in enumerate(op.operands) if is_tensor(value)]
            return [_tie(Kind.JOIN, op, at, op.results[0]) for at in positions]
        return []

    def _of_elementwise(self, op: Operation) -> list[Tie]:
        """It names no destination, so it may take any operand that is a whole temporary."""
        result, aliases = op.results[0], self.aliases
        for position, value in enumerate(op.operands):
            is_constant = value.op and value.op.defn.traits & traits.CONSTANT
            is_ours = not (is_constant or aliases.origins(value) or aliases.is_slice(value))
            if is_ours and value.type is result.type:
                return [_tie(Kind.WRITE, op, position, result)]
        return []

    def is_opaque(self, op: Operation) -> bool:
        """Whether the op's results may lie in its operands, or in memory that we know nothing of.

        That is so if it keeps its tensors, or calls code that is not in the module.
        """
        if op.defn.effects.call and any(map(is_tensor, op.results)):
            callee = self._callee_of(op)
            if not (callee and callee.blocks):
                return True
        return self.keeps_tensors(op)

    def _callee_of(self, op: Operation) -> Operation | None:
        call = op.defn.effects.call
        return self._symbols.lookup(op[call.callee], op) if call and call.callee else None

    def summary_of(self, op: Operation) -> Summary:
        """That of a call's callee, as far as it is known by now. Any other op has an empty one."""
        if not op.defn.effects.call:
            return _NO_CALL
        if not (callee := self._callee_of(op)):
            return Summary(range(len(op.operands)))
        if callee not in self.summaries:
            self.summaries[callee] = Summary(_may_write(callee))
        return self.summaries[callee]

    def _of_call(self, op: Operation) -> list[Tie]:
        assert op.defn.effects.call
        positions, summary = op.defn.effects.call.arguments.positions(op), self.summary_of(op)
        ties = []
        for number, position in enumerate(positions):
            if number in summary.written and is_tensor(op.operands[position]):
                results = [op.results[summary.updated[number]]] if number in summary.updated else []
                ties.append(_tie(Kind.WRITE, op, position, *results))
        for buffer in summary.shared:
            results = [op.results[number] for number in buffer.results]
            ties += [_tie(Kind.JOIN, op, positions[x], *results) for x in buffer.arguments]
        return ties + _escapes(op) if self.is_opaque(op) else ties

    def _of_group(self, group: Operation) -> list[Tie]:
        """A result of an `nn.group` lies in the outer tensor that its members overwrite, if any."""
        ties = []
        for result, yielded in zip(group.results, group.body.terminator.operands, strict=True):
            value: Value | None = yielded
            while value and is_within(value, group):
                value = self.aliases.previous[value]
            if value and not is_unset(value):
                ties.append(Tie(Kind.WRITE, group, result.index, value, (result,)))
        return ties

    def _of_flow(self, op: Operation) -> list[Tie]:
        kept = self.kept_buffers(op)
        results = {op.results[arg.index - 1]: position for arg, position in kept.items()}
        receivers: dict[tuple[Operation, int], list[Value]] = defaultdict(list)
        for edge in flow_of(op):
            for position, receiver in zip(edge.positions, edge.receivers, strict=True):
                if is_tensor(receiver) and receiver not in kept and receiver not in results:
                    receivers[edge.source, position].append(receiver)
        joins = [_tie(Kind.JOIN, *use, *values) for use, values in receivers.items()]
        return joins + [_tie(Kind.WRITE, op, at, result) for result, at in results.items()]

    def kept_buffers(self, loop: Operation) -> dict[Value, int]:
        """The arguments of a loop's body that lie in one buffer on all trips.

        Each comes with the position of the operand that it starts as. That operand is the
        destination of the loop's result, and what a trip gives is copied there if need be.
        """
        if loop not in self._kept:
            self._kept[loop] = self._find_kept_buffers(loop)
        return self._kept[loop]

    def _find_kept_buffers(self, loop: Operation) -> dict[Value, int]:
        if loop.name not in (*COUNTED_LOOPS, "scf.forall"):
            return {}
        entry = flow_of(loop)[0]
        pairs = zip(entry.receivers, entry.positions, strict=True)
        carried = {arg: position for arg, position in pairs if is_tensor(arg)}
        if loop.name == "scf.forall":
            return {arg: position for arg, position in carried.items() if has_private_slices(arg)}
        # It is all or none, or a kept buffer could be passed on in another's place and then be
        # overwritten by the copy that ends the trip.
        can_keep = (self._can_keep(loop, arg, loop.operands[at]) for arg, at in carried.items())
        return carried if not self._loops_allocate and all(can_keep) else {}

    def _can_keep(self, loop: Operation, arg: Value, init: Value) -> bool:
        """A copy needs equal extents, and must not be a new write to memory that others see."""
        if arg.type.static and not self.aliases.origins(init) & (WRITABLE | MEMORY):
            return True

        def earlier(value: Value) -> Sequence[Value]:
            return self._updated_values(value) if is_within(value, loop) else ()

        versions = reachable([loop.body.terminator.operands[arg.index - 1]], earlier)
        return all(value is arg or earlier(value) for value in versions)

    def _updated_values(self, value: Value) -> Sequence[Value]:
        """The tensors that this one may be a later version of, or none if it may be a new one."""
        if not (op := value.op):
            return ()
        if destination := destination_of(value):
            return [destination]
        if op.name in COUNTED_LOOPS:
            position = self.kept_buffers(op).get(op.body.args[value.index + 1])
            return [] if position is None else [op.operands[position]]
        is_branch = op.regions and op.defn.flow and not op.defn.traits & traits.REPEATS
        return self.aliases.sources[value] if is_branch else ()


def is_elementwise(op: Operation) -> bool:
    """True for an op such as `arith.addf`. A select between two whole tensors computes nothing."""
    if not op.defn.traits & traits.ELEMENTWISE or VARIANTS.of(op) or op.defn.dialect_name == "nn":
        return False
    return not (op.defn.traits & traits.MAY_ALIAS and op.operands[0].type is I1)


def _tie(kind: Kind, op: Operation, position: int, *receivers: Value) -> Tie:
    return Tie(kind, op, position, op.operands[position], receivers)


def _escapes(op: Operation) -> list[Tie]:
    return [Tie(Kind.ESCAPE, user, at, x) for user, at, x in outer_uses(op) if is_tensor(x)]


def _may_write(callee: Operation) -> set[int]:
    """A function writes only what it marks writable. A declaration must say that it does not."""
    if callee.blocks:
        return {arg.index for arg in callee.body.args if is_writable_argument(arg)}
    only_reads = StringAttr("read"), StringAttr("none")
    return {
        number
        for number, attrs in enumerate(func.argument_attrs(callee))
        if attrs.by_name.get("bufferization.writable") is not FALSE
        and attrs.by_name.get("bufferization.access") not in only_reads
    }
