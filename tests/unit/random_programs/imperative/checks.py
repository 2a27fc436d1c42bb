"""What must hold of programs on memory. Only @main is run, so a pass may specialize a callee."""

import numpy as np

import pyir_opt
from pyir_opt.rewrite import Instrumentation
from pyir_opt.runtime import Interpreter, first_difference, functions_in
from pyir_opt.runtime.outcome import defined_results
from random_programs import upstream
from random_programs.refusals import run_past_refusals


def final_states(module, runs):
    """A row of doubles for each run: the checksum, and the elements of the memref arguments."""
    interpreter, main, rows = Interpreter(module), functions_in(module)["@main"], []
    for args in runs:
        outcome = interpreter.run(main, args)
        arrays = [*defined_results(main, outcome), *outcome.writable.values()]
        rows.append(np.concatenate([array.astype(float).ravel() for array in arrays]))
    return np.array(rows)


def difference(expected, module, runs):
    """How the module now ends otherwise, if it does."""
    try:
        return first_difference("the final states", expected, final_states(module, runs))
    except pyir_opt.IRError as stop:
        return str(stop)


class _Checker(Instrumentation):
    def __init__(self, module, runs):
        self._expected, self._runs = final_states(module, runs), runs

    def after_pass(self, step, module, changed):
        if changed:
            # The text may not come back: mlir-opt too reads `[%i, symbol(%i)]` as `[%i, %i]`.
            text = pyir_opt.to_text(module)
            read_back = pyir_opt.parse(text)
            found = difference(self._expected, read_back, self._runs)
            assert not found, f"after {step}, {found}:\n{text}"


def check_pipeline(program, pipeline):
    """Gives the text that the pipeline makes."""
    module = pyir_opt.parse(program.text)
    run_past_refusals(module, pipeline, [_Checker(module, program.runs)])
    return pyir_opt.to_text(module)


def check_against_upstream(programs):
    """Bit for bit. The programs are compiled together, and take turns in which run they make."""
    cases = [(x.text, x.runs[i % len(x.runs)]) for i, x in enumerate(programs)]
    for (text, args), compiled in zip(cases, upstream.run_on_memory(cases), strict=True):
        found = difference(compiled[np.newaxis], pyir_opt.parse(text), [args])
        assert not found, f"{found}\n{text}"
