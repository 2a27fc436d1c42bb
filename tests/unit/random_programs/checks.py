"""What must hold of every pipeline on every program."""

import difflib
import re

import numpy as np

import pyir_opt
from pyir_opt.buffers.accesses import is_writable_argument
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.passes import registry
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.runtime import (
    FailedAssert,
    Interpreter,
    Reference,
    Tolerance,
    first_difference,
    functions_overlapping,
)
from random_programs import upstream
from random_programs.refusals import run_past_refusals


def random_pipeline(random):
    """Any registered passes, in any order, with some of their switches turned."""
    steps = []
    for _ in range(random.randint(1, 5)):
        definition = registry.find(random.choice(_built_in_passes()))
        switches = [option for option in definition.options.values() if option.type is bool]
        turned = {one.name: not one.default for one in switches if random.randrange(4) == 3}
        for option in (one for one in definition.options.values() if one.is_sizes):
            turned[option.name] = tuple(random.choices(range(4), k=4))
        steps.append(str(Step(definition, turned)))
    return ",".join(steps)


def _built_in_passes():
    return [name for name in registry.pass_names if registry.is_built_in(name)]


class _Checker(Instrumentation):
    """After each pass, the text reads back as itself and computes what the program did."""

    def __init__(self, program):
        module = pyir_opt.parse(program.text)
        self._references = [Reference(module, {"@main": args}) for args in program.runs]

    def before_pass(self, step, module):
        self._rounded = functions_overlapping(module, step.rounding_targets(module))

    def after_pass(self, step, module, changed):
        if not changed:
            return
        text = pyir_opt.to_text(module)
        read_back = pyir_opt.parse(text)
        assert pyir_opt.to_text(read_back) == text, f"after {step}, the text reads back otherwise"
        for reference in self._references:
            found = reference.follow(read_back, self._rounded)
            assert not found, f"after {step}, {found.what}:\n{text}"


def check_pipeline(program, pipeline):
    """Gives the text that the pipeline makes."""
    module = pyir_opt.parse(program.text)
    run_past_refusals(module, pipeline, [_Checker(program)])
    return pyir_opt.to_text(module)


def check_defined(program):
    """It runs, and its in-place ops change no result. Else the other checks would say nothing."""
    plain, module = pyir_opt.parse(program.without_variants), pyir_opt.parse(program.text)
    interpreter = Interpreter(plain)
    for args in program.runs:
        stop = interpreter.run(plain.body.ops[0], args).stop
        assert stop is None or isinstance(stop, FailedAssert), stop
        found = Reference(plain, {"@main": args}).difference(module)
        assert not found, found.what


def optimized(text, pipeline="optimize"):
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, pipeline)
    return pyir_opt.to_text(module)


def check_settles(program, rounds=3):
    """`optimize` never undoes its own work. A late pass may leave more for an early one."""
    text = check_pipeline(program, "optimize")
    for _ in range(rounds):
        before, text = text, optimized(text)
        if text == before:
            return
    diff = difflib.unified_diff(before.splitlines(), text.splitlines(), lineterm="")
    raise AssertionError("\n".join(["optimize still changes it:", *diff]))


CHECKED, SKIPPED = "checked", "skipped"
"""The verdicts of a check that cannot judge every program, as when upstream does not compile it."""


def assert_few_skipped(verdicts):
    assert 2 * verdicts.count(SKIPPED) <= len(verdicts), "most programs were skipped"


def check_still_bufferizes(program, pipeline):
    if upstream.why_not_bufferized(check_pipeline(program, "lower")):
        return SKIPPED
    text = check_pipeline(program, f"{pipeline},lower")
    error = upstream.why_not_bufferized(text)
    if error and "convert-scf-to-cf" in pipeline and re.search(r"\^\w+\(.*tensor<", text):
        # Upstream fails on a tensor that goes round a cycle of blocks. Our own pass must not.
        optimized(text, "one-shot-bufferize{bufferize-function-boundaries}")
    else:
        assert not error, f"{error}\n{text}"
    return CHECKED


def check_arguments_stay_safe(program, pipeline):
    """If nothing in a program can write to an argument, its bufferized result does not either."""
    main, aliases = pyir_opt.parse(program.text).body.ops[0], Aliases()
    read_only = [arg for arg in main.body.args if not is_writable_argument(arg)]
    unwritten = [arg for arg in read_only if not any(aliases.writes(arg))]
    # Upstream joins all that the branches of an op yield, and counts a write to one against each.
    safe = {
        arg.index
        for arg in unwritten
        if not any(user.name == "scf.yield" for user, _ in aliases.uses(arg))
    }
    text = check_pipeline(program, f"{pipeline},lower")
    if (written := upstream.written_arguments(text)) is None:
        return SKIPPED
    written &= safe
    assert not written, f"the arguments {sorted(written)} are now overwritten:\n{text}"
    return CHECKED


def check_against_upstream(program, run=upstream.run):
    """Bit for bit, except that libm's exp and its like may differ from ours in the last place."""
    text, args = check_pipeline(program, "lower"), program.runs[0]
    if "@rand" in text:
        return SKIPPED  # libc's numbers are not the interpreter's
    module = pyir_opt.parse(text)
    outcome = Interpreter(module).run(module.body.ops[0], args)
    if outcome.stop or (compiled := run(text, args)) is None:
        return SKIPPED
    interpreted = np.concatenate([result.astype(float).ravel() for result in outcome.results])
    tolerance = Tolerance(*[1e-2 if "f16" in text else 1e-4] * 2) if "math." in text else None
    found = first_difference("the results", compiled, interpreted, tolerance)
    assert not found, f"{found}\n{text}"
    return CHECKED
