"""Whether two memrefs of one linalg op may have an element in common.

`buffers.places` takes any two arguments to overlap, and any two views of one buffer. That would
leave little to tile, so two more things count here:

- The loops of a linalg op have no fixed order, so a caller from outside may not pass it memrefs
  that overlap. Two arguments then overlap only if some call in the module may make them.
- Two views whose static bounds lie apart do not overlap, such as two buffers in one arena.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from pyir_opt.analysis.addresses import has_distinct_elements
from pyir_opt.analysis.calls import arguments_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import memref
from pyir_opt.dialects.slices import OFFSETS, SIZES, STRIDES
from pyir_opt.ir import Memo, Operation, Type, Value, integer_of, storage_size, traits
from pyir_opt.ir.layouts import strided_layout
from pyir_opt.ir.search import reachable
from pyir_opt.ir.symbols import CallSites

Pair = tuple[Value, Value]
Span = tuple[int, int] | None
"""The first index of a view along one axis and the one after its last, if they are known."""

_DEEPEST_VIEW = 8
"""Views are followed back no further than this, so that a long chain of them stays cheap."""


class Overlaps:
    def __init__(self, root: Operation, aliases: Aliases) -> None:
        self._root, self._aliases = root, aliases
        self._when_called = Memo(self._overlap_when_called)

    def may_overlap(self, a: Value, b: Value) -> bool:
        if self._are_apart((a, b)):
            return False
        roots = self._given_roots((a, b))
        return roots is None or self._when_called[roots]

    def _are_apart(self, pair: Pair) -> bool:
        if not self._aliases.places.may_overlap(*pair):
            return True
        first, second = (dict(_enclosing_views(value)) for value in pair)
        return any(
            one and other and (one[1] <= other[0] or other[1] <= one[0])
            for source in first.keys() & second.keys()
            for one, other in zip(first[source], second[source], strict=True)
        )

    def _given_roots(self, pair: Pair) -> Pair | None:
        """What the two are views of, if those are two arguments, or an argument and a global."""
        a, b = map(self._aliases.root, pair)
        is_given = [_function_of(x) or (x.op and x.op.defn.effects.global_) for x in (a, b)]
        return (a, b) if a is not b and all(is_given) and not (a.op and b.op) else None

    def _overlap_when_called(self, roots: Pair) -> bool:
        def earlier(pair: Pair) -> Iterator[Pair]:
            return filter(None, map(self._given_roots, self._passed_for(pair)))

        if self._calls.indirect:
            return True
        passed = (one for pair in reachable([roots], earlier) for one in self._passed_for(pair))
        return not all(map(self._given_roots, passed))

    def _passed_for(self, roots: Pair) -> Iterator[Pair]:
        """What each call passes for the two, unless that plainly does not overlap."""
        function = _function_of(roots[0]) or _function_of(roots[1])
        for call in self._calls.callers.get(function, ()) if function else ():
            a, b = (root if root.op else arguments_of(call)[root.index] for root in roots)
            if not self._are_apart((a, b)):
                yield a, b

    @cached_property
    def _calls(self) -> CallSites:
        module = self._root
        while module.parent:
            module = module.parent
        return CallSites(module.walk())


def repeats_elements(type: Type) -> bool:
    """Whether the static part of a memref's layout gives two indices the same element."""
    layout = strided_layout(type)
    assert layout
    if type.static and None not in layout.strides:
        return not has_distinct_elements(type)
    return any(step == 0 and n != 1 for step, n in zip(layout.strides, type.shape, strict=True))


def _function_of(value: Value) -> Operation | None:
    """The function of which the value is an argument, if it is one."""
    holder = value.argument_of.parent if value.argument_of else None
    is_entry = holder and holder.defn.traits & traits.ISOLATED and value.argument_of is holder.body
    return holder if is_entry else None


def _enclosing_views(value: Value) -> Iterator[tuple[Value, Sequence[Span]]]:
    """Each memref that the value was cut from, with the part of it in which the value lies."""
    for _ in range(_DEEPEST_VIEW):
        if op := value.made_by(memref.subview):
            axes = zip(op[OFFSETS], op[SIZES], op[STRIDES], strict=True)
            yield op.operands[0], [_span(at, n) if step == 1 else None for at, n, step in axes]
        elif op := value.made_by(memref.view):
            count, element = value.type.count, value.type.element
            # The size of any other element depends on the target's alignment.
            size = (
                count and element.bitwidth in (1, 8, 16, 32, 64) and count * storage_size(element)
            )
            yield op.operands[0], [_span(integer_of(op[memref.BYTE_SHIFT]), size or None)]
        elif not (op := value.made_by(memref.cast, memref.collapse_shape, memref.expand_shape)):
            return
        value = op.operands[0]


def _span(start: int | None, size: int | None) -> Span:
    return None if start is None or size is None else (start, start + size)
