"""Decides how to run each op of a block. That is done once, however often the block runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyir_opt.buffers.accesses import has_scalar_body, is_memref, is_writable_argument
from pyir_opt.dialects import arith, func, linalg, scf
from pyir_opt.dialects.arith.flags import breaks_flags, has_flags
from pyir_opt.dialects.numeric import (
    LEAVES_UNSET,
    TAKES_ARRAYS,
    WORK,
    ActualExtents,
    Array,
    Undefined,
    Unsupported,
    check_size,
    stored_type,
)
from pyir_opt.ir import (
    AnyTensorType,
    Block,
    Invalid,
    OpDef,
    Operation,
    ShapedType,
    Type,
    Value,
    VectorType,
    ignored_operands,
    traits,
)
from pyir_opt.ir.interfaces import CHECKS_EXTENTS
from pyir_opt.ir.types import is_scalable
from pyir_opt.runtime import unset
from pyir_opt.runtime.arguments import contents_of
from pyir_opt.runtime.blas import Mode
from pyir_opt.runtime.budget import MOST_VECTOR_AXES, weight
from pyir_opt.runtime.buffers import overwrite, own_buffer
from pyir_opt.runtime.exploration import branch_distance, has_distance
from pyir_opt.runtime.memory import MemRef
from pyir_opt.runtime.outcome import FailedAssert
from pyir_opt.runtime.recording import Recording, is_recordable
from pyir_opt.runtime.structured import loop_index, run_structured

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame
    from pyir_opt.runtime.kernels import Kernel

Execute = Callable[["Frame", Operation, Sequence[Array]], Sequence[Array]]

_NO_READS = traits.VIEW | traits.SHAPE_ONLY


class Plan(NamedTuple):
    steps: list[tuple[Operation, Execute, list[Value]]]
    """Each op, the function that runs it, and the values whose last use it is."""
    leaving: Sequence[Value]
    """The operands of the terminator."""
    weight: int
    """The cost of all the block's ops on one element."""


class Planner:
    def __init__(self, module: Operation, mode: Mode = Mode.EXACT) -> None:
        self.kernels: Mapping[OpDef, Kernel] = {}
        if mode is not Mode.EXACT:
            from pyir_opt.runtime.kernels import KERNELS  # This loads more dialects.

            self.kernels = KERNELS[mode]
        ops = module.walk()
        self.has_tensors = any(map(_has_tensors, ops))
        self._frees = any(op.defn.effects.freed for op in ops)
        self._overwrites = any(
            op.defn.traits & traits.IN_PLACE or _may_view_memory(op) or _freed_tensors(op)
            for op in ops
        )
        """Whether any op overwrites or frees a tensor. If none does, tensors may share memory."""
        self._records = mode is Mode.REPRODUCIBLE
        self._may_recall = not self._overwrites and not (self._records and _takes_writable(ops))
        """A recalled op does not run, so it must have no effect on a writable argument either."""

    def plan(self, block: Block) -> Plan:
        ops = block.ops
        last = ops[-1].defn.traits if ops else 0
        end = ops.pop() if last & traits.TERMINATOR and not last & traits.NO_RETURN else None
        if block.parent and block.parent.defn.traits & traits.GRAPH and _is_out_of_order(block):
            return Plan([(block.parent, _refuse_graph, [])], (), 1)
        dying = _last_uses(block)
        steps = [(op, self.executor(op), dying.get(op, [])) for op in ops]
        return Plan(steps, end.operands if end else (), 1 + sum(map(weight, ops)))

    def executor(self, op: Operation) -> Execute:
        types = op.operand_types + op.result_types
        if any(map(is_scalable, types)):
            return partial(_refuse_vectors, "scalable vectors, whose length depends on the machine")
        if any(isinstance(type, VectorType) and type.rank > MOST_VECTOR_AXES for type in types):
            return partial(_refuse_vectors, f"vectors of more than {MOST_VECTOR_AXES} axes")
        execute = self._computation(op)
        if scf.LOOP_RANGES.of(op) and not op.results:
            return partial(_trying_lanes, execute)
        if self._frees and _has_tensors(op) and not op.defn.traits & traits.SHAPE_ONLY:
            execute = partial(_watching_frees, execute)
        if LEAVES_UNSET.of(op):
            execute = partial(_marking_poison, execute)
        if has_flags(op):
            execute = partial(_marking_broken_flags, execute)
        if has_distance(op):
            execute = partial(_recording_distance, execute)
        if CHECKS_EXTENTS.of(op):
            execute = partial(_checking_extents, execute)
        if self._records and is_recordable(op):
            execute = partial(
                _recorded, Recording.run if self._may_recall else Recording.watch, execute
            )
        return execute

    def _computation(self, op: Operation) -> Execute:
        defn = op.defn
        if defn is linalg.index:
            return loop_index
        if defn.plain.meaning is None:
            return run_structured if linalg.structured(op) else _refuse
        if defn.effects.global_ or any(map(is_memref, (*op.operands, *op.results))):
            if defn.traits & traits.ELEMENTWISE:
                return _select_memref if defn is arith.select else _refuse
            return _compute_on_copies if TAKES_ARRAYS.of(op) else _compute_on_memory
        if _makes_scalars(op):
            return _compute if defn in self.kernels else _scalar_computation(op)
        if defn.traits & traits.IN_PLACE:
            return _compute_in_place
        shares = defn.traits & traits.VIEW or _forwards_tensors(op)
        return _compute_new_buffers if self._overwrites and not shares else _compute_tensors


