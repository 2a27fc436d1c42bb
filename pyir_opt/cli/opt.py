"""The `pyir-opt` command."""

import sys
from typing import TextIO

import click

from pyir_opt.dialects import find_dialect
from pyir_opt.ir import IRError, Source, verify
from pyir_opt.ir.limits import PYTHON_RECURSION
from pyir_opt.passes import registry
from pyir_opt.rewrite import parse_pipeline, run_steps
from pyir_opt.syntax import PrintOptions, parse_module, print_ir

_MARKER = "// -----"


@click.command()
@click.argument(
    "file", type=click.File(encoding="utf-8-sig", errors="surrogateescape"), default="-"
)
@click.option("--pass-pipeline", "-p", default="", help="The passes to run.")
@click.option("--allow-unregistered-dialect", is_flag=True)
@click.option("--mlir-print-op-generic", is_flag=True)
@click.option("--split-input-file", is_flag=True)
def main(
    file: TextIO,
    pass_pipeline: str,
    allow_unregistered_dialect: bool,
    mlir_print_op_generic: bool,
    split_input_file: bool,
) -> None:
    """Read MLIR text, run passes on it, and print the result."""
    sys.setrecursionlimit(PYTHON_RECURSION)
    text, outputs, line = file.read(), [], 1
    for chunk in text.split(_MARKER) if split_input_file else [text]:
        try:
            module = parse_module(
                Source(chunk, file.name, line), find_dialect, allow_unregistered_dialect
            )
            verify(module)
            run_steps(module, parse_pipeline(pass_pipeline, registry))
            outputs.append(print_ir(module, PrintOptions(generic=mlir_print_op_generic)))
        except IRError as error:
            print(error, file=sys.stderr)
            outputs.append("")
        line += chunk.count("\n")
    sys.stdout.write(f"{_MARKER}\n".join(outputs))
    sys.exit(int("" in outputs))
