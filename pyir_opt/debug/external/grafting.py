"""Edits a module until it equals another version of it, and leaves alone what the two share.

An op of the new version is *kept* if `matching` pairs it with an old op of its kind and result
types: the old op then stands for it, edited or moved if need be. Any other op is built anew, with
the names and the origin of its partner if it has one. The old ops that were not kept are erased.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from pyir_opt.debug.alignment import longest_increasing
from pyir_opt.debug.external.matching import Matching
from pyir_opt.ir import Block, Module, Operation, Origin, Region, Resource, ResourceAttr, Value
from pyir_opt.ir.names import fresh_names, name_group, names_under, result_groups
from pyir_opt.rewrite import Rewriter


class VerbatimRewriter(Rewriter):
    def erase_unused(self) -> None:
        """What the tool left unused is part of its result."""


def graft(module: Module, version: Module, rw: Rewriter) -> None:
    """Makes the module equal to `version`."""
    # The tool answers for its own in-place choices, so the manager must not repair them.
    rw.settled = rw.is_bypassed = True
    rw.updates.clear()
    _share_resources(module, version)
    module.metadata = version.metadata
    _Graft(module, version, rw).run()


class _Graft:
    def __init__(self, module: Module, version: Module, rw: Rewriter) -> None:
        self.rw = rw
        self.olds, self.news = module.walk(), version.walk()
        self.matching = Matching(module, version)
        self.origins = _origins(self.olds, self.news, self.matching)
        self.taken = names_under(module)
        self.fresh = fresh_names(self.taken, module)

        # These lead from each part of the new version to what stands for it in the module.
        self.ops: dict[Operation, Operation] = {version: module}
        self.blocks: dict[Block, Block] = {}
        self.values: dict[Value, Value] = {}

    def run(self) -> None:
        # Parents come first, so an op is never moved into a block that is still inside it.
        for new in self.news:
            if new.regions:
                self._fill_regions(new)
        self._replace_lost_values()
        for new in self.news:
            self._update(new)
        remaining = set(self.ops.values())
        for old in self.olds:
            if old.block and old not in remaining:
                self.rw.erase(old)

    def _fill_regions(self, new: Operation) -> None:
        op = self.ops[new]
        is_kept = op is self.matching.ops.get(new)
        for region, wanted in zip(op.regions, new.regions, strict=True):
            blocks = [self._block_for(block, is_kept) for block in wanted.blocks]
            if blocks != region.blocks:
                self.rw.set_blocks(region, blocks)
            for block in wanted.blocks:
                self._set_arguments(block)
                self._set_ops(self.blocks[block], [self._op_for(one, op) for one in block.ops])

    def _block_for(self, new: Block, in_kept_op: bool) -> Block:
        old = self.matching.blocks.get(new)
        block = self.blocks[new] = old if old and in_kept_op else Block()
        block.name = old.name if old else ""
        return block

    def _set_arguments(self, new: Block) -> None:
        block = self.blocks[new]
        for arg in new.args:
            old = self.matching.arguments.get(arg)
            if old and old.argument_of is block and old.type is arg.type:
                value = old
            else:
                value = Value(arg.type, None, arg.index, block)
                value.name = old.name if old else self._unless_numbered(arg.name)
            value.location = arg.location or (old.location if old else None)
            self.values[arg] = value
        if (args := [self.values[arg] for arg in new.args]) != block.args:
            self.rw.set_arguments(block, args)

    def _unless_numbered(self, name: str) -> str:
        """A tool's `%3` or `%arg3` means nothing here, and may be the name of another value."""
        return "" if name.removeprefix("%").removeprefix("arg").isdigit() else name

    def _op_for(self, new: Operation, parent: Operation) -> Operation:
        old = self.matching.ops.get(new)
        if old and _can_be_kept(old, new):
            op = old
        else:
            regions = [Region() for _ in new.regions]
            origin = self.origins.get(new, parent.origin)
            op = Operation(new.defn, (), new.result_types, new.attrs, regions, origin=origin)
            self._name_results(op, new, old)
        self.ops[new] = op
        self.values.update(zip(new.results, op.results, strict=True))
        return op

    def _name_results(self, op: Operation, new: Operation, old: Operation | None) -> None:
        """They take their partner's names, or else the tool's, unless the input had those."""
        if old and len(old.results) == len(op.results):
            for result, earlier in zip(op.results, old.results, strict=True):
                result.name = earlier.name
        elif old and old.results:
            name_group(op.results, old.results[0].name.partition("#")[0])
        else:
            for group in result_groups(new):
                stem = self._unless_numbered(group[0].name.partition("#")[0])
                results = [op.results[result.index] for result in group]
                name_group(results, stem if stem and stem not in self.taken else self.fresh(stem))

    def _set_ops(self, block: Block, ops: Sequence[Operation]) -> None:
        """Puts the ops into the block in this order, and moves as few of them as it can."""
        present = [(at, op.order) for at, op in enumerate(ops) if op.block is block]
        staying = {at for at, _ in longest_increasing(present)}
        arriving: list[Operation] = []
        for at, op in enumerate(ops):
            if at in staying:
                self._place(arriving, block, op)
                arriving = []
            else:
                arriving.append(op)
        self._place(arriving, block, None)

    def _place(self, ops: Sequence[Operation], block: Block, before: Operation | None) -> None:
        for op in ops:
            self.rw.block, self.rw.following = block, before
            if op.block:
                self.rw.move(op)
            else:
                self.rw.insert(op)

    def _replace_lost_values(self) -> None:
        """Gives the Rewriter's record a stand-in for each value that is gone, if one shows."""
        remaining = set(self.values.values())
        for earlier, later in self._corresponding_values():
            if earlier not in remaining and earlier.users:
                self.rw.replace_uses(earlier, self.values[later])

    def _corresponding_values(self) -> Iterator[tuple[Value, Value]]:
        yield from ((old, new) for new, old in self.matching.arguments.items())
        for new, old in self.matching.ops.items():
            if len(old.results) == len(new.results):
                yield from zip(old.results, new.results, strict=True)
        for new, old in self.matching.ops.items():
            if old.operand_types == new.operand_types:
                yield from zip(old.operands, new.operands, strict=True)

    def _update(self, new: Operation) -> None:
        op, rw = self.ops[new], self.rw
        if (operands := [self.values[value] for value in new.operands]) != op.operands:
            rw.set_operands(op, operands)
        if (successors := tuple([self.blocks[one] for one in new.successors])) != op.successors:
            op.successors = successors
            rw.touch(op)
        if op.attrs is not new.attrs:
            rw.set_attrs(op, new.attrs)
        if (location := new.origin.written) and location is not op.location:
            rw.set_location(op, location)


