"""Which fusions are tried in a block, and in what order.

One fusion may rule out another, so they are tried from the surest gain to the least:

1. A producer joins its only reader, where that repeats no work.
2. A producer is computed again in each reader, or else joins its nearest and stays a result.
3. Siblings that read the same data merge.

Each sweep goes from the last op to the first. A consumer has then already taken in all that it can,
so a diamond closes before its top is looked at, and it is the small body that moves into the large.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import Block, Operation, Value, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms.elementwise import tensor_ops
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.mapping import generalize_mapped_ops, is_mapped
from pyir_opt.transforms.elementwise.nest import Access, Nest, Readers, before_reshapes
from pyir_opt.transforms.elementwise.plan import (
    Plan,
    plan_producer,
    plan_same_data,
    plan_same_loops,
)
from pyir_opt.transforms.elementwise.profit import Policy, repeats_work
from pyir_opt.transforms.elementwise.simplify import drop_unread_results, simplify
from pyir_opt.transforms.sinking import position

_MOST_HOSTS = 4
"""How many of its readers or siblings, the nearest first, an op tries to join."""


def fuse_linalg_ops(root: Operation, rw: Rewriter, policy: Policy) -> None:
    for block, shapes in _blocks_with_loops(root, Shapes(root)):
        fuser = Fuser(block, rw, policy, shapes)
        generalize_mapped_ops(block, rw, shapes, fuser.nests.of)
        fuse_block(fuser)


def _blocks_with_loops(op: Operation, shapes: Shapes) -> Iterator[tuple[Block, Shapes]]:
    """Yields users' blocks first, and none in which a use may come before its definition."""
    if op.defn.traits & traits.ISOLATED:
        shapes = Shapes(op)
    for region in op.regions:
        for block in reversed(reverse_postorder(region)) if region.blocks else ():
            holders = [inner for inner in block.ops if inner.regions]
            others = [inner for inner in holders if not INDEXING.of(inner)]
            for inner in others:
                yield from _blocks_with_loops(inner, shapes)
            has_loops = len(others) < len(holders) or any(map(is_mapped, block.ops))
            if has_loops and not op.defn.traits & (traits.GRAPH | traits.UNKNOWN):
                yield block, shapes


def fuse_block(fuser: Fuser) -> None:
    for nest, readers in _producers(fuser, fuser.block.ops):
        _into_only_reader(fuser, nest, readers, may_repeat=False)
    simplified: dict[Operation, Nest | None] = {}
    while unsettled := _simplify_changed(fuser, simplified):
        for nest, readers in _producers(fuser, unsettled):
            if not any(map(nest.visits_once, nest.outputs)):
                continue  # No reader can take in a reduction, so it is not worth a plan.
            if not (
                _into_each_reader(fuser, nest, readers)
                or tensor_ops.fuse_into_extract(fuser, nest, readers)
            ):
                _into_nearest_readers(fuser, nest, readers)
        if fuser.policy.siblings:
            _merge_siblings(fuser)
    for nest in filter(None, map(fuser.nests.of, fuser.block.ops if fuser.rw.listeners else ())):
        for consumer, miss in islice(_why_unfused(fuser, nest), 1):
            fuser.rw.remark(nest.op, f"not fused: {miss.reason} (consumer: {consumer.label})")


def _simplify_changed(fuser: Fuser, simplified: dict[Operation, Nest | None]) -> list[Operation]:
    """Simplifies each nest that is new or has changed, and returns the ops up to the last of them.

    The ops after that one have the same readers as before, and so need no second look.
    """
    last = None
    for op in reversed(fuser.block.ops):
        if not (op.regions and op.block):
            continue
        if op not in simplified and (nest := fuser.nests.of(op)) and _divides(nest):
            fuser.unfolded.add(op)  # A division by 8 is a cheap product, once it has been folded.
        if op in fuser.unfolded or fuser.nests.of(op) is not simplified.get(op):
            simplify(fuser, op)
            simplified[op] = fuser.nests.of(op)
            last = last or op
    ops = fuser.block.ops if last else []
    return ops[: ops.index(last) + 1] if last and last.block else ops


