"""Which fusions are tried in a block, and in what order.

Each sweep goes from the last op to the first. A consumer has then already taken in all that it can,
so a diamond closes before its top is looked at, and it is the small body that moves into the large.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.ir import Operation
from pyir_opt.transforms.elementwise.bridges import BRIDGES
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.gathers import into_gather
from pyir_opt.transforms.elementwise.nest import Nest
from pyir_opt.transforms.elementwise.producers import (
    by_copying,
    into_nearest_readers,
    into_only_reader,
    why_unfused,
)
from pyir_opt.transforms.elementwise.readers import Readers
from pyir_opt.transforms.elementwise.results import drop_unread_results
from pyir_opt.transforms.elementwise.siblings import Siblings
from pyir_opt.transforms.elementwise.tidy import Tidier


def fuse_block(fuser: Fuser) -> None:
    """From the surest gain to the least, since one fusion may rule out another."""
    for nest, readers in _producers(fuser, fuser.block.ops):
        into_only_reader(fuser, nest, readers, may_repeat=False)  # no work added, no tensor left
    tidier = Tidier(fuser)
    while unsettled := _tidy(fuser, tidier):
        for nest, readers in _producers(fuser, unsettled):
            if not (by_copying(fuser, nest, readers) or into_gather(fuser, nest, readers)):
                into_nearest_readers(fuser, nest, readers)
        siblings = Siblings(fuser)
        for nest in _last_to_first(fuser) if fuser.policy.siblings else ():
            siblings.meet(nest)
    if fuser.rw.listeners:
        _explain(fuser)


def _last_to_first(fuser: Fuser) -> Iterator[Nest]:
    for op in reversed(fuser.block.ops):
        if op.regions and (nest := fuser.nests.of(op)):
            yield nest


def _tidy(fuser: Fuser, tidier: Tidier) -> list[Operation]:
    """Gives the ops as far as the last that has changed: those after it have the same readers."""
    changed = [nest.op for nest in _last_to_first(fuser) if tidier.tidy(nest)]
    ops = fuser.block.ops if changed else []
    return ops[: ops.index(changed[0]) + 1] if ops and changed[0].block else ops


def _producers(fuser: Fuser, ops: list[Operation]) -> Iterator[tuple[Nest, Readers]]:
    """The nests from last to first, each with no unread result and no bridge after it."""
    for op in reversed(ops):
        if op.defn in BRIDGES and op.block:
            op = BRIDGES[op.defn](fuser, op) or op
        if not (op.regions and (nest := fuser.nests.of(op))):
            continue
        readers = Readers(op)
        if all(readers.of_result) or not drop_unread_results(fuser, nest, readers):
            yield nest, readers
        elif op.block:
            yield fuser.nests.again(nest), Readers(op)


def _explain(fuser: Fuser) -> None:
    for nest in reversed(list(_last_to_first(fuser))):
        if miss := why_unfused(fuser, nest):
            fuser.rw.remark(nest.op, f"not fused: {miss.reason}")
