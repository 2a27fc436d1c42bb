"""Common subexpression elimination: an op is replaced by an equal one that dominates it."""

from __future__ import annotations

from collections.abc import Hashable

from pyir_opt.analysis.destinations import Destinations, accumulators, is_fill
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
)
from pyir_opt.ir.dominance import walk_dominator_tree
from pyir_opt.rewrite import Rewriter, define_pass

Seen = dict[Hashable, Operation]
"""The ops that dominate the current one. The newest are last, so leaving a scope pops them."""


@define_pass()
def cse(root: Operation, rw: Rewriter) -> None:
    """Merge ops that compute the same values."""
    _Merger(rw).merge_inside(root, {})


class _Merger:
    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.destinations = Destinations()
        self.regions_key: Memo[Operation, Hashable] = Memo(lambda op: _regions_key(op, {}))
        self.mergeable = Memo(_is_mergeable)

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
            if op.regions:
                self.merge_inside(op, seen)
            if op.block is None or op.defn.traits & traits.TERMINATOR:
                continue
            first = self._first_equal(op, seen)
            if first is not op and self.mergeable[op] and self.mergeable[first]:
                first.origin = first.origin.fused_with([op.origin])
                self.rw.replace(op, first)
                self.rw.commit("merge-equal-ops", op, f"merged with an equal {op.name} above")
        return len(seen) - before

    def _first_equal(self, op: Operation, seen: Seen) -> Operation:
        key = self._key(op)
        first = _enter(seen, key, op)
        if first is op or not op.regions:
            return first
        # Few ops agree in all else, so regions are hashed only for those that do.
        regions = self.regions_key[op]
        return first if regions == self.regions_key[first] else _enter(seen, (key, regions), op)

    def _key(self, op: Operation) -> Hashable:
        operands: list[Hashable] = list(op.operands)
        if op.regions:
            for index in self.destinations.free_operands(op):
                operands[index] = self.destinations.extents(op.operands[index])
        loop = op.block if op.defn.traits & traits.READS_LOOP else None
        return _signature(op, operands), loop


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


def _plain_attrs(twin: Operation) -> DictAttr:
    return twin.attrs.without(*(twin.defn.keys.keys() - twin.defn.plain.keys.keys()))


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


def _is_mergeable(op: Operation) -> bool:
    if effect_of(op) == ANY_EFFECT:
        return False
    return not (is_fill(op) and any(map(_starts_accumulator, op.results)))


def _starts_accumulator(value: Value) -> bool:
    """Whether an op reads the value and overwrites it. Sharing it would only add a copy."""
    views = [value]
    for view in views:
        for user in view.users:
            if user.defn.traits & traits.VIEW:
                views += [result for result in user.results if result not in views]
            elif any(user.operands[position] is view for position in accumulators(user)):
                return True
    return False
