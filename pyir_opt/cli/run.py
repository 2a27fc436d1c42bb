"""The `pyir-run` command."""

from __future__ import annotations

from collections.abc import Sequence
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
from pyir_opt.ir import IRError
from pyir_opt.runtime import Interpreter, Tolerance, find_entry, first_difference
from pyir_opt.runtime.budget import DEFAULT_STEPS
from pyir_opt.runtime.cases import Search
from pyir_opt.runtime.datafile import pack
from pyir_opt.runtime.outcome import defined_results, summarize

_USUAL = Tolerance()
_NOT_NEGATIVE = click.FloatRange(min=0)


@click.command("pyir-run", cls=Command, params=[*READING], context_settings={"show_default": True})
@click.argument("file", type=PATH, default="-")
@click.option("--entry", metavar="NAME", default="main", help="The function to run.")
@click.option("--inputs", type=PATH, metavar="F.npz", help="Its arguments: arg0, arg1 and so on.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For inputs and random ops.")
@click.option("--save", type=PATH, metavar="F.npz", help="Write the arguments and the results.")
@click.option("--check", is_flag=True, help="Compare the results with those in --inputs.")
@click.option("--rtol", type=_NOT_NEGATIVE, default=_USUAL.rtol, help="For --check, on floats.")
@click.option("--atol", type=_NOT_NEGATIVE, default=_USUAL.atol, help="For --check, on floats.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    default=DEFAULT_STEPS,
    help="Stop after this much work.",
)
def main(**flags: Any) -> bool:
    """Run a function of an MLIR file or a Paddle program, and print a summary of its results."""
    if flags["check"] and not flags["inputs"]:
        raise IRError("--check needs --inputs, with the expected results as out0, out1 and so on")
    source = read_source(flags["file"])
    protect(flags["inputs"])
    check_output(flags["save"])
    module = load_module(source, flags["allow_unregistered_dialect"])
    _, function = find_entry(module, flags["entry"])
    types = function[func.FUNCTION_TYPE].outputs
    if flags["check"] and not types:
        raise IRError("--check has nothing to compare: the function returns no results")
    interpreter = Interpreter(module)
    data = load_inputs(flags["inputs"], source, module) if flags["inputs"] else None
    if data:
        args = data.arguments(function.body.arg_types)
    else:
        weights = load_weights(source, module)
        args = Search(interpreter, function, flags["seed"], weights).arguments()
    outcome = interpreter.run(function, args, flags["max_steps"], flags["seed"])
    results = defined_results(function, outcome)
    if flags["save"]:
        write_output(flags["save"], pack(args, results))
    if data and flags["check"]:
        return _differs(data.results(types), results, Tolerance(flags["rtol"], flags["atol"]))
    if flags["save"] != "-":
        write_output("-", summarize(results, types))
    return False


def _differs(expected: Sequence[Array], results: Sequence[Array], tolerance: Tolerance) -> bool:
    pairs = enumerate(zip(expected, results, strict=True))
    found = [first_difference(f"out{index}", *pair, tolerance) for index, pair in pairs]
    for what in filter(None, found):
        say(IRError(what))
    if not any(found):
        write_output("-", f"{len(results)} of {len(results)} results match\n")
    return any(found)