def _divides(nest: Nest) -> bool:
    return nest.body.costly == arith.divf.name and nest.op.defn is linalg.generic


def _producers(fuser: Fuser, ops: list[Operation]) -> Iterator[tuple[Nest, Readers]]:
    """Yields the nests from last to first. It clears away unread results and tensor ops first."""
    for op in reversed(ops):
        if op.block and op.defn is tensor.reshape:
            tensor_ops.regroup_reshape(fuser, op)
        elif op.block and op.defn in (tensor.concat, tensor.insert_slice):
            op = tensor_ops.concat_as_generic(fuser, op) or op
        if not (op.regions and (nest := fuser.nests.of(op))):
            continue
        readers = Readers(op)
        if all(readers.of_result) or not drop_unread_results(fuser, nest, readers):
            yield nest, readers
        elif op.block:
            yield fuser.nests[op], Readers(op)


# Producers.


def _into_only_reader(
    fuser: Fuser, nest: Nest, readers: Readers, *, may_repeat: bool = True
) -> bool:
    """g(f(x)) -> (g . f)(x). The tensor between them goes."""
    if len(readers.ops) != 1 or not (host := fuser.host(readers.ops[0])):
        return False
    plan = plan_producer(nest, host, readers)
    if isinstance(plan, Miss) or plan.kept or (not may_repeat and repeats_work(plan)):
        return False
    return _fuse_producer(fuser, plan)


def _fuse_producer(fuser: Fuser, plan: Plan | Miss) -> bool:
    if isinstance(plan, Plan) and plan.kept:
        remark = "fused into its consumer {host}, which now gives its result too"
        return fuser.fuse(plan, "fuse-shared-producer", remark)
    return fuser.fuse(plan, "fuse-producer", "fused into its consumer {host}")


