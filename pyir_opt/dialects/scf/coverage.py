"""When an `scf.forall` overwrites all of a shared tensor without reading any of it."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.buffers.accesses import is_needed
from pyir_opt.dialects import tensor
from pyir_opt.dialects.scf.threads import OUTPUTS, STEPS, forall, forall_ranges
from pyir_opt.ir import IGNORED_OPERANDS, Operation, Value


@IGNORED_OPERANDS.on(forall)
def _overwritten(loop: Operation) -> Sequence[int]:
    pairs = zip(OUTPUTS.positions(loop), loop.body.args[len(loop[STEPS]) :], strict=True)
    return [position for position, arg in pairs if _is_overwritten(loop, arg)]


def _is_overwritten(loop: Operation, arg: Value) -> bool:
    writes = [user for user in arg.users if user.defn is tensor.parallel_insert_slice]
    if len(writes) != 1 or writes[0][tensor.SOURCE] is arg or not covers(loop, writes[0]):
        return False
    others = (user for user in arg.users if user is not writes[0])
    return all(user.defn is tensor.extract_slice and not is_needed(user.result) for user in others)


def covers(loop: Operation, write: Operation) -> bool:
    """Whether each iteration writes one point of some axes, and all of the other axes."""
    lower, upper, steps = forall_ranges(loop)
    type = write[tensor.DEST].type
    if not type.static or set(lower) - {0} or set(steps) - {1}:
        return False
    unused = dict(zip(loop.body.args, upper, strict=False))
    for extent, offset, size, stride in zip(type.shape, *tensor.slice_bounds(write), strict=True):
        if isinstance(offset, Value):
            if (unused.pop(offset, None), size) != (extent, 1):
                return False
        elif (offset, size, stride) != (0, extent, 1):
            return False
    return all(trips == 1 for trips in unused.values())
