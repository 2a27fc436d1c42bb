"""The `pyir-run` command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import click

from pyir_opt.cli.command import Command, say
from pyir_opt.cli.files import (
    check_output,
    load_inputs,
    load_module,
    load_weights,
    protect,
    read_source,
    write_output,
)
from pyir_opt.cli.options import PATH, READING
from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import F32, I32, I64, IRError
from pyir_opt.runtime import Interpreter, Mode, Tolerance, find_entry, first_difference
from pyir_opt.runtime.budget import DEFAULT_STEPS
from pyir_opt.runtime.cases import Search
from pyir_opt.runtime.datafile import pack
from pyir_opt.runtime.outcome import (
    changed_memrefs,
    check_no_leaks,
    defined_results,
    named_outputs,
    summarize,
)

_USUAL = Tolerance()
_NOT_NEGATIVE = click.FloatRange(min=0)

_RUNNER_RESULTS = {"void": (), "f32": (F32,), "i32": (I32,), "i64": (I64,)}
"""The results that mlir-runner lets a function have."""

_ignoring = partial(click.option, hidden=True, expose_value=False)
"""Declares flags by which mlir-runner chooses its machine code."""


@click.command("pyir-run", cls=Command, params=[*READING], context_settings={"show_default": True})
@click.argument("file", type=PATH, default="-")
@click.option("-e", "--entry", metavar="NAME", default="main", help="The function to run.")
@click.option("--inputs", type=PATH, metavar="F.npz", help="Its arguments: arg0, arg1 and so on.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For inputs and random ops.")
@click.option("--save", type=PATH, metavar="F.npz", help="Write the arguments and the results.")
@click.option("--check", is_flag=True, help="Compare the results with those in --inputs.")
@click.option("--rtol", type=_NOT_NEGATIVE, default=_USUAL.rtol, help="For --check, on floats.")
@click.option("--atol", type=_NOT_NEGATIVE, default=_USUAL.atol, help="For --check, on floats.")
@click.option("--fast", is_flag=True, help="Use BLAS and NumPy's sums, which round differently.")
@click.option("--detect-leaks", is_flag=True, help="Fail if a memref is not freed or returned.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    default=DEFAULT_STEPS,
    help="Stop after this much work.",
)
@click.option(
    "--entry-point-result",
    type=click.Choice(list(_RUNNER_RESULTS)),
    help="The function's result type. Show the result as mlir-runner does.",
)
@click.option("--shared-libs", metavar="LIST", help="Accepted for mlir-runner's sake, and ignored.")
@_ignoring("--O0", "--O1", "--O2", "--O3", is_flag=True)
@_ignoring("--march", "--mattr")
def main(**flags: Any) -> bool:
    """Run a function of an MLIR file or a Paddle program, and print a summary of its results."""
    if flags["check"] and not flags["inputs"]:
        raise IRError("--check needs --inputs, with the expected results as out0, out1 and so on")
    source = read_source(flags["file"])
    protect(flags["inputs"])
    check_output(flags["save"])
    module = load_module(source, flags)
    _, function = find_entry(module, flags["entry"])
    types = function[func.FUNCTION_TYPE].outputs
    stated = flags["entry_point_result"]
    if stated and types != _RUNNER_RESULTS[stated]:
        found = ", ".join(map(str, types)) or "nothing"
        message = f"--entry-point-result is {stated}, but the function returns {found}"
        raise IRError(message, function.origin)
    interpreter = Interpreter(module, mode=Mode.FAST if flags["fast"] else Mode.EXACT)
    data = load_inputs(flags["inputs"], source, lambda: module) if flags["inputs"] else None
    if data:
        args = data.arguments_of(function)
    else:
        weights = load_weights(source, module)
        args = Search(interpreter, function, flags["seed"], weights).arguments()
    expected = data.outputs(function[func.FUNCTION_TYPE]) if data and flags["check"] else {}
    if flags["check"] and not expected:
        raise IRError("--check has nothing to compare: the function returns no results")
    outcome = interpreter.run(function, args, flags["max_steps"], flags["seed"])
    if outcome.trace.printed and flags["save"] != "-":
        write_output("-", "".join(outcome.trace.printed))
    for line in outcome.trace.logged:
        say(line)
    results = defined_results(function, outcome)
    if flags["detect_leaks"]:
        check_no_leaks(outcome)
    changed = changed_memrefs(function, args, outcome)
    if flags["save"]:
        write_output(flags["save"], pack(args, results, changed))
    if expected:
        return _differs(
            expected,
            named_outputs(results, outcome.writable),
            Tolerance(flags["rtol"], flags["atol"]),
        )
    if flags["save"] != "-":
        summary = summarize(function, results, changed)
        write_output("-", _as_runner(results) if stated else summary)
    return False


def _as_runner(results: Sequence[Array]) -> str:
    return "".join(f"{float(x):e}\n" if x.dtype.kind == "f" else f"{x}\n" for x in results)


def _differs(
    expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: Tolerance
) -> bool:
    found = [
        first_difference(name, array, actual[name], tolerance)
        if name in actual
        else f"{name} has been freed"
        for name, array in expected.items()
    ]
    for what in filter(None, found):
        say(IRError(what))
    if not any(found):
        write_output("-", f"{len(found)} of {len(found)} results match\n")
    return any(found)