def _into_each_reader(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """g(f(x)), h(f(x)[s]) -> (g . f)(x), (h . f)(x[s]). This pays only if every reader takes it."""

    def plan_copy(guest: Nest, reader: Operation, readers: Readers) -> Plan | Miss:
        host = fuser.host(reader)
        return plan_producer(guest, host, readers, copy=True) if host else Miss("it has no loops")

    def all_take_copy(guest: Nest, ops: list[Operation], readers: Readers) -> bool:
        return not any(isinstance(fuser.assess(plan_copy(guest, op, readers)), Miss) for op in ops)

    slices = [op for op in readers.ops if op.defn is tensor.extract_slice]
    if not (slices or fuser.policy.is_worth_copying(nest)):
        return False
    whole = [op for op in readers.ops if op.defn is not tensor.extract_slice]
    hosts = list(filter(None, map(fuser.host, whole)))
    reads = sum(read.value in readers.views for host in hosts for read in host.reads)
    if len(hosts) < len(whole) or (reads < 2 and not slices):
        return False
    parts = [part for op in slices if (part := tensor_ops.plan_slice(fuser, nest, op))]
    shares = [part.share for part in parts]
    if len(parts) < len(slices) or not fuser.policy.allows_copies(nest, reads, shares):
        return False
    for sliced in parts:
        theirs = Readers(sliced.slice)
        if len(theirs.ops) != 1 or not all_take_copy(sliced.part, theirs.ops, theirs):
            return False
    if not all_take_copy(nest, whole, readers):
        return False

    for sliced in parts:
        if new := fuser.nests.of(tensor_ops.compute_slice(fuser.rw, sliced)):
            _into_only_reader(fuser, new, Readers(new.op))
    # The last reader takes the op itself, once it has only one way of reading it left.
    remark = "computed again in its consumer {host}"
    while nest.op.block and (readers := Readers(nest.op)).ops:
        if _into_only_reader(fuser, nest, readers):
            break
        ops = sorted(readers.ops, key=position)
        for op in ops[:-1] or ops:
            if not fuser.fuse(plan_copy(nest, op, readers), "copy-producer", remark, copy=True):
                return True
    return True


def _into_nearest_readers(fuser: Fuser, nest: Nest, readers: Readers) -> None:
    """y = f(x); z = g(y) -> y, z = (f, g . f)(x). The fused op then tries the next reader."""
    while True:
        for host in _nearest_hosts(fuser, readers):
            if _fuse_producer(fuser, plan_producer(nest, host, readers)):
                break
        else:
            return
        nest, readers = fuser.nests[host.op], Readers(host.op)


def _nearest_hosts(fuser: Fuser, readers: Readers) -> list[Nest]:
    hosts = filter(None, map(fuser.host, sorted(readers.ops, key=position)))
    return list(islice(hosts, _MOST_HOSTS))


# Siblings.

Source = Operation | Value


def _merge_siblings(fuser: Fuser) -> None:
    """f(x), g(x) -> (f, g)(x). Both tensors stay, but what the two ops share is loaded once."""
    # For each source, these are the ops met so far that read it, with the nearest last.
    later: dict[Source, list[Operation]] = defaultdict(list)
    for nest in filter(None, map(fuser.nests.of, reversed(fuser.block.ops))):
        sources, op = _sources(nest), nest.op
        for source, mine in sources.items():
            plan = _plan_sibling(fuser, nest, mine, source, later[source][-_MOST_HOSTS:])
            if plan and fuser.fuse(plan, "fuse-siblings", "merged with {host}, over the same data"):
                op = plan.host.op
                break
        for source in sources:
            if op not in later[source][-_MOST_HOSTS:]:
                later[source].append(op)


def _plan_sibling(
    fuser: Fuser, guest: Nest, mine: Access, source: Source, later: list[Operation]
) -> Plan | None:
    for op in reversed(later):
        host = fuser.host(op) if op.order > guest.op.order else None
        if host and (theirs := _sources(host).get(source)):
            if plan := plan_same_data(guest, mine, host, theirs):
                return plan
            if plan := plan_same_loops(guest, host, fuser.shapes):
                return plan
    return None


def _sources(nest: Nest) -> dict[Source, Access]:
    """Where the nest's input tensors come from. The results of one op count as one source."""
    sources: dict[Source, Access] = {}
    for access in nest.inputs:
        if access.shape:
            value = before_reshapes(access.value)
            sources.setdefault(value.op or value, access)
    return sources


# Remarks.


def _why_unfused(fuser: Fuser, nest: Nest) -> Iterator[tuple[Operation, Miss]]:
    """Yields the op's linalg consumers, the nearest first, with what keeps it out of each."""
    readers = Readers(nest.op)
    for host in _nearest_hosts(fuser, readers):
        if isinstance(miss := fuser.assess(plan_producer(nest, host, readers)), Miss):
            yield host.op, miss
    for op in readers.ops:
        if not fuser.host(op) and (reason := _why_no_host(fuser, op, readers)):
            yield op, reason


def _why_no_host(fuser: Fuser, reader: Operation, readers: Readers) -> Miss | None:
    if fuser.nests.of(reader):
        return fuser.policy.too_wide
    view, outer = linalg.structured(reader), reader.ancestor_in(fuser.block)
    if view is None:
        if outer is not reader and outer is not None and linalg.structured(outer):
            return Miss(f"{reader.name} reads it in its consumer's body")
        if reader.defn is tensor.extract_slice and _nearest_hosts(fuser, Readers(reader)):
            return Miss("it is read through a slice, and not every reader can compute its own part")
        return None
    if not any(value in readers.views for value in view.inputs):
        return None
    if outer is not reader:
        return Miss("its consumer is in another block, which may run more or less often")
    if view.is_contraction or view.is_convolution:
        return Miss("nothing fuses into a contraction or a convolution")
    return Miss("its consumer never runs, or has an operand with an encoding")
