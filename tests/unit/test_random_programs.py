"""Every pass, in any order, on random programs. `--programs=N` makes the run longer."""

import runpy
from pathlib import Path
from random import Random

import pytest
from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st
from random_programs import LEVELS, checks, generate, programs, upstream

WRONG_PASSES = Path(__file__).parents[1] / "lit/debug/Inputs/wrong_passes.py"
PIPELINES = st.randoms(use_true_random=False).map(checks.random_pipeline)

needs_upstream = pytest.mark.skipif(
    not (upstream.MLIR_OPT and upstream.MLIR_RUNNER), reason="needs mlir-opt-22 and mlir-runner-22"
)


@pytest.fixture(params=LEVELS)
def for_all(request):
    """Runs a check on random programs of one level, and on draws from any other strategies."""
    option = request.config.getoption
    phases = [Phase.generate, *[Phase.shrink] * option("--shrink")]

    def run(check, *others, share=1.0):
        verdicts = []

        @seed(option("--programs-seed"))
        @settings(max_examples=max(1, int(share * option("--programs"))), phases=phases)
        @given(st.tuples(programs(request.param), *others))
        def test(case):
            note("\n".join(map(str, case)))
            verdicts.append(check(*case))

        test()
        checks.assert_few_skipped(verdicts)

    return run


def test_programs_are_defined_with_and_without_variants(for_all):
    for_all(checks.check_defined, share=0.5)


def test_any_pipeline_keeps_the_results(for_all):
    for_all(checks.check_pipeline, PIPELINES)


@pytest.mark.parametrize("name", ["swap-subf", "drop-transpose", "drop-assert"])
def test_a_wrong_pass_does_not_get_through(name):
    runpy.run_path(WRONG_PASSES)
    with pytest.raises(AssertionError, match=f"after {name}"):
        for number in range(200):
            checks.check_pipeline(generate(Random(number), "linalg"), name)


def test_optimize_comes_to_rest(for_all):
    for_all(checks.check_settles)


@pytest.mark.parametrize("level", LEVELS)
def test_a_second_optimize_seldom_changes_anything(level):
    texts = [checks.optimized(generate(Random(number), level).text) for number in range(60)]
    # `inplace` comes last, and may have made an empty tensor or a constant that is there already.
    merged = [checks.optimized(text, "canonicalize,cse") for text in texts]
    assert sum(checks.optimized(text) != text for text in merged) <= 1


@needs_upstream
def test_what_bufferized_still_does(for_all):
    for_all(checks.check_still_bufferizes, st.just("optimize") | PIPELINES, share=0.25)


@needs_upstream
def test_no_argument_comes_to_be_overwritten(for_all):
    for_all(checks.check_arguments_stay_safe, st.just("optimize") | PIPELINES, share=0.25)


@needs_upstream
def test_the_interpreter_agrees_with_compiled_code(for_all):
    for_all(checks.check_against_upstream, share=0.25)
