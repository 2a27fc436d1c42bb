"""Opens the groups that `fuse` makes, since a group hides its members from the other passes."""

from __future__ import annotations

from typing import Annotated

from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def ungroup(
    root: Operation,
    rw: Rewriter,
    *,
    every: Annotated[bool, "Also open the groups that `fuse` might not make again."] = False,
) -> None:
    """Replace each group of `nn` ops that `fuse` could make again by its members."""
    if not is_loaded("nn"):  # There is no group then, and loading the dialect takes time.
        return
    from pyir_opt.transforms.groups.schedule import ordinary_groups

    groups = [op for op in root.walk() if op.name == "nn.group"]
    for group in groups if every else ordinary_groups(root, rw):
        for value, result in zip(group.body.terminator.operands, group.results, strict=True):
            if value.block is group.body:
                value.name = result.name
        rw.replace(group, rw.before(group).inline_body(group.body))
        rw.commit("inline-group", group, "replaced the group by its members")
