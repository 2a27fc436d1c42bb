"""Common subexpression elimination: an op is replaced by an equal one that dominates it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from pyir_opt.buffers.accesses import accumulators, is_fill, reads_elements
from pyir_opt.buffers.legality import can_replace, reads_the_same
from pyir_opt.ir import (
    ANY_EFFECT,
    Block,
    DictAttr,
    Memo,
    Operation,
    Region,
    Value,
    effect_of,
    traits,
    written_operands,
)
from pyir_opt.ir.dominance import walk_dominator_tree
from pyir_opt.rewrite import Rewriter

if TYPE_CHECKING:
    from pyir_opt.analysis.shapes import Shapes

Seen = dict[Hashable, Operation]
"""The ops that dominate the current one. The newest are last, so leaving a scope pops them."""

_SIZES_TRIED = 4
"""Of ops that differ only in unknown extents. Past that many, sizes must be plainly equal."""


class Merger:
    """Remembers what it learns about ops, so nothing else may edit them while it is in use."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.shapes = Memo(_shapes_in)
        self.aliases = rw.aliases
        self.regions_key: Memo[Operation, Hashable] = Memo(lambda op: _regions_key(op, {}))
        self.has_effects: Memo[Operation, bool] = Memo(
            lambda op: effect_of(op) == ANY_EFFECT or rw.aliases.updates_argument(op)
        )
        self.starts_accumulator: Memo[Operation, bool] = Memo(_starts_accumulator)
        self.kept_apart: dict[Value, Value] = {}
        """Starts of accumulators, each with an equal one above. The accumulators may yet merge."""

    def merge_inside(self, op: Operation, seen: Seen) -> None:
        if op.defn.traits & (traits.ISOLATED | traits.UNKNOWN):
            seen = {}
        for region in op.regions:
            if len(region.blocks) == 1:
                _forget(seen, self._merge_in_block(region.blocks[0], seen))
                continue
            added: list[int] = []
            for block, entering in walk_dominator_tree(region):
                if entering:
                    added.append(self._merge_in_block(block, seen))
                else:
                    _forget(seen, added.pop())

    def _merge_in_block(self, block: Block, seen: Seen) -> int:
        """Returns how many entries it added."""
        before = len(seen)
        for op in block.ops:
            if op.regions and not op.defn.traits & traits.FIXED_BODY:
                self.merge_inside(op, seen)
            if op.block is None or op.defn.traits & traits.TERMINATOR:
                continue
            first = self._first_equal(op, seen)
            if first is op or self.has_effects[op] or self.has_effects[first]:
                continue
            if self._is_cheaper_than_reading(first, op) or not self._is_legal(first, op):
                continue
            if self._would_cost_a_copy(first, op):
                self.kept_apart[op.result] = first.result
            else:
                first.origin = first.origin.fused_with([op.origin])
                self.rw.replace(op, first)
                self.rw.commit("merge-equal-ops", op, f"merged with an equal {op.name} above")
        return len(seen) - before

    def _is_legal(self, first: Operation, op: Operation) -> bool:
        aliases = self.aliases
        pairs = zip(op.results, first.results, strict=True)
        is_replaceable = all(can_replace(aliases, *pair) for pair in pairs)
        return is_replaceable and bool(reads_the_same(aliases, first, op))

    def _is_cheaper_than_reading(self, first: Operation, op: Operation) -> bool:
        """A kernel keeps its own copy of a fill or a broadcast, which it never has to store."""
        kernel = op.parent
        if first.block is op.block or not (kernel and kernel.defn.traits & traits.ONE_KERNEL):
            return False
        from pyir_opt.analysis.axes import AxesFinder, stretches  # few programs have such kernels

        return stretches(op, AxesFinder(self.shapes[op.function]))

    def _would_cost_a_copy(self, first: Operation, op: Operation) -> bool:
        """An accumulator must copy a start that it shares.

        That is as dear as a fill, and as dear as inserting the same part into another tensor.
        """
        inserts_elsewhere = (
            not op.regions and op.defn.effects.written and op.operands != first.operands
        )
        cheap = is_fill(op) or (inserts_elsewhere and not op.defn.traits & traits.IN_PLACE)
        return bool(cheap) and (self.starts_accumulator[op] or self.starts_accumulator[first])

    def _first_equal(self, op: Operation, seen: Seen) -> Operation:
        free = self.aliases.free_destinations(op)
        key = self._key(op, free)
        first = _enter(seen, key, op)
        if first is op:
            return op
        # Few ops agree in all else, so regions and extents are compared only for those that do.
        if op.regions and (regions := self.regions_key[op]) != self.regions_key[first]:
            first = _enter(seen, key := (key, regions), op)
        for attempt in range(_SIZES_TRIED):
            first = _enter(seen, (key, attempt), op) if attempt else first
            if first is op or all(self._same_extents(first, op, position) for position in free):
                return first
        extents = [self.aliases.extents(op.operands[position]) for position in free]
        return _enter(seen, (key, None, *extents), op)

    def _same_extents(self, first: Operation, op: Operation, position: int) -> bool:
        a, b, plainly = first.operands[position], op.operands[position], self.aliases.extents
        return plainly(a) == plainly(b) or self.shapes[op.function].same_extents(a, b, op)

    def _key(self, op: Operation, free: list[int]) -> Hashable:
        operands: list[Hashable] = list(op.operands)
        if self.kept_apart:
            for position in written_operands(op):
                operands[position] = self.kept_apart.get(op.operands[position], operands[position])
        for position in free:
            operands[position] = op.operands[position].type
        loop = op.block if op.defn.traits & traits.READS_LOOP else None
        return _signature(op, operands), loop


