"""Which fusions are tried in a block, and in what order.

Each sweep goes from the last op to the first. A consumer has then already taken in all that it can,
so a diamond closes before its top is looked at, and it is the small body that moves into the large.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.passes.fuse_elementwise.bridges import BRIDGES
from pyir_opt.passes.fuse_elementwise.fuser import Fuser
from pyir_opt.passes.fuse_elementwise.gathers import into_gather
from pyir_opt.passes.fuse_elementwise.nest import Nest
from pyir_opt.passes.fuse_elementwise.producers import (
    by_copying,
    into_nearest_readers,
    into_only_reader,
    why_unfused,
)
from pyir_opt.passes.fuse_elementwise.readers import Readers
from pyir_opt.passes.fuse_elementwise.siblings import Siblings
from pyir_opt.passes.fuse_elementwise.tidy import Tidier


def fuse_block(fuser: Fuser) -> None:
    tidier = Tidier(fuser)
    _fuse_what_is_free(fuser, tidier)
    settled = -1
    while settled < fuser.rewrites:
        for nest in _last_to_first(fuser):
            tidier.tidy(nest)
        settled = fuser.rewrites
        _fuse_what_pays(fuser, tidier)
    if fuser.rw.listeners:
        for nest in reversed(list(_last_to_first(fuser))):
            if miss := why_unfused(fuser, nest):
                fuser.rw.remark(nest.op, f"not fused: {miss.reason}")


def _last_to_first(fuser: Fuser) -> Iterator[Nest]:
    for op in reversed(fuser.block.ops):
        if op.regions and (nest := fuser.nests.of(op)):
            yield nest


def _fuse_what_is_free(fuser: Fuser, tidier: Tidier) -> None:
    """Most fusions add no work and leave no tensor. They go first, as the rest could bar them."""
    for nest, readers in _with_readers(fuser, tidier):
        into_only_reader(fuser, nest, readers, may_repeat=False)


def _fuse_what_pays(fuser: Fuser, tidier: Tidier) -> None:
    """For each op, from the surest gain to the least."""
    siblings = Siblings(fuser)
    for nest, readers in _with_readers(fuser, tidier):
        if by_copying(fuser, nest, readers) or into_gather(fuser, nest, readers):
            continue
        nest = into_nearest_readers(fuser, nest, readers)
        if fuser.policy.siblings:
            siblings.meet(nest)


def _with_readers(fuser: Fuser, tidier: Tidier) -> Iterator[tuple[Nest, Readers]]:
    """The nests from last to first, each rid of unread results, and with no bridge behind it."""
    for op in reversed(fuser.block.ops):
        if op.defn in BRIDGES and op.block:
            op = BRIDGES[op.defn](fuser, op) or op
        if op.regions and (nest := fuser.nests.of(op)):
            readers = Readers(op)
            if all(readers.of_result):
                yield nest, readers
            elif nest := tidier.tidy(nest, again=True):
                yield nest, Readers(op)
