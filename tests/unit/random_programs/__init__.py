"""Random valid tensor programs, rich in the patterns that the passes rewrite."""

import re
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import pyir_opt
from pyir_opt.api import parse_attribute
from pyir_opt.runtime import inputs
from random_programs import (
    chains,
    control,
    detours,
    graphs,
    kernels,
    layers,
    layouts,
    mapped,
    memory,
    products,
)
from random_programs.writer import RUNS, Writer, braces, commas, typed, types

_CONTROL = {
    control.repeat: 4,
    control.branch: 2,
    control.loop: 2,
    control.switch: 1,
    control.call: 1,
    memory.overwritten_copy: 2,
    memory.read_then_store: 2,
}
_LINALG = {
    kernels.elementwise: 16,
    kernels.reduction: 4,
    kernels.normalization: 4,
    kernels.named: 5,
    kernels.odd_map: 2,
    mapped.arithmetic: 5,
    mapped.selection: 2,
    products.matmul: 5,
    layers.contraction: 1,
    layers.linalg_window: 1,
    layouts.transpose: 3,
    layouts.sandwich: 4,
    layouts.assemble: 1,
    layouts.broadcast: 2,
    layouts.collapse: 4,
    layouts.expand: 4,
    layouts.slices: 3,
    layouts.cast: 1,
    layouts.insert: 1,
    layouts.pad: 1,
    layouts.concat: 1,
    chains.behind_cast: 2,
    chains.moves: 2,
    chains.moved_fill: 1,
    chains.repacked: 1,
    detours.split: 2,
    detours.gather: 2,
    detours.regroup: 1,
    detours.computed_reshape: 1,
    control.tiled: 2,
    memory.captured: 2,
}
_NN = {
    graphs.unary: 10,
    graphs.binary: 10,
    graphs.scale: 2,
    graphs.cast: 1,
    graphs.full: 1,
    graphs.reduction: 4,
    graphs.normalization: 6,
    graphs.matmul: 5,
    layers.nn_window: 1,
    layers.gather: 1,
    graphs.transpose: 3,
    graphs.view: 7,
    graphs.slice_: 3,
    graphs.broadcast: 2,
    graphs.movement: 3,
}
LEVELS = {"linalg": _LINALG | _CONTROL, "nn": _NN | _CONTROL, "mixed": _LINALG | _NN | _CONTROL}
"""The steps of each level, and how often each is taken."""

_EDGES = (inputs.NO_EDGES, inputs.NO_EDGES, inputs.ALL_EDGES)


class Program(NamedTuple):
    text: str
    runs: list
    """Several lists of arguments, on each of which it is defined. The first has no edge values."""
    without_variants: str
    """The same program with nothing in place."""

    def __str__(self):
        return pyir_opt.to_text(pyir_opt.parse(self.text))


def programs(level):
    """A hypothesis strategy."""
    return st.randoms(use_true_random=False).map(lambda random: generate(random, level))


def generate(random, level):
    w = Writer(random, [step for step, weight in LEVELS[level].items() for _ in range(weight)])
    w.has_nn = level != "linalg"
    for _ in range(w.between(1, w.choose(6, 10, 20))):
        w.step()
    results = _results(w)
    signature = f"({commas(arg.declaration for arg in w.arguments)}) -> ({types(results)})"
    text = f"func.func @main{signature} {braces([*w.lines, f'return {typed(results)}'])}"
    text = "\n".join([text, *w.functions])
    runs = [_arguments(w.arguments, run) for run in range(RUNS)]
    return Program(_with_variants(w, text), runs, text)


def _results(w):
    """Most of the tensors that nothing uses, and a few that something does."""
    names = re.findall(r"%\w+", "\n".join(w.lines))
    chosen = [x for x in w.visible[:-1] if w.chance(0.9 if names.count(x.name) == 1 else 0.06)]
    return [*chosen, w.visible[-1]]


def _arguments(arguments, run):
    static_types = [parse_attribute(argument.types[run]) for argument in arguments]
    arrays = inputs.Recipe(seed=run, edges=_EDGES[run]).make(static_types)
    return [
        np.array(argument.values[run], array.dtype) if argument.values else array
        for argument, array in zip(arguments, arrays, strict=True)
    ]


def _with_variants(w, text):
    """Makes some nn ops work in place, wherever the verifier allows it."""
    ends = [match.end() for match in re.finditer(r"= nn\.\w+", text)]
    for end in reversed(w.some(ends, w.choose(0, 0.3, 0.6))):
        candidate = f"{text[:end]}_{text[end:]}"
        try:
            pyir_opt.parse(candidate)
        except pyir_opt.IRError:
            continue
        text = candidate
    return text
