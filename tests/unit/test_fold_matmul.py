"""Linalg products between long random chains of reshapes, transposes, broadcasts and scales."""

import math
import random

import pytest
from random_programs import Program, _arguments, checks, layouts, products, upstream
from random_programs.kernels import accumulator, affine_map
from random_programs.writer import ONE, RUNS, Extent, Writer, braces, commas, typed, types

import pyir_opt

SIZES = [Extent.of(size) for size in (1, 2, 3, 4, 4, 6, 12)]
UNKNOWN_SIZES = [Extent((4, 8, 12), True), Extent((6, 2, 0), True), Extent((3, 1, 2), True)]

PRODUCTS = {
    "matmul": "mk,kn,mn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "matvec": "mk,k,m",
    "dot": "k,k,",
    "contract": "kbm,nkb,nbm",
}


def chain_to(w, shape, length):
    """A tensor of this shape, at the end of a chain that starts at an argument."""
    rank = len(shape)
    if not (length and rank):
        return w.argument(shape, "f32")
    kind, axis = w.choose(*"ttccebs"), w.between(0, rank - 1)
    before, after = shape[:axis], shape[axis + 1 :]
    if kind == "t":
        perm = w.shuffled(range(rank))
        source = chain_to(w, [shape[perm.index(i)] for i in range(rank)], length - 1)
        return layouts.transpose(w, source, perm)
    if kind == "c":
        source = chain_to(w, [*before, *layouts.factors(w, shape[axis]), *after], length - 1)
        groups = [[i] if i < axis else [i, i + 1] if i == axis else [i + 1] for i in range(rank)]
        return layouts.collapse(w, source, groups)
    if kind == "e" and after:
        parts = [*([n] for n in before), shape[axis : axis + 2], *([n] for n in after[1:])]
        source = chain_to(w, [math.prod(part, start=ONE) for part in parts], length - 1)
        return layouts.expand(w, source, parts)
    if kind == "b":
        return layouts.broadcast(w, chain_to(w, [*before, *after], length - 1), axis, shape[axis])
    return products.scale(w, chain_to(w, shape, length - 1))


def program(seed):
    w = Writer(random.Random(seed), [])
    name = w.choose(*PRODUCTS)
    sizes = {loop: w.choose(*SIZES, *UNKNOWN_SIZES * (seed % 2)) for loop in "bmnk"}
    *inputs, result = ([sizes[loop] for loop in axes] for axes in PRODUCTS[name].split(","))
    operands = [chain_to(w, shape, w.between(0, 4)) for shape in inputs]
    init = accumulator(w, result, "f32") if w.chance(0.8) else chain_to(w, result, 1)
    if name == "contract":
        maps = (affine_map(4, map("bmnk".index, axes)) for axes in PRODUCTS[name].split(","))
        name += f" indexing_maps = [{commas(maps)}]"
    text = f"linalg.{name} ins({typed(operands)}) outs({typed([init])}) -> RESULT"
    y = w.emit(text, result, "f32")
    followers = [layouts.transpose, layouts.expand] * 2 + [layouts.collapse, layouts.cast]
    for _ in range(w.between(0, 4)):
        y = w.choose(*followers, products.scale)(w, y)
    signature = f"({commas(arg.declaration for arg in w.arguments)}) -> {types([y])}"
    text = f"func.func @main{signature} {braces([*w.lines, f'return {typed([y])}'])}"
    return Program(text, [_arguments(w.arguments, run) for run in range(RUNS)], text)


@pytest.mark.parametrize("seed", range(120))
def test_results_stay_and_one_run_is_enough(seed):
    pipeline = "fold-matmul" if seed % 4 < 2 else "fold-matmul{scale=false}"
    once = checks.check_pipeline(program(seed), pipeline)
    module = pyir_opt.parse(once)
    pyir_opt.run_pipeline(module, pipeline)
    assert pyir_opt.to_text(module) == once


@pytest.mark.skipif(not upstream.MLIR_OPT, reason="needs mlir-opt-22")
def test_upstream_takes_every_product():
    functions = (program(seed).text.replace("@main", f"@f{seed}") for seed in range(120))
    module = pyir_opt.parse("\n".join(functions))
    pyir_opt.run_pipeline(module, "fold-matmul")
    assert upstream.why_not_bufferized(pyir_opt.to_text(module)) is None
