"""Linalg products between long random chains of reshapes, transposes, broadcasts and scales."""

import math
import random

import pytest
from commands import needs_mlir_opt
from random_programs import Program, _arguments, checks, layouts, products, upstream
from random_programs.kernels import accumulator, affine_map
from random_programs.writer import ONE, RUNS, Extent, Writer, braces, commas, typed, types

import pyir_opt
from pyir_opt.passes import registry
from pyir_opt.passes.fold_matmul import on_nn
from pyir_opt.rewrite import parse_pipeline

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


@pytest.mark.parametrize("seed", range(80))
def test_results_stay_and_one_run_is_enough(seed):
    pipeline = "fold-matmul{scale=true}" if seed % 4 < 2 else "fold-matmul"
    once = checks.check_pipeline(program(seed), pipeline)
    module = pyir_opt.parse(once)
    pyir_opt.run_pipeline(module, pipeline)
    assert pyir_opt.to_text(module) == once


@needs_mlir_opt
def test_upstream_takes_every_product():
    functions = (program(seed).text.replace("@main", f"@f{seed}") for seed in range(80))
    module = pyir_opt.parse("\n".join(functions))
    pyir_opt.run_pipeline(module, "fold-matmul")
    assert upstream.why_not_bufferized(pyir_opt.to_text(module)) is None


@pytest.mark.parametrize(
    ("pipeline", "flags", "expected"),
    [
        ("fold-matmul", "none", False),
        ("fold-matmul", "nnan,contract", False),
        ("fold-matmul", "reassoc", True),
        ("fold-matmul{scale=true}", "none", True),
    ],
)
def test_results_are_compared_exactly_unless_scales_may_move(pipeline, flags, expected):
    body = f"%y = arith.mulf %x, %x fastmath<{flags}> : f32\nreturn %y : f32"
    module = pyir_opt.parse(f"func.func @main(%x: f32) -> f32 {{ {body} }}")
    [step] = parse_pipeline(pipeline, registry)
    assert bool(step.rounding_targets(module)) is expected


def transposes(count, products_from):
    """A chain of transposes, with a product on each of those from some point on."""
    lines = []
    for i in range(1, count + 1):
        lines.append(f"%t{i} = nn.transpose %t{i - 1}, perm = [1, 0] : tensor<2x2xf32>")
        if i >= products_from:
            lines.append(f"%p{i} = nn.matmul %t{i}, %p{i - 1} : tensor<2x2xf32>")
    arguments = f"%t0: tensor<2x2xf32>, %p{products_from - 1}: tensor<2x2xf32>"
    body = braces([*lines, f"return %p{count} : tensor<2x2xf32>"])
    return pyir_opt.parse(f"func.func @main({arguments}) -> tensor<2x2xf32> {body}")


def test_a_long_chain_folds_into_each_of_a_few_products():
    module = transposes(2000, products_from=1998)
    pyir_opt.run_pipeline(module, "fold-matmul")
    assert [op.name for op in module.body.ops[0].body.ops] == ["nn.matmul"] * 3 + ["func.return"]


def test_many_products_on_one_chain_take_linear_work(monkeypatch):
    reads, read = [], on_nn._read_member
    monkeypatch.setattr(on_nn, "_read_member", lambda op: reads.append(op) or read(op))
    pyir_opt.run_pipeline(transposes(1000, products_from=1), "fold-matmul")
    assert len(reads) < 30 * 1000