def _scalar_computation(op: Operation) -> Execute:
    """A loop that runs trip by trip consists of these ops, so they skip every needless question."""
    meaning = op.defn.meaning
    if not (meaning and op.defn.has_one_result and op.defn.effects.pure) or op.regions:
        return _compute
    if op.defn.traits & traits.CONSTANT:
        constant = cache(lambda: (np.asanyarray(meaning(op)),))
        return lambda frame, op, args: constant()
    if WORK.of(op) or op.defn.effects.needs_runner:
        return _compute

    def compute(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
        if unset.source_of(args):
            return _compute(frame, op, args)
        return (np.asanyarray(meaning(op, *args)),)

    return compute


def _makes_scalars(op: Operation) -> bool:
    return not any(isinstance(stored_type(result.type), ShapedType) for result in op.results)


def _is_on_scalars(op: Operation) -> bool:
    types = op.operand_types + op.result_types
    return not any(isinstance(stored_type(type), ShapedType) for type in types)


def _is_out_of_order(block: Block) -> bool:
    users = (
        (op, user.ancestor_in(block)) for op in block.ops for x in op.results for user in x.users
    )
    return any(user and user.order <= op.order for op, user in users)


def _refuse_graph(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    raise Unsupported("a graph that uses a value above its definition")


def _may_view_memory(op: Operation) -> bool:
    """Whether it may give a tensor that changes with a memref, as `to_tensor` does."""
    return bool(op.defn.traits & traits.MAY_ALIAS and op.defn.effects.accesses)


def _takes_writable(ops: Sequence[Operation]) -> bool:
    functions = [op for op in ops if func.is_function(op) and op.blocks]
    return any(is_writable_argument(arg) for op in functions for arg in op.body.args)


def _has_tensors(op: Operation) -> bool:
    return any(isinstance(value.type, AnyTensorType) for value in (*op.operands, *op.results))


def _freed_tensors(op: Operation) -> list[int]:
    freed = op.defn.effects.freed
    return [index for index in freed(op) if not is_memref(op.operands[index])] if freed else []


def _last_uses(block: Block) -> dict[Operation, list[Value]]:
    last_uses: dict[Operation, list[Value]] = {}
    for op in block.ops:
        for result in op.results:
            users = [user.ancestor_in(block) for user in result.users]
            if None not in users:
                last = max(filter(None, users), key=attrgetter("order"), default=op)
                last_uses.setdefault(last, []).append(result)
    return last_uses


def _trying_lanes(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    frame.run.interpreter.nests.run(execute, frame, op, args)
    return ()


def _watching_frees(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    """A tensor dies with its buffer, whether that is freed as a tensor or as a memref."""
    heap, unread = frame.memory.heap, ignored_operands(op)
    for index, type in enumerate(op.operand_types):
        if isinstance(type, AnyTensorType) and index not in unread:
            heap.check_alive(args[index], f"operand {index}")
    for index in _freed_tensors(op):
        heap.free_tensor(op.operands[index].type, args[index])
    return execute(frame, op, args)


def _recorded(
    record: Callable[[Recording, Execute, Frame, Operation, Sequence[Array]], Sequence[Array]],
    execute: Execute,
    frame: Frame,
    op: Operation,
    args: Sequence[Array],
) -> Sequence[Array]:
    assert frame.run.trace.recording
    return record(frame.run.trace.recording, execute, frame, op, args)


def _recording_distance(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    record_distance(frame, op, args)
    return execute(frame, op, args)


def record_distance(frame: Frame, op: Operation, args: Sequence[Array]) -> None:
    """Records the branch distance of a comparison or a switch; see `exploration`."""
    distances = frame.run.trace.distances
    if op not in distances and all(arg.size == 1 for arg in args):
        distance = branch_distance(op, [unset.plain(arg).item() for arg in args])
        if math.isfinite(distance):
            distances[op] = distance


def _checking_extents(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    """If an `nn` op fails because its extents break its shape rule, that counts as an assert."""
    try:
        return execute(frame, op, args)
    except Undefined:
        try:
            ActualExtents(op, args)
        except Invalid as fault:
            frame.run.trace.stopped_at = op
            raise FailedAssert(f"check failed: '{op.name}' {fault}", op.origin) from None
        raise


def _refuse(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    raise Unsupported(f"'{op.name}', which has no meaning here")


def _compute_on_memory(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    """The meaning runs just once, whatever is unset, since memory keeps track of that itself."""
    results = _apply_meaning(frame, op, args)
    for value, result in zip(op.results, results, strict=True):
        if is_memref(value) and not isinstance(result, MemRef):
            raise Unsupported(f"'{op.name}' on memrefs")
    return results


def _compute_on_copies(frame: Frame, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    """Gives the meaning an array for each memref, and writes back those that it has changed."""

    def compute(operands: Sequence[Array]) -> list[Array]:
        copies = [np.array(operand) for operand in operands]
        return _apply_meaning(frame, op, copies) + copies

    before = [contents_of(arg, f"operand {index}") for index, arg in enumerate(args)]
    frame.run.budget.spend(1, sum(array.size for array in before))
    source = unset.source_of(before)
    given = unset.through_any(compute, before, source) if source else compute(before)
    results, after = given[: len(op.results)], given[len(op.results) :]
    operands = zip(args, before, after, strict=True)
    for memref, contents in [(arg, new) for arg, old, new in operands if _differ(old, new)]:
        if type(memref) is MemRef:
            memref.write(contents)
    return [
        frame.memory.holding(op, value.type, result) if is_memref(value) else result
        for value, result in zip(op.results, results, strict=True)
    ]


def _differ(a: Array, b: Array) -> bool:
    same_bits = unset.filled(a, 0).tobytes() == unset.filled(b, 0).tobytes()
    return not (same_bits and np.array_equal(unset.mask_of(a), unset.mask_of(b)))


def _refuse_vectors(
    which: str, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    raise Unsupported(f"'{op.name}' on {which}")


def _marking_poison(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    """Poison follows the same rules as an element that was never set."""
    (result,), is_poison = execute(frame, op, args), LEAVES_UNSET.of(op)
    assert is_poison
    return [unset.also_marked(result, is_poison(op, *map(unset.plain, args)), op)]


def _marking_broken_flags(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
) -> Sequence[Array]:
    (result,) = execute(frame, op, args)
    is_broken = breaks_flags(op, *map(unset.plain, (result, *args)))
    return [unset.also_marked(result, is_broken, op)]


def _select_memref(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    condition, chosen, other = args
    return [chosen if condition else other]


def _compute_in_place(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    return overwrite(op, args, _compute_new_buffers(frame, op, args))


def _compute_new_buffers(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    return [own_buffer(result) for result in _compute_tensors(frame, op, args)]


def _compute_tensors(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    for type in op.result_types:
        check_size([extent or 1 for extent in type.shape])
    if op.defn.traits & traits.ELEMENTWISE:
        _check_alike(op, args)
    results = _compute(frame, op, args)
    read = 0 if op.defn.traits & _NO_READS else max((arg.size for arg in args), default=0)
    for value, result in zip(op.results, results, strict=True):
        check_size(result.shape)
        frame.run.budget.spend(1, max(read, result.size) * weight(op))
        # A vector always has the right shape, after any axes for the lanes of a loop nest.
        if not (isinstance(value.type, VectorType) or has_shape(result, value.type)):
            raise Undefined(f"a '{value.type}' cannot have the shape {list(result.shape)}")
    if op.defn.traits & traits.UNSET:
        return [unset.marked(result, np.array(result.size > 0), op) for result in results]
    return results


def _check_alike(op: Operation, args: Sequence[Array]) -> None:
    """NumPy would stretch an extent of 1, but a `?` never broadcasts."""
    pairs = [(t, arg) for t, arg in zip(op.operand_types, args, strict=True) if not t.static]
    for (a, first), (b, second) in pairwise(pairs):
        if a.shape == b.shape and first.shape != second.shape:
            shapes = f"{list(first.shape)} and {list(second.shape)}"
            raise Undefined(f"its operands have the shapes {shapes}")


def has_shape(array: Array, type: Type) -> bool:
    if array.shape == type.shape or not type.ranked:
        return True
    type = stored_type(type)
    pairs = zip(array.shape, type.shape, strict=False)
    return array.ndim == type.rank and all(static in (None, n) for n, static in pairs)


def _forwards_tensors(op: Operation) -> bool:
    """Whether it passes tensors between regions without looking at their elements."""
    return bool(op.regions or op.defn.effects.call) and not has_scalar_body(op)


def _compute(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
    source = unset.source_of(args)
    if source is None or _forwards_tensors(op):
        return _apply_meaning(frame, op, args)
    if (op.defn.effects.may_fail or op.defn.effects.prints) and not op.results:
        raise Undefined(f"it depends on {unset.describe(source)}")
    unread = [0] if op.defn.traits & traits.SHAPE_ONLY else ignored_operands(op)
    args = [unset.plain(arg) if i in unread else arg for i, arg in enumerate(args)]
    compute = partial(_apply_meaning, frame, op)
    if not unset.source_of(args):
        return compute(args)
    if op.defn is arith.select:
        return unset.through_select(compute, args, source)
    if op.defn.traits & traits.ELEMENTWISE or _is_on_scalars(op):
        return unset.through_elementwise(compute, args, source)
    return unset.through_any(compute, args, source)


def _apply_meaning(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    defn = op.defn.plain
    assert defn.meaning
    kernel = frame.run.interpreter.kernels.get(defn)
    if kernel and (result := kernel(frame, op, args)) is not None:
        return [result]
    if work := WORK.of(op):
        turns, elements = work(op, args)
        frame.run.budget.spend(turns, turns * elements)
    takes_runner = op.regions or defn.effects.needs_runner
    given = defn.meaning(op, frame, *args) if takes_runner else defn.meaning(op, *args)
    return [_as_value(given)] if defn.has_one_result else list(map(_as_value, given))


def _as_value(given: Any) -> Any:
    """NumPy gives some results as scalars, and they become arrays here."""
    return given if type(given) is MemRef else np.asanyarray(given)


def runs_in_lanes(block: Block) -> bool:
    """Whether a body can be vectorized: run once, with an array of lanes for each scalar."""
    return not block.successors and all(map(_broadcasts, block.ops[:-1]))


def _broadcasts(op: Operation) -> bool:
    """A tensor or a region would differ from lane to lane, and writes must stay in their order."""
    effects = op.defn.effects
    is_ordered = not effects.only_reads or effects.on_any_memory or effects.draws_random
    return _makes_scalars(op) and not (is_ordered or op.regions)
