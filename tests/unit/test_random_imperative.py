"""Passes and the interpreter on random programs with memory. `--programs=N` runs more of them."""

from random import Random

import pytest
from random_programs import imperative, upstream
from random_programs.checks import random_pipeline
from random_programs.imperative import checks
from random_programs.imperative.mistakes import MISTAKES

import pyir_opt

PIPELINES = [
    "affine-scalrep",
    "canonicalize",
    "canonicalize{region-simplify=aggressive top-down=false}",
    "cse",
    "inline",
    "loop-invariant-code-motion",
    "sccp",
    "optimize",
]
"""Each has a test of its own. Every built-in pass is also drawn for the random pipelines."""

BATCH = 50
"""So many programs are compiled at once."""


@pytest.fixture(params=imperative.LEVELS)
def programs(request):
    """Gives a share of `--programs` programs of one level. Each test gets other ones."""
    option = request.config.getoption
    random = Random(f"{request.node.name} {option('--programs-seed')}")

    def generate(share):
        number = max(1, int(share * option("--programs")))
        return [imperative.generate(random, request.param) for _ in range(number)]

    return generate


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pass_keeps_the_results(programs, pipeline):
    for program in programs(share=0.25):
        checks.check_pipeline(program, pipeline)


def test_any_pipeline_keeps_the_results(programs):
    for program in programs(share=0.4):
        checks.check_pipeline(program, random_pipeline(Random(program.text)))


@pytest.mark.skipif(
    not (upstream.MLIR_OPT and upstream.MLIR_RUNNER), reason="needs mlir-opt-22 and mlir-runner-22"
)
def test_the_interpreter_agrees_with_compiled_code(programs):
    cases = programs(share=1)
    for start in range(0, len(cases), BATCH):
        checks.check_against_upstream(cases[start : start + BATCH])


def test_each_known_mistake_shows():
    unseen = list(MISTAKES)
    for seed in range(100):
        program = imperative.generate(Random(seed), "memref")
        module = pyir_opt.parse(program.text)
        expected = checks.final_states(module, program.runs)
        for mistake in list(unseen):
            mistake(wrong := module.clone())
            if checks.difference(expected, wrong, program.runs):
                unseen.remove(mistake)
        if not unseen:
            break
    assert not [mistake.__name__ for mistake in unseen]
