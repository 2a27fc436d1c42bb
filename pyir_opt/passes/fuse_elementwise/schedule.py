"""Which fusions are tried in a block, and in what order.

Each sweep goes from the last op to the first. A consumer has then already taken in all that it can,
so a diamond closes before its top is looked at, and it is the small body that moves into the large.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import nsmallest

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.dialects import linalg
from pyir_opt.ir import Block, Operation, Value
from pyir_opt.passes.fuse_elementwise.merge import copy_of, merge
from pyir_opt.passes.fuse_elementwise.nest import Access, Nest, Nests
from pyir_opt.passes.fuse_elementwise.ordering import PinnedBuffers, find_moves, position
from pyir_opt.passes.fuse_elementwise.plan import Plan, plan_producer, plan_sibling
from pyir_opt.passes.fuse_elementwise.profit import (
    MOST_COPIES,
    is_worth_copying,
    profit_fault,
    repeats_work,
)
from pyir_opt.passes.fuse_elementwise.readers import Readers
from pyir_opt.passes.fuse_elementwise.reshapes import before_reshapes
from pyir_opt.passes.fuse_elementwise.tidy import tidy
from pyir_opt.rewrite import Miss, Rewriter

_MOST_HOSTS = 4
"""How many of its readers or siblings, the nearest first, an op tries to join."""


class Schedule:
    def __init__(self, block: Block, rw: Rewriter, destinations: Destinations) -> None:
        self.block = block
        self.rw = rw
        self.destinations = destinations
        self.pinned = PinnedBuffers(block, destinations)
        self.nests = Nests()
        self.rewrites = 0
        self.misses: dict[Operation, Miss] = {}
        self.later_readers: dict[Operation | Value, list[Operation]] = {}
        """For siblings: the nests below the current one that read each source, the nearest last."""

    def run(self) -> None:
        """The sweeps go from the surest gain to the least, as a fusion may rule out another."""
        settled = -1
        while settled < self.rewrites:
            settled = self.rewrites
            self.nests.forget_bodies()
            self.misses.clear()
            self.later_readers.clear()
            self._sweep(self._into_only_reader)
            self._sweep(self._by_repeating)
            self._sweep(self._as_extra_result)
            self._sweep(self._with_sibling)
        for op in sorted(self.misses, key=position):
            self.rw.remark(op, f"not fused: {self.misses[op].reason}")

    def _sweep(self, visit: Callable[[Nest], None]) -> None:
        for op in reversed(self.block.ops):
            if op.block and (nest := self.nests.of(op)):
                visit(nest)

    def _into_only_reader(self, nest: Nest) -> None:
        """The tensor goes, and no work is added."""
        op, readers = nest.op, Readers(nest.op)
        while tidy(self.rw, nest, readers, self.destinations):
            self.rewrites += 1
            self.nests.changed(op, None)
            if not (op.block and (tidied := self.nests.of(op))):
                return
            nest, readers = tidied, Readers(op)
        if len(ops := readers.ops) == 1:
            plan = self._plan(nest, ops[0], readers)
            if isinstance(plan, Plan) and not plan.kept and not repeats_work(plan):
                self._attempt(plan, "fuse-producer", "fused into its consumer")

    def _by_repeating(self, nest: Nest) -> None:
        """The tensor goes, and cheap work is done more often."""
        readers = Readers(nest.op)
        if self._copies_fit(nest, readers):
            while self._count_reads(readers) > 1 and self._copy_into_first(nest, readers):
                readers = Readers(nest.op)
        if len(ops := readers.ops) == 1:
            plan = self._plan(nest, ops[0], readers)
            if isinstance(plan, Plan) and not plan.kept:
                self._attempt(plan, "fuse-producer", "fused into its consumer")

    def _count_reads(self, readers: Readers) -> int:
        hosts = filter(None, map(self.nests.of, readers.ops))
        return sum(read.value in readers.aliases for host in hosts for read in host.reads)

    def _copies_fit(self, nest: Nest, readers: Readers) -> bool:
        """Copies pay only if every reader takes one."""
        ops = readers.ops
        if len(ops) > MOST_COPIES or not is_worth_copying(nest):
            return False
        if not 1 < self._count_reads(readers) <= MOST_COPIES:
            return False
        plans = (self._plan(nest, op, readers, copy=True) for op in ops)
        return all(isinstance(plan, Plan) and not profit_fault(plan) for plan in plans)

    def _copy_into_first(self, nest: Nest, readers: Readers) -> bool:
        plan = self._plan(nest, min(readers.ops, key=position), readers, copy=True)
        remark = "computed again in one of its consumers"
        return isinstance(plan, Plan) and not self._attempt(
            plan, "copy-producer", remark, copy=True
        )

    def _as_extra_result(self, nest: Nest) -> None:
        """The tensor stays, but one reader no longer loads it. The fused op then tries the next."""
        guest: Nest | None = nest
        while guest:
            guest = self._join_a_reader(guest)

    def _join_a_reader(self, nest: Nest) -> Nest | None:
        readers = Readers(nest.op)
        for op in nsmallest(_MOST_HOSTS, readers.ops, key=self._distance):
            plan = self._plan(nest, op, readers)
            if isinstance(plan, Plan):
                remark = "fused into a consumer, which now gives its result too"
                plan = self._attempt(plan, "fuse-shared-producer", remark)
                if plan is None:
                    return self.nests.of(op)
            if plan:
                self.misses.setdefault(nest.op, plan)
        return None

    def _distance(self, reader: Operation) -> tuple[bool, int]:
        """Those that could be a host come first."""
        return reader.block is not self.block or not self.nests.of(reader), reader.order

    def _with_sibling(self, nest: Nest) -> None:
        """Both tensors stay, but what the two ops share is loaded once."""
        for plan in self._sibling_plans(nest):
            if not self._attempt(plan, "fuse-siblings", "merged with an op over the same data"):
                nest = plan.host
                break
        for source in dict.fromkeys(map(_source, nest.inputs)):
            later = self.later_readers.setdefault(source, [])
            if nest.op not in later[-_MOST_HOSTS:]:
                later.append(nest.op)

    def _sibling_plans(self, nest: Nest) -> Iterator[Plan]:
        for mine in nest.inputs:
            source = _source(mine)
            for op in self.later_readers.get(source, [])[: -_MOST_HOSTS - 1 : -1]:
                if not (mine.shape and op.block and op.order > nest.op.order):
                    continue
                host = self.nests.of(op)
                assert host
                shared = [theirs for theirs in host.inputs if _source(theirs) is source]
                for theirs in shared[:1]:
                    if isinstance(plan := plan_sibling(nest, mine, host, theirs), Plan):
                        yield plan

    def _plan(
        self, guest: Nest, reader: Operation, readers: Readers, *, copy: bool = False
    ) -> Plan | Miss | None:
        if reader.block is self.block and (host := self.nests.of(reader)):
            return plan_producer(guest, host, readers, copy=copy)
        return self._why_no_host(reader, readers) if self.rw.listeners else None

    def _why_no_host(self, reader: Operation, readers: Readers) -> Miss | None:
        view, outer = linalg.structured(reader), reader.ancestor_in(self.block)
        if view is None:
            in_body = outer is not reader and outer is not None and linalg.structured(outer)
            return Miss(f"{reader.name} reads it in its consumer's body") if in_body else None
        if not any(value in readers.aliases for value in view.inputs):
            return None
        if outer is not reader:
            return Miss("its consumer is in another block, which may run more or less often")
        if view.is_contraction or view.is_convolution:
            return Miss("nothing fuses into a contraction or a convolution")
        return Miss("its consumer never runs, or has an operand with an encoding")

    def _attempt(self, plan: Plan, name: str, remark: str, *, copy: bool = False) -> Miss | None:
        """Make the fusion, or say why not."""
        guest, host = plan.guest.op, plan.host.op
        moves = profit_fault(plan) or find_moves(plan)
        if isinstance(moves, Miss):
            return moves
        if miss := self.pinned.fault(plan, moves):
            return miss
        if copy:
            plan = plan._replace(guest=copy_of(plan.guest))
        self.nests.changed(host, merge(self.rw, plan, moves))
        self.rewrites += 1
        self.rw.commit(name, guest, remark)
        return None


def _source(access: Access) -> Operation | Value:
    """The results of one op count as one source."""
    value = before_reshapes(access.value)
    return value.op or value
