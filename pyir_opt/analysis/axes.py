"""Finds the loops that several ops can share, so that they can run as one loop nest.

Each op declares how its loops run along its tensors; see `dialects.axes`. A loop can be shared if,
at each of its steps, every op can compute its own slice from the slices of the ops before it.

Each parallel loop of the last op is a candidate. It is followed along every value that passes
between the ops, and is shared if it arrives at one parallel loop in each. An op that it does not
reach must be cheap, since it then runs again at every step.

Reshapes make this harder, and *digits* describe what they do. If `[6, 4]` is reshaped to `[24]`,
the loops of 6 and of 4 are the two digits of the loop of 24, the first the more significant. So a
candidate may arrive as one digit of a longer loop, or a reshape may cut it into two candidates.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes, Size, Sizes
from pyir_opt.analysis.shapes.arithmetic import exact_div
from pyir_opt.dialects import nn
from pyir_opt.dialects.axes import Axes, Indexing, is_dense_and_not_empty
from pyir_opt.ir import Memo, Operation, ShapedType, Value, effect_of, ignored_operands, traits


class AxesFinder:
    """Asks ops for their axes. It caches the answers, so the ops must then not change."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self._static: dict[Operation, Axes | None] = {}
        self._dynamic: dict[tuple[Operation, Operation | None], Axes | None] = {}

    def of(self, op: Operation, at: Operation | None = None) -> Axes | None:
        """Returns the op's axes, with the extents that are known at `at`, or else at the op."""
        if op in self._static:
            return self._static[op]
        if (op, at) in self._dynamic:
            return self._dynamic[op, at]
        rule, types = op.defn.plain.axes, op.operand_types + op.result_types
        shaped = [type for type in types if isinstance(type, ShapedType)]
        axes = None
        if rule and op.results and all(map(is_dense_and_not_empty, shaped)):
            axes = rule(op, lambda value: self.shapes.extents(value, at or op))
        if not rule or all(type.static for type in shaped):
            self._static[op] = axes
        else:
            self._dynamic[op, at] = axes
        return axes


# What it costs to compute an op's elements more than once.

_FREE = traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR


def costly_op(op: Operation) -> Operation | None:
    """Returns the op, or one in its body, that is too costly to run more often than it does."""
    body = op.walk()[1:] if op.regions else []
    if op.defn.traits & traits.COSTLY:
        return op
    return next((one for one in body if one.defn.traits & (traits.COSTLY | traits.REPEATS)), None)


def cheap_work(op: Operation, axes: Axes) -> int | None:
    """The number of scalar ops for each element, or None if the op must not be repeated."""
    if op.defn.traits & traits.VIEW:
        return 0
    if axes.private or axes.reduces or costly_op(op):
        return None
    if effect_of(op, may_fail=lambda _: False):  # Extents are checked before any loop starts.
        return None
    if op.regions:
        return sum(not inner.defn.traits & _FREE for inner in op.walk()[1:])
    return int(axes.kind != "movement" and any(axes.operands))


def stretches(op: Operation, finder: AxesFinder) -> bool:
    """Whether the result is cheaper to compute again than to read, as a fill or a broadcast is."""
    axes = finder.of(op)
    if not axes or len(op.results) > 1:
        return False
    whole = [x for x, how in zip(op.operands, axes.operands, strict=True) if how is None]
    if any(value.type.rank for value in whole + op.captures()):
        return False  # This is a gather, which reads as much as it writes.
    loops = {loop for loop, extent in enumerate(axes.extents) if extent != 1}
    ignored = ignored_operands(op)
    read = [how for i, how in enumerate(axes.operands) if how and i not in ignored]
    return not any(loops <= set(how) for how in read) and cheap_work(op, axes) in (0, 1)


# Sharing.


class Digit(NamedTuple):
    """Where a shared axis lies in an op's loops, or in a tensor's axes."""

    position: int
    before: Size = 1
    """The product of the extents of the more significant digits."""


class Port(NamedTuple):
    """An operand or a result of one op, with the loop that runs along each of its axes."""

    op: Operation
    value: Value
    indexing: Indexing
    extents: Sizes


class SharedAxis:
    """A loop that the ops share, and where it lies in each op's loops and in each port's axes."""

    def __init__(self, extent: Size) -> None:
        self.extent = extent
        self.loops: dict[Operation, Digit] = {}
        """An op that is not here runs again at each point of this axis."""
        self.digits: dict[Port, Digit] = {}


Layout = tuple[tuple[tuple[SharedAxis, ...], Size], ...]
"""For each axis of a tensor: the shared axes that are its leading digits, and its extent divided
by theirs. That is 0 if the division is not provably exact."""


class _NotShared(Exception):
    """The candidate cannot be shared. It has a message unless the loops simply differ."""


class _Straddles(Exception):
    """A reshape cuts the candidate in two. The arguments are the extents of the two digits."""