def _shapes_in(function: Operation) -> Shapes:
    from pyir_opt.analysis.shapes import Shapes  # a program with static shapes never needs it

    return Shapes(function)


def _enter(seen: Seen, key: Hashable, op: Operation) -> Operation:
    """The first op with this key. An erased one is passed over: its entry is an outer scope's."""
    while (first := seen.setdefault(key, op)).block is None:
        key = first
    return first


def _forget(seen: Seen, count: int) -> None:
    for _ in range(count):
        seen.popitem()


def _signature(op: Operation, operands: list[Hashable]) -> Hashable:
    defn = op.defn.plain
    unordered = defn.traits & traits.COMMUTATIVE
    attrs = op.attrs if defn is op.defn else _plain_attrs(op)
    return defn, attrs, frozenset(operands) if unordered else tuple(operands), op.result_types


def _plain_attrs(variant: Operation) -> DictAttr:
    return variant.attrs.without(*(variant.defn.keys.keys() - variant.defn.plain.keys.keys()))


def _regions_key(op: Operation, numbers: dict[Value | Block, int]) -> Hashable:
    """Equal for regions that differ only in which values and blocks they define."""
    return tuple([_region_key(region, numbers) for region in op.regions])


def _region_key(region: Region, numbers: dict[Value | Block, int]) -> Hashable:
    for block in region.blocks:
        results = [value for op in block.ops for value in op.results]
        numbers[block] = len(numbers)
        for value in block.args + results:
            numbers[value] = len(numbers)

    def op_key(op: Operation) -> Hashable:
        signature = _signature(op, [numbers.get(value, value) for value in op.operands])
        return signature, tuple([numbers[one] for one in op.successors]), _regions_key(op, numbers)

    return tuple([(block.arg_types, *map(op_key, block.ops)) for block in region.blocks])


def _starts_accumulator(op: Operation) -> bool:
    """Whether another op reads its result and overwrites it, and no third shares a fill already."""
    views, found = list(op.results), False
    for view in views:
        for user in view.users:
            if user.defn.traits & traits.VIEW:
                views += [result for result in user.results if result not in views]
            elif any(user.operands[position] is view for position in accumulators(user)):
                found = True
            elif is_fill(op) and reads_elements(user, view):
                return False
    return found