def _can_be_kept(old: Operation, new: Operation) -> bool:
    is_same_kind = old.name == new.name and len(old.regions) == len(new.regions)
    return is_same_kind and old.result_types == new.result_types


def _origins(
    olds: Sequence[Operation], news: Sequence[Operation], matching: Matching
) -> dict[Operation, Origin]:
    """Finds the place in the input to which a message about each new op should point.

    An op for which there is no clue is left out.
    """
    has_locations = any(op.origin.written for op in news)
    located = {op.location: op.origin for op in reversed(olds)} if has_locations else {}
    origins: dict[Operation, Origin] = {}

    def clues(op: Operation) -> Iterator[Origin | None]:
        if op.origin.written:
            yield located.get(op.origin.written)
        if old := matching.ops.get(op):
            yield old.origin
        yield from map(origins.get, op.children)
        if old := matching.displaced.get(op):
            yield old.origin
        yield from (origins.get(user) for result in op.results for user in result.users)

    for op in reversed(news):
        if origin := next(filter(None, clues(op)), None):
            origins[op] = origin
    return origins


def _share_resources(module: Module, version: Module) -> None:
    """Has the new version use the module's own blobs, where it repeats them.

    Each reading of a blob is an object of its own, which would make its constant seem changed.
    """
    ours = {
        attr.resource.key: attr.resource
        for op in reversed(module.walk())  # The first of a key is the one printed under it.
        for attr in op.attrs.by_name.values()
        if isinstance(attr, ResourceAttr)
    }

    @cache
    def shared(blob: Resource) -> Resource:
        old = ours.get(blob.key, blob)
        was, now = old.literal() or "", blob.literal() or ""
        return old if was == now or was.lower() == now.lower() else blob

    for op in version.walk() if ours else ():
        for name, attr in op.attrs.by_name.items():
            if isinstance(attr, ResourceAttr):
                same = ResourceAttr(attr.type, shared(attr.resource), attr.occurrence)
                op.attrs = op.attrs.updated((name, same))
