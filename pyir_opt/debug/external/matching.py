"""Pairs the ops, blocks and values of two versions of a module, without relying on their names.

Tools keep most ops in order, so the ops of two paired blocks are lined up as the lines of a diff
are. Constants and empty tensors take no part in that, since tools hoist and merge them. Those, and
the ops that moved, are then found through their users, or else by being the only ones left.

Any pairing is correct, because the module is made equal to the tool's output in any case. A better
one gives a smaller diff. If the versions differ only in names, everything is paired.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import TypeVar

from pyir_opt.debug.alignment import equal_ends, longest_increasing
from pyir_opt.ir import Block, Operation, Region, Value, traits
from pyir_opt.ir.symbols import apparent_symbol_name

T = TypeVar("T")
Key = Callable[[T], Hashable]

_MOST_ROUNDS = 16
"""Bounds how often a gap is divided again, which keeps the time within O(n log n)."""


class Matching:
    """Each table leads from a part of the new version to the part of the old one that it was."""

    def __init__(self, old: Operation, new: Operation) -> None:
        self.ops: dict[Operation, Operation] = {}
        self.blocks: dict[Block, Block] = {}
        self.arguments: dict[Value, Value] = {}
        self.displaced: dict[Operation, Operation] = {}
        """For an op that was paired with none, an old one in whose place it stands."""
        self._paired: set[Operation] = set()
        """The old ops that have a partner."""
        self._labels = _labels([*old.walk(), *new.walk()])
        self._keys: list[Key[Operation]] = [
            self._label_in_context,
            self._labels.__getitem__,
            lambda op: (op.name, apparent_symbol_name(op), op.result_types),
            lambda op: (op.name, apparent_symbol_name(op)),
            lambda op: op.result_types or op,
        ]
        """What two ops must have in common, from the most telling to the least."""
        self._pair(old, new)

    def _label_in_context(self, op: Operation) -> Hashable:
        """The layers of a model differ only in which arguments or constants they read."""
        sources = [self._labels[one.op] if one.op else ~one.index for one in op.operands]
        return self._labels[op], *sources

    def _pair(self, old: Operation, new: Operation) -> None:
        self.ops[new] = old
        self._paired.add(old)
        for regions in zip(old.regions, new.regions, strict=False):
            for blocks in self._similar_blocks(*regions):
                self._pair_blocks(*blocks)
        if new.defn.traits & traits.ISOLATED:
            olds, news = _scope(old), _scope(new)
            self._pair_through_users(news, self._are_equal)
            self._pair_leftovers(olds, news)
            self._pair_through_users(news, _is_edited_leaf)

    def _similar_blocks(self, old: Region, new: Region) -> Iterator[tuple[Block, Block]]:
        keys: list[Key[Block]] = [
            lambda block: (block.arg_types, *map(self._labels.get, block.ops)),
            lambda block: (block.arg_types, block.last and block.last.name),
            lambda block: block.arg_types,
        ]
        yield from zip(old.blocks[:1], new.blocks[:1], strict=False)
        yield from _line_up(old.blocks[1:], new.blocks[1:], keys)

    def _pair_blocks(self, old: Block, new: Block) -> None:
        self.blocks[new] = old
        self.arguments.update((later, earlier) for earlier, later in _similar_arguments(old, new))
        olds = [op for op in old.ops if not (_is_leaf(op) or op in self._paired)]
        news = [op for op in new.ops if not (_is_leaf(op) or op in self.ops)]
        for pair in _line_up(olds, news, self._keys, self.displaced):
            self._pair(*pair)

    def _pair_through_users(
        self, news: Sequence[Operation], fit: Callable[[Operation, Operation], bool]
    ) -> None:
        """An op's first user decides, since of several equal ops a tool keeps the first."""
        waiting = [op for op in reversed(news) if op in self.ops]
        while waiting:
            user = waiting.pop()
            for earlier, later in zip(self.ops[user].operands, user.operands, strict=False):
                old, new = earlier.op, later.op
                if old and new and not (old in self._paired or new in self.ops) and fit(old, new):
                    self._pair(old, new)
                    waiting.append(new)

    def _are_equal(self, old: Operation, new: Operation) -> bool:
        return self._labels[old] == self._labels[new]

    def _pair_leftovers(self, olds: Sequence[Operation], news: Sequence[Operation]) -> None:
        """Pairs ops that moved and have no paired user, and symbols that changed their order."""

        def key(op: Operation) -> Hashable:
            return (op.name, name) if (name := apparent_symbol_name(op)) else self._labels[op]

        candidates = _grouped((op for op in olds if op not in self._paired), key)
        for label, group in _grouped((op for op in news if op not in self.ops), key).items():
            if len(group) == len(candidates[label]) or _is_leaf(group[0]):
                for old, new in zip(candidates[label], group, strict=False):
                    if old not in self._paired and new not in self.ops:
                        self._pair(old, new)


