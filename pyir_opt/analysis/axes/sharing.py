"""The axes that a set of ops can share: for each point of them, every op computes its slice alone.

Each parallel loop of the last op is a candidate. It is followed along every value that passes
between the ops, and is shared if it arrives at one parallel loop in each. A reshape may cut it in
two candidates, and may leave it as one digit of a longer loop.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from math import gcd
from typing import NamedTuple

from pyir_opt.analysis.axes.interface import Axes, AxesFinder, Indexing
from pyir_opt.analysis.axes.work import cheap_work, costly_op
from pyir_opt.analysis.shapes import Size, Sizes
from pyir_opt.analysis.shapes.arithmetic import exact_div, product
from pyir_opt.dialects import nn
from pyir_opt.ir import Memo, Operation, Value, ignored_operands


class Digit(NamedTuple):
    """Where a shared axis lies in an op's loops, or in a tensor's axes."""

    position: int
    before: Size = 1
    """The product of the extents of the more significant digits."""


class Port(NamedTuple):
    """An operand or a result, as one op sees it."""

    op: Operation
    value: Value
    indexing: Indexing
    extents: Sizes


class SharedAxis:
    def __init__(self, extent: Size) -> None:
        self.extent = extent
        self.loops: dict[Operation, Digit] = {}
        """An op that is not here runs again at each point of this axis."""
        self.digits: dict[Port, Digit] = {}


Layout = tuple[tuple[tuple[SharedAxis, ...], Size], ...]
"""For each axis of a tensor: the shared axes that are its leading digits, and the extent left."""


class _NotShared(Exception):
    """With words for the user, if the cause is other than loops that differ."""


class _Straddles(Exception):
    """A reshape puts a boundary inside the candidate, after so many of its steps."""


class Sharing:
    def __init__(
        self, ops: Sequence[Operation], escaping: Container[Value], finder: AxesFinder
    ) -> None:
        """The ops are in order, and all have axes. `escaping` are the results needed elsewhere."""
        self.axes: dict[Operation, Axes] = {}
        self.operands: dict[Operation, list[Port | None]] = {}
        self.results: dict[Operation, list[Port]] = {}
        self._partners: dict[Port, list[Port]] = {}
        """The readers of each result, and the maker of each operand."""
        self.shared: list[SharedAxis] = []
        self.obstacle = ""
        """Why some candidate is not shared, where there is more to say than that loops differ."""
        self.too_costly: list[Operation] = []
        """The ops that lack some candidate, which could be shared if they were cheap."""
        self.work: Memo[Operation, int | None] = Memo(
            lambda op: (
                None
                if any(map(escaping.__contains__, op.results))
                else cheap_work(op, self.axes[op])
            )
        )
        """None for an op that must run just once."""
        for op in ops:
            self._add(op, finder, ops[-1])
        last = self.axes[ops[-1]]
        for loop in last.parallel:
            self._try(ops[-1], Digit(loop), last.extents[loop])
        self.drop([])

    def drop(self, axes: Container[SharedAxis]) -> None:
        """Stop sharing these, and then any that leave no proper slice."""
        self.shared = [axis for axis in self.shared if axis not in axes]
        self._layouts: dict[Port, Layout] = {}
        if loose := next(filter(None, map(self._loose_axes, self._cut_ports())), None):
            self.drop(loose)

    def _add(self, op: Operation, finder: AxesFinder, at: Operation) -> None:
        def port(value: Value, indexing: Indexing) -> Port:
            return Port(op, value, indexing, finder.shapes.extents(value, at))

        axes = finder.of(op, at) or finder.of(op)  # the shapes may have forgotten an equality
        assert axes
        self.axes[op] = axes
        pairs = zip(map(nn.ungrouped, op.operands), axes.operands, strict=True)
        self.operands[op] = [None if how is None else port(value, how) for value, how in pairs]
        self.results[op] = list(map(port, op.results, axes.results))
        ignored = ignored_operands(op)
        for position, read in enumerate(self.operands[op]):
            if read and read.value.op in self.results and position not in ignored:
                made = self.results[read.value.op][read.value.index]
                self._partners.setdefault(made, []).append(read)
                self._partners[read] = [made]

    def ports(self, op: Operation) -> list[Port]:
        return [*filter(None, self.operands[op]), *self.results[op]]

    def repeats(self, op: Operation) -> bool:
        """Whether the op would compute the same slice at several points."""
        return any(op not in axis.loops for axis in self.shared)

    def is_read(self, op: Operation) -> bool:
        """Whether another of the ops reads one of its results."""
        return any(port in self._partners for port in self.results[op])

    def layout(self, port: Port) -> Layout:
        if port not in self._layouts:
            leading = [self._leading(port, axis) for axis in range(len(port.extents))]
            left = map(_left_of, port.extents, leading)
            self._layouts[port] = tuple(zip(leading, left, strict=True))
        return self._layouts[port]

    def _leading(self, port: Port, axis: int) -> tuple[SharedAxis, ...]:
        """The shared axes that follow one another from the most significant digit on."""
        at = {one.digits.get(port): one for one in self.shared}
        found: list[SharedAxis] = []
        before: Size = 1
        while one := at.pop(Digit(axis, before), None):
            found.append(one)
            before *= one.extent
        return tuple(found)

    def _cut_ports(self) -> Iterator[Port]:
        """Those in which a shared axis is only a part of an axis."""
        for axis in self.shared:
            for port, digit in axis.digits.items():
                if digit.before != 1 or port.extents[digit.position] != axis.extent:
                    yield port

    def _loose_axes(self, port: Port) -> list[SharedAxis]:
        """Those that would leave a row that is strided, or whose extent is not provable."""
        firm = [one for leading, left in self.layout(port) if left for one in leading]
        return [axis for axis in self.shared if port in axis.digits and axis not in firm]

    def _try(self, op: Operation, digit: Digit, extent: Size) -> None:
        if extent == 1:
            return
        axis = SharedAxis(extent)
        try:
            self._follow(axis, op, digit)
            for other in reversed(self.axes):
                if other not in axis.loops and self.work[other] is None:
                    self._follow(axis, other, self._as_sibling(axis, other))
            self._check_partners(axis)
        except _Straddles as straddle:
            major, minor = straddle.args
            self._try(op, digit, major)
            self._try(op, Digit(digit.position, digit.before * major), minor)
        except _NotShared as fault:
            self.obstacle = self.obstacle or str(fault)
        else:
            self.shared.append(axis)

    def _follow(self, axis: SharedAxis, start: Operation, digit: Digit) -> None:
        pending = [(start, digit)]
        while pending:
            op, digit = pending.pop()
            if op in axis.loops:
                continue
            if digit.position in self.axes[op].private:
                raise _NotShared
            axis.loops[op] = digit
            for port in self.ports(op):
                if place := _in_tensor(digit, axis.extent, port):
                    axis.digits[port] = place
                    for partner in self._partners.get(port, ()):
                        pending.append((partner.op, _in_loops(place, partner)))

    def _as_sibling(self, axis: SharedAxis, op: Operation) -> Digit:
        """No value leads there, so only an op with the same loops can show the way."""
        axes = self.axes[op]
        for other, digit in axis.loops.items():
            if self.axes[other].extents == axes.extents:
                return digit
        if (costly := costly_op(op)) and not axes.reduces:
            self.too_costly.append(op)
            raise _NotShared(f"{costly.name} would run more often")
        raise _NotShared

    def _check_partners(self, axis: SharedAxis) -> None:
        for port, partners in self._partners.items():
            if any(axis.digits.get(port) != axis.digits.get(other) for other in partners):
                raise _NotShared


def whole_read(ops: Sequence[Operation], finder: AxesFinder) -> Value | None:
    """A result of a loop among the ops, which one of them reads other than along its own loops."""
    looping = {op for op in ops if finder.of(op)}
    for op in ops:
        axes = finder.of(op)
        whole = [x for i, x in enumerate(op.operands) if not axes or axes.operands[i] is None]
        whole += [x for inner in op.walk()[1:] for x in inner.operands]
        for value in map(nn.ungrouped, whole):
            if value.op in looping:
                return value
    return None


def _left_of(extent: Size, leading: Sequence[SharedAxis]) -> Size:
    """0 if they do not provably divide it."""
    return divide(extent, product(axis.extent for axis in leading)) or 0


def divide(a: Size, b: Size) -> Size | None:
    """None unless `b` provably divides `a`."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b and not a % b else None
    return 1 if a == b else a if b == 1 else exact_div(a, b)


def _in_loops(digit: Digit, port: Port) -> Digit:
    loop = port.indexing[digit.position]
    if loop is None:
        raise _NotShared
    earlier = [port.extents[axis] for axis in range(digit.position) if port.indexing[axis] == loop]
    return Digit(loop, digit.before * product(earlier) if earlier else digit.before)


def _in_tensor(digit: Digit, extent: Size, port: Port) -> Digit | None:
    """None if the tensor is the same all along the digit."""
    axes = [axis for axis, loop in enumerate(port.indexing) if loop == digit.position]
    if len(axes) <= 1:
        return Digit(axes[0], digit.before) if axes else None
    before = digit.before
    for axis in axes:
        if (rest := divide(before, port.extents[axis])) is not None:
            before = rest
            continue
        room = divide(port.extents[axis], before) or 1
        if divide(room, extent) is not None:
            return Digit(axis, before)
        major = gcd(room, extent) if isinstance(room, int) and isinstance(extent, int) else room
        if major != 1 and (minor := divide(extent, major)):
            raise _Straddles(major, minor)
        break
    raise _NotShared("no loops fit both sides of a reshape between them")
