"""Runs a linalg op. Loops that write different elements are vectorized, and the rest run in order.

A reduction thus adds its terms one by one, as the loop nest does. `np.sum` and BLAS would be
faster, but their rounding depends on the layout, so correct passes would seem to change results.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from pyir_opt.dialects import linalg
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported, check_size
from pyir_opt.ir import AffineMap, Operation, VectorType
from pyir_opt.runtime.accumulation import find_accumulators, run_in_tiles
from pyir_opt.runtime.unset import Partial, marked, mask_of, plain
from pyir_opt.runtime.windows import Loops, Step, Window, window

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

_UNREAD = np.zeros(())


def run_structured(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    view = linalg.structured(op)
    assert view
    if any(isinstance(type, VectorType) for type in view.body.arg_types):
        raise Unsupported(f"'{op.name}' on vectors")
    extents = _extents(view, args)
    in_lanes = frame.run.interpreter.runs_in_lanes[view.body] and not _overlaps(view, args)
    at_once = _independent_loops(view.init_maps, len(extents)) if in_lanes else []
    loops = Loops(extents, [i for i in range(len(extents)) if i not in at_once], at_once)
    first = len(view.inputs)
    if 0 in extents:
        return [_working_copy(args[first + i], keep_unset=True) for i in range(len(op.results))]
    check_size(lanes := [extents[loop] for loop in at_once])
    if in_lanes and (accumulators := find_accumulators(frame, view, args, loops)):
        for init in args[first:]:
            frame.run.arguments.lend(init)
        return run_in_tiles(frame, view, args, loops, accumulators)
    frame.reserve(view.body, math.prod(extents[loop] for loop in loops.stepped), math.prod(lanes))
    operands = [_Operand(args[i], view.maps[i], loops) for i in range(first)]
    for position in range(first, len(args)):
        init = args[position]
        if view.on_tensors:
            frame.run.arguments.lend(init)
            init = _working_copy(init, keep_unset=position not in view.ignored)
        operands.append(_Operand(init, view.maps[position], loops))
    _iterate(frame, view, operands, loops)
    return [output.result() for output in operands[first:]] if op.results else []


def loop_index(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    assert frame.position
    loops, step = frame.position
    return [loops.index_at(op[linalg.DIM], step)]


def _iterate(
    frame: Frame, view: linalg.Structured, operands: Sequence[_Operand], loops: Loops
) -> None:
    outputs, outer = operands[len(view.inputs) :], frame.position
    read = [one if arg.users else None for one, arg in zip(operands, view.body.args, strict=True)]
    for step in product(*(range(loops.extents[loop]) for loop in loops.stepped)):
        frame.position = loops, step
        yielded = frame.block(view.body, [one.read(step) if one else _UNREAD for one in read])
        if len(outputs) > 1:  # one of them may be a view of what another is about to overwrite
            yielded = [_working_copy(value, keep_unset=True) for value in yielded]
        for output, value in zip(outputs, yielded, strict=True):
            output.write(step, value)
    frame.position = outer


def _extents(view: linalg.Structured, args: Sequence[Array]) -> list[int]:
    extents = [args[operand].shape[axis] for operand, axis in view.bounds]
    for operand, (map, arg) in enumerate(zip(view.maps, args, strict=True)):
        for axis, loop in enumerate(map.positions):
            if loop is not None and arg.shape[axis] != extents[loop]:
                found = f"axis {axis} of operand {operand} has the extent {arg.shape[axis]}"
                raise Undefined(f"{found}, but its loop runs {extents[loop]} times")
    return extents


def _independent_loops(init_maps: Sequence[AffineMap], count: int) -> list[int]:
    """Returns the loops that index an axis of every init, whatever their iterator types say."""
    return [loop for loop in range(count) if all(loop in map.positions for map in init_maps)]


def _overlaps(view: linalg.Structured, args: Sequence[Array]) -> bool:
    """Whether it writes a memref that it also reaches through another map."""
    written = () if view.on_tensors else args[len(view.inputs) :]
    pairs = list(zip(args, view.maps, strict=True))
    return any(len({map for arg, map in pairs if arg is memory}) > 1 for memory in written)


def _working_copy(array: Array, *, keep_unset: bool) -> Array:
    data = np.array(array, order="C")
    if keep_unset and type(array) is Partial:
        return marked(data, np.array(array.mask, order="C"), array.source)
    return data


class _Operand:
    """An array, and which of its elements are unset, both seen through a map."""

    def __init__(self, array: Array, map: AffineMap, loops: Loops) -> None:
        self._data, self._map, self._loops = plain(array), map, loops
        self._elements = window(self._data, map, loops)
        self._unset: Window | None = None
        if type(array) is Partial:
            self._track(array.mask, array.source)

    def _track(self, mask: Array, source: Operation) -> None:
        self._mask, self._source = mask, source
        self._unset = window(mask, self._map, self._loops)

    def read(self, step: Step) -> Array:
        elements = np.asarray(self._elements[step])
        if self._unset is None:
            return elements
        return marked(elements, np.array(self._unset[step]), self._source)

    def write(self, step: Step, value: Array) -> None:
        self._elements[step] = plain(value)
        if self._unset is None and type(value) is Partial:
            self._track(np.zeros(self._data.shape, bool), value.source)
        if self._unset is not None:
            self._unset[step] = mask_of(value)

    def result(self) -> Array:
        return self._data if self._unset is None else marked(self._data, self._mask, self._source)