def _is_leaf(op: Operation) -> bool:
    return bool(op.defn.traits & (traits.CONSTANT | traits.UNSET))


def _is_edited_leaf(old: Operation, new: Operation) -> bool:
    """A constant's name often tells its value, so an edited one must have kept its name."""
    return _is_leaf(new) and (old.name, old.label) == (new.name, new.label)


def _scope(op: Operation) -> list[Operation]:
    """The ops inside one, in order, but for those inside a nested function or module."""
    found, waiting = [], op.children[::-1]
    while waiting:
        found.append(inner := waiting.pop())
        if inner.regions and not inner.defn.traits & traits.ISOLATED:
            waiting += inner.children[::-1]
    return found


def _labels(ops: Sequence[Operation]) -> dict[Operation, int]:
    """Gives two ops the same number if they differ only in which values they use."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    labels: dict[Operation, int] = {}
    for op in reversed(ops):
        inside = tuple([labels[child] for child in op.children]) if op.regions else ()
        labels[op] = numbers[op.name, op.attrs, op.operand_types, op.result_types, inside]
    return labels


def _similar_arguments(old: Block, new: Block) -> Iterable[tuple[Value, Value]]:
    if len(old.args) == len(new.args):
        return zip(old.args, new.args, strict=True)
    keys: list[Key[Value]] = [
        lambda arg: (arg.type, frozenset((op.name, *op.positions_of(arg)) for op in arg.users)),
        lambda arg: arg.type,
    ]
    return _line_up(old.args, new.args, keys)


def _grouped(items: Iterable[T], key: Key[T]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _line_up(
    olds: Sequence[T],
    news: Sequence[T],
    keys: Sequence[Key[T]],
    displaced: dict[T, T] | None = None,
    rounds: int = _MOST_ROUNDS,
) -> Iterator[tuple[T, T]]:
    """Pairs items in order: anchors by the first key that gives any, and then the gaps between.

    The new items of a gap that has no anchor go into `displaced`, spread over its old items.
    """
    if not (olds and news):
        return
    tried = (_anchors(list(map(key, olds)), list(map(key, news))) for key in keys)
    anchors = next(filter(None, tried), None) if rounds else None
    if not anchors:
        if displaced is not None:
            displaced.update(
                (new, olds[at * len(olds) // len(news)]) for at, new in enumerate(news)
            )
        return
    old_start = new_start = 0
    for old_end, new_end in [*anchors, (len(olds), len(news))]:
        gap = olds[old_start:old_end], news[new_start:new_end]
        yield from _line_up(*gap, keys, displaced, rounds - 1)
        if old_end < len(olds):
            yield olds[old_end], news[new_end]
        old_start, new_start = old_end + 1, new_end + 1


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs the positions of each key that both sides have equally often, or else the equal ends.

    Patience diff takes only keys that occur once, of which a model with equal layers has few.
    """
    in_old, in_new = (_grouped(range(len(side)), side.__getitem__) for side in (old, new))
    pairs = [
        pair
        for key, positions in in_old.items()
        if len(positions) == len(in_new[key])
        for pair in zip(positions, in_new[key], strict=True)
    ]
    if pairs:
        return longest_increasing(sorted(pairs))
    head, tail = equal_ends(old, new)
    ends = [(len(old) - back, len(new) - back) for back in range(tail, 0, -1)]
    return [(at, at) for at in range(head)] + ends
