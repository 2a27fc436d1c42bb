"""Copies a slice that leaves a function, where upstream would fail to.

Upstream gives what a function returns or passes on a contiguous layout. It copies only if the types
show that the strides differ, and so it reads a slice with dynamic strides as if it had no gaps.
"""

from __future__ import annotations

from collections.abc import Container

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import func, linalg, tensor
from pyir_opt.dialects.builders import build_dim, build_empty
from pyir_opt.ir import Operation, Value
from pyir_opt.rewrite import Rewriter


def copy_leaving_slices(root: Operation, rw: Rewriter, original: Container[Operation]) -> None:
    """`original` has the slices that were there before `lower`, which are the user's concern."""
    contiguous: set[Value] = set()
    for op in root.walk():
        if op.defn in (func.return_, func.call):
            for index, value in enumerate(op.operands):
                if None in value.type.shape[1:] and _may_have_gaps(
                    rw.aliases, value, original, contiguous
                ):
                    rw.set_operand(op, index, _copy(value, rw.before(op)))
                    rw.commit("copy-slice", op, "copied a slice with dynamic strides")


def _may_have_gaps(
    aliases: Aliases, value: Value, original: Container[Operation], contiguous: set[Value]
) -> bool:
    """`contiguous` remembers the values that have none, so that no search passes them again."""
    reached, pending = {value}, [value]
    while pending:
        cut = pending[-1].made_by(tensor.extract_slice)
        if cut and cut not in original:
            return True
        fresh = [
            one
            for one in aliases.sources[pending.pop()]
            if one not in reached and one not in contiguous
        ]
        reached.update(fresh)
        pending += fresh
    contiguous.update(reached)
    return False


def _copy(value: Value, rw: Rewriter) -> Value:
    axes = [axis for axis, extent in enumerate(value.type.shape) if extent is None]
    sizes = [build_dim(rw, value, axis) for axis in axes]
    empty = build_empty(rw, value.type, sizes)
    return rw.build(linalg.copy, [value], [empty]).result
