"""Random programs on memrefs and vectors, which are defined and come to an end.

They are rich in what passes on memory, calls and loops get wrong. What a program computes shows
in its memref arguments, and in a checksum of the values along the way, which it returns.
"""

import numpy as np

from random_programs import Program
from random_programs.imperative import (
    accesses,
    calls,
    control,
    forms,
    hazards,
    scalars,
    vectors,
    views,
)
from random_programs.imperative.writer import OUTSIDE, Buffer, Index, Scope, Value, Writer, declared
from random_programs.writer import RUNS, braces

_MEMORY = {
    scalars.arithmetic: 3,
    scalars.index_arithmetic: 2,
    scalars.affine_arithmetic: 2,
    forms.composed_maps: 2,
    forms.digits: 2,
    forms.testing_loop: 1,
    forms.grid: 1,
    views.allocation: 4,
    views.deallocation: 1,
    views.global_: 4,
    views.subview: 5,
    views.cast: 2,
    views.reshape: 3,
    views.transpose: 1,
    views.selection: 3,
    calls.returned_buffer: 1,
    accesses.load: 8,
    accesses.store: 6,
    accesses.update: 6,
    accesses.atomic: 1,
    accesses.copy: 1,
    accesses.kernel: 2,
    accesses.matmul: 1,
    accesses.through_tensor: 1,
}
_NESTING = {
    hazards.hazard: 16,
    control.branch: 3,
    forms.adjacent_branches: 2,
    forms.nested_branches: 1,
    forms.jumps: 1,
    control.affine_branch: 2,
    control.switch: 1,
    control.loop: 3,
    control.affine_loop: 4,
    control.guarded_loop: 4,
    control.changing_loop: 2,
    control.swapping_loop: 1,
    control.while_loop: 1,
    control.nest: 4,
    control.parallel_loop: 2,
    control.blocks: 3,
    calls.call: 5,
}
_VECTORS = {
    vectors.transfer: 18,
    vectors.access: 10,
    vectors.gather: 3,
    vectors.tensor_transfer: 4,
    vectors.elementwise: 4,
    vectors.build: 4,
    vectors.every_element: 4,
    vectors.shuffle: 6,
    vectors.reshape: 5,
    vectors.element: 6,
    vectors.strided_slice: 5,
    vectors.reduction: 6,
    vectors.contraction: 2,
    vectors.outer_product: 1,
}
LEVELS = {"memref": _MEMORY, "vector": _MEMORY | _VECTORS}
"""The steps of each level, apart from those that nest, and how often each is taken."""

_SHAPES = [(4, 4), (4, 4), (8,)]
_SCALARS = [(2, 2, True, False), (0, 3, False, True), (3, 1, True, True)]
"""The indices and the conditions that @main gets in each run."""


def generate(random, level):
    w = Writer(random, LEVELS[level], _NESTING)
    buffers = [Buffer(w.fresh("arg"), shape, w.element, OUTSIDE) for shape in _SHAPES]
    indices = [Index(w.fresh("arg"), 3, "symbol") for _ in range(2)]
    *values, checksum = (Value(w.fresh("arg"), type) for type in ("i1", "i1", w.element, "i32"))
    with w.region(Scope(checksum, values[:], indices[:], buffers[:])) as lines:
        w.steps(4, w.choose(8, 16))
        for buffer in w.some(w.scope.buffers[len(buffers) :]):
            accesses.read(w, accesses.cell_in(w, buffer))
        lines.append(f"return {w.scope.checksum} : i32")
    signature = f"({declared([*buffers, *indices, *values, checksum])}) -> i32"
    text = "\n".join([f"func.func @main{signature} {braces(lines)}", *w.functions])
    return Program(text, [_arguments(w.element, run) for run in range(RUNS)], text)


def _arguments(element, run):
    """No two elements are equal, so that a read of the wrong one shows."""
    numbers = np.random.default_rng(run).permutation(100) - 40
    numbers = iter(numbers.astype(np.int32) if element == "i32" else np.float32(numbers / 7))
    arrays = [np.array([next(numbers) for _ in np.ndindex(*x)]).reshape(x) for x in _SHAPES]
    return [*arrays, *map(np.array, [*_SCALARS[run], next(numbers), np.int32(1)])]
