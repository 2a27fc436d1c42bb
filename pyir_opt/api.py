"""The three things that a program does with IR: read it, transform it and print it."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import find_dialect
from pyir_opt.ir import IRError, Module, Operation, Source, verify
from pyir_opt.passes import registry
from pyir_opt.rewrite import Instrumentation, parse_pipeline, run_steps
from pyir_opt.syntax import PrintOptions, parse_module, print_ir

__all__ = ["IRError", "parse", "run_pipeline", "to_text"]


def parse(text: str, *, name: str = "<string>", allow_unregistered: bool = False) -> Module:
    """Read and verify MLIR text. Raises `IRError`, in which the text is called `name`."""
    module = parse_module(Source(text, name), find_dialect, allow_unregistered)
    verify(module)
    return module


def run_pipeline(module: Module, pipeline: str, *, hooks: Sequence[Instrumentation] = ()) -> None:
    """Transform the module in place with a pipeline such as `cse,fuse`."""
    run_steps(module, parse_pipeline(pipeline, registry), hooks)


def to_text(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    """MLIR text that reads back as the same IR."""
    return print_ir(op, PrintOptions(generic=generic, locations=locations))
