"""Every pass, in any order, on random programs. `--programs=N` makes the run longer."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from random_programs import LEVELS, checks, programs, upstream

PIPELINES = st.randoms(use_true_random=False).map(checks.random_pipeline)

needs_upstream = pytest.mark.skipif(
    not (upstream.MLIR_OPT and upstream.MLIR_RUNNER), reason="needs mlir-opt-22 and mlir-runner-22"
)


@pytest.fixture(params=LEVELS)
def for_all(request):
    """Runs a check on random programs of one level, and on draws from any other strategies."""

    def run(check, *others, share=1.0):
        @seed(request.config.getoption("--programs-seed"))
        @settings(max_examples=max(1, int(share * request.config.getoption("--programs"))))
        @given(st.tuples(programs(request.param), *others))
        def test(case):
            check(*case)

        test()

    return run


def test_programs_are_defined_with_and_without_twins(for_all):
    for_all(checks.check_defined, share=0.5)


@pytest.mark.xfail(reason="passes do not yet turn back stale in-place choices", run=False)
def test_any_pipeline_keeps_the_results(for_all):
    for_all(checks.check_pipeline, PIPELINES)


@pytest.mark.xfail(reason="passes do not yet turn back stale in-place choices", run=False)
def test_a_second_optimize_changes_nothing(for_all):
    for_all(checks.check_settles)


@needs_upstream
@pytest.mark.xfail(reason="passes do not yet turn back stale in-place choices", run=False)
def test_what_bufferized_still_does(for_all):
    for_all(checks.check_still_bufferizes, st.just("optimize") | PIPELINES, share=0.25)


@needs_upstream
def test_the_interpreter_agrees_with_compiled_code(for_all):
    for_all(checks.check_against_upstream, share=0.25)
