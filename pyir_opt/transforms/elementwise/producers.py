"""The ways in which a producer joins the ops that read it."""

from __future__ import annotations

from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.matching import plan_producer
from pyir_opt.transforms.elementwise.nest import Nest
from pyir_opt.transforms.elementwise.ordering import position
from pyir_opt.transforms.elementwise.plan import Plan
from pyir_opt.transforms.elementwise.profit import repeats_work
from pyir_opt.transforms.elementwise.readers import Readers
from pyir_opt.transforms.elementwise.slices import Part, build_part, part_for

_MOST_HOSTS = 4
"""How many of its readers, the nearest first, an op tries to join."""


def into_only_reader(
    fuser: Fuser, nest: Nest, readers: Readers, *, may_repeat: bool = True
) -> bool:
    """g(f(x)) -> (g . f)(x). The tensor between them goes."""
    if len(readers.ops) != 1 or not (host := fuser.host(readers.ops[0])):
        return False
    plan = plan_producer(nest, host, readers)
    if isinstance(plan, Miss) or plan.kept or (not may_repeat and repeats_work(plan)):
        return False
    return _fuse(fuser, plan)


def _fuse(fuser: Fuser, plan: Plan | Miss) -> bool:
    if isinstance(plan, Plan) and plan.kept:
        remark = "fused into a consumer, which now gives its result too"
        return fuser.fuse(plan, "fuse-shared-producer", remark)
    return fuser.fuse(plan, "fuse-producer", "fused into its consumer")


def by_copying(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """g(f(x)), h(f(x)[s]) -> (g . f)(x), (h . f)(x[s]). That pays only if the tensor goes."""
    slices = [op for op in readers.ops if op.defn is tensor.extract_slice]
    if not (slices or fuser.policy.is_worth_copying(nest)):
        return False
    whole = [op for op in readers.ops if op.defn is not tensor.extract_slice]
    if not all(map(fuser.host, whole)):
        return False
    parts = [part for op in slices if (part := part_for(fuser, nest, op))]
    reads = _count_reads(fuser, readers)
    if len(parts) < len(slices) or (reads < 2 and not parts):
        return False
    if not fuser.policy.allows_copies(nest, reads, [part.share for part in parts]):
        return False
    if not all(_takes_copy(fuser, nest, op, readers) for op in whole):
        return False
    if not all(_has_one_taker(fuser, part) for part in parts):
        return False

    for part in parts:
        op = build_part(fuser.rw, part)
        fuser.rw.commit("slice-producer", nest.op, "computed a slice from slices of its inputs")
        if sliced := fuser.nests.of(op):
            into_only_reader(fuser, sliced, Readers(op))
    while nest.op.block and (readers := Readers(nest.op)).ops:
        if into_only_reader(fuser, nest, readers):
            break
        # The last reader takes the op itself, once it has only one way of reading it left.
        hosts = sorted(readers.ops, key=position)
        if not all(_copy_into(fuser, nest, host, readers) for host in hosts[:-1] or hosts):
            break
    return True


def _plan_copy(fuser: Fuser, nest: Nest, reader: Operation, readers: Readers) -> Plan | Miss:
    host = fuser.host(reader)
    return plan_producer(nest, host, readers, copy=True) if host else Miss("it has no loops")


def _copy_into(fuser: Fuser, nest: Nest, reader: Operation, readers: Readers) -> bool:
    plan = _plan_copy(fuser, nest, reader, readers)
    return fuser.fuse(plan, "copy-producer", "computed again in one of its consumers", copy=True)


def _count_reads(fuser: Fuser, readers: Readers) -> int:
    hosts = filter(None, map(fuser.host, readers.ops))
    return sum(read.value in readers.aliases for host in hosts for read in host.reads)


def _takes_copy(fuser: Fuser, nest: Nest, reader: Operation, readers: Readers) -> bool:
    return not isinstance(fuser.assess(_plan_copy(fuser, nest, reader, readers)), Miss)


def _has_one_taker(fuser: Fuser, part: Part) -> bool:
    readers = Readers(part.slice)
    return len(readers.ops) == 1 and _takes_copy(fuser, part.nest, readers.ops[0], readers)


def into_nearest_readers(fuser: Fuser, nest: Nest, readers: Readers) -> None:
    """y = f(x); z = g(y) -> y, z = (f, g . f)(x). The fused op then tries the next reader."""
    while True:
        for host in _nearest_hosts(fuser, readers):
            if _fuse(fuser, plan_producer(nest, host, readers)):
                break
        else:
            return
        nest, readers = fuser.nests.again(host), Readers(host.op)


def _nearest_hosts(fuser: Fuser, readers: Readers) -> list[Nest]:
    hosts = [host for op in readers.ops if (host := fuser.host(op))]
    return sorted(hosts, key=lambda host: position(host.op))[:_MOST_HOSTS]


def why_unfused(fuser: Fuser, nest: Nest) -> Miss | None:
    """What keeps it out of its nearest consumer, or None if it has no linalg op for one."""
    readers = Readers(nest.op)
    for host in _nearest_hosts(fuser, readers):
        if isinstance(miss := fuser.assess(plan_producer(nest, host, readers)), Miss):
            return miss
    return next(filter(None, (_why_no_host(fuser, op, readers) for op in readers.ops)), None)


def _is_too_wide(fuser: Fuser, op: Operation) -> bool:
    return fuser.nests.of(op) is not None and fuser.host(op) is None


def _why_no_host(fuser: Fuser, reader: Operation, readers: Readers) -> Miss | None:
    if _is_too_wide(fuser, reader):
        return fuser.policy.too_wide
    view, outer = linalg.structured(reader), reader.ancestor_in(fuser.block)
    if view is None:
        if outer is not reader and outer is not None and linalg.structured(outer):
            return Miss(f"{reader.name} reads it in its consumer's body")
        if reader.defn is tensor.extract_slice and _nearest_hosts(fuser, Readers(reader)):
            return Miss("it is read through a slice, and not every reader can compute its own part")
        return None
    if not any(value in readers.aliases for value in view.inputs):
        return None
    if outer is not reader:
        return Miss("its consumer is in another block, which may run more or less often")
    if view.is_contraction or view.is_convolution:
        return Miss("nothing fuses into a contraction or a convolution")
    return Miss("its consumer never runs, or has an operand with an encoding")
