"""Common subexpression elimination.

Two ops are equal, and so give the same values, if all of these agree:

- the name, the attributes and the result types. An in-place variant counts as its plain op;
- the operands, in any order if the op is commutative. Of a destination that the op overwrites in
  full without reading it, only the extents count;
- the regions, but for the names of the values and blocks that they define.

A fill that only gives an accumulator its first elements is a part of that accumulator. It is
compared when that is, and never merges by itself: two accumulators cannot start in one buffer.

An op is replaced by an equal one that dominates it, provided that neither has an effect other than
failing and reading memory, and that nothing between them may overwrite what they read. One walk
down the dominator tree finds all such pairs. It keeps a table of the ops that dominate the current
one, and a merge gives later ops the same operands before the walk reaches them. The walk also
erases dead ops.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from pyir_opt.buffers.accesses import accumulators, destination_of, is_fill, reads_elements
from pyir_opt.buffers.legality import can_replace, is_dead, places_read
from pyir_opt.ir import Block, Memo, Operation, Region, Value, traits, written_operands
from pyir_opt.ir.dominance import walk_dominator_tree
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.ir.purity import is_repeatable
from pyir_opt.rewrite import Rewriter

if TYPE_CHECKING:
    from pyir_opt.analysis.timeline import Timeline

_OWN_SCOPE = traits.ISOLATED | traits.UNKNOWN | traits.ONE_KERNEL
"""The ops inside these gain no operand from outside: a kernel would have to read it from memory."""

Table = dict[Hashable, Operation]
"""The ops that dominate the current one. The newest are last, so leaving a scope pops them."""


class Merger:
    """Remembers what it learns about ops, so nothing else may edit them while it is in use."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.regions_key: Memo[Operation, Hashable] = Memo(lambda op: _regions_key(op, {}))
        self.has_effects: Memo[Operation, bool] = Memo(
            lambda op: not all(map(is_repeatable, op.walk())) or rw.aliases.updates_argument(op)
        )
        self.is_start: Memo[Operation, bool] = Memo(_starts_accumulator)
        self.equal_starts: dict[Value, Value] = {}
        """Maps an accumulator's fill to an equal one above, so that their users compare equal."""
        self.timelines: Memo[Operation, Timeline] = Memo(self._make_timeline)
        self.rereads: dict[Operation, list[Operation]] = {}
        """For a read in the table, the equal ones that had to stay because memory had changed."""
        self.holds_effects: set[Operation | None] = set()
        """Ops around one that is not dead, so that a deep nest is not searched at each level."""

    def merge_inside(self, op: Operation) -> None:
        self._merge_in_regions(op, op, {})

    def _merge_in_regions(self, op: Operation, scope: Operation, table: Table) -> None:
        if op.defn.traits & _OWN_SCOPE:
            scope, table = op, {}
        sizes: list[int] = []
        for region in op.regions:
            for block, entering in walk_dominator_tree(region):
                if entering:
                    sizes.append(len(table))
                    self._merge_in_block(block, scope, table)
                else:
                    for _ in range(len(table) - sizes.pop()):
                        table.popitem()

    def _merge_in_block(self, block: Block, scope: Operation, table: Table) -> None:
        rw = self.rw
        for op in block.ops:
            if op.regions and not op.defn.traits & traits.FIXED_BODY:
                self._merge_in_regions(op, scope, table)
            if op.block is None or op.defn.traits & traits.TERMINATOR:
                continue
            if op not in self.holds_effects and is_dead(rw.aliases, op):
                rw.erase(op)
                rw.commit("erase-dead-op", op, f"erased an unused {op.name}")
                continue
            if op.regions and not op.results:
                self.holds_effects.add(block.parent)
            if (first := self._first_equal(op, table)) is op:
                continue
            if (first := self._stand_in(first, op, scope)) is op:
                continue
            if self.is_start[op] or self.is_start[first]:
                self.equal_starts[op.result] = first.result
            else:
                rw.absorb(first, op)
                self._keep_in_place(first, op)
                rw.replace(op, first)
                named = f", {first.label}" if first.results else ""
                rw.commit("merge-equal-ops", op, f"merged with an equal {op.name} above{named}")

    def _keep_in_place(self, first: Operation, op: Operation) -> None:
        """relu(x), relu_(x) -> relu_(x). Repair undoes this if something in between reads `x`."""
        if not op.defn.traits & traits.IN_PLACE or first.defn.traits & traits.IN_PLACE:
            return
        over, variants = destination_of(op.result), VARIANTS.of(first)
        if not (over and variants and first.block is op.block):
            return
        variant = variants(first, first.operands.index(over))
        if variant and self.rw.aliases.is_temporary(over):
            defn, attrs = variant
            self.rw.set_attrs(first, attrs, defn)

    def _first_equal(self, op: Operation, table: Table) -> Operation:
        """Returns the op in the table that equals this one. If none does, this one is entered."""
        aliases = self.rw.aliases
        operands: list[Hashable] = list(op.operands)
        if op.defn.effects.written:
            for position in written_operands(op) if self.equal_starts else ():
                destination = op.operands[position]
                operands[position] = self.equal_starts.get(destination, destination)
            for position in aliases.free_destinations(op):
                operands[position] = ("extents", aliases.extents(op.operands[position]))
        loop = op.block if op.defn.traits & traits.READS_LOOP else None
        first = _enter(table, key := (_signature(op, operands), loop), op)
        # Few ops agree in all else, so regions are compared only for those that do.
        if first is not op and self.regions_key[op] != self.regions_key[first]:
            return _enter(table, (key, self.regions_key[op]), op)
        return first

    def _stand_in(self, first: Operation, op: Operation, scope: Operation) -> Operation:
        """Returns the equal op that may replace this one, which is itself if no other may."""
        if self.has_effects[op] or self.has_effects[first]:
            return op
        aliases = self.rw.aliases
        if read := [place for inner in op.walk() for place in places_read(aliases, inner)]:
            # A write after the nearest equal read also comes after all the others.
            timeline, reads = self.timelines[scope], self.rereads.setdefault(first, [])
            while reads and not timeline.dominates(reads[-1], op):
                reads.pop()
            first = reads[-1] if reads else first
            if timeline.is_written_between(first, op, read):
                reads.append(op)
                return op
        pairs = zip(op.results, first.results, strict=True)
        return first if all(can_replace(aliases, old, new) for old, new in pairs) else op

    def _make_timeline(self, scope: Operation) -> Timeline:
        from pyir_opt.analysis.timeline import Timeline  # A program on tensors never needs it.

        return Timeline(self.rw.aliases, scope)


def _enter(table: Table, key: Hashable, op: Operation) -> Operation:
    """Returns the first op with this key.

    That op may have been erased since. Its entry may belong to an outer scope and must then outlive
    this one, so it is not overwritten. The new op is entered with the erased op as its key.
    """
    while (first := table.setdefault(key, op)).block is None:
        key = first
    return first


def _signature(op: Operation, operands: list[Hashable]) -> Hashable:
    """All that equal ops share, but for their regions."""
    plain, attrs = op.defn.plain, op.attrs
    if plain is not op.defn:
        attrs = attrs.without(*(op.defn.keys.keys() - plain.keys.keys()))
    unordered = plain.traits & traits.COMMUTATIVE
    return plain, attrs, frozenset(operands) if unordered else tuple(operands), op.result_types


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
    """Whether it is a fill that only accumulators read, directly or through views."""
    views, found = list(op.results) if is_fill(op) else [], False
    for view in views:
        for user in view.users:
            if user.defn.traits & traits.VIEW:
                views += [result for result in user.results if result not in views]
            elif any(user.operands[position] is view for position in accumulators(user)):
                found = True
            elif reads_elements(user, view):
                return False
    return found
