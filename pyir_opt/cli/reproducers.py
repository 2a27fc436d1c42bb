"""Reproducers: a file's IR, followed by the pipeline to run on it, in mlir-opt's layout."""

from __future__ import annotations

import os
import shlex
import tempfile

from pyir_opt import plugins
from pyir_opt.cli.files import write_output
from pyir_opt.cli.job import Job
from pyir_opt.ir import IRError, Module, quote
from pyir_opt.rewrite import Step, spell_pipeline
from pyir_opt.syntax import PrintOptions, print_ir
from pyir_opt.syntax.literals import read_string

_SECTION, _GROUP = "external_resources", "mlir_reproducer"


def write_reproducer(job: Job, path: str) -> None:
    module = job.read_module()
    module.metadata.setdefault(_SECTION, {})[_GROUP] = {
        "pipeline": quote(spell_pipeline(job.steps)),
        "disable_threading": "true",
        "verify_each": "true",
    }
    write_output(path, print_ir(module, PrintOptions(locations=job.print_options.locations)))


def leave_reproducer(job: Job) -> str:
    """After a failure: writes one, and gives a note that says how to run it."""
    path = job.flags["mlir_pass_pipeline_crash_reproducer"]
    if path is None:
        descriptor, path = tempfile.mkstemp(".mlir", "pyir-reproducer-")
        os.close(descriptor)
    write_reproducer(job, path)
    command = ["pyir-opt", "--run-reproducer", path, *(f"--load={file}" for file in plugins.files)]
    if job.flags["allow_unregistered_dialect"]:
        command.append("--allow-unregistered-dialect")
    return f"note: reproducer generated at `{path}`; replay it with\n  {shlex.join(command)}"


def take_pipeline(module: Module) -> list[Step]:
    """The steps that a reproducer asks for. The module is a reproducer no longer."""
    literal = module.metadata.get(_SECTION, {}).pop(_GROUP, {}).get("pipeline", "")
    if not literal.startswith('"'):
        raise IRError(f"this is not a reproducer: it has no '{_GROUP}' pipeline", module.origin)
    return plugins.read_pipeline(read_string(literal))
