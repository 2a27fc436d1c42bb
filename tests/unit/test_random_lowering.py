"""Random programs go down to branches, and keep their results. `--programs=N` runs more."""

from random import Random

import pytest
import random_programs
from random_programs import checks, imperative, lowering, upstream

needs_upstream = pytest.mark.skipif(
    not (upstream.MLIR_OPT and upstream.MLIR_RUNNER), reason="needs mlir-opt-22 and mlir-runner-22"
)


@pytest.fixture
def draw(request):
    """Gives a share of `--programs` programs from a generator. Each test gets other ones."""
    option = request.config.getoption
    random = Random(f"{request.node.name} {option('--programs-seed')}")

    def generate(generator, share):
        levels, number = list(generator.LEVELS), max(1, int(share * option("--programs")))
        return [generator.generate(random, random.choice(levels)) for _ in range(number)]

    return generate


@pytest.mark.parametrize("pipeline", lowering.FROM_TENSORS)
def test_a_program_on_tensors_goes_down(draw, pipeline):
    for number, program in enumerate(draw(random_programs, share=0.2)):
        # Scalar loops are slow to run, so the programs take turns in which run they make.
        runs = [program.runs[number % len(program.runs)]]
        lowering.check_from_tensors(program._replace(runs=runs), lowering.FROM_TENSORS[pipeline])


@pytest.mark.parametrize("pipeline", lowering.FROM_MEMORY)
def test_a_program_on_memory_goes_down(draw, pipeline):
    for program in draw(imperative, share=0.15):
        lowering.check_from_memory(program, lowering.FROM_MEMORY[pipeline])


@needs_upstream
def test_a_lowered_program_on_tensors_compiles(draw):
    programs = draw(random_programs, share=0.25)
    checks.assert_few_skipped(list(map(lowering.check_compiled_from_tensors, programs)))


@needs_upstream
def test_a_lowered_program_on_memory_compiles(draw):
    for program in draw(imperative, share=0.15):
        lowering.check_compiled_from_memory(program)
