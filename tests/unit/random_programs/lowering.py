"""What must hold of the passes that take a program down to branches."""

import numpy as np

import pyir_opt
from pyir_opt.runtime import Interpreter, functions_in
from random_programs import checks, upstream
from random_programs.imperative import checks as imperative_checks

_TILE = "tile{sizes=2,3,2}"
_BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries}"
_TO_BRANCHES = "convert-linalg-to-loops,lower-affine,convert-scf-to-cf"

FROM_TENSORS = {
    "boundaries-kept": "lower,one-shot-bufferize,plan-memory",
    "plain": f"lower,{_BUFFERIZE},plan-memory,{_TO_BRANCHES}",
    "optimized": f"optimize,lower,{_BUFFERIZE},plan-memory,{_TO_BRANCHES}",
    "tiled": f"lower,{_TILE},{_BUFFERIZE},canonicalize,plan-memory,{_TO_BRANCHES}",
    "planned-last": f"lower,{_BUFFERIZE},{_TILE},{_TO_BRANCHES},canonicalize,plan-memory",
}
FROM_MEMORY = {
    "planned": "plan-memory",
    "tiled": f"{_TILE},{_BUFFERIZE},plan-memory,{_TO_BRANCHES}",
    "planned-last": f"{_BUFFERIZE},{_TO_BRANCHES},plan-memory",
}


def check_from_tensors(program, pipeline):
    text = checks.check_pipeline(program, pipeline)
    _check_lowered(text, pipeline)
    _check_no_leaks(text, program.runs)


def check_from_memory(program, pipeline):
    text = imperative_checks.check_pipeline(program, pipeline)
    _check_lowered(text, pipeline)
    _check_no_leaks(text, program.runs)


def _check_lowered(text, pipeline):
    """No pass has refused the program, or left a part of its work."""
    gone = ["tensor<"] if _BUFFERIZE in pipeline else []
    gone += ["linalg.", "affine.for", "scf.for"] if _TO_BRANCHES in pipeline else []
    code = "\n".join(line for line in text.splitlines() if "memref.global" not in line)
    assert not [word for word in gone if word in code], text


def _check_no_leaks(text, runs):
    if "to_tensor" in text:
        return  # `plan-memory` does not free memory that becomes a tensor.
    module = pyir_opt.parse(text)
    interpreter, main = Interpreter(module), functions_in(module)["@main"]
    for args in runs:
        heap = interpreter.run(main, args).heap
        assert not (heap and heap.leaked), f"it leaks {dict(heap.leaked)}:\n{text}"


def check_compiled_from_tensors(program):
    """Upstream only translates our branches to LLVM. They must give the interpreter's results."""

    def run(text, args):
        driven = upstream.with_driver(text, args)
        lowered = checks.optimized(driven, f"{_TILE},{_BUFFERIZE},plan-memory,{_TO_BRANCHES}")
        return upstream.run_branches(lowered)

    return checks.check_against_upstream(program, run)


def check_compiled_from_memory(program):
    args = program.runs[0]
    expected = imperative_checks.final_states(pyir_opt.parse(program.text), [args])
    lowered = checks.optimized(program.text, FROM_MEMORY["tiled"])
    np.testing.assert_array_equal(upstream.run_on_memory([(lowered, args)]), expected, lowered)
