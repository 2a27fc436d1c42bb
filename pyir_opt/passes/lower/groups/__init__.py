"""A group becomes one loop nest, once its members are linalg and tensor ops.

To read it in order:

    trim      what is not a loop leaves the group
    fusion    the members merge where they can, which may be all that is needed
    outputs   the buffer into which each result is written
    forall    the loop over the shared axes, with `extents` for its bounds
    rows      where each tensor's row is, in the loop's body
    members   each member again, on rows
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.axes import AxesFinder, Sharing, whole_read
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import nn
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import ANY_EFFECT, Operation, effect_of
from pyir_opt.passes.lower.groups.forall import build_forall
from pyir_opt.passes.lower.groups.fusion import fuse_members
from pyir_opt.passes.lower.groups.trim import hoist, split_fills, trim
from pyir_opt.rewrite import Miss, Rewriter


def lower_groups(root: Operation, rw: Rewriter) -> None:
    groups = [op for op in root.walk() if op.defn is nn.group]
    for group in _remaining(groups):
        if _is_plain(group):
            trim(group, rw)
        else:
            _inline(rw, group, "not one loop: it has effects, or is in another group")
    shapes = Shapes(root)
    for group in _remaining(groups):
        fuse_members(group, rw, shapes)
        trim(group, rw)
        split_fills(group, rw)
    finder, aliases = AxesFinder(Shapes(root)), rw.aliases
    for group in _remaining(groups):
        sharing = _shared_axes(rw, group, finder)
        miss = (
            build_forall(rw, group, sharing, aliases) if isinstance(sharing, Sharing) else sharing
        )
        if miss:
            _inline(rw, group, f"not one loop: {miss.reason}")
        elif sharing:
            rw.commit("group-to-forall", group, "lowered to one loop over its rows")
        else:
            _inline(rw, group, "lowered to one op")


def _remaining(groups: list[Operation]) -> Iterator[Operation]:
    """A group goes when it is inlined, or when nothing is left that uses it."""
    return (group for group in groups if group.block)


def _is_plain(group: Operation) -> bool:
    """The only effect that a loop nest can keep is a write to its destination."""
    members = nn.members(group)
    parts = [part for op in members for part in (op.body.ops if INDEXING.of(op) else [op])]
    nested = group.parent and group.parent.defn is nn.group
    return not nested and ANY_EFFECT not in map(effect_of, parts)


def _shared_axes(rw: Rewriter, group: Operation, finder: AxesFinder) -> Sharing | Miss | None:
    """None if there is no need for any."""
    while len(members := nn.members(group)) > 1:
        if value := whole_read(members, finder):
            return Miss(f"all of {value!r} is needed at once")
        if not all(map(finder.of, members)):
            return Miss("a member has no loops to share")
        sharing = Sharing(members, group.body.terminator.operands, finder)
        # Such as the `rsqrt` of a batch norm, which is needed once a channel.
        if sharing.too_costly and hoist(rw, group, sharing.too_costly.__contains__):
            trim(group, rw)
            continue
        if len(sharing.shared) > 1 and not any(axes.private for axes in sharing.axes.values()):
            sharing.drop([sharing.shared[-1]])  # or a row would be one element
        return sharing if sharing.shared else Miss("no axis is shared, or there is only one row")
    return None


def _inline(rw: Rewriter, group: Operation, remark: str) -> None:
    rw.before(group)
    for member in nn.members(group):
        rw.move(member)
    rw.replace(group, group.body.terminator.operands)
    rw.commit("inline-group", group, remark)