class Sharing:
    """The loops that some ops can share."""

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
        self.conflict = ""
        """Why a candidate was refused, or "" if the only reason was that the loops differ."""
        self.too_costly: list[Operation] = []
        """The costly ops that kept a candidate from being shared, since it does not reach them."""
        self.work: Memo[Operation, int | None] = Memo(
            lambda op: (
                None
                if any(map(escaping.__contains__, op.results))
                else cheap_work(op, self.axes[op])
            )
        )
        """The `cheap_work` of each op, or None for an op that must run just once."""
        for op in ops:
            self._add(op, finder, ops[-1])
        last = self.axes[ops[-1]]
        for loop in last.parallel:
            self._try(ops[-1], Digit(loop), last.extents[loop])
        self.drop([])

    def drop(self, axes: Container[SharedAxis]) -> None:
        """Stops sharing these axes, and then any others that no longer give contiguous slices."""
        self.shared = [axis for axis in self.shared if axis not in axes]
        self._layouts: dict[Port, Layout] = {}
        if unfit := next(filter(None, map(self._unsliceable_axes, self._cut_ports())), None):
            self.drop(unfit)

    def _add(self, op: Operation, finder: AxesFinder, at: Operation) -> None:
        def port(value: Value, indexing: Indexing) -> Port:
            return Port(op, value, indexing, finder.shapes.extents(value, at))

        axes = finder.of(op, at) or finder.of(op)  # An equality may no longer be known at `at`.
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
            shared = [prod(axis.extent for axis in axes) for axes in leading]
            left = [exact_div(*pair) or 0 for pair in zip(port.extents, shared, strict=True)]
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
        """Yields the ports in which a shared axis is only one digit of a longer axis."""
        for axis in self.shared:
            for port, digit in axis.digits.items():
                if digit.before != 1 or port.extents[digit.position] != axis.extent:
                    yield port

    def _unsliceable_axes(self, port: Port) -> list[SharedAxis]:
        """The shared axes whose slice of the port would be strided, or of an unprovable extent."""
        fitting = [one for leading, left in self.layout(port) if left for one in leading]
        return [axis for axis in self.shared if port in axis.digits and axis not in fitting]

    def _try(self, op: Operation, digit: Digit, extent: Size) -> None:
        """Shares a digit of one of the last op's loops, if it can be followed to every op."""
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
            self.conflict = self.conflict or str(fault)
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
                    extents = port.extents[place.position], self.axes[op].extents[digit.position]
                    if port.indexing.count(digit.position) == 1 and _differ(*extents):
                        raise _NotShared("the types disagree about an extent")
                    axis.digits[port] = place
                    for partner in self._partners.get(port, ()):
                        pending.append((partner.op, _in_loops(place, partner)))

    def _as_sibling(self, axis: SharedAxis, op: Operation) -> Digit:
        """Places the axis in an op that no value leads to, by another op with the same loops."""
        axes = self.axes[op]
        for other, digit in axis.loops.items():
            if self.axes[other].extents == axes.extents:
                return digit
        if (costly := costly_op(op)) and not axes.reduces:
            self.too_costly.append(op)
            raise _NotShared(f"{costly.name} would run more often")
        raise _NotShared

    def _check_partners(self, axis: SharedAxis) -> None:
        """An op must read a value in the same slices in which another op computes it."""
        for port, partners in self._partners.items():
            if any(axis.digits.get(port) != axis.digits.get(other) for other in partners):
                raise _NotShared


def whole_read(ops: Sequence[Operation], finder: AxesFinder) -> Value | None:
    """Returns a value that one op computes in its loops and another needs whole, if any."""
    looping = {op for op in ops if finder.of(op)}
    for op in ops:
        axes = finder.of(op)
        whole = [x for i, x in enumerate(op.operands) if not axes or axes.operands[i] is None]
        whole += [x for inner in op.walk()[1:] for x in inner.operands]
        for value in map(nn.ungrouped, whole):
            if value.op in looping:
                return value
    return None


def _differ(a: Size, b: Size) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def _in_loops(digit: Digit, port: Port) -> Digit:
    """Finds a digit of the port's axes among the loops of its op."""
    loop = port.indexing[digit.position]
    if loop is None:
        raise _NotShared
    earlier = [port.extents[axis] for axis in range(digit.position) if port.indexing[axis] == loop]
    return Digit(loop, digit.before * prod(earlier) if earlier else digit.before)


def _in_tensor(digit: Digit, extent: Size, port: Port) -> Digit | None:
    """Finds a loop's digit among the port's axes. Returns None if the loop does not index it."""
    axes = [axis for axis, loop in enumerate(port.indexing) if loop == digit.position]
    if len(axes) <= 1:
        return Digit(axes[0], digit.before) if axes else None
    before = digit.before
    for axis in axes:
        if (rest := exact_div(before, port.extents[axis])) is not None:
            before = rest
            continue
        room = exact_div(port.extents[axis], before) or 1
        if exact_div(room, extent) is not None:
            return Digit(axis, before)
        major = gcd(room, extent) if isinstance(room, int) and isinstance(extent, int) else room
        if major != 1 and (minor := exact_div(extent, major)):
            raise _Straddles(major, minor)
        break
    raise _NotShared("no loops fit both sides of a reshape between them")
